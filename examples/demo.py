"""Feedline's main job, on a folder of images or on a small set that it draws."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import feedline as fl

MOST_ROWS = 2048


def draw_images(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for row in range(256):
        blotches = Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8))
        path = folder / f"class{row % 4}" / f"{row}.jpg"
        path.parent.mkdir(exist_ok=True)
        blotches.resize((500, 375), Image.Resampling.BILINEAR).save(path, quality=90)


def train(folder: str) -> None:
    images = fl.read_images(folder)
    if len(images) > MOST_ROWS:
        images, _ = images.split(MOST_ROWS / len(images))
    dataset = images.transform(
        "image",
        fl.RandomResizedCrop(224),
        fl.RandomHorizontalFlip(),
        fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD),
    )
    print(dataset)
    with fl.Loader(dataset, batch_size=64, shuffle=True, seed=0) as loader:
        for epoch in range(3):
            shapes = [batch["image"].shape for batch in loader]
            print(f"epoch {epoch}: {len(shapes)} batches of {shapes[0]}")
        print(loader.stats())


def main() -> None:
    with tempfile.TemporaryDirectory() as drawn:
        if len(sys.argv) == 1:
            draw_images(Path(drawn))
        try:
            train(sys.argv[1] if len(sys.argv) > 1 else drawn)
        except fl.FeedlineError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
