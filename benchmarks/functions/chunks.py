"""Eight ranks cut 1080p videos into chunks of 240 x 3 x 128 x 128, and then run a second time.

The second run trains for one epoch with a step of 0.35 s. Arguments: videos, chunks in each video.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl

RANKS, STEP_SECONDS, SHAPE = 8, 0.35, (240, 128, 128, 3)


def write_videos(folder: Path, videos: int, chunks: int) -> None:
    """One chunk is encoded, and repeated without encoding it again."""
    ffmpeg, piece = ["ffmpeg", "-v", "error", "-nostdin"], folder / "piece.mkv"
    source = ["-f", "lavfi", "-i", "testsrc2=size=1920x1080:rate=30", "-frames:v", str(SHAPE[0])]
    subprocess.run([*ffmpeg, *source, "-c:v", "libx264", "-preset", "ultrafast", piece], check=True)
    repeat = ["-stream_loop", str(chunks - 1), "-i", str(piece), "-c", "copy"]
    subprocess.run([*ffmpeg, *repeat, folder / "0.mp4"], check=True)
    for video in range(1, videos):
        os.link(folder / "0.mp4", folder / f"{video}.mp4")


def cut(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Notes each chunk that it decodes in the file `decoded`."""
    clips = fl.read_videos(row["path"], frames=SHAPE[0], clips="all")
    small = clips.transform("video", fl.Resize(SHAPE[1:3]))
    for number in range(len(small)):
        with Path(row["path"]).with_name("decoded").open("a") as log:
            print(row["path"], number, file=log)
        yield {"video": small[number]["video"]}


def run_rank(folder: str, rank: int, step_seconds: float) -> None:
    start = time.perf_counter()
    chunks = fl.read_files(f"{folder}/*.mp4").flat_map(cut, columns=["path"], key="chunks")
    opened, waits = time.perf_counter(), []
    batches = iter(fl.Loader(chunks, 1, shuffle=True, rank=rank, world_size=RANKS))
    asked = opened
    for batch in batches:
        waits.append(time.perf_counter() - asked)
        assert np.shape(batch["video"]) == (1, 240, 3, 128, 128)
        time.sleep(step_seconds)
        asked = time.perf_counter()
    print(json.dumps({"opening": opened - start, "waits": waits, "epoch": asked - opened}))


def run_ranks(folder: Path, step_seconds: float) -> tuple[list[Any], int]:
    """Returns each rank's report, and how many chunks they decoded together."""
    (folder / "decoded").write_text("")
    command = [sys.executable, "-m", "functions.chunks", "rank", str(folder), str(step_seconds)]
    environment = os.environ | {"FEEDLINE_CACHE_DIR": str(folder / "cache")}
    ranks = [
        subprocess.Popen([*command, str(rank)], env=environment, stdout=subprocess.PIPE)
        for rank in range(RANKS)
    ]
    reports = [json.loads(rank.communicate()[0]) for rank in ranks]
    return reports, len((folder / "decoded").read_text().splitlines())


def main(videos: int, chunks: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        write_videos(Path(name), videos, chunks)
        first, decoded = run_ranks(Path(name), 0)
        second, checked = run_ranks(Path(name), STEP_SECONDS)
    slowest = max(second, key=lambda report: sum(report["waits"]))
    figures = {
        "first run, decodings of each video": decoded / (videos * chunks),
        "first run, flat_map (s)": max(report["opening"] for report in first),
        "second run, flat_map (s)": max(report["opening"] for report in second),
        "second run, chunks decoded to check the function": checked,
        "second run, steps": len(slowest["waits"]),
        "second run, wait for the first batch (ms)": 1e3 * slowest["waits"][0],
        "second run, wait for all later batches (ms)": 1e3 * sum(slowest["waits"][1:]),
        "second run, wait (% of the epoch)": 100 * sum(slowest["waits"]) / slowest["epoch"],
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    if sys.argv[1] == "rank":
        run_rank(sys.argv[2], int(sys.argv[4]), float(sys.argv[3]))
    else:
        main(*map(int, sys.argv[1:]))
