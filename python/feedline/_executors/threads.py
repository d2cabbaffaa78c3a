"""Runs the user's functions in this process, on threads that the engine starts for them."""

import itertools
import sys
import threading
import time
import traceback
import weakref
from typing import TYPE_CHECKING

from feedline import _errors, _native
from feedline._executors import calls
from feedline._functions import Callback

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


def dispatch(
    token: int, columns: "Columns", output: "BatchHandle", rows: bytes, keys: bytes, key: int
) -> calls.Failure | None:
    """Runs the function that has this token. The engine calls this, on one of its threads."""
    call = calls.EngineCall(columns, output, rows, keys, key)
    try:
        return calls.run(_registry[token], call, _errors.keep)
    finally:
        del call, columns, output  # A kept exception holds this frame.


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
