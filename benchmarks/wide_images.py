"""Training crops of wide pixels from .npy files, for a CPU-second, beside torchvision v2."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator, Sized
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torchvision.transforms import v2

import feedline as fl
from common.harness import interleave

Epoch = Callable[[], Iterator[Sized]]

BATCH_SIZE, CROP = 16, 224
KINDS = {
    "depth, uint16 (480, 640)": ("uint16", (480, 640)),
    "depth, float32 (480, 640)": ("float32", (480, 640)),
    "colour, float32 (384, 512, 3)": ("float32", (384, 512, 3)),
    "satellite, uint16 (13, 264, 264)": ("uint16", (13, 264, 264)),
    "satellite, uint16 (264, 264, 13)": ("uint16", (264, 264, 13)),
}


def load_with_feedline(folder: Path) -> Epoch:
    steps = fl.RandomResizedCrop(CROP), fl.RandomHorizontalFlip(), fl.Normalize([0.5], [0.25])
    dataset = fl.read_files(folder).transform("bytes", fl.DecodeNpy(), *steps)
    loader = fl.Loader(dataset, BATCH_SIZE, shuffle=True, threads=1)
    return lambda: (batch["bytes"] for batch in loader)


def load_with_torchvision(folder: Path) -> Epoch:
    """Files are mapped, so that only the crop is read. No time goes to a DataLoader's processes."""
    steps = v2.Compose(
        [
            v2.RandomResizedCrop(CROP),
            v2.ToDtype(torch.float32, scale=True),
            v2.RandomHorizontalFlip(),
            v2.Normalize([0.5], [0.25], inplace=True),
        ]
    )

    def load(path: Path) -> torch.Tensor:
        image = torch.from_numpy(np.load(path, mmap_mode="c"))
        if image.ndim == 2:
            return steps(image[None])
        return steps(image.permute(2, 0, 1) if image.shape[2] < image.shape[0] else image)

    paths = sorted(folder.iterdir())
    batches = [paths[start : start + BATCH_SIZE] for start in range(0, len(paths), BATCH_SIZE)]
    return lambda: (torch.stack([load(path) for path in batch]) for batch in batches)


def rate(load: Callable[[Path], Epoch], folder: Path, epochs: int) -> float:
    """Two epochs warm the allocator up first."""
    epoch = load(folder)
    for count in 2, epochs:
        start = time.process_time()
        images = sum(len(batch) for _ in range(count) for batch in epoch())
    return images / (time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    for name, (dtype, shape) in KINDS.items():
        with tempfile.TemporaryDirectory() as folder:
            for file in range(options.files):
                np.save(f"{folder}/{file}.npy", rng.integers(65536, size=shape).astype(dtype))
            loaders = {"Feedline": load_with_feedline, "torchvision": load_with_torchvision}
            cases = {
                who: partial(rate, load, Path(folder), options.epochs)
                for who, load in loaders.items()
            }
            ours, theirs = interleave(cases, options.repeats).values()
        print(
            f"{name}: Feedline {ours.describe(0)}, torchvision {theirs.describe(0)} images for a "
            f"CPU-second; ratio {ours.median / theirs.median:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
