"""AutoAugment against torchvision's."""

import itertools

import numpy as np
import pytest
import torch
from torchvision.transforms import AutoAugmentPolicy, v2

import feedline as fl
from policies.comparing import PHOTO, assert_alike, assert_drawn_from, ours
from support.pictures import chw


def ways(policy, name, probability, magnitude, image):
    """What one operation of a sub-policy can do, as pairs of a strength and its chance."""
    table, is_signed = policy._AUGMENTATION_SPACE[name]
    strength = 0.0 if magnitude is None else float(table(10, *image.shape[1:])[magnitude])
    signs = (1, -1) if is_signed else (1,)
    return [(None, 1 - probability), *((s * strength, probability / len(signs)) for s in signs)]


def outcomes(policy, image):
    for operations in policy._policies:
        for path in itertools.product(*(ways(policy, *one, image) for one in operations)):
            made = image
            for (name, _, _), (strength, _) in zip(operations, path, strict=True):
                if strength is not None:
                    options = policy.interpolation, policy._fill
                    made = policy._apply_image_or_video_transform(made, name, strength, *options)
            if chance := path[0][1] * path[1][1]:
                yield made.permute(1, 2, 0).numpy(), chance


@pytest.mark.parametrize("name", list(AutoAugmentPolicy))
def test_a_policy_gives_torchvisions_images_as_often(name):
    image = PHOTO.crop((0, 0, 25, 19))
    possible = list(outcomes(v2.AutoAugment(name, fill=7), torch.tensor(chw(image))))
    # Shears by a fifth put whole rows of pixels exactly between two neighbours.
    made = ours(fl.AutoAugment(name, fill=7), image=image, rows=5000)
    assert_drawn_from(made, possible, tolerance=2, ties=0.04)


def test_the_defaults_are_torchvisions():
    torch.manual_seed(0)
    image, step = PHOTO.resize((16, 12)), v2.AutoAugment()
    theirs = np.stack([chw(step(image)) for _ in range(600)])
    assert_alike(ours(fl.AutoAugment(), image=image, rows=600), theirs)


def test_an_unknown_policy_is_refused():
    with pytest.raises(ValueError, match='"imagenet", "cifar10", "svhn", not "v0"'):
        fl.AutoAugment("v0")
