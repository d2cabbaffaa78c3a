"""TimmAugment, and the other steps of timm's DeiT recipe, against timm."""

import pickle
import random

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from timm.data import auto_augment, random_erasing, transforms

import feedline as fl
from policies.comparing import PHOTO, assert_alike, assert_drawn_from, ours
from support.pictures import chw, crop_boxes

FILTERS = {"nearest": Image.NEAREST, "bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC}


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def timms(config, interpolation="bilinear", fill=(128, 128, 128)):
    options = {"interpolation": FILTERS[interpolation]} if interpolation != "random" else {}
    return auto_augment.rand_augment_transform(config, options | {"img_mean": fill})


@pytest.mark.parametrize(
    ("config", "interpolation", "mode"),
    [
        ("m9-inc1", "bicubic", "RGB"),
        ("m7", "bilinear", "RGB"),
        ("m3-inc0", "bicubic", "L"),
        ("m13-inc1", "nearest", "RGB"),
        ("m23-mmax30-inc1", "bicubic", "RGB"),
        ("m27-mmax21", "bilinear", "RGB"),
        ("m1-t3a", "bilinear", "RGB"),
        ("t3a", "bilinear", "L"),
        ("m7-t3aw", "bicubic", "RGB"),
        ("tweights-m7", "bicubic", "RGB"),
    ],
)
def test_each_operation_gives_timms_image_as_often(config, interpolation, mode, monkeypatch):
    config, image = f"rand-n1-p1-{config}", PHOTO.convert(mode)
    fill = (124, 116, 104) if mode == "RGB" else 9
    policy, outcomes = timms(config, interpolation, fill), []
    chances = [1] * len(policy.ops) if policy.choice_weights is None else policy.choice_weights
    for sign in 1, -1:
        monkeypatch.setattr(auto_augment, "_randomly_negate", lambda value, by=sign: by * value)
        outcomes += zip([operation(image) for operation in policy.ops], chances, strict=True)
    step = fl.TimmAugment(config, interpolation=interpolation, fill=fill)
    tolerance = 2 if "3a" in config else 1  # A blur rounds six times.
    assert_drawn_from(ours(step, image=image, rows=3000), outcomes, tolerance)


@pytest.mark.parametrize(
    ("config", "interpolation"),
    [
        ("rand", "bilinear"),
        ("rand-m9-mstd0.5-inc1", "random"),
        ("rand-m4-n1-p0.9-mstd4-mmax7-inc1", "bicubic"),
        ("rand-m8-n1-p1-mstd101-t3a", "bilinear"),
        ("rand-n3-m5-p1-tweights", "bilinear"),
    ],
)
def test_the_distribution_is_timms(config, interpolation):
    image, policy = PHOTO.resize((16, 12)), timms(config, interpolation)
    step = pickle.loads(pickle.dumps(fl.TimmAugment(config, interpolation=interpolation)))
    theirs = np.stack([chw(policy(image)) for _ in range(1500)])
    assert_alike(ours(step, image=image, rows=1500), theirs)


@pytest.mark.parametrize(
    ("sections", "distribution"),
    [("m5-mstd1", stats.norm(5, 1)), ("m8-mstd101", stats.uniform(0, 8))],
)
def test_magnitudes_are_drawn_as_the_config_says(sections, distribution):
    ramp = np.arange(256, dtype=np.uint8).reshape(1, 256)
    made = ours(fl.TimmAugment(f"rand-n1-p1-t3a-{sections}"), image=ramp, rows=6000)[:, 0, 0]
    solarized = made[made[:, -1] == 0]
    magnitudes = ((solarized != ramp).sum(axis=1) + 0.5) / 256 * 10
    assert stats.kstest(magnitudes, distribution.cdf).pvalue > 1e-3


def test_a_weighted_set_draws_no_operation_twice():
    # With every operation at magnitude 0 once, a flat image is inverted and posterised once each.
    made = ours(fl.TimmAugment("rand-n15-p1-m0-tweights"), image=Image.new("L", (4, 4)), rows=99)
    assert set(np.unique(made)) == {240, 255}


def test_masks_and_clips_follow():
    step = fl.TimmAugment("rand-n1-p1-m7-tweights", interpolation="random", fill=0)
    image = np.zeros((400, 1, 30, 40), np.uint8)
    image[..., 8:20, 10:30] = 255
    dataset = fl.from_arrays({"image": image, "mask": image // 255})
    [batch] = fl.Loader(dataset.transform("image", step, mask="mask"), 400)
    moved = (batch["mask"] != image // 255).any(axis=(1, 2, 3))
    assert moved.mean() > 0.8
    assert ((batch["image"] > 127) != batch["mask"])[moved].mean(axis=(1, 2, 3)).max() < 0.01
    clips = fl.from_arrays({"image": np.stack([image, image], axis=1)})
    [frames] = fl.Loader(clips.transform("image", step), 400)
    assert np.array_equal(frames["image"][:, 0], frames["image"][:, 1])


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("augmix-m5-w4", r'begin with "rand".*"augmix-m5-w4".*AutoAugment'),
        ("original", 'begin with "rand"'),
        ("random-m9", 'begin with "rand"'),
        ("rand-m9-w0", 'section "w0".*tweights'),
        ("rand-tweight", 'section "tweight"'),
        ("rand-m9-", 'section ""'),
        ("rand-mstdinf", 'section "mstdinf"'),
        ("rand-inc", "inc must be followed by a whole number"),
        ("rand-m9.5", "m must be followed by a whole number"),
        ("rand-p1.5", "p must be followed by a number from 0 to 1"),
        ("rand-m9-n2-m8", 'section "m8": an earlier section'),
        ("rand-n15-t3aw", "n must be at most 14"),
        (9, "config must be a string"),
    ],
)
def test_other_configs_are_refused(config, words):
    with pytest.raises(ValueError, match=words):
        fl.TimmAugment(config)


@pytest.mark.parametrize("size", [(50, 40), (60, 6), (5, 60)])
def test_crops_are_timms_even_when_it_falls_back(size):
    draw, image = transforms.RandomResizedCropAndInterpolation.get_params, Image.new("L", size)
    top, left, height, width = np.transpose(
        [draw(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(600)]
    )
    mine = crop_boxes(*size, fl.RandomResizedCrop(60, interpolation="nearest"), 600)
    for ours_, theirs in zip(mine.T, (left, top, left + width, top + height), strict=True):
        assert stats.ks_2samp(ours_, theirs, method="asymp").pvalue > 1e-3


def test_erasing_is_timms_in_pixel_mode():
    erase = random_erasing.RandomErasing(0.25, mode="pixel", device="cpu")
    theirs = erase(torch.zeros(2000, 1, 20, 24)).numpy()
    step = fl.RandomErasing(0.25, (0.02, 1 / 3), (0.3, 1 / 0.3), value="random")
    mine = ours(fl.Normalize([0], [1]), step, image=Image.new("L", (24, 20)), rows=2000)
    for measure in (
        lambda made: made.any(axis=2).sum(axis=(1, 2)),
        lambda made: made.any(axis=3).sum(axis=(1, 2)),
        lambda made: made[made != 0],
    ):
        assert stats.ks_2samp(measure(mine), measure(theirs), method="asymp").pvalue > 1e-3
