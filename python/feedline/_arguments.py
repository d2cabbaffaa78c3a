"""Python's arguments in the forms that the engine takes."""

import json
import operator
import reprlib
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from feedline import _native
from feedline._errors import ArgumentError, ArgumentTypeError

T = TypeVar("T")

Size = int | str
"""Bytes, or a size such as "512MB"."""


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def name(value: object) -> bytes:
    if not isinstance(value, str):
        advice = "; give several one by one, as in *names" if isinstance(value, list) else ""
        raise ArgumentTypeError(f"a name must be a string, not {type(value).__name__}{advice}")
    return encode(value)


def names(values: Iterable[str]) -> tuple[bytes, ...]:
    return (name(values),) if isinstance(values, str) else tuple(map(name, values))


def in_order(argument: str, values: T) -> T:
    if isinstance(values, set | frozenset):
        raise ArgumentTypeError(f"{argument} cannot be a set, whose order differs between runs")
    return values


def optional_names(values: Iterable[str] | None) -> tuple[bytes, ...] | None:
    return None if values is None else names(values)


def whole(argument: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{argument} must be a whole number, not {value!r}") from None


def real(argument: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise ArgumentTypeError(f"{argument} must be a number, not {value!r}")
    return float(value)


def without_nulls(argument: str, values: Any) -> np.ndarray[Any, Any]:
    """Makes an array, but refuses masked values, since NumPy would expose what lies under them."""
    if has_nulls(values):
        raise ArgumentError(f"{argument} cannot have masked values; fill them first")
    return np.asarray(values)


def has_nulls(values: Any) -> bool:
    return isinstance(values, np.ma.MaskedArray) and bool(np.any(values.mask))


def reals(argument: str, values: Any) -> np.ndarray[Any, Any]:
    try:
        array = without_nulls(argument, values)
        if array.ndim == 1 and array.dtype.kind in "biufO":
            return np.ascontiguousarray(array, np.float64)
    except ArgumentError:
        raise
    except (TypeError, ValueError):
        pass
    raise ArgumentTypeError(f"{argument} must be a list of numbers, not {reprlib.repr(values)}")


def count(argument: str, value: Any) -> int | None:
    """Checks an optional count. The engine takes -1 for None, so the user must not pass -1."""
    if value is None:
        return None
    if whole(argument, value) < 0:
        raise ArgumentError(f"{argument} cannot be negative, but is {value}")
    return whole(argument, value)


def choice(argument: str, value: Any, choices: Mapping[Any, T]) -> T:
    for key, meaning in choices.items():
        if value == key:
            return meaning
    raise ArgumentError(f"{argument} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def size(argument: str, value: Any) -> int | None:
    """Returns the bytes in an optional count, or in a size such as "2GB"."""
    return _native.parse_size(value) if isinstance(value, str) else count(argument, value)


def dtype_name(dtype: Any) -> str:
    """Names a dtype that is given by name, or as NumPy's or torch's."""
    return np.dtype(dtype).name if isinstance(dtype, type) else str(dtype).removeprefix("torch.")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy and torch
        return value.tolist()
    raise ArgumentTypeError(f"{value!r} is not a number, a string or a list of them")


def to_json(value: Any) -> str:
    return json.dumps(value, default=_plain)


def to_raw_json(value: Any) -> bytes:
    """A name that is not UTF-8 goes back to its original bytes."""
    return encode(json.dumps(value, default=_plain, ensure_ascii=False))


def _is_finite(value: Any) -> bool:
    return not isinstance(value, float | np.floating) or bool(np.isfinite(value))


def named_unless_finite(value: Any) -> Any:
    """JSON has no infinity and no NaN, so the engine takes those by name."""
    items = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(items, list | tuple) and not all(map(_is_finite, items)):
        return [named_unless_finite(item) for item in items]
    return value if _is_finite(value) else str(value)
