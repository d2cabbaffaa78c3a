"""Answers the engine's calls to a filesystem, on the threads that it starts for them."""

import atexit
import os
import sys
import threading
import time
import weakref
from typing import TYPE_CHECKING, Any

from feedline import _native
from feedline._errors import ArgumentTypeError
from feedline._executors import threads
from feedline._fsspec import failures, settings, urls
from feedline._fsspec.volume import Entry, Volume, renewed

if TYPE_CHECKING:
    from feedline._native import ReplyHandle

_FALLBACK_TOKEN = 0
_SECONDS_TO_WAIT_AT_EXIT = 1

# Storages and datasets own their filesystems. The engine knows only the tokens.
_registry: "weakref.WeakValueDictionary[int, Filesystem]" = weakref.WeakValueDictionary()
_busy_threads: set[int] = set()


def _forget_threads_after_fork() -> None:
    """Older versions of fsspec would wait for ever on their parent's event loop."""
    _busy_threads.clear()
    if asyn := sys.modules.get("fsspec.asyn"):
        asyn.reset_lock()


os.register_at_fork(after_in_child=_forget_threads_after_fork)


class Filesystem:
    """The filesystem that a `Storage` was given."""

    def __init__(self, fs: Any) -> None:
        if not all(hasattr(fs, name) for name in ("cat_file", "storage_options")):
            kind = type(fs).__name__
            if type(fs).__module__.startswith("pyarrow."):
                kind += " of pyarrow's; wrap it in fsspec.implementations.arrow.ArrowFSWrapper"
            raise ArgumentTypeError(f"filesystem must be an fsspec filesystem, not a {kind}")
        self.__setstate__((fs, settings.name_of(fs)))

    def __getstate__(self) -> tuple[Any, str]:
        return self.fs, self._name

    def __setstate__(self, state: tuple[Any, str]) -> None:
        self.fs, self._name = state
        self._volumes = {os.getpid(): Volume.of(self.fs)}
        self.token = threads.new_token()
        _registry[self.token] = self

    def for_engine(self) -> tuple[int, str]:
        return self.token, self._name

    def locate(self, path: str) -> tuple[Volume, str]:
        # A forked child must not share its parent's connections, files or event loop.
        volume = self._volumes.get(os.getpid())
        if volume is None:
            volume = self._volumes.setdefault(os.getpid(), Volume.of(renewed(self.fs)))
        return volume, volume.fs._strip_protocol(path)


def _add_entry(reply: "ReplyHandle", entry: Entry) -> None:
    name, version = os.fsencode(entry.name), os.fsencode(entry.version)
    _native.reply_info(reply, name, entry.is_folder, entry.size, version)


def _answer(
    volume: Volume, method: str, path: str, offset: int, size: int, reply: "ReplyHandle"
) -> None:
    if method == "list":
        for entry in volume.list(path):
            _add_entry(reply, entry)
    elif method == "stat":
        _add_entry(reply, volume.stat(path))
    elif size < 0:
        _native.reply_bytes(reply, volume.read_whole(path))
    else:
        _native.reply_bytes(reply, volume.read(path, offset, size))
        _add_entry(reply, volume.stat(path))


def dispatch(
    token: int, method: str, path: bytes, offset: int, size: int, reply: "ReplyHandle"
) -> failures.Failure | None:
    """The engine calls this. The `size` of a read is -1 for the whole file."""
    _busy_threads.add(threading.get_ident())
    fs = None
    try:
        if token == _FALLBACK_TOKEN:
            with urls.located(os.fsdecode(path)) as (volume, inner_path):
                fs = volume.fs
                _answer(volume, method, inner_path, offset, size, reply)
        else:
            fs = _registry[token].fs
            volume, inner_path = _registry[token].locate(os.fsdecode(path))
            _answer(volume, method, inner_path, offset, size, reply)
    except Exception as error:
        return failures.describe(error, settings.secrets_of(fs))
    finally:
        _busy_threads.discard(threading.get_ident())
    return None


@atexit.register
def _let_calls_end() -> None:
    """At exit Python kills a thread that is still in a call, which native code may not survive."""
    _native.stop_callbacks()
    deadline = time.monotonic() + _SECONDS_TO_WAIT_AT_EXIT
    while _busy_threads and time.monotonic() < deadline:
        time.sleep(0.01)
