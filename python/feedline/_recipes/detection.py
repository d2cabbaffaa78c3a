"""The steps of recipes for detection, segmentation and diffusion models."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from feedline import _arguments
from feedline._augmentations import Numbers
from feedline._steps import Step, describe_steps, filter_name


class RandomChoice(Step):
    """Applies one of `transforms`, chosen with the weights `p`, or else uniformly.

    A choice is a step or a list of steps. An empty list leaves the image as it is.
    """

    def __init__(
        self, transforms: Iterable[Step | Iterable[Step]], p: Sequence[float] | None = None
    ) -> None:
        choices = [transforms] if isinstance(transforms, Step) else transforms
        described = [describe_steps(steps) for steps in _arguments.in_order("transforms", choices)]
        super().__init__("RandomChoice", transforms=described, p=p)


class RandomResize(Step):
    """Resizes so that the shorter side has a random length, from `min_size` to below `max_size`."""

    def __init__(
        self,
        min_size: int,
        max_size: int,
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(
            "RandomResize",
            min_size=min_size,
            max_size=max_size,
            interpolation=filter_name(interpolation),
            antialias=antialias,
        )


class RandomShortestSize(Step):
    """Resizes so that the shorter side has a length that is drawn from a list.

    Args:
        min_size: The length of the shorter side, or the lengths to draw from.
        max_size: A limit on the longer side.
    """

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None = None,
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(
            "RandomShortestSize",
            min_size=list(min_size) if isinstance(min_size, range) else min_size,
            max_size=max_size,
            interpolation=filter_name(interpolation),
            antialias=antialias,
        )


class ScaleJitter(Step):
    """Resizes to fit `target_size`, times a random factor from `scale_range`.

    As in torchvision, `target_size` is (width, height).
    """

    def __init__(
        self,
        target_size: int | Sequence[int],
        scale_range: Sequence[float] = (0.1, 2.0),
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(
            "ScaleJitter",
            target_size=target_size,
            scale_range=scale_range,
            interpolation=filter_name(interpolation),
            antialias=antialias,
        )


class RandomZoomOut(Step):
    """With probability `p`, puts the image anywhere on a background of `fill`.

    The background's sides are the image's, times a random factor from `side_range`.
    """

    def __init__(
        self, fill: Numbers = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5
    ) -> None:
        super().__init__(
            "RandomZoomOut", fill=_arguments.named_unless_finite(fill), side_range=side_range, p=p
        )


class RandomPhotometricDistort(Step):
    """SSD's changes of colour, which include shuffling the channels.

    Args:
        brightness, contrast, saturation: The least and the most factor.
        hue: The least and the most shift, from -0.5 to 0.5 of the colour wheel.
        p: The probability of each change.
    """

    def __init__(
        self,
        brightness: Sequence[float] = (0.875, 1.125),
        contrast: Sequence[float] = (0.5, 1.5),
        saturation: Sequence[float] = (0.5, 1.5),
        hue: Sequence[float] = (-0.05, 0.05),
        p: float = 0.5,
    ) -> None:
        super().__init__(
            "RandomPhotometricDistort",
            brightness=brightness,
            contrast=contrast,
            saturation=saturation,
            hue=hue,
            p=p,
        )


class RandomSizeCrop(Step):
    """DETR's crop: keeps a part from anywhere, with each side from `min_size` to `max_size`.

    A side that is shorter than `min_size` is kept whole.
    """

    def __init__(self, min_size: int, max_size: int) -> None:
        super().__init__("RandomSizeCrop", min_size=min_size, max_size=max_size)


class FixedSizeCrop(Step):
    """Crops at random where the image is too large, and then pads its right and bottom.

    Args:
        size: The result's side, or its (height, width).
    """

    def __init__(
        self,
        size: int | Sequence[int],
        fill: Numbers = 0,
        padding_mode: Literal["constant", "edge", "reflect", "symmetric"] = "constant",
    ) -> None:
        super().__init__(
            "FixedSizeCrop",
            size=size,
            fill=_arguments.named_unless_finite(fill),
            padding_mode=padding_mode,
        )


class PadIfSmaller(Step):
    """Pads the right and the bottom of an image that is too small.

    Args:
        size: The least side, or the least (height, width).
    """

    def __init__(self, size: int | Sequence[int], fill: Numbers = 0) -> None:
        super().__init__("PadIfSmaller", size=size, fill=_arguments.named_unless_finite(fill))


class Letterbox(Step):
    """Resizes to fit inside a size, keeping the aspect ratio, and pads the rest, as YOLO does.

    Args:
        size: The result's side, or its (height, width).
        scaleup: Whether to enlarge a small image.
        center: Whether the image lies in the middle, or else at the top left.
        auto: Leaves whole multiples of `stride` out of the border, so that sizes vary.
        stride: The model's stride in pixels, for `auto`.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        *,
        fill: Numbers = 114,
        scaleup: bool = True,
        center: bool = True,
        auto: bool = False,
        stride: int = 32,
        interpolation: Any = "bilinear",
    ) -> None:
        super().__init__(
            "Letterbox",
            size=size,
            fill=_arguments.named_unless_finite(fill),
            scaleup=scaleup,
            center=center,
            auto=auto,
            stride=stride,
            interpolation=filter_name(interpolation),
        )


class ResizeToBucket(Step):
    """Resizes and crops to the shape with the nearest aspect ratio, for a loader's `bucket_by`.

    Args:
        area: The most pixels in a shape, such as `1024 * 1024`. Each shape fills as much as it can.
        multiple: Each side is a multiple of this.
        max_ratio: No side is more than this many times as long as the other.
        crop: Where to crop the image that overhangs its shape.
    """

    def __init__(
        self,
        area: int,
        *,
        multiple: int = 64,
        max_ratio: float = 4,
        crop: Literal["center", "random"] = "center",
        interpolation: Any = "bilinear",
    ) -> None:
        super().__init__(
            "ResizeToBucket",
            area=area,
            multiple=multiple,
            max_ratio=max_ratio,
            crop=crop,
            interpolation=filter_name(interpolation),
        )
