"""Has the engine make whole batches in the trainer's process, from the sampler's indices.

Whatever the engine cannot make goes to the dataset's own code. That either gives the sample, as
Pillow does for a rare format, or raises the very error that torch would have raised.
"""

import warnings
from collections import deque
from typing import Any, NamedTuple

import torch

from feedline import _arrays
from feedline._errors import FeedlineWarning
from feedline._frameworks.transfers import Transfers
from feedline._loader import Loader
from feedline.torch._feeder import Feeder, Outcome
from feedline.torch._generators import borrow_global
from feedline.torch._order import Order, Task
from feedline.torch._outline import Place
from feedline.torch._plan import Plan, usual_batch_size
from feedline.torch._samples import fetch_as_torch, read_unaided

# A row is *unaided* if the dataset's own code makes it. That happens on the trainer's thread, so
# beyond this number of rows, plus this share of all rows, torch's workers would be faster.
_UNAIDED_ROWS_ALLOWED, _UNAIDED_SHARE_ALLOWED = 8, 0.02


class _Request(NamedTuple):
    task: Task
    places: list[Place] | None  # None if the engine has not been asked for the batch.
    outcome: Outcome


def _set_aside_blocks(engine_loader: Loader, transfers: Transfers, batch_size: int | None) -> None:
    """Reserves pinned memory. Without a usual batch size, its size is learnt from the batches."""
    if batch_size:
        engine_loader._begin_transfers(transfers)
    else:
        unknown_sizes = dict.fromkeys(engine_loader.dataset.schema, 0)
        transfers.begin(unknown_sizes, engine_loader.stats().as_dict()["prefetch"])


class EngineBatches:
    """An iterator of batches, each with its task's number."""

    def __init__(self, loader: Any, plan: Plan, order: Order, feeder: Feeder | None) -> None:
        """`feeder` is the idle feeder of an earlier pass, if there is one."""
        assert plan.engine_loader
        self._dataset, self._timeout = loader.dataset, loader.timeout
        self._plan, self._order = plan, order
        self._wrap, self._transfers = plan.engine_loader._wrap, plan.engine_loader._transfers
        if self._transfers:
            _set_aside_blocks(plan.engine_loader, self._transfers, usual_batch_size(loader))
        elif loader.pin_memory:
            message = "pin_memory is set, but no accelerator is found, so nothing will be pinned"
            warnings.warn(message, FeedlineWarning, stacklevel=5)
        if feeder is None or not feeder.serves(plan.engine_loader):
            feeder = Feeder(plan.engine_loader)
        self.feeder: Feeder = feeder
        self._requests: deque[_Request] = deque()
        self._rows = self._unaided_rows = 0
        # A sampler may learn from the training, so it is read just as far ahead as torch reads it.
        self._ahead = loader.num_workers * (loader.prefetch_factor or 0)
        self._request_until(self._ahead)

    def _request_until(self, count: int) -> None:
        assert self._plan.rows
        while len(self._requests) < count and (task := next(self._order, None)):
            places = self._plan.outline.locate(task.keys)
            if places:
                self.feeder.add(self._plan.rows.numbers(places), task.seed)
            self._requests.append(_Request(task, places, []))

    def __iter__(self) -> "EngineBatches":
        return self

    def __next__(self) -> tuple[int, Any]:
        self._request_until(self._ahead + 1)
        if not self._requests:
            raise StopIteration
        task, places, outcome = self._requests[0]
        columns = self.feeder.wait(outcome, self._timeout) if places else None
        self._requests.popleft()
        rows = len(places) if places else 1  # Keys that cannot be located count as one row.
        self._rows += rows
        if places and isinstance(columns, list) and (batch := self._finish(columns, task, places)):
            return task.number, batch
        self._unaided_rows += rows
        return task.number, self._make_unaided(task, places)

    def _finish(self, columns: Any, task: Task, places: list[Place]) -> list[Any] | None:
        """Wraps the engine's columns, and has the dataset remake each row that is not valid.

        Returns None if the rows cannot be stacked.
        """
        if any(isinstance(values, list) for _, _, values in columns):
            return None
        is_valid = _arrays.wrap_columns(columns[-1:]).get("valid")
        columns = columns if is_valid is None else columns[:-1]
        if self._transfers:
            batch = list(self._transfers.hand_over(columns, None).values())
        else:
            batch = list(_arrays.wrap_columns(columns, self._wrap).values())
        if is_valid is None or is_valid.all():
            return batch
        with borrow_global(task.seed):
            for slot in (~is_valid).nonzero()[0].tolist():
                self._unaided_rows += 1
                sample = read_unaided(self._dataset, task.keys[slot], self._plan, places[slot])
                for column, item in zip(batch, sample, strict=True):
                    if getattr(item, "shape", ()) != column.shape[1:]:
                        return None
                    column[slot] = item
        return batch

    def _make_unaided(self, task: Task, places: list[Place] | None) -> Any:
        with borrow_global(task.seed):
            if places:
                pairs = zip(task.keys, places, strict=True)
                samples = [read_unaided(self._dataset, key, self._plan, at) for key, at in pairs]
            else:
                samples = fetch_as_torch(self._dataset, task.keys, is_batched=True)
        batch = torch.utils.data.default_collate(samples)
        return [column.pin_memory() for column in batch] if self._transfers else batch

    @property
    def is_slower_than_workers(self) -> bool:
        allowed = _UNAIDED_ROWS_ALLOWED + _UNAIDED_SHARE_ALLOWED * self._rows
        return self._ahead > 0 and self._unaided_rows > allowed

    def give_up(self) -> None:
        """Gives the unfinished tasks back to the order, so that workers can make those batches."""
        self._order.give_back(request.task for request in self._requests)
        self._requests.clear()
