"""What passes between a loader and its actors, which is tested here without Ray."""

import os
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from compositions.test_compositions import compose
from feedline._executors import actors
from loading import test_memory as memory
from workers.support import ActorHere, exact

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")


@pytest.mark.parametrize("seed", range(8))
def test_a_random_pipeline_gives_the_batches_of_a_local_loader(seed, tmp_path):
    rng = random.Random(seed)
    dataset = compose(rng, tmp_path, scale=1).dataset
    options = {"on_error": "replace", "max_errors": 10**6, "pad_last": True}
    options["shuffle"] = rng.choice([False, "global", "window", "local"])
    here, there = (fl.Loader(dataset, 13, workers=each, **options) for each in (0, ActorHere()))
    assert exact([*there, *there]) == exact([*here, *here])
    assert there.state_dict() == here.state_dict()


@pytest.mark.parametrize("read", [memory.read_parquet, memory.read_mix])
def test_a_memory_limit_that_is_accepted_is_enough(tmp_path, read):
    dataset = read(tmp_path)
    options = {"shuffle": True, "workers": ActorHere()}
    limit = memory.least_accepted(dataset, memory.ROWS, **options)
    memory.assert_whole_epoch(fl.Loader(dataset, memory.ROWS, memory_limit=limit, **options))


def test_small_rows_whose_size_was_not_foreseen_still_come(tmp_path):
    dataset = memory.read_list(tmp_path)
    loader = fl.Loader(dataset, memory.ROWS, memory_limit="2MB", workers=ActorHere())
    with pytest.warns(fl.FeedlineWarning, match="does not fit in memory_limit"):
        memory.assert_whole_epoch(loader)


def test_a_batch_may_have_no_column_but_valid(tmp_path):
    pq.write_table(pa.table({"text": list("abcde")}), tmp_path / "0.parquet")
    options = {"columns": ["valid"], "pad_last": True, "workers": ActorHere()}
    batches = fl.Loader(fl.read_parquet(tmp_path), 3, **options)
    assert [valid.tolist() for (valid,) in batches] == [[True] * 3, [True, True, False]]


def test_an_actor_takes_the_trainers_limits(monkeypatch):
    monkeypatch.setenv("FEEDLINE_MAX_PIXELS", "99")
    parcel = actors.Parcel.of(fl.from_arrays({"n": np.arange(3)}))
    monkeypatch.delenv("FEEDLINE_MAX_PIXELS")
    actors.BatchServer().open(parcel, 1)
    assert os.environ["FEEDLINE_MAX_PIXELS"] == "99"
