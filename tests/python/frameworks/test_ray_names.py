"""A program that was written for Ray Data gets an error with the code to write, and that works."""

import inspect
import re
import textwrap

import numpy as np
import pytest
import ray.data.preprocessors as rays
import ray.train
from ray.data import MixStoppingCondition
from ray.train.data_parallel_trainer import DataParallelTrainer

import feedline
import feedline.ray
from support.paths import CHECKOUT

ROWS = feedline.from_arrays({"x": np.arange(4.0), "y": np.ones(4), "word": list("aaab")})


def advice_of(call, *arguments, **keywords):
    with pytest.raises((TypeError, ValueError, AttributeError), match="; write:\n") as caught:
        call(*arguments, **keywords)
    return textwrap.dedent(str(caught.value).partition("; write:\n")[2])


def follow(code, **names):
    """Runs the code. Returns the value of its last line, and its variables."""
    *first, last = code.splitlines()
    names["feedline"] = feedline
    exec("\n".join(first), names)
    return eval(last, names), names


def test_a_trainer_without_feedlines_config_says_to_add_it(monkeypatch):
    monkeypatch.setenv("RAY_TRAIN_V2_ENABLED", "0")
    # Train V1 checks its datasets, and both versions then call the callable ones and configure.
    trainer = DataParallelTrainer(lambda: None, datasets={"train": ROWS})
    datasets = {name: dataset() for name, dataset in trainer.datasets.items()}
    names = {}
    exec(advice_of(ray.train.DataConfig().configure, datasets, 1, None, None), names)
    (shards,) = names["dataset_config"].configure(datasets, 1, None, None)
    assert next(iter(shards["train"].iter_batches()))["x"].tolist() == [0, 1, 2, 3]
    assert not hasattr(ROWS, "name")


@pytest.mark.parametrize("argument", ["stop", "stopping_condition"])
@pytest.mark.parametrize("spell", [lambda rule: rule, lambda rule: rule.value, lambda r: r.name])
def test_rays_stopping_rules(argument, spell):
    parts = {"datasets": [ROWS, ROWS.limit(1)], "weights": [1, 1]}
    lengths = {
        rule.name: len(
            follow(advice_of(feedline.mix, **parts, **{argument: spell(rule)}), **parts)[0]
        )
        for rule in MixStoppingCondition
    }
    assert lengths == {"STOP_ON_SHORTEST": 2, "STOP_ON_LONGEST_DROP": 5}


def test_mix_is_not_a_method():
    code = advice_of(lambda: ROWS.mix(ROWS))
    assert len(follow(code, dataset=ROWS, other=ROWS, weights=[1, 1])[0]) == 8


CALLS = [
    ("MinMaxScaler", [["x"], ["z"]], {}, {"z": [0, 1 / 3, 2 / 3, 1], "x": [0, 1, 2, 3]}),
    ("StandardScaler", [], {"columns": ["y"], "output_columns": ["z"]}, {"z": [0] * 4}),
    ("SimpleImputer", [["x"], "constant", 7], {"output_columns": ["z"]}, {"z": [0, 1, 2, 3]}),
    ("OrdinalEncoder", [["word"]], {"encode_lists": False}, {"word": [0, 0, 0, 1]}),
    ("OrdinalEncoder", [["word"]], {"output_columns": ["id"]}, {"id": [0, 0, 0, 1]}),
    (
        "OneHotEncoder",
        [["word"]],
        {"max_categories": {"word": 1}, "output_columns": ["hot"]},
        {"hot": [[1, 0]] * 3 + [[0, 1]]},
    ),
    ("LabelEncoder", [], {"label_column": "word"}, {"word": [0, 0, 0, 1]}),
    ("LabelEncoder", ["word"], {"output_column": "id"}, {"id": [0, 0, 0, 1]}),
    ("Concatenator", [["x", "y"]], {}, {"concat_out": [[n, 1] for n in range(4)]}),
    (
        "Concatenator",
        [["x"]],
        {"output_column_name": "z", "dtype": np.int32, "raise_if_missing": True, "flatten": True},
        {"z": [[0], [1], [2], [3]]},
    ),
]


@pytest.mark.parametrize(("name", "arguments", "keywords", "expected"), CALLS)
def test_rays_arguments_for_preprocessors(name, arguments, keywords, expected):
    getattr(rays, name)(*arguments, **keywords)
    code = advice_of(getattr(feedline, name), *arguments, **keywords)
    preprocessor, names = follow(code, dataset=ROWS)
    result = preprocessor.fit_transform(names["dataset"])
    for column, values in expected.items():
        np.testing.assert_allclose(result.column(column), values, atol=1e-6)


def test_every_argument_of_rays_is_taken_or_explained():
    for name in set(feedline.__all__) & set(rays.__all__) - {"Chain"}:
        ours = inspect.signature(getattr(feedline, name)).parameters
        for argument in inspect.signature(getattr(rays, name)).parameters.keys() - ours.keys():
            first = {"column" if name == "LabelEncoder" else "columns": "x"}
            value = {"x": 3} if argument == "max_categories" else "y"
            assert argument not in advice_of(getattr(feedline, name), **first, **{argument: value})


def test_the_manual_lists_which_of_rays_preprocessors_there_are_and_which_not():
    page = (CHECKOUT / "docs/migrating/from-ray-data.md").read_text()
    section = page.partition("## Preprocessors that Feedline lacks")[2].partition("\n## ")[0]
    prose, _, table = section.partition("|---|---|")
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", prose)) == set(rays.__all__) & set(feedline.__all__)
    assert set(re.findall(r"`(\w+)`", first_cells)) == set(rays.__all__) - set(feedline.__all__)


def test_other_mistakes_are_reported_as_python_does():
    with pytest.raises(TypeError, match="unexpected keyword argument 'colums'"):
        feedline.StandardScaler(colums=["x"])
