import pickle
import shutil
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl


class Rows:
    """Of every kind of value; it notes which have been read."""

    def __init__(self, count):
        self.count, self.read = count, []

    def __len__(self):
        return self.count

    def __getitem__(self, n):
        self.read.append(n)
        return {
            "n": n,
            "large": np.full((3, 30_000), n, "float32"),
            "uneven": np.arange(n % 5),
            "text": None if n % 7 == 3 else "x" * n,
            "object": {"n": n},
        }


def plain(column):
    if isinstance(column, list):
        return [plain(value) for value in column]
    return (column.shape, column.tobytes()) if isinstance(column, np.ndarray) else column


def epochs(dataset, count=3, **options):
    with fl.Loader(dataset, 8, shuffle=True, **options) as loader:
        return [[{k: plain(v) for k, v in b.items()} for b in loader] for _ in range(count)]


@pytest.mark.parametrize("memory", [None, "3MB", 0])
def test_batches_are_the_same_and_rows_are_made_once(memory):
    rows = Rows(40)
    cached = fl.from_sequence(rows).cache(memory=memory)
    rows.read.clear()
    assert epochs(cached, prefetch=12) == epochs(cached) == epochs(fl.from_sequence(Rows(40)))
    assert sorted(rows.read) == list(range(40))


@pytest.mark.parametrize(("memory", "on_disk"), [("1GB", 0), ("3MB", 32), (0, 40)])
def test_rows_beyond_the_budget_go_to_the_cache_folder(cache, memory, on_disk):
    cached = fl.from_sequence(Rows(40)).select("large").cache(memory=memory)
    cached.column("large")
    spills = [f for f in Path("/proc/self/fd").iterdir() if f.resolve().is_relative_to(cache)]
    assert sum(spill.stat().st_size for spill in spills) // 360_000 == on_disk


def test_files_are_not_needed_again_and_later_steps_vary(folder, tmp_path):
    images = fl.read_images(shutil.copytree(folder, tmp_path / "copy"))
    small = images.transform("image", fl.CenterCrop(24))
    expected = epochs(small.transform("image", fl.RandomCrop(8)))
    cached = small.cache().transform("image", fl.RandomCrop(8))
    epochs(cached, 1)
    shutil.rmtree(tmp_path / "copy")
    assert epochs(cached) == expected


def test_a_frozen_step_warns_and_depends_on_the_row_alone(folder):
    crops = fl.read_images(folder).transform("image", fl.RandomResizedCrop(8))
    with pytest.warns(fl.FeedlineWarning, match="freezes RandomResizedCrop"):
        cached = crops.cache()
    first = cached.column("image")
    for seed in (1, 2):
        loader = fl.Loader(pickle.loads(pickle.dumps(cached)), 30, seed=seed)
        loader.set_epoch(seed)
        np.testing.assert_array_equal(next(iter(loader))["image"], first)


def test_only_a_function_that_takes_rng_warns():
    numbers = fl.from_arrays({"x": np.arange(9)})
    with pytest.warns(fl.FeedlineWarning, match="freezes the random numbers"):
        numbers.map(lambda row, rng: {"y": rng.random()}).cache()
    with warnings.catch_warnings(action="error"):
        numbers.map(lambda row: {"y": 1}).cache()


def test_ranks_are_told_to_keep_their_rows():
    cached = fl.from_sequence(Rows(40)).cache()
    with pytest.warns(fl.FeedlineWarning, match='shuffle="local"'):
        list(fl.Loader(cached, 4, shuffle=True, rank=0, world_size=2))
    with warnings.catch_warnings(action="error"):
        list(fl.Loader(cached, 4, shuffle="local", rank=0, world_size=2))


def test_a_column_that_is_wanted_later_is_made_then():
    dataset = fl.from_sequence(Rows(20))
    cached = dataset.cache()
    assert cached.column("n").tolist() == list(range(20))
    assert epochs(cached) == epochs(dataset)


@pytest.mark.parametrize("seed", range(12))
def test_a_cache_changes_nothing_wherever_it_stands(seed):
    def build(cache):
        rng = np.random.default_rng(seed)

        def tree(depth):
            if depth == 0:
                values = rng.integers(1000, size=rng.integers(20, 40))
                nulls = pa.array([[v, None] if v % 3 else None for v in values / 2])
                dataset = fl.from_arrow(pa.table({"x": values, "nulls": nulls}))
            else:
                part, other = tree(depth - 1), tree(0)
                dataset = [
                    part.map(lambda row: {"x": row["x"] * 3}, columns=["x"]),
                    part.take(rng.integers(len(part), size=25)),
                    fl.concat([part, other, part]),
                    part.transform("x", fl.Cast("float64"), fl.Cast("int64")),
                ][rng.integers(4)]
            return cache(dataset) if rng.random() < 0.6 else dataset

        return fl.mix([tree(3), tree(2)], [2, 1], stop="repeat")

    assert epochs(build(fl.Dataset.cache)) == epochs(build(lambda dataset: dataset))


def test_a_bad_row_stays_bad(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "copy")
    sorted(root.glob("*/*"))[4].write_bytes(b"not a picture")
    small = fl.read_images(root).transform("image", fl.CenterCrop(8))
    options = {"on_error": "replace", "max_errors": 5}
    with pytest.warns(fl.FeedlineWarning):
        assert epochs(small.cache(), **options) == epochs(small, **options)


def test_null_items_stay_null():
    lists = pa.array([[None, *range(99)]] * 4, pa.list_(pa.int32(), 100))
    dataset = fl.from_arrow(pa.table({"x": lists})).cache().transform("x", fl.Cast("float32"))
    loader = fl.Loader(dataset, 4)
    for _ in range(3):
        [batch] = loader
        assert np.isnan(batch["x"]).sum(axis=1).tolist() == [1] * 4
