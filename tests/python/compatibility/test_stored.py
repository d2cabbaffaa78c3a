"""What users stored with a release must work, unchanged, in every later one.

tests/stored has a folder for each release, which running this module writes. Never change one.
"""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from support.paths import SAMPLES, STORED

pytestmark = pytest.mark.filterwarnings("ignore:the shuffle window")

RELEASES = pytest.mark.parametrize("release", sorted(path.name for path in STORED.iterdir()))


def table():
    return fl.read_parquet(SAMPLES / "table.parquet", columns=["id", "x", "kind"])


def numbers(count, start=0):
    return fl.from_arrays({"id": np.arange(start, start + count)})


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
}
ORDERS = [(False, 0), (True, 0), ("global", 2**63 + 5), ("window", 1), ("local", 7)]


def rows_of(batches):
    found = []
    for batch in batches:
        values = next(batch[name] for name in ("id", "key", "start", "path") if name in batch)
        found += [Path(str(value)).name for value in values]
    return " ".join(found)


def loader_for(case, rank=0, world_size=1):
    options = {"shuffle": case["shuffle"], "seed": case["seed"]}
    return fl.Loader(DATASETS[case["data"]](), 2, rank=rank, world_size=world_size, **options)


def first_epochs(case):
    loader = loader_for(case)
    return [rows_of(loader), rows_of(loader)]


def resumed(case):
    loader = loader_for(case)
    loader.load_state_dict(case["state"])
    return rows_of(loader)


@RELEASES
def test_seeds_give_their_orders_and_states_resume(release):
    cases = [json.loads(line) for line in (STORED / release / "loaders.jsonl").open()]
    assert len(cases) >= 50
    for case in cases:
        assert first_epochs(case) == case["epochs"], case
        assert resumed(case) == case["rest"], case


def transformed(preprocessor):
    request = {"id": np.array([3, 50]), "x": np.array([np.nan, 2.5]), "kind": ["r", "p"]}
    result = preprocessor.transform_batch(request)
    return {name: [str(values.dtype), values.tolist()] for name, values in result.items()}


@RELEASES
def test_preprocessors_open_whole(release, tmp_path):
    results = json.loads((STORED / release / "transformed.json").read_text())
    assert len(results) >= 3
    for name, expected in results.items():
        preprocessor = fl.load_preprocessor(STORED / release / name)
        assert transformed(preprocessor) == expected
        preprocessor.save(tmp_path / name)
        assert transformed(fl.load_preprocessor(tmp_path / name)) == expected


def store(folder):
    folder.mkdir(exist_ok=True)
    with (folder / "loaders.jsonl").open("x") as file:
        for data, (shuffle, seed) in itertools.product(DATASETS, ORDERS):
            case = {"data": data, "shuffle": shuffle, "seed": seed}
            loader = loader_for(case, 1, 2)
            loader.set_epoch(3)
            next(iter(loader))
            case["state"] = loader.state_dict()
            print(
                json.dumps(case | {"rest": resumed(case), "epochs": first_epochs(case)}), file=file
            )
    chains = [
        (fl.SimpleImputer(), fl.StandardScaler(), fl.OneHotEncoder(), fl.Concatenator(into="all")),
        (fl.SimpleImputer(strategy="median"), fl.MinMaxScaler(clip=True), fl.OrdinalEncoder()),
        (fl.SimpleImputer(["x"], strategy="constant"), fl.Log1p(["x"]), fl.LabelEncoder("kind")),
    ]
    results = {}
    for number, steps in enumerate(chains):
        (chain := fl.Chain(*steps).fit(table())).save(folder / f"preprocessor{number}.json")
        results[f"preprocessor{number}.json"] = transformed(chain)
    (folder / "transformed.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    store(STORED / fl.__version__)
