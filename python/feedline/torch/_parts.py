"""The datasets that hold rows themselves, such as ImageFolder and TensorDataset.

A dataset is recognised by the code that gives its samples, not by its class's name. A subclass that
only finds its files in another way is therefore recognised, and one that reads them otherwise is
not.
"""

import os
import sys
from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from feedline._dataset import Dataset
from feedline._sources import from_arrays
from feedline._steps import DecodeImage, Step
from feedline._storage import Download
from feedline._verbs.joining import concat
from feedline.torch._chain import Chain

TORCH_DATASETS = "torch.utils.data.dataset"
FOLDERS = "torchvision.datasets.folder"

# The dtype of the tensor that default_collate makes from each type of label.
_LABEL_DTYPES = {int: "int64", np.int64: "int64", float: "float64"}


class UnrecognisedError(Exception):
    """Says why only a dataset's own code can give its samples."""


def is_defined_in(function: Any, module: str) -> bool:
    return module in sys.modules and getattr(function, "__globals__", None) is vars(
        sys.modules[module]
    )


def require_original(dataset: Any, module: str, methods: list[str], fields: list[str]) -> None:
    """Checks that the methods are the module's own, and that the fields are plain attributes."""
    for name in [*methods, "__len__", "__getitem__", "__getitems__"]:
        method = vars(dataset).get(name, getattr(type(dataset), name, None))
        if method is not None and not is_defined_in(method, module):
            raise UnrecognisedError(f"it has a {name} of its own")
    for name in fields:
        if hasattr(type(dataset), name) or name not in vars(dataset):
            raise UnrecognisedError(f"its {name} is not a plain attribute")


class Part:
    """A dataset whose own code gives its samples. Its subclasses are the recognised datasets."""

    def __init__(self, dataset: Any, obstacle: str | None = None) -> None:
        self.dataset = dataset
        self.name = type(dataset).__name__
        self.obstacle = obstacle  # Why the engine cannot make whole batches of it, if it cannot.

    def __len__(self) -> int:
        return len(self.dataset)

    def signature(self) -> tuple[Any, ...]:
        """Equal signatures mean equal results from `build`."""
        return (self.obstacle,)

    def build(self, *, whole: bool) -> Dataset:
        """Returns the engine's rows. If `whole`, column N has item N of each sample."""
        raise NotImplementedError

    def explain(self, *, uses_engine: bool) -> list[tuple[str, str]]:
        """Gives each piece of work, and where it is done."""
        return [("__getitem__", f"Python: {self.obstacle}")]


class Tensors(Part):
    """A TensorDataset."""

    def __init__(self, dataset: Any) -> None:
        require_original(dataset, TORCH_DATASETS, [], ["tensors"])
        super().__init__(dataset)
        self._tensors = list(dataset.tensors)
        for tensor in self._tensors:
            is_plain = type(tensor) is torch.Tensor and tensor.layout == torch.strided
            if not is_plain or tensor.is_nested or not tensor.is_cpu or tensor.requires_grad:
                raise UnrecognisedError("it has a tensor that is not plain numbers on the CPU")
        self.row_bytes = sum(tensor.nbytes for tensor in self._tensors) // max(len(self), 1)

    def gather(self, rows: list[int]) -> list[Any] | None:
        """Gives what default_collate would, or None if torch cannot index one of the dtypes."""
        index = torch.frombuffer(array("q", rows), dtype=torch.int64)
        try:
            return [tensor.index_select(0, index) for tensor in self.dataset.tensors]
        except RuntimeError:
            return None

    def signature(self) -> tuple[Any, ...]:
        return tuple((t.data_ptr(), t.dtype, t.shape, t.stride()) for t in self._tensors)

    def build(self, *, whole: bool) -> Dataset:
        return from_arrays({str(item): tensor for item, tensor in enumerate(self._tensors)})

    def explain(self, *, uses_engine: bool) -> list[tuple[str, str]]:
        return [("Gathering rows", "C" if uses_engine else "Python")]


class Images(Part):
    """A dataset of image files and their targets."""

    def __init__(self, dataset: Any, files: list[Any], chain: Chain) -> None:
        super().__init__(dataset)
        self.files, self.chain = files, chain
        self.has_engine_rows = chain.opening is not None
        self._folder = os.getcwd()

    def is_in_engine(self, row: int) -> bool:
        """Returns true if the engine is to open this row's image."""
        return self.has_engine_rows

    def finish(self, row: int, made: Mapping[str, Any], seed: int) -> Any:
        """Makes a sample from the engine's row. Returns None if only the dataset can make it."""
        raise NotImplementedError

    def load(self, row: int, seed: int) -> Any:
        """Makes the sample of a row that is not in the engine, or returns None as `finish` does."""
        return None

    def signature(self) -> tuple[Any, ...]:
        return self.obstacle, self.chain.signature(), self._folder, self.files

    def _extra_columns(self) -> dict[str, Any]:
        return {}

    def _open(self, files: Dataset, *steps: Step) -> Dataset:
        return files.transform("0", *steps)

    def _label_column(self) -> Any:
        """Returns the labels as an array. Only a part that has no obstacle is asked for them."""
        raise NotImplementedError

    def build(self, *, whole: bool) -> Dataset:
        # Download gives a meaning to "~" and to URLs, and Python's `open` does not.
        paths = [path if path[:1] == "/" else f"./{path}" for path in map(os.fsdecode, self.files)]
        others = {"1": self._label_column()} if whole else self._extra_columns()
        files = from_arrays({"0": paths} | others).transform("0", Download(root=self._folder))
        steps = self.chain.opening_steps()
        as_stored = self._open(files, DecodeImage(exif=False), *steps)
        # Pillow turns a TIFF upright as it loads it, but leaves every other format as it is stored.
        is_tiff = np.array([path[-5:].lower().endswith((".tif", ".tiff")) for path in paths])
        if not is_tiff.any():
            return as_stored
        upright = self._open(files, DecodeImage(), *steps)
        return concat([as_stored, upright]).take(np.arange(len(paths)) + len(paths) * is_tiff)

    def explain(self, *, uses_engine: bool) -> list[tuple[str, str]]:
        return self.chain.explain(uses_engine=uses_engine)


class SeparateImages(Images):
    """The image and the target each have a transform of their own."""

    def __init__(
        self, dataset: Any, files: list[Any], transforms: Any, loader_obstacle: str | None
    ) -> None:
        """`transforms` has the attributes `transform` and `target_transform`."""
        super().__init__(dataset, files, Chain.of(transforms.transform, loader_obstacle))
        self.target_transform = transforms.target_transform

    def load_image(self, row: int) -> Any:
        raise NotImplementedError

    def load_target(self, row: int) -> Any:
        raise NotImplementedError

    def _pair(self, image: Any, target: Any) -> tuple[Any, Any]:
        return image, target if self.target_transform is None else self.target_transform(target)

    def finish(self, row: int, made: Mapping[str, Any], seed: int) -> Any:
        target = self.load_target(row)
        return self._pair(self.chain.finish_opened(made["0"], seed), target)

    def load(self, row: int, seed: int) -> Any:
        image, target = self.load_image(row), self.load_target(row)
        return self._pair(self.chain.finish_loaded(image, seed), target)

    def explain(self, *, uses_engine: bool) -> list[tuple[str, str]]:
        target = [("target_transform", "Python")] * (self.target_transform is not None)
        return super().explain(uses_engine=uses_engine) + target


def _find_loader_obstacle(loader: Any) -> str | None:
    name = getattr(loader, "__name__", None) if is_defined_in(loader, FOLDERS) else None
    if name == "default_loader" and sys.modules["torchvision"].get_image_backend() == "PIL":
        return _find_loader_obstacle(sys.modules[FOLDERS].pil_loader)
    return None if name == "pil_loader" else "the dataset has a loader of its own"


class Folder(SeparateImages):
    """An ImageFolder, or another DatasetFolder."""

    def __init__(self, dataset: Any) -> None:
        fields = ["samples", "loader", "transform", "target_transform"]
        require_original(dataset, FOLDERS, [], fields)
        try:
            files = [path for path, _ in dataset.samples]
            labels = [label for _, label in dataset.samples]
        except (TypeError, ValueError):
            raise UnrecognisedError("its samples are not pairs of a path and a label") from None
        super().__init__(dataset, files, dataset, _find_loader_obstacle(dataset.loader))
        dtypes = {_LABEL_DTYPES.get(kind) for kind in set(map(type, labels))}
        if self.chain.obstacle:
            self.obstacle = self.chain.obstacle
        elif self.target_transform is not None:
            self.obstacle = "it has a target_transform"
        elif len(dtypes) > 1 or None in dtypes:
            self.obstacle = "its labels are neither all int nor all float"
        self._labels = None if self.obstacle else labels
        self._label_dtypes = dtypes

    def signature(self) -> tuple[Any, ...]:
        return *super().signature(), self._labels, self._label_dtypes

    def _label_column(self) -> Any:
        (dtype,) = self._label_dtypes
        return np.array(self._labels, dtype)

    def load_image(self, row: int) -> Any:
        return self.dataset.loader(self.files[row])

    def load_target(self, row: int) -> Any:
        return self.dataset.samples[row][1]
