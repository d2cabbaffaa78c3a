"""Lanczos, bicubic warps and a random choice of filter, against Pillow where it has them."""

import numpy as np
import pytest
from PIL import Image
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

import feedline as fl
from policies.comparing import PHOTO, assert_drawn_from, ours
from support.pictures import chw

BICUBIC = InterpolationMode.BICUBIC


def noise(rng, longest):
    shape = *rng.integers(1, longest, 2), 3
    return Image.fromarray(rng.integers(256, size=shape, dtype=np.uint8))


def errors(mine, theirs):
    assert mine.shape == chw(theirs).shape
    return np.abs(mine.astype(int) - chw(theirs))


def test_lanczos_resizes_are_pillows():
    rng = np.random.default_rng(0)
    for _ in range(40):
        image, (width, height) = noise(rng, 90), rng.integers(1, 90, 2).tolist()
        [mine] = ours(fl.Resize((height, width), Image.LANCZOS), image=image)
        # Pillow resizes horizontally first, except that recent versions sometimes do not.
        across = image.resize((width, image.height), Image.LANCZOS)
        wrong = errors(mine, across.resize((width, height), Image.LANCZOS))
        assert wrong.max() <= 2
        assert wrong.mean() < 0.05


def test_bicubic_warps_are_pillows():
    rng = np.random.default_rng(0)
    for case in range(60):
        image = noise(rng, 60).convert("RGB" if case % 4 else "L")
        # Some cases only shear, which takes another path.
        angle, scale, down = rng.uniform([-180, 0.2, -40], [180, 3, 40]) if case % 3 else (0, 1, 0)
        across, centre = rng.uniform(-60, 60), rng.uniform(0, 40, 2).tolist()
        options = {"interpolation": BICUBIC, "fill": 77, "center": centre}
        step = fl.RandomAffine(
            [angle] * 2, scale=[scale] * 2, shear=[across, across, down, down], **options
        )
        theirs = functional.affine(image, float(angle), [0, 0], scale, [across, down], **options)
        wrong = errors(ours(step, image=image)[0], theirs)
        assert wrong.max() <= 1
        assert wrong.sum() <= 3 + 0.1 * wrong.size


@pytest.mark.parametrize("angle", [17.0, -118.0, 180.0])
def test_a_bicubic_rotation_can_expand(angle):
    [mine] = ours(fl.RandomRotation((angle, angle), "bicubic", expand=True, fill=(1, 2, 3)))
    theirs = PHOTO.rotate(angle, Image.BICUBIC, expand=True, fillcolor=(1, 2, 3))
    assert errors(mine, theirs).max() <= 1


def lanczos_weights(points, length):
    """For each point, the weight of each pixel. Pixels beyond an edge repeat the edge."""
    pixels = np.arange(-3, length + 3)
    distances = points[:, None] - pixels - 0.5
    weights = np.sinc(distances) * np.sinc(distances / 3) * (np.abs(distances) < 3)
    return weights / weights.sum(1, keepdims=True) @ np.eye(length)[pixels.clip(0, length - 1)]


@pytest.mark.parametrize("angle", [0.0, 17.0, -118.0])
def test_a_lanczos_warp_weighs_each_pixel_by_its_distance(angle):
    image = np.random.default_rng(0).integers(256, size=(20, 31, 3), dtype=np.uint8)
    step = fl.RandomRotation((angle, angle), "lanczos", fill=(1, 2, 3))
    [mine] = ours(step, image=Image.fromarray(image))
    y, x = np.mgrid[:20, :31]
    middle = 15.5 + 10j
    points = (x + 0.5 + (y + 0.5) * 1j - middle) * np.exp(1j * np.radians(angle)) + middle
    inside = (points.real >= 0) & (points.real < 31) & (points.imag >= 0) & (points.imag < 20)
    down, across = (
        lanczos_weights(points.imag[inside], 20),
        lanczos_weights(points.real[inside], 31),
    )
    exact = np.einsum("py,yxc,px->cp", down, image, across).clip(0, 255)
    assert np.abs(mine[:, inside] - exact).max() < 0.75
    assert (mine[:, ~inside].T == (1, 2, 3)).all()


@pytest.mark.parametrize("interpolation", ["bicubic", "lanczos"])
def test_extreme_warps_give_only_the_image_and_the_fill(interpolation):
    flat = Image.new("L", (9, 7), 201)
    for scale in 1e-6, 1e-3, 1, 1e6:
        step = fl.RandomAffine(
            180, (1, 1), (scale, scale), (89, 89.999, -89.999, 89.999), interpolation
        )
        assert set(np.unique(ours(step, image=flat, rows=200))) <= {0, 201}


@pytest.mark.parametrize(
    ("interpolation", "filters"),
    [
        ("random", [Image.BILINEAR, Image.BICUBIC]),
        (("lanczos", InterpolationMode.NEAREST, Image.LANCZOS), [1, 0, 1]),
    ],
)
def test_each_image_draws_its_filter(interpolation, filters):
    outcomes = [(PHOTO.resize((50, 20), one), 1) for one in filters]
    whole = {"scale": (1, 1), "ratio": (43 / 31, 43 / 31)}
    for step in (
        fl.Resize((20, 50), interpolation),
        fl.RandomResizedCrop((20, 50), **whole, interpolation=interpolation),
    ):
        assert_drawn_from(ours(step, rows=400), outcomes)


def test_a_warp_draws_its_filter():
    def turn(interpolation):
        return fl.RandomRotation((20, 20), interpolation)

    outcomes = [(ours(turn(name))[0].transpose(1, 2, 0), 1) for name in ("bilinear", "bicubic")]
    assert_drawn_from(ours(turn("random"), rows=400), outcomes)


def test_a_resize_with_several_filters_counts_as_random():
    images = fl.from_arrays({"image": chw(PHOTO)[None]})
    with pytest.warns(fl.FeedlineWarning, match="Resize"):
        images.transform("image", fl.Resize(8, "random")).cache()


@pytest.mark.parametrize(
    ("interpolation", "words"),
    [([], "from 1 to 16 filters"), (["bicubic", "random"], 'but not "random"'), ([None], "names")],
)
def test_bad_lists_are_refused(interpolation, words):
    with pytest.raises(ValueError, match=words):
        fl.Resize(8, interpolation)
