"""Choosing rows of data in blocks must not multiply the reads, or else the loader must say so."""

import itertools
import warnings
from collections import Counter

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl

ROWS, ROW_BYTES, BLOCK_ROWS = 12_000, 1500, 30
MEMORY_LIMIT = ROWS * ROW_BYTES * 2 // 5
RANDOM = np.random.default_rng(0)
LABELS, PERMUTATION = RANDOM.integers(8, size=ROWS), RANDOM.permutation(ROWS)


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    """Two zstd files of values that do not compress."""
    folder, random = tmp_path_factory.mktemp("blocks"), np.random.default_rng(1)
    table = pa.table({"id": range(ROWS), "blob": [random.bytes(ROW_BYTES) for _ in range(ROWS)]})
    options = {"row_group_size": BLOCK_ROWS, "compression": "zstd", "use_dictionary": False}
    files = [folder / "a.parquet", folder / "b.parquet"]
    for file, half in zip(files, [table[: ROWS // 2], table[ROWS // 2 :]], strict=True):
        pq.write_table(half, file, **options)
    return files


def subsets(rows, labels):
    return [rows.take(labels == label) for label in range(labels.max() + 1)]


def even_mix(datasets, stop="longest"):
    return fl.mix(datasets, [1] * len(datasets), stop=stop).drop("source")


def run(dataset, world_size=1, *, state=None, steps=None, **options):
    """Returns the ids that all the ranks gave, the bytes read for each useful byte, and a state."""
    options = {"shuffle": True, "memory_limit": MEMORY_LIMIT, "world_size": world_size} | options
    ids, read = [], 0
    for rank in range(world_size):
        with fl.Loader(dataset, 32, rank=rank, threads=2, **options) as loader:
            if state:
                loader.load_state_dict(state)
            ids += [n for batch in itertools.islice(loader, steps) for n in batch["id"].tolist()]
            read += loader.stats().as_dict()["bytes_read"]
            end = loader.state_dict()
    return ids, read / (len(ids) * ROW_BYTES), end


MOST_ROWS = {
    "unsorted take": lambda rows, _: rows.take(PERMUTATION[: ROWS * 9 // 10]),
    "split of an unsorted take": lambda rows, _: rows.take(PERMUTATION).split(0.9)[0],
    "limit of an unsorted take": lambda rows, _: rows.take(PERMUTATION).limit(ROWS * 9 // 10),
    "resampled unsorted take": lambda rows, _: rows.take(PERMUTATION).resample([1] * ROWS),
    "split of a mix": lambda _, parts: even_mix(parts).split(0.9)[0],
    "mix of unsorted takes": lambda _, parts: even_mix(
        [part.take(PERMUTATION[PERMUTATION < ROWS // 2]) for part in parts]
    ),
    "seven folds of eight": lambda rows, _: fl.concat(subsets(rows, LABELS)[1:]),
    "mix of classes": lambda rows, _: even_mix(subsets(rows, LABELS)),
    "mix of sorted classes": lambda rows, _: even_mix(subsets(rows, np.sort(LABELS))),
    "split of a mix of classes": lambda rows, _: even_mix(subsets(rows, LABELS)).split(0.9)[0],
}


def choose(name, files):
    return MOST_ROWS[name](fl.read_parquet(files), [fl.read_parquet(file) for file in files])


@pytest.mark.parametrize("name", MOST_ROWS)
@pytest.mark.parametrize(("shuffle", "world_size"), [(True, 1), ("window", 3), ("local", 2)])
def test_most_rows_are_read_about_once(name, shuffle, world_size, halves):
    dataset = choose(name, halves)
    ids, reads, state = run(dataset, world_size, shuffle=shuffle)
    assert sorted(ids) == sorted(dataset.column("id"))
    assert reads < 1.5
    assert state["version"] == 2


@pytest.mark.parametrize("name", ["unsorted take", "mix of classes"])
def test_other_ranks_finish_the_epoch_as_cheaply(name, halves):
    dataset = choose(name, halves)
    start, _, state = run(dataset, 2, steps=20)
    rest, reads, _ = run(dataset, 3, state=state)
    assert sorted(start + rest) == sorted(dataset.column("id"))
    assert reads < 2  # The window that was in use is read again, and so are the blocks at each cut.


@pytest.mark.parametrize("name", ["unsorted take", "mix of classes"])
def test_batches_mix_many_blocks_and_epochs_differ(name, halves):
    loader = fl.Loader(choose(name, halves), 64, columns=["id"], shuffle=True)
    epochs = [[set(ids // BLOCK_ROWS) for (ids,) in loader][:-1] for _ in range(2)]
    assert np.mean([len(blocks) for blocks in epochs[0]]) > 16
    assert len(epochs[0][0] & epochs[1][0]) < len(epochs[0][0]) / 2


def test_resampling_an_unsorted_take_keeps_each_weight_with_its_row(halves):
    weights = PERMUTATION % 3
    dataset = fl.read_parquet(halves).take(PERMUTATION).resample(weights, rows=int(weights.sum()))
    assert Counter(run(dataset)[0]) == {n: n % 3 for n in range(ROWS) if n % 3}


def test_a_bad_row_is_replaced_from_its_own_block(tmp_path):
    ids = np.arange(ROWS)
    table = pa.table({"id": ids, "x": pa.array(ids, mask=ids % 50 == 0)})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=BLOCK_ROWS, compression="zstd")
    dataset = fl.read_parquet(tmp_path).take(PERMUTATION)
    (due,) = next(iter(fl.Loader(dataset, ROWS, columns=["id"], shuffle="window")))
    with pytest.warns(fl.FeedlineWarning, match="took its place"):
        (batch,) = fl.Loader(dataset, ROWS, shuffle="window", on_error="replace", max_errors=0.1)
    replaced = ~batch["valid"]
    assert replaced.tolist() == (due % 50 == 0).tolist()
    assert np.mean((batch["id"] // BLOCK_ROWS == due // BLOCK_ROWS)[replaced]) > 0.75


WASTEFUL = {
    "small split": (lambda rows: rows.split(0.1)[0], {}),
    "small unsorted take": (lambda rows: rows.take(PERMUTATION[:1000]), {}),
    "few draws": (lambda rows: rows.resample([1] * ROWS, rows=1000), {}),
    "rare class": (lambda rows: even_mix(subsets(rows, np.minimum(LABELS, 1)), "shortest"), {}),
    "unsorted take, in order": (lambda rows: rows.take(PERMUTATION), {"shuffle": False}),
    "folds, in order": (lambda rows: fl.concat(subsets(rows, LABELS)), {"shuffle": False}),
}


@pytest.mark.parametrize("name", WASTEFUL)
def test_a_choice_that_forces_many_reads_warns(name, halves):
    make, options = WASTEFUL[name]
    with pytest.warns(fl.FeedlineWarning, match=r"times the bytes .* materialize\(\)") as caught:
        _, reads, _ = run(make(fl.read_parquet(halves)), steps=60, **options)
    assert len(caught) == 1
    assert reads > 3


def test_rows_that_are_kept_do_not_warn(halves):
    rows = fl.read_parquet(halves)
    rare, common = subsets(rows, np.minimum(LABELS, 1))
    with warnings.catch_warnings(action="error"):
        for kept in rare.cache(), rare.materialize():
            assert len(run(even_mix([kept, common], "shortest"))[0]) == 2 * len(rare)


@pytest.mark.parametrize("name", ["small split", "few draws", "unsorted take, in order"])
def test_materializing_reads_each_block_once_and_ends_the_warning(name, halves):
    make, options = WASTEFUL[name]
    chosen = make(fl.read_parquet(halves))
    with warnings.catch_warnings(action="error"):
        before = psutil.Process().io_counters().read_chars
        kept = chosen.materialize()
        read = psutil.Process().io_counters().read_chars - before
        ids, reads, _ = run(kept, **options)
    assert read < 1.2 * ROWS * ROW_BYTES
    assert reads == 0
    assert len(ids) == len(chosen)
    if name != "few draws":
        assert sorted(ids) == sorted(chosen.column("id"))


def test_an_unsorted_take_in_order_keeps_its_blocks_if_they_fit(halves):
    ids, reads, _ = run(
        fl.read_parquet(halves).take(PERMUTATION), shuffle=False, memory_limit="1GB"
    )
    assert ids == PERMUTATION.tolist()
    assert reads < 1.1
