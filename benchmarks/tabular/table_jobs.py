"""One measurement on the table of biopsies, in a process of its own. It prints a line of JSON.

Imports and a framework's start are left out of the times. The cache folder starts empty.
"""

import argparse
import hashlib
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from common.harness import BENCHMARKS, peak_memory

sys.path.append(str(BENCHMARKS.parent / "examples"))
import biopsies

BATCH_SIZE = biopsies.BATCH_SIZE
Report = dict[str, Any]


def seconds_for(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def drain(batches: Iterable[Any]) -> None:
    for _ in batches:
        pass


def prepare(table: fl.Dataset) -> tuple[fl.Dataset, fl.Preprocessor]:
    table = table.drop("id")
    preprocessor = biopsies.make_preprocessor().fit(table)
    return preprocessor.transform(table), preprocessor


def with_feedline(path: Path) -> Report:
    marks = [time.perf_counter()]
    table = (fl.read_parquet if path.suffix == ".parquet" else fl.read_csv)(path)
    marks.append(time.perf_counter())
    dataset, preprocessor = prepare(table)
    marks.append(time.perf_counter())
    loader = fl.Loader(dataset, BATCH_SIZE, shuffle=True)
    marks.append(time.perf_counter())
    drain(loader)
    marks.append(time.perf_counter())
    report: Report = dict(zip(["open", "fit", "pack", "first epoch"], np.diff(marks), strict=True))
    report["seconds"] = marks[-1] - marks[0]
    # A CSV table is materialised during its second epoch, if at all.
    for epoch in ("second epoch", "later epoch"):
        report[epoch] = seconds_for(lambda: drain(loader))
    summed = hashlib.sha256()
    for batch in loader:
        summed.update(batch["features"])
        summed.update(batch["diagnosis"])
    request = {f"x{n}": [1.5] for n in range(biopsies.FEATURES)}
    times = [seconds_for(lambda: preprocessor.transform_batch(request)) for _ in range(1000)]
    return report | {"digest": summed.hexdigest(), "request (us)": 1e6 * statistics.median(times)}


def with_feedline_again(path: Path) -> Report:
    fl.read_csv(path)
    return with_feedline(path)


def shuffled_batches(features: Any, labels: Any) -> Iterator[Any]:
    order = np.random.default_rng().permutation(len(labels))
    for first in range(0, len(order), BATCH_SIZE):
        rows = order[first : first + BATCH_SIZE]
        yield features[rows], labels[rows]


def prepare_with_pandas(path: Path, engine: str) -> tuple[Any, Any]:
    import pandas
    from sklearn.preprocessing import LabelEncoder, StandardScaler

    frame = pandas.read_csv(path, engine=engine, dtype={"diagnosis": "category"})
    labels = LabelEncoder().fit_transform(frame.pop("diagnosis").cat.codes)
    scaled = StandardScaler(copy=False).fit_transform(frame.drop(columns="id"))
    return np.ascontiguousarray(scaled, np.float32), labels


def with_pandas(path: Path, engine: str) -> Report:
    import pandas  # noqa: F401
    import sklearn.preprocessing  # noqa: F401

    start = time.perf_counter()
    arrays = prepare_with_pandas(path, engine)
    drain(shuffled_batches(*arrays))
    seconds = time.perf_counter() - start
    return {
        "seconds": seconds,
        "later epoch": seconds_for(lambda: drain(shuffled_batches(*arrays))),
    }


def with_polars(path: Path) -> Report:
    import polars

    return {"seconds": seconds_for(lambda: polars.read_csv(path))}


def with_ray_data(path: Path) -> Report:
    """Materialised once it is parsed, so that fitting does not parse it again."""
    import ray.data
    from ray.data.preprocessors import Chain, Concatenator, LabelEncoder, StandardScaler

    ray.init(logging_level="ERROR", log_to_driver=False)
    ray.data.DataContext.get_current().enable_progress_bars = False
    ray.data.range(8).count()
    names = [f"x{n}" for n in range(biopsies.FEATURES)]
    join = Concatenator(names, "features", dtype=np.float32)
    start = time.perf_counter()
    table = ray.data.read_csv(str(path)).select_columns(["diagnosis", *names]).materialize()
    ready = Chain(StandardScaler(names), LabelEncoder("diagnosis"), join).fit_transform(table)
    drain(ready.iter_batches(batch_size=BATCH_SIZE, local_shuffle_buffer_size=100_000))
    return {"seconds": time.perf_counter() - start}


def train(model: Any, *data: Any, **options: Any) -> float:
    """The second epoch's seconds: the first includes tracing."""
    import keras

    marks: list[float] = []
    timer = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: marks.append(time.perf_counter())
    )
    model.fit(*data, epochs=2, callbacks=[timer], verbose=0, **options)
    return marks[1] - marks[0]


def keras_with_feedline(path: Path) -> Report:
    import keras

    start = time.perf_counter()
    model, sets = biopsies.build_model(keras), biopsies.prepare(path)[:2]
    batches, held_out = (
        fl.Loader(dataset, BATCH_SIZE, shuffle=dataset is sets[0]).to_tf("features", "diagnosis")
        for dataset in sets
    )
    epoch = train(model, batches, shuffle=False)
    accuracy = model.evaluate(held_out, verbose=0)[1]
    return {"seconds": time.perf_counter() - start, "epoch": epoch, "accuracy": accuracy}


def keras_with_pandas(path: Path) -> Report:
    import keras
    from sklearn.model_selection import train_test_split

    start = time.perf_counter()
    model = biopsies.build_model(keras)
    sets = train_test_split(*prepare_with_pandas(path, "pyarrow"), train_size=0.8, random_state=0)
    epoch = train(model, sets[0], sets[2], batch_size=BATCH_SIZE)
    accuracy = model.evaluate(sets[1], sets[3], batch_size=BATCH_SIZE, verbose=0)[1]
    return {"seconds": time.perf_counter() - start, "epoch": epoch, "accuracy": accuracy}


JOBS: dict[str, Callable[[Path], Report]] = {
    "feedline": with_feedline,
    "feedline-again": with_feedline_again,
    "pandas": lambda path: with_pandas(path, "c"),
    "pandas-pyarrow": lambda path: with_pandas(path, "pyarrow"),
    "polars": with_polars,
    "ray": with_ray_data,
    "keras-feedline": keras_with_feedline,
    "keras-pandas": keras_with_pandas,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("table", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FEEDLINE_CACHE_DIR"] = cache
        report = JOBS[given.job](given.table)
    print(json.dumps(report | {"peak (MB)": peak_memory() / 1e6}))
