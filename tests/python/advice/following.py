"""The form of a case in these tests, and the small datasets that cases are made of."""

import re
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import feedline as fl
from support.image_files import encoded
from support.tables import plain

PIXELS = np.arange(8 * 6 * 3, dtype=np.uint8).reshape(8, 6, 3)
PNG = encoded(Image.fromarray(PIXELS), "PNG")


class Case:
    """A mistake, and a remedy for each thing that its message advises.

    Args:
        words: A part of the message, in which "..." stands for any text.
        mistake: A function that fails or warns. A dataset or a loader that it returns is read.
        remedies: Functions that must neither fail nor warn. A dict stands for calling `mistake`
            with those keyword arguments.
        gives: The values that some columns must have after each remedy.
        leaves: A part of a warning that the remedies may give, since it is true of the data.
    """

    def __init__(self, words, mistake, *remedies, gives=None, leaves=None):
        assert remedies
        self.words, self.mistake, self.remedies = words, mistake, remedies
        self.gives, self.leaves = gives or {}, leaves

    def __str__(self):
        return self.words

    def follow(self):
        with advised(self.words):
            read(self.mistake())
        for remedy in self.remedies:
            with warnings.catch_warnings():
                if self.leaves:
                    warnings.filterwarnings("ignore", ".*" + re.escape(self.leaves))
                batches = read(self.mistake(**remedy) if isinstance(remedy, dict) else remedy())
            assert batches
            for name, values in self.gives.items():
                assert [value for batch in batches for value in plain(batch[name])] == values


def advised(words):
    """Expects an error or a warning with these words. The tests' settings raise each warning."""
    pattern = "(?s)" + ".*".join(map(re.escape, words.split("...")))
    return pytest.raises((fl.FeedlineError, fl.FeedlineWarning), match=pattern)


def read(made):
    """Returns the batches of one epoch. Anything but a dataset or a loader counts as one batch."""
    if isinstance(made, fl.Dataset):
        made = fl.Loader(made, 4, threads=1)
    if not isinstance(made, fl.Loader):
        return [made]
    with made:
        return list(made)


def rows(**columns):
    return fl.from_arrays(columns)


def table(**columns):
    return fl.from_arrow(pa.table(columns))


def numbers(count=6):
    return rows(n=np.arange(count))


def saved(name, contents):
    """Writes a file in the test's folder, and returns its path."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name
