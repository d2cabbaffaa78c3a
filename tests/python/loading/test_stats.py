import os
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline import _arrays
from support.pictures import training
from support.waiting import wait_until, wait_until_idle


@pytest.fixture(scope="module")
def images(folder):
    return training(folder)


def test_stats(images):
    loader = fl.Loader(images, 10, threads=2)
    assert "No batch" in str(loader.stats())
    list(loader)
    stats = loader.stats().as_dict()
    size = sum(map(os.path.getsize, images.column("path")))
    assert (stats["rows"], stats["batches"], stats["bytes_read"]) == (30, 3, size)
    assert stats["rows_per_second"] == pytest.approx(30 / stats["seconds"])
    assert stats["bytes_per_second"] == pytest.approx(size / stats["seconds"])
    waits = stats["wait_seconds"]
    assert 0 < waits["p50"] <= waits["p95"] <= waits["max"] <= waits["total"] < stats["seconds"]
    assert waits["p95"] == pytest.approx(waits["max"], rel=0.04)
    assert [stage for stage, spent in stats["stage_seconds"].items() if spent == 0] == ["python"]
    assert 10 * 3 * 32 * 32 * 4 < stats["peak_memory_bytes"] <= stats["memory_limit_bytes"]
    assert stats["advice"] in str(loader.stats())


def test_a_slow_trainer_is_named_as_the_bottleneck(images):
    """The verdict compares times, so a stalled machine can need more epochs to reach it."""
    loader = fl.Loader(images, 10)

    def trainer_is_named():
        for _ in loader:
            wait_until_idle()
            time.sleep(0.02)  # This stands for the training step.
        return loader.stats().as_dict()["bottleneck"] == "trainer"

    wait_until(trainer_is_named)
    assert "The bottleneck is the trainer" in str(loader.stats())


def test_decode_is_named_as_the_bottleneck(folder):
    loader = fl.Loader(training(folder, 512).take(list(range(30)) * 5), 10, threads=1)
    assert sum(1 for _ in loader) == 15
    assert loader.stats().as_dict()["bottleneck"] == "decode"


def stats_once_named(bottleneck, loader, words=""):
    """The verdict and its advice compare times, so a stalled machine can need more epochs."""

    def is_named():
        for _ in loader:
            pass
        stats = loader.stats().as_dict()
        return stats["bottleneck"] == bottleneck and words in stats["advice"]

    wait_until(is_named)
    return loader.stats().as_dict()


def test_advice_on_decoding_fits_the_data(folder, tmp_path):
    numbers = np.random.default_rng(0).integers(0, 1 << 40, 200_000)
    pq.write_table(pa.table({"n": numbers}), tmp_path / "a.parquet", compression="gzip")
    photos = fl.read_images(folder).select("image")
    pixels = fl.from_arrays({"image": np.zeros((30, 3, 64, 64), "uint8")})
    for dataset, batch_size, words in [
        (fl.read_parquet(tmp_path / "a.parquet"), 50_000, "pass columns"),
        (photos.transform("image", fl.DecodeImage()), 10, "smaller images"),
        (pixels.transform("image", fl.Resize(400)), 10, "cheaper steps"),
    ]:
        loader = fl.Loader(dataset, batch_size, threads=1)
        advice = stats_once_named("decode", loader, words)["advice"]
        assert words in advice
        assert ("image" in advice) == ("image" in words)


class SlowToUnpickle:
    def __reduce__(self):
        return time.sleep, (0.002,)


def test_the_time_of_a_hand_over_counts_as_waiting():
    dataset = fl.from_arrays({"x": np.arange(40)}).map(lambda _: {"thing": SlowToUnpickle()})
    stats = stats_once_named("hand_over", fl.Loader(dataset, 10))
    waits = stats["wait_seconds"]
    assert 0.002 * stats["rows"] <= stats["hand_over_seconds"] <= waits["total"] <= stats["seconds"]
    assert min(waits["p50"] * 1.03, stats["first_batch_seconds"]) >= 0.02
    assert "objects" in stats["advice"]


def test_a_wide_table_is_told_to_join_its_columns(monkeypatch):
    """The second hand-over is made to last twice as long as everything before it."""
    wide = fl.from_arrays({f"c{i}": np.arange(100) for i in range(300)})
    wrap_columns = _arrays.wrap_columns

    def wrap_slowly(*arguments):
        time.sleep(2 * (time.monotonic() - start))
        return wrap_columns(*arguments)

    next(iter(fl.Loader(wide, 50, to="torch")))  # This keeps imports out of the measured time.
    loader = fl.Loader(wide, 50, to="torch")
    start = time.monotonic()
    batches = iter(loader)
    next(batches)
    monkeypatch.setattr(_arrays, "wrap_columns", wrap_slowly)
    next(batches)
    stats = loader.stats().as_dict()
    assert stats["bottleneck"] == "hand_over"
    assert "Concatenator" in stats["advice"]
