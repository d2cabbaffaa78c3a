"""Random clips of H.264 videos, resized to 128 x 128, against bare FFmpeg and torchcodec."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from common.harness import Case, interleave

BATCH, SIZE = 4, (128, 128)
CPUS = len(os.sched_getaffinity(0))
TORCHCODEC = {
    "torchcodec, resizing in the decoder": "decoder",
    "torchcodec, then torchvision's resize": "torchvision",
}


def clips_per_second(batches: Iterable[Any], seconds: float) -> float:
    """After a warm-up that starts the workers and uses up what they had prefetched."""
    stream = (batch for _ in iter(int, 1) for batch in batches)
    for duration in (seconds / 3, seconds):
        next(stream)
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < duration:
            count += len(next(stream))
    return count / elapsed


def with_feedline(paths: list[str], frames: int) -> Iterable[Any]:
    dataset = fl.read_videos(paths, frames=frames).transform("video", fl.Resize(SIZE))
    loader = fl.Loader(dataset, BATCH, shuffle=True, to="torch", columns=["video"])
    return (clips for _ in iter(int, 1) for (clips,) in loader)


def with_torchcodec(paths: list[str], frames: int, resizer: str) -> Iterable[Any]:
    """Approximate seeking, which saves it a scan, and one thread in each worker."""
    import torch
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize
    from torchvision.transforms.v2.functional import resize

    class Clips:
        def __len__(self) -> int:
            return len(paths)

        def __getitem__(self, row: int) -> Any:
            inside = [Resize(SIZE)] if resizer == "decoder" else None
            video = VideoDecoder(
                paths[row], seek_mode="approximate", num_ffmpeg_threads=1, transforms=inside
            )
            start = int(torch.randint(len(video) - frames + 1, ()))
            clip = video.get_frames_in_range(start, start + frames).data
            return clip if inside else resize(clip, SIZE)

    options = {"shuffle": True, "num_workers": CPUS, "persistent_workers": True}
    loader: Iterable[Any] = torch.utils.data.DataLoader(Clips(), BATCH, **options)
    return loader


def with_bare_ffmpeg(program: str, paths: list[str], frames: int) -> float:
    """A process on each core, with the starts that Feedline draws."""
    starts = fl.read_videos(paths, frames=frames).column("start")
    rounds = 1 + 150 // frames
    jobs = "".join(f"{start} {path}\n" for start, path in zip(starts, paths, strict=True)) * rounds
    with tempfile.NamedTemporaryFile("w") as file:
        print(jobs, end="", file=file, flush=True)
        command = [program, file.name, str(frames)]
        running = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(CPUS)]
        return sum(float(process.communicate()[0]) for process in running)


def make_videos(source: str, folder: Path) -> list[str]:
    """Copies of its main stream as x264 saves it by default, with a key every 250 frames."""
    command = ["ffmpeg", "-v", "error", "-i", source, "-an", "-sn", "-vf", "scale=-2:270"]
    subprocess.run([*command, "-c:v", "libx264", folder / "0.mp4"], check=True)
    for n in range(1, 64):
        (folder / f"{n}.mp4").write_bytes((folder / "0.mp4").read_bytes())
    return sorted(map(str, folder.iterdir()))


def measure(given: argparse.Namespace) -> float:
    paths = sorted(map(str, Path(given.source).iterdir()))
    if given.loader == "ffmpeg":
        return with_bare_ffmpeg(given.bare_ffmpeg, paths, given.frames)
    if given.loader == "feedline":
        return clips_per_second(with_feedline(paths, given.frames), given.seconds)
    return clips_per_second(with_torchcodec(paths * 50, given.frames, given.loader), given.seconds)


def compare(given: argparse.Namespace, folder: Path) -> None:
    make_videos(given.source, folder)
    loaders = {"Feedline": "feedline", "FFmpeg alone": "ffmpeg", **TORCHCODEC}
    for frames in (240, 16):
        common = folder, given.bare_ffmpeg, "--frames", frames, "--seconds", given.seconds
        cases = {
            name: Case("video", *common, "--loader", loader, headline="rate")
            for name, loader in loaders.items()
        }
        results = interleave(cases, given.repeats)
        for name, samples in results.items():
            ratio = np.round(results["Feedline"].median / samples.median, 2)
            print(f"{frames} frames, {name}: {samples.describe(1)} clips/s; Feedline is {ratio}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a video of at least 300 frames")
    parser.add_argument("bare_ffmpeg", help="built from bare_ffmpeg.c")
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--loader", help=argparse.SUPPRESS)
    parser.add_argument("--frames", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.loader:
        print(json.dumps({"rate": measure(given)}))
        return
    with tempfile.TemporaryDirectory() as folder:
        compare(given, Path(folder))


if __name__ == "__main__":
    main()
