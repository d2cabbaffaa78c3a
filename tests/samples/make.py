"""Wrote the files beside it, which the C tests, the fuzzers and the stored states read.

Do not run it again: newer libraries write other bytes, and stored states name these.
"""

import gzip
import io
import json
import struct
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

HERE = Path(__file__).parent
rng = np.random.default_rng(0)


def picture(kind, side=20, **options):
    out = io.BytesIO()
    Image.fromarray(rng.integers(256, size=(side, side + 3, 3), dtype=np.uint8)).save(
        out, kind, **options
    )
    return out.getvalue()


for name, data in {
    "a/0.jpg": picture("JPEG", 170, quality=70),
    "a/1.jpg": picture("JPEG", progressive=True),
    "a/2.png": picture("PNG"),
    "b/3.webp": picture("WEBP"),
    "b/4.bmp": picture("BMP"),
}.items():
    (HERE / "images" / name).parent.mkdir(parents=True, exist_ok=True)
    (HERE / "images" / name).write_bytes(data)

(HERE / "rasters").mkdir(exist_ok=True)
ramp = Image.linear_gradient("L").resize((9, 9))
ramp.convert("RGB").save(HERE / "rasters/a.tif", compression="tiff_lzw")
ramp.save(HERE / "rasters/b.gif")
ramp.convert("I;16").save(HERE / "rasters/c.pgm")

photos = [picture("JPEG", 30, quality=90) for _ in range(6)]
pq.write_table(
    pa.table({"image": photos, "label": range(6)}), HERE / "images.parquet", row_group_size=3
)

ids = range(40)
table = {"id": ids, "x": [n / 8 for n in ids], "kind": ["pqr"[n % 3] for n in ids]}
pq.write_table(
    pa.table(table | {"list": [[n] * (n % 3) for n in ids]}),
    HERE / "table.parquet",
    row_group_size=20,
    compression={"id": "zstd", "x": "gzip", "kind": "brotli", "list.list.element": "lz4"},
)
nested = {
    "boxes": [[[1, 2], [3, 4]], [], [[5], None]],
    "chat": [[{"role": "a", "n": 1}], [None], None],
}
pq.write_table(pa.table(nested), HERE / "nested.parquet")
lines = ["id,x,kind", *(f'{n},{x},"{kind}"' for n, x, kind in zip(*table.values(), strict=True))]
(HERE / "table.csv").write_text("\n".join(lines) + "\n")
(HERE / "table.csv.gz").write_bytes(gzip.compress((HERE / "table.csv").read_bytes(), mtime=0))

with tarfile.open(HERE / "shard.tar", "w") as shard:
    for n in range(3):
        for extension, data in ("jpg", photos[n]), ("cls", b"%d" % n):
            member = tarfile.TarInfo(f"{n}.{extension}")
            member.size = len(data)
            shard.addfile(member, io.BytesIO(data))
(HERE / "shard.tgz").write_bytes(gzip.compress((HERE / "shard.tar").read_bytes(), mtime=0))

source = "-f lavfi -i testsrc2=size=32x32 -frames:v 8 -c:v libx264 -g 4"
subprocess.run(["ffmpeg", "-v", "error", "-y", *source.split(), HERE / "clip.mp4"], check=True)

tokens = np.array([5, 0, 6, 7, 0, 8], "u2")
np.save(HERE / "tokens.npy", tokens)
tokens.tofile(HERE / "tokens.bin")
index = struct.pack("<QBQQ3i3q3q", 1, 8, 3, 3, 2, 3, 1, 0, 4, 10, 0, 2, 3)
(HERE / "tokens.idx").write_bytes(b"MMIDIDX\0\0" + index)

documents = [
    {"id": n, "text": "é\n" * n, "ids": [n] * n, "boxes": [[0.5, n]] * n, "meta": {"x": n / 2}}
    | {"chat": [{"role": "user"}, {"role": "bot", "score": n}]}
    for n in range(3)
]
(HERE / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in documents))
(HERE / "lines.text.gz").write_bytes(gzip.compress(b"one\n\nthree\n", mtime=0))

(HERE / "yolo").mkdir()
(HERE / "yolo/3.txt").write_text("1 0.1 0.1 0.9 0.2 0.5 0.8\n0 0 0 1 0 1 1 0 1\n")
(HERE / "yolo/classes.txt").write_text("cat\ndog\n")

np.save(HERE / "depths.npy", np.arange(12, dtype=">u2").reshape(3, 4).T)

# This one is large enough for a JPEG index.
photo = Image.open(HERE / "images/a/0.jpg").crop((0, 0, 107, 100))
photo.save(HERE / "progressive.jpg", progressive=True)

bare = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
pq.write_table(pa.table({"id": range(80)}), HERE / "blocks.parquet", row_group_size=2, **bare)

(HERE / "captions.csv").write_text("file_name,text\n2.png,two\n0.jpg,zero\n1.jpg,one\n")
