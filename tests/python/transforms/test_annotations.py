"""Masks and boxes follow translated transforms, and are never left behind by Python ones."""

import numpy as np
import pytest
import torch
from PIL import ImageOps
from torchvision import tv_tensors
from torchvision.transforms import v2

import feedline as fl
from policies.comparing import PHOTO
from support.painted_scenes import checked, write_scenes
from transforms.comparing import assert_same, copies_of, in_python

FOLLOWERS = {"boxes": "boxes", "labels": "labels", "mask": "masks"}
MASK = (np.arange(31 * 43).reshape(31, 43) % 7).astype(np.uint8)
BOXES = np.array([[2, 3, 20, 25], [40, 1, 42, 3]], np.float32)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("scenes"))[0]


def annotated():
    rows = copies_of().with_column("mask", MASK[None]).with_column("boxes", BOXES[None])
    return rows.with_column("labels", np.array([[5, 6]]))


class DetectionPreset:
    def __init__(self, *transforms):
        self.transforms = v2.Compose(transforms)

    def __call__(self, image, target):
        return self.transforms(image, target)


def test_a_detection_preset_runs_in_c(scenes):
    preset = DetectionPreset(
        v2.ToImage(),
        v2.RandomZoomOut(fill={tv_tensors.Image: (9, 9, 9), "others": 0}),
        v2.RandomIoUCrop(),
        v2.RandomHorizontalFlip(),
        v2.ConvertBoundingBoxFormat(tv_tensors.BoundingBoxFormat.XYXY),
        v2.SanitizeBoundingBoxes(4),
        v2.ToPureTensor(),
    )
    dataset = scenes.transform("image", preset, **FOLLOWERS)
    assert not in_python(dataset)
    checked(fl.Loader(dataset, 4))


@pytest.mark.parametrize("into", [None, "view"])
def test_annotations_pass_a_python_transform_that_leaves_pixels_in_place(into):
    dtypes = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    compose = v2.Compose(
        [
            v2.ToImage(),
            v2.ConvertBoundingBoxFormat("CXCYWH"),
            v2.Pad(3, fill={tv_tensors.Image: 9, tv_tensors.Mask: 255}),
            v2.ToDtype(dtypes, scale=True),
            v2.RandomApply([v2.RandomInvert(1)], 1),
            v2.RandomHorizontalFlip(1),
            v2.CenterCrop((36, 30)),
            v2.SanitizeBoundingBoxes(),
        ]
    )
    boxes = tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=MASK.shape)
    target = {"boxes": boxes, "labels": torch.tensor([5, 6]), "mask": tv_tensors.Mask(MASK[None])}
    image, target = compose(PHOTO, target)
    names = {name: name for name in target}
    dataset = annotated().transform("image", compose, into=into, **names)
    assert in_python(dataset) == ["RandomApply"]
    assert_same(dataset, image, column=into or "image")
    for name, expected in target.items():
        assert_same(dataset, expected, column=f"{into}.{name}" if into else name)


@pytest.mark.parametrize(
    "transform",
    [v2.RandomPerspective(), ImageOps.invert, v2.RandomApply([v2.JPEG(50), v2.Pad(1)])],
    ids=["moving", "unknown", "nested"],
)
def test_annotations_refuse_other_python_transforms(transform):
    for before in [], [v2.JPEG(50)]:
        with pytest.raises(ValueError, match=r"cannot follow.*a transform call of its own"):
            annotated().transform("image", *before, transform, mask="mask")


def test_the_advice_of_a_call_of_its_own_works(scenes):
    with pytest.raises(ValueError, match=r"scale= cannot be measured through JPEG"):
        scenes.transform("image", v2.JPEG(95), v2.Resize(40), scale="scale", **FOLLOWERS)
    own = scenes.transform("image", v2.JPEG(100)).transform("image", ImageOps.autocontrast)
    checked(fl.Loader(own.transform("image", v2.Resize(70), scale="scale", **FOLLOWERS), 4))


def test_masks_have_one_fill():
    pads = v2.Pad(1, fill={tv_tensors.Mask: 255, "others": 0}), v2.Pad(1)
    with pytest.raises(ValueError, match=r"\[0, 255\].*pass mask_fill"):
        annotated().transform("image", *pads, mask="mask")
    padded = annotated().transform("image", *pads, mask="mask", mask_fill=200)
    assert np.array_equal(padded[0]["mask"][0], np.pad(MASK, 2, constant_values=200))


def test_a_later_transform_leaves_the_dtype_of_masks_alone():
    compose = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomRotation((25, 25), fill={tv_tensors.Mask: [255], "others": 0}),
            v2.ToDtype({tv_tensors.Mask: torch.int64, "others": None}),
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
        ]
    )
    _, mask = compose(PHOTO, tv_tensors.Mask(MASK[None]))
    assert_same(annotated().transform("image", compose, mask="mask"), mask, column="mask")


def test_a_labels_getter_is_not_guessed_at():
    with pytest.raises(ValueError, match="name the columns in labels="):
        annotated().transform("image", v2.SanitizeBoundingBoxes(3, 1, len), boxes="boxes")
    kept = annotated().transform(
        "image", v2.SanitizeBoundingBoxes(3), boxes="boxes", labels="labels"
    )
    assert kept[0]["labels"].tolist() == [5]
