import contextlib
import itertools
import json
import os
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import feedline as fl
from support.pictures import make_folder, training

SHUFFLES = [False, True, "global", "window", "local"]


@pytest.fixture(scope="module")
def images(folder):
    return training(folder).with_column("n", range(30))


def ids(batches):
    return [int(n) for batch in batches for n in batch["n"]]


def test_the_main_job(folder):
    loader = fl.Loader(training(folder, 224), batch_size=8, shuffle=True, to="torch", device="cpu")
    batches = list(loader)
    assert [len(batch["path"]) for batch in batches] == [8, 8, 8, 6]
    assert (len(loader), loader.epoch) == (4, 1)
    assert batches[0]["image"].shape == (8, 3, 224, 224)
    assert (batches[0]["image"].dtype, batches[0]["label"].dtype) == (torch.float32, torch.int64)
    for batch in batches:
        assert [f"class{label}" for label in batch["label"]] == [
            path.split("/")[-2] for path in batch["path"]
        ]


def test_columns_make_tuples(images):
    ((valid, n),) = fl.Loader(images, 32, columns=["valid", "n"], pad_last=True)
    assert n[valid].tolist() == list(range(30))
    assert valid.tolist() == [True] * 30 + [False] * 2


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize(
    ("tail", "sizes"),
    [
        ({}, [[4, 4], [4, 4], [4, 3], [4, 3]]),
        ({"drop_last": True}, [[7]] * 4),
        ({"pad_last": True}, [[7, 7]] * 4),
    ],
)
def test_ranks_share_the_rows_and_stay_in_step(images, shuffle, tail, sizes):
    ranks = [
        list(fl.Loader(images, 7, shuffle=shuffle, rank=rank, world_size=4, **tail))
        for rank in range(4)
    ]
    assert [[len(batch["n"]) for batch in batches] for batches in ranks] == sizes
    seen = [n for rank in ranks for batch in rank for n in batch["n"][batch.get("valid", ...)]]
    assert len(seen) == len(set(seen)) == (28 if "drop_last" in tail else 30)


def test_ranks_and_their_shares_come_from_torchruns_variables(images, monkeypatch):
    alone = fl.Loader(images, 5).stats().as_dict()
    expected = ids(fl.Loader(images, 5, rank=2, world_size=3))
    monkeypatch.setenv("WORLD_SIZE", "3")
    with pytest.raises(ValueError, match="RANK is not set"):
        next(iter(fl.Loader(images, 5)))
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert ids(fl.Loader(images, 5)) == expected
    assert ids(fl.Loader(images, 5, rank=0, world_size=1)) == list(images.column("n"))
    shared = fl.Loader(images, 5).stats().as_dict()
    assert shared["threads"] == max(alone["threads"] // 2, 1)
    assert shared["memory_limit_bytes"] == alone["memory_limit_bytes"] // 2


def test_a_row_has_the_same_pixels_on_any_rank(images):
    def pixels(rank, world_size, **options):
        loader = fl.Loader(images, 5, shuffle=True, rank=rank, world_size=world_size, **options)
        return {n: x.tobytes() for b in loader for n, x in zip(b["n"], b["image"], strict=True)}

    assert pixels(0, 1) == pixels(0, 2) | pixels(1, 2) == pixels(1, 2, shard=False)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_resuming_at_any_step_gives_the_same_batches(images, shuffle):
    def make():
        return fl.Loader(images, 4, shuffle=shuffle, seed=2**64 - 1, rank=1, world_size=2)

    loader, states, batches = make(), [], []
    for _ in range(2):
        for batch in loader:
            batches.append(batch)
            states.append(json.dumps(loader.state_dict()))
    for done, state in enumerate(states[:-1], 1):
        resumed = make()
        resumed.load_state_dict(json.loads(state))
        resumed.sampler.set_epoch(done // 4)
        np.testing.assert_equal(list(resumed), batches[done : done // 4 * 4 + 4])
    assert loader.state_dict(consumed=3) == json.loads(states[6])


def test_resuming_reads_nothing_that_was_handed_over(tmp_path):
    dataset = training(make_folder(tmp_path, 12))
    with fl.Loader(dataset, 4, shuffle=True) as loader:
        for path in next(iter(loader))["path"]:
            os.remove(path)
    resumed = fl.Loader(dataset, 3, shuffle=True)
    resumed.load_state_dict(loader.state_dict())
    assert [len(batch["path"]) for batch in resumed] == [3, 3, 2]


def test_a_state_follows_copied_files_and_refuses_others(folder, tmp_path):
    loader = fl.Loader(training(folder), 4, shuffle=True)
    next(iter(loader))
    state = loader.state_dict()
    copied = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copy)
    assert fl.Loader(training(copied), 4, shuffle=True).fingerprint == loader.fingerprint
    larger = fl.Loader(training(copied, 64), 4, shuffle=True)
    larger.load_state_dict(state)
    assert larger.fingerprint != loader.fingerprint

    for options, words in (({"seed": 1, "shuffle": True}, "seed=0"), ({}, 'shuffle "global"')):
        with pytest.raises(ValueError, match=words):
            fl.Loader(training(copied), 4, **options).load_state_dict(state)
    (copied / "class0/000.jpg").rename(copied / "class0/000a.jpg")
    with pytest.raises(ValueError, match="other data"):
        fl.Loader(training(copied), 4, shuffle=True).load_state_dict(state)


def test_a_position_that_leaves_no_whole_step(images):
    loader = fl.Loader(images, 25)
    next(iter(loader))
    resumed = fl.Loader(images, 10, drop_last=True)
    resumed.load_state_dict(loader.state_dict())
    assert (list(resumed), resumed.epoch, len(list(resumed))) == ([], 1, 3)


def test_an_abandoned_epoch_starts_again(images):
    loader = fl.Loader(images, 8, shuffle=True)
    unused = iter(loader)
    first = ids([next(iter(loader))])
    assert ids(loader)[:8] == first
    assert ids([next(unused)]) != first
    next(iter(loader)), next(iter(loader))
    with pytest.warns(fl.FeedlineWarning, match="set_epoch"):
        next(iter(loader))


def take(loader, batches):
    return ids(itertools.islice(loader, batches))


@pytest.mark.parametrize("shuffle", [*SHUFFLES[1:], "resample"])
def test_leaving_an_epoch_after_more_than_a_peek_warns_when_it_comes_again(images, shuffle):
    if shuffle == "resample":
        loader = fl.Loader(images.resample(np.ones(30)), 2)
    else:
        loader = fl.Loader(images, 2, shuffle=shuffle)
    loader.set_epoch(1)
    take(loader, 2)
    first = take(loader, 3)
    with pytest.warns(fl.FeedlineWarning, match="after 3 batches.*set_epoch") as seen:
        assert take(loader, 3) == first
    assert [warning.filename for warning in seen] == [__file__]
    loader.set_epoch(2)
    assert take(loader, 3) != first


def test_batches_that_are_meant_to_come_again_give_no_warning(images):
    in_order, named = fl.Loader(images, 2), fl.Loader(images, 2, shuffle=True)
    assert take(in_order, 5) == take(in_order, 5)
    unfinished = iter(named)
    first = take(unfinished, 5)
    named.set_epoch(0)
    assert take(named, 5) == first


@pytest.mark.parametrize("to", ["numpy", "torch"])
def test_threads_that_share_an_iterator_get_each_batch_once(to):
    loader = fl.Loader(fl.from_arrays({"n": np.arange(600)}), 3, shuffle=True, to=to)

    def drain(batches):
        sys.setprofile(lambda *_: os.sched_yield())  # Another thread may run at every call.
        return ids(batches)

    with ThreadPoolExecutor(4) as threads:
        for epoch in range(2):
            shares = threads.map(drain, [iter(loader)] * 4)
            assert sorted(itertools.chain(*shares)) == list(range(600))
            assert (loader.state_dict()["epoch"], loader.state_dict()["position"]) == (epoch + 1, 0)


def test_an_interrupt_after_any_call_loses_no_batch():
    loader = fl.Loader(fl.from_arrays({"n": np.arange(200)}), 2)
    batches, received = iter(loader), []

    def interrupt(frame, event, function):
        if event == "c_return" and frame.f_globals is not globals() and next(calls_left, 0) == 0:
            assert loader.state_dict()["position"] == len(received)
            raise KeyboardInterrupt

    for calls in range(40):
        calls_left = iter(range(calls, 0, -1))
        sys.setprofile(interrupt)
        with contextlib.suppress(KeyboardInterrupt):
            received.extend(next(batches)["n"])
        sys.setprofile(None)
    assert 0 < len(received) < 80
    assert received + ids(batches) == list(range(200))


def test_a_peek_changes_neither_a_copy_nor_the_state_after_set_epoch(images):
    loader = fl.Loader(images, 8, shuffle=True)
    list(loader)
    before = loader.state_dict()
    next(iter(loader))
    copied = pickle.loads(pickle.dumps(loader))
    loader.set_epoch(1)
    assert loader.state_dict() == before
    assert ids(copied) == ids(loader)
    assert ids(pickle.loads(pickle.dumps(loader))) == ids(loader)


@pytest.mark.parametrize("to", ["numpy", "torch"])
def test_a_view_keeps_its_memory_and_the_rest_is_reused(images, to):
    loader = fl.Loader(images, 10, to=to, prefetch=1)
    view = next(iter(loader))["image"][3, 1]
    view[:] = 7
    addresses = [np.asarray(batch["image"]).ctypes.data for _ in range(10) for batch in loader]
    loader.close()
    assert (view == 7).all()
    assert len(set(addresses)) <= 5
    assert all(address % 64 == 0 for address in addresses)


def test_a_row_that_cannot_fit_in_memory_is_named(folder):
    dataset = fl.read_images(folder).limit(2).transform("image", fl.Resize(2000))
    with pytest.raises(MemoryError, match=r"000\.jpg \(row 0\): .*memory_limit is 4\.0 MiB"):
        list(fl.Loader(dataset, 1, memory_limit="4MiB", on_error="replace"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"batch_size": 2.5}, "whole number"),
        ({"shuffle": "yes"}, "shuffle must be one of"),
        ({"to": "tensorflow"}, "to must be one of"),
        ({"device": "cuda"}, 'need to="torch"'),
        ({"threads": -1}, "negative"),
        ({"rank": 2, "world_size": 2}, "rank must be at most 1"),
        ({"rank": 0, "world_size": 31}, "drop_last=True.*pad_last=True"),
        ({"memory_limit": "100kB"}, "raise memory_limit"),
        ({"memory_limit": "lots"}, "not a size"),
        ({"max_errors": 1.5}, "max_errors"),
        ({"columns": ["valid"]}, 'no column "valid"'),
    ],
)
def test_bad_options_are_refused(images, options, words):
    with pytest.raises(fl.FeedlineError, match=words):
        fl.Loader(images, **{"batch_size": 4, **options})
