"""HashEncoder, and OrdinalEncoder on lists."""

import json
import pickle
import runpy
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from sklearn import preprocessing

import feedline as fl
from support.paths import CHECKOUT
from support.tables import plain, rows_of, values_of
from support.xxh64 import xxh64

BUCKETS = 1_000_003
MOST_BUCKETS = 2**63 - 1


def id_of(value, buckets=BUCKETS):
    key = value if isinstance(value, bytes) else b"" if value is None else str(value).encode()
    return xxh64(key) % buckets


def ids_of(lists):
    return [None if row is None else list(map(id_of, row)) for row in lists]


def table_of(values, kind=None):
    return fl.from_arrow(pa.table({"x": pa.array(values, kind)}))


def hashed(values, kind=None, buckets=BUCKETS):
    encoder = fl.HashEncoder(buckets, columns="x")
    return values_of(encoder.transform(table_of(values, kind)), "x")


def random_lists(items, rows=300):
    chance = np.random.default_rng(0)
    return [
        None if length == 7 else [items[n] for n in chance.integers(len(items), size=length)]
        for length in chance.integers(8, size=rows)
    ]


def test_the_hash_never_changes():
    assert [xxh64(b""), xxh64(b"abc")] == [0xEF46DB3751D8E999, 0x44BC2CF5AD770999]
    assert hashed(["abc"], buckets=MOST_BUCKETS) == [0x44BC2CF5AD770999]
    chance = np.random.default_rng(0)
    keys = [chance.bytes(size) for size in [*range(130), 1000]]
    for buckets in 1, 2, 1024, BUCKETS, MOST_BUCKETS:
        assert hashed(keys, buckets=buckets) == [id_of(key, buckets) for key in keys]


def test_a_value_has_one_id_however_it_is_stored():
    for kind in ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]:
        numbers = [int(np.iinfo(kind).min), 0, 100, int(np.iinfo(kind).max), None]
        assert hashed(numbers, kind) == list(map(id_of, numbers)), kind
    for kind in "float32", "float64":
        assert hashed([100.0, -0.0, -7.0, None], kind) == list(map(id_of, [100, 0, -7, None]))
    words = ["100", "é🐱", "", None]
    assert hashed(words) == hashed(words, "binary") == list(map(id_of, [100, *words[1:]]))
    assert hashed(pa.array(words).dictionary_encode()) == hashed(words)


@pytest.mark.parametrize(
    ("value", "kind", "message"),
    [
        (1.5, "float64", "1.5 is not a whole number"),
        (2.0**53, "float64", "too large for float64.*as integers"),
        (2.0**24, "float32", "too large for float32"),
        (float("inf"), "float64", "too large"),
    ],
)
def test_a_float_that_is_not_surely_one_whole_number_is_a_bad_row(value, kind, message):
    for values, column_type in (
        ([1, value], kind),
        ([[1], [2, value]], pa.list_(pa.type_for_alias(kind))),
    ):
        with pytest.raises(fl.DataError, match=f'row 1.*HashEncoder on column "x".*{message}'):
            hashed(values, column_type)


@pytest.mark.parametrize(
    "items", [["a", "", "é" * 40, None], [b"\xff\0", b"b", None], [-1, 2**40, None], [3.0, None]]
)
def test_lists_are_hashed_item_by_item(items, tmp_path):
    lists = random_lists(items)
    expected = ids_of(row and [int(v) if type(v) is float else v for v in row] for row in lists)
    pq.write_table(pa.table({"x": lists, "n": range(len(lists))}), tmp_path / "a.parquet", 70)
    encoder = fl.HashEncoder(BUCKETS, columns=["x"])
    rows = pickle.loads(pickle.dumps(encoder.transform(fl.read_parquet(tmp_path))))
    assert rows.schema["x"] == fl.Field("int64", (None,))
    assert dict(rows_of(fl.Loader(rows, 128, shuffle=True), "n", "x")) == dict(enumerate(expected))
    (batch,) = fl.Loader(rows, len(rows), collate={"x": fl.Jagged()})
    assert batch["x"].tolist() == [item for row in expected for item in row or []]
    assert plain(encoder.transform_batch({"x": lists})["x"]) == expected


@pytest.mark.parametrize("size", [2, 50])
def test_lists_of_one_size_stay_one_array(size):
    chain = fl.Chain(fl.HashEncoder(BUCKETS, columns="x"), fl.Concatenator(into="y", dtype="int64"))
    numbers = table_of([[5] * size, None], pa.list_(pa.int8(), size))
    assert values_of(chain.transform(numbers), "y") == [[id_of(5)] * size, [id_of(None)] * size]
    assert values_of(fl.OrdinalEncoder(["x"]).fit_transform(numbers), "x") == [
        [0] * size,
        [None] * size,
    ]


@pytest.mark.parametrize("shuffle", [False, "window", "global"])
def test_parquet_hashes_strings_as_it_decodes_them(shuffle, tmp_path):
    """The source does the step's work where it can, so try every way that it reaches a string."""
    chance, expected = np.random.default_rng(0), []
    for file, part in enumerate(["x", "y", "__HIVE_DEFAULT_PARTITION__"]):
        rows = [
            {
                "n": 300 * file + n,
                "word": [None, "", "a", f"é{n}"][n % 4] if file != 1 else None,
                "blob": chance.bytes(n % 5),
                "long": None if n % 7 == 0 else f"{n % 3}" * 5000,
            }
            for n in range(300)
        ]
        (tmp_path / f"part={part}").mkdir()
        path = tmp_path / f"part={part}/0.parquet"
        pq.write_table(pa.Table.from_pylist(rows), path, 280, use_dictionary=["word"])
        expected += [row | {"part": part if file < 2 else None} for row in rows]
    names = ["word", "blob", "long", "part"]
    known = {row[name] for row in expected for name in names}
    ids = {value: id_of(value) for value in known}
    wanted = {row["n"]: tuple(ids[row[name]] for name in names) for row in expected}
    files, encoder = fl.read_parquet(tmp_path), fl.HashEncoder(BUCKETS, columns=names)

    def check(dataset, count=4):
        loader = fl.Loader(dataset, 290, shuffle=shuffle)
        found = rows_of(loader, "n", *names[:count])
        assert len(found) == len(dataset)
        assert [row for row in found if row[1:] != wanted[row[0]][:count]] == []

    check(encoder.transform(files))
    check(encoder.transform(files).select("n", "word", "blob"), 2)
    check(encoder.transform(files.take(range(0, 900, 3))).cache())
    # Only one of these routes can leave the step to its source.
    memory = fl.from_arrow(pa.Table.from_pylist(expected))
    check(encoder.transform(fl.concat([files, memory, files])))
    # Another step needs the strings themselves.
    sized = files.map_batches(lambda b: {"size": [len(v) for v in b["blob"]]}, columns=["blob"])
    check(encoder.transform(sized))


def test_by_default_hashing_takes_text_and_ordinals_take_single_texts():
    columns = {"word": ["a"], "words": [["a", "b"]], "number": [7], "blob": [b"a"], "label": ["c"]}
    rows = fl.from_arrow(pa.table(columns))
    for encoder, changed in [
        (
            fl.HashEncoder(BUCKETS, exclude=["label"]),
            {"word": id_of("a"), "words": ids_of(["ab"])[0]},
        ),
        (fl.OrdinalEncoder(exclude=["label"]), {"word": 0}),
    ]:
        found = {name: plain(value) for name, value in encoder.fit_transform(rows)[0].items()}
        assert found == {name: values[0] for name, values in columns.items()} | changed


def test_a_stored_encoder_names_its_hash(tmp_path):
    path = tmp_path / "encoder.json"
    fl.HashEncoder(np.int32(97), columns=["x"]).save(path)
    assert json.loads(path.read_text())["steps"][0]["options"]["hash"] == "xxh64"
    for encoder in (
        fl.load_preprocessor(path),
        pickle.loads(pickle.dumps(fl.load_preprocessor(path))),
    ):
        assert encoder.transform_batch({"x": ["a"]})["x"].tolist() == [id_of("a", 97)]
    path.write_text(path.read_text().replace("xxh64", "later"))
    with pytest.raises(fl.DataError, match=r"hash.*xxh64"):
        fl.load_preprocessor(path)


@pytest.mark.parametrize("buckets", [0, -1, 2**63, 1.5, "9", None])
def test_buckets_are_checked(buckets):
    with pytest.raises(fl.FeedlineError, match="buckets"):
        fl.HashEncoder(buckets)


@pytest.mark.parametrize(
    "values",
    [
        [5, None, 2**63 + 1],
        [None, None],
        [np.int8(5), 2**40],
        pd.Series([5, None], dtype="Int64"),
        pd.Series(["a", None]),
        [[], ["a", None], None],
        [[], [1, 2], [3]],
        [[1, None], [2**64 - 1, -1]],
        [[1], [2**63 + 1, 5]],
        [["a"]],
        [[]],
        [("a", "b"), ("c",)],
        [np.array(["a", "b"], object), np.array([], object)],
        pa.array([["a"], [], None]),
    ],
)
def test_requests_get_the_ids_that_training_had(values):
    served = plain(fl.HashEncoder(BUCKETS, columns="x").transform_batch({"x": values})["x"])
    rows = values.to_pylist() if isinstance(values, pa.Array) else list(values)
    if any(isinstance(row, list | tuple | np.ndarray) for row in rows):
        assert served == ids_of(rows)
    else:
        assert served == [id_of(None if pd.isna(row) else row) for row in rows]


@pytest.mark.parametrize("items", [["b", "a", "é", "B", "a"], [10, -3, 2, 2**40]])
def test_ordinals_of_lists_agree_with_scikit_learn(items, tmp_path):
    lists = [*random_lists(items), [items[0] * 2], [items[1] * 2]]
    flat = np.array([item for row in lists for item in row or []], object).reshape(-1, 1)
    ids = iter(preprocessing.OrdinalEncoder(min_frequency=2).fit_transform(flat).ravel())
    expected = [row and [next(ids) for _ in row] for row in lists]
    encoder = fl.OrdinalEncoder(["x"], min_frequency=2)
    assert values_of(encoder.fit_transform(table_of(lists)), "x") == expected
    encoder.save(tmp_path / "encoder.json")
    served = fl.load_preprocessor(tmp_path / "encoder.json").transform_batch({"x": lists})
    assert plain(served["x"]) == expected


@pytest.mark.parametrize(("items", "size"), [([5, 6], -1), (["a", "b"], -1), ([5, 6], 2)])
def test_a_null_list_is_served_as_in_training_whatever_its_neighbours(items, size):
    kind = pa.list_(pa.array(items).type, size)
    rows = table_of([None, items], kind)
    for step in (
        fl.HashEncoder(BUCKETS, columns="x"),
        fl.OrdinalEncoder(["x"], encoded_missing_value=9),
    ):
        trained = values_of(step.fit_transform(rows), "x")
        assert (trained[0] is None) == (size == -1)
        for request in [None], [None, items], pa.array([None], kind), pa.array([None, items], kind):
            served = pickle.loads(pickle.dumps(step)).transform_batch({"x": request})
            assert plain(served["x"]) == trained[: len(request)]


@pytest.mark.parametrize("items", [[5, 6], ["a", "b"]])
def test_lists_whose_type_is_unknown_are_uneven_beside_a_null(items):
    encoder, lists = fl.HashEncoder(BUCKETS, columns="x"), [None, items]
    assert plain(encoder.transform_batch({"x": lists})["x"]) == ids_of(lists)
    assert encoder.transform_batch({"x": pa.array(lists)[:1]})["x"] == [None]
    rows = table_of(lists) if isinstance(items[0], str) else fl.from_arrays({"x": lists})
    assert values_of(encoder.transform(rows), "x") == ids_of(lists)


def test_lists_of_text_from_a_function_are_refused_with_advice():
    def shorten(row):
        return {"x": row["x"][:2]}

    rows = table_of([["a", "b", "c"], ["d"]])
    for columns in None, ["x"]:
        with pytest.raises(fl.FeedlineError, match="encode them first"):
            fl.HashEncoder(BUCKETS, columns=columns).transform(rows.map(shorten))
    ids = fl.HashEncoder(BUCKETS).transform(rows).map(shorten)
    assert values_of(ids, "x") == ids_of([["a", "b"], ["d"]])


def test_unknown_and_null_items():
    known, other = table_of([["a", "b"], ["c"]]), table_of([["c"], ["a", "z"], [None, "b"], []])
    rows = fl.OrdinalEncoder(["x"]).fit(known).transform(other)
    with pytest.raises(fl.DataError, match=r'row 1.*"z" is not one of.*unknown_value='):
        list(fl.Loader(rows, 4))
    with pytest.raises(fl.DataError, match=r"row 0.*has a null.*encoded_missing_value="):
        list(fl.Loader(rows.take([2]), 4))
    with pytest.warns(fl.FeedlineWarning, match="took its place"):
        (batch,) = fl.Loader(rows, 4, on_error="replace", max_errors=2)
    assert batch["valid"].tolist() == [True, False, False, True]
    assert plain(batch["x"])[::3] == [[2], []]
    encoder = fl.OrdinalEncoder(["x"], unknown_value=3, encoded_missing_value=4).fit(known)
    assert values_of(encoder.transform(other), "x") == [[2], [0, 3], [4, 1], []]


def test_encoders_in_a_chain_and_beside_workers():
    lists = random_lists(["a", "b", "c"], rows=40)
    chain = fl.Chain(fl.HashEncoder(BUCKETS), fl.OrdinalEncoder(["x"]))
    rows = chain.fit_transform(table_of(lists)).map_batches(dict, uneven=["x"])
    order = sorted("abc", key=id_of)
    found = [row for (row,) in rows_of(fl.Loader(rows, 16, workers=1), "x")]
    assert found == [row and list(map(order.index, row)) for row in lists]


def test_the_dlrm_example_learns_from_a_list_column(tmp_path, request):
    # On a busy machine, torch's threads spend far longer waiting for each other than working.
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    example = runpy.run_path(str(CHECKOUT / "examples/train_dlrm.py"))
    example["make_up_log"](tmp_path / "clicks", 3000)
    loader = example["make_loader"](tmp_path / "clicks", 128)
    # Guessing from the share of clicks alone has a loss of 0.61.
    assert example["train"](loader, 2)[-1] < 0.45

    example["make_up_log"](tmp_path / "few", 20)
    (batch,) = example["make_loader"](tmp_path / "few", 20)
    keyed = example["keyed_jagged"](batch)
    cells = [cell.tolist() for cell in keyed["values"].split(keyed["lengths"].tolist())]
    expected = [
        [
            [id_of(v, example["BUCKETS"]) for v in (cell if isinstance(cell, list) else [cell])]
            for cell in map(row.get, keyed["keys"])
        ]
        for row in pq.read_table(tmp_path / "few").to_pylist()
    ]
    assert sorted(cells[row::20] for row in range(20)) == sorted(expected)
