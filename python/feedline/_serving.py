"""One batch through a preprocessor."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline import _native, _values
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


def _put_unusual(batch: "BatchHandle", name: str, values: Any, rows: int) -> None:
    if _count_rows(name, values) != rows:
        raise ArgumentError(f'column "{name}": it has {len(values)} values for {rows} rows')
    if hasattr(values, "to_pylist"):
        values = values.to_pylist()
    elif hasattr(values, "to_list"):  # to_numpy would make floats of whole numbers with nulls
        values = values.to_list()
    elif isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object):
        for row, value in enumerate(values):
            _values.put_value(batch, name, row, None if _is_missing(value) else value, False)
        if rows > 0:
            return
    _values.put_column(batch, name, values, rows, as_object=False)


def transform(
    handle: "PreprocessorHandle", columns: list[str], request: Mapping[str, Any]
) -> dict[str, Any]:
    """`columns` are those that it reads. The request's others pass through as they are."""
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
