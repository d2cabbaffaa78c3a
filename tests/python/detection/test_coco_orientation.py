"""Annotations stay on their objects in images that have an EXIF orientation.

Each image has a bright block, and a brighter pixel in the block. The annotations of these are
compared with where Feedline's own decoding puts them.
"""

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline as fl
from support.coco_files import compressed_runs, read

BLOCK, POINT = 128, 255


def write_photograph(folder, orientation, height=30):
    """Returns the pixels as they are stored, and as Pillow turns them."""
    stored = np.zeros((height, 50), np.uint8)
    stored[3:11, 35:47], stored[4, 37] = BLOCK, POINT
    tags = Image.Exif()
    tags[274] = orientation
    Image.fromarray(stored).save(folder / "a.png", exif=tags)
    with Image.open(folder / "a.png") as image:
        return stored, np.asarray(ImageOps.exif_transpose(image))


def box_of(pixels):
    ys, xs = np.nonzero(pixels)
    return [int(xs.min()), int(ys.min()), int(xs.max()) + 1, int(ys.max()) + 1]


def point_of(pixels):
    return np.argwhere(pixels == POINT)[0, ::-1].tolist()


def annotate(pixels, recorded=None):
    """The block is annotated twice: as a polygon, and as run lengths."""
    left, top, right, bottom = box_of(pixels)
    common = {
        "image_id": 1,
        "category_id": 1,
        "bbox": [left, top, right - left, bottom - top],
        "keypoints": [*point_of(pixels), 2, 0, 0, 0],
    }
    shapes = [[left, top, right, top, right, bottom, left, bottom]], compressed_runs(pixels > 0)
    height, width = recorded or pixels.shape
    return {
        "images": [{"id": 1, "file_name": "a.png", "width": width, "height": height}],
        "annotations": [common | {"segmentation": shape} for shape in shapes],
    }


def assert_on_objects(folder, document, **options):
    dataset = read(folder, document, keypoints=True, masks=True, **options)
    row = dataset.transform("image", fl.DecodeImage(mode="L"))[0]
    pixels = row["image"][0]
    assert np.allclose(row["boxes"], [box_of(pixels)] * 2, atol=1e-4)
    assert row["keypoints"].tolist() == [[[*point_of(pixels), 2], [0, 0, 0]]] * 2
    assert np.array_equal(row["masks"], [pixels > 0] * 2)
    assert np.array_equal(dataset.select("boxes")[0]["boxes"], row["boxes"])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_in_either_convention(tmp_path, orientation):
    stored, upright = write_photograph(tmp_path, orientation)
    assert_on_objects(tmp_path, annotate(upright))
    assert_on_objects(tmp_path, annotate(upright, recorded=(0, 0)))
    assert_on_objects(tmp_path, annotate(stored), exif=False)
    if stored.shape != upright.shape:
        assert_on_objects(tmp_path, annotate(stored))


def test_a_square_image_is_taken_to_be_upright(tmp_path):
    stored, upright = write_photograph(tmp_path, 6, height=50)
    assert_on_objects(tmp_path, annotate(upright))
    assert_on_objects(tmp_path, annotate(stored), exif=False)


def test_boxes_that_contradict_the_recorded_size(tmp_path):
    stored, upright = write_photograph(tmp_path, 6)
    document = annotate(upright, recorded=stored.shape)
    with pytest.raises(fl.DataError, match=r"its boxes fit only .* 30x50; pass exif=True"):
        read(tmp_path, document)[0]
    assert_on_objects(tmp_path, document, exif=True)


def test_label_studio_records_the_stored_size_and_stretches_polygons_to_it(tmp_path):
    stored, upright = write_photograph(tmp_path, 8)
    document = annotate(upright, recorded=stored.shape) | {"info": {"contributor": "Label Studio"}}
    polygon, stretch = document["annotations"][0], np.array([50 / 30, 30 / 50])
    polygon["bbox"] = (polygon["bbox"] * np.tile(stretch, 2)).tolist()
    polygon["segmentation"] = (polygon["segmentation"] * np.tile(stretch, 4)).tolist()
    assert_on_objects(tmp_path, document)


@pytest.mark.parametrize("recorded", [(60, 100), (50, 30)])
def test_an_image_of_another_size_is_a_bad_row(tmp_path, recorded):
    stored, _ = write_photograph(tmp_path, 1)
    cause = f"id 1: it records the size {recorded[1]}x{recorded[0]}, but the image is 50x30"
    with pytest.raises(fl.DataError, match=rf"a\.png \(row 0\): .*annotations\.json: .*{cause}"):
        read(tmp_path, annotate(stored, recorded))[0]
    assert_on_objects(tmp_path, annotate(stored))


def test_an_image_that_the_user_decodes_keeps_its_annotations(tmp_path):
    stored, _ = write_photograph(tmp_path, 1)
    (tmp_path / "a.png").write_bytes(bytes(128) + b"DICM")
    assert np.array_equal(read(tmp_path, annotate(stored), masks=True)[0]["masks"][0], stored > 0)
    unsized = read(tmp_path, annotate(stored, recorded=(0, 0)), masks=True)
    assert unsized.drop("masks")[0]["boxes"][0].tolist() == box_of(stored)
    with pytest.raises(fl.DataError, match="has no width and height, which its masks need"):
        unsized[0]


def test_an_image_cannot_be_left_as_it_is_stored(tmp_path):
    stored, _ = write_photograph(tmp_path, 3)
    dataset = read(tmp_path, annotate(stored), exif=False).take([0])
    with pytest.raises(ValueError, match="leave out exif=False here"):
        dataset.transform("image", fl.DecodeImage(exif=False), boxes="boxes")
    assert_on_objects(tmp_path, annotate(stored), exif=False)
