"""Turns the argument `workers` into the engine's workers."""

import abc
from typing import TYPE_CHECKING, Any

from feedline import _arguments

if TYPE_CHECKING:
    from feedline._dataset import Dataset
    from feedline._native import WorkersHandle


class RemoteWorkers(abc.ABC):
    """A description of workers that make whole batches."""

    @abc.abstractmethod
    def _create(self, dataset: "Dataset") -> "WorkersHandle": ...


def create(workers: Any, dataset: "Dataset") -> "WorkersHandle | None":
    """Gives None if all the work is for this process. Nothing starts until there is work."""
    if isinstance(workers, RemoteWorkers):
        return workers._create(dataset)
    count = _arguments.count("workers", _arguments.whole("workers", workers))
    callbacks = dataset._callbacks()
    if not count or not callbacks:
        return None
    from feedline._executors import processes, shipping  # These are slow to import.

    return processes.create(count, lambda file: shipping.write(file, callbacks))
