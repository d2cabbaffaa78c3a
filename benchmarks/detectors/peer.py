"""DETR's recipe in torchvision v2, tuned.

Pixels stay uint8 until the end, and are normalised in place. A worker builds the batch straight in
shared memory, and joins the boxes and labels, because each tensor that it sends has a fixed cost.
"""

import math
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from pycocotools import mask as run_lengths
from pycocotools.coco import COCO
from torchvision import io, tv_tensors
from torchvision.transforms import v2

from detectors import recipe


def random_size_crop(sample: dict[str, Any]) -> Any:
    least, most = recipe.CROP_SIDES
    sides = v2.functional.get_size(sample["image"])
    return v2.RandomCrop([random.randint(least, min(side, most)) for side in sides])(sample)


def compose() -> Any:
    resize = v2.RandomShortestSize(recipe.SHORT_SIDES, max_size=recipe.LONGEST_SIDE)
    crop = v2.Compose([v2.RandomShortestSize(recipe.SIDES_BEFORE_CROP), random_size_crop, resize])
    return v2.Compose(
        [
            v2.RandomHorizontalFlip(),
            v2.RandomChoice([resize, crop]),
            v2.SanitizeBoundingBoxes(),
            v2.ToImage(),
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
            v2.Normalize(recipe.MEAN, recipe.STD, inplace=True),
            v2.ConvertBoundingBoxFormat("CXCYWH"),
        ]
    )


def draw_masks(objects: list[dict[str, Any]], height: int, width: int) -> Any:
    if not objects:
        return torch.zeros(0, height, width, dtype=torch.uint8)
    parts = [run_lengths.frPyObjects(entry["segmentation"], height, width) for entry in objects]
    masks = run_lengths.decode([run_lengths.merge(part) for part in parts])
    return torch.from_numpy(masks).permute(2, 0, 1)


class Detection:
    def __init__(self, job: recipe.Job, uses_pillow: bool) -> None:
        self.job, self.uses_pillow, self.steps = job, uses_pillow, compose()
        self.coco = COCO(job.annotations)
        self.ids = list(self.coco.imgs)

    def __len__(self) -> int:
        return max(len(self.ids), recipe.LEAST_ROWS)

    def decode(self, path: Path) -> Any:
        if self.uses_pillow:
            image = Image.open(path)
            return image if image.mode == "RGB" else image.convert("RGB")
        return tv_tensors.Image(io.decode_image(str(path), "RGB"))

    def __getitem__(self, row: int) -> Any:
        entry = self.coco.imgs[self.ids[row % len(self.ids)]]
        objects = [found for found in self.coco.imgToAnns[entry["id"]] if not found["iscrowd"]]
        size = entry["height"], entry["width"]
        boxes = torch.tensor([found["bbox"] for found in objects]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        sample = {
            "image": self.decode(Path(self.job.images, entry["file_name"])),
            "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size),
            "labels": torch.tensor([found["category_id"] for found in objects], dtype=torch.int64),
        }
        if self.job.masks:
            sample["masks"] = tv_tensors.Mask(draw_masks(objects, *size))
        sample = self.steps(sample)
        height, width = sample["image"].shape[1:]
        sample["boxes"] = sample["boxes"] / torch.tensor([width, height, width, height])
        return sample


def shared_zeros(dtype: Any, *shape: int) -> Any:
    """New shared memory is zeroed by the system, so the padding need not be written."""
    storage = torch.UntypedStorage._new_shared(math.prod(shape) * dtype.itemsize)
    return torch.empty(0, dtype=dtype).set_(storage).view(shape)


def collate(samples: list[dict[str, Any]]) -> tuple[Any, ...]:
    size = [max(sample["image"].shape[axis] for sample in samples) for axis in (1, 2)]
    images = shared_zeros(torch.float32, len(samples), 3, *size)
    pixel_mask = shared_zeros(torch.bool, len(samples), *size)
    for row, sample in enumerate(samples):
        height, width = sample["image"].shape[1:]
        images[row, :, :height, :width] = sample["image"]
        pixel_mask[row, :height, :width] = True
    boxes, labels = (torch.cat([one[name] for one in samples]) for name in ("boxes", "labels"))
    counts = [len(sample["labels"]) for sample in samples]
    masks = [sample["masks"].as_subclass(torch.Tensor) for sample in samples if "masks" in sample]
    return images, pixel_mask, boxes, labels, counts, masks


def with_torchvision(job: recipe.Job, uses_pillow: bool) -> Iterable[Any]:
    loader: Iterable[Any] = torch.utils.data.DataLoader(
        Detection(job, uses_pillow),
        job.batch_size,
        shuffle=True,
        num_workers=job.workers,
        collate_fn=collate,
    )
    return loader
