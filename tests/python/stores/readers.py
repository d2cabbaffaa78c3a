"""Reads the files of the `local` fixture in each way, from any root."""

import pytest

import feedline as fl
from support.servers import MINIO

needs_signatures = pytest.mark.skipif(not MINIO, reason="only MinIO checks signatures")
AWKWARD = ["a b+c.jpg", "100%25 =é&?#.jpg", "[x]{y}~'(z)*.jpg", "日本語.jpg"]


def put(client, key, body):
    client.put_object(Bucket="data", Key=key, Body=body)


def from_urls(root, storage=None):
    paths = fl.read_images(f"{root}/images", storage=storage).select("path")
    return paths.transform("path", fl.Download(storage=storage), into="image")


READERS = {
    "folder": lambda root, **options: fl.read_images(f"{root}/images", **options),
    "pattern": lambda root, **options: fl.read_images(f"{root}/images/*/*.jpg", **options),
    "parquet": lambda root, **options: fl.read_parquet(f"{root}/parquet", **options),
    "tar": lambda root, **options: fl.read_tar(f"{root}/tar/{{0..2}}.tar", **options),
    "urls": from_urls,
}


def pixels(dataset, shuffle="global"):
    cropped = dataset.transform("image", fl.RandomResizedCrop(8))
    return [batch["image"].tobytes() for batch in fl.Loader(cropped, 7, shuffle=shuffle)]
