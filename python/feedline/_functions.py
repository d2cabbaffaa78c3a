"""The user's functions: columns in, columns out.

Nothing here holds a handle of the engine. An executor supplies the inputs and takes the results.
"""

import abc
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline import _arguments
from feedline._arrays import Wrapper, as_numpy, value_at
from feedline._errors import ArgumentTypeError
from feedline._executors import trials
from feedline._verbs import nested, pillow_layout


class Call(abc.ABC):
    """One call of a function on a few rows, and how far it has got."""

    def __init__(self, rows: Sequence[int], keys: Sequence[int], key: int) -> None:
        self.rows = rows  # Each row's number in the dataset.
        self.keys, self.key = keys, key  # Random seeds: for each row, and for the whole call.
        self.index = -1  # The row in hand, which gets the blame for an exception.
        self.in_user_code = False

    def begin(self, index: int, key: int) -> None:
        """Comes before the user's code for each row, or with index -1 for a whole batch."""
        self.index = index

    @abc.abstractmethod
    def inputs(self, wrap: Wrapper = as_numpy) -> dict[str, Any]: ...

    @abc.abstractmethod
    def put_result(self, value: Any) -> None:
        """Takes whatever a `collate_fn` returns."""

    @abc.abstractmethod
    def put_value(self, name: str, value: Any, as_object: bool) -> bool:
        """Takes a result of the row in hand. Returns whether it had to be pickled."""

    @abc.abstractmethod
    def put_column(self, name: str, values: Any, as_object: bool) -> bool:
        """Takes a result of all the rows. Returns whether it had to be pickled."""


class Callback(abc.ABC):
    """A function, together with what has been learnt about its results."""

    name: str
    per_batch = False
    takes_rng = False
    reads_objects = False
    nested_inputs: Mapping[str, Any] = {}  # The fields of the columns whose rows may be nested.
    trial_changes: Sequence[trials.Change] = ()
    image_columns: frozenset[str] = frozenset()  # The trial's results that were Pillow's images.

    def __init__(self) -> None:
        # If one value of a column has to be pickled, all are, even those that look like arrays.
        self.object_columns: set[str] = set()
        self.learning = True

    def __getstate__(self) -> dict[str, Any]:
        of_trial = "trial_changes", "image_columns"
        return {name: value for name, value in vars(self).items() if name not in of_trial}

    @property
    @abc.abstractmethod
    def subject(self) -> Any:
        """The user's own function or object."""

    @abc.abstractmethod
    def run(self, call: Call) -> None: ...

    def note_inputs(self, schema: Mapping[str, Any], columns: Sequence[str] | None) -> None:
        names = [columns] if isinstance(columns, str) else schema if columns is None else columns
        # A name such as "jpg;png" is not in the schema, and never stands for objects.
        self.reads_objects = any(n in schema and schema[n].dtype == "object" for n in names)

    def put_row(self, call: Call, row: Mapping[str, Any]) -> None:
        for name, value in row.items():
            self.note_images(name, value)
            as_object = name in self.object_columns
            kept = value if as_object else self.keep_nested(name, value)
            self.note(name, call.put_value(name, kept, as_object))

    def keep_nested(self, name: str, value: Any) -> Any:
        """`value` is a row or, if the function takes batches, a column."""
        if name not in self.nested_inputs:
            return value
        keep = nested.keep_column if self.per_batch else nested.keep_row
        return keep(value, self.nested_inputs[name])

    def note_images(self, name: str, values: Any) -> None:
        if self.learning and pillow_layout.holds_images(values):
            self.image_columns |= {name}

    def note(self, name: str, pickled: bool) -> None:
        if pickled and self.learning:
            self.object_columns.add(name)


def _takes_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except ValueError:  # some built-ins have no signature
        return False


class Map(Callback):
    def __init__(self, function: Callable[..., Any], *, per_batch: bool, verb: str = "") -> None:
        super().__init__()
        verb = verb or ("map_batches" if per_batch else "map")
        if not callable(function):
            raise ArgumentTypeError(f"{verb} needs a function, not {type(function).__name__}")
        if type(function).__module__.startswith("torchvision.transforms"):
            raise ArgumentTypeError(
                f"torchvision's transforms take an image, but {verb} gives a dict of NumPy arrays; "
                'write transform("image", compose) instead'
            )
        self.name = f"{verb}({getattr(function, '__name__', type(function).__name__)})"
        self.per_batch = per_batch
        self.function = function
        self.takes_rng = _takes_rng(function)

    @property
    def subject(self) -> Any:
        return self.function

    def call_function(self, call: Call, values: Any, key: int) -> Any:
        extras = {"rng": np.random.default_rng(key)} if self.takes_rng else {}
        call.in_user_code = True
        result = self.function(values, **extras)
        call.in_user_code = False
        return result

    def apply(self, call: Call, values: dict[str, Any], key: int) -> Mapping[str, Any]:
        result = self.call_function(call, values, key)
        if not isinstance(result, Mapping):
            raise ArgumentTypeError(f"it must return a dict, not {type(result).__name__}")
        return result

    def run(self, call: Call) -> None:
        columns = call.inputs()
        if self.per_batch:
            call.begin(-1, call.key)
            for name, values in self.apply(call, columns, call.key).items():
                self.note_images(name, values)
                as_object = name in self.object_columns
                kept = values if as_object else self.keep_nested(name, values)
                self.note(name, call.put_column(name, kept, as_object))
            return
        for index, row_key in enumerate(call.keys):
            call.begin(index, row_key)
            row = {name: value_at(values, index) for name, values in columns.items()}
            self.put_row(call, self.apply(call, row, row_key))


class SequenceReader(Callback):
    def __init__(self, sequence: Any, columns: Sequence[str] | None) -> None:
        super().__init__()
        self.name = f"from_sequence({type(sequence).__name__})"
        self.sequence = sequence
        _arguments.in_order("columns", columns)
        self.columns = [columns] if isinstance(columns, str) else columns and list(columns)

    @property
    def subject(self) -> Any:
        return self.sequence

    def as_row(self, item: Any) -> Mapping[str, Any]:
        # The usual case goes first, because the checks below are slow after the user's code has
        # left the CPU's caches cold.
        if type(item) is tuple and self.columns and len(item) == len(self.columns):
            return dict(zip(self.columns, item))  # noqa: B905
        if hasattr(item, "_asdict") and not self.columns:
            item = item._asdict()
        if isinstance(item, Mapping):
            return {name: item[name] for name in self.columns} if self.columns else item
        if not self.columns:
            raise ArgumentTypeError(
                f'a row is a {type(item).__name__}, not a dict; name its items with columns=["..."]'
            )
        if len(self.columns) == 1 and not (isinstance(item, tuple) and len(item) == 1):
            item = (item,)
        if not isinstance(item, tuple | list) or len(item) != len(self.columns):
            raise ArgumentTypeError(
                f"a row must be a tuple with an item for each of {self.columns}"
            )
        return dict(zip(self.columns, item, strict=True))

    def run(self, call: Call) -> None:
        for index, row in enumerate(call.rows):
            call.begin(index, call.keys[index])
            call.in_user_code = True
            item = self.sequence[row]
            call.in_user_code = False
            self.put_row(call, self.as_row(item))
