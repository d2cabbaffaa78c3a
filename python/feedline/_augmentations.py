"""The steps of training recipes, with torchvision's arguments, defaults and distributions."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from feedline import _arguments
from feedline._steps import Step, describe_steps, filter_name

Numbers = float | Sequence[float]


class ColorJitter(Step):
    """Changes the brightness, contrast, saturation and hue by random amounts, in a random order.

    Args:
        brightness, contrast, saturation: The least and the most factor. One number x stands for
            (1 - x, 1 + x), and None leaves the property as it is.
        hue: The least and the most shift, from -0.5 to 0.5 of the colour wheel. One number x stands
            for (-x, x).
    """

    def __init__(
        self,
        brightness: Numbers | None = None,
        contrast: Numbers | None = None,
        saturation: Numbers | None = None,
        hue: Numbers | None = None,
    ) -> None:
        super().__init__(
            "ColorJitter", brightness=brightness, contrast=contrast, saturation=saturation, hue=hue
        )


class RandomGrayscale(Step):
    """Makes the image grey with probability `p`. It keeps its channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__("RandomGrayscale", p=p)


class GaussianBlur(Step):
    """Blurs the image by a random amount.

    Args:
        kernel_size: An odd number of pixels, or two of them: across and down.
        sigma: The standard deviation in pixels, or the least and the most to draw it from.
    """

    def __init__(self, kernel_size: int | Sequence[int], sigma: Numbers = (0.1, 2.0)) -> None:
        super().__init__("GaussianBlur", kernel_size=kernel_size, sigma=sigma)


class RandomSolarize(Step):
    """With probability `p`, inverts the levels from `threshold` up; they run from 0 to 255."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__("RandomSolarize", threshold=threshold, p=p)


class RandomRotation(Step):
    """Turns the image anticlockwise by a random angle.

    Args:
        degrees: The least and the most angle. One number x stands for (-x, x).
        expand: Lets the image grow, so that it keeps its corners.
        center: The point (x, y) to turn about. By default it is the middle.
    """

    def __init__(
        self,
        degrees: Numbers,
        interpolation: Any = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Numbers | None = 0,
    ) -> None:
        super().__init__(
            "RandomRotation",
            degrees=degrees,
            interpolation=filter_name(interpolation),
            expand=expand,
            center=center,
            fill=fill,
        )


class RandomAffine(Step):
    """Turns, moves, scales and shears the image at random. It keeps its size.

    Args:
        degrees: The least and the most clockwise angle. One number x stands for (-x, x).
        translate: The largest move either way, as shares of the width and of the height.
        scale: The least and the most factor.
        shear: The least and the most angle across, and optionally two more for the angle down. One
            number x stands for (-x, x).
        center: The point (x, y) to turn about. By default it is the middle.
    """

    def __init__(
        self,
        degrees: Numbers,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Numbers | None = None,
        interpolation: Any = "nearest",
        fill: Numbers | None = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__(
            "RandomAffine",
            degrees=degrees,
            translate=translate,
            scale=scale,
            shear=shear,
            interpolation=filter_name(interpolation),
            fill=fill,
            center=center,
        )


class Pad(Step):
    """Adds a border.

    Args:
        padding: Its width in pixels: the same all round, (across, down) or (left, top, right,
            bottom).
    """

    def __init__(
        self,
        padding: int | Sequence[int],
        fill: Numbers = 0,
        padding_mode: Literal["constant", "edge", "reflect", "symmetric"] = "constant",
    ) -> None:
        fill = _arguments.named_unless_finite(fill)
        super().__init__("Pad", padding=padding, fill=fill, padding_mode=padding_mode)


class RandomErasing(Step):
    """With probability `p`, fills a random rectangle. It may come after `Normalize`.

    Args:
        scale: The least and the most of the image's area to fill.
        ratio: The least and the most aspect ratio of the rectangle.
        value: One number, one for each channel, or "random" for normally distributed noise.
        inplace: Exists for torchvision's sake, and makes no difference.
    """

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Numbers | Literal["random"] = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__("RandomErasing", p=p, scale=scale, ratio=ratio, value=value)


class RandAugment(Step):
    """Applies operations drawn from torchvision's fourteen, such as shearing and posterising.

    Args:
        num_ops: How many operations to apply.
        magnitude: The strength of each, from 0 to `num_magnitude_bins - 1`.
        num_magnitude_bins: The number of strengths, from none to the most.
    """

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Any = "nearest",
        fill: Numbers | None = None,
    ) -> None:
        super().__init__(
            "RandAugment",
            num_ops=num_ops,
            magnitude=magnitude,
            num_magnitude_bins=num_magnitude_bins,
            interpolation=filter_name(interpolation),
            fill=fill,
        )


class TrivialAugmentWide(Step):
    """Applies one of `RandAugment`'s operations, at any of `num_magnitude_bins` strengths."""

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Any = "nearest",
        fill: Numbers | None = None,
    ) -> None:
        super().__init__(
            "TrivialAugmentWide",
            num_magnitude_bins=num_magnitude_bins,
            interpolation=filter_name(interpolation),
            fill=fill,
        )


class RandomApply(Step):
    """Applies all the steps in `transforms` with probability `p`, and otherwise none."""

    def __init__(self, transforms: Iterable[Step], p: float = 0.5) -> None:
        super().__init__("RandomApply", transforms=describe_steps(transforms), p=p)
