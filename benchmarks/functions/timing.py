"""Times a stream of batches once it has settled."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import psutil


def for_ever(loader: Iterable[Any]) -> Iterator[Any]:
    while True:
        yield from loader


def _kernel_bytes(file: str, field: str) -> int:
    return 1024 * int(Path(file).read_text().split(f"\n{field}:")[1].split()[0])


def shared_memory() -> int:
    """The whole machine's. No process maps a DataLoader's batches while they are in its queue."""
    return _kernel_bytes("/proc/meminfo", "Shmem")


def private_memory() -> int:
    """That of this process and all those under it. A page that a fork shares counts once."""
    family = psutil.Process(), *psutil.Process().children(recursive=True)
    return sum(_kernel_bytes(f"/proc/{each.pid}/smaps_rollup", "Pss_Anon") for each in family)


def time_rows(counts: Iterator[int], warm_up: int, seconds: float) -> dict[str, float]:
    """`counts` gives the rows of each batch. The first `warm_up` rows are not timed."""
    while warm_up > 0:
        warm_up -= next(counts)
    rows, start, cpu = 0, time.perf_counter(), time.process_time()
    while time.perf_counter() < start + seconds:
        rows += next(counts)
    return {
        "rows/s": rows / (time.perf_counter() - start),
        "trainer's CPU (ms/row)": 1e3 * (time.process_time() - cpu) / rows,
    }
