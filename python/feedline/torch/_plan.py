"""Chooses how a DataLoader's batches are made, and explains the choice.

The user's own code always runs where torch would run it, which is in torch's workers if there are
any. There is no other way to keep all of its meaning.
"""

import enum
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from feedline._dataset import Dataset
from feedline._errors import FeedlineError
from feedline._loader import Loader
from feedline._verbs.joining import concat
from feedline.torch._outline import Outline, Place
from feedline.torch._parts import Images, Part

# Handing a batch to the engine and back takes about as long as torch takes for this many rows.
_FEWEST_TENSOR_ROWS = 16
# torch can gather a batch of a lone TensorDataset in one call, which is quicker below this size.
_FEWEST_TENSOR_BYTES = 32 * 1024

# This serves for a batch sampler that has no size. It affects only how far ahead the engine works.
_GUESSED_BATCH_SIZE = 32

# These errors mean that the engine cannot take a dataset. torch raises RuntimeError for a tensor
# that NumPy cannot view.
_REFUSALS = FeedlineError, TypeError, OverflowError, RuntimeError


class Mode(enum.Enum):
    BATCHES = enum.auto()  # The engine makes whole batches, in the trainer's process.
    SAMPLES = enum.auto()  # The engine helps to make the samples, wherever torch would make them.
    TORCH = enum.auto()  # The dataset's own code does everything.


class EngineRows(NamedTuple):
    """The rows of an outline's parts, joined into one Feedline dataset."""

    dataset: Dataset
    firsts: dict[int, int]  # Each part's first row in `dataset`, by the part's number.
    signature: list[Any]

    def numbers(self, places: list[Place]) -> list[int]:
        firsts = self.firsts
        return [firsts[part] + row for part, row in places]


def _join(parts: dict[int, Part], whole: bool, signature: list[Any]) -> EngineRows:
    datasets = [part.build(whole=whole) for part in parts.values()]
    types = {
        tuple((field.dtype, len(field.shape)) for field in dataset.schema.values())
        for dataset in datasets
    }
    if len(types) > 1:
        raise TypeError("the parts give different types")
    firsts = itertools.accumulate(map(len, datasets), initial=0)
    joined = concat(datasets) if len(datasets) > 1 else datasets[0]
    return EngineRows(joined, dict(zip(parts, firsts, strict=False)), signature)


def usual_batch_size(loader: Any) -> int | None:
    size = getattr(loader.batch_sampler, "batch_size", None)
    return size if type(size) is int and size > 0 else None


def _pins_without_cuda(loader: Any) -> bool:
    if torch.cuda.is_available():
        return False
    if hasattr(torch, "accelerator"):  # This came with torch 2.6.
        return bool(torch.accelerator.is_available())
    return bool(loader.pin_memory_device)


def _has_tiny_batches(loader: Any, outline: Outline) -> bool:
    rows = usual_batch_size(loader)
    if rows is None or not outline.has_only_tensors():
        return False
    lone = outline.lone_tensors()
    return rows < _FEWEST_TENSOR_ROWS or (
        lone is not None and rows * lone.row_bytes < _FEWEST_TENSOR_BYTES
    )


def _find_obstacle(loader: Any, outline: Outline) -> str | None:
    """Says why the engine cannot make whole batches, if it cannot."""
    for part in outline.parts:
        if part.obstacle:
            return f"in {part.name}, {part.obstacle}"
    if loader.batch_sampler is None:
        return "batch_size is None"
    if loader.collate_fn is not torch.utils.data.default_collate:
        return "there is a collate_fn"
    if loader.pin_memory and _pins_without_cuda(loader):
        return "Feedline pins memory only for CUDA"
    if loader.prefetch_factor == 0 or (loader.timeout and not loader.num_workers):
        return "torch refuses these arguments"
    if not loader.num_workers and _has_tiny_batches(loader, outline):
        return "the batches are so small that other threads would be no faster"
    return None


@dataclass
class Plan:
    """How one pass is made."""

    mode: Mode
    outline: Outline
    obstacle: str | None = None  # Why the engine does not make whole batches.
    rows: EngineRows | None = None
    engine_loader: Loader | None = None  # Only Mode.BATCHES has one.

    def explain(self, workers: int) -> str:
        where = "in torch's worker processes" if workers else "in this process"
        lines = [
            {
                Mode.BATCHES: "Whole batches are made in C, on threads of this process.",
                Mode.SAMPLES: f"Samples are made {where}, with help from C: {self.obstacle}.",
                Mode.TORCH: f"Samples are made in Python, {where}: {self.obstacle}.",
            }[self.mode]
        ]
        for part in self.outline.parts:
            is_helped = self.mode is Mode.SAMPLES and isinstance(part, Images)
            work = part.explain(uses_engine=self.mode is Mode.BATCHES or is_helped)
            width = max(len(name) for name, _ in work)
            lines += [part.name, *(f"  {name:{width}}  {place}" for name, place in work)]
        return "\n".join(lines)


def _find_rows(mode: Mode, outline: Outline, before: Plan | None) -> EngineRows | None:
    """Builds the engine's rows. That is slow for many files, so unchanged rows are reused."""
    signature = [mode, outline.signature()]
    if before and before.rows and before.rows.signature == signature:
        return before.rows
    parts = {
        number: part
        for number, part in enumerate(outline.parts)
        if mode is Mode.BATCHES or (isinstance(part, Images) and part.has_engine_rows)
    }
    return _join(parts, mode is Mode.BATCHES, signature) if parts else None


def _refused(outline: Outline, refusal: Exception) -> Plan:
    return Plan(Mode.TORCH, outline, f"the engine cannot take the dataset ({refusal})")


def plan_samples(outline: Outline, obstacle: str | None, before: Plan | None) -> Plan:
    if not any(isinstance(part, Images) and part.chain.runs_in_c() for part in outline.parts):
        return Plan(Mode.TORCH, outline, obstacle)
    try:
        return Plan(Mode.SAMPLES, outline, obstacle, _find_rows(Mode.SAMPLES, outline, before))
    except _REFUSALS as refusal:
        return _refused(outline, refusal)


def _plan_batches(loader: Any, outline: Outline, before: Plan | None) -> Plan:
    rows = _find_rows(Mode.BATCHES, outline, before)
    assert rows
    pins = bool(loader.pin_memory) and torch.cuda.is_available()
    engine_loader = before.engine_loader if before and before.rows is rows else None
    if engine_loader is None or bool(engine_loader._transfers) != pins:
        has_files = any(isinstance(part, Images) for part in outline.parts)
        engine_loader = Loader(
            rows.dataset,
            usual_batch_size(loader) or _GUESSED_BATCH_SIZE,
            to="torch",
            pin_memory=pins,
            shard=False,
            on_error="replace" if has_files else "raise",
        )
    return Plan(Mode.BATCHES, outline, None, rows, engine_loader)


def choose(loader: Any, before: Plan | None, known_obstacle: str | None) -> Plan:
    """`known_obstacle` is an obstacle to whole batches that only running the loader has shown."""
    outline = Outline(loader.dataset)
    if obstacle := _find_obstacle(loader, outline) or known_obstacle:
        return plan_samples(outline, obstacle, before)
    try:
        return _plan_batches(loader, outline, before)
    except _REFUSALS as refusal:
        return _refused(outline, refusal)
