"""Has the engine make batches of chosen rows."""

import math
import os
import time
import weakref
from array import array
from typing import TYPE_CHECKING

from feedline import _native
from feedline._loader import Loader

if TYPE_CHECKING:
    from feedline._native import Columns

Outcome = list["Columns | str"]
"""Empty until the batch is ready. It then has the batch's columns, or why there are none."""


class Feeder:
    """Makes a batch of each list of rows that it is given. Its threads end when it is dropped."""

    def __init__(self, loader: Loader) -> None:
        self._handles = [_native.create_feeder(loader._handle)]
        self._loader, self._process = loader, os.getpid()
        # This also runs at exit, before the pinned memory that the threads write to is gone.
        weakref.finalize(self, self._handles.clear)

    def serves(self, loader: Loader) -> bool:
        """A forked process has none of the feeder's threads, so it needs a feeder of its own."""
        return loader is self._loader and os.getpid() == self._process

    def add(self, rows: list[int], seed: int) -> None:
        _native.feed(self._handles[0], array("q", rows), seed)

    def wait(self, outcome: Outcome, timeout: float = 0) -> "Columns | str":
        """Waits for the oldest batch, and puts it in `outcome`.

        After an interrupt, call this again with the same `outcome`, so that no batch is lost.
        """
        deadline = time.monotonic() + timeout if timeout else math.inf
        while not outcome:
            if time.monotonic() > deadline:
                raise RuntimeError(f"DataLoader timed out after {timeout} seconds")
            _native.poll_feeder(self._handles[0], outcome)
        return outcome[0]
