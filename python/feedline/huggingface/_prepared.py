"""A loader in the form that accelerate expects of a DataLoader that it has prepared.

accelerate's own wrapper shards a sampler, and reads one batch ahead to find the end of the epoch. A
loader has done its sharding already and knows which batch is the last, so nothing is read ahead
here. The loader's state is therefore always that of the batches that the loop has been given.
"""

import functools
import json
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Self

import torch

from feedline import _arrays, _native, _states
from feedline._collation.function import wrap_arrays
from feedline._errors import ArgumentError, ArgumentTypeError
from feedline._frameworks import versions, wrappers
from feedline._loader import Loader, Stats
from feedline.huggingface import _gathering, _skipping

_PURPOSE = "feedline.huggingface"


class _Pass:
    """One iteration, which is accelerate's active dataloader until it ends or is dropped."""

    def __init__(self, prepared: "PreparedLoader") -> None:
        self._prepared, self._batches = prepared, iter(prepared.loader)
        self._left = prepared._batches_left()
        self._current = _gathering.CurrentBatch(prepared.loader, prepared.batch_size)
        state = prepared._accelerator.gradient_state
        versions.internal("accelerate", _PURPOSE, state, "_add_dataloader")(self._current)
        remove = versions.internal("accelerate", _PURPOSE, state, "_remove_dataloader")
        self._leave = weakref.finalize(self, _leave, state, remove, self._current)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            batch = next(self._batches)
        except StopIteration:
            self._leave()
            raise
        self._left -= 1
        self._current.end_of_dataloader = self._left == 0
        return self._prepared._place(batch)


def _leave(gradient_state: Any, remove: Callable[[Any], None], current: Any) -> None:
    """accelerate's state is global, and may have been reset since the iteration began."""
    if gradient_state.initialized and current in gradient_state.dataloader_references:
        remove(current)


class PreparedLoader:
    """What `prepare` returns. `finish` makes the last changes to each of the loader's batches.

    Users hold this object. Its public names are only those of accelerate's own prepared loaders,
    and `loader` and `stats`.
    """

    # These make Accelerator.save_state and load_state keep this loader's state.
    _is_accelerate_prepared = use_stateful_dataloader = True

    def __init__(
        self, accelerator: Any, loader: Loader, finish: Callable[[Any], Any], batch_size: int
    ) -> None:
        self._accelerator, self.loader, self.batch_size = accelerator, loader, batch_size
        self._finish = finish
        # The states from before and after the latest skip, which holds for one iteration only.
        self._skip: tuple[_states.State, _states.State] | None = None
        accelerator.gather_for_metrics = functools.partial(_gathering.gather, accelerator)
        # skip_first_batches copies the attributes below into a new DataLoader. Without a generator
        # of its own, that DataLoader would draw from torch's, and so change the model's dropout.
        self.dataset, self.collate_fn = _skipping.Dataset(loader.dataset), _skipping.redeem
        self.sampler, self.generator = loader.sampler, torch.Generator()
        self.num_workers, self.prefetch_factor = 0, None

    @property
    def batch_sampler(self) -> _skipping.Tickets:
        return _skipping.Tickets(self)

    @property
    def total_batch_size(self) -> int:
        return self.loader.batch_size * self.loader.world_size

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> _Pass:
        return self._iterate_from(0)

    def _iterate_from(self, batch: int) -> _Pass:
        """Seeks to a batch of the epoch, unless a loaded state has already given the position."""
        if not self._is_resuming() and batch > 0:
            start = self._state_ahead(0)
            self.loader.load_state_dict(self._state_ahead(batch))
            self._skip = start, self._state_ahead(0)
        return _Pass(self)

    def _is_resuming(self) -> bool:
        """True if a loaded state has put the next iteration's start in the middle of an epoch.

        A skip that the loader has not moved on from is undone first, so that it does not count.
        """
        skip, self._skip = self._skip, None
        if skip and skip[1] == self._state_ahead(0):
            self.loader.load_state_dict(skip[0])
        return _states.position(self._state_ahead(0)).rows > 0

    def _state_ahead(self, batches: int) -> _states.State:
        state: _states.State = json.loads(_native.state_ahead(self.loader._handle, batches))
        return state

    def _batches_left(self) -> int:
        """Returns the number of batches that the next iteration has."""
        self.loader._detect_ranks()
        return _native.batches_left(self.loader._handle)

    def _place(self, batch: Any) -> Any:
        """Gives a batch of the loader as the loop should get it."""
        batch, accelerator = self._finish(batch), self._accelerator
        if not accelerator.device_placement or accelerator.device.type == "cpu":
            return batch
        send = _arrays.require("accelerate", _PURPOSE).utils.send_to_device
        return send(batch, accelerator.device, non_blocking=accelerator.non_blocking)

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.loader.load_state_dict(state)
        self._skip = None

    def stats(self) -> Stats:
        return self.loader.stats()


def processes_in_replica(accelerator: Any) -> int:
    """How many processes need the same batch, as under tensor or context parallelism."""
    parallelism = getattr(accelerator, "parallelism_config", None)
    return parallelism.non_data_parallel_size if parallelism else 1


def _check_ranks(accelerator: Any, loader: Loader) -> None:
    sharing = processes_in_replica(accelerator)
    replicas = accelerator.num_processes // sharing
    is_detected = loader._options["shard"] and loader._options["world_size"] is None
    if is_detected and loader.world_size != replicas:
        raise ArgumentError(
            f"the loader has found a world size of {loader.world_size}, but the accelerator's "
            f"data-parallel size is {replicas}; give the Loader world_size={replicas} and "
            f"rank=accelerator.process_index // {sharing}"
        )


def prepare(accelerator: Any, loader: Any) -> Any:
    """Does for a loader what `Accelerator.prepare` does for a DataLoader.

    The result gives batches of tensors on the accelerator's device. With it, `accumulate` steps at
    the end of each epoch, `gather_for_metrics` counts each row once, `save_state` and `load_state`
    keep the position, and `skip_first_batches` loads none of the rows that it skips.

    Args:
        accelerator: An `accelerate.Accelerator`.
        loader: A `feedline.Loader`, whose batch size is that of one rank. Or a
            `feedline.torch.DataLoader`, which accelerate shards and wraps as it does torch's.
    """
    if isinstance(loader, PreparedLoader):
        return loader
    if isinstance(loader, torch.utils.data.DataLoader):
        from feedline.torch import DataLoader, _accelerate

        if isinstance(loader, DataLoader):
            return _accelerate.prepare(accelerator, loader)
    if not isinstance(loader, Loader):
        raise ArgumentTypeError(
            f"prepare needs a feedline.Loader, not a {type(loader).__name__}; give a Feedline "
            "dataset to feedline.Loader first, and anything else to accelerator.prepare"
        )
    _check_ranks(accelerator, loader)
    as_tensors = functools.partial(wrap_arrays, wrap=wrappers.torch_wrapper())
    finish = as_tensors if loader._output[0] == "numpy" else lambda batch: batch
    prepared = PreparedLoader(accelerator, loader, finish, loader.batch_size)
    versions.internal("accelerate", _PURPOSE, accelerator, "_dataloaders").append(prepared)
    return prepared
