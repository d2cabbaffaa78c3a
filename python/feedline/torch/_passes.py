"""What a DataLoader keeps from one pass to the next, and the iterator of a single pass."""

import json
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self

from feedline._loader import Stats
from feedline.torch import _states, _workers
from feedline.torch._batches import EngineBatches
from feedline.torch._feeder import Feeder
from feedline.torch._generators import Snapshot
from feedline.torch._order import Order, index_sampler
from feedline.torch._plan import Mode, Plan, choose
from feedline.torch._samples import Fetcher
from feedline.torch._workers import Workers


class Waits:
    """The trainer's waits, which can be measured whether the engine or torch makes the batches."""

    def __init__(self) -> None:
        self._batches = 0
        self._seconds = self._first = self._longest = self._total = 0.0

    def add(self, wait: float, since_last_batch: float) -> None:
        self._first = self._first if self._batches else wait
        self._batches += 1
        self._seconds += since_last_batch
        self._longest = max(self._longest, wait)
        self._total += wait

    def report(self) -> Stats:
        data = {
            "batches": self._batches,
            "seconds": self._seconds,
            "first_batch_seconds": self._first,
            "wait_seconds": {"max": self._longest, "total": self._total},
        }
        return Stats(
            json.dumps(data),
            f"Delivered    {self._batches} batches, in {self._seconds:.2f} s\n"
            f"First batch  {self._first:.3f} s\n"
            f"Wait         max {1e3 * self._longest:.1f} ms, total {self._total:.2f} s",
        )


def _with_caveat(stats: Stats) -> Stats:
    """The engine's advice names options, such as `threads`, that torch's DataLoader lacks."""
    caveat = (
        "Of the options that advice may name, a DataLoader has only batch_size; the others need a "
        "feedline.Loader."
    )
    data = stats.as_dict()
    data["advice"] += f" {caveat}"
    return Stats(json.dumps(data), f"{stats}\n{caveat}")


class _Pass:
    """The iterator that the user gets. It can go on after an error, as torch's can."""

    def __init__(self, loader: Any, waits: Waits) -> None:
        self._loader, self._waits = loader, waits
        self._delivered_at = 0.0
        self._lock = threading.Lock()  # Threads that share the iterator take turns.

    def _take(self) -> Any:
        raise NotImplementedError

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(index_sampler(self._loader))

    def __next__(self) -> Any:
        asked_at = time.perf_counter()
        with self._lock:
            batch = self._take()
        now = time.perf_counter()
        self._waits.add(now - asked_at, now - (self._delivered_at or asked_at))
        self._delivered_at = now
        return batch


class _SampledPass(_Pass):
    def __init__(self, loader: Any, passes: "SampledPasses", order: Order) -> None:
        super().__init__(loader, passes.waits)
        self._passes, self._order = passes, order
        self._is_in_order = getattr(loader, "in_order", True)  # This came with torch 2.6.
        self._batches: Iterator[tuple[int, Any]] = passes.start(loader, order)

    def _take(self) -> Any:
        if isinstance(self._batches, EngineBatches) and self._batches.is_slower_than_workers:
            self._batches.give_up()
            self._passes.rule_out_batches(self._loader, "the engine cannot read many of the rows")
            self._batches = self._passes.start(self._loader, self._order)
        try:
            number, batch = next(self._batches)
        except StopIteration:
            if isinstance(self._batches, EngineBatches):
                self._passes.idle_feeder = self._batches.feeder
            self._batches = iter(())
            raise
        self._order.finish(number, in_order=self._is_in_order)
        return batch


class SampledPasses:
    """The passes over a map-style dataset."""

    def __init__(self) -> None:
        self.waits = Waits()
        self._plan: Plan | None = None
        self._obstacle: str | None = None  # An obstacle to whole batches that running has shown.
        self._latest: Order | None = None
        # A loaded pass goes on only if, when the next loop begins, the samplers' epochs are among
        # these. Otherwise the user has called `set_epoch` to move on.
        self._resumed_epochs: list[Snapshot] = []
        self._workers: Workers | None = None  # Only persistent workers are kept here.
        self.idle_feeder: Feeder | None = None  # The next pass reuses its engine and memory.
        # True once persistent workers have copied the dataset. Changes to it then have no effect.
        self._is_frozen = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a DataLoader starts afresh, as a copy of torch's does."""
        return type(self), ()

    def _update_plan(self, loader: Any) -> Plan:
        if not (self._plan and self._is_frozen):
            self._plan = choose(loader, self._plan, self._obstacle)
        return self._plan

    def rule_out_batches(self, loader: Any, obstacle: str) -> None:
        """Stops the engine from making whole batches, in this pass and in all later passes."""
        self._obstacle = obstacle
        self._plan = choose(loader, self._plan, obstacle)

    def _next_order(self, loader: Any) -> Order:
        epochs, self._resumed_epochs = self._resumed_epochs, []
        if self._latest and self._latest.randomness.epochs() in epochs:
            return self._latest
        return Order.begin(loader, self._latest if loader.persistent_workers else None)

    def begin(self, loader: Any) -> Iterator[Any]:
        order = self._latest = self._next_order(loader)
        plan = self._update_plan(loader)
        calls_init_fn = loader.worker_init_fn and loader.num_workers and not self._is_frozen
        needs_probe = plan.mode is Mode.BATCHES and calls_init_fn
        if needs_probe and _workers.init_fn_changes_dataset(loader, plan, order):
            self.rule_out_batches(loader, "the worker_init_fn changes the dataset")
        self._is_frozen = loader.persistent_workers
        return _SampledPass(loader, self, order)

    def start(self, loader: Any, order: Order) -> Iterator[tuple[int, Any]]:
        """Returns the batches of the order's remaining tasks, each with its task's number."""
        assert self._plan
        feeder, self.idle_feeder = self.idle_feeder, None
        if self._plan.mode is Mode.BATCHES:
            return EngineBatches(loader, self._plan, order, feeder)
        is_plain = not (loader.num_workers or loader.pin_memory or loader.timeout)
        if is_plain and self._plan.outline.has_only_tensors():
            # torch's iterator would cost as much as these batches do, and has nothing to add.
            return map(Fetcher(loader, self._plan).__getitem__, order)
        workers = self._workers or Workers(loader, self._plan, order)
        self._workers = workers if loader.persistent_workers else None
        return workers.start(order)

    def save(self, loader: Any) -> dict[str, Any]:
        return _states.save(loader, self._latest)

    def load(self, loader: Any, state: Mapping[str, Any]) -> None:
        order = self._latest = _states.load(loader, state)
        self._resumed_epochs = []
        if order and order.has_resumed_task:
            # These differ if a sampler counts its epoch up as a pass begins.
            self._resumed_epochs = [order.epochs_at_start, order.randomness.epochs()]

    def stats(self) -> Stats:
        engine = self._plan and self._plan.engine_loader
        return _with_caveat(engine.stats()) if engine else self.waits.report()

    def explain(self, loader: Any) -> str:
        return self._update_plan(loader).explain(loader.num_workers)


class _StreamedPass(_Pass):
    def __init__(self, loader: Any, passes: "StreamedPasses", batches: Iterator[Any]) -> None:
        super().__init__(loader, passes.waits)
        self._passes, self._batches = passes, batches

    def _take(self) -> Any:
        self._passes.is_part_way = False
        batch = next(self._batches)
        self._passes.is_part_way = True
        return batch


class StreamedPasses:
    """The passes over an IterableDataset or a DataPipe, which torch's own iterator makes."""

    def __init__(self) -> None:
        self.waits = Waits()
        self.is_part_way = False

    def begin(self, loader: Any) -> Iterator[Any]:
        self.is_part_way = False
        return _StreamedPass(loader, self, loader._iterate_as_torch())

    def save(self, loader: Any) -> dict[str, Any]:
        return _states.save_stream(self.is_part_way)

    def load(self, loader: Any, state: Mapping[str, Any]) -> None:
        _states.load_stream(state)

    def stats(self) -> Stats:
        return self.waits.report()

    def explain(self, loader: Any) -> str:
        return "torch's own machinery does everything: the dataset is iterable, or a DataPipe."
