"""Nested columns of Parquet and Arrow, compared with what pyarrow reads."""

import datetime
import json
import pickle
import random
import zlib

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support.tables import assert_same, plain, values_of

BOXES = [[[0.0, 1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0]], [], [[8.0, 9.0, 10.0, 11.0]], None]
CHATS = [[{"role": "user", "text": "é"}, {"role": "bot", "text": None}], [], [None], None]


@pytest.fixture(params=["parquet", "arrow"])
def read(request, tmp_path):
    def from_file(table):
        pq.write_table(table, path := tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet")
        return fl.read_parquet(path)

    return from_file if request.param == "parquet" else fl.from_arrow


def write(folder, *tables):
    for number, columns in enumerate(tables):
        pq.write_table(pa.table(columns), folder / f"{number}.parquet")
    return folder


def extended(values, storage, name, metadata):
    """A table with a column x of an extension type, which need not be installed."""
    notes = {"ARROW:extension:name": name, "ARROW:extension:metadata": metadata}
    return pa.table({"x": values}, pa.schema([pa.field("x", storage, metadata=notes)]))


# ---- Random schemas

LEAVES = {
    pa.bool_(): lambda rng: rng.random() < 0.5,
    pa.int8(): lambda rng: rng.randrange(-128, 128),
    pa.int32(): lambda rng: rng.randrange(-(2**31), 2**31),
    pa.uint64(): lambda rng: rng.randrange(2**64),
    pa.float32(): lambda rng: rng.randrange(-99, 99) / 4,
    pa.float64(): lambda rng: rng.random(),
    pa.string(): lambda rng: "wörd" * rng.randrange(3),
    pa.large_binary(): lambda rng: rng.randbytes(rng.randrange(4)),
}


def random_field(rng, name, depth):
    shape = rng.choice(["leaf", "list", "list", "large", "struct", "map"] if depth else ["leaf"])
    if shape == "leaf":
        kind = rng.choice(list(LEAVES))
    elif shape == "struct":
        kind = pa.struct(random_field(rng, name, depth - 1) for name in "abc"[: rng.randint(1, 3)])
    elif shape == "map":
        kind = pa.map_(rng.choice([pa.string(), pa.int32()]), random_field(rng, "value", depth - 1))
    else:
        kind = (pa.list_ if shape == "list" else pa.large_list)(
            random_field(rng, "item", depth - 1)
        )
    return pa.field(name, kind, nullable=rng.random() < 0.7)


def random_value(rng, field, lengths):
    kind = field.type
    if field.nullable and rng.random() < 0.12:
        return None
    if pa.types.is_struct(kind):
        return {each.name: random_value(rng, each, lengths) for each in kind}
    items = range(rng.choice(lengths))
    if pa.types.is_map(kind):
        sides = kind.key_field, kind.item_field
        return [tuple(random_value(rng, side, lengths) for side in sides) for _ in items]
    if kind in LEAVES:
        return LEAVES[kind](rng)
    return [random_value(rng, kind.value_field, lengths) for _ in items]


def random_table(rng, rows):
    schema = pa.schema(random_field(rng, name, rng.randint(2, 5)) for name in "xyz")
    lengths = rng.choice([[0, 1, 2, 3], [2], [0, 2, 2, 2]])
    return pa.table([[random_value(rng, f, lengths) for _ in range(rows)] for f in schema], schema)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_schema_equals_pyarrow(seed, tmp_path):
    rng = random.Random(seed)
    table = random_table(rng, 30)
    pq.write_table(
        table,
        path := tmp_path / "a.parquet",
        row_group_size=rng.choice([7, 30]),
        data_page_size=rng.choice([1, 1000]),
        write_batch_size=3,
        data_page_version=rng.choice(["1.0", "2.0"]),
        compression=rng.choice(["none", "snappy", "zstd"]),
        use_dictionary=rng.random() < 0.5,
        use_compliant_nested_type=rng.random() < 0.5,
        store_schema=rng.random() < 0.5,
    )
    stored, sliced = fl.read_parquet(path), fl.from_arrow(pa.concat_tables([table[:9], table[9:]]))
    assert stored.schema == sliced.schema
    for dataset in stored, sliced:
        assert assert_same(pickle.loads(pickle.dumps(dataset)), table) == list(dataset.schema)
    order = rng.sample(range(30), 30)
    assert_same(stored.take(order), table.take(order))


# ---- Arrays


def test_boxes_are_arrays_even_if_there_are_none(read):
    dataset = read(pa.table({"boxes": pa.array(BOXES, pa.list_(pa.list_(pa.float32())))}))
    assert dataset.schema == {"boxes": ("float32", (None, None))}
    rows = dataset.column("boxes")
    assert [row.shape for row in rows[:3]] == [(2, 4), (0, 4), (1, 4)]
    assert rows[3] is None
    (batch,) = fl.Loader(dataset, 4, collate={"boxes": fl.Padded(axes=0, mask="real")})
    assert batch["boxes"].shape == (4, 2, 4)
    assert batch["boxes"][batch["real"]].tolist() == BOXES[0] + BOXES[2]
    (batch,) = fl.Loader(dataset, 4, collate={"boxes": fl.Jagged()})
    assert batch["boxes"].tolist() == BOXES[0] + BOXES[2]
    assert batch["boxes.offsets"].tolist() == [0, 2, 2, 3, 3]


def test_a_row_group_without_any_box_is_joined_with_the_others(tmp_path):
    pq.write_table(pa.table({"boxes": BOXES}), path := tmp_path / "a.parquet", row_group_size=1)
    for collator, shape in (fl.Jagged(), (3, 4)), (fl.Padded(), (4, 2, 4)):
        (batch,) = fl.Loader(fl.read_parquet(path), 4, collate={"boxes": collator})
        assert batch["boxes"].shape == shape


def test_a_row_that_is_not_rectangular_is_lists(read):
    rows = [[[1, 2], [3, 4]], [[5], [6, 7]], [[8], None], [[None]]]
    dataset = read(pa.table({"x": rows}))
    (batch,) = fl.Loader(dataset, 4)
    assert isinstance(batch["x"][0], np.ndarray)
    assert batch["x"][1:] == rows[1:]
    floats = dataset.transform("x", fl.Cast("float32"))
    assert values_of(floats, "x") == rows
    assert np.isnan(floats[3]["x"]).all()


def test_a_step_names_a_row_that_is_not_one_array(read):
    line = [[1, 2, 3]] * 2
    kind = pa.list_(pa.list_(pa.list_(pa.uint8(), 3)))
    dataset = read(pa.table({"x": pa.array([[line, line], [line, line[:1]]], kind)}))
    with pytest.raises(fl.DataError, match=r"row 1.*differ in length.*with map.*with filter"):
        dataset.transform("x", fl.Resize((4, 4))).column("x")
    arrays = dataset.filter(lambda row: isinstance(row["x"], np.ndarray))
    assert arrays.transform("x", fl.Resize((4, 4))).column("x").size == 4 * 4 * 3


def test_fixed_sizes_inside_lists_are_kept(read):
    pairs = pa.list_(pa.int32(), 2)
    table = pa.table(
        {
            "points": pa.array([[[1, 2], [3, None]], []], pa.list_(pairs)),
            "grid": pa.array([[[1, 2]], [[3, 4]]], pa.list_(pairs, 1)),
        }
    )
    dataset = read(table)
    assert dataset.schema == {"points": ("int32", (None, 2)), "grid": ("int32", (1, 2))}
    assert_same(dataset, table)


def test_list_views_and_categories_inside_lists():
    words = pa.array(["a", None, "b", "a"]).dictionary_encode()
    views = pa.ListViewArray.from_arrays([2, 0, 1], [2, 3, 0], words)
    table = pa.table({"flat": views, "deep": pa.ListArray.from_arrays([0, 2, 2, 3], views)})
    assert_same(fl.from_arrow(table[1:]), table[1:])


# ---- Tensors of varying shape

TENSORS = [np.arange(6, dtype="i2").reshape(2, 3), np.ones((0, 3), "i2"), np.eye(3, dtype="i2")]
TENSOR = pa.struct({"data": pa.list_(pa.int16()), "shape": pa.list_(pa.int32(), 2)})


def as_structs(tensors):
    return [{"data": tensor.ravel(), "shape": tensor.shape} for tensor in tensors]


@pytest.mark.parametrize("permutation", [[0, 1], [1, 0]])
def test_arrows_tensors_of_varying_shape(read, permutation):
    metadata = json.dumps({"permutation": permutation, "uniform_shape": [None, 3]})
    rows = [*as_structs(TENSORS), {"data": [1, None, 3], "shape": [1, 3]}]
    dataset = read(extended(rows, TENSOR, "arrow.variable_shape_tensor", metadata))
    assert dataset.schema["x"].shape == ((None, 3) if permutation == [0, 1] else (3, None))
    expected = [*TENSORS, np.array([[1, None, 3]])]
    assert values_of(dataset, "x") == [each.transpose(permutation).tolist() for each in expected]
    assert values_of(dataset, "x.shape") == [list(each.shape) for each in expected]


def test_rays_tensors_of_varying_shape(read, tmp_path):
    from ray.data.extensions import ArrowTensorArray

    images = [np.arange(n * 6, dtype="u1").reshape(n, 2, 3) for n in (1, 4, 2)]
    column = ArrowTensorArray.from_numpy(images)
    dataset = read(pa.table({"x": pa.concat_arrays([column, pa.nulls(1, column.type)])}))
    assert dataset.schema["x"] == ("uint8", (None, None, None))
    assert values_of(dataset, "x") == [*plain(images), None]

    # Ray writes a fixed shape to a file whose tensors happen to agree.
    (folder := tmp_path / "shards").mkdir()
    write(folder, {"x": column}, {"x": ArrowTensorArray.from_numpy(np.stack([images[1]] * 2))})
    with pytest.warns(fl.FeedlineWarning, match='no column "x.(data|shape)"'):
        assert values_of(fl.read_parquet(folder), "x") == plain([*images, images[1], images[1]])


def test_a_tensor_whose_shape_is_wrong_is_a_bad_row(read):
    storage = pa.struct({"data": pa.list_(pa.int16()), "shape": pa.list_(pa.int64())})
    rows = [*as_structs(TENSORS), {"data": [1, 2, 3], "shape": [2, 2]}]
    pickled = pickle.dumps(2)
    dataset = read(extended(rows, storage, "ray.data.arrow_variable_shaped_tensor", pickled))
    assert values_of(dataset.limit(3), "x") == plain(TENSORS)
    with pytest.raises(fl.DataError, match=r'row 3.*"x": .*does not fit its 3 numbers'):
        dataset[3]


# ---- Other writers


def test_what_polars_and_duckdb_write(tmp_path):
    table = pa.table({"boxes": BOXES, "chat": CHATS, "words": [[["a"], []], [None], [], None]})
    frame = pl.from_arrow(table).with_columns(
        grid=pl.Series(np.arange(24).reshape(4, 2, 3)), tags=pl.col("words").list.first()
    )
    frame.write_parquet(tmp_path / "polars.parquet")
    query = "select *, map {'a': [1, null], 'b': []} as m, [{'m': map {1: 'x'}}] as ms from rows"
    connection = duckdb.connect().register("rows", table)
    connection.sql(query).write_parquet(str(tmp_path / "duckdb.parquet"))
    for name, in_memory in ("polars", frame), ("duckdb", connection.sql(query)):
        expected = pq.read_table(tmp_path / f"{name}.parquet")
        for dataset in fl.read_parquet(tmp_path / f"{name}.parquet"), fl.from_arrow(in_memory):
            assert assert_same(dataset, expected) == list(dataset.schema)
    assert fl.read_parquet(tmp_path / "polars.parquet").schema["grid"] == ("int64", (2, 3))


def test_what_datasets_writes(tmp_path):
    import datasets

    shapes = {"a2": (2, 3), "a3": (None, 2, 2), "a4": (1, 2, 1, 2), "a5": (2, 1, 1, 2, 1)}
    features = {n: getattr(datasets, f"Array{len(s)}D")(s, "float32") for n, s in shapes.items()}
    features["holes"] = datasets.Array2D((1, 2), "int8")
    features["objects"] = datasets.List({"box": datasets.List(datasets.Value("int32"), length=2)})
    rng = np.random.default_rng(0)
    columns = {
        name: [rng.random([rows if n is None else n for n in shape], "f") for rows in (1, 3, 2)]
        for name, shape in shapes.items()
    }
    columns |= {"holes": [[[1, 2]], None, [[3, 4]]], "objects": [[{"box": [1, 2]}], [], None]}
    source = datasets.Dataset.from_dict(columns, datasets.Features(features))
    source.to_parquet(tmp_path / "a.parquet")
    for dataset in fl.read_parquet(tmp_path), fl.from_arrow(source.data.table):
        assert {name: dataset.schema[name].shape for name in shapes} == shapes
        assert dataset.schema["objects.box"] == ("int32", (None, 2))
        (batch,) = fl.Loader(dataset, 3)
        assert batch["a2"].shape == (3, 2, 3)
        assert {name: plain(batch[name]) for name in columns} == plain(columns)


# ---- Choosing columns, and files that differ


def test_a_list_of_structs_is_a_column_and_so_is_each_field(tmp_path):
    write(tmp_path, {"chat": CHATS, "n": range(4)})

    def names(*columns):
        return list(fl.read_parquet(tmp_path, columns=columns).schema)

    assert names("chat") == ["chat", "chat.role", "chat.text"]
    assert names("chat.text", "n") == ["chat.text", "n"]
    assert names("chat", "chat.role") == ["chat", "chat.text", "chat.role"]
    assert fl.read_parquet(tmp_path).select("chat")[0] == {"chat": CHATS[0]}


@pytest.mark.filterwarnings("ignore:.*has no column")
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("first", "second", "field"),
    [
        ([[[1, 2]]], [[[0.5]]], ("float64", (None, None))),
        ([[[1, 2]]], [[], None], ("int64", (None, None))),
        ([[[1, 2]]], [[[]], [[None]]], ("int64", (None, None))),
        ([[[1, 2]]], [None], ("int64", (None, None))),
        ([[[1, 2]]], [[[[3]]]], ("nested", ())),
        ([[[1, 2]]], [["a"]], ("nested", ())),
        ([[{"a": 1}]], [[{"a": 2, "b": [{"c": "x"}]}]], ("nested", ())),
        ([[{"a": [1]}]], [[]], ("nested", ())),
    ],
)
def test_files_may_differ(tmp_path, first, second, field, step):
    first, second = (first, second)[::step]
    write(tmp_path, {"x": first}, {"x": second})
    dataset = pickle.loads(pickle.dumps(fl.read_parquet(tmp_path, columns=["x"])))
    assert dataset.schema["x"] == field
    assert values_of(dataset, "x") == first + second


def test_times_inside_come_in_the_finest_unit(tmp_path):
    def columns(unit):
        at, moment = pa.timestamp(unit), datetime.datetime(1970, 1, 1, 0, 0, 2)
        return {
            "events": pa.array([[{"at": moment}]], pa.list_(pa.struct({"at": at}))),
            "ragged": pa.array([[[moment], []]], pa.list_(pa.list_(at))),
        }

    files = fl.read_parquet(write(tmp_path, columns("ms"), columns("us")))
    assert values_of(files, "events") == [[{"at": 2_000_000}]] * 2
    with pytest.warns(fl.FeedlineWarning, match='"events" was left out'):
        joined = fl.concat([fl.from_arrow(pa.table(columns(unit))) for unit in ("ms", "us")])
    for dataset in files, joined:
        assert values_of(dataset, "events.at") == [[2_000_000]] * 2
        assert values_of(dataset, "ragged") == [[[2_000_000], []]] * 2


# ---- Limits


def test_a_row_over_the_limit_is_bad(read, monkeypatch):
    table = pa.table({"x": [[["a"]], [["b" * 100] * 100]]})
    monkeypatch.setenv("FEEDLINE_MAX_ROW_BYTES", "5000")
    with pytest.raises(fl.DataError, match=r'row 1.*"x".*FEEDLINE_MAX_ROW_BYTES'):
        read(table).column("x")
    monkeypatch.delenv("FEEDLINE_MAX_ROW_BYTES")
    assert_same(read(table), table)


def test_nesting_over_the_limit_is_left_out_of_a_table(monkeypatch):
    table = pa.table({"n": [1], "x": [[[[[[[[[[1]]]]]]]]]]})
    monkeypatch.setenv("FEEDLINE_MAX_NESTING", "8")
    with pytest.warns(fl.FeedlineWarning, match='"x" was left out.*FEEDLINE_MAX_NESTING'):
        assert list(fl.from_arrow(table).schema) == ["n"]
    monkeypatch.delenv("FEEDLINE_MAX_NESTING")
    assert_same(fl.from_arrow(table), table)


# ---- Release 0.1.0, which left nested columns out

OLD = pa.table({"id": range(200), "boxes": BOXES * 50, "chat": CHATS * 50})
OLD_STATE = {"version": 1, "rows": 200, "seed": "3", "epoch": 0, "position": 40}


def finish(dataset, state):
    """The CRC-32 of the ids that are left, to compare with what that release gave."""
    loader = fl.Loader(dataset, 8, shuffle=True, seed=3, columns=["id"])
    loader.load_state_dict(state)
    return zlib.crc32(np.concatenate([ids for (ids,) in loader]).astype("<i8"))


def test_lists_of_lists_of_other_dtypes_can_still_be_joined():
    rows = [[[1, 2]], [[3], []]]
    tables = [
        pa.table({"x": pa.array(rows, pa.list_(pa.list_(kind)))})
        for kind in (pa.int32(), pa.float32())
    ]
    joined = pickle.loads(pickle.dumps(fl.concat([fl.from_arrow(table) for table in tables])))
    assert joined.schema["x"] == ("float64", (None, None))
    assert values_of(joined, "x") == rows * 2


def lists_of(item, depth=2):
    return pa.list_(lists_of(item, depth - 1)) if depth else item


def events(unit):
    return pa.array([[("start", 1000)]], pa.map_(pa.string(), pa.timestamp(unit)))


def grid(side):
    name = "datasets.features.features.Array2DExtensionType"
    return extended(
        [[[1] * side] * side], lists_of(pa.int32()), name, f'[[{side}, {side}], "int32"]'
    )


UNLIKE = {
    "depth": ([[[1]]], [[[[1]]]]),
    "text": ([[[1]]], [[["a"]]]),
    "only empty lists": ([[[1]]], [[]]),
    "only nulls": ([[[1]]], [None]),
    "kind of time": tuple(
        pa.array([[[1]]], lists_of(kind)) for kind in (pa.timestamp("ms"), pa.duration("ms"))
    ),
    "inner units": (events("ms"), events("us")),
}


@pytest.mark.parametrize("join", [fl.concat, lambda parts: fl.mix(parts, [1, 1], stop="longest")])
@pytest.mark.parametrize("case", UNLIKE)
def test_a_nested_column_that_cannot_be_joined_is_left_out(read, join, case):
    parts = [read(pa.table({"id": [n], "x": rows})) for n, rows in enumerate(UNLIKE[case])]
    with pytest.warns(fl.FeedlineWarning, match='"x" was left out') as caught:
        joined = join([pickle.loads(pickle.dumps(part)) for part in parts])
    assert caught[0].filename == __file__
    assert "x" not in joined.schema
    assert sorted(values_of(joined, "id")) == [0, 1]


def test_arrays_of_other_fixed_shapes_are_left_out(read):
    with pytest.warns(fl.FeedlineWarning, match='"x" was left out'):
        joined = fl.concat([read(grid(side).append_column("id", [[side]])) for side in (2, 3)])
    assert list(joined.schema) == ["id"]


def test_inner_times_in_one_unit_are_joined(tmp_path):
    files = fl.read_parquet(write(tmp_path, {"x": events("ms")}, {"x": events("us")}))
    joined = fl.concat([files, fl.from_arrow(pa.table({"x": events("us")}))])
    assert [dict(row["x"])["start"] for row in joined] == [1_000_000, 1000, 1000]


@pytest.mark.parametrize("verb", ["map", "map_batches"])
def test_a_function_may_pass_on_lists_whose_samples_agree(read, verb):
    rows = [[[1, 2]]] * 197 + [[[1], [2, 3]], None, [[4], [5]]]
    dataset = getattr(read(pa.table({"x": rows})), verb)(lambda given: given)
    assert dataset.schema["x"] == ("int64", (None, None))
    assert values_of(dataset, "x") == rows


def test_a_function_may_flatten_lists_of_which_some_are_empty(read):
    dataset = read(pa.table({"x": [[[1, 2], [3, 4]], [], [[5, 6]]]}))
    flat = dataset.map(lambda row: {"x": [int(n) for inner in row["x"] for n in inner]})
    assert values_of(flat, "x") == [[1, 2, 3, 4], [], [5, 6]]


def test_ragged_times_keep_their_unit_through_a_function(read):
    coarse, fine = (
        read(pa.table({"x": pa.array([[[1]], [[2], []]], lists_of(pa.timestamp(unit)))}))
        for unit in ("ms", "us")
    )
    joined = fl.concat([coarse.map(lambda row: row), fine])
    assert values_of(joined, "x") == [[[1000]], [[2000], []], [[1]], [[2], []]]


def test_a_nested_column_gives_way_to_its_namesake(read):
    table = pa.table({"x": [[{"id": 1}, {"id": 2}]]})
    assert plain(read(table).rename({"x.id": "x"})[0]) == {"x": [1, 2]}
    flattened = fl.from_arrow(table.append_column("x.id", [[[3]]]))
    assert plain(flattened[0]) == {"x": [{"id": 1}, {"id": 2}], "x.id": [3]}
    sourced = read(table.append_column("source", [[[["a"]]]]))
    assert sorted(values_of(fl.mix([sourced] * 2, [1, 1], stop="longest"), "source")) == [0, 1]


def test_a_preprocessor_does_not_take_nested_columns_unasked():
    pairs = pa.array([[{"a": 1.0}, {"a": 2.0}]], pa.list_(pa.struct({"a": pa.float64()}), 2))
    dataset = fl.from_arrow(pa.table({"n": [5.0], "x": pairs}))
    assert fl.Concatenator(into="all").transform(dataset)[0]["all"].tolist() == [5.0]


def test_an_old_state_of_a_table_finishes_its_epoch():
    state = OLD_STATE | {"data": "2fe5a46a9fcf26e4", "shuffle": "global", "window": 0, "worlds": []}
    assert finish(fl.from_arrow(OLD), state) == 3254809106


def test_an_old_state_of_a_file_finishes_its_epoch(tmp_path):
    pq.write_table(OLD, tmp_path / "a.parquet", row_group_size=2, compression="zstd")
    dataset = fl.read_parquet(tmp_path)
    # The hash of the data depends on the version of pyarrow, so it is not recorded.
    data = fl.Loader(fl.read_parquet(tmp_path, columns=["id"]), 8).state_dict()["data"]
    state = OLD_STATE | {"data": data, "shuffle": "window", "window": 128, "worlds": [[1, 40]]}
    assert finish(dataset, state) == 1451897864
