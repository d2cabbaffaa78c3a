"""The engine's columns as arrays, without a copy."""

import importlib
import pickle
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline._errors import DataError, MissingPackageError

if TYPE_CHECKING:
    from feedline._native import Columns

Wrapper = Callable[[str, Any, tuple[int, ...]], Any]
"""Makes an array from a dtype's name, memory and a shape."""


NOT_NUMBERS = frozenset(["text", "bytes", "object", "nested"])


def require(package: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise MissingPackageError(f"{purpose} needs {package}: pip install {package}") from error


def is_instance(value: Any, module: str, *classes: str) -> bool:
    """Nothing is imported, since a module that the program has not imported has no instances."""
    imported = sys.modules.get(module)
    return any(isinstance(value, getattr(imported, name, ())) for name in classes)


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    if dtype != "bfloat16":
        return np.dtype(dtype)
    extras = require("ml_dtypes", 'NumPy has no bfloat16, so without to="torch" that type')
    result: np.dtype[Any] = np.dtype(extras.bfloat16)
    return result


def as_numpy(dtype: str, memory: Any, shape: tuple[int, ...]) -> Any:
    return np.ndarray(shape, numpy_dtype(dtype), memory)


def is_array(row: Any) -> bool:
    """Whether the engine gave a row as (memory, shape, ...), not as a null or a nested value."""
    return type(row) is tuple and len(row) > 1


def _wrap_row(dtype: str, wrap: Wrapper, row: Any) -> Any:
    if isinstance(row, bytes):  # This package has pickled one of the user's own values.
        return pickle.loads(row)
    if not is_array(row):
        return row and row[0]
    memory, shape, *nulls = row
    array = wrap(dtype, memory, shape)
    return np.ma.masked_array(array, np.frombuffer(nulls[0], bool).copy()) if nulls else array


def _wrap_column(dtype: str, values: Any, wrap: Wrapper) -> Any:
    if not isinstance(values, list):
        return wrap(dtype, *values)
    if dtype in ("text", "bytes"):
        return values
    return [_wrap_row(dtype, wrap, row) for row in values]


def wrap_columns(columns: "Columns", wrap: Wrapper = as_numpy) -> dict[str, Any]:
    batch = {}
    for name, dtype, values in columns:
        try:
            batch[name] = _wrap_column(dtype, values, wrap)
        except DataError as error:
            raise DataError(f'column "{name}": {error}') from None
    return batch


def value_at(values: Any, slot: int) -> Any:
    """A single number is a NumPy scalar, even if a null beside it has made its column a list."""
    value = values[slot]
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value
