"""Hashing 26 columns of text from Parquet into ids, in batches of 8,192.

Every reader gives the same ids, and is timed from the file to the batch. The last peer hashes
only the distinct values of each row group, which is the most that Python can do to save work.
"""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh64_intdigest

import feedline as fl
from common.harness import Case, interleave

ROWS = 1 << 20
ROWS_IN_GROUP = 1 << 16
BATCH_SIZE = 8192
BUCKETS = 1_000_003
NAMES = [f"category_{n}" for n in range(26)]

RATE = "rows for a CPU-second"
Batch = dict[str, Any]


def write_log(path: Path, rows: int) -> None:
    """As in Criteo's logs, a value is 8 hex digits, and vocabularies run from tens to millions."""
    rng = np.random.default_rng(0)
    columns = {}
    for name, vocabulary in zip(NAMES, np.geomspace(10, 1e7, len(NAMES)), strict=True):
        ranks = (vocabulary ** rng.random(rows)).astype(np.uint32)
        digits = (ranks * np.uint32(2654435761)).tobytes().hex().encode()
        columns[name] = pa.array(np.frombuffer(digits, "S8")).cast(pa.string())
    pq.write_table(pa.table(columns), path, row_group_size=ROWS_IN_GROUP)


def with_defaults(path: Path, **options: Any) -> Iterable[Batch]:
    """A file this small is kept decoded for the next epoch, and fresh memory for that is costly."""
    ids = fl.HashEncoder(BUCKETS).transform(fl.read_parquet(path))
    return fl.Loader(ids, BATCH_SIZE, **options)


def with_feedline(path: Path) -> Iterable[Batch]:
    """Under this limit the file streams through, as it does for the peers."""
    return with_defaults(path, memory_limit="256MB")


def hash_all(values: Any) -> Any:
    """Bytes are quicker to make and to hash than str."""
    keys = values.cast(pa.binary()).to_numpy(zero_copy_only=False)
    hashes = np.fromiter(map(xxh64_intdigest, keys), np.uint64, len(keys))
    return (hashes % np.uint64(BUCKETS)).view(np.int64)


def with_python(path: Path) -> Iterator[Batch]:
    for batch in pq.ParquetFile(path).iter_batches(BATCH_SIZE, use_threads=False):
        yield {name: hash_all(batch[name]) for name in NAMES}


def with_dictionaries(path: Path) -> Iterator[Batch]:
    file = pq.ParquetFile(path, read_dictionary=NAMES)
    for group in file.iter_batches(ROWS_IN_GROUP, use_threads=False):
        ids = {n: hash_all(group[n].dictionary)[group[n].indices.to_numpy()] for n in NAMES}
        for first in range(0, len(group), BATCH_SIZE):
            yield {name: column[first : first + BATCH_SIZE] for name, column in ids.items()}


READERS: dict[str, Callable[[Path], Iterable[Batch]]] = {
    "feedline": with_feedline,
    "feedline, default memory_limit": with_defaults,
    "pyarrow and xxhash": with_python,
    "pyarrow and xxhash, distinct values only": with_dictionaries,
}


def measure(reader: str, path: Path) -> dict[str, float]:
    """The first epoch is untimed, since it pays for imports. It gives the sum of the ids."""
    total = sum(int(ids.sum()) for batch in READERS[reader](path) for ids in batch.values())
    start = time.process_time()
    rows = sum(len(batch[NAMES[0]]) for batch in READERS[reader](path))
    return {RATE: rows / (time.process_time() - start), "sum": total}


def main(folder: Path, scale: float, repeats: int) -> None:
    path = folder / "log.parquet"
    write_log(path, round(ROWS * scale))
    cases = {name: Case("uneven_rows.hashing", name, path, headline=RATE) for name in READERS}
    results = interleave(cases, repeats)
    if len({report["sum"] for case in cases.values() for report in case.reports}) > 1:
        raise RuntimeError("the readers gave different ids")
    for name, samples in results.items():
        ratio = results["feedline"].median / samples.median
        print(f"hashing, {RATE}, {name}: {samples.describe(0)} (Feedline's is {ratio:.3g}x)")


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]))))
