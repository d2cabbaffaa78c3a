"""Turns transforms into steps, for as long as each is known exactly."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from feedline._augmentations import RandomApply
from feedline._errors import FeedlineError
from feedline._recipes.detection import RandomChoice
from feedline._sources import from_arrays
from feedline._steps import AsImage, Cast, Normalize, Step
from feedline._transforms import (  # noqa: F401 (Importing a module of rules registers them.)
    colour_rules,
    conversion_rules,
    forms,
    geometry_rules,
    recognition,
    timm_rules,
    wrappers,
)
from feedline._transforms.forms import Form, Translation, UntranslatableError
from feedline._transforms.rules import RULES, require, rule

_MOST_IN_RANDOM_ORDER = 4  # Each order becomes a choice of its own.
_ONLY_FOR_BOXES = "v2.ClampBoundingBoxes", "v2.ConvertBoundingBoxFormat"


class Prefix(NamedTuple):
    """The translation of the first `count` of some transforms."""

    steps: list[Step]
    count: int  # type: ignore[assignment]
    form: Form  # No scaling is pending in it.
    reason: str | None  # Why the next transform has to run in Python, if there is one.


def _translate_branch(transforms: Sequence[Any], form: Form) -> list[Step]:
    """Translates transforms that only some rows go through."""
    steps: list[Step] = []
    current = form
    for single in itertools.chain.from_iterable(map(wrappers.flatten, transforms)):
        try:
            is_own = isinstance(single, Step) and not form.pending
            more, current = ([single], current) if is_own else _translate(single, current)
        except UntranslatableError as reason:
            raise UntranslatableError(f"it holds {wrappers.name_of(single)}: {reason}") from None
        steps += more
    require(current == form, "it changes the type of only some rows")
    return steps


@rule("RandomApply")
def _random_apply(transform: Any, form: Form, *, transforms: Any, p: Any) -> Translation:
    steps = _translate_branch(transforms, form)
    return [RandomApply(steps, p)] if steps else [], form


@rule("RandomChoice")
def _random_choice(transform: Any, form: Form, *, transforms: Any, p: Any) -> Translation:
    return [RandomChoice([_translate_branch([each], form) for each in transforms], p)], form


@rule("RandomOrder")
def _random_order(transform: Any, form: Form, *, transforms: Any) -> Translation:
    require(len(transforms) <= _MOST_IN_RANDOM_ORDER, "it has too many transforms")
    orders = itertools.permutations(transforms)
    return [RandomChoice([_translate_branch(order, form) for order in orders])], form


def is_known(transform: Any) -> bool:
    """Returns true if there is some form on which the transform might be translated."""
    return recognition.exact_name(transform) in RULES or wrappers.converts_to_rgb(transform)


def describe_unknown(transform: Any) -> str:
    names = [recognition.library_name(kind) for kind in type(transform).__mro__]
    if names[0] in RULES:
        return "it has been patched, or has hooks"
    base = next((name for name in names if name in RULES), None)
    return f"it is a subclass of {base}" if base else "Feedline has no step for it"


def _translate_own_normalize(step: Normalize, form: Form) -> Translation:
    """Feedline's Normalize can take over the work of a ToTensor that comes before it."""
    require(form.pending, "it is one of Feedline's steps")
    _, given = step.__getstate__()
    _, form = conversion_rules.normalize(
        step, form, mean=given["mean"], std=given["std"], inplace=False
    )
    assert form.pending
    return [], replace(form, pending=replace(form.pending, dtype=given["dtype"]))


def _translate(transform: Any, form: Form) -> Translation:
    if type(transform) is Normalize:
        return _translate_own_normalize(transform, form)
    if not is_known(transform):
        raise UntranslatableError(describe_unknown(transform))
    require(form.container != "array", "it is given a NumPy array")
    name = recognition.exact_name(transform)
    if name not in RULES:
        require(not form.is_tensor, "it is given a tensor")
        return colour_rules.to_rgb(transform, form)
    try:
        return RULES[name](transform, form, **recognition.arguments_of(transform))
    except FeedlineError as refusal:
        raise UntranslatableError(str(refusal)) from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UntranslatableError(f"its arguments are not the usual ones ({error})") from None


def _check_types(steps: list[Step], form: Form, has_boxes: bool) -> None:
    """Asks the engine whether the steps take this form, by binding them to a column of one row."""
    if not steps:
        return
    require(form.channels, "the number of channels varies")
    shape = (1, *[2] * form.is_clip, form.channels or 0, 8, 8)
    columns = {"image": np.zeros(shape, "uint8"), "boxes": np.zeros((1, 1, 4))}
    opening: list[Step] = [AsImage("CHW")] if form.container != "pillow" else []
    opening += [Normalize([0], [1])] if form.is_normalised else []
    opening += [Cast(form.dtype)] if form.dtype != "uint8" else []
    try:
        sample = from_arrays(columns)
        sample = sample.transform("image", *opening) if opening else sample
        sample.transform("image", *steps, boxes="boxes" if has_boxes else None)
    except FeedlineError as refusal:
        raise UntranslatableError(str(refusal)) from None


def _translate_checked(transform: Any, form: Form, has_boxes: bool) -> Translation:
    if not has_boxes and recognition.exact_name(transform) in _ONLY_FOR_BOXES:
        return [], form
    steps, result = _translate(transform, form)
    try:
        scaling, _ = forms.apply_scaling(result)
    except FeedlineError as refusal:
        raise UntranslatableError(str(refusal)) from None
    _check_types(steps + scaling, form, has_boxes)
    return steps, result


def translate_prefix(transforms: Sequence[Any], form: Form, *, has_boxes: bool = False) -> Prefix:
    """Translates as many as it can of `transforms`, which come from `wrappers.flatten`."""
    steps: list[Step] = []
    count, reason = 0, None
    for transform in transforms:
        try:
            more, form = _translate_checked(transform, form, has_boxes)
        except UntranslatableError as refusal:
            reason = str(refusal)
            break
        steps += more
        count += 1
    scaling, form = forms.apply_scaling(form)
    return Prefix(steps + scaling, count, form, reason)
