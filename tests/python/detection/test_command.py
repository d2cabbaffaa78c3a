"""The command's check, preview and inspect, on COCO and YOLO."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import _native
from support.yolo_files import write_yolo

GREY = 90
PROGRAM = Path(_native.__file__).parent / "bin/feedline"  # The launcher would take longer than it.


def run(*words, status=0):
    result = subprocess.run([PROGRAM, *words], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result.stdout or result.stderr


def write_coco(root, objects):
    """Each image is 40 by 30. `objects` has a list of partial annotations for each."""
    images = write_yolo(root, dict.fromkeys(objects))
    annotations = [
        {"image_id": row, "category_id": 1, "iscrowd": 0} | each
        for row, some in enumerate(objects.values())
        for each in some
    ]
    document = {
        "images": [
            {"id": row, "file_name": f"{name}.png", "width": 40, "height": 30}
            for row, name in enumerate(objects)
        ],
        "annotations": [each | {"id": 100 + n} for n, each in enumerate(annotations)],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
    }
    (root / "objects.json").write_text(json.dumps(document))
    return images, "--annotations", root / "objects.json"


def faulty_yolo(root):
    labels = {
        "a": "0 0.5 0.5 1.005 1",
        "b": "0 0.5 0.5 0.5 0.5\n0 0.5 0.5 0.5",
        "c": "0 0.5 0.5 0.5 0.5\n0 1 0.5 0.5 0.2",
        "d": None,
    }
    return (write_yolo(root, labels), "--format", "yolo"), "labels/b.txt: line 2: it has 4 numbers"


def faulty_coco(root):
    objects = {
        "a": [{"bbox": [0, 0, 40.01, 30]}],
        "b": [{"bbox": [1, 1, 2, 2]}, {"bbox": [1, 1, 2], "iscrowd": 1}],
        "c": [{"bbox": [1, 1, 2, 2]}, {"bbox": [30, 12, 20, 6]}],
        "d": [],
    }
    return write_coco(root, objects), "objects.json: annotations[2]"


@pytest.mark.parametrize("write", [faulty_yolo, faulty_coco])
def test_check_lists_malformed_annotations_and_boxes_outside(write, tmp_path):
    words, cause = write(tmp_path)
    found = json.loads(run("check", *words, "--json", status=1))
    (bad,) = found["bad_rows"]
    assert (bad["row"], bad["path"]) == (1, f"{tmp_path}/images/b.png")
    assert cause in bad["error"]
    path = f"{tmp_path}/images/c.png"
    assert found["boxes_outside"] == [
        {"row": 2, "path": path, "index": 1, "box": [30, 12, 50, 18], "width": 40, "height": 30}
    ]
    assert run("check", *words, status=1).splitlines()[1:] == [
        f"{path} (row 2): box 1, from (30.0, 12.0) to (50.0, 18.0), "
        "reaches outside the 40x30 image",
        "4 rows checked, 1 bad, 1 box outside its image",
    ]


def test_check_passes_sound_annotations(tmp_path):
    images = write_yolo(tmp_path, {"a": "0 0.5 0.5 1 1", "b": "0 0 0 1 0 1 1"}, folder="drawn")
    summary = "2 rows checked, 0 bad, 0 boxes outside their image\n"
    assert run("check", images, "--annotations", tmp_path / "drawn") == summary
    assert "has no annotations" in run("check", images, "--format=csv", "--keypoints=3", status=2)


def test_check_finds_boxes_outside_an_image_of_floats(tmp_path):
    Image.new("F", (40, 30)).save(tmp_path / "a.tif")
    (tmp_path / "a.txt").write_text("0 0.5 0.5 1 1\n0 1 0.5 0.5 0.2")
    assert run("check", tmp_path, "--format=yolo", status=1).endswith("1 box outside its image\n")


def test_check_reads_polygons(tmp_path):
    words = write_coco(tmp_path, {"a": [{"bbox": [1, 1, 2, 2], "segmentation": [[1, 1, "x"]]}]})
    assert "annotations[0]" in run("check", *words, status=1)


def preview(root, *words):
    """Returns the first tile, and its objects. Letterbox doubles it, and puts it 10 rows down."""
    sheet = json.loads(run("preview", *words, "-o", root / "sheet.png", "--size=80", "--json"))
    return np.asarray(Image.open(root / "sheet.png"))[4:84, 4:84], sheet["images"][0]["objects"]


def expected_tile(colour, has_mask):
    """Shows an L whose box is from (10, 6) to (30, 24) in the image."""
    tile = np.full((80, 80, 3), 114)
    tile[10:70] = GREY
    if has_mask:
        tile[22:58, 20:40] = tile[40:58, 40:60] = (GREY + np.array(colour)) // 2
    tile[[22, 57], 20:60] = tile[22:58, [20, 59]] = colour
    return tile


ELL = np.array([[10, 6], [20, 6], [20, 15], [30, 15], [30, 24], [10, 24]])


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("kind", ["yolo", "coco"])
def test_preview_draws_boxes_and_masks(tmp_path, kind, has_mask):
    if kind == "yolo":
        numbers = (ELL / [40, 30]).ravel() if has_mask else [0.5, 0.5, 0.5, 0.6]
        words = write_yolo(tmp_path, {"a": "1 " + " ".join(map(str, numbers))}), "--format=yolo"
        (tmp_path / "classes.txt").write_text("other\ncat")
    else:
        polygon = {"segmentation": [ELL.ravel().tolist()]} if has_mask else {}
        words = write_coco(tmp_path, {"a": [{"bbox": [10, 6, 20, 18]} | polygon]})
    tile, (shown,) = preview(tmp_path, *words)
    assert (shown["label"], shown["class"], shown["box"]) == (1, "cat", [20, 22, 60, 58])
    np.testing.assert_array_equal(tile, expected_tile(shown["colour"], has_mask))


def test_preview_draws_labelled_keypoints_and_a_colour_for_each_class(tmp_path):
    lines = "0 0.5 0.5 1 1 0.25 0.5 2 0.75 0.5 0\n1 0.5 0.1 0.2 0.1 -9 9 2 0 0 0"
    tile, (first, second) = preview(tmp_path, write_yolo(tmp_path, {"a": lines}), "--keypoints=2")
    assert tile[40, 20].tolist() == first["colour"] != second["colour"]
    assert tile[40, 60].tolist() == [GREY] * 3


def test_boxes_follow_the_training_transform(tmp_path):
    images = write_yolo(tmp_path, {"a": "0 0.375 0.5 0.25 0.4"})
    scene = Image.new("RGB", (400, 300))
    scene.paste((255, 255, 255), (100, 90, 200, 210))
    scene.save(images / "a.png")
    for seed in range(3):
        options = "--format=yolo", "--transform=train", f"--seed={seed}"
        tile, (shown,) = preview(tmp_path, images, *options)
        painted = Image.fromarray(tile.max(axis=2) > 128)
        np.testing.assert_allclose(painted.getbbox(), shown["box"], atol=1)


def test_inspect_and_bench(tmp_path):
    words = write_coco(tmp_path, {"a": [{"bbox": [1, 1, 2, 2]}] * 3, "b": []})
    found = json.loads(run("inspect", *words, "--json"))
    assert (found["classes"][1:], found["class_objects"]) == (["cat", "dog"], [0, 3, 0])
    assert json.loads(run("bench", *words, "--seconds=0.01", "--size=8", "--json"))["rows"] > 0


def test_keypoints_are_counted_only_for_yolo(tmp_path):
    words = write_coco(tmp_path, {"a": []})
    assert "--keypoints is for YOLO" in run("check", *words, "--keypoints", "3", status=2)


def test_check_points_to_unchecked_labels_and_lists_empty_boxes(tmp_path):
    images = write_yolo(tmp_path, {"val/a": "0 0.5 0.5 0 0.2"}) / "val"
    unchecked = subprocess.run([PROGRAM, "check", images], capture_output=True, text=True)
    assert "pass --format yolo" in unchecked.stderr
    assert run("check", images, "--format", "yolo", status=1).splitlines() == [
        f"{images}/a.png (row 0): box 0, from (20.0, 12.0) to (20.0, 18.0), "
        "has no area in the 40x30 image",
        "1 rows checked, 0 bad, 0 boxes outside their image, 1 empty",
    ]
    found = json.loads(run("check", images, "--format=yolo", "--json", status=1))
    assert [box["index"] for box in found["boxes_empty"]] == [0]


def test_check_says_what_reads_npy_images(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((8, 9, 13), np.uint16))
    assert "give `feedline check` a pattern" in run("check", tmp_path, status=2)
    assert "1 rows checked, 0 bad" in run("check", tmp_path / "**/*.npy")
    assert fl.read_files(tmp_path).transform("bytes", fl.DecodeNpy())[0]["bytes"].shape == (
        8,
        9,
        13,
    )
