"""How requests are spread over connections."""

import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import feedline as fl
from stores.readers import put


def test_many_requests_are_in_flight_on_kept_connections(proxy):
    loader = fl.Loader(fl.read_images("s3://data/images"), 30, prefetch=1)
    together = threading.Barrier(30, timeout=20)
    proxy.behave = lambda request: (together.wait(), request.forward())
    proxy.requests.clear()
    for _ in range(3):
        assert len(next(iter(loader))["image"]) == 30
    assert len(proxy.requests) >= 90
    assert len({request.client_address for request in proxy.requests}) < 40
    together.abort()


def test_a_long_range_comes_in_parts(s3, proxy, tmp_path):
    values = [np.random.default_rng(n).bytes(100_000) for n in range(200)]
    pq.write_table(pa.table({"blob": values}), tmp_path / "long.parquet")
    put(s3, "long.parquet", (tmp_path / "long.parquet").read_bytes())
    dataset = fl.read_parquet("s3://data/long.parquet")
    proxy.requests.clear()
    assert dataset.column("blob").tolist() == values
    assert len(proxy.requests) == 3


def test_a_forked_child_has_connections_of_its_own(proxy, local):
    script = """
import os, feedline as fl
dataset = fl.read_images("s3://data/images")
expected = dataset.column("image").tolist()
child = os.fork()
assert dataset.column("image").tolist() == expected
os._exit(0) if child == 0 else exit(os.waitpid(child, 0)[1])"""
    subprocess.run([sys.executable, "-c", script], check=True)
