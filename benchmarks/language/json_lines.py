"""Opening JSON Lines and one shuffled epoch, and how much of the data eight ranks read.

Each measurement is a process of its own, which starts with an empty cache folder and a warm page
cache. Imports are left out of the times.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import feedline as fl
from common.harness import Case, Samples, interleave, peak_memory

BATCH_SIZE = 1024
RANKS = 8
Shuffle = Literal["global", "window"]
Report = dict[str, float]

# ---- One measurement. Each function does its imports and returns the work to be timed.


def with_feedline(path: Path, shuffle: Shuffle) -> Callable[[], int]:
    def work() -> int:
        loader = fl.Loader(fl.read_json(path), BATCH_SIZE, shuffle=shuffle)
        return sum(min(map(len, batch.values())) for batch in loader)

    return work


def with_pyarrow(path: Path) -> Callable[[], int]:
    import pyarrow.json

    return lambda: len(pyarrow.json.read_json(path))


def with_datasets(path: Path) -> Callable[[], int]:
    os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=os.environ["FEEDLINE_CACHE_DIR"])
    import datasets

    def work() -> int:
        rows = datasets.Dataset.from_json(str(path)).shuffle(seed=0)
        return sum(min(map(len, batch.values())) for batch in rows.iter(BATCH_SIZE))

    return work


JOBS: dict[str, Callable[[Path], Callable[[], int]]] = {
    "feedline, global shuffle": partial(with_feedline, shuffle="global"),
    "feedline, window shuffle": partial(with_feedline, shuffle="window"),
    "pyarrow, parsing only": with_pyarrow,
    "datasets": with_datasets,
}


def measure(job: str, path: Path) -> Report:
    with tempfile.TemporaryDirectory(dir=path.parent) as cache:
        os.environ["FEEDLINE_CACHE_DIR"] = cache
        work = JOBS[job](path)
        start, cpu_start = time.perf_counter(), time.process_time()
        rows = work()
        return {
            "seconds": time.perf_counter() - start,
            "CPU seconds": time.process_time() - cpu_start,
            "rows": rows,
            "peak (MB)": peak_memory() / 1e6,
        }


# ---- The comparison


def write_corpus(folder: Path, size: int, path: Path) -> None:
    text = b"".join(file.read_bytes() for file in sorted(folder.glob("*.jsonl")))
    if not text:
        raise SystemExit(f"there are no .jsonl files in {folder}; name a folder with --jsonl")
    with path.open("wb") as corpus:
        for _ in range(max(round(size / len(text)), 1)):
            corpus.write(text)


def compare_speeds(path: Path, repeats: int) -> None:
    cases = {job: Case("language.json_lines", job, path, headline="seconds") for job in JOBS}
    for name, samples in interleave(cases, repeats).items():
        medians = {
            key: Samples([report[key] for report in cases[name].reports]).median
            for key in ("CPU seconds", "peak (MB)", "rows")
        }
        print(
            f"{name}: {samples.describe(2)} s, {medians['CPU seconds']:.2f} s of CPU, "
            f"{medians['peak (MB)']:.0f} MB at most, {medians['rows']:.0f} rows",
            flush=True,
        )


def show_reads(path: Path, shuffle: Shuffle) -> None:
    """Counts the reads for one epoch's batches. A loader also reads ahead for its next epoch."""
    total = 0
    for rank in range(RANKS):
        dataset = fl.read_json(path)
        with fl.Loader(dataset, BATCH_SIZE, shuffle=shuffle, rank=rank, world_size=RANKS) as loader:
            for _ in loader:
                pass
            total += loader.stats().as_dict()["bytes_read"]
    share = total / path.stat().st_size
    print(f"{RANKS} ranks, {path.name}, {shuffle} shuffle: read {share:.3f} times the file")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    usual = Path(os.environ.get("FEEDLINE_TEST_DATA", "."), "jsonl")
    parser.add_argument("--jsonl", type=Path, default=usual, help="a folder of .jsonl files")
    parser.add_argument("--megabytes", type=int, default=1000, help="the size to repeat them to")


def run(given: argparse.Namespace, scratch: Path) -> None:
    path = scratch / "corpus.jsonl"
    write_corpus(given.jsonl, given.megabytes * 10**6, path)
    print(f"JSON Lines, {path.stat().st_size / 1e6:.0f} MB")
    compare_speeds(path, given.repeats)
    show_reads(path, "global")
    show_reads(path, "window")
    subprocess.run(["gzip", "-1", path], check=True)
    show_reads(path.with_suffix(".jsonl.gz"), "window")


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]))))
