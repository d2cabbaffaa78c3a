"""A loader as a tf.data.Dataset."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline import _arrays, _states
from feedline._dataset import Batch, Field
from feedline._errors import ArgumentError, ColumnError

if TYPE_CHECKING:
    from feedline._loader import Loader

Part = str | Sequence[str]
"""One column, which becomes a tensor, or several columns, which become a dict."""

# Each item of a generator costs TensorFlow as much as copying a megabyte does, so small batches are
# passed to it in groups.
_BYTES_IN_GROUP = 4 << 20
_MOST_IN_GROUP = 64

# Groups read ahead, so a look at three batches takes this many from the loader.
_BATCHES_IN_PEEK = 4


@dataclass
class _Pass:
    """One of TensorFlow's iterators."""

    start: dict[str, Any]  # The loader's state when the pass began.
    place: dict[str, Any]  # The loader's state after the pass's latest batch.
    batches: Iterator[Batch]
    taken: int = 0
    has_sought: bool = False  # True once it has had to move the loader back to `place`.


class _Feeder:
    """Shares a loader, which has one iteration at a time, among TensorFlow's iterators.

    Keras makes iterators that it never uses, and under a strategy those read ahead on other
    threads. So each iterator keeps its own place, and moves the loader back there if another
    iterator has used the loader meanwhile.
    """

    def __init__(
        self, loader: "Loader", fields: dict[str, Field], begin: Callable[[], object]
    ) -> None:
        self._loader, self._fields, self._begin = loader, fields, begin
        self._lock = threading.Lock()
        self._latest: _Pass | None = None
        self._most_in_group = 1
        is_even = all(None not in field.shape for field in fields.values())
        # With buckets, a short batch can come between full ones.
        is_even &= loader._options["bucket_by"] is None
        if is_even and loader._joined_columns().isdisjoint(fields):
            numbers = sum(math.prod(n or 0 for n in field.shape) for field in fields.values())
            fitting = _BYTES_IN_GROUP // max(4 * numbers * loader.batch_size, 1)
            has_bytes = any(field.dtype == "bytes" for field in fields.values())
            self._most_in_group = 1 if has_bytes else min(max(fitting, 1), _MOST_IN_GROUP)

    def _start_pass(self) -> _Pass:
        loader, latest = self._loader, self._latest
        self._begin()
        if (
            latest
            and latest.has_sought
            and _states.position(latest.place).rows > 0
            and latest.place == loader.state_dict()
        ):
            loader.load_state_dict(latest.start)
        start = loader._next_start()
        if latest and latest.taken <= _BATCHES_IN_PEEK:
            loader.set_epoch(loader.epoch)  # This tells the loader that the repeat is meant.
        self._latest = _Pass(start, start, loader._numpy_batches())
        return self._latest

    def _take(self, own: _Pass, count: int) -> list[Batch]:
        loader = self._loader
        if self._latest is not own:
            loader.load_state_dict(own.place)
            own.has_sought = True
            self._latest, own.batches = own, loader._numpy_batches()
        batches = [batch for _, batch in zip(range(count), own.batches, strict=False)]
        own.taken += len(batches)
        own.place = loader.state_dict()
        return batches

    def _as_array(self, name: str, values: Any) -> Any:
        if not isinstance(values, list):
            return values
        if self._fields[name].dtype in ("text", "bytes") and None not in values:
            return np.array(values, object)
        raise ArgumentError(
            f'column "{name}" has nulls or rows of different shapes, which a tensor cannot hold; '
            "for uneven numbers, pass collate to the loader"
        )

    def _stack(self, batches: list[Batch]) -> Batch:
        columns = {name: [self._as_array(name, b[name]) for b in batches] for name in self._fields}
        return {name: np.stack(a) if len(a) > 1 else a[0][None] for name, a in columns.items()}

    def groups(self) -> Iterator[Batch]:
        """Yields one epoch's batches, stacked in groups.

        The groups start small, so that a look at the first batches does not reach the last batch,
        which would end the epoch.
        """
        with self._lock:
            own, steps = self._start_pass(), len(self._loader)
        while _states.position(own.place).epoch == _states.position(own.start).epoch:
            count = max(min(own.taken, self._most_in_group, steps - 1 - own.taken), 1)
            with self._lock:
                batches = self._take(own, count)
            first = next(iter(self._fields))
            full = sum(len(batch[first]) == self._loader.batch_size for batch in batches)
            for group in (batches[:full], *([batch] for batch in batches[full:])):
                if group:
                    yield self._stack(group)


def _names_in(part: Part) -> list[str]:
    return [part] if isinstance(part, str) else list(part)


def _find_fields(loader: "Loader", parts: Sequence[Part]) -> dict[str, Field]:
    schema = loader._schema()
    names = [name for part in parts for name in _names_in(part)]
    if not all(map(_names_in, parts)):
        raise ArgumentError("to_tf needs at least one column for each part")
    for name in names:
        if name not in schema:
            raise ColumnError(f'there is no column "{name}"; the loader has {", ".join(schema)}')
        dtype, shape = schema[name]
        if dtype in ("object", "nested") or (shape and dtype in ("text", "bytes")):
            raise ArgumentError(f'column "{name}" is of a kind that a tensor cannot hold')
    return {name: schema[name] for name in names}


def _count_workers(tf: Any) -> int:
    """Returns the number of workers, and so of steps, over which the strategy splits a batch."""
    strategy = tf.distribute.get_strategy()
    if not isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        return 1
    return int(strategy.num_replicas_in_sync // len(strategy.extended.worker_devices))


def to_dataset(
    loader: "Loader", parts: Sequence[Part], weight: Part | None, begin: Callable[[], object] = bool
) -> Any:
    """Returns a dataset of the parts, and then the weight. `begin` is called before each pass."""
    tf = _arrays.require("tensorflow", "to_tf")
    parts = [*parts, *([] if weight is None else [weight])]
    fields = _find_fields(loader, parts)
    given = loader._options
    is_full = (given["drop_last"] or given["pad_last"]) and given["max_size"] is None
    rows = loader.batch_size if is_full else None
    lengths = dict.fromkeys(fields, rows) | dict.fromkeys(loader._joined_columns())
    specs = {
        name: tf.TensorSpec(
            (None, lengths[name], *shape), "string" if dtype in ("text", "bytes") else dtype
        )
        for name, (dtype, shape) in fields.items()
    }

    def arrange(group: Batch) -> Any:
        made: list[Any] = [
            group[p] if isinstance(p, str) else {name: group[name] for name in p} for p in parts
        ]
        if isinstance(weight, str) and not made[-1].dtype.is_floating:
            made[-1] = tf.cast(made[-1], tf.float32)
        return made[0] if len(made) == 1 else tuple(made)

    feeder = _Feeder(loader, fields, begin)
    dataset = tf.data.Dataset.from_generator(feeder.groups, output_signature=specs)
    dataset = dataset.map(arrange).unbatch()
    begin()
    steps = len(loader)
    # A length in the graph is passed on to datasets made from this one, and is enforced. It would
    # be wrong for the rest of a resumed epoch, and under a strategy that splits batches.
    if loader.world_size == 1 and _states.position(loader._next_start()).rows == 0:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(steps))
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    options.experimental_optimization.inject_prefetch = False
    options.autotune.enabled = False
    dataset = dataset.with_options(options)
    dataset.cardinality = lambda: tf.constant(steps * _count_workers(tf), tf.int64)
    return dataset
