"""Turns a loader's batch into a model's keyword arguments, as a Trainer's collators do for rows."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch

from feedline import _states
from feedline._dataset import Batch
from feedline._errors import ArgumentError
from feedline._frameworks import generators
from feedline._loader import Loader

LABEL_NAMES = "label", "label_ids", "labels"

# The padding that an error advises for each column. transformers' losses ignore labels of -100.
_PADDING = {"input_ids": "pad_token_id", **dict.fromkeys(LABEL_NAMES, "-100")}


class Columns:
    """Chooses what a model or a data collator gets of each batch.

    Args:
        unwanted: Columns that only the loader needs.
        drops_repeats: Leaves out the rows that are not `valid`. If the batch has no others, one
            stays, because every rank must take its step.
    """

    def __init__(self, unwanted: Collection[str], *, drops_repeats: bool) -> None:
        self._unwanted, self._drops_repeats = unwanted, drops_repeats

    def __call__(self, batch: Batch) -> Batch:
        columns = {name: values for name, values in batch.items() if name not in self._unwanted}
        if not (self._drops_repeats and "valid" in batch and "valid" in self._unwanted):
            return columns
        slots = batch["valid"].nonzero()[:, 0].tolist() or [0]
        if len(slots) == len(batch["valid"]):
            return columns
        return {
            name: [values[slot] for slot in slots] if isinstance(values, list) else values[slots]
            for name, values in columns.items()
        }


def _is_uneven(values: Any) -> bool:
    return isinstance(values, list) and any(isinstance(row, torch.Tensor) for row in values)


def _advise_padding(batch: Batch) -> str:
    """Spells a `collate` whose padding a model neither attends to nor counts in its loss."""
    entries = []
    for name, values in batch.items():
        if name == "input_ids" and "attention_mask" not in batch:
            entries.append(f'"{name}": feedline.Padded(pad_token_id, mask="attention_mask")')
        elif _is_uneven(values):
            entries.append(f'"{name}": feedline.Padded({_PADDING.get(name, "")})')
    return ", ".join(entries)


def _as_input(name: str, values: Any) -> Any:
    """Gives numbers the dtypes that transformers' collators make of Python's."""
    if isinstance(values, list):
        return values
    if values.dtype == torch.float64:
        return values.float()
    is_label = name in LABEL_NAMES
    is_pixels = values.dtype == torch.uint8 and not is_label
    is_mask = values.dtype == torch.bool and not (is_label and values.ndim == 1)
    return values if values.is_floating_point() or is_pixels or is_mask else values.long()


def as_inputs(batch: Batch) -> dict[str, Any]:
    """Does the work of `default_data_collator`, without taking the batch apart into rows."""
    if uneven := [name for name, values in batch.items() if _is_uneven(values)]:
        raise ArgumentError(
            f'the rows of column "{uneven[0]}" differ in shape; give the Trainer a data_collator, '
            f'or add to its loader_options={{"collate": {{{_advise_padding(batch)}}}}}'
        )
    renamed = {} if "labels" in batch else dict.fromkeys(LABEL_NAMES, "labels")
    return {renamed.get(name, name): _as_input(name, values) for name, values in batch.items()}


def _as_feature(value: Any) -> Any:
    """Collators expect numbers and tokens as Python's values, and other arrays as tensors."""
    if not isinstance(value, torch.Tensor):
        return value
    is_plain = value.ndim == 0 or (value.ndim == 1 and not value.is_floating_point())
    return value.tolist() if is_plain else value


class RowCollator:
    """A `collate_fn` that calls a data collator with the batch's rows."""

    def __init__(self, data_collator: Callable[[list[Batch]], Any], columns: Columns) -> None:
        self.data_collator, self._columns = data_collator, columns
        self.__name__ = getattr(data_collator, "__name__", type(data_collator).__name__)

    def __call__(self, batch: Batch) -> Any:
        batch = self._columns(batch)
        rows = zip(*batch.values(), strict=True)
        return self.data_collator(
            [dict(zip(batch, map(_as_feature, row), strict=True)) for row in rows]
        )


def seeded_for_batch(loader: Loader) -> AbstractContextManager[None]:
    """Seeds the global generators from the loader's position, and then puts them back.

    A collator that masks tokens at random then gives a resumed run the batches that an
    uninterrupted run has, as it does on a worker.
    """
    key = loader._options["seed"] % 2**64, loader.rank, *_states.position(loader.state_dict())
    return generators.seeded(*np.random.SeedSequence(key).generate_state(3).tolist())


def without_valid(inputs: Any) -> Any:
    """A `collate_fn` may pass on the column `valid`, which no model takes."""
    if isinstance(inputs, Mapping) and "valid" in inputs:
        return {name: values for name, values in inputs.items() if name != "valid"}
    return inputs
