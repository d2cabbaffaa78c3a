"""Batches on a GPU. A test that takes `device` runs on a stand-in, and on a GPU if there is one.

benchmarks/gpu.py runs this file, so it may need only torch, NumPy, Pillow and pytest.
"""

import gc
import io
import subprocess
import sys

import numpy as np
import pytest
import torch

import feedline as fl
from feedline._frameworks import transfers
from support.cuda import Gpus
from support.waiting import wait_until_idle

MIB = 1 << 20
LARGE_ROW = transfers.LARGE_COLUMN // 8  # in float32, so that two rows make a large column


@pytest.fixture
def gpus(monkeypatch):
    stand_in = Gpus()
    stand_in.install(monkeypatch)
    with stand_in:
        yield stand_in
    stand_in.synchronize()
    assert stand_in.faults == []


@pytest.fixture(params=["stand-in", "card"])
def device(request):
    if request.param == "stand-in":
        request.getfixturevalue("gpus")
    elif not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return "cuda"


def assert_same(ours, expected):
    if isinstance(expected, torch.Tensor):
        torch.testing.assert_close(ours.cpu(), expected, rtol=0, atol=0)
    elif isinstance(expected, dict):
        assert list(ours) == list(expected)
        assert_same(list(ours.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        for pair in zip(ours, expected, strict=True):
            assert_same(*pair)
    else:
        assert ours == expected


def pair(dataset, placing, batch_size=4, **options):
    options |= {"to": "torch", "shuffle": True}
    return [fl.Loader(dataset, batch_size, **options, **more) for more in (placing, {})]


def slowly(batches):
    """Lets the loader fill its queue after each batch, so that later batches are sent ahead."""
    taken = []
    for batch in batches:
        taken.append(batch)
        wait_until_idle()
    return taken


def rows_of(size, count):
    return fl.from_arrays({"x": np.ones((count, size), np.uint8)})


@pytest.fixture(scope="module")
def numbers():
    values = np.random.default_rng(0).random((25, LARGE_ROW), "float32")
    return fl.from_arrays({"x": values, "n": np.arange(25), "name": list(map(str, range(25)))})


@pytest.fixture(scope="module")
def table():
    """200 small columns in four dtypes, and two columns of uneven rows."""
    rng = np.random.default_rng(0)
    dtypes, shapes = ["float32", "int64", "bool", "float16"], [(), (), (3,), (2, 5), (0,)]
    columns = {
        f"c{n}": rng.integers(0, 100, (14, *shapes[n % 5])).astype(dtypes[n % 4])
        for n in range(200)
    }
    return fl.from_arrays(columns).map(
        lambda row: {
            "tokens": np.arange(row["c1"] % 7),
            "boxes": np.full((row["c5"] % 3, 4), row["c0"], "float32"),
        },
        uneven=["tokens", "boxes"],
    )


@pytest.fixture
def pixels(folder):
    steps = fl.CenterCrop(16), fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD)
    return fl.read_images(folder).transform("image", *steps)


# ---- Values


@pytest.mark.parametrize("options", [{}, {"pad_last": True}, {"columns": ["n", "x"]}])
def test_kept_batches_stay_the_cpus(device, numbers, options):
    ours, expected = pair(numbers, {"device": device}, prefetch=3, **options)
    kept = [slowly(ours), list(ours), slowly(ours)]
    ours.close()
    assert_same(kept, [list(expected) for _ in kept])


def test_uploads_that_were_begun_for_another_position_are_not_used(device, numbers):
    def wander(loader):
        taken = []
        for epoch in (0, 0, 5, 2, 3, 0):
            loader.set_epoch(epoch)
            taken += slowly(batch for _, batch in zip(range(3), loader, strict=False))
        return taken

    assert_same(*map(wander, pair(numbers, {"device": device}, prefetch=4)))


@pytest.mark.parametrize(
    "steps",
    [
        [fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD)],
        [fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD, dtype="bfloat16")],
        [fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD), fl.ChannelsLast()],
        [fl.ChannelsLast(), fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD)],
        [fl.Normalize([0.5] * 3, [0.2] * 3), fl.Cast("float16")],
        [fl.Cast("float16")],
        [fl.Cast("int64")],
    ],
)
def test_pixels_have_the_cpus_values(device, folder, steps):
    images = fl.read_images(folder).transform("image", fl.RandomResizedCrop(16), *steps)
    assert_same(*map(slowly, pair(images, {"device": device})))


def test_uneven_rows_and_functions(device, folder):
    images = fl.read_images(folder)
    assert_same(*map(list, pair(images, {"device": device})))
    crops = images.transform("image", fl.CenterCrop(16))
    floats = crops.transform("image", fl.Cast("float32"))
    summed = floats.map(lambda row: {"sum": row["image"].sum() / 3})
    assert_same(*map(list, pair(summed, {"device": device})))
    mixed = fl.mix(
        [floats, crops.transform("image", fl.Normalize([1] * 3, [2] * 3))], [1, 1], stop="longest"
    )
    assert_same(*map(list, pair(mixed, {"device": device})))


def test_pinned_batches_are_the_callers(device, numbers):
    ours, expected = map(list, pair(numbers, {"pin_memory": True}))
    assert_same(ours, expected)
    assert all(batch["x"].is_pinned() and batch["n"].is_pinned() for batch in ours)


def test_cached_pixels_are_finished_once(device, folder):
    crops = fl.read_images(folder).transform("image", fl.CenterCrop(16))
    scale = fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD)
    for cached in (
        crops.cache().transform("image", scale),
        crops.transform("image", scale).cache(),
    ):
        ours, expected = pair(cached, {"device": device})
        assert_same([list(ours), list(ours)], [list(expected), list(expected)])


@pytest.mark.parametrize("placing", [{"device": "cuda"}, {"pin_memory": True}])
def test_small_columns_and_uneven_rows_have_the_cpus_values(device, table, placing):
    assert_same(*map(list, pair(table, placing, batch_size=7)))


def test_columns_that_share_a_block_behave_as_separate_tensors(device, table):
    batch = next(iter(fl.Loader(table, 7, to="torch", device=device)))
    tensors = [batch["c0"], batch["c8"], batch["c1"], batch["c2"], batch["c3"], *batch["boxes"]]
    assert all(one.is_contiguous() and one.data_ptr() % 16 == 0 for one in tensors)
    neighbour = batch["c8"].cpu()
    weight = torch.ones(7, device=device, requires_grad=True)
    loss = (weight * batch["c20"]).sum()
    batch["c0"].add_(1)
    loss.backward()
    assert_same([weight.grad, batch["c8"]], [batch["c20"].cpu(), neighbour])
    torch.save(tensors, io.BytesIO())


def test_collated_columns_are_written_into_pinned_memory(device, monkeypatch):
    rows = [{"x": np.full(LARGE_ROW + 9 * n, n, "float32"), "y": np.arange(n)} for n in range(40)]
    collate = {"x": fl.Padded(mask="m"), "y": fl.Jagged()}
    ours, expected = pair(fl.from_sequence(rows), {"device": device}, prefetch=2, collate=collate)
    assert_same(slowly(ours), list(expected))
    staged, stage = set(), transfers.Transfers._stage

    def note_dtype(self, cuda, dtype, arrays):
        staged.add(dtype)
        return stage(self, cuda, dtype, arrays)

    monkeypatch.setattr(transfers.Transfers, "_stage", note_dtype)
    assert_same(list(ours), list(expected))
    assert staged == {"bool", "int64"}


def test_the_padding_of_pixels_is_not_scaled(device, pixels):
    ours, expected = pair(pixels, {"device": device}, collate={"image": fl.Padded(multiple=20)})
    assert_same(list(ours), list(expected))


def test_the_tensors_that_a_collate_fn_returns_are_uploaded(device, pixels):
    def collate(batch):
        images = batch["image"]
        return {"turned": images.mT, "rest": (images.sum(), images[:0], batch["path"])}

    ours, expected = pair(pixels, {"device": device}, collate_fn=collate)
    batches = list(ours)
    assert_same(batches, list(expected))
    assert batches[0]["turned"].device.type == "cuda"
    assert batches[0]["rest"][0].device.type == "cuda"


# ---- Torch's modes


@pytest.mark.parametrize("placing", [{"device": "cuda"}, {"pin_memory": True}])
def test_training_can_follow_a_pass_in_inference_mode(device, numbers, placing):
    loader = fl.Loader(numbers, 4, to="torch", prefetch=3, **placing)
    with torch.inference_mode():
        slowly(loader)
    for batch in loader:
        weight = torch.ones(1, device=batch["x"].device, requires_grad=True)
        ((weight * batch["x"]).sum() + (weight * batch["n"]).sum()).backward()
        assert weight.grad.cpu() > 0


def test_the_default_device_may_be_the_gpu(device, numbers, pixels):
    for dataset in (numbers, pixels):
        with torch.device(device):
            ours, expected = map(list, pair(dataset, {"device": device}))
        assert_same(ours, expected)


@pytest.fixture
def deterministic():
    torch._C._set_deterministic_algorithms(True)  # The public function imports torch's compiler.
    yield
    torch._C._set_deterministic_algorithms(False)


def test_deterministic_mode_gives_the_same_batches(device, deterministic, numbers, pixels):
    for dataset in (numbers, pixels):
        assert_same(*map(list, pair(dataset, {"device": device})))


def test_deterministic_mode_fills_only_the_trainers_own_memory(gpus, deterministic, numbers):
    list(fl.Loader(numbers, 4, to="torch", device="cuda"))
    assert gpus.filled_bytes == 0
    torch.empty(10, dtype=torch.uint8, pin_memory=True)
    assert gpus.filled_bytes == 10


# ---- Devices and streams


def test_no_other_gpu_gets_a_context(gpus, numbers, pixels):
    for dataset in (numbers, pixels):
        batches = list(fl.Loader(dataset, 4, to="torch", device="cuda:3"))
        assert next(iter(batches[-1].values())).device == torch.device("cuda:3")
    assert gpus.contexts == {3}
    assert torch.cuda.current_device() == 0


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are not two GPUs")
def test_no_other_card_gets_a_context():
    program = """
import numpy, torch, feedline as fl
rows = fl.from_arrays({"x": numpy.ones((16, 1 << 18), "uint8"), "n": numpy.arange(16)})
list(fl.Loader(rows, 2, to="torch", device="cuda:1"))
assert torch._C._cuda_hasPrimaryContext(1) and not torch._C._cuda_hasPrimaryContext(0)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_each_iteration_goes_to_the_device_that_is_current(gpus, pixels):
    ours, expected = pair(pixels, {"device": "cuda"})
    for index in (1, 2):
        torch.cuda.set_device(index)
        batches = list(ours)
        assert {batch["image"].device.index for batch in batches} == {index}
        assert_same(batches, list(expected))
    assert gpus.contexts == {1, 2}


@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
@pytest.mark.parametrize(("dataset", "column"), [("numbers", "x"), ("pixels", "image")])
def test_a_busy_stream_keeps_its_batch_and_is_never_waited_for(device, request, dataset, column):
    ours, expected = pair(request.getfixturevalue(dataset), {"device": device}, columns=[column])
    copies = []
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.cuda.stream(torch.cuda.Stream()):
            for (batch,) in ours:
                torch.cuda._sleep(20_000_000)
                copies.append((batch.clone(),))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.cuda.synchronize()
    assert_same(copies, list(expected))


def test_the_stand_in_notices_races(gpus):
    host = torch.empty(8, dtype=torch.uint8, pin_memory=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = host.to("cuda", non_blocking=True)
    host += 1
    tensor.clone()
    del tensor
    torch.cuda.synchronize()
    assert gpus.faults == [
        "a stream read memory without waiting for its writer",
        "memory was freed without record_stream for a stream's use",
        "pinned memory changed while it was being copied",
    ]
    gpus.faults.clear()


# ---- Costs


def test_pixels_cross_as_bytes_and_ahead_of_the_trainer(gpus, folder):
    images = fl.read_images(folder).transform("image", fl.Resize((256, 256)), fl.Cast("float32"))
    loader = fl.Loader(images, 2, columns=["image"], to="torch", device="cuda", prefetch=4)
    pixels, leads = (torch.uint8, 2 * 3 * 256 * 256), []
    for taken, (batch,) in enumerate(loader, 1):
        assert batch.dtype == torch.float32
        leads.append(gpus.copies.count(pixels) - taken)
        wait_until_idle()
    assert [copy for copy in gpus.copies if copy != pixels] == [(torch.float32, 4 * 256)]
    # Whether any batch is ready to follow the first is a matter of luck.
    assert leads[1:] == [transfers.UPLOADS_AHEAD] * 14


def test_a_batch_of_small_columns_takes_one_event_and_a_copy_for_each_dtype(gpus, table):
    batches = list(fl.Loader(table, 7, to="torch", device="cuda"))
    assert (gpus.events, len(gpus.copies)) == (len(batches), 4 * len(batches))


def test_a_kept_label_does_not_keep_large_uneven_rows(gpus):
    labels = fl.from_arrays({"n": np.arange(4)})
    rows = labels.map(lambda row: {"x": np.arange(LARGE_ROW + row["n"])}, uneven=["x"])
    kept = next(iter(fl.Loader(rows, 4, to="torch", device="cuda")))["n"]
    assert torch.cuda.memory_allocated() == kept.nbytes


def pinned_bytes():
    return torch.cuda.host_memory_stats()["allocated_bytes.current"]


def test_pinned_memory_is_bounded_when_the_host_outruns_the_bus(device):
    loader = fl.Loader(rows_of(MIB // 4, 64), 4, to="torch", device=device, prefetch=2)
    torch.empty(1, device=device)  # Until CUDA is initialised, torch keeps no statistics.
    before = pinned_bytes()
    for _ in range(4):
        for _ in loader:
            pass
    assert pinned_bytes() - before <= (2 + 5) * MIB


def test_null_flags_do_not_double_a_pinned_block(gpus, tmp_path):
    # An empty field makes the column nullable. The loader leaves that row out.
    rows = transfers.LARGE_COLUMN // 8
    (tmp_path / "table.csv").write_text("x,y\n" + "1,1\n" * rows + ",1\n")
    dataset = fl.read_csv(tmp_path / "table.csv").take(np.arange(rows))
    loader = fl.Loader(dataset, rows, columns=["x"], to="torch", pin_memory=True, prefetch=1)
    ((batch,),) = loader
    assert batch.nbytes == batch.untyped_storage().nbytes() == transfers.LARGE_COLUMN
    assert gpus.pinned_bytes == (1 + 2) * batch.nbytes


@pytest.mark.parametrize(
    ("shape", "layout"), [((1, 16, 3, 256, 256), []), ((1, 3, 1001, 999), [fl.ChannelsLast()])]
)
def test_finishing_pixels_takes_less_memory_than_the_bytes_do(device, shape, layout):
    clips = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    normalize = fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD, dtype="float16")
    dataset = fl.from_arrays({"clip": clips}).transform("clip", *layout, normalize)
    ours, expected = pair(dataset, {"device": device}, batch_size=1, prefetch=1)
    gc.collect()
    torch.empty(1, device=device)
    torch.cuda.empty_cache()  # A cached block can be larger than what is asked for.
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    (batch,) = ours
    needed = clips.nbytes + batch["clip"].nbytes
    assert torch.cuda.max_memory_allocated() - before < needed + clips.nbytes
    assert_same([batch], list(expected))


# ---- Refusals


def test_tensorflow_takes_no_loader_with_a_device(numbers, gpus):
    """frameworks/jobs/tensorflow_checks.py gives it loaders without one."""
    with (
        fl.Loader(numbers, 4, to="torch", device="cuda") as loader,
        pytest.raises(fl.FeedlineError, match="leave out device and pin_memory"),
    ):
        loader.to_tf("n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda"}, 'need to="torch"'),
        ({"device": "meta", "to": "torch"}, "move each batch there yourself"),
        ({"device": "cuda", "to": "torch", "pin_memory": False}, "cannot be False"),
        ({"device": "cuda", "to": "torch"}, "torch finds none"),
    ],
)
def test_impossible_placings_are_refused(numbers, monkeypatch, options, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(fl.FeedlineError, match=message):
        fl.Loader(numbers, 4, **options)
