"""Notes what a function's trial calls change, so that those changes can be kept from workers.

A torch dataset often opens a file on first use, and expects that use to be in a worker. The trial
calls come earlier, in the trainer, and an open file cannot be pickled.
"""

import contextlib
import inspect
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

# A larger container holds data, and is not searched.
_LARGEST_CONTAINER = 1024
_MOST_OBJECTS = 4096
_ABSENT = object()


class Change(NamedTuple):
    holder: dict[Any, Any]  # An object's attributes, a function's globals or a plain dict.
    key: Any
    before: Any
    after: Any


def _look_inside(value: Any) -> tuple[dict[Any, Any] | None, list[Any]]:
    """Gives the dict through which a call could change the value, and the value's parts."""
    if inspect.isfunction(value):
        cells = inspect.getclosurevars(value)
        return value.__globals__, [*cells.nonlocals.values(), *cells.globals.values()]
    if inspect.ismethod(value):
        return None, [value.__self__]
    if isinstance(value, partial):
        return None, [value.func, value.args, value.keywords]
    if isinstance(value, list | tuple):
        return None, list(value) if len(value) <= _LARGEST_CONTAINER else []
    holder = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    if not isinstance(holder, dict) or inspect.ismodule(value) or len(holder) > _LARGEST_CONTAINER:
        return None, []
    return holder, list(holder.values())


def _holders_in(subjects: Iterable[Any]) -> list[dict[Any, Any]]:
    found = list(subjects)
    seen, holders = set(map(id, found)), {}
    for value in found:  # The list grows, so the search is breadth first.
        with contextlib.suppress(Exception):  # A proxy may refuse to be inspected.
            holder, parts = _look_inside(value)
            if holder is not None:
                holders[id(holder)] = holder
            for part in parts[: _MOST_OBJECTS - len(found)]:
                if id(part) not in seen and not isinstance(part, str | bytes | int | float):
                    seen.add(id(part))
                    found.append(part)
    return list(holders.values())


@contextlib.contextmanager
def watch(subjects: Iterable[Any]) -> Iterator[list[Change]]:
    """Gives a list, which is filled with the changes to these objects when the block ends."""
    snapshots = [(holder, dict.copy(holder)) for holder in _holders_in(subjects)]
    changes: list[Change] = []
    yield changes
    changes += [
        Change(holder, key, snapshot.get(key, _ABSENT), after)
        for holder, snapshot in snapshots
        for key, after in dict.copy(holder).items()
        if snapshot.get(key, _ABSENT) is not after
    ]


@contextlib.contextmanager
def undo(changes: list[Change]) -> Iterator[None]:
    """Undoes the changes until the block ends. A value that has been replaced since then stays."""
    with contextlib.ExitStack() as redo:
        for holder, key, before, after in reversed(changes):
            if holder.get(key, _ABSENT) is not after:
                continue
            redo.callback(holder.__setitem__, key, after)
            if before is _ABSENT:
                del holder[key]
            else:
                holder[key] = before
        yield
