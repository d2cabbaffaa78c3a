"""What an epoch of a dataset must hold, worked out without Feedline."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import feedline as fl


class Row(NamedTuple):
    id: int
    real: float
    text: str
    nullable: int | None
    extra: int

    @property
    def is_bad(self):
        """A loader refuses a null among numbers."""
        return self.nullable is None


@dataclass(frozen=True)
class Model:
    """A dataset, with the fewest and the most times that each row may come in one epoch.

    The rows of a mix or a resample change between epochs, so its `rows` is None. For any other
    dataset, `rows` lists the rows in order.
    """

    dataset: fl.Dataset
    recipe: str
    length: int
    fewest: Counter
    most: Counter
    rows: list | None = None

    def __post_init__(self):
        assert len(self.dataset) == self.length, self.recipe

    @classmethod
    def of_rows(cls, dataset, recipe, rows):
        return cls(dataset, recipe, len(rows), Counter(rows), Counter(rows), rows)

    def changed(self, dataset, verb, change_row=lambda row: row):
        """Returns the model of a verb that changes each row by itself."""

        def recount(counts):
            return Counter(map(change_row, counts.elements()))

        return replace(
            self,
            dataset=dataset,
            recipe=f"{self.recipe}.{verb}",
            fewest=recount(self.fewest),
            most=recount(self.most),
            rows=None if self.rows is None else list(map(change_row, self.rows)),
        )

    def rows_of_first_epoch(self):
        """Returns the rows of seed 0 and epoch 0, among which take, split and resample choose."""
        if self.rows is not None:
            return self.rows
        rows = list(map(Row, *(self.dataset.column(name).tolist() for name in Row._fields)))
        counts = Counter(rows)
        assert_within(counts, self.most, f"{self.recipe} gave extra rows")
        assert_within(self.fewest, counts, f"{self.recipe} lost rows")
        return rows


def assert_within(smaller, larger, complaint):
    """Compares two Counters of rows. The message shows only a few rows, since they can be long."""
    excess = smaller - larger
    if excess:
        raise AssertionError(
            f"{complaint}: {excess.total()}, such as {excess.most_common(3)!r:.400}"
        )
