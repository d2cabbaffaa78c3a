"""Generated videos, and the ffmpeg command as the reference for reading them."""

import functools
import json
import subprocess

import numpy as np

import feedline as fl

X264 = "-c:v libx264 -preset veryfast -pix_fmt yuv420p -g 25 -sc_threshold 0"
# swscale's usual path rounds down, by up to three levels.
EXACT = ["-sws_flags", "neighbor+accurate_rnd+full_chroma_int+bitexact"]


def ffmpeg(*arguments, program="ffmpeg"):
    command = [program, "-v", "error", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL).stdout


def encode(path, options=X264, *, frames=90, size="96x64", rate=30, pattern="testsrc2"):
    """Every frame is unlike every other."""
    path.parent.mkdir(parents=True, exist_ok=True)
    source = f"{pattern}=size={size}:rate={rate},scroll=h=0.013"
    ffmpeg("-f", "lavfi", "-i", source, "-frames:v", frames, *options.split(), path)
    return path


@functools.cache
def reference(path, width=96, height=64):
    """All its frames, as (T, C, H, W)."""
    raw = ffmpeg(
        *["-flags", "+bitexact", "-i", path],
        *EXACT,
        *["-fps_mode", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"],
    )
    return np.frombuffer(raw, np.uint8).reshape(-1, height, width, 3).transpose(0, 3, 1, 2)


def probe(path, entries):
    arguments = "-select_streams", "v:0", "-show_entries", entries, "-of", "json", path
    return next(iter(json.loads(ffmpeg(*arguments, program="ffprobe")).values()))


def clips_of(dataset, batch_size=5, **options):
    """Each row's start and clip, and how many frames were decoded for them."""
    with fl.Loader(dataset, batch_size, columns=["start", "video"], **options) as loader:
        rows = [row for batch in loader for row in zip(*batch, strict=True)]
        return rows, loader.stats().as_dict()["frames_decoded"]


def difference(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(np.int16) - theirs)
