"""Dataset.pack, against documents whose every token says where it came from."""

import bisect
import itertools
import json
import pickle
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl

STRATEGIES = ["best_fit", "concat"]
STRIDE, EOS, PAD = 100_000, 7, 3


def tokens_of(lengths, first=0):
    return [(first + n + 1) * STRIDE + np.arange(length) for n, length in enumerate(lengths)]


def in_memory(documents, **more):
    lists = {"ids": documents, **more}
    return fl.from_arrow(pa.table({k: pa.array(v, pa.list_(pa.int64())) for k, v in lists.items()}))


def log_normal(count, mean=3.0, seed=0):
    return np.random.default_rng(seed).lognormal(mean, 1, count).astype(int) + 1


def rows_of(batches):
    return [
        {name: column[row] for name, column in batch.items()}
        for batch in batches
        for row in range(len(batch["ids"]))
    ]


def pieces_of(row):
    """Checks the columns against each other, and gives the tokens of each segment."""
    segments, length = row["segment_ids"], np.count_nonzero(row["segment_ids"])
    pieces = [row["ids"][segments == number] for number in range(1, segments.max() + 1)]
    padding = len(segments) - length
    assert segments.tolist() == [n + 1 for n, p in enumerate(pieces) for _ in p] + [0] * padding
    assert (
        row["position_ids"].tolist() == [i for p in pieces for i in range(len(p))] + [0] * padding
    )
    assert row["labels"].tolist() == [x for p in pieces for x in (-100, *p[1:])] + [-100] * padding
    assert (row["ids"][length:] == PAD).all()
    return [tuple(piece.tolist()) for piece in pieces]


def epoch(packed, batch_size=16, **options):
    return [pieces_of(row) for row in rows_of(fl.Loader(packed, batch_size, **options))]


def tokens_in(packs):
    return Counter(token for pack in packs for piece in pack for token in piece)


def best_fit_decreasing(lengths, size):
    """Gives the room that is left in each pack, placing one piece at a time."""
    pieces = [piece for length in lengths for piece in [size] * (length // size) + [length % size]]
    rooms = []
    for piece in sorted(filter(None, pieces), reverse=True):
        index = bisect.bisect_left(rooms, piece)
        bisect.insort(rooms, (rooms.pop(index) if index < len(rooms) else size) - piece)
    return rooms


def test_a_pack_has_positions_segments_and_labels():
    packed = in_memory([[11, 12], [], [13, 14, 15, 16, 17]]).pack(
        "ids", 6, strategy="concat", eos=9
    )
    assert packed.schema == dict.fromkeys(
        ["ids", "position_ids", "segment_ids", "labels"], fl.Field("int64", (6,))
    )
    assert {name: rows.tolist() for name, rows in next(iter(fl.Loader(packed, 2))).items()} == {
        "ids": [[11, 12, 9, 9, 13, 14], [15, 16, 17, 9, 0, 0]],
        "position_ids": [[0, 1, 2, 0, 0, 1], [0, 1, 2, 3, 0, 0]],
        "segment_ids": [[1, 1, 1, 2, 3, 3], [1, 1, 1, 1, 0, 0]],
        "labels": [[-100, 12, 9, -100, -100, 14], [-100, 16, 17, 9, -100, -100]],
    }
    for name in packed.schema:
        assert (packed.select(name)[1][name] == packed[1][name]).all()


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("seed", range(12))
def test_every_token_comes_once_in_order_and_little_room_is_wasted(strategy, seed):
    dice = random.Random(seed)
    size, eos = dice.choice([1, 5, 32, 100]), dice.choice([None, EOS])
    longest = dice.choice([3, size, 3 * size])
    documents = tokens_of([dice.randint(0, longest) for _ in range(dice.choice([2, 17, 150]))])
    whole = [(*document.tolist(), *filter(None, [eos])) for document in documents]
    packed = in_memory(documents).pack("ids", size, strategy=strategy, eos=eos, pad=PAD)
    for shuffle in False, True:
        packs = epoch(packed, shuffle=shuffle, seed=seed)
        assert len(packs) == len(packed)
        assert tokens_in(packs) == tokens_in([whole])
        rooms = sorted(size - sum(map(len, pack)) for pack in packs)
        pieces = [piece for pack in packs for piece in pack]
        if strategy == "best_fit":
            assert rooms == best_fit_decreasing(list(map(len, whole)), size)
            cut = [each[i : i + size] for each in whole for i in range(0, len(each), size)]
            assert Counter(pieces) == Counter(cut)
        else:
            assert not any(rooms[:-1])
            assert all(b in (a + 1, eos) for piece in pieces for a, b in itertools.pairwise(piece))
            assert shuffle or sum(pieces, ()) == sum(whole, ())


@pytest.mark.parametrize(("strategy", "most"), [("best_fit", 0.2), ("concat", 0.01)])
def test_packs_are_new_in_each_shuffled_epoch_and_each_pass(strategy, most):
    packed = in_memory(tokens_of(log_normal(1500))).pack("ids", 256, strategy=strategy, pad=PAD)
    loader = fl.Loader(packed, 64, shuffle=True)
    epochs = [[pieces_of(row) for row in rows_of(loader)] for _ in range(2)]
    run = epoch(fl.mix([packed], [1], rows=2 * len(packed)), shuffle=True)
    for first, second in epochs, (run[: len(packed)], run[len(packed) :]):
        assert tokens_in(first) == tokens_in(second)
        assert len(set(map(frozenset, first)) & set(map(frozenset, second))) < most * len(packed)
    assert epoch(packed) == [pieces_of(packed[row]) for row in range(len(packed))]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("shuffle", [False, "global", "window", "local"])
def test_ranks_keep_in_step_and_resume_on_any_world_size(strategy, shuffle):
    documents = tokens_of(log_normal(300))
    packed = in_memory(documents).pack("ids", 64, strategy=strategy, pad=PAD)
    packs, state = [], None
    for world_size, steps in (3, 4), (5, 2), (2, None):
        options = {"shuffle": shuffle, "world_size": world_size, "threads": 1}
        copies = [pickle.loads(pickle.dumps(packed)) for _ in range(world_size)]
        loaders = [fl.Loader(copy, 4, rank=rank, **options) for rank, copy in enumerate(copies)]
        for loader in loaders if state else []:
            loader.load_state_dict(json.loads(state))
        ranks = [list(itertools.islice(loader, steps)) for loader in loaders]
        assert len(set(map(len, ranks))) == 1
        packs += [pieces_of(row) for batches in ranks for row in rows_of(batches)]
        (state,) = {json.dumps(loader.state_dict()) for loader in loaders}
    assert tokens_in(packs) == tokens_in([documents])


@pytest.mark.parametrize(
    "pin",
    [
        lambda packed: packed.take(np.arange(len(packed))[::2]),
        lambda packed: packed.limit(9),
        lambda packed: packed.split(0.5, seed=1)[0],
        lambda packed: packed.cache(),
        lambda packed: packed.materialize(key="v1"),
        lambda packed: packed.with_column("first", packed.column("ids")[:, 0]).drop("first"),
    ],
)
def test_verbs_that_go_by_row_numbers_keep_their_packs(pin):
    pinned = pin(in_memory(tokens_of(log_normal(200))).pack("ids", 128, pad=PAD))
    assert sorted(epoch(pinned, shuffle=True)) == sorted(epoch(pinned))


def test_a_batch_that_starts_again_keeps_its_packs():
    packed = in_memory(tokens_of([4] * 64)).pack("ids", 16, pad=PAD)
    expected = epoch(packed, shuffle=True)

    def refuse(row):
        if row["ids"][0] == expected[5][0][0] and row["ids"][4] == expected[5][1][0]:
            raise ValueError("this pack is bad")
        return {"ids": row["ids"]}

    fussy = packed.map_batches(lambda batch: {"ids": batch["ids"]}).map(refuse)
    with pytest.warns(fl.FeedlineWarning, match="this pack is bad"):
        packs = epoch(fussy, shuffle=True, on_error="replace", max_errors=1)
    assert [a == b for a, b in zip(packs, expected, strict=True)] == [n != 5 for n in range(16)]


def as_shards(documents, folder):
    for number, part in enumerate([documents[:40], documents[40:]]):
        np.concatenate([[*each, EOS] for each in part]).astype("<i4").tofile(
            folder / f"{number}.bin"
        )
    return fl.read_tokens(folder, dtype="int32", eos=EOS).rename({"input_ids": "ids"})


def as_parquet(documents, folder):
    lists = pa.array([[*each, EOS] for each in documents], pa.list_(pa.int32()))
    pq.write_table(pa.table({"ids": lists}), folder / "ids.parquet", row_group_size=16)
    return fl.read_parquet(folder)


def as_text(documents, folder):
    texts = fl.from_arrow(pa.table({"text": [" ".join(map(str, each)) for each in documents]}))

    def tokenize(batch):
        return {"ids": [[*map(int, text.split()), EOS] for text in batch["text"]]}

    return texts.map_batches(tokenize, uneven=["ids"])


def as_several(documents, folder):
    (folder / "shards").mkdir()
    kept = as_text(documents[60:], folder).materialize(key="v1").take(np.arange(40)[::-1])
    return fl.concat([as_shards(documents[:60], folder / "shards"), kept.take(np.arange(40)[::-1])])


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("store", [as_shards, as_parquet, as_text, as_several])
def test_the_packs_do_not_depend_on_where_the_tokens_lie(store, strategy, tmp_path, monkeypatch):
    documents = tokens_of(log_normal(100))
    options = {"strategy": strategy, "pad": PAD}
    expected = epoch(in_memory(documents).pack("ids", 50, eos=EOS, **options), shuffle=True)
    (tmp_path / "data").mkdir()
    packed = store(documents, tmp_path / "data").pack("ids", 50, **options)
    assert epoch(packed, shuffle=True) == expected
    saved = pickle.dumps(packed) if store in (as_shards, as_parquet) else None
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "another machine"))
    assert epoch(pickle.loads(saved) if saved else packed, shuffle=True) == expected


def test_a_function_without_a_key_is_never_served_another_ones_tokens():
    rows = fl.from_arrays({"n": np.arange(1, 9)})
    for token in 5, 6:
        made = rows.map(lambda row, t=token: {"ids": [t] * (row["n"] + t)}, uneven=["ids"])
        assert tokens_in(epoch(made.pack("ids", 16, pad=PAD))) == {token: 36 + 8 * token}


def test_a_cached_plan_follows_its_file(tmp_path):
    for lengths in [5, 9, 2] * 20, [9, 5, 2] * 20:
        documents = tokens_of(lengths)
        packs = epoch(as_shards(documents, tmp_path).pack("ids", 16, pad=PAD))
        assert Counter(itertools.chain(*packs)) == Counter((*each, EOS) for each in documents)


def test_labels_may_have_a_column_of_their_own():
    data = in_memory([[1, 2, 3], [4, 5]], answers=[[-100, -100, 3], [4, 5]])
    packed = data.pack("ids", 8, strategy="concat", eos=9, labels_from="answers")
    assert packed[0]["labels"].tolist() == [-100, -100, 3, 9, -100, 5, 9, -100]
    uneven = in_memory([[1, 2, 3], [4, 5]], answers=[[1, 2, 3], [4]])
    with pytest.raises(fl.DataError, match=r'document 1.*"answers": it has 1 values, but .* 2'):
        uneven.pack("ids", 8, labels_from="answers")[0]


def test_a_column_of_labels_is_not_replaced_in_silence():
    data = in_memory([[1, 2, 3]], labels=[[-100, -100, 3]])
    with pytest.warns(fl.FeedlineWarning, match='labels_from="labels" .* labels_from="ids"'):
        data.pack("ids", 3)
    assert data.pack("ids", 3, labels_from="labels")[0]["labels"].tolist() == [-100, -100, 3]
    assert data.pack("ids", 3, labels_from="ids")[0]["labels"].tolist() == [-100, 2, 3]


def test_a_null_is_named_and_can_be_filtered_out():
    data = in_memory([[1, 2], [3, None], [4]])
    with pytest.raises(fl.DataError, match=r"document 1.*null.*filter\(\)"):
        data.pack("ids", 8)[0]
    sound = data.filter(lambda row: not np.ma.is_masked(row["ids"]))
    assert tokens_in(epoch(sound.pack("ids", 8, pad=PAD))) == {1: 1, 2: 1, 4: 1}


def test_a_state_from_other_packs_is_refused():
    data = in_memory(tokens_of([4] * 12))
    loader = fl.Loader(data.pack("ids", 8), 2)
    next(iter(loader))
    with pytest.raises(ValueError, match="other data"):
        fl.Loader(data.pack("ids", 9), 2).load_state_dict(loader.state_dict())


@pytest.mark.parametrize("whole", [lambda data: data, lambda data: fl.mix([data], [1], rows=5)])
def test_packs_that_a_cache_has_fixed_do_not_take_the_state_of_shuffled_packs(whole):
    packed = in_memory(tokens_of([4] * 12)).pack("ids", 8)
    loader = fl.Loader(whole(packed), 2, shuffle=True)
    next(iter(loader))
    fl.Loader(whole(packed.map(dict)), 2, shuffle=True).load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="other data"):
        fl.Loader(whole(packed.cache()), 2, shuffle=True).load_state_dict(loader.state_dict())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: data.pack("ids", 0), "length must be from 1"),
        (lambda data: data.pack("ids", 2**40), "length must be from 1"),
        (lambda data: data.pack("ids", 8, strategy="greedy"), '"best_fit" or "concat"'),
        (lambda data: data.pack("ids", 8, eos=-1), "eos"),
        (lambda data: data.pack("tokens", 8), "tokens"),
        (lambda data: data.rename({"ids": "labels"}).pack("labels", 8), "rename"),
        (lambda data: data.with_column("text", ["a"]).pack("text", 8), "tokenise it first"),
        (lambda data: data.with_column("x", np.ones((1, 3))).pack("x", 8), "whole numbers"),
        (lambda data: fl.mix([data], [1], rows=5).pack("ids", 8), "pack each dataset first"),
    ],
)
def test_wrong_arguments_are_refused(call, message):
    with pytest.raises(fl.FeedlineError, match=message):
        call(in_memory([[1, 2]]))
