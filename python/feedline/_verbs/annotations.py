"""The arguments with which `transform` takes annotations along with an image."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from feedline import _arguments


def box_format_name(value: Any) -> Any:
    """Names a format that is given by name, in either case, or as a BoundingBoxFormat."""
    name = getattr(value, "name", value)
    return name.upper() if isinstance(name, str) else name


def _names(value: Any) -> list[str] | None:
    """Checks a name or a list of names. Returns None if there are none."""
    names = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    _arguments.names(names)
    return names or None


def _fill(value: Any) -> Any:
    """JSON has only finite numbers, so the engine takes the others as strings."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_fill(each) for each in value]
    number = _arguments.real("mask_fill", value)
    return number if math.isfinite(number) else str(number)


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "mask": _names,
    "labels": _names,
    "mask_fill": lambda value: _fill(value) or None,
    "mask_dtype": _arguments.dtype_name,
    "box_format": box_format_name,
}


def describe(into: str | None, **arguments: Any) -> bytes | None:
    """Returns the JSON that the engine reads, or None if the arguments are all the defaults."""
    given = {name: value for name, value in arguments.items() if value is not None}
    given |= {name: convert(given[name]) for name, convert in _CONVERTERS.items() if name in given}
    if all(value is None for value in given.values()):
        return None
    return _arguments.to_raw_json(given | {"into": into})
