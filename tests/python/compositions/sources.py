"""Stores rows in each kind of source, with random options, and opens the result."""

import csv
import functools
import io
import itertools
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import feedline as fl
from compositions.model import Model, Row
from support.corpora import as_lines, fast_gzip, zstd

_TYPES = pa.int64(), pa.float64(), pa.string(), pa.int64(), pa.int64()
_SCHEMA = pa.schema(zip(Row._fields, _TYPES, strict=True))


def _table(rows):
    return pa.Table.from_pylist([row._asdict() for row in rows], _SCHEMA)


def _column(rows, name):
    values = [getattr(row, name) for row in rows]
    return values if name == "text" else np.array(values)


def _cut(rng, rows):
    """Cuts the rows into the contents of one or more files, some of which may be empty."""
    cuts = sorted(rng.randint(0, len(rows)) for _ in range(rng.choice([0, 0, 1, 2, 6])))
    return [rows[start:end] for start, end in itertools.pairwise([0, *cuts, len(rows)])]


def arrays(rng, rows, folder):
    return fl.from_arrays({name: _column(rows, name) for name in Row._fields})


def sequence(rng, rows, folder):
    return fl.from_sequence([row._asdict() for row in rows], concurrency=rng.choice([1, 3]))


def arrow(rng, rows, folder):
    return fl.from_arrow(pa.concat_tables(map(_table, _cut(rng, rows))))


def parquet(rng, rows, folder):
    options = {
        "compression": rng.choice(["none", "snappy", "zstd", "gzip", "lz4", "brotli"]),
        "row_group_size": rng.choice([1, 3, 10, 50, 1000]),
        "use_dictionary": rng.choice([False, True]),
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "data_page_size": rng.choice([64, 4096, 2**20]),
        "write_batch_size": rng.choice([1, 7, 1024]),
    }
    for number, part in enumerate(_cut(rng, rows)):
        pq.write_table(_table(part), folder / f"{number}.parquet", **options)
    return fl.read_parquet(folder)


def delimited(rng, rows, folder):
    for number, part in enumerate(filter(None, _cut(rng, rows))):
        with (folder / f"{number}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([Row._fields, *part])
    return fl.read_csv(folder, dtypes={"nullable": "int64"}, memory=rng.choice([None, 1]))


def json_lines(rng, rows, folder):
    for number, part in enumerate(_cut(rng, rows)):
        compress = rng.choice([bytes, bytes, fast_gzip, zstd])
        text = as_lines(row._asdict() for row in part)
        (folder / f"{number}.jsonl").write_bytes(compress(text))
    return fl.read_json(folder)


def _add_member(shard, name, value):
    contents = str(value).encode()
    member = tarfile.TarInfo(name)
    member.size = len(contents)
    shard.addfile(member, io.BytesIO(contents))


def tar(rng, rows, folder):
    """A shard holds one text and one number for each row, so the other columns are added."""
    ending, mode = rng.choice([("tar", "w"), ("tar.gz", "w:gz")])
    for number, part in enumerate(filter(None, _cut(rng, rows))):
        with tarfile.open(folder / f"{number}.{ending}", mode) as shard:
            for row in part:
                _add_member(shard, f"{row.id:07}.txt", row.text)
                if not row.is_bad:
                    _add_member(shard, f"{row.id:07}.cls", row.nullable)
    dataset = fl.read_tar(sorted(folder.iterdir())).rename({"txt": "text", "cls": "nullable"})
    for name in "id", "real", "extra":
        dataset = dataset.with_column(name, _column(rows, name))
    return dataset.drop("key")


def _look_up(rows, packs):
    numbers = packs["number"][:, 0]
    return {name: _column([rows[n] for n in numbers], name) for name in Row._fields}


def packed(rng, rows, folder):
    """Each pack has one document, which names a row. A shuffle deals the documents anew.

    This puts `rows` in the order of the packs.
    """
    documents = fl.from_arrow(pa.table({"number": [[n, n] for n in range(len(rows))]}))
    packs = documents.pack("number", 3).select("number")
    dataset = packs.map_batches(functools.partial(_look_up, list(rows))).drop("number")
    rows[:] = [rows[n] for n in packs.column("number")[:, 0]]
    return dataset


# A source that is listed twice is drawn twice as often.
SOURCES = (
    arrays,
    sequence,
    arrow,
    parquet,
    parquet,
    parquet,
    delimited,
    json_lines,
    tar,
    tar,
    packed,
)
WITHOUT_NULLS = arrays, sequence, packed
SLOW_TO_MAKE = sequence, tar


class SourceMaker:
    """Makes random sources in a folder. No two of their rows have the same id."""

    def __init__(self, rng, folder, scale):
        self._rng, self._folder, self._scale = rng, folder, scale
        self._makes_bad_rows = rng.random() < 0.25
        self._next_id = 0

    def _rows(self, count, bad_share):
        rng, first = self._rng, self._next_id
        self._next_id += count
        longest_text = rng.choice([0, 0, 0, 40, 3000]) if count < 300 else 0
        for number in range(first, first + count):
            text = f"r{number}" + rng.randbytes(rng.randint(0, longest_text)).hex()
            is_bad = number > first and rng.random() < bad_share  # The first row sets the columns.
            yield Row(number, number + 0.5, text, None if is_bad else 3 * number, -number)

    def make(self):
        rng = self._rng
        source = rng.choice(SOURCES)
        count = rng.choice([1, 2, 3, 7, 16, 33, 64, 100, 257, rng.randint(1, 700)])
        count *= 1 if source in SLOW_TO_MAKE else self._scale
        has_bad_rows = self._makes_bad_rows and source not in WITHOUT_NULLS and count > 30
        rows = list(self._rows(count, 0.04 if has_bad_rows else 0))
        folder = self._folder / str(rows[0].id)
        folder.mkdir()
        return Model.of_rows(source(rng, rows, folder), f"{source.__name__}({count})", rows)
