"""Keeping the results of a map_batches function whose shape differs from batch to batch."""

import numpy as np
import pytest

import feedline as fl

ROWS = 700


def pad(batch):
    """Row n has 1 + n // 50 tokens, and each of them is n."""
    numbers = batch["n"][:, None]
    lengths = 1 + numbers // 50
    return {"ids": np.where(np.arange(lengths.max()) < lengths, numbers, -1)}


@pytest.mark.parametrize(
    ("verb", "key"),
    [("cache", None), ("cache", "v1"), ("materialize", None), ("materialize", "v1")],
)
def test_padded_rows_come_back_whole(verb, key):
    padded = fl.from_arrays({"n": np.arange(ROWS)}).map_batches(pad)
    kept = getattr(padded, verb)(key=key)
    for shuffle in False, True:
        rows = {
            int(n): ids[ids >= 0].tolist()
            for batch in fl.Loader(kept, 64, shuffle=shuffle)
            for n, ids in zip(batch["n"], batch["ids"], strict=True)
        }
        assert rows == {n: [n] * (1 + n // 50) for n in range(ROWS)}
