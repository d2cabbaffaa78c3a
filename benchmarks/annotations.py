"""Opening a generated annotation file of COCO's size, beside pycocotools.

Each measurement is a fresh process with an empty cache folder, and the file is in the page cache.
Feedline's time includes listing the images and reading a row, which pycocotools does not do.
"""

import argparse
import contextlib
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools.coco import COCO

import feedline as fl
from common.harness import Case, interleave, peak_memory

WIDTH, HEIGHT = 640, 480
READERS = "pycocotools", "feedline", "feedline with masks"


def image_entry(id: int) -> dict[str, Any]:
    name = f"{id:012}.jpg"
    return {
        "license": 3,
        "file_name": name,
        "coco_url": f"http://images.example.org/train2017/{name}",
        "height": HEIGHT,
        "width": WIDTH,
        "date_captured": "2013-11-14 11:18:45",
        "flickr_url": f"http://farm9.staticflickr.example/8186/{id:010}_4e622c8349_z.jpg",
        "id": id,
    }


def random_shape(rng: np.random.Generator) -> str:
    """An annotation's JSON without its ids. As in COCO, polygons have about 25 vertices, and one
    object in a hundred is a crowd that has run lengths."""
    corner, size = rng.uniform(0, 300, 2), rng.uniform(5, 180, 2)
    is_crowd = rng.random() < 0.012
    segmentation: object
    if is_crowd:
        ends = np.sort(rng.integers(WIDTH * HEIGHT, size=600))
        counts = np.diff([0, *ends, WIDTH * HEIGHT]).tolist()
        segmentation = {"counts": counts, "size": [HEIGHT, WIDTH]}
    else:
        vertices = corner + size * rng.random((3 + int(rng.lognormal(2.9, 0.7)), 2))
        segmentation = [vertices.round(2).ravel().tolist()]
    shape = {
        "segmentation": segmentation,
        "area": size.prod() / 2,
        "iscrowd": int(is_crowd),
        "bbox": np.hstack([corner, size]).round(2).tolist(),
        "category_id": int(rng.integers(1, 91)),
    }
    return json.dumps(shape, separators=(",", ": "))


def annotation_texts(ids: list[int], objects: int) -> Iterator[str]:
    """Shapes are repeated to save time. Neither reader gains by that."""
    rng = np.random.default_rng(0)
    shapes = [random_shape(rng)[:-1] for _ in range(min(objects, 20_000))]
    for number, id in enumerate(rng.choice(ids, objects).tolist()):
        comma = "," if number > 0 else ""
        yield f'{comma}{shapes[number % len(shapes)]},"image_id": {id},"id": {number}}}'


def write_dataset(folder: Path, images: int, objects: int) -> None:
    ids = np.random.default_rng(0).permutation(5 * images)[:images].tolist()
    entries = [image_entry(id) for id in ids]
    categories = [{"id": id, "name": f"thing {id}"} for id in range(1, 91)]
    with (folder / "instances.json").open("w") as file:
        file.write(f'{{"images": {json.dumps(entries)},"annotations": [')
        file.writelines(annotation_texts(ids, objects))
        file.write(f'],"categories": {json.dumps(categories)}}}')
    # Every image is a file of its own, but only the first is read.
    (folder / "images").mkdir()
    for entry in entries:
        (folder / "images" / entry["file_name"]).write_bytes(b"\xff")
    Image.new("RGB", (WIDTH, HEIGHT)).save(folder / "images" / entries[0]["file_name"])


def measure(reader: str, folder: Path) -> None:
    """Prints a line of JSON. Freeing what was opened is not timed."""
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        os.environ["FEEDLINE_CACHE_DIR"] = cache
        start, cpu_start = time.perf_counter(), time.process_time()
        if reader == "pycocotools":
            with contextlib.redirect_stdout(sys.stderr):
                coco = COCO(folder / "instances.json")
            objects = len(coco.imgToAnns[next(iter(coco.imgs))])
        else:
            paths = folder / "images", folder / "instances.json"
            dataset = fl.read_coco(*paths, masks=reader.endswith("masks"), crowds=True)
            objects = len(dataset[0]["boxes"])
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    print(json.dumps({"seconds": seconds, "cpu": cpu, "peak": peak_memory(), "objects": objects}))


def compare(folder: Path, repeats: int) -> None:
    cases = {
        reader: Case("annotations", "--measure", reader, folder, headline="seconds")
        for reader in READERS
    }
    seconds = interleave(cases, repeats)
    if len({report["objects"] for case in cases.values() for report in case.reports}) != 1:
        raise RuntimeError("the readers disagree about the first image")

    def median(reader: str, field: str) -> float:
        return float(statistics.median(report[field] for report in cases[reader].reports))

    print(f"The file has {(folder / 'instances.json').stat().st_size / 1e6:.0f} MB.")
    for reader in READERS:
        print(
            f"{reader}: {seconds[reader].describe(2)} s, {median(reader, 'cpu'):.2f} s of CPU, "
            f"{median(reader, 'peak') / 2**20:.0f} MiB at the peak; "
            f"{median(READERS[0], 'seconds') / median(reader, 'seconds'):.1f}x the speed, in "
            f"{median(reader, 'peak') / median(READERS[0], 'peak'):.2f} of the memory"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=118_000)
    parser.add_argument("--objects", type=int, default=860_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        measure(given.measure[0], Path(given.measure[1]))
        return
    with tempfile.TemporaryDirectory() as folder:
        write_dataset(Path(folder), given.images, given.objects)
        compare(Path(folder), given.repeats)


if __name__ == "__main__":
    main()
