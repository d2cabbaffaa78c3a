"""Finds the filesystem that a URL's scheme asks for, and keeps it open for the next call.

A member of an archive comes in the engine's form, zip://::ARCHIVE!/MEMBER.
"""

import contextlib
import os
import re
import threading
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from feedline._errors import ArgumentError, MissingPackageError, StorageError
from feedline._fsspec import failures
from feedline._fsspec.volume import Entry, Volume

_MOST_OPEN = 128

# fsspec names the package for most protocols, but not for these.
_PACKAGES = {"hdfs": "pyarrow", "arrow_hdfs": "pyarrow"}


class _Place:
    """A server or an archive, with the filesystem that is open on it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()  # Held while the filesystem is being opened.
        self.volume: Volume | None = None
        self.root = ""
        self.archive: Entry | None = None  # The archive as it was when it was opened.


# By process and URL. A forked child leaves its parent's filesystems alone.
_places: OrderedDict[tuple[int, str], _Place] = OrderedDict()


def _place_of(url: str) -> _Place:
    key = os.getpid(), url
    place = _places.setdefault(key, _Place())
    with contextlib.suppress(KeyError):  # Another thread may have evicted it.
        _places.move_to_end(key)
    if len(_places) > _MOST_OPEN:
        _places.popitem(last=False)
    return place


def _check_protocols(url: str) -> None:
    """Names the package that is missing."""
    for protocol in re.findall(r"(?:^|(?<=::))([a-z][\w+.-]*)(?=://|::)", url):
        try:
            import fsspec
        except ImportError:
            advice = f"{protocol}:// paths are read through fsspec; pip install fsspec"
            raise MissingPackageError(advice) from None
        try:
            fsspec.get_filesystem_class(protocol)
        except ValueError:
            raise ArgumentError(
                f"{protocol}:// paths cannot be read, because fsspec knows no such protocol; "
                "check its spelling, or install the package that provides it"
            ) from None
        except ImportError as error:
            advice = f"install {_PACKAGES[protocol]}" if protocol in _PACKAGES else str(error)
            cause = f" ({error.__cause__})" if error.__cause__ else ""
            message = f"{protocol}:// paths need another package{cause}: {advice}"
            raise MissingPackageError(message) from None


def _open(url: str) -> tuple[Volume, Any]:
    _check_protocols(url)
    import fsspec

    fs, path = fsspec.core.url_to_fs(url, skip_instance_cache=True)
    return Volume.of(fs), path


@contextlib.contextmanager
def _on_server(url: str) -> Iterator[tuple[Volume, str]]:
    head, _, rest = url.partition("://")
    place = _place_of(f"{head}://{rest.partition('/')[0]}")
    with place.lock:
        volume = place.volume = place.volume or _open(url)[0]
    try:
        yield volume, volume.fs._strip_protocol(f"{head.rpartition('::')[2]}://{rest}")
    except Exception as error:
        # A filesystem that has one connection does not reconnect by itself.
        if volume.lock and failures.kind_of(error) is StorageError:
            place.volume = None
        raise


def _stat_archive(url: str) -> Entry | None:
    """Describes the outermost archive, or returns None if it is read through a local copy."""
    if re.search("cached?(://)?::", url):
        return None
    outermost = url.rpartition("::")[2]
    with _on_server(outermost if "://" in outermost else f"file://{outermost}") as (volume, path):
        return volume.stat(path)


@contextlib.contextmanager
def _in_archive(url: str, member: str) -> Iterator[tuple[Volume, str]]:
    """An archive that has been replaced is opened again, since its old index would give garbage."""
    place = _place_of(url)
    with place.lock:
        if place.volume is None:
            _check_protocols(url)
            place.archive = _stat_archive(url)
            place.volume, place.root = _open(url)
        volume, archive = place.volume, place.archive
    path = f"{place.root.rstrip('/')}/{member}" if place.root else member
    try:
        yield volume, volume.fs._strip_protocol(path)
    except Exception as error:
        if failures.kind_of(error) is StorageError:
            place.volume = None
            raise
        _check_archive(place, url, archive)
        raise
    _check_archive(place, url, archive)


def _check_archive(place: _Place, url: str, archive: Entry | None) -> None:
    if _stat_archive(url) != archive:
        if place.archive is archive:
            place.volume = None
        raise StorageError("its archive was replaced while it was being read")


def located(url: str) -> contextlib.AbstractContextManager[tuple[Volume, str]]:
    """Gives the filesystem, and the path on it, for the length of one call."""
    if not url.partition("://")[2].startswith("::"):
        return _on_server(url)
    archive, _, member = url.partition("!/")
    return _in_archive(archive, member)
