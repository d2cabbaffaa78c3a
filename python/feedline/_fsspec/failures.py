"""Turns a filesystem's exceptions into the engine's statuses.

The engine retries a StorageError, and ends the run if it lasts. Any other failure is a bad row.
"""

import tarfile
import zipfile
import zlib

from feedline import _errors

Failure = tuple[int, int, bytes, int]
"""A status, a row, a message and a tag, as `threads.dispatch` gives them."""

_Kind = type[_errors.FeedlineError]

_KIND_OF_HTTP_STATUS: dict[int, _Kind] = {
    401: _errors.AccessError,
    403: _errors.AccessError,
    404: _errors.NotFoundError,
    408: _errors.StorageError,
    410: _errors.NotFoundError,
    429: _errors.StorageError,
}

# The first match wins. Each library has exceptions of its own for a failed connection, so an
# exception that matches nothing is taken for one.
_KINDS: list[tuple[tuple[type[Exception], ...], _Kind]] = [
    ((FileNotFoundError, NotADirectoryError), _errors.NotFoundError),
    ((PermissionError,), _errors.AccessError),
    ((IsADirectoryError, zipfile.BadZipFile, tarfile.TarError, zlib.error), _errors.DataError),
    ((MemoryError,), _errors.OutOfMemoryError),
    ((OSError,), _errors.StorageError),
    ((ImportError, ValueError), _errors.ArgumentError),
    (
        (TypeError, LookupError, AttributeError, NameError, NotImplementedError),
        _errors.CallbackError,
    ),
]


def _http_status(error: BaseException) -> int | None:
    """Finds the HTTP status in an exception of aiohttp, Azure's SDK, requests or gcsfs."""
    for holder in (error, getattr(error, "response", None)):
        for name in ("status", "status_code", "code"):
            status = getattr(holder, name, None)
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return None


def _real_cause(error: BaseException) -> BaseException:
    """Some filesystems raise a FileNotFoundError from any failure, even a failed connection."""
    cause = error.__cause__
    if cause is None or not isinstance(error, FileNotFoundError):
        return error
    is_from_network = (
        isinstance(cause, ConnectionError | TimeoutError)
        or type(cause).__module__.startswith("aiohttp")
        or _http_status(cause) is not None
    )
    return cause if is_from_network else error


def kind_of(error: BaseException) -> _Kind:
    error = _real_cause(error)
    if status := _http_status(error):
        otherwise = _errors.StorageError if status >= 500 else _errors.DataError
        return _KIND_OF_HTTP_STATUS.get(status, otherwise)
    matches = (kind for classes, kind in _KINDS if isinstance(error, classes))
    return next(matches, _errors.StorageError)


def describe(error: Exception, secrets: set[str]) -> Failure:
    """The exception itself goes no further, because its arguments and frames may hold secrets."""
    cause = _real_cause(error)
    message = f"{type(cause).__name__}: {cause}".removesuffix(": ")
    if isinstance(error, _errors.FeedlineError):
        message = str(error)
    for secret in sorted(secrets, key=len, reverse=True):
        message = message.replace(secret, "***")
    tag = 0
    if isinstance(error, ImportError):
        tag = _errors.keep(_errors.MissingPackageError(message))
    encoded = message.replace("\0", "").encode("utf-8", "backslashreplace")
    return _errors.STATUS_OF[kind_of(error)], -1, encoded, tag
