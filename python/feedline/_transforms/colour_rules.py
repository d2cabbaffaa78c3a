"""Rules for torchvision's transforms that change colours, and for its policies."""

from dataclasses import replace
from typing import Any

from feedline._augmentations import RandomErasing, RandomGrayscale, RandomSolarize
from feedline._transforms import forms, recognition
from feedline._transforms.forms import Form, Translation, UntranslatableError
from feedline._transforms.rules import (
    NamedStep,
    require,
    require_levels,
    require_no_alpha,
    rule,
    same_step,
    warp_arguments,
)

_OPERATIONS = {
    *("Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", "Brightness"),
    *("Color", "Contrast", "Sharpness", "Posterize", "Solarize", "AutoContrast", "Equalize"),
}


@rule("ColorJitter", "RandomGrayscale", "v2.RandomPhotometricDistort")
def _jitter(transform: Any, form: Form, **arguments: Any) -> Translation:
    """Pillow rounds its greys and its shifts of hue differently from torch."""
    require_levels(form)
    return [same_step(transform, follows_pillow=not form.is_tensor, **arguments)], form


@rule("RandomAdjustSharpness", "RandomAutocontrast", "RandomEqualize")
@rule("RandomPosterize", "RandomSolarize")
def _adjust(transform: Any, form: Form, **arguments: Any) -> Translation:
    require_levels(form)
    return [same_step(transform, **arguments)], form


@rule("RandomInvert")
def _invert(transform: Any, form: Form, *, p: Any) -> Translation:
    require_levels(form)
    return [RandomSolarize(0, p)], form


@rule("GaussianBlur")
def _blur(transform: Any, form: Form, *, kernel_size: Any, sigma: Any) -> Translation:
    """A blur is linear, so it may come before a pending scaling."""
    require_no_alpha(form)
    return [same_step(transform, kernel_size=kernel_size, sigma=sigma)], form


@rule("Grayscale")
def _grayscale(transform: Any, form: Form, *, num_output_channels: Any) -> Translation:
    steps = [same_step(transform, num_output_channels=num_output_channels)]
    if form.is_tensor:
        require_levels(form)
        is_v1 = recognition.library_name(type(transform)) == "v1.Grayscale"
        require(not is_v1 or form.channels == 3 or num_output_channels == 1, "it is already grey")
        steps.insert(0, RandomGrayscale(1))  # This step truncates the grey, as torch does.
    return steps, replace(form, channels=num_output_channels)


@rule("v2.RGB")
def to_rgb(transform: Any, form: Form) -> Translation:
    if form.channels == 3:
        return [], form
    if form.is_tensor:
        require_no_alpha(form)
    return [NamedStep("RGB")], replace(form, channels=3)


def erasing(form: Form, value: Any, **arguments: Any) -> Translation:
    """Erases before a pending scaling if that can be done, so that a Normalize can still follow."""
    if value != "random":
        try:
            stored = form.unscale(value)
        except UntranslatableError:
            require(form.pending, f"{form.dtype} pixels cannot hold its value {value}")
        else:
            return [RandomErasing(value=stored, **arguments)], form
    steps, form = forms.apply_scaling(form)
    return [*steps, RandomErasing(value=value, **arguments)], form


@rule("RandomErasing")
def _erase(
    transform: Any, form: Form, *, p: Any, scale: Any, ratio: Any, value: Any, inplace: Any
) -> Translation:
    return erasing(form, "random" if value is None else value, p=p, scale=scale, ratio=ratio)


def _require_operations(transform: Any, names: set[str]) -> None:
    """Each policy of v2 has a table of operations in its class, which scripts may edit."""
    table = getattr(transform, "_AUGMENTATION_SPACE", None)
    if table is not None:
        is_original = all(recognition.is_library_code(strengths) for strengths, _ in table.values())
        require(is_original and table.keys() == names, "its operations have been changed")


@rule("RandAugment", "TrivialAugmentWide")
def _augment(
    transform: Any, form: Form, *, interpolation: Any, fill: Any, **strengths: Any
) -> Translation:
    require_levels(form)
    _require_operations(transform, _OPERATIONS)
    return [same_step(transform, **warp_arguments(form, interpolation, fill), **strengths)], form


@rule("AutoAugment")
def _auto_augment(
    transform: Any, form: Form, *, policy: Any, policies: Any, interpolation: Any, fill: Any
) -> Translation:
    require_levels(form)
    _require_operations(transform, _OPERATIONS - {"Identity"} | {"Invert"})
    require(policies == transform._get_policies(policy), "its policies have been changed")
    arguments = warp_arguments(form, interpolation, fill)
    return [same_step(transform, policy=policy.value, **arguments)], form
