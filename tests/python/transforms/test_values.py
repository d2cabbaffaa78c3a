"""Transforms without chance give torchvision's values, whatever type they are given."""

import random
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import feedline as fl
from policies.comparing import PHOTO
from support.pictures import picture, pillow
from support.videos import encode
from transforms.comparing import LEVEL, as_tensor, assert_same, copies_of, in_python

NEAREST, BILINEAR = InterpolationMode.NEAREST, InterpolationMode.BILINEAR
BICUBIC, BOX = InterpolationMode.BICUBIC, InterpolationMode.BOX
MEAN, STD = fl.IMAGENET_MEAN, fl.IMAGENET_STD

# A letter says that the transform runs in C on that type: Pillow's image, a uint8 tensor, the
# floats of ToTensor, or normalised floats. The number is the mean difference allowed, in levels.
CASES = {
    "flip": (lambda t: t.RandomHorizontalFlip(1), "pufn", 0),
    "flip down": (lambda t: t.RandomVerticalFlip(1), "pufn", 0),
    "crop": (lambda t: t.CenterCrop((20, 26)), "puf", 0),
    "large crop": (lambda t: t.CenterCrop(50), "puf", 0),
    "whole crop": (lambda t: t.RandomCrop((37, 47), padding=(1, 2, 3, 4)), "puf", 0),
    "mirror": (lambda t: t.RandomCrop((35, 45), (1, 2), padding_mode="reflect"), "pufn", 0),
    "pad": (lambda t: t.Pad((1, 2, 3, 4), fill=1), "puf", 0),
    "pad half": (lambda t: t.Pad(2, fill=0.5), "", 0),
    "cut": (lambda t: t.Pad(-2), "", 0),
    "resize": (lambda t: t.Resize(20), "pufn", 0.5),
    "resize at most": (lambda t: t.Resize(20, max_size=24), "pufn", 0.5),
    "bicubic": (lambda t: t.Resize((50, 17), BICUBIC), "pufn", 0.5),
    "nearest": (lambda t: t.Resize(20, NEAREST), "p", 0),
    "nearest exact": (lambda t: t.Resize(20, InterpolationMode.NEAREST_EXACT), "pufn", 0),
    "aliased": (lambda t: t.Resize(12, antialias=False), "p", 0.5),
    "resized crop": (lambda t: t.RandomResizedCrop(16, (1, 1), (43 / 31, 43 / 31)), "pufn", 0.5),
    "turn": (lambda t: t.RandomRotation((30, 30), fill=1), "puf", 0.2),
    "growing turn": (lambda t: t.RandomRotation((30, 30), expand=True), "p", 0.2),
    "growing quarter turn": (lambda t: t.RandomRotation((90, 90), expand=True), "", 0),
    "smooth turn": (lambda t: t.RandomRotation((30, 30), BILINEAR), "p", 0.05),
    "fixed scale": (lambda t: t.RandomAffine(0, scale=(1.5, 1.5)), "", 0),
    "affine": (
        lambda t: t.RandomAffine((9, 9), None, (1.2, 1.2), (5, 5), center=(9, 4)),
        "puf",
        0.2,
    ),
    "grey": (lambda t: t.Grayscale(), "pu", 0.05),
    "grey in colour": (lambda t: t.Grayscale(3), "pu", 0.05),
    "random grey": (lambda t: t.RandomGrayscale(1), "pu", 0.05),
    "bright": (lambda t: t.ColorJitter(brightness=(1.3, 1.3)), "pu", 0.05),
    "contrast": (lambda t: t.ColorJitter(contrast=(0.6, 0.6)), "pu", 0.05),
    "saturation": (lambda t: t.ColorJitter(saturation=(0.3, 0.3)), "pu", 0.05),
    "hue": (lambda t: t.ColorJitter(hue=(0.21, 0.21)), "pu", 0.2),
    "invert": (lambda t: t.RandomInvert(1), "pu", 0),
    "solarize": (lambda t: t.RandomSolarize(1, 1), "pu", 0),
    "posterize": (lambda t: t.RandomPosterize(3, 1), "pu", 0),
    "equalize": (lambda t: t.RandomEqualize(1), "pu", 0),
    "autocontrast": (lambda t: t.RandomAutocontrast(1), "pu", 0.6),
    "sharpen": (lambda t: t.RandomAdjustSharpness(2, 1), "pu", 0.6),
    "blur": (lambda t: t.GaussianBlur((3, 5), 1.5), "pufn", 0.5),
    "applied": (lambda t: t.RandomApply([t.RandomVerticalFlip(1), t.Resize(20)], 1), "pufn", 0.5),
    "chosen": (lambda t: t.RandomChoice([t.Pad(1), t.Pad(2)], [0, 1]), "puf", 0),
    "to half": (lambda t: t.ConvertImageDtype(torch.float16), "pufn", 0.1),
    "to bytes": (lambda t: t.ConvertImageDtype(torch.uint8), "puf", 0),
    "to doubles": (lambda t: t.ConvertImageDtype(torch.float64), "p", 0),
    "to pillow": (lambda t: t.ToPILImage(), "puf", 0),
    "normalize": (lambda t: t.Normalize([0.4], [0.25]), "f", 0),
}


def openings(t, channels):
    to_floats = [t.PILToTensor(), t.ConvertImageDtype(torch.float32)]
    normalize = t.Normalize(MEAN[:channels], STD[:channels])
    return {
        "p": [t.PILToTensor(), t.ToPILImage()],
        "u": [t.PILToTensor()],
        "f": to_floats,
        "n": [*to_floats, normalize],
    }


def outcome_of(transform, image):
    """Returns None if torchvision refuses the image."""
    try:
        return transform(image)
    except (TypeError, ValueError, RuntimeError, OSError):
        return None


def size_of_level(result, is_normalised):
    if as_tensor(result).dtype == torch.uint8:
        return 1
    return LEVEL / min(STD) if is_normalised else LEVEL


@pytest.mark.filterwarnings("ignore:Anti-alias option")
@pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("case", CASES)
def test_each_transform_on_each_type(t, case):
    make, in_c, levels = CASES[case]
    for image in PHOTO, PHOTO.convert("L"):
        for letter, opening in openings(t, len(image.mode)).items():
            compose = t.Compose([*opening, make(t)])
            expected = outcome_of(compose, image)
            if expected is None:
                continue
            dataset = copies_of(image).transform("image", compose)
            # On a grey tensor, v1's Grayscale ignores its argument.
            is_quirk = (t, case, image.mode, letter) == (v1, "grey in colour", "L", "u")
            assert (not in_python(dataset)) == (letter in in_c and not is_quirk), letter
            level = size_of_level(expected, letter == "n")
            assert_same(dataset, expected, levels * level if letter in in_c else 0)


def test_a_bilinear_warp_of_a_tensor_runs_in_c_if_it_has_no_fill():
    warp = v2.Compose([v2.ToImage(), v2.RandomRotation((30, 30), BILINEAR, fill=None)])
    dataset = copies_of().transform("image", warp)
    assert not in_python(dataset)
    assert_same(dataset, warp(PHOTO), 0.3)


@pytest.mark.parametrize("degrees", [90, -90, 180])
def test_right_angles_pick_pillows_pixels_when_one_side_is_odd(degrees):
    image = picture(20, 15)
    for turn in v1.RandomRotation((degrees, degrees)), v2.RandomAffine((degrees, degrees)):
        dataset = copies_of(image).transform("image", turn)
        assert not in_python(dataset)
        assert_same(dataset, turn(image))


@pytest.mark.parametrize("shift", [-0.5, -0.07, 0.003, 0.21, 0.5])
def test_hue_goes_through_pillows_hsv(shift):
    colours = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    jitter = v1.ColorJitter(hue=(shift, shift))
    assert_same(copies_of(colours).transform("image", jitter), jitter(colours), 0.02)


def test_photometric_distortion_rounds_as_pillow_does():
    """Every order of the channels has the same sum."""
    distort = v2.RandomPhotometricDistort((1, 1), (1, 1), (0.3, 0.3), (0.2, 0.2), p=1)
    made = copies_of().transform("image", distort)[0]["image"]
    assert np.abs(made.sum(0, int) - np.asarray(distort(PHOTO)).sum(2, int)).mean() < 0.1


def mirror(image):
    return ImageOps.mirror(image) if isinstance(image, Image.Image) else image.flip(-1)


def draw_chain(rng, t):
    """Mixes transforms that keep values exact with conversions, in orders that may well fail."""
    exact = [make for make, _, levels in CASES.values() if levels == 0]
    conversions = [lambda t: t.PILToTensor(), lambda t: t.ToPILImage(), lambda t: v1.ToTensor()]
    conversions += [lambda t: v2.ToImage(), lambda t: v2.ToDtype(torch.float32), lambda t: v2.RGB()]
    kinds = [exact, exact, conversions, [lambda t: mirror]]
    return t.Compose([rng.choice(rng.choice(kinds))(t) for _ in range(rng.randint(2, 6))])


def test_any_chain_gives_what_torchvision_gives():
    rng, compared = random.Random(0), 0
    while compared < 80:
        compose = draw_chain(rng, rng.choice([v1, v2]))
        image = PHOTO.convert(rng.choice(["RGB", "L", "RGBA"]))
        expected = outcome_of(compose, image)
        if expected is None or any("RandomCrop" in repr(each) for each in compose.transforms[1:]):
            continue
        # The function makes the chain begin with Pillow's image, whatever comes next.
        dataset = copies_of(image).transform("image", mirror, mirror, compose)
        scale = as_tensor(expected).double().abs().max()
        assert_same(dataset, expected, 1e-6 * scale)
        compared += 1


def test_translated_steps_give_the_bits_of_feedlines_own(folder):
    """This is the transform of PyTorch's ImageNet example."""
    theirs = [v1.RandomResizedCrop(24), v1.RandomHorizontalFlip(), v1.ToTensor()]
    ours = [fl.RandomResizedCrop(24), fl.RandomHorizontalFlip(), fl.Normalize(MEAN, STD)]
    images = fl.read_images(folder)
    expected = images.transform("image", *ours).column("image")
    for steps in (
        [v1.Compose([*theirs, v1.Normalize(MEAN, STD)])],
        [*theirs, ours[2]],
        [ours[0], v1.Compose([ours[1], v1.ToTensor()]), v2.Normalize(MEAN, STD)],
    ):
        dataset = images.transform("image", *steps)
        assert not in_python(dataset)
        assert np.array_equal(dataset.column("image"), expected)


def presets():
    with warnings.catch_warnings(action="ignore"):
        deprecated = v2.ToTensor()
    scaled = v2.ToDtype(torch.float32, scale=True)
    by_class = v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True)
    return [
        models.ResNet50_Weights.IMAGENET1K_V2.transforms(crop_size=24, resize_size=30),
        models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms(resize_size=30),
        models.detection.FasterRCNN_ResNet50_FPN_Weights.DEFAULT.transforms(),
        v2.Compose([v2.ToImage(), v2.Resize(30), scaled, v2.Normalize(MEAN, STD)]),
        v2.Compose([v2.ToImage(), v2.ToDtype(torch.uint8, True), by_class, v2.ToPureTensor()]),
        v2.Compose([deprecated, v2.Identity(), v2.ClampBoundingBoxes()]),
        v1.Compose([v1.Grayscale(), v1.Resize(28), v1.ToTensor(), v1.Normalize(0.13, 0.3)]),
        v1.Compose([v1.Resize(28), v1.Grayscale(3), v1.Lambda(lambda x: x), v1.ToTensor()]),
    ]


def test_presets_run_in_c_on_files(folder):
    images = fl.read_images(folder)
    for preset in presets():
        dataset = images.transform("image", preset)
        assert not in_python(dataset)
        assert_same(dataset, preset(pillow(images[0]["path"])), LEVEL / min(STD))


def test_the_first_conversion_shows_which_type_the_chain_wants():
    tensor = as_tensor(PHOTO)
    for compose in (
        torch.nn.Sequential(v1.CenterCrop(9), v1.ConvertImageDtype(torch.float32)),
        v2.Compose([v2.Resize(20, NEAREST), v2.ToDtype(torch.float32), v2.Normalize([9], [50])]),
        v1.Compose([v1.ToPILImage(), v1.Resize(20, NEAREST), v1.ToTensor()]),
    ):
        assert_same(copies_of().transform("image", compose), compose(tensor))


def test_arrays_with_channels_last_or_none_are_pillow_images():
    compose = v1.Compose([v1.Pad(2), mirror, v1.ToTensor()])
    for image in PHOTO, PHOTO.convert("L"):
        rows = fl.from_arrays({"image": np.asarray(image)[None]})
        assert_same(rows.transform("image", compose), compose(image))
        assert_same(rows.transform("image", v1.PILToTensor(), into="copy"), image, column="copy")


def test_clips_and_wide_pixels_are_tensors():
    clip = torch.stack([as_tensor(picture(20, 16, seed)) for seed in range(3)])
    bands = torch.rand(13, 16, 20)
    compose = v2.Compose([v2.CenterCrop(12), mirror, v2.ToDtype(torch.float32, scale=True)])
    for pixels in clip, bands, clip[0].to(torch.uint16), bands.bfloat16():
        rows = fl.from_arrays({"image": pixels[None]})
        if pixels.dtype != torch.uint16:
            assert_same(rows.transform("image", compose), compose(pixels))
        scaled = v2.ToDtype(torch.float32, scale=True)
        assert_same(rows.transform("image", scaled), scaled(pixels))


def test_alpha_is_weighed_on_pillow_images_but_not_on_tensors():
    image = picture(30, 20, mode="RGBA")
    for opening, names in ([], []), ([v1.PILToTensor()], ["Resize"]):
        compose = v1.Compose([*opening, v1.Resize(10)])
        dataset = copies_of(image).transform("image", compose)
        assert in_python(dataset) == names
        assert_same(dataset, compose(image), 1)


def test_v2_fills_by_the_class_of_the_image():
    fills = {Image.Image: 1, tv_tensors.Image: (2, 3, 4), torch.Tensor: 5}
    for opening in [], [v2.ToImage()], [v2.PILToTensor()]:
        compose = v2.Compose([*opening, v2.Pad(3, fills)])
        dataset = copies_of().transform("image", compose)
        assert not in_python(dataset)
        assert_same(dataset, compose(PHOTO))


def test_a_grey_view_leaves_the_shared_image_in_colour(folder):
    images = fl.read_images(folder)
    views = {"grey": v1.Grayscale(), "pale": v1.Grayscale(3), "colour": v1.CenterCrop(30)}
    for name, transform in views.items():
        images = images.transform("image", transform, into=name)
    for name, transform in views.items():
        assert_same(images, transform(pillow(images[0]["path"])), column=name)


def test_columns_of_other_sources(folder, tmp_path):
    compose = v1.Compose([v1.CenterCrop(12), mirror, v1.Grayscale(), v1.ToTensor()])
    path = fl.read_images(folder)[0]["path"]
    expected, contents = compose(pillow(path)), [Path(path).read_bytes()]
    either = fl.from_arrays({"jpg": contents}).transform("jpg;png", compose, into="image")
    assert_same(either, expected)
    struct = fl.from_arrays({"image.bytes": contents, "image.path": [path]})
    assert_same(struct.transform("image", compose), expected)

    encode(tmp_path / "run/a.mp4")
    clips = fl.read_videos(tmp_path, frames=2, clips="center")
    compose = v2.Compose([v2.CenterCrop(12), v2.Grayscale(), mirror])
    clip = torch.from_numpy(clips[0]["video"])
    assert_same(clips.transform("video", compose), compose(clip), 0.6, column="video")
