"""Only the crop of a PNG or a WebP is decoded. That changes neither its pixels nor its errors."""

import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw

import feedline as fl
from support.image_files import assert_decodes_as_pillow, dataset_of, decoded, encoded, png_chunk
from support.pictures import chw, crop_boxes, distance, picture, pillow

SIZE = 131, 97
CROP = fl.RandomCrop((21, 34))
COUNT = 16


def crops(data, *steps, **options):
    dataset = dataset_of(*[data] * COUNT).transform("image", *steps)
    return next(iter(fl.Loader(dataset, COUNT, prefetch=1, **options)))["image"]


def assert_crops_as_pillow(data):
    """The later loaders find what the first one added to the index."""
    expected = chw(pillow(io.BytesIO(data), "RGBA"))
    boxes = crop_boxes(*SIZE, CROP, COUNT)
    for mode in "RGBA", "RGBA", "RGB":
        for crop, box in zip(crops(data, fl.DecodeImage(mode), CROP), boxes, strict=True):
            left, top, right, bottom = box
            np.testing.assert_array_equal(crop, expected[: len(mode), top:bottom, left:right])
    np.testing.assert_array_equal(decoded(data, fl.DecodeImage("RGBA")), expected)


def assert_bad_for_every_crop(data, tmp_path):
    (tmp_path / "image.png").write_bytes(data)
    rows = fl.read_images(tmp_path / "image.png").take([0] * COUNT).transform("image", CROP)
    for row in range(COUNT):
        with pytest.raises(fl.DataError, match=r"image\.png \(row \d+\): the \w+ is damaged"):
            rows[row]
    for _ in range(2):
        with pytest.raises(fl.DataError, match="is damaged"):
            next(iter(fl.Loader(rows, 1, prefetch=1)))


def grey_png(stream, *, chunks=b"", step=999):
    header = png_chunk(b"IHDR", struct.pack(">IIB4x", *SIZE, 8))
    pixels = b"".join(
        png_chunk(b"IDAT", stream[at : at + step]) for at in range(0, len(stream), step)
    )
    return b"\x89PNG\r\n\x1a\n" + header + chunks + pixels + png_chunk(b"IEND", b"")


def filtered_rows(seed=0):
    """Noise, in which each row begins with one of the five filters."""
    rows = np.random.default_rng(seed).integers(256, size=(SIZE[1], 1 + SIZE[0]), dtype=np.uint8)
    rows[:, 0] %= 5
    return rows


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_a_crop_of_a_png(mode):
    assert_crops_as_pillow(encoded(picture(*SIZE, mode=mode), "PNG"))


@pytest.mark.parametrize("seed", range(3))
def test_filters_in_any_order(seed):
    assert_crops_as_pillow(grey_png(zlib.compress(filtered_rows(seed))))


def test_untidy_pngs_are_read():
    rows = filtered_rows()
    rows[50:] = rows[:47]
    stream = zlib.compress(rows)
    too_small_a_window = b"\x08\x1d" + stream[2:]
    for untidy in too_small_a_window, stream + bytes(9), zlib.compress(rows.tobytes() + bytes(9)):
        for chunks in b"", png_chunk(b"prVt", b"private"), png_chunk(b"tRNS", b"\0\7"):
            assert_decodes_as_pillow(grey_png(untidy, chunks=chunks))


def damaged_pngs():
    rows = filtered_rows()
    stream = zlib.compress(rows, 0)
    changed = stream[:-9] + bytes([stream[-9] ^ 1]) + stream[-8:]
    yield "a changed byte", grey_png(stream).replace(stream[-12:], changed[-12:])
    yield "a byte that was changed before saving", grey_png(changed)
    yield "the same, with the checksum in its own chunk", grey_png(changed, step=len(changed) - 4)
    yield "a missing row", grey_png(zlib.compress(rows[:-1]))
    rows[-1, 0] = 5
    yield "an unknown filter", grey_png(zlib.compress(rows))


DAMAGED_PNGS = dict(damaged_pngs())


@pytest.mark.parametrize("damage", DAMAGED_PNGS)
def test_damage_to_the_last_row_of_a_png_is_found(damage, tmp_path):
    assert_bad_for_every_crop(DAMAGED_PNGS[damage], tmp_path)


def test_a_png_that_would_not_fit_when_inflated():
    image = Image.linear_gradient("L").resize((3000, 3000)).convert("RGB")
    data = encoded(image, "PNG", compress_level=1)
    dataset = dataset_of(data).transform("image", fl.CenterCrop(20))
    batch = next(iter(fl.Loader(dataset, 1, memory_limit=16 << 20)))
    np.testing.assert_array_equal(batch["image"][0], chw(image.crop((1490, 1490, 1510, 1510))))


def noisy_picture(mode="RGB"):
    """It is large enough as a WebP for the index to take note of it."""
    noise = np.random.default_rng(0).integers(-40, 40, (SIZE[1], SIZE[0], len(mode)))
    return Image.fromarray(
        (np.asarray(picture(*SIZE, mode=mode)) + noise).clip(0, 255).astype("u1")
    )


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("lossless", [False, True])
def test_a_crop_of_a_webp(mode, lossless, cache):
    assert_crops_as_pillow(encoded(noisy_picture(mode), "WEBP", lossless=lossless, quality=90))
    assert any(file.stat().st_size for file in cache.glob("jpeg/*"))


@pytest.mark.parametrize("alpha_filter", range(4))
@pytest.mark.parametrize("levels", [4, 256])
def test_a_crop_of_a_lossy_webp_with_filtered_alpha(levels, alpha_filter):
    """Pillow cannot choose the filter, so the test rewrites the two bits that name it."""
    image = noisy_picture()
    alpha = np.random.default_rng(1).integers(levels, size=SIZE[::-1], dtype=np.uint8)
    image.putalpha(Image.fromarray(alpha))
    data = bytearray(encoded(image, "WEBP", quality=90))
    header = data.index(b"ALPH") + 8
    data[header] = data[header] & ~0b1100 | alpha_filter << 2
    assert_crops_as_pillow(bytes(data))


def test_an_animation_whose_first_frame_is_smaller():
    frames = [Image.new("RGBA", SIZE), noisy_picture("RGBA")]
    frames[0].paste(picture(60, 50), (30, 20))
    data = encoded(frames[0], "WEBP", save_all=True, append_images=frames[1:], lossless=True)
    assert data[data.index(b"ANMF") + 8] > 0  # The frame's offset from the left.
    assert_crops_as_pillow(data)


def webp_that_runs_out(lossless):
    """Its sizes are consistent, but the data for its last rows is missing."""
    data = encoded(noisy_picture(), "WEBP", lossless=lossless, quality=90)
    frame = data[20:][: len(data) // 20 * 18]
    return struct.pack("<4sI8sI", b"RIFF", len(frame) + 12, data[8:16], len(frame)) + frame


@pytest.mark.parametrize("lossless", [False, True])
def test_damage_to_the_last_rows_of_a_webp_is_found(lossless, tmp_path):
    assert_bad_for_every_crop(webp_that_runs_out(lossless), tmp_path)


@pytest.mark.parametrize("lossless", [False, True])
def test_the_note_for_a_webp_does_not_cover_a_damaged_replacement(lossless, tmp_path):
    """The file keeps its name and its size."""
    sound = encoded(noisy_picture(), "WEBP", lossless=lossless, quality=90)
    (tmp_path / "image.png").write_bytes(sound)
    list(fl.Loader(fl.read_images(tmp_path / "image.png").transform("image", CROP), 1))
    assert_bad_for_every_crop(webp_that_runs_out(lossless).ljust(len(sound), b"\0"), tmp_path)


def test_the_check_command_finds_the_damage(tmp_path):
    files = [*DAMAGED_PNGS.values(), webp_that_runs_out(lossless=False)]
    for number, data in enumerate(files):
        (tmp_path / f"{number}.png").write_bytes(data)
    command = [sys.executable, "-m", "feedline", "check", tmp_path]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    assert report.count("is damaged") == len(files)


def test_saturated_colours_in_a_webp():
    sign = Image.new("RGB", (500, 375), "white")
    for y in range(0, 375, 15):
        ImageDraw.Draw(sign).text((0, y), "Saturated letters " * 6, "red", font_size=14)
    data = encoded(sign, "WEBP")
    expected = pillow(io.BytesIO(data)).resize((224, 224), Image.BILINEAR)
    assert distance(decoded(data, fl.Resize((224, 224))), expected) < 0.5
