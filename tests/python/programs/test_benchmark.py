"""The training benchmark runs, and reports what it says. No figure is judged."""

import json
from xml.etree import ElementTree

from support.launching import run
from support.paths import CHECKOUT


def test_a_killed_run_is_reported(folder, tmp_path):
    printed = run(
        CHECKOUT / "benchmarks/train.py",
        *("--loaders", "feedline", "dali", "--data", folder, "--batch-size", 4, "--repeats", 1),
        *("--model", 0.01, "--kill-at", 3, "--validation-rows", 6, "--recipe", "simclr"),
        *("--json", tmp_path / "results.json", "--chart", tmp_path / "chart.svg"),
    )
    assert "| DALI on the CPU | only for loading" in printed
    figures = json.loads((tmp_path / "results.json").read_text())["results"]["Feedline"]
    assert 0 < figures["rows_per_second"][0] <= 4 / 0.01
    assert figures["wait_p50_ms"] <= figures["wait_p95_ms"] <= figures["wait_max_ms"]
    assert figures["resume_seconds"] > figures["first_batch_seconds"]
    assert "Feedline" in "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
