"""Collators, which make whole arrays from rows of uneven shape."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Literal

from feedline import _arguments, _native
from feedline._errors import ArgumentTypeError


class Collator:
    def __init__(self, name: str, **arguments: Any) -> None:
        self._name, self._arguments = name, arguments
        _native.check_collator(name, _arguments.to_json(arguments))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments.items())
        return f"{self._name}({arguments})"


def _number(name: str, value: Any) -> int | float | str:
    """JSON has no infinity and no NaN, so the engine takes those by name."""
    if isinstance(value, Integral):
        return int(value)
    real = _arguments.real(name, value)
    return real if math.isfinite(real) else str(real)


class Padded(Collator):
    """Rows of uneven shape become one array, as large as the batch's largest row.

    Args:
        value: What fills the room that a row leaves.
        multiple: Each padded length is rounded up to a multiple of this.
        side: Where the padding goes. "left" puts it before the values, along every padded axis.
        mask: Names a new boolean column that is true on real values. It has the padded axes, so it
            is (B, H, W) for images and (B, N) for boxes.
        axes: The axes of a row to pad. By default they are an image's height and width, or else
            those that are None in the dataset's schema.
    """

    def __init__(
        self,
        value: float = 0,
        *,
        multiple: int = 1,
        side: Literal["right", "left"] = "right",
        mask: str | None = None,
        axes: int | Sequence[int] | None = None,
    ) -> None:
        number = _number("value", value)
        super().__init__("Padded", value=number, multiple=multiple, side=side, mask=mask, axes=axes)


class Jagged(Collator):
    """Rows of uneven length are joined along their first axis.

    A new int64 column, NAME.offsets, has one more entry than the batch has rows. Row n is
    `values[offsets[n]:offsets[n + 1]]`.

    Args:
        pad: With this value, the rows' other uneven axes are padded at their ends. Instance masks
            of (N, H, W) then become one array of (sum of N, H, W).
        multiple: Each padded length is rounded up to a multiple of this.
    """

    def __init__(self, *, pad: float | None = None, multiple: int = 1) -> None:
        value = None if pad is None else _number("pad", pad)
        super().__init__("Jagged", pad=value, multiple=multiple)


def for_engine(collate: Any) -> tuple[bytes, ...]:
    """Three strings for each column: its name, its collator's name, and the arguments."""
    if not isinstance(collate, Mapping):
        advice = "; pass a function as collate_fn" if callable(collate) else ""
        raise ArgumentTypeError(
            f'collate must be a dict such as {{"tokens": Padded()}}, not {collate!r}{advice}'
        )
    strings: list[str] = []
    for column, collator in collate.items():
        if not isinstance(collator, Collator):
            raise ArgumentTypeError(
                f"collate needs Padded() or Jagged() for column {column!r}, not {collator!r}"
            )
        strings += [column, collator._name, _arguments.to_json(collator._arguments)]
    return _arguments.names(strings)
