"""Reads each kind of file that conftest.py writes, from disk and from S3.

Usage: job.py FOLDER RESULTS
"""

import pickle
import re
import sys
from pathlib import Path

import feedline as fl


def loaded_libraries():
    return set(re.findall(r"/\S+\.so\S*", Path("/proc/self/maps").read_text()))


def training_batch(root, **options):
    steps = fl.RandomResizedCrop(64), fl.RandomHorizontalFlip(), fl.Normalize([0.5], [0.25])
    images = fl.read_images(f"{root}/images").transform("image", *steps)
    images = images.map(lambda row: {"image": -row["image"]})  # This gives a worker a task.
    (batch,) = fl.Loader(images, 8, shuffle=True, seed=0, **options)
    assert batch["image"].shape == (3, 3, 64, 64)
    return batch["image"].tolist()


def pixels(path):
    return fl.read_images(path).transform("image", fl.DecodeImage())[0]["image"].tolist()


def clip(root):
    video = fl.read_videos(f"{root}/video.mp4", frames=4, clips="all")[3]["video"]
    assert video.shape == (4, 3, 96, 64)
    return video.tolist()


def main(folder, results):
    values = {"batch": training_batch(folder)}
    for name in ("images/jpg/picture.jpg", "progressive.jpg", "picture.gif"):
        values[name] = pixels(f"{folder}/{name}")
    values["parquet"] = repr(list(fl.read_parquet(f"{folder}/table.parquet")))
    values["json"] = repr(list(fl.read_json(f"{folder}/rows.jsonl")))
    at_first = loaded_libraries()

    for name in ("picture.tif", "picture.avif"):
        values[name] = pixels(f"{folder}/{name}")
    values["clip"] = clip(folder)
    assert training_batch(folder, workers=1) == values["batch"]
    assert training_batch("s3://data") == values["batch"]
    assert clip("s3://data") == values["clip"]
    found = {"values": values, "at_first": at_first, "at_last": loaded_libraries()}
    Path(results).write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
