"""The numbers of DETR's recipe, and the recipe in Feedline."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

import feedline as fl

SHORT_SIDES, LONGEST_SIDE = list(range(480, 801, 32)), 1333
SIDES_BEFORE_CROP, CROP_SIDES = [400, 500, 600], (384, 600)
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# A small sample of COCO is repeated to this length, so that no epoch ends during a measurement.
LEAST_ROWS = 100_000


@dataclass(frozen=True)
class Job:
    images: str
    annotations: str
    masks: bool
    batch_size: int
    workers: int


def with_feedline(job: Job) -> Iterable[Any]:
    coco = fl.read_coco(job.images, job.annotations, masks=job.masks)
    resize = fl.RandomShortestSize(SHORT_SIDES, max_size=LONGEST_SIDE)
    crop = [fl.RandomShortestSize(SIDES_BEFORE_CROP), fl.RandomSizeCrop(*CROP_SIDES), resize]
    dataset = coco.take(np.arange(max(len(coco), LEAST_ROWS)) % len(coco)).transform(
        "image",
        fl.RandomHorizontalFlip(),
        fl.RandomChoice([resize, crop]),
        fl.SanitizeBoundingBoxes(),
        fl.Normalize(MEAN, STD),
        fl.ConvertBoundingBoxFormat("CXCYWH", normalize=True),
        boxes="boxes",
        labels="labels",
        mask="masks" if job.masks else None,
    )
    return fl.Loader(
        dataset,
        job.batch_size,
        columns=[
            "image",
            "pixel_mask",
            "boxes",
            "labels",
            "labels.offsets",
            *["masks"] * job.masks,
        ],
        collate={
            "image": fl.Padded(mask="pixel_mask"),
            "boxes": fl.Jagged(),
            "labels": fl.Jagged(),
        },
        shuffle=True,
        threads=job.workers,
        to="torch",
    )
