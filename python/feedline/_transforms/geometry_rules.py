"""Rules for torchvision's transforms that move pixels or boxes."""

from typing import Any

from feedline._recipes.boxes import ConvertBoundingBoxFormat, RandomIoUCrop
from feedline._transforms.forms import Form, Translation
from feedline._transforms.rules import (
    fill_for,
    require,
    resizing,
    rule,
    same_step,
    warp_arguments,
)


@rule("RandomHorizontalFlip", "RandomVerticalFlip")
def _flip(transform: Any, form: Form, *, p: Any) -> Translation:
    return [same_step(transform, p=p)], form


@rule("Resize")
def _resize(
    transform: Any, form: Form, *, size: Any, interpolation: Any, max_size: Any, antialias: Any
) -> Translation:
    return resizing(form, "Resize", interpolation, antialias, size=size, max_size=max_size)


@rule("RandomResizedCrop", "v2.RandomResize", "v2.RandomShortestSize", "v2.ScaleJitter")
def _random_resize(
    transform: Any, form: Form, *, interpolation: Any, antialias: Any, **sizes: Any
) -> Translation:
    return resizing(form, type(transform).__name__, interpolation, antialias, **sizes)


@rule("CenterCrop")
def _center_crop(transform: Any, form: Form, *, size: Any) -> Translation:
    form.unscale(0)  # This refuses a form that cannot hold the zeros of a small image's border.
    return [same_step(transform, size=size)], form


@rule("RandomCrop")
def _random_crop(
    transform: Any,
    form: Form,
    *,
    size: Any,
    padding: Any,
    pad_if_needed: Any,
    fill: Any,
    padding_mode: Any,
) -> Translation:
    if isinstance(fill, dict):  # Only v2 has a dict. It keeps the sides in another order.
        padding = padding and [padding[0], padding[2], padding[1], padding[3]]
    else:
        mirrors_twice = padding and pad_if_needed and padding_mode in ("reflect", "symmetric")
        require(not mirrors_twice, "it mirrors the image twice")
    is_filled = (padding or pad_if_needed) and padding_mode == "constant"
    step = same_step(
        transform,
        size=size,
        padding=padding,
        pad_if_needed=pad_if_needed,
        fill=fill_for(form, fill) if is_filled else 0,
        padding_mode=padding_mode,
    )
    return [step], form


@rule("Pad", "v2.RandomZoomOut")
def _pad(transform: Any, form: Form, *, fill: Any, **others: Any) -> Translation:
    return [same_step(transform, fill=fill_for(form, fill), **others)], form


@rule("RandomRotation", "RandomAffine")
def _warp(
    transform: Any, form: Form, *, degrees: Any, interpolation: Any, fill: Any, **others: Any
) -> Translation:
    # Samples that fall exactly halfway between two pixels are common only at these angles.
    is_right_angle = degrees[0] == degrees[1] and degrees[0] % 90 == 0
    is_quarter_turn = is_right_angle and degrees[0] % 180 != 0
    if others.get("expand"):
        require(others["center"] is None, "it has both expand and center")
        require(not form.is_tensor, "on tensors, expand gives other sizes than Pillow does")
        require(not is_quarter_turn, "for a quarter turn, expand gives other sizes than the step")
    arguments = warp_arguments(form, interpolation, fill)
    if is_right_angle and arguments["interpolation"] == "nearest":
        least, most = others.get("scale") or (1, 1)
        require(least != most or least == 1, "at a fixed scale, rounding picks the nearest pixel")
    if is_quarter_turn and not form.is_tensor:
        arguments["follows_pillow"] = True
    return [same_step(transform, degrees=degrees, **arguments, **others)], form


@rule("v2.RandomIoUCrop")
def _iou_crop(transform: Any, form: Form, *, options: Any, **limits: Any) -> Translation:
    return [RandomIoUCrop(sampler_options=options, **limits)], form


@rule("v2.SanitizeBoundingBoxes")
def _sanitize(transform: Any, form: Form, *, labels_getter: Any, **limits: Any) -> Translation:
    require(
        labels_getter == "default",
        "it has a labels_getter; leave that out, and name the columns in labels=",
    )
    return [same_step(transform, **limits)], form


@rule("v2.ClampBoundingBoxes")
def _clamp(transform: Any, form: Form, *, clamping_mode: Any = "auto") -> Translation:
    require(clamping_mode is not None, "its clamping_mode is None")
    return [same_step(transform)], form


@rule("v2.ConvertBoundingBoxFormat")
def _convert_boxes(transform: Any, form: Form, *, format: Any) -> Translation:
    return [ConvertBoundingBoxFormat(format)], form
