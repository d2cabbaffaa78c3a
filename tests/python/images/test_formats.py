"""Whole images, bit for bit against Pillow."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from support.pictures import chw, picture, pillow, through

MODES = ["RGB", "L", "RGBA"]

FORMATS = [
    *[("JPEG", "RGB", {"subsampling": n, "progressive": p}) for n in range(3) for p in (0, 1)],
    ("JPEG", "RGB", {"restart_marker_blocks": 3}),
    ("JPEG", "RGB", {"keep_rgb": True}),
    *[("JPEG", mode, {}) for mode in ("L", "CMYK")],
    *[("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
    ("PNG", "P", {"transparency": 40}),
    *[("WEBP", mode, {"lossless": exact}) for mode in ("RGB", "RGBA") for exact in (False, True)],
    ("WEBP", "RGB", {"save_all": True, "append_images": [picture(75, 51, 9)]}),
    *[("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")],
]


def assert_decodes_as_pillow(path):
    for mode in MODES:
        ours = through(path, fl.DecodeImage(mode))
        np.testing.assert_array_equal(ours, chw(pillow(path, mode)), err_msg=f"{path} as {mode}")


@pytest.mark.parametrize(("kind", "mode", "options"), FORMATS)
def test_the_decoder_is_chosen_by_content(tmp_path, kind, mode, options):
    picture(75, 51, mode=mode).save(tmp_path / "image.jpg", kind, **options)
    assert_decodes_as_pillow(tmp_path / "image.jpg")


def test_ycck(tmp_path):
    picture(40, 30, mode="CMYK").save(tmp_path / "image.jpg")
    data = bytearray((tmp_path / "image.jpg").read_bytes())
    plain = through(tmp_path / "image.jpg")
    data[data.index(b"Adobe") + 11] = 2
    (tmp_path / "image.jpg").write_bytes(data)
    assert_decodes_as_pillow(tmp_path / "image.jpg")
    assert not np.array_equal(through(tmp_path / "image.jpg"), plain)


def bitmap(width, height, bits, pixels, *, compression=0, extra=b"", header_size=40):
    if header_size == 12:
        header = struct.pack("<IHHHH", 12, width, height, 1, bits) + extra
    else:
        header = struct.pack("<IiiHHI20x", header_size, width, height, 1, bits, compression) + extra
    return struct.pack("<2s8xI", b"BM", 14 + len(header)) + header + pixels


NOISE = np.random.default_rng(0).bytes(2000)
MASKS_565 = struct.pack("<3I", 0xF800, 0x7E0, 0x1F)
MASKS_BGRA = struct.pack("<4I52x", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
RUNS_8 = bytes([3, 9, 0, 3, 1, 2, 3, 0, 0, 0, 6, 200, 0, 0, 0, 1])
RUNS_4 = bytes([2, 0x12, 0, 4, 0x34, 0x56, 0, 0, 6, 0xAB, 0, 0, 0, 1])

BITMAPS = {
    "4 bits": bitmap(7, 5, 4, NOISE[:20], extra=NOISE[:64]),
    "top-down": bitmap(7, -5, 24, NOISE[:120]),
    "555": bitmap(7, 5, 16, NOISE[:80]),
    "565": bitmap(7, 5, 16, NOISE[:80], compression=3, extra=MASKS_565),
    "alpha mask": bitmap(7, 5, 32, NOISE[:140], compression=3, extra=MASKS_BGRA, header_size=108),
    "OS/2": bitmap(7, 5, 8, NOISE[:40], extra=NOISE[:768], header_size=12),
    "runs of 8": bitmap(6, 2, 8, RUNS_8, compression=1, extra=NOISE[:1024]),
    "runs of 4": bitmap(6, 2, 4, RUNS_4, compression=2, extra=NOISE[:64]),
}


@pytest.mark.parametrize("kind", BITMAPS)
def test_bitmaps_that_pillow_cannot_write(tmp_path, kind):
    (tmp_path / "image.bmp").write_bytes(BITMAPS[kind])
    assert_decodes_as_pillow(tmp_path / "image.bmp")


def exif_with(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("extension", ["jpg", "png", "webp"])
@pytest.mark.parametrize("orientation", range(10))
def test_orientation(tmp_path, extension, orientation):
    path = tmp_path / f"image.{extension}"
    picture(45, 31).save(path, exif=exif_with(orientation))
    assert_decodes_as_pillow(path)
    stored = through(path, fl.DecodeImage(exif=False))
    np.testing.assert_array_equal(stored, chw(Image.open(path).convert("RGB")))


@pytest.mark.parametrize(
    "exif", [b"", b"MM\0*\xff\xff\xff\xff", b"II*\0\x08\0\0\0\xff\xff\x12\x01"]
)
def test_broken_exif_is_not_fatal(tmp_path, exif):
    picture(45, 31).save(tmp_path / "plain.jpg")
    picture(45, 31).save(tmp_path / "broken.jpg", exif=b"Exif\0\0" + exif)
    np.testing.assert_array_equal(through(tmp_path / "broken.jpg"), through(tmp_path / "plain.jpg"))


def test_an_untidy_jpeg_is_read(tmp_path):
    picture(45, 31).save(tmp_path / "plain.jpg")
    data = (tmp_path / "plain.jpg").read_bytes()
    untidy = data.replace(b"\xff\xdb", b"junk\xff\xff\xdb", 1) + b"a video follows" * 50
    (tmp_path / "untidy.jpg").write_bytes(untidy)
    np.testing.assert_array_equal(through(tmp_path / "untidy.jpg"), through(tmp_path / "plain.jpg"))


@pytest.mark.parametrize("kind", ["ICO", "PDF"])
def test_another_format_is_named(tmp_path, kind):
    picture(32, 32).save(tmp_path / "image.jpg", kind)
    with pytest.raises(fl.FeedlineError, match=rf"image\.jpg \(row 0\): this is an? {kind};"):
        through(tmp_path / "image.jpg")


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    buffer = io.BytesIO()
    picture(8, 8).save(buffer, "JPEG")
    (tmp_path / "huge.jpg").write_bytes(
        buffer.getvalue().replace(b"\x08\0\x08\0\x08", b"\x08" + b"\xfd" * 4)
    )
    with pytest.raises(fl.FeedlineError, match="65021x65021"):
        through(tmp_path / "huge.jpg")


def test_all_of_pngsuite(real_data):
    paths = sorted((real_data / "pngsuite").glob("*.png"))
    assert len(paths) > 150
    for path in paths:
        with Image.open(path) as image:
            if image.mode == "I;16":  # which Pillow's convert clips, instead of scaling
                np.testing.assert_array_equal(through(path)[0], np.asarray(image) >> 8)
            elif (
                path.name.startswith("tb") and image.mode != "P"
            ):  # Pillow misreads deep colour keys
                np.testing.assert_array_equal(through(path), chw(pillow(path)))
                assert set(np.unique(through(path, fl.DecodeImage("RGBA"))[3])) == {0, 255}
            else:
                assert_decodes_as_pillow(path)


@pytest.mark.parametrize(
    "name", ["exif-orientation", "imagenet", "jpeg-libjxl", "jpeg-turbo", "jpegsuite", "webp"]
)
def test_real_files(real_data, name):
    suffixes = (".jpg", ".jpeg", ".webp", ".png")
    paths = [path for path in (real_data / name).rglob("*") if path.suffix.lower() in suffixes]
    assert paths
    for path in paths:
        unusual = {"x12_": "12-bit", "y12": "12-bit", "dnl": "DNL", "/ls/": "JPEG-LS"}
        unusual["lossless_huffman"] = "lossless"
        kinds = [kind for mark, kind in unusual.items() if mark in str(path.relative_to(real_data))]
        if kinds:
            with pytest.raises(fl.FeedlineError, match=kinds[0]):
                through(path)
        else:
            np.testing.assert_array_equal(through(path), chw(pillow(path)), err_msg=str(path))
