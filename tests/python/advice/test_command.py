"""Advice that the feedline command gives."""

import json
import subprocess
import sys

import numpy as np
import pytest

import feedline as fl
from advice.following import PNG, saved
from support.image_files import npy
from support.paths import SAMPLES


def run(*words):
    command = [sys.executable, "-m", "feedline", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("mistake", "words", "remedy"),
    [
        ("check", "see `feedline check --help`", "check --help"),
        ("check a.csv", "with --column", "check a.csv --column file"),
        ("preview a.png -o sheet.jpg", "must end in .png", "preview a.png -o sheet.png"),
    ],
)
def test_options(mistake, words, remedy):
    saved("a.csv", f"file,n\n{saved('a.png', PNG)},1\n")
    status, printed = run(*mistake.split())
    assert (status, words in printed) == (2, True), printed
    assert run(*remedy.split())[0] == 0


def test_json_lists_every_class():
    for label in range(40):
        saved(f"set/{label}/a.png", PNG)
    assert "more; --json lists them all" in run("inspect", "set")[1]
    assert len(json.loads(run("inspect", "set", "--json")[1])["classes"]) == 40


def test_a_cache_folder_is_named(monkeypatch, tmp_path):
    for name in "FEEDLINE_CACHE_DIR", "XDG_CACHE_HOME", "HOME":
        monkeypatch.delenv(name, raising=False)
    assert "set FEEDLINE_CACHE_DIR" in run("cache")[1]
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path))
    assert run("cache")[0] == 0


def test_video_is_read_from_python():
    assert "use read_videos" in run("inspect", SAMPLES / "clip.mp4")[1]
    assert len(fl.read_videos(SAMPLES / "clip.mp4", frames=2)[0]["video"]) == 2


def test_a_folder_of_arrays_is_checked_through_a_pattern():
    saved("data/near/a.npy", npy(np.ones((4, 5), np.float32)))
    assert 'a pattern such as "data/**/*.npy"' in run("check", "data")[1]
    assert run("check", "data/**/*.npy") == (0, "1 rows checked, 0 bad\n")


def test_a_wrong_guess_at_a_folder_is_named():
    saved("data/a.csv", "n\n1\n")
    saved("data/terms", "A file without an extension may be Parquet.")
    assert (
        "taken for parquet; if they are something else, pass --format" in run("inspect", "data")[1]
    )
    assert run("inspect", "data", "--format=csv")[0] == 0
