"""A progress bar and warnings for the engine's long calls."""

import sys
import time
import warnings
from typing import Self

from feedline._errors import FeedlineWarning

_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_LOG_LINES = 30.0
_BAR_WIDTH = 30


class Monitor:
    """Shows a call's progress on standard error, once the call has taken a while.

    On a terminal it redraws one line, and elsewhere it prints a line now and then. Warnings are
    given when the `with` block ends.
    """

    def __init__(self, stacklevel: int = 3) -> None:
        self._stacklevel = stacklevel
        self._notes: list[str] = []
        self._due = time.monotonic() + _QUIET_SECONDS
        self._drawn = False

    def progress(self, doing: str, done: int, total: int) -> None:
        if time.monotonic() < self._due or sys.stderr is None:
            return
        line = f"Feedline: {doing} {done:,}"
        if total:
            line = f"Feedline: {doing} [{'#' * (_BAR_WIDTH * done // total):{_BAR_WIDTH}}]"
            line += f" {done:,} of {total:,}"
        self._drawn = sys.stderr.isatty()
        self._due = time.monotonic() + (0.1 if self._drawn else _SECONDS_BETWEEN_LOG_LINES)
        print(
            f"\r{line}\x1b[K" if self._drawn else f"{line}\n", end="", file=sys.stderr, flush=True
        )

    def warn(self, message: str) -> None:
        self._notes.append(message)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        if self._drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        for note in [] if failure else self._notes:
            warnings.warn(note, FeedlineWarning, stacklevel=self._stacklevel)
