"""Advice on making datasets from data in memory, and on their verbs."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl
from advice.following import PIXELS, PNG, Case, advised, numbers, read, rows, saved, table

MASKED = np.ma.masked_array([1, 2], [False, True])
MONTHS = np.array(["2024-01"], "datetime64[M]")
TENSORS = np.arange(24).reshape(1, 2, 3, 4).transpose(0, 2, 3, 1)
UNION = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])


def tensors(values):
    return table(x=pa.FixedShapeTensorArray.from_numpy_ndarray(values))


SOURCES = [
    Case("a function such as read_images", fl.Dataset, lambda: fl.read_images(saved("a.png", PNG))),
    Case("from_arrays needs a dict", partial(fl.from_arrays, PIXELS), partial(rows, image=PIXELS)),
    Case(
        "fill it, or use from_arrow",
        partial(rows, x=MASKED),
        {"x": MASKED.filled(0)},
        lambda: table(x=MASKED).transform("x", fl.Cast("float32")),
    ),
    Case("convert it with astype", partial(rows, x=MONTHS), {"x": MONTHS.astype("datetime64[D]")}),
    Case("or leave it out of the table", partial(table, n=[1], x=UNION), partial(table, n=[1])),
    Case(
        "give it np.ascontiguousarray(values)",
        partial(tensors, TENSORS),
        partial(tensors, np.ascontiguousarray(TENSORS)),
        gives={"x": TENSORS.tolist()},
    ),
    Case("wrap it with from_arrays", lambda: fl.Loader({"x": [1]}, 1), partial(rows, x=[1])),
    Case(
        "wrap it with from_arrow", lambda: fl.Loader(pa.table({"x": [1]}), 1), partial(table, x=[1])
    ),
    Case(
        "name its items with columns=", partial(fl.from_sequence, [(1, 2)]), {"columns": ["x", "y"]}
    ),
    Case(
        'wrap it with from_sequence...columns=["image", "label"]',
        lambda: fl.Loader([(PIXELS, 2)], 1),
        lambda: fl.from_sequence([(PIXELS, 2)], columns=["image", "label"]),
        lambda: fl.from_sequence([{"label": 2}]),
        gives={"label": [2]},
    ),
]

PAIR = rows(a=[1], b=[2], c=[3])
CHOOSING = [
    Case("as in *names", lambda: PAIR.select(["a", "b"]), lambda: PAIR.select(*["a", "b"])),
    Case(
        "see take() and column()",
        lambda: PAIR["a"],
        lambda: PAIR.column("a"),
        lambda: PAIR.take([0]),
    ),
    Case("use limit()", lambda: numbers().take(2), lambda: numbers().limit(2), gives={"n": [0, 1]}),
    Case(
        "fill them first", lambda: numbers().take(MASKED), lambda: numbers().take(MASKED.filled(0))
    ),
    Case(
        "give a weight for each row instead",
        lambda: rows(label=np.eye(2)).resample("balanced"),
        lambda: rows(label=np.eye(2)).resample([1, 2]),
    ),
    Case(
        "add the column before mixing or resampling",
        lambda: numbers(2).resample([1, 1]).with_column("x", [3, 4]),
        lambda: numbers(2).with_column("x", [3, 4]).resample([1, 1]),
    ),
]


def pets(**options):
    paths = [saved(f"{split}/{pet}/a.png", PNG)[:1] for split, pet in (("a", "cat"), ("b", "dog"))]
    return fl.concat([fl.read_images(path, **options) for path in paths])


def joined(*columns, change=lambda dataset: dataset):
    return fl.concat([change(table(n=[1], x=column)) for column in columns])


def added_one_by_one(count):
    dataset = numbers(1)
    for _ in range(count):
        dataset = fl.concat([dataset, numbers(1)])
    return dataset


def times(kind, value=1):
    return pa.array([value], pa.int64()).cast(kind)


def without_x(dataset):
    return dataset.drop("x")


SECONDS, NANOSECONDS = pa.timestamp("s"), pa.timestamp("ns")
SOURCED = rows(n=[1], source=["web"])
JOINING = [
    Case("the same classes=", pets, {"classes": ["cat", "dog"]}, gives={"label": [0, 1]}),
    Case(
        "transform them alike or drop the column",
        partial(joined, [1], [0.5]),
        {"change": without_x},
        {"change": lambda dataset: dataset.transform("x", fl.Cast("float32"))},
    ),
    Case(
        "store them alike or drop the column",
        partial(joined, times(SECONDS), times(pa.duration("s"))),
        {"change": without_x},
        partial(joined, times(SECONDS), times(SECONDS)),
    ),
    Case(
        "store all the rows in",
        partial(joined, times(SECONDS, 10**11), times(NANOSECONDS)),
        partial(joined, times(SECONDS, 10**11), times(SECONDS)),
    ),
    Case(
        "store or transform them alike, or drop the column",
        partial(joined, [["a"]], [[{"a": 1}]]),
        {"change": without_x},
    ),
    Case(
        "give concat all its datasets at once",
        partial(added_one_by_one, 2001),
        lambda: fl.concat([numbers(1)] * 2002).limit(1),
    ),
    Case("either stop", partial(fl.mix, [PAIR], [1]), {"stop": "repeat"}, {"rows": 3}),
    Case(
        "rows= instead of stop=",
        partial(fl.mix, [PAIR], {0: [1]}, stop="repeat"),
        {"stop": None, "rows": 3},
    ),
    Case(
        "leave that dataset out",
        lambda: fl.mix([PAIR, PAIR], [1, 0], stop="longest"),
        lambda: fl.mix([PAIR], [1], stop="longest"),
    ),
    Case(
        "rename it or drop it",
        lambda part=SOURCED: fl.mix([part, part], [1, 1], stop="longest"),
        {"part": SOURCED.drop("source")},
        {"part": SOURCED.rename({"source": "site"})},
    ),
]


def growing(row):
    return {"x": np.zeros(2 if row["n"] == 501 else 1)}


def noisy(row, rng):
    return {"noise": rng.random()}


def opaque(**options):
    dataset = rows(n=[1], thing=[object()])
    return dataset.map_batches(lambda batch: batch, batch_format="pyarrow", **options)


def unlike_rows(key="v1", other="y"):
    return numbers().flat_map(lambda row: [{other if row["n"] == 4 else "x": 1}], key=key)


FUNCTIONS = [
    Case('pass uneven=["x"]', partial(numbers(1000).map, growing), {"uneven": ["x"]}),
    Case("leave it out of columns=", opaque, {"columns": ["n"]}),
    Case(
        "use filter or flat_map",
        lambda: numbers().map_batches(lambda batch: batch.slice(1), batch_format="pyarrow"),
        lambda: numbers().filter(lambda row: row["n"] > 3),
        lambda: numbers().flat_map(lambda row: [row] * int(row["n"] > 3)),
        gives={"n": [4, 5]},
    ),
    Case("give the mended function a new key", unlike_rows, {"other": "x", "key": "v2"}),
    Case("leave out memory", partial(PAIR.cache, key="v1", memory="1MB"), {"memory": None}),
    Case("put it after cache()", lambda: PAIR.map(noisy).cache(), lambda: PAIR.cache().map(noisy)),
    Case(
        "put that step after materialize()",
        lambda: rows(image=[PNG]).transform("image", fl.RandomCrop(2)).materialize(),
        lambda: rows(image=[PNG]).materialize().transform("image", fl.RandomCrop(2)),
    ),
]


def padded(batch):
    return {"ids": np.ones((len(batch["ids"]), max(map(len, batch["ids"]))), int)}


DOCUMENTS = table(ids=[[1, 2], [3]])
NULL_DOCUMENT = table(ids=[[1, 2], [None, 3]])
ENDLESS = rows(ids=np.broadcast_to(1, (2**33, 2)))
PACKING = [
    Case(
        "tokenise it first, with map_batches",
        lambda: rows(text=["ab", "c"]).pack("text", 4),
        lambda: (
            rows(text=["ab", "c"])
            .map_batches(lambda batch: {"ids": [list(text.encode()) for text in batch["text"]]})
            .pack("ids", 4)
        ),
    ),
    Case(
        "return a list of unpadded rows instead",
        lambda: DOCUMENTS.map_batches(padded, uneven=["ids"]).pack("ids", 4),
        lambda: DOCUMENTS.map_batches(lambda batch: {"ids": list(batch["ids"])}).pack("ids", 4),
    ),
    Case(
        "drop such rows with filter() before pack()",
        lambda: NULL_DOCUMENT.pack("ids", 4),
        lambda: NULL_DOCUMENT.filter(lambda row: not np.ma.is_masked(row["ids"])).pack("ids", 4),
        gives={"ids": [[1, 2, 0, 0]]},
    ),
    Case(
        "pack each dataset first",
        lambda: fl.mix([DOCUMENTS], [1], rows=3).pack("ids", 4),
        lambda: fl.mix([DOCUMENTS.pack("ids", 4)], [1], rows=3),
    ),
    Case(
        "pack the files in groups, and join those with concat",
        lambda: ENDLESS.pack("ids", 4),
        lambda: fl.concat([ENDLESS.limit(2).pack("ids", 4)] * 2),
    ),
    Case(
        "rename the column of tokens",
        lambda: table(labels=[[1]]).pack("labels", 4),
        lambda: table(labels=[[1]]).rename({"labels": "ids"}).pack("ids", 4),
    ),
    Case(
        'pass labels_from="labels"...or labels_from="ids"',
        partial(table(ids=[[1, 2]], labels=[[3, 4]]).pack, "ids", 4),
        {"labels_from": "labels"},
        {"labels_from": "ids"},
    ),
]


@pytest.mark.parametrize("case", SOURCES + CHOOSING + JOINING + FUNCTIONS + PACKING, ids=str)
def test_verbs(case):
    case.follow()


@pytest.mark.parametrize(
    ("words", "make"),
    [
        ("set FEEDLINE_CACHE_DIR to a folder with room", lambda: PAIR.flat_map(lambda row: [row])),
        ("set FEEDLINE_CACHE_DIR to a folder with room", lambda: PAIR.materialize(key="v1")),
        (
            "allow more memory, or set",
            lambda: fl.read_csv(saved("a.csv", "n\n1\n"), memory=0),
        ),
    ],
)
def test_a_cache_folder_that_cannot_be_written_is_replaced(words, make, monkeypatch, tmp_path):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / saved("file", "") / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "file"))
    with advised(words):
        read(make())
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "roomy"))
    assert read(make().limit(1))
