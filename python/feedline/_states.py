"""Questions about a loader's state. Only the engine knows what the state's keys are."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from feedline import _arguments, _native

State = dict[str, Any]


class Position(NamedTuple):
    epoch: int
    rows: int
    """The rows of that epoch that have been handed over, on all ranks together."""


def position(state: Mapping[str, Any]) -> Position:
    return Position(*_native.state_position(_arguments.to_json(state)))


def unfinished_run(state: Mapping[str, Any], rows: int) -> int | None:
    """The epoch that the state is part way through, if it is for a `mix(rows=rows)`."""
    return _native.state_unfinished_run(_arguments.to_json(state), rows)


def at_epoch(state: Mapping[str, Any], epoch: int) -> State:
    """The same state, moved to the start of an epoch."""
    moved: State = json.loads(_native.state_at_epoch(_arguments.to_json(state), epoch))
    return moved
