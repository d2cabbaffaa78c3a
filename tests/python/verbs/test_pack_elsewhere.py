"""Packs whose tokens lie on a web server, and packs that other processes help to make."""

import itertools
import pickle
import re
import threading

import numpy as np
import pytest

import feedline as fl
from support.servers import Proxy
from support.token_files import serve_files, write_megatron
from workers.support import ActorHere, exact

PIECES = 6  # in each pack of the shard "even"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lengths = np.random.default_rng(0).integers(0, 90, 60)
    write_megatron("uneven", [100 * row + np.arange(n) for row, n in enumerate(lengths)])
    write_megatron("even", np.arange(4 * PIECES * 10).reshape(-1, 10))
    with Proxy() as proxy:
        proxy.behave, proxy.ranges = serve_files, set()
        yield proxy


def pack(folder, shard, **options):
    return fl.read_tokens(f"{folder}/{shard}.bin").pack("input_ids", 10 * PIECES, **options)


def two_epochs(dataset, **options):
    with fl.Loader(dataset, 4, shuffle=True, **options) as loader:
        return exact([*loader, *loader])


@pytest.mark.parametrize("strategy", ["best_fit", "concat"])
def test_remote_packs_are_the_local_ones_and_read_each_token_once(server, strategy):
    local, remote = (pack(at, "uneven", strategy=strategy, eos=1) for at in (".", server.url))
    assert two_epochs(pickle.loads(pickle.dumps(remote))) == two_epochs(local)
    server.ranges.clear()
    assert exact(list(remote)) == exact(list(local))
    read = sorted(byte for _, first, last in server.ranges for byte in range(first, last + 1))
    assert read == list(range(np.fromfile("uneven.bin", np.uint8).size))


def test_a_batchs_pieces_are_read_at_the_same_time(server):
    packed, together = pack(server.url, "even"), threading.Barrier(4 * PIECES, timeout=60)

    def wait_for_the_others(request):
        together.wait()
        serve_files(request)

    server.behave = wait_for_the_others
    with fl.Loader(packed, 4, threads=1) as loader:
        assert sorted(next(iter(loader))["input_ids"].flat) == list(range(4 * PIECES * 10))
    together.abort()


@pytest.mark.parametrize("on_error", ["raise", "replace"])
def test_a_failed_read_names_its_document(server, on_error):
    packed = pack(server.url, "even")
    server.behave = lambda request: (
        request.answer(403) if request.headers["Range"] == "bytes=140-159" else serve_files(request)
    )
    place = re.escape(f"{server.url}/even.bin, at token 70 (document 7)")
    with pytest.raises(PermissionError, match=f"{place}.*403"):
        list(fl.Loader(packed, 2, shuffle=True, on_error=on_error))


def test_closing_does_not_wait_for_a_stalled_read(server):
    packed = pack(server.url, "even")
    server.ranges.clear()
    packed[0]
    of_first_pack = {f"bytes={first}-{last}" for _, first, last in server.ranges}
    stalled, closed, gave_up = threading.Event(), threading.Event(), threading.Event()

    def stall(request):
        if request.headers["Range"] in of_first_pack:
            return serve_files(request)
        stalled.set()
        if not closed.wait(20):
            gave_up.set()
        return request.reset()

    server.behave = stall
    with fl.Loader(packed, 1, prefetch=2) as loader:
        batches = iter(loader)
        next(batches)
        assert stalled.wait(60)
    closed.set()
    assert not gave_up.is_set()


def long_mix(server):
    """One corpus is remote, and a function makes the other."""
    made = fl.read_tokens("uneven.bin").map_batches(
        lambda batch: {"input_ids": [row[::-1] for row in batch["input_ids"]]}, uneven=["input_ids"]
    )
    corpora = [pack(server.url, "even"), made.materialize(key="v1").pack("input_ids", 10 * PIECES)]
    mix = fl.mix(corpora, {0: [1, 1], 20: [0, 1]}, rows=70)
    return mix.map_batches(lambda batch: {"sums": batch["labels"].sum(1)}, columns=["labels"])


@pytest.mark.parametrize("workers", [2, ActorHere()], ids=["processes", "actor"])
def test_workers_make_the_same_packs_and_resume(server, workers):
    mix = long_mix(server)
    assert two_epochs(mix, workers=workers) == two_epochs(mix)
    with (
        fl.Loader(mix, 4, shuffle=True) as here,
        fl.Loader(mix, 4, shuffle=True, workers=workers) as there,
    ):
        batches = iter(here)
        list(itertools.islice(batches, 3))
        there.load_state_dict(here.state_dict())
        assert exact(list(there)) == exact(list(batches))
