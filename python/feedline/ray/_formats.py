"""A loader's batches in the forms that Ray Data gives."""

import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from ray.data import collate_fn as ray_collate
from ray.data.block import BlockAccessor

from feedline import _arguments
from feedline._arrays import require
from feedline._collation.results import map_leaves
from feedline._dataset import Batch, Dataset
from feedline._errors import ArgumentError, ArgumentTypeError, ColumnError, FeedlineWarning
from feedline._frameworks import versions

Converter = Callable[[Any], Any]


def in_train_worker() -> bool:
    ask = versions.internal("ray", "feedline.ray", "ray.train.utils", "_in_ray_train_worker")
    return bool(ask())


def _as_arrays(batch: Batch) -> Batch:
    return {
        name: np.fromiter(values, object, len(values)) if isinstance(values, list) else values
        for name, values in batch.items()
    }


def _as_block(batch: Batch) -> Any:
    return BlockAccessor.for_block(BlockAccessor.batch_to_block(_as_arrays(batch)))


def formatter(batch_format: str | None) -> Converter:
    formats: dict[str | None, Converter] = {
        None: _as_arrays,
        "default": _as_arrays,
        "numpy": _as_arrays,
        "pandas": lambda batch: _as_block(batch).to_pandas(),
        "pyarrow": lambda batch: _as_block(batch).to_arrow(),
    }
    return _arguments.choice("batch_format", batch_format, formats)


class Collator:
    """Calls a `collate_fn` with each batch in the form that the function asks for.

    Collators of the same function are equal, so a shard keeps its loader and its workers from
    epoch to epoch.
    """

    def __init__(self, collate_fn: Any) -> None:
        if not callable(collate_fn):
            raise ArgumentTypeError(f"collate_fn must be a function, not {collate_fn!r}")
        self._function, self._format = collate_fn, "numpy"
        if isinstance(collate_fn, ray_collate.ArrowBatchCollateFn):
            self._format = "pyarrow"
        elif isinstance(collate_fn, ray_collate.PandasBatchCollateFn):
            self._format = "pandas"
        self.__name__ = getattr(collate_fn, "__name__", type(collate_fn).__name__)

    def __call__(self, batch: Batch) -> Any:
        return self._function(formatter(self._format)(batch))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Collator) and bool(self._function == other._function)

    def __hash__(self) -> int:
        return hash(self.__name__)


def _map_tensors(change: Converter, value: Any) -> Any:
    torch = require("torch", "iter_torch_batches")
    return map_leaves(lambda leaf: change(leaf) if isinstance(leaf, torch.Tensor) else leaf, value)


def caster(dataset: Dataset, columns: Collection[str], dtypes: Any) -> Converter:
    """`columns` are those of the batches, which may have masks and offsets too."""
    torch = require("torch", "iter_torch_batches")
    if not isinstance(dtypes, Mapping):
        dtypes = dict.fromkeys(dataset.schema, dtypes)
    for name, dtype in dtypes.items():
        if name not in columns and name != "valid":
            raise ColumnError(f"dtypes names {name!r}, but the columns are {list(columns)}")
        if dtype is not None and not isinstance(dtype, torch.dtype):
            raise ArgumentTypeError(f"dtypes must be torch's, not {dtype!r}")

    def cast(name: str, values: Any) -> Any:
        dtype = dtypes.get(name)
        return values if dtype is None else _map_tensors(lambda tensor: tensor.to(dtype), values)

    return lambda batch: {name: cast(name, values) for name, values in batch.items()}


def find_device(device: Any) -> Any:
    torch = require("torch", "iter_torch_batches")
    if device == "auto" and in_train_worker():
        device = require("ray.train.torch", "iter_torch_batches").get_device()
    device = torch.device("cpu" if device in ("auto", None) else device)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ArgumentError(f"device is {device}, but torch finds no GPU")
    return device


def mover(device: Any, pin_memory: bool) -> Converter:
    torch = require("torch", "iter_torch_batches")
    if pin_memory and not torch.cuda.is_available():
        warnings.warn("pin_memory does nothing without a GPU", FeedlineWarning, stacklevel=3)
        pin_memory = False
    if device.type == "cpu" and not pin_memory:
        return lambda batch: batch

    def move(tensor: Any) -> Any:
        pinned = tensor.pin_memory() if pin_memory and tensor.is_cpu else tensor
        return pinned.to(device, non_blocking=pin_memory)

    return lambda batch: _map_tensors(move, batch)
