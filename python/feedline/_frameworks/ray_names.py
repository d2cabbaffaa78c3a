"""Errors for programs that were written for Ray Data. Each one ends with the code to write.

Nothing here imports Ray.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from feedline import _arguments
from feedline._errors import ArgumentError, ArgumentTypeError

P = ParamSpec("P")
T = TypeVar("T")


def _advise(reason: str, *code: str) -> str:
    return "\n    ".join([f"{reason}; write:", *code])


# ---- Ray Train

# What Ray's own DataConfig and Ray Train first ask of a dataset, in their various releases.
_ASKED_BY_TRAIN = {"name", "set_name", "context", "copy", "streaming_split", "iterator"}


def describe_missing_attribute(name: str) -> str:
    message = f"a Feedline dataset has no attribute {name!r}"
    if name in _ASKED_BY_TRAIN:
        return _advise(
            f"{message}. Ray Train asks for it unless the trainer has Feedline's DataConfig",
            "import feedline.ray",
            "dataset_config=feedline.ray.DataConfig()  # among the trainer's arguments",
        )
    if name in ("shuffle", "random_shuffle"):
        return _advise(message, "feedline.Loader(dataset, batch_size=32, shuffle=True)")
    if name in ("columns", "column_names"):
        return _advise(message, "list(dataset.schema)")
    if name == "mix":
        return _advise(message, 'feedline.mix([dataset, other], weights, stop="longest")')
    return message


# ---- mix

_STOPS = {"stop_on_shortest": "shortest", "stop_on_longest_drop": "longest"}


def _refuse_rays_stop(rule: Any) -> None:
    """`rule` may be a member of Ray's MixStoppingCondition, or its name or value."""
    name = getattr(rule, "name", rule)
    if isinstance(name, str) and name.lower() in _STOPS:
        line = f'feedline.mix(datasets, weights, stop="{_STOPS[name.lower()]}")'
        raise ArgumentError(_advise(f"{name} is Ray Data's name for that rule", line))


def explain_stops(mix: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(mix)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
        rule = keywords.get("stopping_condition", keywords.get("stop"))
        _refuse_rays_stop(rule)
        if "stopping_condition" in keywords:
            stop = rule if rule in ("shortest", "repeat") else "longest"
            line = f'feedline.mix(datasets, weights, stop="{stop}")'
            raise ArgumentTypeError(_advise("stopping_condition is Ray Data's argument", line))
        return mix(*arguments, **keywords)

    return checked


# ---- Preprocessors

# The arguments that Ray's classes take by position.
_POSITIONS = {
    "StandardScaler": ["columns", "output_columns"],
    "MinMaxScaler": ["columns", "output_columns"],
    "SimpleImputer": ["columns", "strategy", "fill_value"],
    "OrdinalEncoder": ["columns"],
    "OneHotEncoder": ["columns"],
    "LabelEncoder": ["label_column"],
    "Concatenator": ["columns", "output_column_name", "dtype", "raise_if_missing", "flatten"],
}
_RENAMED = {"label_column": "column", "output_column_name": "into"}
_NOT_NEEDED = {
    "encode_lists": "each item of a list is a category, and a whole list never is",
    "raise_if_missing": "a missing column is always an error",
    "flatten": "arrays are always joined end to end",
}


def _as_list(names: Any) -> list[Any]:
    return [names] if isinstance(names, str) else list(names or [])


def _translate(given: dict[str, Any]) -> tuple[dict[str, Any], list[str], list[str]]:
    """Returns Feedline's arguments, notes on the differences, and code that must come first."""
    ours = {_RENAMED.get(name, name): value for name, value in given.items() if value is not None}
    notes = [note for name, note in _NOT_NEEDED.items() if ours.pop(name, None) is not None]
    code = []
    if "dtype" in ours:
        ours["dtype"] = _arguments.dtype_name(ours["dtype"])
    if limits := ours.pop("max_categories", None):
        most = max(limits.values()) if isinstance(limits, dict) else limits
        ours["min_frequency"] = round(1 / max(most, 2), 6)
        notes.append("rare categories are chosen by their share of the rows, and share one place")
    if outputs := ours.pop("output_columns", None) or ours.pop("output_column", None):
        key = "column" if "column" in ours else "columns"
        inputs, ours[key] = _as_list(ours.get(key)), outputs
        pairs = zip(_as_list(outputs), inputs, strict=False)
        copies = ", ".join(f"{new!r}: batch[{old!r}]" for new, old in pairs)
        code.append(f"dataset = dataset.map_batches(lambda batch: {{{copies}}}, columns={inputs})")
        notes.append("a column is changed in place, so copy it first")
    return ours, notes, code


def _write_call(name: str, arguments: dict[str, Any]) -> str:
    words = [repr(arguments[key]) for key in ("column", "columns") if key in arguments]
    words += [f"{k}={value!r}" for k, value in arguments.items() if k not in ("column", "columns")]
    return f"feedline.{name}({', '.join(words)})"


def _fits(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def explain_arguments(init: Callable[P, None]) -> Callable[P, None]:
    """Decorates the `__init__` of a preprocessor that has the name of one of Ray's."""
    name = init.__qualname__.partition(".")[0]
    positions = _POSITIONS[name]

    @functools.wraps(init)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> None:
        if not _fits(init, *arguments, **keywords) and len(arguments) <= 1 + len(positions):
            given = dict(zip(positions, arguments[1:], strict=False)) | keywords
            ours, notes, code = _translate(given)
            if name == "Concatenator":
                ours.setdefault("into", "concat_out")
            if _fits(init, None, **ours):
                reason = f"{name} does not take the arguments of Ray Data's class"
                reason += "".join(f". Here {note}" for note in notes)
                raise ArgumentTypeError(_advise(reason, *code, _write_call(name, ours)))
        init(*arguments, **keywords)

    return checked
