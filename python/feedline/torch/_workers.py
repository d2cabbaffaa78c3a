"""Has a DataLoader of torch's own make the batches, and so start, feed and end its workers."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from feedline.torch._order import Order, Task
from feedline.torch._outline import Outline
from feedline.torch._plan import Plan
from feedline.torch._samples import Fetcher

_DELIVERY_OPTIONS = (
    "prefetch_factor",
    "persistent_workers",
    "pin_memory",
    "pin_memory_device",
    "in_order",
)


def delivery_options(loader: Any) -> dict[str, Any]:
    """Leaves out any option that this release of torch lacks. `in_order` came with 2.6."""
    return {name: getattr(loader, name) for name in _DELIVERY_OPTIONS if hasattr(loader, name)}


def _unchanged(value: Any) -> Any:
    return value


def _start_worker(worker_id: int) -> None:
    """Makes `get_worker_info` show the user's dataset, and calls the user's worker_init_fn."""
    info = torch.utils.data.get_worker_info()
    wrapper = info.dataset  # This is a Fetcher or a _Probe.
    object.__setattr__(info, "dataset", wrapper.dataset)
    if wrapper.worker_init_fn is not None:
        wrapper.worker_init_fn(worker_id)
        wrapper.follow_changes()


def _inner_loader(loader: Any, dataset: Any, keys: Any, order: Order, **options: Any) -> Any:
    return torch.utils.data.DataLoader(
        dataset,
        batch_size=None,
        sampler=keys,
        collate_fn=_unchanged,
        worker_init_fn=_start_worker,
        generator=order.generator_for_workers(),
        num_workers=loader.num_workers,
        multiprocessing_context=loader.multiprocessing_context,
        timeout=loader.timeout,
        **options,
    )


class _Tasks:
    """A sampler that gives the tasks of the current pass."""

    def __init__(self, order: Order) -> None:
        self.order = order

    def __iter__(self) -> Iterator[Task]:
        return self.order


class Workers:
    """torch's worker processes, which serve one pass or, if they are persistent, every pass."""

    def __init__(self, loader: Any, plan: Plan, order: Order) -> None:
        self._tasks = _Tasks(order)
        self._inner = _inner_loader(
            loader,
            Fetcher(loader, plan),
            self._tasks,
            order,
            **delivery_options(loader),
        )

    def start(self, order: Order) -> Iterator[tuple[int, Any]]:
        """Gives each batch with its task's number."""
        self._tasks.order = order
        batches: Iterator[tuple[int, Any]] = iter(self._inner)
        return batches


class _Probe:
    """A dataset whose every item says whether the worker_init_fn has left the real one alone."""

    def __init__(self, loader: Any, outline: Outline) -> None:
        self.dataset, self.worker_init_fn = loader.dataset, loader.worker_init_fn
        self._outline = outline
        self._is_unchanged = True

    def follow_changes(self) -> None:
        self._is_unchanged = Outline(self.dataset).gives_same_samples(self._outline)

    def __getitem__(self, worker_id: int) -> bool:
        return self._is_unchanged


def init_fn_changes_dataset(loader: Any, plan: Plan, order: Order) -> bool:
    """Calls the worker_init_fn in each of torch's workers, which then end."""
    probe, workers = _Probe(loader, plan.outline), range(loader.num_workers)
    answers = iter(_inner_loader(loader, probe, workers, order))
    try:
        return not all(list(answers))
    except Exception:
        # torch ends its workers once every answer has been taken. Until then, the traceback would
        # keep the iterator, and so the workers, alive.
        for _ in workers:
            with contextlib.suppress(Exception):
                next(answers)
        raise
