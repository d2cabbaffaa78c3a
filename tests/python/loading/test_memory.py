"""A memory limit is refused when the loader is built, or else it is enough."""

import re
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import feedline as fl

ROWS = 1000
TEXTS = [np.random.default_rng(n).bytes(n * 7 % 4000).hex() + "!" for n in range(ROWS)]
TABLE = pa.table({"n": range(ROWS), "text": TEXTS})


def read_parquet(path):
    pq.write_table(TABLE, path / "a.parquet", row_group_size=20)
    return fl.read_parquet(path / "a.parquet")


def read_csv(path):
    pyarrow.csv.write_csv(TABLE, path / "a.csv")
    return fl.read_csv(path / "a.csv")


def read_arrow(path):
    return fl.from_arrow(TABLE)


def read_mix(path):
    pq.write_table(TABLE[:500], path / "a.parquet", row_group_size=20)
    halves = fl.read_parquet(path / "a.parquet"), fl.from_arrow(TABLE[500:])
    return fl.mix(halves, [1, 3], stop="longest")


def read_chosen_rows(path):
    halves = read_parquet(path).limit(500), read_csv(path).take(range(500, ROWS))
    return fl.mix(halves, [1, 3], stop="longest")


def read_with_batch_function(path):
    numbers = fl.from_arrays({"n": np.arange(ROWS)})
    return numbers.map_batches(lambda batch: {"text": [TEXTS[n] for n in batch["n"]]})


def read_with_function(path):
    return fl.from_arrays({"n": np.arange(ROWS)}).map(lambda row: {"text": TEXTS[row["n"]]})


def read_list(path):
    return fl.from_arrays({"n": np.arange(ROWS), "text": TEXTS})


def least_accepted(dataset, batch_size, **options):
    """Follows the refusal, which gives the size to a tenth of a mebibyte."""
    with pytest.raises(ValueError, match="raise memory_limit") as raised:
        fl.Loader(dataset, batch_size, memory_limit=1, **options)
    mebibytes = float(re.search(r"needs at least ([\d.]+) MiB", str(raised.value))[1])
    return int((mebibytes + 0.1) * 2**20)


def assert_whole_epoch(loader):
    (batch,) = loader
    assert sorted(zip(batch["n"], batch["text"], strict=True)) == list(enumerate(TEXTS))
    stats = loader.stats().as_dict()
    assert stats["peak_memory_bytes"] <= stats["memory_limit_bytes"]


@pytest.mark.parametrize("read", [read_parquet, read_csv, read_arrow, read_mix])
def test_a_limit_that_cannot_hold_a_batchs_text_is_refused(tmp_path, read):
    dataset = read(tmp_path)
    limit = least_accepted(dataset, ROWS, shuffle=True)
    assert 1 < limit / sum(map(len, TEXTS)) < 1.8
    with warnings.catch_warnings(action="ignore"):  # The average only estimates a batch.
        assert_whole_epoch(fl.Loader(dataset, ROWS, shuffle=True, memory_limit=limit))
    assert len(list(fl.Loader(dataset, ROWS, columns=["n"], memory_limit="2MB"))) == 1


@pytest.mark.parametrize(
    "read", [read_with_function, read_with_batch_function, read_list, read_chosen_rows]
)
def test_small_rows_whose_size_was_not_foreseen_still_come(tmp_path, read):
    dataset = read(tmp_path)
    with pytest.warns(fl.FeedlineWarning, match="does not fit in memory_limit"):
        assert_whole_epoch(fl.Loader(dataset, ROWS, memory_limit="2MB"))
    assert_whole_epoch(fl.Loader(dataset, ROWS, memory_limit="8MB"))


def test_large_rows_that_do_not_fit_are_an_error():
    dataset = fl.from_arrays({"n": np.arange(8)}).map(lambda row: {"text": "x" * 2_000_000})
    with pytest.raises(MemoryError, match="raise memory_limit"):
        list(fl.Loader(dataset, 8, memory_limit="8MB"))


def many_columns(path):
    return fl.from_arrays({f"c{i}": np.zeros((1030, 32)) for i in range(40)}), 1030, False


def function_of_batches(path):
    wide = fl.from_arrays({"x": np.zeros((2000, 400))})
    return wide.map_batches(lambda batch: {"y": batch["x"][:, 0]}), 2000, False


def a_block_for_each_column(path):
    numbers = np.random.default_rng(0).integers(0, 1 << 60, (20, 20_000))
    table = pa.table({f"c{i}": column for i, column in enumerate(numbers)})
    pq.write_table(table, path / "a.parquet", compression="zstd")
    return fl.read_parquet(path / "a.parquet").limit(20), 20, False


def materialised_rows(path):
    rows = fl.from_arrays({"x": np.zeros((1500, 400))})
    return rows.resample(np.ones(1500), rows=4000), 4000, True


@pytest.mark.parametrize(
    "make", [many_columns, function_of_batches, a_block_for_each_column, materialised_rows]
)
@pytest.mark.filterwarnings("ignore:a batch of .* does not fit in memory_limit")
def test_the_least_limit_that_is_accepted_is_enough(tmp_path, make):
    dataset, batch_size, shuffle = make(tmp_path)
    limit = least_accepted(dataset, batch_size, shuffle=shuffle)
    (batch,) = fl.Loader(dataset, batch_size, shuffle=shuffle, memory_limit=limit)
    np.testing.assert_equal(batch, next(iter(fl.Loader(dataset, batch_size, shuffle=shuffle))))


def test_the_least_limit_does_not_depend_on_threads(tmp_path):
    dataset, batch_size, _ = a_block_for_each_column(tmp_path)
    assert len({least_accepted(dataset, batch_size, threads=n) for n in (1, 16)}) == 1


def test_short_rows_chosen_from_long_ones_need_little_memory():
    short = fl.from_arrow(pa.table({"text": ["a"] * 500 + ["b" * 20_000] * 500})).limit(500)
    (batch,) = fl.Loader(short, 500, memory_limit="2MB")
    assert batch["text"] == ["a"] * 500
