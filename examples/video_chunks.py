"""Long videos, cut into chunks of 240 small frames, under Ray Train. It needs the ffmpeg command.

python examples/video_chunks.py videos --workers 8 --gpu

The workers that see one cache folder share the cutting, so each video is decoded once for them all.
A later run finds the chunks there. To share them between nodes too, set FEEDLINE_CACHE_DIR to a
folder that all the nodes see.
"""

import argparse
import functools
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import ray.train.torch
import torch

import feedline as fl

FRAMES = 240


def cut_into_chunks(row: dict[str, Any], size: int) -> Iterator[dict[str, Any]]:
    """Holds one chunk at a time, however long the video is. A last, shorter chunk is left out."""
    command = ["ffmpeg", "-v", "error", "-nostdin", "-i", row["path"], "-s", f"{size}x{size}"]
    command += ["-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    chunk_bytes = FRAMES * size * size * 3
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as ffmpeg:
        assert ffmpeg.stdout
        while len(pixels := ffmpeg.stdout.read(chunk_bytes)) == chunk_bytes:
            frames = np.frombuffer(pixels, np.uint8).reshape(FRAMES, size, size, 3)
            yield {"video": frames.transpose(0, 3, 1, 2), "label": row["label"]}
    if ffmpeg.returncode != 0:
        raise ValueError("ffmpeg cannot decode it")


def train_on_worker(config: dict[str, Any]) -> None:
    options, videos = config["options"], config["videos"]
    chunks = videos.flat_map(
        functools.partial(cut_into_chunks, size=options.size),
        columns=["path", "label"],
        key=f"{FRAMES} frames of {options.size} pixels",
    ).transform("video", fl.RandomHorizontalFlip())
    loader = fl.Loader(chunks, options.batch_size, shuffle=True, to="torch")

    model = ray.train.torch.prepare_model(
        torch.nn.Sequential(
            torch.nn.Conv3d(3, 16, 8, stride=8),
            torch.nn.ReLU(),
            torch.nn.AdaptiveAvgPool3d(1),
            torch.nn.Flatten(),
            torch.nn.Linear(16, config["classes"]),
        )
    )
    optimizer, device = torch.optim.SGD(model.parameters(), 0.1), ray.train.torch.get_device()
    for epoch in range(options.epochs):
        for batch in loader:
            clips = batch["video"].to(device).transpose(1, 2) / 255
            loss = torch.nn.functional.cross_entropy(model(clips), batch["label"].to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if loader.rank == 0:
            print(f"epoch {epoch}: {len(chunks)} chunks in {len(loader)} steps, loss {loss:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, help="has a folder of videos for each class")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=4, help="for each worker")
    parser.add_argument("--size", type=int, default=128, help="a frame's width and height")
    options = parser.parse_args()
    videos = fl.read_files(options.videos)
    ray.train.torch.TorchTrainer(
        train_on_worker,
        train_loop_config={
            "options": options,
            "videos": videos,
            "classes": len(videos.classes or []),
        },
        scaling_config=ray.train.ScalingConfig(num_workers=options.workers, use_gpu=options.gpu),
    ).fit()


if __name__ == "__main__":
    main()
