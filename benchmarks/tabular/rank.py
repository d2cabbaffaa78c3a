"""One of a machine's ranks. It takes each stage when a line of input tells it to, and answers with
the CPU time that the stage took."""

import sys
import time
from collections.abc import Iterator

import feedline as fl
from tabular.table_jobs import BATCH_SIZE, drain, prepare


def stages(path: str) -> Iterator[None]:
    table = fl.read_csv(path)
    yield
    dataset, _ = prepare(table)
    yield
    loader = fl.Loader(dataset, BATCH_SIZE, shuffle=True)
    yield
    drain(loader)
    yield


if __name__ == "__main__":
    job = stages(sys.argv[1])
    print(0, flush=True)
    for _ in sys.stdin:
        start = time.process_time()
        next(job)
        print(time.process_time() - start, flush=True)
