"""Finds the file behind an array, so that the array can be pickled as that file's name."""

import mmap
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]


class _Mapping(NamedTuple):
    """A range of this process's memory that shows a file's bytes from `offset` on."""

    start: int
    end: int
    path: str
    offset: int


def _underlying(view: Any) -> Any:
    """Stride tricks and the buffer protocol put other objects between an array and its base."""
    return view.obj if isinstance(view, memoryview) else getattr(view, "base", None)


def _numpy_mappings(array: Array) -> list[_Mapping]:
    """The `np.memmap` that the array is a view of. It knows the file by the user's own path."""
    whole: Any = array
    while whole is not None and not isinstance(_underlying(whole), mmap.mmap):
        whole = _underlying(whole)
    if not isinstance(whole, np.memmap) or whole.filename is None or whole.mode == "c":
        return []
    start = whole.ctypes.data
    return [_Mapping(start, start + whole.nbytes, str(whole.filename), whole.offset)]


def system_mappings() -> list[_Mapping]:
    """Lists the process's mapped files, since torch, pyarrow and `mmap` do not name their files.

    It leaves out private, writable mappings, which may differ from their files. It also leaves out
    shared memory, which vanishes with its owner.
    """
    mappings = []
    with open("/proc/self/maps", "rb") as lines:
        for line in lines:
            addresses, access, offset, _, _, *name = line.rstrip(b"\n").split(maxsplit=5)
            path = os.fsdecode(b"".join(name))
            shows_file = access.endswith(b"s") or b"w" not in access
            if shows_file and path.startswith("/") and not path.startswith("/dev/"):
                start, end = (int(address, 16) for address in addresses.split(b"-"))
                mappings.append(_Mapping(start, end, path, int(offset, 16)))
    return mappings


def find_in_file(
    array: Array, list_mappings: Callable[[], list[_Mapping]] = system_mappings
) -> tuple[str, int] | None:
    """The file that holds the array, and the offset there of its first item, if there is one."""
    if array.size == 0 or array.flags.owndata:
        return None
    first = array.ctypes.data
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    start = first + sum(min(reach, 0) for reach in reaches)
    end = first + sum(max(reach, 0) for reach in reaches) + array.itemsize
    for mapping in _numpy_mappings(array) or list_mappings():
        if mapping.start <= start and end <= mapping.end and os.path.isfile(mapping.path):
            return mapping.path, mapping.offset + first - mapping.start
    return None


def map_again(
    path: str, offset: int, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...]
) -> Array:
    """Makes an array from its place, as `find_in_file` gave it, and from its layout."""
    return np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)
