"""Lets accelerate's `skip_first_batches` seek in a loader.

That function has no hook. It builds a plain DataLoader from its argument's `dataset`, `collate_fn`
and `batch_sampler`, and leaves out the sampler's first batches. So this sampler yields a numbered
ticket for each batch, the dataset passes the ticket on, and the `collate_fn` redeems it. The first
ticket to be redeemed says how many were skipped, and the loader seeks to that batch.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from feedline import _dataset

if TYPE_CHECKING:
    from feedline.huggingface._prepared import PreparedLoader


class _Counter:
    """Redeems the tickets of one iteration."""

    def __init__(self, prepared: "PreparedLoader") -> None:
        self._prepared = prepared
        self._batches: Iterator[Any] | None = None
        # A loaded state overrides the skip, which may have been counted at another world size. The
        # last ticket is then unknown until the first one has been redeemed.
        self.end = None if prepared._is_resuming() else len(prepared)
        if prepared._batches_left() == 0:
            self.end = 0

    def redeem(self, number: int) -> Any:
        if self._batches is None:
            self._batches = self._prepared._iterate_from(number)
            self.end = number + self._prepared._batches_left()
        return next(self._batches)

    def end_epoch(self) -> None:
        if self._batches is None:
            self._prepared.set_epoch(self._prepared.loader.epoch + 1)
        else:
            next(self._batches, None)


class _Ticket(NamedTuple):
    counter: _Counter
    number: int


class Tickets:
    """A batch sampler."""

    def __init__(self, prepared: "PreparedLoader") -> None:
        self._prepared = prepared

    def __len__(self) -> int:
        return len(self._prepared)

    def __iter__(self) -> Iterator[_Ticket]:
        counter, number = _Counter(self._prepared), 0
        while counter.end is None or number < counter.end:
            yield _Ticket(counter, number)
            number += 1
        counter.end_epoch()


class Dataset:
    """Behaves as the Feedline dataset does, except that it passes tickets on."""

    def __init__(self, rows: _dataset.Dataset) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: int) -> dict[str, Any]:
        return self._rows[row]

    def __getitems__(self, rows: Any) -> Any:
        return rows if isinstance(rows, _Ticket) else self._rows.__getitems__(rows)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._rows, name)


def redeem(ticket: _Ticket) -> Any:
    return ticket.counter.redeem(ticket.number)
