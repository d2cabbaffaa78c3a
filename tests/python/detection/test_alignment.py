"""Annotations that a transform forgets are caught, if their source says what they are."""

import pickle

import pytest

import feedline as fl
from support.coco_files import EVERYTHING, random_document, read, write_images
from support.yolo_files import random_labels, write_yolo

ALL = {"boxes": "boxes", "labels": ["labels", "iscrowd"], "keypoints": "keypoints", "mask": "masks"}
DROPPING = fl.RandomIoUCrop(), fl.SanitizeBoundingBoxes()


@pytest.fixture
def coco(tmp_path):
    write_images(tmp_path, document := random_document())
    return read(tmp_path, document, **EVERYTHING)


def load(dataset, **options):
    return next(iter(fl.Loader(dataset, 2, **options)))


@pytest.mark.parametrize(
    ("keyword", "column", "named"),
    [
        ("labels", "labels", "iscrowd"),
        ("labels", "iscrowd", "labels"),
        ("keypoints", "keypoints", None),
        ("mask", "masks", None),
    ],
)
def test_entries_that_outlive_their_boxes_are_refused(coco, keyword, column, named):
    forgetful = coco.transform("image", *DROPPING, **ALL | {keyword: named})
    with pytest.raises(ValueError, match=f'"{column}" would no longer match.*{keyword}=, or drop'):
        load(forgetful)
    load(forgetful.drop(column))
    load(forgetful, columns=["image", "boxes"])
    load(pickle.loads(pickle.dumps(coco.transform("image", *DROPPING, **ALL))))


@pytest.mark.parametrize(
    "step", [fl.Resize(9), fl.RandomApply([fl.RandomHorizontalFlip()]), fl.RandAugment()]
)
def test_boxes_that_do_not_follow_the_image_get_a_warning(tmp_path, step):
    yolo = fl.read_yolo(write_yolo(tmp_path, random_labels(3))).rename({"boxes": "places"})
    moved, followed = (yolo.transform("image", step, boxes=name) for name in (None, "places"))
    for forgetful in moved, fl.concat([followed, moved]), followed.transform("image", step):
        with pytest.warns(fl.FeedlineWarning, match='"places" does not follow.*boxes=, or drop'):
            load(forgetful)
    load(followed)
    load(moved.drop("places"))


def test_pipelines_that_are_sound_are_left_alone(coco):
    load(coco.transform("image", fl.DecodeImage(), fl.ColorJitter(0.5), fl.Normalize([0], [1])))
    load(coco.transform("image", fl.Letterbox(32), scale="scale", offset="offset"))
    load(coco.transform("image", fl.Resize(9), into="thumbnail"))
    load(coco.transform("image", *DROPPING, **ALL, into="view"))
    load(coco.transform("image", fl.Resize(30), **ALL).cache().transform("image", *DROPPING, **ALL))
    own = coco.select("image", "boxes").transform("image", fl.Resize(9))
    load(own.map(lambda row: {"boxes": row["boxes"] / 2}, uneven=["boxes"]))


def test_a_flip_of_keypoints_without_their_pairs_gets_a_warning(coco):
    flip = fl.RandomChoice([fl.RandomHorizontalFlip(), fl.Pad(1)])
    with pytest.warns(fl.FeedlineWarning, match=r"pass flip_pairs.*or flip_pairs=\[\]"):
        load(pickle.loads(pickle.dumps(coco.transform("image", flip, **ALL))))
    for pairs in [(0, 1)], []:
        load(coco.transform("image", flip, **ALL, flip_pairs=pairs))
