"""Planning the packs of many documents once for a machine, and then resuming a run.

Each measurement is a process of its own. It opens the shards, packs them, and takes the first batch
of a long mix. Imports are left out of the times, and the interpreter out of the memory. The .idx
files are in the page cache, and the .bin files are sparse, since a plan reads no tokens.
"""

import argparse
import json
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import feedline as fl
from common.harness import Case, Samples, peak_memory, resident_memory
from language.corpus import PACK_LENGTH, draw_lengths, write_idx

DOCUMENTS_IN_SHARD = 5_000_000
RANKS = 8


def open_run(folder: Path) -> fl.Dataset:
    """The shards form two corpora."""
    shards = sorted(folder.glob("*.bin"))
    corpora = [
        fl.read_tokens(paths).pack("input_ids", PACK_LENGTH) for paths in (shards[1:], shards[:1])
    ]
    rows = 2 * sum(map(len, corpora))
    return fl.mix(corpora, {0: [9, 1], rows // 4: [4, 1], rows * 3 // 4: [1, 1]}, rows=rows)


def measure(folder: Path, rank: int, state: Any) -> dict[str, float]:
    memory, start, cpu_start = resident_memory(), time.perf_counter(), time.process_time()
    loader = fl.Loader(open_run(folder), 8, shuffle=True, rank=rank, world_size=RANKS)
    if state:
        loader.load_state_dict(state)
    next(iter(loader))
    return {
        "seconds": time.perf_counter() - start,
        "CPU seconds": time.process_time() - cpu_start,
        "peak": peak_memory() - memory,
    }


def write_shards(folder: Path, documents: int) -> None:
    shards = max(round(documents / DOCUMENTS_IN_SHARD), 2)
    for shard in range(shards):
        lengths = draw_lengths(documents // shards, seed=shard)
        write_idx(folder / f"{shard:03}.idx", lengths)
        with (folder / f"{shard:03}.bin").open("wb") as tokens:
            tokens.truncate(2 * int(lengths.sum()))


def state_halfway(folder: Path) -> str:
    """Gets there in one huge step, on another world size."""
    run = open_run(folder)
    loader = fl.Loader(run, 64, shuffle=True, rank=0, world_size=len(run) // 2 // 64)
    next(iter(loader))
    return json.dumps(loader.state_dict())


def run_ranks(folder: Path, ranks: int, state: str = "null") -> dict[str, float]:
    """Starts the ranks together. Gives the slowest one's time, and the sum of their CPU times."""
    cases = [
        Case("language.planning", folder, rank, state, headline="seconds") for rank in range(ranks)
    ]
    with ThreadPoolExecutor(ranks) as pool:
        reports = list(pool.map(Case.run, cases))
    worst = {key: max(report[key] for report in reports) for key in ("seconds", "peak")}
    return worst | {"CPU seconds": sum(report["CPU seconds"] for report in reports)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--documents", type=float, default=1e8, help="how many to plan for")


def run(given: argparse.Namespace, scratch: Path) -> None:
    folder, documents = scratch / "shards", int(given.documents)
    cache = Path(os.environ["FEEDLINE_CACHE_DIR"])
    folder.mkdir()
    write_shards(folder, documents)
    results: dict[str, list[dict[str, float]]] = {}
    for _ in range(given.repeats):
        for name, ranks in ("planning alone", 1), (f"planning on {RANKS} ranks at once", RANKS):
            shutil.rmtree(cache, ignore_errors=True)
            results.setdefault(name, []).append(run_ranks(folder, ranks))
        state = state_halfway(folder)
        results.setdefault("resuming halfway", []).append(run_ranks(folder, 1, state))

    print(f"Packs of {PACK_LENGTH}, from {documents} documents")
    for name, reports in results.items():
        samples = {key: Samples([report[key] for report in reports]) for key in reports[0]}
        print(
            f"{name}: {samples['seconds'].describe(2)} s, {samples['CPU seconds'].median:.2f} s of "
            f"CPU, at most {samples['peak'].median / documents:.1f} bytes a document in a process"
        )
    cached = sum(file.stat().st_size for file in cache.rglob("*") if file.is_file())
    print(f"cache folder: {cached / documents:.1f} bytes a document; state: {len(state)} bytes")


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), int(sys.argv[2]), json.loads(sys.argv[3]))))
