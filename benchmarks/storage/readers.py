"""One measurement of reading a format, in a process of its own. It prints a line of JSON."""

import argparse
import hashlib
import json
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from common.harness import peak_memory
from images.loaders import Reader
from storage import bucket

BATCH_SIZE = 256
TRAINING = (
    fl.RandomResizedCrop(224),
    fl.RandomHorizontalFlip(),
    fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD),
)


def open_dataset(kind: str, root: str) -> fl.Dataset:
    """The columns are `image`, encoded, and `label`."""
    if kind == "folder":
        return fl.read_images(f"{root}/folder").drop("path")
    if kind == "tar":
        return fl.read_tar(f"{root}/tar").drop("key").rename({"jpg": "image", "cls": "label"})
    if kind == "urls":
        return fl.read_parquet(f"{root}/urls").transform("image", fl.Download())
    if kind == "fsspec":  # The root is the files' URLs.
        import fsspec

        return fl.read_parquet(root, storage=fl.Storage(filesystem=fsspec.filesystem("http")))
    if kind == "mix":
        files = [f"{root}/parquet/{{{numbers}}}.parquet" for numbers in ("0..3", "4..7")]
        return fl.mix([fl.read_parquet(part) for part in files], [1, 1], stop="longest")
    return fl.read_parquet(f"{root}/{kind}")


def busy_seconds() -> float:
    """Of all the machine's cores."""
    user, nice, system, _, _, *interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + sum(interrupts)) / os.sysconf("SC_CLK_TCK")


def rate(epochs: Iterable[Any], repeats: int) -> dict[str, Any]:
    """Over whole epochs, after one to warm up."""
    for _ in epochs:
        pass
    clocks = time.perf_counter, time.process_time, busy_seconds
    starts = [clock() for clock in clocks]
    rows = sum(len(batch["label"]) for _ in range(repeats) for batch in epochs)
    wall, own, busy = (clock() - start for clock, start in zip(clocks, starts, strict=True))
    return {
        "rows_per_second": rows / wall,
        "own_cpu_ms": 1000 * own / rows,
        "other_cpu_ms": 1000 * (busy - own) / rows,
    }


def stream(loader: fl.Loader) -> dict[str, Any]:
    start = time.perf_counter()
    rows = sum(len(batch["label"]) for batch in loader)
    seconds = time.perf_counter() - start
    return {"rows": rows, "rows_per_second": rows / seconds, "peak_gb": peak_memory() / 1e9}


def digest(loader: fl.Loader) -> dict[str, Any]:
    summed = hashlib.sha256()
    for _, batch in zip(range(8), loader, strict=False):
        summed.update(batch["image"])
        summed.update(batch["label"])
    return {"digest": summed.hexdigest()}


def with_feedline(what: str, kind: str, root: str, epochs: int) -> dict[str, Any]:
    dataset = open_dataset(kind, root)
    dataset = dataset if kind == "mix" else dataset.transform("image", *TRAINING)
    limit = "2GB" if what == "stream" else None
    loader = fl.Loader(dataset, BATCH_SIZE, shuffle=True, memory_limit=limit)
    return (
        rate(loader, epochs)
        if what == "rate"
        else {"stream": stream, "digest": digest}[what](loader)
    )


def augment(reader: Reader, batch: dict[str, Any]) -> dict[str, Any]:
    return {
        "image": np.stack([reader(data)[0] for data in batch["image"]]),
        "label": batch["label"],
    }


def with_ray_data(kind: str, root: str) -> dict[str, Any]:
    """Without a shuffle, which would slow it, and from its first batch to the end of one epoch."""
    import ray.data

    ray.init(logging_level="ERROR", log_to_driver=False)
    ray.data.DataContext.get_current().enable_progress_bars = False
    files = sorted(map(str, Path(root, "parquet").iterdir()))
    if kind == "mix":
        first, second = ray.data.read_parquet(files[:4]), ray.data.read_parquet(files[4:])
        return rate(first.mix(second, weights=[1, 1]).iter_batches(batch_size=BATCH_SIZE), 1)
    reader = Reader("plain", pillow=False)
    dataset = ray.data.read_parquet(files[:6])
    dataset = dataset.map_batches(lambda b: augment(reader, b), batch_size=BATCH_SIZE)
    # Its blocks as they are: cutting batches anew would copy every pixel again.
    batches = iter(dataset.iter_batches(batch_size=None))
    next(batches)
    start = time.perf_counter()
    rows = sum(len(batch["label"]) for batch in batches)
    return {"rows_per_second": rows / (time.perf_counter() - start)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["rate", "stream", "digest", "ray"])
    parser.add_argument("kind")
    parser.add_argument("root")
    parser.add_argument("--endpoint")
    parser.add_argument("--epochs", type=int, default=1)
    given = parser.parse_args()
    if given.endpoint:
        os.environ.update(bucket.settings(given.endpoint))
    if given.what == "ray":
        print(json.dumps(with_ray_data(given.kind, given.root)))
    else:
        print(json.dumps(with_feedline(given.what, given.kind, given.root, given.epochs)))


if __name__ == "__main__":
    main()
