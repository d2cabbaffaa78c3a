"""Under accelerate, which replaces whatever DataLoader it is given."""

import pytest
import torch
from torch.utils import data

import feedline as fl
from dropin.comparing import IGNORES_WORKER_COUNT, assert_same, is_all_in_c, numbered, on_both
from feedline.huggingface import prepare
from feedline.torch import DataLoader

accelerate = pytest.importorskip("accelerate")

pytestmark = IGNORES_WORKER_COUNT


@pytest.fixture
def accelerator():
    yield accelerate.Accelerator(cpu=True, gradient_accumulation_steps=4)
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    accelerate.state.GradientState._reset_state()


def pretend_to_be_rank(rank, accelerator, monkeypatch):
    """accelerate shards by these two numbers alone, so no second process is needed."""
    monkeypatch.setattr(type(accelerator), "num_processes", 2)
    monkeypatch.setattr(type(accelerator), "process_index", rank)
    accelerator.rng_types = []


@pytest.mark.parametrize("rank", [None, 0, 1])
def test_prepare_keeps_the_speed_and_all_that_accelerate_does(
    rank, accelerator, pictures, monkeypatch
):
    if rank is not None:
        pretend_to_be_rank(rank, accelerator, monkeypatch)

    def train(kind):
        loader, seen = kind(numbered(pictures), 2, shuffle=True), []
        loader = prepare(accelerator, loader) if kind is DataLoader else accelerator.prepare(loader)
        for _ in range(2):
            for batch in loader:
                with accelerator.accumulate():
                    seen.append((batch, accelerator.sync_gradients))
        if kind is DataLoader:
            assert is_all_in_c(loader.explain())
            assert loader.stats().as_dict()["batches"] == len(seen)
            assert accelerator.prepare(loader) is prepare(accelerator, loader) is loader
        return seen, loader.total_batch_size

    assert len(on_both(train)[0]) == (22 if rank is None else 12)


def test_a_prepared_loader_resumes_although_accelerate_reads_ahead(accelerator, pictures):
    def make():
        return prepare(accelerator, DataLoader(numbered(pictures), 4, True, num_workers=1))

    loader, resumed = make(), make()
    batches = iter(loader)
    next(batches), next(batches)
    resumed.load_state_dict(loader.state_dict())
    rest = list(batches)
    assert len(rest) == 4
    assert_same(list(resumed), rest)


@pytest.mark.parametrize("is_registered", [False, True])
def test_save_state_keeps_the_position_of_a_registered_loader(is_registered, accelerator, tmp_path):
    loader = prepare(accelerator, DataLoader(data.TensorDataset(torch.arange(20)), 4, True))
    if is_registered:
        accelerator.register_for_checkpointing(loader)
    batches = iter(loader)
    next(batches), next(batches)
    accelerator.save_state(tmp_path)
    rest, following = list(batches), list(loader)
    accelerator.load_state(tmp_path)
    if is_registered:
        assert_same([*loader, *loader], rest + following)
    else:
        assert len(list(accelerator.skip_first_batches(loader, 2))) == len(rest)
        assert len(list(loader)) == len(following)


def test_accelerates_own_prepare_works_and_warns_that_it_is_slower(accelerator, pictures):
    dataset = numbered(pictures)
    with pytest.warns(fl.FeedlineWarning, match=r"feedline\.huggingface\.prepare"):
        loader = accelerator.prepare(DataLoader(dataset, 8))
    assert_same(list(loader), list(data.DataLoader(dataset, 8)))
    assert torch.equal(next(iter(prepare(accelerator, DataLoader(dataset, 2))))[1], torch.arange(2))
