"""read_images(metadata=), against the imagefolder of Hugging Face's datasets."""

import csv
import pickle

import pytest

import feedline as fl
from support.corpora import as_lines
from support.pictures import picture
from support.tables import plain, rows_of, values_of

NAMES = ["b/1.png", "top é.png", "./a/0.png", "b\\0.png", "b/1.png"]


def write_table(path, rows):
    if path.suffix == ".jsonl":
        path.write_bytes(as_lines(rows))
        return
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


def write_images(root, *names):
    for side, name in enumerate(names, 4):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture(side, 4).save(root / name)


@pytest.mark.parametrize("table", ["metadata.csv", "metadata.jsonl"])
def test_rows_are_those_of_imagefolder(table, tmp_path):
    datasets = pytest.importorskip("datasets")
    root = tmp_path / "train"
    write_images(root, "a/0.png", "b/0.png", "b/1.png", "top é.png")
    rows = [{"text": f'a "cat", {n}', "file_name": name, "n": n} for n, name in enumerate(NAMES)]
    for n, row in enumerate(rows * (table == "metadata.jsonl")):
        row["objects"] = {"bbox": [[1.5, 2, 3, 4]] * (n % 3), "category": [7] * (n % 3)}
        row |= {"tags": [{"name": "x"}] * n, "note": None, "words": ["w"] * n}
    write_table(root / table, rows)
    theirs = datasets.load_dataset(
        "imagefolder", data_dir=str(root), split="train", cache_dir=str(tmp_path / "hub")
    )
    theirs = theirs.cast_column("image", datasets.Image(decode=False)).flatten().to_dict()
    theirs["path"] = theirs.pop("image.path")
    del theirs["image.bytes"]
    ours = pickle.loads(pickle.dumps(fl.read_images(root, metadata=table)))
    assert set(ours.schema) == {"image", *theirs, *["tags.name"] * ("tags" in theirs)}
    for name, values in theirs.items():
        assert values_of(ours, name) == plain(values), name
    for image, n in rows_of(fl.Loader(ours, 2, shuffle=True), "image", "n"):
        assert image == (root / theirs["path"][n]).read_bytes()


@pytest.mark.parametrize("table", ["metadata.csv", "metadata.jsonl"])
@pytest.mark.parametrize("ages", [[30, None, 5], [None, 30, 5]])
def test_a_missing_integer_is_a_null(table, ages, tmp_path):
    write_images(tmp_path, "0.png", "1.png", "2.png")
    rows = [{"file_name": f"{n}.png", "age": age} for n, age in enumerate(ages)]
    write_table(tmp_path / table, rows)
    dataset = pickle.loads(pickle.dumps(fl.read_images(tmp_path, metadata=table)))
    assert [dataset[row]["age"] for row in range(3)] == ages
    assert dataset.column("age").tolist() == ages
    with pytest.raises(fl.DataError, match=r"age.*null"):
        list(fl.Loader(dataset, 3))
    known = dataset.filter(lambda row: row["age"] is not None)
    assert rows_of(fl.Loader(known, 2), "age") == [(30,), (5,)]


def test_folders_give_labels_unless_the_metadata_does(tmp_path, monkeypatch):
    write_images(tmp_path / "train", "cat/0.png", "dog/0.png")
    rows = [{"file_name": "dog/0.png"}, {"file_name": "cat/0.png"}]
    write_table(tmp_path / "order.csv", rows)
    write_table(tmp_path / "train/labels.csv", [row | {"label": 9} for row in rows])
    monkeypatch.chdir(tmp_path)
    ordered = fl.read_images("train", metadata="order.csv")
    assert [ordered.classes[label] for label in ordered.column("label")] == ["dog", "cat"]
    labelled = fl.read_images("train", metadata=tmp_path / "train/labels.csv")
    assert values_of(labelled, "label") == [9, 9]
    assert not labelled.classes


def test_what_does_not_match_is_reported(tmp_path):
    write_images(tmp_path, "0.png", "1.png", "2.png")
    table = tmp_path / "metadata.jsonl"
    rows = [{"file_name": f"{n}.png", "n": n} for n in (1, 0, 3)]
    write_table(table, rows)
    with pytest.raises(FileNotFoundError, match=r"line 3: .*3\.png: there is no such file"):
        fl.read_images(tmp_path, metadata=table)
    write_table(table, rows[:2])
    with pytest.warns(fl.FeedlineWarning, match=r"1 images, such as .*2\.png, were left out"):
        assert values_of(fl.read_images(tmp_path, metadata=table), "n") == [1, 0]
    with pytest.warns(fl.FeedlineWarning, match=r"1 rows were left out.*1\.png"):
        assert values_of(fl.read_images(tmp_path / "0.*", metadata=table), "n") == [0]
    for wrong, cause in (
        ([{"name": "0.png"}], "file_name"),
        ([rows[0], {"n": 1}], "line 2: it has no"),
    ):
        write_table(table, wrong)
        with pytest.raises(ValueError, match=cause):
            fl.read_images(tmp_path, metadata=table)
    with pytest.raises(FileNotFoundError, match=r'"meta\.csv" is not in'):
        fl.read_images(tmp_path, metadata="meta.csv")
