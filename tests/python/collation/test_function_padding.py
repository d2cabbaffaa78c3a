"""An array that map_batches has padded stays one where rows of different calls meet."""

import pickle

import numpy as np
import pytest

import feedline as fl
from workers.support import ActorHere, exact


def padder(left=False, value=-100):
    def pad(batch):
        lengths = batch["n"] % 11 + 1
        ids = np.full((len(lengths), lengths.max()), value)
        for row, n, length in zip(ids, batch["n"], lengths, strict=True):
            row[slice(-length, None) if left else slice(length)] = n + np.arange(length)
        return {"ids": ids, "real": ids != value, "kinds": np.zeros_like(ids)}

    return pad


def pad_right(batch):
    return padder()(batch)


def count_real(batch):
    return {"count": batch["real"].sum(axis=1)}


def padded(first, function):
    return fl.from_arrays({"n": np.arange(first, first + 23)}).map_batches(function)


JOINS = {
    "concat": fl.concat,
    "mix": lambda parts: fl.mix(parts, [1, 2], stop="longest"),
    "cache": lambda parts: parts[0].cache(),
    "materialize": lambda parts: fl.concat(parts).materialize(),
}


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("join", JOINS)
def test_the_batch_has_the_functions_own_padding(join, left):
    dataset = JOINS[join]([padded(0, padder(left)), padded(100, padder(left))])
    loader = fl.Loader(dataset, 4, shuffle=True)
    for batch in [*loader, *loader]:
        for name, expected in padder(left)(batch).items():
            spare = batch[name].shape[1] - expected.shape[1]
            assert spare == 0 or join in ("cache", "materialize")
            room = (0, 0), (spare, 0) if left else (0, spare)
            wider = np.pad(expected, room, constant_values=-100 if name == "ids" else 0)
            np.testing.assert_array_equal(batch[name], wider, strict=True)


def test_it_is_kept_by_pickles_and_actors_and_is_what_later_functions_see():
    dataset = fl.concat([padded(0, pad_right), padded(100, pad_right)])
    dataset = dataset.map_batches(count_real)
    options = {"shuffle": True, "collate": {"ids": fl.Padded(mask="m")}}
    expected = list(fl.Loader(dataset, 9, **options))
    assert all((batch["count"] == batch["n"] % 11 + 1).all() for batch in expected)
    for workers in (0, ActorHere()):
        with fl.Loader(pickle.loads(pickle.dumps(dataset)), 9, workers=workers, **options) as again:
            assert exact(list(again)) == exact(expected)


def repeat_the_edge(batch):
    ids = pad_right(batch)["ids"]
    return {"ids": np.maximum.accumulate(ids, axis=1)}


@pytest.mark.parametrize(
    "functions",
    [(padder(), padder(value=-1)), (padder(), padder(left=True)), (repeat_the_edge,) * 2],
)
def test_no_padding_is_made_up(functions):
    dataset = fl.concat([padded(0, function) for function in functions])
    assert all(isinstance(batch["ids"], list) for batch in fl.Loader(dataset, 4))
    collate = {"ids": fl.Padded(-100)}
    assert all(batch["ids"].ndim == 2 for batch in fl.Loader(dataset, 4, collate=collate))


def test_a_step_that_changes_the_values_changes_the_padding_too():
    part = padded(0, padder(value=1)).transform("ids", fl.Cast("float32"))
    assert isinstance(next(iter(fl.Loader(fl.concat([part, part]), 4)))["ids"], list)
