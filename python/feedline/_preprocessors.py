"""Steps that learn from a dataset before they are applied."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from feedline import _arguments, _native
from feedline._dataset import Dataset
from feedline._errors import ArgumentError, ArgumentTypeError
from feedline._monitor import Monitor
from feedline._steps import Step


class Preprocessor(ABC):
    """As in scikit-learn: fit it on the training set, and transform any set with it."""

    @abstractmethod
    def fit(self, dataset: Dataset) -> Self: ...

    @abstractmethod
    def transform(self, dataset: Dataset) -> Dataset: ...

    def fit_transform(self, dataset: Dataset) -> Dataset:
        return self.fit(dataset).transform(dataset)


class LabelEncoder(Preprocessor):
    """Turns a column of text or whole numbers into int64 ids, and sets the dataset's `classes`.

    `fit` reads that column alone and sorts its values. Given `classes`, it has nothing to do.
    """

    def __init__(self, column: str, *, classes: Sequence[Any] | None = None) -> None:
        if isinstance(classes, str | set | frozenset | dict):
            raise ArgumentTypeError("classes must be a list, in the order of their ids")
        self.column = column
        self.classes = None if classes is None else list(classes)
        self._learns = classes is None

    def fit(self, dataset: Dataset) -> Self:
        if self._learns:
            with Monitor() as monitor:
                found = _native.distinct(dataset._handle, _arguments.name(self.column), monitor)
            self.classes = json.loads(found)
        return self

    def transform(self, dataset: Dataset) -> Dataset:
        if self.classes is None:
            raise ArgumentError("this LabelEncoder has not been fitted; call fit or fit_transform")
        return dataset.transform(self.column, Step("LabelEncoder", classes=self.classes))
