"""Each way of installing Feedline is tried from outside the checkout.

Run these tests with `make test-install`, which builds the wheel and the sdist first.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from installing import CHECKOUT, run, run_job
from PIL import Image


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """What job.py reads. Between them, these files need every library that Feedline uses."""
    folder = tmp_path_factory.mktemp("files")
    noise = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    picture = Image.fromarray(noise).resize((300, 200))
    for kind in ("jpg", "png", "webp"):
        Path(folder, "images", kind).mkdir(parents=True)
        picture.save(folder / f"images/{kind}/picture.{kind}")
    picture.save(folder / "progressive.jpg", progressive=True)
    picture.save(folder / "picture.gif")
    picture.save(folder / "picture.tif", compression="tiff_lzw")
    picture.save(folder / "picture.avif", speed=10, subsampling="4:4:4")
    for name in ("table.parquet", "rows.jsonl"):
        shutil.copy(CHECKOUT / "tests/samples" / name, folder)
    write_turned_video(folder / "video.mp4")
    return folder


def write_turned_video(path):
    """It has B-frames, and is turned by a right angle, which each FFmpeg reports in its own way."""

    def display_matrix(a, b, c, d):
        return (np.array([a, b, 0, c, d, 0, 0, 0, 1 << 14]) << 16).astype(">i4").tobytes()

    run("ffmpeg", "-nostdin", "-f", "lavfi", "-i", "testsrc2=s=96x64:d=1", "-g", "10", path)
    before, _, after = path.read_bytes().rpartition(display_matrix(1, 0, 0, 1))
    path.write_bytes(before + display_matrix(0, 1, -1, 0) + after)


@pytest.fixture(scope="session")
def expected(files, tmp_path_factory):
    """What the job reads with the build that the rest of the tests have checked."""
    folder = tmp_path_factory.mktemp("expected")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("FEEDLINE_CACHE_DIR", str(folder))
        return run_job(sys.executable, files)["values"]
