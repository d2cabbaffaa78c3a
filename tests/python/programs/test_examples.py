"""The examples that train on several workers."""

import json
import os
import re
import signal
import time

import pytest

from support.launching import Job, run, torchrun
from support.paths import CHECKOUT, JOBS
from support.pictures import make_folder
from support.videos import encode

TRAIN_ROWS, VAL_ROWS, KILL_AT_STEP = 111, 13, 10


def under_torchrun(workers):
    return [*torchrun(workers), CHECKOUT / "examples/train_torchrun.py"]


def under_ray(workers):
    return [CHECKOUT / "examples/train_ray.py", "--workers", workers, "--max-failures", 0]


def read_logs(output):
    """The steps of each worker, by its process id."""
    logs = {int(file.stem[5:]): file.read_text() for file in output.glob("rows-*.jsonl")}
    return {pid: list(map(json.loads, text.split("\n")[:-1])) for pid, text in logs.items()}


@pytest.mark.parametrize(
    ("launcher", "before", "after"), [(under_torchrun, 2, 3), (under_ray, 2, 1)]
)
def test_a_killed_job_resumes_on_another_world_size(launcher, before, after, tmp_path):
    make_folder(tmp_path / "train", TRAIN_ROWS)
    make_folder(tmp_path / "val", VAL_ROWS)
    output = tmp_path / "output"
    # At 32 pixels, batch normalisation would refuse a last batch of one row.
    options = [tmp_path, output, "--epochs", 1, "--image-size", 40, "--log-rows"]

    with Job(*launcher(before), *options, "--batch-size", 2, "--save-every", 3) as job:
        while not (due := [p for p, s in read_logs(output).items() if len(s) >= KILL_AT_STEP]):
            assert job.poll() is None, job.output()
            time.sleep(0.02)
        os.kill(due[0], signal.SIGKILL)
        assert job.wait(120) != 0
    first = read_logs(output)
    printed = run(*launcher(after), *options, "--batch-size", 36 // after)
    second = {pid: steps for pid, steps in read_logs(output).items() if pid not in first}

    assert (len(first), len(second)) == (before, after)
    saved_at = int(re.search(r"resuming after step (\d+)", printed)[1])
    assert 0 < saved_at * 2 * before < TRAIN_ROWS
    kept = [step for steps in first.values() for step in steps if step["step"] <= saved_at]
    kept += [step for steps in second.values() for step in steps]
    files = sorted(file for step in kept for file in step["files"])
    assert files == sorted(map(str, tmp_path.glob("train/*/*")))
    assert f"'validated': {VAL_ROWS}" in printed


def test_video_chunks_and_decoding_on_another_node(folder, tmp_path, cache, monkeypatch):
    # Ray Train V1 starts half as many processes, and the other tests use V2.
    monkeypatch.setenv("RAY_TRAIN_V2_ENABLED", "0")
    encode(tmp_path / "videos/run/a.mp4", frames=500, size="32x32")
    encode(tmp_path / "videos/sit/b.mkv", frames=480, size="32x32")
    encode(tmp_path / "videos/sit/short.mp4", frames=10, size="32x32")
    printed = run(JOBS / "cluster_examples.py", CHECKOUT / "examples", tmp_path / "videos", folder)
    assert "epoch 0: 4 chunks in 2 steps" in printed
    (chunks,) = cache.glob("rows/*/loose")
    assert chunks.stat().st_size == 4 * 240 * 3 * 16 * 16  # Neither worker repeated a video.
    assert "30 rows in 3 batches" in printed
    assert "actors" in printed
