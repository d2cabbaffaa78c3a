"""The arrays and tables that the engine reads in place, and how they are pickled."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from feedline import _arguments
from feedline._errors import ArgumentTypeError
from feedline._mapped import Array, find_in_file, map_again


def as_numbers(name: str, values: Any) -> tuple[str, Array] | None:
    """Returns a dtype's name and a view for the buffer protocol, or None for a list or for text."""
    if hasattr(values, "requires_grad"):
        import torch

        if not values.is_cpu:
            raise ArgumentTypeError(f'column "{name}" is on {values.device}; it must be on the CPU')
        if values.dtype == torch.bfloat16:
            return "bfloat16", values.detach().view(torch.int16).numpy()
        values = values.detach().numpy()
    if isinstance(values, np.ma.MaskedArray):
        raise ArgumentTypeError(f'column "{name}" is masked; fill it, or use from_arrow for nulls')
    if isinstance(values, list | tuple):
        return None
    array = np.asanyarray(values)
    if array.dtype.name == "bfloat16":
        return "bfloat16", array.view(np.int16)
    if array.dtype.kind in "Mm" and array.dtype.isnative:
        return array.dtype.name, array.view(np.int64)
    if array.dtype.kind in "OUST" and array.ndim > 0:
        return None
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8 or not array.dtype.isnative:
        raise ArgumentTypeError(
            f'column "{name}" must be an array of numbers in this machine\'s byte order, or of '
            f"text, not {array.dtype if array.ndim else type(values).__name__}"
        )
    return array.dtype.name, array


class BorrowedArrays:
    """A view of a mapped file is pickled as its file's name, and any other array by value."""

    def __init__(self, columns: Mapping[str, tuple[str, Array]]) -> None:
        self._columns = dict(columns)

    def for_engine(self) -> tuple[tuple[bytes, str, Array], ...]:
        return tuple((_arguments.name(name), *column) for name, column in self._columns.items())

    def __getstate__(self) -> dict[str, Any]:
        state = {}
        for name, (dtype, array) in self._columns.items():
            place = find_in_file(array)
            state[name] = (
                dtype,
                (*place, array.dtype, array.shape, array.strides) if place else array,
            )
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._columns = {}
        for name, (dtype, array) in state.items():
            if isinstance(array, tuple):
                array = map_again(*array)
            self._columns[name] = dtype, array


class BorrowedTable:
    """A table of Hugging Face's `datasets`, whose mapped parts pickle as their files' names."""

    def __init__(self, table: Any) -> None:
        self._table = table

    def for_engine(self) -> Callable[[], object]:
        """A function that exports the table as an Arrow stream."""
        if not hasattr(self._table.table, "__arrow_c_stream__"):
            raise ArgumentTypeError("from_huggingface needs pyarrow 14 or later")
        return self._table.table.__arrow_c_stream__  # type: ignore[no-any-return]


Borrowed = BorrowedArrays | BorrowedTable
