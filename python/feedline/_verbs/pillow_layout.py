"""Keeps the width of Pillow's images from being taken for their channels.

A Pillow image becomes an array that is shaped (C, H, W), and image steps guess the layout from the
column's shape. If the modes are mixed and the images are 1, 3 or 4 pixels wide, that shape looks
exactly like (H, W, C).
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from feedline._steps import AsImage

if TYPE_CHECKING:
    from feedline._dataset import Dataset


def holds_images(values: Any) -> bool:
    """Returns true for a Pillow image, or for a list that begins with one."""
    first = values[0] if isinstance(values, list | tuple) and values else values
    return hasattr(first, "getbands")


def declare(dataset: "Dataset", columns: Iterable[str]) -> "Dataset":
    """Says that the channels come first, in any of these columns where the guess would be wrong."""
    for name in sorted(columns):
        shape = dataset.schema[name].shape
        if len(shape) in (3, 4) and shape[-3] is None and shape[-1] in (1, 3, 4):
            dataset = dataset.transform(name, AsImage("CHW"))
    return dataset
