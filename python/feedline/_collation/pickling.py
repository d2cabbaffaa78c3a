"""Pickles what a `collate_fn` returns in a worker. Large arrays stay outside the pickle."""

import contextlib
import io
import pickle
import sys
from typing import Any

import cloudpickle

from feedline._errors import ArgumentTypeError

_LARGE_BUFFER = 64 * 1024


def _reduce_tensor(value: Any) -> Any:
    """torch would pickle a copy of the whole storage that a tensor views."""
    torch = sys.modules.get("torch")
    if torch is not None and type(value) is torch.Tensor:
        with contextlib.suppress(TypeError, RuntimeError):  # NumPy cannot view every tensor.
            return torch.from_numpy, (value.numpy(),)
    return NotImplemented


class _ByName(pickle.Pickler):
    """Pickles a script's classes by name, so that the trainer gets instances of its own classes."""

    def reducer_override(self, value: Any) -> Any:
        return _reduce_tensor(value)


class _ByValue(cloudpickle.Pickler):  # type: ignore[misc]
    """Also pickles lambdas, and classes that were defined inside a function."""

    def reducer_override(self, value: Any) -> Any:
        reduced = _reduce_tensor(value)
        return super().reducer_override(value) if reduced is NotImplemented else reduced


def _pickle_in_parts(value: Any, pickler: Any) -> list[memoryview]:
    file, large = io.BytesIO(), []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_BUFFER:
            return True
        large.append(buffer.raw())
        return False

    pickler(file, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_inside).dump(value)
    return [file.getbuffer(), *large]


def to_parts(value: Any) -> list[memoryview]:
    """Returns the pickle, and then its buffers."""
    with contextlib.suppress(Exception):
        return _pickle_in_parts(value, _ByName)
    try:
        return _pickle_in_parts(value, _ByValue)
    except Exception as error:
        raise ArgumentTypeError(
            f"its result cannot be pickled ({error}), so it cannot leave a worker; return "
            "something else, or pass workers=0"
        ) from None
