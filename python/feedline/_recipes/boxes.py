"""Steps that work on boxes. They need a transform with `boxes=`."""

from collections.abc import Sequence
from typing import Any

from feedline._steps import Step
from feedline._verbs.annotations import box_format_name


class SanitizeBoundingBoxes(Step):
    """Drops boxes that are too small or not wholly inside the image.

    Their labels, keypoints and instance masks are dropped too.

    Args:
        min_size: The shortest side that a box may have, in pixels.
        min_area: The smallest area that a box may have, in pixels.
    """

    def __init__(self, min_size: float = 1.0, min_area: float = 1.0) -> None:
        super().__init__("SanitizeBoundingBoxes", min_size=min_size, min_area=min_area)


class ClampBoundingBoxes(Step):
    """Cuts off the parts of boxes that lie outside the image."""

    def __init__(self) -> None:
        super().__init__("ClampBoundingBoxes")


class ConvertBoundingBoxFormat(Step):
    """Converts boxes to another format.

    Args:
        format: "XYXY", "XYWH" or "CXCYWH", or torchvision's BoundingBoxFormat.
        normalize: Gives the numbers as shares of the image's width and height.
    """

    def __init__(self, format: Any, *, normalize: bool = False) -> None:
        name = box_format_name(format)
        super().__init__("ConvertBoundingBoxFormat", format=name, normalize=normalize)


class RandomIoUCrop(Step):
    """SSD's crop, which keeps a random part of the image that overlaps some box.

    A box whose centre is cut off becomes empty, so follow it with `SanitizeBoundingBoxes`.

    Args:
        min_scale, max_scale: The range of the part's sides, as shares of the image's.
        min_aspect_ratio, max_aspect_ratio: The range of the part's width divided by its height.
        sampler_options: The least overlaps (IoU), from which each image draws one. A value of 1 or
            more leaves the image as it is. By default they are torchvision's.
        trials: How many parts to try before another overlap is drawn.
    """

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        super().__init__(
            "RandomIoUCrop",
            min_scale=min_scale,
            max_scale=max_scale,
            min_aspect_ratio=min_aspect_ratio,
            max_aspect_ratio=max_aspect_ratio,
            sampler_options=sampler_options,
            trials=trials,
        )
