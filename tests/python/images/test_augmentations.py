"""The steps of training recipes against torchvision's, on uint8 tensors."""

import collections
import io
import pickle

import numpy as np
import pytest
import torch
import torchvision.transforms.v2 as reference
from PIL import Image
from scipy import stats

import feedline as fl
from support.pictures import chw, picture

IMAGE = np.ascontiguousarray(chw(picture(71, 52)))


def ours(*steps, image=IMAGE, rows=1):
    dataset = fl.from_arrays({"image": np.broadcast_to(image, (rows, *image.shape))})
    [batch] = fl.Loader(dataset.transform("image", *steps), rows, prefetch=1)
    return batch["image"]


def errors(mine, theirs):
    assert mine.shape == tuple(theirs.shape)
    return np.abs(mine.astype(np.float64) - np.asarray(theirs))


def twice(value):
    return value, value


COLOURS = [
    *(
        ("ColorJitter", {name: twice(factor)})
        for name in ("brightness", "contrast", "saturation")
        for factor in (0.0, 0.37, 1.8)
    ),
    *(("ColorJitter", {"hue": twice(shift)}) for shift in (-0.5, -0.07, 0.21, 0.5)),
    ("RandomGrayscale", {"p": 1.0}),
    ("RandomSolarize", {"threshold": 128, "p": 1.0}),
    ("RandomSolarize", {"threshold": 99.5, "p": 1.0}),
    ("GaussianBlur", {"kernel_size": 23, "sigma": 1.7}),
    ("GaussianBlur", {"kernel_size": (9, 3), "sigma": 4.0}),
    ("GaussianBlur", {"kernel_size": 5, "sigma": 0.1}),
    ("Pad", {"padding": 3}),
    ("Pad", {"padding": (3, 5), "fill": 9}),
    *(
        ("Pad", {"padding": (1, 20, 7, 0), "padding_mode": mode})
        for mode in ("edge", "reflect", "symmetric")
    ),
]


@pytest.mark.parametrize(("name", "arguments"), COLOURS, ids=str)
def test_colours_and_borders_at_fixed_parameters(name, arguments):
    noise = np.random.default_rng(0).integers(256, size=(2, 3, 40, 33), dtype=np.uint8)
    for image in IMAGE, IMAGE[:1], noise:
        theirs = getattr(reference, name)(**arguments)(torch.tensor(image))
        wrong = errors(ours(getattr(fl, name)(**arguments), image=image)[0], theirs)
        assert wrong.max() <= (0 if name in ("Pad", "RandomSolarize") else 1)


WARPS = [
    ("RandomRotation", {"degrees": twice(31.0)}),
    ("RandomRotation", {"degrees": twice(-160.0), "center": [20, 30], "fill": (1, 200, 3)}),
    ("RandomRotation", {"degrees": twice(17.0), "expand": True}),
    ("RandomRotation", {"degrees": twice(-118.0), "expand": True}),
    (
        "RandomAffine",
        {"degrees": twice(12.0), "scale": twice(0.7), "shear": (*twice(20), *twice(-9))},
    ),
    ("RandomAffine", {"degrees": 0, "scale": twice(1.6), "shear": twice(-31), "center": [3, 40]}),
]


@pytest.mark.parametrize(("name", "arguments"), WARPS, ids=str)
def test_warps_at_fixed_parameters(name, arguments):
    def both(image, **more):
        theirs = getattr(reference, name)(**arguments | more)(torch.tensor(image))
        return ours(getattr(fl, name)(**arguments | more), image=image)[0], theirs

    assert errors(*both(IMAGE)).any(axis=0).mean() < 0.003  # ties between two pixels
    # On the outline, torchvision blends with black as well as with the fill.
    inside = both(np.full_like(IMAGE, 255), interpolation="bilinear", fill=0)[0] == 255
    assert errors(*both(IMAGE, interpolation="bilinear"))[inside].max() <= 2


def outcomes(policy, magnitudes, image):
    """Every image that one of its operations can make, and that operation's name."""
    for name, (table, is_signed) in policy._AUGMENTATION_SPACE.items():
        values = table(policy.num_magnitude_bins, *image.shape[1:])
        for value in [0.0] if values is None else values[magnitudes].tolist():
            for signed in {value, -value} if is_signed else {value}:
                options = policy.interpolation, policy._fill
                yield name, policy._apply_image_or_video_transform(image, name, signed, *options)


@pytest.mark.parametrize(
    ("name", "arguments", "magnitudes"),
    [
        ("RandAugment", {"num_ops": 1}, [9]),
        ("RandAugment", {"num_ops": 1, "magnitude": 23, "interpolation": "bilinear"}, [23]),
        ("TrivialAugmentWide", {"num_magnitude_bins": 5, "interpolation": "bilinear"}, range(5)),
    ],
)
def test_policies_make_torchvisions_images_as_often(name, arguments, magnitudes):
    image = IMAGE[:, :40, :50] // 4 * 3 + 20
    policy = getattr(reference, name)(**arguments)
    names, images = zip(*outcomes(policy, list(magnitudes), torch.tensor(image)), strict=True)
    possible = np.stack(images).astype(np.int16)
    counts, met = collections.Counter(), np.zeros(len(possible), bool)
    for made in ours(getattr(fl, name)(**arguments), image=image, rows=1400):
        distances = np.abs(possible - made)
        matches = (distances > 2).mean(axis=(1, 2, 3)) < 0.01
        assert matches.any()
        met |= matches
        counts[names[distances.mean(axis=(1, 2, 3)).argmin()]] += 1
    assert met.all()
    assert name != "RandAugment" or stats.chisquare(list(counts.values())).pvalue > 1e-3
    assert len(counts) == 14


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ColorJitter", {"brightness": 1.3, "contrast": 0.8, "saturation": 0.8, "hue": 0.2}),
        ("RandomGrayscale", {}),
        ("RandomSolarize", {"threshold": 100}),
        ("GaussianBlur", {"kernel_size": 7}),
        ("RandomRotation", {"degrees": (-10, 80)}),
        (
            "RandomAffine",
            {"degrees": 20, "translate": (0.4, 0.1), "scale": (0.5, 1.2), "shear": 25},
        ),
        ("RandomErasing", {}),
        ("RandAugment", {"num_ops": 3}),
        ("TrivialAugmentWide", {}),
    ],
)
def test_distributions_are_torchvisions(name, arguments):
    image, rows = IMAGE[:, :24, :32], 600
    torch.manual_seed(0)
    step = getattr(reference, name)(**arguments)
    theirs = np.stack([step(torch.tensor(image)) for _ in range(rows)])
    mine = ours(getattr(fl, name)(**arguments), image=image, rows=rows)
    for measure in (
        lambda made: made[:, 0, :8].mean(axis=(1, 2)),
        lambda made: made[:, 2, :, -8:].mean(axis=(1, 2)),
        lambda made: np.abs(np.diff(made.astype(float))).mean(axis=(1, 2, 3)),
    ):
        blur = np.random.default_rng(0).normal(0, 0.3, rows)  # rounding must not decide it
        assert stats.ks_2samp(measure(mine) + blur, measure(theirs) + blur).pvalue > 1e-3


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("layout", [[], [fl.ChannelsLast()]])
def test_erasing_after_normalize(dtype, layout):
    normalize = fl.Normalize([0.4], [0.01], dtype=dtype)
    plain = ours(normalize, *layout, image=IMAGE // 8)[0]
    erase = fl.RandomErasing(1, value=(1, 2, 3))
    made = ours(normalize, *layout, erase, image=IMAGE // 8, rows=30)
    assert np.array_equal(made, ours(erase, image=plain, rows=30))  # on floats that are stored
    for image in made.transpose(0, 3, 1, 2) if layout else made:
        ys, xs = np.nonzero(image[0] == 1)
        assert len(ys) == (np.ptp(ys) + 1) * (np.ptp(xs) + 1) == (image > 0).sum() / 3
        assert (image[:, ys, xs].T == [1, 2, 3]).all()
    noisy = ours(normalize, *layout, fl.RandomErasing(1, value="random"), image=IMAGE // 8, rows=9)
    assert stats.kstest(noisy[noisy != plain].astype(float), "norm").pvalue > 1e-3


def test_random_apply_does_all_or_nothing():
    inner = [fl.RandomSolarize(0, p=1), fl.RandomApply([fl.RandomVerticalFlip(1)], p=1)]
    made = ours(pickle.loads(pickle.dumps(fl.RandomApply(inner, p=0.3))), rows=400)
    applied = (made == 255 - IMAGE[:, ::-1]).all(axis=(1, 2, 3))
    assert (made[~applied] == IMAGE).all()
    assert stats.binomtest(int(applied.sum()), 400, 0.3).pvalue > 1e-3
    assert {image.shape for image in ours(fl.RandomApply([fl.Pad(1)]), rows=20)} == {
        (3, 52, 71),
        (3, 54, 73),
    }


RECIPE = [
    fl.RandomResizedCrop(32),
    fl.RandomApply([fl.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
    fl.RandAugment(interpolation="bilinear"),
    fl.GaussianBlur(5),
    fl.RandomErasing(),
    fl.Normalize([0.5], [0.2]),
    fl.RandomErasing(value="random"),
]


def test_a_clip_gets_what_each_of_its_frames_would():
    clip = np.stack([IMAGE, IMAGE[::-1] // 2, 255 - IMAGE])
    made = ours(*RECIPE, image=clip, rows=30)
    for frame in range(3):
        assert np.array_equal(made[:, frame], ours(*RECIPE, image=clip[frame], rows=30))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: fl.ColorJitter(hue=0.6), "hue must be"),
        (lambda: fl.ColorJitter(brightness=(2, 1)), "least first"),
        (lambda: fl.RandomRotation(-5), "degrees must be"),
        (lambda: fl.RandomRotation(5, "hamming"), "interpolation must be"),
        (lambda: fl.GaussianBlur(4), "must be odd"),
        (lambda: fl.RandAugment(magnitude=31), "below num_magnitude_bins"),
        (lambda: fl.RandomApply([]), "list of steps"),
        (lambda: ours(fl.RandomApply([fl.Normalize([0], [1])])), "put it outside"),
        (lambda: ours(fl.RandomErasing(value="random")), "after Normalize"),
        (lambda: ours(fl.Normalize([0], [1]), fl.ColorJitter(1)), "before Normalize"),
        (lambda: ours(fl.Pad(1, fill=(1, 2, 3, 4))), "4 values, for 3 channels"),
    ],
)
def test_mistakes_are_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("kind", "options"),
    [("JPEG", {"subsampling": 0}), ("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {})],
)
def test_views_are_read_and_parsed_once_and_are_as_if_made_alone(kind, options, tmp_path):
    for n in range(6):
        (tmp_path / f"{n}.jpg").write_bytes(saved(picture(400 + n, 300, n), kind, **options))
    dataset = fl.read_images(tmp_path)
    views = {
        "a": fl.RandomResizedCrop(90),
        "b": fl.RandomResizedCrop(90),
        "c": fl.RandomResizedCrop(9),
    }
    views["d"] = fl.RandomCrop(20)
    for name, step in views.items():
        dataset = dataset.transform("image", step, into=name)
    loader = fl.Loader(dataset, 6, columns=["a", "b"], prefetch=1)
    [(first, second)] = loader
    report = loader.stats().as_dict()
    assert not np.array_equal(first, second)
    assert report["bytes_read"] == sum(file.stat().st_size for file in tmp_path.iterdir())
    assert sum(report["jpeg_indexes"].values()) in (0, 6)
    [together] = fl.Loader(dataset, 6)
    for name in views:
        [(alone,)] = fl.Loader(dataset, 6, columns=[name])
        assert np.array_equal(together[name], alone)


GEOMETRY = [
    fl.RandomResizedCrop(60, scale=(0.3, 1)),
    fl.RandomHorizontalFlip(),
    fl.RandomApply([fl.RandomAffine(30, (0.1, 0.1), interpolation="bilinear", fill=(0, 0, 0))]),
    fl.RandomCrop(64, padding=4),
]


@pytest.mark.parametrize("mode", ["P", "L", "array"])
def test_a_mask_follows_its_image(mode):
    labels = (
        np.random.default_rng(0).integers(1, 9, (4, 5), dtype=np.uint8).repeat(30, 0).repeat(30, 1)
    )
    mask = Image.fromarray(labels, "P" if mode == "P" else "L")
    if mode == "P":
        mask.putpalette(bytes(range(200, 227)))
    row = {
        "image": saved(Image.fromarray(labels * 25), "PNG"),
        "mask": labels if mode == "array" else saved(mask, "PNG"),
    }
    steps = *GEOMETRY, fl.RandomSolarize(0, p=1), fl.Normalize([1], [1 / 255]), fl.RandomErasing(0)
    dataset = fl.from_sequence([row] * 40).transform("image", *steps, mask="mask", mask_fill=255)
    [batch] = fl.Loader(pickle.loads(pickle.dumps(dataset)), 40)
    assert (batch["mask"].shape, batch["mask"].dtype) == ((40, 1, 64, 64), np.uint8)
    assert set(np.unique(batch["mask"])) <= {*np.unique(labels), 255}
    expected = np.where(batch["mask"] == 255, 0, batch["mask"] * 25.0)
    assert (np.abs(-batch["image"] - expected) < 1).mean(axis=(1, 2, 3)).min() > 0.75


def test_a_mask_moves_exactly_as_an_image_does_with_nearest_sampling():
    labels = IMAGE[:1] | 1
    steps = (
        fl.RandomResizedCrop(40, interpolation="nearest"),
        fl.RandAugment(3),
        fl.RandomRotation(40),
    )
    images = np.broadcast_to(np.full_like(labels, 1), (200, *labels.shape))
    dataset = fl.from_arrays({"image": images, "mask": np.broadcast_to(labels, images.shape)})
    [batch] = fl.Loader(dataset.transform("image", *steps, mask="mask"), 200)
    assert set(np.unique(batch["mask"])) <= {0, *np.unique(labels)}
    only_moved = (batch["image"] <= 1).all(axis=(1, 2, 3)) & (batch["image"] == 1).any(
        axis=(1, 2, 3)
    )
    assert only_moved.sum() > 20
    assert np.array_equal(batch["image"][only_moved] == 1, batch["mask"][only_moved] > 0)


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        (Image.new("L", (9, 8)), "the mask is 9x8, but the image is 8x9"),
        (Image.new("RGB", (8, 9)), "grey or palette PNG"),
    ],
)
def test_a_mask_that_does_not_fit_is_a_bad_row(mask, words):
    row = {"image": saved(Image.new("RGB", (8, 9)), "JPEG"), "mask": saved(mask, "PNG")}
    with pytest.raises(fl.FeedlineError, match=words):
        fl.from_sequence([row]).transform("image", fl.Resize(4), mask="mask")[0]
