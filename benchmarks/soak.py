"""Opens, abandons and closes loaders of every kind, and shows what the process holds."""

import argparse
import contextlib
import itertools
import os
import pickle
import random
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import Process
from pathlib import Path
from typing import Any

import feedline as fl
from common.harness import BENCHMARKS, resident_memory
from images import image_data

SAMPLES = BENCHMARKS.parent / "tests/samples"


class QuietServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, *details: Any) -> None:
        """An abandoned loader hangs up."""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *details: Any) -> None:
        pass


def fail_at_times(row: dict[str, Any]) -> dict[str, Any]:
    return {"share": 1 / int(row["label"])}


def pipelines(root: Path, url: str) -> list[Callable[[], fl.Dataset]]:
    def images() -> fl.Dataset:
        steps = fl.RandomResizedCrop(64), fl.TrivialAugmentWide(), fl.Normalize([0.5], [0.25])
        return fl.read_images(root / "images").transform("image", *steps)

    def table() -> fl.Dataset:
        return fl.read_csv([SAMPLES / "table.csv", SAMPLES / "table.csv.gz"])

    urls = [f"{url}/{file.relative_to(root)}" for file in root.glob("images/*/*")][:16]
    return [
        images,
        lambda: images().map(fail_at_times, concurrency=2),
        lambda: fl.read_images(root / "images").cache(memory="1MB"),
        lambda: fl.read_parquet(SAMPLES / "images.parquet").transform("image", fl.CenterCrop(8)),
        lambda: fl.read_tar([SAMPLES / "shard.tar", SAMPLES / "shard.tgz"]),
        lambda: fl.read_videos(SAMPLES / "clip.mp4", frames=2, clips="all"),
        lambda: fl.Chain(fl.StandardScaler(), fl.OneHotEncoder()).fit_transform(table()),
        lambda: fl.mix(
            [table(), fl.read_parquet(SAMPLES / "table.parquet")], [1, 2], stop="repeat"
        ),
        lambda: fl.from_arrays({"url": urls}).transform("url", fl.Download()),
    ]


def use(dataset: fl.Dataset, draw: random.Random) -> None:
    loader = fl.Loader(
        pickle.loads(pickle.dumps(dataset)) if draw.random() < 0.3 else dataset,
        draw.choice([1, 4, 32]),
        shuffle=draw.random() < 0.7,
        threads=draw.choice([1, 2, 8]),
        on_error="replace" if draw.random() < 0.7 else "raise",
        max_errors=1.0,
    )
    for _ in range(draw.randint(0, 2)):
        with contextlib.suppress(fl.DataError, ZeroDivisionError):
            list(itertools.islice(loader, draw.choice([1, 3, None])))
        loader.load_state_dict(loader.state_dict())
    if draw.random() < 0.5:
        loader.close()


def soak(makers: list[Callable[[], fl.Dataset]], minutes: float) -> None:
    """One loader lasts throughout, as a trainer's does."""
    draw, start, opened = random.Random(0), time.monotonic(), 0
    lasting = fl.Loader(makers[0](), 8, shuffle=True, on_error="replace", max_errors=1.0)
    batches = itertools.chain.from_iterable(itertools.repeat(lasting))
    print("| Minute | Loaders | Resident MB | Threads | Open files |\n|---|---|---|---|---|")
    for tenth in range(1, 11):
        held = []
        while time.monotonic() < start + 6 * minutes * tenth:
            use(draw.choice(makers)(), draw)
            next(batches)
            opened += 1
            counts = (len(os.listdir(f"/proc/self/{name}")) for name in ("task", "fd"))
            held.append((resident_memory() // 10**6, *counts))
        middles = (str(sorted(column)[len(held) // 2]) for column in zip(*held, strict=True))
        print(f"| {minutes * tenth / 10:g} | {opened:,} | {' | '.join(middles)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    warnings.simplefilter("ignore", fl.FeedlineWarning)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        os.environ["FEEDLINE_CACHE_DIR"] = f"{scratch}/cache"
        image_data.generate(root / "images", 32)
        shutil.copytree(SAMPLES / "images/a", root / "images/other")
        (root / "images/other/bad.jpg").write_text("no image")
        with QuietServer(("127.0.0.1", 0), partial(QuietHandler, directory=scratch)) as server:
            Process(target=server.serve_forever, daemon=True).start()
        soak(pipelines(root, f"http://127.0.0.1:{server.server_port}"), parser.parse_args().minutes)


if __name__ == "__main__":
    main()
