"""How much of a batch is padding, on log-normal lengths, and how long buckets take to plan."""

import json
import os
import struct
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import feedline as fl
from common.harness import Case, interleave

PADDED_ROWS = 100_000
PLANNED_ROWS = 10_000_000
MEDIAN_LENGTH, SIGMA = 200, 0.7
BATCH_SIZE = 32
MAX_SIZE = 8192  # About as many tokens as a batch of BATCH_SIZE has.
FRAME_SECONDS = 0.01  # Lhotse counts in seconds.

Batches = list[Any]  # The row numbers of each batch, over all ranks.


def draw_lengths(rows: int, median: int) -> Any:
    return np.random.default_rng(0).lognormal(np.log(median), SIGMA, rows).astype(np.int32) + 1


def write_megatron(path: Path, lengths: Any) -> None:
    """The tokens are all 0, so the .bin takes no room."""
    ends = 2 * np.cumulative_sum(lengths, dtype=np.int64, include_initial=True)
    with path.with_suffix(".idx").open("wb") as index:
        index.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(ends)))
        for array in lengths, ends[:-1], np.arange(len(ends)):
            array.tofile(index)
    with path.with_suffix(".bin").open("wb") as tokens:
        tokens.truncate(ends[-1])


def write_parquet(path: Path, lengths: Any) -> None:
    schema = pa.schema({"input_ids": pa.list_(pa.int32())})
    with pq.ParquetWriter(path, schema) as writer:
        for part in np.array_split(lengths, len(lengths) // 50_000 + 1):
            offsets = np.cumulative_sum(part, dtype=np.int32, include_initial=True)
            lists = pa.ListArray.from_arrays(offsets, np.zeros(offsets[-1], np.int32))
            writer.write_table(pa.table([lists], schema=schema))


# ---- Padding


def with_feedline(rows: fl.Dataset, ranks: int, batch_size: int, **options: Any) -> Batches:
    options |= {"columns": ["row"], "shuffle": True, "world_size": ranks}
    loaders = (fl.Loader(rows, batch_size, rank=rank, **options) for rank in range(ranks))
    return [numbers for loader in loaders for (numbers,) in loader]


def with_lhotse(lengths: Any, buckets: int) -> Batches:
    """Its recipes have 30 buckets. The buffer holds every row, which is its best case."""
    from lhotse import CutSet, MonoCut
    from lhotse.dataset import DynamicBucketingSampler

    warnings.filterwarnings("ignore", "You are using DynamicBucketingSampler with an eagerly")
    seconds = (lengths * FRAME_SECONDS).tolist()
    sampler = DynamicBucketingSampler(
        CutSet.from_cuts(MonoCut(str(n), 0, duration, 0) for n, duration in enumerate(seconds)),
        max_duration=MAX_SIZE * FRAME_SECONDS,
        num_buckets=buckets,
        num_cuts_for_bins_estimate=len(seconds),
        buffer_size=len(seconds),
        shuffle=True,
    )
    return [[int(cut.id) for cut in batch] for batch in sampler]


def report_padding(folder: Path, count: int) -> None:
    lengths = draw_lengths(count, MEDIAN_LENGTH)
    write_megatron(folder / "padded", lengths)
    rows = fl.read_tokens(folder / "padded.idx").with_column("row", np.arange(count))
    bucketed = partial(with_feedline, rows, bucket_by="input_ids")
    samplers: dict[str, Callable[[], Batches]] = {
        "no buckets": partial(with_feedline, rows, 1, BATCH_SIZE),
        "bucket_by": partial(bucketed, 1, BATCH_SIZE),
        "bucket_by and max_size": partial(bucketed, 1, MAX_SIZE, max_size=MAX_SIZE),
        "bucket_by and max_size, 8 ranks": partial(bucketed, 8, MAX_SIZE, max_size=MAX_SIZE),
        "Lhotse, 30 buckets": partial(with_lhotse, lengths, 30),
        "Lhotse, 100 buckets": partial(with_lhotse, lengths, 100),
    }
    for name, sample in samplers.items():
        batches = sample()
        assert np.array_equal(np.sort(np.concatenate(batches)), np.arange(count))
        padded = sum(len(batch) * int(lengths[batch].max()) for batch in batches)
        share = 1 - lengths.sum(dtype=np.int64) / padded
        print(f"buckets, padding, {name}: {share:.1%} in {len(batches)} batches")


# ---- Planning


def plan(path: Path, cache: str) -> dict[str, float]:
    """Times everything from an open dataset to a loader that knows its batches."""
    os.environ["FEEDLINE_CACHE_DIR"] = cache
    dataset = fl.read_tokens(path) if path.suffix == ".idx" else fl.read_parquet(path)
    options: dict[str, Any] = {"bucket_by": "input_ids", "max_size": MAX_SIZE, "shuffle": True}
    start, cpu = time.perf_counter(), time.process_time()
    len(fl.Loader(dataset, 1024, rank=0, world_size=8, **options))
    return {"seconds": time.perf_counter() - start, "CPU-seconds": time.process_time() - cpu}


def report_planning(folder: Path, count: int, repeats: int) -> None:
    """The Parquet file has short rows, to keep it small. Only its first run depends on that."""
    write_megatron(folder / "planned", draw_lengths(count, MEDIAN_LENGTH))
    write_parquet(folder / "planned.parquet", draw_lengths(count, 20))
    arguments: dict[str, Sequence[object]] = {
        "Megatron's .idx": [folder / "planned.idx"],
        "Parquet, lengths in the cache folder": [folder / "planned.parquet", folder / "cache"],
        "Parquet, first run": [folder / "planned.parquet"],
    }
    cases = {n: Case("uneven_rows.buckets", *a, headline="seconds") for n, a in arguments.items()}
    cases["Parquet, lengths in the cache folder"].run()
    for name, seconds in interleave(cases, repeats).items():
        cpu = np.median([report["CPU-seconds"] for report in cases[name].reports[-repeats:]])
        print(f"buckets, planning {count} rows, {name}: {seconds.describe(2)} s, {cpu:.2f} of CPU")


def main(folder: Path, scale: float, repeats: int) -> None:
    report_padding(folder, round(PADDED_ROWS * scale))
    report_planning(folder, round(PLANNED_ROWS * scale), repeats)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        print(json.dumps(plan(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else empty)))
