"""Hashes the data that `from_sequence` was given, for the name of kept rows."""

import copyreg
import hashlib
import mmap
import pickle
import random
import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from feedline._errors import ArgumentError
from feedline._functions import Callback, SequenceReader

_BYTES_AT_ONCE = 1 << 20
_PLAIN = frozenset({type(None), bool, int, float, str, bytes, list, tuple, dict})
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


def _hash_array(array: Any) -> bytes:
    """Goes piece by piece, because the array may be a memory map that is larger than memory."""
    digest = hashlib.sha256()
    step = max(_BYTES_AT_ONCE // max(array[:1].nbytes, 1), 1)
    for start in range(0, len(array), step):
        digest.update(array[start : start + step].tobytes())
    return digest.digest()


class _DataPickler(pickle.Pickler):
    """Writes the same bytes for equal data in every process. Code counts only by its name."""

    def __init__(self, digest: Any) -> None:
        super().__init__(SimpleNamespace(write=digest.update), protocol=5)
        self.fast = True  # Otherwise the bytes would say which equal values are one object.
        # Objects may refer to each other. Each is held here, so that its id is not used again.
        self.objects: dict[int, tuple[int, Any]] = {}

    def persistent_id(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return None
        if isinstance(value, type | FunctionType | ModuleType):
            return value.__name__
        if isinstance(value, set | frozenset):
            return sorted(_digest(member, type(self)) for member in value)
        if isinstance(value, memoryview | mmap.mmap):
            return (np.asarray(memoryview(value)),)
        if type(value) in (np.ndarray, np.memmap) and value.ndim > 0 and not value.dtype.hasobject:
            return str(value.dtype), value.shape, _hash_array(value)
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor):  # A tensor's own pickle holds its address.
            data = value.detach().cpu().to_dense().contiguous().view(-1).view(torch.uint8)
            return str(value.dtype), tuple(value.shape), data.numpy()
        if isinstance(value, _GENERATORS) or (torch and isinstance(value, torch.Generator)):
            return type(value).__name__  # Its state changes with every row that is made.
        if id(value) in self.objects:
            return self.objects[id(value)][0]
        if hasattr(value, "__dict__"):
            self.objects[id(value)] = len(self.objects), value
        return None


class _DatasetPickler(_DataPickler):
    """Passes over the locks, open files and connections that a dataset object may hold."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) in copyreg.dispatch_table:
            return NotImplemented
        try:
            reduced = value.__reduce_ex__(5)
        except MemoryError:
            raise
        except Exception:
            # The object may refuse to be pickled and still have data in its attributes.
            return type(value), (), getattr(value, "__dict__", None)
        return (type(value), (reduced,)) if isinstance(reduced, str) else reduced


def _digest(value: Any, pickler: type[_DataPickler]) -> bytes:
    digest = hashlib.sha256()
    pickler(digest).dump(value)
    return digest.digest()


def hash_sequences(callbacks: Iterable[Callback]) -> bytes:
    digests = b""
    for callback in callbacks:
        if not isinstance(callback, SequenceReader):
            continue
        is_data = isinstance(callback.sequence, list | tuple | np.ndarray)
        try:
            pickler = _DataPickler if is_data else _DatasetPickler
            digests += _digest((callback.columns, callback.sequence), pickler)
        except (pickle.PickleError, TypeError, AttributeError, ValueError, RuntimeError) as error:
            raise ArgumentError(
                f"a key needs every value of {callback.name} to be hashed, but they cannot be "
                f"pickled ({error}); leave out the key"
            ) from error
    return digests
