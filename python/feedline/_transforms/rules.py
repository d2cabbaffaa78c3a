"""The table of rules, each of which translates one class, and the checks that rules share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from feedline._steps import Cast, Step, filter_name
from feedline._transforms.forms import Form, Translation, UntranslatableError

Rule = Callable[..., Translation]
"""A rule takes the transform, the form, and a keyword for each of the transform's arguments.

If a later release adds an argument, the rule no longer fits, and the transform runs in Python.
"""

RULES: dict[str, Rule] = {}

_CLASSES = {
    "pillow": "PIL.Image.Image",
    "tensor": "torch.Tensor",
    "image": "torchvision.tv_tensors._image.Image",
}


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Registers a function as the rule for some classes.

    Each name is a `recognition.library_name`. A bare name stands for both v1's class and v2's.
    """

    def register(function: Rule) -> Rule:
        for name in names:
            for full_name in [name] if "." in name else [f"v1.{name}", f"v2.{name}"]:
                RULES[full_name] = function
        return function

    return register


class NamedStep(Step):
    """Any of the engine's steps. Some of them, and some arguments, serve only translations."""


def same_step(transform: Any, **arguments: Any) -> Step:
    """Returns the step that has the name of the transform's class."""
    return NamedStep(type(transform).__name__, **arguments)


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UntranslatableError(reason)


def require_no_alpha(form: Form) -> None:
    """Steps take the fourth channel of 8-bit pixels for alpha, where torch has no such notion."""
    require(form.dtype != "uint8" or form.channels != 4, "the image has four channels")


def require_levels(form: Form) -> None:
    """Requires 8-bit pixels. On floats, a change of colour would not round as the step does."""
    is_plain = form.dtype == "uint8" and form.pending is None
    require(is_plain, "it runs in C only on 8-bit pixels; put it before ToTensor")
    require_no_alpha(form)


def entry_for_class(entries: dict[Any, Any], name: str) -> Any:
    """Looks in one of v2's dicts, whose keys are classes of input and "others"."""
    classes = (key for key in entries if isinstance(key, type))
    named = (key for key in classes if f"{key.__module__}.{key.__qualname__}" == name)
    return entries.get(next(named, "others"))


def entry_for(form: Form, argument: Any) -> Any:
    """An argument of v2's may be a dict, with an entry for each class of input."""
    if not isinstance(argument, dict):
        return argument
    # Release 0.15 of torchvision has a defaultdict in place of the key "others".
    require(type(argument) is dict, "one of its arguments is not a plain dict")
    return entry_for_class(argument, _CLASSES[form.container])


def fill_for(form: Form, fill: Any) -> Any:
    return form.unscale(entry_for(form, fill))


def resizing(
    form: Form, name: str, interpolation: Any, antialias: Any, **arguments: Any
) -> Translation:
    """Translates a transform that resizes. Pillow ignores `antialias`, and always antialiases."""
    chosen = filter_name(interpolation)
    step = NamedStep(name, interpolation=chosen, **arguments)
    if not form.is_tensor:
        return [step], form
    require_no_alpha(form)
    filters = set(chosen) if isinstance(chosen, list) else {chosen}
    require(
        filters <= {"bilinear", "bicubic", "nearest-exact"},
        f"on tensors, {chosen} interpolation is not Pillow's",
    )
    require(antialias is True or filters == {"nearest-exact"}, "it does not antialias")
    # On floats, the overshoot of a bicubic filter is kept.
    if "bicubic" in filters and form.pending and form.dtype != "float32":
        return [Cast("float32"), step], replace(form, dtype="float32")
    return [step], form


def warp_arguments(form: Form, interpolation: Any, fill: Any) -> dict[str, Any]:
    require_no_alpha(form)
    chosen = filter_name(interpolation)
    allowed = ("nearest", "bilinear") if form.is_tensor else ("nearest", "bilinear", "bicubic")
    require(chosen in allowed, f"it cannot warp this image with {chosen} interpolation")
    arguments = {"interpolation": chosen, "fill": fill_for(form, fill)}
    if chosen == "bilinear" and form.is_tensor:
        # Given a fill, torchvision blends the outline with black before it blends in the fill.
        require(entry_for(form, fill) is None, "on tensors, it darkens the image's outline")
    elif chosen == "bilinear":
        arguments["follows_pillow"] = True
    return arguments
