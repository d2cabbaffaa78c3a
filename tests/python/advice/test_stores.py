"""Advice on remote data, on the cache folder, and on shuffling data that is read in blocks."""

import pickle
import sys
import zipfile
from functools import partial
from pathlib import Path

import pytest

import feedline as fl
from advice.following import Case, advised, numbers, read, rows, saved
from support.servers import Proxy
from support.shards import write_shard
from support.token_files import serve_files


@pytest.fixture
def site(monkeypatch):
    """A web server on loopback, which serves the test's folder."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Proxy() as server:
        server.behave, server.ranges = serve_files, set()
        saved("a.txt", "line\n")
        yield server


def test_headers_come_from_the_environment(site, monkeypatch):
    def sent(value):
        storage = pickle.loads(pickle.dumps(fl.Storage(headers={"Authorization": value})))
        fl.read_text(f"{site.url}/a.txt", storage=storage)
        return site.requests[-1].headers["Authorization"]

    with advised('put it in an environment variable, and give "$NAME"'):
        sent("a secret")
    monkeypatch.delenv("SITE_KEY", raising=False)
    with advised("needs the environment variable SITE_KEY"):
        sent("$SITE_KEY")
    monkeypatch.setenv("SITE_KEY", "a secret")
    assert sent("$SITE_KEY") == "a secret"


def test_files_on_the_web_are_named_and_not_matched(site):
    saved("00.txt", "line\n")
    Case(
        "cannot be listed, so name the files, or give a range such as {00..99}",
        partial(fl.read_text, f"{site.url}/*.txt"),
        partial(fl.read_text, [f"{site.url}/00.txt"]),
        partial(fl.read_text, site.url + "/{00..00}.txt"),
        gives={"text": ["line"]},
    ).follow()


def test_a_protocol_is_spelt_rightly(tmp_path):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.txt", "line\n")
    Case(
        "no such protocol; check its spelling",
        partial(fl.read_text, f"zpi://a.txt::{tmp_path}/a.zip"),
        partial(fl.read_text, f"zip://a.txt::{tmp_path}/a.zip"),
        gives={"text": ["line"]},
    ).follow()


def test_keys_move_from_a_path_to_the_environment(site, monkeypatch):
    site.behave = lambda request: request.answer(200, b"contents")

    def download(path):
        step = fl.Download(storage=fl.Storage(endpoint=site.url))
        return rows(file=[path]).transform("file", step)[0]["file"]

    with advised("put them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"):
        download("s3://key:secret@data/a")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    assert download("s3://data/a") == b"contents"
    assert "Credential=key/" in site.requests[-1].headers["Authorization"]


def test_a_missing_package_is_installed_or_done_without(monkeypatch):
    halves = numbers().transform("n", fl.Cast("bfloat16"))
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "ml_dtypes", None)
        with advised('without to="torch" that type needs ml_dtypes: pip install ml_dtypes'):
            read(halves)
        assert read(fl.Loader(halves, 6, to="torch"))
    assert read(halves)


def test_shards_without_random_access_are_shuffled_in_another_way():
    write_shard("a.tgz", [(f"{n}.bin", bytes(2**16)) for n in range(2)], "w:gz", compresslevel=1)
    shards = fl.read_tar([saved(f"{n}.tgz", Path("a.tgz").read_bytes()) for n in range(256)])
    Case(
        'reads a block for each row; pass shuffle="window" or raise memory_limit',
        partial(fl.Loader, shards, 4, shuffle="global", memory_limit="40MB", threads=1),
        {"memory_limit": "128MB"},
        {"shuffle": "window"},
    ).follow()
