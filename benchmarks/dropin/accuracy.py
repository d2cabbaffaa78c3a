"""Trains one small network through each DataLoader, with several seeds, and compares accuracy.

The data is the 1,797 handwritten digits that come with scikit-learn, from the UCI repository. They
are enlarged and saved as an ImageFolder of JPEGs, and a third of them are held out.
"""

import argparse
import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn
from torchvision import datasets, transforms

import feedline.torch

LOADERS = {"torch": torch.utils.data.DataLoader, "Feedline": feedline.torch.DataLoader}
STORED_SIZE, SIZE, BATCH_SIZE = 48, 16, 32

FINISH = [transforms.ToTensor(), transforms.Normalize([0.3] * 3, [0.3] * 3)]
TRAINING = [
    transforms.RandomRotation(10, transforms.InterpolationMode.BILINEAR),
    transforms.RandomResizedCrop(SIZE, scale=(0.6, 1)),
    transforms.ColorJitter(brightness=0.3, contrast=0.3),
    *FINISH,
]
TESTING = [transforms.Resize(SIZE + 2), transforms.CenterCrop(SIZE), *FINISH]


def write_digits(root: Path) -> None:
    """The last third is held out. It has other writers, for the most part."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    for row, (pixels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        folder = root / ("train" if row < len(digits.images) * 2 // 3 else "test") / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        small = Image.fromarray((pixels * 255 / 16).astype(np.uint8))
        small.resize((STORED_SIZE, STORED_SIZE)).convert("RGB").save(folder / f"{row}.jpg")


def make_network() -> Any:
    layers = []
    for inputs, outputs in (3, 16), (16, 32):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * (SIZE // 4) ** 2, 10))


def train_and_test(kind: Any, root: Path, seed: int, arguments: argparse.Namespace) -> float:
    """Returns the percentage of the held-out digits that the network gets right."""
    torch.manual_seed(seed)
    device, network = arguments.device, make_network().to(arguments.device)
    options = {"num_workers": arguments.workers, "pin_memory": device != "cpu"}
    train_set = datasets.ImageFolder(root / "train", transforms.Compose(TRAINING))
    test_set = datasets.ImageFolder(root / "test", transforms.Compose(TESTING))
    train = kind(train_set, BATCH_SIZE, shuffle=True, drop_last=True, **options)
    test = kind(test_set, 256, **options)
    if kind is feedline.torch.DataLoader:
        assert all("Python" not in loader.explain() for loader in (train, test)), train.explain()

    optimizer = torch.optim.AdamW(network.parameters())
    steps = arguments.epochs * len(train)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    for _ in range(arguments.epochs):
        for images, labels in train:
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images.to(device)), labels.to(device)).backward()
            optimizer.step()
            schedule.step()
    network.eval()
    with torch.no_grad():
        right = sum(int((network(x.to(device)).argmax(1).cpu() == y).sum()) for x, y in test)
    return 100 * right / len(test_set)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seeds", type=int, default=3)


def measure(arguments: argparse.Namespace, scratch: Path) -> None:
    write_digits(scratch)
    torch.set_num_threads(1)  # The network is too small to share out, and the workers need cores.
    results: dict[str, list[float]] = {name: [] for name in LOADERS}
    for seed in range(arguments.seeds):
        for name, kind in LOADERS.items():
            results[name].append(train_and_test(kind, scratch, seed, arguments))
            print(f"{name}, seed {seed}: {results[name][-1]:.2f}%", file=sys.stderr)
    print("| DataLoader | Mean accuracy, % | Each seed |\n|---|---|---|")
    for name, values in results.items():
        each = ", ".join(f"{value:.2f}" for value in values)
        print(f"| {name} | {statistics.mean(values):.2f} | {each} |")
    gap = abs(statistics.mean(results["torch"]) - statistics.mean(results["Feedline"]))
    spread = max(max(values) - min(values) for values in results.values())
    print(f"\nThe means differ by {gap:.2f} points, and one loader's seeds by up to {spread:.2f}.")
