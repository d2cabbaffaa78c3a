"""Generated COCO files, and pycocotools as the reference for reading them."""

import contextlib
import io
import json
import warnings

import numpy as np
from PIL import Image
from pycocotools import mask as run_lengths
from pycocotools.coco import COCO

import feedline as fl

EVERYTHING = {"keypoints": True, "masks": True, "crowds": True}


def listed_runs(mask):
    changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=0))
    counts = np.diff([0, *changes, mask.size])
    return {"size": list(mask.shape), "counts": counts.tolist()}


def compressed_runs(mask):
    runs = run_lengths.encode(np.asfortranarray(mask, np.uint8))
    return {"size": runs["size"], "counts": runs["counts"].decode()}


def random_segmentation(rng, width, height):
    """Polygons may cross themselves and leave the image, and often have vertices that are ties."""
    if rng.random() < 0.3:
        mask = (rng.random((height, width)) < rng.choice([0, 0.02, 0.5, 0.98, 1])).astype(np.uint8)
        return rng.choice([listed_runs, compressed_runs])(mask)
    polygons = (
        rng.uniform(-0.2, 1.2, (rng.integers(3, 9), 2)) * [width, height]
        for _ in range(rng.integers(1, 4))
    )
    return [polygon.round(rng.choice([0, 1, 2, 12])).ravel().tolist() for polygon in polygons]


def random_document(seed=0, images=4, objects=12):
    """The last image has no objects, and no list is in the order of its ids."""
    rng = np.random.default_rng(seed)
    entries = [
        {"id": id, "file_name": f"{id}.png", "width": width, "height": height}
        for id, (width, height) in zip(
            (rng.permutation(images) * 7).tolist(),
            rng.integers(20, 60, (images, 2)).tolist(),
            strict=True,
        )
    ]
    annotations = []
    for number in range(objects):
        image = entries[number % (images - 1)]
        annotations.append(
            {
                "id": 900 - number,
                "image_id": image["id"],
                "category_id": [4, 1][number % 2],
                "iscrowd": int(number % 5 == 4),
                "bbox": rng.uniform(0, 10, 4).round(2).tolist(),
                "keypoints": rng.integers([20, 20, 3], size=(2, 3)).ravel().tolist(),
                "segmentation": random_segmentation(rng, image["width"], image["height"]),
            }
        )
    categories = [
        {"id": id, "name": name, "keypoints": ["nose", "tail"]}
        for id, name in ((4, "cat"), (1, "écureuil"))
    ]
    return {"images": entries, "annotations": annotations, "categories": categories}


def write_images(folder, document):
    for image in document["images"]:
        (folder / image["file_name"]).parent.mkdir(parents=True, exist_ok=True)
        size = image["width"], image["height"]
        Image.new("L", size, image["id"] % 256).save(folder / image["file_name"], "PNG")


def read(folder, document, **options):
    """Saves a document, or some bytes, as annotations.json in the folder of its images."""
    data = document if isinstance(document, bytes) else json.dumps(document).encode()
    (folder / "annotations.json").write_bytes(data)
    return fl.read_coco(folder, folder / "annotations.json", **options)


def expected_rows(annotations, *, keypoints=False, masks=False, crowds=False):
    with contextlib.redirect_stdout(io.StringIO()):
        reference = COCO(annotations)
    for id, image in reference.imgs.items():
        objects = [item for item in reference.imgToAnns[id] if crowds or not item["iscrowd"]]
        boxes = np.reshape([item["bbox"] for item in objects], (-1, 4))
        row = {
            "image_id": id,
            "boxes": np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).astype(np.float32),
            "labels": np.array([item["category_id"] for item in objects], np.int64),
        }
        if keypoints:
            count = len(reference.dataset["categories"][0]["keypoints"])
            points = np.array([item["keypoints"] for item in objects], np.float32)
            row["keypoints"] = points.reshape(-1, count, 3)
        if masks:
            # pycocotools makes its arrays in a way that NumPy 2 warns of.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                planes = np.array([reference.annToMask(item) for item in objects], np.uint8)
            row["masks"] = planes.reshape(-1, image["height"], image["width"])
        if crowds:
            row["iscrowd"] = np.array([item["iscrowd"] for item in objects], np.int64)
        yield row


def assert_rows(rows, expected):
    for row, wanted in zip(rows, expected, strict=True):
        for name, value in wanted.items():
            assert np.asarray(row[name]).dtype == np.asarray(value).dtype, name
            assert np.array_equal(row[name], value), (wanted["image_id"], name)
