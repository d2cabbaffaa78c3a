"""Feedline at the edges: a million files, ten thousand Parquet files, many ranks, odd settings."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from common.harness import Case, Samples, interleave, resident_memory
from images import image_data, recipes

ROWS_IN_FILE = 1300


def write_files(root: Path, classes: int) -> None:
    """With ImageNet's names. Listing reads none, so they are empty."""
    for label in range(classes):
        (folder := root / f"n{label:08}").mkdir(parents=True)
        for row in range(ROWS_IN_FILE):
            os.mknod(folder / f"{folder.name}_{row * 17}.JPEG")


def write_tables(root: Path, files: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    root.mkdir()
    values = {f"x{n}": np.random.default_rng(n).random(ROWS_IN_FILE, np.float32) for n in range(4)}
    for file in range(files):
        ids = np.arange(ROWS_IN_FILE) + file * ROWS_IN_FILE
        pq.write_table(
            pa.table({"id": ids, **values}), root / f"{file:05}.parquet", compression="zstd"
        )


def open_and_read(path: str, ranks: int) -> dict[str, float]:
    """The last rank's epoch. Of image folders, the labels alone."""
    is_table, before, start = "tables" in path, resident_memory(), time.perf_counter()
    dataset = fl.read_parquet(path) if is_table else fl.read_images(path).select("label")
    opened, memory = time.perf_counter(), resident_memory() - before
    loader = fl.Loader(dataset, 256, shuffle=True, rank=ranks - 1, world_size=ranks)
    batches = iter(loader)
    next(batches)
    first = time.perf_counter()
    for _ in batches:
        pass
    return {
        "Opening, s": opened - start,
        "Bytes a row": memory / len(dataset),
        "First batch, s": first - opened,
        "Rest of the epoch, s": time.perf_counter() - first,
        "Read, MB": loader.stats().as_dict()["bytes_read"] / 1e6,
    }


def rate(images: fl.Dataset, batch_size: int, threads: int | None) -> float:
    with fl.Loader(images, batch_size, columns=["view0"], shuffle=True, threads=threads) as loader:
        for _ in loader:
            pass
        start = time.perf_counter()
        rows = sum(len(batch[0]) for _ in range(2) for batch in loader)
        return rows / (time.perf_counter() - start)


def print_table(cases: Mapping[str, Case]) -> None:
    names = [*next(iter(cases.values())).reports[0]]
    print(f"| Case | {' | '.join(names)} |\n{'|---' * (len(names) + 1)}|")
    for title, case in cases.items():
        columns = (Samples([report[name] for report in case.reports]) for name in names)
        print(f"| {title} | {' | '.join(f'{column.median:.3g}' for column in columns)} |")


def compare(root: Path, data: Path | None, repeats: int) -> None:
    write_files(root / "files", 1000)
    cases: dict[str, Any] = {"1.3 million files": (root / "files", 1)}
    for files in 1000, 10000:
        write_tables(root / f"tables{files}", files)
        cases[f"{files:,} Parquet files"] = root / f"tables{files}", 1
    cases["The same, as one of 1,024 ranks"] = root / "tables10000", 1024
    for title, (path, ranks) in cases.items():
        cases[title] = Case("scale", "--open", path, "--ranks", ranks, headline="Opening, s")
    os.sync()
    interleave(cases, repeats)
    print_table(cases)

    image_data.write_copies(data or image_data.generate(root / "generated"), root / "images", 4096)
    images = recipes.with_feedline("plain", fl.read_images(root / "images"))
    settings = {
        "Batches of 256": (256, None),
        "On 64 threads": (256, 64),
        "Batches of 1": (1, None),
    }
    rates = {title: partial(rate, images, *given) for title, given in settings.items()}
    for title, samples in interleave(rates, repeats).items():
        print(f"{title}: {samples.describe(0)} images/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="class folders of JPEGs; else generated")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--open", help="make one measurement, of this path")
    parser.add_argument("--ranks", type=int, default=1)
    given = parser.parse_args()
    if given.open:
        json.dump(open_and_read(given.open, given.ranks), sys.stdout)
        return
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEEDLINE_CACHE_DIR"] = f"{scratch}/cache"
        compare(Path(scratch), given.data, given.repeats)


if __name__ == "__main__":
    main()
