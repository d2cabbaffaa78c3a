"""Polygons are drawn after a transform's geometry, and run lengths are moved as any mask is."""

import pickle

import numpy as np
import pytest
from pycocotools import mask as run_lengths

import feedline as fl
from support.coco_files import compressed_runs, random_document, read, write_images

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

SHAPE = np.array([[5.3, 4.1], [36.2, 9.7], [22.4, 15.2], [30.9, 28.3], [2.6, 24.8]])


def drawn(polygon, height, width):
    encoded = run_lengths.frPyObjects([polygon.ravel().tolist()], height, width)
    return run_lengths.decode(encoded)[..., 0]


@pytest.fixture
def twins(tmp_path):
    """One image, whose one object is given first as a polygon and then as run lengths."""
    common = {"image_id": 0, "category_id": 1, "bbox": [2, 4, 35, 25]}
    shapes = [SHAPE.ravel().tolist()], compressed_runs(drawn(SHAPE, 32, 40))
    document = {
        "images": [{"id": 0, "file_name": "a.png", "width": 40, "height": 32}],
        "annotations": [common | {"segmentation": shape} for shape in shapes],
    }
    write_images(tmp_path, document)
    return read(tmp_path, document, masks=True)


def masks_after(dataset, *steps, **options):
    return dataset.transform("image", *steps, mask="masks", **options)[0]["masks"]


def test_a_polygon_is_what_pycocotools_draws_from_the_moved_vertices(twins):
    steps = fl.RandomHorizontalFlip(1), fl.Resize((128, 80)), fl.CenterCrop((100, 60))
    moved = (SHAPE * [-1, 1] + [40, 0]) * [2, 4] - [10, 14]
    polygon, runs = masks_after(twins, *steps)
    assert np.array_equal(polygon, drawn(moved, 100, 60))
    enlarged = drawn(SHAPE, 32, 40)[:, ::-1].repeat(4, 0).repeat(2, 1)
    assert np.array_equal(runs, enlarged[14:-14, 10:-10])


def test_steps_that_move_nothing_leave_the_masks_alone(twins):
    assert np.array_equal(masks_after(twins, fl.ColorJitter(0.5)), twins[0]["masks"])


def is_near_an_edge(mask, reach):
    squares = np.lib.stride_tricks.sliding_window_view(
        np.pad(mask, reach, "edge"), (2 * reach + 1,) * 2
    )
    return squares.min((2, 3)) != squares.max((2, 3))


@pytest.mark.parametrize(
    ("dtype", "fill"), [("uint8", 0), ("uint8", 255), ("int64", -1), ("float32", 0.5)]
)
@pytest.mark.parametrize(
    "steps",
    [
        [fl.RandomResizedCrop((50, 44), scale=(0.5, 1)), fl.RandomVerticalFlip()],
        [fl.RandomCrop(20), fl.Pad(15), fl.RandomCrop(40)],
        [fl.RandomCrop(24), fl.RandomRotation(180, expand=True), fl.Pad(3)],
        [fl.RandomAffine(40, (0.2, 0.2), (0.7, 1.3), 15), fl.RandomHorizontalFlip()],
        [fl.Pad(12, padding_mode="reflect"), fl.Resize(70)],
    ],
)
def test_both_kinds_agree_except_at_the_edge(twins, steps, dtype, fill):
    options = {"mask": "masks", "mask_fill": fill, "mask_dtype": dtype}
    dataset = twins.drop("boxes").take([0] * 6).transform("image", *steps, **options)
    for (polygon, runs), *_ in (batch["masks"] for batch in fl.Loader(dataset, 1)):
        assert polygon.dtype == dtype
        assert (polygon == 1).any()
        if fill != 0:
            assert np.array_equal(polygon == fill, runs == fill)
        assert is_near_an_edge(runs, 3)[polygon != runs].all()
        assert (polygon != runs).mean() < 0.06


def test_a_dropped_box_takes_its_outline_along(tmp_path):
    write_images(tmp_path, document := random_document(images=2, objects=3))
    document["annotations"][1]["bbox"][2] = 0
    dataset = read(tmp_path, document, masks=True)
    step, options = fl.SanitizeBoundingBoxes(), {"boxes": "boxes", "labels": "labels"}
    kept = dataset.transform("image", step, mask="masks", **options)
    assert np.array_equal(kept[0]["masks"], dataset[0]["masks"][[0, 2]])
    assert kept[1]["masks"].shape == dataset[1]["masks"].shape


def test_other_verbs_do_not_make_the_masks_be_drawn_early(twins):
    resize = fl.Resize((128, 160))
    expected = masks_after(twins, resize)
    assert not np.array_equal(*expected)
    assert np.array_equal(masks_after(pickle.loads(pickle.dumps(twins)), resize), expected)
    renamed = twins.rename({"masks": "shapes"}).transform("image", resize, mask="shapes")
    assert np.array_equal(renamed[0]["shapes"], expected)

    # A function still gets pixels, and wanting its result does not change the masks.
    measured = twins.map(lambda row: {"area": row["masks"].sum()}, columns=["masks"])
    row = measured.transform("image", resize, mask="masks")[0]
    assert row["area"] == twins[0]["masks"].sum()
    assert np.array_equal(row["masks"], expected)

    # Only one of these has outlines. The other's masks have been drawn for its cache.
    joined = fl.concat([twins, twins.cache()]).transform("image", resize, mask="masks")
    (batch,) = fl.Loader(joined.drop("boxes"), 2)
    assert np.array_equal(batch["masks"][0], expected)
    assert np.array_equal(batch["masks"][1], [expected[1]] * 2)


def test_an_image_that_has_changed_size_is_refused(twins):
    with pytest.raises(fl.DataError, match="the mask is 40x32, but the image is 20x16"):
        masks_after(twins.transform("image", fl.Resize(16)), fl.RandomHorizontalFlip())


def test_masks_of_the_sources_size_are_never_made(tmp_path):
    document = random_document(images=2, objects=40)
    document["images"][0] |= {"width": 2000, "height": 2000}
    for item in document["annotations"]:
        item["segmentation"] = [(SHAPE * 50).ravel().tolist()]
    write_images(tmp_path, document)
    dataset = read(tmp_path, document, masks=True, crowds=True).limit(1)
    small = dataset.transform("image", fl.Resize(50), mask="masks").select("masks")
    (batch,) = fl.Loader(small, 1, memory_limit="16MiB")
    assert batch["masks"][0].shape == (40, 50, 50)
