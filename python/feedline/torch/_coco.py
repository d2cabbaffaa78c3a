"""CocoDetection, by itself or inside `wrap_dataset_for_transforms_v2`.

Targets are always made by pycocotools and by torchvision's wrapper, so they have their usual keys,
classes and dtypes. The engine only moves the boxes with the image, and says which ones it has kept.
"""

import copy
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from feedline._dataset import Dataset
from feedline._transforms import recognition, translation, wrappers
from feedline._transforms.translation import Prefix
from feedline.torch._chain import LOADED, Chain
from feedline.torch._parts import (
    Images,
    SeparateImages,
    UnrecognisedError,
    is_defined_in,
    require_original,
)

DATASET_MODULE = "torchvision.datasets.coco"
_WRAPPER_MODULE = "torchvision.tv_tensors._dataset_wrapper"

_TARGETS_ARE_OBJECTS = "its targets are Python objects"

# These change the class or the format of the boxes, and cost little in Python.
_CONVERT_BOXES = "v2.ToPureTensor", "v2.ConvertBoundingBoxFormat"

# This many images are looked at. If the engine can move the boxes of none, it is not used.
_IMAGES_SAMPLED = 100


def _list_files(coco: Any) -> tuple[list[Any], list[str]]:
    """Returns the ids of a CocoDetection's images, and their paths."""
    fields = ["coco", "ids", "root", "transforms"]
    require_original(coco, DATASET_MODULE, ["_load_image", "_load_target"], fields)
    ids = list(coco.ids)
    try:
        return ids, [os.path.join(coco.root, each["file_name"]) for each in coco.coco.loadImgs(ids)]
    except (KeyError, TypeError):
        raise UnrecognisedError("one of its ids has no file_name") from None


def _are_separate(transforms: Any) -> bool:
    """True if `transforms` is torchvision's holder of a `transform` and a `target_transform`."""
    return is_defined_in(type(transforms).__call__, "torchvision.datasets.vision")


def _why_target_needs_python(transform: Any) -> str | None:
    """The engine takes only transforms of v2 that leave a target's structure as it is."""
    name = recognition.exact_name(transform)
    if name is None or not name.startswith("v2."):
        return "it is given the target too"
    if name in _CONVERT_BOXES or isinstance(vars(transform).get("dtype"), dict):
        return "it may convert the target"
    reasons = map(_why_target_needs_python, wrappers.parts_of(transform) or [])
    return next(filter(None, reasons), None)


def _translate_with_target(transforms: list[Any], has_boxes: bool) -> Prefix:
    reasons = [*map(_why_target_needs_python, transforms)]
    count = next((number for number, reason in enumerate(reasons) if reason), len(reasons))
    prefix = translation.translate_prefix(transforms[:count], LOADED, has_boxes=has_boxes)
    return prefix._replace(reason=prefix.reason or next(filter(None, reasons), None))


class _JointChain(Chain):
    """Transforms that take an image and its target. Only the opening runs in C."""

    def __init__(self, transforms: Any, has_boxes: bool) -> None:
        if transforms is None:
            raise UnrecognisedError("it has no transform, so its samples are Pillow's own images")
        singles = wrappers.flatten(transforms, with_target=True)
        super().__init__(singles, _translate_with_target(singles, has_boxes), None)
        if not self.opening:
            raise UnrecognisedError("its first transform needs Pillow's own image, and the target")

    def finish_pair(self, image: Any, target: Any) -> Any:
        assert self.opening
        sample = image, target
        for transform in self._transforms[self.opening.count :]:
            sample = transform(*sample)
        return sample

    def _likely_places(self) -> list[str]:
        assert self.opening
        places = ["C"] * self.opening.count + [f"Python: {self.opening.reason}"]
        places += ["Python: it follows a transform in Python"] * len(self._transforms)
        return places[: len(self._transforms)]


class _SeparateCoco(SeparateImages):
    """A CocoDetection with `transform` or `target_transform`."""

    def __init__(self, dataset: Any) -> None:
        self._ids, files = _list_files(dataset)
        super().__init__(dataset, files, dataset.transforms, None)
        self.obstacle = _TARGETS_ARE_OBJECTS

    def load_image(self, row: int) -> Any:
        return self.dataset._load_image(self._ids[row])

    def load_target(self, row: int) -> Any:
        return self.dataset._load_target(self._ids[row])


class _JointCoco(Images):
    """A CocoDetection with `transforms`. Its targets have no tv_tensors, so v2 only copies them."""

    chain: _JointChain

    def __init__(self, dataset: Any) -> None:
        self._ids, files = _list_files(dataset)
        super().__init__(dataset, files, _JointChain(dataset.transforms, has_boxes=False))
        self.obstacle = _TARGETS_ARE_OBJECTS

    def finish(self, row: int, made: Mapping[str, Any], seed: int) -> Any:
        target = copy.deepcopy(self.dataset._load_target(self._ids[row]))
        return self.chain.finish_pair(self.chain.wrap_opened(made["0"]), target)


def _corners_of(annotations: list[Any]) -> Any:
    """Returns the float32 boxes that the wrapper would make, or None if it would make others.

    Boxes of nothing but whole numbers become int64, which torchvision rounds after each transform.
    """
    try:
        boxes = np.array([each["bbox"] for each in annotations])
    except (KeyError, ValueError):
        return None
    if boxes.dtype != np.float64 or boxes.shape[1:] != (4,):
        return None
    boxes = boxes.astype(np.float32)
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def _check_wrapper(dataset: Any) -> None:
    require_original(
        dataset, _WRAPPER_MODULE, [], ["_dataset", "_wrapper", "_target_keys", "transforms"]
    )
    if not is_defined_in(dataset._wrapper, _WRAPPER_MODULE) or dataset._dataset.transforms:
        raise UnrecognisedError("it has been changed since it was wrapped")
    keys = dataset._target_keys
    if keys is not None and (keys == "all" or "masks" in keys):
        raise UnrecognisedError("torchvision resizes its masks in another way than the engine does")
    if keys is not None and "boxes" not in keys:
        raise UnrecognisedError("its targets have no boxes")
    if torch.get_default_dtype() != torch.float32:
        raise UnrecognisedError("its boxes are not float32")


class _WrappedCoco(Images):
    """What `wrap_dataset_for_transforms_v2` makes of a CocoDetection."""

    chain: _JointChain

    def __init__(self, dataset: Any) -> None:
        _check_wrapper(dataset)
        self._ids, files = _list_files(dataset._dataset)
        super().__init__(dataset, files, _JointChain(dataset.transforms, has_boxes=True))
        self.obstacle = _TARGETS_ARE_OBJECTS
        sampled = range(0, len(files), len(files) // _IMAGES_SAMPLED + 1)
        if not any(map(self.is_in_engine, sampled)):
            raise UnrecognisedError("it has no boxes of floats, and torchvision rounds any others")

    def _load_annotations(self, row: int) -> Any:
        return self.dataset._dataset._load_target(self._ids[row])

    def is_in_engine(self, row: int) -> bool:
        return _corners_of(self._load_annotations(row)) is not None

    def _extra_columns(self) -> dict[str, Any]:
        """Gives each row's boxes twice, and their numbers.

        The column "boxes" follows the image. "given" stays as it is, so that `finish` can notice
        an edit of the annotations. "kept" loses an entry with each box that is dropped.
        """
        found = (_corners_of(self._load_annotations(row)) for row in range(len(self.files)))
        boxes = [np.zeros((0, 4), np.float32) if each is None else each for each in found]
        return {"given": boxes, "boxes": boxes, "kept": [np.arange(len(each)) for each in boxes]}

    def _open(self, files: Dataset, *steps: Any) -> Dataset:
        return files.transform("0", *steps, boxes="boxes", labels="kept")

    def finish(self, row: int, made: Mapping[str, Any], seed: int) -> Any:
        annotations = self._load_annotations(row)
        if not np.array_equal(made["given"], _corners_of(annotations)):
            return None  # The annotations have been edited since the engine was given them.
        image = self.chain.wrap_opened(made["0"])
        # The wrapper looks only at the image's size, which becomes the canvas of the boxes.
        _, target = self.dataset._wrapper(row, (image, annotations))
        target |= {key: copy.deepcopy(each) for key, each in target.items() if type(each) is list}
        boxes = torch.from_numpy(made["boxes"].copy())
        target["boxes"] = sys.modules["torchvision.tv_tensors"].wrap(boxes, like=target["boxes"])
        if "labels" in target:
            target["labels"] = target["labels"][torch.from_numpy(made["kept"].copy())]
        return self.chain.finish_pair(image, target)


def recognise(dataset: Any) -> Images:
    """Returns the part for a CocoDetection. A wrapped dataset is an instance of that class too."""
    if is_defined_in(type(dataset).__getitem__, _WRAPPER_MODULE):
        return _WrappedCoco(dataset)
    is_separate = _are_separate(vars(dataset).get("transforms"))
    return _SeparateCoco(dataset) if is_separate else _JointCoco(dataset)
