"""The steps of detection and diffusion recipes, against torchvision's and the scripts' own."""

import collections
import itertools
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision.transforms import v2

import feedline as fl
from images.test_augmentations import IMAGE, errors, ours, twice
from support import reference_steps
from support.pictures import chw

pytestmark = pytest.mark.usefixtures("one_torch_thread")

SIZES = np.random.default_rng(0).integers(20, 90, (40, 2)).tolist()


def reference(name):
    return getattr(v2, name, None) or getattr(reference_steps, name)


def of_every_size(step, sizes=SIZES):
    """Returns white images of these (height, width), and what the step makes of them."""
    images = [np.full((1, *size), 255, np.uint8) for size in sizes]
    dataset = fl.from_arrays({"image": images}).transform("image", step)
    return zip(images, (batch["image"][0] for batch in fl.Loader(dataset, 1)), strict=True)


FIXED = [
    ("RandomResize", {"min_size": 33, "max_size": 34}),
    ("RandomShortestSize", {"min_size": 49}),
    ("RandomShortestSize", {"min_size": [61], "max_size": 97, "interpolation": "bicubic"}),
    ("ScaleJitter", {"target_size": (100, 60), "scale_range": twice(0.7)}),
    ("ScaleJitter", {"target_size": (64, 64), "scale_range": twice(1.0)}),
    ("PadIfSmaller", {"size": 60, "fill": 7}),
    ("FixedSizeCrop", {"size": (91, 95), "fill": 7}),
]


@pytest.mark.parametrize(("name", "arguments"), FIXED, ids=str)
def test_sizes_and_pixels_at_fixed_parameters(name, arguments):
    mine, theirs = getattr(fl, name)(**arguments), reference(name)(**arguments)
    assert (
        errors(ours(mine)[0], chw(theirs(Image.fromarray(IMAGE.transpose(1, 2, 0))))).mean() < 0.5
    )
    for image, made in of_every_size(mine):
        assert np.array_equal(made, theirs(torch.tensor(image)))


def test_zooming_out_keeps_the_image_whole_on_torchvisions_background():
    arguments = {"side_range": twice(1.7), "p": 1}
    for image, made in of_every_size(fl.RandomZoomOut(**arguments)):
        assert made.shape == v2.RandomZoomOut(**arguments)(torch.tensor(image)).shape
    for made in ours(fl.RandomZoomOut((1, 2, 3), **arguments), rows=5):
        top, left = np.argwhere((made.T != [1, 2, 3]).any(axis=2).T)[0]
        inside = made[:, top : top + 52, left : left + 71]
        assert np.array_equal(inside, IMAGE)
        inside.T[:] = 1, 2, 3
        assert (made.T == [1, 2, 3]).all()


def test_photometric_distortion_makes_torchvisions_images_as_often():
    names = "brightness", "contrast", "saturation", "hue"
    amounts = dict(zip(names, (1.3, 1.9, 0.2, 0.2), strict=True))
    step, image = v2.RandomPhotometricDistort(), IMAGE[:, ::4, ::4]
    factors = {f"{name}_factor": amount for name, amount in amounts.items()}
    possible = np.stack(
        [
            step.transform(
                torch.tensor(image),
                factors | {"contrast_before": is_early, "channel_permutation": list(order)},
            )
            for is_early in (False, True)
            for order in itertools.permutations(range(3))
        ]
    ).astype(int)
    always = fl.RandomPhotometricDistort(*map(twice, amounts.values()), p=1)
    made = ours(always, image=image, rows=600)
    distances = np.abs(made[:, None] - possible).mean(axis=(2, 3, 4))
    assert distances.min(axis=1).max() < 1
    assert stats.chisquare(np.bincount(distances.argmin(axis=1), minlength=12)).pvalue > 1e-3


def test_photometric_distortion_leaves_alpha_and_takes_grey():
    rgba = np.concatenate([IMAGE, IMAGE[:1, ::-1]])
    assert (ours(fl.RandomPhotometricDistort(p=1), image=rgba, rows=20)[:, 3] == rgba[3]).all()
    brighter = fl.RandomPhotometricDistort(twice(1.5), twice(1), p=1)
    theirs = v2.functional.adjust_brightness(torch.tensor(IMAGE[:1]), 1.5)
    assert errors(ours(brighter, image=IMAGE[:1])[0], theirs).max() <= 1


def measures(image):
    """The size, where the top left pixel came from, where the image begins, and its colour."""
    image = np.asarray(image, float)
    top, left = np.argwhere(image[2] > 0)[0]
    first = image[:2, top, left]
    return *image.shape[1:], *first, first[0] - first[1], top, left, image[0].mean(), image[1].std()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomResize", {"min_size": 10, "max_size": 13}),
        ("RandomShortestSize", {"min_size": (9, 12, 12, 20, 30), "max_size": 33}),
        ("ScaleJitter", {"target_size": (30, 40)}),
        ("RandomZoomOut", {}),
        ("RandomPhotometricDistort", {}),
        ("RandomSizeCrop", {"min_size": 20, "max_size": 28}),
        ("FixedSizeCrop", {"size": (16, 20)}),
    ],
)
def test_distributions_are_the_references(name, arguments):
    y, x = np.mgrid[:24, :32]
    card, rows = np.stack([60 + 5 * y, 20 + 5 * x, 200 - y - x]).astype(np.uint8), 500
    torch.manual_seed(0)
    step = reference(name)(**arguments)
    theirs = np.array([measures(step(torch.tensor(card))) for _ in range(rows)])
    made = ours(getattr(fl, name)(**arguments), image=card, rows=rows)
    mine = np.array([measures(image) for image in made])
    # Rounding of the pixels must not decide it, but sizes and places are exact.
    blur = np.random.default_rng(0).normal(0, [0, 0, 2, 2, 2, 0, 0, 2, 2], mine.shape)
    assert stats.ks_2samp(mine + blur, theirs + blur, method="asymp").pvalue.min() > 1e-3


def test_a_side_is_never_resized_or_cropped_to_nothing():
    thin = np.full((1, 1, 300), 255, np.uint8)
    for step, shape in [
        (fl.RandomShortestSize(10, 20), (1, 20)),
        (fl.ScaleJitter(30, twice(0)), (1, 1)),
        (fl.RandomSizeCrop(40, 40), (1, 40)),
        (fl.RandomResize(2, 2), (2, 600)),
        (fl.Letterbox(8), (8, 8)),
        (fl.ResizeToBucket(64, multiple=1), (4, 16)),
    ]:
        [made] = ours(step, image=thin)
        assert (made.shape[1:], made.max()) == (shape, 255)


@pytest.mark.parametrize("weights", [None, [1, 0, 5, 2]])
def test_random_choice_applies_one_whole_choice_as_often_as_its_weight_says(weights):
    invert, flip = fl.RandomSolarize(0, p=1), fl.RandomVerticalFlip(1)
    step = fl.RandomChoice([invert, flip, [invert, fl.RandomChoice([flip])], []], weights)
    image = IMAGE[:, :4, :4]
    possible = np.stack([255 - image, image[:, ::-1], 255 - image[:, ::-1], image])
    made = ours(pickle.loads(pickle.dumps(step)), image=image, rows=2000)
    counts = (made[:, None] == possible).all(axis=(2, 3, 4)).sum(axis=0)
    shares = np.divide(weights or [1] * 4, sum(weights or [1] * 4))
    assert counts.sum() == counts[shares > 0].sum() == 2000
    assert stats.chisquare(counts[shares > 0], 2000 * shares[shares > 0]).pvalue > 1e-3


def test_the_steps_of_a_choice_draw_independently():
    flips = [fl.RandomHorizontalFlip(), fl.RandomVerticalFlip()]
    made = ours(fl.RandomChoice([flips, flips]), image=IMAGE[:, :4, :4], rows=800)
    counts = collections.Counter(image.tobytes() for image in made)
    assert len(counts) == 4
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_a_side_is_fixed_only_if_every_choice_agrees_on_it():
    def shape(*choices):
        images = fl.from_arrays({"image": IMAGE[None]})
        return images.transform("image", fl.RandomChoice(choices)).schema["image"].shape

    assert shape(fl.Resize((8, 9)), [fl.Pad(1), fl.CenterCrop((8, 9))]) == (3, 8, 9)
    assert shape(fl.Resize((52, 9)), [], fl.Pad((1, 0))) == (3, 52, None)


@pytest.mark.parametrize(
    "options", [{}, {"scaleup": False}, {"center": False}, {"auto": True, "stride": 8}], ids=str
)
def test_letterbox_has_the_sizes_and_borders_of_ultralytics(options):
    for image, made in of_every_size(fl.Letterbox((48, 64), **options)):
        resized, (left, top, right, bottom) = reference_steps.letterbox(
            *image.shape[1:], (48, 64), **options
        )
        expected = np.pad(
            np.full(resized, 255), [(top, bottom), (left, right)], constant_values=114
        )
        assert np.array_equal(made[0], expected)


def test_letterbox_resizes_as_pillow_does():
    expected = Image.new("RGB", (40, 40), (1, 2, 3))
    expected.paste(Image.fromarray(IMAGE.transpose(1, 2, 0)).resize((40, 29), 2), (0, 5))
    assert errors(ours(fl.Letterbox(40, fill=(1, 2, 3)))[0], chw(expected)).mean() < 0.5


@pytest.mark.parametrize(
    ("area", "multiple", "max_ratio"), [(64 * 64, 4, 4), (5000, 8, 2.5), (900, 1, 1.7), (80, 8, 4)]
)
def test_an_image_gets_the_bucket_with_the_nearest_aspect_ratio(area, multiple, max_ratio):
    step = fl.ResizeToBucket(area, multiple=multiple, max_ratio=max_ratio)
    for image, made in of_every_size(step, [*SIZES, (30, 30), (5, 90), (90, 5)]):
        bucket = reference_steps.nearest_bucket(*image.shape[1:], area, multiple, max_ratio)
        assert made.shape[1:] == bucket


def test_a_bucket_is_cut_from_the_middle_or_from_anywhere():
    covering = chw(Image.fromarray(IMAGE.transpose(1, 2, 0)).resize((44, 32), 2)).astype(int)
    possible = np.stack([covering[:, :, left : left + 32] for left in range(13)])

    def places(crop, rows):
        made = ours(fl.ResizeToBucket(32 * 32, multiple=32, crop=crop), rows=rows)
        distances = np.array([np.abs(possible - image).mean(axis=(1, 2, 3)) for image in made])
        assert distances.min(axis=1).max() < 0.5
        return distances.argmin(axis=1)

    assert places("center", 3).tolist() == [6, 6, 6]
    assert stats.chisquare(np.bincount(places("random", 260), minlength=13)).pvalue > 1e-3


def test_a_clip_gets_what_each_of_its_frames_would():
    steps = (
        fl.RandomPhotometricDistort(),
        fl.RandomZoomOut(),
        fl.RandomChoice([fl.ScaleJitter(40), [fl.RandomResize(30, 40), fl.RandomSizeCrop(9, 30)]]),
        fl.FixedSizeCrop(30),
        fl.Letterbox((20, 24)),
    )
    clip = np.stack([IMAGE, 255 - IMAGE])
    made = ours(*steps, image=clip, rows=20)
    for frame in range(2):
        assert np.array_equal(made[:, frame], ours(*steps, image=clip[frame], rows=20))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: fl.RandomChoice([]), "list of steps"),
        (lambda: fl.RandomChoice([fl.Pad(1)], [1, 2]), "p has 2 weights, for 1 transforms"),
        (lambda: fl.RandomChoice([fl.Pad(1)], [0]), "weight that is over 0"),
        (lambda: fl.RandomChoice([fl.Pad(1)], [-1]), "weight from 0 up"),
        (lambda: fl.RandomChoice([v2.Pad(1)]), r"write feedline\.Pad"),
        (lambda: ours(fl.RandomChoice([[], fl.Normalize([0], [1])])), "put it outside"),
        (lambda: fl.RandomResize(9, 8), "min_size is 9, which is over the max_size of 8"),
        (lambda: fl.RandomShortestSize([]), "min_size must be"),
        (lambda: fl.RandomShortestSize([480, 0.5]), "min_size must be"),
        (lambda: fl.ScaleJitter((8, 8), (2, 1)), "least first"),
        (lambda: fl.RandomZoomOut(side_range=(0.5, 2)), "side_range must be"),
        (lambda: ours(fl.RandomZoomOut(side_range=twice(1e6), p=1)), "the image would be"),
        (lambda: fl.RandomPhotometricDistort(hue=(0, 0.6)), "hue must be"),
        (lambda: ours(fl.Letterbox(8, fill=(1, 2, 3, 4))), "4 values, for 3 channels"),
        (lambda: fl.ResizeToBucket(1024), r"width times height, such as 1024 \* 1024"),
        (lambda: fl.ResizeToBucket(4096, crop="top"), '"center", "random"'),
    ],
)
def test_mistakes_are_refused(make, words):
    with pytest.raises(fl.FeedlineError, match=words):
        make()
