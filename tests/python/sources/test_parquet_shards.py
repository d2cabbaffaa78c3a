"""Parquet files whose schemas differ, against pyarrow's reading of the same files together."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support.tables import assert_same, plain, rows_of, values_of


def write(folder, *shards):
    paths = [folder / f"{index}.parquet" for index in range(len(shards))]
    for shard, path in zip(shards, paths, strict=True):
        if isinstance(shard, pd.DataFrame):
            shard.to_parquet(path)
        else:
            pq.write_table(pa.table(shard), path)
    return paths


FRAME = pd.DataFrame({"x": [1.0, 2.0, 3.0, 4.0], "k": list("abab")})
PICKED = FRAME.iloc[[3, 0, 1]]


@pytest.mark.parametrize(
    "frames",
    [
        (PICKED, FRAME),
        (PICKED, FRAME.set_axis(list("pqrs"))),
        (FRAME.set_axis(pd.MultiIndex.from_product([[1, 2], [7, 3]])), PICKED, FRAME),
        (FRAME, pd.DataFrame()),
    ],
)
def test_an_unnamed_index_in_only_some_files_is_left_out(frames, tmp_path):
    for order in itertools.permutations(frames):
        dataset = fl.read_parquet(write(tmp_path, *order))
        expected = pa.Table.from_pandas(pd.concat(order), preserve_index=False)
        assert assert_same(dataset, expected) == list(dataset.schema)


def test_an_index_that_all_files_have_is_a_column(tmp_path):
    dataset = fl.read_parquet(write(tmp_path, PICKED, PICKED))
    assert values_of(dataset, "__index_level_0__") == [3, 0, 1] * 2
    named = [frame.rename_axis("id") for frame in (PICKED, FRAME)]
    with pytest.warns(fl.FeedlineWarning, match='"id" was left out.*1.parquet.*reset_index'):
        assert list(fl.read_parquet(write(tmp_path, *named)).schema) == ["x", "k"]
    dataset = fl.read_parquet(write(tmp_path, *(frame.reset_index() for frame in named)))
    assert values_of(dataset, "id") == pd.concat(named).index.tolist()


def test_a_column_that_pandas_kept_as_a_range_index_is_explained(tmp_path):
    first, second = FRAME.assign(id=range(4)), FRAME.set_axis(pd.RangeIndex(4, 8, name="id"))
    paths = write(tmp_path, first, second)
    with pytest.raises(fl.DataError, match=r'1\.parquet.*no column "id".*reset_index'):
        fl.read_parquet(paths)
    with pytest.warns(fl.FeedlineWarning, match="null in its rows.*reset_index"):
        fl.read_parquet(paths, columns=["id", "x"])
    with pytest.raises(fl.DataError, match=r"in columns=$"):
        fl.read_parquet(write(tmp_path, first, second.to_dict("list")))
    dataset = fl.read_parquet(write(tmp_path, first, second.reset_index()))
    assert values_of(dataset, "id") == list(range(8))


PAIRS = pa.array([[1, 2], [3, 4]], pa.list_(pa.int32(), 2))
BOXES = pa.array([{"n": 1, "in": {"tag": "a", "ids": [1, 2]}}, None])
DIFFERING = {
    "a list and a fixed-size list": (pa.array([[5], [], None, [6, 7, 8]]), PAIRS),
    "a struct and nulls": (BOXES, pa.nulls(3)),
    "an inner struct and nulls": (BOXES, pa.array([{"n": 2, "in": None}]), pa.nulls(1)),
    "a list of structs and empty lists": (pa.array([[{"n": 1, "s": "a"}]]), pa.array([[], None])),
    "bytes and text": (pa.array([b"\xff", None]), pa.array(["é"])),
    "text and missing floats": (pa.array(["a"]), pa.nulls(2, pa.float64())),
    "text and missing bytes": (pa.array(["a"]), pa.nulls(2, pa.binary())),
    "integers and missing text": (pa.array([1, 2]), pa.nulls(2, pa.string())),
    "times and missing integers": (pa.array([1], pa.timestamp("us")), pa.nulls(1, pa.int64())),
    "lists of text and empty lists": (pa.array([["a"]]), pa.array([[]], pa.list_(pa.int64()))),
    "text and no rows": (pa.array(["a"]), pa.array([], pa.float64())),
    "a struct and no rows": (BOXES, pa.array([], pa.float64())),
}


@pytest.mark.parametrize("case", DIFFERING)
def test_types_that_differ_in_any_order(case, tmp_path):
    kind = DIFFERING[case][0].type
    for arrays in itertools.permutations(DIFFERING[case]):
        paths = write(tmp_path, *({"c": array} for array in arrays))
        together = [pq.read_table(path)["c"].to_pylist() for path in paths]
        expected = pa.table({"c": pa.array(itertools.chain(*together), kind)})
        for dataset in (fl.read_parquet(paths), fl.read_parquet(paths, columns=["c"])):
            assert assert_same(dataset, expected) == list(dataset.schema)
            assert_same(pickle.loads(pickle.dumps(dataset)), expected)


@pytest.mark.parametrize("shuffle", [False, "global", "window"])
@pytest.mark.filterwarnings("ignore:the shuffle window")
def test_a_loader_reads_around_an_all_null_struct(shuffle, tmp_path):
    blobs = [{"bytes": bytes([n]) * 5000, "size": n / 2} for n in range(6)]
    shards = {"n": [6, 7], "blob": [None] * 2}, {"n": range(6), "blob": blobs}, {"n": [8]}
    paths = write(tmp_path, *shards)
    with pytest.warns(fl.FeedlineWarning, match='2.parquet has no column "blob.'):
        dataset = fl.read_parquet(paths, columns=["n", "blob"])
    for names in (["n", "blob.bytes", "blob.size"], ["n", "blob.size"]):
        found = sorted(rows_of(fl.Loader(dataset.select(*names), 4, shuffle=shuffle), *names))
        fields = [name.removeprefix("blob.") for name in names[1:]]
        assert found == [(n, *(blobs[n][f] if n < 6 else None for f in fields)) for n in range(9)]


def test_hashes_that_only_some_files_store_as_uint64(tmp_path):
    hashes = [2**63 + 5, 1], [2**62 + 1, 7]
    paths = write(tmp_path, *(pd.DataFrame({"hash": values}) for values in hashes))
    assert [str(pq.read_schema(path).types[0]) for path in paths] == ["uint64", "int64"]
    expected = pq.read_table(paths)["hash"].to_pylist()
    assert fl.read_parquet(paths).column("hash").tolist() == expected
    assert fl.read_parquet(paths[::-1]).column("hash").tolist() == expected[2:] + expected[:2]
    paths = write(tmp_path, {"n": np.array([5], "uint64")}, {"n": [-1]})
    assert fl.read_parquet(paths).column("n").tolist() == [5, -1]
    paths = write(tmp_path, {"n": np.array([2**63], "uint64")}, {"n": [-1]})
    with pytest.raises(fl.DataError, match=r"1.parquet.*uint64 cannot hold"):
        fl.read_parquet(paths).column("n")


def test_a_missing_column_is_null_if_it_is_named_or_is_a_field(tmp_path):
    paths = write(tmp_path, {"n": [1], "note": ["a"]}, {"n": [2], "extra": [0.5]})
    with pytest.raises(ValueError, match=r'1.parquet: it has no column "note".*columns='):
        fl.read_parquet(paths)
    with pytest.warns(fl.FeedlineWarning, match="is null in its rows"):
        dataset = fl.read_parquet(paths, columns=["n", "note", "extra"])
    assert_same(dataset, pa.concat_tables(map(pq.read_table, paths), promote_options="default"))
    paths = write(tmp_path, {"s": [{"a": 1, "b": "x"}]}, {"s": [{"a": 2}]})
    with pytest.warns(fl.FeedlineWarning, match='1.parquet has no column "s.b"'):
        assert_same(fl.read_parquet(paths), pq.read_table(paths))


def test_what_later_files_add_is_left_out_with_a_warning(tmp_path):
    paths = write(tmp_path, {"n": [1], "deep": [[[1]]]}, {"n": [2], "deep": [1]})
    with pytest.warns(fl.FeedlineWarning, match='"deep" was left out, since it is nested in some'):
        assert list(fl.read_parquet(paths).schema) == ["n"]
    paths = write(tmp_path, PICKED, FRAME.assign(y=1))
    with pytest.warns(fl.FeedlineWarning, match='1.parquet has columns .* such as "y"'):
        fl.read_parquet(paths)


def test_shapes_that_contradict_each_other_are_refused(tmp_path):
    triples = pa.array([[1, 2, 3]], pa.list_(pa.int32(), 3))
    for other, words in [(triples, r"int32 \(3\)"), ([1], "int64"), (pa.array([["a"]]), "text")]:
        with pytest.raises(ValueError, match=rf'"c" is {words}.* but int32 \(2\)'):
            fl.read_parquet(write(tmp_path, {"c": PAIRS}, {"c": other}))


def tensors(stored, permutation):
    dtype = pa.from_numpy_dtype(stored.dtype)
    kind = pa.fixed_shape_tensor(dtype, stored.shape[1:], permutation=permutation)
    rows = stored.reshape(len(stored), -1).tolist()
    return pa.ExtensionArray.from_storage(kind, pa.array(rows, kind.storage_type))


@pytest.mark.parametrize("permutation", list(itertools.permutations(range(3))))
@pytest.mark.filterwarnings("ignore:.*such a permutation backwards")
def test_tensors_honour_their_permutation(permutation, tmp_path):
    for dtype, shape in [("uint8", (3, 2, 3, 4)), ("float32", (3, 5, 1, 20))]:
        stored = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
        array = tensors(stored, permutation)
        # This is Arrow's definition. pyarrow's own reading has wrong strides for a cycle of three.
        expected = stored.transpose(0, *np.add(permutation, 1))
        (path,) = write(tmp_path, {"t": array})
        for dataset in (fl.from_arrow(pa.table({"t": array})), fl.read_parquet(path)):
            copy = pickle.loads(pickle.dumps(dataset))
            for one in (dataset, copy, dataset.transform("t", fl.Cast(dtype))):
                np.testing.assert_array_equal(next(iter(fl.Loader(one, 3)))["t"], expected)


@pytest.mark.parametrize("axes", list(itertools.permutations([1, 2, 3])))
def test_a_transposed_numpy_array_comes_back_or_warns(axes, tmp_path):
    values = np.arange(48).reshape(2, 2, 3, 4).transpose(0, *axes)

    def table_of(values):
        return pa.table({"t": pa.FixedShapeTensorArray.from_numpy_ndarray(values)})

    for read in (fl.from_arrow, lambda table: fl.read_parquet(write(tmp_path, table))):
        table = table_of(values)
        if axes in [(2, 3, 1), (3, 1, 2)]:
            with pytest.warns(fl.FeedlineWarning, match='"t" is read as .*ascontiguousarray'):
                read(table)
            table = table_of(np.ascontiguousarray(values))
        np.testing.assert_array_equal(read(table).column("t"), values)


def test_each_file_has_its_own_permutation(tmp_path):
    values = np.arange(12).reshape(2, 2, 3)
    turned = tensors(values.transpose(0, 2, 1).astype("int16"), [1, 0])
    straight, flat = tensors(values, None), pa.array(values.reshape(2, -1).tolist())
    for arrays in ((turned, straight), (flat, straight)):
        dataset = fl.read_parquet(write(tmp_path, *({"t": array} for array in arrays)))
        assert plain(dataset.column("t")) == values.tolist() * 2
    with pytest.raises(ValueError, match=r'"t" is int64 \(\?\) here'):
        fl.read_parquet(write(tmp_path, {"t": turned}, {"t": flat}))


def test_tensors_keep_their_shape_beside_uneven_rows(tmp_path):
    values = np.arange(6).reshape(1, 3, 2)
    table = pa.table({"t": tensors(values, [1, 0])})
    uneven = fl.from_arrays({"t": [np.zeros((1, 1), int), np.zeros((2, 2), int)]})
    for dataset in (fl.from_arrow(table), fl.read_parquet(write(tmp_path, table))):
        assert fl.concat([dataset, uneven])[0]["t"].tolist() == values[0].T.tolist()
