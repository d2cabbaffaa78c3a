"""Uploads beside a bare pinned copy, and ResNet-50 beside itself on a constant batch.

It stands alone: it needs only Feedline and torch.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

import feedline as fl

Cases = dict[str, Callable[[], object]]


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.long_way = nn.Sequential(
            convolution(inputs, width, 1),
            nn.ReLU(inplace=True),
            convolution(width, width, 3, stride),
            nn.ReLU(inplace=True),
            convolution(width, 4 * width, 1),
        )
        is_same = inputs == 4 * width
        self.short_way = nn.Identity() if is_same else convolution(inputs, 4 * width, 1, stride)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.long_way(features) + self.short_way(features))


def resnet50() -> Any:
    layers = [convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            layers.append(Bottleneck(channels, width, 2 if block == 0 and width > 64 else 1))
            channels = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


def endless(loader: fl.Loader) -> Iterator[Any]:
    return itertools.chain.from_iterable(itertools.repeat(loader))


def compare(cases: Cases, amount: float, unit: str, steps: int, repeats: int) -> None:
    """The first case is the yardstick. A warm-up uses whatever was prefetched meanwhile."""
    rates: dict[str, list[float]] = {name: [] for name in cases}
    for _, (name, step) in itertools.product(range(repeats), cases.items()):
        for count in (steps // 2, steps):
            start = time.perf_counter()
            for _ in range(count):
                step()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
        rates[name].append(amount * steps / (time.perf_counter() - start))
    best = statistics.median(next(iter(rates.values())))
    for name, values in rates.items():
        median = statistics.median(values)
        spread = f"{min(values):.1f} to {max(values):.1f}"
        print(f"{name}: {median:.1f} {unit} ({spread}), {median / best:.1%}", flush=True)


def uploads(device: str, batch_size: int) -> tuple[Cases, float]:
    clips = np.ones((4 * batch_size, 240, 3, 128, 128), np.float32)
    dataset = fl.from_arrays({"clip": clips})
    batches = endless(fl.Loader(dataset, batch_size, shuffle=True, to="torch", device=device))
    host = torch.ones(clips[:batch_size].shape, pin_memory=device != "cpu")
    target = torch.empty_like(host, device=device)
    cases: Cases = {
        "Pinned copy": lambda: target.copy_(host, non_blocking=True),
        "Feedline's uploads": lambda: next(batches),
    }
    return cases, host.nbytes / 1e9


def training(device: str, batch_size: int, folder: str) -> Cases:
    images = fl.read_images(folder)
    images = images.take(np.arange(max(len(images), 40 * batch_size)) % len(images)).transform(
        "image",
        fl.RandomResizedCrop(224),
        fl.RandomHorizontalFlip(),
        fl.ChannelsLast(),
        fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD),
    )
    loader = fl.Loader(images, batch_size, shuffle=True, drop_last=True, to="torch", device=device)
    batches = endless(loader)
    model = resnet50().to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def step(batch: dict[str, torch.Tensor]) -> None:
        with torch.autocast(device, torch.bfloat16, enabled=device != "cpu"):
            scores = model(batch["image"].permute(0, 3, 1, 2))
            loss: Any = nn.functional.cross_entropy(scores, batch["label"] % 1000)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    constant = next(batches)
    return {
        "ResNet-50, constant batch": lambda: step(constant),
        "ResNet-50, Feedline": lambda: step(next(batches)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", help="class folders of JPEGs")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--clips", type=int, default=16, help="in an uploaded batch")
    parser.add_argument("--batch-size", type=int, default=256, help="of images")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    timing = given.steps, given.repeats
    compare(*uploads(given.device, given.clips), "GB/s", *timing)
    cases = training(given.device, given.batch_size, given.images)
    compare(cases, given.batch_size, "images/s", *timing)


if __name__ == "__main__":
    main()
