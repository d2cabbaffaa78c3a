"""Sees through containers, and through functions that only pass an image on.

Scripts have presets that call `self.transforms(image)`, and functions that convert to RGB. Such a
function is never called here. It is recognised only if it has the same bytecode as one of the
patterns below, which the same interpreter has compiled. Names of variables may differ, and so may
the name of a preset's attribute.
"""

import dis
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any

from feedline._transforms import recognition

_SEQUENCES = "v1.Compose", "v2.Compose", "torch.Sequential"
_CHOOSERS = tuple(
    f"{version}.Random{kind}" for version in ("v1", "v2") for kind in ("Apply", "Choice", "Order")
)

Pattern = Callable[..., Any]


def _convert_unless_rgb(image: Any) -> Any:
    if image.mode != "RGB":
        image = image.convert("RGB")
    return image


def _identity(image: Any) -> Any:
    return image


def _preset(self: Any, image: Any) -> Any:
    return self.transforms(image)


def _preset_with_target(self: Any, image: Any, target: Any) -> Any:
    return self.transforms(image, target)


_CONVERSIONS: list[Pattern] = [
    lambda image: image.convert("RGB"),
    lambda image: image.convert("RGB") if image.mode != "RGB" else image,
    _convert_unless_rgb,
]


def _body_of(function: Any) -> list[Any]:
    """Returns the instructions, with variables and attributes given by number and not by name."""
    return [
        (each.opname, repr(each.argval) if each.opcode in dis.hasconst else each.arg)
        for each in dis.get_instructions(function)
    ]


def _has_body_of(pattern: Pattern, function: Any) -> bool:
    return (
        inspect.isfunction(function)
        and function.__code__.co_argcount == pattern.__code__.co_argcount
        and _body_of(function) == _body_of(pattern)
    )


def converts_to_rgb(transform: Any) -> bool:
    """Returns true for `image.convert("RGB")`, whether or not it first looks at the mode."""
    if recognition.exact_name(transform) == "v2.Lambda" and transform.types == (object,):
        transform = transform.lambd
    return any(
        _has_body_of(pattern, transform)
        and transform.__code__.co_names == pattern.__code__.co_names
        for pattern in _CONVERSIONS
    )


def _method_called(transform: Any) -> Any:
    """Returns the method that does the work when an object of the user's own class is called."""
    kind = type(transform)
    library_bases = set(map(recognition.library_name, kind.__mro__)) - {None, "torch.Module"}
    has_own_lookup = inspect.isfunction(kind.__getattribute__)
    if library_bases or has_own_lookup or recognition.has_changed_call(transform):
        return None
    method = inspect.getattr_static(kind, "__call__", None)
    modules = sys.modules.get("torch.nn.modules.module")
    if modules and method is modules.Module.__call__:
        return inspect.getattr_static(kind, "forward")
    return method


def _held_by_preset(transform: Any, with_target: bool) -> Any:
    """Returns the attribute to which a preset passes its arguments, or None for other objects."""
    method = _method_called(transform)
    takes_target = with_target and _has_body_of(_preset_with_target, method)
    if not takes_target and not _has_body_of(_preset, method):
        return None
    name = method.__code__.co_names[0]
    if hasattr(type(transform), name):  # It is a method or a property.
        return None
    own = getattr(transform, "__dict__", {})
    return own.get(name, own.get("_modules", {}).get(name))


def parts_of(transform: Any) -> list[Any] | None:
    """Returns the transforms inside one of the libraries' own containers."""
    name = recognition.exact_name(transform)
    if name == "torch.Sequential":
        return list(transform)
    return list(transform.transforms) if name in _SEQUENCES + _CHOOSERS else None


def _open(transform: Any, with_target: bool) -> Iterable[Any] | None:
    name = recognition.exact_name(transform)
    if name in _SEQUENCES:
        return parts_of(transform)
    # The Lambda of v2 stays closed, because it calls its function on each item of a list.
    if name == "v1.Lambda":
        return [transform.lambd]
    if _has_body_of(_identity, transform):
        return []
    held = _held_by_preset(transform, with_target)
    return None if held is None else [held]


def flatten(transform: Any, *, with_target: bool = False) -> list[Any]:
    """Returns the single transforms that this one applies in turn.

    With `with_target`, it may also be a preset that takes and returns an image and its target.
    """
    parts = _open(transform, with_target)
    if parts is None:
        return [transform]
    return [single for part in parts for single in flatten(part, with_target=with_target)]


def name_of(transform: Any) -> str:
    is_function = inspect.isroutine(transform)
    return str(transform.__name__) if is_function else type(transform).__name__
