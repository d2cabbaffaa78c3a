"""Advice on a loader's options, its collation and its state."""

import inspect
import itertools
from functools import partial

import numpy as np
import pytest
import torch

import feedline as fl
from advice.following import PNG, Case, advised, numbers, read, rows, table

TWO_RANKS = {"rank": 0, "world_size": 2}
UNEVEN = table(x=[[1], [2, 3], [4, 5, 6], [7]])
LARGE = rows(x=np.broadcast_to(np.uint8(0), (16, 2**20)))


def loading(dataset, **options):
    """Gives a function that makes a loader, with these options unless it is given others."""
    return partial(fl.Loader, **{"dataset": dataset, "batch_size": 4, "threads": 1} | options)


def collating(dataset, collator):
    return loading(dataset, collate={"x": collator})


VALID = rows(n=[1], valid=[True])
OPTIONS = [
    Case(
        'like "512MB" or "2GiB"', loading(numbers(), memory_limit="lots"), {"memory_limit": "2GiB"}
    ),
    Case(
        "raise memory_limit or lower batch_size",
        loading(LARGE, batch_size=16, memory_limit="12MB"),
        {"memory_limit": "64MB"},
        {"batch_size": 1},
    ),
    Case(
        "num_workers: leave it out...pass workers...generator: pass seed",
        loading(numbers(), num_workers=2, generator=None),
        loading(numbers(), workers=2, seed=1),
    ),
    Case("both rank and world_size", loading(numbers(), rank=0), {"world_size": 2}, {"rank": None}),
    Case(
        "lower batch_size or pass pad_last=True",
        loading(numbers(3), drop_last=True),
        {"batch_size": 3},
        {"drop_last": False, "pad_last": True},
    ),
    Case(
        "pass drop_last=True...or pad_last=True",
        loading(numbers(3), batch_size=1, **TWO_RANKS),
        {"drop_last": True},
        {"pad_last": True},
    ),
    Case(
        "needs at least...raise memory_limit or lower batch_size",
        loading(UNEVEN, collate={"x": fl.Padded(multiple=2**19)}, memory_limit="12MB"),
        {"memory_limit": "64MB"},
        {"batch_size": 1},
    ),
    Case("rename it", loading(VALID, pad_last=True), {"dataset": VALID.rename({"valid": "ok"})}),
    Case(
        'pass shuffle="local"',
        loading(numbers().cache(), shuffle=True, **TWO_RANKS),
        {"shuffle": "local"},
    ),
    Case(
        "pass a function as collate_fn",
        loading(numbers(), collate=len),
        {"collate": None, "collate_fn": len},
    ),
]

GRIDS = rows(x=[np.ones((1, 2)), np.ones((2, 3))])
RAGGED = table(x=[[[1], [2, 3]], [[4]]])
HOLES, DEEP_HOLES = table(x=[[1, None], [2]]), table(x=[[[1, None], [2]], [[3]]])
TAKEN = UNEVEN.with_column("mask", [0] * 4)
PAD = fl.Padded()
COLLATION = [
    Case("so leave it out", collating(rows(x=[1, 2]), PAD), {"collate": {}}),
    Case(
        "turn it into numbers first",
        collating(rows(x=[PNG]), PAD),
        {"dataset": rows(x=[PNG]).transform("x", fl.DecodeImage())},
        {"dataset": rows(x=[PNG]).map(lambda row: {"x": list(row["x"])})},
    ),
    Case(
        "use Padded...or Jagged(pad=0)",
        collating(GRIDS, fl.Jagged()),
        collating(GRIDS, fl.Padded(axes=(0, 1))),
        collating(GRIDS, fl.Jagged(pad=0)),
    ),
    Case("not an array; use Padded", collating(RAGGED, fl.Jagged()), collating(RAGGED, PAD)),
    Case(
        "add that axis to axes",
        collating(RAGGED, fl.Padded(axes=0)),
        collating(RAGGED, fl.Padded(axes=(0, 1))),
    ),
    Case(
        "choose another value", collating(UNEVEN, fl.Padded(0.5)), collating(UNEVEN, fl.Padded(-1))
    ),
    Case("multiple needs pad", partial(fl.Jagged, multiple=8), {"pad": 0}),
    Case(
        "fill it in with map, Cast it to a float...take",
        collating(HOLES, PAD),
        {"dataset": HOLES.map(lambda row: {"x": np.ma.filled(row["x"], 0)})},
        {"dataset": HOLES.transform("x", fl.Cast("float32"))},
        {"dataset": HOLES.take([not np.ma.is_masked(row) for row in HOLES.column("x")])},
    ),
    Case(
        "fill it in with map(), or leave such rows out with filter()",
        collating(DEEP_HOLES, PAD),
        {
            "dataset": DEEP_HOLES.map(
                lambda row: {"x": [item or 0 for items in row["x"] for item in items]}
            )
        },
        {"dataset": DEEP_HOLES.filter(lambda row: all(None not in items for items in row["x"]))},
    ),
    Case(
        "make them one with map, or leave such rows out with filter",
        lambda dataset=RAGGED: dataset.transform("x", fl.Cast("float32"), fl.Resize((2, 2))),
        {"dataset": RAGGED.map(lambda row: {"x": np.concatenate(row["x"])[None]})},
        {"dataset": RAGGED.filter(lambda row: len(set(map(len, row["x"]))) == 1)},
    ),
    Case(
        "rename one of them, or drop it",
        collating(TAKEN, fl.Padded(mask="mask")),
        {"dataset": TAKEN.drop("mask")},
        collating(TAKEN, fl.Padded(mask="real")),
    ),
]

LENGTHS = UNEVEN.with_column("length", [1, 2, 3, 1])
WORDS = table(x=[[{"word": "a"}], []])
PHASED = fl.mix([UNEVEN, UNEVEN], {0: [1, 0], 4: [0, 1]}, rows=8)
ENDLESS = rows(n=np.broadcast_to(0, 2**33))
PHOTOS = rows(x=[PNG] * 8)
JITTER = fl.RandomResize(4, 40)
BUCKETS = [
    Case("needs bucket_by", loading(UNEVEN, max_size=6), {"bucket_by": "x"}),
    Case("pass shuffle=True", loading(UNEVEN, bucket_by="x", shuffle="window"), {"shuffle": True}),
    Case(
        "the arrays themselves",
        loading(LENGTHS, bucket_by="length", max_size=6),
        {"bucket_by": "x"},
    ),
    Case(
        "full batch; lower batch_size or pass pad_last=True",
        loading(rows(n=[0, 0, 1, 1]), bucket_by="n", drop_last=True),
        {"batch_size": 2},
        {"drop_last": False, "pad_last": True},
    ),
    Case(
        "make such a column from it with map",
        loading(WORDS, bucket_by="x"),
        {"dataset": WORDS.map(lambda row: {"x": len(row["x"])})},
    ),
    Case(
        "use a part of it at a time",
        loading(ENDLESS, bucket_by="n"),
        {"dataset": ENDLESS.limit(8)},
    ),
    Case(
        "a mix and a loader for each phase",
        loading(PHASED, bucket_by="x"),
        {"dataset": fl.mix([UNEVEN, UNEVEN], [1, 0], rows=4)},
    ),
    Case(
        "give cache() a key",
        lambda key=None: loading(UNEVEN.cache(key=key), bucket_by="x", shuffle=True, **TWO_RANKS)(),
        {"key": "v1"},
    ),
    Case(
        "name the unchanged one here, or call materialize()",
        loading(PHOTOS.transform("x", fl.DecodeImage(), JITTER), bucket_by="x"),
        {"dataset": PHOTOS.transform("x", fl.DecodeImage()).transform("x", JITTER, into="y")},
        lambda: loading(PHOTOS.transform("x", JITTER).materialize(), bucket_by="x")(),
        leaves="freezes",
    ),
]


@pytest.mark.parametrize("case", OPTIONS + COLLATION + BUCKETS, ids=str)
def test_loader(case):
    case.follow()


def test_a_job_without_ranks_is_given_them(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    Case(
        "pass rank and world_size, or shard=False", loading(numbers()), TWO_RANKS, {"shard": False}
    ).follow()


def first_rows(loader, steps):
    return tuple(batch["n"][0] for batch in itertools.islice(loader, steps))


@pytest.mark.parametrize("steps", [1, 3])
def test_set_epoch_gives_new_rows_after_an_unfinished_pass(steps):
    loader = loading(numbers(400), shuffle=True)()
    with advised("left unfinished...call set_epoch before each pass"):
        [first_rows(loader, steps) for _ in range(5)]
    loader, passes = loading(numbers(400), shuffle=True)(), set()
    for epoch in range(5):
        loader.set_epoch(epoch)
        passes.add(first_rows(loader, steps))
    assert len(passes) == 5


def state_after_one_batch(loader):
    next(iter(loader))
    return loader.state_dict()


def resumed(make, state, **options):
    loader = make(**options)
    loader.load_state_dict(state)
    return loader


@pytest.mark.parametrize(
    ("words", "change"),
    [
        ("finish that epoch in the same way", {"bucket_by": None}),
        ("undo the change", {"bucket_by": "length"}),
    ],
)
def test_an_epoch_with_buckets_is_finished_or_left(words, change):
    make = loading(LENGTHS.take([0, 1, 2, 3] * 4), bucket_by="x", batch_size=2)
    state = state_after_one_batch(saver := make())
    with advised(f"{words}...set_epoch"):
        resumed(make, state, **change)
    assert len(read(resumed(make, state))) == len(saver) - 1
    saver.set_epoch(1)
    assert resumed(make, saver.state_dict(), **change).epoch == 1


@pytest.mark.parametrize("order", [{"shuffle": "local"}, {"bucket_by": "n"}])
def test_a_world_that_has_changed_too_often_finishes_its_epoch(order):
    make = loading(rows(n=np.zeros(400, int)), batch_size=1, rank=0, drop_last=True, **order)
    state = make(world_size=1).state_dict()
    for change in range(128):
        state = state_after_one_batch(resumed(make, state, world_size=1 + change % 2))
    with advised("which is the limit; finish it on 2 ranks"):
        read(resumed(make, state, world_size=1))
    assert len(read(resumed(make, state, world_size=2))) == (400 - 192) // 2


def test_every_argument_of_torchs_dataloader_is_taken_or_explained():
    ours = inspect.signature(fl.Loader).parameters
    for name in inspect.signature(torch.utils.data.DataLoader).parameters.keys() - ours.keys():
        with advised(f"  {name}: ...feedline.torch.DataLoader takes them all"):
            fl.Loader(numbers(), 4, **{name: None})


def test_what_other_libraries_ask_of_a_dataset_is_asked_of_something_else():
    for name, code in ("shuffle", "shuffle=True"), ("column_names", "list(dataset.schema)"):
        with pytest.raises(AttributeError) as caught:
            getattr(numbers(), name)
        assert code in str(caught.value)
        assert list(
            eval(str(caught.value).splitlines()[-1], {"feedline": fl, "dataset": numbers()})
        )
