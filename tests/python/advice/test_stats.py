"""The advice of `stats()`. Each remedy must be accepted, and must give the same rows.

Which advice comes depends on times, so tests/c/test_bottleneck.c provokes it with made-up ones.
The advice on workers is followed in tests/python/workers.
"""

import numpy as np
import pytest
import torch
from torch.utils.data import TensorDataset

import feedline as fl
from advice.following import numbers, read, rows
from feedline.torch import DataLoader

ROWS = numbers().with_column("word", ["a", "bb", "ccc"] * 2)


def copied(row):
    return {"n": row["n"]}


def spelt(row):
    return {"word": list(row["word"].encode())}


REMEDIES = {
    "raise threads": (ROWS, {"threads": 3}),
    "raise batch_size": (ROWS, {"batch_size": 6}),
    "raise memory_limit or lower batch_size": (ROWS, {"memory_limit": "1GB", "batch_size": 1}),
    "pass columns": (ROWS, {"columns": ["n"]}),
    "turn them into numbers and pass collate": (
        ROWS.map(spelt),
        {"collate": {"word": fl.Padded()}},
    ),
    "call materialize()": (ROWS.materialize(), {}),
    "join columns with Concatenator": (
        fl.Concatenator(["a", "b"], into="x").fit_transform(
            rows(n=range(6), a=np.ones(6), b=np.ones(6))
        ),
        {},
    ),
    "use map_batches": (ROWS.map_batches(copied), {}),
    "raise concurrency": (ROWS.map(copied, concurrency=2), {}),
}


@pytest.mark.parametrize("words", REMEDIES)
def test_a_remedy_gives_the_same_rows(words):
    dataset, options = REMEDIES[words]
    batches = read(fl.Loader(dataset, **{"batch_size": 2} | options))
    values = [batch[0] if "columns" in options else batch["n"] for batch in batches]
    assert np.concatenate(values).tolist() == list(range(6))


def test_a_dataloader_says_whose_options_the_advice_names():
    values = torch.arange(1 << 20).reshape(16, -1)  # torch itself would gather small batches.
    loader = DataLoader(TensorDataset(values), batch_size=16)
    ((batch,),) = loader
    stats = loader.stats()
    for text in str(stats), stats.as_dict()["advice"]:
        assert "a DataLoader has only batch_size; the others need a feedline.Loader" in text
    (native,) = fl.Loader(rows(n=values), 16, to="torch", threads=2, memory_limit="1GB")
    assert torch.equal(native["n"], batch)
