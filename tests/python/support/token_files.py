"""Writes tokens in each format that read_tokens knows, and serves them."""

import os
import re
import struct
from pathlib import Path

import numpy as np

MEGATRON_CODES = {"u1": 1, "i1": 2, "i2": 3, "i4": 4, "i8": 5, "u2": 8, "u4": 9, "u8": 10}


def longs(values):
    return np.asarray(values, "<i8").tobytes()


def megatron_idx(lengths, documents=None, dtype="u2", layout="mmap"):
    """`documents` has each document's first sequence, and then the number of sequences."""
    count, width = len(lengths), np.dtype(dtype).itemsize
    documents = np.arange(count + 1) if documents is None else documents
    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    if layout == "lazy":
        facts = struct.pack("<6Q", 1, MEGATRON_CODES[dtype], width, count, count, len(documents))
        arrays = range(count + 1), starts, lengths, documents
        return b"TNTIDX\0\0" + facts + b"".join(map(longs, arrays))
    header = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, MEGATRON_CODES[dtype], count)
    sequences = np.asarray(lengths, "<i4").tobytes() + longs(starts[:-1] * width)
    if layout == "fairseq":
        return header + sequences
    modes = bytes(count if layout == "multimodal" else 0)
    return header + longs([len(documents)]) + sequences + longs(documents) + modes


def write_megatron(prefix, sequences, documents=None, dtype="u2", layout="mmap"):
    tokens = np.concatenate([np.zeros(0, int), *sequences]).astype(dtype)
    tokens.tofile(f"{prefix}.bin")
    with open(f"{prefix}.idx", "wb") as idx:
        idx.write(megatron_idx(list(map(len, sequences)), documents, dtype, layout))


def llmc_shard(tokens, magic=20240520, version=1, dtype="u2"):
    header = struct.pack("<3i", magic, version, len(tokens)).ljust(1024, b"\0")
    return header + np.asarray(tokens, dtype).tobytes()


def serve_files(request):
    """A Proxy that behaves like this serves the current folder, and notes `ranges` in a set."""
    path = Path(request.path.lstrip("/"))
    if not path.is_file():
        return request.answer(404)
    size = path.stat().st_size
    first, last = map(int, re.findall(r"\d+", request.headers["Range"]))
    with path.open("rb") as file:
        body = os.pread(file.fileno(), last + 1 - first, first)
    request.server.ranges.add((path.name, first, last))
    headers = {"Content-Range": f"bytes {first}-{first + len(body) - 1}/{size}", "ETag": '"1"'}
    return request.answer(206, body, headers)
