"""Hands each of a trainer's workers its shard."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import ray
import ray.train

from feedline._collation.collators import Collator
from feedline._dataset import Dataset
from feedline._errors import ArgumentTypeError
from feedline._frameworks.loader_options import check as check_options
from feedline.ray._shard import Shard, requested_state

_SET_ELSEWHERE = {
    "batch_size": "pass it to iter_batches",
    "columns": "use the dataset's select()",
    "to": "call iter_batches or iter_torch_batches",
    "device": "pass it to iter_torch_batches",
    "pin_memory": "pass it to iter_torch_batches",
    "collate_fn": "pass it to iter_torch_batches",
    "rank": "Ray Train sets it",
    "world_size": "Ray Train sets it",
    "shard": "use datasets_to_split",
}


def _is_for_one_dataset(key: str, value: Any) -> bool:
    """True if an item of `loader_options` has the options of the dataset that it names."""
    if not isinstance(value, Mapping):
        return False
    return key != "collate" or not all(isinstance(item, Collator) for item in value.values())


class DataConfig(ray.train.DataConfig):  # type: ignore[misc]
    """Makes `ray.train.get_dataset_shard` give a `Shard` for each Feedline dataset.

    Ray's own datasets can stand beside them.

    Args:
        datasets_to_split: The names of the datasets whose rows the workers share out. Every worker
            reads the whole of each other dataset.
        loader_options: Arguments for `Loader`, or a dict of those for each dataset's name.
    """

    def __init__(
        self,
        datasets_to_split: Literal["all"] | Sequence[str] = "all",
        loader_options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(datasets_to_split=[])  # Ray would look inside a dataset that it splits.
        if isinstance(datasets_to_split, str) and datasets_to_split != "all":
            raise ArgumentTypeError(
                f'datasets_to_split must be "all" or a list of names, not {datasets_to_split!r}'
            )
        self._split = "all" if datasets_to_split == "all" else list(datasets_to_split)
        given = (loader_options or {}).items()
        self._by_name = {
            key: dict(value) for key, value in given if _is_for_one_dataset(key, value)
        }
        self._for_all = {key: value for key, value in given if key not in self._by_name}
        for options in (self._for_all, *self._by_name.values()):
            check_options("loader_options", options, _SET_ELSEWHERE)

    def configure(
        self,
        datasets: Mapping[str, Any],
        world_size: int,
        worker_handles: Any = None,
        worker_node_ids: Any = None,
        **kwargs: Any,
    ) -> list[dict[str, Any]]:
        """Returns each worker's shards, by name. Ray Train calls this, with its own arguments."""
        others = {name: data for name, data in datasets.items() if not isinstance(data, Dataset)}
        shards: list[dict[str, Any]] = ray.train.DataConfig(self._split).configure(
            others, world_size, worker_handles, worker_node_ids, **kwargs
        )
        state = requested_state()
        for name in datasets.keys() - others.keys():
            # The object store keeps one copy for each node, and not one for each worker.
            stored = ray.put(datasets[name]) if ray.is_initialized() else datasets[name]
            options = self._for_all | self._by_name.get(name, {})
            options["shard"] = self._split == "all" or name in self._split
            for rank in range(world_size):
                ranks = {"rank": rank, "world_size": world_size}
                shards[rank][name] = Shard(stored, options | ranks, state)
        return shards
