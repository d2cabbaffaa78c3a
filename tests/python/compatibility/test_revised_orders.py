"""Rows that are chosen from blocks have a better order than they had in release 0.1.0.

A state of that release must still finish its epoch in the old order.
"""

import itertools
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl

ROWS = 1000
SCATTERED = np.arange(800) * 337 % ROWS


def classes(rows):
    return fl.mix([rows.take(range(n, ROWS, 4)) for n in range(4)], [1] * 4, stop="longest")


DATASETS = {
    "take": lambda rows: rows.take(SCATTERED),
    "classes": classes,
    "split of a mix": lambda rows: classes(rows).split(0.8)[0],
    "resampled take": lambda rows: rows.take(SCATTERED).resample(1 + SCATTERED % 2),
}
# Release 0.1.0 gave these: the window in its state, and the CRC-32 of the ids that were left.
RECORDED = {
    ("take", "window"): (64, 3720875102),
    ("take", "local"): (64, 702855821),
    ("classes", "window"): (512, 1052467908),
    ("classes", "local"): (512, 2231335339),
    ("split of a mix", "window"): (128, 350715881),
    ("split of a mix", "local"): (128, 2319603658),
    ("resampled take", "window"): (64, 145303218),
    ("resampled take", "local"): (64, 4052575961),
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    file = tmp_path_factory.mktemp("table") / "a.parquet"
    pq.write_table(pa.table({"id": range(ROWS)}), file, row_group_size=8, compression="zstd")
    return fl.read_parquet(file)


def ids_of(batches):
    return np.concatenate([batch["id"] for batch in batches]).astype("<i8")


@pytest.mark.parametrize(("name", "shuffle"), RECORDED)
def test_an_old_state_finishes_its_epoch_and_then_takes_the_new_order(name, shuffle, table):
    window, checksum = RECORDED[name, shuffle]
    first, second, fresh = (
        fl.Loader(DATASETS[name](table), 16, shuffle=shuffle, seed=5) for _ in range(3)
    )
    # The hash of the data depends on the version of pyarrow, so it is not recorded.
    old = {"version": 1, "window": window, "epoch": 2, "position": 96, "worlds": [[2, 48]]}
    first.load_state_dict(fresh.state_dict() | old)
    start = list(itertools.islice(first, 5))
    assert first.state_dict()["version"] == 1
    second.load_state_dict(first.state_dict())
    assert zlib.crc32(ids_of([*start, *second])) == checksum

    fresh.set_epoch(3)
    assert second.state_dict() == fresh.state_dict()
    assert second.state_dict()["version"] == 2
    assert ids_of(second).tolist() == ids_of(fresh).tolist()


def test_the_orders_of_version_2_stay(table):
    """Users' states rely on these orders, so changing one needs another version of the state."""
    loaders = [
        fl.Loader(DATASETS[name](table), 16, shuffle=shuffle, seed=5, rank=1, world_size=2)
        for name, shuffle in RECORDED
    ]
    assert zlib.crc32(ids_of(itertools.chain(*loaders))) == 3304457526


def test_an_order_that_has_not_changed_keeps_its_version(table):
    unchanged = [
        (table, "window"),
        (table.split(0.8)[0], "window"),
        (fl.mix([table, table], [1, 2], stop="longest"), "local"),
        (table.take(SCATTERED), "global"),
        (table.take(SCATTERED), False),
    ]
    for dataset, shuffle in unchanged:
        assert fl.Loader(dataset, 16, shuffle=shuffle).state_dict()["version"] == 1
