"""An unchanged dataset of Pillow and torchvision, in Feedline's workers or in a DataLoader's."""

import json
import sys
import time
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, transforms

from functions.timing import for_ever, private_memory, shared_memory, time_rows
from images.recipes import MEAN, SIZE, STD

WORKERS, BATCH_SIZE = 2, 256
FINISH = transforms.RandomHorizontalFlip(), transforms.ToTensor(), transforms.Normalize(MEAN, STD)


class SmallImages:
    """Holds its images in one array, and loads them, as torchvision's CIFAR10 does."""

    def __init__(self) -> None:
        self.data = np.random.default_rng(0).integers(256, size=(50_000, 32, 32, 3), dtype="uint8")
        self.transform = transforms.Compose([transforms.RandomCrop(32, padding=4), *FINISH])

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, row: int) -> tuple[Any, int]:
        return self.transform(Image.fromarray(self.data[row])), row % 10


def open_loader(name: str, dataset: Any) -> Any:
    if name == "torch":
        return torch.utils.data.DataLoader(
            dataset, BATCH_SIZE, shuffle=True, num_workers=WORKERS, persistent_workers=True
        )
    import feedline as fl

    rows = fl.from_sequence(dataset, columns=["image", "label"])
    options: dict[str, Any] = {"shuffle": True, "to": "torch", "workers": WORKERS}
    return fl.Loader(rows, BATCH_SIZE, columns=["image", "label"], **options)


def main(name: str, folder: str, seconds: str) -> None:
    shared_before = shared_memory()
    crop = transforms.Compose([transforms.RandomResizedCrop(SIZE), *FINISH])
    dataset = datasets.ImageFolder(folder, crop) if folder else SmallImages()
    counts = (len(labels) for _, labels in for_ever(open_loader(name, dataset)))
    report = time_rows(counts, 4 * BATCH_SIZE, float(seconds))
    # A trainer that is slower than its loader lets every prefetched batch pile up.
    time.sleep(3)
    memory = private_memory() + shared_memory() - shared_before
    print(json.dumps(report | {"memory (MB)": memory / 1e6}))


if __name__ == "__main__":
    main(*sys.argv[1:])
