"""Loaders whose orders every release must reproduce, and whose states it must resume.

Stored cases name these datasets, so never change one; add another instead.
"""

import itertools
from pathlib import Path

import numpy as np

import feedline as fl
from compatibility.pipelines import documents, in_phases, numbers, table, twice
from support.paths import SAMPLES


def _blocks():
    return fl.read_parquet(SAMPLES / "blocks.parquet")


def _classes():
    return fl.mix([_blocks().take(range(n, 80, 2)) for n in range(2)], [1, 1], stop="longest")


DATASETS = {
    "images": lambda: fl.read_images(SAMPLES / "images"),
    "clips": lambda: fl.read_videos(SAMPLES / "clip.mp4", frames=1, clips="all").drop("video"),
    "coco": lambda: fl.read_coco(SAMPLES / "images", SAMPLES / "coco.json"),
    "parquet": table,
    "csv": lambda: fl.read_csv(SAMPLES / "table.csv"),
    "tar": lambda: fl.read_tar([SAMPLES / "shard.tar", SAMPLES / "shard.tgz"]),
    "arrays": lambda: numbers(30),
    "sequence": lambda: fl.from_sequence(range(20), columns=["id"]),
    "split": lambda: fl.concat(table().split(0.3, seed=2)).limit(30),
    "mix": lambda: fl.mix([table(), numbers(10, 100)], [3, 2], stop="repeat").limit(30),
    "resampled": lambda: table().resample("balanced", column="kind", rows=20),
    "files": lambda: fl.read_files(SAMPLES / "images"),
    "captions": lambda: fl.read_images(SAMPLES / "images/a", metadata=SAMPLES / "captions.csv"),
    "yolo": lambda: fl.read_yolo(SAMPLES / "images/b", annotations=SAMPLES / "yolo"),
    "json": lambda: fl.read_json(SAMPLES / "rows.jsonl").select("id"),
    "text": lambda: fl.read_text([SAMPLES / "table.csv", SAMPLES / "lines.text.gz"]),
    "token documents": lambda: fl.read_tokens(SAMPLES / "tokens.bin"),
    "token windows": lambda: fl.read_tokens(SAMPLES / "tokens.npy", length=2, overlap=1),
    "nested": lambda: (
        fl.read_parquet(SAMPLES / "nested.parquet").with_column("id", [0, 1, 2]).select("id")
    ),
    "scattered rows": lambda: _blocks().take(np.arange(60) * 37 % 80),
    "mix of scattered rows": _classes,
    "phases": in_phases,
    "filtered": lambda: table().filter(lambda row: row["id"] % 3 > 0),
    "flat map": lambda: numbers(10).flat_map(twice),
    "materialized": lambda: table().limit(25).materialize(key="stored"),
    "best-fit packs": lambda: documents().pack("input_ids", 4),
    "concatenated packs": lambda: documents().pack("input_ids", 6, strategy="concat", eos=99),
    "buckets of values": lambda: table().materialize(),
    "buckets of lengths": documents,
    "buckets of a size": documents,
}
LOADER_OPTIONS = {
    "captions": {"batch_size": 1},
    "yolo": {"batch_size": 1},
    "json": {"batch_size": 1},
    "token documents": {"batch_size": 1},
    "nested": {"batch_size": 1},
    "buckets of values": {"bucket_by": "kind"},
    "buckets of lengths": {"bucket_by": "input_ids"},
    "buckets of a size": {"bucket_by": "input_ids", "batch_size": 4, "max_size": 8},
}
ORDERS = [(False, 0), ("global", 2**63 + 5), ("window", 1)]


def rows_of(batches):
    found = []
    for batch in batches:
        names = "id", "key", "start", "path", "text", "input_ids"
        for value in next(batch[name] for name in names if name in batch):
            is_array = isinstance(value, np.ndarray)
            found.append(",".join(map(str, value)) if is_array else Path(str(value)).name)
    return " ".join(found)


def _loader_for(case, rank=0, world_size=1):
    options = {"batch_size": 2, "shuffle": case["shuffle"], "seed": case["seed"]}
    options |= LOADER_OPTIONS.get(case["data"], {})
    return fl.Loader(DATASETS[case["data"]](), rank=rank, world_size=world_size, **options)


def first_epochs(case):
    with _loader_for(case) as loader:
        return [rows_of(loader), rows_of(loader)]


def resumed(case):
    with _loader_for(case) as loader:
        loader.load_state_dict(case["state"])
        return rows_of(loader)


def _state_after(case, legs):
    """Each leg is a world size and a number of steps, and resumes from the leg before it."""
    state = None
    for world_size, steps in legs:
        with _loader_for(case, world_size - 1, world_size) as loader:
            loader.set_epoch(3)
            if state:
                loader.load_state_dict(state)
            list(itertools.islice(loader, steps))
            state = loader.state_dict()
    return state


def _histories(data):
    """Returns a shuffle, a seed and the legs that lead to each state of this dataset."""
    rows = len(DATASETS[data]())
    histories = [(shuffle, seed, [(2 if rows > 4 else 1, 1)]) for shuffle, seed in ORDERS]
    if rows >= 20:
        histories += [
            ("local", 2, [(2, 1), (3, 1)]),
            (True, 3, [(3, 1), (2, 2)]),
        ]
    if data in ("phases", "buckets of a size"):
        histories.append((True, 4, [(1, rows)]))  # This state is at the end of an epoch.
    refused = ("window", "local") if "bucket_by" in LOADER_OPTIONS.get(data, ()) else ()
    return [history for history in histories if history[0] not in refused]


def make_cases(stored):
    """Yields the cases that are not among the stored ones."""
    known = {(case["data"], case["shuffle"], case["seed"]) for case in stored}
    for data in DATASETS:
        for shuffle, seed, legs in _histories(data):
            if (data, shuffle, seed) not in known:
                case = {"data": data, "shuffle": shuffle, "seed": seed}
                case["state"] = _state_after(case, legs)
                case["rest"] = resumed(case)
                yield case | ({"epochs": first_epochs(case)} if len(legs) == 1 else {})
