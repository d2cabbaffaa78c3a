"""from_arrow against pyarrow's own reading of the same tables."""

import datetime
import gc
import pickle
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import feedline as fl
from support.tables import assert_same, values_of

TEXTS = ["", None, "short", "é" * 40, "twelve bytes", "thirteen byte"]
WHOLE = [1, None, 3, 100, 0, 7]
LISTS = [[1, 2], None, [], [None, 3], [4], [5, 6, 7]]


def every_type():
    numbers = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
    columns = {name: pa.array(WHOLE, name) for name in [*numbers, "float32", "float64"]}
    strings = [pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.binary_view()]
    columns |= {str(kind): pa.array(TEXTS, kind) for kind in strings}
    return pa.table(
        columns
        | {
            "bool": [True, None, False, True, True, False],
            "half": pa.array(np.arange(6, dtype=np.float16)),
            "null": pa.nulls(6),
            "fixed": pa.array([b"ab", None, b"cd"] * 2, pa.binary(2)),
            "category": pa.array(TEXTS).dictionary_encode(),
            "coded": pa.array(WHOLE).dictionary_encode(),
            "day": [datetime.date(2024, 1, n + 1) for n in range(6)],
            "time": pa.array(WHOLE, pa.timestamp("ns", "UTC")),
            "money": pa.array([Decimal("-1.10"), None, Decimal("123.45")] * 2),
            "list": LISTS,
            "reals": pa.array(LISTS, pa.large_list(pa.float32())),
            "words": [["a", None], None, [], ["b" * 30], [""], ["c", "d"]],
            "pair": pa.array([[1.0, 2.0], [None, 3.0], [4.0, 5.0]] * 2, pa.list_(pa.float64(), 2)),
            "struct": [{"a": 1, "b": {"c": "x"}}, None, {"a": None, "b": None}] * 2,
        }
    )


@pytest.mark.parametrize("seed", range(3))
def test_every_type_in_slices_and_chunks(seed):
    whole = pa.concat_tables([every_type()] * 60).combine_chunks()
    cuts = np.random.default_rng(seed).integers(360, size=(4, 2))
    table = pa.concat_tables([whole.slice(*cut) for cut in cuts] + [whole.slice(5, 0)])
    dataset = fl.from_arrow(table)
    assert assert_same(dataset, table) == list(dataset.schema)
    copy = pickle.loads(pickle.dumps(dataset))
    assert_same(copy, table)
    again = fl.from_arrow(table.combine_chunks())
    assert len({fl.Loader(one, 8).state_dict()["data"] for one in (dataset, copy, again)}) == 1


def test_pandas_polars_and_duckdb():
    frame = pd.DataFrame({"n": range(6), "x": np.arange(6) / 2, "text": TEXTS})
    frame["kind"] = pd.Categorical(list("abcabc"))
    frame = frame.iloc[[0, 1, 3, 5]]
    expected = pa.Table.from_pandas(frame, preserve_index=False)
    in_polars = pl.from_arrow(expected)
    for table in (frame, in_polars, duckdb.from_arrow(expected)):
        dataset = fl.from_arrow(table)
        assert assert_same(dataset, expected) == list(dataset.schema)


def test_tensors_have_their_shapes():
    values = np.arange(48, dtype=np.uint8).reshape(4, 3, 2, 2)
    for table in (
        pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(values)}),
        pl.DataFrame({"x": values}),
    ):
        np.testing.assert_array_equal(fl.from_arrow(table).column("x"), values)


def test_the_memory_is_borrowed_and_given_back():
    values = np.zeros(4)
    dataset = fl.from_arrow(pa.table({"x": values}))
    values[2] = 5
    assert values_of(dataset, "x") == [0, 0, 5, 0]
    gc.collect()
    before = pa.total_allocated_bytes()
    dataset = fl.from_arrow(pa.table({"x": range(100_000)}))
    assert pa.total_allocated_bytes() >= before + 800_000
    del dataset
    assert pa.total_allocated_bytes() <= before


def test_what_cannot_be_read_is_named():
    table = pa.table(
        {"n": [1], "spans": pa.array([[(1, 2, 3)]], pa.list_(pa.month_day_nano_interval()))}
    )
    with pytest.warns(fl.FeedlineWarning, match='"spans" was left out.*interval.*leave it out'):
        assert list(fl.from_arrow(table).schema) == ["n"]
    assert list(fl.from_arrow(table.drop_columns("spans")).schema) == ["n"]
    with pytest.raises(ValueError, match="not one column"):
        fl.from_arrow(pl.Series([1]))
    with pytest.raises(TypeError, match="__arrow_c_stream__"):
        fl.from_arrow({"n": [1]})
    huge = fl.from_arrow(pa.table({"n": [Decimal(1), Decimal(10**30)]}))
    for dataset in (huge, pickle.loads(pickle.dumps(huge))):
        with pytest.raises(ValueError, match='row 1: column "n": int64 cannot hold'):
            dataset.column("n")


def test_a_stream_that_fails_is_an_error():
    def batches():
        yield pa.record_batch({"n": [1]})
        raise OSError("the query broke")

    reader = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches())
    with pytest.raises(OSError, match="the query broke"):
        fl.from_arrow(reader)
