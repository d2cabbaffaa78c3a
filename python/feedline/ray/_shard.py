"""One worker's view of a dataset, with the methods of Ray's DataIterator."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import ray

from feedline import _arguments, _states
from feedline._dataset import Dataset
from feedline._errors import ArgumentError, FeedlineError
from feedline._frameworks import tensorflow, versions
from feedline._loader import Loader
from feedline.ray import _formats


def requested_state() -> Any:
    """The state that was given to the `get_dataset_shard` in progress.

    Ray does not pass the state on to a DataConfig, so a resumed job would silently start its data
    again. The state is therefore read from the local variables of Ray's frames. In a worker it is
    also an argument of the public function, so a worker notices if a release of Ray has hidden
    the state from the process that makes the shards.
    """
    for caller in inspect.stack(0):
        if not caller.frame.f_globals.get("__name__", "").startswith("ray.train."):
            continue
        variables = caller.frame.f_locals
        if state := getattr(variables.get("dataset_info"), "state_dict", None):
            return state
        if caller.function == "get_dataset_shard" and (state := variables.get("state_dict")):
            return state
    return None


def _agree_on(seed: int) -> int:
    """Returns rank 0's seed.

    Ray's shuffle is local, so a loop may give each rank its own seed. Feedline shuffles all the
    rows, so ranks with different seeds would repeat some rows and miss others.
    """
    if not _formats.in_train_worker():
        return seed
    try:
        from ray.train.collective import broadcast_from_rank_zero
    except ImportError:
        raise ArgumentError(
            "local_shuffle_seed needs Ray Train V2; put a seed in loader_options instead"
        ) from None
    return int(broadcast_from_rank_zero(seed))


class _Epochs:
    """Each `for` loop over this is the shard's next epoch. Its other methods are for Lightning."""

    def __init__(self, shard: "Shard", loader: Loader, convert: _formats.Converter) -> None:
        self._shard, self._loader, self._convert = shard, loader, convert
        self.sampler, self.batch_sampler = self, None

    def _in_charge(self) -> Loader:
        """Returns the loader, once it has taken over the shard's position."""
        self._shard._hand_to(self._loader)
        return self._loader

    def _finish(self, batch: Any) -> Any:
        if self._shard._loader is not self._loader:
            raise ArgumentError(
                "this iteration was ended by a newer one; a shard has one at a time"
            )
        return self._convert(batch)

    def __iter__(self) -> Iterator[Any]:
        return map(self._finish, self._in_charge())

    def __len__(self) -> int:
        return len(self._loader)

    def set_epoch(self, epoch: int) -> None:
        self._in_charge().set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self._shard.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._in_charge().load_state_dict(state)


class Shard:
    """What `ray.train.get_dataset_shard` gives for a Feedline dataset.

    It keeps one position, so the epoch carries on from call to call, whatever their arguments. Do
    not make one yourself.
    """

    def __init__(
        self, dataset: Any, options: dict[str, Any], state: Mapping[str, Any] | None = None
    ) -> None:
        self._stored, self._options = dataset, options
        self._loader: Loader | None = None  # It holds the position, unless there is a `_state`.
        self._state = state
        self._state_is_in_doubt = False  # True if this worker asked for another state than it got.
        self._shuffles_as: bool | str = True  # The loader's `shuffle`, if a call asks for one.
        self._latest: tuple[dict[str, Any], Loader] | None = None

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)
        # Ray makes every shard for the first worker that asks, with that worker's state.
        self._state_is_in_doubt = _formats.in_train_worker() and requested_state() != self._state

    @cached_property
    def dataset(self) -> Dataset:
        """The whole dataset, of which this shard gives one worker's rows."""
        stored: Dataset = self._stored
        return stored if isinstance(stored, Dataset) else ray.get(stored)

    def _loader_with(self, **options: Any) -> Loader:
        """Reuses the latest loader if the options are equal, since it has begun the next epoch."""
        options = self._options | options
        if self._latest is None or self._latest[0] != options:
            self._latest = options, Loader(self.dataset, **options)
        return self._latest[1]

    def _hand_to(self, loader: Loader) -> None:
        """Moves the loader to the shard's position, which that loader then holds."""
        state = self._state
        if state is None and self._loader is not None and self._loader is not loader:
            state = self._loader._next_start()
        if state:
            loader._restore(state, takes_over=True)
        self._loader, self._state = loader, None

    def _plan(
        self,
        to: str,
        batch_size: int | None,
        prefetch_batches: int | None,
        drop_last: bool,
        shuffle_buffer: int | None,
        seed: int | None,
        **more: Any,
    ) -> Loader:
        if self._state_is_in_doubt:
            raise ArgumentError(
                "every worker must give get_dataset_shard the same state_dict. If they have, this "
                f"release of Ray hides it (Feedline is tested with {versions.tested_range('ray')})"
                "; pass it to the shard's load_state_dict instead"
            )
        if batch_size is None:
            raise ArgumentError("batch_size=None asks for Ray's blocks; give a number of rows")
        options: dict[str, Any] = {"to": to, "batch_size": batch_size, **more}
        if (ahead := _arguments.count("prefetch_batches", prefetch_batches)) is not None:
            options["prefetch"] = ahead + 1
        if drop_last:
            options["drop_last"] = True
        if shuffle_buffer is not None:
            options["shuffle"] = self._options.get("shuffle") or self._shuffles_as
        if seed is not None:
            seed = _arguments.whole("local_shuffle_seed", seed)
            shared = self._options["shard"] and self._options["world_size"] > 1
            options["seed"] = _agree_on(seed) if shared else seed
        return self._loader_with(**options)

    def iter_batches(
        self,
        *,
        prefetch_batches: int | None = None,
        batch_size: int | None = 256,
        batch_format: str | None = "default",
        drop_last: bool = False,
        local_shuffle_buffer_size: int | None = None,
        local_shuffle_seed: int | None = None,
    ) -> _Epochs:
        """Returns this worker's batches. Each `for` loop over the result is the next epoch.

        Args:
            prefetch_batches: How many batches to make ahead. By default the loader chooses.
            batch_size: The number of rows in this worker's batch.
            batch_format: "numpy" or "default" for a dict of arrays, or "pandas" or "pyarrow".
            drop_last: Leaves out the rows that do not fill a last batch on every worker.
            local_shuffle_buffer_size: Any value shuffles the whole dataset, unlike in Ray Data.
            local_shuffle_seed: The seed. Workers that share the rows all use rank 0's.
        """
        convert = _formats.formatter(batch_format)
        shuffle = local_shuffle_buffer_size, local_shuffle_seed
        loader = self._plan("numpy", batch_size, prefetch_batches, drop_last, *shuffle)
        return _Epochs(self, loader, convert)

    def iter_torch_batches(
        self,
        *,
        prefetch_batches: int | None = None,
        batch_size: int | None = 256,
        dtypes: Any = None,
        device: Any = "auto",
        collate_fn: Callable[[Any], Any] | None = None,
        drop_last: bool = False,
        local_shuffle_buffer_size: int | None = None,
        local_shuffle_seed: int | None = None,
        pin_memory: bool = False,
    ) -> _Epochs:
        """Like `iter_batches`, with tensors. Text, bytes and uneven shapes come as lists.

        Args:
            dtypes: A torch dtype for all the tensors, or a dict with one for each of some columns.
            device: Where the tensors go. "auto" is the device that Ray Train gave this worker.
            collate_fn: Takes each batch as a dict of NumPy arrays, and the loop gets what it
                returns.
            pin_memory: Puts the tensors in pinned memory.
        """
        if collate_fn is not None and dtypes is not None:
            raise ArgumentError("collate_fn and dtypes cannot both be given; cast in collate_fn")
        collator = None if collate_fn is None else _formats.Collator(collate_fn)
        device = _formats.find_device(device)
        uploads = not collator and device.type == "cuda"
        move = _formats.mover(device, pin_memory and not uploads)
        more: dict[str, Any] = {"device": device} if uploads else {}
        # A collate_fn may use this worker's GPU, so it leaves this thread only for other processes.
        if collator and self._options.get("workers"):
            more["collate_fn"] = collator
        shuffle = local_shuffle_buffer_size, local_shuffle_seed
        to = "numpy" if collator else "torch"
        loader = self._plan(to, batch_size, prefetch_batches, drop_last, *shuffle, **more)
        if "collate_fn" in more:
            return _Epochs(self, loader, move)
        convert = collator or _formats.caster(self.dataset, loader._schema(), dtypes)
        return _Epochs(self, loader, lambda batch: move(convert(batch)))

    def to_tf(
        self,
        feature_columns: str | Sequence[str],
        label_columns: str | Sequence[str],
        *,
        additional_columns: str | Sequence[str] | None = None,
        prefetch_batches: int | None = None,
        batch_size: int = 1,
        drop_last: bool = False,
        local_shuffle_buffer_size: int | None = None,
        local_shuffle_seed: int | None = None,
    ) -> Any:
        """Like `iter_batches`, but returns a `tf.data.Dataset`, as `Loader.to_tf` does.

        Args:
            feature_columns, label_columns, additional_columns: The parts of each batch. Each is a
                column, or a list of columns that then come as a dict.
        """
        shuffle = local_shuffle_buffer_size, local_shuffle_seed
        loader = self._plan("numpy", batch_size, prefetch_batches, drop_last, *shuffle)
        parts = [feature_columns, label_columns]
        return tensorflow.to_dataset(
            loader, parts, additional_columns, lambda: self._hand_to(loader)
        )

    def materialize(self) -> "Shard":
        """A shard, in this one's epoch, that keeps its rows once they are made.

        If it shuffles, each worker keeps to its own rows. Buckets do not allow that, so with
        `bucket_by` each worker makes and keeps every row now.
        """
        if self._options.get("bucket_by") is not None:
            shard = Shard(self.dataset.materialize(), self._options)
            shard.set_epoch(self.epoch)
            return shard
        shard = Shard(
            self.dataset.cache(),
            self._options | {"shuffle": "local" if self._options.get("shuffle") else False},
        )
        shard._shuffles_as = "local"
        shard.set_epoch(self.epoch)
        return shard

    def stats(self) -> str:
        """The loader's report on the latest iteration, and on earlier ones with its arguments."""
        return (
            "No batch has been asked for yet."
            if self._loader is None
            else str(self._loader.stats())
        )

    def _loaded_run(self) -> int | None:
        """The epoch of the `mix(rows=)` that a loaded state will go on with, if there is one."""
        return _states.unfinished_run(self._state, len(self.dataset)) if self._state else None

    @property
    def epoch(self) -> int:
        """The epoch in progress or, between two, the next."""
        run = self._loaded_run()
        return _states.position(self.state_dict()).epoch if run is None else run

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of `epoch`, or keeps a loaded position, as `Loader.set_epoch` does."""
        if self._state is None and self._loader is not None:
            self._loader.set_epoch(epoch)
        else:
            _arguments.count("epoch", epoch)
            if epoch != self.epoch and self._loaded_run() is None:
                self._state = _states.at_epoch(self.state_dict(), epoch)

    def state_dict(self, *, consumed: int | None = None) -> dict[str, Any]:
        """As `Loader.state_dict`, with `consumed`. Either can load the other's state."""
        if self._state is not None:
            return dict(self._state)
        if self._loader is None:
            order = {key: self._options[key] for key in ("shuffle", "seed") if key in self._options}
            return Loader(self.dataset, 1, shard=False, **order).state_dict()
        return self._loader.state_dict(consumed=consumed)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration start at `state`. That iteration raises if it does not fit."""
        try:
            _states.position(state)
        except FeedlineError:
            raise ArgumentError("this is not the state of a Feedline shard or loader") from None
        self._state = dict(state)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"a Feedline shard has no {name}; it offers iter_batches, iter_torch_batches, to_tf, "
            "materialize, stats, state_dict, load_state_dict, set_epoch, epoch and dataset"
        )
