"""from_sequence, map and map_batches."""

import collections
import errno
import gc
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import feedline as fl
from support.pictures import picture, training
from support.waiting import wait_until, wait_until_asleep, wait_until_idle


def numbers(count):
    return fl.from_sequence(range(count), columns=["n"])


def test_rows_can_be_dicts_tuples_or_single_values():
    pair = collections.namedtuple("pair", "a b")
    for dataset in (
        fl.from_sequence([{"a": 1, "b": "x"}]),
        fl.from_sequence([{"a": 1, "b": "x", "c": 0}], columns=["a", "b"]),
        fl.from_sequence([(1, "x")], columns=["a", "b"]),
        fl.from_sequence([pair(1, "x")]),
    ):
        assert dataset[0] == {"a": 1, "b": "x"}
    with pytest.raises(TypeError, match="columns="):
        fl.from_sequence([(1, 2)])


def test_a_torch_dataset():
    inputs, targets = torch.randn(10, 2, 3).bfloat16(), torch.arange(10)
    dataset = fl.from_sequence(torch.utils.data.TensorDataset(inputs, targets), columns=["x", "y"])
    ((x, y),) = fl.Loader(dataset, 10, columns=["x", "y"], shuffle=True, to="torch")
    assert torch.equal(x, inputs[y])


def test_images_whose_size_varies_late():
    images = [picture(30 if row == 99 else 20, 20) for row in range(100)]
    with pytest.raises(fl.FeedlineError, match=r'row 99: .*uneven=\["image"\]'):
        fl.from_sequence(images, columns=["image"]).column("image")
    dataset = fl.from_sequence(images, columns=["image"], uneven=["image"])
    assert dataset.transform("image", fl.CenterCrop(8)).column("image").shape == (100, 3, 8, 8)


@pytest.mark.parametrize(
    ("make", "field"),
    [
        (lambda n: [{"box": [1, 2]}] * n, ("object", ())),
        (lambda n: ["a"] * n, ("object", ())),
        (lambda n: [[1, 2], [3] * n], ("object", ())),
        (lambda n: [[1.5, 2, 3, 4]] * n, ("float64", (None, 4))),
        (lambda n: [torch.ones(4, requires_grad=True)] * n, ("float32", (None, 4))),
    ],
)
def test_detection_targets_may_be_empty(make, field):
    targets = [make((row + 2 * (field[0] == "object")) % 3) for row in range(30)]
    for dataset in (
        fl.from_sequence(targets, columns=["x"]),
        numbers(30).with_column("x", targets),
    ):
        assert dataset.schema["x"] == field
        for got, given in zip(dataset.column("x"), targets, strict=True):
            assert got == given if field[0] == "object" else got.shape == (len(given), 4)


def test_a_palette_mask_keeps_its_ids():
    mask = picture(9, 7, mode="P")
    np.testing.assert_array_equal(fl.from_sequence([{"m": mask}])[0]["m"], [np.asarray(mask)])


@pytest.mark.parametrize("error", [OSError(errno.EIO, "down"), ConnectionError(), MemoryError()])
def test_an_outage_in_a_function_is_never_replaced(error):
    def fetch(row):
        if row["n"] == 99:
            raise error
        return {"m": 0}

    with pytest.raises(type(error)):
        list(fl.Loader(numbers(100).map(fetch), 50, on_error="replace"))


def test_map_merges_its_columns_between_native_steps(folder):
    images = fl.read_images(folder).transform("image", fl.Resize((8, 8)))

    def invert(row):
        assert set(row) == {"image", "label"}
        row["label"] += 1  # not returned, so not merged
        return {"image": 255 - row["image"], "name": f"c{row['label']}"}

    mapped = images.map(invert, columns=["image", "label"]).transform("image", fl.Cast("float32"))
    (batch,) = fl.Loader(mapped, 30)
    np.testing.assert_array_equal(batch["image"], 255 - images.column("image"))
    assert batch["name"] == [f"c{label + 1}" for label in batch["label"]]


def test_map_batches_sees_the_loaders_batches_and_may_pad_each():
    def pad(batch):
        return {"ids": np.ones((len(batch["n"]), batch["n"].max() + 1)), "n": batch["n"].tolist()}

    dataset = numbers(50).map_batches(pad).transform("ids", fl.Cast("int32"))
    assert dataset.schema["ids"] == ("int32", (None,))
    for batch in fl.Loader(dataset, 8, shuffle=True):
        assert batch["ids"].shape == (len(batch["n"]), batch["n"].max() + 1)


@pytest.mark.parametrize("verb", ["map", "map_batches"])
def test_rng_depends_on_seed_and_epoch_alone(verb):
    def draw(values, rng):
        return {"r": rng.random(np.shape(values["n"]))}

    def epochs(concurrency=1, **options):
        loader = fl.Loader(getattr(numbers(40), verb)(draw, concurrency=concurrency), 8, **options)
        return [value for _ in range(2) for batch in loader for value in batch["r"]]

    assert len(set(epochs() + epochs(seed=1))) == 160
    assert epochs() == epochs(concurrency=3, threads=5)


@pytest.mark.parametrize("concurrency", [1, 3])
def test_concurrency_is_exact(concurrency):
    threads, may_return = set(), threading.Event()

    def hold(row):
        threads.add(threading.get_ident())
        may_return.wait()
        return {"m": 0}

    may_return.set()  # map() tries the function on a few rows.
    dataset = numbers(128).map(hold, concurrency=concurrency)
    threads.clear()
    may_return.clear()
    with fl.Loader(dataset, 16, prefetch=8) as loader, ThreadPoolExecutor(1) as trainer:
        try:
            epoch = trainer.submit(lambda: (threading.get_ident(), len(list(loader))))
            wait_until(lambda: len(threads) >= concurrency)
            wait_until_idle()
            assert len(threads) == concurrency
        finally:
            may_return.set()
        trainer_thread, batches = epoch.result()
    assert (batches, len(threads)) == (8, concurrency)
    assert trainer_thread not in threads


def test_a_slow_function_is_named_as_the_bottleneck():
    def answer_late(batch):
        if threading.current_thread() is not threading.main_thread():
            wait_until(lambda: len(received) >= batch["n"][0])
            wait_until_asleep(lambda: [threading.main_thread().native_id], seconds=0.01)
        return batch

    received = []
    with fl.Loader(numbers(10).map_batches(answer_late), 1, prefetch=1) as loader:
        for batch in loader:
            received.append(batch)
    assert loader.stats().as_dict()["bottleneck"] == "python"


def test_an_exception_comes_back_as_itself_with_the_file(folder):
    def divide(row):
        return {"x": 1 / int(row["label"] - 2)}

    with pytest.raises(ZeroDivisionError, match=r"class2/020\.jpg \(row 20\): map\(divide\)"):
        list(fl.Loader(training(folder).map(divide), 8))
    loader = fl.Loader(training(folder).map(divide), 30, on_error="replace", max_errors=10)
    with pytest.warns(fl.FeedlineWarning, match="ZeroDivisionError"):
        (batch,) = loader
    assert batch["valid"].tolist() == [True] * 20 + [False] * 10


def test_a_function_that_always_fails_does_so_at_once():
    with pytest.raises(KeyError, match="missing"):
        numbers(9).map(lambda row: row["missing"])


def test_stop_iteration_does_not_end_the_epoch():
    dataset = numbers(100).map(lambda row: {"m": next(iter([] if row["n"] == 99 else [0]))})
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(fl.Loader(dataset, 10))


@pytest.mark.parametrize(
    ("late", "words"),
    [
        ({}, 'no value for column "m"'),
        ({"m": 0, "k": 0}, 'column "k": the first rows had no such column'),
        ({"m": 0.5}, "int64, which cannot hold 0.5"),
        ({"m": "a"}, "the value is text, but the column is int64"),
        ({"m": None}, "missing"),
        (None, "must return a dict"),
    ],
)
def test_a_row_that_breaks_the_schema_is_named(late, words):
    dataset = numbers(100).map(lambda row: late if row["n"] == 99 else {"m": 0})
    with pytest.raises(fl.FeedlineError, match=f"row 99: .*{words}"):
        list(fl.Loader(dataset, 100))


def test_map_batches_must_keep_the_rows():
    with pytest.raises(ValueError, match="1 values for 2 rows"):
        numbers(9).map_batches(lambda batch: {"n": batch["n"][:1]})


def test_a_function_may_keep_its_input_and_an_unwanted_one_is_not_called():
    kept = []
    dataset = numbers(40).map_batches(lambda batch: kept.append(batch["n"]) or {"m": batch["n"]})
    kept.clear()
    dataset.column("n")
    assert kept == []
    with fl.Loader(dataset, 4, prefetch=1) as loader:
        list(loader)
    assert np.concatenate(kept[:10]).tolist() == list(range(40))


def test_a_cycle_through_a_callback_is_collected():
    class Owner:
        def step(self, row):
            return {"m": 0}

    owner = Owner()
    owner.loader = fl.Loader(numbers(8).map(owner.step), 4)
    list(owner.loader)
    reference = weakref.ref(owner)
    del owner

    def is_collected():
        gc.collect()
        return reference() is None

    wait_until(is_collected)


@pytest.mark.parametrize("verb", ["map", "map_batches"])
def test_a_strided_result_is_copied_straight_into_the_batch(verb):
    clips = np.arange(4 * 50 * 60 * 70, dtype=np.float32).reshape(4, 50, 60, 70)

    def turn(values):
        rows = values["n"]
        view = clips[rows] if verb == "map" else clips[rows[0] : rows[0] + len(rows)]
        return {"clip": np.swapaxes(view, -1, -3)}

    dataset = getattr(fl.from_arrays({"n": np.arange(4)}), verb)(turn)
    tracemalloc.start()
    try:
        [batch] = fl.Loader(dataset, 4)
        assert tracemalloc.get_traced_memory()[1] < clips[0].nbytes / 2
    finally:
        tracemalloc.stop()
    assert np.array_equal(batch["clip"], np.swapaxes(clips, -1, -3))
    backwards = fl.from_arrays({"n": np.arange(4)}).with_column("clip", clips[::-1, ::2])
    assert np.array_equal(backwards.column("clip"), clips[::-1, ::2])


def test_a_torchvision_transform_that_would_do_nothing_is_refused(folder):
    from torchvision.transforms import v2

    with pytest.raises(TypeError, match=r'write transform\("image", compose\)'):
        fl.read_images(folder).map(v2.RandomHorizontalFlip())
    flipped = fl.read_images(folder).transform("image", v2.RandomHorizontalFlip(1))
    plain = fl.read_images(folder).transform("image", fl.DecodeImage())
    assert np.array_equal(flipped[0]["image"], plain[0]["image"][..., ::-1])


def test_no_more_than_the_next_epoch_is_made_ahead():
    made = []
    dataset = fl.from_sequence(range(4), columns=["x"]).map_batches(lambda b: made.append(1) or b)
    made.clear()
    with fl.Loader(dataset, 4, prefetch=50) as loader:
        for epochs_done in 1, 2, 3:
            assert len(list(loader)) == 1
            wait_until_idle()
            # The loader now stands in a new epoch. It has made that epoch and the next.
            assert len(made) == epochs_done + 2
