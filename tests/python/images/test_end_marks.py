"""A file that lacks only its end mark is read, and a file that lacks pixels is a bad row."""

import io
import re

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from support.image_files import dataset_of, encoded, png_chunk
from support.pictures import chw, picture, pillow

JPEGS = {
    "baseline": ("RGB", {}),
    "optimised": ("RGB", {"optimize": True}),
    "restarts": ("RGB", {"restart_marker_blocks": 2}),
    "progressive": ("RGB", {"progressive": True}),
    "grey": ("L", {}),
    "CMYK": ("CMYK", {}),
}
# A resized JPEG is decoded to planes by Feedline, and any other to pixels by libjpeg-turbo.
STEPS = [fl.DecodeImage(), fl.Resize((9, 9)), fl.CenterCrop(2)]


def decoded(files, step):
    return dataset_of(*files).transform("image", step).column("image")


def assert_read_as(whole, files):
    np.testing.assert_array_equal(decoded(files, STEPS[0])[0], chw(pillow(io.BytesIO(whole))))
    for step in STEPS:
        expected, *results = decoded([whole, *files], step)
        for number, result in enumerate(results):
            np.testing.assert_array_equal(result, expected, err_msg=f"file {number}")


def assert_truncated(files):
    for step in STEPS[1:]:
        rows = dataset_of(*files).transform("image", step)
        for row in range(len(files)):
            with pytest.raises(fl.DataError, match="is truncated"):
                rows[row]


@pytest.mark.parametrize("kind", JPEGS)
def test_a_jpeg_without_its_end_marker(kind):
    mode, options = JPEGS[kind]
    whole = encoded(picture(90, 60, mode=mode), "JPEG", **options)
    endings = [b"", b"\xff", bytes(1), bytes(5000), b"\xff" * 100, b"\r\nsome text"]
    assert_read_as(whole, [whole[:-2] + ending for ending in endings])
    cuts = [len(whole) - 3, len(whole) - 40, len(whole) * 3 // 4]
    assert_truncated([whole[:cut] + ending for cut in cuts for ending in (b"", b"\xff" * 5000)])
    assert_truncated(
        [whole[:cut].ljust(size, b"\0") for cut in cuts[1:] for size in (len(whole), 30000)]
    )


@pytest.mark.parametrize("kind", ["restarts", "progressive"])
def test_a_jpeg_that_is_cut_at_a_marker(kind):
    whole = encoded(picture(70, 30), "JPEG", **JPEGS[kind][1])
    markers = [found.start() for found in re.finditer(rb"\xff[\xd0-\xd7\xda\xc4]", whole)]
    assert len(markers) > 8
    assert_truncated([whole[: at + more] for at in markers for more in (0, 2)])


def test_jpeg_data_that_ends_in_zeros_is_not_taken_for_padding():
    flat = [Image.new("L", (320, 8), level) for level in range(0, 128, 4)]
    optimised = [encoded(image, "JPEG", optimize=True) for image in flat]
    shades = [Image.new("RGB", (70, 8), (level, 128, 128)) for level in range(0, 256, 4)]
    standard = [encoded(image, "JPEG") for image in shades]
    for files, padding in (optimised, b""), (standard, b""), (standard, bytes(100)):
        whole = next(file for file in files if file[-3] == 0)
        assert_read_as(whole, [whole[:-2] + padding])


def test_an_arithmetic_coded_jpeg_needs_its_end_marker():
    whole = encoded(picture(20, 20), "JPEG").replace(b"\xff\xc0", b"\xff\xc9", 1)
    assert_truncated([whole[:-2]])


@pytest.mark.parametrize(
    "image",
    [picture(300, 200), picture(40, 30, mode="P"), Image.new("RGB", (40, 30), "red")],
    ids=["two chunks", "palette", "flat"],
)
def test_a_png_without_its_end(image):
    whole = encoded(image, "PNG")
    # The end mark has 12 bytes, and the two checksums before it have 4 each.
    files = [whole[:-cut] for cut in (1, 4, 5, 12, 14, 16, 18, 20)]
    files += [whole[:-cut] + bytes(100) for cut in (4, 12, 16)]
    files += [whole[:-12] + png_chunk(b"tEXt", b"Comment\0some text")[:-8]]
    assert_read_as(whole, files)
    cuts = [len(whole) - 23, len(whole) * 3 // 4, 40]
    assert_truncated(
        [whole[:cut].ljust(size, b"\0") for cut in cuts for size in (0, len(whole) + 50)]
    )


def test_a_png_that_may_have_lost_its_orientation():
    whole = encoded(picture(20, 10), "PNG")
    assert_truncated([whole[:-12] + png_chunk(b"eXIf", bytes(30))[:-10]])


def test_an_animation_needs_only_its_first_frame():
    whole = encoded(picture(20, 10), "PNG", save_all=True, append_images=[picture(20, 10, 1)])
    assert_read_as(whole, [whole[:-100]])


def test_a_mask_without_its_end():
    labels = picture(20, 10, mode="P")
    pairs = dataset_of(encoded(labels, "BMP")).with_column("mask", [encoded(labels, "PNG")[:-12]])
    row = pairs.transform("image", fl.RandomHorizontalFlip(0), mask="mask")[0]
    np.testing.assert_array_equal(row["mask"], chw(labels))
