"""Recognises the datasets that hold rows themselves: ImageFolder, CocoDetection and TensorDataset.

A dataset is recognised by the code that gives its samples, not by its class's name. A subclass that
only finds its files in another way is therefore recognised, and one that reads them otherwise is
not.
"""

import os
import sys
from typing import Any

import numpy as np
import torch

from feedline._dataset import Dataset
from feedline._sources import concat, from_arrays
from feedline._steps import DecodeImage
from feedline._storage import Download
from feedline.torch._chain import Chain

TORCH_DATASETS = "torch.utils.data.dataset"
_FOLDERS, _COCO, _VISION = (f"torchvision.datasets.{name}" for name in ("folder", "coco", "vision"))

# default_collate makes int64 tensors of these labels, and float64 tensors of those.
_LABEL_DTYPES = {int: "int64", np.int64: "int64", float: "float64"}


class UnrecognisedError(Exception):
    """Says why only a dataset's own code can give its samples."""


def _is_defined_in(function: Any, module: str) -> bool:
    return module in sys.modules and getattr(function, "__globals__", None) is vars(
        sys.modules[module]
    )


def is_instance(value: Any, module: str, name: str) -> bool:
    """Nothing is imported, since a module that the program has not imported has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def require_original(dataset: Any, module: str, methods: list[str], fields: list[str]) -> None:
    """Checks that the methods are the module's own, and that the fields are plain attributes."""
    for name in [*methods, "__len__", "__getitem__", "__getitems__"]:
        method = vars(dataset).get(name, getattr(type(dataset), name, None))
        if method is not None and not _is_defined_in(method, module):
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
    def __init__(self, dataset: Any) -> None:
        require_original(dataset, TORCH_DATASETS, [], ["tensors"])
        super().__init__(dataset)
        self._tensors = list(dataset.tensors)
        for tensor in self._tensors:
            is_plain = type(tensor) is torch.Tensor and tensor.layout == torch.strided
            if not is_plain or tensor.is_nested or not tensor.is_cpu or tensor.requires_grad:
                raise UnrecognisedError("it has a tensor that is not plain numbers on the CPU")

    def signature(self) -> tuple[Any, ...]:
        return tuple((t.data_ptr(), t.dtype, t.shape, t.stride()) for t in self._tensors)

    def build(self, *, whole: bool) -> Dataset:
        return from_arrays({str(item): tensor for item, tensor in enumerate(self._tensors)})

    def explain(self, *, uses_engine: bool) -> list[tuple[str, str]]:
        return [("Gathering rows", "C" if uses_engine else "Python")]


class Images(Part):
    """A dataset of image files and their targets."""

    def __init__(
        self, dataset: Any, files: list[Any], transforms: Any, loader_obstacle: str | None
    ) -> None:
        """`transforms` has the attributes `transform` and `target_transform`."""
        super().__init__(dataset)
        self.files = files
        self.chain = Chain(transforms.transform, loader_obstacle)
        self.target_transform = transforms.target_transform
        self.has_engine_rows = self.chain.opening is not None
        self._labels: Any = None
        self._folder = os.getcwd()

    def load_image(self, row: int) -> Any:
        raise NotImplementedError

    def load_target(self, row: int) -> Any:
        raise NotImplementedError

    def signature(self) -> tuple[Any, ...]:
        return self.obstacle, self.chain.signature(), self._folder, self.files, self._labels

    def build(self, *, whole: bool) -> Dataset:
        # Download gives a meaning to "~" and to URLs, and Python's `open` does not.
        paths = [path if path[:1] == "/" else f"./{path}" for path in map(os.fsdecode, self.files)]
        columns: dict[str, Any] = {"0": paths}
        if whole:
            columns["1"] = np.array(self._labels, _LABEL_DTYPES[type(self._labels[0])])
        files = from_arrays(columns).transform("0", Download(root=self._folder))
        steps = self.chain.opening_steps()
        as_stored = files.transform("0", DecodeImage(exif=False), *steps)
        # Pillow turns a TIFF upright as it loads it, but leaves every other format as it is stored.
        is_tiff = np.array([path[-5:].lower().endswith((".tif", ".tiff")) for path in paths])
        if not is_tiff.any():
            return as_stored
        upright = files.transform("0", DecodeImage(), *steps)
        return concat([as_stored, upright]).take(np.arange(len(paths)) + len(paths) * is_tiff)

    def explain(self, *, uses_engine: bool) -> list[tuple[str, str]]:
        target = [("target_transform", "Python")] * (self.target_transform is not None)
        return self.chain.explain(uses_engine=uses_engine) + target


def _find_loader_obstacle(loader: Any) -> str | None:
    name = getattr(loader, "__name__", None) if _is_defined_in(loader, _FOLDERS) else None
    if name == "default_loader" and sys.modules["torchvision"].get_image_backend() == "PIL":
        return _find_loader_obstacle(sys.modules[_FOLDERS].pil_loader)
    return None if name == "pil_loader" else "the dataset has a loader of its own"


class Folder(Images):
    def __init__(self, dataset: Any) -> None:
        fields = ["samples", "loader", "transform", "target_transform"]
        require_original(dataset, _FOLDERS, [], fields)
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
        else:
            self._labels = labels
        self._label_dtypes = dtypes

    def signature(self) -> tuple[Any, ...]:
        return *super().signature(), self._label_dtypes

    def load_image(self, row: int) -> Any:
        return self.dataset.loader(self.files[row])

    def load_target(self, row: int) -> Any:
        return self.dataset.samples[row][1]


class Coco(Images):
    def __init__(self, dataset: Any) -> None:
        fields = ["coco", "ids", "root", "transforms"]
        require_original(dataset, _COCO, ["_load_image", "_load_target"], fields)
        pair = dataset.transforms
        if pair is None:
            raise UnrecognisedError("it has no transform, so its samples are Pillow's own images")
        if not _is_defined_in(type(pair).__call__, _VISION):
            raise UnrecognisedError("its transforms change the image and the target together")
        self._ids = list(dataset.ids)
        try:
            images = dataset.coco.loadImgs(self._ids)
            files = [os.path.join(dataset.root, image["file_name"]) for image in images]
        except (KeyError, TypeError):
            raise UnrecognisedError("one of its ids has no file_name") from None
        super().__init__(dataset, files, pair, None)
        self.obstacle = "its targets are lists of Python objects"

    def load_image(self, row: int) -> Any:
        return self.dataset._load_image(self._ids[row])

    def load_target(self, row: int) -> Any:
        return self.dataset._load_target(self._ids[row])


_KINDS = [
    (TORCH_DATASETS, "TensorDataset", Tensors),
    (_FOLDERS, "DatasetFolder", Folder),
    (_COCO, "CocoDetection", Coco),
]


def recognise(dataset: Any) -> Part:
    for module, name, kind in _KINDS:
        if is_instance(dataset, module, name):
            part = kind(dataset)
            if len(part) == 0:
                raise UnrecognisedError("it is empty")
            return part
    if isinstance(dataset, Dataset):
        raise UnrecognisedError("its steps run in C, but a feedline.Loader would be faster")
    raise UnrecognisedError("Feedline does not know this kind of dataset")
