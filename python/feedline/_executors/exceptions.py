"""Carries an exception from a worker to the trainer, with its type and its traceback."""

import pickle
import traceback
from collections.abc import Iterator
from typing import Any

_LARGEST_PICKLE = 1 << 20


class WorkerTraceback(Exception):  # noqa: N818
    """Stands as the cause of an exception from a worker, to show where that was raised."""


def _rebuild(kind: type[BaseException], arguments: Any, attributes: Any) -> BaseException:
    """Makes an exception without its constructor, whose arguments are often not its `args`."""
    error = kind.__new__(kind)
    error.args = arguments
    vars(error).update(attributes)
    return error


class _Rebuilt:
    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, self._arguments


def _forms_of(error: BaseException) -> Iterator[Any]:
    """The ways to pickle an exception, from the most faithful to the most likely to work."""
    yield error
    yield _Rebuilt(type(error), error.args, vars(error))
    yield _Rebuilt(type(error), (str(error),), {})


def _pickle(error: BaseException) -> bytes | None:
    import cloudpickle

    fallback = None
    for form in _forms_of(error):
        try:
            pickled: bytes = cloudpickle.dumps(form)
            if len(pickled) > _LARGEST_PICKLE:
                continue
            if str(pickle.loads(pickled)) == str(error):
                return pickled
            fallback = fallback or pickled
        except Exception:
            continue
    return fallback


def pack(error: BaseException) -> bytes:
    return pickle.dumps((_pickle(error), "".join(traceback.format_exception(error))))


def unpack(packed: bytes) -> BaseException:
    """Gives only the traceback if the exception cannot be made in this process."""
    pickled, text = pickle.loads(packed)
    cause = WorkerTraceback(f"in a worker process:\n{text.rstrip()}")
    try:
        error: BaseException = pickle.loads(pickled)
    except Exception:
        return cause
    error.__cause__ = cause
    return error
