"""Rules for torchvision's transforms that change colours, and for its policies."""

from dataclasses import replace
from typing import Any

from feedline._augmentations import RandomErasing, RandomSolarize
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

_OPERATIONS_OF_POLICIES = 14


@rule(
    "ColorJitter",
    "RandomAdjustSharpness",
    "RandomAutocontrast",
    "RandomEqualize",
    "RandomGrayscale",
    "RandomPosterize",
    "RandomSolarize",
    "v2.RandomPhotometricDistort",
)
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
    if form.is_tensor:
        require_levels(form)
        is_v1 = recognition.library_name(type(transform)) == "v1.Grayscale"
        require(not is_v1 or form.channels == 3 or num_output_channels == 1, "it is already grey")
    step = same_step(transform, num_output_channels=num_output_channels)
    return [step], replace(form, channels=num_output_channels)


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


@rule("RandAugment", "TrivialAugmentWide")
def _augment(
    transform: Any, form: Form, *, interpolation: Any, fill: Any, **strengths: Any
) -> Translation:
    require_levels(form)
    if hasattr(transform, "_AUGMENTATION_SPACE"):
        is_whole = len(transform._AUGMENTATION_SPACE) == _OPERATIONS_OF_POLICIES
        require(is_whole, "its operations have been changed")
    return [same_step(transform, **warp_arguments(form, interpolation, fill), **strengths)], form


@rule("AutoAugment")
def _auto_augment(
    transform: Any, form: Form, *, policy: Any, policies: Any, interpolation: Any, fill: Any
) -> Translation:
    require_levels(form)
    require(policies == transform._get_policies(policy), "its policies have been changed")
    arguments = warp_arguments(form, interpolation, fill)
    return [same_step(transform, policy=policy.value, **arguments)], form
