"""TimmMixup against timm's Mixup."""

import pickle

import numpy as np
import pytest
import torch
from scipy import stats
from timm.data import mixup

import feedline as fl

ROWS = 6
IMAGES = np.random.default_rng(0).integers(256, size=(ROWS, 3, 9, 14), dtype=np.uint8)


def mixed(*steps, images=IMAGES, labels=None, batches=1, **options):
    """Every batch has the same rows."""
    labels = np.arange(len(images)) if labels is None else labels
    rows = fl.from_arrays({"image": images, "label": labels}).transform("image", *steps)
    rows = pickle.loads(pickle.dumps(rows.take(list(range(len(images))) * batches)))
    return list(fl.Loader(rows, len(images), columns=["image", "label"], **options))


@pytest.mark.parametrize("rows", [ROWS, 5])
def test_blends_are_timms_for_the_same_lambda(rows):
    images, step = IMAGES[:rows], fl.TimmMixup(2, num_classes=7)
    for pixels, labels in mixed(step, images=images, batches=5):
        share = (labels[0, 0] - 0.1 / 7) / 0.9
        assert np.abs(pixels - (images * share + images[::-1] * (1 - share))).max() < 0.501
        theirs = mixup.mixup_target(torch.arange(rows), 7, float(share), 0.1)
        np.testing.assert_allclose(labels, theirs, atol=1e-6)


def test_floats_and_several_labels():
    hot = np.c_[np.eye(ROWS), np.ones(ROWS)].astype(np.uint8)
    step = fl.TimmMixup(2, label_smoothing=0.2, num_classes=ROWS + 1, multi_label=True)
    [(pixels, labels)] = mixed(fl.Cast("float32"), step, labels=hot)
    share = (labels[0, 0] - 0.1) / 0.8
    np.testing.assert_allclose(pixels, IMAGES * share + IMAGES[::-1] * (1 - share), atol=1e-3)
    theirs = mixup.mixup_target(torch.tensor(hot), ROWS + 1, float(share), 0.2, multi_label=True)
    np.testing.assert_allclose(labels, theirs, atol=1e-6)


@pytest.mark.parametrize("layout", [[], [fl.ChannelsLast()], [fl.Cast("float32")]])
@pytest.mark.parametrize("is_clip", [False, True])
def test_a_cut_is_a_rectangle_of_the_partner_whose_area_the_label_has(layout, is_clip):
    images = IMAGES // ROWS // 2 * ROWS + np.arange(ROWS, dtype=np.uint8).reshape(-1, 1, 1, 1)
    images = np.stack([images, images[:, ::-1]], axis=1) if is_clip else images
    step = fl.TimmMixup(0, 1, mode="elem", label_smoothing=0, num_classes=ROWS)
    for pixels, labels in mixed(*layout, step, images=images, batches=5):
        planar = pixels if pixels.shape == images.shape else np.moveaxis(pixels, -1, -3)
        for row in range(ROWS):
            changed = (planar[row] != images[row]).reshape(-1, 9, 14)[0]
            cut = changed.any(axis=1)[:, None] & changed.any(axis=0)
            assert np.array_equal(planar[row], np.where(cut, images[-1 - row], images[row]))
            assert labels[row, -1 - row] == pytest.approx(cut.mean(), abs=1e-6)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"mixup_alpha": 0.8, "cutmix_alpha": 1.0},
        {"mixup_alpha": 0.1, "cutmix_alpha": 3, "switch_prob": 0.8, "prob": 0.7, "mode": "pair"},
        {"mixup_alpha": 0, "cutmix_alpha": 0.5, "correct_lam": False, "mode": "elem"},
        {"mixup_alpha": 0, "cutmix_minmax": (0.2, 0.8)},
    ],
    ids=str,
)
def test_the_distribution_is_timms(arguments):
    np.random.seed(0)
    arguments = arguments | {"num_classes": 4}
    images = np.zeros((4, 1, 9, 14), np.float32)
    images[2:] = 1
    reference = mixup.Mixup(**arguments)
    theirs = [reference(torch.tensor(images), torch.arange(4)) for _ in range(800)]
    mine = mixed(fl.TimmMixup(**arguments), images=images, batches=800)

    def measure(batches):
        pixels, labels = (np.stack(column) for column in zip(*batches, strict=True))
        own, first = labels[:, range(4), range(4)], pixels[:, 0, 0]
        measures = own[:, 0], own[:, 0] - own[:, 1], own[:, 0] - own[:, 3], first.mean(axis=(1, 2))
        return np.round([*measures, first[:, 0].mean(axis=1), first[..., -1].mean(axis=1)], 4)

    for one, other in zip(measure(mine), measure(theirs), strict=True):
        assert stats.ks_2samp(one, other, method="asymp").pvalue > 1e-3


def test_batches_depend_only_on_the_seed_and_the_position():
    labels = np.arange(40) % 4
    rows = fl.from_arrays({"image": IMAGES[np.arange(40) % ROWS], "kind": labels}).transform(
        "image",
        fl.TimmAugment("rand-m9-mstd0.5-inc1"),
        fl.TimmMixup(0.8, 1.0, num_classes=4, label="kind"),
        fl.Normalize([0.5], [0.2]),
    )

    def loader(columns=("image", "kind"), **options):
        return fl.Loader(rows, 7, columns=columns, shuffle=True, rank=1, world_size=2, **options)

    whole, first, resumed = list(loader(threads=1)), loader(), loader(threads=3, workers=1)
    next(iter(first))
    resumed.load_state_dict(first.state_dict())
    np.testing.assert_equal(list(resumed), whole[1:])
    for index, column in enumerate(["image", "kind"]):
        np.testing.assert_equal(list(loader([column])), [(batch[index],) for batch in whole])


def test_a_label_out_of_range_is_a_bad_row():
    labels = np.array([0, 1, 2, 9, 4, 5])
    images = np.broadcast_to(labels.astype(np.uint8).reshape(-1, 1, 1, 1) * 20, IMAGES.shape)
    steps = fl.TimmMixup(label_smoothing=0, num_classes=6), fl.Cast("float32")
    with pytest.raises(fl.DataError, match=r"row 3.*the label is 9.*set num_classes"):
        mixed(*steps, images=images, labels=labels)
    assert mixed(fl.TimmMixup(num_classes=10), labels=labels)
    rows = fl.from_arrays({"image": images, "label": labels}).transform("image", *steps)
    with pytest.warns(fl.FeedlineWarning):
        [batch] = fl.Loader(rows, ROWS, on_error="replace", max_errors=1)
    assert batch["valid"].tolist() == [True, True, True, False, True, True]
    expected = batch["label"] @ np.arange(6) * 20
    np.testing.assert_allclose(batch["image"][:, 0, 0, 0], expected, atol=0.501)


def test_images_must_have_one_size_in_a_batch():
    rows = fl.from_sequence([{"image": IMAGES[n, :, : 4 + n % 2], "label": n} for n in range(4)])
    step = fl.TimmMixup()
    with pytest.raises(ValueError, match="resize them to one size"):
        list(fl.Loader(rows.transform("image", step), 4))
    assert list(fl.Loader(rows.transform("image", fl.Resize((4, 4)), step), 4))


def test_annotations_cannot_follow():
    rows = fl.from_arrays({"image": IMAGES, "mask": IMAGES[:, :1], "label": np.arange(ROWS)})
    with pytest.raises(ValueError, match="in a transform without them"):
        rows.transform("image", fl.Resize(4), fl.TimmMixup(), mask="mask")
    assert rows.transform("image", fl.Resize(4), mask="mask").transform("image", fl.TimmMixup())[0]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: fl.TimmMixup(0), "pass prob=0"),
        (lambda: fl.TimmMixup(mode="half"), '"batch", "pair", "elem"'),
        (lambda: mixed(fl.TimmMixup(label="kind")), 'no column "kind"'),
        (lambda: mixed(fl.TimmMixup(), labels=np.ones(ROWS)), "hold a class's number"),
        (lambda: mixed(fl.TimmMixup(), fl.TimmMixup()), "hold a class's number"),
        (lambda: mixed(fl.Cast("float16"), fl.TimmMixup()), "before Normalize"),
        (lambda: mixed(fl.RandomApply([fl.TimmMixup()])), "put it outside"),
    ],
)
def test_mistakes_are_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()
