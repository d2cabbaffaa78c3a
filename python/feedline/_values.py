"""The user's values, copied into the engine's batches."""

import os
import pickle
from collections.abc import Mapping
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

Encoded = tuple[str, tuple[int, ...], Any]
"""A dtype's name, a shape and the bytes."""


def _pillow_pixels(image: Any) -> Any:
    if image.mode not in ("L", "RGB", "RGBA", "I", "F", "I;16"):
        image = image.convert("RGB")
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def _encode_array(array: Any, dtype: str | None = None) -> Encoded | None:
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    dtype = dtype or _NUMBER_DTYPES.get(array.dtype)
    if dtype is None and array.dtype.name != "bfloat16":
        return None
    return dtype or "bfloat16", array.shape, np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _encode_numbers(value: Any) -> Encoded | None:
    """None if the value is not a number or an array of numbers."""
    if hasattr(value, "detach"):  # a torch tensor
        import torch

        tensor = value.detach().cpu()
        if tensor.dtype == torch.bfloat16:
            return _encode_array(tensor.view(torch.int16).numpy(), "bfloat16")
        return _encode_array(tensor.numpy())
    if hasattr(value, "getbands"):
        return _encode_array(_pillow_pixels(value))
    if isinstance(value, list | tuple) and not value:
        return _encode_array(np.empty(0, np.int64))  # it must not turn a column of ids into floats
    try:
        return _encode_array(np.asarray(value))
    except ValueError:  # a list of uneven lists
        return None


def _encode(value: Any, as_object: bool) -> Encoded:
    if value is None:
        return "object", (), None
    if not as_object:
        if isinstance(value, str | os.PathLike):
            return "text", (), _arguments.encode(os.fspath(value))
        if isinstance(value, bytes | bytearray | memoryview):
            return "bytes", (), bytes(value)
        if not isinstance(value, Mapping) and (numbers := _encode_numbers(value)):
            return numbers
    return "object", (), pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def put_value(batch: "BatchHandle", name: str, row: int, value: Any, as_object: bool) -> None:
    _native.fill(batch, _arguments.name(name), row, *_encode(value, as_object))


def put_column(batch: "BatchHandle", name: str, values: Any, rows: int, as_object: bool) -> None:
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise ArgumentTypeError(
            f'column "{name}" needs an array or a list with a value for each row, '
            f"not {type(values).__name__}"
        )
    is_list = isinstance(values, list | tuple)
    # Lists of arrays go row by row, because another batch's may be uneven.
    whole = not is_list or not values or isinstance(values[0], int | float | np.number)
    if whole and not as_object and (numbers := _encode_numbers(values)):
        _native.fill(batch, _arguments.name(name), _WHOLE_COLUMN, *numbers)
        return
    if len(values) != rows:
        raise ArgumentError(f'column "{name}": it has {len(values)} values for {rows} rows')
    for row, value in enumerate(values):
        put_value(batch, name, row, value, as_object)
