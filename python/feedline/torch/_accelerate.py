"""Keeps the DataLoader's speed under accelerate, which replaces any loader with torch's own."""

from typing import Any

import torch

from feedline._frameworks import versions
from feedline.torch._loader import DataLoader
from feedline.torch._workers import delivery_options

_OPTIONS = (
    *("num_workers", "multiprocessing_context", "timeout"),
    *("collate_fn", "worker_init_fn", "generator"),
)


def _convert(loader: Any, kind: type) -> Any:
    """Returns a loader of another class, which has the same dataset, samplers and options."""
    if isinstance(loader.dataset, torch.utils.data.IterableDataset):
        batching = ["batch_size", "drop_last"]
    elif loader.batch_size is None and loader.batch_sampler is not None:
        batching = ["batch_sampler"]
    else:
        batching = ["batch_size", "drop_last", "sampler"]
    options = {name: getattr(loader, name) for name in (*_OPTIONS, *batching)}
    return kind(loader.dataset, **options, **delivery_options(loader))


def _adjust_nothing() -> None:
    """Replaces a method that, in older releases, fails on any state that is not torchdata's."""


def prepare(accelerator: Any, loader: DataLoader[Any]) -> Any:
    """Has accelerate shard and wrap the loader, and puts Feedline's back inside the wrapper."""
    if hasattr(loader, "base_dataloader"):
        return loader  # accelerate's wrapper passes for the class of the loader inside it.
    prepared = accelerator.prepare_data_loader(_convert(loader, torch.utils.data.DataLoader))
    inner = versions.internal("accelerate", "feedline.huggingface", prepared, "base_dataloader")
    prepared.base_dataloader = _convert(inner, DataLoader)
    prepared.dl_state_dict = prepared.base_dataloader.state_dict()
    prepared.adjust_state_dict_for_prefetch = _adjust_nothing
    prepared._is_accelerate_prepared = True
    return prepared
