"""Images and masks in padded batches. The collator applies a last Normalize or Cast itself, and
several threads write a large batch, so these compare it with rows that were finished one by one."""

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl
from collation.test_collators import assert_identical, dataset_of, pad_with_numpy
from workers.support import ActorHere, exact

MEAN, STD = [0.485, 0.456, 0.406, 0.5], [0.229, 0.224, 0.225, 0.3]
NORMALIZE = fl.Normalize(MEAN[:3], STD[:3])


def random_images(rng, count, leading, sides):
    shapes = [(*leading, *rng.integers(*sides, 2)) for _ in range(count)]
    images = [rng.integers(0, 256, shape, np.uint8) for shape in shapes]
    return fl.from_sequence([{"x": image, "n": n} for n, image in enumerate(images)])


@pytest.mark.parametrize("seed", range(24))
def test_a_last_step_gives_the_same_bits_in_a_padded_batch(seed):
    rng = np.random.default_rng(seed)
    channels, is_last, is_clip = [1, 3, 4][seed % 3], seed % 2, seed % 8 > 5
    sides = (200, 450) if seed % 4 < 2 else (1, 40)
    dtype = str(rng.choice(["float32", "float32", "float16"]))
    normalize = fl.Normalize(MEAN[:channels], STD[:channels], dtype=dtype)
    last = fl.Cast(str(rng.choice([dtype, "float64"]))) if seed % 5 == 0 else normalize
    steps = [fl.RandomHorizontalFlip(), *[fl.ChannelsLast()] * is_last, last]
    images = random_images(rng, 5, (*[2] * is_clip, channels), sides).transform("x", *steps)
    value, multiple = float(rng.choice([0, -1.25])), int(rng.choice([1, 1, 32]))
    side = str(rng.choice(["left", "right"]))
    collate = {"x": fl.Padded(value, multiple=multiple, side=side, mask="real")}
    loaders = fl.Loader(images, 4, collate=collate, threads=3), fl.Loader(images, 4)
    axes = [is_clip + 1 - is_last, is_clip + 2 - is_last]
    for ours, plain in zip(*loaders, strict=True):
        values, mask = pad_with_numpy(plain["x"], value, multiple, side, axes)
        assert_identical(ours["x"], values)
        assert_identical(ours["real"], mask)


def test_datasets_that_end_in_different_steps_share_a_batch():
    images = random_images(np.random.default_rng(0), 2, (3,), (20, 30))
    small = images.transform("x", fl.Resize((8, 8)), NORMALIZE)
    for last in NORMALIZE, fl.Normalize(0.5, 2):
        parts = [images.transform("x", last), small]
        (ours,) = fl.Loader(fl.concat(parts), 4, collate={"x": fl.Padded()})
        (plain,) = fl.Loader(fl.concat(parts), 4)
        assert_identical(ours["x"], pad_with_numpy(plain["x"], 0, 1, "right", [1, 2])[0])


def test_the_floats_exist_only_in_the_batch():
    images = random_images(np.random.default_rng(0), 8, (3,), (20, 22))
    images = images.transform("x", fl.Resize(500), NORMALIZE)
    # The batch takes 25 MB, so there is no room for a second copy of its floats.
    (batch,) = fl.Loader(images, 8, collate={"x": fl.Padded()}, memory_limit="40MB")
    assert batch["x"].nbytes > 24e6


def test_large_batches_reuse_their_memory():
    rows = dataset_of([np.ones(n % 3 + 1, np.uint8) for n in range(12)])
    size = 80 * 2**20
    loader = fl.Loader(rows, 2, collate={"x": fl.Padded(multiple=size // 2)}, prefetch=1)
    batches = iter(loader)
    held = [next(batches) for _ in range(3)]
    held.clear()
    assert loader.stats().as_dict()["memory_bytes"] > 2 * size


@pytest.mark.parametrize("collate_fn", [None, dict])
def test_actors_leave_the_last_step_to_whoever_collates(collate_fn):
    images = random_images(np.random.default_rng(0), 6, (3,), (250, 300))
    images = images.transform("x", fl.Resize((9, 9)), NORMALIZE, into="fixed")
    images = images.transform("x", fl.Resize((9, 9)), NORMALIZE, into="fixed_and_padded")
    images = images.transform("x", fl.RandomHorizontalFlip(), NORMALIZE)
    collate = {"x": fl.Padded(mask="real"), "fixed_and_padded": fl.Padded(multiple=8)}
    options = {"collate": collate, "collate_fn": collate_fn, "shuffle": True}
    with fl.Loader(images, 3, workers=ActorHere(), **options) as there:
        assert exact(list(there)) == exact(list(fl.Loader(images, 3, **options)))


def test_a_missing_image_is_a_bad_row_and_not_padding():
    rows = [{"x": np.ones((3, n + 2, 4), np.uint8)} for n in range(40)]
    rows[38]["x"] = np.ones((3, 0, 4), np.uint8)
    images = fl.from_sequence(rows).transform("x", NORMALIZE)
    with pytest.raises(fl.DataError, match="row 38: Normalize: its input is missing or empty"):
        list(fl.Loader(images, 8, collate={"x": fl.Padded()}))


def test_clips_are_scaled_as_they_are_joined():
    rng = np.random.default_rng(0)
    rows = [{"x": rng.integers(0, 256, (n, 3, 150, 150), np.uint8)} for n in (3, 1, 6, 2)]
    clips = fl.from_sequence(rows).transform("x", NORMALIZE)
    (ours,), (plain,) = fl.Loader(clips, 4, collate={"x": fl.Jagged()}), fl.Loader(clips, 4)
    assert_identical(ours["x"], np.concatenate(plain["x"]))


@pytest.mark.parametrize(("sides", "multiple"), [((1, 9), 1), ((1, 9), 4), ((400, 600), 32)])
def test_instance_masks_are_joined_and_padded(sides, multiple):
    rng = np.random.default_rng(0)
    counts = [3, 0, 1, 7, 0, 2]
    rows = [rng.integers(0, 2, (n, *rng.integers(*sides, 2)), np.uint8) for n in counts]
    collate = {"x": fl.Jagged(pad=255, multiple=multiple)}
    (batch,) = fl.Loader(dataset_of(rows), len(rows), collate=collate)
    size = -(-np.max([row.shape[1:] for row in rows], axis=0) // multiple) * multiple
    rooms = [[(0, 0), *((0, n) for n in size - row.shape[1:])] for row in rows]
    padded = [np.pad(row, room, constant_values=255) for row, room in zip(rows, rooms, strict=True)]
    assert_identical(batch["x"], np.concatenate(padded))
    assert_identical(batch["x.offsets"], np.cumsum([0, *counts]))


def test_jagged_pads_only_when_asked():
    rows = dataset_of([np.ones((1, 2), np.uint8), np.ones((1, 3), np.uint8)])
    with pytest.raises(fl.DataError, match=r"or Jagged\(pad=0\)"):
        list(fl.Loader(rows, 2, collate={"x": fl.Jagged()}))
    (batch,) = fl.Loader(rows, 2, collate={"x": fl.Jagged(pad=0)})
    assert batch["x"].tolist() == [[1, 1, 0], [1, 1, 1]]
    with pytest.raises(fl.FeedlineError, match="multiple needs pad"):
        fl.Jagged(multiple=8)
    with pytest.raises(fl.FeedlineError, match="uint8, which cannot hold -1"):
        fl.Loader(rows, 2, collate={"x": fl.Jagged(pad=-1)})


def test_ragged_rows_survive_in_a_large_batch():
    dataset = fl.from_arrow(pa.table({"x": [[[1, 2], [3]], [[4], [5]], [[6], [7, 8]]]}))
    (batch,) = fl.Loader(dataset, 3, collate={"x": fl.Padded(multiple=1024, mask="m")})
    assert batch["x"][:, :2, :2].tolist() == [[[1, 2], [3, 0]], [[4, 0], [5, 0]], [[6, 0], [7, 8]]]
    assert_identical(batch["m"], batch["x"] != 0)
    assert batch["m"].sum() == 8
