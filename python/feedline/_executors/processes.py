"""Runs the user's functions in worker processes on this machine.

The engine starts the processes and talks to them. This module says what they must run.
"""

import os
import sys
from collections.abc import Callable, Sequence
from typing import IO, TYPE_CHECKING

from feedline import _native

if TYPE_CHECKING:
    from feedline._native import WorkersHandle

_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    "from feedline._executors.fork_server import main; main()"
)

# There is a worker for each core, so no library in a worker should start a thread for each core.
# The last is for Hugging Face's tokenizers.
_ONE_THREAD = dict.fromkeys(
    [
        "OMP_NUM_THREADS",
        "MKL_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
        "RAYON_NUM_THREADS",
    ],
    "1",
)

# Otherwise `hash` of a text, and so the order of a set, would differ between actors and runs.
_SAME_HASHES = {"PYTHONHASHSEED": "0"}


def create(
    count: int, write_functions: Callable[[IO[bytes]], object], path: Sequence[str] = ()
) -> "WorkersHandle":
    """`write_functions` writes what `shipping.write` does. Modules are also sought on `path`."""
    folders = [os.path.abspath(folder) for folder in [*sys.path, *path]]
    command = [sys.executable, "-u", "-c", _PROGRAM, *dict.fromkeys(folders)]
    variables = _SAME_HASHES | dict(os.environ) | _ONE_THREAD
    environment = (f"{name}={value}" for name, value in variables.items())
    workers, descriptor = _native.create_processes(
        count, tuple(map(os.fsencode, command)), tuple(map(os.fsencode, environment))
    )
    with open(descriptor, "wb", closefd=False) as file:
        write_functions(file)
    return workers
