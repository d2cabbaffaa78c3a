"""Steps that learn from a table before they are applied, as scikit-learn's do."""

import json
import os
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from feedline import _arguments, _native, _serving
from feedline._dataset import Batch, Dataset
from feedline._errors import (
    ArgumentError,
    ArgumentTypeError,
    DataError,
    FeedlineError,
    NotFoundError,
)
from feedline._frameworks.ray_names import explain_arguments
from feedline._monitor import Monitor

if TYPE_CHECKING:
    from feedline._native import PreprocessorHandle

Columns = Sequence[str] | None


def _listed(names: Columns) -> list[str] | None:
    if isinstance(names, set | frozenset):
        raise ArgumentTypeError("columns must be a list, since their order matters")
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _handle_of(dataset: Dataset) -> Any:
    if not isinstance(dataset, Dataset):
        raise ArgumentTypeError(
            f"it needs a Feedline dataset, not a {type(dataset).__name__}; see from_arrow, or "
            "for one batch, transform_batch"
        )
    return dataset._handle


class Preprocessor:
    """The base of the preprocessors. Fit one on the training set, and transform any data with it.

    These arguments mean the same in every preprocessor that has them:

    - `columns`: The columns to work on. By default they are all those of a type that suits it.
    - `exclude`: Columns to leave out of that default, such as the label.
    """

    def __init__(self, name: str, columns: Columns, exclude: Sequence[str], **options: Any) -> None:
        if type(self) is Preprocessor:
            raise ArgumentTypeError("Preprocessor is only the base of classes such as Chain")
        self._create(
            name,
            columns=_listed(columns),
            exclude=_listed([*exclude] if isinstance(exclude, set) else exclude),
            **options,
        )

    def _create(self, name: str, **options: Any) -> None:
        self._adopt(_native.create_preprocessor(name, _arguments.to_json(options)))

    def _adopt(self, handle: "PreprocessorHandle") -> None:
        self._handle, self._columns = handle, _native.columns_read(handle)
        self._described: dict[str, Any] | None = None

    def _current(self) -> "PreprocessorHandle":
        return self._handle

    def _description(self) -> dict[str, Any]:
        if self._described is None:
            self._described = json.loads(_native.save_preprocessor(self._handle))["steps"][0]
        return self._described

    def __getstate__(self) -> Any:
        return _native.save_preprocessor(self._handle)

    def __setstate__(self, saved: Any) -> None:
        self._adopt(_native.load_preprocessor(saved.encode()))

    def __repr__(self) -> str:
        options = self._description()["options"].items()
        given = ", ".join(f"{name}={value!r}" for name, value in options if value not in (None, []))
        return f"{type(self).__name__}({given})"

    @property
    def statistics(self) -> Any:
        """What it has learnt, by column, such as {"x": {"mean": 1.5, "scale": 0.5}}.

        Before it has been fitted, this is None.
        """
        entries = self._description().get("fitted")
        return entries and {
            entry["column"]: {key: value for key, value in entry.items() if key != "column"}
            for entry in entries
        }

    def fit(self, dataset: Dataset) -> Self:
        """Learns from `dataset`, reading only the columns that it needs. Returns itself."""
        with Monitor() as monitor:
            self._adopt(_native.fit(self._current(), _handle_of(dataset), monitor))
        return self

    def transform(self, dataset: Dataset) -> Dataset:
        """Returns `dataset` with the preprocessor applied. The work is done as rows are read."""
        handle = _native.preprocess(self._current(), _handle_of(dataset))
        return dataset._derive(handle)

    def fit_transform(self, dataset: Dataset) -> Dataset:
        """Calls `fit` and then `transform`, both on `dataset`."""
        return self.fit(dataset).transform(dataset)

    def transform_batch(self, batch: Mapping[str, Any]) -> Batch:
        """Applies the preprocessor to one batch now, for serving.

        Args:
            batch: Has a list or an array for each column. The label may be absent.
        """
        handle = self._current()
        return _serving.transform(handle, self._columns, batch)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes JSON for `load_preprocessor` to the file at `path`, whole or not at all."""
        draft = Path(f"{os.fspath(path)}.{os.urandom(4).hex()}.partial")
        try:
            draft.write_text(_native.save_preprocessor(self._current()), encoding="utf-8")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


class StandardScaler(Preprocessor):
    """Gives each column a mean of 0 and a standard deviation of 1.

    Args:
        with_mean: Whether to subtract the mean.
        with_std: Whether to divide by the deviation. A constant column is divided by 1.
    """

    @explain_arguments
    def __init__(
        self,
        columns: Columns = None,
        *,
        exclude: Sequence[str] = (),
        with_mean: bool = True,
        with_std: bool = True,
    ) -> None:
        super().__init__("StandardScaler", columns, exclude, with_mean=with_mean, with_std=with_std)


class MinMaxScaler(Preprocessor):
    """Scales each column into a range.

    Args:
        feature_range: What the lowest and the highest value that fitting saw become.
        clip: Keeps values beyond those two inside the range.
    """

    @explain_arguments
    def __init__(
        self,
        columns: Columns = None,
        *,
        exclude: Sequence[str] = (),
        feature_range: tuple[float, float] = (0, 1),
        clip: bool = False,
    ) -> None:
        super().__init__("MinMaxScaler", columns, exclude, feature_range=feature_range, clip=clip)


class Log1p(Preprocessor):
    """Replaces each number x with log(1 + x). A value of -1 or less is a bad row."""

    def __init__(self, columns: Columns = None, *, exclude: Sequence[str] = ()) -> None:
        super().__init__("Log1p", columns, exclude)


class SimpleImputer(Preprocessor):
    """Fills in nulls and NaNs.

    Args:
        strategy: What to fill each column with. "most_frequent" and "constant" serve text too.
        fill_value: The value for "constant".
    """

    @explain_arguments
    def __init__(
        self,
        columns: Columns = None,
        *,
        exclude: Sequence[str] = (),
        strategy: Literal["mean", "median", "most_frequent", "constant"] = "mean",
        fill_value: str | float | None = None,
    ) -> None:
        super().__init__(
            "SimpleImputer", columns, exclude, strategy=strategy, fill_value=fill_value
        )


class OrdinalEncoder(Preprocessor):
    """Turns categories into int64 ids, in sorted order. By default it takes the columns of text.

    A column of lists, if named in `columns`, becomes lists of ids.

    Args:
        handle_unknown: Exists for scikit-learn's sake. Giving `unknown_value` is enough.
        unknown_value: The id of a category that fitting did not see; without it, that is a bad row.
        encoded_missing_value: The id of a null, which otherwise stays one.
        min_frequency: Categories with fewer rows, or a smaller share of them, share the last id.
    """

    @explain_arguments
    def __init__(
        self,
        columns: Columns = None,
        *,
        exclude: Sequence[str] = (),
        handle_unknown: Literal["error", "use_encoded_value"] | None = None,
        unknown_value: int | None = None,
        encoded_missing_value: int | None = None,
        min_frequency: float | None = None,
    ) -> None:
        super().__init__(
            "OrdinalEncoder",
            columns,
            exclude,
            handle_unknown=handle_unknown,
            unknown_value=unknown_value,
            encoded_missing_value=encoded_missing_value,
            min_frequency=min_frequency,
        )


class HashEncoder(Preprocessor):
    """Turns text, bytes or whole numbers, single or in lists, into int64 ids below `buckets`.

    It needs no fit. By default it takes the columns of text and of lists of text. An id is the
    XXH64 of the value's bytes or decimal digits, modulo `buckets`, and that rule never changes.
    A null gets the id of the empty string.
    """

    def __init__(
        self, buckets: int, *, columns: Columns = None, exclude: Sequence[str] = ()
    ) -> None:
        super().__init__(
            "HashEncoder", columns, exclude, buckets=_arguments.whole("buckets", buckets)
        )


class OneHotEncoder(Preprocessor):
    """Turns each category into a row of zeros with a one. A null has no one.

    By default it takes the columns of text.

    Args:
        handle_unknown: What becomes of a category that fitting did not see. "error" makes it a bad
            row, "ignore" gives it zeros, and "infrequent_if_exist" counts it among the rare
            categories if there are any.
        min_frequency: Categories with fewer rows, or a smaller share of them, share the last place.
        dtype: The result's dtype.
    """

    @explain_arguments
    def __init__(
        self,
        columns: Columns = None,
        *,
        exclude: Sequence[str] = (),
        handle_unknown: Literal["error", "ignore", "infrequent_if_exist"] = "error",
        min_frequency: float | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(
            "OneHotEncoder",
            columns,
            exclude,
            handle_unknown=handle_unknown,
            min_frequency=min_frequency,
            dtype=_arguments.dtype_name(dtype),
        )


class LabelEncoder(Preprocessor):
    """Turns a column of text or numbers into int64 ids, and sets the dataset's `classes`.

    Args:
        column: The column of labels.
        classes: The labels, in the order of their ids. By default `fit` finds and sorts them.
    """

    @explain_arguments
    def __init__(self, column: str, *, classes: Sequence[Any] | None = None) -> None:
        if isinstance(classes, str | set | frozenset | dict):
            raise ArgumentTypeError("classes must be a list, in the order of their ids")
        self._create(
            "LabelEncoder", column=column, classes=None if classes is None else list(classes)
        )

    @property
    def classes(self) -> list[Any] | None:
        """The labels in the order of their ids, or None before they are known."""
        entries = self._description().get("fitted")
        return list(entries[0]["categories"]) if entries else None

    def inverse_transform(self, ids: Any) -> np.ndarray[Any, Any]:
        """Returns the classes that have these `ids`, in an array of the same shape."""
        classes, numbers = self.classes, np.asarray(ids)
        if classes is None:
            raise ArgumentError("this LabelEncoder has not been fitted; call fit or fit_transform")
        if numbers.size > 0 and numbers.dtype.kind not in "biu":
            raise ArgumentTypeError(f"ids must be whole numbers, not {numbers.dtype}")
        strays = numbers[(numbers < 0) | (numbers >= len(classes))]
        if strays.size > 0:
            raise ArgumentError(f"{strays[0]} is not the id of one of its {len(classes)} classes")
        has_text = any(isinstance(label, str) for label in classes)
        return np.asarray(np.array(classes, object if has_text else None)[numbers.astype(np.intp)])


class Concatenator(Preprocessor):
    """Replaces columns of numbers with one column that has them side by side.

    Args:
        into: The new column's name.
        dtype: The new column's dtype.
    """

    @explain_arguments
    def __init__(
        self,
        columns: Columns = None,
        *,
        into: str,
        exclude: Sequence[str] = (),
        dtype: Any = "float32",
    ) -> None:
        super().__init__(
            "Concatenator", columns, exclude, into=into, dtype=_arguments.dtype_name(dtype)
        )


class Chain(Preprocessor):
    """Applies `steps`, which are preprocessors, in turn.

    Fitting it fits them, in as few passes over the data as they allow.
    """

    def __init__(self, *steps: Preprocessor) -> None:
        if not all(isinstance(step, Preprocessor) for step in steps):
            raise ArgumentTypeError("a Chain takes preprocessors: Chain(SimpleImputer(), Log1p())")
        self._steps = tuple(one for step in steps for one in getattr(step, "steps", [step]))
        if len(set(map(id, self._steps))) < len(self._steps):
            raise ArgumentError("one preprocessor cannot be fitted for two places in a Chain")
        self._parts: tuple[PreprocessorHandle, ...] | None = None
        self._current()

    @property
    def steps(self) -> tuple[Preprocessor, ...]:
        """The preprocessors, in order."""
        return self._steps

    @property
    def statistics(self) -> Any:
        """A list with the `statistics` of each step."""
        return [step.statistics for step in self._steps]

    def _current(self) -> "PreprocessorHandle":
        """A step may have been fitted by itself."""
        parts = tuple(step._handle for step in self._steps)
        if parts != self._parts:
            super()._adopt(_native.chain(*parts))
            self._parts = parts
        return self._handle

    def _adopt(self, handle: "PreprocessorHandle") -> None:
        for index, step in enumerate(self._steps):
            step._adopt(_native.step_of(handle, index))

    def __reduce__(self) -> tuple[Any, ...]:
        return Chain, self._steps

    def __repr__(self) -> str:
        return f"Chain({', '.join(map(repr, self._steps))})"


_CLASSES = {kind.__name__: kind for kind in Preprocessor.__subclasses__()}


def load_preprocessor(path: str | PathLike[str]) -> Preprocessor:
    """Reads the file at `path`, which `Preprocessor.save` wrote in this release or an earlier one.

    It runs no code from the file.
    """
    try:
        saved = Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf")
        handle = _native.load_preprocessor(saved.replace(b"\0", b"\x01"))
    except FileNotFoundError:
        raise NotFoundError(f"{path}: there is no such file") from None
    except FeedlineError as error:
        raise DataError(f"{path}: {error}") from None
    steps = []
    for index, description in enumerate(json.loads(saved)["steps"]):
        step = object.__new__(_CLASSES[description["step"]])
        step._adopt(_native.step_of(handle, index))
        steps.append(step)
    return steps[0] if len(steps) == 1 else Chain(*steps)
