"""A description of Ray actors that make a loader's batches."""

import math
import os
from typing import TYPE_CHECKING, Any

import ray

from feedline import _arguments
from feedline._errors import ArgumentError
from feedline._executors import actors
from feedline._executors.workers import RemoteWorkers
from feedline.ray._dispatch import Dispatcher

if TYPE_CHECKING:
    from feedline._dataset import Dataset
    from feedline._native import WorkersHandle

_SET_BY_FEEDLINE = {
    "name": "each loader has several actors",
    "lifetime": "the actors end with their loader",
    "get_if_exists": "each loader has its own actors",
    "max_concurrency": "an actor makes one batch at a time, on num_cpus threads",
    "max_restarts": "a lost actor is always replaced",
    "max_task_retries": "a lost batch is always made again",
}

# The process that was running Ray when it forked. Ray's calls never return in its descendants.
_forked_by: int | None = None


def _has_inherited_ray() -> bool:
    return _forked_by not in (None, os.getpid())


def _note_fork() -> None:
    global _forked_by
    if not _has_inherited_ray():
        _forked_by = os.getpid() if ray.is_initialized() else None


os.register_at_fork(before=_note_fork)


class Workers(RemoteWorkers):
    """Ray actors that run a loader's steps, native and Python, on whichever nodes Ray gives them.

    Pass it to a `Loader` as `workers`. It is a picklable description, and starts nothing.

    Args:
        count: How many actors each loader has, on each rank.
        num_cpus: How many CPUs each actor reserves, and how many threads it runs.
        actor_options: Ray's options, such as `resources` or `label_selector`, which choose nodes.
    """

    def __init__(self, count: int, *, num_cpus: int = 1, **actor_options: Any) -> None:
        self._count = _arguments.whole("count", count)
        if self._count < 1:
            raise ArgumentError(f"count must be at least 1, not {count}; for none, pass workers=0")
        for name in actor_options.keys() & _SET_BY_FEEDLINE.keys():
            raise ArgumentError(f"Workers cannot have {name}: {_SET_BY_FEEDLINE[name]}")
        _arguments.real("num_cpus", num_cpus)
        self._options = {"num_cpus": num_cpus, **actor_options}
        try:
            self._actor_class()
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"Ray refuses the actors' options: {error}") from None

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._options.items())
        return f"Workers({self._count}, {options})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Workers) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self._count)

    def _actor_class(self) -> Any:
        # Under Ray Train an actor would otherwise join the trainer's full placement group.
        placing = {} if "placement_group" in self._options else {"scheduling_strategy": "DEFAULT"}
        return ray.remote(**placing | self._options)(actors.BatchServer)

    def _create(self, dataset: "Dataset") -> "WorkersHandle":
        if _has_inherited_ray():
            raise ArgumentError(
                "actors cannot be used after a fork, because Ray does not survive one; read in the "
                "parent process, or make a loader without actors"
            )
        parcel = actors.Parcel.of(dataset)
        # If Ray is not running, this starts it. A local Ray dies with the thread that started it,
        # so that must not be left to one of the engine's.
        stored = ray.put(parcel)
        cpus = max(math.floor(self._options["num_cpus"]), 1)
        dispatcher = Dispatcher(self._count, self._actor_class(), (stored, cpus))
        return actors.create(self._count, dispatcher)
