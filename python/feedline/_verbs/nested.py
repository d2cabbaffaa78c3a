"""Nested values on their way back from a user's function, and on their way to pyarrow."""

import pickle
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline import _native, _values
from feedline._arrays import NOT_NUMBERS

if TYPE_CHECKING:
    from feedline._dataset import Dataset, Field

# The values of fl_item_kind.
_NULL, _NUMBER, _NUMBERS, _LIST = 0, 1, 3, 4

_Item = tuple[int, int, bytes]
"""A kind, a count, and the bytes of any numbers."""


def find_columns(dataset: "Dataset") -> dict[str, "Field"]:
    """The columns whose rows may be nested values."""
    fields = list(dataset.schema.items())
    return dict(fields[column] for column in _native.nested_columns(dataset._handle))


def _as_bytes(numbers: Any, dtype: str, ndim: int) -> bytes:
    given = np.asarray(numbers)
    if given.ndim != ndim or given.dtype.kind not in "biuf":
        raise ValueError
    with np.errstate(all="ignore"):
        converted = np.asarray(numbers, dtype)
    if converted.dtype.kind != "f" and not np.array_equal(converted, given):
        raise ValueError
    return converted.tobytes()


def _list_items(value: Any, dtype: str, depth: int) -> Iterator[_Item]:
    """Raises an error unless the value is `depth` levels of lists of numbers that `dtype` holds."""
    if value is None:
        yield _NULL, 0, b""
    elif depth == 0:
        yield _NUMBER, 1, _as_bytes(value, dtype, 0)
    elif not isinstance(value, list | np.ndarray):
        raise ValueError
    elif depth == 1 and (isinstance(value, np.ndarray) or None not in value):
        yield _NUMBERS, len(value), _as_bytes(value, dtype, 1)
    else:
        yield _LIST, len(value), b""
        for item in value:
            yield from _list_items(item, dtype, depth - 1)


def _keep_ragged(row: list[Any], field: "Field") -> Any:
    rank = len(field.shape)
    if numbers := _values.encode_numbers(row):
        shape = numbers[1].shape
        is_empty = 0 in shape and len(shape) <= rank  # It shows neither its dtype nor its rank.
        return np.empty(shape + (0,) * (rank - len(shape)), field.dtype) if is_empty else row
    try:
        items = tuple(_list_items(row, field.dtype, rank))
    except (ValueError, TypeError, OverflowError):
        return row
    return _values.Ready("nested", _native.encode_nested(field.dtype, items))


def keep_row(row: Any, field: "Field") -> Any:
    """Prepares a result that replaces a nested column, so that it comes back as it was given.

    Otherwise lists of differing lengths would be pickled beside the column's arrays, and a map of
    numbers would be taken for an array.
    """
    if type(row) is not list or not row:
        return row
    if field.dtype not in NOT_NUMBERS:
        return _keep_ragged(row, field)
    if isinstance(row[0], list | tuple):
        return _values.Ready("object", pickle.dumps(row, pickle.HIGHEST_PROTOCOL))
    return row


def keep_column(rows: Any, field: "Field") -> Any:
    is_list = isinstance(rows, list) or (isinstance(rows, np.ndarray) and rows.dtype == object)
    return [keep_row(row, field) for row in rows] if is_list else rows


def find_arrow_type(values: list[Any]) -> Any:
    """Infers a type as pyarrow does, except that a list of pairs is a map."""
    import pyarrow as pa

    present = [value for value in values if value is not None]
    if present and all(isinstance(value, Mapping) for value in present):
        names = dict.fromkeys(name for value in present for name in value)
        return pa.struct({n: find_arrow_type([value.get(n) for value in present]) for n in names})
    if present and all(isinstance(value, list) for value in present):
        items = [item for value in present for item in value]
        if items and all(isinstance(item, tuple) and len(item) == 2 for item in items):
            return pa.map_(*(find_arrow_type(list(side)) for side in zip(*items, strict=True)))
        return pa.list_(find_arrow_type(items))
    if any(type(value) is int and value >= 2**63 for value in present):
        return pa.uint64()
    return pa.infer_type(present) if present else pa.null()
