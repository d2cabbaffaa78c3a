"""The example that fine-tunes a detector."""

import re
import runpy
import sys
from types import SimpleNamespace

import numpy as np
import torch
from PIL import Image
from transformers import YolosConfig, YolosForObjectDetection

import feedline as fl
from support.paths import CHECKOUT
from support.yolo_files import random_labels, write_yolo

EXAMPLE = str(CHECKOUT / "examples/train_detector.py")


def test_it_fine_tunes_a_model_with_other_classes(tmp_path, monkeypatch, capsys):
    images = write_yolo(tmp_path, random_labels(8))
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_detection_tokens": 4}
    config = YolosConfig(num_hidden_layers=1, num_attention_heads=1, image_size=[32, 32], **sizes)
    before = YolosForObjectDetection(config)
    before.save_pretrained(tmp_path / "before")
    words = [images, images, "--model", tmp_path / "before", "--output", tmp_path / "after"]
    words += ["--size=32", "--epochs=2", "--device=cpu"]
    monkeypatch.setattr(sys, "argv", [EXAMPLE, *map(str, words)])
    runpy.run_path(EXAMPLE, run_name="__main__")
    assert len(re.findall(r"loss [\d.]+, found \d+ of 12 objects", capsys.readouterr().out)) == 2
    after = YolosForObjectDetection.from_pretrained(tmp_path / "after")
    assert after.config.num_labels == 3
    change = (after.vit.layernorm.weight - before.vit.layernorm.weight).abs().max()
    assert 0 < change < 0.01


def test_training_boxes_are_shares_that_lie_on_their_objects(tmp_path):
    images = write_yolo(tmp_path, {"a": "0 0.375 0.5 0.25 0.5"})
    scene = Image.new("RGB", (128, 128))
    scene.paste((255, 255, 255), (32, 32, 64, 96))
    scene.save(images / "a.png")
    scenes = fl.read_yolo(images).take([0] * 8)
    for row in runpy.run_path(EXAMPLE)["for_training"](scenes, 64):
        ((*centre, width, height),) = row["boxes"] * 64
        red = row["image"][0]
        assert red[int(centre[1]), int(centre[0])] == red.max()
        painted = np.sum(red > red.max() - 0.1)
        assert (width - 3) * (height - 3) < painted


def test_predictions_are_mapped_back_to_the_original_image(tmp_path):
    """Letterbox doubles the image of 40 by 20, and puts it 20 rows down."""
    labels = {"a": "1 0.25 0.25 0.2 0.2\n0 0.25 0.25 0.2 0.2\n1 0.25 0.375 0.2 0.1", "b": None}
    scenes = fl.read_yolo(write_yolo(tmp_path, labels, size=(40, 20)))

    class Oracle(torch.nn.Module):
        def forward(self, pixel_values):
            boxes, logits = torch.tensor([0.25, 0.375, 0.2, 0.1]), torch.tensor([0, 1, 0])
            return SimpleNamespace(pred_boxes=boxes.tile(2, 1, 1), logits=logits.tile(2, 1, 1))

    example = runpy.run_path(EXAMPLE)
    loader = fl.Loader(example["for_validation"](scenes, 80), 2, to="torch")
    assert example["validate"](Oracle(), loader, 80) == (1, 3)
