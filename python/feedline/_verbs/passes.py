"""`filter` and `flat_map`. They change the number of rows, so they run once, when called."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline import _arguments, _keeping, _native, _values
from feedline._errors import ArgumentTypeError
from feedline._executors import threads, trials
from feedline._executors import workers as _workers
from feedline._functions import Call, Map
from feedline._monitor import Monitor
from feedline._verbs import nested

if TYPE_CHECKING:
    from feedline._dataset import Dataset

_RESULT = "result"  # FL_CALL_RESULT
_END = object()


class Filter(Map):
    def __init__(self, function: Callable[..., Any], batched: bool) -> None:
        super().__init__(function, per_batch=batched, verb="filter")

    def apply(self, call: Call, values: dict[str, Any], key: int) -> Mapping[str, Any]:
        verdict = self.call_function(call, values, key)
        if self.per_batch:
            return {_RESULT: _as_mask(verdict, len(call.rows))}
        if isinstance(verdict, Mapping) or getattr(verdict, "ndim", 0) > 0:
            raise ArgumentTypeError(f"it must return True or False, not {type(verdict).__name__}")
        return {_RESULT: bool(verdict)}


def _as_mask(verdicts: Any, rows: int) -> Any:
    """A comparison with a null is not true, as in `take`."""
    if isinstance(verdicts, list | tuple):
        verdicts = [False if verdict is None else verdict for verdict in verdicts]
    mask = np.asarray(np.ma.filled(verdicts, False))
    if mask.dtype != bool or mask.shape != (rows,):
        raise ArgumentTypeError(
            f"with batched=True it must return a boolean for each of the {rows} rows, not "
            f"{mask.dtype} of shape {mask.shape}"
        )
    return mask


class FlatMap(Map):
    """Packs the rows that the function gives for one row into a parcel, which is a single value."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, per_batch=False, verb="flat_map")
        self.folder: str | None = None  # Large values go there at once.
        self.makes_samples = False

    def rows_from(self, call: Call, values: dict[str, Any], key: int) -> Iterator[Any]:
        result = self.call_function(call, values, key)
        if isinstance(result, Mapping | str | bytes) or not isinstance(result, Iterable):
            raise ArgumentTypeError(
                f"it must return a list of dicts or yield dicts, not return {type(result).__name__}"
            )
        return iter(result)

    def apply(self, call: Call, values: dict[str, Any], key: int) -> Mapping[str, Any]:
        rows = self.rows_from(call, values, key)
        parcel, batch = _native.create_parcel(self.folder, self.makes_samples)
        while True:
            call.in_user_code = True
            row = next(rows, _END)
            call.in_user_code = False
            if row is _END:
                break
            if not isinstance(row, Mapping):
                raise ArgumentTypeError(f"each new row must be a dict, not {type(row).__name__}")
            for name, value in row.items():
                _values.put_value(batch, name, 0, self.keep_nested(name, value), as_object=False)
            if not _native.end_row(parcel):
                break
        return {_RESULT: _native.finish_parcel(parcel)}


def _call_on_rows(
    dataset: "Dataset", callback: Map, columns: Sequence[str] | None, dtype: str
) -> "Dataset":
    """Gives a dataset whose only column has the callback's results."""
    callback.learning = False
    callback.nested_inputs = nested.find_columns(dataset)
    token = threads.register(callback)
    name, reads = _arguments.name(callback.name), _arguments.optional_names(columns)
    handle = _native.call_on_rows(dataset._handle, token, name, callback.per_batch, dtype, reads)
    callback.note_inputs(dataset.schema, columns)
    return dataset._wrap(handle, {**dataset._links, token: callback})


def filter_rows(
    dataset: "Dataset", callback: Filter, columns: Sequence[str] | None, key: Any, workers: Any
) -> "Dataset":
    verdicts = _call_on_rows(dataset, callback, columns, "bool")
    with Monitor(stacklevel=4) as monitor, _keeping.started(workers, verdicts) as started:
        options = (*_keeping.name_parts(dataset, key), monitor)
        return dataset._derive(_native.filter(dataset._handle, verdicts._handle, options, started))


def flat_map(
    dataset: "Dataset", callback: FlatMap, columns: Sequence[str] | None, key: Any, workers: Any
) -> "Dataset":
    parcels = _call_on_rows(dataset, callback, columns, "bytes")
    with Monitor(stacklevel=4) as monitor:
        options = (*_keeping.name_parts(dataset, key), monitor)
        job, folder, ordered = _native.create_flat_map(parcels._handle, options, pickle.dumps([]))
        callback.makes_samples = True
        with trials.watch([callback.subject]) as callback.trial_changes:
            _native.check_flat_map(job, monitor)
        callback.makes_samples = False
        # Workers get a copy of the callback. Ray's actors may not see this machine's folder.
        callback.folder = None if isinstance(workers, _workers.RemoteWorkers) else folder
        with _keeping.started(workers, parcels._derive(ordered)) as started:
            callback.folder = folder
            return parcels._derive(_native.run_flat_map(job, started, monitor))
