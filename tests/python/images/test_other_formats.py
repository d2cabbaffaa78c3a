"""PBM, PGM, PPM, GIF and AVIF, the stored samples of each format, and what a folder lists."""

import io
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from support.image_files import assert_decodes_as_pillow, decoded, encoded, samples_of
from support.pictures import chw, distance, picture, pillow

PICTURE = picture(75, 51, mode="RGBA")
NOISE = np.random.default_rng(0).integers(65536, size=(9, 13, 3))


# ---- Folders


def listed_extensions():
    source = Path(__file__).parents[3] / "src/sources/folders/image_files.c"
    return re.findall(r'"(\w+)"', re.search(r" usual\[\] = \{(.*?)\}", source.read_text(), re.S)[1])


def test_whatever_a_folder_lists_decodes(tmp_path):
    extensions = listed_extensions()
    for extension in extensions:
        PICTURE.convert("L" if extension == "pgm" else "RGB").save(tmp_path / f"a.{extension}")
    images = fl.read_images(tmp_path).transform("image", fl.DecodeImage())
    assert len(images) == len(extensions) >= 9
    for row in range(len(images)):
        np.testing.assert_array_equal(images[row]["image"], chw(pillow(images[row]["path"])))


def test_other_extensions_need_a_pattern(tmp_path):
    for extension in "png", "gif", "avif":
        PICTURE.save(tmp_path / f"a.{extension}")
    with pytest.warns(fl.FeedlineWarning, match="unusual extensions"):
        assert len(fl.read_images(tmp_path)) == 1
    images = fl.read_images(tmp_path / "*.*")
    (batch,) = fl.Loader(images.transform("image", fl.Resize((8, 8))), 9)
    assert batch["image"].shape == (3, 3, 8, 8)


# ---- Stored samples


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *[("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        *[(kind, mode) for kind in ("JPEG", "BMP", "PPM") for mode in ("L", "RGB")],
        *[("WEBP", mode) for mode in ("RGB", "RGBA")],
        *[("BMP", mode) for mode in ("1", "P")],
        ("PPM", "1"),
        ("GIF", "P"),
    ],
)
def test_samples_are_what_numpy_gets_from_pillow(kind, mode):
    data = encoded(PICTURE.convert(mode), kind)
    expected = chw(Image.open(io.BytesIO(data)))
    np.testing.assert_array_equal(samples_of(data, fl.CenterCrop(19)), expected[:, 16:35, 28:47])


def test_the_16_bit_files_of_pngsuite_match_ffmpeg(real_data):
    formats = {"0g": "gray16le", "2c": "rgb48le", "4a": "ya16le", "6a": "rgba64le"}
    for kind, pixels in formats.items():
        path = real_data / f"pngsuite/basn{kind}16.png"
        command = "ffmpeg", "-nostdin", "-i", path, "-pix_fmt", pixels, "-f", "rawvideo", "-"
        raw = subprocess.run(command, capture_output=True, check=True).stdout
        expected = chw(np.frombuffer(raw, "<u2").reshape(32, 32, -1))
        interlaced = path.with_name(f"basi{kind}16.png").read_bytes()
        for data in path.read_bytes(), path.read_bytes()[:-12], interlaced:
            np.testing.assert_array_equal(samples_of(data), expected)


# ---- PBM, PGM and PPM


def netpbm(samples, white, as_text):
    height, width, channels = samples.shape
    digit = (2 if channels == 1 else 3) + (0 if as_text else 3)
    header = f"P{digit}\n# A comment\n{width}\t{height} # and 1 more\r\n{white}\n".encode()
    if as_text:
        return header + "\n".join(" ".join(map(str, row.ravel())) for row in samples).encode()
    return header + samples.astype(">u2" if white > 255 else "u1").tobytes()


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("white", [1, 100, 255, 256, 1023, 65535])
def test_any_maximum_value(white, as_text):
    colour = NOISE % (white + 1)
    for samples in colour, colour[..., :1]:
        data = netpbm(samples, white, as_text)
        np.testing.assert_array_equal(samples_of(data), chw(samples))
        np.testing.assert_array_equal(samples_of(data, fl.CenterCrop(5)), chw(samples[2:7, 4:9]))
    if white == 65535:
        np.testing.assert_array_equal(decoded(netpbm(colour, white, as_text)), chw(colour >> 8))
    else:
        assert_decodes_as_pillow(netpbm(colour, white, as_text))


def test_bitmaps():
    assert_decodes_as_pillow(encoded(PICTURE.convert("1"), "PPM"))
    assert_decodes_as_pillow(b"P1 4 2\n1 0 0 1 # The next row has no spaces.\n0111")


def test_a_second_image_is_not_lost_in_silence():
    with pytest.warns(fl.FeedlineWarning, match="several images"):
        assert decoded(b"P5 1 1 255\n\7" + b"P5 1 1 255\n\1").tolist() == [[[7]]] * 3


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"P6 2 2 255\n" + bytes(11), "the PPM is truncated"),
        (b"P2 2 2 255\n100 100 100 ", "the PGM is truncated"),
        (b"P4 9", "the PBM is truncated"),
        (b"P2 2 2 9\n1 2 3 10", "a number from 0 to 9 belongs"),
        (b"P1 2 2\n1 0 1 2", "a number from 0 to 1 belongs"),
        (b"P5 -2 2 255\n1234", "the PGM is damaged"),
        (b"P5 1 1 0\n1", "its maximum value is 0"),
        (b"P5 0 1 255\n", "the image is 0x1"),
        (b"P5 " + b"9" * 30 + b" 1 255\n", "the PGM is damaged"),
    ],
)
def test_bad_netpbm_files(data, cause):
    with pytest.raises(fl.DataError, match=cause):
        decoded(data, fl.CenterCrop(1))


# ---- GIF


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("P", {"interlace": False}),
        ("P", {"interlace": True, "transparency": 40, "comment": "long " * 100}),
        ("P", {"save_all": True, "append_images": [picture(75, 51, 9)], "loop": 0}),
        ("L", {}),
        ("1", {}),
    ],
)
def test_gif(mode, options):
    assert_decodes_as_pillow(encoded(PICTURE.convert("RGB").convert(mode), "GIF", **options))


@pytest.mark.parametrize("options", [{}, {"transparency": 40}])
@pytest.mark.parametrize("screen", [(90, 70), (20, 20)])
def test_a_gif_frame_that_does_not_fill_its_screen(screen, options):
    data = encoded(PICTURE.convert("RGB").convert("P"), "GIF", **options)
    frame, moved = (b"," + struct.pack("<4H", *corner, 75, 51) for corner in [(0, 0), (5, 3)])
    assert frame in data
    assert_decodes_as_pillow(
        data[:6] + struct.pack("<2H", *screen) + data[10:].replace(frame, moved)
    )


# ---- AVIF


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {"subsampling": "4:2:0"}),
        ("RGB", {"subsampling": "4:4:4", "range": "limited"}),
        ("RGB", {"save_all": True, "append_images": [picture(75, 51, 9)]}),
        ("RGBA", {}),
        ("L", {}),
    ],
)
def test_avif(mode, options):
    """Releases of libavif may round differently in turning YUV into RGB."""
    data = encoded(PICTURE.convert(mode), "AVIF", speed=10, **options)
    assert distance(decoded(data, fl.DecodeImage("RGBA")), pillow(io.BytesIO(data), "RGBA")) < 0.5


@pytest.mark.parametrize("orientation", range(2, 9))
def test_avif_orientation(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    data = encoded(PICTURE.convert("RGB"), "AVIF", speed=10, exif=exif)
    assert distance(decoded(data), pillow(io.BytesIO(data))) < 0.5


@pytest.mark.parametrize("kind", ["GIF", "AVIF"])
def test_truncated_files(kind):
    whole = encoded(PICTURE, kind, speed=10)
    for kept in len(whole) // 2, len(whole) - 9:
        with pytest.raises(fl.DataError, match=f"row 0: the {kind} .*[Tt]runcated"):
            decoded(whole[:kept], fl.CenterCrop(1))
