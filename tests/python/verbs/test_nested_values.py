"""Nested values stay as they are along every path."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support.tables import plain, rows_of, values_of
from workers.support import ActorHere

pytestmark = pytest.mark.filterwarnings("ignore:.*(freezes|holds the trainer's GIL)")

KINDS = {
    "boxes": pa.list_(pa.list_(pa.float32())),
    "sentences": pa.list_(pa.list_(pa.int32())),
    "cubes": pa.list_(pa.list_(pa.list_(pa.uint8()))),
    "chat": pa.list_(pa.struct({"role": pa.string(), "score": pa.float64()})),
    "counts": pa.map_(pa.int64(), pa.float64()),
    "names": pa.map_(pa.string(), pa.list_(pa.int64())),
    "words": pa.list_(pa.list_(pa.string())),
}
# One of each kind of row: empty, regular, irregular, with nulls inside, and null.
KINDS_OF_ROW = [
    ([], [], [], [], [], [], []),
    (
        [[0.5, 1]],
        [[1, 2], [3, 4]],
        [[[1], [2]]],
        [{"role": "a", "score": 0.5}],
        [(2**60 + 1, 0.5)],
        [("a", [1])],
        [["a"]],
    ),
    (
        [[1], [2, 3]],
        [[5], [], [6, 7]],
        [[]],
        [{"role": None, "score": 1.0}] * 2,
        [(1, 1.0), (2, 2.0)],
        [("", [])],
        [[], ["é"]],
    ),
    (
        [[1], None],
        [[None], None],
        [[[3], [None, 4]]],
        [None],
        [(3, None)],
        [("b", None)],
        [None, [None]],
    ),
    (None,) * 7,
]


@pytest.fixture(
    scope="module", params=["varied", "empty at first", "regular at first", "ragged at first"]
)
def rows(request):
    """A function is tried on only a few rows, which need not include the last."""
    usual = {"empty at first": 0, "regular at first": 1, "ragged at first": 2}.get(request.param)
    if usual is None:
        return KINDS_OF_ROW * 3
    return [KINDS_OF_ROW[usual]] * 100 + KINDS_OF_ROW


@pytest.fixture(scope="module")
def dataset(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("nested") / "a.parquet"
    pq.write_table(make_table(rows), path)
    return fl.read_parquet(path).select(*KINDS)


def make_table(rows):
    return pa.table(list(zip(*rows, strict=True)), pa.schema(KINDS))


def read_twice(dataset, **options):
    loader = fl.Loader(dataset, 100, **options)
    first = rows_of(loader, *KINDS)
    assert rows_of(loader, *KINDS) == first
    return first


def same(values):
    return values


ARRAYS = ["boxes", "sentences", "cubes"]
PATHS = {
    "map": lambda rows: rows.map(same, uneven=ARRAYS).map(same, uneven=ARRAYS),
    "numpy": lambda rows: rows.map_batches(same, uneven=ARRAYS),
    "pandas": lambda rows: rows.map_batches(same, uneven=ARRAYS, batch_format="pandas"),
    "pyarrow": lambda rows: rows.map_batches(same, uneven=ARRAYS, batch_format="pyarrow"),
    "cache": lambda rows: rows.cache(),
    "cache by key": lambda rows: rows.cache(key="a"),
    "materialize": lambda rows: rows.materialize(),
    "filter": lambda rows: rows.filter(lambda row: True),
    "flat_map": lambda rows: rows.flat_map(lambda row: [row]),
    "concat": lambda rows: fl.concat(
        [rows.limit(7), rows.take(range(7, len(rows))).map(same, uneven=ARRAYS)]
    ),
}


@pytest.mark.parametrize("path", PATHS)
def test_a_verb_keeps_them(dataset, rows, path):
    result = pickle.loads(pickle.dumps(dataset))
    result = PATHS[path](result)
    assert read_twice(result) == rows
    assert [result.schema[name] for name in ARRAYS] == [dataset.schema[name] for name in ARRAYS]


@pytest.mark.parametrize("rows", ["varied"], indirect=True)
class TestWithVariedRows:
    @pytest.mark.parametrize("workers", [1, ActorHere()], ids=["process", "actor"])
    def test_workers_keep_them(self, dataset, rows, workers):
        assert read_twice(dataset.map(same), workers=workers) == rows

    def test_a_mix_keeps_them(self, dataset, rows):
        mixed = fl.mix([dataset, dataset.map(same)], [1, 1], stop="longest")
        assert sorted(map(repr, read_twice(mixed))) == sorted(map(repr, read_twice(dataset) * 2))

    def test_with_column_keeps_them(self, dataset):
        copied = dataset.with_column("copy", list(dataset.column("chat")))
        assert values_of(copied, "copy") == values_of(dataset, "chat")

    def test_the_command_describes_and_indexes_them(self, rows, tmp_path):
        pq.write_table(make_table(rows[:5]), path := tmp_path / "a.parquet")

        def run(*words):
            command = [sys.executable, "-m", "feedline", *words, path]
            return subprocess.run(command, check=True, capture_output=True).stdout

        schema = json.loads(run("inspect", "--json"))["schema"]
        assert schema["chat"] == {"dtype": "nested", "shape": []}
        assert schema["boxes"] == {"dtype": "float32", "shape": [None, None]}
        assert b"5 rows are indexed" in run("index")

    def test_torch_gets_tensors_for_the_arrays(self, dataset, rows):
        (batch,) = fl.Loader(dataset.limit(3), 3, to="torch")
        assert batch["sentences"][1].shape == (2, 2)
        assert batch["sentences"][2] == rows[2][1]
        assert batch["chat"] == [row[3] for row in rows[:3]]

    def test_a_function_of_tables_gets_lists_structs_and_maps(self, dataset, rows):
        seen = []
        dataset.limit(5).map_batches(
            lambda t: seen.append(t) or {"n": np.ones(len(t))}, batch_format="pyarrow"
        )
        assert {name: seen[0].schema.field(name).type for name in KINDS} == KINDS

    def test_a_function_may_turn_them_into_anything(self, dataset):
        def change(row):
            return {"chat": str(row["chat"]), "words": [1, 2], "boxes": np.zeros((9, 4), "f")}

        changed = dataset.map(change)
        expected = {"chat": ("text", ()), "words": ("int64", (2,)), "boxes": ("float32", (9, 4))}
        assert {name: changed.schema[name] for name in expected} == expected

    def test_lists_that_a_function_has_cut_can_be_padded(self, dataset):
        def cut(row):
            return {"sentences": [list(sentence)[:1] for sentence in row["sentences"]]}

        rows = dataset.limit(3).map(cut)
        (batch,) = fl.Loader(rows, 3, collate={"sentences": fl.Padded(-1)})
        assert plain(batch["sentences"][..., 0]) == [[-1, -1, -1], [1, 3, -1], [5, -1, 6]]
