"""Advice on Hugging Face's datasets, Ray's shards, and what frameworks cannot take."""

from functools import partial

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline as fl
import feedline.ray
from advice.following import PNG, Case, numbers, rows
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
        "move each batch there yourself",
        partial(fl.Loader, numbers(), 2, to="torch", device="meta"),
        lambda: [batch["n"].to("meta") for batch in fl.Loader(numbers(), 2, to="torch")],
    ),
]


@pytest.mark.parametrize("case", HUGGING_FACE + RAY + DEVICES, ids=str)
def test_frameworks(case):
    case.follow()
