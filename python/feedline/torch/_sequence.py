"""The order of a pass as one sequence of rows, whatever the batch size and the world size.

torch's BatchSampler only cuts its sampler's sequence into batches, and DistributedSampler only
deals one sequence out to the ranks in turn. A position in that sequence therefore keeps its meaning
when either size changes. Nothing of the kind is known about other batch samplers.
"""

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import BatchSampler, DistributedSampler

_ROWS_SKIPPED_AT_ONCE = 65536


def length(sized: Any) -> int | None:
    """Returns None for an object that has no length."""
    try:
        return len(sized)
    except (TypeError, NotImplementedError, OverflowError):
        return None


def _iterates_as(sampler: Any, kind: Any) -> bool:
    return getattr(type(sampler), "__iter__", None) is kind.__iter__


class RowSequence:
    def __init__(self, batch_sampler: Any) -> None:
        self._sampler = sampler = batch_sampler.sampler
        self._batch_size: int = batch_sampler.batch_size
        self._drop_last = batch_sampler.drop_last
        self.spans_ranks = _iterates_as(sampler, DistributedSampler)
        self._ranks: int = sampler.num_replicas if self.spans_ranks else 1
        self.length = length(sampler.dataset if self.spans_ranks else sampler)

    @classmethod
    def find(cls, loader: Any) -> "RowSequence | None":
        is_plain = _iterates_as(loader.batch_sampler, BatchSampler)
        return cls(loader.batch_sampler) if is_plain else None

    def _share(self, rows: int) -> int:
        """Returns how many of these rows each rank gets."""
        drops = self.spans_ranks and self._sampler.drop_last
        return rows // self._ranks if drops else -(-rows // self._ranks)

    def position_after(self, first_row: int, batches: int) -> int:
        """Returns the next row after these batches, or the length if no batch would follow."""
        taken = batches * self._batch_size
        if self.length is not None:
            left = self._share(self.length - first_row) - taken
            if left < (self._batch_size if self._drop_last else 1):
                return self.length
        return first_row + taken * self._ranks

    def _deal_from(self, first_row: int) -> Iterator[int]:
        """Evens out the ranks as DistributedSampler does, by dropping rows or by wrapping round."""
        alone = copy.copy(self._sampler)
        alone.num_replicas, alone.rank = 1, 0
        alone.num_samples = alone.total_size = len(alone.dataset)
        rows = list(alone)
        start = first_row + self._sampler.rank
        end = first_row + self._share(len(rows) - first_row) * self._ranks
        return (rows[position % len(rows)] for position in range(start, end, self._ranks))

    def batches_from(self, first_row: int, note_skipped: Callable[[Any], None]) -> Iterator[Any]:
        """Like a BatchSampler, this calls the sampler only when the first batch is asked for."""
        if self.spans_ranks:
            rows = self._deal_from(first_row)
        else:
            rows = iter(self._sampler)
            skipped = itertools.islice(rows, first_row)
            while chunk := list(itertools.islice(skipped, _ROWS_SKIPPED_AT_ONCE)):
                note_skipped(chunk)
        yield from BatchSampler(rows, self._batch_size, self._drop_last)
