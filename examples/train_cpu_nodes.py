"""Ray Train, with the decoding on nodes that have only CPUs. Mark those nodes when you start them:

ray start --address HEAD:6379 --resources '{"decoding": 64}'
python examples/train_cpu_nodes.py imagenet/train --workers 8 --decoders 16 --gpu

Every node must see the images at the same path. The batches are exactly those that the training
workers would have made by themselves.
"""

import argparse
from pathlib import Path
from typing import Any

import ray.train.torch
import torch
import torchvision

import feedline as fl
import feedline.ray


def train_on_worker(config: dict[str, Any]) -> None:
    options, shard = config["options"], ray.train.get_dataset_shard("train")
    model = torchvision.models.get_model(options.model, num_classes=config["classes"])
    model = ray.train.torch.prepare_model(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=1e-4)
    for _ in range(options.epochs):
        for batch in shard.iter_torch_batches(batch_size=options.batch_size):
            loss = torch.nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if ray.train.get_context().get_world_rank() == 0:
            print(shard.stats())  # If training waited, this says how many more decoders it needs.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="has a folder of images for each class")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--decoders", type=int, default=4, help="actors for each worker")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--model", default="resnet18", help="one of torchvision's")
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--batch-size", type=int, default=64, help="for each worker")
    parser.add_argument("--image-size", type=int, default=224)
    options = parser.parse_args()

    images = fl.read_images(options.images).transform(
        "image",
        fl.RandomResizedCrop(options.image_size),
        fl.RandomHorizontalFlip(),
        fl.TrivialAugmentWide(),
        fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD),
    )
    decoders = feedline.ray.Workers(options.decoders, resources={"decoding": 1})
    ray.train.torch.TorchTrainer(
        train_on_worker,
        train_loop_config={"options": options, "classes": len(images.classes or [])},
        datasets={"train": images.drop("path")},
        dataset_config=feedline.ray.DataConfig(
            loader_options={"shuffle": True, "workers": decoders}
        ),
        scaling_config=ray.train.ScalingConfig(num_workers=options.workers, use_gpu=options.gpu),
    ).fit()


if __name__ == "__main__":
    main()
