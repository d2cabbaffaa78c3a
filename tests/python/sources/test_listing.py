import os
import shutil

import pytest
from torchvision.datasets import ImageFolder

import feedline as fl


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(os.fsencode(name))
    return root


def rows(dataset):
    return list(zip(dataset.column("path"), dataset.column("label"), strict=True))


def names(dataset):
    return [os.path.basename(path) for path in dataset.column("path")]


def test_classes_and_order_are_image_folders(tmp_path):
    root = touch(
        tmp_path / "train",
        *("a/2.JPG", "a/10.jpeg", "a/Z.Png", "a/b-c/1.webp", "a/b/c/1.bmp", "a/b/0.tif"),
        *("a-b/1.jpg", "a b/1.jpg", "B/1.jpg", "10/1.jpg", "9/1.jpg", "é/猫.jpg", "é/ü.JPEG"),
        *("a/notes.txt", "a/.dotted.jpg", "a/folder.jpg/1.jpg", "README.md"),
    )
    elsewhere = touch(tmp_path / "elsewhere", "x/1.jpg", "2.jpg")
    (root / "linked").symlink_to(elsewhere)
    (root / "a" / "link.jpg").symlink_to(elsewhere / "2.jpg")
    reference, dataset = ImageFolder(str(root)), fl.read_images(root)
    assert dataset.classes == reference.classes
    assert rows(dataset) == reference.samples
    assert list(dataset.schema) == ["image", "label", "path"]
    assert dataset[-1]["image"] == "é/猫.jpg".encode()


def test_real_classes_and_order_are_image_folders(real_data):
    assert rows(fl.read_images(real_data / "imagenet")) == [
        (os.path.join(os.getcwd(), path), label)
        for path, label in ImageFolder(str(real_data / "imagenet")).samples
    ]


def test_litter_is_passed_over(tmp_path):
    litter = [".DS_Store", "a/._1.jpg", "a/Thumbs.db", "a/.cache/1.jpg", ".git/1.jpg"]
    touch(tmp_path, "a/1.jpg", "b/2.jpg", "__MACOSX/a/._1.jpg", *litter)
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    dataset = fl.read_images(tmp_path)
    assert (dataset.classes, names(dataset)) == (["a", "b"], ["1.jpg", "2.jpg"])


def test_a_name_that_is_not_utf8_survives(tmp_path):
    name = os.fsdecode(b"caf\xe9/\xff.jpg")
    dataset = fl.read_images(touch(tmp_path, name))
    assert dataset[0]["path"] == str(tmp_path / name)
    assert fl.read_images(tmp_path, classes=dataset.classes).classes == [os.fsdecode(b"caf\xe9")]


def test_a_flat_folder_has_no_labels(tmp_path):
    dataset = fl.read_images(touch(tmp_path, "b.jpg", "a.png", "annotations/a.xml"))
    assert (list(dataset.schema), dataset.classes) == (["image", "path"], None)
    assert names(dataset) == ["a.png", "b.jpg"]


def test_given_classes_keep_their_labels(tmp_path):
    touch(tmp_path, "cat/1.jpg", "fox/1.jpg")
    assert list(fl.read_images(tmp_path, classes=["fox", "dog", "cat"]).column("label")) == [2, 0]
    with pytest.raises(ValueError, match='"fox" is not among the classes'):
        fl.read_images(tmp_path, classes=["cat", "dog"])
    with pytest.raises(ValueError, match="twice"):
        fl.read_images(tmp_path, classes=["cat", "fox", "cat"])


@pytest.mark.parametrize(
    ("extra", "words"),
    [("a/2.gif", "unusual extensions"), ("2.jpg", "beside the class"), ("c/x.txt", "are empty")],
)
def test_what_is_left_out_is_warned_about(tmp_path, extra, words):
    with pytest.warns(fl.FeedlineWarning, match=words):
        assert len(fl.read_images(touch(tmp_path, "a/1.jpg", extra))) == 1


def test_several_paths_files_and_patterns(tmp_path):
    touch(tmp_path, "x/b/1.jpg", "x/c/2.png", "y/a/3.jpg", "y/b/4.jfif", "y/b/5.jpg", "[z]/6.jpg")
    with pytest.warns(fl.FeedlineWarning):
        both = fl.read_images([tmp_path / "x", str(tmp_path / "y")])
    assert (both.classes, list(both.column("label"))) == (["a", "b", "c"], [1, 2, 0, 1])
    by_pattern = fl.read_images(f"{tmp_path}/y/*/*")
    assert (by_pattern.classes, names(by_pattern)) == (["a", "b"], ["3.jpg", "4.jfif", "5.jpg"])
    assert names(fl.read_images(f"{tmp_path}/**/[1-3].*")) == ["1.jpg", "2.png", "3.jpg"]
    assert names(fl.read_images(tmp_path / "[z]")) == ["6.jpg"]
    assert fl.read_images(tmp_path / "x/b/1.jpg").classes is None
    with pytest.raises(ValueError, match="no class folders"):
        fl.read_images([tmp_path / "x", tmp_path / "[z]"])


def test_labels_from_patterns_are_right_or_warned_about(tmp_path):
    touch(
        tmp_path, "flat/cat/1.jpg", "flat/dog/1.jpg", "deep/a/images/1.jpg", "deep/b/images/1.jpg"
    )
    (tmp_path / "flat/dog/2.jpg").symlink_to("nowhere")
    for pattern in ("flat/*", "flat/**/*.jpg"):
        assert list(fl.read_images(tmp_path / pattern, classes=["dog", "cat"]).column("label")) == [
            1,
            0,
            0,
        ]
    for pattern in ("deep/*", "deep/**/*.jpg"):
        with pytest.warns(fl.FeedlineWarning, match="every label is 0"):
            fl.read_images(tmp_path / pattern)
    with pytest.warns(fl.FeedlineWarning, match="no label column"):
        fl.read_images(tmp_path / "flat/cat", classes=["dog"])
    with pytest.raises(TypeError, match="order of their labels"):
        fl.read_images(tmp_path / "flat", classes={"cat": 1, "dog": 0})


def test_a_relative_path_outlasts_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(touch(tmp_path, "data/a/1.jpg"))
    dataset = fl.read_images("./data/")
    monkeypatch.chdir("/")
    assert dataset[0] == {"image": b"data/a/1.jpg", "label": 0, "path": f"{tmp_path}/data/a/1.jpg"}


def test_labels_are_read_without_the_files(tmp_path):
    dataset = fl.read_images(touch(tmp_path, "a/1.jpg", "b/1.jpg")).transform("image", fl.Resize(8))
    shutil.rmtree(tmp_path / "a")
    assert list(dataset.column("label")) == [0, 1]


@pytest.mark.parametrize(
    ("path", "kind", "words"),
    [
        ("missing", FileNotFoundError, "missing: cannot open it"),
        ("empty", FileNotFoundError, "no images"),
        ("*.png", FileNotFoundError, "matches no images"),
        ("://bucket/x", ValueError, "gs://"),
        ([], ValueError, "no path"),
    ],
)
def test_bad_paths_are_named(tmp_path, monkeypatch, path, kind, words):
    monkeypatch.chdir(touch(tmp_path, "empty/notes.txt"))
    with pytest.raises(kind, match=words) as caught:
        fl.read_images(path)
    assert isinstance(caught.value, fl.FeedlineError)


def test_a_class_folder_behind_a_broken_link_is_warned_of(folder, tmp_path):
    (tmp_path / "cats").symlink_to(folder / "class0")
    (tmp_path / "dogs").symlink_to(tmp_path / "unmounted")
    with pytest.warns(fl.FeedlineWarning, match='"dogs" leads nowhere'):
        assert fl.read_images(tmp_path).classes == ["cats"]
