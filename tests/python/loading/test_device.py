"""Each test runs on a slow stand-in for a GPU, and on a real one if there is any."""

import numpy as np
import pytest
import torch

import feedline as fl
from feedline._frameworks import transfers
from support.waiting import wait_until_idle


class SlowDevice:
    """Reads a pinned block only when its upload is received, so that an early reuse shows."""

    def __init__(self, torch, device):
        self.device = device
        self.blocks, self.sent = set(), []

    @staticmethod
    def resolve(torch, device):
        return device

    def pin(self, size):
        block = torch.full((size,), 0xA5, dtype=torch.uint8)
        self.blocks.add(block.data_ptr())
        return block

    def send(self, host, finish):
        assert host.data_ptr() in self.blocks or host.numel() == 0
        self.sent.append(host.dtype)
        return transfers.Upload(host, None, lambda: finish(host.clone()))

    def receive(self, upload):
        return upload.done()


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(transfers, "Cuda", SlowDevice)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)


@pytest.fixture(params=["stand-in", "gpu"])
def device(request):
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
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


@pytest.fixture
def numbers():
    values = np.random.default_rng(0).random((50, 3000), "float32")
    return fl.from_arrays({"x": values, "n": np.arange(50), "name": list(map(str, range(50)))})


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
    assert_same(*map(list, pair(numbers, {"pin_memory": True})))


def test_cached_pixels_are_finished_once(device, folder):
    crops = fl.read_images(folder).transform("image", fl.CenterCrop(16))
    scale = fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD)
    for cached in (
        crops.cache().transform("image", scale),
        crops.transform("image", scale).cache(),
    ):
        ours, expected = pair(cached, {"device": device})
        assert_same([list(ours), list(ours)], [list(expected), list(expected)])


def test_pixels_cross_as_bytes_and_ahead_of_the_trainer(stand_in, folder):
    images = fl.read_images(folder).transform("image", fl.CenterCrop(16), fl.Cast("float32"))
    loader = fl.Loader(images, 2, columns=["image"], to="torch", device="cuda", prefetch=4)
    leads = []
    for taken, (batch,) in enumerate(loader, 1):
        assert batch.dtype == torch.float32
        leads.append(len(loader._transfers._cuda.sent) - taken)
        wait_until_idle()
    assert set(loader._transfers._cuda.sent) == {torch.uint8}
    # Whether any batch is ready to follow the first is a matter of luck.
    assert leads[1:] == [transfers.UPLOADS_AHEAD] * 14


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_busy_stream_keeps_its_batch_and_the_host_never_waits(numbers):
    ours, expected = pair(numbers, {"device": "cuda"}, columns=["x"])
    assert next(iter(fl.Loader(numbers, 4, to="torch", pin_memory=True)))["x"].is_pinned()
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
