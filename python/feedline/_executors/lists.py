"""Results that have a list of numbers for each row, such as token ids.

They cross into the engine a column at a time, because a call for each row would cost more than a
fast tokeniser does.
"""

from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline import _arguments, _native

if TYPE_CHECKING:
    from feedline._native import BatchHandle


class Lists:
    """Row n is `items[offsets[n] : offsets[n + 1]]`."""

    def __init__(self, items: Any, offsets: Any) -> None:
        self.items = np.ascontiguousarray(items)
        self.offsets = np.ascontiguousarray(offsets, np.int64)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Any]:
        return (self.items[start:end] for start, end in pairwise(self.offsets))

    def put(self, batch: "BatchHandle", name: str) -> None:
        dtype = self.items.dtype.name
        _native.fill_lists(batch, _arguments.name(name), dtype, self.items, self.offsets)


def _join_arrays(rows: list[Any]) -> Lists | None:
    if set(map(type, rows)) != {np.ndarray}:
        return None
    (dtype, ndim), *others = set(map(attrgetter("dtype", "ndim"), rows))
    if others or ndim != 1 or dtype.kind not in "iu" or not dtype.isnative:
        return None
    return Lists(np.concatenate(rows), np.cumsum([0, *map(len, rows)]))


def gather(values: Any) -> Lists | None:
    """Gives None unless every row is a list or a flat array of integers."""
    if isinstance(values, Lists):
        return values
    if type(values) is np.ndarray and values.dtype == object and values.ndim == 1:
        values = values.tolist()  # A tokeniser gives uneven rows so, with return_tensors="np".
    if type(values) is not list or not values:
        return None
    if flat := _native.flatten_lists(values):
        return Lists(*(np.frombuffer(part, np.int64) for part in flat))
    return _join_arrays(values)
