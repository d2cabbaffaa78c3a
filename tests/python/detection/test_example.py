"""The example that fine-tunes a detector."""

import re
import runpy
import sys
from types import SimpleNamespace

import torch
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
    YolosForObjectDetection(config).save_pretrained(tmp_path / "before")
    words = [images, images, "--model", tmp_path / "before", "--output", tmp_path / "after"]
    words += ["--size=32", "--epochs=6", "--learning-rate=0.01", "--device=cpu"]
    monkeypatch.setattr(sys, "argv", [EXAMPLE, *map(str, words)])
    runpy.run_path(EXAMPLE, run_name="__main__")
    losses = re.findall(r"loss ([\d.]+), found \d+ of 12 objects", capsys.readouterr().out)
    assert len(losses) == 6
    assert float(losses[-1]) < float(losses[0])
    assert YolosConfig.from_pretrained(tmp_path / "after").num_labels == 3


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
