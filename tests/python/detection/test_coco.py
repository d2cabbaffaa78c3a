"""read_coco beside pycocotools, and on files as labelling tools and converters write them."""

import copy
import gzip
import json
import pickle
import shutil

import numpy as np
import pytest

import feedline as fl
from support.coco_files import (
    EVERYTHING,
    assert_rows,
    expected_rows,
    random_document,
    read,
    write_images,
)
from support.emulators.server import Server, files_in
from support.paths import SAMPLES


@pytest.fixture
def document(tmp_path):
    """Its images are in tmp_path."""
    write_images(tmp_path, made := random_document())
    return made


@pytest.fixture
def expected(tmp_path, document):
    (tmp_path / "reference.json").write_text(json.dumps(document))
    return list(expected_rows(tmp_path / "reference.json", **EVERYTHING))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("instances", {}),
        ("instances", {"masks": True, "crowds": True}),
        ("person_keypoints", {"keypoints": True, "crowds": True}),
    ],
)
def test_real_files_give_what_pycocotools_does(real_data, name, options):
    images = real_data / "coco/train2017"
    annotations = real_data / f"coco/annotations/{name}_train2017.json"
    dataset = fl.read_coco(images, annotations, **options)
    assert_rows(dataset, expected_rows(annotations, **options))
    listed = json.loads(annotations.read_text())
    assert all(dataset.classes[kind["id"]] == kind["name"] for kind in listed["categories"])
    first = images / listed["images"][0]["file_name"]
    assert (dataset[0]["path"], dataset[0]["image"]) == (str(first), first.read_bytes())


@pytest.mark.parametrize("crowds", [False, True])
def test_random_objects_give_what_pycocotools_does(tmp_path, crowds):
    write_images(tmp_path, document := random_document(int(crowds), images=9, objects=700))
    options = EVERYTHING | {"crowds": crowds}
    dataset = read(tmp_path, document, **options)
    assert_rows(dataset, expected_rows(tmp_path / "annotations.json", **options))
    assert list(dataset.classes) == ["N/A", "écureuil", "N/A", "N/A", "cat"]
    names = ["image", "image_id", "path", "boxes", "labels", "keypoints", "masks"]
    assert list(dataset[8]) == names + ["iscrowd"] * crowds
    assert dataset[8]["keypoints"].shape == (0, 2, 3)


def test_a_vertex_far_outside_the_image_costs_nothing(tmp_path, document):
    document["annotations"][0]["segmentation"] = [[-1e30, -1e30, 1e30, -1e30, 1e30, 5, -1e30, 5]]
    mask = read(tmp_path, document, masks=True)[0]["masks"][0]
    assert mask[:5].all()
    assert not mask[5:].any()


def each_value(value, change, key=None):
    if isinstance(value, dict):
        return {name: each_value(inner, change, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [each_value(inner, change, key) for inner in value]
    return value if isinstance(value, str) else change(key, value)


def with_objects(document, change):
    return document | {"annotations": [change(item) for item in document["annotations"]]}


def with_names(document, change):
    images = [image | {"file_name": change(image["file_name"])} for image in document["images"]]
    return document | {"images": images}


def without_outer_list(item):
    parts = item["segmentation"]
    return (
        item | {"segmentation": parts[0]} if isinstance(parts, list) and len(parts) == 1 else item
    )


def as_lvis(document):
    images = [
        {"id": image["id"], "coco_url": f"http://example.org/train2017/{image['file_name']}"}
        for image in document["images"]
    ]
    return document | {"images": images}


SPELLINGS = {
    "sorted keys": lambda file: json.dumps(file, sort_keys=True).encode(),
    "categories first": lambda file: dict(reversed(file.items())),
    "from Windows": lambda file: (
        json.dumps(file, indent="\t", ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig")
    ),
    "gzip": lambda file: gzip.compress(json.dumps(file).encode()),
    "floats": lambda file: each_value(file, lambda key, number: float(number)),
    "strings": lambda file: each_value(file, lambda key, number: str(number)),
    "mixed ids": lambda file: each_value(file, lambda key, n: str(n) if key == "image_id" else n),
    "booleans": lambda file: each_value(file, lambda key, n: bool(n) if key == "iscrowd" else n),
    "no iscrowd": lambda file: with_objects(
        file, lambda item: {key: item[key] for key in item if key != "iscrowd" or item[key]}
    ),
    "unknown sizes": lambda file: each_value(file, lambda key, n: None if key == "width" else n),
    "no outer list": lambda file: with_objects(file, without_outer_list),
    "other fields": lambda file: (
        {"info": {"year": ""}, "licenses": [], "type": "instances", "version": 1}
        | with_objects(file, lambda item: item | {"area": np.nan, "extra": {"bbox": ['"]}\\']}})
    ),
    "repeated entries": lambda file: (
        file | {"images": file["images"] * 2, "categories": file["categories"] * 2}
    ),
    "padded names": lambda file: (
        file | {"categories": [kind | {"name": kind["name"] + "\0"} for kind in file["categories"]]}
    ),
    "a long entry": lambda file: {"info": {"notes": ["{" * 99] * 6000}} | file,
    "another machine": lambda file: with_names(file, "C:\\Users\\me\\images\\{}".format),
    "Label Studio": lambda file: with_names(file, "../../media/upload/1/{}".format),
    "dots": lambda file: with_names(file, "./{}".format),
    "LVIS": as_lvis,
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_other_spellings_give_the_same_rows(tmp_path, document, expected, spell):
    dataset = read(tmp_path, spell(document), **EVERYTHING)
    assert_rows(dataset, expected)
    assert dataset.classes[1] == "écureuil"
    assert dataset[0]["path"] == str(tmp_path / document["images"][0]["file_name"])


def test_names_keep_the_folders_that_exist(tmp_path):
    document = random_document()
    for number, image in enumerate(document["images"]):
        image["file_name"] = f"{['train2017', 'val2017/more'][number % 2]}/{number // 2}.png"
    write_images(tmp_path, document)
    paths = [str(tmp_path / image["file_name"]) for image in document["images"]]
    for prefix in "", f"{tmp_path}/", "http://example.org/":
        dataset = read(tmp_path, with_names(document, (prefix + "{}").format))
        assert [row["path"] for row in dataset] == paths


@pytest.mark.parametrize("annotations", [{}, {"annotations": []}, {"annotations": None}])
def test_a_test_set_has_images_and_no_objects(tmp_path, document, annotations):
    del document["annotations"]
    rows = list(read(tmp_path, document | annotations, **EVERYTHING))
    sizes = [(0, image["height"], image["width"]) for image in document["images"]]
    assert [row["masks"].shape for row in rows] == sizes
    assert {(row["boxes"].shape, row["labels"].shape) for row in rows} == {((0, 4), (0,))}


@pytest.mark.parametrize("spell", ["IMG_{}".format, "{:04}".format, lambda id: 2**100 + id])
def test_ids_that_int64_cannot_spell_are_text(tmp_path, document, expected, spell):
    for image in document["images"]:
        image["id"] = spell(image["id"])
    document = with_objects(document, lambda item: item | {"image_id": spell(item["image_id"])})
    texts = [row | {"image_id": str(spell(row["image_id"]))} for row in expected]
    assert_rows(read(tmp_path, document, **EVERYTHING), texts)


def with_category_ids(document, ids):
    categories = [kind | {"id": ids[kind["id"]]} for kind in document["categories"]]
    changed = with_objects(document, lambda item: item | {"category_id": ids[item["category_id"]]})
    return changed | {"categories": categories}


def test_categories_whose_ids_cannot_index_a_list(tmp_path, document):
    labels = read(tmp_path, document)[0]["labels"].tolist()
    named = read(tmp_path, with_category_ids(document, {4: "/m/01", 1: "/m/02"}))
    assert list(named.classes) == ["cat", "écureuil"]
    assert named[0]["labels"].tolist() == [int(label == 1) for label in labels]
    with pytest.warns(fl.FeedlineWarning, match="too large to index a list"):
        sparse = read(tmp_path, with_category_ids(document, {4: 4 * 10**12, 1: 10**12}))
    assert sparse[0]["labels"].tolist() == [label * 10**12 for label in labels]
    unlisted = read(tmp_path, document | {"categories": []})
    assert unlisted[0]["labels"].tolist() == labels
    assert not sparse.classes
    assert not unlisted.classes


def test_objects_may_lack_keypoints_and_segmentations(tmp_path, document, expected):
    first, second = document["annotations"][0], document["annotations"][3]
    first["segmentation"] = []
    del first["keypoints"]
    document["categories"][1]["keypoints"], second["keypoints"] = ["nose"], [3, 4, 2]
    for item in document["annotations"][1::2]:
        item["keypoints"] = item["keypoints"][:3]
    with pytest.warns(fl.FeedlineWarning, match=r"empty masks \(1 in all\).*annotations\[0\]"):
        row = read(tmp_path, document, **EVERYTHING)[0]
    assert row["keypoints"][:2].tolist() == [[[0, 0, 0], [0, 0, 0]], [[3, 4, 2], [0, 0, 0]]]
    assert not row["masks"][0].any()
    assert np.array_equal(row["masks"][1:], expected[0]["masks"][1:])


def test_asking_for_what_the_file_lacks_warns(tmp_path, document):
    kept = "image_id", "category_id", "bbox"
    plain = with_objects(document, lambda item: {key: item[key] for key in kept})
    plain["categories"] = [{"id": 1}, {"id": 4}]
    with pytest.warns(fl.FeedlineWarning, match="it has no keypoints"):
        assert read(tmp_path, plain, keypoints=True)[0]["keypoints"].shape == (4, 0, 3)
    with pytest.warns(fl.FeedlineWarning, match="it has no segmentations"):
        assert not read(tmp_path, plain, masks=True)[0]["masks"].any()


# ---- Other places and other processes


class Website(Server):
    def __init__(self, folder):
        self.files = files_in(folder)
        super().__init__()

    def serve(self, request):
        body = self.files.get(request.route[1:]) if request.query == {"key": "k"} else None
        request.answer(404) if body is None else request.answer_range(body, {"ETag": '"1"'})


def test_remote_files(tmp_path, monkeypatch):
    document = with_names(random_document(), "a b/100%25 é?#{}".format)
    write_images(tmp_path, document)
    local = read(tmp_path, document, **EVERYTHING)
    expected = list(expected_rows(tmp_path / "annotations.json", **EVERYTHING))
    state = fl.Loader(local, 2).state_dict()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Website(tmp_path) as site:
        for images, annotations in [
            (f"{site.url}/?key=k", f"{site.url}/annotations.json?key=k"),
            (f"local://{tmp_path}", f"local://{tmp_path}/annotations.json"),
        ]:
            remote = pickle.loads(pickle.dumps(fl.read_coco(images, annotations, **EVERYTHING)))
            assert_rows(remote, expected)
            assert remote[1]["image"] == local[1]["image"]
    fl.Loader(remote, 2).load_state_dict(state)


def test_a_large_file_is_parsed_once(tmp_path, document, expected, cache):
    large = document | {"info": {"notes": "x" * 2**20}}
    saved = pickle.dumps(read(tmp_path, large, **EVERYTHING))
    assert len(saved) < 2000
    # The boxes alone have an index of their own.
    assert "masks" not in fl.read_coco(tmp_path, tmp_path / "annotations.json")[0]
    (tmp_path / "annotations.json").unlink()
    assert_rows(pickle.loads(saved), expected)
    shutil.rmtree(cache)
    with pytest.raises(FileNotFoundError, match=r"annotations\.json"):
        pickle.loads(saved)[0]


def test_a_changed_file_is_noticed(tmp_path, document):
    before = read(tmp_path, document)
    saved, state = pickle.dumps(before), fl.Loader(before, 2).state_dict()
    changed = copy.deepcopy(document)
    changed["annotations"][0]["category_id"] = 1
    after = read(tmp_path, changed)
    assert (before[0]["labels"][0], after[0]["labels"][0]) == (4, 1)
    with pytest.raises(fl.StorageError, match=r"annotations\.json: it has changed"):
        pickle.loads(saved)[0]
    with pytest.raises(fl.FeedlineError, match="state"):
        fl.Loader(after, 2).load_state_dict(state)


def test_a_state_resumes_on_a_copy_of_the_files(tmp_path):
    def ids(batches):
        return [id for batch in batches for id in batch["image_id"].tolist()]

    def loader(folder):
        dataset = fl.read_coco(folder / "images", folder / "coco.json", **EVERYTHING)
        return fl.Loader(dataset, 1, shuffle=True, seed=3)

    shutil.copytree(SAMPLES / "images", tmp_path / "images")
    shutil.copy(SAMPLES / "coco.json", tmp_path)
    first, second = loader(SAMPLES), loader(tmp_path)
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    rest = ids(batches)
    assert len(rest) == 2
    assert ids(second) == rest
