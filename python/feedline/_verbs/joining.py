"""The functions that make one dataset from several."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from feedline import _arguments, _native
from feedline._dataset import Dataset, Links
from feedline._errors import ArgumentError, ArgumentTypeError, FeedlineWarning
from feedline._frameworks.ray_names import explain_stops

if TYPE_CHECKING:
    from feedline._native import DatasetHandle

_STOPS = {"shortest": 0, "longest": 1, "repeat": 2}  # fl_stop


def _unwrap(verb: str, datasets: Sequence[Dataset]) -> tuple[tuple["DatasetHandle", ...], Links]:
    parts = [] if isinstance(datasets, Dataset) else list(datasets)
    if isinstance(datasets, Dataset) or not all(isinstance(part, Dataset) for part in parts):
        raise ArgumentTypeError(f"{verb} needs a list of Feedline datasets")
    links = {token: link for part in parts for token, link in part._links.items()}
    return tuple(part._handle for part in parts), links


def _wrap_joined(
    joined: "DatasetHandle", parts: Sequence["DatasetHandle"], links: Links, stacklevel: int
) -> Dataset:
    """Warns of the columns that were left out although every part has them."""
    dataset = Dataset._wrap(joined, links)
    kept = dataset.schema
    lost = [name for name in Dataset._wrap(parts[0], links).schema if name not in kept]
    for part in parts[1:]:
        if lost:
            schema = Dataset._wrap(part, links).schema
            lost = [name for name in lost if name in schema]
    for name in lost:
        warnings.warn(
            f'the nested column "{name}" was left out, since the datasets differ in its type or in '
            "the units of the times inside it; store or transform them alike, or drop the column",
            FeedlineWarning,
            stacklevel=stacklevel,
        )
    return dataset


def concat(datasets: Sequence[Dataset]) -> Dataset:
    """Joins `datasets` end to end, keeping the columns that all have. Their classes must agree."""
    handles, links = _unwrap("concat", datasets)
    return _wrap_joined(_native.concat(*handles), handles, links, stacklevel=3)


@explain_stops
def mix(
    datasets: Sequence[Dataset],
    weights: Sequence[float] | Mapping[int, Sequence[float]],
    *,
    stop: Literal["shortest", "longest", "repeat"] | None = None,
    rows: int | None = None,
) -> Dataset:
    """Interleaves datasets row by row, so that every batch has each dataset's share by weight.

    The result has the columns that all the datasets have. It also has `source`, the index of the
    dataset that each row came from. The datasets' classes must agree. Each dataset is shuffled
    separately.

    Args:
        datasets: The datasets to interleave.
        weights: A number for each dataset, in proportion to its share of the rows. With `rows`, a
            weight may be 0, and a mapping from row numbers to such lists changes the weights at
            those rows.
        stop: An epoch ends when one dataset has run out ("shortest"), when all have ("longest"), or
            when all have been seen once, the smaller ones starting again meanwhile ("repeat").
        rows: Instead of `stop`, makes one long epoch of this many rows. Each dataset gives all its
            rows before any comes again. A loader's state then loads into any such mix that agrees
            with its own up to its position.
    """
    handles, links = _unwrap("mix", datasets)
    if (stop is None) == (rows is None):
        raise ArgumentTypeError(
            'mix needs either stop ("shortest", "longest" or "repeat") or rows, and not both'
        )
    if rows is not None:
        starts, table = _phases(weights, len(handles))
        length = _arguments.whole("rows", rows)
        mixed = _native.mix_in_phases(handles, starts, table, length)
    elif isinstance(weights, Mapping):
        raise ArgumentTypeError("weights that change need rows= instead of stop=")
    else:
        rule = _arguments.choice("stop", stop, _STOPS)
        mixed = _native.mix(handles, _weights(weights, len(handles)), rule)
    return _wrap_joined(mixed, handles, links, stacklevel=4)


def _weights(weights: Sequence[float], datasets: int) -> np.ndarray[Any, Any]:
    shares = _arguments.reals("weights", weights)
    if len(shares) != datasets:
        raise ArgumentError(f"there are {len(shares)} weights for {datasets} datasets")
    return shares


def _phases(
    weights: Sequence[float] | Mapping[int, Sequence[float]], datasets: int
) -> tuple[np.ndarray[Any, Any], np.ndarray[Any, Any]]:
    """Gives the first row of each phase, and a table with a row of weights for each."""
    given = weights if isinstance(weights, Mapping) else {0: weights}
    phases = {_arguments.whole("a key of weights", row): given[row] for row in given}
    starts = sorted(phases)
    table = [_weights(phases[start], datasets) for start in starts]
    return np.array(starts, np.int64), np.array(table, np.float64)
