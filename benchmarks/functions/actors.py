"""The SimCLR recipe on this machine's cores: in the trainer, on Ray actors, or with Ray Data."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray

import feedline as fl
import feedline.ray
from functions.timing import for_ever, time_rows
from images import recipes

BATCH_SIZE = 64
CORES = len(os.sched_getaffinity(0))


def with_feedline(folder: str, workers: Any) -> Iterator[int]:
    views = recipes.with_feedline("simclr", fl.read_images(folder))
    columns = ["view0", "view1", "label"]
    loader = fl.Loader(views, BATCH_SIZE, columns=columns, shuffle=True, workers=workers)
    return (len(labels) for *_, labels in for_ever(loader))


def with_ray_data(folder: str) -> Iterator[int]:
    import numpy as np

    def make_views(batch: dict[str, Any]) -> dict[str, Any]:
        views = recipes.with_torchvision("simclr", pillow=False)
        rows = [views(Path(path).read_bytes()) for path in batch["item"]]
        return {f"view{n}": np.stack([row[n].numpy() for row in rows]) for n in range(2)}

    paths = [str(path) for path in Path(folder).glob("*/*")]
    rows = ray.data.from_items(paths, override_num_blocks=len(paths) // BATCH_SIZE)
    batches = rows.map_batches(make_views, batch_size=BATCH_SIZE)
    return (len(batch["view0"]) for batch in for_ever(batches.iter_batches(batch_size=BATCH_SIZE)))


def main(name: str, folder: str, seconds: str) -> None:
    if name != "local":
        ray.init("local", num_cpus=CORES, include_dashboard=False, log_to_driver=False)
    if name == "ray_data":
        counts, warm_up = with_ray_data(folder), 4 * BATCH_SIZE
    else:
        workers = feedline.ray.Workers(CORES) if name == "actors" else 0
        # The first epoch builds the JPEG indexes.
        counts, warm_up = with_feedline(folder, workers), len(fl.read_images(folder))
    print(json.dumps(time_rows(counts, warm_up, float(seconds))))


if __name__ == "__main__":
    main(*sys.argv[1:])
