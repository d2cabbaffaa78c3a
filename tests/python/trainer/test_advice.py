"""The advice of messages about the Trainer's arguments and about accelerate, followed."""

from types import SimpleNamespace

import accelerate
import pytest

import feedline as fl
from advice.following import Case, advised, numbers
from feedline.huggingface import Trainer, prepare
from feedline.torch import DataLoader
from trainer.tasks import Text, arguments

TEXT = Text(3)
TOKENS = TEXT.train()


def first_batch(dataset=TOKENS, options=None, **settings):
    given = {"train_dataset": dataset, "loader_options": options}
    trainer = Trainer(TEXT.model(), arguments("output", **settings), **given)
    return next(iter(trainer.get_train_dataloader()))


def with_option(**options):
    return lambda **changes: first_batch(**changes) if changes else first_batch(options=options)


CASES = [
    Case(
        "call feedline.huggingface.prepare(accelerator, loader) instead",
        lambda: accelerate.Accelerator().prepare(DataLoader(range(2), 2)),
        lambda: {
            "n": next(iter(prepare(accelerate.Accelerator(), DataLoader(range(2), 2)))).tolist()
        },
        gives={"n": [0, 1]},
    ),
    Case(
        "give it the dataset, and pass the Loader's options as loader_options",
        lambda: first_batch(fl.Loader(TOKENS, 2, threads=1)),
        lambda: first_batch(options={"threads": 1}),
    ),
    Case(
        "set per_device_train_batch_size",
        with_option(batch_size=1),
        {"per_device_train_batch_size": 1},
    ),
    Case(
        "use the dataset's select()",
        with_option(columns=["input_ids"]),
        {"dataset": TOKENS.select("input_ids")},
    ),
    Case(
        "set dataloader_pin_memory", with_option(pin_memory=False), {"dataloader_pin_memory": False}
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_advice(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case.follow()


def test_model_parallelism_gets_a_loop_of_its_own(tmp_path, monkeypatch):
    """Both processes hold parts of one model, so each needs every row."""
    monkeypatch.chdir(tmp_path)
    trainer = Trainer(TEXT.model(), arguments("output"), train_dataset=TOKENS)
    parallelism = SimpleNamespace(non_data_parallel_size=2)
    monkeypatch.setattr(accelerate.Accelerator, "num_processes", 2)
    monkeypatch.setattr(accelerate.Accelerator, "parallelism_config", parallelism, raising=False)
    with advised("write the loop with feedline.huggingface.prepare"):
        trainer.get_train_dataloader()
    prepared = prepare(trainer.accelerator, fl.Loader(numbers(4), 2, to="torch"))
    assert [batch["n"].tolist() for batch in prepared] == [[0, 1], [2, 3]]
