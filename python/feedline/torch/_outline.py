"""The outline of a torch dataset: its parts, and the Subsets and ConcatDatasets above them.

An outline is made at the start of each pass, so it follows whatever the user has changed.
"""

import bisect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from feedline._arrays import is_instance
from feedline._dataset import Dataset
from feedline.torch import _coco, _parts
from feedline.torch._parts import TORCH_DATASETS, Part, Tensors, UnrecognisedError

Place = tuple[int, int]
"""A part's number in its outline, and a row of that part."""


_KINDS: list[tuple[str, str, Callable[[Any], Part]]] = [
    (TORCH_DATASETS, "TensorDataset", Tensors),
    (_parts.FOLDERS, "DatasetFolder", _parts.Folder),
    (_coco.DATASET_MODULE, "CocoDetection", _coco.recognise),
]


def _recognise_part(dataset: Any) -> Part:
    for module, name, recognise in _KINDS:
        if is_instance(dataset, module, name):
            part = recognise(dataset)
            if len(part) == 0:
                raise UnrecognisedError("it is empty")
            return part
    if isinstance(dataset, Dataset):
        raise UnrecognisedError("its steps run in C, but a feedline.Loader would be faster")
    raise UnrecognisedError("Feedline does not know this kind of dataset")


def _is_whole_number(key: Any) -> bool:
    """Indexing by a bool, or by an array of one number, does not give one sample."""
    if isinstance(key, torch.Tensor):
        return key.ndim == 0 and key.dtype in (torch.int64, torch.int32)
    return isinstance(key, int | np.integer) and not isinstance(key, bool)


def _as_indices(keys: Any) -> list[int] | None:
    """Returns None unless `keys` is a plain sequence of whole numbers."""
    if isinstance(keys, np.ndarray | torch.Tensor):
        keys = keys.tolist()
    if not isinstance(keys, list | tuple | range):
        return None
    if set(map(type, keys)) <= {int}:
        return list(keys)
    return list(map(operator.index, keys)) if all(map(_is_whole_number, keys)) else None


# Each kind of node has a `locate`, which raises IndexError for an index that is out of range.


@dataclass
class _Leaf:
    part: int
    rows: range

    def locate(self, indices: list[int]) -> list[Place]:
        part, rows = self.part, self.rows
        return [(part, rows[index]) for index in indices]


@dataclass
class _Subset:
    inner: "_Node"
    indices: list[int]

    def locate(self, indices: list[int]) -> list[Place]:
        return self.inner.locate([self.indices[index] for index in indices])


@dataclass
class _Concat:
    inners: list["_Node"]
    starts: list[int]  # The first index of each inner node, and then the total length.

    def locate(self, indices: list[int]) -> list[Place]:
        places, rows = [], range(self.starts[-1])
        for row in map(rows.__getitem__, indices):
            number = bisect.bisect_right(self.starts, row) - 1
            places += self.inners[number].locate([row - self.starts[number]])
        return places


@dataclass
class _Opaque:
    """Only the dataset itself knows what its indices mean."""

    part: int

    def locate(self, indices: list[int]) -> list[Place]:
        return [(self.part, index) for index in indices]


_Node = _Leaf | _Subset | _Concat | _Opaque


class Outline:
    """Finds the part and the row that an index of the whole dataset stands for."""

    def __init__(self, dataset: Any) -> None:
        self.parts: list[Part] = []
        self._nodes: dict[int, _Node] = {}  # By the dataset's id, since Subsets often share one.
        self._root = self._visit(dataset)
        self._nodes.clear()

    def _visit(self, dataset: Any) -> _Node:
        if id(dataset) not in self._nodes:
            try:
                node = self._recognise(dataset)
            except UnrecognisedError as reason:
                self.parts.append(Part(dataset, str(reason)))
                node = _Opaque(len(self.parts) - 1)
            self._nodes[id(dataset)] = node
        return self._nodes[id(dataset)]

    def _recognise(self, dataset: Any) -> _Node:
        if is_instance(dataset, TORCH_DATASETS, "Subset"):
            _parts.require_original(dataset, TORCH_DATASETS, [], ["dataset", "indices"])
            indices = _as_indices(dataset.indices)
            if indices is None:
                raise UnrecognisedError("its indices are not a plain list of whole numbers")
            return _Subset(self._visit(dataset.dataset), indices)
        if is_instance(dataset, TORCH_DATASETS, "ConcatDataset"):
            _parts.require_original(dataset, TORCH_DATASETS, [], ["datasets", "cumulative_sizes"])
            starts = [0, *dataset.cumulative_sizes]
            return _Concat([self._visit(inner) for inner in dataset.datasets], starts)
        self.parts.append(_recognise_part(dataset))
        return _Leaf(len(self.parts) - 1, range(len(self.parts[-1])))

    def locate(self, keys: Any) -> list[Place] | None:
        """Returns None for keys that are unusual or out of range, which are left to the dataset."""
        indices = _as_indices(keys)
        try:
            return self._root.locate(indices) if indices else None
        except IndexError:
            return None

    def has_only_tensors(self) -> bool:
        return all(isinstance(part, Tensors) for part in self.parts)

    def lone_tensors(self) -> Tensors | None:
        """Returns the only part, if that is a TensorDataset."""
        first, *others = self.parts
        return first if isinstance(first, Tensors) and not others else None

    def signature(self) -> list[Any]:
        return [(type(part), part.signature()) for part in self.parts]

    def gives_same_samples(self, other: "Outline") -> bool:
        return self._root == other._root and self.signature() == other.signature()
