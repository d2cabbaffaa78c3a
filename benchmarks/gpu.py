"""Runs every check and measurement that needs a GPU or many cores, in at most 8 minutes.

It needs only Feedline, torch, torchvision and pytest, and makes its own data. Each part runs in a
fresh process with a time limit, and a part that fails does not stop the others.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

import feedline as fl
from common.harness import BENCHMARKS, Samples
from images import image_data

Step = Callable[[], object]


@dataclass(frozen=True)
class Plan:
    device: str
    images: Path
    seconds: float = 2.5  # of one measurement
    repeats: int = 3
    steps_per_round: int = 16  # between waits for the device
    threads: tuple[int, ...] = (1, 2, 4, 8, 16)
    clips: int = 16  # in an uploaded batch
    training_batch: int = 256
    scaling_batch: int = 64


QUICK: dict[str, Any] = {
    "seconds": 0.1,
    "repeats": 1,
    "steps_per_round": 1,
    "threads": (1, 2),
    "clips": 1,
    "training_batch": 2,
    "scaling_batch": 4,
}


def endless(loader: Iterable[Any]) -> Iterator[Any]:
    return itertools.chain.from_iterable(itertools.repeat(loader))


def steps_per_second(plan: Plan, step: Step, seconds: float) -> float:
    steps, start = 0, time.perf_counter()
    while steps == 0 or time.perf_counter() - start < seconds:
        for _ in range(plan.steps_per_round):
            step()
        steps += plan.steps_per_round
        if plan.device == "cuda":
            torch.cuda.synchronize()
    return steps / (time.perf_counter() - start)


def compare(plan: Plan, cases: dict[str, Step], amount: float, unit: str) -> None:
    """The first case is the yardstick. A warm-up uses whatever was prefetched meanwhile."""
    rates = {name: Samples([]) for name in cases}
    for _, (name, step) in itertools.product(range(plan.repeats), cases.items()):
        steps_per_second(plan, step, plan.seconds / 2)
        rates[name].values.append(amount * steps_per_second(plan, step, plan.seconds))
    yardstick = next(iter(rates.values())).median
    for name, rate in rates.items():
        print(f"{name}: {rate.describe(1)} {unit}, {rate.median / yardstick:.1%}")


def readme_job(plan: Plan, *layout: fl.Step) -> fl.Dataset:
    """The files are repeated until an epoch outlasts a measurement."""
    images = fl.read_images(plan.images)
    return images.take(np.arange(max(len(images), 1 << 18)) % len(images)).transform(
        "image",
        fl.RandomResizedCrop(224),
        fl.RandomHorizontalFlip(),
        *layout,
        fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD),
    )


# ---- The parts


def checks(plan: Plan) -> None:
    """The tests of the GPU path, on the stand-in and on the GPU."""
    import pytest

    # The project's pytest settings name a plugin, which need not be installed here.
    options = ["-c", os.devnull, "--rootdir", str(BENCHMARKS.parent), "-p", "no:cacheprovider"]
    tests = BENCHMARKS.parent / "tests/python/loading/test_device.py"
    sys.exit(pytest.main([*options, "-q", "--tb=short", "-W", "error::UserWarning", str(tests)]))


def columns(plan: Plan) -> None:
    """The trainer's time to get a finished batch of 200 columns and 4,096 rows to the device."""
    dtypes = ["float32", "int64"]
    table = fl.from_arrays({f"c{n}": np.ones(1 << 16, dtypes[n % 2]) for n in range(200)})
    on_device = endless(fl.Loader(table, 4096, to="torch", device=plan.device))
    on_host = endless(fl.Loader(table, 4096, to="torch", pin_memory=plan.device == "cuda"))
    cases: dict[str, Step] = {
        "Feedline": lambda: next(on_device),
        "A copy for each column": lambda: [
            column.to(plan.device, non_blocking=True) for column in next(on_host).values()
        ],
    }
    for name, step in cases.items():
        times = []
        for _ in range(round(100 * plan.seconds)):
            time.sleep(0.01)  # The loader works ahead during a training step.
            start = time.perf_counter()
            step()
            times.append(1e3 * (time.perf_counter() - start))
        print(f"{name}: {statistics.median(times):.2f} ms")


def uploads(plan: Plan) -> None:
    """Uploads of clips of 47 MB, beside a bare copy from pinned memory."""
    clips = np.ones((4 * plan.clips, 240, 3, 128, 128), np.float32)
    dataset = fl.from_arrays({"clip": clips})
    batches = endless(fl.Loader(dataset, plan.clips, shuffle=True, to="torch", device=plan.device))
    host = torch.ones(clips[: plan.clips].shape, pin_memory=plan.device == "cuda")
    target = torch.empty_like(host, device=plan.device)
    cases: dict[str, Step] = {
        "Pinned copy": lambda: target.copy_(host, non_blocking=True),
        "Feedline": lambda: next(batches),
    }
    compare(plan, cases, host.nbytes / 1e9, "GB/s")


def training(plan: Plan) -> None:
    """ResNet-50 fed by Feedline, beside itself on a constant batch."""
    from torchvision.models import resnet50

    torch.backends.cudnn.benchmark = True
    images, size = readme_job(plan, fl.ChannelsLast()), plan.training_batch
    loader = fl.Loader(images, size, shuffle=True, drop_last=True, to="torch", device=plan.device)
    batches = endless(loader)
    model = resnet50().to(plan.device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def step(batch: dict[str, Any]) -> None:
        with torch.autocast(plan.device, torch.bfloat16, enabled=plan.device == "cuda"):
            scores = model(batch["image"].permute(0, 3, 1, 2))
            loss = torch.nn.functional.cross_entropy(scores, batch["label"] % 1000)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    constant = next(batches)
    cases: dict[str, Step] = {
        "Constant batch": lambda: step(constant),
        "Feedline": lambda: step(next(batches)),
    }
    compare(plan, cases, size, "images/s")


def loading_rate(plan: Plan, batches: Iterator[Any], warm_up: int) -> float:
    for _ in range(warm_up):
        next(batches)
    return plan.scaling_batch * steps_per_second(plan, lambda: next(batches), plan.seconds)


def feedline_rate(plan: Plan, threads: int) -> float:
    images, size = readme_job(plan), plan.scaling_batch
    with fl.Loader(
        images, size, shuffle=True, threads=threads, to="torch", device=plan.device
    ) as loader:
        return loading_rate(plan, endless(loader), warm_up=plan.steps_per_round)


def feedline_rate_without_index(plan: Plan, threads: int) -> float:
    os.environ["FEEDLINE_JPEG_INDEX"] = "off"
    try:
        return feedline_rate(plan, threads)
    finally:
        del os.environ["FEEDLINE_JPEG_INDEX"]


def torch_rate(plan: Plan, workers: int) -> float:
    from torchvision import datasets, transforms

    steps = [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD),
    ]
    images = datasets.ImageFolder(plan.images, transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(
        images,
        plan.scaling_batch,
        sampler=torch.utils.data.RandomSampler(images, replacement=True, num_samples=1 << 18),
        num_workers=workers,
        pin_memory=plan.device == "cuda",
    )
    batches = ([part.to(plan.device, non_blocking=True) for part in batch] for batch in loader)
    return loading_rate(plan, batches, warm_up=2 * workers)


def scaling(plan: Plan) -> None:
    """Images/s that reach the device, for the README's job with no model."""
    print("| Threads or workers | Feedline | Feedline, no JPEG index | torch's DataLoader |")
    print("|---|---|---|---|")
    for threads in plan.threads:
        rates = {
            measure: Samples([])
            for measure in (feedline_rate, feedline_rate_without_index, torch_rate)
        }
        for _, measure in itertools.product(range(min(plan.repeats, 2)), rates):
            rates[measure].values.append(measure(plan, threads))
        print(f"| {threads} | {' | '.join(rate.describe(0) for rate in rates.values())} |")


# Each part's time limit in seconds. A part may also use the time that earlier parts left.
LIMITS = {checks: 90, columns: 25, uploads: 55, training: 90, scaling: 195}
PARTS = {part.__name__: part for part in LIMITS}


def run_parts(names: list[str], arguments: list[str]) -> list[str]:
    """Returns the names of the parts that failed."""
    failed, deadline = [], time.monotonic()
    for name in names:
        print(f"\n## {name}: {PARTS[name].__doc__}", flush=True)
        deadline += LIMITS[PARTS[name]]
        command = [sys.executable, "-u", __file__, *arguments, "--run", name]
        try:
            subprocess.run(command, timeout=deadline - time.monotonic(), check=True)
        except subprocess.SubprocessError as error:
            print(f"FAILED: {error}", flush=True)
            failed.append(name)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    add("--images", type=Path, help="class folders of JPEGs; by default, generated pictures")
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--quick", action="store_true", help="only shows that the script works")
    add("--run", choices=list(PARTS), help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.run:
        PARTS[given.run](Plan(given.device, given.images, **(QUICK if given.quick else {})))
        return
    if given.device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU; --device cpu runs what can run without one")
    hardware = torch.cuda.get_device_name() if given.device == "cuda" else "no GPU"
    cpus = len(os.sched_getaffinity(0))
    print(f"Feedline {fl.__version__}, torch {torch.__version__}, {hardware}, {cpus} CPUs")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEEDLINE_CACHE_DIR"] = f"{scratch}/cache"
        images = given.images or image_data.generate(Path(scratch, "images"))
        failed = run_parts(given.parts, [*sys.argv[1:], "--images", str(images)])
    sys.exit(f"\nThese parts failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
