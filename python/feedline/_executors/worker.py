"""What a worker process does with each call."""

import importlib.util
import random
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy.random

from feedline import _errors, _native
from feedline._executors import calls, exceptions, shipping
from feedline._functions import Callback

if TYPE_CHECKING:
    from feedline._native import BatchHandle, Columns


class _Generators:
    """Seeds the global generators for each row.

    NumPy's and torch's have the same algorithm and take a seed of 32 bits, so each gets its own
    half of the row's key.
    """

    def __init__(self) -> None:
        self._key = 0

    def seed(self, key: int) -> None:
        self._key = key
        random.seed(key)
        numpy.random.seed(key >> 32)
        if torch := sys.modules.get("torch"):
            self._seed_torch(torch)

    def _seed_torch(self, torch: ModuleType) -> None:
        torch.default_generator.manual_seed(self._key & 0xFFFFFFFF)

    def find_spec(self, name: str, *details: Any) -> Any:
        """As an import hook, seeds torch for a function that imports it in the middle of a row."""
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)
        if spec is not None:
            spec.loader.exec_module = partial(self._import_torch, spec.loader.exec_module)
        return spec

    def _import_torch(self, execute: Callable[[ModuleType], None], torch: ModuleType) -> None:
        execute(torch)
        self._seed_torch(torch)


_generators = _Generators()


class _SeededCall(calls.EngineCall):
    def begin(self, index: int, key: int) -> None:
        self.index = index
        _generators.seed(key)


def _attach(error: BaseException) -> int:
    return _native.attach(exceptions.pack(error))


class Worker:
    def __init__(self, functions: int) -> None:
        """`functions` is the descriptor of a file that `shipping.write` wrote."""
        self._callbacks: dict[int, Callback] = {}
        self._failure: Exception | None = None
        try:
            self._callbacks = shipping.read(functions)
        except Exception as error:
            self._failure = error
        sys.meta_path.insert(0, _generators)

    def dispatch(
        self,
        token: int,
        columns: "Columns",
        output: "BatchHandle",
        rows: bytes,
        keys: bytes,
        key: int,
    ) -> calls.Failure | None:
        if self._failure:
            message = b"a worker cannot unpickle the function: " + calls.describe(self._failure)
            return _errors.STATUS_OF[_errors.CallbackError], -1, message, _attach(self._failure)
        call = _SeededCall(columns, output, rows, keys, key)
        return calls.run(self._callbacks[token], call, _attach)
