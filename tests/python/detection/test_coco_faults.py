"""Malformed entries are bad rows, and only a file that cannot be made sense of is refused."""

import json
import math

import pytest

import feedline as fl
from support.coco_files import EVERYTHING, random_document, read, write_images


@pytest.fixture
def document(tmp_path):
    write_images(tmp_path, made := random_document())
    return made


def bad_rows(dataset):
    found = {}
    for row in range(len(dataset)):
        try:
            dataset[row]
        except (fl.DataError, FileNotFoundError) as error:
            found[row] = str(error)
    return found


def runs(counts, size=(2, 3)):
    return {"segmentation": {"size": size, "counts": counts}}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bbox": None}, "it has no bbox"),
        ({"bbox": "1 2 3 4"}, 'it has a string in place of the list "bbox"'),
        ({"bbox": [1, 2, 3]}, "its bbox has 3 items, not 4"),
        ({"bbox": [1, [2], 3, 4]}, "its bbox has a list in place of a number"),
        ({"bbox": [1, 2, "3,5", 4]}, "its bbox has a string in place of a number"),
        ({"bbox": [1, 2, math.nan, 4]}, "its bbox has the number nan"),
        ({"bbox": [1, 2, 1e300, 4]}, "its bbox has the number 1e+300"),
        ({"bbox": [9, 2, -3, 4]}, "its bbox has a width of -3 and a height of 4"),
        ({"category_id": None}, "it has no category_id"),
        ({"category_id": 1.5}, "its category_id is neither a whole number nor a name"),
        ({"category_id": 2}, "its category_id, 2, is not among the categories"),
        ({"iscrowd": 2}, "its iscrowd is 2"),
        ({"keypoints": [1, 2, 2, 3]}, "its keypoints have 4 numbers, which do not make threes"),
        ({"keypoints": [1, 2, 2] * 3}, "it has 3 keypoints, but its category names 2"),
        ({"segmentation": "a.png"}, "its segmentation has a string in place of a polygon"),
        ({"segmentation": [[1] * 7]}, "its polygon has 7 numbers, which do not make pairs"),
        ({"segmentation": [[[1, 2]] * 4]}, "its polygon has a list in place of a number"),
        (runs([6], size=6), "its mask has no size of the form [height, width]"),
        (runs(None), "its mask has no list or string of counts"),
        (runs([7, -1]), "its mask has -1 in place of a number of pixels"),
        (runs("b'6'"), "its mask's counts are not a string that pycocotools wrote"),
        (runs("1o"), "its mask's counts are not a string that pycocotools wrote"),
    ],
)
def test_a_malformed_annotation_is_a_bad_row(tmp_path, document, change, cause):
    document["annotations"][7] |= change
    with pytest.warns(fl.FeedlineWarning, match=r"bad rows \(1 in all\), such as annotations\[7\]"):
        dataset = read(tmp_path, document, **EVERYTHING)
    ((row, message),) = bad_rows(dataset).items()
    image = tmp_path / document["images"][row]["file_name"]
    assert (
        f"{image} (row 1): {tmp_path}/annotations.json: annotations[7] (id 893): {cause}" in message
    )


def test_run_lengths_must_fill_their_image(tmp_path, document):
    image = document["images"][1]
    width, height = image["width"], image["height"]
    for change, cause in [
        (runs([6]), f"its mask is 3x2, but the image is {width}x{height}"),
        (runs([5], (height, width)), f"its mask's counts add up to 5 pixels, not {width * height}"),
        (runs([2**32 - 1] * 2, (height, width)), "its mask's counts add up to 8589934590 pixels"),
    ]:
        document["annotations"][7] |= change
        ((_, message),) = bad_rows(read(tmp_path, document, masks=True)).items()
        assert f"annotations.json: annotations[7] (id 893): {cause}" in message


def test_what_is_not_asked_for_is_not_checked(tmp_path, document):
    document["annotations"][7] |= {"segmentation": 5, "keypoints": 5}
    document["annotations"][8] |= {"iscrowd": 1, "bbox": None}
    assert bad_rows(read(tmp_path, document)) == {}


@pytest.mark.filterwarnings("ignore:.*(bad rows|belong to no image|took its place)")
@pytest.mark.parametrize(
    ("change", "rows", "cause"),
    [
        ({"file_name": None}, [2], "it has no file_name"),
        ({"id": None}, [2], "it has no id"),
        ({"width": "wide"}, [2], "its width has a string in place of a number"),
        ({"height": 20.5}, [2], "its height is 20.5"),
        ({}, [0, 2], ", and so has "),
    ],
)
def test_a_malformed_image_is_a_bad_row(tmp_path, document, change, rows, cause):
    document["images"][2] |= change or {"id": document["images"][0]["id"]}
    dataset = read(tmp_path, document)
    found = bad_rows(dataset)
    assert list(found) == rows
    assert all("annotations.json: images[2]: " in text and cause in text for text in found.values())
    (batch,) = fl.Loader(dataset, 4, on_error="replace", max_errors=2)
    assert not {dataset.select("path")[row]["path"] for row in rows} & set(batch["path"])


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"image_id": 999, "id": 5}, r" \(id 5\): its image_id, 999, is not among the images"),
        ({"bbox": [1, 2, 3, 4]}, ": it has no image_id"),
        (None, ": it is null, not an object"),
    ],
)
def test_annotations_of_no_image_are_left_out_aloud(tmp_path, document, entry, cause):
    document["annotations"] += [entry, entry]
    with pytest.warns(fl.FeedlineWarning, match=rf"\(2 in all\), such as annotations\[12\]{cause}"):
        dataset = read(tmp_path, document, crowds=True)
    assert sum(len(row["labels"]) for row in dataset) == 12


def test_missing_images(tmp_path):
    write_images(tmp_path / "images", document := random_document())
    with pytest.raises(FileNotFoundError, match=r"none of the images.*give the folder that holds"):
        read(tmp_path, document)
    # A name that leads out of the folder is not followed, although there is such a file.
    document["images"][1]["file_name"] = "../annotations.json"
    (tmp_path / "images" / document["images"][2]["file_name"]).unlink()
    with pytest.warns(fl.FeedlineWarning, match="2 of the 4 images.*are missing"):
        dataset = read(tmp_path / "images", document)
    found = bad_rows(dataset)
    assert list(found) == [1, 2]
    assert f"{document['images'][2]['file_name']} (row 2): the image's file is missing" in found[2]
    assert len(dataset.select("labels")[2]["labels"]) == 4


def test_two_names_never_come_to_mean_one_file(tmp_path):
    document = random_document()
    for number, image in enumerate(document["images"]):
        image["file_name"] = f"camera{number}/0.png"
    write_images(tmp_path, document)
    with pytest.raises(fl.DataError, match=r"would both be its file \"0\.png\"; give the folder"):
        read(tmp_path / "camera1", document)
    assert bad_rows(read(tmp_path, document)) == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "it is empty"),
        (b'[{"image_id": 1}]', "it is a JSON list, not an object"),
        ("{}".encode("utf-16"), "it is not a JSON object in UTF-8"),
        (b'{"shapes": []}', 'it lists no "images"'),
        (b'{"images": {"1": {}}}', "images: it is an object, not a list"),
        (b'{"images": [{}], "images": [{}]}', "two lists of this name"),
        (b'{"images": [{}, {"id": 1', r"images\[1\]: it has been cut short"),
        (b'{"images": [{} {}]}', "a comma or a closing bracket should come at byte 15"),
        (b'{"images": [{},]}', r"images\[1\]: it is not JSON: a value should come at byte 15"),
        (b'{"images": [{"id": 01}]}', r"images\[0\]: it is not JSON.*begins at byte 12"),
        (b'{"images": [{"file_name": "\xe9"}]}', "the text is not UTF-8"),
        (b"{'images': []}", "a key in double quotes should come at byte 1"),
        (b'{"images" []}', "a colon should come at byte 10"),
        (b'{"images": [{}]}\n{}', "the end of the file should come at byte 17"),
        (b'{"info": {"a": ' + b"[" * 99 + b"]" * 99 + b"}}", "FEEDLINE_MAX_NESTING"),
        (b'{"categories": [{"name": "a"}]}', r"categories\[0\]: it has no id"),
        (b'{"categories": [{"id": 1, "name": "a"}, {"id": 1, "name": "b"}]}', 'the id of "a"'),
    ],
)
def test_a_file_that_is_not_coco_is_refused(tmp_path, text, cause):
    with pytest.raises(fl.DataError, match=rf"annotations\.json: .*{cause}"):
        read(tmp_path, text)


def test_an_entry_over_the_limit_is_refused(tmp_path, document, monkeypatch):
    monkeypatch.setenv("FEEDLINE_MAX_ROW_BYTES", "100KiB")
    with pytest.raises(fl.DataError, match=r"info: its size is over the limit.*MAX_ROW_BYTES"):
        read(tmp_path, document | {"info": "x" * 10**6})


def test_wrong_arguments(tmp_path, document):
    for name in "a.json", "b.json":
        (tmp_path / name).write_text(json.dumps(document))
    with pytest.raises(ValueError, match="images must be a folder"):
        fl.read_coco(tmp_path / "a.json", tmp_path)
    with pytest.raises(ValueError, match=r"must name one file, such as .*a\.json"):
        fl.read_coco(tmp_path, tmp_path)
    with pytest.raises(ValueError, match="exif"):
        fl.read_coco(tmp_path, tmp_path / "a.json", exif="auto")
