"""One measurement for benchmarks/web.py. It prints a line of JSON."""

import json
import multiprocessing
import random
import sys
import time
import warnings
from multiprocessing.queues import SimpleQueue
from multiprocessing.synchronize import Barrier
from typing import Any

import feedline as fl
from common.harness import peak_memory, resident_memory
from sites.servers import CONNECTIONS

Report = dict[str, Any]

ROWS, RANKS = 4096, 2
SETTLING_SECONDS = MEASURED_SECONDS = 10


def downloads(urls: list[str], **options: Any) -> fl.Dataset:
    step = fl.Download(**options)
    return fl.from_sequence(urls, columns=["url"]).transform("url", step, into="image")


def for_training(images: fl.Dataset) -> fl.Dataset:
    normalize = fl.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    steps = fl.RandomResizedCrop(224), fl.RandomHorizontalFlip(), normalize
    return images.select("image").transform("image", *steps)


def connections(site: str) -> Report:
    """The server answers only once all the connections are open. Ten threads allow that many."""
    urls = [f"{site}/together/{n}" for n in range(CONNECTIONS)]
    storage = fl.Storage(retries=0, timeout=120)
    loader = fl.Loader(downloads(urls, storage=storage), CONNECTIONS, threads=10, prefetch=1)
    memory, start = resident_memory(), time.process_time()
    next(iter(loader))
    return {"seconds": time.process_time() - start, "mib": (peak_memory() - memory) / 2**20}


def photographs(place: str) -> Report:
    """The CPU time of the second and third epochs."""
    if "://" in place:
        images = downloads([f"{place}/{n}.jpg" for n in range(ROWS)])
    else:
        images = fl.read_images(place)
    loader = fl.Loader(for_training(images), 256, shuffle=True)
    for _ in loader:
        pass
    start = time.process_time()
    rows = sum(len(batch["image"]) for _ in range(2) for batch in loader)
    return {"microseconds": 1e6 * (time.process_time() - start) / rows}


def train(rank: int, urls: list[str], step: Barrier, stop: Any, out: "SimpleQueue[Report]") -> None:
    """The ranks meet after each batch, as they would to exchange gradients."""
    warnings.simplefilter("ignore", fl.FeedlineWarning)
    images = downloads(urls, storage=fl.Storage(timeout=1), unreachable="bad_row")
    options: dict[str, Any] = {"on_error": "replace", "max_errors": 0.5, "threads": 1}
    loader = fl.Loader(
        for_training(images), 128, shuffle=True, rank=rank, world_size=RANKS, **options
    )
    began, times, valid, epochs = time.monotonic(), [], [], []
    while not stop.value:
        epochs.append(0)
        for batch in loader:
            epochs[-1] += 1
            seconds = time.monotonic() - began - SETTLING_SECONDS
            if seconds > 0:
                times.append(seconds)
                valid.append(batch["valid"].mean())
            step.wait()
            if rank == 0 and seconds > MEASURED_SECONDS:
                stop.value = True
            step.wait()
            if stop.value:
                break
    rate = 128 * RANKS * (len(times) - 1) / (times[-1] - times[0])
    out.put({"rate": rate, "valid": sum(valid) / len(valid), "steps": epochs})


def links(site: str, *dead: str) -> Report:
    dice = random.Random(0)
    hosts = [dice.choice(dead) if dead and n % 5 == 0 else site for n in range(4 * ROWS)]
    urls = [f"{host}/{n}.jpg" for n, host in enumerate(hosts)]
    context = multiprocessing.get_context("fork")
    shared = context.Barrier(RANKS, timeout=60), context.Value("b", False), context.SimpleQueue()
    ranks = [context.Process(target=train, args=(rank, urls, *shared)) for rank in range(RANKS)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    if any(process.exitcode for process in ranks):
        sys.exit("a rank failed")
    reports: list[Report] = [shared[2].get() for _ in ranks]
    if any(report["steps"] != reports[0]["steps"] for report in reports):
        sys.exit(f"the ranks' epochs had different numbers of steps: {reports}")
    return reports[0]


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    measurements: dict[str, Any] = {f.__name__: f for f in (connections, photographs, links)}
    print(json.dumps(measurements[name](*arguments)))
