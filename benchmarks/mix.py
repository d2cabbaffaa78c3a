"""How evenly and how fast Feedline and Ray Data mix datasets, and what mixing costs Feedline."""

import argparse
import importlib.util
import itertools
import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import feedline as fl
from common.harness import Samples, interleave
from mixing.mixers import (
    BATCH_SIZE,
    RANKS,
    Array,
    Case,
    Epoch,
    numbers,
    with_feedline,
    with_ray_data,
)

WEIGHTS = [(1, 1), (128, 64), (1,) * 8, (128, 64, 32, 16, 8, 4, 2, 1)]


def shares_until_first_end(epoch: Epoch, rows: int) -> Array:
    """Ranks by steps by sources."""
    steps = rows // (RANKS * BATCH_SIZE) - 1
    return np.stack([counts[:steps] / BATCH_SIZE for counts in epoch.counts])


def compare(case: Case, mixers: dict[str, Callable[[], Epoch]], rows: int, repeats: int) -> str:
    shares: dict[str, Array] = {}

    def rate(name: str) -> float:
        epoch = mixers[name]()
        shares[name] = shares_until_first_end(epoch, rows)
        return sum(int(counts.sum()) for counts in epoch.counts) / epoch.seconds / 1000

    rates = interleave({name: partial(rate, name) for name in mixers}, repeats)
    lines = []
    for name, seen in shares.items():
        means = " ".join(f"{share:.4f}" for share in seen.mean(axis=(0, 1)))
        deviations = " ".join(f"{share:.4f}" for share in seen.std(axis=(0, 1)))
        off = np.abs(seen.mean(axis=(0, 1)) - case.shares).max()
        lines.append(
            f"| {case} | {name} | {rates[name].describe(0)} | {off:.4f} "
            f"| {seen.std(axis=(0, 1)).max():.4f} | {seen.mean(axis=0).std(axis=0).max():.4f} "
            f"| {means} | {deviations} |"
        )
    return "\n".join(lines)


def loader_costs(repeats: int, rows: int = 2_000_000) -> dict[str, Samples]:
    """The processor's time for a row, on all threads and in Python too."""

    def cost(dataset: fl.Dataset, shuffle: bool) -> float:
        start = time.process_time()
        for _ in fl.Loader(dataset, BATCH_SIZE, shuffle=shuffle, threads=1):
            pass
        return (time.process_time() - start) / len(dataset) * 1e9

    datasets = {1: numbers(rows)}
    for count in (2, 8, 100):
        sources = [numbers(rows // count) for _ in range(count)]
        datasets[count] = fl.mix(sources, [1] * count, stop="longest")
    cases: dict[str, Callable[[], float]] = {
        f"Loader, {count} sources, shuffle {shuffle}, ns a row": partial(cost, dataset, shuffle)
        for count, dataset in datasets.items()
        for shuffle in (False, True)
    }
    return interleave(cases, repeats)


def order_costs(program: Path, repeats: int) -> dict[str, Samples]:
    runs = [json.loads(subprocess.check_output([program])) for _ in range(repeats)]
    return {f"Order, {name}": Samples([run[name] for run in runs]) for name in runs[0]}


def start_ray() -> bool:
    if importlib.util.find_spec("ray") is None:
        print("Ray Data is missing.")
        return False
    import ray.data

    ray.init(logging_level="ERROR", log_to_driver=False)
    ray.data.DataContext.get_current().enable_progress_bars = False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mix_order", type=Path, help="the program built from mix_order.c")
    parser.add_argument("--rows", type=int, default=409_600, help="until the first source ends")
    parser.add_argument("--block-rows", type=int, default=1024, help="in each of Ray's blocks")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name, cost in (order_costs(arguments.mix_order, 9) | loader_costs(9)).items():
        print(f"{name}: {cost.describe(0)}")

    has_ray = start_ray()
    print(
        "\n| Sources | Weights | Stop | Shuffle | Mixer | 1,000 rows/s | Mean, off by at most "
        "| Largest deviation | The same, of whole steps | Means | Deviations |\n"
        + "|---" * 11
        + "|"
    )
    for options in itertools.product(WEIGHTS, ("shortest", "longest"), (False, True)):
        case = Case(*options)
        mixers = {"Feedline": with_feedline(case, arguments.rows)}
        if has_ray:
            mixers["Ray Data"] = with_ray_data(case, arguments.rows, arguments.block_rows)
        print(compare(case, mixers, arguments.rows, arguments.repeats), flush=True)


if __name__ == "__main__":
    main()
