"""The benchmarks run, and report what they say. No figure is judged."""

import json
import os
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


def test_a_peer_that_cannot_read_a_form_is_passed_over(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT / "benchmarks"), prepend=os.pathsep)
    printed = run(CHECKOUT / "tests/python/programs/unable_peers.py")
    measured, unable = json.loads(printed.splitlines()[-1])
    assert measured == ["torch DataLoader, Pillow", "torch DataLoader, tensors"]
    assert unable == [
        "PNG: DALI on the CPU crashed: Aborted",
        "PNG: TurboLoader served wrong pixels: their blank share is 0.10, not 0.00",
        "PNG: tf.data crashed: Aborted",
    ]
