"""An image's *form*: the class, dtype and range that it has at some point in a chain of transforms.

The same transform means different things on a Pillow image and on a tensor, so a translation has to
follow the form from one transform to the next.
"""

import sys
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from feedline import _arguments
from feedline._arrays import as_numpy, is_instance, require
from feedline._steps import Cast, Normalize, Step

Container = Literal["pillow", "tensor", "image", "array"]
"""A Pillow image, torch's tensor, torchvision's `tv_tensors.Image`, or NumPy's array."""

PILLOW_MODES = {1: "L", 3: "RGB", 4: "RGBA"}

HIGHEST_VALUES = {"uint8": 255, "uint16": 65535, "float32": 1}
"""The dtypes that image steps take, each with the number by which `Normalize` first divides it."""


class UntranslatableError(Exception):
    """Says why a transform has to run in Python."""


@dataclass(frozen=True)
class Scaling:
    """The arithmetic (value / divisor - mean) / std, whose result has `dtype`."""

    dtype: str
    divisor: int = 1
    mean: tuple[float, ...] = ()  # Empty until a Normalize has been met.
    std: tuple[float, ...] = ()


@dataclass(frozen=True)
class Form:
    container: Container
    dtype: str  # The column's dtype, before any pending scaling.
    channels: int | None
    is_clip: bool = False
    is_normalised: bool = False  # True after the step Normalize, which few steps can follow.
    # What the transforms have done to the values, and the steps have not done yet. Putting it off
    # lets ToTensor and Normalize be one step, and lets crops and resizes come before that step.
    pending: Scaling | None = None

    @property
    def is_tensor(self) -> bool:
        return self.container in ("tensor", "image")

    def unscale(self, value: Any) -> Any:
        """Returns the column's value for a transform's `fill`, or a list of them for a list."""
        if isinstance(value, list | tuple):
            return [self.unscale(each) for each in value]
        if self.pending and self.pending.mean:
            raise UntranslatableError("it comes after Normalize")
        stored = (value or 0) * (self.pending.divisor if self.pending else 1)
        if self.dtype == "float32":
            return stored
        if not float(round(stored, 4)).is_integer():
            raise UntranslatableError(f"{self.dtype} pixels cannot hold its value {value}")
        return round(stored)


Translation = tuple[list[Step], Form]
"""Steps, and the form that they leave."""


def apply_scaling(form: Form) -> Translation:
    """Gives the step that does the pending arithmetic, if there is any."""
    scaling = form.pending
    if scaling is None:
        return [], form
    scaled = replace(form, dtype=scaling.dtype, pending=None)
    if scaling.divisor == 1 and not scaling.mean:
        return [Cast(scaling.dtype)], scaled
    factor = scaling.divisor / HIGHEST_VALUES.get(form.dtype, 1)
    mean = [each * factor for each in scaling.mean or [0]]
    std = [each * factor for each in scaling.std or [1]]
    return [Normalize(mean, std, dtype=scaling.dtype)], replace(scaled, is_normalised=True)


def wrap_pixels(dtype: str, memory: Any, shape: tuple[int, ...]) -> Any:
    """Wraps the engine's memory in a NumPy array, or in a tensor for bfloat16, which NumPy lacks.

    Arrays are preferred because their rows become tensors that each have a storage of their own.
    """
    if dtype != "bfloat16":
        return as_numpy(dtype, memory, shape)
    torch = require("torch", "a transform that takes tensors")
    return torch.from_numpy(as_numpy("int16", memory, shape)).view(torch.bfloat16)


def to_pillow(pixels: np.ndarray[Any, Any]) -> Any:
    """Copies uint8 pixels that are shaped (H, W, C)."""
    height, width, channels = pixels.shape
    require("PIL", "a transform that takes Pillow's images")
    from PIL import Image

    return Image.frombytes(PILLOW_MODES[channels], (width, height), np.ascontiguousarray(pixels))


def from_pillow(image: Any) -> np.ndarray[Any, Any]:
    """Copies an image with one of `PILLOW_MODES` to a read-only array that is shaped (C, H, W).

    Pillow separates the channels several times faster than a transposing copy does.
    """
    planes = b"".join([image.tobytes("raw", band) for band in image.mode])
    return np.frombuffer(planes, np.uint8).reshape(len(image.mode), image.height, image.width)


def to_python(container: Container, pixels: Any) -> Any:
    """Wraps an array or a tensor that is shaped (C, H, W)."""
    if container == "pillow":
        return to_pillow(np.asarray(pixels).transpose(1, 2, 0))
    if container == "array":
        return np.asarray(pixels)
    tensor = require("torch", "a transform that takes tensors").as_tensor(pixels)
    if container == "image":
        return require("torchvision.tv_tensors", "ToImage").Image(tensor)
    return tensor


def form_of(value: Any) -> Form | None:
    """Returns None unless the value is an image or a clip that a column can hold without loss."""
    if is_instance(value, "PIL.Image", "Image"):
        is_plain = value.mode in PILLOW_MODES.values()
        return Form("pillow", "uint8", len(value.mode)) if is_plain else None
    is_image = is_instance(value, "torchvision.tv_tensors", "Image")
    is_tensor = is_image or type(value) is getattr(sys.modules.get("torch"), "Tensor", None)
    if not is_tensor or value.ndim not in (3, 4):
        return None
    dtype = _arguments.dtype_name(value.dtype)
    return Form("image" if is_image else "tensor", dtype, value.shape[-3], value.ndim == 4)
