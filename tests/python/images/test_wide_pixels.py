"""Arrays of uint16, float32 and many channels, against torchvision v2 and Pillow."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import InterpolationMode, v2

import feedline as fl

FILTERS = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC, "lanczos": Image.LANCZOS}


def samples(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    if dtype == "float32":
        return rng.normal(0, 1000, shape).astype(dtype)
    return rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def holding(*images):
    return fl.from_arrays({"image": np.stack(images)})


def ours(image, *steps):
    return holding(image).transform("image", *steps)[0]["image"]


def theirs(image, *steps):
    """In float64, since torch cannot flip or pad uint16."""
    return v2.Compose(steps)(torch.from_numpy(image.astype(np.float64))).numpy()


def exact_geometry(rng, channels):
    """A step's name and arguments, with nothing left to chance and no blending."""
    size = [int(side) for side in rng.integers(3, 40, 2)]
    border = [int(side) for side in rng.integers(0, 3, 4)]
    return [
        ("CenterCrop", {"size": size}),
        ("RandomHorizontalFlip", {"p": 1.0}),
        ("RandomVerticalFlip", {"p": 1.0}),
        ("Pad", {"padding": border, "fill": 200}),
        ("Pad", {"padding": border, "fill": list(range(1, channels + 1))}),
        ("Pad", {"padding": border, "padding_mode": "edge"}),
        ("Pad", {"padding": border, "padding_mode": "reflect"}),
        ("Pad", {"padding": border, "padding_mode": "symmetric"}),
    ][rng.integers(8)]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_crops_flips_and_pads_are_exact(dtype):
    rng = np.random.default_rng(0)
    for seed in range(60):
        channels = int(rng.choice([1, 2, 3, 4, 5, 13]))
        image = samples((channels, *rng.integers(14, 40, 2)), dtype, seed)
        chain = [exact_geometry(rng, channels) for _ in range(rng.integers(1, 4))]
        expected = theirs(image, *(getattr(v2, name)(**given) for name, given in chain))
        steps = [getattr(fl, name)(**given) for name, given in chain]
        if rng.integers(2):
            image = image.transpose(1, 2, 0)
        if rng.integers(2):
            steps, expected = [*steps, fl.ChannelsLast()], expected.transpose(1, 2, 0)
        np.testing.assert_array_equal(ours(image, *steps), expected.astype(dtype), strict=True)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_resizing_is_torchvisions(dtype, interpolation):
    rng = np.random.default_rng(1)
    for seed in range(25):
        image = samples((int(rng.choice([2, 5, 9])), *rng.integers(12, 70, 2)), dtype, seed)
        size = [int(side) for side in rng.integers(2, 70, 2)]
        flips = rng.integers(2, size=3).tolist()
        made, expected = (
            run(
                given,
                steps.CenterCrop([side - 2 for side in image.shape[1:]]),
                steps.RandomHorizontalFlip(flips[0]),
                steps.RandomVerticalFlip(flips[1]),
                steps.Resize(size, InterpolationMode(interpolation)),
                steps.RandomHorizontalFlip(flips[2]),
                steps.CenterCrop([side - side // 4 for side in size]),
            )
            for run, steps, given in [
                (ours, fl, image.transpose(1, 2, 0) if seed % 2 else image),
                (theirs, v2, image),
            ]
        )
        assert made.dtype == dtype
        if dtype != "float32":
            expected = expected.clip(0, np.iinfo(dtype).max)
        np.testing.assert_allclose(made, expected, atol=0.002 if dtype == "float32" else 0.53)


@pytest.mark.parametrize("interpolation", FILTERS)
def test_resizing_is_pillows(interpolation):
    resample = FILTERS[interpolation]
    for height, width in (17, 23), (90, 41), (45, 100), (1, 1):
        depths = samples((45, 62), "uint16") // 2 + 16000  # Pillow clips between its two passes
        for image, tolerance in (depths, 1), (samples((45, 62), "float32"), 0.002):
            expected = np.asarray(Image.fromarray(image).resize((width, height), resample))
            (made,) = ours(image, fl.Resize((height, width), interpolation))
            np.testing.assert_allclose(made.astype(float), expected, rtol=0, atol=tolerance)


def test_nearest_picks_the_pixels_that_pillow_does():
    """Pillow's mode I;16 breaks ties in another way than its modes F and L, which masks follow."""
    depths = samples((45, 62), "uint16")
    for size in (17, 23), (90, 41), (45, 100):
        expected = Image.fromarray(depths.astype("float32")).resize(size[::-1], Image.NEAREST)
        np.testing.assert_array_equal(ours(depths, fl.Resize(size, "nearest"))[0], expected)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(16, 24), (64, 96), (32, 17), (23, 48), (13, 77), (96, 16)])
def test_nan_and_infinity_reach_the_pixels_that_they_do_in_pillow_and_torch(size, interpolation):
    image = samples((32, 48), "float32")
    image[5, 7], image[0, 47], image[20, 30], image[21, 33] = np.nan, np.inf, -np.inf, np.inf
    made = ours(image, fl.Resize(size, interpolation))
    pillow = Image.fromarray(image).resize(size[::-1], FILTERS[interpolation])
    np.testing.assert_allclose(made[0], np.asarray(pillow), atol=0.002)
    np.testing.assert_allclose(
        made, theirs(image[None], v2.Resize(size, InterpolationMode(interpolation))), atol=0.002
    )
    assert np.isnan(made).any()
    assert np.isfinite(made).mean() > 0.8


def test_moving_floats_keeps_their_bits():
    image = np.array([[np.nan, -0.0, np.inf], [1e-42, -np.inf, 3e38]], np.float32)
    made = ours(image, fl.RandomHorizontalFlip(1), fl.Resize((4, 3), "nearest"))
    assert made.tobytes() == image[:, ::-1].repeat(2, 0).tobytes()


@pytest.mark.parametrize("fill", [np.nan, -np.inf, -9999.5])
def test_floats_take_any_fill(fill):
    image = samples((2, 5, 6), "float32")
    expected = np.pad(image, [(0, 0), (1, 1), (1, 1)], constant_values=fill)
    np.testing.assert_array_equal(ours(image, fl.Pad(1, fill)), expected)


@pytest.mark.parametrize("result", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_normalize_is_torchvisions(dtype, result):
    image = samples((7, 19, 32 if dtype == "uint16" else 21), dtype)  # 32 fills cache lines
    mean, std = np.linspace(0.1, 0.7, 7).tolist(), np.linspace(0.2, 0.9, 7).tolist()
    scaled = v2.ToDtype(torch.float32, scale=True)(torch.from_numpy(image))
    expected = v2.Normalize(mean, std)(scaled).to(getattr(torch, result))
    dataset = holding(image).transform("image", fl.Normalize(mean, std, dtype=result))
    (batch,) = fl.Loader(dataset, 1, to="torch")
    torch.testing.assert_close(batch["image"][0], expected)


def test_a_cast_lets_normalize_work_in_the_images_own_units():
    image = samples((9, 11), "uint16")
    made = ours(image, fl.RandomVerticalFlip(1), fl.Cast("float32"), fl.Normalize([3000], [500]))
    np.testing.assert_array_equal(made[0], (image[::-1].astype("float32") - 3000) / 500)


STEPS = [
    fl.RandomResizedCrop((15, 18), interpolation="bicubic"),
    fl.Resize(21),
    fl.Pad(2, 7),
    fl.RandomCrop(12, pad_if_needed=True),
    fl.RandomHorizontalFlip(),
    fl.RandomErasing(1, value=9),
    fl.RandomApply([fl.RandomErasing(1), fl.RandomVerticalFlip(1)]),
    fl.Letterbox(20),
    fl.Cast("float32"),
    fl.Cast("float32"),
]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_a_chain_gives_what_its_steps_give_one_by_one(dtype):
    rng = np.random.default_rng(2)
    for seed in range(40):
        steps = [STEPS[i] for i in rng.integers(len(STEPS), size=4)]
        steps += [fl.Normalize([0.5], [2]), fl.RandomErasing(1, value="random")][: seed % 3]
        dataset = holding(samples((3 + seed % 2 * 2, 24, 30), dtype, seed))
        source = "image"
        for number, step in enumerate(steps):
            dataset, source = dataset.transform(source, step, into=str(number)), str(number)
        fused, separate = dataset.select(source)[0], dataset[0]
        np.testing.assert_array_equal(fused[source], separate[source], strict=True)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((20, 30), (1, 20, 30)),
        ((13, 20, 30), (13, 20, 30)),
        ((20, 30, 13), (13, 20, 30)),
        ((200, 16, 16), (200, 16, 16)),
        ((2, 30, 3), (3, 2, 30)),
        ((6, 20, 30, 2), (6, 2, 20, 30)),
    ],
)
def test_where_the_channels_are(shape, expected):
    assert ours(samples(shape, "uint16"), fl.RandomVerticalFlip()).shape == expected


def test_as_image_says_where_the_channels_are():
    cube = samples((6, 8, 50), "float32")
    made = ours(cube, fl.AsImage("HWC"), fl.RandomVerticalFlip(1))
    np.testing.assert_array_equal(made, cube[::-1].transpose(2, 0, 1))
    np.testing.assert_array_equal(ours(cube.T, fl.AsImage("CHW")), cube.T)


def test_a_varying_number_of_channels_is_not_taken_for_the_width():
    cubes = [samples((9, 9, last), "float32") for last in (2, 5)]
    rows = fl.from_arrays({"image": cubes})
    with pytest.raises(fl.DataError, match=r'\(9, 9, 5\).*seem to be last.*AsImage\("CHW"\)'):
        rows.transform("image", fl.Resize((3, 3)))[1]
    advised = rows.transform("image", fl.AsImage("CHW"), fl.RandomVerticalFlip(1))
    np.testing.assert_array_equal(advised[1]["image"], cubes[1][:, ::-1])


def test_a_fourth_band_is_not_alpha():
    image = samples((4, 16, 16), "uint8")
    image[3] = 0
    expected = theirs(image, v2.Resize(8))
    np.testing.assert_allclose(ours(image, fl.AsImage("CHW"), fl.Resize(8)), expected, atol=0.51)
    np.testing.assert_allclose(ours(image.astype("uint16"), fl.Resize(8)), expected, atol=0.51)


def test_a_clip_gets_what_each_of_its_frames_would():
    clip = samples((3, 2, 20, 24), "uint16")
    steps = fl.RandomResizedCrop(9), fl.Pad(1, 60000), fl.Normalize([0, 1], [1, 2])
    np.testing.assert_array_equal(ours(clip, *steps), [ours(frame, *steps) for frame in clip])


def uneven_scene(row):
    return {"image": samples((20 + row["n"], 30, 2 if row["n"] == 99 else 5), "float32", row["n"])}


def test_a_functions_uneven_images_keep_their_channels():
    rows = fl.from_arrays({"n": [*range(19), 99]})
    dataset = rows.map(uneven_scene, uneven=["image"]).transform("image", fl.Resize((8, 8)))
    dataset = pickle.loads(pickle.dumps(dataset))
    assert dataset.schema["image"] == ("float32", (5, 8, 8))
    expected = theirs(uneven_scene({"n": 3})["image"].transpose(2, 0, 1), v2.Resize((8, 8)))
    np.testing.assert_allclose(dataset[3]["image"], expected, atol=0.002)
    with pytest.raises(fl.DataError, match=r"\(119, 30, 2\), but other rows have 5 channels"):
        dataset[19]


def test_a_cast_still_checks_the_range():
    with pytest.raises(fl.DataError, match="float16 cannot hold 65535"):
        ours(np.full((4, 4), 65535, "uint16"), fl.CenterCrop(2), fl.Cast("float16"))


@pytest.mark.parametrize(
    ("dtype", "channels", "step", "words"),
    [
        ("uint16", 3, fl.ColorJitter(1), "ColorJitter.*needs uint8 pixels with 1, 3 or 4"),
        ("float32", 3, fl.RandomRotation(5), "needs uint8 pixels"),
        ("uint8", 5, fl.RandAugment(), "needs uint8 pixels"),
        ("uint8", 2, fl.GaussianBlur(3), "needs uint8 pixels"),
        ("uint16", 1, fl.RandomApply([fl.RandomGrayscale()]), "needs uint8 pixels"),
        ("uint16", 3, fl.TimmAugment("rand-m9"), "needs uint8 pixels"),
        ("float32", 2, fl.RandomApply([fl.Normalize([1], [2])]), "Normalize would make some rows"),
        ("float32", 2, fl.RandomChoice([[], fl.Normalize([1], [2])]), "put it outside"),
        ("int16", 1, fl.Resize(4), r'put Cast\("float32"\) before it'),
        ("uint8", 3, fl.Pad(1, 256), "on uint8 pixels fill must be from 0 to 255"),
        ("uint16", 1, fl.Pad(1, -1), "from 0 to 65535"),
        ("uint16", 1, fl.Pad(1, np.nan), "from 0 to 65535"),
        ("uint16", 5, fl.Normalize([0] * 6, [1]), "mean has 6 values, for 5 channels"),
        ("uint16", 5, fl.AsImage("CHW", channels=6), "does not have 6 channels"),
    ],
)
def test_mistakes_show_when_the_pipeline_is_built(dtype, channels, step, words):
    with pytest.raises(ValueError, match=words):
        holding(np.zeros((channels, 9, 9), dtype)).transform("image", step)


def test_other_numbers_are_pixels_after_a_cast():
    scan = samples((20, 20), "float32").astype("int16")
    made = ours(scan, fl.Cast("float32"), fl.Resize(7))
    np.testing.assert_allclose(made, theirs(scan[None], v2.Resize(7)), atol=0.002)


def test_the_limit_on_pixels_counts_channels_and_depth(monkeypatch):
    monkeypatch.setenv("FEEDLINE_MAX_PIXELS", "1000")
    assert ours(samples((2, 9, 9), "uint16"), fl.Resize(30)).shape == (2, 30, 30)
    for steps in [fl.Resize(30)], [fl.Pad(9), fl.CenterCrop(2)]:
        with pytest.raises(fl.DataError, match=r"2 float32 counts as 2.*FEEDLINE_MAX_PIXELS"):
            ours(samples((2, 9, 9), "float32"), *steps)


def test_a_cast_is_blamed_only_where_it_may_be_at_fault():
    turn, cast = fl.RandomRotation(9), fl.Cast("float32")
    bands = fl.from_arrays({"image": np.zeros((1, 13, 20, 20), np.uint16)})
    with pytest.raises(ValueError, match=r"leave it out$"):
        bands.transform("image", turn)
    photos = fl.from_arrays({"image": np.zeros((1, 3, 20, 20), np.uint8)})
    with pytest.raises(ValueError, match="if a Cast has widened them, put it before that"):
        photos.transform("image", cast, turn)
    assert photos.transform("image", turn, cast)[0]["image"].dtype == np.float32
