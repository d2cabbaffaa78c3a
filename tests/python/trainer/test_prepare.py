"""feedline.huggingface.prepare in one process, on a GPU if there is one."""

import importlib
import sys
from types import SimpleNamespace
from unittest import mock

import accelerate
import numpy as np
import pytest
import torch

import feedline as fl
from feedline.huggingface import prepare
from trainer.tasks import joined


class Rows:
    """Fails if a row that is `forbidden` reaches the loop."""

    def __init__(self):
        self.forbidden = set()

    def __len__(self):
        return 21

    def __getitem__(self, row):
        if row in self.forbidden:
            raise ValueError(f"row {row} was loaded")
        return {"row": row, "third": row % 3}


@pytest.fixture
def accelerator():
    return accelerate.Accelerator(gradient_accumulation_steps=4)


def make(accelerator, rows=None, batch_size=4, **options):
    dataset = fl.from_sequence(rows or Rows())
    return prepare(accelerator, fl.Loader(dataset, batch_size, **{"shuffle": True} | options))


def rows_of(batches):
    return [batch["row"].tolist() for batch in batches]


@pytest.mark.parametrize("to", ["numpy", "torch"])
def test_batches_are_tensors_on_the_device_in_the_loaders_order(accelerator, to):
    prepared, plain = make(accelerator, to=to), make(accelerator).loader
    assert (len(prepared), len(prepared.dataset), prepared.total_batch_size) == (6, 21, 4)
    assert prepared.dataset[4]["row"] == 4
    assert prepared.dataset.schema == plain.dataset.schema
    assert accelerator.prepare(prepared) is prepare(accelerator, prepared) is prepared
    for _ in range(2):
        batches = list(prepared)
        assert rows_of(batches) == rows_of(plain)
        assert {batch["row"].device.type for batch in batches} == {accelerator.device.type}


def test_an_inner_loop_leaves_the_end_of_the_outer_epoch_marked(accelerator):
    train, test, syncs = make(accelerator), make(accelerator), []
    for _ in train:
        list(test)
        next(iter(test))
        test.set_epoch(0)
        with accelerator.accumulate():
            syncs.append(accelerator.sync_gradients)
    assert syncs == [False, False, False, True, False, True]
    assert not accelerator.gradient_state.in_dataloader


@pytest.mark.parametrize("options", [{}, {"bucket_by": "third"}, {"drop_last": True}], ids=str)
@pytest.mark.parametrize("count", [0, 2, 4, 6, 9])
def test_skipped_rows_are_not_loaded(accelerator, count, options):
    rows, plain = Rows(), make(accelerator, **options).loader
    epochs = [rows_of(plain) for _ in range(3)]
    prepared = make(accelerator, rows, **options)
    prepared.set_epoch(1)
    rows.forbidden = set(joined(epochs[1][:count]))
    generator, ends, batches = torch.get_rng_state(), [], []
    for batch in accelerate.skip_first_batches(prepared, count):
        batches.append(batch)
        ends.append(accelerator.gradient_state.end_of_dataloader)
    assert rows_of(batches) == epochs[1][count:]
    assert ends == [batch is batches[-1] for batch in batches]
    assert torch.equal(torch.get_rng_state(), generator)
    assert not accelerator.gradient_state.in_dataloader
    assert prepared.loader.epoch == 2


def test_a_skip_holds_for_one_iteration(accelerator):
    prepared, plain = make(accelerator), make(accelerator).loader
    first, second = rows_of(plain), rows_of(plain)
    for count in 3, 1:
        batch = next(iter(accelerator.skip_first_batches(prepared, count)))
        assert batch["row"].tolist() == first[count]
    assert rows_of(prepared) == first
    assert rows_of(prepared) == second


@pytest.mark.parametrize("batch_size", [1, 4, 20])
@pytest.mark.parametrize("skips_too", [False, True])
def test_load_state_goes_on_from_the_saved_row(accelerator, batch_size, skips_too, tmp_path):
    prepared = make(accelerator)
    prepared.set_epoch(3)
    batches = iter(prepared)
    taken = rows_of(next(batches) for _ in range(3))
    accelerator.save_state(tmp_path)
    rest = joined(rows_of(batches))

    accelerator, rows = accelerate.Accelerator(), Rows()
    resumed = make(accelerator, rows, batch_size)
    rows.forbidden = set(joined(taken))
    accelerator.load_state(tmp_path)
    resumed.set_epoch(3)
    epoch = accelerator.skip_first_batches(resumed, 3) if skips_too else resumed
    assert joined(rows_of(epoch)) == rest
    assert resumed.loader.epoch == 4


def test_a_state_with_too_few_rows_for_a_batch_ends_its_epoch(accelerator):
    saved, resumed = make(accelerator, batch_size=20), make(accelerator, drop_last=True)
    batches = iter(saved)
    next(batches)
    resumed.load_state_dict(saved.state_dict())
    assert list(accelerator.skip_first_batches(resumed, 1)) == []
    assert resumed.loader.epoch == 1


def test_gather_for_metrics_leaves_out_padding_and_replacements(accelerator):
    rows = Rows()
    options = {"on_error": "replace", "max_errors": 2, "pad_last": True, "columns": ["row"]}
    prepared = make(accelerator, rows, **options)
    rows.forbidden = {5, 11}
    with pytest.warns(fl.FeedlineWarning, match="another row took its place"):
        gathered = [accelerator.gather_for_metrics(batch)[0].tolist() for batch in prepared]
    assert sorted(joined(gathered)) == sorted(set(range(21)) - {5, 11})


def test_one_process_gets_plain_values_back_from_gather_for_metrics(accelerator):
    for _ in make(accelerator, batch_size=21):
        assert accelerator.gather_for_metrics({"loss": 0.5, "task": "a"}) == {
            "loss": 0.5,
            "task": "a",
        }


def test_what_is_not_a_loader_is_refused(accelerator):
    dataset = fl.from_arrays({"row": np.arange(3)})
    with pytest.raises(TypeError, match=r"give a Feedline dataset to feedline\.Loader first"):
        prepare(accelerator, dataset)
    assert rows_of(prepare(accelerator, fl.Loader(dataset, 3))) == [[0, 1, 2]]


def test_a_loader_must_follow_the_data_parallel_ranks(accelerator, monkeypatch):
    monkeypatch.setattr(type(accelerator), "num_processes", 4)
    parallelism = SimpleNamespace(non_data_parallel_size=2)
    monkeypatch.setattr(type(accelerator), "parallelism_config", parallelism, raising=False)
    with pytest.raises(ValueError, match=r"world_size=2 and rank=accelerator\.process_index // 2"):
        make(accelerator)
    assert len(make(accelerator, world_size=2, rank=accelerator.process_index // 2)) == 3


def test_an_accelerate_that_lacks_an_internal_is_refused(accelerator, monkeypatch):
    monkeypatch.delattr(type(accelerator.gradient_state), "_add_dataloader")
    with pytest.raises(ImportError, match="Feedline is tested with accelerate"):
        iter(make(accelerator))


def test_only_the_trainers_need_transformers_and_accelerate(monkeypatch):
    monkeypatch.setattr(fl, "huggingface", None)
    with mock.patch.dict(sys.modules, transformers=None, accelerate=None):
        for name in list(sys.modules):
            if name.startswith(("feedline.huggingface", "transformers.", "accelerate.")):
                del sys.modules[name]
        module = importlib.import_module("feedline.huggingface")
        assert module.prepare is not prepare
        with pytest.raises(ImportError, match="Trainer needs transformers: pip install"):
            _ = module.Trainer
