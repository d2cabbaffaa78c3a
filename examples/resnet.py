"""What the torchrun and Ray Train examples share: ResNet-18, its data and its loops."""

import argparse
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import torch.distributed
import torchvision

import feedline as fl


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="has train/ and val/, each with class folders")
    parser.add_argument("output", type=Path, help="for checkpoints; a run resumes from the latest")
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--batch-size", type=int, default=64, help="for each worker")
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--save-every", type=int, default=500, help="steps")
    parser.add_argument("--log-rows", action="store_true", help="list each step's files in output")
    return parser


def read_datasets(data: Path, size: int) -> tuple[fl.Dataset, fl.Dataset]:
    normalize = fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD)
    train = fl.read_images(data / "train").transform(
        "image", fl.RandomResizedCrop(size), fl.RandomHorizontalFlip(), normalize
    )
    val = fl.read_images(data / "val", classes=train.classes).transform(
        "image", fl.Resize(size * 8 // 7), fl.CenterCrop(size), normalize
    )
    return train, val


class Learner:
    """The model and its optimiser, on one rank of a process group."""

    def __init__(self, classes: int, device: Any, row_log: Path | None) -> None:
        self.device, self.row_log, self.step = device, row_log, 0
        self.model = torchvision.models.resnet18(num_classes=classes).to(device)
        self.parallel = torch.nn.parallel.DistributedDataParallel(self.model)
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.1, 0.9, weight_decay=1e-4)

    def train(self, batch: dict[str, Any]) -> None:
        self.step += 1
        if self.row_log:
            with (self.row_log / f"rows-{os.getpid()}.jsonl").open("a") as log:
                print(json.dumps({"step": self.step, "files": batch["path"]}), file=log)
        scores = self.parallel.train()(batch["image"].to(self.device))
        loss = torch.nn.functional.cross_entropy(scores, batch["label"].to(self.device))
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

    def validate(self, batches: Iterable[dict[str, Any]]) -> dict[str, float]:
        """Scores the rows of all ranks. Batches are padded, and `valid` says which rows count."""
        totals = torch.zeros(2, device=self.device)
        for batch in batches:
            with torch.no_grad():
                guesses = self.model.eval()(batch["image"].to(self.device)).argmax(1)
            right = (guesses == batch["label"].to(self.device))[batch["valid"]]
            totals += torch.stack([right.sum(), torch.ones_like(right).sum()])
        torch.distributed.all_reduce(totals)
        return {"accuracy": float(totals[0] / totals[1]), "validated": int(totals[1])}

    def save(self, file: Path, data_state: dict[str, Any]) -> None:
        """The data's state is the same on every rank, so one rank's file serves any number."""
        weights = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
        torch.save({**weights, "step": self.step, "data": data_state}, file.with_suffix(".part"))
        file.with_suffix(".part").replace(file)

    def load(self, file: Path) -> dict[str, Any]:
        """Returns the data's state."""
        saved = torch.load(file, map_location=self.device)
        self.model.load_state_dict(saved["model"])
        self.optimizer.load_state_dict(saved["optimizer"])
        self.step = saved["step"]
        print(f"resuming after step {self.step}", flush=True)
        return dict(saved["data"])
