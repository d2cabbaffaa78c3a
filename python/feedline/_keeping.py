"""Rows that are kept in the cache folder: `cache(key=)` and `materialize()`."""

import hashlib
import pickle
import sys
from collections.abc import Iterable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline import _arguments, _native
from feedline._errors import ArgumentError, ArgumentTypeError
from feedline._executors import workers as _workers
from feedline._functions import Callback, SequenceReader
from feedline._monitor import Monitor

if TYPE_CHECKING:
    from feedline._dataset import Dataset


class _ValuePickler(pickle.Pickler):
    """Writes the same bytes for equal data in every process."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return sorted(map(_digest, value))
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(value, torch.Tensor):
            return None
        # A tensor's own pickle holds its address.
        data = value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
        return str(value.dtype), tuple(value.shape), data


def _digest(value: Any) -> bytes:
    digest = hashlib.sha256()
    pickler = _ValuePickler(SimpleNamespace(write=digest.update), protocol=5)
    pickler.fast = True  # Otherwise the bytes would say which equal values are one object.
    pickler.dump(value)
    return digest.digest()


def hash_sequences(callbacks: Iterable[Callback]) -> bytes:
    """Hashes the data that `from_sequence` was given. An object of any other class is code, which
    the key stands for."""
    digests = b""
    for callback in callbacks:
        if not isinstance(callback, SequenceReader):
            continue
        is_data = isinstance(callback.sequence, list | tuple | range | np.ndarray)
        try:
            digests += _digest((callback.columns, callback.sequence if is_data else None))
        except (pickle.PickleError, TypeError, AttributeError, ValueError) as error:
            raise ArgumentError(
                f"a key needs every value of {callback.name} to be hashed, but they cannot be "
                f"pickled ({error}); call cache() or materialize() without a key"
            ) from error
    return digests


def check_key(key: Any) -> bytes | None:
    if key is not None and not isinstance(key, str):
        raise ArgumentTypeError(f'key must be text such as "v1", not {type(key).__name__}')
    return None if key is None else _arguments.name(key)


def warn_of_freezing(dataset: "Dataset", verb: str, monitor: Monitor) -> None:
    for callback in dataset._callbacks().values():
        if callback.takes_rng:
            monitor.warn(
                f"{verb} freezes the random numbers of {callback.name}; put it after {verb}"
            )


def _add_step(dataset: "Dataset", key: Any, materializes: bool, monitor: Monitor) -> "Dataset":
    name = check_key(key)
    contents = b"" if name is None else hash_sequences(dataset._callbacks().values())
    return dataset._derive(_native.keep(dataset._handle, name, contents, materializes, monitor))


def cache(dataset: "Dataset", key: str, monitor: Monitor) -> "Dataset":
    # Such a function's results depend on the batch, so a loader's own batches cannot make them.
    if any(each.per_batch and each.takes_rng for each in dataset._callbacks().values()):
        return materialize(dataset, key, 0, monitor)
    return _add_step(dataset, key, False, monitor)


def materialize(dataset: "Dataset", key: str | None, workers: Any, monitor: Monitor) -> "Dataset":
    kept = _add_step(dataset, key, True, monitor)
    handle = _workers.create(workers, dataset._derive(_native.kept_input(kept._handle)))
    try:
        _native.fill_kept(kept._handle, handle, monitor)
    finally:
        if handle is not None:
            _native.stop_workers(handle)
    return kept
