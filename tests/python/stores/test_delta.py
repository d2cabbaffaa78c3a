"""Any path inside a Delta table warns, because the table keeps files that it has replaced."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from stores.readers import put
from support.servers import Proxy

pq.write_table(pa.table({"x": [1]}), PARQUET := io.BytesIO())
DATA = ["lake/t/p=0/q=1/part-0.parquet", "lake/t/p=1/q=1/part-1.parquet", "lake/u/part-2.parquet"]
FILES = dict.fromkeys(DATA, PARQUET.getvalue()) | {"lake/t/_delta_log/_last_checkpoint": b"{}"}
INSIDE = [
    ["lake/t"],
    ["lake/t/**/*.parquet"],
    ["lake/t/p=*"],
    ["lake/t/p=1/q=1"],
    ["lake/t/p={0,1}/q=1/"],
    ["lake"],
    ["lake/*/p=0"],
    [DATA[2], DATA[1]],
]


def check(root, inside):
    for paths in inside:
        with pytest.warns(fl.FeedlineWarning, match="lake/t/ is a Delta table") as caught:
            fl.read_parquet([f"{root}/{path}" for path in paths])
        assert len(caught) == 1, paths
    assert len(fl.read_parquet(f"{root}/{DATA[2]}")) == 1


def test_on_disk(tmp_path, monkeypatch):
    for name, contents in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(contents)
    (tmp_path / "link").symlink_to(tmp_path / "lake/t/p=0")
    check(tmp_path, [*INSIDE, ["link"]])
    monkeypatch.chdir(tmp_path / "lake/t/p=0")
    with pytest.warns(fl.FeedlineWarning, match="Delta"):
        fl.read_parquet("q=1/*.parquet")
    assert len(fl.read_parquet("../../u")) == 1


def test_in_a_bucket(s3, proxy):
    for name, contents in FILES.items():
        put(s3, name, contents)
    check("s3://data", INSIDE)


def test_on_a_web_server(monkeypatch):
    def serve(request):
        contents = FILES.get(request.path[1:])
        request.answer(200, contents) if contents else request.answer(404)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Proxy() as server:
        server.behave = serve
        check(server.url, [[DATA[0]], [DATA[2], DATA[1]]])
