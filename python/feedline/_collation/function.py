"""The user's `collate_fn`, and the last touches to what it returns."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline import _arrays
from feedline._collation import results
from feedline._functions import Call, Map

if TYPE_CHECKING:
    from feedline._frameworks.transfers import Transfers

_ADVICE_ON_ROWS = (
    "A collate_fn gets a dict of columns, not a list of rows. To call a function f that needs "
    "rows, pass collate_fn=lambda batch: f([dict(zip(batch, row)) for row in zip(*batch.values())])"
)


def _expected_rows(error: Exception) -> bool:
    """Whether a function seems to have indexed the batch by number, or taken its names for rows."""
    if isinstance(error, KeyError):
        return error.args == (0,)
    return str(error).startswith(("string indices must be", "'str' object has no attribute"))


class CollateFn(Map):
    def __init__(self, function: Callable[..., Any], wrap: _arrays.Wrapper) -> None:
        super().__init__(function, per_batch=True, verb="collate_fn")
        self._wrap = wrap

    def run(self, call: Call) -> None:
        batch = call.inputs(self._wrap)
        call.begin(-1, call.key)
        try:
            result = self.call_function(call, batch, call.key)
        except (KeyError, TypeError, AttributeError) as error:
            if _expected_rows(error):
                error.add_note(_ADVICE_ON_ROWS)
            raise
        call.put_result(result)


def wrap_arrays(result: Any, wrap: _arrays.Wrapper) -> Any:
    """Turns the NumPy arrays of numbers in a result into a framework's."""

    def convert(leaf: Any) -> Any:
        if type(leaf) is not np.ndarray or leaf.dtype.kind in "OSUMm" or leaf.dtype.names:
            return leaf
        native = np.ascontiguousarray(leaf, leaf.dtype.newbyteorder("="))
        return wrap(leaf.dtype.name, native, leaf.shape)

    return results.map_leaves(convert, result)


def transfer_tensors(result: Any, transfers: "Transfers") -> Any:
    """Pins the tensors in a result, and uploads them if there is a device."""
    tensors: list[Any] = []

    def note(leaf: Any) -> Any:
        if transfers.can_place(leaf):
            tensors.append(leaf)
        return leaf

    results.map_leaves(note, result)
    placed = dict(zip(map(id, tensors), transfers.place_tensors(tensors), strict=True))
    return results.map_leaves(lambda leaf: placed.get(id(leaf), leaf), result)
