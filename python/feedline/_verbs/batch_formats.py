"""`map_batches` for functions that take or return tables of pandas or pyarrow."""

import contextlib
import math
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline import _arguments
from feedline._arrays import NOT_NUMBERS, is_instance, require, value_at
from feedline._errors import ArgumentError, ArgumentTypeError
from feedline._executors.lists import Lists
from feedline._functions import Call, Map
from feedline._verbs import nested

if TYPE_CHECKING:
    from feedline._dataset import Field

Fields = Mapping[str, "Field"]

# ---- From the engine's columns


def _holds_single_numbers(field: "Field") -> bool:
    return field.dtype not in NOT_NUMBERS and not field.shape


def _to_series(values: Any, field: "Field") -> Any:
    import pandas as pd

    if not _holds_single_numbers(field):
        return np.fromiter(values, object, len(values))
    if not isinstance(values, list):
        return values
    # The column has nulls, so it needs one of pandas's nullable types.
    nullable = pd.array(np.empty(0, field.dtype)).dtype
    return pd.array([value_at(values, row) for row in range(len(values))], nullable)


def _to_frame(columns: dict[str, Any], fields: Fields) -> Any:
    import pandas as pd

    series = {name: _to_series(values, fields[name]) for name, values in columns.items()}
    return pd.DataFrame(series, copy=False)


def _nest(row: Any) -> Any:
    """pyarrow takes an array of several dimensions only as lists of arrays."""
    return [_nest(part) for part in row] if getattr(row, "ndim", 0) > 1 else row


def _to_arrow_array(values: Any, field: "Field") -> Any:
    import pyarrow as pa

    if field.dtype == "object":
        with contextlib.suppress(pa.ArrowException):  # It may hold maps.
            return pa.array(values)
    if field.dtype in ("object", "nested"):
        return pa.array(values, nested.find_arrow_type(values))
    if not isinstance(values, list):
        if values.ndim == 1:
            return pa.array(values)
        flat = pa.array(values.reshape(-1))
        rows = pa.FixedSizeListArray.from_arrays(flat, math.prod(field.shape))  # type: ignore[arg-type]
        if values.ndim == 2:
            return rows
        return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(flat.type, field.shape), rows)
    strings = {"text": pa.string(), "bytes": pa.large_binary()}
    kind = strings.get(field.dtype) or pa.from_numpy_dtype(np.dtype(field.dtype))
    for _ in field.shape:
        kind = pa.list_(kind)
    return pa.array([_nest(value_at(values, row)) for row in range(len(values))], kind)


def _to_table(columns: dict[str, Any], fields: Fields) -> Any:
    import pyarrow as pa

    arrays = {}
    for name, values in columns.items():
        try:
            arrays[name] = _to_arrow_array(values, fields[name])
        except pa.ArrowException as error:
            raise ArgumentTypeError(
                f'pyarrow cannot hold column "{name}", so leave it out of columns=: {error}'
            ) from None
    return pa.table(arrays)


# ---- To the engine's columns. A time becomes an integer, as it does when it is read from a file.


def _with_nulls(numbers: Any, nulls: Any) -> Any:
    if not nulls.any():
        return numbers
    if numbers.dtype.kind == "f":
        return np.where(nulls, np.nan, numbers)
    return np.ma.masked_array(numbers, nulls)


def _from_series(series: Any) -> Any:
    import pandas as pd

    index = series.index
    if index.name is None and index.dtype.kind == "i" and not index.is_monotonic_increasing:
        raise ArgumentError(
            "it returned the rows in another order, but results are merged into the rows by "
            "position; end with .sort_index()"
        )
    if isinstance(series.dtype, pd.ArrowDtype):
        return _from_arrow_array(series.array.__arrow_array__())
    nulls = series.isna().to_numpy()
    if isinstance(series.dtype, pd.CategoricalDtype) and len(series.cat.categories) > 0:
        codes = series.cat.codes.to_numpy()
        series = pd.Series(series.cat.categories[np.maximum(codes, 0)])
    if series.dtype.kind in "mM":
        return _with_nulls(series.array.asi8, nulls)
    if series.dtype.kind in "biuf":
        dtype = getattr(series.dtype, "numpy_dtype", series.dtype)
        return _with_nulls(series.to_numpy(dtype, na_value=dtype.type(0)), nulls)
    return [None if is_null else value for value, is_null in zip(series, nulls, strict=True)]


def _from_arrow_lists(array: Any) -> Any:
    """Gives a row of numbers as an array, provided that the row is rectangular."""
    items = _from_arrow_array(array.flatten())
    lengths = array.value_lengths().to_pylist()
    rows, start = [], 0
    for length in lengths:
        row = None if length is None else items[start : start + length]
        if isinstance(row, np.ma.MaskedArray) and row.mask.any():
            row = row.tolist()
        rows.append(row)
        start += length or 0
    return rows


def _from_arrow_array(array: Any) -> Any:
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _from_arrow_array(array.dictionary_decode())
    if isinstance(kind, pa.FixedShapeTensorType) and not array.null_count:
        return array.to_numpy_ndarray()
    if pa.types.is_fixed_size_list(kind):
        return _from_arrow_array(array.cast(pa.list_(kind.value_type)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _from_arrow_lists(array)
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return _from_arrow_array(array.view(f"int{kind.bit_width}"))
    if pa.types.is_floating(kind):
        return array.to_numpy(zero_copy_only=False)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        filled = array.fill_null(pa.scalar(0).cast(kind)) if array.null_count else array
        nulls = array.is_null().to_numpy(zero_copy_only=False)
        return _with_nulls(filled.to_numpy(zero_copy_only=False), nulls)
    return array.to_pylist()


def _has_lists_of_numbers(values: Any) -> bool:
    if not is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return False
    types, kind = sys.modules["pyarrow"].types, values.type
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    if not is_list:
        return False
    return bool(types.is_integer(kind.value_type) or types.is_floating(kind.value_type))


def _from_lists_of_numbers(array: Any) -> Any:
    if hasattr(array, "chunks"):
        array = array.combine_chunks()
    items = array.flatten()
    if array.null_count or items.null_count or not hasattr(array, "offsets"):
        return _from_arrow_array(array)
    offsets = array.offsets.to_numpy()
    return Lists(items.to_numpy(), offsets - offsets[0])


def _from_column(values: Any) -> Any:
    if _has_lists_of_numbers(values):
        return _from_lists_of_numbers(values)
    if is_instance(values, "pandas", "Series"):
        return _from_series(values)
    if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow_array(values)
    return values


def _from_table(result: Any, rows: int) -> dict[str, Any]:
    if is_instance(result, "pandas", "DataFrame"):
        columns = list(result.items())
    elif is_instance(result, "pyarrow", "Table", "RecordBatch"):
        columns = list(zip(result.schema.names, result.columns, strict=True))
    elif isinstance(result, Mapping):
        return {name: _from_column(values) for name, values in result.items()}
    else:
        raise ArgumentTypeError(
            f"it must return a dict, a DataFrame or a pyarrow Table, not {type(result).__name__}"
        )
    if len(result) != rows:
        raise ArgumentError(
            f"it returned {len(result)} rows for {rows}; to change the number of rows, use "
            "filter or flat_map"
        )
    if len(dict(columns)) < len(columns):
        raise ArgumentError("it returned two columns with the same name")
    return {name: _from_column(values) for name, values in columns}


_TO_FORMAT: dict[str, Callable[[dict[str, Any], Fields], Any] | None] = {
    "numpy": None,
    "pandas": _to_frame,
    "pyarrow": _to_table,
}


class MapBatches(Map):
    def __init__(self, function: Callable[..., Any], batch_format: str, fields: Fields) -> None:
        super().__init__(function, per_batch=True)
        self.to_format = _arguments.choice("batch_format", batch_format, _TO_FORMAT)
        self.fields = dict(fields)
        if self.to_format:
            require(batch_format, f'batch_format="{batch_format}"')

    def apply(self, call: Call, values: dict[str, Any], key: int) -> Mapping[str, Any]:
        batch = self.to_format(values, self.fields) if self.to_format else values
        result = self.call_function(call, batch, key)
        if isinstance(result, Mapping) and not self.to_format:
            return {
                name: _from_lists_of_numbers(values) if _has_lists_of_numbers(values) else values
                for name, values in result.items()
            }
        return _from_table(result, len(call.rows))
