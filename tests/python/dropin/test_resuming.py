"""state_dict and load_state_dict."""

import itertools
import json
import random
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils import data
from torchvision import transforms

import feedline as fl
from dropin.comparing import (
    IGNORES_WORKER_COUNT,
    ROWS,
    Opaque,
    assert_same,
    make_dataset,
    numbered,
    rows_of,
    unknown,
)
from feedline.torch import DataLoader

pytestmark = IGNORES_WORKER_COUNT


class Shuffler(data.Sampler):
    def __init__(self, generator=None):
        self.generator = generator

    def __iter__(self):
        rows = [*range(ROWS)]
        self.generator.shuffle(rows)
        return iter(rows)


class CountsEpochs(data.Sampler):
    def __init__(self):
        self.epoch = 0

    def __iter__(self):
        self.epoch += 1
        yield from random.Random(self.epoch).sample(range(ROWS), ROWS)


class AlsoTakesEpochs(CountsEpochs):
    def set_epoch(self, epoch):
        self.epoch = epoch


# Those whose later epochs do not depend on the global generators come first.
ORDERS = {
    "generator": lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(1)},
    "distributed": lambda: {"sampler": data.DistributedSampler(Opaque(), 1, 0)},
    "own random": lambda: {"sampler": Shuffler(random.Random(1))},
    "own NumPy": lambda: {"sampler": Shuffler(np.random.default_rng(1))},
    "counts epochs": lambda: {"sampler": CountsEpochs()},
    "also takes epochs": lambda: {"sampler": AlsoTakesEpochs()},
    "shuffled": lambda: {"shuffle": True},
    "weighted": lambda: {"sampler": data.WeightedRandomSampler([1] * ROWS, ROWS)},
    "global random": lambda: {"sampler": Shuffler(random)},
    "global NumPy": lambda: {"sampler": Shuffler(np.random)},
}
SELF_CONTAINED = list(ORDERS)[:6]

AUGMENT = [transforms.RandomResizedCrop(8), transforms.ToTensor()]


def through_json(state):
    text = json.dumps(state)
    assert len(text) < 20_000
    return json.loads(text)


def begin_epoch(loader, epoch):
    getattr(loader.sampler, "set_epoch", id)(epoch)
    return iter(loader)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("order", ORDERS)
def test_a_pass_goes_on_from_any_batch_with_the_same_pixels(order, workers, pictures):
    def make():
        return DataLoader(numbered(pictures, AUGMENT), 11 - workers, **options())

    def options():
        return ORDERS[order]() | {"num_workers": workers}

    loader = make()
    list(begin_epoch(loader, 0))
    batches, expected, states = begin_epoch(loader, 1), [], []
    for batch in batches:
        expected.append(batch)
        states.append(through_json(loader.state_dict()))
        torch.rand(1), random.random(), np.random.rand()
    following = rows_of(begin_epoch(loader, 2))

    for done, state in enumerate(states, 1):
        resumed, before = make(), torch.get_rng_state()
        resumed.load_state_dict(state)
        assert torch.equal(torch.get_rng_state(), before)
        if done < len(states):
            assert resumed.state_dict() == state
            assert_same(list(begin_epoch(resumed, 1)), expected[done:], tolerance=0)
        later = rows_of(begin_epoch(resumed, 2))
        assert later == following if order in SELF_CONTAINED else len(later) == len(following)


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_resume_too(persistent, pictures):
    def make():
        dataset = numbered(pictures, [AUGMENT[0], unknown, *AUGMENT])
        return DataLoader(dataset, 4, True, num_workers=1, persistent_workers=persistent)

    loader, resumed = make(), make()
    list(loader)
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(through_json(loader.state_dict()))
    assert_same(list(resumed), list(batches), tolerance=0)
    assert len(list(resumed)) == len(loader)


def test_the_skipped_rows_are_not_loaded():
    class Noting(Opaque):
        def __getitem__(self, row):
            read.append(row)
            return super().__getitem__(row)

    loader, resumed, read = DataLoader(Opaque(), 8), DataLoader(Noting(), 8), []
    list(itertools.islice(loader, 2))
    resumed.load_state_dict(loader.state_dict())
    list(resumed)
    assert read == [*range(16, ROWS)]


def test_a_state_from_before_the_first_batch():
    loader, resumed = DataLoader(Opaque(), 8), DataLoader(Opaque(), 8)
    resumed.load_state_dict(through_json(loader.state_dict()))
    assert rows_of(resumed) == rows_of(loader)
    batches = iter(loader)
    resumed.load_state_dict(through_json(loader.state_dict()))
    assert rows_of(resumed) == rows_of(batches)


def test_a_batch_that_raised_counts_once_a_later_one_has_come():
    order, tensors = [[0], [ROWS], [2], [3]], make_dataset("tensors", None)
    loader, resumed = (DataLoader(tensors, batch_sampler=order) for _ in range(2))
    batches = iter(loader)
    next(batches)
    with pytest.raises(IndexError):
        next(batches)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    assert rows_of(resumed) == [[3]]


def distributed(rank, batch_size=4):
    return DataLoader(Opaque(), batch_size, sampler=data.DistributedSampler(Opaque(), 2, rank))


def state_after_one_batch(loader, epoch=0):
    next(begin_epoch(loader, epoch))
    return loader.state_dict()


def test_one_ranks_state_serves_all_and_brings_its_epoch():
    state, resumed = state_after_one_batch(distributed(0), 3), distributed(1)
    resumed.load_state_dict(state)
    assert rows_of(resumed) == rows_of(begin_epoch(distributed(1), 3))[1:]


def test_naming_another_epoch_starts_that_epoch():
    resumed = distributed(0)
    resumed.load_state_dict(state_after_one_batch(distributed(0), 3))
    assert rows_of(begin_epoch(resumed, 4)) == rows_of(begin_epoch(distributed(0), 4))


def test_a_finished_pass_leaves_the_epoch_that_the_user_has_set():
    loader, resumed = distributed(0), distributed(0)
    list(begin_epoch(loader, 3))
    resumed.sampler.set_epoch(4)
    resumed.load_state_dict(loader.state_dict())
    assert rows_of(resumed) == rows_of(begin_epoch(loader, 4))


def flat_rows(batches):
    return [row for rows in rows_of(batches) for row in rows]


@pytest.mark.filterwarnings("error::feedline.FeedlineWarning")
@pytest.mark.parametrize("order", ORDERS)
def test_another_batch_size_goes_on_from_the_same_row(order):
    def make(batch_size, state=None):
        torch.manual_seed(batch_size), random.seed(batch_size), np.random.seed(batch_size)
        loader = DataLoader(make_dataset("tensors", None), batch_size, **ORDERS[order]())
        if state:
            loader.load_state_dict(through_json(state))
        return loader

    whole, seen, state = make(4), [], None
    expected = flat_rows(begin_epoch(whole, 1))
    for batch_size, batches in (4, 1), (3, 2), (3, 1), (7, 0), (5, None):
        loader = make(batch_size, state)
        seen += flat_rows(itertools.islice(begin_epoch(loader, 1), batches))
        state = loader.state_dict()
    assert seen == expected
    later = flat_rows(begin_epoch(make(2, state), 2))
    assert (
        later == flat_rows(begin_epoch(whole, 2)) if order in SELF_CONTAINED else len(later) == ROWS
    )


@pytest.mark.filterwarnings("error::feedline.FeedlineWarning")
@pytest.mark.parametrize("drop_last", [False, True])
def test_another_world_size_goes_on_from_the_same_row(drop_last):
    """Each stage deals out the next rows, and the last evens out the ranks as torch does."""

    def make(world_size, rank, batch_size):
        sampler = data.DistributedSampler(Opaque(), world_size, rank, drop_last=drop_last)
        return DataLoader(Opaque(), batch_size, sampler=sampler)

    expected, seen, state = flat_rows(begin_epoch(make(1, 0, 4), 3)), [], None
    for world_size, batch_size, batches in (2, 2, 1), (3, 1, 1), (3, 1, 1), (5, 2, None):
        loaders, shares = [make(world_size, rank, batch_size) for rank in range(world_size)], []
        for loader in loaders:
            if state:
                loader.load_state_dict(through_json(state))
            shares.append(flat_rows(itertools.islice(begin_epoch(loader, 3), batches)))
        seen += itertools.chain(*zip(*shares, strict=True))
        state = loaders[0].state_dict()
    assert seen == (expected[:20] if drop_last else expected + expected[:3])


def test_rows_that_drop_last_has_dropped_do_not_make_a_pass():
    loader, resumed = DataLoader(Opaque(), 8, drop_last=True), DataLoader(Opaque(), 2)
    list(loader)
    resumed.load_state_dict(loader.state_dict())
    assert flat_rows(resumed) == [*range(ROWS)]


class Endless(data.Sampler):
    def __init__(self, num_replicas):
        self.num_replicas = num_replicas

    def __iter__(self):
        return itertools.cycle(range(0, ROWS, self.num_replicas))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda n: DataLoader(Opaque(), batch_sampler=[[0], [1], [2]][:n]), "2 batches in a pass"),
        (lambda n: DataLoader(Opaque(), 1, sampler=Endless(n)), "2 ranks"),
        (lambda n: DataLoader(data.Subset(Opaque(), range(n)), 1), "2 rows in the dataset"),
    ],
)
def test_a_pass_that_cannot_go_on_starts_again_and_says_so(make, words):
    resumed = make(3)
    with pytest.warns(fl.FeedlineWarning, match=f"{words}, and now there are 3"):
        resumed.load_state_dict(state_after_one_batch(make(2)))
    assert rows_of([next(iter(resumed))]) == [[0]]


class Repeating(data.Sampler):
    """Each rank gets the same rows, as with repeated augmentation."""

    def __init__(self, rank):
        self.rank, self.num_replicas = rank, 2

    def __iter__(self):
        return iter([0] * 4)


@pytest.mark.parametrize("workers", [0, 1])
def test_ranks_that_load_one_state_augment_differently(workers, pictures):
    steps = AUGMENT if workers == 0 else [*AUGMENT[1:], torch.rand_like]
    loaders = [
        DataLoader(numbered(pictures, steps), 2, sampler=Repeating(rank), num_workers=workers)
        for rank in range(2)
    ]
    state, images = state_after_one_batch(loaders[0]), []
    for loader in loaders:
        loader.load_state_dict(state)
        images += [batch[0] for batch in loader]
    assert not torch.equal(*images)


def test_a_rank_is_told_if_another_ranks_state_gives_it_that_ranks_rows(monkeypatch):
    def make(rank):
        job = SimpleNamespace(rank=rank, world_size=2)
        monkeypatch.setattr(fl._ranks, "ask_frameworks", lambda: job)
        return DataLoader(Opaque(), 4, True, generator=torch.Generator().manual_seed(rank))

    states = [state_after_one_batch(make(rank)) for rank in range(2)]
    with pytest.warns(fl.FeedlineWarning, match="save and load a state on each rank"):
        make(1).load_state_dict(states[0])
    resumed = make(1)
    with warnings.catch_warnings(action="error"):
        resumed.load_state_dict(states[1])
    assert rows_of(resumed) == rows_of(make(1))[1:]


def test_a_sampler_that_cannot_be_repeated_is_reported():
    hidden = random.Random(0)

    class Hidden(data.Sampler):
        def __iter__(self):
            return iter(hidden.sample(range(ROWS), ROWS))

    loader = DataLoader(Opaque(), 4, sampler=Hidden())
    with pytest.warns(fl.FeedlineWarning, match="keep its random generator in an attribute"):
        loader.load_state_dict(state_after_one_batch(loader))
    loader = DataLoader(Opaque(), 4, sampler=Hidden())
    loader.sampler.generator = hidden
    loader.load_state_dict(state_after_one_batch(loader))


def test_later_passes_are_the_same_once_torchs_generator_is_restored(pictures):
    def start_script():
        torch.manual_seed(0)
        return DataLoader(numbered(pictures, AUGMENT), 8, shuffle=True)

    loader = start_script()
    list(loader)
    batches = iter(loader)
    next(batches)
    state, generator_state = loader.state_dict(), torch.get_rng_state()
    expected = [*batches, *loader, *loader]

    resumed = start_script()
    resumed.load_state_dict(state)
    torch.set_rng_state(generator_state)
    assert_same([*resumed, *resumed, *resumed], expected, tolerance=0)


@pytest.mark.parametrize("is_nested", [False, True])
def test_another_random_split_gets_a_warning(is_nested):
    def make(**options):
        rows, _ = data.random_split(Opaque(), [ROWS - 5, 5], **options)
        return DataLoader(data.Subset(rows + Opaque(), range(12)) if is_nested else rows, 4)

    torch.manual_seed(0)
    state = through_json(state_after_one_batch(make()))
    with pytest.warns(fl.FeedlineWarning, match="other indices in a Subset.*give it generator="):
        make().load_state_dict(state)

    loader, resumed = (make(generator=torch.Generator().manual_seed(0)) for _ in range(2))
    resumed.load_state_dict(through_json(state_after_one_batch(loader)))
    assert rows_of(resumed) == rows_of([*loader][1:])


def test_a_stream_starts_again_and_says_so():
    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(range(4))

    loader = DataLoader(Stream(), 2)
    with pytest.warns(fl.FeedlineWarning, match="cannot seek"):
        loader.load_state_dict(through_json(state_after_one_batch(loader)))
    assert len(list(loader)) == 2
    loader.load_state_dict(loader.state_dict())


def test_other_states_are_refused():
    loader = DataLoader(Opaque(), 4)
    state = state_after_one_batch(loader)
    for wrong, words in (
        (fl.Loader(fl.from_arrays({"n": np.arange(4)}), 2).state_dict(), "not saved by"),
        (state | {"version": 2}, "has version 2"),
        (state | {"pass": {"batches": 1}}, "damaged"),
    ):
        with pytest.raises(ValueError, match=words):
            loader.load_state_dict(wrong)
