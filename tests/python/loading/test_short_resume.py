"""A state loads even if the rows that it has left cannot give every rank a batch."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest

import feedline as fl


def numbers(count):
    return fl.from_arrays({"id": np.arange(count)})


@pytest.mark.parametrize("seed", range(12))
def test_fewer_rows_than_ranks_are_repeated_with_a_warning(seed):
    rng = random.Random(seed)
    world_size, batch_size = rng.randint(2, 8), rng.choice([1, 1, 2, 5])
    whole_steps = rng.randint(0, 3) if batch_size == 1 else 0
    in_last_step = rng.randrange(1, world_size)
    rows = numbers(10 * world_size)
    dataset = fl.mix([rows.limit(4), rows.take(range(4, len(rows)))], [1, 3], stop="longest")
    dataset, shuffle = rng.choice([rows, dataset]), rng.choice([False, "global", "window", "local"])

    old = fl.Loader(dataset, 1, shuffle=shuffle)
    done = len(rows) - whole_steps * world_size - in_last_step
    before = [batch["id"].item() for batch in itertools.islice(old, done)]
    after = Counter()
    for rank in range(world_size):
        loader = fl.Loader(dataset, batch_size, shuffle=shuffle, rank=rank, world_size=world_size)
        with pytest.warns(fl.FeedlineWarning, match=f"repeats {world_size - in_last_step};"):
            loader.load_state_dict(old.state_dict())
        batches = [batch["id"].tolist() for batch in loader]
        assert list(map(len, batches)) == [1] * (whole_steps + 1)
        assert (loader.epoch, loader.state_dict()["position"]) == (1, 0)
        after.update(itertools.chain(*batches))
    assert sorted([*before, *after]) == list(range(len(rows)))
    assert max(after.values()) == -(-world_size // in_last_step)


@pytest.mark.parametrize(("advice", "valid_rows"), [("drop_last", 0), ("pad_last", 2)])
def test_the_advice_avoids_unmarked_repeats(advice, valid_rows):
    old = fl.Loader(numbers(12), 10)
    next(iter(old))
    valid = 0
    for rank in range(3):
        loader = fl.Loader(numbers(12), 2, rank=rank, world_size=3, **{advice: True})
        loader.load_state_dict(old.state_dict())
        valid += sum(batch["valid"].sum() for batch in loader)
    assert valid == valid_rows
