"""Scenes whose pixels show where their annotations should be, saved as both COCO and YOLO.

An object is a white rectangle in the channel that its label names.
"""

import json

import numpy as np
from PIL import Image

import feedline as fl

COLUMNS = "image", "boxes", "labels", "masks"
CLASSES = ["red", "green", "blue"]


def write_scenes(root, count=12, malformed=()):
    """Returns the scenes as read_coco and as read_yolo give them."""
    rng = np.random.default_rng(0)
    images, annotations = [], []
    for row in range(count):
        width, height = rng.integers(50, 90, 2).tolist()
        pixels, lines = np.zeros((height, width, 3), np.uint8), []
        for label in range(row % 4):
            x, y, across, down = rng.integers([0, 0, 10, 10], 25).tolist()
            pixels[y : y + down, x : x + across, label] = 255
            polygon = [x, y, x + across, y, x + across, y + down, x, y + down]
            box = [] if row in malformed else [x, y, across, down]
            annotations.append(
                {"image_id": row, "category_id": label, "bbox": box, "segmentation": [polygon]}
            )
            shares = np.divide(polygon, [width, height] * 4) if box else []
            lines.append(" ".join(map(str, [label, *shares])))
        Image.fromarray(pixels).save(root / f"{row:02}.png")
        (root / f"{row:02}.txt").write_text("\n".join(lines))
        images.append({"id": row, "file_name": f"{row:02}.png"})
    categories = [{"id": label, "name": name} for label, name in enumerate(CLASSES)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (root / "scenes.json").write_text(json.dumps(document))
    coco = fl.read_coco(root, root / "scenes.json", masks=True)
    yolo = fl.read_yolo(root, annotations=root, classes=CLASSES, masks=True)
    return coco.select(*COLUMNS), yolo.select(*COLUMNS)


def augmented(scenes):
    steps = fl.RandomIoUCrop(), fl.RandomHorizontalFlip(), fl.RandomResize(40, 60)
    return scenes.transform(
        "image", *steps, fl.SanitizeBoundingBoxes(4), boxes="boxes", labels="labels", mask="masks"
    )


def bounds_of(flags):
    ys, xs = np.nonzero(flags)
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


def checked(loader):
    """Returns the batches, once each of their boxes and masks has been found on its object."""
    batches, objects = list(loader), 0
    for batch in batches:
        for image, *annotations in zip(*(batch[name] for name in COLUMNS), strict=True):
            for box, label, mask in zip(*annotations, strict=True):
                np.testing.assert_allclose(bounds_of(image[label] > 127), box, atol=1.5)
                np.testing.assert_allclose(bounds_of(mask), box, atol=1.5)
                objects += 1
    assert objects > 0
    return batches
