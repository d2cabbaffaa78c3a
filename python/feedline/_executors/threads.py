"""Runs the user's functions in this process, on threads that the engine starts for them."""

import itertools
import sys
import threading
import time
import traceback
import weakref
from typing import TYPE_CHECKING, Any

from feedline import _errors, _native, _values
from feedline._arrays import wrap_columns
from feedline._functions import Call, Callback

if TYPE_CHECKING:
    from feedline._native import BatchHandle, Columns

# Datasets own their callbacks. The engine knows only the tokens.
_registry: "weakref.WeakValueDictionary[int, Callback]" = weakref.WeakValueDictionary()
_tokens = itertools.count(1)


def new_token() -> int:
    return next(_tokens)


def register(callback: Callback) -> int:
    token = new_token()
    _registry[token] = callback
    return token


class _EngineCall(Call):
    """A call whose results go straight into the engine's batch."""

    def __init__(
        self, columns: "Columns", output: "BatchHandle", rows: bytes, keys: bytes, key: int
    ) -> None:
        super().__init__(memoryview(rows).cast("q"), memoryview(keys).cast("Q"), key)
        self._columns, self._output = columns, output

    def inputs(self) -> dict[str, Any]:
        return wrap_columns(self._columns)

    def put_value(self, name: str, value: Any, as_object: bool) -> bool:
        return _values.put_value(self._output, name, self.index, value, as_object)

    def put_column(self, name: str, values: Any, as_object: bool) -> bool:
        return _values.put_column(self._output, name, values, len(self.rows), as_object)


def dispatch(
    token: int, columns: "Columns", output: "BatchHandle", rows: bytes, keys: bytes, key: int
) -> tuple[int, int, bytes, int] | None:
    """The engine calls this. A failure gives a status, the bad row's index, a message and a tag."""
    call = _EngineCall(columns, output, rows, keys, key)
    try:
        _registry[token].run(call)
    except BaseException as error:
        status = _errors.STATUS_OF.get(type(error))
        if status is not None and not call.in_user_code:
            return status, call.index, _encode(str(error)), 0
        message = _encode(f"{type(error).__name__}: {error}")
        return _errors.status_of_foreign(error), call.index, message, _errors.keep(error)
    finally:
        del call, columns, output  # A kept exception holds this frame.
    return None


def _threads_in_callbacks() -> list[int]:
    return [
        thread
        for thread, top in sys._current_frames().items()
        if thread != threading.get_ident()
        and any(frame.f_code is dispatch.__code__ for frame, _ in traceback.walk_stack(top))
    ]


def stop_all() -> None:
    """Ends the calls in progress. At exit Python would kill their threads, and abort torch."""
    _native.stop_callbacks()
    for thread in _threads_in_callbacks():
        _native.interrupt_thread(thread)
    in_a_hurry = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    deadline = time.monotonic() + (0.2 if in_a_hurry else 5)
    while _threads_in_callbacks() and time.monotonic() < deadline:
        time.sleep(0.01)


def _encode(message: str) -> bytes:
    return message.replace("\0", "").encode("utf-8", "backslashreplace")
