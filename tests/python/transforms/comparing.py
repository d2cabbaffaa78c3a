"""Runs a transform both through Feedline and by itself."""

import numpy as np
import torch
from PIL import Image

import feedline as fl
from policies.comparing import PHOTO
from support.pictures import chw

LEVEL = 1 / 255


def copies_of(image=PHOTO, rows=1):
    pixels = np.ascontiguousarray(chw(image))
    return fl.from_arrays({"image": np.broadcast_to(pixels, (rows, *pixels.shape))})


def in_python(dataset):
    """Returns the names of the transforms in each callback."""
    names = [callback.name for callback in dataset._callbacks().values()]
    return [name.removeprefix("transform(").removesuffix(")") for name in names]


def one_batch(dataset, **options):
    [batch] = fl.Loader(dataset, len(dataset), prefetch=1, **options)
    return batch


def as_tensor(result):
    if isinstance(result, Image.Image):
        return torch.from_numpy(chw(result).copy())
    return torch.as_tensor(result).as_subclass(torch.Tensor)


def assert_same(dataset, expected, tolerance=0.0, column="image"):
    """The first row has the dtype and the shape of `expected`, and its values within a mean."""
    made, expected = one_batch(dataset.limit(1), to="torch")[column][0], as_tensor(expected)
    assert (made.dtype, made.shape) == (expected.dtype, expected.shape)
    assert (made.double() - expected.double()).abs().mean() <= tolerance + 1e-6
