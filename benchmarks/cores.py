"""How loading scales with threads, how long the locks are held, and what idle loaders keep.

It needs only Feedline, NumPy and Pillow, and makes its own data. Timing the locks needs a C
compiler, and the Parquet case needs pyarrow. With the default cases it takes about 35 seconds.
"""

import argparse
import ctypes
import io
import itertools
import json
import os
import resource
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import feedline as fl
from common.harness import BENCHMARKS, Case, Samples
from images import image_data

BATCH_SIZE = 256
SMALL_IMAGES = 4096
ROWS_IN_EPOCH = 1 << 18


def small_images(form: str) -> Iterator[bytes]:
    """They are about as large as CIFAR's."""
    rng = np.random.default_rng(0)
    encoded = []
    for _ in range(64):
        coarse = Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8))
        pixels = np.asarray(coarse.resize((32, 32))) + rng.normal(0, 6, (32, 32, 1))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), form)
        encoded.append(file.getvalue())
    return itertools.islice(itertools.cycle(encoded), SMALL_IMAGES)


def write_files(root: Path, form: str) -> None:
    for row, image in enumerate(small_images(form)):
        (root / f"class{row % 10}").mkdir(parents=True, exist_ok=True)
        (root / f"class{row % 10}/{row}.{form}").write_bytes(image)


def write_tar(root: Path) -> None:
    root.mkdir()
    with tarfile.open(root / "0.tar", "w") as archive:
        for row, image in enumerate(small_images("jpeg")):
            member = tarfile.TarInfo(f"{row}.image")
            member.size = len(image)
            archive.addfile(member, io.BytesIO(image))


def write_parquet(root: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    root.mkdir()
    table = pa.table({"image": list(small_images("png"))})
    pq.write_table(table, root / "0.parquet", row_group_size=1000, use_dictionary=False)


WRITERS: dict[str, Callable[[Path], object]] = {
    "png": lambda root: write_files(root, "png"),
    "jpeg": lambda root: write_files(root, "jpeg"),
    "tar": write_tar,
    "parquet": write_parquet,
    "photographs": image_data.generate,
}


def training_job(path: Path) -> fl.Dataset:
    """The rows are repeated until an epoch is long enough not to be mostly its ends."""
    readers: dict[str, Any] = {"tar": fl.read_tar, "parquet": fl.read_parquet}
    rows: fl.Dataset = readers.get(path.name, fl.read_images)(path)
    return rows.take(np.arange(ROWS_IN_EPOCH) % len(rows)).transform(
        "image",
        fl.RandomResizedCrop(224 if path.name == "photographs" else 32),
        fl.RandomHorizontalFlip(),
        fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD),
    )


def count_rows(batches: Iterator[Any], seconds: float) -> int:
    rows, end = 0, time.perf_counter() + seconds
    while time.perf_counter() < end:
        rows += len(next(batches)["image"])
    return rows


def lock_times(process: ctypes.CDLL, rows: int) -> list[dict[str, Any]]:
    """For each of Feedline's locks, the busiest first."""
    locks: list[list[int]] = []
    record = (ctypes.c_int64 * 4)()
    while process.lock_times_get(len(locks), record):
        locks.append(list(record))
    return [
        {"µs": held / rows / 1e3, "long": long / rows / 1e3, "holds": holds / rows, "at": hex(at)}
        for held, long, holds, at in sorted(locks, reverse=True)
        if holds
    ]


def measure(path: Path, threads: int, seconds: float) -> dict[str, Any]:
    process = ctypes.CDLL(None)
    times_locks = hasattr(process, "lock_times_reset")
    job = training_job(path)
    with fl.Loader(job, BATCH_SIZE, shuffle=True, threads=threads) as loader:
        batches = itertools.chain.from_iterable(itertools.repeat(loader))
        count_rows(batches, seconds / 2)
        if times_locks:
            process.lock_times_reset()
        before, start = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
        rows = count_rows(batches, seconds)
        after, end = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
        locks = lock_times(process, rows) if times_locks else []
    return {
        "rate": rows / (end - start),
        "cpu": (sum(after[:2]) - sum(before[:2])) / rows * 1e6,
        "sleeps": (after.ru_nvcsw - before.ru_nvcsw) / rows,
        "locks": locks,
    }


def build_lock_timer(folder: Path) -> Path | None:
    library, source = folder / "lock_times.so", BENCHMARKS / "locks/lock_times.c"
    try:
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    except FileNotFoundError:
        print("There is no C compiler, so the locks are not timed.")
        return None
    return library


def print_scaling(path: Path, given: argparse.Namespace, timer: Path | None) -> None:
    """The locks are timed in a run of their own, since timing them slows the loader."""
    for threads in given.threads:
        arguments = ["--measure", path, "--threads", threads, "--seconds", given.seconds]
        plain = Case("cores", *arguments, headline="rate")
        rates = Samples([plain() for _ in range(given.repeats)])
        cpu, sleeps = (Samples([run[key] for run in plain.reports]) for key in ("cpu", "sleeps"))
        timed = Case("cores", *arguments, headline="rate", launcher=["env", f"LD_PRELOAD={timer}"])
        locks = "; ".join(
            f"{lock['µs']:.2f} ({lock['long']:.2f}) in {lock['holds']:.2f}"
            + (f" at {lock['at']}" if given.addresses else "")
            for lock in (timed.run()["locks"][:3] if timer else [])
        )
        cells = path.name, threads, rates.describe(0), f"{cpu.median:.1f}", f"{sleeps.median:.2f}"
        print(f"| {' | '.join(map(str, cells))} | {locks} |", flush=True)


def count_threads() -> int:
    return len(os.listdir("/proc/self/task"))


def print_idle_threads(path: Path, count: int, seconds: float) -> None:
    images = fl.read_images(path).transform("image", fl.RandomResizedCrop(32))
    before = count_threads()
    loaders = [fl.Loader(images, 64, shuffle=True) for _ in range(count)]
    iterators = [iter(loader) for loader in loaders]
    for batches in iterators:
        next(batches)
    at_once = count_threads() - before
    time.sleep(seconds)
    later = count_threads() - before
    print(f"\n{count} idle loaders hold {at_once} threads at once, and {later} after {seconds} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--cases", nargs="*", choices=list(WRITERS), default=["png", "jpeg"])
    add("--threads", nargs="+", type=int, default=[1, 2, 4, 8, 16])
    add("--seconds", type=float, default=0.7, help="of one measurement")
    add("--repeats", type=int, default=1)
    add("--idle-loaders", type=int, default=100)
    add("--addresses", action="store_true", help="say where in libfeedline each lock is taken")
    add("--measure", type=Path, help="make one measurement, of this folder")
    given = parser.parse_args()
    if given.measure:
        print(json.dumps(measure(given.measure, given.threads[0], given.seconds)))
        return
    print(f"Feedline {fl.__version__}, {len(os.sched_getaffinity(0))} CPUs")
    print("Each lock has its µs for a row, (the part in holds over 100 µs), and its holds.\n")
    print("| Files | Threads | Rows/s | CPU for a row, µs | Sleeps for a row | Busiest locks |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["FEEDLINE_CACHE_DIR"] = str(scratch / "cache")
        timer = build_lock_timer(scratch)
        for case in given.cases:
            WRITERS[case](scratch / case)
            print_scaling(scratch / case, given, timer)
        if given.idle_loaders:
            write_files(scratch / "idle", "png")
            print_idle_threads(scratch / "idle", given.idle_loaders, seconds=3)


if __name__ == "__main__":
    main()
