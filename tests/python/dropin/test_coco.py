"""CocoDetection in each of the ways that torchvision offers."""

import json
import pickle

import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import datasets, transforms, tv_tensors
from torchvision.transforms import v2

from dropin.comparing import (
    EXACT,
    IGNORES_WORKER_COUNT,
    ROWS,
    assert_same,
    compare,
    on_both,
    place_of,
)
from feedline.torch import DataLoader
from feedline.torch._order import Task
from feedline.torch._plan import choose
from feedline.torch._samples import Fetcher

pytest.importorskip("pycocotools")

pytestmark = [IGNORES_WORKER_COUNT, pytest.mark.filterwarnings("ignore:::pycocotools.mask")]

WITHOUT_OBJECTS, WITH_WHOLE_NUMBERS = 4, 6  # These are rows.
ANNOTATED = [row for row in range(ROWS) if row != WITHOUT_OBJECTS]
TO_FLOATS = v2.ToDtype(torch.float32, scale=True)


def objects_of(row):
    if row == WITHOUT_OBJECTS:
        return []
    # A central crop loses the first box, and cuts the second.
    boxes = [[0, 0, 2.5, 2], [3.25, 2, 11, 9.5], [8.5, 9, row / 8 + 2, 3]][: 2 + row % 2]
    return [[int(side) for side in box] for box in boxes] if row == WITH_WHOLE_NUMBERS else boxes


@pytest.fixture(scope="module")
def make_coco(pictures, tmp_path_factory):
    images, objects = [], []
    for row, file in enumerate(sorted(pictures.glob("*/*"))):
        images.append({"id": 3 * row + 7, "file_name": str(file.relative_to(pictures))})
        for box in objects_of(row):
            common = {"iscrowd": 0, "area": 1.5, "segmentation": [[1, 1, 9, 1, 9, 9]]}
            ids = {"id": len(objects), "image_id": 3 * row + 7, "category_id": len(objects) + 1}
            objects.append(common | ids | {"bbox": box})
    path = tmp_path_factory.mktemp("coco") / "coco.json"
    path.write_text(json.dumps({"images": images[::-1], "annotations": objects, "categories": []}))
    return lambda **options: datasets.CocoDetection(pictures, path, **options)


@pytest.fixture
def wrap(make_coco):
    def wrapped(steps, keys=None):
        coco = make_coco(transforms=v2.Compose(steps))
        return datasets.wrap_dataset_for_transforms_v2(coco, keys)

    return wrapped


def unzip(samples):
    return tuple(zip(*samples, strict=True))


def check(dataset, **options):
    return compare(dataset, 18, collate_fn=unzip, **options)


def test_separate_transforms(make_coco):
    assert place_of("ToTensor", check(make_coco(transform=transforms.ToTensor()))) == "C"
    coco = make_coco(transform=transforms.Compose(EXACT), target_transform=len)
    assert place_of("Reading and decoding", check(coco, shuffle=True)) == "C"
    assert "no transform" in check(make_coco())


def test_joint_transforms_without_the_wrapper(make_coco):
    def first_only(image, target):
        del target[1:]
        for each in target:
            each["bbox"][0] += 1  # This must not reach the dataset.
        return image, target

    coco = make_coco(transforms=v2.Compose([v2.CenterCrop(12), v2.ToImage(), first_only]))
    assert place_of("ToImage", check(coco)) == "C"
    assert "Pillow's own image" in check(make_coco(transforms=lambda *pair: pair[::-1]))


def count_objects(image, target):
    return image, target | {"count": len(target["boxes"])}


@pytest.mark.parametrize(
    ("steps", "in_c"),
    [
        ([v2.ToImage(), v2.RandomHorizontalFlip(1), TO_FLOATS, v2.ToPureTensor()], 3),
        ([v2.CenterCrop(12), v2.SanitizeBoundingBoxes(), v2.ToImage(), TO_FLOATS], 4),
        ([v2.CenterCrop(2), v2.SanitizeBoundingBoxes(3), v2.PILToTensor()], 3),
        ([v2.Pad([1, 2, 3, 4]), v2.RandomApply([v2.RandomVerticalFlip(1)], 1)], 2),
        ([v2.ToImage(), v2.ConvertBoundingBoxFormat("CXCYWH"), v2.CenterCrop(12)], 1),
        ([v2.ToImage(), v2.ToDtype({tv_tensors.BoundingBoxes: torch.float64, "others": None})], 1),
        ([v2.CenterCrop(12), count_objects, v2.SanitizeBoundingBoxes()], 1),
        ([v2.CenterCrop(12), v2.SanitizeBoundingBoxes(labels_getter=None)], 1),
    ],
)
def test_the_wrapper_gives_torchs_images_and_targets(steps, in_c, wrap):
    explanation = check(data.Subset(wrap(steps), ANNOTATED), shuffle=True)
    assert [line.endswith("  C") for line in explanation.splitlines()[3:]] == [
        number < in_c for number in range(len(steps))
    ]


def test_resized_boxes_are_torchs(wrap):
    dataset = wrap([v2.Resize((33, 21)), v2.ToImage(), TO_FLOATS])
    check(dataset + dataset, tolerance=2.5 / 255)
    on_both(lambda kind: next(iter(kind(dataset, ROWS, collate_fn=unzip)))[1], tolerance=1e-4)


def test_target_keys(wrap):
    steps = [v2.CenterCrop(12), v2.SanitizeBoundingBoxes(), v2.ToImage()]
    for keys, words in (
        (["boxes", "labels", "bbox", "iscrowd"], "with help from C"),
        (["boxes", "labels", "masks"], "resizes its masks"),
        ("all", "resizes its masks"),
    ):
        assert words in check(wrap(steps, keys), sampler=ANNOTATED)
    assert "with help from C" in check(wrap(steps[:1], ["boxes"]), num_workers=1)
    assert "no boxes" in check(wrap(steps[:1], ["labels"]))


def test_only_unusual_rows_are_left_to_the_dataset(wrap, monkeypatch):
    opened, open_image = [], Image.open
    monkeypatch.setattr(Image, "open", lambda path: opened.append(path) or open_image(path))
    list(DataLoader(wrap([v2.CenterCrop(12)]), 5, collate_fn=unzip))
    assert [int(path[-6:-4]) for path in opened] == [WITHOUT_OBJECTS, WITH_WHOLE_NUMBERS]


def test_annotations_may_be_edited_between_epochs(wrap):
    def train(kind):
        dataset = wrap([v2.RandomHorizontalFlip(1)])
        loader = kind(dataset, ROWS, collate_fn=unzip)
        seen = list(loader)
        dataset.coco.anns[0]["bbox"][0] = 1.5
        dataset.coco.anns[3]["category_id"] = 99
        dataset.coco.imgToAnns[dataset.ids[3]].pop(0)
        return seen + list(loader)

    on_both(train)


def test_boxes_of_whole_numbers_are_explained(wrap):
    dataset = wrap([v2.Resize((33, 21))])
    for each in dataset.coco.anns.values():
        each["bbox"] = [int(side) for side in each["bbox"]]
    assert "no boxes of floats" in check(dataset)


def test_random_crops_keep_each_box_on_its_object_and_with_its_label(wrap, tmp_path):
    steps = [v2.RandomZoomOut(), v2.RandomIoUCrop(), v2.RandomHorizontalFlip(), v2.ToImage()]
    dataset = wrap([*steps, v2.SanitizeBoundingBoxes()])
    scene = Image.new("L", (48, 32))
    for number, each in enumerate(dataset.coco.imgToAnns[dataset.ids[1]]):
        left, top = 16 * number + 2, 6 * number + 2
        each["bbox"] = [left, top, 12.0, 14.0]
        scene.paste(each["category_id"], (left, top, left + 12, top + 14))
    scene.save(tmp_path / "scene.png")
    dataset.coco.imgs[dataset.ids[1]]["file_name"] = str(tmp_path / "scene.png")
    ((images, targets),) = DataLoader(dataset, 60, sampler=[1] * 60, collate_fn=unzip)
    assert {len(target["labels"]) for target in targets} >= {1, 2, 3}
    for image, target in zip(images, targets, strict=True):
        assert target["boxes"].canvas_size == image.shape[1:]
        for box, label in zip(target["boxes"].tolist(), target["labels"], strict=True):
            rows, columns = (image[0] == label).nonzero().T.tolist()
            assert box == [min(columns), min(rows), max(columns) + 1, max(rows) + 1]


def test_a_spawned_worker_can_be_sent_the_wrapper(wrap):
    loader = DataLoader(wrap([v2.CenterCrop(12), v2.ToImage()]), 8, collate_fn=unzip)
    fetcher = pickle.loads(pickle.dumps(Fetcher(loader, choose(loader, None, None))))
    expected = unzip([loader.dataset[row] for row in range(8)])
    assert_same(fetcher[Task(0, range(8), 0)], (0, expected))
