"""Random transforms draw from the distributions of torchvision and timm."""

import itertools

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data import auto_augment, create_transform
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import feedline as fl
from policies.comparing import PHOTO, assert_alike, assert_drawn_from
from transforms.comparing import LEVEL, as_tensor, assert_same, copies_of, in_python, one_batch

BILINEAR = InterpolationMode.BILINEAR
ROWS = 150


def assert_drawn_alike(transform, scale=1):
    """`scale` turns the results into levels."""
    dataset = copies_of(rows=ROWS).transform("image", transform)
    assert not in_python(dataset)
    mine = one_batch(dataset, to="torch")["image"]
    theirs = torch.stack([as_tensor(transform(PHOTO)) for _ in range(ROWS)])
    assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
    assert_alike(mine.numpy() * scale, theirs.numpy() * scale)


RANDOM = {
    "resized crop": lambda t: t.RandomResizedCrop(16, scale=(0.05, 0.3), ratio=(0.2, 0.6)),
    "cifar": lambda t: t.Compose([t.RandomCrop(28, (9, 0, 0, 2)), t.RandomHorizontalFlip(0.2)]),
    "small image": lambda t: t.RandomCrop(48, pad_if_needed=True, fill=200),
    "affine": lambda t: t.RandomAffine(20, (0.3, 0.1), (0.7, 1), 10, BILINEAR, fill=255),
    "simclr": lambda t: t.Compose(
        [t.RandomApply([t.ColorJitter(0.8, 0.2, 0.8, 0.1)], 0.6), t.RandomGrayscale(0.3)]
    ),
    "rand augment": lambda t: t.RandAugment(3, 20, interpolation=BILINEAR, fill=[255] * 3),
    "trivial": lambda t: t.TrivialAugmentWide(interpolation=BILINEAR),
    "auto augment": lambda t: t.AutoAugment(t.AutoAugmentPolicy.SVHN),
}


@pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("case", RANDOM)
def test_random_transforms(t, case):
    assert_drawn_alike(RANDOM[case](t))


@pytest.mark.parametrize(
    "transform",
    [
        v2.RandomPhotometricDistort(brightness=(0.3, 0.9), p=0.8),
        v2.RandomZoomOut(fill=255, side_range=(1, 2), p=0.8),
        v2.RandomResize(10, 40),
        v2.RandomShortestSize([10, 20, 40], max_size=45),
        v2.ScaleJitter((30, 12), (0.8, 2)),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_transforms_that_only_v2_has(transform):
    assert_drawn_alike(v2.Compose([transform, v2.CenterCrop(24)]))


@pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
def test_erasing_before_and_after_normalize(t):
    def erase(value):
        return t.RandomErasing(0.8, (0.2, 0.4), value=value)

    normalize = t.Normalize([0.5], [0.5])
    for rest in [erase(1), normalize], [normalize, erase(0)], [erase("random")], [erase(0.5)]:
        assert_drawn_alike(t.Compose([v1.ToTensor(), *rest]), 128)


@pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
def test_choices_and_orders(t):
    parts = [t.Pad((1, 0, 0, 0)), t.RandomInvert(1), t.RandomHorizontalFlip(1)]
    dataset = copies_of(rows=300).transform("image", t.RandomOrder(parts))
    assert not in_python(dataset)
    orders = [(t.Compose(order)(PHOTO), 1) for order in itertools.permutations(parts)]
    assert_drawn_from(one_batch(dataset)["image"], orders)

    dataset = copies_of(rows=300).transform("image", t.RandomChoice(parts[1:], [3, 1]))
    assert_drawn_from(one_batch(dataset)["image"], [(parts[1](PHOTO), 3), (parts[2](PHOTO), 1)])


@pytest.mark.parametrize(
    "options",
    [
        {"interpolation": "random", "vflip": 0.3, "re_prob": 0.9},
        {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.5, "re_mode": "pixel"},
        {"auto_augment": "rand-m7-n3-p0.9-mstd101", "use_prefetcher": True},
        {"color_jitter_prob": 0.5, "grayscale_prob": 0.2, "gaussian_blur_prob": 0.5},
    ],
)
def test_timm_for_training(options):
    transform = create_transform(24, is_training=True, **options)
    assert_drawn_alike(transform, 1 if options.get("use_prefetcher") else 58)


@pytest.mark.parametrize(
    "config", ["m3-n1-p0.7-mstd0.5-mmax12", "m9-inc1", "m4-mstd101", "t3a", "t3aw", "tweights"]
)
def test_timms_policy_is_read_back_from_its_operations(config):
    hparams = {"img_mean": (1, 2, 3), "interpolation": Image.Resampling.BICUBIC}
    policy = auto_augment.rand_augment_transform(f"rand-{config}", hparams)
    step = fl.TimmAugment(f"rand-{config}", interpolation="bicubic", fill=(1, 2, 3))
    translated, written = (copies_of(rows=60).transform("image", each) for each in (policy, step))
    assert np.array_equal(translated.column("image"), written.column("image"))


@pytest.mark.parametrize("use_prefetcher", [False, True])
@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"interpolation": "bicubic", "crop_pct": 0.9}, []),
        ({"crop_mode": "squash"}, []),
        ({"is_training": True, "no_aug": True}, []),
        ({"crop_mode": "border"}, ["ResizeKeepRatio, CenterCropOrPad"]),
        ({"crop_border_pixels": 2}, ["TrimBorder"]),
    ],
)
def test_timm_for_evaluation(options, names, use_prefetcher):
    transform = create_transform(24, use_prefetcher=use_prefetcher, **options)
    dataset = copies_of().transform("image", transform)
    assert in_python(dataset) == names
    assert_same(dataset, transform(PHOTO), 0.5 if use_prefetcher else 0.5 * LEVEL / 0.224)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"auto_augment": "v0"}, ["AutoAugment"]),
        ({"auto_augment": "augmix-m3"}, ["AugMixAugment"]),
        ({"re_prob": 1, "re_mode": "rand"}, ["RandomErasing"]),
        ({"re_prob": 1, "re_count": 3}, ["RandomErasing"]),
    ],
)
def test_timms_other_options_run_in_python(options, names):
    dataset = copies_of().transform("image", create_transform(24, is_training=True, **options))
    assert in_python(dataset) == names
    assert dataset[0]["image"].shape == (3, 24, 24)


def test_a_policy_of_timm_that_was_edited_runs_in_python():
    edits = [
        lambda policy: policy.ops.pop(),
        lambda policy: setattr(policy.ops[3], "prob", 1),
        lambda policy: setattr(policy.ops[0], "aug_fn", lambda image, **_: image),
        lambda policy: [each.hparams.update(translate_pct=0.1) for each in policy.ops],
    ]
    for edit in edits:
        policy = auto_augment.rand_augment_transform("rand-m9", {})
        edit(policy)
        assert in_python(copies_of().transform("image", policy)) == ["RandAugment"]
