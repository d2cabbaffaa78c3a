"""The user's values, copied into the engine's batches."""

import dataclasses
import os
import pickle
import sys
from collections.abc import Mapping, Sequence
from itertools import chain
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline import _arguments, _native
from feedline._errors import ArgumentError, ArgumentTypeError

if TYPE_CHECKING:
    from feedline._native import BatchHandle

_WHOLE_COLUMN = -1
_NUMBER_DTYPES = {
    np.dtype(name): name
    for name in (
        *("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
        *("float16", "float32", "float64"),
    )
}

Encoded = tuple[str, Any]
"""A dtype's name, and a buffer that has the value's shape and any strides; or None."""


@dataclasses.dataclass
class Ready:
    """A value that has been encoded already."""

    dtype: str
    data: bytes


def _encode_array(array: Any, dtype: str | None = None) -> Encoded | None:
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    dtype = dtype or _NUMBER_DTYPES.get(array.dtype)
    if dtype is None and array.dtype.name != "bfloat16":
        return None
    return dtype or "bfloat16", array.view(f"u{array.itemsize}")


def _as_array(value: Any) -> Any:
    if hasattr(value, "getbands"):  # A Pillow image is laid out as pil_to_tensor does it.
        return np.atleast_3d(np.asarray(value)).transpose(2, 0, 1)
    if isinstance(value, list | tuple) and value and hasattr(value[0], "getbands"):
        return np.asarray([_as_array(image) for image in value])
    return _arguments.without_nulls("an array", value)


def _encode_tensor(value: Any) -> Encoded | None:
    import torch

    if not isinstance(value, torch.Tensor):
        if not all(
            isinstance(item, torch.Tensor) and item.shape == value[0].shape for item in value
        ):
            return None
        value = torch.stack(value)
    tensor = value.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return _encode_array(tensor.view(torch.int16).numpy(), "bfloat16")
    return _encode_array(tensor.numpy())


def encode_numbers(value: Any) -> Encoded | None:
    """None if the value is not a number or an array of numbers."""
    if hasattr(value[0] if isinstance(value, list | tuple) and value else value, "requires_grad"):
        return _encode_tensor(value)
    try:
        return _encode_array(_as_array(value))
    except ArgumentError:
        raise
    except ValueError:  # The value is a list of uneven lists.
        return None


def _encode_common(value: Any) -> Encoded | None:
    """Encodes the usual results of a row faster than `_encode` does. Returns None for others."""
    kind = type(value)
    if kind is int or kind is float:
        value = np.array(value)
    elif kind is getattr(sys.modules.get("torch"), "Tensor", None):
        try:
            value = value.numpy()
        except (TypeError, RuntimeError):
            return None
    elif kind is not np.ndarray:
        return None
    dtype = _NUMBER_DTYPES.get(value.dtype)
    return (dtype, value) if dtype else None


def _encode(value: Any, as_object: bool) -> Encoded:
    if value is None or value is np.ma.masked:
        return "object", None
    if isinstance(value, Ready):
        return value.dtype, value.data
    if not as_object:
        if isinstance(value, str | os.PathLike):
            return "text", _arguments.encode(os.fspath(value))
        if isinstance(value, bytes | bytearray | memoryview):
            return "bytes", bytes(value)
        if not isinstance(value, Mapping) and (numbers := encode_numbers(value)):
            return numbers
    return "object", pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def _is_pickled(value: Encoded) -> bool:
    return value[0] == "object" and value[1] is not None


def put_value(batch: "BatchHandle", name: str, row: int, value: Any, as_object: bool) -> bool:
    """Returns whether the value had to be pickled."""
    encoded = (not as_object and _encode_common(value)) or _encode(value, as_object)
    _native.fill(batch, _arguments.name(name), row, *encoded)
    return _is_pickled(encoded)


def put_column(batch: "BatchHandle", name: str, values: Any, rows: int, as_object: bool) -> bool:
    """Returns whether the values had to be pickled."""
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise ArgumentTypeError(
            f'column "{name}" needs an array or a list with a value for each row, '
            f"not {type(values).__name__}"
        )
    if _arguments.has_nulls(values):
        values = [None if np.all(getattr(row, "mask", False)) else row for row in values]
    is_list = isinstance(values, list | tuple)
    # Lists of arrays go row by row, because another batch's may be uneven.
    whole = not is_list or not values or isinstance(values[0], int | float | np.number)
    if whole and not as_object and (numbers := encode_numbers(values)):
        _native.fill(batch, _arguments.name(name), _WHOLE_COLUMN, *numbers)
        return False
    if len(values) != rows:
        raise ArgumentError(f'column "{name}": it has {len(values)} values for {rows} rows')
    encoded = [_encode(value, as_object) for value in values]
    pickled = any(map(_is_pickled, encoded))
    if pickled and not as_object:
        encoded = [_encode(value, as_object=True) for value in values]
    for row, value in enumerate(encoded):
        _native.fill(batch, _arguments.name(name), row, *value)
    return pickled


def _kinds(values: Sequence[Any]) -> set[type]:
    return set(map(type, values)) - {NoneType}


def _lengths(values: Sequence[Any]) -> bytes:
    lengths = (-1 if value is None else len(value) for value in values)
    return np.fromiter(lengths, np.int64, len(values)).tobytes()


def put_strings(
    batch: "BatchHandle", name: str, values: Any, rows: int, takes_lists: bool = True
) -> bool:
    """Sets a column of strings, or of lists of strings, in a batch from `create_batch`.

    Returns False, and does nothing, if the values are anything else or are not one for each row.
    """
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "OSTU":
        values = values.tolist()
    if not isinstance(values, list | tuple) or len(values) != rows:
        return False
    items, lengths = values, None
    if takes_lists and _kinds(values) == {list}:
        first = next(chain.from_iterable(filter(None, values)), None)
        if not isinstance(first, str | bytes | None):
            return False
        items, lengths = list(chain.from_iterable(filter(None, values))), _lengths(values)
    kinds = _kinds(items)
    is_text = kinds == {str} or (not kinds and len(items) > 0 and lengths is not None)
    if is_text:
        items = [None if item is None else _arguments.encode(item) for item in items]
    elif kinds != {bytes}:
        return False
    dtype, joined = "text" if is_text else "bytes", b"".join(filter(None, items))
    _native.fill_strings(batch, _arguments.name(name), dtype, joined, _lengths(items), lengths)
    return True


def _with_none_for_missing(values: Any) -> Any:
    """pandas marks missing text with NaN or with NA. Any other value is returned as it is."""
    is_series = isinstance(values, getattr(sys.modules.get("pandas"), "Series", ()))
    if is_series and values.dtype.kind == "O":
        return values.astype(object).where(values.notna(), None).tolist()
    return values


def make_batch(columns: Mapping[str, Any], rows: int) -> "BatchHandle":
    """Copies columns for a dataset. Lists of strings become objects, as a function's results do."""
    batch = _native.create_batch(rows)
    for name, values in columns.items():
        if not put_strings(batch, name, _with_none_for_missing(values), rows, takes_lists=False):
            put_column(batch, name, values, rows, as_object=False)
    return batch
