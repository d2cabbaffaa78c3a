"""Turns packed rows into the padding-free inputs of transformers' models."""

import functools
import warnings
from collections.abc import Mapping
from typing import Any

import torch

from feedline._errors import ArgumentTypeError, ColumnError, FeedlineWarning
from feedline._frameworks import versions

_ADDED_BY_PACK = "position_ids", "segment_ids", "labels"

# With anything older, sdpa and eager attention may ignore the restarts in `position_ids`.
_OLDEST_VERSIONS = {"transformers": (4, 55), "torch": (2, 6)}


def flatten(batch: Mapping[str, Any]) -> dict[str, Any]:
    """Joins a batch of `Dataset.pack`'s rows into one row without padding, for `model(**result)`.

    Use it as a loader's `collate_fn`, or call it on a batch of NumPy arrays or torch tensors. The
    result has what transformers' `DataCollatorWithFlattening` can give, and `use_cache=False`. Rows
    that are not `valid` are left out, as are columns that a model does not take, such as `source`.

    Args:
        batch: A dict of the packed columns, as a loader without `columns` gives it.
    """
    _warn_of_old_versions()
    columns = {"input_ids": _find_tokens(batch), "position_ids": "position_ids", "labels": "labels"}
    is_real = torch.as_tensor(batch["segment_ids"]) != 0
    if "valid" in batch:
        is_real &= torch.as_tensor(batch["valid"])[:, None]
    places = is_real.flatten().nonzero().T
    if places.numel() == 0:
        # A rank with no valid row must still take its step. The first token has no label.
        places = places.new_zeros((1, 1))
    inputs = {
        name: torch.as_tensor(batch[column]).take(places).long()
        for name, column in columns.items()
        if column in batch
    }
    # Outside flash attention, a model keeps documents apart only if it has no cache and is given no
    # `attention_mask`. Most models make a cache unless they are told not to.
    return {**inputs, **_describe_documents(inputs["position_ids"][0]), "use_cache": False}


def _describe_documents(positions: Any) -> dict[str, Any]:
    """Gives the documents' bounds, for flash attention and for recurrent layers such as Mamba."""
    is_first = positions == 0
    bounds = torch.cat([is_first.nonzero()[:, 0], positions.new_tensor([len(positions)])]).int()
    longest = int(bounds.diff().max())
    return {
        "seq_idx": is_first.cumsum(0, dtype=torch.int32)[None] - 1,
        "cu_seq_lens_q": bounds,
        "cu_seq_lens_k": bounds,
        "max_length_q": longest,
        "max_length_k": longest,
    }


def _find_tokens(batch: Mapping[str, Any]) -> str:
    """Returns the name of the column that was packed."""
    if not isinstance(batch, Mapping):
        raise ArgumentTypeError(
            f"flatten needs a dict of a batch's columns, not a {type(batch).__name__}; give it to "
            "a feedline.Loader that has no `columns`"
        )
    if "position_ids" not in batch or "segment_ids" not in batch:
        raise ColumnError(
            f"flatten needs the columns position_ids and segment_ids, but the batch has "
            f"{list(batch)}; call pack() on the dataset, and keep those columns"
        )
    if "input_ids" in batch:
        return "input_ids"
    candidates = [
        name
        for name, column in batch.items()
        if name not in _ADDED_BY_PACK and getattr(column, "shape", ()) == batch["segment_ids"].shape
    ]
    if len(candidates) != 1:
        raise ColumnError(
            f"flatten cannot tell which of the columns {list(batch)} has the tokens; rename that "
            "column to input_ids"
        )
    return candidates[0]


@functools.cache
def _warn_of_old_versions() -> None:
    for package, oldest in _OLDEST_VERSIONS.items():
        release = versions.installed(package)
        if release is None:
            return
        if release < oldest:
            warnings.warn(
                f"with {package} {versions.spell(release)}, only flash attention is sure to keep "
                "packed documents apart; for sdpa or eager attention, install "
                f"{package}>={versions.spell(oldest)}",
                FeedlineWarning,
                stacklevel=3,
            )
