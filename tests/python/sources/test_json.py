"""The values and the types of read_json and read_text, against json and pyarrow."""

import json
import math
import pickle
import random

import numpy as np
import pyarrow.json
import pyarrow.parquet
import pytest

import feedline as fl
from support.corpora import as_lines, fast_gzip, zstd
from support.tables import assert_same, plain, rows_of, values_of

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def write(tmp_path):
    def write(contents, name="rows.jsonl"):
        (tmp_path / name).write_bytes(
            contents if isinstance(contents, bytes) else as_lines(contents)
        )
        return tmp_path / name

    return write


def bad_rows_of(dataset, shuffle=False):
    loader = fl.Loader(dataset, 3, shuffle=shuffle, on_error="replace", max_errors=1000)
    with pytest.warns(fl.FeedlineWarning):
        list(loader)
    return {bad["row"]: bad["error"] for bad in loader.stats().as_dict()["bad_rows"]}


def test_real_lines_are_read_as_json_and_pyarrow_read_them(real_data):
    path = real_data / "jsonl/gsm8k-test.jsonl"
    dataset = fl.read_json(real_data / "jsonl")
    assert assert_same(dataset, pyarrow.json.read_json(path)) == list(dataset.schema)
    expected = [tuple(json.loads(line).values()) for line in path.open()]
    assert sorted(rows_of(fl.Loader(dataset, 100, shuffle=True), *dataset.schema)) == sorted(
        expected
    )
    assert values_of(fl.read_text(path), "text") == path.read_text().splitlines()


# ---- Types


def random_maker(rng, depth=0):
    """Returns a function that makes values of one random type, or nulls."""
    kinds = ["bool", "int", "number", "text"] + ["list", "struct", "struct"] * (depth < 3)
    kind = rng.choice(kinds) if depth else "struct"
    inner = [random_maker(rng, depth + 1) for _ in range(3 * (kind in ("list", "struct")))]

    def struct():
        fields = rng.sample(list(enumerate(inner)), rng.randint(1, 3))
        return {f"f{number}": make() for number, make in fields}

    make = {
        "bool": lambda: rng.random() < 0.5,
        "int": lambda: rng.randint(-(2**63), 2**63 - 1) >> rng.randrange(64),
        "number": lambda: rng.randint(-9, 9) if rng.random() < 0.9 else rng.gauss(0, 1e9),
        "text": lambda: "".join(rng.choices('a "\\\n\0é日😀[]{},', k=rng.randrange(6))),
        "list": lambda: [inner[0]() for _ in range(rng.randrange(4))],
        "struct": struct,
    }[kind]
    return lambda: None if depth and rng.random() < 0.1 else make()


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(inner) for key, inner in value.items()}
    value = plain(value)
    return [comparable(item) for item in value] if isinstance(value, list) else value


def pick(value, path):
    if isinstance(value, list) and path:
        return [pick(item, path) for item in value]
    return pick(value[path[0]], path[1:]) if path and value is not None else value


def write_as(form, rows, write):
    if form == "array":
        return write(json.dumps(rows, ensure_ascii=False).encode(), "other.json")
    if form == "indented array":
        return write(BOM + json.dumps(rows, indent=1).encode(), "other.json")
    return write("".join(json.dumps(row, indent=2) for row in rows).encode(), "other.json")


@pytest.mark.parametrize("seed", range(30))
def test_random_rows_have_pyarrows_values(seed, write, tmp_path):
    rng = random.Random(seed)
    make = random_maker(rng)
    rows = [make() for _ in range(40)]
    table = pyarrow.json.read_json(write(rows))
    try:
        table.validate(full=True)
    except pyarrow.ArrowInvalid:
        # pyarrow miscounts a list whose first items are nulls, unless it is told the types.
        options = pyarrow.json.ParseOptions(explicit_schema=table.schema)
        table = pyarrow.json.read_json(write(rows), parse_options=options)
    expected = pyarrow.Table.from_pylist(rows, table.schema).to_pylist()
    pyarrow.parquet.write_table(table, tmp_path / "rows.parquet")
    form = rng.choice(["array", "indented array", "indented objects"])
    for path in write(rows), write_as(form, rows, write):
        dataset = pickle.loads(pickle.dumps(fl.read_json(path)))
        assert list(dataset.schema) == list(fl.read_parquet(tmp_path / "rows.parquet").schema)
        for name in dataset.schema:
            found = [comparable(value) for value in values_of(dataset, name)]
            assert found == [pick(row, name.split(".")) for row in expected], name


def test_a_column_takes_the_type_that_holds_all_its_values(write):
    first = [{"n": 1, "x": 1, "big": 1, "flag": True, "ids": [], "none": None}] * 3
    later = [{"late": {"s": "a"}, "x": 0.5, "n": -2, "big": 2**64 - 1, "ids": [7], "flag": False}]
    dataset = fl.read_json([write(first, "0.jsonl"), write(later, "1.jsonl")])
    assert list(dataset.schema) == ["n", "x", "big", "flag", "ids", "none", "late.s"]
    batch = next(iter(fl.Loader(dataset, 4)))
    kinds = [str(batch[name].dtype) for name in ("n", "x", "big", "flag")]
    assert kinds == ["int64", "float64", "uint64", "bool"]
    assert batch["x"].tolist() == [1, 1, 1, 0.5]
    assert [ids.dtype for ids in batch["ids"]] == [np.int64] * 4
    assert list(batch["late.s"]) == [None, None, None, "a"]


def test_an_absent_integer_is_a_null(write):
    dataset = fl.read_json(write([{"a": {"n": 1}, "s": ""}, {"s": "b"}]))
    assert values_of(dataset, "a.n") == [1, None]
    assert "line 2" in bad_rows_of(dataset)[1]
    assert len(list(fl.Loader(dataset.transform("a.n", fl.Cast("float32")), 2))) == 1


def test_lists_of_lists_are_arrays_where_they_can_be(write):
    boxes = [[[1, 2, 3, 4.5]], [], [[1, 2, 3, 4], [5, 6, 7, 8]]]
    dataset = fl.read_json(write([{"boxes": one, "r": [[1], [2, 3]]} for one in boxes]))
    assert [dataset[row]["boxes"].shape for row in range(3)] == [(1, 4), (0, 4), (2, 4)]
    assert comparable(dataset[0]["r"]) == [[1], [2, 3]]


def test_chat_messages_come_whole_or_by_field(write):
    chat = [{"role": "user", "content": "hi"}, {"content": "yes", "role": "bot", "score": 1}]
    path = write([{"messages": chat, "meta": {"a": 1, "b": {"c": 2}}}])
    dataset = fl.read_json(path, columns=["meta.b", "messages.role", "messages"])
    assert comparable(dataset[0]) == {
        "meta.b.c": 2,
        "messages": [chat[0] | {"score": None}, chat[1]],
        "messages.role": ["user", "bot"],
        "messages.content": ["hi", "yes"],
        "messages.score": [None, 1],
    }
    with pytest.raises(KeyError, match=r'"meta\.z".*meta\.a'):
        fl.read_json(path, columns=["meta.z"])
    with pytest.raises(KeyError, match='"mesages"'):
        fl.read_json(path, dtypes={"mesages": "text"})


def test_pythons_numbers_are_read(write):
    values = [math.nan, math.inf, -math.inf, 0, 2.5]
    dataset = fl.read_json(write([{"s": "NaN, Infinity", "x": x, "n": 0} for x in values]))
    np.testing.assert_array_equal(dataset.column("x"), values)
    assert values_of(dataset, "s") == ["NaN, Infinity"] * 5
    assert dataset.column("n").dtype == np.int64


@pytest.mark.parametrize("values", [[1, 10**30], [0.5, 2**53 + 1], [-1, 2**63 + 1]])
def test_digits_are_not_lost_in_silence(values, write):
    path = write([{"id": value} for value in values])
    with pytest.warns(fl.FeedlineWarning, match='line 2: column "id" is float64.*"text"'):
        assert values_of(fl.read_json(path), "id") == [float(value) for value in values]
    assert values_of(fl.read_json(path, dtypes={"id": "text"}), "id") == list(map(str, values))


def test_values_of_several_kinds_are_kept_until_a_dtype_is_given(write):
    values = [1, 2.5, "N/A", {"a": [1, "b"]}, None, 4]
    path = write([{"x": value, "n": 0} for value in values])
    with pytest.warns(fl.FeedlineWarning, match='line 3: column "x" has a string, after a number'):
        dataset = fl.read_json(path)
    assert [dataset[row]["x"] for row in range(6)] == values
    assert list(fl.read_json(path, columns=["n"]).schema) == ["n"]
    as_text = fl.read_json(path, dtypes={"x": str})
    assert values_of(as_text, "x") == ["1", "2.5", "N/A", '{"a": [1, "b"]}', None, "4"]
    bad = bad_rows_of(fl.read_json(path, dtypes={"x": "float32"}))
    assert list(bad) == [2, 3]
    assert 'line 3 (row 2): column "x": it has a string in place of a number' in bad[2]


def test_dtypes_apply_to_values_items_and_objects(write):
    row = {"ids": [1, 300], "day": "1970-01-03", "at": "1970-01-01T00:00:01Z", "meta": {"a": 1.10}}
    path = write([row, row | {"ids": [70000]}, row | {"ids": [0.5]}, row | {"day": "Monday"}])
    dtypes = {"ids": np.uint16, "day": "date", "at": "timestamp", "meta": "text"}
    dataset = fl.read_json(path, dtypes=dtypes)
    assert dataset[0]["ids"].dtype == np.uint16
    assert comparable(dataset[0]) == {"ids": [1, 300], "day": 2, "at": 10**6, "meta": '{"a": 1.1}'}
    causes = [error.split(": ", 1)[1] for error in bad_rows_of(dataset).values()]
    assert causes == [
        'column "ids": uint16 cannot hold 70000',
        'column "ids": uint16 cannot hold 0.5',
        'column "day": "Monday" is not a date, such as "2024-01-31"',
    ]
    with pytest.raises(ValueError, match='not "words"'):
        fl.read_json("nowhere", dtypes={"ids": "words"})


def test_the_later_of_two_equal_keys_counts(write):
    text = b'{"a": {"x": 1}, "n": 1, "a": {"y": 2}, "n": 3}\n{"a": {"x": 4, "y": 5}}\n'
    dataset = fl.read_json(write(text))
    assert [values_of(dataset, name) for name in dataset.schema] == [[None, 4], [2, 5], [3, None]]


def test_an_object_whose_keys_are_data_is_one_column(write):
    rows = [{"counts": {f"word{n}": n, "the": 1}} for n in range(1200)]
    dataset = fl.read_json(write(rows))
    assert values_of(dataset, "counts") == [row["counts"] for row in rows]
    with pytest.raises(fl.DataError, match="over 50000 different fields"):
        fl.read_json(write([{str(n): 1 for n in range(50001)}]))


def test_nested_keys_that_are_data_leave_room_for_a_late_column(write):
    rows = [{"votes": {f"user{n}": dict.fromkeys(map(str, range(60)), 1)}} for n in range(1100)]
    dataset = fl.read_json(write([*rows, {"late": "yes"}]))
    assert dataset[0] == rows[0] | {"late": None}
    assert dataset[1100] == {"votes": None, "late": "yes"}


# ---- Files as people save them, and broken ones

BROKEN = {
    b'{"s": "cut': "a string is not closed",
    b'{"s": "a"} {"s": "b"}': "missing or misplaced",
    b"{'s': 'a'}": "missing or misplaced",
    b'{"s": "caf\xe9"}': "not UTF-8",
    b'{"s": "\\ud83d"}': "surrogate",
    b'{"s": "\\udc00"}': "surrogate",
    b'{"s": "\\ud83d\\u0041"}': "surrogate",
    b'{"s": "a\tb"}': "control character",
    b'["a"]': "it is a list, but a row must be a JSON object",
    b"null": "it is null",
    b'{"s": "a", "deep": ' + b"[" * 64 + b"]" * 64 + b"}": "FEEDLINE_MAX_NESTING",
    b"[" * 5000 + b"]" * 5000: "FEEDLINE_MAX_NESTING",
    b'{"s": "' + b"x" * 20_000 + b'"}': "FEEDLINE_MAX_ROW_BYTES",
    b'{"s": "' + b"x" * 400_000 + b'"}': "FEEDLINE_MAX_ROW_BYTES",
}


@pytest.mark.parametrize("shuffle", [False, "global"])
@pytest.mark.parametrize("compress", [bytes, fast_gzip, zstd])
def test_a_broken_line_is_a_bad_row_that_names_its_line(compress, shuffle, write, monkeypatch):
    monkeypatch.setenv("FEEDLINE_MAX_ROW_BYTES", "16KiB")
    good = b'{"s": "fine"}\r\n'
    text = BOM + b"\n" + b"".join(good * 9 + b" \t\r\n" + line + b"\r\n" for line in BROKEN)
    path = write(compress(text + BOM + good.strip()))
    dataset = fl.read_json(path)
    assert (len(dataset), list(dataset.schema)) == (10 * len(BROKEN) + 1, ["s"])
    bad = bad_rows_of(dataset, shuffle)
    assert len(bad) == len(BROKEN)
    for number, cause in enumerate(BROKEN.values()):
        assert f"{path}, at its line {11 * number + 12} " in bad[10 * number + 9]
        assert cause in bad[10 * number + 9]


@pytest.mark.parametrize("start", [b" " + BOM, BOM * 3])
def test_stray_marks_before_a_row_are_skipped(start, write):
    assert values_of(fl.read_json(write(start + b'{"n": 0}\n{"n": 1}\n')), "n") == [0, 1]


def test_raising_a_limit_lets_the_row_through(write, monkeypatch):
    deep = 1
    for _ in range(70):
        deep = [deep]
    path = write([{"s": "a"}, {"s": "b" * 2000, "deep": deep}])
    monkeypatch.setenv("FEEDLINE_MAX_ROW_BYTES", "1000")
    for variable, value in ("FEEDLINE_MAX_ROW_BYTES", "1MB"), ("FEEDLINE_MAX_NESTING", "80"):
        with pytest.raises(fl.DataError, match=variable):
            fl.read_json(path)[1]
        monkeypatch.setenv(variable, value)
    assert fl.read_json(path)[1] == {"s": "b" * 2000, "deep": deep}


def test_a_bad_item_of_an_array_is_named_by_its_number(write):
    dataset = fl.read_json(write(b'[{"s": "a]"}, 12, {"s": }, "x\\"", null,{"s": "\\\\"}]\n'))
    assert [dataset[row]["s"] for row in (0, 5)] == ["a]", "\\"]
    bad = bad_rows_of(dataset)
    assert sorted(bad) == [1, 2, 3, 4]
    assert "at its object 3 " in bad[2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "it is empty"),
        (b" [ ]\n", "it is empty"),
        (b"a,b\n1,2\n", "line 1: it is not JSON.*no row is a JSON object"),
        (b'[{"a": 1}, {"a": 2}', "cut short.*after its object 2"),
        (b'[{"a": 1, {"a": 2}]', "lacks a bracket"),
        (b'[{"a": 1}]\n[{"a": 2}]\n', "more text follows the array"),
        (b'{"a": 1}\r{"a": 2}\r', "end in CR alone"),
        ('{"a": 1}\n'.encode("utf-16"), "UTF-16"),
        ('{"a": 1}\n'.encode("utf-16-be"), "UTF-16"),
        (fast_gzip(b'{"a": 1}\n' * 99)[:-9], "cut short"),
        (zstd(b'{"a": 1}\n' * 99)[:-3], "cut short"),
    ],
)
def test_a_file_that_cannot_be_cut_into_rows_is_refused(text, cause, write):
    with pytest.raises(fl.DataError, match=rf"rows\.jsonl.*{cause}"):
        fl.read_json(write(text))


def test_a_folder_gives_its_data_and_not_its_description(write, tmp_path):
    write([{"n": 0}], "a.jsonl")
    write(fast_gzip(b'[{"n": 1}]'), "b.json.gz")
    write(b"", "c.ndjson")
    write(zstd(b'{"n": 2}'), "d.jsonl.zst")
    write([{"description": ""}], "dataset_info.json")
    assert rows_of(fl.Loader(fl.read_json(tmp_path), 2), "n") == [(0,), (1,), (2,)]


# ---- read_text


@pytest.mark.parametrize("compress", [bytes, fast_gzip, zstd])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("is_finished", [False, True])
def test_text_has_a_row_for_each_line(compress, ending, is_finished, write):
    lines = ["", "  é 日本 ", "", "", "[{", "a\rb\x0c\u2028\0", "last"]
    text = ending.join(lines) + ending * is_finished
    dataset = fl.read_text(write(compress(BOM + text.encode()), "lines.txt"))
    assert values_of(dataset, "text") == lines
    shuffled = rows_of(fl.Loader(dataset, 3, shuffle="global"), "text")
    assert sorted(shuffled) == sorted((line,) for line in lines)


def test_a_line_that_is_not_utf8_is_a_bad_row(write):
    path = write("tea\n\ncafé\nmilk\n".encode("latin-1"), "lines.txt")
    (error,) = bad_rows_of(fl.read_text(path)).values()
    assert f"{path}, at its line 3 (row 2): its byte 4, 0xe9, is not UTF-8" in error
    assert len(fl.read_text(write(b"", "empty.txt"))) == 0
