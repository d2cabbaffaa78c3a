"""The loading rate of examples/train_imagenet.py, with its one import changed and changed back.

Each figure is for a whole epoch of the script's training loader. As in the script, one loader
serves every epoch, but "first epoch ever" has a new loader and an empty cache. No model runs.
"""

import argparse
import os
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from PIL import ImageDraw

from common.harness import BENCHMARKS, Samples, interleave
from images import image_data

SCRIPT = BENCHMARKS.parent / "examples/train_imagenet.py"
OUR_IMPORT = "from feedline.torch import DataLoader"
IMPORTS = {"torch": "from torch.utils.data import DataLoader", "Feedline": OUR_IMPORT}


def cut_out(image: Any) -> Any:
    """A transform that Feedline cannot know."""
    x, y = random.randrange(image.width), random.randrange(image.height)
    ImageDraw.Draw(image).rectangle((x - 28, y - 28, x + 28, y + 28), fill=(124, 116, 104))
    return image


class Opaque:
    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def __len__(self) -> int:
        return len(self.inner)

    def __getitem__(self, row: int) -> Any:
        return self.inner[row]


def with_unknown_transform(dataset: Any) -> Any:
    dataset.transform.transforms.insert(1, cut_out)
    return dataset


VARIANTS: dict[str, Callable[[Any], Any]] = {
    "as written": lambda dataset: dataset,
    "an unknown transform after the crop": with_unknown_transform,
    "an opaque dataset": Opaque,
}


def load_script(line: str) -> Any:
    source = SCRIPT.read_text()
    assert source.count(OUR_IMPORT) == 1
    script = ModuleType("train_imagenet")
    exec(compile(source.replace(OUR_IMPORT, line), SCRIPT, "exec"), vars(script))
    return script


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def make_loader(script: Any, words: list[str], variant: str) -> Any:
    arguments = script.parse_arguments(words)
    dataset = VARIANTS[variant](script.read_datasets(arguments)[0])
    return script.make_loader(dataset, arguments, shuffle=True)


def time_epoch(get_loader: Callable[[], Any], costs: Samples) -> float:
    """Returns rows a second, and adds to `costs` the CPU's microseconds for each row."""
    loader = get_loader()
    start, cpu = time.perf_counter(), cpu_seconds()
    rows = sum(len(labels) for _, labels in loader)
    assert rows == len(loader.dataset)
    costs.values.append(1e6 * (cpu_seconds() - cpu) / rows)
    return rows / (time.perf_counter() - start)


def without_index(case: Callable[[], float], scratch: Path) -> float:
    """Runs a case with an empty cache folder, so that it has to index the JPEGs as it goes."""
    usual = os.environ["FEEDLINE_CACHE_DIR"]
    os.environ["FEEDLINE_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch)
    try:
        return case()
    finally:
        os.environ["FEEDLINE_CACHE_DIR"] = usual


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, nargs="?", help="class folders of JPEGs, to copy")
    parser.add_argument("--rows", type=int, default=4096)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=3)


def measure(arguments: argparse.Namespace, scratch: Path) -> None:
    source = arguments.data or image_data.generate(scratch / "source")
    image_data.write_copies(source, scratch / "train", arguments.rows)
    (scratch / "val").symlink_to("train")
    words = [str(scratch), f"--workers={arguments.workers}", f"--batch-size={arguments.batch_size}"]
    scripts = {name: load_script(line) for name, line in IMPORTS.items()}

    cases: dict[str, Callable[[], float]] = {}
    costs: dict[str, Samples] = {}
    baselines: dict[str, str] = {}

    def add_case(name: str, variant: str, get_loader: Callable[[], Any]) -> None:
        costs[name], baselines[name] = Samples([]), f"torch, {variant}"
        cases[name] = partial(time_epoch, get_loader, costs[name])

    loaders = {}
    for variant in VARIANTS:
        for name, script in scripts.items():
            loaders[name, variant] = cache(partial(make_loader, script, words, variant))
            add_case(f"{name}, {variant}", variant, loaders[name, variant])
    cold = "Feedline, as written, first epoch ever"
    add_case(cold, "as written", partial(make_loader, scripts["Feedline"], words, "as written"))
    cases[cold] = partial(without_index, cases[cold], scratch)

    print("Indexing the JPEGs", file=sys.stderr)
    time_epoch(loaders["Feedline", "as written"], Samples([]))
    rates = interleave(cases, arguments.repeats)
    print("| Loader and script | Rows/s | Ratio | CPU, µs a row |\n|---|---|---|---|")
    for name, rate in rates.items():
        ratio = rate.median / rates[baselines[name]].median
        print(f"| {name} | {rate.describe(0)} | {ratio:.2f} | {costs[name].median:.0f} |")
