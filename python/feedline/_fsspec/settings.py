"""What the arguments with which a filesystem was made say about it."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

_SECRET_NAME = re.compile("auth|connection_string|cookie|credential|header|key|pass|secret|token")
_SHORTEST_SECRET = 4


def _flatten(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each plain value among the arguments, with a dotted name. Other objects give their class."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flatten(item, f"{name}.{key}")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _flatten(item, name)
    elif isinstance(value, str | int | os.PathLike):
        yield name, str(value)
    else:
        yield "", type(value).__qualname__
        if hasattr(value, "storage_options"):
            yield from _flatten([getattr(value, "storage_args", ()), value.storage_options], name)


def name_of(fs: Any) -> str:
    """Tells filesystems apart in the cache folder. It is the same in every run."""
    return hashlib.sha256(ascii(sorted(_flatten(fs))).encode()).hexdigest()


def secrets_of(fs: Any) -> set[str]:
    """The values that a message must not show. A header's last word is a secret by itself too."""
    values = [value for name, value in _flatten(fs) if _SECRET_NAME.search(name.lower())]
    words = [value.rpartition(" ")[2] for value in values]
    return {secret for secret in values + words if len(secret) >= _SHORTEST_SECRET}
