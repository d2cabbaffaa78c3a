"""One measurement, in a process of its own. It prints its result as a line of JSON."""

import argparse
import importlib
import itertools
import json
import sys
import time
from collections.abc import Iterator
from contextlib import closing

from common.harness import resident_memory
from images.loaders import Batch, Feedline, Job
from images.peers import CONTENDERS

DESCRIBED_ROWS = 192


def throughput(
    batches: Iterator[Batch], job: Job, seconds: float, most_rows: float
) -> dict[str, float]:
    taken = 0

    def one_round() -> int:
        # A DataLoader's workers deliver together, so count whole rounds of them.
        nonlocal taken
        rows = sum(len(next(batches)[0][0]) for _ in range(job.workers))
        taken += rows
        return rows

    one_round()
    one_round()
    # Processes that are measured together must start together.
    print("ready", flush=True)
    sys.stdin.readline()
    while True:  # use up what was prefetched in the meantime
        start = time.perf_counter()
        one_round()
        if time.perf_counter() - start > 0.01:
            break
    one_round()
    rows, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds and taken < most_rows:
        rows += one_round()
    return {"rows_per_second": rows / (time.perf_counter() - start)}


def describe_pixels(batches: Iterator[Batch]) -> dict[str, float]:
    """Statistics on which sound loaders agree, whatever crops they draw."""
    import numpy as np

    images = (np.asarray(views[0][row]) for views, _ in batches for row in range(len(views[0])))
    # Axis 1 runs along a side of the image, whether the channels come first or last.
    figures = [
        (image.mean(), image.std(), not np.ptp(image, axis=1).any())
        for image in itertools.islice(images, DESCRIBED_ROWS)
    ]
    averages = np.mean(figures, axis=0).tolist()
    return dict(zip(("mean", "deviation", "blank share"), averages, strict=True))


def first_batch(job: Job, *, recycled: bool) -> dict[str, float]:
    """From before the folder is listed.

    A virtual machine may have given its free pages to the host, which makes them slow to touch.
    With `recycled`, enough are touched and freed beforehand that the batch gets ordinary ones.
    """
    for package in ("feedline", "torch"):
        importlib.import_module(package)
    if recycled:
        importlib.import_module("numpy").ones(2**29, "uint8")
    start = time.perf_counter()
    loader = Feedline(job).loader
    batches = iter(loader)
    next(batches)
    return {"seconds": time.perf_counter() - start}


def memory(job: Job, epochs: int) -> dict[str, list[float]]:
    """The most that was resident at any batch of each epoch."""
    loader = Feedline(job).loader
    return {"mib": [max(resident_memory() / 2**20 for _ in loader) for _ in range(epochs)]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=[*CONTENDERS, "first_batch", "memory"])
    parser.add_argument("folder")
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--most-rows", type=float, default="inf", help="the warm-up's included")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--recycled", action="store_true")
    parser.add_argument("--describe-pixels", action="store_true", help="after the timing")
    arguments = parser.parse_args()
    job = Job(arguments.folder, arguments.batch_size, arguments.workers)
    if arguments.what == "first_batch":
        print(json.dumps(first_batch(job, recycled=arguments.recycled)))
    elif arguments.what == "memory":
        print(json.dumps(memory(job, arguments.epochs)))
    else:
        with closing(CONTENDERS[arguments.what].feed(job)) as feed:
            batches = feed.endless()
            result = throughput(batches, job, arguments.seconds, arguments.most_rows)
            if arguments.describe_pixels:
                result |= describe_pixels(batches)
        print(json.dumps(result))


if __name__ == "__main__":
    main()
