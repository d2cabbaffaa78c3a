"""What users save with feedline.torch and feedline.huggingface.

Importing this module is slow, so the tests that use it are in the folder `trainer`.
"""

import itertools
import json
from pathlib import Path

import datasets
import numpy as np
import torch
import transformers
from torch.utils.data import DistributedSampler, Sampler, Subset, TensorDataset

import feedline as fl
from compatibility.pipelines import numbers
from feedline.huggingface import Trainer
from feedline.torch import DataLoader

MODULES = "feedline.torch", "feedline.huggingface"
BATCH_SIZE, STEPS_TAKEN = 3, 2


class _NumPySampler(Sampler):
    def __init__(self):
        self.generator = np.random.Generator(np.random.PCG64(5))

    def __len__(self):
        return 20

    def __iter__(self):
        return iter(np.argsort(self.generator.bit_generator.random_raw(len(self))).tolist())


def _rows():
    return TensorDataset(torch.arange(20))


DATALOADER_ARGUMENTS = {
    "in order": dict,
    "shuffled": lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(1)},
    "subset": lambda: {"dataset": Subset(_rows(), range(19, 4, -1))},
    "second rank": lambda: {"sampler": DistributedSampler(_rows(), 2, 1, shuffle=False)},
    "own sampler": lambda: {"sampler": _NumPySampler()},
}


def make_dataloader(name, kind=DataLoader, batch_size=BATCH_SIZE):
    return kind(**{"dataset": _rows(), "batch_size": batch_size} | DATALOADER_ARGUMENTS[name]())


def rows_of(batches):
    return [row for (batch,) in batches for row in batch.tolist()]


def dataloader_state(name):
    """Returns the state part way through the second pass."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        loader = make_dataloader(name)
        list(loader)
        list(itertools.islice(loader, STEPS_TAKEN))
        return loader.state_dict()


class _Model(torch.nn.Module):
    """Notes the rows that it is trained on."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.rows = []

    def forward(self, id):
        self.rows += id.tolist()
        return {"loss": self.weight**2}


def _chosen_from_huggingface():
    return fl.from_huggingface(
        datasets.Dataset.from_dict({"id": range(20)}).select(range(1, 20, 2))
    )


# Each run has its dataset, and the step at which it saves a checkpoint.
TRAINER_RUNS = {
    "part way through an epoch": (lambda: numbers(11), 6),
    "at the end of an epoch": (lambda: numbers(11), 4),
    "from Hugging Face": (_chosen_from_huggingface, 5),
}


def _make_trainer(name, folder, **settings):
    make_dataset, _ = TRAINER_RUNS[name]
    quiet = {"report_to": [], "disable_tqdm": True, "logging_strategy": "no", "use_cpu": True}
    arguments = transformers.TrainingArguments(
        str(folder), per_device_train_batch_size=BATCH_SIZE, num_train_epochs=2, **quiet, **settings
    )
    return Trainer(_Model(), arguments, train_dataset=make_dataset())


def trainer_checkpoint(name, folder):
    """Returns Feedline's part of the run's checkpoint, and the rows that came after it."""
    _, step = TRAINER_RUNS[name]
    trainer = _make_trainer(name, folder, save_steps=step)
    trainer.train()
    state = json.loads(Path(folder, f"checkpoint-{step}/trainer_state.json").read_text())
    callbacks = state["stateful_callbacks"]
    notes = {key: note for key, note in callbacks.items() if not hasattr(transformers, key)}
    epochs, steps = divmod(step, len(trainer.get_train_dataloader()))
    rows_done = epochs * len(trainer.train_dataset) + steps * BATCH_SIZE
    return {"step": step, "notes": notes, "rest": trainer.model.rows[rows_done:]}


def resumed_training(name, folder, checkpoint):
    """The installed transformers writes the rest of the checkpoint, in its own format."""
    trainer = _make_trainer(name, folder, save_strategy="no")
    trainer.save_model(folder)
    state = transformers.TrainerState(global_step=checkpoint["step"], train_batch_size=BATCH_SIZE)
    state.stateful_callbacks = checkpoint["notes"]
    state.save_to_json(Path(folder, "trainer_state.json"))
    trainer.train(str(folder))
    return trainer.model.rows
