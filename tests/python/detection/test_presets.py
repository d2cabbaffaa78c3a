"""The presets in the manual, against those of torchvision's and DETR's training scripts."""

import re

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision import tv_tensors
from torchvision.transforms import v2

import feedline as fl
from support import reference_steps
from support.paths import CHECKOUT

pytestmark = pytest.mark.usefixtures("one_torch_thread")

HEIGHT, WIDTH = 120, 160
BOXES = np.array([[4, 6, 40, 50], [60, 40, 110, 90], [130, 95, 156, 116], [50, 4, 120, 24]], "f4")
MASKS = np.zeros((len(BOXES), HEIGHT, WIDTH), np.uint8)
for mask, (left, top, right, bottom) in zip(MASKS, BOXES.astype(int), strict=True):
    mask[top:bottom, left:right] = 1
CLASSES = np.tensordot(np.arange(1, 5, dtype=np.uint8), MASKS, 1)[None]
IMAGE = (CLASSES * 50 + 20).repeat(3, axis=0)
ANNOTATIONS = {"boxes": "boxes", "labels": "labels", "mask": "masks"}


def in_manual(name):
    """Runs the lines of the manual's example that define `name`, which come before any data."""
    examples = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/recipes.md").read_text(), re.S)
    [code] = [code for code in examples if re.search(rf"^{name} = ", code, re.M)]
    names = {"fl": fl}
    exec(re.split(r"^\w+ = fl\.read_", code, flags=re.M)[0], names)
    return names[name]


def scenes(rows):
    row = {"image": IMAGE, "boxes": BOXES, "labels": np.arange(4), "masks": MASKS, "mask": CLASSES}
    return fl.from_arrays({name: value[None] for name, value in row.items()}).take([0] * rows)


def rows_of(dataset, *columns):
    return [[column[0] for column in batch] for batch in fl.Loader(dataset, 1, columns=columns)]


def boxes_for_torchvision():
    return tv_tensors.BoundingBoxes(BOXES.copy(), format="XYXY", canvas_size=(HEIGHT, WIDTH))


FLIP = v2.RandomHorizontalFlip()
MULTISCALE = v2.RandomShortestSize(list(range(480, 801, 32)), 1333)
DETR_CROP = v2.RandomShortestSize([400, 500, 600]), reference_steps.RandomSizeCrop(384, 600)
REFERENCES = {
    "hflip": [FLIP],
    "lsj": [v2.ScaleJitter((1024, 1024)), reference_steps.FixedSizeCrop(1024), FLIP],
    "multiscale": [MULTISCALE, FLIP],
    "ssd": [v2.RandomZoomOut(), v2.RandomIoUCrop(), FLIP],
    "ssdlite": [v2.RandomIoUCrop(), FLIP],
    "detr": [FLIP, v2.RandomChoice([MULTISCALE, v2.Compose([*DETR_CROP, MULTISCALE])])],
}


def steps_of(name):
    return in_manual("detr") if name == "detr" else in_manual("presets")[name]


def assert_same_distribution(mine, theirs):
    """Each row is one draw, and each column is a measure of it."""
    pair = [np.round(np.array(draws, float), 2) for draws in (mine, theirs)]
    assert stats.ks_2samp(*pair, method="asymp").pvalue.min() > 1e-3


def measure_boxes(boxes):
    boxes = np.asarray(boxes)
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2] >= 1).all(axis=1)]
    return len(boxes), *boxes.sum(axis=0), (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum()


@pytest.mark.parametrize("name", REFERENCES)
def test_boxes_are_distributed_as_in_the_reference(name):
    # torchvision's RandomIoUCrop is slow, and is the only step that insists on an image.
    rows, image = (80, [tv_tensors.Image(IMAGE[:1])]) if name.startswith("ssd") else (250, [])
    recipe = v2.Compose(REFERENCES[name])
    torch.manual_seed(0)
    theirs = [measure_boxes(recipe([*image, boxes_for_torchvision()])[-1]) for _ in range(rows)]
    dataset = scenes(500).transform("image", *steps_of(name), boxes="boxes")
    assert_same_distribution([measure_boxes(*row) for row in rows_of(dataset, "boxes")], theirs)


@pytest.mark.parametrize("name", REFERENCES)
def test_boxes_labels_and_masks_stay_on_their_objects(name):
    steps = *steps_of(name), fl.SanitizeBoundingBoxes()
    dataset = scenes(5).transform("image", *steps, **ANNOTATIONS)
    checked = 0
    for image, boxes, labels, masks in rows_of(dataset, "image", "boxes", "labels", "masks"):
        assert masks.shape == (len(boxes), *image.shape[1:])
        for box, label, mask in zip(boxes, labels, masks, strict=True):
            xs, ys = (np.flatnonzero(mask.any(axis=axis)) for axis in (0, 1))
            # A box is off its mask by up to half a pixel before each enlargement.
            assert np.abs([xs[0], ys[0], xs[-1] + 1, ys[-1] + 1] - box).max() < 2
            if name != "ssd" and min(len(xs), len(ys)) > 16:
                assert image[0, ys[len(ys) // 2], xs[len(xs) // 2]] == 70 + 50 * label
            checked += 1
    assert checked >= 5


def letterbox(size):
    resized, border = reference_steps.letterbox(HEIGHT, WIDTH, size)
    return v2.Compose([v2.Resize(resized, "nearest-exact"), v2.Pad(border)])


# At these sizes no sample lies exactly on the edge of a mask, where torch and Pillow would differ.
EXACT = {"interpolation": "nearest-exact"}


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        (fl.RandomResize(76, 77), v2.RandomResize(76, 77, **EXACT)),
        (fl.RandomShortestSize(99, 111), v2.RandomShortestSize(99, 111, **EXACT)),
        (fl.ScaleJitter((90, 99), (1.3, 1.3)), v2.ScaleJitter((90, 99), (1.3, 1.3), **EXACT)),
        (fl.PadIfSmaller(130), reference_steps.PadIfSmaller(130)),
        (fl.FixedSizeCrop((130, 170)), reference_steps.FixedSizeCrop((130, 170))),
        (fl.Letterbox((101, 77)), letterbox((101, 77))),
        (
            fl.ResizeToBucket(64 * 64),
            v2.Compose([v2.Resize((64, 85), **EXACT), v2.CenterCrop(64)]),
        ),
        (fl.RandomPhotometricDistort(p=1), v2.Identity()),
    ],
    ids=lambda step: type(step).__name__,
)
def test_boxes_and_masks_at_fixed_parameters(mine, theirs):
    [(boxes, masks)] = rows_of(scenes(1).transform("image", mine, **ANNOTATIONS), "boxes", "masks")
    # The masks go in as an Image, because a Mask would get the legacy nearest filter.
    expected_masks, expected_boxes = theirs(tv_tensors.Image(MASKS), boxes_for_torchvision())
    np.testing.assert_allclose(boxes, expected_boxes, atol=1e-3)
    np.testing.assert_array_equal(masks, expected_masks)


def measure_mask(mask):
    """The shares of the border and of each class, and the mean column of the first object."""
    mask = np.asarray(mask)[0, ::8, ::8]
    shares = [(mask == label).mean() for label in (255, 1, 2, 3, 4)]
    return *shares, (mask == 1).sum(axis=0) @ np.arange(mask.shape[1]) / mask.size


def test_segmentation_masks_are_distributed_as_in_the_reference():
    resize, pad = v2.RandomResize(260, 1040), reference_steps.PadIfSmaller(480, fill=255)
    recipe, rows = v2.Compose([resize, FLIP, pad, v2.RandomCrop(480)]), 100
    torch.manual_seed(0)
    theirs = [measure_mask(recipe(tv_tensors.Mask(CLASSES))) for _ in range(rows)]
    dataset = scenes(rows).transform("image", *in_manual("training"), mask="mask", mask_fill=255)
    assert_same_distribution([measure_mask(*row) for row in rows_of(dataset, "mask")], theirs)
