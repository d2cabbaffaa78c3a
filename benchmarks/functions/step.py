"""A step of 2,000 small torch calls, beside a map that takes 4 ms of pure Python for each row."""

import json
import statistics
import sys
import time
import warnings
from typing import Any

import numpy as np
import torch

import feedline as fl
from functions.timing import for_ever


def spin(row: dict[str, Any]) -> dict[str, Any]:
    end = time.thread_time() + 0.004
    while time.thread_time() < end:
        sum(range(100))
    return row


def time_step(values: Any) -> float:
    start = time.perf_counter()
    for _ in range(1000):
        values = torch.tanh(values * 1.01)
    return time.perf_counter() - start


def main(workers: str, seconds: str) -> None:
    """`workers` is a number, or "alone" for no loader."""
    warnings.simplefilter("ignore", fl.FeedlineWarning)
    torch.set_num_threads(1)
    rows = fl.from_arrays({"n": np.arange(1 << 20)}).map(spin)
    batches = for_ever([None] if workers == "alone" else fl.Loader(rows, 8, workers=int(workers)))
    next(batches)
    times, end = [], time.perf_counter() + float(seconds)
    while time.perf_counter() < end:
        next(batches)
        times.append(time_step(torch.ones(64)))
    print(json.dumps({"step (ms)": 1e3 * statistics.median(times)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
