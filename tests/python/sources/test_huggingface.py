"""Datasets of Hugging Face's library, against what that library itself gives."""

import io
import pickle

import datasets
import numpy as np
import pytest
from PIL import Image

import feedline as fl

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:pyarrow")

COUNT = 300
FEATURES = datasets.Features(
    id=datasets.Value("int64"),
    text=datasets.Value("string"),
    ids=datasets.Sequence(datasets.Value("int32")),
    kind=datasets.ClassLabel(names=["a", "b"]),
    label=datasets.ClassLabel(names=["cat", "dog", "émeu"]),
)


def in_memory(first=0):
    numbers = range(first, first + COUNT)
    columns = {
        "id": numbers,
        "text": [f"row {n} " * 100 for n in numbers],
        "ids": [list(range(n % 5)) for n in numbers],
        "kind": [n % 2 for n in numbers],
        "label": [n % 3 for n in numbers],
    }
    return datasets.Dataset.from_dict({k: list(v) for k, v in columns.items()}, FEATURES)


def saved(dataset, folder, **options):
    dataset.save_to_disk(str(folder), **options)
    return datasets.load_from_disk(str(folder))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return saved(in_memory(), tmp_path_factory.mktemp("stored"), num_shards=3)


def assert_same(ours, theirs):
    expected = theirs[:]
    for dataset in ours, pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(ours)))):
        assert len(dataset) == len(theirs)
        assert set(dataset.schema) == set(expected)
        for name, values in expected.items():
            assert [np.asarray(value).tolist() for value in dataset.column(name)] == values


CHANGES = {
    "whole": lambda d: d,
    "a slice": lambda d: d.select(range(90, 210)),
    "repeats": lambda d: d.select([5, 299, 5, 0]),
    "nothing": lambda d: d.filter(lambda row: False),
    "shuffled twice": lambda d: d.shuffle(1).select(range(50)).shuffle(2),
    "sorted": lambda d: d.sort("label"),
    "filtered": lambda d: d.shuffle(1).filter(lambda row: row["id"] % 7 == 0),
    "a test split": lambda d: d.train_test_split(0.1, seed=0)["test"],
    "a shard": lambda d: d.shard(4, 1, contiguous=False),
    "joined": lambda d: datasets.concatenate_datasets(
        [d.shuffle(3).select(range(9)), in_memory(1000), d]
    ),
    "interleaved": lambda d: datasets.interleave_datasets([d, in_memory(1000)]),
    "renamed": lambda d: d.shuffle(4).rename_columns({"id": "text", "text": "id"}),
    "removed": lambda d: d.shuffle(5).remove_columns(["text", "kind"]),
    "added": lambda d: d.select([9, 3, 1]).add_column("more", [0.5, 1.5, 2.5]),
    "beside": lambda d: d.add_column("more", list(range(COUNT))).shuffle(6),
    "mapped": lambda d: d.shuffle(7).map(lambda row: {"id": -row["id"]}),
    "cast": lambda d: d.cast_column("id", datasets.Value("int16")),
    "hidden columns": lambda d: d.with_format(None, columns=["label", "id"]),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("place", ["disk", "memory"])
def test_the_rows_are_those_that_the_dataset_shows(stored, place, change):
    theirs = CHANGES[change](stored if place == "disk" else in_memory())
    ours = fl.from_huggingface(theirs)
    assert_same(ours, theirs)
    assert pickle.loads(pickle.dumps(ours)).classes == ["cat", "dog", "émeu"]


def test_class_names(stored):
    def classes(dataset):
        return fl.from_huggingface(dataset).classes

    assert classes(stored.remove_columns("label").with_format("numpy")) == ["a", "b"]
    unlabelled = stored.remove_columns(["label", "kind"])
    assert classes(unlabelled) is None
    tags = datasets.Sequence(datasets.ClassLabel(names=list("wxyz")))
    assert classes(unlabelled.cast_column("ids", tags)) == list("wxyz")


def test_a_pickle_names_the_files(tmp_path):
    ours = fl.from_huggingface(saved(in_memory(), tmp_path / "a").shuffle(0).remove_columns("ids"))
    pickled = pickle.dumps(fl.concat([ours, ours]))
    assert len(pickled) < 10_000
    assert pickle.loads(pickled).column("id").tolist() == 2 * ours.column("id").tolist()
    in_memory(1).save_to_disk(str(tmp_path / "b"))
    (tmp_path / "a").rename(tmp_path / "old")
    (tmp_path / "b").rename(tmp_path / "a")
    with pytest.raises(fl.FeedlineError, match="has changed since the dataset was made"):
        pickle.loads(pickled)


def only_id(row):
    return [{"id": row["id"]}]


def test_splits_resume_and_are_kept_apart(stored):
    def halves():
        return map(fl.from_huggingface, stored.train_test_split(0.5, seed=0).values())

    train, test = halves()
    loader = fl.Loader(train, 50, shuffle=True)
    seen = [next(iter(loader))["id"]]
    resumed = fl.Loader(next(halves()), 7, shuffle=True)
    resumed.load_state_dict(loader.state_dict())
    seen += [batch["id"] for batch in resumed]
    assert sorted(np.concatenate(seen)) == sorted(train.column("id"))
    with pytest.raises(fl.FeedlineError, match="data"):
        fl.Loader(test, 50, shuffle=True).load_state_dict(loader.state_dict())
    for half in train, test:
        both = half.flat_map(only_id, key="ids")
        both = pickle.loads(pickle.dumps(fl.concat([both, half])))
        assert both.column("id").tolist() == 2 * half.column("id").tolist()


@pytest.mark.parametrize("inside", [range(6), [], [1, 2, 5]])
def test_images_lie_in_the_table_or_in_files(tmp_path, inside):
    images = []
    for number in range(6):
        pixels = np.random.default_rng(number).integers(256, size=(5, 7, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(file := tmp_path / f"{number}.png")
        images.append({"bytes": file.read_bytes() if number in inside else None, "path": str(file)})
    theirs = datasets.Dataset.from_dict({"image": images, "id": list(range(6))})
    theirs = theirs.cast_column("image", datasets.Image()).select([4, 1, 0, 5, 3])
    ours = fl.from_huggingface(theirs).transform("image", fl.DecodeImage())
    (batch,) = fl.Loader(pickle.loads(pickle.dumps(ours)), 5)
    assert batch["id"].tolist() == [4, 1, 0, 5, 3]
    for pixels, row in zip(batch["image"], theirs, strict=True):
        assert np.array_equal(pixels.transpose(1, 2, 0), row["image"])


def test_a_missing_image_is_a_bad_row(tmp_path):
    Image.new("RGB", (4, 4)).save(out := io.BytesIO(), "PNG")
    images = [{"bytes": out.getvalue(), "path": None}, None]
    features = datasets.Features(photo=datasets.Image())
    theirs = saved(datasets.Dataset.from_dict({"photo": images}, features), tmp_path)
    ours = fl.from_huggingface(theirs).transform("photo", fl.DecodeImage())
    assert ours[0]["photo"].shape == (3, 4, 4)
    with pytest.raises(fl.DataError, match="row 1"):
        ours[1]


def test_what_cannot_be_read_gets_advice(stored):
    splits = stored.train_test_split(0.5, seed=0)
    with pytest.raises(TypeError, match=r"\['train', 'test'\].*dataset\['train'\]"):
        fl.from_huggingface(splits)
    with pytest.raises(TypeError, match="without streaming=True"):
        fl.from_huggingface(stored.to_iterable_dataset())
    with pytest.raises(TypeError, match="not a list"):
        fl.from_huggingface([])
    for misuse in fl.from_arrow, lambda dataset: fl.Loader(dataset, 2):
        with pytest.raises(TypeError, match="from_huggingface"):
            misuse(stored)
    negated = stored.with_transform(lambda batch: {"id": [-n for n in batch["id"]]})
    with pytest.raises(ValueError, match=r"with_format\(None\).*from_sequence"):
        fl.from_huggingface(negated)
    assert fl.from_huggingface(negated.with_format(None))[2]["id"] == 2
    assert fl.from_sequence(negated)[2]["id"] == -2


def test_a_selection_is_packed_with_its_own_lengths(stored):
    chosen = stored.shuffle(seed=0).select(range(100))
    packed = fl.from_huggingface(chosen).pack("ids", 16, strategy="concat", eos=9, pad=-1)
    tokens = pickle.loads(pickle.dumps(packed)).column("ids")
    assert tokens[tokens >= 0].tolist() == [x for ids in chosen["ids"] for x in (*ids, 9)]


def test_a_release_that_hides_the_chosen_rows_is_refused(monkeypatch):
    dataset = in_memory()
    monkeypatch.delattr(dataset, "_indices")
    with pytest.raises(ImportError, match=r"Dataset\._indices.*tested with datasets"):
        fl.from_huggingface(dataset)
