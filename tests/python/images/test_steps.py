"""Each step against torchvision's."""

import pickle

import numpy as np
import pytest
import torch
import torchvision.transforms as reference
from PIL import Image
from scipy import stats

import feedline as fl
from support.pictures import chw, crop_boxes, distance, picture, through

NEAREST = reference.InterpolationMode.NEAREST


def on_array(image, *steps):
    return fl.from_sequence([{"image": image}]).transform("image", *steps)


def random_geometry(rng):
    """A step's name and arguments, with nothing left to chance."""
    size = [int(side) for side in rng.integers(1, 60, 2)]
    return [
        ("Resize", {"size": size, "interpolation": NEAREST}),
        ("Resize", {"size": size[0], "interpolation": NEAREST}),
        ("Resize", {"size": size[0] + 20, "interpolation": NEAREST, "max_size": size[0] + 30}),
        ("CenterCrop", {"size": size}),
        ("CenterCrop", {"size": size[0]}),
        ("RandomHorizontalFlip", {"p": 1.0}),
        ("RandomVerticalFlip", {"p": 1.0}),
        ("RandomHorizontalFlip", {"p": 0.0}),
    ][rng.integers(8)]


def test_any_chain_of_geometry_is_exact(tmp_path):
    rng = np.random.default_rng(0)
    for round_ in range(300):
        image = picture(*map(int, rng.integers(10, 70, 2)), round_)
        exif = Image.Exif()
        exif[0x0112] = 1 + round_ % 8
        image.save(tmp_path / "image.png", exif=exif)
        expected = Image.fromarray(through(tmp_path / "image.png").transpose(1, 2, 0))
        steps = []
        for name, arguments in (random_geometry(rng) for _ in range(rng.integers(1, 6))):
            if "max_size" not in arguments or max(expected.size) < 20 * min(expected.size):
                expected = getattr(reference, name)(**arguments)(expected)
                steps.append(getattr(fl, name)(**arguments))
        assert distance(through(tmp_path / "image.png", *steps), expected) == 0, steps


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("padding", [3, (2, 5), (1, 2, 25, 4)])
def test_random_crop_pads_like_torchvision(mode, padding):
    image = picture(20, 14)
    padded = reference.Pad(padding, (9, 8, 7), mode)(image)
    step = fl.RandomCrop(padded.size[::-1], padding, fill=(9, 8, 7), padding_mode=mode)
    assert distance(on_array(image, step)[0]["image"], padded) == 0


def test_random_crop_lands_anywhere():
    boxes = crop_boxes(20, 16, fl.RandomCrop((13, 15)), 2400)
    places, counts = np.unique(boxes, axis=0, return_counts=True)
    assert places.tolist() == [[x, y, x + 15, y + 13] for x in range(6) for y in range(4)]
    assert stats.chisquare(counts).pvalue > 1e-3


def test_random_crop_of_a_small_image():
    white = np.full((1, 2, 3), 255, np.uint8)
    with pytest.raises(fl.FeedlineError, match="pad_if_needed"):
        on_array(white, fl.RandomCrop(4))[0]
    crops = on_array(white, fl.RandomCrop(4, pad_if_needed=True)).take([0] * 200).column("image")
    assert (crops.sum(axis=(1, 2, 3)) == 6 * 255).all()
    assert len(np.unique(crops, axis=0)) == 3 * 2


@pytest.mark.parametrize(
    ("width", "height", "scale", "ratio"),
    [
        (100, 75, (0.08, 1.0), (3 / 4, 4 / 3)),
        (60, 110, (0.5, 1.0), (0.5, 1.0)),
        (160, 20, (0.08, 1.0), (3 / 4, 4 / 3)),  # which often falls back to the middle
    ],
)
def test_random_resized_crop_has_torchvisions_distribution(width, height, scale, ratio):
    count = 8000
    step = fl.RandomResizedCrop(max(width, height), scale, ratio, "nearest")
    ours = crop_boxes(width, height, step, count)
    torch.manual_seed(0)
    blank = torch.empty(3, height, width)
    drawn = [reference.RandomResizedCrop.get_params(blank, scale, ratio) for _ in range(count)]
    theirs = np.array([(x, y, x + w, y + h) for y, x, h, w in drawn])

    def features(boxes):
        w, h = boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]
        return [*boxes.T, w, h, w * h, w / h, boxes[:, 0] * boxes[:, 1]]

    for a, b in zip(features(ours), features(theirs), strict=True):
        assert stats.ks_2samp(a, b).pvalue > 1e-3


def test_flips_are_independent_and_new_each_epoch():
    corner = np.array([[[1, 0], [0, 0]]], np.uint8)
    steps = fl.RandomHorizontalFlip(), fl.RandomVerticalFlip(0.2)
    loader = fl.Loader(on_array(corner, *steps).take([0] * 4000), 4000)
    (first,), (second,) = loader, loader
    assert not np.array_equal(first["image"], second["image"])
    counts = first["image"].sum(axis=0).ravel()
    assert stats.chisquare(counts, [1600, 1600, 400, 400]).pvalue > 1e-3


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("mode", "width"), [("RGB", 64), ("RGB", 37), ("L", 64), ("RGBA", 5)])
def test_normalize_has_torchvisions_bits(mode, width, dtype, channels_last):
    pixels = np.random.default_rng(0).integers(0, 256, (40, width, len(mode)), np.uint8)
    mean, std = (0.485, 0.456, 0.406, 0.5)[: len(mode)], (0.229, 0.224, 0.225, 2)[: len(mode)]
    expected = reference.Normalize(mean, std)(reference.ToTensor()(pixels)).to(dtype)
    layout = [fl.ChannelsLast()] if channels_last else []
    for steps in (
        [fl.Normalize(mean, std, dtype=dtype), *layout],
        [*layout, fl.Normalize(mean, std), fl.Cast(dtype)],
        [fl.Normalize(mean, std), fl.Cast("float64"), *layout, fl.Cast(dtype)],
    ):
        (batch,) = fl.Loader(on_array(pixels, *steps), 1, to="torch")
        assert batch["image"].is_contiguous()
        assert torch.equal(batch["image"][0], expected.permute(1, 2, 0) if layout else expected)


NUMBERS = ["bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
NUMBERS += ["float16", "float32", "float64"]


@pytest.mark.parametrize("source", NUMBERS)
def test_cast_is_numpys(source):
    values = np.random.default_rng(0).uniform(0, 127, (2, 700)).astype(source)
    dataset = fl.from_sequence([{"x": row} for row in values])
    for target in NUMBERS:
        cast = dataset.transform("x", fl.Cast(target)).column("x")
        np.testing.assert_array_equal(cast, values.astype(target), strict=True)


@pytest.mark.parametrize(
    ("good", "bad", "dtype"),
    [
        (255, 256, "uint8"),
        (0, -1, "uint64"),
        (-128, -129, "int8"),
        (np.uint64(2**63 - 1), np.uint64(2**63), "int64"),
        (-(2.0**63), 2.0**63, "int64"),
        (1.0, float("nan"), "int32"),
        (65504.0, 65520.0, "float16"),
    ],
)
def test_cast_refuses_what_does_not_fit(good, bad, dtype):
    dataset = fl.from_sequence([{"x": good}, {"x": bad}]).transform("x", fl.Cast(dtype))
    assert dataset[0]["x"] == good
    with pytest.raises(ValueError, match=f"row 1: Cast: {dtype} cannot hold"):
        dataset[1]


def test_into_makes_independent_views(folder):
    images = fl.read_images(folder)
    crop = fl.RandomResizedCrop(16)
    views = images.transform("image", crop, into="a").transform("image", crop, into="b")
    views = views.transform("a", fl.Cast("float32"), into="c")
    (batch,) = fl.Loader(views, 30)
    assert batch["image"] == list(images.column("image"))
    assert not np.array_equal(batch["a"], batch["b"])
    np.testing.assert_array_equal(batch["c"], batch["a"])
    np.testing.assert_array_equal(views.column("b"), batch["b"])


def test_uneven_images_come_as_lists(folder):
    dataset = fl.read_images(folder).transform("image", fl.Resize(20))
    assert dataset.schema["image"] == ("uint8", (3, None, None))
    for batch in fl.Loader(dataset.limit(3), 1, to="torch"):
        (image,) = batch["image"]
        assert isinstance(batch["image"], list)
        assert min(image.shape[1:]) == 20


def test_arrays_in_any_layout_are_images():
    image = picture(30, 20)
    expected = chw(image.transpose(Image.FLIP_TOP_BOTTOM))
    for given in (image, np.asarray(image), chw(image), torch.from_numpy(chw(image).copy())):
        np.testing.assert_array_equal(
            on_array(given, fl.RandomVerticalFlip(1))[0]["image"], expected
        )


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: [fl.Resize(0)], "size must be"),
        (lambda: [fl.Resize((1, 2, 3))], "size must be"),
        (lambda: [fl.Resize(8, "hamming")], '"bicubic".*not "hamming"'),
        (lambda: [fl.Resize(8, antialias=False)], "antialias"),
        (lambda: [fl.Resize(8, max_size=8)], "max_size"),
        (lambda: [fl.RandomResizedCrop(8, scale=(1, 0.5))], "least first"),
        (lambda: [fl.RandomHorizontalFlip(2)], "probability"),
        (lambda: [fl.Normalize([0], [0])], "std must be"),
        (lambda: [fl.Normalize([float("nan")], [1])], "finite"),
        (lambda: [fl.DecodeImage("L"), fl.Normalize([0] * 3, [1] * 3)], "channels"),
        (lambda: [fl.Normalize([0], [1]), fl.Resize(8)], "before Normalize"),
        (lambda: [fl.Resize(8), fl.DecodeImage()], "before the other"),
        (lambda: [fl.Cast("float32")], "DecodeImage"),
        (lambda: [fl.Resize], "write feedline.Resize"),
        (lambda: [reference.ToTensor], r"write ToTensor\(\.\.\.\)"),
        (lambda: [[fl.Resize(8)]], "one by one"),
        (lambda: [8], "cannot be called"),
        (list, "needs a column and steps"),
    ],
)
def test_mistakes_show_when_the_pipeline_is_built(folder, make, words):
    with pytest.raises(fl.FeedlineError, match=words):
        fl.read_images(folder).transform("image", *make())


def test_steps_pickle():
    step = pickle.loads(pickle.dumps(fl.CenterCrop(np.int64(3))))
    assert on_array(picture(9, 9), step).schema["image"].shape == (3, 3, 3)
