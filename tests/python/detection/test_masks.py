"""Masks of every kind. The references are torchvision on Pillow's images, and the image itself."""

import io
import pickle

import numpy as np
import pytest
import torchvision.transforms.v2 as reference
from PIL import Image, ImageOps

import feedline as fl
from support.image_files import encoded

HEIGHT, WIDTH = 45, 150
RANDOM = np.random.default_rng(0)
# Flat parts and noise, because the two are copied in different ways.
LABELS = np.kron(RANDOM.integers(1, 200, (5, 2)), np.ones((9, 75))).astype(np.uint8)
LABELS[10:30, 70:100] = RANDOM.integers(1, 200, (20, 30))
LABELS[:3] = 7
IMAGE = np.stack([LABELS] * 3)
RECIPE = fl.RandomHorizontalFlip(1), fl.Resize((60, 100)), fl.Pad(3)


def one(mask, *steps, image=IMAGE, **options):
    dataset = fl.from_sequence([{"image": image, "mask": mask}])
    return dataset.transform("image", *(steps or RECIPE), mask="mask", **options)[0]["mask"]


def expected(plane, fill=0):
    """Does RECIPE by asking Pillow where each pixel comes from."""
    places = Image.fromarray(np.arange(HEIGHT * WIDTH, dtype=np.int32).reshape(HEIGHT, WIDTH))
    places = np.asarray(ImageOps.mirror(places).resize((100, 60), Image.Resampling.NEAREST))
    return np.pad(plane.ravel()[places], 3, constant_values=fill)


FIXED_STEPS = [
    ("RandomHorizontalFlip", {"p": 1}),
    ("RandomVerticalFlip", {"p": 1}),
    ("Resize", {"size": (37, 183), "interpolation": 0}),
    ("Resize", {"size": (90, 50), "interpolation": 0}),
    ("Pad", {"padding": (1, 2, 3, 4)}),
    ("Pad", {"padding": (9, 2, 3, 4), "padding_mode": "reflect"}),
    ("Pad", {"padding": 5, "padding_mode": "symmetric"}),
    ("Pad", {"padding": 5, "padding_mode": "edge"}),
    ("CenterCrop", {"size": (30, 70)}),
]


@pytest.mark.parametrize("seed", range(25))
def test_any_recipe_without_a_warp_gives_pillows_labels(seed):
    chosen = np.random.default_rng(seed).integers(len(FIXED_STEPS), size=5)
    recipe = [FIXED_STEPS[index] for index in chosen]
    theirs = reference.Compose([getattr(reference, name)(**given) for name, given in recipe])
    ours = one(LABELS, *(getattr(fl, name)(**given) for name, given in recipe))
    np.testing.assert_array_equal(ours[0], theirs(Image.fromarray(LABELS)))


def test_random_recipes_with_warps_move_every_plane_as_the_image_moves():
    choices = [
        fl.RandomResizedCrop((40, 70), interpolation="nearest"),
        fl.RandomRotation(40, expand=True),
        fl.RandomAffine(20, translate=(0.1, 0.1), shear=10),
        fl.RandomCrop(50, padding=4, pad_if_needed=True, padding_mode="reflect"),
        fl.RandomZoomOut(side_range=(1, 1.5)),
        fl.RandomVerticalFlip(),
    ]
    stack = np.stack([LABELS, LABELS]).astype(np.int32) * np.int32([1, 1000])[:, None, None]
    dataset = fl.from_sequence([{"image": IMAGE, "flat": LABELS, "stack": stack}] * 100)
    dataset = dataset.transform("image", *[fl.RandomChoice(choices)] * 4, mask=["flat", "stack"])
    [batch] = fl.Loader(pickle.loads(pickle.dumps(dataset)), 100)
    for image, flat, planes in zip(batch["image"], batch["flat"], batch["stack"], strict=True):
        np.testing.assert_array_equal(flat, image[:1])
        np.testing.assert_array_equal(planes, [image[0], image[0] * np.int32(1000)])


@pytest.mark.parametrize(
    ("dtype", "fill"), [("bool", True), ("uint16", 65535), ("float32", np.nan), ("int64", -100)]
)
def test_arrays_keep_their_dtype(dtype, fill):
    mask = LABELS > 99 if dtype == "bool" else LABELS.astype(dtype) * 300
    ours = one(mask, mask_fill=fill)
    assert ours.dtype == dtype
    np.testing.assert_array_equal(ours, [expected(mask, fill)])


def test_layouts():
    planes = np.stack([LABELS, LABELS // 2, LABELS // 3])
    moved = np.stack([expected(plane) for plane in planes])
    np.testing.assert_array_equal(one(planes[:1]), moved[:1])
    np.testing.assert_array_equal(one(planes), moved)
    np.testing.assert_array_equal(one(planes.transpose(1, 2, 0)), moved)
    clip = np.stack([IMAGE] * 3)
    np.testing.assert_array_equal(one(planes[:, None], image=clip), moved[:, None])
    last = fl.from_sequence([{"image": IMAGE, "mask": planes}]).transform("mask", fl.ChannelsLast())
    ours = last.transform("image", *RECIPE, mask="mask")[0]["mask"]
    np.testing.assert_array_equal(ours, moved.transpose(1, 2, 0))


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_files_of_sixteen_bits(kind):
    labels = LABELS.astype(np.uint16) * 300
    file = encoded(Image.fromarray(labels), kind)
    with pytest.raises(fl.DataError, match='uint8 cannot hold; pass mask_dtype="uint16"'):
        one(file)
    ours = one(file, mask_dtype="uint16", mask_fill=65535)
    np.testing.assert_array_equal(ours, [expected(labels, 65535)])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_file_is_turned_upright(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    file = encoded(Image.fromarray(LABELS), "PNG", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    np.testing.assert_array_equal(one(file, fl.DecodeImage(), image=file)[0], upright)


def test_several_masks_have_fills_of_their_own():
    row = {"image": IMAGE, "a": encoded(Image.fromarray(LABELS), "PNG"), "b": LABELS // 2}
    options = {"mask": ("a", "b"), "mask_fill": (-100, 0), "mask_dtype": np.int64}
    dataset = fl.from_sequence([row]).transform("image", *RECIPE, **options)
    assert dataset.schema["a"] == dataset.schema["b"] == fl.Field("int64", (1, 66, 106))
    np.testing.assert_array_equal(dataset[0]["a"], [expected(LABELS.astype(int), -100)])
    np.testing.assert_array_equal(dataset[0]["b"], [expected(LABELS // 2)])


def scene(*boxes):
    masks = np.zeros((len(boxes), HEIGHT, WIDTH), bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    return {"image": IMAGE, "boxes": list(boxes), "masks": masks, "semantic": LABELS[None]}


def test_instances_are_dropped_with_their_boxes_and_a_semantic_mask_is_not():
    left, middle, right = (0, 0, 20, 20), (60, 10, 90, 30), (120, 5, 150, 45)
    rows = [scene(left, middle, right), scene(left), scene(), scene(right, middle)] * 10
    steps = fl.RandomCrop(40), fl.RandomHorizontalFlip(), fl.SanitizeBoundingBoxes()
    dataset = fl.from_sequence(rows).transform(
        "image", *steps, boxes="boxes", mask=["masks", "semantic"]
    )
    [batch] = fl.Loader(dataset, 40)
    np.testing.assert_array_equal(batch["semantic"], batch["image"][:, :1])
    assert {len(boxes) for boxes in batch["boxes"]} == {0, 1, 2}
    for boxes, masks in zip(batch["boxes"], batch["masks"], strict=True):
        assert masks.shape == (len(boxes), 40, 40)
        for box, mask in zip(boxes, masks, strict=True):
            ys, xs = np.nonzero(mask)
            assert box.tolist() == [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


@pytest.mark.parametrize(
    ("masks", "words"),
    [
        (np.zeros((2, HEIGHT, WIDTH), bool), "it has 2 entries, but the row has 3 boxes"),
        (np.zeros((3, WIDTH, HEIGHT), bool), "the mask is 45x150, but the image is 150x45"),
        (None, "the mask is missing"),
    ],
)
def test_a_mask_that_does_not_fit_is_a_bad_row(masks, words):
    box = 0, 0, 9, 9
    rows = [scene(box), scene(box, box, box) | {"masks": masks}, scene() | {"masks": None}, scene()]
    dataset = fl.from_sequence(rows).transform("image", *RECIPE, boxes="boxes", mask="masks")
    with pytest.raises(fl.DataError, match=f'row 1.*column "masks": {words}'):
        dataset[1]
    assert dataset[2]["masks"].shape == (0, 66, 106)


def test_a_jpeg_is_refused_because_it_blends_labels():
    with pytest.raises(fl.DataError, match="grey or palette PNG"):
        one(encoded(Image.fromarray(LABELS), "JPEG"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mask": "mask", "mask_fill": 256}, "mask_fill must be from 0 to 255, not 256"),
        ({"mask": "mask", "mask_fill": 0.5, "mask_dtype": "int32"}, "int32 cannot hold"),
        ({"mask": "mask", "mask_fill": (1, 2)}, "a list of one for each mask"),
        ({"mask": "mask", "mask_fill": np.nan}, "from 0 to 255, not nan"),
        ({"mask_fill": 1}, "mask_fill needs a mask"),
        ({"mask_dtype": "int64"}, "mask_dtype needs a mask"),
        ({"mask": "image"}, "cannot be its own mask"),
        ({"mask": "path"}, r"with Download\(\) first"),
    ],
)
def test_mistakes_are_refused_when_the_pipeline_is_built(options, words):
    dataset = fl.from_sequence([{"image": IMAGE, "mask": LABELS, "path": "a.png"}])
    with pytest.raises(ValueError, match=words):
        dataset.transform("image", *RECIPE, **options)


def test_a_depth_map_gets_its_photographs_crop():
    y, x = np.mgrid[:40, :50]
    photo, depth = np.uint8([x, y, y]), np.uint16(y * 256 + x)
    pairs = fl.from_arrays({"image": photo[None], "depth": depth[None]})
    steps = fl.RandomCrop(16), fl.RandomHorizontalFlip()
    with pytest.raises(TypeError, match=r'transform\("image", \*steps, mask="depth"\)'):
        pairs.transform(["image", "depth"], *steps)
    row = pairs.transform("image", *steps, mask="depth")[0]
    np.testing.assert_array_equal(
        row["depth"][0], np.uint16(row["image"][1]) * 256 + row["image"][0]
    )
