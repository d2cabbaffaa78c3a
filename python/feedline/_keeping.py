"""Rows that are kept in the cache folder: `cache(key=)` and `materialize()`."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from feedline import _arguments, _native
from feedline._errors import ArgumentTypeError
from feedline._executors import workers as _workers
from feedline._monitor import Monitor
from feedline._verbs.digests import hash_sequences

if TYPE_CHECKING:
    from feedline._dataset import Dataset
    from feedline._native import WorkersHandle


def name_parts(dataset: "Dataset", key: Any) -> tuple[bytes | None, bytes]:
    """Gives the key, and a hash of the data that only Python can see."""
    if key is None:
        return None, b""
    if not isinstance(key, str):
        raise ArgumentTypeError(f'key must be text such as "v1", not {type(key).__name__}')
    return _arguments.name(key), hash_sequences(dataset._callbacks().values())


@contextlib.contextmanager
def started(workers: Any, dataset: "Dataset") -> Iterator["WorkersHandle | None"]:
    handle = _workers.create(workers, dataset)
    try:
        yield handle
    finally:
        if handle is not None:
            _native.stop_workers(handle)


def warn_of_freezing(dataset: "Dataset", verb: str, monitor: Monitor) -> None:
    for callback in dataset._callbacks().values():
        if callback.takes_rng:
            monitor.warn(
                f"{verb} freezes the random numbers of {callback.name}, so a row will be the same "
                f"in every epoch; if that is not what you want, put it after {verb}"
            )


def _add_step(dataset: "Dataset", key: Any, materializes: bool, monitor: Monitor) -> "Dataset":
    name, contents = name_parts(dataset, key)
    return dataset._derive(_native.keep(dataset._handle, name, contents, materializes, monitor))


def cache(dataset: "Dataset", key: str, monitor: Monitor) -> "Dataset":
    # Such a function's results depend on the batch, so a loader's own batches cannot make them.
    if any(each.per_batch and each.takes_rng for each in dataset._callbacks().values()):
        return materialize(dataset, key, 0, monitor)
    return _add_step(dataset, key, False, monitor)


def materialize(dataset: "Dataset", key: str | None, workers: Any, monitor: Monitor) -> "Dataset":
    kept = _add_step(dataset, key, True, monitor)
    with started(workers, dataset._derive(_native.kept_input(kept._handle))) as handle:
        _native.fill_kept(kept._handle, handle, monitor)
    return kept
