"""with_column keeps strings, and lists of them, about as compactly as Arrow does."""

import ctypes
import gc
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import feedline as fl
from support.tables import plain, rows_of


class Heap(ctypes.Structure):
    """glibc's struct mallinfo2."""

    NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = tuple((name, ctypes.c_size_t) for name in NAMES.split())


def bytes_in_use():
    gc.collect()
    describe = ctypes.CDLL(None).mallinfo2
    describe.restype = Heap
    heap = describe()
    return heap.uordblks + heap.hblkhd


def test_short_strings_take_little_more_than_in_arrow():
    words = [f"images/train/{n:08}.jpg" for n in range(100_000)]
    rows = fl.from_arrays({"id": np.arange(len(words))})
    before = bytes_in_use()
    longer = rows.with_column("path", words)
    assert 0 < bytes_in_use() - before < 1.3 * pa.array(words).nbytes
    assert longer[99_999]["path"] == words[-1]


@pytest.mark.parametrize(
    ("values", "field"),
    [
        (["a", None, "", "é\udcff" * 100], ("text", ())),
        (["", ""], ("text", ())),
        (np.array(["a", "bc"]), ("text", ())),
        ([b"", None, b"\0\xff"], ("bytes", ())),
        ([["a", None], [], None, ["", "bc"]], ("object", ())),
        ([[b"a"], []], ("object", ())),
        ([["a"], [1]], ("object", ())),
        (["a", {"b": 1}, None], ("object", ())),
        ([[], [1], [2.5, 3], None], ("float64", (None,))),
        ([[[1, 2]], [], [[3, 4], [5, 6]]], ("int64", (None, 2))),
    ],
)
def test_values_come_back_as_they_were_given(values, field):
    values = np.tile(values, 300) if isinstance(values, np.ndarray) else values * 300
    rows = fl.from_arrays({"n": np.arange(len(values))}).with_column("x", values)
    for dataset in rows, pickle.loads(pickle.dumps(rows)):
        assert dataset.schema["x"] == field
        found = dict(rows_of(fl.Loader(dataset, 500, shuffle=True), "n", "x"))
        assert found == dict(enumerate(plain(values)))


@pytest.mark.parametrize("dtype", [None, object, "string", "category"])
def test_what_pandas_counts_as_missing_text_is_null(dtype):
    words = pd.Series(["a", np.nan, "bc", None], index=[3, 2, 1, 0], dtype=dtype)
    numbered = fl.from_arrays({"id": np.arange(4)})
    for dataset in numbered.with_column("word", words), fl.from_arrays(words.to_frame("word")):
        assert dataset.schema["word"] == ("text", ())
        assert [row["word"] for row in dataset] == ["a", None, "bc", None]
