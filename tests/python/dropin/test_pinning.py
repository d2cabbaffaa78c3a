"""pin_memory, on a stand-in for a GPU and on a real one if there is one."""

import shutil

import pytest
import torch
from torch.utils import data
from torchvision import transforms

from dropin.comparing import (
    IGNORES_WORKER_COUNT,
    KINDS,
    assert_same,
    compare,
    make_dataset,
    numbered,
)
from feedline import _native
from feedline.torch import DataLoader
from support.cuda import Gpus
from support.pictures import picture

pytestmark = IGNORES_WORKER_COUNT
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

LARGE = [transforms.CenterCrop(96), transforms.ToTensor()]


@pytest.fixture(params=["stand-in", pytest.param("card", marks=needs_gpu)])
def _gpu(request, monkeypatch):
    if request.param == "card":
        yield
        return
    stand_in = Gpus()
    stand_in.install(monkeypatch)
    with stand_in:
        yield
    assert stand_in.faults == []


def assert_pinned_and_right(loader, **options):
    batches = list(loader)
    assert all(tensor.is_pinned() for batch in batches for tensor in batch)
    assert_same(batches, list(data.DataLoader(loader.dataset, **options)))


@pytest.mark.usefixtures("_gpu")
def test_the_engine_writes_images_straight_into_pinned_memory(pictures, monkeypatch):
    staged, stage = [], _native.stage_arrays

    def note(arrays, *place):
        staged.append(_native.staged_size(arrays))
        return stage(arrays, *place)

    monkeypatch.setattr(_native, "stage_arrays", note)
    options = {"batch_size": 4, "drop_last": True}
    loader = DataLoader(numbered(pictures, LARGE), pin_memory=True, num_workers=2, **options)
    for _ in range(2):
        assert_pinned_and_right(loader, **options)
    assert 0 < max(staged) < 1000  # Only the labels are copied.


@pytest.mark.usefixtures("_gpu")
def test_uneven_batches_tensors_and_rows_from_pillow_are_pinned(pictures, tmp_path):
    dataset = numbered(shutil.copytree(pictures, tmp_path / "copy"), LARGE)
    picture(30, 30).save(dataset.samples[2][0], "PCX")
    order = {"batch_sampler": [range(3), [5], range(20), range(4), range(9)]}
    assert_pinned_and_right(DataLoader(dataset, pin_memory=True, **order), **order)
    tensors = make_dataset("tensors", None)
    assert_pinned_and_right(DataLoader(tensors, 8, pin_memory=True), batch_size=8)


@needs_gpu
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_dataset_is_pinned(kind, workers, pictures):
    loader = DataLoader(make_dataset(kind, pictures), 8, pin_memory=True, num_workers=workers)
    assert_pinned_and_right(loader, batch_size=8)


@needs_gpu
def test_a_block_is_not_reused_while_it_is_being_copied(pictures):
    dataset, rows = numbered(pictures, LARGE), [*range(22)] * 8
    torch.cuda._sleep(500_000_000)  # The copies queue up behind this.
    loader = DataLoader(dataset, 4, sampler=rows, pin_memory=True, num_workers=2)
    copies = [images.cuda(non_blocking=True) for images, _ in loader]
    expected = [images for images, _ in data.DataLoader(dataset, 4, sampler=rows)]
    assert_same([copy.cpu() for copy in copies], expected)


@pytest.mark.skipif(torch.accelerator.is_available(), reason="there is an accelerator")
@pytest.mark.parametrize("kind", ["images", "opaque"])
def test_without_an_accelerator_it_only_warns(kind, pictures):
    with pytest.warns(UserWarning, match="no accelerator is found"):
        list(DataLoader(make_dataset(kind, pictures), 8, pin_memory=True))
    with pytest.warns(UserWarning, match="no accelerator is found"):
        compare(make_dataset(kind, pictures), 8, pin_memory=True)
