"""Where datasets come from."""

import os
import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from feedline import _arguments, _callbacks, _native
from feedline._dataset import Dataset, add_callback
from feedline._errors import ArgumentTypeError, FeedlineWarning

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]


def _encode_paths(paths: Paths) -> tuple[bytes, ...]:
    return tuple(map(os.fsencode, [paths] if isinstance(paths, str | bytes | PathLike) else paths))


def read_images(paths: Paths, *, classes: Sequence[str] | None = None) -> Dataset:
    """Lists folders, files and glob patterns, with the classes and order of ImageFolder.

    The columns are `image` (encoded bytes), `label` (int64; absent in a flat folder) and `path`.
    Pass `classes=train.classes` for a validation set.
    """
    if isinstance(classes, Mapping | set | frozenset):
        raise ArgumentTypeError("classes must be a list of names, in the order of their labels")
    notes: list[str] = []
    handle = _native.read_images(_encode_paths(paths), _arguments.optional_names(classes), notes)
    for note in notes:
        warnings.warn(note, FeedlineWarning, stacklevel=2)
    return Dataset._wrap(handle, {})


def from_sequence(
    rows: Any,
    *,
    columns: Sequence[str] | None = None,
    concurrency: int = 1,
    uneven: Sequence[str] = (),
) -> Dataset:
    """Reads anything with `len` and indexing, such as a list or a map-style torch Dataset.

    A row is a dict, or a tuple whose items `columns` names. The rest is as for `Dataset.map`.
    """
    if not (hasattr(rows, "__len__") and hasattr(rows, "__getitem__")):
        raise ArgumentTypeError(f"a {type(rows).__name__} has no len() or cannot be indexed")
    reader = _callbacks.SequenceReader(rows, columns)
    return add_callback(len(rows), reader, None, concurrency, uneven)


def concat(datasets: Sequence[Dataset]) -> Dataset:
    """One after the other, with the columns that all have. Their classes must agree."""
    parts = [] if isinstance(datasets, Dataset) else list(datasets)
    if isinstance(datasets, Dataset) or not all(isinstance(part, Dataset) for part in parts):
        raise ArgumentTypeError("concat needs a list of Feedline datasets")
    callbacks = {token: callback for part in parts for token, callback in part._callbacks.items()}
    return Dataset._wrap(_native.concat(*(part._handle for part in parts)), callbacks)
