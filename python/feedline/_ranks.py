"""Ranks as the Python frameworks know them. The engine reads the environment's by itself.

No framework is imported here: one that the program has not imported has no job to describe.
"""

import functools
import logging
import sys
from multiprocessing.context import get_spawning_popen
from typing import NamedTuple

_log = logging.getLogger("feedline")


class Ranks(NamedTuple):
    rank: int
    world_size: int
    on_machine: int | None
    origin: str


def _ask_ray() -> Ranks | None:
    train = sys.modules.get("ray.train")
    # The first version of Ray Train answers even outside a worker.
    in_worker = getattr(sys.modules.get("ray.train.utils"), "_in_ray_train_worker", lambda: True)
    if not hasattr(train, "get_context") or train is None or not in_worker():
        return None
    try:
        context = train.get_context()
        rank, world_size = context.get_world_rank(), context.get_world_size()
        return Ranks(rank, world_size, context.get_local_world_size(), "Ray Train")
    except RuntimeError:
        return None


def _ask_torch() -> Ranks | None:
    group = sys.modules.get("torch.distributed")
    if group is None or not hasattr(group, "is_initialized") or not group.is_initialized():
        return None
    on_machine = None
    if in_ray := _ask_ray():
        on_machine = in_ray.on_machine
    elif "nccl" in group.get_backend():  # NCCL needs a GPU for each rank.
        on_machine = sys.modules["torch"].cuda.device_count()
    return Ranks(group.get_rank(), group.get_world_size(), on_machine, "torch.distributed")


def _ask_jax() -> Ranks | None:
    jax = sys.modules.get("jax")
    if jax is None:
        return None
    # Asking starts JAX's backends, after which a job can no longer be set up.
    in_job = getattr(sys.modules.get("jax.distributed"), "is_initialized", bool)
    started = getattr(sys.modules.get("jax._src.xla_bridge"), "backends_are_initialized", bool)
    if not (in_job() or started()) or jax.process_count() == 1:
        return None
    return Ranks(jax.process_index(), jax.process_count(), None, "JAX")


def ask_frameworks() -> Ranks | None:
    return _ask_torch() or _ask_ray() or _ask_jax()


def for_child() -> list[Ranks]:
    """This process's ranks, if it has any and is pickling for a child that it is spawning."""
    ranks = ask_frameworks() if get_spawning_popen() else None
    return [ranks] if ranks else []


def ask_dataloader() -> tuple[int, int] | None:
    """In a worker process of a torch DataLoader: its number, and how many workers there are."""
    data = sys.modules.get("torch.utils.data")
    worker = getattr(data, "get_worker_info", lambda: None)()
    return None if worker is None else (worker.id, worker.num_workers)


@functools.cache
def announce(ranks: Ranks) -> None:
    """Logs a job's ranks once, however many loaders and epochs it has."""
    if ranks.world_size > 1:
        _log.info(
            "rank %d of %d, according to %s; %d on this machine",
            *(ranks.rank, ranks.world_size, ranks.origin, ranks.on_machine),
        )
