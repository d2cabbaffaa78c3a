"""Batches of 16 clips, each 240 x 3 x 128 x 128 float32, from memory and from a cache."""

import argparse
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import feedline as fl
from common.harness import Samples, interleave
from mix import start_ray

BATCH, CLIP = 16, (240, 3, 128, 128)
STEP_SECONDS = 0.35
WARM_EPOCHS = 4

Array = np.ndarray[Any, Any]


def rate(clips: Array, epoch: Callable[[], Iterable[Any]], epochs: int) -> Callable[[], float]:
    """In GB/s of float32, after a warm-up that touches each buffer and uses up the prefetch."""

    def run(count: int) -> None:
        for _ in range(count):
            for batch in epoch():
                del batch

    def measure() -> float:
        run(WARM_EPOCHS)
        start = time.perf_counter()
        run(epochs)
        return epochs * clips.size * 4 / (time.perf_counter() - start) / 1e9

    return measure


def with_memcpy(clips: Array, threads: int, epochs: int) -> float:
    slot = np.empty((BATCH, *CLIP), clips.dtype)
    with ThreadPoolExecutor(threads) as pool:

        def epoch() -> Iterable[None]:
            return pool.map(lambda n: np.copyto(slot[n % BATCH], clips[n]), range(len(clips)))

        return rate(clips, epoch, epochs)()


def with_feedline(clips: Array, epochs: int) -> float:
    dataset = fl.from_arrays({"clip": clips, "label": np.arange(len(clips))})
    if clips.dtype != np.float32:
        dataset = dataset.transform("clip", fl.Cast("float32"))
    with fl.Loader(dataset, BATCH, shuffle=True, to="torch") as loader:
        return rate(clips, lambda: loader, epochs)()


def with_ray_data(clips: Array, epochs: int) -> Callable[[], float]:
    """A block for each row, so that shuffling them is a true shuffle and costs Ray nothing."""
    import ray.data

    blocks = ray.data.from_numpy([clips[n : n + 1] for n in range(len(clips))]).materialize()
    return rate(
        clips, lambda: blocks.randomize_block_order().iter_torch_batches(batch_size=BATCH), epochs
    )


def waits_with_cache(clips: Array, epochs: int) -> Samples:
    """The percentage of each epoch after the first that the trainer spends waiting."""
    dataset = fl.from_arrays({"clip": clips}).map(lambda row: {"clip": np.sqrt(row["clip"])})
    waits = []
    with fl.Loader(
        dataset.cache(memory=2 * clips.nbytes), BATCH, shuffle=True, to="torch"
    ) as loader:
        for _ in range(1 + epochs):
            start, training = time.perf_counter(), 0.0
            for batch in loader:
                handed = time.perf_counter()
                time.sleep(STEP_SECONDS)
                training += time.perf_counter() - handed
                del batch
            waits.append(100 * (1 - training / (time.perf_counter() - start)))
    return Samples(waits[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=12, help="in each measurement")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    pixels = np.random.default_rng(0).integers(256, size=(given.rows, *CLIP), dtype=np.uint8)
    clips = pixels.astype(np.float32)
    waits = waits_with_cache(clips, given.epochs)
    print(f"Waiting, with a cache: {waits.describe(2)}%; by epoch, {np.round(waits.values, 2)}")
    threads = fl.Loader(fl.from_arrays({"clip": clips}), 1).stats().as_dict()["threads"]
    cases: dict[str, Callable[[], float]] = {
        "memcpy, one thread": lambda: with_memcpy(clips, 1, given.epochs),
        f"memcpy, {threads} threads": lambda: with_memcpy(clips, threads, given.epochs),
        "Feedline": lambda: with_feedline(clips, given.epochs),
        "Feedline, from uint8": lambda: with_feedline(pixels, given.epochs),
    }
    if start_ray():
        cases["Ray Data"] = with_ray_data(clips, given.epochs)
    for name, samples in interleave(cases, given.repeats).items():
        print(f"{name}: {samples.describe(2)} GB/s")


if __name__ == "__main__":
    main()
