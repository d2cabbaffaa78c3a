"""mix(rows=): one long epoch, whose weights may change, and which a state can carry on."""

import itertools
import json
import pickle
import random
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl

SHUFFLES = [False, "global", "window", "local"]
SIZES = [230, 57, 5, 400]


def numbers(count):
    return fl.from_arrays({"n": np.arange(count)})


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The first and the last are stored in blocks."""
    datasets = [numbers(size) for size in SIZES]
    for source in 0, 3:
        path = tmp_path_factory.mktemp("blocks") / "n.parquet"
        pq.write_table(pa.table({"n": np.arange(SIZES[source])}), path, row_group_size=3)
        datasets[source] = fl.read_parquet(path)
    return datasets


def train(mix, world_size=1, batch_size=8, steps=None, state=None, **options):
    """Gives the pairs of source and row in the order of their turns, the state and the sources."""
    ranks, states, uses = [], [], []
    for rank in range(world_size):
        loader = fl.Loader(mix, batch_size, rank=rank, world_size=world_size, threads=1, **options)
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)))
        ranks.append([real_rows(batch) for batch in itertools.islice(loader, steps)])
        states.append(loader.state_dict())
        uses.append(loader.stats().as_dict()["sources"])
    assert all(each == states[0] for each in states)
    assert all(each == uses[0] for each in uses)
    return [flat(step) for step in zip(*ranks, strict=True)], states[0], uses[0]


def real_rows(batch):
    rows = zip(batch["source"].tolist(), batch["n"].tolist(), strict=True)
    return list(itertools.compress(rows, batch.get("valid", itertools.repeat(True))))


def flat(steps):
    return [row for step in steps for row in step]


def assert_goes_in_passes(steps, sizes):
    """After every step, no row of a source has come twice more than another."""
    seen = [np.zeros(size, int) for size in sizes]
    for step in steps:
        for source, row in step:
            seen[source][row] += 1
        assert all(np.ptp(times) <= 1 for times in seen)


def test_an_unshuffled_run_takes_turns_and_changes_its_weights_at_the_row():
    mix = fl.mix([numbers(2), numbers(3)], {0: [1, 1], 4: [0, 1], 7: [1, 0]}, rows=10)
    assert len(mix) == 10
    rows = flat(train(mix)[0])
    assert [source for source, _ in rows] == [0, 1, 0, 1, 1, 1, 1, 0, 0, 0]
    assert [row for _, row in rows] == [0, 0, 1, 1, 2, 0, 1, 0, 1, 0]
    assert mix.column("n").tolist() == [row for _, row in rows]


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_every_batch_has_the_shares_of_its_phase(sources, shuffle):
    phases = {0: [5, 3, 2, 0], 1200: [0, 1, 0.01, 9]}
    mix = pickle.loads(pickle.dumps(fl.mix(sources, phases, rows=2400)))
    for rank in range(3):
        loader = fl.Loader(mix, 100, shuffle=shuffle, rank=rank, world_size=3)
        assert len(loader) == 8
        for step, batch in enumerate(loader):
            weights = np.array(phases[0 if step < 4 else 1200])
            counts = np.bincount(batch["source"], minlength=4)
            assert np.abs(counts - 100 * weights / weights.sum()).max() < 3
            assert not counts[weights == 0].any()


@pytest.mark.parametrize("shuffle", ["global", "window"])
def test_each_pass_has_a_new_order(sources, shuffle):
    rows = [n for _, n in flat(train(fl.mix(sources[:1], [1], rows=690), shuffle=shuffle)[0])]
    passes = {tuple(rows[start : start + 230]) for start in (0, 230, 460)}
    assert len(passes) == 3
    assert all(sorted(each) == list(range(230)) for each in passes)


@pytest.mark.parametrize("seed", range(40))
def test_a_run_that_is_stopped_changed_and_resized_repeats_no_row(sources, seed):
    dice = random.Random(seed)
    options = {"shuffle": SHUFFLES[seed % 4], "seed": seed}
    options |= dice.choice([{"drop_last": True}, {"pad_last": True}])
    order = dice.sample(range(4), 4)
    phases, steps, state, used, length = {}, [], None, 2, 0
    for _ in range(6):
        done = len(flat(steps))
        used = min(used + dice.randrange(2), 4)
        weights = [dice.choice([0, 0.1, 1, 3]) for _ in range(used)]
        phases = {row: phases[row] for row in phases if row < done}
        phases[done + (done and dice.choice([0, 50]))] = weights if any(weights) else [1] * used
        length = max(length, done) + dice.randrange(60, 400)
        mix = fl.mix(
            [sources[i] for i in order[:used]],
            {row: given + [0] * (used - len(given)) for row, given in phases.items()},
            rows=length,
        )
        layout = dice.choice([1, 2, 3, 5]), dice.choice([1, 4, 9])
        more, state, uses = train(mix, *layout, dice.choice([None, 1, 9]), state, **options)
        steps += more
        counts = Counter(source for source, _ in flat(steps))
        assert [use["rows"] for use in uses] == [counts[i] for i in range(used)]
        assert [use["epochs"] for use in uses] == pytest.approx(
            [counts[i] / SIZES[order[i]] for i in range(used)]
        )
        assert len(json.dumps(state)) < 1000
    assert_goes_in_passes(steps, [SIZES[i] for i in order])


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize("steps", [7, None])
def test_a_lengthened_run_is_the_run_that_was_long_from_the_start(sources, shuffle, steps):
    short = fl.mix(sources[:2], [2, 1], rows=480)
    long = fl.mix(sources, {0: [4, 2, 0, 0], 96: [2, 1, 0, 0], 480: [1, 1, 1, 5]}, rows=1200)
    start, state, _ = train(short, 3, steps=steps, shuffle=shuffle)
    # Loading a state and saving it again must not forget where the run ended.
    state = train(short, 3, steps=0, state=state, shuffle=shuffle)[1]
    rest = train(long, 3, state=state, shuffle=shuffle)[0]
    assert start + rest == train(long, 3, shuffle=shuffle)[0]


def test_a_finished_run_goes_on_to_another_epoch_unless_it_is_lengthened(sources):
    mix = fl.mix(sources, [1, 1, 1, 1], rows=100)
    loader = fl.Loader(mix, 8, shuffle=True)
    first = [real_rows(batch) for batch in loader]
    state = loader.state_dict()
    assert (state["epoch"], state["position"]) == (1, 0)
    assert train(mix, state=state, shuffle=True)[0] == list(map(real_rows, loader)) != first


@pytest.mark.parametrize("first_length", [8, 16])
@pytest.mark.parametrize("named_epoch", [0, 1, 2])
def test_a_trainer_that_counts_each_stop_as_an_epoch_repeats_no_row(first_length, named_epoch):
    state = train(fl.mix([numbers(99)], [1], rows=first_length), batch_size=2, steps=4)[1]
    loader = fl.Loader(fl.mix([numbers(99)], [1], rows=16), 2)
    loader.load_state_dict(state)
    loader.sampler.set_epoch(named_epoch)
    assert next(iter(loader))["n"].tolist() == [8, 9]
    loader.set_epoch(3)
    assert (loader.epoch, next(iter(loader))["n"].tolist()) == (3, [0, 1])


@pytest.mark.parametrize("steps", [1, None])
def test_a_run_with_buckets_cannot_be_lengthened(steps):
    def run(rows, **options):
        return train(
            fl.mix([numbers(9)] * 2, [1, 1], rows=rows), 1, 2, bucket_by="source", **options
        )

    state = run(8, steps=steps)[1]
    with pytest.raises(ValueError, match=r"cannot be lengthened.*keep rows=8"):
        run(16, state=state)
    assert len(flat(run(8, state=state)[0])) == 8 - state["position"]


def test_a_refused_state_says_whether_the_weights_or_the_data_differ():
    a, b = numbers(50), numbers(60)
    state = train(fl.mix([a, b], [1, 1], rows=100), steps=3)[1]
    with pytest.raises(ValueError, match="other weights before row 24") as caught:
        train(fl.mix([a, b], {0: [1, 1], 23: [1, 2]}, rows=100), state=state)
    row = int(re.search(r"new ones from row (\d+) on", str(caught.value))[1])
    assert (
        len(flat(train(fl.mix([a, b], {0: [1, 1], row: [1, 2]}, rows=100), state=state)[0])) == 76
    )

    for datasets in [a, numbers(61)], [b, a]:
        with pytest.raises(ValueError, match=r"other data.* a dataset at the end"):
            train(fl.mix(datasets, [1, 1], rows=100), state=state)
    joined = fl.mix([a, b, numbers(61)], {0: [1, 1, 0], 24: [1, 0, 1]}, rows=100)
    assert {source for source, _ in flat(train(joined, state=state)[0])} == {0, 2}

    with pytest.raises(ValueError, match="at least 24 rows, and this has 20"):
        train(fl.mix([a, b], [1, 1], rows=20), state=state)
    with pytest.raises(ValueError, match="only that is a mix with rows="):
        train(fl.mix([a, b], [1, 1], stop="shortest"), state=state)
    for damage in {"digested": 3}, {"worlds": [[2, 12, 5]]}, {"position": 101, "digested": 100}:
        with pytest.raises(ValueError, match="damaged"):
            train(fl.mix([a, b], [1, 1], rows=100), state=state | damage)


def test_a_trillion_rows_cost_nothing_and_any_of_them_is_found_directly():
    mix = fl.mix([numbers(1000), numbers(77)], {0: [3, 1], 10**11: [0, 1]}, rows=10**12)
    assert len(fl.Loader(mix, 1000)) == 10**9
    assert mix[-1] == {"n": (10**12 - 75 * 10**9 - 1) % 77, "source": 1}


def test_rounding_favours_no_dataset_over_many_short_phases():
    phases = {3 * i: [9 + i % 2 / 100, 1] for i in range(4000)}
    share = fl.mix([numbers(9), numbers(9)], phases, rows=12_000).column("source").mean()
    assert share == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_a_run_can_be_a_part_of_another_mix(sources, shuffle):
    inner = fl.mix(sources[:2], {0: [1, 0], 120: [0, 1]}, rows=234).rename({"source": "inner"})
    other = numbers(234).with_column("inner", np.full(234, 2))
    outer = fl.mix([inner, other], [1, 1], stop="shortest").drop("source")
    outer = outer.rename({"inner": "source"})
    start, state, _ = train(outer, 3, steps=5, shuffle=shuffle)
    counts = Counter(flat(start + train(outer, 2, state=state, shuffle=shuffle)[0]))
    assert Counter(source for source, _ in counts) == {0: 120, 1: 57, 2: 234}
    assert all(times == (2 if source == 1 else 1) for (source, _), times in counts.items())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": [1, 1]}, "either stop"),
        ({"weights": [1, 1], "stop": "repeat", "rows": 5}, "not both"),
        ({"weights": {0: [1, 1]}, "stop": "repeat"}, "need rows="),
        ({"weights": {5: [1, 1]}, "rows": 9}, "from row 0 on"),
        ({"weights": {}, "rows": 9}, "from row 0 on"),
        ({"weights": {0: [1, 1], 4: [0, 0]}, "rows": 9}, "from row 4 on: all the weights are 0"),
        ({"weights": {0: [1, 1], 4: [1]}, "rows": 9}, "1 weights for 2 datasets"),
        ({"weights": {0: [1, 1], 0.5: [1, 2]}, "rows": 9}, "a key of weights"),
        ({"weights": [1, -1], "rows": 9}, "positive number or 0"),
        ({"weights": [1, 1], "rows": 0}, "cannot have 0 rows"),
    ],
)
def test_wrong_arguments_are_refused(arguments, message):
    with pytest.raises(fl.FeedlineError, match=message):
        fl.mix([numbers(3), numbers(4)], **arguments)


def test_an_empty_dataset_may_be_mixed_only_without_weight():
    datasets = [numbers(3), numbers(3).limit(0)]
    assert fl.mix(datasets, [1, 0], rows=4).column("n").tolist() == [0, 1, 2, 0]
    with pytest.raises(ValueError, match="dataset 1 has no rows"):
        fl.mix(datasets, {0: [1, 0], 2: [1, 1]}, rows=4)
