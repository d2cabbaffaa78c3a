"""Applies a preprocessor to one batch of the user's own values, for `transform_batch`."""

from collections.abc import Mapping
from itertools import chain
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline import _arguments, _native, _values
from feedline._arrays import wrap_columns
from feedline._errors import ArgumentError, ArgumentTypeError

if TYPE_CHECKING:
    from feedline._native import BatchHandle, PreprocessorHandle


def _count_rows(name: str, values: Any) -> int:
    try:
        if not isinstance(values, str | bytes):
            return len(values)
    except TypeError:
        pass
    raise ArgumentTypeError(
        f'column "{name}" needs a list or an array with a value for each row, even for one row'
    )


def _is_missing(value: Any) -> bool:
    return type(value).__name__ == "NAType" or (isinstance(value, float) and value != value)


def _as_list(row: Any) -> Any:
    """Leaves arrays of numbers, and single values, as they are."""
    if isinstance(row, np.ndarray) and row.dtype.kind in "OSTU":
        return row.tolist()
    return list(row) if isinstance(row, tuple) else None if _is_missing(row) else row


def _mend_lists(rows: list[Any]) -> list[Any]:
    """Rewrites lists of numbers that no array could hold.

    Among floats, a null becomes NaN. Whole numbers with nulls among them, or beyond int64, become
    their digits, which an encoder takes for the same categories.
    """
    if not set(map(type, rows)) <= {list, NoneType}:
        return rows
    items = list(chain.from_iterable(filter(None, rows)))
    kinds = set(map(type, items))
    if kinds in ({float, NoneType}, {float, int, NoneType}):
        return [row and np.array(row, np.float64) for row in rows]
    if kinds == {int, NoneType} or (kinds == {int} and max(map(abs, items)) >= 2**63):
        return [row and [None if item is None else str(item) for item in row] for row in rows]
    return rows


def _has_only_null_lists(values: Any) -> bool:
    """Whether this is an Arrow column that only its type shows to hold lists."""
    is_list = str(getattr(values, "type", "")).startswith(("list<", "large_list<"))
    return is_list and 0 < len(values) == values.null_count


def _put_unusual(batch: "BatchHandle", name: str, values: Any, rows: int) -> None:
    if _count_rows(name, values) != rows:
        raise ArgumentError(f'column "{name}": it has {len(values)} values for {rows} rows')
    if _has_only_null_lists(values):
        lengths = np.full(rows, -1, np.int64).tobytes()
        _native.fill_strings(batch, _arguments.name(name), "text", b"", b"", lengths)
        return
    if hasattr(values, "to_pylist"):
        values = values.to_pylist()
    elif hasattr(values, "to_list"):  # to_numpy would make floats of whole numbers with nulls
        values = values.to_list()
    elif isinstance(values, np.ma.MaskedArray) or (
        isinstance(values, np.ndarray) and values.dtype.kind in "STU"
    ):
        values = values.tolist()
    if isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object):
        listed = _mend_lists(list(map(_as_list, values)))
        if _values.put_strings(batch, name, listed, rows):
            return
        for row, value in enumerate(listed):
            _values.put_value(batch, name, row, value, False)
        if rows > 0:
            return
    _values.put_column(batch, name, values, rows, as_object=False)


def transform(
    handle: "PreprocessorHandle", columns: list[str], request: Mapping[str, Any]
) -> dict[str, Any]:
    """`columns` are those that the preprocessor reads. Other columns pass through as they are."""
    if type(request) is not dict:
        names = getattr(request, "column_names", None) or getattr(request, "columns", None)
        if names is None and not isinstance(request, Mapping):
            raise ArgumentTypeError(f"a batch is a dict of columns, not a {type(request).__name__}")
        request = {name: request[name] for name in (request if names is None else names)}
    first = next((name for name in columns if name in request), None)
    if first is None and columns:
        raise ArgumentError(
            f"the batch has none of the columns to transform, such as {columns[0]!r}"
        )
    rows = 0 if first is None else _count_rows(first, request[first])
    batch = _native.create_batch(rows)
    for name in _native.fill_request(batch, columns, request):
        _put_unusual(batch, name, request[name], rows)
    results = wrap_columns(_native.apply(handle, batch))
    others = request.keys() - columns
    return (
        {name: request[name] for name in request if name in others} | results if others else results
    )
