"""The masks, boxes and keypoints that follow the image through a chain of transforms."""

from collections.abc import Iterator, Sequence
from typing import Any

from feedline._errors import ArgumentError
from feedline._transforms import recognition, wrappers
from feedline._transforms.rules import entry_for_class
from feedline._verbs import annotations

_MASK = "torchvision.tv_tensors._mask.Mask"
_COLUMNS = "mask", "boxes", "labels", "keypoints"
_REPORTS = "original_size", "scale", "offset", "matrix"

# The libraries' transforms that leave every pixel where it is.
_STATIONARY = {
    *("ColorJitter", "Grayscale", "RGB", "RandomGrayscale", "RandomChannelPermutation"),
    *("RandomAdjustSharpness", "RandomAutocontrast", "RandomEqualize", "RandomInvert"),
    *("RandomPhotometricDistort", "RandomPosterize", "RandomSolarize", "RandomErasing"),
    *("GaussianBlur", "GaussianNoise", "JPEG", "Normalize", "ConvertImageDtype", "ToDtype"),
    *("ToImage", "ToPILImage", "ToPureTensor", "ToTensor", "PILToTensor", "Identity"),
    *("MaybeToTensor", "MaybePILToTensor"),
}


def _singles_in(transforms: Sequence[Any]) -> Iterator[Any]:
    """Gives the transforms, with those inside RandomApply and its like in their place."""
    for transform in transforms:
        for single in wrappers.flatten(transform):
            parts = wrappers.parts_of(single)
            yield from [single] if parts is None else _singles_in(parts)


def _mask_fill_of(arguments: dict[str, Any]) -> Any:
    """Returns None unless these are the attributes of a transform of v2 that may fill a border."""
    never_pads = arguments.get("pad_if_needed") is False and not arguments["padding"]
    if never_pads or arguments.get("padding_mode", "constant") != "constant":
        return None
    if "_fill" not in arguments:
        return None
    fill = entry_for_class(arguments["_fill"], _MASK) or 0
    if isinstance(fill, list):
        return fill[0] if len(fill) == 1 else None  # A colour is no use to a mask.
    return fill


def _mask_options(transforms: Sequence[Any], given: dict[str, Any]) -> dict[str, Any]:
    """Returns what v2's transforms say about masks, where the caller has said nothing."""
    known = [vars(each) for each in _singles_in(transforms) if recognition.exact_name(each)]
    options = {}
    fills = set(map(_mask_fill_of, known)) - {None}
    if fills and annotations.describe(None, mask_fill=given["mask_fill"]) is None:
        if len(fills) > 1:
            raise ArgumentError(
                f"the transforms fill masks with different values, {sorted(fills)}; give them all "
                "one fill for masks, or pass mask_fill"
            )
        options["mask_fill"] = fills.pop()
    for arguments in known:
        if isinstance(arguments.get("dtype"), dict) and given["mask_dtype"] is None:
            wanted = entry_for_class(arguments["dtype"], _MASK)
            options["mask_dtype"] = wanted or options.get("mask_dtype")
    return options


class Annotations:
    """The keywords of `transform` that are about annotations."""

    def __init__(self, keywords: dict[str, Any], transforms: Sequence[Any] = ()) -> None:
        self.keywords = dict(keywords) if annotations.describe(None, **keywords) else {}
        if self.keywords.get("mask"):
            self.keywords |= _mask_options(transforms, keywords)

    def __bool__(self) -> bool:
        return bool(self.keywords)

    @property
    def has_boxes(self) -> bool:
        return self.keywords.get("boxes") is not None

    def after(self, into: str | None) -> "Annotations":
        """Returns the keywords for later steps, once some steps have written to `into`."""
        keywords = self.keywords | {"box_format": None}  # The engine remembers the format.
        for keyword in _COLUMNS if into is not None else ():
            names = keywords.get(keyword)
            if isinstance(names, str):
                keywords[keyword] = f"{into}.{names}"
            elif names is not None:
                keywords[keyword] = [f"{into}.{name}" for name in names]
        return Annotations(keywords)

    def check_python(self, transform: Any, reason: str) -> None:
        """Refuses a transform that runs in Python, unless it is sure to keep annotations right."""
        if not self:
            return
        name = wrappers.name_of(transform)
        for report in _REPORTS:
            if self.keywords.get(report) is not None:
                raise ArgumentError(
                    f"{report}= cannot be measured through {name}, which runs in Python "
                    f"({reason}); if it leaves the pixels in place, give it a transform call of "
                    "its own"
                )
        for single in _singles_in([transform]):
            if not (recognition.exact_name(single) and wrappers.name_of(single) in _STATIONARY):
                raise ArgumentError(
                    f"annotations cannot follow {name}, which runs in Python ({reason}); if it "
                    "leaves the pixels in place, give it a transform call of its own, without "
                    "annotations. Otherwise use map(), and move the annotations there"
                )
