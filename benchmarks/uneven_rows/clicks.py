"""Window-shuffled click logs from Parquet, with the lists as values and offsets.

Every reader gives the same batch: an array for each single column, and two for each list column.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import feedline as fl
from common.harness import Case, interleave

ROWS = 52 << 16  # This makes two windows, so no reader keeps its blocks from epoch to epoch.
ROWS_IN_GROUP = 1 << 16
GROUPS_IN_FILE = 4
GROUPS_IN_WINDOW = 26  # Feedline chooses this many, so pyarrow mixes its rows equally well.
GROUPS_IN_SMALL_WINDOW = 4  # This mixes less well, and is faster. Ray Data has it too.
FILES_FOR_RAY = 2  # More would only lengthen the benchmark.
BATCH_SIZE = 8192
LISTS = {"tags": 3, "queries": 8, "history": 20}  # with their mean lengths

RATE = "rows for a CPU-second"
Batch = dict[str, Any]
Epoch = Callable[[], Iterable[Batch]]


def make_rows(rng: np.random.Generator, rows: int) -> pa.Table:
    """As in Criteo's logs, vocabularies run from tens to millions, and a few ids are common."""

    def draw_ids(vocabulary: float, count: int) -> Any:
        return (vocabulary ** rng.random(count)).astype(np.int64)

    columns: dict[str, Any] = {"label": (rng.random(rows) < 0.03).astype(np.int32)}
    for n in range(13):
        columns[f"dense{n}"] = np.floor(rng.lognormal(n / 3, 1.5, rows)).astype(np.float32)
    for n, vocabulary in enumerate(np.geomspace(10, 1e7, 26)):
        columns[f"category{n}"] = draw_ids(vocabulary, rows)
    for name, mean in LISTS.items():
        offsets = np.cumulative_sum(rng.geometric(1 / (mean + 1), rows) - 1, include_initial=True)
        columns[name] = pa.ListArray.from_arrays(offsets, draw_ids(1e5, offsets[-1]))
    return pa.table(columns)


def write_logs(folder: Path, rows: int) -> None:
    rng, rows_in_file = np.random.default_rng(0), ROWS_IN_GROUP * GROUPS_IN_FILE
    for first in range(0, rows, rows_in_file):
        table = make_rows(rng, min(rows_in_file, rows - first))
        pq.write_table(table, folder / f"{first:010}.parquet", row_group_size=ROWS_IN_GROUP)


def cut_batches(table: pa.Table) -> Iterator[Batch]:
    """Converts each column once, so that a batch is only slices."""
    arrays = {
        name: column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    singles = {name: array.to_numpy() for name, array in arrays.items() if name not in LISTS}
    lists = {n: (arrays[n].values.to_numpy(), arrays[n].offsets.to_numpy()) for n in LISTS}
    for first in range(0, len(table), BATCH_SIZE):
        batch = {name: values[first : first + BATCH_SIZE] for name, values in singles.items()}
        for name, (values, offsets) in lists.items():
            own = offsets[first : first + BATCH_SIZE + 1].astype(np.int64)
            batch |= {name: values[own[0] : own[-1]], f"{name}.offsets": own - own[0]}
        yield batch


def with_pyarrow(folder: Path, window_groups: int = GROUPS_IN_WINDOW) -> Epoch:
    """It keeps to one thread, which takes the least CPU time."""
    files = [pq.ParquetFile(path) for path in sorted(folder.iterdir())]
    groups = [(file, group) for file in files for group in range(file.num_row_groups)]
    rng = np.random.default_rng(0)

    def epoch() -> Iterator[Batch]:
        order = rng.permutation(len(groups))
        for first in range(0, len(groups), window_groups):
            chosen = [groups[index] for index in order[first : first + window_groups]]
            window = pa.concat_tables(f.read_row_group(g, use_threads=False) for f, g in chosen)
            yield from cut_batches(window.take(rng.permutation(len(window))))

    return epoch


def with_feedline(folder: Path) -> Epoch:
    collate = dict.fromkeys(LISTS, fl.Jagged())
    loader = fl.Loader(fl.read_parquet(folder), BATCH_SIZE, shuffle="window", collate=collate)
    return lambda: loader


def join_lists(batch: Batch) -> Iterator[Batch]:
    for name in LISTS:
        lengths = np.fromiter(map(len, batch[name]), np.int64)
        batch[f"{name}.offsets"] = np.cumulative_sum(lengths, include_initial=True)
        batch[name] = np.concatenate(batch[name])
    yield batch


def with_ray_data(folder: Path, batch_format: str = "numpy") -> Epoch:
    """NumPy batches are its default, and have an object for each list. Arrow ones are faster."""
    import ray.data

    ray.init("local", logging_level="ERROR", log_to_driver=False, include_dashboard=False)
    ray.data.DataContext.get_current().enable_progress_bars = False
    paths = [str(path) for path in sorted(folder.iterdir())[:FILES_FOR_RAY]]
    logs = ray.data.read_parquet(paths, shuffle="files")
    convert = cut_batches if batch_format == "pyarrow" else join_lists

    def epoch() -> Iterator[Batch]:
        for batch in logs.iter_batches(
            batch_size=BATCH_SIZE,
            batch_format=batch_format,
            local_shuffle_buffer_size=GROUPS_IN_SMALL_WINDOW * ROWS_IN_GROUP,
        ):
            yield from convert(batch)

    return epoch


READERS: dict[str, Callable[[Path], Epoch]] = {
    "feedline": with_feedline,
    "pyarrow": with_pyarrow,
    "pyarrow_small_window": lambda folder: with_pyarrow(folder, GROUPS_IN_SMALL_WINDOW),
    "ray_data": with_ray_data,
    "ray_data_arrow": lambda folder: with_ray_data(folder, "pyarrow"),
}


def cpu_seconds() -> float:
    """Those of this process and of all the processes under it."""
    seconds = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            seconds += sum(child.cpu_times()[:4])
    return seconds


def measure(reader: str, folder: Path) -> dict[str, float]:
    """Times the second epoch."""
    epoch = READERS[reader](folder)
    for _ in epoch():
        pass
    start, cpu, own_cpu = time.perf_counter(), cpu_seconds(), time.thread_time()
    sizes = [len(batch["label"]) for batch in epoch()]
    own_cpu, seconds = time.thread_time() - own_cpu, time.perf_counter() - start
    return {
        RATE: sum(sizes) / (cpu_seconds() - cpu),
        "rows/s": sum(sizes) / seconds,
        "CPU of the trainer's thread (ms/batch)": 1e3 * own_cpu / len(sizes),
    }


def main(folder: Path, scale: float, repeats: int) -> None:
    write_logs(folder, round(ROWS * scale))
    cases = {name: Case("uneven_rows.clicks", name, folder, headline=RATE) for name in READERS}
    interleave(cases, repeats)
    for figure in cases["feedline"].reports[0]:
        medians = {n: statistics.median(r[figure] for r in c.reports) for n, c in cases.items()}
        for name, median in medians.items():
            ratio = medians["feedline"] / median
            print(f"clicks, {figure}, {name}: {median:.4g} (Feedline's is {ratio:.3g}x)")


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]))))
