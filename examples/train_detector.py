"""Fine-tunes a small detector from transformers on a YOLO or COCO dataset.

python examples/train_detector.py pets/images/train pets/images/val
python examples/train_detector.py train2017 val2017 --coco instances_{train,val}2017.json

After each epoch it maps its predictions back to the original validation images, and scores them
there. --model may name any detector that predicts as DETR does, such as hustvl/yolos-tiny.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from torchvision.ops import box_convert, box_iou
from transformers import AutoModelForObjectDetection

import feedline as fl

NORMALIZE = fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD)


def for_training(scenes: fl.Dataset, size: int) -> fl.Dataset:
    return scenes.transform(
        "image",
        fl.RandomIoUCrop(),
        fl.RandomHorizontalFlip(),
        fl.RandomPhotometricDistort(),
        fl.Letterbox(size),
        fl.ClampBoundingBoxes(),
        fl.SanitizeBoundingBoxes(),  # It drops the boxes that the crop has lost, with their labels.
        NORMALIZE,
        fl.ConvertBoundingBoxFormat("CXCYWH", normalize=True),
        boxes="boxes",
        labels="labels",
    )


def for_validation(scenes: fl.Dataset, size: int) -> fl.Dataset:
    """The boxes are not named, so they stay in the pixels of the original image."""
    return scenes.transform("image", fl.Letterbox(size), NORMALIZE, scale="scale", offset="offset")


def train(model: Any, optimizer: Any, loader: fl.Loader) -> float:
    """Returns the epoch's mean loss."""
    model.train()
    total = 0.0
    for batch in loader:
        pairs = zip(batch["boxes"], batch["labels"], strict=True)
        targets = [{"boxes": boxes, "class_labels": labels} for boxes, labels in pairs]
        loss = model(pixel_values=batch["image"], labels=targets).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        total += loss.item()
    return total / len(loader)


def validate(model: Any, loader: fl.Loader, size: int) -> tuple[int, int]:
    """Counts the objects that are found with their class and an IoU over 0.5, and all objects."""
    model.eval()
    found = objects = 0
    for batch in loader:
        with torch.no_grad():
            output = model(pixel_values=batch["image"])
        corners = box_convert(output.pred_boxes, "cxcywh", "xyxy") * size
        corners = (corners - batch["offset"].tile(2)[:, None]) / batch["scale"].tile(2)[:, None]
        classes = output.logits.argmax(-1)  # The last class means that there is no object.
        for row, (boxes, labels) in enumerate(zip(batch["boxes"], batch["labels"], strict=True)):
            is_hit = (box_iou(boxes, corners[row]) > 0.5) & (labels[:, None] == classes[row])
            found, objects = found + int(is_hit.any(1).sum()), objects + len(boxes)
    return found, objects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs=2, help="the folders for training and for validation")
    parser.add_argument("--coco", nargs=2, help="their annotation files; YOLO needs none")
    parser.add_argument("--model", default="facebook/detr-resnet-50")
    parser.add_argument("--output", type=Path, default=Path("detector"))
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--learning-rate", type=float, default=5e-5)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    if options.coco:
        scenes, held_out = map(fl.read_coco, options.images, options.coco)
    else:
        scenes, held_out = map(fl.read_yolo, options.images)
    names = scenes.classes
    if not names:
        highest = max(max(labels, default=0) for labels in scenes.column("labels"))
        names = [str(label) for label in range(highest + 1)]

    shared = {"batch_size": options.batch_size, "to": "torch", "device": options.device}
    training = fl.Loader(for_training(scenes, options.size), shuffle=True, **shared)
    validation = fl.Loader(for_validation(held_out, options.size), **shared)

    model = AutoModelForObjectDetection.from_pretrained(
        options.model, id2label=dict(enumerate(names)), ignore_mismatched_sizes=True
    ).to(options.device)
    optimizer = torch.optim.AdamW(model.parameters(), options.learning_rate)
    for epoch in range(options.epochs):
        loss = train(model, optimizer, training)
        found, objects = validate(model, validation, options.size)
        print(f"epoch {epoch}: loss {loss:.3f}, found {found} of {objects} objects")
    model.save_pretrained(options.output)


if __name__ == "__main__":
    main()
