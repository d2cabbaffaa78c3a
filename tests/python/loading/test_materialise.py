"""Materialised rows, in memory or spilled, give the batches that the ordinary way does."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import feedline as fl

ROWS = 40_000


@pytest.fixture(scope="module")
def table():
    chance = np.random.default_rng(0)
    # With two long numbers in a row, a CSV table is materialised at once like any other.
    columns = {f"x{n}": chance.normal(size=ROWS).round(2 + 14 * (n < 2)) for n in range(30)}
    return pa.table({"n": range(ROWS), "kind": chance.choice(["M", "B"], ROWS), **columns})


@pytest.fixture(scope="module", params=["csv", "spilled csv", "parquet", "arrow"])
def dataset(request, table, tmp_path_factory):
    file = tmp_path_factory.mktemp("table") / "data"
    if request.param == "arrow":
        source = fl.from_arrow(pa.Table.from_batches(table.to_batches(7000)))
    elif request.param == "parquet":
        pq.write_table(table, file, row_group_size=3000)
        source = fl.read_parquet(file)
    else:
        pyarrow.csv.write_csv(table, file)
        source = fl.read_csv(file, memory="2MB" if "spilled" in request.param else None)
    steps = fl.LabelEncoder("kind"), fl.Concatenator(into="x", exclude=["n", "kind"])
    return fl.Chain(*steps).fit_transform(source)


def epochs(dataset, **options):
    loader = fl.Loader(dataset, 1000, seed=3, **{"shuffle": True} | options)
    return [
        {name: array.tobytes() for name, array in batch.items()}
        for _ in range(2)
        for batch in loader
    ], loader.stats().as_dict()


def never_materialised(dataset):
    return dataset.map_batches(lambda batch: batch, columns=["n"])


@pytest.mark.parametrize("shuffle", [False, True, "window", "local"])
def test_rows_stay_whole(shuffle, dataset, table):
    expected = np.column_stack(table.columns[2:]).astype(np.float32)
    batches = list(fl.Loader(dataset, 777, shuffle=shuffle))
    rows, x, kinds = (
        np.concatenate([batch[name] for batch in batches]) for name in ("n", "x", "kind")
    )
    assert sorted(rows) == list(range(ROWS))
    np.testing.assert_array_equal(x, expected[rows])
    np.testing.assert_array_equal(kinds, table["kind"].to_numpy()[rows] == "M")


def test_materialising_and_spilling_change_no_batch(dataset, cache):
    ordinary, _ = epochs(never_materialised(dataset))
    materialised, stats = epochs(dataset)
    assert materialised == ordinary
    assert stats["bytes_read"] == 0
    assert stats["memory_bytes"] > ROWS * 136
    spilled, stats = epochs(dataset, memory_limit="8MB")
    assert spilled == ordinary
    assert (stats["bytes_read"], stats["peak_memory_bytes"] <= 8e6) == (0, True)
    assert (cache / "spill").is_dir()
    assert not os.listdir(cache / "spill")


def test_other_verbs_are_materialised_rightly(dataset):
    first, second = dataset.split(0.3)
    drawn = first.resample("balanced", column="kind", rows=5000)
    for derived in (drawn, fl.mix([first, second.limit(999)], [3, 1], stop="repeat")):
        options = {"rank": 1, "world_size": 3, "pad_last": True}
        assert epochs(derived, **options)[0] == epochs(never_materialised(derived), **options)[0]


def test_closing_gives_the_materialised_rows_back():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    values = pa.FixedSizeListArray.from_arrays(np.ones(20_000_000, np.float32), 100)
    loader = fl.Loader(fl.from_arrow(pa.table({"x": values})), 10, shuffle=True)
    next(iter(loader))
    before = resident()
    loader.close()
    assert before - resident() > 70e6
