"""The loader."""

import atexit
import json
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Self

from feedline import _arguments, _arrays, _keeping, _native, _ranks, _states
from feedline._arguments import Size
from feedline._collation import collators, function, results
from feedline._dataset import Batch, Dataset, Field
from feedline._errors import ArgumentError, ArgumentTypeError, FeedlineWarning
from feedline._executors import threads
from feedline._executors import workers as _workers
from feedline._frameworks import tensorflow, torch_names, transfers, wrappers
from feedline._monitor import Monitor

if TYPE_CHECKING:
    from feedline._native import Columns, LoaderHandle

_SHUFFLES = {False: 0, True: 1, "global": 2, "window": 3, "local": 4}  # fl_shuffle
# A pickle from release 0.1.0 lacks these options, so it gets these defaults.
_NEWER_OPTIONS: dict[str, Any] = {
    "workers": 0,
    "collate": (),
    "collate_fn": None,
    "bucket_by": None,
    "max_size": None,
    "bucket_key": None,
}

_open_loaders: "weakref.WeakSet[Loader]" = weakref.WeakSet()


@atexit.register
def _close_before_exit() -> None:
    for loader in list(_open_loaders):
        loader.close()
    threads.stop_all()


def _unlock_after_fork() -> None:
    """A thread that was waiting for a batch does not exist in the child, so cannot unlock."""
    for loader in _open_loaders:
        loader._sampler._progress.lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_after_fork)


def _pass_on_warnings(handle: "LoaderHandle", stacklevel: int = 3) -> None:
    while (message := _native.next_warning(handle)) is not None:
        warnings.warn(message, FeedlineWarning, stacklevel=stacklevel)


def _name_bucket_key(dataset: Dataset, key: str | None) -> bytes | None:
    """Adds to the key a hash of the data that only Python can see."""
    name, contents = _keeping.name_parts(dataset, key)
    return name and name + b" " + contents.hex().encode()


def _advise_wrapper(data: object) -> str:
    """Names the function that makes a Feedline dataset from `data`."""
    if any(kind.__module__.startswith("datasets.") for kind in type(data).__mro__):
        return "from_huggingface"
    if hasattr(data, "__arrow_c_stream__"):
        return "from_arrow"
    if isinstance(data, Mapping):
        return "from_arrays"
    return 'from_sequence, and if its rows are tuples, name their items: columns=["image", "label"]'


class Stats:
    """What a loader has done so far. Print it for a report that names the bottleneck."""

    def __init__(self, data: str, report: str) -> None:
        self._data, self._report = data, report

    def as_dict(self) -> dict[str, Any]:
        """The figures by name, such as `rows_per_second`, `wait_seconds` and `bottleneck`."""
        result: dict[str, Any] = json.loads(self._data)
        return result

    def __repr__(self) -> str:
        return self._report


class _Progress:
    """How far an iteration has come, as the trainer sees it.

    The engine counts a batch as soon as it is taken. An interrupt, an error or a signal's handler
    can come after that and before the trainer has the batch.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()  # Threads that share an iterator take turns under it.
        self.taken: list[Columns] = []  # A batch that the engine has counted, if there is one.
        self.leaving = 0  # The batches that have left `taken`, and are about to be returned.
        self.handed_over = 0


class _Sampler:
    """Stands in for a DistributedSampler, whose `set_epoch` Lightning and timm call."""

    def __init__(self, handle: "LoaderHandle") -> None:
        self._handle = handle
        self._progress = _Progress()

    def set_epoch(self, epoch: int) -> None:
        _native.set_epoch(self._handle, _arguments.whole("epoch", epoch))
        self._progress = _Progress()


class _Batches:
    """The iterator of one epoch.

    It is not a generator, because after an error or Ctrl-C a generator would look finished.
    """

    def __init__(self, loader: "Loader", wrap: _arrays.Wrapper, as_tuples: bool) -> None:
        self._loader, self._wrap, self._as_tuples = loader, wrap, as_tuples
        self._handle = _native.iterate(loader._handle)
        self._begun = False
        self._progress = _Progress()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        # Python runs no signal's handler between statements that call nothing. Releasing the lock
        # is a call, so a batch counts as handed over only after that.
        progress, columns = self._progress, None
        try:
            with progress.lock:
                batch = self._prepare()
                columns = progress.taken[0]
                del progress.taken[0]
                progress.leaving += 1
        except BaseException:
            if columns is not None:
                progress.taken += [columns]
                progress.leaving -= 1
            raise
        progress.leaving -= 1
        progress.handed_over += 1
        return batch

    def _prepare(self) -> Any:
        """Makes the next batch from its columns, which it leaves first in `progress.taken`."""
        loader, progress = self._loader, self._progress
        if not self._begun:
            _ranks.announce(loader._detect_ranks())
            if loader._transfers:
                loader._begin_transfers(loader._transfers)
            loader._sampler._progress = progress
            self._begun = True
        while not progress.taken:
            _native.poll(self._handle, progress.taken)
            _pass_on_warnings(loader._handle, stacklevel=4)
        batch = self._convert(progress.taken[0])
        _native.count_hand_over(self._handle)
        return batch

    def _convert(self, columns: "Columns") -> Any:
        loader = self._loader
        if loader._collate_fn:
            return loader._place_result(results.receive(columns))
        if loader._transfers:
            batch = loader._transfers.hand_over(columns, self._handle)
        else:
            batch = _arrays.wrap_columns(columns, self._wrap)
        return tuple(batch.values()) if self._as_tuples else batch


class Loader:
    """Turns a dataset into batches, which threads in this process make ahead of the trainer.

    Each `for` loop is one epoch. A batch is a dict, or a tuple of `columns`: arrays where rows have
    one shape, and lists for text, bytes and uneven shapes. It is yours to keep and to change.

    Args:
        dataset: The rows, and the steps to apply to them.
        batch_size: The number of rows in each rank's batch.
        columns: Makes each batch a tuple of these columns, in place of a dict of them all.
        shuffle: "global" is one permutation of all the rows. "window" shuffles blocks, and then
            rows within a window of them. "local" keeps each rank on the same rows in every epoch.
            True is "global" wherever random access is cheap, and otherwise "window".
        seed: Decides the order and the random steps, together with the epoch. All ranks need the
            same.
        drop_last: Leaves out the rows that do not fill a last batch on every rank.
        pad_last: Fills the last batch with repeats, and marks them false in a column `valid`.
        to: The library whose arrays a batch holds.
        device: "cuda" uploads batches ahead, from pinned memory, to the device that is current when
            an iteration begins. With `to="jax"` it is one of JAX's.
        pin_memory: Makes batches in pinned memory, and leaves the upload to you.
        rank, world_size: This process's number, and how many processes share the rows. By default
            they come from torch.distributed, Ray Train, JAX, torchrun's variables or TF_CONFIG, as
            those are when an iteration begins.
        shard: False makes this rank read every row.
        threads: How many threads decode and transform. By default it is this rank's share of the
            CPUs that affinity and cgroups allow.
        prefetch: How many batches to make ahead. By default there are enough to keep the threads
            busy.
        memory_limit: The most memory for the loader to hold, in bytes or as a size such as "2GB".
            By default it is a quarter of this rank's share of the machine's memory.
        on_error: "replace" puts another row in a bad one's place and marks it false in `valid`.
        max_errors: How many rows this rank may replace in an epoch, or what share of its rows.
        workers: How many processes run the dataset's Python functions; with 0, threads of this
            process do. `feedline.ray.Workers` runs all the steps on Ray actors.
        collate: `Padded()` or `Jagged()` for each uneven column that should come as an array.
            `columns` may name the masks and offsets that they add.
        collate_fn: Takes each batch as a dict, last of all, and the loop gets whatever it returns.
            It runs ahead of the trainer, on the workers if there are any.
        bucket_by: A batch's rows have one value in this column or, if they are arrays, like shapes.
            One pass finds those, and keeps them in the cache folder.
        max_size: The most values of that column in a padded batch. `batch_size` is then the most
            rows.
        bucket_key: Lets that pass be kept although Python functions make the column. Change it
            whenever they change.
    """

    batch_sampler = None  # Lightning expects this of any loader that has a `sampler`.
    # A DataLoader's worker that was spawned has no process group to ask, so it goes by these.
    _parent_ranks: _ranks.Ranks | None = None

    @torch_names.explain_arguments
    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        *,
        columns: Sequence[str] | None = None,
        shuffle: bool | Literal["global", "window", "local"] = False,
        seed: int = 0,
        drop_last: bool = False,
        pad_last: bool = False,
        to: Literal["numpy", "torch", "jax"] = "numpy",
        device: Any = None,
        pin_memory: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        shard: bool = True,
        threads: int | None = None,
        prefetch: int | None = None,
        memory_limit: Size | None = None,
        on_error: Literal["raise", "replace"] = "raise",
        max_errors: float = 0.01,
        workers: int | _workers.RemoteWorkers = 0,
        collate: Mapping[str, collators.Padded | collators.Jagged] | None = None,
        collate_fn: Callable[[Batch], Any] | None = None,
        bucket_by: str | None = None,
        max_size: int | None = None,
        bucket_key: str | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise ArgumentTypeError(
                f"a Loader needs a Feedline dataset, not a {type(dataset).__name__}; "
                f"wrap it with {_advise_wrapper(dataset)}"
            )
        is_count = isinstance(max_errors, Integral)
        options = {
            "batch_size": _arguments.whole("batch_size", batch_size),
            "columns": _arguments.optional_names(_arguments.in_order("columns", columns)),
            "shuffle": _arguments.choice("shuffle", shuffle, _SHUFFLES),
            "seed": _arguments.whole("seed", seed),
            "drop_last": drop_last,
            "pad_last": pad_last,
            "shard": shard,
            "rank": _arguments.count("rank", rank),
            "world_size": _arguments.count("world_size", world_size),
            "threads": _arguments.count("threads", threads),
            "prefetch": _arguments.count("prefetch", prefetch),
            "memory_limit": _arguments.size("memory_limit", memory_limit),
            "replace_bad_rows": _arguments.choice(
                "on_error", on_error, {"raise": False, "replace": True}
            ),
            "max_errors": _arguments.count("max_errors", max_errors) if is_count else None,
            "max_error_share": 0.0 if is_count else _arguments.real("max_errors", max_errors),
            "workers": workers,
            "collate": () if collate is None else collators.for_engine(collate),
            "collate_fn": collate_fn,
            "bucket_by": None if bucket_by is None else _arguments.name(bucket_by),
            "max_size": _arguments.count("max_size", max_size),
            "bucket_key": _name_bucket_key(dataset, bucket_key),
        }
        self._open(dataset, options, (to, device, pin_memory))
        if to == "numpy":
            for name, field in dataset.schema.items():
                if field.dtype == "bfloat16" and (columns is None or name in columns):
                    _arrays.numpy_dtype(field.dtype)
        _pass_on_warnings(self._handle, stacklevel=4)

    def _open(self, dataset: Dataset, options: dict[str, Any], output: tuple[Any, ...]) -> None:
        options = _NEWER_OPTIONS | options
        self._dataset, self._options, self._output = dataset, options, output
        self._wrap = wrappers.choose(*output[:2])
        self._transfers = transfers.choose(*output)
        self._collate_fn, for_workers, link = None, dataset, None
        if options["collate_fn"] is not None:
            # JAX's arrays cannot be made in a worker, so they are made from the function's result.
            wrap = _arrays.as_numpy if output[0] == "jax" else self._wrap
            self._collate_fn = function.CollateFn(options["collate_fn"], wrap)
            token = threads.register(self._collate_fn)
            for_workers = Dataset._wrap(
                dataset._handle, {**dataset._links, token: self._collate_fn}
            )
            link = token, _arguments.encode(self._collate_fn.name)
        pooling = None if self._collate_fn else self._transfers
        workers = _workers.create(options["workers"], for_workers)
        with Monitor() as monitor:
            self._handle = _native.create_loader(
                dataset._handle,
                monitor=monitor,
                pinned_pool=pooling and pooling.pinned_pool,
                defer_scaling=pooling and pooling.uploads,
                **options | {"workers": workers, "collate_fn": link},
            )
        if self._transfers:
            self._transfers.find_scalings(self._handle)
        self.sampler = self._sampler = _Sampler(self._handle)
        self._detect_ranks()
        _open_loaders.add(self)

    def _begin_transfers(self, mover: transfers.Transfers) -> None:
        layout = [] if self._collate_fn else _native.batch_layout(self._handle)
        sizes = {name: size for (name, _, _), size, _ in layout}
        mover.begin(sizes, self.stats().as_dict()["prefetch"])

    def _place_result(self, result: Any) -> Any:
        """Puts the arrays that the `collate_fn` returned where the options ask for them."""
        if self._transfers:
            return function.transfer_tensors(result, self._transfers)
        return function.wrap_arrays(result, self._wrap) if self._output[0] == "jax" else result

    def _detect_ranks(self) -> _ranks.Ranks:
        """Call this before anything that depends on the ranks: a job can start after its loader."""
        framework = _ranks.ask_frameworks()
        if worker := _ranks.ask_dataloader():
            _native.split_rank(self._handle, *worker)
            framework = framework or self._parent_ranks
        return _ranks.Ranks(*_native.detect_ranks(self._handle, *framework or ()))

    def _next_start(self) -> dict[str, Any]:
        """The state from which the next iteration would go on."""
        unfinished = self.state_dict(consumed=0)
        return unfinished if _states.position(unfinished).epoch == self.epoch else self.state_dict()

    def __getstate__(self) -> tuple[Any, ...]:
        return self._dataset, self._options, self._output, self._next_start(), *_ranks.for_child()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._open(*state[:3])
        self._parent_ranks = state[4] if len(state) > 4 else None
        self.load_state_dict(state[3])

    @property
    def dataset(self) -> Dataset:
        """The dataset that the loader was given."""
        return self._dataset

    @property
    def batch_size(self) -> int:
        """The number of rows in each rank's batch."""
        return int(self._options["batch_size"])

    @property
    def rank(self) -> int:
        """This process's number among the ranks, as it was given or detected."""
        return self._detect_ranks().rank

    @property
    def world_size(self) -> int:
        """The number of ranks that share the rows, as it was given or detected."""
        return self._detect_ranks().world_size

    @property
    def epoch(self) -> int:
        """The epoch in progress or, between two, the next."""
        return _native.describe_loader(self._handle)[1]

    @property
    def fingerprint(self) -> str:
        """A hash of data, pipeline and order, equal on ranks that agree."""
        self._detect_ranks()
        return f"{_native.describe_loader(self._handle)[2]:016x}"

    def __len__(self) -> int:
        """The batches in a whole epoch, the same on every rank."""
        self._detect_ranks()
        return _native.describe_loader(self._handle)[0]

    def __iter__(self) -> Iterator[Any]:
        return _Batches(self, self._wrap, self._options["columns"] is not None)

    def _numpy_batches(self) -> Iterator[dict[str, Any]]:
        return _Batches(self, _arrays.as_numpy, as_tuples=False)

    def _schema(self) -> dict[str, Field]:
        """The columns of its batches."""
        layout = _native.batch_layout(self._handle)
        return {name: Field(dtype, shape) for (name, dtype, shape), _, _ in layout}

    def _joined_columns(self) -> set[str]:
        """The columns of its batches whose first dimension is not the rows."""
        layout = _native.batch_layout(self._handle)
        return {name for (name, _, _), _, has_rows in layout if not has_rows}

    def to_tf(
        self, features: str | Sequence[str], label: str | None = None, *, weight: str | None = None
    ) -> Any:
        """Returns a `tf.data.Dataset` of (features, label, weight). Each pass over it is one epoch.

        Args:
            features: The model's input column, or a list of them, which then come as a dict.
            label: The column of targets.
            weight: The column of sample weights. With `pad_last`, "valid" leaves the padding out.
        """
        if self._transfers:
            raise ArgumentError(
                "TensorFlow moves batches by itself; leave out device and pin_memory"
            )
        if self._collate_fn:
            raise ArgumentError(
                "to_tf must know the columns, and a collate_fn may return anything; use collate, "
                "or the dataset's map_batches"
            )
        if weight is not None and label is None:
            raise ArgumentError("a weight needs a label, or Keras would take it for one")
        return tensorflow.to_dataset(self, [features, *([] if label is None else [label])], weight)

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of `epoch`. Naming the current epoch keeps a loaded position.

        In a `mix(rows=)`, naming any epoch keeps a loaded position, until the next batch.
        """
        self._sampler.set_epoch(epoch)

    def state_dict(self, *, consumed: int | None = None) -> dict[str, Any]:
        """The position after the batches handed over: small, JSON-able and equal on all ranks.

        A caller that reads ahead passes how many batches of this iteration it has `consumed`.
        """
        progress = self._sampler._progress
        if consumed is None and (progress.taken or progress.leaving):
            consumed = progress.handed_over
        text = _native.state(self._handle, _arguments.count("consumed", consumed))
        state: dict[str, Any] = json.loads(text)
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration start where `state`, from `state_dict`, was saved.

        The world size and the batch size may have changed since then.
        """
        self._restore(state, takes_over=False)
        _pass_on_warnings(self._handle)

    def _restore(self, state: Mapping[str, Any], *, takes_over: bool) -> None:
        """With `takes_over`, a state at an epoch's start may have another shuffle and seed."""
        self._detect_ranks()
        _native.restore(self._handle, _arguments.to_json(state), takes_over)
        self._sampler._progress = _Progress()

    def stats(self) -> Stats:
        """Returns the throughput, the waits and the bottleneck so far."""
        return Stats(*_native.stats(self._handle))

    def close(self) -> None:
        """Stops the threads and workers, and frees the memory. Batches, state and stats stay."""
        _native.close_loader(self._handle)
        if self._transfers:
            self._transfers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
