"""Advice on Hugging Face's datasets, Ray's shards, and what frameworks cannot take."""

import multiprocessing
import pickle
import shutil
import sys
from functools import partial

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from torch.utils.data import TensorDataset

import feedline as fl
import feedline.ray
from advice.following import PNG, Case, advised, numbers, rows
from feedline.torch import DataLoader
from support.image_files import encoded

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:pyarrow")


def photos():
    """As in most real datasets, the images differ in size and a few are grey."""
    files = [PNG, encoded(Image.new("L", (5, 7)), "PNG")]
    features = datasets.Features(
        image=datasets.Image(), label=datasets.ClassLabel(names=["a", "b"])
    )
    return datasets.Dataset.from_dict(
        {"image": [{"bytes": f} for f in files], "label": [0, 1]}, features
    )


def resized(dataset):
    return dataset.transform("image", fl.Resize((4, 4)))


def streamed():
    pq.write_table(photos().data.table, "a.parquet")
    return fl.from_huggingface(photos().to_iterable_dataset())


HUGGING_FACE = [
    Case(
        "; wrap it with from_huggingface",
        lambda: fl.Loader(photos(), 2),
        lambda: resized(fl.from_huggingface(photos())),
    ),
    Case(
        "convert images of mixed modes to one first",
        lambda: resized(fl.from_sequence(photos())),
        lambda: resized(fl.from_sequence(photos().cast_column("image", datasets.Image("RGB")))),
    ),
    Case(
        "from_huggingface takes",
        lambda: fl.from_arrow(photos()),
        lambda: resized(fl.from_huggingface(photos())),
    ),
    Case(
        "from_huggingface(dataset['train'])",
        lambda: fl.from_huggingface(datasets.DatasetDict(train=photos())),
        lambda: fl.from_huggingface(datasets.DatasetDict(train=photos())["train"]),
    ),
    Case("read its files in place", streamed, lambda: resized(fl.read_parquet("a.parquet"))),
]


def shard(**options):
    config = feedline.ray.DataConfig(**options)
    return config.configure({"train": rows(n=np.arange(4), x=np.ones(4))}, 2)[0]["train"]


def as_option(**options):
    return lambda: shard(loader_options=options)


def first_batch(**options):
    return next(iter(shard().iter_torch_batches(**options)))


RAY = [
    Case(
        "pass it to iter_batches",
        as_option(batch_size=1),
        lambda: next(iter(shard().iter_batches(batch_size=1))),
        gives={"n": [0]},
    ),
    Case("call iter_batches or iter_torch_batches", as_option(to="torch"), first_batch),
    Case(
        "pass it to iter_torch_batches", as_option(device="cpu"), partial(first_batch, device="cpu")
    ),
    Case(
        "pass it to iter_torch_batches",
        as_option(collate_fn=dict),
        partial(first_batch, collate_fn=dict),
    ),
    Case(
        "use the dataset's select()", as_option(columns=["n"]), lambda: shard().dataset.select("n")
    ),
    Case(
        "use datasets_to_split",
        as_option(shard=False),
        lambda: next(iter(shard(datasets_to_split=[]).iter_batches())),
        gives={"n": [0, 1, 2, 3]},
    ),
    Case("give a number of rows", partial(first_batch, batch_size=None), {"batch_size": 2}),
    Case(
        "cast in collate_fn",
        partial(first_batch, collate_fn=dict, dtypes="float16"),
        {"collate_fn": lambda batch: {"x": np.float16(batch["x"])}, "dtypes": None},
    ),
    Case(
        "pass workers=0",
        lambda: feedline.ray.Workers(0),
        lambda: fl.Loader(numbers(), 2, workers=0),
    ),
]

DEVICES = [
    Case(
        "it must be on the CPU",
        partial(rows, x=torch.ones(2, device="meta")),
        {"x": torch.ones(2, device="cpu")},
    ),
    Case(
        "move each batch there yourself",
        partial(fl.Loader, numbers(), 2, to="torch", device="meta"),
        lambda: [batch["n"].to("meta") for batch in fl.Loader(numbers(), 2, to="torch")],
    ),
]


@pytest.mark.parametrize("case", HUGGING_FACE + RAY + DEVICES, ids=str)
def test_frameworks(case):
    case.follow()


def test_an_arrow_file_that_has_changed_is_opened_again():
    def stored(values):
        shutil.rmtree("set", ignore_errors=True)
        datasets.Dataset.from_dict({"n": values}).save_to_disk("set")
        return fl.from_huggingface(datasets.load_from_disk("set"))

    pickled, changed = pickle.dumps(stored([1])), stored([2, 3])
    Case(
        "has changed since the dataset was made; make it again",
        partial(pickle.loads, pickled),
        lambda: pickle.loads(pickle.dumps(changed)),
        gives={"n": [2, 3]},
    ).follow()


@pytest.fixture
def in_train_worker(monkeypatch):
    monkeypatch.setattr("feedline.ray._formats.in_train_worker", lambda: True)


def test_a_seed_goes_in_the_loaders_options_without_ray_train_v2(in_train_worker, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray.train.collective", None)
    Case(
        "put a seed in loader_options instead",
        lambda: list(shard().iter_batches(local_shuffle_buffer_size=4, local_shuffle_seed=1)),
        lambda: list(shard(loader_options={"seed": 1}).iter_batches(local_shuffle_buffer_size=4)),
    ).follow()


def test_a_state_that_ray_hides_is_given_to_the_shard(in_train_worker, monkeypatch):
    next(iter((saver := shard()).iter_batches(batch_size=1)))
    state, pickled = saver.state_dict(), pickle.dumps(shard())
    with monkeypatch.context() as hidden:
        hidden.setattr("feedline.ray._shard.requested_state", lambda: state)
        with advised("pass it to the shard's load_state_dict instead"):
            pickle.loads(pickled).iter_batches()
    (resumed := pickle.loads(pickled)).load_state_dict(state)
    assert [batch["n"].item() for batch in resumed.iter_batches(batch_size=1)] == [2]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_begins_a_pass_of_its_own():
    # The rows are wide, because torch itself gathers small batches, and those survive a fork.
    loader = DataLoader(TensorDataset(torch.arange(48)[:, None].repeat(1, 1024)), 16)
    assert loader.explain().startswith("Whole batches are made in C")
    next(begun := iter(loader))

    def in_child():
        with advised("began in another process; begin a new one here"):
            next(begun)
        assert [batch[0, 0].item() for (batch,) in loader] == [0, 16, 32]

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    assert child.exitcode == 0
