"""Advice on torchvision's transforms, and on other Python functions of an image."""

from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageOps
from timm.data.auto_augment import auto_augment_transform
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import feedline as fl
from advice.following import PIXELS, PNG, Case, rows, saved
from feedline.torch import DataLoader

COMPOSE = v2.Compose([v2.CenterCrop(4), v2.PILToTensor()])
MIDDLE = PIXELS[2:6, 1:5].transpose(2, 0, 1).tolist()
PHOTO = rows(image=[PNG], depth=PIXELS[None, ..., 0])


def steps(*given, **options):
    return partial(PHOTO.transform, "image", *given, **options)


def with_one_odd_row(change, *after):
    """The odd row is not among those that are tried when the pipeline is built."""
    images = np.zeros((1000, 3, 8, 8), np.uint8)
    images[501] = 1

    def function(image):
        return change(image) if np.asarray(image).any() else image

    return lambda: rows(image=images).transform("image", function, *after).take([501])


class TwoViews:
    def __init__(self, transform):
        self.transform = transform

    def __call__(self, image):
        return [self.transform(image), self.transform(image)]


def pad(mask_fill):
    return v2.Pad(1, fill={tv_tensors.Mask: mask_fill, "others": 0})


def halved(image):
    return image.crop((0, 0, 8, 4))


CASES = [
    Case(
        'write transform("image", compose) instead',
        lambda: PHOTO.map(COMPOSE),
        steps(COMPOSE),
        gives={"image": [MIDDLE]},
    ),
    Case(
        "put it before Normalize or ToTensor",
        steps(v1.ToTensor(), fl.Resize(4)),
        steps(fl.Resize(4), v1.ToTensor()),
    ),
    Case(
        "give timm's own transform to transform()",
        partial(fl.TimmAugment, "original"),
        steps(auto_augment_transform("original", {})),
    ),
    Case(
        "convert images of mixed modes to one first",
        lambda modes=("RGB", "L"): rows(image=[Image.new(m, (8, 8)) for m in modes]).transform(
            "image", COMPOSE
        ),
        {"modes": ("RGB", "RGB")},
    ),
    Case("write ToImage(...)", steps(v2.ToImage), steps(v2.ToImage())),
    Case(
        "torchvision's RandomApply and RandomChoice can hold it",
        lambda: fl.RandomApply([ImageOps.invert]),
        steps(v2.RandomApply([ImageOps.invert])),
        steps(v2.RandomChoice([ImageOps.invert])),
    ),
    Case(
        "put Download() first",
        lambda: rows(image=[saved("a.png", PNG)]).transform("image", COMPOSE),
        lambda: rows(image=["a.png"]).transform("image", fl.Download(), COMPOSE),
        gives={"image": [MIDDLE]},
    ),
    Case(
        "for any other function, use map()",
        lambda: rows(n=[1]).transform("n", np.negative),
        lambda: rows(n=[1]).map(lambda row: {"n": np.negative(row["n"])}),
    ),
    Case(
        "put a crop or a Resize to one size after it",
        with_one_odd_row(halved),
        with_one_odd_row(halved, fl.Resize((8, 8))),
        with_one_odd_row(halved, v2.CenterCrop(4)),
    ),
    Case(
        "make it give every row the same type",
        with_one_odd_row(lambda image: image.convert("F")),
        with_one_odd_row(ImageOps.invert),
    ),
    Case(
        'call transform again for each of their columns, such as "image.0"',
        steps(TwoViews(v2.CenterCrop(6)), fl.CenterCrop(4)),
        lambda: steps(TwoViews(v2.CenterCrop(6)))().transform("image.0", fl.CenterCrop(4)),
        gives={"image.0": [MIDDLE]},
    ),
    Case(
        "give them all one fill for masks, or pass mask_fill",
        steps(pad(1), pad(2), mask="depth"),
        steps(pad(2), pad(2), mask="depth"),
        {"mask_fill": 255},
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_transforms(case):
    case.follow()


def test_a_transform_is_moved_to_where_it_runs_in_c():
    def explained(*transforms):
        saved("set/cat/a.png", PNG)
        return DataLoader(ImageFolder("set", v1.Compose(transforms))).explain()

    crop, jitter = v1.CenterCrop(4), v1.ColorJitter(0.4)
    assert "put it before ToTensor" in explained(crop, v1.ToTensor(), jitter)
    assert "Python" not in explained(crop, jitter, v1.ToTensor())


def test_a_feedline_dataset_is_moved_from_a_dataloader_to_a_loader():
    dataset = steps(COMPOSE)()
    assert "a feedline.Loader would be faster" in DataLoader(dataset).explain()
    (slow,), (fast,) = DataLoader(dataset), fl.Loader(dataset, 1, to="torch")
    assert slow["image"].tolist() == fast["image"].tolist() == [MIDDLE]


@pytest.mark.parametrize("in_python", [[], [ImageOps.mirror]])
def test_the_statistics_say_whether_any_transform_runs_in_python(in_python):
    with fl.Loader(steps(*in_python, COMPOSE)(), 1) as loader:
        list(loader)
    assert (loader.stats().as_dict()["stage_seconds"]["python"] > 0) == bool(in_python)
