"""`Accelerator.gather_for_metrics`, for a loader's batches.

accelerate's own needs batches of one size on all ranks, and cuts the repeated rows off the end of
the last gathered batch. A loader's batches may differ in size, and any rank's may hold rows that
must not count. So each rank leaves those rows out first, and then uneven parts are gathered.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from feedline import _native
from feedline._arrays import require
from feedline._collation.results import map_leaves
from feedline._loader import Loader


class CurrentBatch:
    """The latest batch of an iteration. It is what accelerate holds as its active dataloader."""

    end_of_dataloader = False
    remainder = -1  # accelerate has nothing to cut off.

    def __init__(self, loader: Loader, batch_size: int) -> None:
        self.loader, self._batch_size = loader, batch_size

    @cached_property
    def share(self) -> int:
        """A number that is equal in processes whose loaders read the same rows."""
        return hash((int(self.loader.fingerprint, 16), self.loader.rank))

    def ids(self) -> np.ndarray[Any, Any]:
        """The id of the row in each slot, or -1 for padding and for a bad row's replacement."""
        return np.frombuffer(_native.latest_ids(self.loader._handle), np.int64)

    def entries_to_keep(self, length: int) -> list[int]:
        """Chooses among the entries of a result that was computed from this batch.

        A result is taken to have an entry for each row if it is as long as this batch or as a full
        batch. The second case is for loops that gather `loss.repeat(batch_size)`.
        """
        ids = self.ids()
        slots: list[int] = np.flatnonzero(ids >= 0).tolist()
        return slots if not slots or length in (len(ids), self._batch_size) else [*range(length)]


def _first_readers(shares: Sequence[int]) -> list[int]:
    """Of the processes that have read the same rows, only the first counts."""
    return [shares.index(share) for share in dict.fromkeys(shares)]


def _gather_tensor(accelerator: Any, batch: CurrentBatch, tensor: Any) -> Any:
    tensor = torch.atleast_1d(tensor)
    kept = batch.entries_to_keep(len(tensor))
    tensor = tensor if len(kept) == len(tensor) else tensor[kept]
    if accelerator.num_processes == 1:
        return tensor
    own = torch.tensor([[batch.share, len(tensor)]], device=accelerator.device)
    shares, lengths = accelerator.gather(own).T.tolist()
    longest = max(*lengths, 1)
    padding = tensor.new_zeros((longest - len(tensor), *tensor.shape[1:]))
    parts = accelerator.gather(torch.cat([tensor, padding])).split(longest)
    return torch.cat([parts[process][: lengths[process]] for process in _first_readers(shares)])


def _gather_objects(batch: CurrentBatch, objects: Any) -> list[Any]:
    own = batch.share, [objects[entry] for entry in batch.entries_to_keep(len(objects))]
    gathered = require("accelerate", "gather_for_metrics").utils.gather_object([own])
    shares, parts = zip(*gathered, strict=True)
    return [entry for process in _first_readers(shares) for entry in parts[process]]


def _is_nest_of_tensors(data: Any) -> bool:
    """Returns true for a tensor, or for containers that hold nothing but tensors.

    A list of dicts does not count, because detection models give a dict for each row.
    """
    if isinstance(data, list) and any(isinstance(item, dict) for item in data):
        return False
    leaves: list[Any] = []
    map_leaves(leaves.append, data)
    return bool(leaves) and all(isinstance(leaf, torch.Tensor) for leaf in leaves)


def gather(accelerator: Any, input_data: Any, use_gather_object: bool = False) -> Any:
    """Replaces an accelerator's `gather_for_metrics`. Other kinds of loader get the original."""
    batch = accelerator.gradient_state.active_dataloader
    if not isinstance(batch, CurrentBatch):
        return type(accelerator).gather_for_metrics(accelerator, input_data, use_gather_object)
    is_alone = accelerator.num_processes == 1
    if _is_nest_of_tensors(input_data) and (is_alone or not use_gather_object):
        return map_leaves(lambda tensor: _gather_tensor(accelerator, batch, tensor), input_data)
    if isinstance(input_data, dict):
        return {name: gather(accelerator, part, True) for name, part in input_data.items()}
    if is_alone and not isinstance(input_data, list | tuple | np.ndarray):
        return input_data
    return _gather_objects(batch, input_data)
