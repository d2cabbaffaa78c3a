"""Writes tar shards."""

import io
import tarfile


def write_shard(file, members, mode="w", **options):
    with tarfile.open(file, mode, **options) as archive:
        for name, contents in members:
            info = tarfile.TarInfo(name)
            info.size = len(contents)
            archive.addfile(info, io.BytesIO(contents))
