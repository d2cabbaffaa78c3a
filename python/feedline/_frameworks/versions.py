"""The releases of each framework that Feedline is tested with, and the check on their internals.

A release is never refused for its number, because most newer ones work. It is refused only if it
lacks something private that Feedline needs. docs/frameworks.md shows these ranges to users.
"""

import importlib
import re
from importlib import metadata
from typing import Any

from feedline._errors import MissingPackageError

Release = tuple[int, int]

# The oldest and the newest release with which the tests have passed.
TESTED: dict[str, tuple[Release, Release]] = {
    "accelerate": ((1, 3), (1, 16)),
    "datasets": ((3, 6), (5, 2)),
    "jax": ((0, 10), (0, 10)),
    "lightning": ((2, 6), (2, 6)),
    "ray": ((2, 61), (2, 61)),
    "tensorflow": ((2, 22), (2, 22)),
    "timm": ((1, 0), (1, 0)),
    "torch": ((2, 16), (2, 16)),
    "torchvision": ((0, 29), (0, 29)),
    "transformers": ((4, 57), (5, 27)),
}


def installed(package: str) -> Release | None:
    """Reads the package's metadata, without importing the package."""
    try:
        major, minor = re.findall(r"\d+", metadata.version(package))[:2]
    except metadata.PackageNotFoundError:
        return None
    return int(major), int(minor)


def spell(release: Release) -> str:
    return f"{release[0]}.{release[1]}"


def tested_range(package: str) -> str:
    """Returns text such as "2.11 to 2.16"."""
    return " to ".join(dict.fromkeys(map(spell, TESTED[package])))


def unsupported(package: str, purpose: str, missing: str) -> MissingPackageError:
    """The error for a release that lacks `missing`, which `purpose` needs."""
    release, (oldest, (major, minor)) = installed(package), TESTED[package]
    culprit = f"{package} {spell(release)}" if release else f"this {package}"
    return MissingPackageError(
        f"{purpose} needs {missing}, which {culprit} does not have. Feedline is tested with "
        f"{package} {tested_range(package)}: "
        f'pip install "{package}>={spell(oldest)},<{spell((major, minor + 1))}"'
    )


def internal(package: str, purpose: str, owner: Any, name: str) -> Any:
    """Returns an attribute that the package does not promise to keep, or fails clearly.

    `owner` is one of the package's objects, or the name of one of its modules.
    """
    is_module = isinstance(owner, str)
    try:
        return getattr(importlib.import_module(owner) if is_module else owner, name)
    except (AttributeError, ImportError) as error:
        kind = owner if isinstance(owner, type) else type(owner)
        where = owner if is_module else kind.__name__
        raise unsupported(package, purpose, f"{where}.{name}") from error
