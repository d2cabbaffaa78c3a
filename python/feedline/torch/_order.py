"""One pass over a DataLoader's sampler, and how far the trainer has come in it.

The sampler is called just when torch would call it, and the seed is drawn just as torch draws it.
Both therefore see the same random numbers, and give the same order.
"""

import contextlib
import zlib
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import torch

from feedline.torch._generators import Randomness, Snapshot, borrow_global, for_json
from feedline.torch._sequence import RowSequence


class Task(NamedTuple):
    """A batch that is yet to be made."""

    number: int
    keys: Any  # What the sampler gave: usually a list of indices.
    seed: int  # For the random steps that run in C.


def mix_seed(*numbers: int) -> int:
    """Makes one seed from several numbers. Python hashes whole numbers alike in every process."""
    return hash(numbers) % 2**64


def index_sampler(loader: Any) -> Any:
    """Returns the sampler that gives the keys of each batch."""
    return loader.sampler if loader.batch_sampler is None else loader.batch_sampler


def _add_to_checksum(checksum: int, keys: Any) -> int:
    """Keys that are not whole numbers are left out, since they may print differently next time."""
    if type(keys) in (int, list, tuple):
        with contextlib.suppress(TypeError, OverflowError):
            return zlib.crc32(array("q", [keys] if type(keys) is int else keys), checksum)
    return checksum


def _add_skipped_keys(checksums: dict[int, int], keys: Any) -> None:
    checksums[0] = _add_to_checksum(checksums[0], keys)


def checksum_subsets(dataset: Any, checksum: int = 0) -> int:
    """Returns a checksum of the indices by which torch's Subsets choose the dataset's rows."""
    if isinstance(dataset, torch.utils.data.ConcatDataset):
        for part in getattr(dataset, "datasets", ()):
            checksum = checksum_subsets(part, checksum)
    elif isinstance(dataset, torch.utils.data.Subset):
        indices: Any = getattr(dataset, "indices", ())
        indices = indices.tolist() if hasattr(indices, "tolist") else indices
        checksum = _add_to_checksum(checksum, [*indices] if type(indices) is range else indices)
        checksum = checksum_subsets(getattr(dataset, "dataset", None), checksum)
    return checksum


class Order:
    """An iterator of tasks. Make one with `begin` or `resume`."""

    def __init__(self, loader: Any) -> None:
        self._dataset, self._sampler = loader.dataset, index_sampler(loader)
        self.randomness = Randomness(self._sampler, loader.generator)
        self.sequence = RowSequence.find(loader)
        # The row of `sequence` at which batch 0 begins. It is 0 unless the pass has been resumed
        # with another batch size or world size.
        self.first_row = 0
        self._keys: Iterator[Any] = iter(())
        self._seed = 0
        # Ranks may share a seed, and they always do after loading one rank's state.
        self._rank, _ = self.randomness.shard() or (0, 1)
        self._repeat = 0  # Persistent workers keep their seed, so this tells their passes apart.
        self._before_seed: torch.Generator | None = None  # As it was before the seed was drawn.

        # The generators that the sampler drew from, as they were before it was asked for an
        # iterator, and before it was asked for its first batch.
        self._at_start: Snapshot = {}
        self._at_first_batch: Snapshot = {}

        self.epochs_at_start: Snapshot = {}

        self._drawn = 0  # The number of batches that the sampler has given.
        self._given_back: deque[Task] = deque()
        self.done = 0  # The batches before this one have all been handed over.
        self._done_early: set[int] = set()  # Later batches that in_order=False has let through.
        # The checksum of the first N batches' keys, for each N from `done` on.
        self._checksums = {0: 0}

    @classmethod
    def begin(cls, loader: Any, persisting: "Order | None") -> Self:
        """`persisting` is the pass before, if torch would have kept its workers."""
        order = cls(loader)
        if persisting:
            order._seed, order._repeat = persisting._seed, persisting._repeat + 1
            order._start_sampler()
        elif loader.num_workers > 0:
            iter(order._sampler)  # torch drops this first iterator.
            order._draw_seed(loader.generator)
            order._start_sampler()
        else:
            order._start_sampler()
            order._draw_seed(loader.generator)
        return order

    def _start_sampler(self) -> None:
        self.epochs_at_start = self.randomness.epochs()
        self._at_start = dict(self.epochs_at_start)
        with self.randomness.watch(self._at_start):
            if self.sequence and self.first_row:
                note_skipped = partial(_add_skipped_keys, self._checksums)
                self._keys = self.sequence.batches_from(self.first_row, note_skipped)
            else:
                self._keys = iter(self._sampler)

    def _draw_seed(self, generator: torch.Generator | None) -> None:
        seed = torch.empty((), dtype=torch.int64)
        if generator or seed.is_cpu:
            self._before_seed = (generator or torch.default_generator).clone_state()
        self._seed = int(seed.random_(generator=generator))

    def _seed_for(self, number: int) -> int:
        return mix_seed(self._seed, self._repeat, self._rank, self.first_row, number)

    def generator_for_workers(self) -> torch.Generator:
        """Returns a generator that gives torch's workers the seed that they would usually get."""
        if self._before_seed:
            return self._before_seed.clone_state()
        return torch.Generator(torch.get_default_device()).manual_seed(self._seed_for(self.done))

    def _draw(self) -> Task:
        number = self._drawn
        if number == 0:
            self._at_first_batch = self.randomness.own_states()
            with self.randomness.watch(self._at_first_batch):
                keys = next(self._keys)
        else:
            keys = next(self._keys)
        self._checksums[number + 1] = _add_to_checksum(self._checksums[number], keys)
        self._drawn += 1
        return Task(number, keys, self._seed_for(number))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Task:
        if self._given_back:
            return self._given_back.popleft()
        while (task := self._draw()).number in self._done_early:
            continue
        return task

    def give_back(self, tasks: Iterable[Task]) -> None:
        """Makes these tasks come again, before any others."""
        self._given_back = deque([*tasks, *self._given_back])

    def finish(self, number: int, *, in_order: bool) -> None:
        """Counts a batch as handed over.

        If batches come in order, any earlier batch that is not done has raised, and counts too.
        """
        self._done_early.update(range(self.done if in_order else number, number + 1))
        while self.done in self._done_early and self.done < self._drawn:
            self._done_early.remove(self.done)
            del self._checksums[self.done]
            self.done += 1

    @property
    def checksum(self) -> int:
        """The checksum of the keys of the batches that are done."""
        return self._checksums[self.done]

    @cached_property
    def _subsets_checksum(self) -> int:
        """This is computed once in a pass, because accelerate saves a state after every batch."""
        return checksum_subsets(self._dataset)

    def save(self) -> dict[str, Any]:
        at_first_batch = self._at_first_batch if self._drawn else self.randomness.own_states()
        return {
            "subsets": self._subsets_checksum,
            "seed": self._seed,
            "repeat": self._repeat,
            "first_row": self.first_row,
            "batches": self.done,
            "later_batches": sorted(self._done_early),
            "generators": [for_json(self._at_start), for_json(at_first_batch)],
        }

    @classmethod
    def resume(cls, loader: Any, saved: Mapping[str, Any]) -> Self:
        """Runs the sampler up to a saved position, and one batch further. No row is loaded."""
        order = cls(loader)
        order._seed, order._repeat = int(saved["seed"]), int(saved["repeat"])
        order.first_row = int(saved["first_row"])
        order._done_early = set(saved["later_batches"])
        at_start, at_first_batch = saved["generators"]
        with borrow_global(), contextlib.suppress(StopIteration):
            order.randomness.restore(at_start)
            order._start_sampler()
            order.randomness.restore(at_first_batch)
            while order.done < saved["batches"]:
                order.finish(order._draw().number, in_order=True)
            order.give_back([next(order)])
        return order

    @property
    def has_resumed_task(self) -> bool:
        """False if `resume` found the pass to be over."""
        return bool(self._given_back)
