"""Saves and restores whatever a sampler's order may depend on: random generators, and its epoch.

A snapshot is a dict of states, whose keys are paths such as "sampler.generator".
"""

import base64
import contextlib
import random
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

Snapshot = dict[str, Any]

_GLOBAL = {"torch": torch.default_generator, "random": random, "numpy": np.random}
_KINDS = torch.Generator, random.Random, np.random.Generator, np.random.RandomState
_SHARD_ATTRIBUTES = ("rank", "num_replicas"), ("process_index", "num_processes")


def _without_arrays(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _without_arrays(part) for name, part in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


def _get_state(generator: Any) -> Any:
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy().tobytes()
    if isinstance(generator, np.random.Generator):
        return _without_arrays(generator.bit_generator.state)
    if hasattr(generator, "get_state"):
        return _without_arrays(generator.get_state(legacy=False))
    version, words, next_gaussian = generator.getstate()
    return [version, list(words), next_gaussian]


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, torch.Generator):
        data = zlib.decompress(base64.b64decode(state)) if isinstance(state, str) else state
        generator.set_state(torch.frombuffer(bytearray(data), dtype=torch.uint8))
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        generator.setstate((state[0], tuple(state[1]), state[2]))


def for_json(snapshot: Snapshot) -> Snapshot:
    """Turns the bytes of torch's generators into text. The result can still be restored."""
    return {
        name: base64.b64encode(zlib.compress(state)).decode() if type(state) is bytes else state
        for name, state in snapshot.items()
    }


def _global_states(names: Iterable[str]) -> Snapshot:
    return {name: _get_state(_GLOBAL[name]) for name in names}


@contextlib.contextmanager
def borrow_global(seed: int | None = None) -> Iterator[None]:
    """Restores the global generators when the block ends. With `seed`, it seeds them first."""
    before = _global_states(_GLOBAL)
    try:
        if seed is not None:
            torch.default_generator.manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed >> 32)
        yield
    finally:
        for name, generator in _GLOBAL.items():
            _set_state(generator, before[name])


def _is_sampler(name: str, value: Any) -> bool:
    # Lightning's wrapper for distributed training holds the user's sampler inside a dataset.
    is_holder = name == "dataset" and "_sampler" in getattr(value, "__dict__", ())
    return isinstance(value, torch.utils.data.Sampler) or name.endswith("sampler") or is_holder


def _is_torchs_own(sampler: Any) -> bool:
    return type(sampler).__module__.startswith("torch.utils.data.")


class Randomness:
    """The generators of one DataLoader, and of its samplers at any depth."""

    def __init__(self, sampler: Any, generator: Any) -> None:
        self._generator = generator
        self.samplers: dict[str, Any] = {}
        self._add("sampler", sampler)
        # torch's own samplers draw only from torch. Copying the other generators' states would
        # take longer than a whole pass over a small dataset.
        is_torchs = all(map(_is_torchs_own, self.samplers.values()))
        self._global_names = ["torch"] if is_torchs else list(_GLOBAL)

    def _add(self, path: str, sampler: Any) -> None:
        if any(sampler is known for known in self.samplers.values()):
            return
        self.samplers[path] = sampler
        for name, value in getattr(sampler, "__dict__", {}).items():
            if _is_sampler(name, value):
                self._add(f"{path}.{name}", value)

    def _own_generators(self) -> dict[str, Any]:
        """Finds the generators afresh, because a sampler may replace its generator in any pass."""
        found = {} if self._generator is None else {"generator": self._generator}
        for path, sampler in self.samplers.items():
            for name, value in getattr(sampler, "__dict__", {}).items():
                is_new = all(value is not known for known in found.values())
                if is_new and isinstance(value, _KINDS) and type(value) is not random.SystemRandom:
                    found[f"{path}.{name}"] = value
        return found

    def shard(self) -> tuple[int, int] | None:
        """Returns the rank and the world size by which a sampler shards, if one does."""
        for sampler in self.samplers.values():
            for names in _SHARD_ATTRIBUTES:
                rank, world_size = (getattr(sampler, name, None) for name in names)
                if isinstance(world_size, int):
                    return rank if isinstance(rank, int) else 0, world_size
        return None

    def epochs(self) -> Snapshot:
        return {
            f"{path}.epoch": sampler.epoch
            for path, sampler in self.samplers.items()
            if type(getattr(sampler, "__dict__", {}).get("epoch")) is int
        }

    def own_states(self) -> Snapshot:
        states = {name: _get_state(one) for name, one in self._own_generators().items()}
        return states | self.epochs()

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        for name, generator in (_GLOBAL | self._own_generators()).items():
            if name in snapshot:
                _set_state(generator, snapshot[name])
        for name in self.epochs().keys() & snapshot.keys():
            self.samplers[name.removesuffix(".epoch")].epoch = snapshot[name]

    @contextlib.contextmanager
    def watch(self, snapshot: Snapshot) -> Iterator[None]:
        """Adds to the snapshot the earlier state of everything that the block changes."""
        before = _global_states(self._global_names) | self.own_states()
        try:
            yield
        finally:
            after = _global_states(self._global_names) | self.own_states()
            snapshot |= {name: state for name, state in before.items() if after.get(name) != state}
