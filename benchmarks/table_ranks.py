"""The CPU time and the memory that a machine's ranks spend together on one CSV file.

Memory is the growth of the proportional set size since the imports, which counts a shared page
once. The parsed rows count only once they have been read, so `fit` shows what they take.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil

from common.harness import BENCHMARKS, CHILD_ENVIRONMENT, Samples, interleave

STAGES = ["read_csv", "fit", "pack", "epoch"]
Report = dict[tuple[str, str], float]


def start_rank(table: Path, rank: int, count: int, cache: str) -> subprocess.Popen[str]:
    settings = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    environment = os.environ | CHILD_ENVIRONMENT | {"FEEDLINE_CACHE_DIR": cache}
    return subprocess.Popen(
        [sys.executable, "-m", "tabular.rank", table],
        env=environment | {name: str(value) for name, value in settings.items()},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def await_cpu_seconds(ranks: list[subprocess.Popen[str]]) -> float:
    return sum(float(rank.stdout.readline()) for rank in ranks if rank.stdout)


def megabytes_of(ranks: list[subprocess.Popen[str]]) -> float:
    return float(sum(psutil.Process(rank.pid).memory_full_info().pss for rank in ranks) / 1e6)


def run_job(table: Path, count: int, cache: str) -> Report:
    report = {}
    with ExitStack() as stack:
        ranks = [stack.enter_context(start_rank(table, n, count, cache)) for n in range(count)]
        await_cpu_seconds(ranks)
        at_rest = megabytes_of(ranks)
        for stage in STAGES:
            start = time.perf_counter()
            for rank in ranks:
                print(file=rank.stdin, flush=True)
            report[stage, "CPU s"] = await_cpu_seconds(ranks)
            report[stage, "wall s"] = time.perf_counter() - start
            report[stage, "MB"] = megabytes_of(ranks) - at_rest
    return report


def measure(table: Path, count: int, folder: str, reports: list[Report]) -> float:
    with tempfile.TemporaryDirectory() as cache:
        if folder == "filled":
            command = [sys.executable, "-c", f"import feedline; feedline.read_csv({str(table)!r})"]
            subprocess.run(command, env=os.environ | {"FEEDLINE_CACHE_DIR": cache}, check=True)
        reports.append(run_job(table, count, os.devnull if folder == "no" else cache))
    return reports[-1]["read_csv", "CPU s"]


def compare(table: Path, count: int, repeats: int) -> None:
    jobs = [(1, "no"), (1, "empty"), (count, "no"), (count, "empty"), (count, "filled")]
    names = [f"ranks: {ranks}, {folder} cache folder" for ranks, folder in jobs]
    reports: dict[str, list[Report]] = {name: [] for name in names}
    interleave(
        {
            name: partial(measure, table, ranks, folder, reports[name])
            for name, (ranks, folder) in zip(names, jobs, strict=True)
        },
        repeats,
    )
    medians = {
        name: {key: Samples([run[key] for run in runs]).median for key in runs[0]}
        for name, runs in reports.items()
    }
    for name, median in medians.items():
        print(name)
        for stage in STAGES:
            cpu, wall, memory = (median[stage, unit] for unit in ("CPU s", "wall s", "MB"))
            print(f"  {stage:8} {cpu:6.2f} s of CPU, {wall:6.2f} s, then {memory:6.0f} MB")
    one, many = medians[names[1]], medians[names[3]]
    cpu, memory = (many[key] / one[key] for key in [("read_csv", "CPU s"), ("fit", "MB")])
    print(f"{count} ranks take {cpu:.2f} times one rank's CPU, and {memory:.2f} times its memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_900_000)
    parser.add_argument("--table", type=Path, help="a file that examples/biopsies.py has written")
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        table = given.table or Path(scratch, "biopsies.csv")
        if not given.table:
            maker = BENCHMARKS.parent / "examples/biopsies.py"
            subprocess.run([sys.executable, maker, table, f"--rows={given.rows}"], check=True)
        compare(table, given.ranks, given.repeats)


if __name__ == "__main__":
    main()
