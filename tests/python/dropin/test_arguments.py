"""Each of torch's arguments keeps its meaning."""

import copy
import gc
import inspect
import itertools
import multiprocessing
import os
import pickle
import random
import threading

import numpy as np
import pytest
import torch
from torch.utils import data
from torchvision import transforms

import feedline as fl
from dropin.comparing import (
    EXACT,
    IGNORES_WORKER_COUNT,
    KINDS,
    ROWS,
    Opaque,
    assert_same,
    compare,
    is_all_in_c,
    make_dataset,
    numbered,
    on_both,
    rows_of,
    unknown,
)
from feedline.torch import DataLoader, _workers
from feedline.torch._feeder import Feeder

pytestmark = IGNORES_WORKER_COUNT


class EagerSampler(data.Sampler):
    """It draws from the global generator as soon as it is asked for an iterator."""

    def __iter__(self):
        return iter(torch.randperm(ROWS))


class LazySampler(data.Sampler):
    """It draws for each index, so its order shows just when each one was asked for."""

    def __iter__(self):
        return (int(torch.randint(ROWS, ())) for _ in range(60))


ORDERS = {
    "in order": lambda dataset: {"batch_size": 8},
    "shuffled": lambda dataset: {"batch_size": 9, "shuffle": True, "drop_last": True},
    "generator": lambda dataset: {
        "batch_size": 11,
        "shuffle": True,
        "generator": torch.Generator().manual_seed(1),
    },
    "weighted": lambda dataset: {
        "batch_size": 8,
        "sampler": data.WeightedRandomSampler(range(ROWS), 30),
    },
    "distributed": lambda dataset: {
        "batch_size": 8,
        "sampler": data.DistributedSampler(dataset, 3, 1),
    },
    "eager": lambda dataset: {"batch_size": 8, "sampler": EagerSampler()},
    "lazy": lambda dataset: {"batch_size": 8, "sampler": LazySampler()},
    "uneven": lambda dataset: {
        "batch_sampler": [[3], np.array([1, 1, -2]), [*range(ROWS)] * 2, torch.tensor([4, 0])]
    },
    "unbatched": lambda dataset: {"batch_size": None, "shuffle": True},
}
WORKERS = [
    {"num_workers": 1, "prefetch_factor": 1},
    {"num_workers": 2, "persistent_workers": True},
    {"num_workers": 2, "timeout": 200},
]


class Zipped(data.Dataset):
    def __init__(self, datasets):
        self.datasets = datasets

    def __len__(self):
        return ROWS

    def __getitem__(self, row):
        return {kind: dataset[row] for kind, dataset in self.datasets.items()}


def kinds_to_try(order, workers):
    """Forks are slow, so only a third of the cases that need them get workers, of one kind each."""
    for position, kind in enumerate(KINDS):
        number = position * len(ORDERS) + list(ORDERS).index(order)
        needs_forks = workers and (kind in ("unknown", "opaque") or order == "unbatched")
        has_turn = (number + number // 18) % 3 == 1 and workers == WORKERS[number // 3 % 3]
        if has_turn or not needs_forks:
            yield kind


@pytest.mark.parametrize(
    ("order", "workers"),
    [case for case in itertools.product(ORDERS, [{}, *WORKERS]) if any(kinds_to_try(*case))],
    ids=str,
)
def test_batches_and_random_numbers_are_torchs(order, workers, pictures):
    def train(loader_class, dataset, workers):
        torch.manual_seed(5)
        loader, seen = loader_class(dataset, **ORDERS[order](dataset), **workers), []
        for epoch in range(2):
            getattr(loader.sampler, "set_epoch", id)(epoch)
            seen += [(batch, torch.rand(1)) for batch in loader]  # as dropout would draw
        return seen, loader

    datasets = {kind: make_dataset(kind, pictures) for kind in kinds_to_try(order, workers)}
    # To save forks, torch makes every kind at once. Only a lazy order depends on how many workers
    # it has for that.
    fewer = workers | {"num_workers": 1} if workers and order != "lazy" else workers
    theirs, _ = train(data.DataLoader, Zipped(datasets), fewer)
    for kind, dataset in datasets.items():
        ours, loader = train(DataLoader, dataset, workers)
        assert_same(ours, [(batch[kind], drawn) for batch, drawn in theirs])
        is_native = kind in ("images", "tensors") and order != "unbatched"
        assert is_all_in_c(loader.explain()) == is_native


def test_it_is_a_dataloader_with_the_same_arguments():
    assert issubclass(DataLoader, data.DataLoader)
    assert inspect.signature(DataLoader) == inspect.signature(data.DataLoader)
    with pytest.raises(ValueError, match="mutually exclusive"):
        DataLoader(Opaque(), sampler=[0], shuffle=True)
    loader = DataLoader[int](Opaque(), 5)
    assert len(loader) == len(iter(loader)) == 5


AUGMENT = [transforms.RandomResizedCrop(8), transforms.ColorJitter(0.5), transforms.ToTensor()]


@pytest.mark.parametrize("workers", [{}, WORKERS[0], WORKERS[1]])
@pytest.mark.parametrize("steps", [AUGMENT, [EXACT[0], unknown, *AUGMENT]], ids=["C", "mixed"])
def test_augmentations_are_new_each_time_and_follow_the_seed(steps, workers, pictures):
    def two_epochs(seed):
        torch.manual_seed(seed)
        loader = DataLoader(numbered(pictures, steps), 2, sampler=[7] * 4, **workers)
        return torch.cat([images for _ in range(2) for images, _ in loader])

    first, again, other = two_epochs(0), two_epochs(0), two_epochs(1)
    assert torch.equal(first, again)
    assert len(torch.cat([first, other]).unique(dim=0)) == 16


def test_a_generator_takes_the_place_of_the_global_one(pictures):
    dataset, before = numbered(pictures, AUGMENT), torch.get_rng_state()
    passes = [
        list(DataLoader(dataset, 8, True, generator=torch.Generator().manual_seed(3), **workers))
        for workers in ({}, {"num_workers": 2})
    ]
    assert_same(*passes, tolerance=0)
    assert torch.equal(torch.get_rng_state(), before)


class Noisy(Opaque):
    def __getitem__(self, row):
        info = data.get_worker_info()
        where = (info.id, info.num_workers, info.seed, info.dataset is self) if info else ()
        return torch.rand(1), random.random(), np.random.rand(), *where


@pytest.mark.parametrize("workers", WORKERS[1:])
def test_an_opaque_dataset_gets_torchs_own_seeds_and_worker_info(workers):
    def train(kind):
        loader = kind(Noisy(), 6, **workers)
        return [*loader, *loader]

    on_both(train, tolerance=0)


def test_an_endless_sampler_is_read_only_as_far_as_torch_reads_it(pictures):
    def train(kind):
        seen = []
        for workers in {}, {"num_workers": 2, "prefetch_factor": 3}:
            counter = itertools.count()
            endless = (n % ROWS for n in counter)
            loader = kind(numbered(pictures), 4, sampler=endless, **workers)
            seen += [*itertools.islice(loader, 7), next(counter)]
        return seen

    on_both(train)


def test_the_engine_works_on_all_fed_batches_before_any_is_taken():
    made = []
    rows = fl.from_arrays({"n": np.arange(50)}).map(lambda row: made.append(row["n"]) or row)
    feeder = Feeder(fl.Loader(rows, 1, prefetch=4))
    made.clear()
    for row in 40, 30, 20, 10:
        feeder.add([row], seed=0)
        assert wait_for(lambda row=row: row in made)


def test_a_very_long_sampler_starts_at_once(pictures):
    dataset = numbered(pictures)
    sampler = data.RandomSampler(dataset, replacement=True, num_samples=10**15)
    on_both(lambda kind: next(iter(kind(dataset, 4, sampler=sampler))))


@pytest.mark.parametrize("workers", [0, 1])
def test_keys_need_not_be_integers(workers):
    compare({"a": 1.5, "b": 2.5}, 2, sampler=["b", "a", "b"], num_workers=workers)
    tensors = make_dataset("tensors", None)
    compare(tensors, None, sampler=[slice(2, 5), [4, 1]], num_workers=workers)
    odd_batches = [[slice(0, 2), slice(4, 6)], [torch.tensor([3])], [True], [2, 3]]
    compare(tensors, batch_sampler=odd_batches, num_workers=workers)


class Batched(Opaque):
    def __getitems__(self, rows):
        return [(row, len(rows)) for row in rows]


def test_getitems_is_used():
    compare(Batched(), 5)
    compare(data.Subset(Batched(), [4, 2, 9]), 2, num_workers=1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_collate_fn_gets_the_samples_where_torch_would_call_it(kind, pictures):
    def collate(samples):
        return {"samples": samples, "in_worker": data.get_worker_info() is not None}

    compare(make_dataset(kind, pictures), 18, collate_fn=collate)
    compare(make_dataset(kind, pictures), 18, collate_fn=collate, num_workers=1)


@pytest.mark.parametrize("persistent", [False, True])
def test_a_worker_init_fn_is_called_although_the_batches_need_no_workers(
    persistent, pictures, tmp_path
):
    def note(worker_id):
        with (tmp_path / "calls").open("a") as file:
            print(worker_id, data.get_worker_info().seed, torch.initial_seed(), file=file)

    def train(kind):
        (tmp_path / "calls").write_text("")
        options = {"num_workers": 2, "worker_init_fn": note, "persistent_workers": persistent}
        loader = kind(numbered(pictures), 8, **options)
        batches = [*loader, *loader]
        assert kind is data.DataLoader or is_all_in_c(loader.explain())
        return batches, sorted((tmp_path / "calls").read_text().splitlines())

    _, calls = on_both(train)
    assert len(calls) == (2 if persistent else 4)


@pytest.mark.parametrize("kind", ["images", "unknown"])
def test_a_worker_init_fn_may_change_its_workers_dataset(kind, pictures):
    def shrink(worker_id):
        steps = data.get_worker_info().dataset.transform.transforms
        steps[0] = transforms.CenterCrop(4 + worker_id)

    compare(make_dataset(kind, pictures), 8, num_workers=2, worker_init_fn=shrink)


def test_a_worker_init_fn_may_raise(pictures):
    others = set(multiprocessing.active_children())
    loader = DataLoader(numbered(pictures), 8, num_workers=1, worker_init_fn=lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(loader)
    assert set(multiprocessing.active_children()) <= others


def test_without_workers_the_users_code_runs_here_and_in_torchs_order(pictures):
    def train(kind):
        calls = []

        def note(name):
            return lambda value: calls.append((name, threading.get_ident())) or value

        steps = [EXACT[0], note("first"), *EXACT[1:], note("second")]
        dataset = numbered(pictures, steps, target_transform=note("target"))
        batches = iter(kind(dataset, 3))
        return next(batches), calls

    assert len(on_both(train)[1]) == 9


def test_a_stuck_file_times_out_and_can_be_waited_for_again(pictures, monkeypatch):
    batches = iter(DataLoader(numbered(pictures), 8, num_workers=1, timeout=0.05))
    with monkeypatch.context() as stuck:
        stuck.setattr(fl._native, "poll_feeder", lambda *arguments: None)
        with pytest.raises(RuntimeError, match=r"timed out after 0\.05 seconds"):
            next(batches)
    monkeypatch.setattr(batches._batches, "_timeout", 0)
    assert rows_of(batches)[0] == [*range(8)]


class Gated(Opaque):
    """Row 0 waits for the gate."""

    def __init__(self):
        self.gate = multiprocessing.Event()

    def __getitem__(self, row):
        if row == 0:
            self.gate.wait(200)
        return super().__getitem__(row)


def test_a_stuck_worker_times_out():
    dataset = Gated()
    batches = iter(DataLoader(dataset, 8, num_workers=1, timeout=0.05))
    with pytest.raises(RuntimeError, match="timed out"):
        next(batches)
    dataset.gate.set()


def test_without_in_order_a_slow_batch_is_passed_and_still_resumed():
    dataset = Gated()
    loader = DataLoader(dataset, 8, num_workers=2, in_order=False)
    batches = iter(loader)
    assert next(batches)[1].tolist() == [*range(8, 16)]
    resumed = DataLoader(Opaque(), 8)
    resumed.load_state_dict(loader.state_dict())
    dataset.gate.set()
    assert sorted(rows_of(batches)) == rows_of(resumed) == [[*range(8)], [*range(16, ROWS)]]


@pytest.mark.parametrize("kind", KINDS)
def test_several_iterators_can_be_alive(kind, pictures):
    def train(loader_class):
        loader = loader_class(make_dataset(kind, pictures), 8, shuffle=True)
        return list(zip(loader, loader, loader, strict=True))

    on_both(train)


@pytest.mark.parametrize("kind", ["images", "unknown"])
def test_breaking_early_ends_the_work_and_the_epoch(kind, pictures):
    def threads_and_workers():
        return {*os.listdir("/proc/self/task"), *multiprocessing.active_children()}

    def train(loader_class):
        loader = loader_class(make_dataset(kind, pictures), 2, shuffle=True, num_workers=1)
        return [next(iter(loader)) for _ in range(2)]

    before = threads_and_workers()
    gc.disable()
    try:
        first, second = on_both(train)
        assert wait_for(lambda: threads_and_workers() <= before)
    finally:
        gc.enable()
    assert not torch.equal(first[1], second[1])


def wait_for(condition):
    return any(condition() or threading.Event().wait(0.02) for _ in range(3000))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", ["images", "unknown", "tensors"])
def test_a_pass_goes_on_after_an_error(kind, workers, pictures):
    def train(loader_class):
        order = [[1, 2], [3, ROWS], [4, 5]]
        dataset = make_dataset(kind, pictures)
        batches = iter(loader_class(dataset, batch_sampler=order, num_workers=workers))
        first = next(batches)
        with pytest.raises(IndexError):
            next(batches)
        return first, list(batches)

    on_both(train)


def test_an_error_in_a_transform_leaves_no_rows_for_the_next_batch(pictures):
    def train(kind):
        calls = itertools.count()
        steps = [EXACT[0], lambda image: image if 1 / next(calls) else None, *EXACT[1:]]
        batches = iter(kind(numbered(pictures, steps), batch_sampler=[range(ROWS), [9, 8]]))
        with pytest.raises(ZeroDivisionError):
            next(batches)
        return next(batches)

    on_both(train)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("kind", ["images", "unknown"])
def test_changes_between_epochs_count_unless_workers_persist(kind, persistent, pictures):
    def train(loader_class):
        folder = make_dataset(kind, pictures)
        folder.transform.transforms[0] = crop = transforms.CenterCrop(12)
        subset = data.Subset(folder, [0, 1, 2])
        loader = loader_class(subset, 3, num_workers=1, persistent_workers=persistent)
        seen = list(loader)
        crop.size = (6, 5)
        seen += loader
        folder.samples[1] = folder.samples[9][0], 99
        subset.indices[0] = 20
        return seen + list(loader)

    on_both(train)


def test_a_pass_reuses_the_engine_and_memory_of_the_one_before(pictures, monkeypatch):
    created, create = [], fl._native.create_feeder
    monkeypatch.setattr(fl._native, "create_feeder", lambda one: created.append(1) or create(one))
    dataset = numbered(pictures, [transforms.CenterCrop(200), transforms.ToTensor()])
    loader = DataLoader(dataset, 2, sampler=[0, 1])
    assert len({images.data_ptr() for _ in range(30) for images, _ in loader}) < 10
    assert len(created) == 1

    dataset.transform.transforms[0].size = 5, 5
    assert [images.shape[-1] for images, _ in loader] == [5]
    child = multiprocessing.get_context("fork").Process(target=list, args=[loader])
    child.start()
    child.join()
    assert child.exitcode == 0


def test_torch_before_2_6_has_neither_in_order_nor_accelerators(pictures, monkeypatch):
    native, opaque = DataLoader(numbered(pictures), 8, pin_memory=True), DataLoader(Opaque(), 8)
    del native.in_order, opaque.in_order
    assert len(list(opaque)) == 3
    monkeypatch.delattr(torch, "accelerator")
    assert is_all_in_c(native.explain())


def test_tensors_may_change_between_epochs():
    def train(kind):
        dataset = make_dataset("tensors", None)
        loader = kind(dataset, 8)
        seen = list(loader)
        dataset.tensors[0].neg_()
        seen += loader
        dataset.tensors = (torch.ones(9, 2, dtype=torch.int16),)
        return seen + list(loader)

    on_both(train)


def test_it_never_shards_by_itself(pictures, monkeypatch):
    for name, value in {"RANK": 1, "WORLD_SIZE": 2, "LOCAL_RANK": 1, "LOCAL_WORLD_SIZE": 2}.items():
        monkeypatch.setenv(name, str(value))
    assert is_all_in_c(compare(numbered(pictures), 8))
    compare(make_dataset("unknown", pictures), 8, num_workers=2)


class Stream(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        return iter(range(info.id, 9, info.num_workers) if info else range(9))


def test_what_it_cannot_speed_up_still_works():
    assert "iterable" in compare(Stream(), 2)
    compare(Stream(), 2, num_workers=2, drop_last=True)
    locked = Opaque()
    locked.lock = threading.Lock()  # This cannot be pickled.
    compare(locked, 8, num_workers=1)
    compare([], 8)


def test_a_feedline_dataset_gets_new_crops_in_each_epoch(pictures):
    crops = fl.read_images(pictures).transform("image", fl.RandomResizedCrop(8)).select("image")
    loader = DataLoader(data.ConcatDataset([crops]), ROWS)
    assert not torch.equal(next(iter(loader))["image"], next(iter(loader))["image"])


def test_what_spawned_workers_are_sent_can_be_pickled(pictures, monkeypatch):
    """A process that is really spawned takes several seconds to import torch."""
    make_inner = _workers._inner_loader

    def send_a_copy(loader, dataset, *arguments, **options):
        return make_inner(loader, pickle.loads(pickle.dumps(dataset)), *arguments, **options)

    monkeypatch.setattr(_workers, "_inner_loader", send_a_copy)
    compare(make_dataset("unknown", pictures), 8, num_workers=1)
    assert is_all_in_c(compare(numbered(pictures), 8, num_workers=1, worker_init_fn=abs))


def test_a_loader_that_has_run_can_be_copied(pictures):
    loader = DataLoader(numbered(pictures), 8)
    batches = list(loader)
    for twin in pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader):
        assert_same(list(twin), batches)


def test_forking_workers_does_not_disturb_a_pass_in_this_process(pictures):
    dataset = make_dataset("images", pictures)
    batches = iter(DataLoader(dataset, 2, num_workers=2))
    compare(make_dataset("unknown", pictures), 8, num_workers=2)
    assert_same(list(batches), list(data.DataLoader(dataset, 2)))


@pytest.mark.parametrize("kind", KINDS)
def test_stats_count_the_batches_of_all_passes(kind, pictures):
    loader = DataLoader(make_dataset(kind, pictures), 8)
    assert len([*loader, *loader]) == loader.stats().as_dict()["batches"] == 6
    assert loader.stats().as_dict()["wait_seconds"]["total"] > 0
    assert "6 batches" in str(loader.stats())
