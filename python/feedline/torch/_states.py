"""A DataLoader's saved state: the position in a pass, and what that position is good for."""

import copy
import warnings
from collections.abc import Mapping
from typing import Any

from feedline import _ranks
from feedline._errors import ArgumentError, FeedlineWarning
from feedline.torch._generators import Randomness
from feedline.torch._order import Order, index_sampler

_FORMAT, _VERSION = "feedline.torch.DataLoader", 1


def _length(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError, OverflowError):
        return None


def _measure(loader: Any) -> dict[str, int | None]:
    """A position counts batches, so it means something else once one of these has changed."""
    return {
        "rows in the dataset": _length(loader.dataset),
        "rows in a batch": getattr(loader.batch_sampler, "batch_size", None),
        "batches in a pass": _length(index_sampler(loader)),
    }


def _is_one_of_several_ranks(randomness: Randomness) -> bool:
    job = _ranks.ask_frameworks()
    return (job is not None and job.world_size > 1) or any(
        hasattr(sampler, "num_replicas") or hasattr(sampler, "num_processes")
        for sampler in randomness.samplers.values()
    )


def _warn(message: str) -> None:
    warnings.warn(message, FeedlineWarning, stacklevel=5)


def _check_format(state: Any) -> None:
    if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
        raise ArgumentError(f"this state was not saved by {_FORMAT}")
    if state.get("version") != _VERSION:
        raise ArgumentError(
            f"the state has version {state.get('version')}, and this Feedline reads version "
            f"{_VERSION}; upgrade Feedline"
        )


def save(loader: Any, order: Order | None) -> dict[str, Any]:
    """`order` is the latest pass, or None if there has been none."""
    state: dict[str, Any] = {"format": _FORMAT, "version": _VERSION, "pass": None}
    if order:
        # Ranks have different keys, and one rank's state must serve them all.
        checksum = None if _is_one_of_several_ranks(order.randomness) else order.checksum
        state["pass"] = order.save() | {"sizes": _measure(loader), "checksum": checksum}
    return copy.deepcopy(state)


def _fits(loader: Any, saved: Mapping[str, Any]) -> bool:
    sizes = _measure(loader)
    changes = [name for name, size in sizes.items() if saved["sizes"][name] != size]
    if changes and saved["batches"] not in (0, saved["sizes"]["batches in a pass"]):
        name = changes[0]
        _warn(
            f"the state was saved with {saved['sizes'][name]} {name}, and now there are "
            f"{sizes[name]}, so the pass that it was part way through will start again"
        )
    return not changes


def _resume(loader: Any, saved: Mapping[str, Any]) -> Order:
    epochs = Randomness(index_sampler(loader), loader.generator).epochs()
    order = Order.resume(loader, saved)
    if not order.has_resumed_task:
        # The next pass has the epoch that the user has set, unless the sampler counts its own.
        at_start, now = order.epochs_at_start, order.randomness.epochs()
        order.randomness.restore(
            {name: epochs[name] for name in epochs if now.get(name) == at_start.get(name)}
        )
    elif saved["checksum"] not in (None, order.checksum):
        _warn(
            "the sampler has not given the same order as before the state was saved, so the rest "
            "of this pass may repeat some rows and miss others; keep its random generator in an "
            "attribute, or derive its order from set_epoch"
        )
    return order


def load(loader: Any, state: Mapping[str, Any]) -> Order | None:
    """Returns the saved pass, or None if there is none that this loader can go on with."""
    _check_format(state)
    try:
        saved = state["pass"]
        return _resume(loader, saved) if saved and _fits(loader, saved) else None
    except KeyError as error:
        raise ArgumentError(f"the state is damaged: it lacks {error}") from error


def save_stream(is_part_way: bool) -> dict[str, Any]:
    """For an IterableDataset, which has no position."""
    return {"format": _FORMAT, "version": _VERSION, "pass": None, "is_part_way": is_part_way}


def load_stream(state: Mapping[str, Any]) -> None:
    _check_format(state)
    if state.get("is_part_way"):
        _warn("an IterableDataset cannot seek, so the pass that was under way will start again")
