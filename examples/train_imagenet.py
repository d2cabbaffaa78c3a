"""Trains a torchvision model on ImageNet, as a plain PyTorch script would.

Only the import of DataLoader has been changed. Run it alone, or under torchrun:

    torchrun --standalone --nproc-per-node 8 examples/train_imagenet.py imagenet
"""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed
from torch.utils.data import DistributedSampler
from torchvision import datasets, models, transforms

from feedline.torch import DataLoader


def parse_arguments(words: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="has train/ and val/, each with class folders")
    parser.add_argument("--model", default="resnet18")
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--batch-size", type=int, default=256, help="for each rank")
    parser.add_argument("--learning-rate", type=float, default=0.1)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--checkpoint", type=Path, help="saved after each epoch, and resumed from")
    return parser.parse_args(words)


def read_datasets(arguments: argparse.Namespace) -> tuple[Any, Any]:
    size = arguments.image_size
    finish = [
        transforms.ToTensor(),
        transforms.Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
    ]
    augment = [transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip()]
    centre = [transforms.Resize(size * 8 // 7), transforms.CenterCrop(size)]
    return (
        datasets.ImageFolder(arguments.data / "train", transforms.Compose(augment + finish)),
        datasets.ImageFolder(arguments.data / "val", transforms.Compose(centre + finish)),
    )


def make_loader(dataset: Any, arguments: argparse.Namespace, *, shuffle: bool) -> Any:
    is_distributed = torch.distributed.is_initialized()
    return DataLoader(
        dataset,
        batch_size=arguments.batch_size,
        shuffle=shuffle and not is_distributed,
        sampler=DistributedSampler(dataset, shuffle=shuffle) if is_distributed else None,
        num_workers=arguments.workers,
        pin_memory=torch.cuda.is_available(),
    )


def run_epoch(model: Any, loader: Any, device: Any, optimizer: Any = None) -> str:
    """Trains if there is an optimizer, and otherwise only evaluates. Returns a summary."""
    model.train(optimizer is not None)
    totals = torch.zeros(3, device=device)  # The rows, their loss, and those classified rightly.
    start = time.perf_counter()
    for images, labels in loader:
        images, labels = (part.to(device, non_blocking=True) for part in (images, labels))
        with torch.set_grad_enabled(optimizer is not None):
            scores = model(images)
            loss = torch.nn.functional.cross_entropy(scores, labels)
        if optimizer is not None:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        totals[0] += len(labels)
        totals[1] += len(labels) * loss.detach()
        totals[2] += (scores.argmax(1) == labels).sum()
    if torch.distributed.is_initialized():
        torch.distributed.all_reduce(totals)
    rows, loss_sum, right = totals.tolist()
    rate = rows / (time.perf_counter() - start)
    return f"{rows:.0f} rows, loss {loss_sum / rows:.3f}, top-1 {right / rows:.1%}, {rate:.0f}/s"


def choose_device() -> Any:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cuda", torch.cuda.current_device())


def main() -> None:
    arguments, device = parse_arguments(), choose_device()
    is_distributed = "RANK" in os.environ
    if is_distributed:
        torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    train_set, val_set = read_datasets(arguments)
    train_loader = make_loader(train_set, arguments, shuffle=True)
    val_loader = make_loader(val_set, arguments, shuffle=False)

    network = models.get_model(arguments.model, num_classes=len(train_set.classes)).to(device)
    model = torch.nn.parallel.DistributedDataParallel(network) if is_distributed else network
    optimizer = torch.optim.SGD(model.parameters(), arguments.learning_rate, 0.9, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 30)
    saved = {"network": network, "optimizer": optimizer, "schedule": schedule}
    if arguments.checkpoint and arguments.checkpoint.exists():
        for name, state in torch.load(arguments.checkpoint, device).items():
            saved[name].load_state_dict(state)

    for epoch in range(schedule.last_epoch, arguments.epochs):
        if is_distributed:
            train_loader.sampler.set_epoch(epoch)
        training = run_epoch(model, train_loader, device, optimizer)
        validation = run_epoch(model, val_loader, device)
        schedule.step()
        if is_distributed and torch.distributed.get_rank() > 0:
            continue
        print(f"epoch {epoch}: train {training}; val {validation}", flush=True)
        if arguments.checkpoint:
            states = {name: part.state_dict() for name, part in saved.items()}
            torch.save(states, arguments.checkpoint)
    if is_distributed:
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
