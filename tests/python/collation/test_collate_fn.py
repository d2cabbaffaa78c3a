"""collate_fn, on this process's threads, in worker processes and in an actor."""

import dataclasses
import gc
import os
import pickle
import threading
import weakref
from collections import UserDict

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl
from support.waiting import wait_until
from workers.support import ActorHere, exact

ROWS = fl.from_arrow(
    pa.table({"n": range(22), "x": [[n] * (n % 4) for n in range(22)], "word": ["w"] * 22})
)
PLACES = pytest.mark.parametrize("workers", [0, 1, ActorHere()], ids=["here", "process", "actor"])


@dataclasses.dataclass(frozen=True)
class Sample:
    batch: object


def total(batch):
    return int(batch["n"].sum())


@PLACES
def test_it_gets_the_finished_batch_and_may_return_anything(workers):
    def collate(batch, rng):
        large = np.full((300, 300), batch["n"][0]).T
        return Sample(batch), large, lambda: 7, rng.random(), os.getpid()

    options = {"collate": {"x": fl.Jagged()}, "pad_last": True, "shuffle": True}
    plain = fl.Loader(ROWS, 5, **options)
    with fl.Loader(ROWS, 5, collate_fn=collate, workers=workers, **options) as loader:
        results = [*loader, *loader]
    for (sample, large, seven, _, process), batch in zip(results, [*plain, *plain], strict=True):
        assert type(sample) is Sample
        assert exact(sample.batch) == exact(batch)
        assert large.flags.writeable
        assert sample.batch["x"].flags.writeable
        assert (large == batch["n"][0]).all()
        assert (seven(), process == os.getpid()) == (7, workers == 0)
    here = fl.Loader(ROWS, 5, collate_fn=collate, **options)
    draws = [result[3] for result in results]
    assert draws == [result[3] for result in [*here, *here]]
    assert len(set(draws)) == len(draws)


@PLACES
def test_an_exception_keeps_its_type_and_the_loader_its_place(workers):
    def picky(batch):
        if batch["n"][0] == 10:
            raise KeyError("ten")

    with fl.Loader(ROWS, 5, collate_fn=picky, workers=workers, on_error="replace") as loader:
        batches = iter(loader)
        assert [next(batches), next(batches)] == [None, None]
        with pytest.raises(KeyError, match=r"begins with row 10: collate_fn\(picky\)"):
            next(batches)
        assert loader.state_dict()["position"] == 10


def test_it_runs_ahead_and_unused_results_are_released():
    made, threads = [], set()

    def collate(batch):
        threads.add(threading.get_ident())
        made.append(weakref.ref(result := Sample(batch)))
        return result

    loader = fl.Loader(ROWS, 2, collate_fn=collate, prefetch=3)
    batches = iter(loader)
    next(batches)
    wait_until(lambda: len(made) == 4)
    assert threading.get_ident() not in threads
    assert loader.state_dict()["position"] == 2
    loader.close()
    wait_until(lambda: gc.collect() >= 0 and not any(result() for result in made))


def test_columns_choose_what_it_gets_and_a_loader_with_it_pickles():
    assert next(iter(fl.Loader(ROWS, 5, columns=["word", "n"], collate_fn=list))) == ["word", "n"]
    loader = fl.Loader(ROWS, 5, columns=["n"], shuffle=True, collate_fn=total)
    assert list(pickle.loads(pickle.dumps(loader))) == list(loader)
    assert sum(loader) == sum(range(22))
    assert loader.fingerprint != fl.Loader(ROWS, 5, columns=["n"], shuffle=True).fingerprint


def test_a_result_that_cannot_leave_a_worker_is_explained():
    def locked(batch):
        return threading.Lock()

    with (
        fl.Loader(ROWS, 5, collate_fn=locked, workers=1) as loader,
        pytest.raises(fl.FeedlineError, match=r"cannot be pickled.*workers=0"),
    ):
        list(loader)
    assert len(list(fl.Loader(ROWS, 5, collate_fn=locked, workers=0))) == 5


def test_jax_arrays_are_made_from_the_result():
    jax = pytest.importorskip("jax")

    def collate(batch):
        return Sample(UserDict(n=batch["n"][::-1], kind=type(batch["n"])))

    batch = next(iter(fl.Loader(ROWS, 3, to="jax", collate_fn=collate))).batch
    assert (type(batch), batch["kind"]) == (UserDict, np.ndarray)
    assert isinstance(batch["n"], jax.Array)
    assert batch["n"].tolist() == [2, 1, 0]
    options = {"collate": {"x": fl.Jagged()}, "columns": ["x", "x.offsets"]}
    values, offsets = next(iter(fl.Loader(ROWS, 3, to="jax", **options)))
    assert isinstance(offsets, jax.Array)
    assert (values.tolist(), offsets.tolist()) == ([1, 2, 2], [0, 0, 1, 3])


def test_jax_gets_the_values_of_a_big_endian_result():
    pytest.importorskip("jax")
    loader = fl.Loader(ROWS, 3, to="jax", collate_fn=lambda batch: batch["n"].astype(">i4"))
    assert next(iter(loader)).tolist() == [0, 1, 2]


def test_mistakes_are_refused():
    with pytest.raises(TypeError, match="collate_fn needs a function"):
        fl.Loader(ROWS, 1, collate_fn={"x": fl.Jagged()})
    with pytest.raises(ValueError, match="may return anything"):
        fl.Loader(ROWS, 1, collate_fn=total).to_tf("n")


@pytest.mark.parametrize(
    "f", [lambda rows: rows[0]["n"], lambda rows: min(row["n"] for row in rows)]
)
def test_a_function_that_expects_a_list_of_rows_gets_advice(f):
    with pytest.raises((KeyError, TypeError)) as caught:
        list(fl.Loader(ROWS, 11, collate_fn=f))
    (note,) = (note for note in caught.value.__notes__ if "not a list of rows" in note)
    advised = eval(note.partition("collate_fn=")[2], {"f": f})
    assert list(fl.Loader(ROWS, 11, collate_fn=advised)) == [0, 11]
