"""Advice on boxes, keypoints and masks, and on COCO's and YOLO's files."""

import json
from functools import partial

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from advice.following import PIXELS, PNG, Case, rows, saved
from support.image_files import encoded, npy

FLIP, SANITIZE = fl.RandomHorizontalFlip(1), fl.SanitizeBoundingBoxes()
CONVERT = fl.ConvertBoundingBoxFormat("XYWH")
MASK = Image.fromarray(PIXELS[..., 0])
GREY = encoded(MASK, "PNG")
BOX = "0 0.5 0.5 0.5 0.5"


def scene():
    """An image with two objects, of which the second has an empty box."""
    return rows(
        image=[PNG],
        boxes=np.float32([[[1, 1, 4, 5], [2, 2, 2, 2]]]),
        points=np.float32([[[[1, 1], [3, 1]]] * 2]),
        kind=[7],
    )


def following(*steps, **options):
    """Gives a function that transforms the scene. `more` has columns to add to it first."""

    def attempt(more=None, **options):
        dataset = scene()
        for name, value in (more or {}).items():
            dataset = dataset.with_column(name, [value])
        return dataset.transform("image", *steps, **options)

    return partial(attempt, **options)


def named(*, as_numbers=False):
    dataset = scene().with_column("names", [["cat", "dog"]])
    if as_numbers:
        dataset = dataset.map(lambda row: {"names": np.int64([n == "dog" for n in row["names"]])})
    return dataset.transform("image", SANITIZE, boxes="boxes", labels="names")


def mask_at_path(*download):
    dataset = scene().with_column("mask", [saved("mask.png", GREY)])
    dataset = dataset.transform("mask", *download) if download else dataset
    return dataset.transform("image", FLIP, mask="mask")


def downloaded(contents, *steps):
    return following(fl.Download(), *steps, FLIP, boxes="boxes")({"image": saved("file", contents)})


def clip(boxes, **columns):
    dataset = rows(video=np.zeros((1, 2, 3, 8, 6), np.uint8), boxes=np.float32([boxes]), **columns)
    return dataset.transform("video", SANITIZE, boxes="boxes", labels=list(columns))


def tracked(masks):
    """A clip of three frames, with masks for two objects."""
    video, boxes = np.zeros((1, 3, 3, 8, 6), np.uint8), scene().column("boxes")
    dataset = rows(video=video, boxes=boxes, masks=masks[None])
    return dataset.transform("video", SANITIZE, boxes="boxes", mask="masks")


def yolo(label, path="labels/a.txt", **options):
    def attempt(images="images", **options):
        saved("images/a.png", PNG)
        saved(path, label)
        return fl.read_yolo(images, **options)

    return partial(attempt, **options)


def coco(annotations="set/a.json", images="set/images", **options):
    box = {"id": 1, "image_id": 1, "category_id": 0, "bbox": [1, 1, 2, 2]}
    image = {"id": 1, "file_name": "a.png", "width": 6, "height": 8}
    saved("set/images/a.png", PNG)
    saved("other/b.png", PNG)
    for name, entry in ("a", box), ("person_keypoints_a", box | {"keypoints": [1, 1, 2] * 17}):
        document = {
            "images": [image],
            "annotations": [entry],
            "categories": [{"id": 0, "name": "a"}],
        }
        saved(f"set/{name}.json", json.dumps(document))
    return fl.read_coco(images, annotations, **options)


TRANSFORMS = [
    Case("name their column with boxes=", following(SANITIZE), {"boxes": "boxes"}),
    Case("with boxes=", following(fl.RandomApply([fl.RandomIoUCrop()], 1)), {"boxes": "boxes"}),
    Case(
        "pass flip_pairs",
        lambda **options: coco("set/person_keypoints_a.json", keypoints=True).transform(
            "image", FLIP, boxes="boxes", keypoints="keypoints", **options
        ),
        {"flip_pairs": [(i, i + 1) for i in range(1, 17, 2)]},
        {"flip_pairs": []},
    ),
    Case(
        "a label of the whole image needs no mention",
        following(FLIP, labels="kind"),
        {"labels": ()},
    ),
    Case("leave it out of labels=", following(FLIP, boxes="boxes", labels="kind"), {"labels": ()}),
    Case(
        "for itself; rename that column",
        following(FLIP, more={"(measurements)": 1}, boxes="boxes"),
        {"more": {"measurements": 1}},
    ),
    Case("turn them into numbers with map()", named, {"as_numbers": True}, gives={"names": [[0]]}),
    Case(
        "put it outside",
        following(fl.RandomApply([FLIP, CONVERT]), boxes="boxes"),
        following(fl.RandomApply([FLIP]), CONVERT, boxes="boxes"),
    ),
    Case(
        "put Download before the image steps",
        lambda: following(FLIP, fl.Download(), boxes="boxes")({"image": saved("a.png", PNG)}),
        partial(downloaded, PNG),
    ),
    Case(
        "pass it channels",
        lambda **options: downloaded(PNG, fl.DecodeImage("raw", **options)),
        {"channels": 3},
    ),
    Case(
        "pass it dtype and shape",
        lambda **options: downloaded(npy(PIXELS), fl.DecodeNpy(**options)),
        {"dtype": "uint8", "shape": PIXELS.shape},
    ),
    Case(
        'pass a mask_dtype such as "int64"',
        following(fl.Pad(1), more={"mask": GREY}, mask="mask", mask_fill=-100),
        {"mask_dtype": "int64"},
    ),
    Case(
        "save it as one, or make it an array",
        following(FLIP, more={"mask": PNG}, mask="mask"),
        {"more": {"mask": GREY}},
        {"more": {"mask": PIXELS[..., 0]}},
    ),
    Case(
        "save each mask in a file of its own",
        following(
            FLIP,
            more={"mask": encoded(MASK, "PPM") * 2},
            mask="mask",
        ),
        following(FLIP, more={"a": encoded(MASK, "PPM"), "b": GREY}, mask=["a", "b"]),
    ),
    Case(
        "transform that column with Download() first",
        mask_at_path,
        lambda: mask_at_path(fl.Download()),
    ),
    Case(
        "boxes as (N, 4), and their frames as labels",
        partial(clip, [[[1, 1, 4, 5]], [[2, 2, 2, 2]]]),
        partial(clip, [[1, 1, 4, 5], [2, 2, 2, 2]], frames=np.int64([[0, 1]])),
        gives={"frames": [[0]]},
    ),
    Case(
        "put the objects before the frames",
        partial(tracked, np.zeros((3, 2, 8, 6), np.uint8)),
        partial(tracked, np.zeros((2, 3, 8, 6), np.uint8)),
    ),
]

FILES = [
    Case(
        "give the folder that holds them", partial(coco, images="other"), {"images": "set/images"}
    ),
    Case(
        "must name one file, such as",
        partial(coco, annotations="set"),
        {"annotations": "set/a.json"},
    ),
    Case(
        "person_keypoints_*.json",
        partial(coco, keypoints=True),
        {"annotations": "set/person_keypoints_a.json"},
    ),
    Case("save it as UTF-8", yolo(BOX.encode("utf-16")), yolo(BOX)),
    Case("use a decimal point", yolo(BOX.replace(".", ",")), yolo(BOX)),
    Case("name them all in classes=", yolo("1" + BOX[1:], classes=["a"]), {"classes": ["a", "b"]}),
    Case("pass keypoints=2", yolo(BOX + " 0.1 0.2 2 0.3 0.4 2"), {"keypoints": 2}),
    Case("leave out masks=True", yolo(BOX, masks=True), {"masks": False}),
    Case(
        "annotations=...an empty label file",
        yolo(BOX, "boxes/a.txt"),
        {"annotations": "boxes"},
        yolo(""),
    ),
    Case(
        "pass the folder or the list",
        lambda: fl.read_yolo(saved("data.yaml", "train: images")),
        yolo(BOX, classes={0: "cat"}),
    ),
]


@pytest.mark.parametrize("case", TRANSFORMS + FILES, ids=str)
def test_annotations(case):
    case.follow()
