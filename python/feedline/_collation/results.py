"""Carries what a `collate_fn` returns to the trainer.

In the trainer's own process the engine keeps the object itself. From a worker it travels as a
pickle, with each large array beside the pickle, so that unpickling copies none of them.
"""

import copy
import dataclasses
import pickle
from collections.abc import Callable, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from feedline import _native

if TYPE_CHECKING:
    from feedline._native import BatchHandle, Columns


def send(output: "BatchHandle", value: Any) -> None:
    if not _native.keep_result(output, value):
        # Only workers need cloudpickle, which is slow to import.
        from feedline._collation import pickling

        for index, part in enumerate(pickling.to_parts(value)):
            _native.fill(output, b"%d" % index, 0, "uint8", part)


def receive(taken: "Columns | tuple[Any]") -> Any:
    if isinstance(taken, tuple):
        return taken[0]
    first, *large = (memory for _, _, ((memory, _),) in taken)
    return pickle.loads(first, buffers=large)


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Copies a nest of mappings, lists, tuples and dataclasses, and changes all else in it."""
    if isinstance(value, Mapping):
        changed = {key: map_leaves(change, item) for key, item in value.items()}
        if not isinstance(value, MutableMapping):
            return changed
        mapping = copy.copy(value)  # This keeps the type, such as that of a tokenizer's result.
        mapping.update(changed)
        return mapping
    if type(value) in (list, tuple):
        return type(value)(map_leaves(change, item) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map_leaves(change, item) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        record = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(record, field.name, map_leaves(change, getattr(value, field.name)))
        return record
    return change(value)
