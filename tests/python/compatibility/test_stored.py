"""The states and preprocessors that users saved with a release must work in every later one."""

import pytest

import feedline as fl
from compatibility.preprocessors import transformed
from compatibility.releases import for_each_release_with, load_record, stored_cases
from compatibility.states import first_epochs, resumed
from support.paths import STORED

pytestmark = pytest.mark.filterwarnings("ignore:the shuffle window")


@for_each_release_with("loaders.jsonl")
def test_seeds_give_their_orders_and_states_resume(release):
    for case in load_record(release, "loaders.jsonl"):
        if "epochs" in case:
            assert first_epochs(case) == case["epochs"], case
        assert resumed(case) == case["rest"], case


def test_the_states_are_of_every_version_and_kind():
    states = [case["state"] for case in stored_cases("loaders.jsonl")]
    assert len(states) >= 140
    assert {state["version"] for state in states if len(state["worlds"]) > 1} >= {1, 2, 3}
    assert {key for state in states for key in state} >= {"buckets", "weights", "ended"}


@for_each_release_with("transformed.json")
def test_preprocessors_open_whole(release, tmp_path):
    assert len(stored_cases("transformed.json")) >= 5
    for name, expected in load_record(release, "transformed.json").items():
        preprocessor = fl.load_preprocessor(STORED / release / name)
        assert transformed(preprocessor) == expected
        preprocessor.save(tmp_path / name)
        assert transformed(fl.load_preprocessor(tmp_path / name)) == expected
