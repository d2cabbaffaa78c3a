"""Ways to run steps on one image, and to compare their results with a reference's."""

from collections import Counter

import numpy as np
from PIL import Image
from scipy import stats

import feedline as fl
from support.pictures import chw, picture

# Its levels do not span the whole range, so that AutoContrast has something to do.
PHOTO = Image.fromarray(np.asarray(picture(43, 31)) // 4 * 3 + 20)


def ours(*steps, image=PHOTO, rows=1):
    pixels = np.ascontiguousarray(chw(image))
    dataset = fl.from_arrays({"image": np.broadcast_to(pixels, (rows, *pixels.shape))})
    [batch] = fl.Loader(dataset.transform("image", *steps), rows, prefetch=1)
    return batch["image"]


def assert_drawn_from(made, outcomes, tolerance=1, ties=0.002):
    """Each image is one of `outcomes`, which are (image, chance), and each comes as often as due.

    Outcomes that are the same image count as one. Pixels must be within `tolerance`, except for the
    share `ties`, which may have fallen on the other side of a tie.
    """
    possible, kinds = np.unique([chw(image) for image, _ in outcomes], axis=0, return_inverse=True)
    chances = np.bincount(kinds.ravel(), [chance for _, chance in outcomes])
    counts = np.zeros(len(possible))
    for pixels, count in Counter(image.tobytes() for image in made).items():
        image = np.frombuffer(pixels, np.uint8).reshape(made.shape[1:])
        distances = np.abs(possible.astype(np.int16) - image)
        nearest = distances.mean(axis=(1, 2, 3)).argmin()
        assert (distances[nearest] > tolerance).mean() < ties
        assert distances[nearest].mean() < 0.5
        counts[nearest] += count
    expected = chances / chances.sum() * len(made)
    assert stats.chisquare(counts, expected).pvalue > 1e-3
    assert (counts[expected > 10] > 0).all()


def assert_alike(mine, theirs):
    """Two sets of images come from one distribution, as far as a few measures can tell."""
    for measure in (
        lambda made: made[:, 0, :4].mean(axis=(1, 2)),
        lambda made: made[:, 2, :, -4:].mean(axis=(1, 2)),
        lambda made: np.abs(np.diff(made.astype(float))).mean(axis=(1, 2, 3)),
    ):
        blur = np.random.default_rng(0).normal(0, 0.3, len(mine))  # Rounding must not decide it.
        assert stats.ks_2samp(measure(mine) + blur, measure(theirs) + blur).pvalue > 1e-3
