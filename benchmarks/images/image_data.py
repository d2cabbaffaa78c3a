"""Makes the benchmarks' datasets, from a folder of JPEGs or from nothing."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # It needs botocore, which gpu.py does without.
    from storage.bucket import Bucket


def generate(target: Path, count: int = 64) -> Path:
    """Class folders of JPEGs that are about as large and as costly as ImageNet's."""
    from PIL import Image

    rng = np.random.default_rng(0)
    for n in range(count):
        coarse = Image.fromarray(rng.integers(256, size=(12, 16, 3), dtype=np.uint8))
        pixels = np.asarray(coarse.resize((500, 375))) + rng.normal(0, 9, (375, 500, 1))
        (target / f"class{n % 8}").mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        image.save(target / f"class{n % 8}/{n}.jpg", quality=94, subsampling=2 * (n % 4 == 0))
    return target


def copies(source: Path, target: Path, rows: int) -> Iterator[tuple[Path, Path]]:
    """Repeats a small set until an epoch is long enough not to be mostly its ends."""
    files = sorted(path for path in source.glob("*/*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        sys.exit(f"{source} has no class folders of JPEGs")
    files = files[:: max(len(files) // rows, 1)]
    for row in range(rows):
        file = files[row % len(files)]
        (target / file.parent.name).mkdir(parents=True, exist_ok=True)
        yield file, target / file.parent.name / f"{row}.jpg"


def write_copies(source: Path, target: Path, rows: int) -> None:
    """Each has a comment of its own, so that it needs an index of its own."""
    for row, (file, copy) in enumerate(copies(source, target, rows)):
        data = file.read_bytes()
        copy.write_bytes(data[:2] + b"\xff\xfe\0\6" + row.to_bytes(4) + data[2:])


def write_saved_as(source: Path, target: Path, rows: int, suffix: str, **options: Any) -> None:
    """Saves each photograph once with Pillow. Its other copies are hard links to that file."""
    from PIL import Image

    saved: dict[Path, Path] = {}
    for file, copy in copies(source, target, rows):
        if file in saved:
            copy.with_suffix(suffix).hardlink_to(saved[file])
            continue
        saved[file] = copy.with_suffix(suffix)
        with Image.open(file) as image:
            (image if suffix == ".jpg" else image.convert("RGB")).save(saved[file], **options)


def convert(root: Path, kind: str, bucket: "Bucket | None") -> str:
    """The path of root/folder as that kind of data, in the bucket if there is one."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    place = "s3://data" if bucket else str(root)
    files = sorted((root / "folder").glob("*/*"), key=lambda file: int(file.stem))
    classes = sorted({file.parent.name for file in files})
    (root / kind).mkdir(exist_ok=True)
    for start in range(0, len(files) if kind != "folder" else 0, 512):
        part = files[start : start + 512]
        images = [
            file.read_bytes() if kind == "parquet" else f"{place}/{file.relative_to(root)}"
            for file in part
        ]
        table = pa.table({"image": images, "label": [classes.index(f.parent.name) for f in part]})
        pq.write_table(table, root / kind / f"{start:07}.parquet", row_group_size=128)
    for file in {*(root / kind).rglob("*.*"), *(files if kind == "urls" else ())} if bucket else ():
        assert bucket is not None
        bucket.put(str(file.relative_to(root)), file)
    return f"{place}/{kind}"
