"""Trains a DLRM-style click model on Parquet files with dense, categorical and list columns.

To make up a log and train on it: python examples/train_dlrm.py clicks --make-up 200000
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import feedline as fl

DENSE = [f"count_{n}" for n in range(4)]
SINGLE = ["site", "device", "advertiser"]
LISTS = ["history", "keywords"]
BUCKETS, WIDTH = 10_000, 16

Batch = Mapping[str, torch.Tensor]


def make_loader(folder: Path, batch_size: int) -> fl.Loader:
    """No step here has anything to learn, so no pass over the files comes before training."""
    preprocessor = fl.Chain(
        fl.SimpleImputer(DENSE, strategy="constant", fill_value=0),
        fl.Log1p(DENSE),
        fl.Concatenator(DENSE, into="dense"),
        fl.HashEncoder(BUCKETS, columns=SINGLE + LISTS),
    )
    return fl.Loader(
        preprocessor.transform(fl.read_parquet(folder)),
        batch_size,
        shuffle=True,
        to="torch",
        collate={name: fl.Jagged() for name in LISTS},
    )


def keyed_jagged(batch: Batch) -> dict[str, Any]:
    """The arguments of torchrec's `KeyedJaggedTensor.from_lengths_sync`.

    It takes all of the first key's rows, then all of the second's, and so on. A single id is a list
    of length 1.
    """
    lengths = [torch.ones_like(batch[name]) for name in SINGLE]
    lengths += [batch[f"{name}.offsets"].diff() for name in LISTS]
    return {
        "keys": SINGLE + LISTS,
        "values": torch.cat([batch[name] for name in SINGLE + LISTS]),
        "lengths": torch.cat(lengths),
    }


class Dlrm(nn.Module):  # type: ignore[misc]
    """Each feature becomes a vector, and the dot products of all pairs predict the click."""

    def __init__(self) -> None:
        super().__init__()
        self.bottom = nn.Sequential(nn.Linear(len(DENSE), 32), nn.ReLU(), nn.Linear(32, WIDTH))
        self.tables = nn.ModuleDict({name: nn.Embedding(BUCKETS, WIDTH) for name in SINGLE})
        self.bags = nn.ModuleDict(
            {name: nn.EmbeddingBag(BUCKETS, WIDTH, include_last_offset=True) for name in LISTS}
        )
        for weight in (*self.tables.parameters(), *self.bags.parameters()):
            nn.init.normal_(weight, std=0.05)
        features = 1 + len(SINGLE) + len(LISTS)
        pairs = features * (features - 1) // 2
        self.top = nn.Sequential(nn.Linear(WIDTH + pairs, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, batch: Batch) -> torch.Tensor:
        dense = self.bottom(batch["dense"])
        vectors = [dense, *(table(batch[name]) for name, table in self.tables.items())]
        vectors += [bag(batch[name], batch[f"{name}.offsets"]) for name, bag in self.bags.items()]
        stacked = torch.stack(vectors, dim=1)
        rows, columns = torch.triu_indices(len(vectors), len(vectors), offset=1)
        products = (stacked @ stacked.transpose(1, 2))[:, rows, columns]
        logits: torch.Tensor = self.top(torch.cat([dense, products], dim=1))
        return logits.squeeze(1)


def train(loader: fl.Loader, epochs: int) -> list[float]:
    """Returns each epoch's mean loss."""
    torch.manual_seed(0)
    model = Dlrm()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    means = []
    for epoch in range(epochs):
        losses = []
        for batch in loader:
            loss = nn.functional.binary_cross_entropy_with_logits(
                model(batch), batch["clicked"].float()
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        means.append(float(np.mean(losses)))
        print(f"epoch {epoch}: loss {means[-1]:.3f}")
    return means


def make_up_log(folder: Path, rows: int) -> None:
    """A click is likely if the keywords have "sale", so only a list column can predict it."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    random = np.random.default_rng(0)
    words = np.array(["sale", "shoes", "news", "rain", "film", "bike", "cake", "train"])
    keywords = [words[chosen].tolist() for chosen in random.random((rows, len(words))) < 0.3]
    chances = np.where(["sale" in row for row in keywords], 0.9, 0.05)
    columns: dict[str, Any] = {
        name: pa.array(random.geometric(0.1, rows), mask=random.random(rows) < 0.1)
        for name in DENSE
    }
    for name in SINGLE:
        names = [f"{name}-{n}" for n in random.integers(50, size=rows)]
        columns[name] = pa.array(names, mask=random.random(rows) < 0.02)
    columns["history"] = [random.integers(500, size=n) for n in random.poisson(5, rows)]
    columns |= {"keywords": keywords, "clicked": random.random(rows) < chances}
    folder.mkdir(parents=True)
    pq.write_table(pa.table(columns), folder / "0.parquet", row_group_size=50_000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--make-up", type=int, metavar="ROWS", help="first write a new folder")
    parser.add_argument("--batch-size", type=int, default=2048)
    parser.add_argument("--epochs", type=int, default=2)
    given = parser.parse_args()
    if given.make_up:
        make_up_log(given.folder, given.make_up)
    train(make_loader(given.folder, given.batch_size), given.epochs)
