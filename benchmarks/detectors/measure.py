"""One measurement, in a process of its own. It prints its result as a line of JSON."""

import argparse
import itertools
import json
import time
from collections.abc import Iterator
from typing import Any

import psutil

from detectors import peer, recipe


def cpu_seconds() -> float:
    process = psutil.Process()
    return sum(sum(one.cpu_times()[:2]) for one in [process, *process.children(recursive=True)])


def count_images(batches: Iterator[Any], workers: int, seconds: float) -> int:
    """A DataLoader's workers deliver together, so this takes whole rounds of them."""
    images, end = 0, time.perf_counter() + seconds
    while time.perf_counter() < end:
        images += sum(len(batch[0]) for batch in itertools.islice(batches, workers))
    return images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("annotations")
    parser.add_argument("--loader", choices=["feedline", "pillow", "tensors"], required=True)
    parser.add_argument("--masks", action="store_true")
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    given = parser.parse_args()
    job = recipe.Job(given.images, given.annotations, given.masks, given.batch_size, given.workers)
    if given.loader == "feedline":
        batches = iter(recipe.with_feedline(job))
    else:
        batches = iter(peer.with_torchvision(job, uses_pillow=given.loader == "pillow"))
    next(batches)
    count_images(batches, job.workers, given.seconds / 4)
    start, cpu = time.perf_counter(), cpu_seconds()
    images = count_images(batches, job.workers, given.seconds)
    seconds, cpu = time.perf_counter() - start, cpu_seconds() - cpu
    print(
        json.dumps({"images_per_second": images / seconds, "cpu_ms_per_image": 1e3 * cpu / images})
    )


if __name__ == "__main__":
    main()
