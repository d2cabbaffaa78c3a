"""Image files put together piece by piece, in forms that Pillow reads but does not write."""

import io
import struct
import zlib

import numpy as np

import feedline as fl
from support.pictures import chw, pillow


def encoded(image, kind, **options):
    image.save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def npy(array, version=None):
    np.lib.format.write_array(out := io.BytesIO(), array, version)
    return out.getvalue()


def dataset_of(*files):
    return fl.from_arrays({"n": np.arange(len(files))}).with_column("image", list(files))


def decoded(data, *steps):
    return dataset_of(data).transform("image", *(steps or [fl.DecodeImage()]))[0]["image"]


def samples_of(data, *steps):
    return decoded(data, fl.DecodeImage("raw", dtype="float32"), *steps)


def assert_decodes_as_pillow(data):
    for mode in "RGB", "L", "RGBA":
        expected = chw(pillow(io.BytesIO(data), mode))
        np.testing.assert_array_equal(decoded(data, fl.DecodeImage(mode)), expected, err_msg=mode)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png16(samples):
    height, width, channels = samples.shape
    header = struct.pack(">IIBB3x", width, height, 16, [0, 4, 2, 6][channels - 1])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    chunks = [(b"IHDR", header), (b"IDAT", rows), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def png_text(kind, keyword, text):
    """`kind` is a text chunk's type, or "iTXt+" for a compressed iTXt chunk."""
    contents = {
        "tEXt": text,
        "zTXt": b"\0" + zlib.compress(text),
        "iTXt": b"\0\0en\0translated\0" + text,
        "iTXt+": b"\1\0\0\0" + zlib.compress(text),
    }
    return png_chunk(kind[:4].encode(), keyword + b"\0" + contents[kind])


def jpeg_segment(marker, data):
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data
