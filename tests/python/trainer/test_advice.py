"""The advice of messages about the Trainer's arguments and about accelerate, followed."""

import accelerate
import pytest

import feedline as fl
from advice.following import Case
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
