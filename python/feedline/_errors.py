"""The engine's statuses as exceptions, and the user's own exceptions on their way through it."""

import itertools
import traceback
from collections import OrderedDict

from feedline._executors import exceptions


class FeedlineError(Exception):
    """The base of Feedline's errors. Each is also the built-in that you would expect to catch."""

    row: int | None = None
    """The dataset's row, if the fault lies with that row alone."""


class FeedlineWarning(UserWarning):
    """The category of Feedline's warnings. Something works, but perhaps not as you meant."""


class ArgumentError(FeedlineError, ValueError): ...


class ArgumentTypeError(FeedlineError, TypeError): ...


class ColumnError(FeedlineError, KeyError, ValueError):
    __str__ = Exception.__str__  # KeyError's would put the message in quotes


class RowError(FeedlineError, IndexError): ...


class NotFoundError(FeedlineError, FileNotFoundError): ...


class AccessError(FeedlineError, PermissionError): ...


class StorageError(FeedlineError, OSError):
    """The storage failed, or stayed out of reach. Trying again may work."""


class DataError(FeedlineError, ValueError, OSError):
    """A file or a value is damaged, past a limit, or of a kind that cannot be read."""


class OutOfMemoryError(FeedlineError, MemoryError): ...


class CallbackError(FeedlineError, RuntimeError): ...


class CancelledError(FeedlineError, RuntimeError): ...


class MissingPackageError(FeedlineError, ImportError): ...


# The keys are the values of fl_status.
_CLASSES: dict[int, type[FeedlineError]] = {
    3: ArgumentError,
    4: ColumnError,
    5: RowError,
    6: NotFoundError,
    7: AccessError,
    8: StorageError,
    9: DataError,
    10: OutOfMemoryError,
    11: CallbackError,
    12: CancelledError,
}
STATUS_OF: dict[type, int] = {kind: status for status, kind in _CLASSES.items()}

_MOST_KEPT = 1024


class _KeptExceptions:
    """Holds the exceptions of the user's functions, each until the engine's error claims it.

    Exceptions from replaced rows and cancelled batches are never claimed, so the number is limited.
    When many rows fail, the engine reports one of the first. The first exceptions since the last
    claim are therefore kept apart, where the later ones cannot push them out.
    """

    def __init__(self) -> None:
        self._first: OrderedDict[int, BaseException] = OrderedDict()
        self._later: OrderedDict[int, BaseException] = OrderedDict()
        self._tags, self._since_claim = itertools.count(1), itertools.count()

    def add(self, exception: BaseException) -> int:
        kept = self._first if next(self._since_claim) < _MOST_KEPT else self._later
        tag = next(self._tags)
        kept[tag] = exception
        if len(kept) > _MOST_KEPT:
            kept.popitem(last=False)
        return tag

    def claim(self, tag: int) -> BaseException | None:
        self._since_claim = itertools.count()
        return (self._first if tag in self._first else self._later).pop(tag, None)


_kept = _KeptExceptions()


def status_of_foreign(error: BaseException) -> int:
    """Returns the status for a user's exception. Only CallbackError's blames a single row."""
    of_one_file = FileNotFoundError | PermissionError | IsADirectoryError | NotADirectoryError
    from_system = isinstance(error, OSError) and error.errno and not isinstance(error, of_one_file)
    if from_system or isinstance(error, ConnectionError | TimeoutError):
        return STATUS_OF[StorageError]
    if isinstance(error, MemoryError):
        return STATUS_OF[OutOfMemoryError]
    return STATUS_OF[CallbackError if isinstance(error, Exception) else CancelledError]


def keep(exception: BaseException) -> int:
    """Returns the tag by which an engine error can claim the exception."""
    for each in filter(None, (exception, exception.__cause__, exception.__context__)):
        traceback.clear_frames(each.__traceback__)
    return _kept.add(exception)


def from_native(
    status: int, message: str, row: int, tag: int, packed: bytes | None
) -> BaseException:
    """`packed` is an exception from a worker process."""
    original = exceptions.unpack(packed) if packed else _kept.claim(tag)
    # A StopIteration would end the epoch in silence.
    if original is not None and not isinstance(
        original, StopIteration | exceptions.WorkerTraceback
    ):
        if str(original) != message:
            original.add_note(f"Raised in a Feedline pipeline, at {message}")
        return original
    error = _CLASSES[status](message)
    error.row = row if row >= 0 else None
    error.__cause__ = original
    return error
