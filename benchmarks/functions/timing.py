"""Times a stream of batches once it has settled."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import psutil


def for_ever(loader: Iterable[Any]) -> Iterator[Any]:
    while True:
        yield from loader


def family_memory() -> int:
    """The proportional size of this process and all those under it, so shared pages count once."""
    total = 0
    for process in psutil.Process(), *psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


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
