"""Loaders with bucket_by. tests/c/buckets has many more random trials of the order itself."""

import json
import math
import pickle
import random
import runpy
import sys
from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support.emulators.server import Server
from support.paths import CHECKOUT
from support.sounds import write_tones
from workers.support import ActorHere, exact


def log_normal(rows, seed=0):
    return np.random.default_rng(seed).lognormal(4, 0.7, rows).astype(int) + 1


def table_of(lengths, first=0):
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    tokens = pa.LargeListArray.from_arrays(offsets, np.ones(offsets[-1], np.int8))
    ids = first + np.arange(len(lengths))
    return pa.table({"tokens": tokens, "id": ids, "kind": [f"k{n * n % 7}" for n in ids]})


def texts(lengths, first=0):
    return fl.from_arrow(table_of(lengths, first))


def world(dataset, size, batch_size, **options):
    options = {"bucket_by": "tokens", "shuffle": True, "threads": 1} | options
    return [fl.Loader(dataset, batch_size, rank=r, world_size=size, **options) for r in range(size)]


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def flat(batches):
    return sorted(n for batch in ids(batches) for n in batch)


# ---- What a batch holds


@pytest.mark.parametrize("max_size", [None, 2000])
def test_log_normal_lengths_are_padded_little_and_ranks_keep_in_step(max_size):
    lengths = log_normal(20_000)
    ranks = world(texts(lengths), 4, 200 if max_size else 16, max_size=max_size, columns=["id"])
    steps = [[lengths[batch] for (batch,) in step] for step in zip(*ranks, strict=True)]
    padded = sum(len(batch) * batch.max() for step in steps for batch in step)
    assert 1 - lengths.sum() / padded < 0.05
    spread = [max(map(max, step)) / min(map(max, step)) for step in steps]
    assert np.quantile(spread, 0.98) < 1.1
    # Long rows and short ones are spread over the whole epoch.
    assert abs(np.corrcoef([step[0].max() for step in steps], range(len(steps)))[0, 1]) < 0.25


def test_max_size_counts_the_padding_and_a_longer_row_comes_alone():
    lengths = np.array([*log_normal(1500), 900, 2000, 0, 0])
    collate = {"tokens": fl.Padded(multiple=16)}
    batches = list(world(texts(lengths), 1, 40, max_size=800, collate=collate)[0])
    assert flat(batches) == list(range(len(lengths)))
    over = sorted(batch["tokens"].shape for batch in batches if batch["tokens"].size > 800)
    assert over == [(1, 912), (1, 2000)]
    assert max(len(batch["id"]) for batch in batches) == 40
    assert np.median([batch["tokens"].size for batch in batches]) > 700


def test_max_size_counts_the_inner_lists_of_a_ragged_row():
    rng = random.Random(0)
    rows = [[[1] * rng.randint(1, 40) for _ in range(rng.randint(1, 6))] for _ in range(300)]
    dataset = fl.from_arrow(pa.table({"tokens": rows, "id": range(300)}))
    batches = list(world(dataset, 1, 64, max_size=1000, collate={"tokens": fl.Padded()})[0])
    assert flat(batches) == list(range(300))
    assert 800 < max(batch["tokens"].size for batch in batches) <= 1000


def test_without_max_size_there_are_as_many_steps_as_without_buckets():
    for options, sizes in ({}, {10: 12, 3: 1}), ({"drop_last": True}, {10: 12}):
        loader = world(texts(log_normal(123)), 1, 10, **options)[0]
        assert Counter(map(len, ids(loader))) == sizes


def test_drop_last_drops_other_rows_in_each_epoch():
    loader = world(texts(log_normal(109)), 1, 10, drop_last=True)[0]
    assert len({n for _ in range(6) for n in flat(loader)}) == 109


@pytest.mark.parametrize("options", [{}, {"pad_last": True}, {"drop_last": True}])
def test_a_batch_has_one_value_and_ranks_differ_only_at_the_end(options):
    ranks = world(texts(log_normal(500)), 3, 8, bucket_by="kind", **options)
    steps = [[set(batch["kind"]) for batch in step] for step in zip(*ranks, strict=True)]
    assert all(len(kinds) == 1 for step in steps for kinds in step)
    assert all(step[0] == step[1] == step[2] for step in steps[:-4])


def test_a_few_shapes_are_never_mixed_and_many_are_padded_little():
    rng = np.random.default_rng(0)
    few = [(3, 8 + n % 11, 20 - n % 11) for n in rng.integers(99, size=200)]
    many = [(1, *rng.integers(20, 80, 2)) for _ in range(3000)]
    for shapes, most_padding in (few, 0), (many, 0.1):
        rows = [{"image": np.zeros(shape, np.uint8)} for shape in shapes]
        options = {"bucket_by": "image", "collate": {"image": fl.Padded()}, "max_size": 40_000}
        sizes = [batch["image"].size for batch in fl.Loader(fl.from_sequence(rows), 8, **options)]
        assert 1 - sum(map(math.prod, shapes)) / sum(sizes) <= most_padding
        assert max(sizes) <= 40_000


def test_batches_change_with_the_seed_and_the_epoch_only_if_shuffled():
    dataset = texts(log_normal(3000))
    loader, other = (world(dataset, 1, 8, seed=seed)[0] for seed in (0, 1))
    first, second, third = ({frozenset(b) for b in ids(each)} for each in (loader, loader, other))
    assert len(first & second) < 0.1 * len(first) > len(first & third)
    loader = world(dataset, 1, 8, shuffle=False)[0]
    assert ids(loader) == ids(loader)


def test_a_row_has_the_random_numbers_that_it_has_without_buckets():
    dataset = texts(log_normal(60)).map(lambda row, rng: {"noise": rng.random()})
    found = [
        {n: x for batch in loader for n, x in zip(batch["id"], batch["noise"], strict=True)}
        for loader in (fl.Loader(dataset, 7, shuffle=True), world(dataset, 1, 5)[0])
    ]
    assert found[0] == found[1]


# ---- Promises 1 to 3


def varied_dataset(rng):
    first, second = texts(log_normal(150)), texts(log_normal(400, 1) * 2, first=150)
    return rng.choice(
        [
            lambda: fl.concat([first, second]).split(0.7)[0],
            lambda: fl.mix([first, second], [2, 1], stop="shortest"),
            lambda: fl.mix([first, second], [1, 1], stop="repeat"),
            lambda: fl.mix([first, second], [1, 1], stop="longest"),
            lambda: second.resample(np.arange(400) + 1.0, rows=300),
        ]
    )()


@pytest.mark.parametrize("seed", range(8))
def test_an_epoch_has_its_usual_rows_through_several_resizes(seed):
    rng = random.Random(seed)
    dataset, bucket_by = varied_dataset(rng), rng.choice(["tokens", "tokens", "kind"])
    plain = fl.Loader(dataset, 1000, shuffle=True, seed=seed)
    plain.set_epoch(seed % 3)
    state, seen = plain.state_dict(), []
    for is_last in False, False, False, True:
        max_size = rng.choice([None, 500, 900]) if bucket_by == "tokens" else None
        size, batch_size = rng.randint(1, 4), rng.randint(2, 12)
        options = {"bucket_by": bucket_by, "max_size": max_size, "seed": seed, "pad_last": True}
        ranks = world(dataset, size, batch_size, **options)
        again = world(dataset, size, batch_size, **options | {"threads": 3})[-1]
        for loader in ranks:
            loader.load_state_dict(state)
        iterators = [iter(loader) for loader in ranks]
        for _ in range(1000 if is_last else rng.randint(1, 2)):
            step = [next(iterator, None) for iterator in iterators]
            assert len({batch is None for batch in step}) == 1
            seen += [n for batch in step if batch for n in batch["id"][batch["valid"]]]
        state = json.loads(json.dumps(ranks[0].state_dict()))
        assert all(loader.state_dict() == state for loader in ranks)
        again.load_state_dict(state)
        assert exact(list(again)) == exact(list(ranks[-1] if is_last else iterators[-1]))
    assert sorted(seen) == flat(plain)


@pytest.mark.parametrize("options", [{"max_size": 900}, {"bucket_by": "kind"}, {}])
def test_a_mix_keeps_its_shares_and_its_length(options):
    short, long = texts(log_normal(300)), texts(log_normal(3000, 1) * 3, first=300)
    ranks = world(fl.mix([short, long], [3, 1], stop="shortest"), 2, 16, **options)
    steps = len(ranks[0])
    for _ in range(5):
        epochs = [list(loader) for loader in ranks]
        assert [len(batches) for batches in epochs] == [steps, steps] == list(map(len, ranks))
        assert Counter(n < 300 for n in flat(epochs[0] + epochs[1])) == {True: 300, False: 100}


def test_the_state_is_small_with_many_buckets_and_survives_pickling():
    loader = fl.Loader(
        fl.from_arrays({"id": np.arange(5000) // 2}), 2, bucket_by="id", shuffle=True
    )
    batches = iter(loader)
    for _ in range(50):
        next(batches)
    state = loader.state_dict()
    assert len(json.dumps(state)) < 250
    rest = ids(batches)
    loader.load_state_dict(state)
    assert ids(pickle.loads(pickle.dumps(loader))) == rest


def test_a_state_suits_other_buckets_only_at_the_start_of_an_epoch():
    dataset = texts(log_normal(100))
    loaders = [world(dataset, 1, 8, bucket_by=name)[0] for name in ("tokens", "kind", None)]
    assert len({loader.fingerprint for loader in loaders}) == 3
    for saver in loaders:
        saver.set_epoch(2)
        start = saver.state_dict()
        next(iter(saver))
        middle = saver.state_dict()
        for other in set(loaders) - {saver}:
            with pytest.raises(fl.FeedlineError, match=r"bucket_by.* set_epoch"):
                other.load_state_dict(middle)
            other.load_state_dict(start)
            assert flat(other) == list(range(100))


def test_too_few_rows_for_the_ranks():
    dataset = texts(np.arange(7) + 50)
    with pytest.raises(fl.FeedlineError, match="without an empty batch; pass drop_last=True"):
        world(dataset, 2, 4, max_size=60)
    for option, rows in ("drop_last", 3), ("pad_last", 4):
        assert [
            len(flat(each)) for each in world(dataset, 2, 4, max_size=60, **{option: True})
        ] == [rows] * 2
    saver = world(dataset, 1, 6)[0]
    next(iter(saver))
    with pytest.warns(fl.FeedlineWarning, match="the last step repeats 1"):
        world(dataset, 2, 4)[0].load_state_dict(saver.state_dict())


# ---- Workers and bad rows


def fail_now_and_then(row):
    if row["id"] % 17 == 16:
        raise ValueError("a bad row")
    return {"tokens": row["tokens"]}


@pytest.mark.filterwarnings("ignore:.*another row took its place")
@pytest.mark.parametrize("workers", [1, ActorHere()], ids=["process", "actor"])
def test_workers_give_the_same_batches_and_substitutes_fit_them(workers, tmp_path):
    pq.write_table(table_of(log_normal(300)), tmp_path / "0.parquet", row_group_size=50)
    dataset = fl.read_parquet(tmp_path).map(fail_now_and_then, uneven=["tokens"])
    with pytest.raises(ValueError, match="at its row 16 "):
        world(dataset, 1, 20)
    options = {"rank": 1, "world_size": 2, "bucket_by": "tokens", "max_size": 400, "shuffle": True}
    options |= {"on_error": "replace", "max_errors": 99, "collate": {"tokens": fl.Padded()}}
    here, there = (fl.Loader(dataset, 20, workers=each, **options) for each in (0, workers))
    batches = [*here, *here]
    with there:
        assert exact([*there, *there]) == exact(batches)
    assert not all(batch["valid"].all() for batch in batches)
    assert all(batch["tokens"].size <= 400 or len(batch["id"]) == 1 for batch in batches)


# ---- The pass


def test_the_pass_over_a_function_is_kept_only_under_a_key(tmp_path):
    pq.write_table(table_of(log_normal(500)), tmp_path / "0.parquet")
    calls = []

    def count_calls(**options):
        def cut(row):
            calls.append(row["id"])
            return {"tokens": row["tokens"][:80]}

        dataset = fl.read_parquet(tmp_path).map(cut, uneven=["tokens"])
        calls.clear()
        fl.Loader(dataset, 8, bucket_by="tokens", **options)
        return len(set(calls))

    assert [count_calls(), count_calls()] == [500, 500]
    assert [count_calls(bucket_key=key) for key in ("a", "a", "b")] == [500, 2, 500]
    pq.write_table(table_of(log_normal(500, 1)), tmp_path / "0.parquet")
    assert count_calls(bucket_key="a") == 500


def test_a_function_that_has_changed_under_its_key_is_warned_about(tmp_path):
    pq.write_table(table_of(log_normal(50)), tmp_path / "0.parquet")

    def largest_batch(times, key):
        dataset = fl.read_parquet(tmp_path).map(
            lambda row: {"tokens": row["tokens"].repeat(times)}, uneven=["tokens"]
        )
        options = {"bucket_key": key, "max_size": 2000, "collate": {"tokens": fl.Padded()}}
        return max(batch["tokens"].size for batch in world(dataset, 1, 50, **options)[0])

    assert largest_batch(1, "a") == largest_batch(1, "a") <= 2000
    with pytest.warns(fl.FeedlineWarning, match="differs in shape.*give a new key"):
        largest_batch(3, "a")
    assert largest_batch(3, "b") <= 2000


def test_arrows_offsets_give_the_lengths_that_a_pass_finds():
    lists = [None if n % 9 == 0 else [1] * (n % 40) for n in range(200)]
    table = pa.table({"tokens": lists, "id": range(200)})
    dataset = fl.from_arrow(pa.concat_tables([table.slice(50), table.slice(3, 47)]))
    copied = pickle.loads(pickle.dumps(dataset))  # Its rows are no longer in Arrow's form.
    direct, passed = (world(each, 1, 8, max_size=99)[0] for each in (dataset, copied))
    assert direct.state_dict() == passed.state_dict()
    assert ids(direct) == ids(passed)


def test_kept_lengths_are_not_used_for_other_data():
    for lengths in log_normal(200), log_normal(200, 1):
        rows = [{"tokens": np.ones(length), "id": n} for n, length in enumerate(lengths)]
        kept, fresh = (
            world(fl.from_sequence(rows), 1, 8, bucket_key=key)[0] for key in ("a", None)
        )
        assert ids(kept) == ids(fresh)


def test_a_random_step_is_refused_only_if_it_changes_the_shape(folder):
    images = fl.read_images(folder).transform("image", fl.Resize(16), fl.RandomHorizontalFlip())
    assert sum(len(batch["label"]) for batch in world(images, 1, 4, bucket_by="image")[0]) == 30
    cut = texts(log_normal(50)).map(
        lambda row, rng: {"tokens": row["tokens"][rng.integers(3) :]}, uneven=["tokens"]
    )
    with pytest.raises(fl.FeedlineError, match=r"depends on a random step.*materialize\(\)"):
        world(cut, 1, 4)
    with pytest.warns(fl.FeedlineWarning, match="freezes"):
        frozen = cut.materialize()
    assert flat(world(frozen, 1, 4)[0]) == list(range(50))


def test_a_random_crop_is_bucketed_by_the_arrays_that_it_was_cut_from():
    cut = texts(log_normal(50)).map(
        lambda row, rng: {"crop": row["tokens"][rng.integers(3) :]}, uneven=["crop"]
    )
    with pytest.raises(fl.FeedlineError, match="name the unchanged one"):
        world(cut, 1, 16, bucket_by="crop")
    options = {"max_size": 600, "collate": {"crop": fl.Padded()}, "columns": ["crop"]}
    shapes = [crop.shape for (crop,) in world(cut, 1, 16, **options)[0]]
    assert sum(rows for rows, _ in shapes) == 50
    assert max(map(math.prod, shapes)) <= 600


def test_a_column_with_a_value_for_each_row_is_warned_about():
    dataset = texts(log_normal(50))
    with pytest.warns(fl.FeedlineWarning, match="50 different values.*round the values"):
        world(dataset, 1, 10, bucket_by="id")
    rounded = dataset.map(lambda row: {"id": row["id"] // 10})
    assert len(world(rounded, 1, 10, bucket_by="id")[0]) == 5


def test_a_column_that_is_padded_by_batch_is_refused():
    def pad(batch):
        return {"tokens": np.ones((len(batch["id"]), max(map(len, batch["tokens"]))))}

    dataset = texts(log_normal(50))
    with pytest.raises(fl.FeedlineError, match="return a list of unpadded rows"):
        world(dataset.map_batches(pad, uneven=["tokens"]), 1, 4)
    unpadded = dataset.map_batches(lambda batch: {"tokens": batch["tokens"]}, uneven=["tokens"])
    assert flat(world(unpadded, 1, 4)[0]) == list(range(50))


def test_data_without_cheap_random_access_is_warned_about(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    pq.write_table(table_of(log_normal(200)), tmp_path / "0.parquet", row_group_size=20)
    with Server() as server:
        server.behave = lambda request: request.answer_range((tmp_path / "0.parquet").read_bytes())
        remote = fl.read_parquet(f"{server.url}/0.parquet")
        with pytest.warns(fl.FeedlineWarning, match=r"no cheap random access.*materialize\(\)"):
            slow = world(remote, 1, 8)[0]
        with slow:
            assert ids(slow) == ids(world(remote.materialize(), 1, 8)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bucket_by": "absent"}, 'no column "absent"'),
        ({"bucket_by": None, "max_size": 9}, "max_size needs bucket_by"),
        ({"bucket_by": None, "bucket_key": "a"}, "bucket_key needs bucket_by"),
        ({"max_size": 0}, "max_size must be at least 1"),
        ({"bucket_by": "id", "max_size": 9}, "is a single value"),
        ({"shuffle": "window"}, r"shuffle=True, and call materialize\(\)"),
        ({"bucket_by": "id", "drop_last": True}, "would drop all 20 rows"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(fl.FeedlineError, match=message):
        world(texts(log_normal(20)), 1, 4, **options)


def test_too_many_rows_are_refused_before_the_pass():
    endless = texts(log_normal(20)).resample(np.ones(20), rows=2**40)
    with pytest.raises(fl.FeedlineError, match="can order up to 2147483647 rows"):
        world(endless, 1, 4)


def test_the_speech_example_tells_two_pitches_apart(tmp_path, monkeypatch, capsys, request):
    import torch

    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    write_tones(tmp_path, 40)
    monkeypatch.setattr(
        sys, "argv", ["", str(tmp_path), "--seconds=1", "--epochs=3", "--device=cpu"]
    )
    runpy.run_path(str(CHECKOUT / "examples/train_speech.py"), run_name="__main__")
    assert "accuracy 100%" in capsys.readouterr().out.splitlines()[-1]
