"""Everything that a user might do with a wide table. A job is prepared, and returns its work."""

import json
import pickle
import subprocess
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import feedline as fl

ROWS = 4
JOBS = {}


def job(function):
    JOBS[function.__name__] = function
    return function


class Table:
    """Its names all have one length, so that Python cannot tell them apart without comparing."""

    def __init__(self, folder, width):
        self.folder = folder
        self.names = [f"c{n:06}" for n in range(width)]
        self.backwards = self.names[::-1]

    def of(self, values):
        return pa.table([pa.array(values)] * len(self.names), names=self.names)

    @cached_property
    def arrow(self):
        return self.of(np.arange(ROWS) / 2)

    @cached_property
    def numbers(self):
        return fl.from_arrow(self.arrow)

    @cached_property
    def words(self):
        return fl.from_arrow(self.of(list("abca")))

    def write(self, name, table):
        path = self.folder / name
        (pyarrow.csv.write_csv if name.endswith(".csv") else pq.write_table)(table, path)
        return path


def load(dataset, **options):
    return list(fl.Loader(dataset, ROWS // 2, **options))


@job
def csv(table):
    first = table.write("a.csv", table.arrow)
    second = table.write("b.csv", table.arrow.select(table.backwards))
    dtypes = dict.fromkeys(table.backwards, "float32")
    return lambda: (
        load(fl.read_csv([first, second]), shuffle=True),
        load(
            pickle.loads(pickle.dumps(fl.read_csv(first, columns=table.backwards, dtypes=dtypes)))
        ),
    )


@job
def parquet(table):
    features = {name: {"dtype": "float64", "_type": "Value"} for name in table.names}
    notes = {"huggingface": json.dumps({"info": {"features": features}})}
    first = table.write("a.parquet", table.arrow.replace_schema_metadata(notes))
    second = table.write("b.parquet", table.arrow.select(table.backwards))
    return lambda: (
        load(fl.read_parquet([first, second]), shuffle=True),
        load(pickle.loads(pickle.dumps(fl.read_parquet(first, columns=table.backwards)))),
    )


@job
def parquet_structs(table):
    full = table.write("full.parquet", table.of([{"a": [1], "b": 2}] * ROWS))
    empty = table.write("empty.parquet", table.of([None] * ROWS))
    return lambda: (
        fl.read_parquet([empty, full]),
        load(fl.read_parquet(full, columns=table.backwards)),
    )


@job
def command(table):
    program = Path(fl.__file__).parent / "bin/feedline"
    paths = [table.write(name, table.arrow) for name in ("a.csv", "a.parquet")]
    return lambda: [
        subprocess.run([program, *words, path], check=True, capture_output=True)
        for words in (["inspect"], ["inspect", "--json"])
        for path in paths
    ]


@job
def arrays(table):
    numbers = dict.fromkeys(table.names, np.arange(ROWS))
    words = {name: list("abca") for name in table.names}
    return lambda: [load(pickle.loads(pickle.dumps(fl.from_arrays(c)))) for c in (numbers, words)]


@job
def arrow(table):
    source = table.arrow
    return lambda: load(pickle.loads(pickle.dumps(fl.from_arrow(source))))


@job
def sequence(table):
    rows = [dict.fromkeys(table.names, 1)] * ROWS
    return lambda: load(fl.from_sequence(rows))


@job
def projections(table):
    rows, new = table.numbers, {name: f"x{name}" for name in table.backwards}
    return lambda: (
        load(rows.select(*table.backwards), columns=table.names),
        load(rows.drop(*table.backwards[1:])),
        load(rows.rename(new).with_column("more", np.arange(ROWS))),
    )


@job
def inspecting(table):
    rows = table.numbers
    return lambda: (rows.schema, repr(rows), rows[1], rows.column(table.names[-1]))


@job
def joins(table):
    parts = [table.numbers, table.numbers.select(*table.backwards)]
    return lambda: (load(fl.concat(parts)), load(fl.mix(parts, [1, 2], stop="longest")))


@job
def joins_of_times(table):
    parts = [fl.from_arrow(table.of(np.arange(ROWS).astype(f"M8[{u}]"))) for u in ("s", "ms")]
    return lambda: load(fl.concat(parts))


@job
def scaling(table):
    rows, request = table.numbers, {name: [1.0] for name in table.backwards}

    def work():
        chain = fl.Chain(
            fl.SimpleImputer(table.backwards),
            fl.StandardScaler(exclude=table.names[::2]),
            fl.MinMaxScaler(),
            fl.Concatenator(into="features"),
        )
        load(chain.fit_transform(rows))
        chain.save(table.folder / "chain.json")
        return fl.load_preprocessor(table.folder / "chain.json").transform_batch(request)

    return work


@job
def encoding(table):
    rows = table.words
    return lambda: load(
        fl.Chain(
            fl.SimpleImputer(strategy="constant"),
            fl.OrdinalEncoder(),
            fl.HashEncoder(9, columns=table.backwards),
        ).fit_transform(rows)
    )


@job
def resuming(table):
    rows = table.numbers

    def work():
        loader = fl.Loader(rows, 3, shuffle=True, pad_last=True, on_error="replace")
        next(iter(loader))
        again = pickle.loads(pickle.dumps(loader))
        again.load_state_dict(loader.state_dict())
        return list(again), again.stats()

    return work


@job
def functions(table):
    rows = table.numbers
    return lambda: (
        load(rows.map(lambda row: row)),
        load(rows.map_batches(lambda batch: batch, columns=table.backwards)),
        load(rows.map_batches(lambda batch: batch, batch_format="pyarrow")),
    )


@job
def passes(table):
    rows = table.numbers
    return lambda: (
        load(rows.filter(lambda row: True)),
        load(rows.flat_map(lambda row: [dict(reversed(row.items()))])),
    )


@job
def keeping(table):
    rows = table.words
    return lambda: (load(rows.cache()), load(rows.materialize(key="wide")))
