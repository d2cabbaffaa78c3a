"""Checks the options that a user gives for the loaders that a trainer will make later."""

import inspect
from collections.abc import Mapping
from typing import Any

from feedline._errors import ArgumentError
from feedline._loader import Loader


def check(argument: str, options: Mapping[str, Any], set_elsewhere: Mapping[str, str]) -> None:
    """`set_elsewhere` has the options that the trainer decides, each with advice for the user."""
    known = list(inspect.signature(Loader).parameters)[1:]
    for name in options:
        if name in set_elsewhere:
            raise ArgumentError(f"{argument} cannot have {name}: {set_elsewhere[name]}")
        if name not in known:
            allowed = ", ".join(option for option in known if option not in set_elsewhere)
            raise ArgumentError(f"{argument} cannot have {name!r}; the options are {allowed}")
