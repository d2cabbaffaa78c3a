"""Generated images, and Pillow as the reference for reading them."""

import tempfile

import numpy as np
from PIL import Image, ImageOps

import feedline as fl


def picture(width, height, seed=0, mode="RGB"):
    """Detail at every scale, as in a photograph."""
    rng = np.random.default_rng(seed)
    layers = [
        np.asarray(Image.fromarray(rng.random((side, side), np.float32)).resize((width, height), 3))
        for _ in range(4)
        for side in (3, 12, 60)
    ]
    bands = np.tensordot([0.6, 0.3, 0.1], np.reshape(layers, (4, 3, height, width)), (0, 1))
    pixels = (bands.transpose(1, 2, 0) * 300 - 22).clip(0, 255).astype(np.uint8)
    image = Image.fromarray(pixels)
    return image if mode == "RGBA" else image.convert("RGB").convert(mode)


def make_folder(root, count):
    for row in range(count):
        path = root / f"class{row * 3 // count}" / f"{row:03}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(60 + row * 7 % 90, 50 + row * 11 % 70, row).save(path, subsampling=row % 3)
    return root


def pillow(path, mode="RGB"):
    with Image.open(path) as image:
        return ImageOps.exif_transpose(image).convert(mode)


def chw(image):
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def through(path, *steps, seed=0):
    """One file through Feedline."""
    dataset = fl.read_images(path).transform("image", *(steps or [fl.DecodeImage()]))
    return next(iter(fl.Loader(dataset, 1, seed=seed, prefetch=1)))["image"][0]


def distance(ours, image):
    theirs = chw(image)
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(np.float64) - theirs).mean()


def training(paths, size=32):
    return fl.read_images(paths).transform(
        "image",
        fl.RandomResizedCrop(size),
        fl.RandomHorizontalFlip(),
        fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD),
    )


def crop_boxes(width, height, step, count, seed=0):
    """The (left, top, right, bottom) that a step draws for its first rows, if it keeps every edge.

    Each pixel of the test card holds its own coordinates.
    """
    y, x = np.ogrid[:height, :width]
    card = np.empty((height, width, 3), np.uint8)
    card[..., 0], card[..., 1], card[..., 2] = x % 256, y % 256, x // 256 + y // 256 * 16
    with tempfile.NamedTemporaryFile() as file:
        Image.fromarray(card).save(file.name, "BMP")
        cards = fl.read_images(file.name).take([0] * count).transform("image", step)
        batches = fl.Loader(cards, 16, seed=seed, prefetch=1)
        corners = np.concatenate([batch["image"][:, :, [0, -1], [0, -1]] for batch in batches])
    low_x, low_y, high = corners.astype(int).transpose(1, 0, 2)
    xs, ys = low_x + high % 16 * 256, low_y + high // 16 * 256
    return np.stack([xs[:, 0], ys[:, 0], xs[:, 1] + 1, ys[:, 1] + 1], axis=1)
