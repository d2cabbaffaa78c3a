"""How to reach remote data."""

import importlib.util
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from feedline import _arguments, _native
from feedline._arguments import Size
from feedline._errors import ArgumentTypeError
from feedline._steps import Step

if TYPE_CHECKING:
    from feedline._native import StorageHandle


def credential_helper() -> str | None:
    """The command through which the engine asks botocore, if that is installed."""
    if importlib.util.find_spec("botocore") is None or not sys.executable:
        return None
    return shlex.join([sys.executable, "-P", str(Path(__file__).with_name("_credentials.py"))])


if _command := credential_helper():
    _native.set_credential_helper(os.fsencode(_command))


class Storage:
    """How to reach s3:// and http(s):// paths. What is not set comes from the AWS environment.

    Args:
        anonymous: Sends no credentials, as a path s3://anonymous@bucket does.
        retries: Of each request, after a server's error, a reset, a stall or a short answer.
            With 10 or more, a server that has answered before gets two minutes to come back.
        timeout: The seconds for which a request may receive nothing.
        disk_cache: Bytes, or a size such as "100GB", of what was fetched to keep in the cache
            folder.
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
        addressing: Literal["auto", "path", "virtual"] = "auto",
        requester_pays: bool = False,
    ) -> None:
        numbers = _arguments.count("retries", retries), _arguments.real("timeout", timeout)
        cap = _arguments.size("disk_cache", disk_cache)
        of_stores = {"addressing": addressing, "requester_pays": requester_pays}
        self.__setstate__(
            (endpoint, region, profile, anonymous, *numbers, cap, _arguments.to_json(of_stores))
        )

    def __getstate__(self) -> tuple[Any, ...]:
        return self._options

    def __setstate__(self, options: tuple[Any, ...]) -> None:
        self._options = options
        self._handle = _native.create_storage(*options)


def handle_of(storage: Storage | None) -> "StorageHandle | None":
    if storage is not None and not isinstance(storage, Storage):
        raise ArgumentTypeError(f"storage must be a Storage, not a {type(storage).__name__}")
    return None if storage is None else storage._handle


class Download(Step):
    """A column of paths or URLs becomes their bytes, with many requests in flight."""

    def __init__(self, *, storage: Storage | None = None) -> None:
        super().__init__("Download", storage=storage)

    def __setstate__(self, state: tuple[str, dict[str, Any]]) -> None:
        self._name, self._arguments = state
        self._handle = _native.create_download(handle_of(self._arguments["storage"]))
