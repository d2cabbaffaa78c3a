import json
import math
import pickle
import shutil
from collections import Counter

import numpy as np
import pytest

import feedline as fl

SHUFFLES = [False, "global", "window", "local"]


def numbers(first, count):
    rows = fl.from_sequence(range(count), columns=["unused"])
    return rows.with_column("n", np.arange(first, first + count)).select("n")


def epoch(dataset, name="n", batch_size=50, **options):
    return np.concatenate([b[name] for b in fl.Loader(dataset, batch_size, **options)]).tolist()


def two_epochs(dataset, **options):
    loader = fl.Loader(dataset, 64, **options)
    return [np.concatenate([batch["n"] for batch in loader]).tolist() for _ in range(2)]


@pytest.mark.parametrize(
    ("sizes", "weights", "stop", "rows"),
    [
        ([700, 300], [0.7, 0.3], "shortest", [700, 300]),
        ([700, 300], [0.7, 0.3], "repeat", [700, 300]),
        ([100, 1000], [1, 3], "shortest", [100, 300]),
        ([100, 1000], [1, 3], "longest", [100, 1000]),
        ([100, 1200], [1, 3], "repeat", [400, 1200]),
        ([5000, 9], [1000, 1], "shortest", [5000, 5]),
        ([10, 3], [1000, 1], "repeat", [3000, 3]),
        ([17], [2.5], "shortest", [17]),
    ],
)
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_each_rule_gives_its_rows(sizes, weights, stop, rows, shuffle):
    mix = fl.mix([numbers(10_000 * i, size) for i, size in enumerate(sizes)], weights, stop=stop)
    assert len(mix) == sum(rows)
    seen = Counter(n for r in (0, 1) for n in epoch(mix, shuffle=shuffle, rank=r, world_size=2))
    for source, (size, wanted) in enumerate(zip(sizes, rows, strict=True)):
        times = [seen[10_000 * source + row] for row in range(size)]
        assert sum(times) == wanted
        assert max(times) - min(times) <= 1


def test_without_a_shuffle_the_datasets_take_turns_in_order():
    a, b = numbers(0, 2), numbers(10, 5)
    assert epoch(fl.mix([a, b], [1, 1], stop="shortest")) == [0, 10, 1, 11]
    assert epoch(fl.mix([a, b], [1, 1], stop="longest")) == [0, 10, 1, 11, 12, 13, 14]
    repeated = fl.mix([a, b], [1, 1], stop="repeat")
    assert epoch(repeated) == [0, 10, 1, 11, 0, 12, 1, 13, 0, 14]
    assert repeated.column("source").tolist() == [0, 1] * 5
    assert repeated[-1] == {"n": 14, "source": 1}
    assert repeated.schema["source"] == fl.Field("int64", ())


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize("weights", [[1000, 1000, 1], [128, 64, 32, 16, 8, 4, 2, 1], [1] * 100])
def test_every_batch_has_the_shares_of_the_datasets_that_are_left(weights, shuffle):
    random = np.random.default_rng(len(weights))
    shares = np.array(weights) / sum(weights)
    sizes = (40_000 * shares * random.uniform(0.3, 1, len(weights))).astype(int)
    mix = fl.mix([numbers(0, size) for size in sizes], weights, stop="longest")
    checked = 0
    for rank in range(3):
        loader = fl.Loader(mix, 128, shuffle=shuffle, rank=rank, world_size=3)
        counts = np.array([np.bincount(b["source"], minlength=len(weights)) for b in loader])
        last = np.array([np.flatnonzero(column)[-1] for column in counts.T])
        for step, count in enumerate(counts[:-2]):
            if step not in last:
                running = shares * (last > step)
                assert np.abs(count - 128 * running / running.sum()).max() < 4
                checked += 1
    assert checked > 50


@pytest.mark.parametrize("shuffle", SHUFFLES[1:])
def test_each_copy_each_pass_and_each_epoch_has_its_own_shuffle(shuffle):
    rows = numbers(0, 100)
    mix = fl.mix([rows, rows, numbers(100, 300)], [1, 1, 1], stop="repeat")
    loader = fl.Loader(mix, 900, shuffle=shuffle)
    passes = [
        tuple(one_pass)
        for (batch,) in (loader, loader)
        for source in (0, 1)
        for one_pass in batch["n"][batch["source"] == source].reshape(3, 100)
    ]
    assert all(sorted(one_pass) == list(range(100)) for one_pass in passes)
    assert len(set(passes)) == 12


def test_a_shuffle_brings_other_rows_of_a_larger_dataset():
    mix = fl.mix([numbers(0, 50), numbers(50, 1000)], [1, 1], stop="shortest")
    first, second = two_epochs(mix, shuffle=True)
    assert 50 <= len(set(first) & set(second)) < 65


def test_global_batches_do_not_depend_on_the_world():
    mix = fl.mix([numbers(0, 90), numbers(100, 150)], [2, 1], stop="longest")
    ranks = [fl.Loader(mix, 4, shuffle=True, rank=rank, world_size=3) for rank in range(3)]
    joined = [n for step in zip(*ranks, strict=True) for batch in step for n in batch["n"]]
    assert joined == epoch(mix, batch_size=12, shuffle=True)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_a_nested_mix_resumes_through_resizes(shuffle):
    inner = fl.mix([numbers(0, 200), numbers(200, 100)], [1, 2], stop="longest")
    mix = fl.mix([inner.rename({"source": "part"}), numbers(300, 200)], [3, 1], stop="longest")
    seen, state = [], None
    for world_size, batch_size, steps in [(3, 7, 4), (5, 2, 9), (2, 11, 3), (4, 6, 999)]:
        for rank in range(world_size):
            loader = fl.Loader(mix, batch_size, shuffle=shuffle, rank=rank, world_size=world_size)
            if state:
                loader.load_state_dict(json.loads(state))
            for _, batch in zip(range(steps), loader, strict=False):
                assert (batch["source"] == (batch["n"] >= 300)).all()
                seen += batch["n"].tolist()
        state = json.dumps(loader.state_dict())
    assert sorted(seen) == list(range(500))


def test_a_rank_is_not_tied_to_the_same_datasets():
    mix = fl.mix([numbers(0, 20)] * 8, [1] * 8, stop="shortest")
    loader = fl.Loader(mix, 4, shuffle=True, rank=0, world_size=2)
    assert len({source for _ in range(12) for b in loader for source in b["source"]}) == 8


@pytest.mark.parametrize("stop", ["shortest", "longest"])
def test_shares_hold_when_many_small_batches_become_a_few_large_ones(stop):
    mix = fl.mix([numbers(0, 7680)] * 8, [1] * 8, stop=stop)
    before = fl.Loader(mix, 2, shuffle="window", rank=0, world_size=512)
    for _ in zip(range(57), before, strict=False):
        pass
    for rank in range(8):
        after = fl.Loader(mix, 128, shuffle="window", rank=rank, world_size=8)
        after.load_state_dict(before.state_dict())
        assert np.abs(np.bincount(next(iter(after))["source"]) - 16).max() < 4


def test_a_state_fits_only_the_same_mix():
    parts = [numbers(0, 70), numbers(70, 30)]
    state = fl.Loader(fl.mix(parts, [7, 3], stop="longest"), 8).state_dict()
    fl.Loader(fl.mix(parts, [0.7, 0.3], stop="longest"), 8).load_state_dict(state)
    with pytest.raises(ValueError, match="their weights"):
        fl.Loader(fl.mix(parts, [3, 7], stop="longest"), 8).load_state_dict(state)


def test_each_dataset_keeps_its_steps_and_more_can_follow(folder):
    images = fl.read_images(folder)
    cropped = images.transform("image", fl.CenterCrop(16))
    flat = fl.from_sequence([{"image": np.full((3, 16, 16), 255, np.uint8), "label": 0}] * 10)
    mix = fl.mix([cropped, flat], [3, 1], stop="shortest")
    mix = mix.transform("image", fl.Normalize([0] * 3, [1] * 3))
    mix = mix.map_batches(lambda batch: {"rows": np.full_like(batch["label"], len(batch["label"]))})
    assert mix.classes == images.classes
    (batch,) = fl.Loader(mix, 40)
    assert list(batch) == ["image", "label", "source", "rows"]
    assert (batch["rows"] == 40).all()
    assert (batch["image"][batch["source"] == 1] == 1).all()
    np.testing.assert_allclose(
        batch["image"][batch["source"] == 0], cropped.column("image") / 255, rtol=1e-6
    )


def test_a_repeated_row_gets_new_random_steps():
    drawn = numbers(0, 2).map(lambda row, rng: {"draw": rng.random()})
    repeated = fl.mix([drawn, drawn.take([0] * 20)], [1, 1], stop="repeat")
    assert len(set(epoch(repeated, "draw"))) == 40
    assert len(set(epoch(drawn.resample([1, 1], rows=40), "draw"))) == 40


def test_a_bad_row_is_replaced_from_its_own_dataset():
    def read(row):
        if row["n"] % 10 == 3:
            raise ValueError("unlucky")
        return {"n": row["n"]}

    mix = fl.mix([numbers(100, 900), numbers(0, 100).map(read)], [9, 1], stop="longest")
    with pytest.raises(ValueError, match="unlucky") as raised:
        epoch(mix)
    assert "item 3 (row 903)" in raised.value.__notes__[0]
    with pytest.warns(fl.FeedlineWarning, match="unlucky"):
        (batch,) = fl.Loader(mix, 1000, on_error="replace")
    assert batch["source"][~batch["valid"]].tolist() == [1] * 10


def test_verbs_on_top_of_a_mix():
    mix = fl.mix([numbers(0, 30), numbers(100, 500)], [1, 3], stop="shortest")
    in_order = epoch(mix)
    assert epoch(mix.limit(41)) == in_order[:41]
    assert Counter(epoch(mix.limit(40), "source", shuffle=True)) == {0: 10, 1: 30}
    assert epoch(fl.concat([numbers(900, 2), mix])) == [900, 901, *in_order]
    cut = fl.concat([mix, numbers(900, 50), mix]).limit(130)
    assert sorted(n for n in epoch(cut, shuffle=True) if n >= 900) == list(range(900, 910))
    assert epoch(mix.take([5, -1])) == [in_order[5], in_order[-1]]
    for part in (halves := mix.split(0.5)):
        first, second = two_epochs(part, shuffle=True, seed=3)
        assert sorted(first) == sorted(second) == sorted(epoch(part))
    assert sorted(epoch(halves[0]) + epoch(halves[1])) == sorted(in_order)
    with pytest.raises(ValueError, match="before mixing"):
        mix.with_column("weight", np.ones(len(mix)))


def test_mistakes_are_refused_when_the_mix_is_built(folder, tmp_path):
    a, b = numbers(0, 5), numbers(5, 5)
    shutil.copytree(folder, tmp_path / "other")
    min((tmp_path / "other").iterdir()).rename(tmp_path / "other/another")
    own = a.with_column("source", ["web"] * 5)
    for datasets, weights, words in [
        ([a, b], [1], "1 weights for 2 datasets"),
        ([a, b], [1, 0], "leave that dataset out"),
        ([a, b], [-1, 1], "weight 0 must be a positive"),
        ([a, b], [1, math.nan], "weight 1 must be a positive"),
        ([a, b], [1, math.inf], "weight 1 must be a positive"),
        ([a, b], [1, 1e-300], "as good as nothing"),
        ([], [], "needs from 1"),
        ([a, b.limit(0)], [1, 1], "dataset 1 has no rows"),
        ([a, b.rename({"n": "m"})], [1, 1], "no column in common"),
        ([a, b.transform("n", fl.Cast("float32"))], [1, 1], '"n" is float32 in dataset 1'),
        ([own, own], [1, 1], "one of its own"),
        ([fl.read_images(folder), fl.read_images(tmp_path / "other")], [1, 1], "classes disagree"),
    ]:
        with pytest.raises(ValueError, match=words):
            fl.mix(datasets, weights, stop="longest")
    with pytest.raises(ValueError, match="stop must be one of"):
        fl.mix([a, b], [1, 1], stop="never")
    with pytest.raises(TypeError, match="list of numbers"):
        fl.mix([a, b], ["1", "2"], stop="longest")


def test_a_pickle_holds_a_compact_listing_once(tmp_path):
    for name in ("n01440764", "n01443537"):
        (tmp_path / name).mkdir()
        for number in range(1000):
            (tmp_path / name / f"{name}_{7 * number}.JPEG").write_bytes(b"x" * 200)
    images = fl.read_images(tmp_path).drop("image")
    mix = fl.mix([images, images.limit(70), images.resample("balanced")], [3, 2, 1], stop="repeat")
    assert len(pickle.dumps(images)) < 12 * 2000
    assert len(pickle.dumps(fl.concat([images] * 20))) < 12 * 2000
    for dataset in (mix, mix.take([9, 4, 4000])):
        loaders = [
            fl.Loader(d, 999, shuffle=True) for d in (dataset, pickle.loads(pickle.dumps(dataset)))
        ]
        assert loaders[0].fingerprint == loaders[1].fingerprint
        assert [b["path"] for b in loaders[0]] == [b["path"] for b in loaders[1]]


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_resampling_follows_the_weights_anew_in_each_epoch(shuffle):
    weights = np.random.default_rng(0).exponential(size=200) * (np.arange(200) % 4 != 3)
    drawn = numbers(0, 200).resample(weights, rows=300)
    assert len(drawn) == 300
    loader = fl.Loader(drawn, 300, shuffle=shuffle)
    epochs = [batch["n"] for _ in range(100) for batch in loader]
    counts = np.array([np.bincount(rows, minlength=200) for rows in epochs])
    expected = 300 * weights / weights.sum()
    assert not counts[:, weights == 0].any()
    assert np.abs(counts - expected).max() < 2
    assert np.abs(counts.mean(axis=0) - expected).max() < 0.3
    assert len({tuple(count) for count in counts}) == 100
    assert abs(np.corrcoef(epochs[0], np.arange(300))[0, 1]) < 0.25


def test_balancing_makes_classes_equally_likely():
    labels = np.repeat([7, 0, 3], [900, 90, 10])
    rows = numbers(0, 1000).with_column("label", labels).with_column("word", list(map(str, labels)))
    assert len(rows.resample("balanced")) == 1000
    for column in ("label", "word"):
        drawn = rows.resample("balanced", rows=300, column=column)
        assert Counter(epoch(drawn, "label")) == {7: 100, 0: 100, 3: 100}
    assert drawn.column("n").tolist() == epoch(drawn) == epoch(drawn.take(range(300)))
    first, second = two_epochs(fl.concat([drawn, numbers(5000, 9)]), shuffle=True)
    assert sorted(first) != sorted(second)
    assert sorted(first)[-9:] == list(range(5000, 5009))


@pytest.mark.parametrize(
    ("weights", "options", "words"),
    [
        ([1, 1], {}, "2 weights for 3 rows"),
        ([0, 0, 0], {}, "every weight is 0"),
        ([1, -1, 1], {}, "weight of row 1"),
        ([1, 1, math.nan], {}, "weight of row 2"),
        ([1, 1, 1], {"rows": -1}, "rows cannot be negative"),
        ("even", {}, "'balanced'"),
        ("balanced", {}, "label"),
    ],
)
def test_bad_resampling_is_refused(weights, options, words):
    with pytest.raises(ValueError, match=words):
        numbers(0, 3).resample(weights, **options)
