"""A step of 2,000 small torch calls, beside a map that takes 4 ms of pure Python for each row."""

import json
import statistics
import time
import warnings
from typing import Any

import numpy as np
import torch

import feedline as fl
from functions.timing import for_ever

TURNS, STEPS_IN_TURN = 20, 8


def time_step(values: Any) -> float:
    start = time.perf_counter()
    for _ in range(1000):
        values = torch.tanh(values * 1.01)
    return time.perf_counter() - start


def main() -> None:
    """The cases take short turns in one process, because a core's speed changes within seconds."""

    def spin(row: dict[str, Any]) -> dict[str, Any]:
        end = time.thread_time() + 0.004
        while time.thread_time() < end:
            sum(range(100))
        return row

    warnings.simplefilter("ignore", fl.FeedlineWarning)
    torch.set_num_threads(1)
    rows = fl.from_arrays({"n": np.arange(1 << 20)}).map(spin)
    cases = {"alone": for_ever([None])}
    for workers in 0, 1, 2:
        cases[f"workers={workers}"] = for_ever(fl.Loader(rows, max(workers, 1), workers=workers))
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(TURNS):
        for name, batches in cases.items():
            for _ in range(STEPS_IN_TURN):
                next(batches)
                times[name].append(time_step(torch.ones(64)))
            for _ in range(STEPS_IN_TURN):  # These give the loader time to fall idle.
                time_step(torch.ones(64))
    print(json.dumps({f"{name} (ms)": 1e3 * statistics.median(times[name]) for name in cases}))


if __name__ == "__main__":
    main()
