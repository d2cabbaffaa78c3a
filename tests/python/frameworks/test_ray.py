"""Shards need no cluster, so only the last test starts one."""

import inspect
import json
import os
import pickle
import threading
from types import FunctionType, SimpleNamespace

import numpy as np
import pytest
import ray.data
import torch
from ray.data.collate_fn import ArrowBatchCollateFn, PandasBatchCollateFn

import feedline as fl
import feedline.ray
from support.launching import run
from support.paths import JOBS

ROWS = fl.from_sequence([{"n": n, "x": np.full(2, n / 2), "word": f"w{n}"} for n in range(30)])


def shards(world_size=1, **options):
    config = pickle.loads(pickle.dumps(feedline.ray.DataConfig(**options)))
    assert not callable(config)
    by_rank = config.configure({"train": ROWS}, world_size, None, None)
    return [pickle.loads(pickle.dumps(named["train"])) for named in by_rank]


def ids(batches):
    return [int(n) for batch in batches for n in batch["n"]]


@pytest.mark.parametrize("method", ["iter_batches", "iter_torch_batches"])
def test_the_arguments_are_rays(method):
    ours, rays = (
        inspect.signature(getattr(kind, method)).parameters
        for kind in (feedline.ray.Shard, ray.data.DataIterator)
    )
    assert list(ours) == list(rays)
    assert [name for name in ours if ours[name].default != rays[name].default] == [
        "prefetch_batches"
    ]


def test_only_the_named_datasets_are_split():
    split = [ids(shard.iter_batches(batch_size=4)) for shard in shards(3)]
    assert sorted(n for rank in split for n in rank) == list(range(30))
    for shard in shards(3, datasets_to_split=["other"]):
        assert ids(shard.iter_batches()) == list(range(30))


def test_buckets_carry_on_from_call_to_call_and_to_other_shards():
    rows = fl.from_sequence([{"n": n, "x": np.ones(1 + n % 30)} for n in range(90)])
    options = {"bucket_by": "x", "max_size": 100, "shuffle": True}
    config = feedline.ray.DataConfig(loader_options=options)
    before, after = ([s["train"] for s in config.configure({"train": rows}, n)] for n in (2, 3))
    batches = [next(iter(shard.iter_batches(batch_size=5))) for shard in before]
    for shard in after:
        shard.load_state_dict(before[0].state_dict())
        batches += shard.iter_batches(batch_size=9)
    assert sorted(ids(batches)) == list(range(90))
    assert all(len(batch["n"]) * max(map(len, batch["x"])) <= 100 for batch in batches)
    kept = after[0].materialize()
    assert ids(kept.iter_batches(batch_size=9)) == ids(after[0].iter_batches(batch_size=9))


def test_a_materialised_shard_makes_its_own_rows_once():
    seen = []
    noted = ROWS.map(lambda row: seen.append(row["n"]) or {"m": row["n"]})
    config = feedline.ray.DataConfig(loader_options={"shuffle": True})
    shard = config.configure({"train": noted}, 2, None, None)[1]["train"].materialize()
    seen.clear()
    first = ids(shard.iter_batches(batch_size=5))
    second = ids(shard.iter_batches(batch_size=5))
    assert len(first) == 15
    assert first != second
    assert sorted(first) == sorted(second)
    assert sorted(seen) == sorted(first)


def test_the_epoch_carries_on_from_call_to_call():
    (shard,) = shards(loader_options={"seed": 5})
    loader = fl.Loader(ROWS, 30, shuffle=True, seed=5)
    again = shard.iter_batches(batch_size=4, local_shuffle_buffer_size=1)
    assert len(again) == 8
    assert ids(again) == ids(loader)
    assert ids(shard.iter_torch_batches(batch_size=7, local_shuffle_buffer_size=0)) == ids(loader)
    assert ids(again) == ids(loader)
    assert ids(shard.iter_batches(batch_size=7, drop_last=True)) == list(range(28))
    other = fl.Loader(ROWS, 30, shuffle=True, seed=6)
    other.set_epoch(4)
    assert ids(shard.iter_batches(local_shuffle_buffer_size=9, local_shuffle_seed=6)) == ids(other)
    assert shard.epoch == 5
    assert "30 rows in 1 batches" in shard.stats()


def test_a_state_resumes_on_another_world_size():
    shuffled = {"local_shuffle_buffer_size": 10}
    seen = []
    for shard in shards(2):
        shard.set_epoch(3)
        seen += ids([next(iter(shard.iter_batches(batch_size=4, **shuffled)))])
        state = json.loads(json.dumps(shard.state_dict()))
    for shard in shards(3):
        batches = shard.iter_torch_batches(batch_size=2, **shuffled)
        shard.load_state_dict(state)
        shard.set_epoch(3)
        with pytest.raises(ValueError, match="saved with shuffle"):
            ids(shard.iter_batches())
        seen += ids(batches)
        assert shard.epoch == 4
    assert sorted(seen) == list(range(30))


@pytest.mark.parametrize("named_epoch", [0, 1])
def test_a_lengthened_run_goes_on_whichever_epoch_is_named(named_epoch):
    def run(rows):
        config = feedline.ray.DataConfig()
        return config.configure({"train": fl.mix([ROWS], [1], rows=rows)}, 1, None, None)[0][
            "train"
        ]

    short, same, longer = run(8), run(8), run(12)
    assert ids(short.iter_batches(batch_size=4)) == list(range(8))
    for shard in same, longer:
        shard.load_state_dict(short.state_dict())
    assert (same.epoch, longer.epoch) == (1, 0)
    longer.set_epoch(named_epoch)
    assert ids(longer.iter_batches(batch_size=4)) == list(range(8, 12))


def test_a_second_iteration_ends_the_first():
    (shard,) = shards()
    first = iter(shard.iter_batches(batch_size=8))
    next(first)
    next(iter(shard.iter_batches(batch_size=2)))
    with pytest.raises(ValueError, match="ended by a newer one"):
        next(first)


def test_a_new_shard_has_a_loaders_state():
    (shard,) = shards(loader_options={"shuffle": True, "seed": 4})
    shard.set_epoch(np.int64(2))
    loader = fl.Loader(ROWS, 5, shuffle=True, seed=4)
    loader.set_epoch(2)
    assert json.dumps(shard.state_dict()) == json.dumps(loader.state_dict())


def test_batches_have_rays_forms(monkeypatch):
    (shard,) = shards()
    (batch,) = shard.iter_batches(prefetch_batches=0)
    assert batch["word"].dtype == object
    assert batch["x"].shape == (30, 2)
    (frame,) = shard.iter_batches(batch_format="pandas")
    assert frame["word"].tolist() == batch["word"].tolist()
    (table,) = shard.iter_batches(batch_format="pyarrow")
    assert table["n"].to_pylist() == list(range(30))

    (tensors,) = shard.iter_torch_batches(dtypes={"x": torch.float16}, device="meta")
    assert (tensors["x"].dtype, tensors["n"].dtype) == (torch.float16, torch.int64)
    assert tensors["x"].is_meta
    assert tensors["word"][3] == "w3"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.warns(fl.FeedlineWarning, match="pin_memory"):
        (tensors,) = shard.iter_torch_batches(dtypes=torch.float32, pin_memory=True)
    assert torch.equal(tensors["n"], torch.arange(30.0))


def test_a_collate_function_gets_the_form_that_it_asks_for():
    class FromArrow(ArrowBatchCollateFn):
        def __call__(self, table):
            return table.num_rows

    class FromPandas(PandasBatchCollateFn):
        def __call__(self, frame):
            return len(frame.index)

    (shard,) = shards()
    for collate in (FromArrow(), FromPandas()):
        assert list(shard.iter_torch_batches(batch_size=20, collate_fn=collate)) == [20, 10]
    ((x, rest),) = shard.iter_torch_batches(
        collate_fn=lambda b: (torch.from_numpy(b["x"]), {"n": [torch.ones(1)]}), device="meta"
    )
    assert x.is_meta
    assert rest["n"][0].is_meta


def test_a_collate_function_leaves_the_loops_thread_only_for_workers():
    def where(batch):
        return os.getpid(), threading.get_ident(), batch["x.offsets"].tolist()

    for workers in (0, 1):
        (shard,) = shards(loader_options={"workers": workers, "collate": {"x": fl.Jagged()}})
        first, second = (
            next(iter(shard.iter_torch_batches(batch_size=2, collate_fn=where))) for _ in range(2)
        )
        assert first == second
        assert first[2] == [0, 2, 4]
        assert (first[:2] == (os.getpid(), threading.get_ident())) == (workers == 0)
        assert (first[0] == os.getpid()) == (workers == 0)


def test_what_cannot_be_honoured_is_refused_by_name():
    (shard,) = shards()
    for call, words in [
        (lambda: shard.iter_batches(batch_size=None), "batch_size=None"),
        (lambda: shard.iter_batches(batch_format="cudf"), "batch_format"),
        (lambda: shard.iter_batches(_collate_fn=len), "_collate_fn"),
        (lambda: shard.iter_torch_batches(dtypes={"y": torch.int8}), "dtypes names 'y'"),
        (lambda: shard.iter_torch_batches(dtypes=torch.int8, collate_fn=len), "both"),
        (lambda: shard.iter_rows(), "no iter_rows"),
        (lambda: shard.load_state_dict({"epoch_idx": 1}), "not the state"),
        (lambda: shards(loader_options={"batch_size": 3}), "pass it to iter_batches"),
        (lambda: shards(loader_options={"train": {"shufle": True}}), "'shufle'"),
        (lambda: shards(datasets_to_split="train"), "datasets_to_split"),
    ]:
        with pytest.raises((ValueError, TypeError, AttributeError), match=words):
            call()


def test_a_ray_that_hides_the_state_is_noticed(monkeypatch):
    def get_dataset_shard(state_dict, fetch, pickled):
        return fetch(SimpleNamespace(renamed=state_dict), pickled)

    def fetch(dataset_info, pickled):
        return pickle.loads(pickled)

    def in_ray(function):
        return FunctionType(function.__code__, globals() | {"__name__": "ray.train.later"})

    (saved,), (fresh,) = shards(), shards()
    next(iter(saved.iter_batches(batch_size=4)))
    monkeypatch.setattr("ray.train.utils._in_ray_train_worker", lambda: True)
    arguments = in_ray(fetch), pickle.dumps(fresh)
    shard = in_ray(get_dataset_shard)(saved.state_dict(), *arguments)
    with pytest.raises(ValueError, match=r"Ray hides it .*the shard's load_state_dict instead"):
        shard.iter_batches()
    shard = in_ray(get_dataset_shard)(None, *arguments)
    shard.load_state_dict(saved.state_dict())
    assert ids(shard.iter_batches()) == list(range(4, 30))


def test_a_loop_for_ray_data_runs_under_ray_train(tmp_path):
    run(JOBS / "ray_loop.py", tmp_path)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    for epoch in range(2):
        assert sorted(first["epochs"][epoch] + second["epochs"][epoch]) == list(range(41))
    assert first["epochs"][0] != first["epochs"][1]
    assert first["whole"] == second["whole"] == list(range(41))
    assert sorted(first["rays"] + second["rays"]) == list(range(10))
    assert sorted(first["resumed"] + second["resumed"]) == list(range(30, 41))
    assert sorted([first["disputed"], second["disputed"]]) == [False, True]
    alone = fl.Loader(ROWS, 4).stats().as_dict()["memory_limit_bytes"]
    assert [first["own"], second["own"]] == [[0, 2, alone // 2], [1, 2, alone // 2]]
