"""A DataLoader's saved state: the position in a pass, and the sizes for which it holds."""

import copy
import warnings
from collections.abc import Mapping
from typing import Any

from feedline import _ranks
from feedline._errors import ArgumentError, FeedlineWarning
from feedline.torch._generators import Randomness
from feedline.torch._order import Order, checksum_subsets, index_sampler
from feedline.torch._sequence import RowSequence, length

_FORMAT, _VERSION = "feedline.torch.DataLoader", 1


def _measure(loader: Any, randomness: Randomness) -> dict[str, int | None]:
    """Returns the sizes on which a position that counts batches depends.

    The keys are stored in states, and also appear in a warning.
    """
    _, world_size = randomness.shard() or (0, 1)
    return {
        "rows in the dataset": length(loader.dataset),
        "ranks": world_size,
        "rows in a batch": getattr(loader.batch_sampler, "batch_size", None),
        "batches in a pass": length(index_sampler(loader)),
    }


def _identify(sequence: RowSequence, sizes: Mapping[str, Any]) -> list[int | None]:
    """Returns the sizes on which a position that counts rows depends."""
    ranks = None if sequence.spans_ranks else sizes["ranks"]
    return [sizes["rows in the dataset"], sequence.length, ranks]


def _rank_in_job() -> int | None:
    """Returns None unless the job has several ranks."""
    job = _ranks.ask_frameworks()
    return job.rank if job is not None and job.world_size > 1 else None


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


def _save_pass(loader: Any, order: Order) -> dict[str, Any]:
    sizes, rank = _measure(loader, order.randomness), _rank_in_job()
    is_sharded = order.randomness.shard() is not None
    saved = order.save() | {
        "sizes": sizes,
        "is_part_way": order.done not in (0, sizes["batches in a pass"]),
        "sequence": None,
        # Ranks have different keys, and one rank's state must serve them all.
        "checksum": order.checksum if rank is None and not is_sharded else None,
        "unsharded_rank": None if is_sharded else rank,
    }
    if order.sequence and not saved["later_batches"]:
        next_row = order.sequence.position_after(order.first_row, order.done)
        saved |= {"sequence": _identify(order.sequence, sizes), "next_row": next_row}
        saved["is_part_way"] = next_row not in (0, order.sequence.length)
    return saved


def save(loader: Any, order: Order | None) -> dict[str, Any]:
    """`order` is the latest pass, or None if there has been none."""
    saved = copy.deepcopy(_save_pass(loader, order)) if order else None
    return {"format": _FORMAT, "version": _VERSION, "pass": saved}


def _fit(loader: Any, saved: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Returns the saved pass in terms of this loader's sizes, or None if that cannot be done."""
    sizes = _measure(loader, Randomness(index_sampler(loader), loader.generator))
    changes = [name for name, size in sizes.items() if saved["sizes"][name] != size]
    sequence = RowSequence.find(loader)
    if not changes and (sequence or not saved["first_row"]):
        return saved
    if sequence and saved["sequence"] == _identify(sequence, sizes):
        return {**saved, "first_row": saved["next_row"], "batches": 0}
    if saved["is_part_way"] or saved["later_batches"]:
        causes = [
            f"{saved['sizes'][name]} {name}, and now there are {sizes[name]}" for name in changes
        ]
        _warn(
            f"the state was saved with {causes[0] if causes else 'another batch sampler'}, so the "
            "pass that it was part way through will start again"
        )
    return None


def _check_rank(saved: Mapping[str, Any]) -> None:
    """Without a sampler that shards, only their generators make the ranks' rows differ."""
    drew = any(not name.endswith(".epoch") for states in saved["generators"] for name in states)
    rank = _rank_in_job()
    if drew and rank is not None and saved["unsharded_rank"] not in (None, rank):
        _warn(
            f"the state was saved by rank {saved['unsharded_rank']} and the sampler does not "
            f"shard, so rank {rank} will now get the same rows as that rank; if they should "
            "differ, save and load a state on each rank"
        )


def _check_subsets(loader: Any, saved: Mapping[str, Any]) -> None:
    if saved["subsets"] != checksum_subsets(loader.dataset):
        _warn(
            "the state was saved with other indices in a Subset, so training goes on with other "
            "rows, which may have been held out before; if they come from random_split, give it "
            "generator=torch.Generator().manual_seed(0) in every run"
        )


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
        saved = state["pass"] and _fit(loader, state["pass"])
        if not saved:
            return None
        _check_rank(saved)
        _check_subsets(loader, saved)
        return _resume(loader, saved)
    except KeyError as error:
        raise ArgumentError(f"the state is damaged: it lacks {error}") from error


def save_stream(is_part_way: bool) -> dict[str, Any]:
    """Returns the state for an IterableDataset, which has no position."""
    return {"format": _FORMAT, "version": _VERSION, "pass": None, "is_part_way": is_part_way}


def load_stream(state: Mapping[str, Any]) -> None:
    _check_format(state)
    if state.get("is_part_way"):
        _warn("an IterableDataset cannot seek, so the pass that was under way will start again")
