"""Has actors make a loader's batches. This is the part that does not depend on Ray.

The engine writes a request for each batch, and reads the reply. A `Transport` carries those between
the trainer and a `BatchServer` in some actor.
"""

import abc
import io
import itertools
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from feedline import _errors, _native
from feedline._arrays import as_numpy
from feedline._borrowed import Borrowed
from feedline._executors import processes, shipping
from feedline._fsspec.calls import Filesystem

if TYPE_CHECKING:
    from feedline._dataset import Dataset
    from feedline._native import ExchangeHandle, WorkersHandle


class Parcel(NamedTuple):
    """A dataset on its way to the actors. Only their worker processes unpickle its functions."""

    saved: bytes
    arrays: dict[int, Borrowed]
    filesystems: dict[int, Filesystem]
    tokens: list[int]  # The functions' tokens.
    functions: bytes
    path: list[str]  # Where the trainer finds its modules.
    limits: dict[str, str]  # The trainer's variables that decide which rows are too large.

    @staticmethod
    def of(dataset: "Dataset") -> "Parcel":
        callbacks, functions = dataset._callbacks(), io.BytesIO()
        shipping.write(functions, callbacks)
        links = dataset._links.items()
        arrays = {token: link for token, link in links if isinstance(link, Borrowed)}
        filesystems = {token: link for token, link in links if isinstance(link, Filesystem)}
        saved = _native.save(dataset._handle)
        path = [os.path.abspath(folder) for folder in sys.path]
        limits = {name: os.environ[name] for name in os.environ if name.startswith("FEEDLINE_MAX_")}
        return Parcel(
            saved, arrays, filesystems, list(callbacks), functions.getvalue(), path, limits
        )


class BatchServer:
    """The body of an actor."""

    def open(self, parcel: Parcel, cpus: int) -> None:
        os.environ.update(parcel.limits)
        links: dict[int, Any] = {token: token for token in parcel.tokens}
        links |= {token: (token, link.for_engine()) for token, link in parcel.arrays.items()}
        links |= {token: link.for_engine() for token, link in parcel.filesystems.items()}
        self._filesystems = parcel.filesystems  # The engine does not keep them alive.
        workers = None
        if parcel.tokens:
            workers = processes.create(cpus, lambda file: file.write(parcel.functions), parcel.path)
        self._handle = _native.create_batch_server(_native.load(parcel.saved, links), cpus, workers)

    def answer(self, request: bytes) -> Any:
        return as_numpy("uint8", *_native.answer(self._handle, request))


class Transport(abc.ABC):
    up = 0
    """How many actors can take work at present."""

    @abc.abstractmethod
    def exchange(self, number: int, request: bytes, is_wanted: Callable[[], bool]) -> Any:
        """Waits for a reply, or returns None once it is not wanted. Low numbers come first."""

    @abc.abstractmethod
    def stop(self) -> None: ...


# The engine knows a transport only by its token, and stops it when the loader closes.
_transports: dict[int, Transport] = {}
_tokens = itertools.count(1)


def create(count: int, transport: Transport) -> "WorkersHandle":
    token = next(_tokens)
    workers = _native.create_actors(count, token)
    _transports[token] = transport
    return workers


def exchange(token: int, handle: "ExchangeHandle", number: int, request: bytes) -> Any:
    """The engine calls this. It gives a reply or a `calls.Failure`."""
    transport, reply = _transports.get(token), None
    try:
        if transport:
            reply = transport.exchange(
                number, request, lambda: _native.check_exchange(handle, transport.up)
            )
    except Exception as error:
        status = _errors.STATUS_OF[_errors.CallbackError]
        return status, -1, b"a request to the actors", _errors.keep(error)
    cancelled = _errors.STATUS_OF[_errors.CancelledError], -1, b"the batch was cancelled", 0
    return cancelled if reply is None else reply


def stop(token: int) -> None:
    """The engine calls this when the loader closes."""
    _transports.pop(token).stop()
