"""read_yolo: its label files, its layouts, and the loader's promises."""

import os
import pickle
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline as fl
from support.emulators.gcs import Gcs
from support.emulators.server import Server, files_in
from support.yolo_files import random_labels, reference, write_yolo

BOX = "0.5 0.5 0.5 0.2"  # From (10, 12) to (30, 18), in an image of 40 by 30.


def objects(dataset):
    return [(row["boxes"].tolist(), row["labels"].tolist()) for row in dataset]


def only_row(root, text, **options):
    return fl.read_yolo(write_yolo(root, {"a": text}), **options)[0]


def assert_matches_reference(dataset):
    for row in dataset:
        boxes, labels = reference(row["path"])
        assert (row["boxes"].dtype, row["labels"].dtype) == (np.float32, np.int64)
        np.testing.assert_allclose(row["boxes"], boxes, rtol=0, atol=1e-3)
        np.testing.assert_array_equal(row["labels"], labels)
        assert row["image"] == Path(row["path"]).read_bytes()


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_yolo(tmp_path_factory.mktemp("yolo"), random_labels(22))


# ---- Label files


def test_generated_files_and_backgrounds(images):
    dataset = fl.read_yolo(images)
    assert list(dataset[0]) == ["image", "path", "boxes", "labels"]
    assert [len(row["labels"]) for row in dataset] == [row % 4 for row in range(22)]
    assert_matches_reference(dataset)


@pytest.mark.parametrize("folder", ["yolo", "yolo/images", "yolo/images/val2017"])
def test_real_files(real_data, folder):
    dataset = fl.read_yolo(real_data / folder)
    assert len(dataset) == 14
    assert min(len(row["boxes"]) for row in dataset) > 0
    assert_matches_reference(dataset)


@pytest.mark.parametrize(
    "text",
    [
        f"1 {BOX}\n2 {BOX}",
        f"1 {BOX}\r\n2 {BOX}\r\n",
        f"1 {BOX}\r\r\n2 {BOX}\r",
        f"\ufeff1 {BOX}\n\ufeff2 {BOX}\n",
        f"\n  1   {BOX} \n \t\n2\t0.5\t.5\t+0.50\t0.2\t\n\n",
        f"1.0 5e-1 5.0E-01 0.5 2e-1\n2.000000000000000000e+00 {BOX}\n",
    ],
)
def test_spellings(tmp_path, text):
    row = only_row(tmp_path, text)
    assert (row["boxes"].tolist(), row["labels"].tolist()) == ([[10, 12, 30, 18]] * 2, [1, 2])


@pytest.mark.parametrize("text", ["", "\n", " \r\n", "\ufeff"])
def test_a_blank_file_is_a_background(tmp_path, text):
    assert only_row(tmp_path, text)["boxes"].shape == (0, 4)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0", "it has only a class"),
        ("0 0.5 0.5 0.5", "it has 4 numbers"),
        (f"0 {BOX} 0.93", "it has 6 numbers"),
        ("0 0.1 0.1 0.2 0.2 0.3 0.3 0.4", "it has 8 numbers"),
        (f"cat {BOX}", '"cat" is not a number'),
        ("0 0,5 0,5 0,5 0,2", '"0,5" is not a number; use a decimal point'),
        ("0 nan 0.5 0.5 0.2", '"nan" is not a number'),
        ("0 0.5 1e999 0.5 0.2", '"1e999" is not a number'),
        (f"-1 {BOX}", "the class is -1"),
        (f"0.5 {BOX}", "the class is 0.5"),
        (f"3 {BOX}", "the class is 3, but only the classes from 0 to 2"),
        ("0 20 15 20 6", "20 is not between 0 and 1"),
        ("0 0.1 0.1 0.5 -0.2 0.9 0.9", "-0.2 is not between 0 and 1"),
        ("0 0.5 0.5 0.5 -0.005", "the box has a negative height"),
    ],
)
def test_a_malformed_line_is_a_bad_row(tmp_path, line, cause):
    labels = {"a": f"0 {BOX}", "b": f"0 {BOX}\r\n\r\n{line}\r\n", "c": None}
    dataset = fl.read_yolo(write_yolo(tmp_path, labels), classes=["x", "y", "z"])
    with pytest.raises(fl.DataError) as caught:
        list(fl.Loader(dataset, 3))
    assert caught.value.row == 1
    assert f"b.png (row 1): {tmp_path}/labels/b.txt: line 3: {cause}" in str(caught.value)
    assert len(list(dataset.select("image", "path"))) == 3


def test_bad_rows_can_be_replaced(tmp_path):
    labels = {"a": f"0 {BOX}", "b": f"1 {BOX}".encode("utf-16"), "c": f"2 {BOX}"}
    dataset = fl.read_yolo(write_yolo(tmp_path, labels))
    with pytest.warns(fl.FeedlineWarning, match=r"b\.txt: it has zero bytes.*save it as UTF-8"):
        (batch,) = fl.Loader(dataset, 3, on_error="replace")
    assert {int(labels[0]) for labels in batch["labels"]} == {0, 2}


def test_a_label_file_that_has_changed_is_named(tmp_path):
    dataset = fl.read_yolo(write_yolo(tmp_path, {"a": f"0 {BOX}"}))
    (tmp_path / "labels/a.txt").write_text(f"10 {BOX}")
    with pytest.raises(fl.DataError, match=r"labels/a\.txt: the file has changed"):
        dataset[0]


def test_a_box_outside_its_image_is_kept_as_it_is(tmp_path):
    assert only_row(tmp_path, "0 1 0 0.5 0.2")["boxes"].tolist() == [[30, -3, 50, 3]]


def test_rounding_does_not_put_a_box_outside(tmp_path):
    ((left, _, _, bottom),) = only_row(tmp_path, "0 0.166666 0.833334 0.333333 0.333334")["boxes"]
    assert (left, bottom) == (0, 30)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_shares_are_of_the_upright_image(tmp_path, orientation):
    """The label is made as a labelling tool makes it, from the picture that Pillow shows."""
    stored, exif = Image.new("L", (64, 32)), Image.Exif()
    stored.paste(255, (8, 16, 24, 24))
    exif[0x0112] = orientation
    stored.save(tmp_path / "a.jpg", exif=exif, quality=100)
    shown = ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")).point(lambda x: x > 128)
    low, high = np.reshape(shown.getbbox(), (2, 2)) / shown.size
    np.savetxt(tmp_path / "a.txt", [[0, *(low + high) / 2, *(high - low)]])
    row = fl.read_yolo(tmp_path).transform("image", fl.DecodeImage("L"))[0]
    assert row["boxes"].tolist() == [list(Image.fromarray(row["image"][0] > 128).getbbox())]


# ---- Polygons and keypoints

TRIANGLE = "0.25 0.1 0.75 0.1 0.25 0.9"
ELL = "0 0 0.5 0 0.5 0.5 1 0.5 1 1 0 1"


def test_a_polygon_gives_its_bounding_box(tmp_path):
    row = only_row(tmp_path, f"0 {TRIANGLE}\n1 {BOX}\n2 {ELL}")
    assert row["boxes"].tolist() == [[10, 3, 30, 27], [10, 12, 30, 18], [0, 0, 40, 30]]


def test_masks(tmp_path):
    labels = {"a": f"0 {TRIANGLE}\n1 {ELL}", "b": None, "c": f"0 {ELL}\n1 {BOX}"}
    dataset = pickle.loads(pickle.dumps(fl.read_yolo(write_yolo(tmp_path, labels), masks=True)))
    y, x = np.mgrid[:30, :40] + 0.5
    triangle = (x > 10) & (y > 3) & ((x - 10) / 20 + (y - 3) / 24 < 1)
    masks = dataset[0]["masks"]
    assert np.sum(masks[0] != triangle) < 10
    np.testing.assert_array_equal(masks[1], (x < 20) | (y > 15))
    assert dataset[1]["masks"].shape == (0, 30, 40)
    flipped = dataset.transform("image", fl.RandomHorizontalFlip(1), boxes="boxes", mask="masks")
    np.testing.assert_array_equal(flipped[0]["masks"][1], masks[1, :, ::-1])
    with pytest.raises(fl.DataError, match=r"c\.txt: line 2: it has a box.*leave out masks=True"):
        dataset[2]
    assert len(dataset.drop("masks")[2]["boxes"]) == 2


@pytest.mark.parametrize(
    ("points", "shape", "expected"),
    [
        ("0.25 0.5 2 0 0 0", 2, [[10, 15, 2], [0, 0, 0]]),
        ("0.25 0.5 1.000000 1.5 0.1 2", (2, 3), [[10, 15, 1], [60, 3, 2]]),
        ("0.25 0.5 -1 -1", 2, [[10, 15, 1], [0, 0, 0]]),
        ("0.25 0.5 0.5 1", [2, 2], [[10, 15, 1], [20, 30, 1]]),
    ],
)
def test_keypoints(tmp_path, points, shape, expected):
    images = write_yolo(tmp_path, {"a": f"4 {BOX} {points}", "b": None})
    first, second = pickle.loads(pickle.dumps(fl.read_yolo(images, keypoints=shape)))
    assert (first["boxes"].tolist(), first["keypoints"].tolist()) == (
        [[10, 12, 30, 18]],
        [expected],
    )
    assert second["keypoints"].shape == (0, 2, 3)


def test_keypoints_that_were_not_asked_for(tmp_path):
    assert only_row(tmp_path, f"0 {BOX}" + " 0.1 0.9 2" * 17)["boxes"].tolist() == [
        [10, 12, 30, 18]
    ]
    with pytest.raises(fl.DataError, match="pass keypoints=4"):
        only_row(tmp_path, f"0 {BOX}" + " 0.1 0.9 2" * 4)
    assert fl.read_yolo(tmp_path, keypoints=4)[0]["keypoints"].shape == (1, 4, 3)
    with pytest.warns(fl.FeedlineWarning, match=r"29 numbers on every line.*pass keypoints="):
        only_row(tmp_path, (f"0 {BOX}" + " 0.1 0.9" * 12 + "\n") * 3)
    assert fl.read_yolo(tmp_path, keypoints=12)[0]["keypoints"].shape == (3, 12, 3)
    with pytest.raises(fl.DataError, match=r"29 numbers, but .* 17 keypoints take 56, or 39"):
        fl.read_yolo(tmp_path, keypoints=17)[0]
    with pytest.raises(fl.DataError, match=r"12 keypoints take 41$"):
        fl.read_yolo(tmp_path, keypoints=(12, 3))[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keypoints": True}, "the number of keypoints"),
        ({"keypoints": (17, 4)}, "2 or 3 numbers"),
        ({"keypoints": 17, "masks": True}, "cannot both"),
        ({"classes": {1: "a"}}, "0, 1, 2"),
    ],
)
def test_wrong_arguments(images, options, message):
    with pytest.raises(ValueError, match=message):
        fl.read_yolo(images, **options)


# ---- Layouts


def labels_of(*paths, **options):
    return [row["labels"].tolist() for row in fl.read_yolo(list(paths), **options)]


@pytest.mark.parametrize(
    ("images", "folder", "named"),
    [
        ("images/train", "labels/train", "."),
        ("train/images", "train/labels", "train"),
        ("images/pets/images", "images/pets/labels", "images/pets/images"),
        ("images_2", "images_2", "images_2"),
        ("images", "labels", "images/**/*.png"),
    ],
)
def test_where_labels_lie(tmp_path, images, folder, named):
    labels = {"a.rf.1": f"1 {BOX}", "b": None, "more/a": f"2 {BOX}"}
    write_yolo(tmp_path, labels, images=images, folder=folder)
    assert labels_of(tmp_path / named) == [[1], [], [2]]


def test_annotations_mirror_the_named_folder(tmp_path):
    photos = write_yolo(tmp_path, {"a": f"1 {BOX}", "b/c": f"2 {BOX}"}, images="jpg", folder="txt")
    with pytest.raises(FileNotFoundError, match=r"would be .*/jpg/a\.txt.*annotations="):
        fl.read_yolo(photos)
    assert labels_of(photos, annotations=tmp_path / "txt") == [[1], [2]]
    assert labels_of(photos / "*/*.png", annotations=tmp_path / "txt") == [[2]]
    assert labels_of(photos / "b/c.png", annotations=tmp_path / "txt/b") == [[2]]


def test_a_list_of_images(tmp_path):
    images = write_yolo(tmp_path, {"x/a": f"1 {BOX}", "y/b c": f"2 {BOX}", "x/d": f"3 {BOX}"})
    (tmp_path / "train.txt").write_text(f"./images/y/b c.png\r\n\r\n{images}/x/a.png\r\n")
    assert labels_of(tmp_path / "train.txt") == [[2], [1]]


def test_names_that_match_loosely(tmp_path):
    images = write_yolo(tmp_path, {"a": f"1 {BOX}"})
    shutil.copy(images / "a.png", images / "a.JPG")
    (tmp_path / "labels/a.txt").rename(tmp_path / "labels/a.TXT")
    (tmp_path / "labels/._a.txt").write_bytes(b"\0\5\x16\7")
    assert labels_of(images) == [[1], [1]]


def test_labels_that_are_missing_altogether(tmp_path):
    images = write_yolo(tmp_path, {"train/a": None})
    for named in images, images / "train", images / "train/a.png":
        with pytest.raises(FileNotFoundError, match="labels/train, does not exist"):
            fl.read_yolo(named)
    write_yolo(tmp_path, {"val/b": f"0 {BOX}"})
    (tmp_path / "labels/train").mkdir()
    (tmp_path / "labels/train/a.png.txt").write_text(f"0 {BOX}")
    with pytest.raises(FileNotFoundError, match=r"none of its images has a label file.*a\.txt"):
        fl.read_yolo([images / "val", images / "train"])
    with pytest.warns(fl.FeedlineWarning) as warned:
        assert labels_of(images) == [[], [0]]
    assert "images/train): their images count as backgrounds" in str(warned[0].message)
    assert "a.png.txt): no image has the same name" in str(warned[1].message)
    (tmp_path / "labels/train/a.png.txt").unlink()
    (tmp_path / "labels/train/a.txt").touch()
    assert labels_of(images / "train") == [[]]


@pytest.mark.parametrize("place", ["labels/train", "labels", "."])
def test_names_of_classes(tmp_path, place):
    images = write_yolo(tmp_path / "set", {"train/a": f"2 {BOX}"}) / "train"
    (tmp_path / "classes.txt").write_text("of another dataset")
    assert not fl.read_yolo(images).classes
    (tmp_path / "set" / place / "classes.txt").write_text("\ufeffcat\r\n\r\ntraffic light \r\n\r\n")
    assert list(pickle.loads(pickle.dumps(fl.read_yolo(images))).classes) == [
        "cat",
        "",
        "traffic light",
    ]
    assert list(fl.read_yolo(images, classes={2: "c", 0: "a", 1: "b"}).classes) == ["a", "b", "c"]


# ---- Loading


@pytest.mark.parametrize(
    "columns", [["labels"], ["path", "labels"], ["boxes"], ["image"], ["path"]]
)
def test_each_file_is_read_once_and_only_if_needed(images, columns):
    def size_of(folder):
        return sum(file.stat().st_size for file in folder.iterdir())

    whole = list(fl.read_yolo(images))
    loader = fl.Loader(fl.read_yolo(images).select(*columns), 22)
    (batch,) = loader
    for name in columns:
        assert all(map(np.array_equal, batch[name], (row[name] for row in whole)))
    expected = size_of(images) * (columns[0] in ("image", "boxes"))
    expected += size_of(images.parent / "labels") * (columns != ["path"])
    assert loader.stats().as_dict()["bytes_read"] == expected


def test_a_state_resumes_on_a_copy_but_not_on_other_labels(images, tmp_path):
    def names(loader):
        return [os.path.basename(path) for batch in loader for path in batch["path"]]

    loader = fl.Loader(fl.read_yolo(images), 4, shuffle=True, seed=1)
    seen = names([next(iter(loader))])
    state = loader.state_dict()
    copy = shutil.copytree(images.parent, tmp_path / "copy") / "images"
    for rank in range(2):
        sent = pickle.loads(pickle.dumps(fl.read_yolo(copy)))
        loader = fl.Loader(sent, 3, shuffle=True, seed=1, rank=rank, world_size=2)
        loader.load_state_dict(state)
        seen += names(loader)
    assert sorted(seen) == sorted(os.listdir(images))
    (copy.parent / "labels/000.txt").write_text(f"0 {BOX}")
    with pytest.raises(ValueError, match="data"):
        fl.Loader(fl.read_yolo(copy), 4, shuffle=True, seed=1).load_state_dict(state)


def test_kept_rows_notice_a_corrected_label(tmp_path):
    images, label = write_yolo(tmp_path, {"a": f"1 {BOX}"}), tmp_path / "labels/a.txt"
    assert fl.read_yolo(images).materialize(key="a")[0]["labels"] == [1]
    label.write_text(f"2 {BOX}")
    os.utime(label, (1, 1))
    assert fl.read_yolo(images).materialize(key="a")[0]["labels"] == [2]


def test_a_bucket(images, tmp_path, monkeypatch):
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    with Gcs(files_in(images.parent) | {"classes.txt": b"a\nb\nc"}) as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        dataset = fl.read_yolo("gs://data/images")
        assert objects(pickle.loads(pickle.dumps(dataset))) == objects(fl.read_yolo(images))
        assert list(dataset.classes) == ["a", "b", "c"]
        mixed = fl.read_yolo(images, annotations="gs://data/labels")
        assert objects(mixed) == objects(dataset)
        with pytest.raises(FileNotFoundError, match="gs://data/other"):
            fl.read_yolo("gs://data/images", annotations="gs://data/other")


def test_an_fsspec_filesystem(images):
    memory = fsspec.filesystem("memory")
    memory.put(str(images.parent), "/yolo", recursive=True)
    try:
        assert objects(fl.read_yolo("memory://yolo/images")) == objects(fl.read_yolo(images))
    finally:
        memory.rm("/yolo", recursive=True)


def test_a_web_server_that_cannot_list(images, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    files = files_in(images.parent)

    def serve(request):
        body = files.get(request.route.lstrip("/"))
        return request.answer(404) if body is None else request.answer_range(body)

    with Server() as server:
        server.behave = serve
        dataset = fl.read_yolo(server.url + "/images/{000..021}.png")
        assert objects(dataset) == objects(fl.read_yolo(images))


@pytest.mark.parametrize("layout", ["{kind}/{split}", "{split}2017/{kind}"])
def test_a_datasets_root_its_yaml_and_a_file_of_names_get_advice(layout, tmp_path):
    train, val = (
        write_yolo(
            tmp_path,
            {"a": "1 0.5 0.5 1 1"},
            images=layout.format(kind="images", split=split),
            folder=layout.format(kind="labels", split=split),
        )
        for split in ("train", "val")
    )
    with pytest.raises(ValueError, match="YAML is not read; pass the folder"):
        fl.read_yolo(tmp_path / "data.yaml")
    with pytest.warns(fl.FeedlineWarning, match="look like different splits"):
        fl.read_yolo(tmp_path)
    assert len(fl.read_yolo([train, val])) == 2
    (names := tmp_path / "names.txt").write_text("cat\ndog\n")
    with pytest.raises(TypeError, match=r"read_text\(\).splitlines\(\)"):
        fl.read_yolo(train, classes=str(names))
    assert list(fl.read_yolo(train, classes=names.read_text().splitlines()).classes) == [
        "cat",
        "dog",
    ]
