"""Loaders that are built before their job starts, under real frameworks."""

import json

import pytest

import feedline as fl
from support.launching import free_port, run
from support.paths import JOBS


@pytest.mark.parametrize(("framework", "origin"), [("torch", "torch.distributed"), ("jax", "JAX")])
def test_ranks_come_from_a_framework_and_are_logged_once(framework, origin, tmp_path):
    run(JOBS / "late_start.py", framework, free_port(), tmp_path)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert first[:2] == second[:2] == [4, 2]
    for epoch in range(2):
        assert sorted(first[2][epoch] + second[2][epoch]) == list(range(20))
    assert (tmp_path / "1.log").read_text().count(f"rank 1 of 2, according to {origin}") == 1


def test_lightning_shards_and_resumes_exactly(tmp_path):
    run(JOBS / "lightning_fit.py", tmp_path)
    rows = fl.from_sequence(range(50), columns=["n"])
    for rank in range(2):
        loader = fl.Loader(rows, 5, shuffle=True, rank=rank, world_size=2)
        expected = [[epoch, batch["n"].tolist()] for epoch in range(3) for batch in loader]
        done = {"": 0, "-epoch=0": 5, "-epoch=1": 10} | {f"-step={n}": n for n in (2, 5, 6, 9, 10)}
        for kind in ("plain", "validated"):
            for checkpoint, steps in done.items():
                seen = json.loads((tmp_path / f"{kind}{checkpoint}.{rank}.json").read_text())
                assert seen == expected[steps:], (kind, checkpoint)
