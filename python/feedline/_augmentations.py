"""The steps of training recipes, with torchvision's arguments, defaults and distributions."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from feedline import _arguments
from feedline._steps import Step, describe_steps, filter_name

Numbers = float | Sequence[float]


class ColorJitter(Step):
    """Changes each by a random amount, in a random order. One number means that much either way."""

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
    """Blurs, with a sigma that is drawn from a range."""

    def __init__(self, kernel_size: int | Sequence[int], sigma: Numbers = (0.1, 2.0)) -> None:
        super().__init__("GaussianBlur", kernel_size=kernel_size, sigma=sigma)


class RandomSolarize(Step):
    """With probability `p`, inverts the levels from `threshold` up; they run from 0 to 255."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__("RandomSolarize", threshold=threshold, p=p)


class RandomRotation(Step):
    """Turns anticlockwise by a random angle. With `expand`, the image grows to keep its corners."""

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
    """Turns clockwise, moves by shares of the width and height, scales and shears, at random."""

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
    """Adds a border: the same all round, (across, down) or (left, top, right, bottom)."""

    def __init__(
        self,
        padding: int | Sequence[int],
        fill: Numbers = 0,
        padding_mode: Literal["constant", "edge", "reflect", "symmetric"] = "constant",
    ) -> None:
        fill = _arguments.named_unless_finite(fill)
        super().__init__("Pad", padding=padding, fill=fill, padding_mode=padding_mode)


class RandomErasing(Step):
    """With probability `p`, fills a rectangle with `value`. It may come after `Normalize`.

    `inplace` makes no difference.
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
    """Applies `num_ops` operations out of fourteen, each at this `magnitude`."""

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
    """Applies one operation out of fourteen, at a random magnitude."""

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
    """Applies all of these steps with probability `p`, and otherwise none."""

    def __init__(self, transforms: Iterable[Step], p: float = 0.5) -> None:
        super().__init__("RandomApply", transforms=describe_steps(transforms), p=p)
