"""Steps. Those that torchvision has take its arguments and draw from its distributions."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from feedline import _arguments, _native
from feedline._errors import ArgumentTypeError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
"""The mean of ImageNet's red, green and blue, for `Normalize`."""
IMAGENET_STD = (0.229, 0.224, 0.225)
"""The standard deviation of ImageNet's red, green and blue, for `Normalize`."""

_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def filter_name(interpolation: Any) -> Any:
    """Names a filter that is given by name or as torchvision's or Pillow's constant, or a list."""
    if isinstance(interpolation, list | tuple):
        return [filter_name(one) for one in interpolation]
    value = getattr(interpolation, "value", interpolation)
    return _PILLOW_FILTERS.get(value, value)


class Step:
    """The base of the steps, which say what happens to a column. Give them to `Dataset.transform`.

    Pixels keep their dtype, and are shaped (C, H, W), until `Normalize`, `Cast` or `ChannelsLast`.
    A clip is (T, C, H, W), and a random step does the same to all its frames.

    These arguments mean the same in every step that has them:

    - `interpolation`: "nearest", "bilinear", "bicubic" or "lanczos", or the matching constant of
      torchvision or Pillow. Given a list, each image draws one of its filters.
    - `antialias`: Exists for torchvision's sake. Resizing always antialiases, so False is refused.
    - `fill`: The value of the pixels that a step adds. It is one number, or one for each channel.
    - `padding_mode`: "constant" makes a border of `fill`, and "edge" repeats the outermost pixels.
      "symmetric" mirrors the image, and "reflect" mirrors it without its outermost pixels.
    """

    def __init__(self, name: str, **arguments: Any) -> None:
        if type(self) is Step:
            raise ArgumentTypeError("Step is only the base of classes such as Resize")
        self.__setstate__((name, arguments))

    def __getstate__(self) -> tuple[str, dict[str, Any]]:
        return self._name, self._arguments

    def __setstate__(self, state: tuple[str, dict[str, Any]]) -> None:
        self._name, self._arguments = state
        self._handle = _native.create_step(self._name, _arguments.to_json(self._arguments))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments.items())
        return f"{self._name}({arguments})"


def check_step(step: object) -> Step:
    if isinstance(step, Step):
        return step
    name = step.__name__ if isinstance(step, type) else type(step).__name__
    if name in {kind.__name__ for kind in Step.__subclasses__()}:
        advice = f"write feedline.{name}(...)"
    elif isinstance(step, type):
        advice = f"it is a class, so write {name}(...)"
    elif isinstance(step, list | tuple):
        advice = "give them one by one, as in *steps"
    elif callable(step):
        advice = "torchvision's RandomApply and RandomChoice can hold it, but Feedline's cannot"
    else:
        advice = "it is not a transform either, because it cannot be called"
    raise ArgumentTypeError(f"{step!r} is not one of Feedline's steps; {advice}")


def describe_steps(steps: Step | Iterable[Step]) -> list[tuple[str, dict[str, Any]]]:
    """Gives the names and arguments of steps that are themselves the argument of a step."""
    several = steps if isinstance(steps, Iterable) else [steps]
    return [check_step(step).__getstate__() for step in several]


class DecodeImage(Step):
    """Decodes JPEG, PNG, TIFF and other formats. Any image step on encoded bytes implies it.

    Args:
        mode: "RGB", "L" (grey) or "RGBA". "raw" keeps every channel that the file stores, with its
            values unchanged.
        exif: Whether to turn the image upright, as its EXIF orientation says.
        dtype: "uint8", "uint16" or "float32". With the last two, the values are the file's own, and
            are never scaled.
        channels: How many a raw image has, or "any". By default it is learned from sample rows.
    """

    def __init__(
        self,
        mode: Literal["RGB", "L", "RGBA", "raw"] = "RGB",
        *,
        exif: bool = True,
        dtype: Any = "uint8",
        channels: int | Literal["any"] | None = None,
    ) -> None:
        name = _arguments.dtype_name(dtype)
        wide = {} if name == "uint8" and channels is None else {"dtype": name, "channels": channels}
        super().__init__("DecodeImage", mode=mode, exif=exif, **wide)


class DecodeNpy(Step):
    """Reads the bytes of an .npy file as `numpy.load` would. Image steps may follow it.

    Args:
        dtype: The result's dtype. By default it is learned from sample rows.
        shape: The result's shape, with None for a length that varies. By default it is learned too.
    """

    def __init__(self, *, dtype: Any = None, shape: Sequence[int | None] | None = None) -> None:
        name = None if dtype is None else _arguments.dtype_name(dtype)
        super().__init__("DecodeNpy", dtype=name, shape=shape)


class AsImage(Step):
    """Says where the channels of arrays lie, if their shape would mislead. The result is (C, H, W).

    A fourth channel is then not taken for alpha.

    Args:
        layout: The order of the arrays' axes.
        channels: The number of channels, if the column's type does not have it.
    """

    def __init__(self, layout: Literal["CHW", "HWC"], *, channels: int | None = None) -> None:
        super().__init__("AsImage", layout=layout, channels=channels)


class DecodeVideo(Step):
    """Decodes one clip of each video in a column of bytes, as `read_videos` does of files.

    Args:
        frames, frame_step, fps, clips: As in `read_videos`.
    """

    def __init__(
        self,
        *,
        frames: int,
        frame_step: int = 1,
        fps: float | None = None,
        clips: Literal["random", "center"] = "random",
    ) -> None:
        super().__init__("DecodeVideo", frames=frames, frame_step=frame_step, fps=fps, clips=clips)


class Resize(Step):
    """Resizes the image.

    Args:
        size: The length of the shorter side, which keeps the aspect ratio, or (height, width).
        max_size: A limit on the longer side, if `size` is one number.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        interpolation: Any = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(
            "Resize",
            size=size,
            interpolation=filter_name(interpolation),
            max_size=max_size,
            antialias=antialias,
        )


class CenterCrop(Step):
    """Keeps the middle of the image. An image that is too small gets a black border.

    Args:
        size: The side of a square, or (height, width).
    """

    def __init__(self, size: int | Sequence[int]) -> None:
        super().__init__("CenterCrop", size=size)


class RandomCrop(Step):
    """Keeps a part of the image from anywhere.

    Args:
        size: The side of a square, or (height, width).
        padding: A border to add first, as in `Pad`.
        pad_if_needed: Pads an image that is smaller than `size`, which is otherwise a bad row.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: float | Sequence[float] = 0,
        padding_mode: Literal["constant", "edge", "reflect", "symmetric"] = "constant",
    ) -> None:
        super().__init__(
            "RandomCrop",
            size=size,
            padding=padding,
            pad_if_needed=pad_if_needed,
            fill=_arguments.named_unless_finite(fill),
            padding_mode=padding_mode,
        )


class RandomResizedCrop(Step):
    """Keeps a random part of the image, and resizes it.

    Args:
        size: The result's side, or its (height, width).
        scale: The least and the most of the image's area to keep.
        ratio: The least and the most for the part's width divided by its height.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(
            "RandomResizedCrop",
            size=size,
            scale=scale,
            ratio=ratio,
            interpolation=filter_name(interpolation),
            antialias=antialias,
        )


class RandomHorizontalFlip(Step):
    """Swaps left and right with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__("RandomHorizontalFlip", p=p)


class RandomVerticalFlip(Step):
    """Swaps top and bottom with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__("RandomVerticalFlip", p=p)


class Normalize(Step):
    """Computes `(pixel / 255 - mean) / std`, so it includes torchvision's ToTensor.

    uint16 pixels are divided by 65535 instead, and float32 pixels are not divided.

    Args:
        mean, std: One number, or one for each channel.
        dtype: The result's dtype, which is "float32", "float16" or "bfloat16".
    """

    def __init__(
        self, mean: Sequence[float], std: Sequence[float], *, dtype: str = "float32"
    ) -> None:
        super().__init__("Normalize", mean=mean, std=std, dtype=_arguments.dtype_name(dtype))


class Cast(Step):
    """Converts numbers to `dtype` without scaling them. One that does not fit is a bad row."""

    def __init__(self, dtype: str) -> None:
        super().__init__("Cast", dtype=_arguments.dtype_name(dtype))


class ChannelsLast(Step):
    """Makes images (H, W, C), and clips (T, H, W, C)."""

    def __init__(self) -> None:
        super().__init__("ChannelsLast")
