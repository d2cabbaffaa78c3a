"""map_batches with tables of pandas and pyarrow."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import feedline as fl

TABLE = pa.table(
    {
        "n": pa.array(range(6), pa.int32()),
        "x": [0.5, None, 1.5, 2.5, None, 3.5],
        "count": pa.array([1, 2, None, 2**60 + 1, 5, None]),
        "flag": [True, None, False, True, True, False],
        "word": ["a", "b", None, None, "é", ""],
        "blob": [b"\0", b"", None, b"x", b"y", b"z"],
        "tokens": pa.array([[1], [], [2, 3], None, [4], [5, 6, 7]], pa.list_(pa.int16())),
    }
)
ROWS = (
    fl.from_arrow(TABLE)
    .with_column("vector", np.arange(12.0).reshape(6, 2))
    .with_column("image", np.arange(72, dtype=np.uint8).reshape(6, 3, 2, 2))
)


def columns_of(dataset):
    return {name: repr(dataset.column(name).tolist()) for name in dataset.schema}


@pytest.mark.parametrize("batch_format", ["pandas", "pyarrow"])
def test_a_table_that_is_returned_unchanged_changes_nothing(batch_format):
    rows = ROWS.with_column("mask", [np.ones((n + 1, 2)) for n in range(6)])
    same = rows.map_batches(lambda table: table, batch_format=batch_format)
    assert columns_of(same) == columns_of(rows)
    assert same.schema == rows.schema


def test_the_function_gets_the_table_that_the_library_would_have_made():
    seen = {}
    for batch_format in "pandas", "pyarrow":

        def note(table, batch_format=batch_format):
            seen[batch_format] = table
            return {"one": np.ones(len(table))}

        noted = ROWS.map_batches(note, batch_format=batch_format)
        list(fl.Loader(noted, 6, columns=["one"]))
    for name in "n", "count", "flag", "word", "blob", "tokens":
        assert seen["pyarrow"][name].to_pylist() == TABLE[name].to_pylist()
    assert seen["pyarrow"]["image"].combine_chunks().to_numpy_ndarray().shape == (6, 3, 2, 2)
    frame = seen["pandas"]
    assert frame["count"].dtype == "Int64"
    assert frame["count"].fillna(0).tolist() == [1, 2, 0, 2**60 + 1, 5, 0]
    assert frame["word"].isna().tolist() == [False, False, True, True, False, False]
    assert np.array_equal(np.stack(frame["image"]), ROWS.column("image"))


def with_pandas(frame):
    return pd.DataFrame(
        {
            "upper": frame["word"].astype("string").str.upper(),
            "filled": frame["count"].fillna(-1),
            "kind": pd.Categorical(np.where(frame["n"] % 2, "odd", "even")),
            "day": pd.to_datetime(frame["n"], unit="D").astype("datetime64[s]"),
        }
    )


def with_arrow(table):
    return pa.table(
        {
            "upper": pc.utf8_upper(table["word"]),
            "filled": table["count"].fill_null(-1),
            "kind": pc.if_else(pc.bit_wise_and(table["n"], 1).cast("bool"), "odd", "even")
            .combine_chunks()
            .dictionary_encode(),
            "day": pa.array(
                [datetime.datetime(1970, 1, 1 + n) for n in table["n"].to_pylist()],
                pa.timestamp("s"),
            ),
        }
    )


@pytest.mark.parametrize(
    ("batch_format", "function"),
    [
        ("pandas", with_pandas),
        ("pandas", lambda frame: dict(with_pandas(frame).items())),
        ("pandas", lambda frame: pa.Table.from_pandas(with_pandas(frame))),
        ("pyarrow", with_arrow),
        ("pyarrow", lambda table: with_arrow(table).to_pandas(types_mapper=pd.ArrowDtype)),
    ],
)
def test_any_form_of_result_is_merged_into_the_rows(batch_format, function):
    rows = ROWS.map_batches(function, columns=["n", "word", "count"], batch_format=batch_format)
    (batch,) = fl.Loader(rows.select("n", "upper", "filled", "kind", "day"), 6)
    assert batch["upper"] == ["A", "B", None, None, "É", ""]
    assert batch["filled"].tolist() == [1, 2, -1, 2**60 + 1, 5, -1]
    assert batch["kind"] == ["even", "odd"] * 3
    assert batch["day"].tolist() == [86400 * n for n in range(6)]


def test_tables_work_in_workers_and_after_pickling():
    rows = pickle.loads(pickle.dumps(ROWS.map_batches(with_arrow, batch_format="pyarrow")))
    (batch,) = fl.Loader(rows.select("kind"), 6, workers=1)
    assert batch["kind"] == ["even", "odd"] * 3


def test_a_function_of_arrays_may_return_a_table():
    rows = ROWS.map_batches(lambda batch: pd.DataFrame({"m": batch["n"] + 1}), columns=["n"])
    assert rows.column("m").tolist() == [1, 2, 3, 4, 5, 6]


def test_rows_cannot_be_dropped_or_reordered():
    def backwards(frame):
        return frame.assign(m=frame["n"] * 2).sort_values("n", ascending=False)

    options = {"columns": ["n"], "batch_format": "pandas"}
    with pytest.raises(ValueError, match=r"another order.*end with \.sort_index\(\)"):
        ROWS.map_batches(backwards, **options)
    mended = ROWS.map_batches(lambda frame: backwards(frame).sort_index(), **options)
    assert mended.column("m").tolist() == [0, 2, 4, 6, 8, 10]
    with pytest.raises(ValueError, match=r"1 rows for 2.*filter or flat_map"):
        ROWS.map_batches(lambda frame: frame.head(1), **options)
    with pytest.raises(ValueError, match="batch_format must be one of"):
        ROWS.map_batches(backwards, batch_format="polars")
