"""One epoch of a mix on several ranks, by Feedline or by Ray Data: each batch's sources."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

import feedline as fl

RANKS, BATCH_SIZE = 16, 256

Array = np.ndarray[Any, Any]


@dataclass(frozen=True)
class Case:
    weights: tuple[int, ...]
    stop: Any
    shuffle: bool

    def __str__(self) -> str:
        weights = "equal" if len(set(self.weights)) == 1 else ":".join(map(str, self.weights))
        return f"{len(self.weights)} | {weights} | {self.stop} | {'yes' if self.shuffle else 'no'}"

    @property
    def shares(self) -> Array:
        return np.array([weight / sum(self.weights) for weight in self.weights])

    def sizes(self, rows: int) -> list[int]:
        """The first source ends after `rows` rows, and the others up to half as long again."""
        lengths = np.linspace(1, 1.5, len(self.weights))
        return [int(size) for size in rows * self.shares * lengths]


@dataclass(frozen=True)
class Epoch:
    seconds: float
    counts: list[Array]  # for each rank: batches by sources


def _count(case: Case, seconds: float, ranks: list[list[Array]]) -> Epoch:
    sources = len(case.weights)
    counts = [np.array([np.bincount(b, minlength=sources) for b in rank]) for rank in ranks]
    return Epoch(seconds, counts)


def _drain(batches: Iterable[Any]) -> list[Array]:
    return [batch["source"] for batch in batches]


def numbers(rows: int) -> fl.Dataset:
    """An int64 column in memory, for which no Python runs."""
    blank = fl.from_sequence(range(rows), columns=["unused"])
    return blank.with_column("id", np.arange(rows)).select("id")


def with_feedline(case: Case, rows: int) -> Callable[[], Epoch]:
    sources = [numbers(size) for size in case.sizes(rows)]

    def run() -> Epoch:
        start = time.perf_counter()
        mix = fl.mix(sources, case.weights, stop=case.stop)
        ranks = [
            _drain(fl.Loader(mix, BATCH_SIZE, shuffle=case.shuffle, rank=rank, world_size=RANKS))
            for rank in range(RANKS)
        ]
        return _count(case, time.perf_counter() - start, ranks)

    return run


def with_ray_data(case: Case, rows: int, block_rows: int) -> Callable[[], Epoch]:
    """The sources are already in the object store, and the ranks are threads."""
    import pyarrow
    import ray.data

    def source(index: int, size: int) -> Any:
        blocks = np.array_split(np.arange(size), max(size // block_rows, 1))
        tables = [pyarrow.table({"id": ids, "source": np.full_like(ids, index)}) for ids in blocks]
        return ray.data.from_arrow(tables)

    first, *others = (source(*item) for item in enumerate(case.sizes(rows)))
    rules = ray.data.MixStoppingCondition
    stop = rules.STOP_ON_SHORTEST if case.stop == "shortest" else rules.STOP_ON_LONGEST_DROP
    buffer = 64 * BATCH_SIZE if case.shuffle else None

    def consume(shard: Any) -> list[Array]:
        return _drain(shard.iter_batches(batch_size=BATCH_SIZE, local_shuffle_buffer_size=buffer))

    def run() -> Epoch:
        mix = first.mix(*others, weights=list(case.weights), stopping_condition=stop)
        shards = mix.streaming_split(RANKS, equal=True)
        shards[0].schema()  # waits for the coordinator's process, whose start is not timed
        start = time.perf_counter()
        with ThreadPoolExecutor(RANKS) as pool:
            ranks = list(pool.map(consume, shards))
        return _count(case, time.perf_counter() - start, ranks)

    return run
