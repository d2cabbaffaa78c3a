import pickle
from pathlib import Path

import pytest

import feedline as fl
from feedline.ray import Workers
from support.launching import run


def test_actors_on_a_cluster_of_several_nodes():
    checks = Path(__file__).with_name("actor_checks.py")
    assert "8 passed" in run("-m", "pytest", "-q", "-p", "no:cacheprovider", checks)


def test_workers_are_a_description():
    workers = Workers(3, num_cpus=2, resources={"decoder": 1})
    assert pickle.loads(pickle.dumps(workers)) == workers != Workers(3)
    assert repr(workers) == "Workers(3, num_cpus=2, resources={'decoder': 1})"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "at least 1"),
        ({"count": 2, "name": "decoder"}, "cannot have name"),
        ({"count": 2, "num_cpu": 1}, "num_cpu"),
    ],
)
def test_wrong_options_are_refused_at_once(options, message):
    with pytest.raises(fl.FeedlineError, match=message):
        Workers(**options)
