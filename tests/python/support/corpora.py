"""Files of JSON Lines and text, compressed in each of the ways that real corpora are."""

import gzip
import json

import numpy as np
import pyarrow as pa


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def zstd(data):
    return pa.Codec("zstd", 1).compress(data, asbytes=True)


def fast_gzip(data):
    return gzip.compress(data, 1)


def in_parts(compress, size):
    """The parts ignore the ends of lines, as those of bgzip and pzstd do."""
    return lambda data: b"".join(compress(data[at : at + size]) for at in range(0, len(data), size))


COMPRESSIONS = {
    "plain": bytes,
    "gzip": fast_gzip,
    "gzip members": in_parts(fast_gzip, 700_001),
    "zstd": zstd,
    "zstd frames": in_parts(zstd, 1_500_001),
}


def documents(size, seed=0):
    """Rows with an id and a text of words, which come to about `size` bytes."""
    rng = np.random.default_rng(seed)
    words = np.array([rng.bytes(4).hex() + " " for _ in range(500)], "S9")
    text = rng.choice(words, size // 9).tobytes().decode()
    ends = np.cumsum(rng.integers(0, 6000, size // 3000)).tolist()
    pieces = zip([0, *ends], ends, strict=False)
    return [{"id": n, "text": text[start:end]} for n, (start, end) in enumerate(pieces)]
