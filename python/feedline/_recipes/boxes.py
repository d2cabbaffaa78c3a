"""Steps that work on boxes. They need a transform with `boxes=`."""

from collections.abc import Sequence
from typing import Any

from feedline._steps import Step
from feedline._verbs.annotations import box_format_name


class SanitizeBoundingBoxes(Step):
    """Drops boxes that are too small or not wholly inside the image.

    Their labels, keypoints and instance masks are dropped too.
    """

    def __init__(self, min_size: float = 1.0, min_area: float = 1.0) -> None:
        super().__init__("SanitizeBoundingBoxes", min_size=min_size, min_area=min_area)


class ClampBoundingBoxes(Step):
    """Cuts off the parts of boxes that lie outside the image."""

    def __init__(self) -> None:
        super().__init__("ClampBoundingBoxes")


class ConvertBoundingBoxFormat(Step):
    """Gives boxes as "XYXY", "XYWH" or "CXCYWH".

    With `normalize`, their numbers are shares of the image's width and height.
    """

    def __init__(self, format: Any, *, normalize: bool = False) -> None:
        name = box_format_name(format)
        super().__init__("ConvertBoundingBoxFormat", format=name, normalize=normalize)


class RandomIoUCrop(Step):
    """SSD's crop, which overlaps some box by at least one of `sampler_options`.

    A box whose centre is cut off becomes empty, so follow it with `SanitizeBoundingBoxes`.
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
