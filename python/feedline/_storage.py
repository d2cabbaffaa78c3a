"""How to reach remote data."""

import importlib.util
import json
import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from feedline import _arguments, _native
from feedline._arguments import Size
from feedline._errors import ArgumentTypeError
from feedline._fsspec.calls import Filesystem
from feedline._steps import Step

if TYPE_CHECKING:
    from feedline._native import StorageHandle


def _command_for(program: str) -> str:
    return shlex.join([sys.executable, "-P", str(Path(__file__).with_name(program))])


def credential_helper() -> str | None:
    """The command through which the engine asks botocore, if that is installed."""
    if importlib.util.find_spec("botocore") is None or not sys.executable:
        return None
    return _command_for("_credentials.py")


def google_token_helper() -> str | None:
    """The command through which the engine asks google-auth. It also runs without that package."""
    return _command_for("_google_token.py") if sys.executable else None


if _command := credential_helper():
    _native.set_credential_helper(os.fsencode(_command))
if _command := google_token_helper():
    _native.set_google_token_helper(os.fsencode(_command))


def _check_headers(headers: object) -> None:
    """Checks the types with a message that shows no value."""
    if headers is not None and not (
        isinstance(headers, Mapping)
        and all(isinstance(text, str) for item in headers.items() for text in item)
    ):
        raise ArgumentTypeError("headers must map names to strings")


class Storage:
    """How to reach remote paths. What is not set comes from each service's usual settings.

    Args:
        endpoint: The server of s3:// and gs:// paths. That of hf:// paths is HF_ENDPOINT.
        region: The S3 region to try first. A bucket in another region is still found.
        profile: The AWS profile whose settings and credentials to use.
        anonymous: Sends no credentials, as a path s3://anonymous@bucket does.
        retries: How many times to repeat a request, after a server's error, a reset, a stall or a
            short answer. With 10 or more, a server that has answered before gets two minutes to
            come back.
        timeout: The seconds for which a request may receive nothing.
        disk_cache: How much of what was fetched to keep in the cache folder, in bytes or as a size
            such as "100GB".
        headers: Sent to http(s):// URLs, but not to another host that one redirects to. "$NAME" in
            a value is read from each process's environment. A credential that is spelt out instead
            is left out of pickles.
        filesystem: An fsspec filesystem, through which every path is then read. It is pickled with
            its arguments, including any credentials among them.
        addressing: Whether a bucket is named in the URL's path or in its host name ("virtual").
        requester_pays: Accepts the charges for reading a bucket whose owner does not pay them.
    """

    def __init__(
        self,
        *,
        endpoint: str | None = None,
        region: str | None = None,
        profile: str | None = None,
        anonymous: bool = False,
        retries: int = 10,
        timeout: float = 20,
        disk_cache: Size = 0,
        headers: Mapping[str, str] | None = None,
        filesystem: Any = None,
        addressing: Literal["auto", "path", "virtual"] = "auto",
        requester_pays: bool = False,
    ) -> None:
        numbers = _arguments.count("retries", retries), _arguments.real("timeout", timeout)
        cap = _arguments.size("disk_cache", disk_cache)
        _check_headers(headers)
        of_stores = {"headers": headers, "addressing": addressing, "requester_pays": requester_pays}
        options = endpoint, region, profile, anonymous, *numbers, cap, _arguments.to_json(of_stores)
        self.__setstate__(options if filesystem is None else (*options, Filesystem(filesystem)))

    def __getstate__(self) -> tuple[Any, ...]:
        return *self._options, *self._filesystems

    def __setstate__(self, options: tuple[Any, ...]) -> None:
        self._filesystems: tuple[Filesystem, ...] = options[8:]  # There is at most one.
        links = [filesystem.for_engine() for filesystem in self._filesystems]
        self._handle = _native.create_storage(*options[:8], *links)
        # The engine returns the stores' arguments without their secrets.
        self._options = (*options[:7], _native.storage_arguments(self._handle))


def handle_of(storage: Storage | None) -> "StorageHandle | None":
    if storage is not None and not isinstance(storage, Storage):
        raise ArgumentTypeError(f"storage must be a Storage, not a {type(storage).__name__}")
    return None if storage is None else storage._handle


def filesystems_of(storage: Storage | None) -> dict[int, Filesystem]:
    """What a dataset that reads through this storage must keep, by token."""
    return {} if storage is None else {each.token: each for each in storage._filesystems}


class Download(Step):
    """Replaces each path or URL in a column with the file's bytes, fetching many at once.

    Args:
        storage: How to reach remote paths.
        root: The folder or URL at which relative paths start. By default, the current directory.
        unreachable: With "bad_row", a web link whose server is dead, stalls or keeps failing is a
            bad row after a few retries, instead of an error that ends the run.
    """

    def __init__(
        self,
        *,
        storage: Storage | None = None,
        root: str | os.PathLike[str] | None = None,
        unreachable: Literal["raise", "bad_row"] = "raise",
    ) -> None:
        arguments: dict[str, Any] = {"storage": storage}
        if root is not None:
            arguments["root"] = os.fspath(root) if isinstance(root, os.PathLike) else root
        if unreachable != "raise":
            arguments["unreachable"] = unreachable
        super().__init__("Download", **arguments)

    def __setstate__(self, state: tuple[str, dict[str, Any]]) -> None:
        self._name, self._arguments = state
        others = dict(self._arguments)
        storage = handle_of(others.pop("storage"))
        encoded = _arguments.encode(json.dumps(others, ensure_ascii=False, default=repr))
        self._handle = _native.create_download(storage, encoded)

    def _filesystems(self) -> dict[int, Filesystem]:
        return filesystems_of(self._arguments["storage"])

    def __repr__(self) -> str:
        shown = dict(self._arguments)
        if "://" in shown.get("root", ""):  # A URL's user, password and query may be secrets.
            shown["root"] = re.sub(r"(?<=://)([^/]*:.*|[^/]*)@|\?.*", "", shown["root"])
        return f"Download({', '.join(f'{name}={value!r}' for name, value in shown.items())})"
