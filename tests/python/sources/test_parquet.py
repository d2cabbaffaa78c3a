"""Parquet's values, against pyarrow, and files as their writers make them."""

import datetime
import io
import json
import pickle
import re
import shutil
from decimal import Decimal

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline as fl
from support.tables import assert_same, rows_of, values_of


def test_the_parquet_projects_files_equal_pyarrow(real_data):
    files = sorted(real_data.glob("parquet-testing/*.parquet"))
    assert len(files) > 40
    for file in files:
        dataset = fl.read_parquet(file)
        if file.stem == "incorrect_map_schema":  # pyarrow refuses its optional keys
            assert dataset[0] == {"my_map": [("parent", "another"), ("name", "report")]}
            continue
        table = pq.read_table(file, coerce_int96_timestamp_unit="us")
        if file.stem == "int96_from_spark":  # pyarrow overflows in the year 290000
            assert values_of(dataset, "a")[-1] == 9089380393200000000
            dataset, table = dataset.limit(5), table[:5]
        assert assert_same(dataset, table) == list(dataset.schema), file.name


def varied_table(rows, seed):
    random = np.random.default_rng(seed)

    def some_null(values):
        return [None if random.random() < 0.2 else value for value in values]

    def lists(make):
        return some_null([some_null(make(random.integers(5))) for _ in range(rows)])

    def words(count):
        return [f"wörd {n}" * (n % 4) for n in random.integers(500, size=count)]

    numbers = random.integers(-(2**63), 2**63, rows, dtype=np.int64)
    return pa.table(
        {str(np.dtype(kind)): numbers.astype(kind) for kind in "bBhHiIlL"}
        | {
            "flag": some_null((numbers > 0).tolist()),
            "half": random.normal(size=rows).astype("e"),
            "single": pa.array(some_null(random.normal(size=rows)), pa.float32()),
            "double": random.normal(size=rows),
            "sparse": some_null(range(rows)),
            "text": some_null(words(rows)),
            "blob": [random.bytes(n) for n in random.integers(40, size=rows)],
            "digest": pa.array(some_null([random.bytes(5) for _ in range(rows)]), pa.binary(5)),
            "price": [Decimal(int(n)) / 100 for n in random.integers(-(10**9), 10**9, rows)],
            "serial": pa.array([Decimal(int(n) >> 12) for n in numbers], pa.decimal128(38, 0)),
            "day": [datetime.date(2020, 1, 1 + n % 28) for n in range(rows)],
            "moment": pa.array(numbers >> 12, pa.timestamp("us", "UTC")),
            "tokens": pa.array(lists(lambda n: range(n)), pa.list_(pa.int32())),
            "scores": pa.array(lists(lambda n: random.normal(size=n)), pa.large_list(pa.float64())),
            "tags": pa.array(lists(words), pa.list_(pa.string())),
            "box": some_null([{"x": n, "in": {"y": str(n)}} for n in range(rows)]),
        }
    )


UNUSUAL_ENCODINGS = {
    "use_dictionary": False,
    "column_encoding": dict.fromkeys(["int8", "uint32", "int64", "sparse"], "DELTA_BINARY_PACKED")
    | dict.fromkeys(["half", "single", "double", "int32", "price"], "BYTE_STREAM_SPLIT")
    | {"text": "DELTA_BYTE_ARRAY", "digest": "DELTA_BYTE_ARRAY", "flag": "RLE"}
    | {"blob": "DELTA_LENGTH_BYTE_ARRAY"},
}


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    ("compression", "options"),
    [
        ("none", {"use_dictionary": False}),
        ("snappy", {}),
        ("zstd", UNUSUAL_ENCODINGS),
        ("gzip", {"dictionary_pagesize_limit": 200, "write_page_checksum": True}),
        ("lz4", {"store_decimal_as_integer": True}),
        ("brotli", {"store_schema": False}),
    ],
)
def test_every_type_in_every_encoding_equals_pyarrow(version, compression, options, tmp_path):
    file = tmp_path / "table.parquet"
    layout = {"row_group_size": 450, "data_page_size": 500, "write_batch_size": 70}
    table = varied_table(1000, len(compression))
    pq.write_table(
        table, file, compression=compression, data_page_version=version, **layout | options
    )
    dataset = pickle.loads(pickle.dumps(fl.read_parquet(file)))
    assert assert_same(dataset, table) == list(dataset.schema)
    assert dataset.schema["tags"] == fl.Field("text", (None,))
    assert dataset.schema["uint16"].dtype == "uint16"


def test_nulls_are_none_or_nan_but_never_a_made_up_integer(tmp_path):
    table = pa.table({"n": [1, None, 3], "ids": [[1], [2, None], None], "x": [None, 1.5, 2.0]})
    pq.write_table(table, tmp_path / "a.parquet")
    dataset = fl.read_parquet(tmp_path)
    assert dataset[1]["n"] is None
    assert np.isnan(dataset[0]["x"])
    for name in ("n", "ids"):
        with pytest.raises(ValueError, match=rf'a.parquet, at its row 1 .*"{name}" has a null'):
            list(fl.Loader(dataset.select(name), 3))
    floats = dataset.transform("n", fl.Cast("float32")).transform("ids", fl.Cast("float32"))
    assert rows_of(fl.Loader(floats, 3), "n", "ids") == [(1, [1]), (None, [2, None]), (3, None)]
    filled = dataset.select("n").map(lambda row: {"n": 0 if row["n"] is None else int(row["n"])})
    assert rows_of(fl.Loader(filled, 3), "n") == [(1,), (0,), (3,)]
    (batch,) = fl.Loader(dataset.take(~dataset.column("n").mask).select("n"), 3)
    assert batch["n"].tolist() == [1, 3]
    with pytest.warns(fl.FeedlineWarning, match="has a null"):
        (batch,) = fl.Loader(dataset.select("n"), 3, on_error="replace", max_errors=1)
    assert batch["valid"].tolist() == [True, False, True]


def test_only_the_wanted_columns_are_read(tmp_path):
    blobs = [np.random.default_rng(n).bytes(5000) for n in range(200)]
    names = [["owl", "cat", "Émeu"][n % 3] for n in range(200)]
    pq.write_table(pa.table({"image": blobs, "label": names}), tmp_path / "a.parquet")
    dataset = fl.read_parquet(tmp_path)
    with (tmp_path / "a.parquet").open("r+b") as file:
        file.write(b"\xff" * 500_000)
    encoder = fl.LabelEncoder("label")
    encoded = encoder.fit_transform(dataset)
    assert encoded.classes == encoder.classes == ["cat", "owl", "Émeu"]
    loader = fl.Loader(encoded, 200, columns=["label"])
    assert next(iter(loader))[0].tolist() == [[1, 0, 2][n % 3] for n in range(200)]
    assert 0 < loader.stats().as_dict()["bytes_read"] < 1000
    with pytest.raises(ValueError, match=r'row 2.*"Émeu" is not one of its classes'):
        fl.LabelEncoder("label", classes=["owl", "cat"]).transform(dataset).column("label")
    numbers = fl.from_sequence([10, 9, -1, 9], columns=["n"])
    assert fl.LabelEncoder("n").fit_transform(numbers).column("n").tolist() == [2, 1, 0, 1]


def test_a_shared_block_counts_for_the_first_batch_even_if_the_second_is_made_sooner(tmp_path):
    slow, quick = io.BytesIO(), io.BytesIO()
    Image.new("RGB", (3000, 2000)).save(slow, "PNG")
    Image.new("RGB", (1, 1)).save(quick, "PNG")
    pq.write_table(pa.table({"image": [slow.getvalue(), quick.getvalue()]}), tmp_path / "a.parquet")
    dataset = fl.read_parquet(tmp_path).transform("image", fl.Resize((8, 8)))
    with fl.Loader(dataset, 1, threads=2, prefetch=2) as loader:
        first, both = (loader.stats().as_dict()["bytes_read"] for _ in loader)
    assert 0 < first == both


def test_a_sparks_folder_has_partitions_and_leftovers(tmp_path):
    for folder, n in [
        ("year=2023/city=S%C3%A3o Paulo", 1),
        ("year=2024/city=007", 2),
        ("year=2024/city=__HIVE_DEFAULT_PARTITION__", 3),
        ("_temporary/0", 4),
    ]:
        (tmp_path / folder).mkdir(parents=True)
        file = tmp_path / folder / "part-00000-c000.snappy.parquet"
        pq.write_table(pa.table({"n": [n]}), file, flavor="spark", store_schema=False)
        (file.parent / f".{file.name}.crc").write_bytes(b"crc")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "README.md").write_text("a table")
    expected = [(1, 2023, "São Paulo"), (2, 2024, "007"), (3, 2024, None)]
    for paths in (tmp_path, tmp_path / "year=*/*/*", sorted(tmp_path.glob("y*/*/part*"))):
        assert rows_of(fl.Loader(fl.read_parquet(paths), 2), "n", "year", "city") == expected
    assert list(fl.read_parquet(tmp_path, columns=["city", "n"]).schema) == ["city", "n"]


def test_files_whose_types_drift_are_read_together(tmp_path):
    for index, columns in enumerate(
        [
            {"note": pa.nulls(1), "n": pa.array([1], pa.int32())},
            {"n": [2.5], "note": ["hi"]},
            {"note": pa.array([], pa.string()), "n": pa.array([], pa.int64())},
        ]
    ):
        pq.write_table(pa.table(columns), tmp_path / f"{index}.parquet")
    assert rows_of(fl.Loader(fl.read_parquet(tmp_path), 9), "note", "n") == [(None, 1), ("hi", 2.5)]
    for columns, words in [
        ({"note": [1], "n": [1]}, '"note" is int64 here but text'),
        ({"n": [1]}, 'no column "note"'),
    ]:
        pq.write_table(pa.table(columns), tmp_path / "3.parquet")
        with pytest.raises(ValueError, match=f"3.parquet: .*{words}"):
            fl.read_parquet(tmp_path)


def test_polars_and_duckdb(tmp_path):
    table = varied_table(300, 0).drop_columns(["half", "digest"])
    polars.from_arrow(table).write_parquet(tmp_path / "polars.parquet")
    for version in ("V1", "V2"):
        duckdb.sql(
            f"copy (from \"table\") to '{tmp_path}/{version}.parquet' (parquet_version {version})"
        )
    for file in tmp_path.iterdir():
        assert len(assert_same(fl.read_parquet(file), table)) == 23
    polars.DataFrame({"v": np.eye(3, dtype="f")}).write_parquet(tmp_path / "array.parquet")
    assert (fl.read_parquet(tmp_path / "array.parquet").column("v") == np.eye(3)).all()


def test_hugging_faces_images_and_classes(folder, tmp_path):
    images = fl.read_images(folder)
    features = {
        "image": {"_type": "Image"},
        "label": {"names": images.classes, "_type": "ClassLabel"},
    }
    structs = [{"bytes": row["image"], "path": row["path"]} for row in images]
    table = pa.table({"image": structs, "label": images.column("label")})
    notes = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(notes), tmp_path / "train.parquet")
    dataset = fl.read_parquet(tmp_path, columns=["image", "label"])
    assert list(dataset.schema) == ["image.bytes", "image.path", "label"]
    assert dataset.classes == images.classes
    ours, theirs = (d.transform("image", fl.RandomResizedCrop(16)) for d in (dataset, images))
    assert list(ours.schema) == ["image", "image.path", "label"]
    for a, b in zip(*(fl.Loader(d, 8, shuffle=True) for d in (ours, theirs)), strict=True):
        assert (a["image"] == b["image"]).all()


@pytest.mark.parametrize("bytes_type", [pa.binary(), pa.null()])
def test_an_image_with_only_a_path_points_to_download(bytes_type, folder, tmp_path):
    images = fl.read_images(folder).limit(4)
    kind = pa.struct({"bytes": bytes_type, "path": pa.string()})
    table = pa.table({"image": pa.array([{"path": path} for path in images.column("path")], kind)})
    pq.write_table(table, tmp_path / "a.parquet")
    advice = 'transform("image.path", Download(), into="image.bytes")'
    (expected,) = fl.Loader(images.transform("image", fl.CenterCrop(8)), 4)
    for dataset in (fl.read_parquet(tmp_path), fl.from_arrow(table)):
        with pytest.raises(fl.DataError, match=re.escape(advice)):
            dataset.transform("image", fl.CenterCrop(8))[0]
        fetched = dataset.transform("image.path", fl.Download(), into="image.bytes")
        (batch,) = fl.Loader(fetched.transform("image", fl.CenterCrop(8)), 4)
        assert (batch["image"] == expected["image"]).all()


class Trap:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


def test_tensors_have_their_shapes_and_pickles_are_never_run(tmp_path):
    from ray.data.extensions import ArrowTensorArray

    tensors = np.arange(4 * 2 * 300 * 3, dtype=np.int16).reshape(4, 2, 300, 3)
    flat = pa.array(tensors.reshape(4, -1).tolist(), pa.list_(pa.int16()))

    def write(array, details=None):
        notes = {
            "ARROW:extension:name": "ray.data.arrow_tensor",
            "ARROW:extension:metadata": details,
        }
        schema = pa.schema([pa.field("t", array.type, metadata=notes if details else None)])
        pq.write_table(pa.table([array], schema=schema), tmp_path / "t.parquet")
        return fl.read_parquet(tmp_path / "t.parquet")

    for arguments in [
        [ArrowTensorArray.from_numpy(tensors)],
        [pa.FixedShapeTensorArray.from_numpy_ndarray(tensors)],
        [flat, b"[2, 300, 3]"],
        *([flat, pickle.dumps((2, 300, 3), protocol)] for protocol in (2, 5)),
    ]:
        (batch,) = fl.Loader(write(*arguments), 4)
        np.testing.assert_array_equal(batch["t"], tensors, strict=True)
    assert write(flat, pickle.dumps(Trap(tmp_path / "sprung"))).schema["t"].shape == (None,)
    assert not (tmp_path / "sprung").exists()
    with pytest.raises(ValueError, match="1800 numbers, but the column is int16 \\(5, 5\\)"):
        write(flat, b"[5, 5]")[0]


def test_damage_is_named(tmp_path):
    file = tmp_path / "a.parquet"
    table = pa.table({"n": np.arange(1000)})
    pq.write_table(table, file, row_group_size=100, write_page_checksum=True, use_dictionary=False)
    whole = file.read_bytes()
    at = pq.read_metadata(file).row_group(3).column(0).data_page_offset + 200
    file.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    with pytest.raises(ValueError, match=r'a.parquet, at its row 300 .*"n": .*checksum'):
        fl.read_parquet(file).column("n")
    with pytest.warns(fl.FeedlineWarning):
        (batch,) = fl.Loader(fl.read_parquet(file), 1000, on_error="replace", max_errors=100)
    assert np.flatnonzero(~batch["valid"]).tolist() == list(range(300, 400))
    for contents, words in [(whole[:-50], "cut short"), (b"", "0 bytes"), (b"a,b\n" * 9, "not a")]:
        file.write_bytes(contents)
        with pytest.raises(ValueError, match=f"a.parquet: .*{words}"):
            fl.read_parquet(tmp_path)
    file.write_bytes(whole)
    with pytest.raises(KeyError, match='no column "m"; the columns are "n"'):
        fl.read_parquet(file, columns=["m"])


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_random_damage_is_an_error_and_never_a_crash(tmp_path):
    random, failures = np.random.default_rng(0), 0
    for options in ({"compression": "none"}, {"compression": "none", **UNUSUAL_ENCODINGS}):
        pq.write_table(varied_table(20, 0), tmp_path / "a.parquet", **options)
        whole = np.fromfile(tmp_path / "a.parquet", np.uint8)
        for _ in range(300):
            damaged = whole.copy()
            damaged[random.integers(len(whole), size=4)] = random.integers(256, size=4)
            damaged.tofile(tmp_path / "b.parquet")
            try:
                fl.read_parquet(tmp_path / "b.parquet")[7]
            except fl.FeedlineError:
                failures += 1
    assert 50 < failures < 550


def test_a_copy_elsewhere_is_the_same_data(tmp_path):
    (tmp_path / "a").mkdir()
    pq.write_table(pa.table({"n": range(50)}), tmp_path / "a/t.parquet")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    state = fl.Loader(fl.read_parquet(tmp_path / "a"), 5, shuffle=True).state_dict()
    fl.Loader(fl.read_parquet(tmp_path / "b"), 5, shuffle=True).load_state_dict(state)
    pq.write_table(pa.table({"n": range(1, 51)}), tmp_path / "b/t.parquet")
    with pytest.raises(ValueError, match="other data"):
        fl.Loader(fl.read_parquet(tmp_path / "b"), 5, shuffle=True).load_state_dict(state)


def test_no_file_is_left_out_or_taken_in_unnoticed(tmp_path):
    def write(name, **columns):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), tmp_path / name)

    write("k=1/a/0.parquet", n=[0])
    write("k=2/a/1.parquet.gzip", n=[1])
    write("_temporary/0/0.parquet", n=[0])
    (tmp_path / "README").write_text("About this data")
    for path in (tmp_path, tmp_path / "**/*.parquet*", tmp_path / "k*"):
        assert rows_of(fl.Loader(fl.read_parquet(path), 2), "n", "k") == [(0, 1), (1, 2)]
    write("k=2/a/2.parquet", n=[2], extra=[0])
    write("k=2/a/000000_0", n=[3])
    with pytest.warns(fl.FeedlineWarning) as caught:
        fl.read_parquet(tmp_path)
    assert ['"000000_0"' in str(caught[0].message), "2.parquet has" in str(caught[1].message)] == [
        True
    ] * 2
