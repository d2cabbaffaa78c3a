"""The user's functions, as the engine calls them: on its own threads, a few rows at a time."""

import abc
import inspect
import itertools
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline import _arguments, _errors, _native, _values
from feedline._arrays import wrap_columns
from feedline._errors import ArgumentTypeError

if TYPE_CHECKING:
    from feedline._native import BatchHandle, Columns

# Datasets own their callbacks. The engine knows only the tokens.
_registry: "weakref.WeakValueDictionary[int, Callback]" = weakref.WeakValueDictionary()
_tokens = itertools.count(1)


def new_token() -> int:
    return next(_tokens)


def register(callback: "Callback") -> int:
    token = new_token()
    _registry[token] = callback
    return token


class Call:
    """One call from the engine, and how far it has got."""

    def __init__(self, columns: "Columns", output: "BatchHandle", rows: bytes, keys: bytes) -> None:
        self.columns = columns
        self.output = output
        self.rows = memoryview(rows).cast("q")
        self.keys = memoryview(keys).cast("Q")
        self.index = -1
        self.in_user_code = False


class Callback(abc.ABC):
    name: str
    per_batch = False
    takes_rng = False

    def __init__(self) -> None:
        # If one value of a column has to be pickled, all are, even those that look like arrays.
        self.object_columns: set[str] = set()
        self.learning = True

    @abc.abstractmethod
    def run(self, call: Call, key: int) -> None: ...

    def put_row(self, call: Call, row: Mapping[str, Any]) -> None:
        for name, value in row.items():
            as_object = name in self.object_columns
            self.note(name, _values.put_value(call.output, name, call.index, value, as_object))

    def note(self, name: str, pickled: bool) -> None:
        if pickled and self.learning:
            self.object_columns.add(name)


def _takes_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except ValueError:  # some built-ins have no signature
        return False


class Map(Callback):
    def __init__(self, function: Callable[..., Any], *, per_batch: bool) -> None:
        super().__init__()
        verb = "map_batches" if per_batch else "map"
        if not callable(function):
            raise ArgumentTypeError(f"{verb} needs a function, not {type(function).__name__}")
        if type(function).__module__.startswith("torchvision.transforms"):
            raise ArgumentTypeError(
                "torchvision's transforms leave NumPy arrays as they are; write "
                f'{verb}(lambda row: {{"image": transform(torch.from_numpy(row["image"]))}})'
            )
        self.name = f"{verb}({getattr(function, '__name__', type(function).__name__)})"
        self.per_batch = per_batch
        self.function = function
        self.takes_rng = _takes_rng(function)

    def apply(self, call: Call, values: dict[str, Any], key: int) -> Mapping[str, Any]:
        extras = {"rng": np.random.default_rng(key)} if self.takes_rng else {}
        call.in_user_code = True
        result = self.function(values, **extras)
        call.in_user_code = False
        if not isinstance(result, Mapping):
            raise ArgumentTypeError(f"it must return a dict, not {type(result).__name__}")
        return result

    def run(self, call: Call, key: int) -> None:
        columns = wrap_columns(call.columns)
        if self.per_batch:
            for name, values in self.apply(call, columns, key).items():
                as_object = name in self.object_columns
                pickled = _values.put_column(call.output, name, values, len(call.rows), as_object)
                self.note(name, pickled)
            return
        for index, row_key in enumerate(call.keys):
            call.index = index
            row = {name: values[index] for name, values in columns.items()}
            self.put_row(call, self.apply(call, row, row_key))


class SequenceReader(Callback):
    def __init__(self, sequence: Any, columns: Sequence[str] | None) -> None:
        super().__init__()
        self.name = f"from_sequence({type(sequence).__name__})"
        self.sequence = sequence
        _arguments.in_order("columns", columns)
        self.columns = [columns] if isinstance(columns, str) else columns and list(columns)

    def as_row(self, item: Any) -> Mapping[str, Any]:
        if hasattr(item, "_asdict") and not self.columns:
            item = item._asdict()
        if isinstance(item, Mapping):
            return {name: item[name] for name in self.columns} if self.columns else item
        if not self.columns:
            raise ArgumentTypeError(
                f'a row is a {type(item).__name__}, not a dict; name its items with columns=["..."]'
            )
        if len(self.columns) == 1 and not (isinstance(item, tuple) and len(item) == 1):
            item = (item,)
        if not isinstance(item, tuple | list) or len(item) != len(self.columns):
            raise ArgumentTypeError(
                f"a row must be a tuple with an item for each of {self.columns}"
            )
        return dict(zip(self.columns, item, strict=True))

    def run(self, call: Call, key: int) -> None:
        for index, row in enumerate(call.rows):
            call.index = index
            call.in_user_code = True
            item = self.sequence[row]
            call.in_user_code = False
            self.put_row(call, self.as_row(item))


def dispatch(
    token: int, columns: "Columns", output: "BatchHandle", rows: bytes, keys: bytes, key: int
) -> tuple[int, int, bytes, int] | None:
    """Returns None, or the status, the index of the row at fault, a message and a tag."""
    call = Call(columns, output, rows, keys)
    try:
        _registry[token].run(call, key)
    except BaseException as error:
        status = _errors.STATUS_OF.get(type(error))
        if status is not None and not call.in_user_code:
            return status, call.index, _encode(str(error)), 0
        message = _encode(f"{type(error).__name__}: {error}")
        return _errors.status_of_foreign(error), call.index, message, _errors.keep(error)
    finally:
        del call, columns, output  # a kept exception holds this frame
    return None


def _threads_in_callbacks() -> list[int]:
    return [
        thread
        for thread, top in sys._current_frames().items()
        if thread != threading.get_ident()
        and any(frame.f_code is dispatch.__code__ for frame, _ in traceback.walk_stack(top))
    ]


def stop_all() -> None:
    """For exit, when Python kills a thread that is still in a call; inside torch that aborts."""
    _native.stop_callbacks()
    for thread in _threads_in_callbacks():
        _native.interrupt_thread(thread)
    in_a_hurry = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    deadline = time.monotonic() + (0.2 if in_a_hurry else 5)
    while _threads_in_callbacks() and time.monotonic() < deadline:
        time.sleep(0.01)


def _encode(message: str) -> bytes:
    return message.replace("\0", "").encode("utf-8", "backslashreplace")
