"""One fsspec filesystem, made safe for many threads and stripped of its differences."""

import contextlib
import copy
import os
import threading
import weakref
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import IO, Any, NamedTuple
from urllib.parse import urlsplit

Info = Mapping[str, Any]

# Where filesystems put what changes with a file's contents, best first.
_VERSION_KEYS = (
    *("etag", "ETag", "generation", "CRC", "md5", "sha"),
    *("mtime", "modificationTime", "last_modified", "LastModified", "Last-Modified", "modify"),
    "created",
)

# These share one file position, one connection or one half-written copy among all their callers.
_ONE_CALL_AT_A_TIME = (
    *("AbstractArchiveFileSystem", "CachingFileSystem", "MemoryFileSystem"),
    *("FTPFileSystem", "SFTPFileSystem", "GitFileSystem"),
)

_locks: "weakref.WeakValueDictionary[object, threading.RLock]" = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_locks.clear)


class Entry(NamedTuple):
    name: str
    is_folder: bool
    size: int | None  # None makes the engine ask `stat`.
    version: str


def _is_a(fs: Any, *class_names: str) -> bool:
    """Goes by name, because importing a class may need a package that is not installed."""
    return any(kind.__name__ in class_names for kind in type(fs).__mro__)


def _layers(fs: Any) -> Iterator[Any]:
    """The filesystem, and then those that it wraps, as a cache or a DirFileSystem does."""
    while hasattr(fs, "storage_options"):
        yield fs
        fs = getattr(fs, "sync_fs", None) or getattr(fs, "fs", None)


def _lock_for(fs: Any) -> "threading.RLock | None":
    unsafe = [layer for layer in _layers(fs) if _is_a(layer, *_ONE_CALL_AT_A_TIME)]
    if not unsafe:
        return None
    shares_files = _is_a(unsafe[-1], "MemoryFileSystem")  # All its instances have the same files.
    return _locks.setdefault("memory" if shares_files else id(unsafe[-1]), threading.RLock())


def _forget_listing(fs: Any, path: str) -> None:
    """A cached listing would hide that a file has changed."""
    fs.invalidate_cache(path)
    if _is_a(fs, "DirFileSystem"):
        _forget_listing(fs.fs, fs._join(path))


def _version_of(info: Info) -> str:
    """Filesystems write the same time or ETag in one way in `ls`, and in another in `info`."""
    value = next((info[key] for key in _VERSION_KEYS if info.get(key) is not None), "")
    return str(value.timestamp() if isinstance(value, datetime) else value).strip('"')


def _entry_of(info: Info) -> Entry:
    name = info["name"].rstrip("/").rpartition("/")[2]
    is_folder = info["type"] == "directory"
    size = None if is_folder or info.get("size") is None else int(info["size"])
    return Entry(name, is_folder, size, _version_of(info))


def renewed(fs: Any) -> Any:
    """The filesystem made again from its arguments, as unpickling would make it."""
    try:
        return copy.deepcopy(fs)
    except TypeError:  # Some argument cannot be copied, so the arguments are shared.
        return copy.copy(fs)


class Volume:
    """Its methods take paths in the filesystem's own form, without a protocol."""

    def __init__(self, fs: Any) -> None:
        self.fs = fs
        self.lock = _lock_for(fs)
        self._turn = self.lock or contextlib.nullcontext()
        self._listings_agree: bool | None = None

    @staticmethod
    def of(fs: Any) -> "Volume":
        if _is_a(fs, "AbstractArchiveFileSystem"):
            return _Archive(fs)
        if any(_is_a(layer, "ArrowFSWrapper") for layer in _layers(fs)):
            return _Arrow(fs)
        is_web_site = any(_is_a(layer, "HTTPFileSystem") for layer in _layers(fs))
        return _WebSite(fs) if is_web_site else Volume(fs)

    def _info(self, path: str) -> Info:
        with self._turn:
            _forget_listing(self.fs, path)
            _forget_listing(self.fs, self.fs._parent(path))
            info: Info = self.fs.info(path)
            return info

    def _children(self, folder: str) -> Iterator[Info]:
        with self._turn:
            _forget_listing(self.fs, folder)
            infos = self.fs.ls(folder, detail=True)
        # An object store may list the folder's own marker.
        return (info for info in infos if info["name"].strip("/") != folder.strip("/"))

    def stat(self, path: str) -> Entry:
        return _entry_of({"name": path, **self._info(path)})

    def list(self, folder: str) -> Iterator[Entry]:
        for info in {info["name"]: info for info in self._children(folder)}.values():
            entry = _entry_of(info)
            if info["type"] not in ("file", "directory") or info.get("islink"):
                yield self._follow_link(entry, info["name"])
            elif entry.size is None or self._agrees_with_stat(entry, info["name"]):
                yield entry
            else:
                yield entry._replace(size=None)

    def _follow_link(self, link: Entry, path: str) -> Entry:
        try:
            return self.stat(path)._replace(name=link.name)
        except FileNotFoundError:
            return link._replace(size=None)

    def _agrees_with_stat(self, entry: Entry, path: str) -> bool:
        """If `ls` and `info` gave different versions, every file would seem to have changed."""
        if self._listings_agree is None:
            with contextlib.suppress(FileNotFoundError):
                self._listings_agree = self.stat(path).version == entry.version
        return bool(self._listings_agree)

    def read(self, path: str, offset: int, size: int) -> Any:
        with self._turn:
            return self.fs.cat_file(path, start=offset, end=offset + size)

    def read_whole(self, path: str) -> Any:
        with self._turn:
            return self.fs.cat_file(path)


class _Archive(Volume):
    """A zip or tar file, whose `ls` would scan all members for each folder."""

    _open_member: tuple[str, IO[bytes]] | None = None

    @cached_property
    def _folders(self) -> dict[str, list[Info]]:
        folders = defaultdict(list)
        self.fs.ls("")  # This fills dir_cache.
        for name, info in self.fs.dir_cache.items():
            if name.strip("/"):
                folders[name.rstrip("/").rpartition("/")[0]].append(info)
        return folders

    def _children(self, folder: str) -> Iterator[Info]:
        with self._turn:
            if folder not in self._folders:
                self.fs.info(folder)  # This raises, unless the folder is empty.
            return iter(self._folders.get(folder, ()))

    def read(self, path: str, offset: int, size: int) -> Any:
        """The last member stays open, because a compressed one is slow to seek from its start."""
        with self._turn:
            last, self._open_member = self._open_member, None
            file = last[1] if last and last[0] == path else self._open(path)
            file.seek(offset)
            data = file.read(size)
            self._open_member = path, file
            return data

    def read_whole(self, path: str) -> Any:
        with self._turn, self._open(path) as file:
            return file.read()

    def _open(self, path: str) -> Any:
        # Older versions of `open` raise a KeyError for a missing member, and for a folder.
        if self.fs.info(path)["type"] == "directory":
            raise IsADirectoryError(path)
        try:
            return self.fs.open(path, "rb")
        except RuntimeError as error:  # The member is encrypted, or oddly compressed.
            raise zipfile.BadZipFile(error) from None


class _Arrow(Volume):
    """A filesystem of pyarrow's, such as HDFS, whose `cat_file` fails on a range at offset 0."""

    def read(self, path: str, offset: int, size: int) -> Any:
        with self._turn, self.fs.open(path, "rb") as file:
            file.seek(offset)
            return file.read(size)


class _WebSite(Volume):
    """A web server, whose folders are pages of links."""

    def stat(self, path: str) -> Entry:
        info = self._info(path)
        page = urlsplit(info.get("url", path)).path or "/"  # This is where redirects led.
        is_index = info.get("mimetype", "text/html") == "text/html" and page.endswith("/")
        return _entry_of({**info, "type": "directory"} if is_index else info)

    def _children(self, folder: str) -> Iterator[Info]:
        folder = folder.rstrip("/") + "/"
        for info in super()._children(folder):
            name = info["name"].removeprefix(folder).removeprefix("./").removesuffix("/")
            if name and not set(name) & set("/?#"):
                yield info
