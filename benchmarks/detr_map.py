"""The mAP of a pretrained DETR on COCO, through Feedline and through the model's own processor.

Both give the model the same batches of images. pycocotools scores the predictions, once they have
been mapped back to each image's original size.
"""

import argparse
import contextlib
import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import feedline as fl

TOLERANCE = 0.005

Batch = tuple[Any, Any, Any, list[int]]
"""The pixels, the pixel mask, each image's original height and width, and the images' ids."""


def through_feedline(given: argparse.Namespace, processor: Any) -> Iterator[Batch]:
    dataset = fl.read_coco(given.images, given.annotations).transform(
        "image",
        fl.Resize(processor.size["shortest_edge"], max_size=processor.size["longest_edge"]),
        fl.Normalize(processor.image_mean, processor.image_std),
        original_size="original_size",
    )
    loader = fl.Loader(
        dataset.take(range(min(len(dataset), given.rows))),
        given.batch_size,
        columns=["image", "pixel_mask", "original_size", "image_id"],
        collate={"image": fl.Padded(mask="pixel_mask")},
        to="torch",
    )
    for pixels, pixel_mask, sizes, ids in loader:
        yield pixels, pixel_mask, sizes, ids.tolist()


def through_processor(given: argparse.Namespace, processor: Any, coco: Any) -> Iterator[Batch]:
    entries = coco.dataset["images"][: given.rows]
    for first in range(0, len(entries), given.batch_size):
        batch = entries[first : first + given.batch_size]
        images = [Image.open(given.images / entry["file_name"]).convert("RGB") for entry in batch]
        inputs = processor(images, return_tensors="pt")
        sizes = torch.tensor([(image.height, image.width) for image in images])
        yield inputs["pixel_values"], inputs["pixel_mask"], sizes, [entry["id"] for entry in batch]


def predict(model: Any, processor: Any, batches: Iterable[Batch]) -> Iterator[dict[str, Any]]:
    for pixels, pixel_mask, sizes, ids in batches:
        with torch.inference_mode():
            outputs = model(pixels.to(model.device), pixel_mask.to(model.device))
        results = processor.post_process_object_detection(outputs, threshold=0, target_sizes=sizes)
        for image, found in zip(ids, results, strict=True):
            columns = (found[name].tolist() for name in ("boxes", "labels", "scores"))
            for (left, top, right, bottom), label, score in zip(*columns, strict=True):
                box = [left, top, right - left, bottom - top]
                yield {"image_id": image, "category_id": label, "bbox": box, "score": score}


def mean_average_precision(coco: Any, predictions: list[dict[str, Any]]) -> float:
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(coco, coco.loadRes(predictions), "bbox")
        evaluation.params.imgIds = sorted({found["image_id"] for found in predictions})
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(evaluation.stats[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="the folder that holds annotations/")
    parser.add_argument("--split", default="train2017")
    parser.add_argument("--model", default="facebook/detr-resnet-50")
    parser.add_argument("--rows", type=int, default=5000, help="the most images to score")
    parser.add_argument("--batch-size", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    given.images = given.coco / given.split
    given.annotations = given.coco / f"annotations/instances_{given.split}.json"
    library: Any = transformers
    processor = library.AutoImageProcessor.from_pretrained(given.model)
    model = library.AutoModelForObjectDetection.from_pretrained(given.model).to(given.device).eval()
    coco = COCO(given.annotations)
    ours, theirs = (
        mean_average_precision(coco, list(predict(model, processor, batches)))
        for batches in (
            through_feedline(given, processor),
            through_processor(given, processor, coco),
        )
    )
    print(f"mAP through Feedline: {ours:.4f}")
    print(f"mAP through {type(processor).__name__}: {theirs:.4f}")
    if abs(ours - theirs) > TOLERANCE:
        sys.exit(f"they differ by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
