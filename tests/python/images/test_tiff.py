"""TIFF files, against Pillow for their colours and against the saved arrays for their samples."""

import io
import itertools
import struct
import subprocess

import numpy as np
import pytest
import tifffile
from PIL import ImageOps

import feedline as fl
from support.image_files import assert_decodes_as_pillow, dataset_of, decoded, encoded, samples_of
from support.pictures import chw, picture

PICTURE = picture(75, 51, mode="RGBA")
NOISE = np.random.default_rng(0).integers(65536, size=(13, 37, 45), dtype=np.uint16)
LAYOUTS = {
    "one strip": {},
    "strips": {"rowsperstrip": 5, "compression": "zlib"},
    "tiles": {"tile": (16, 32), "compression": "zlib", "byteorder": ">"},
    "big": {"rowsperstrip": 7, "bigtiff": True, "byteorder": ">"},
}


def saved(array, **options):
    tifffile.imwrite(out := io.BytesIO(), array, **options)
    return out.getvalue()


def with_bands(bands, planar, **options):
    """Saves an array of shape (C, H, W) as one page."""
    options = {"photometric": "minisblack", "planarconfig": planar, **options}
    return saved(bands if planar == "separate" else bands.transpose(1, 2, 0), **options)


def with_tags(data, **tags):
    with tifffile.TiffFile(file := io.BytesIO(data)) as tiff:
        for name, value in tags.items():
            tiff.pages[0].tags[name].overwrite(value)
    return file.getvalue()


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *itertools.product(["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK"], ["raw", "tiff_lzw"]),
        *itertools.product(["L", "RGB", "YCbCr", "CMYK"], ["jpeg"]),
        *itertools.product(["1"], ["group3", "group4", "tiff_ccitt"]),
        *itertools.product(["RGB", "YCbCr"], ["packbits", "tiff_adobe_deflate"]),
    ],
)
def test_what_pillow_saves(mode, compression):
    image = PICTURE.convert("RGB").convert(mode) if "A" not in mode else PICTURE.convert(mode)
    assert_decodes_as_pillow(encoded(image, "TIFF", compression=compression, strip_size=2000))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_colours_in_each_layout(layout, planar):
    options = {"photometric": "rgb", "extrasamples": ["unassalpha"], **LAYOUTS[layout]}
    data = with_bands(chw(PICTURE), planar, **options)
    np.testing.assert_array_equal(decoded(data, fl.DecodeImage("RGBA")), chw(PICTURE))
    np.testing.assert_array_equal(decoded(data, fl.CenterCrop(19)), chw(PICTURE)[:3, 16:35, 28:47])


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (np.asarray(PICTURE)[..., 0], {"photometric": "miniswhite"}),
        (np.asarray(PICTURE)[..., 0] > 128, {"photometric": "miniswhite"}),
        (np.asarray(PICTURE.convert("RGBa")), {"photometric": "rgb", "extrasamples": [1]}),
        (np.asarray(PICTURE), {"photometric": "rgb", "extrasamples": [0]}),
        (NOISE[:3].T, {"photometric": "rgb", "compression": "zlib", "predictor": True}),
        (NOISE[:4].T, {"photometric": "separated", "byteorder": ">"}),
        (NOISE[0].astype(np.uint8), {"colormap": NOISE[1].ravel()[:768].reshape(3, 256)}),
    ],
)
def test_colours_that_pillow_reads_but_does_not_save(array, options):
    assert_decodes_as_pillow(saved(array, **options))


def test_a_palette_of_eight_bits():
    indexes, colours = NOISE[0].astype(np.uint8), NOISE[1].ravel()[:768].reshape(3, 256) >> 8
    np.testing.assert_array_equal(decoded(saved(indexes, colormap=colours)), colours[:, indexes])


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv422p", "rgb48le", "monow"])
def test_what_ffmpeg_saves(pixels):
    source = "-f", "lavfi", "-i", "testsrc2=s=76x52", "-frames", "1", "-pix_fmt", pixels
    command = "ffmpeg", "-nostdin", *source, "-c:v", "tiff", "-f", "image2pipe", "-"
    assert_decodes_as_pillow(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("layout", ["strips", "tiles"])
def test_ycbcr_is_turned_once(layout):
    ycbcr = np.asarray(PICTURE.convert("YCbCr"))
    options = {"photometric": "ycbcr", "subsampling": (1, 1), **LAYOUTS[layout]}
    upright = decoded(saved(ycbcr, **options))
    assert np.abs(upright.astype(int) - chw(PICTURE)[:3]).max() <= 4
    turned = saved(ycbcr, extratags=[(274, "H", 1, 3)], **options)
    np.testing.assert_array_equal(decoded(turned), upright[:, ::-1, ::-1])


@pytest.mark.parametrize("orientation", range(10))
def test_orientation(orientation):
    image = PICTURE.convert("RGB")
    data = saved(np.asarray(image), extratags=[(274, "H", 1, orientation)])
    np.testing.assert_array_equal(decoded(data, fl.DecodeImage(exif=False)), chw(image))
    image.getexif()[274] = orientation
    np.testing.assert_array_equal(decoded(data), chw(ImageOps.exif_transpose(image)))


def test_orientation_in_xmp():
    packet = b'<a tiff:Orientation="3"/>'
    data = saved(np.asarray(PICTURE)[..., :3], extratags=[(700, "B", len(packet), packet)])
    np.testing.assert_array_equal(decoded(data), chw(PICTURE)[:3, ::-1, ::-1])


def test_real_files(real_data):
    paths = sorted((real_data / "tiff").glob("*.tiff"))
    assert paths
    for path in paths:
        assert_decodes_as_pillow(path.read_bytes())


# ---- Samples


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"])
def test_samples_of_each_dtype_in_each_layout(dtype):
    bands = (NOISE.astype(np.int16) / 8 if "f" in dtype else NOISE.astype(np.int16)).astype(dtype)
    bands = bands >> 8 if dtype == "u4" else bands  # float32 holds 24 bits.
    for options, planar in itertools.product(LAYOUTS.values(), ["contig", "separate"]):
        data = with_bands(bands, planar, **options)
        np.testing.assert_array_equal(samples_of(data), bands)
        np.testing.assert_array_equal(samples_of(data, fl.CenterCrop(9)), bands[:, 14:23, 18:27])


def packed(bands, bits):
    """Saves samples with their bits packed, which tifffile cannot do by itself."""
    channels, height, width = bands.shape
    digits = bands.transpose(1, 2, 0)[..., None] >> np.arange(bits)[::-1] & 1
    rows = np.packbits(digits.reshape(height, -1), axis=1).tobytes()
    signed = int(bands.min() < 0)
    tags = {256: width, 257: height, 258: bits, 262: 1, 273: 8, 277: channels, 279: len(rows)}
    tags[339] = 1 + signed
    entries = b"".join(struct.pack(">HHIH2x", tag, 3, 1, value) for tag, value in tags.items())
    directory = struct.pack(">H", len(tags)) + entries + bytes(4)
    return b"MM\0*" + struct.pack(">I", 8 + len(rows)) + rows + directory


def test_every_depth_from_1_to_32_bits():
    rng = np.random.default_rng(1)
    for bits, is_signed in itertools.product(range(1, 33), [False, True]):
        bands = rng.integers(1 << min(bits, 24), size=(3, 7, 11)) << max(bits - 24, 0)
        bands -= is_signed << bits - 1
        cropped = samples_of(packed(bands, bits), fl.CenterCrop(5))
        np.testing.assert_array_equal(cropped, bands[:, 1:6, 3:8], err_msg=f"{bits} bits")


@pytest.mark.parametrize("bits", [2, 4, 6, 12])
def test_other_depths_are_scaled_to_levels(bits):
    grey = NOISE[:1].astype(int) >> 16 - bits
    levels = np.rint(grey / (2**bits - 1) * 255)
    np.testing.assert_array_equal(decoded(packed(grey, bits))[:1], levels)


def test_palettes_and_inverted_grey_keep_their_stored_values():
    values = NOISE[:1].astype(np.uint8)
    for options in {"photometric": "miniswhite"}, {"colormap": np.ones((3, 256), np.uint16)}:
        np.testing.assert_array_equal(samples_of(saved(values[0], **options)), values)


@pytest.mark.parametrize(
    ("bands", "cause"),
    [
        (NOISE[:1].astype("f4"), "holds float32 values"),
        (NOISE[:1].astype("i2"), "holds int16 values"),
        (NOISE[:5], "5 channels are not grey"),
    ],
)
def test_what_has_no_colours_is_refused_with_advice_that_works(bands, cause):
    data = with_bands(bands, "separate") if len(bands) > 1 else saved(bands[0])
    with pytest.raises(fl.DataError, match=f"row 0: this TIFF.*{cause}") as caught:
        decoded(data)
    advice = eval(str(caught.value).partition("keep them with ")[2], vars(fl))
    np.testing.assert_array_equal(decoded(data, advice), bands)


def test_only_a_file_that_loses_its_content_warns_of_its_depth():
    with pytest.warns(fl.FeedlineWarning, match="row 0: this 16-bit image loses"):
        decoded(saved(NOISE[0] >> 4), fl.CenterCrop(19))
    dark_in_the_middle = np.pad(NOISE[0] >> 4, 20, "linear_ramp", end_values=65535)
    dark_in_the_middle[0] = np.linspace(0, 65535, 85)
    crop = decoded(saved(dark_in_the_middle), fl.CenterCrop((37, 45)))
    np.testing.assert_array_equal(crop[0], NOISE[0] >> 12)


# ---- Pages


def pages(*arrays, **options):
    """`options` apply to each page but the first."""
    with tifffile.TiffWriter(out := io.BytesIO()) as tiff:
        for number, array in enumerate(arrays):
            tiff.write(array, metadata=None, **(options if number else {}))
    return out.getvalue()


def test_pages_that_are_alike_are_channels():
    data = pages(*NOISE[:5], tile=(16, 16), compression="zlib")
    with pytest.warns(fl.FeedlineWarning, match='several pages.*mode="raw"'):
        np.testing.assert_array_equal(decoded(data)[0], NOISE[0] >> 8)
    np.testing.assert_array_equal(samples_of(data), NOISE[:5])


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)], ids=["CHW", "HWC"])
def test_an_array_has_its_channels_at_either_end(order, layout):
    data = saved(NOISE.transpose(order), **layout)
    np.testing.assert_array_equal(samples_of(data), NOISE)
    np.testing.assert_array_equal(samples_of(data, fl.CenterCrop(21)), NOISE[:, 8:29, 12:33])


def test_pages_that_are_rows_are_not_taken_for_a_picture():
    data = saved(NOISE.transpose(1, 2, 0))
    with pytest.raises(fl.DataError, match=r'13 channels.*mode="raw", dtype="uint16"'):
        decoded(data)
    np.testing.assert_array_equal(decoded(data, fl.DecodeImage("raw", dtype="uint16")), NOISE)
    with pytest.raises(fl.DataError, match="do not match the shape in its description"):
        samples_of(with_tags(data, ImageDescription='{"shape": [99, 45, 13]}'))


@pytest.mark.parametrize("imagej", [False, True])
def test_a_stack_with_only_one_page_is_refused(imagej):
    data = saved(NOISE, truncate=True, imagej=imagej)
    with pytest.raises(fl.DataError, match=r"holds 13 images.*save it again"):
        samples_of(data)
    np.testing.assert_array_equal(samples_of(saved(tifffile.imread(io.BytesIO(data)))), NOISE)
    with tifffile.TiffFile(io.BytesIO(data)) as stack:
        taken_out = saved(NOISE[0], description=stack.pages[0].description, metadata=None)
    np.testing.assert_array_equal(samples_of(taken_out), NOISE[:1])


def test_a_doubtful_shape_warns_until_its_axes_are_named():
    array = NOISE[:, :14, :20]
    with pytest.warns(fl.FeedlineWarning, match="does not say which axis"):
        samples_of(saved(array))
    np.testing.assert_array_equal(samples_of(saved(array, metadata={"axes": "CYX"})), array)
    named = saved(array, metadata={"axes": "YXC"})
    np.testing.assert_array_equal(samples_of(named), array.transpose(2, 0, 1))


def test_pages_that_differ_are_left_out_with_a_warning():
    with pytest.warns(fl.FeedlineWarning, match="several pages"):
        np.testing.assert_array_equal(samples_of(pages(*NOISE[:2], NOISE[2, :9])), NOISE[:1])


def test_smaller_copies_are_not_pages():
    data = pages(NOISE[0], NOISE[0, ::2, ::2], NOISE[0, ::4, ::4], subfiletype=1)
    np.testing.assert_array_equal(samples_of(data), NOISE[:1])
    np.testing.assert_array_equal(decoded(data)[0], NOISE[0] >> 8)


def test_a_mask_cannot_lose_pages():
    masks = [pages(NOISE[0]), pages(NOISE[0], NOISE[1, :9])]
    rows = dataset_of(*[saved(NOISE[1])] * 2).with_column("mask", masks)
    rows = rows.transform("image", fl.CenterCrop(5), mask="mask", mask_dtype="uint16")
    np.testing.assert_array_equal(rows[0]["mask"].squeeze(), NOISE[0, 16:21, 20:25])
    with pytest.raises(fl.DataError, match="holds several images"):
        rows[1]


# ---- Damage and limits


def with_a_damaged_strile(data, number, damage):
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        start = tiff.pages[0].dataoffsets[number] + tiff.pages[0].databytecounts[number] // 2
    return data[:start] + damage + data[start + len(damage) :]


@pytest.mark.parametrize("layout", ["strips", "tiles"])
def test_a_crop_decodes_only_what_lies_under_it(layout, capfd):
    data = with_a_damaged_strile(saved(NOISE[0], **LAYOUTS[layout]), 0, b"damage")
    np.testing.assert_array_equal(decoded(data, fl.CenterCrop(5))[0], NOISE[0, 16:21, 20:25] >> 8)
    with pytest.raises(fl.DataError, match="row 0: the TIFF is damaged: Decoding error"):
        decoded(data)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("mode", "compression", "damage"), [("RGB", "jpeg", b"\xff\xd9"), ("1", "group4", bytes(9))]
)
def test_damage_that_libtiff_would_pass_over(mode, compression, damage, capfd):
    data = encoded(PICTURE.convert(mode), "TIFF", compression=compression)
    with pytest.raises(fl.DataError, match="the TIFF is damaged"):
        decoded(with_a_damaged_strile(data, 0, damage))
    assert capfd.readouterr() == ("", "")


def test_a_truncated_file_is_bad_whichever_crop_is_drawn():
    tags_first = saved(NOISE[0], rowsperstrip=2)
    tags_last = encoded(PICTURE.convert("P"), "TIFF", compression="tiff_lzw")
    for whole in tags_first, tags_last, pages(*NOISE[:3]):
        for kept in 6, 30, len(whole) // 2, len(whole) - 1:
            with pytest.raises(fl.DataError, match="the TIFF is truncated"):
                decoded(whole[:kept], fl.CenterCrop(1))


def test_each_thread_hears_only_of_its_own_file(capfd):
    good = saved(NOISE[0], compression="zlib", extratags=[(60000, "H", 1, 1), (274, "H", 1, 99)])
    files = dataset_of(*[good, with_a_damaged_strile(good, 0, b"damage")] * 64)
    options = {"threads": 4, "on_error": "replace", "max_errors": 1000}
    with pytest.warns(fl.FeedlineWarning, match="Decoding error"):
        (batch,) = fl.Loader(files.transform("image", fl.DecodeImage("L")), 128, **options)
    assert batch["valid"].tolist() == [True, False] * 64
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (saved(NOISE[0].astype("c8")), "a TIFF of 64-bit complex numbers"),
        (saved(NOISE[:5], volumetric=True, tile=(16, 16)), "a volume in one page"),
        (with_tags(saved(NOISE[0]), Compression=34712), "compression 34712"),
        (with_tags(saved(NOISE[0], tile=(48, 48)), TileByteCounts=0), "tile 0 is missing"),
        (with_tags(saved(NOISE[0]), ImageWidth=1 << 24), "16777216x37.*FEEDLINE_MAX_PIXELS"),
        (with_tags(saved(NOISE[0], tile=(48, 48)), TileWidth=1 << 26), "area of the TIFF's tiles"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_decoded_is_named(data, cause):
    with pytest.raises(fl.DataError, match=cause):
        decoded(data)


def test_channels_and_pages_count_against_the_limit(monkeypatch):
    monkeypatch.setenv("FEEDLINE_MAX_PIXELS", str(3 * NOISE[0].size))
    rgb = {"planar": "contig", "photometric": "rgb"}
    assert decoded(with_bands(NOISE[:12], **rgb)).shape == (3, 37, 45)
    with pytest.raises(fl.DataError, match=r"each four channels.*FEEDLINE_MAX_PIXELS"):
        decoded(with_bands(NOISE, **rgb), fl.CenterCrop(1))
    assert samples_of(pages(*NOISE[:3])).shape == (3, 37, 45)
    with pytest.raises(fl.DataError, match="FEEDLINE_MAX_PIXELS"):
        samples_of(pages(*NOISE[:4]), fl.CenterCrop(1))


def test_a_12_bit_jpeg_is_not_called_damaged():
    """Only some builds of libtiff decode these, so either a picture or the true reason is right."""
    data = encoded(picture(16, 16, mode="L"), "TIFF", compression="jpeg")
    bits_tag, frame_header = b"\2\1\3\0\1\0\0\0", b"\xff\xc0\0\x0b"
    data = data.replace(bits_tag + b"\x08", bits_tag + b"\x0c")
    data = data.replace(frame_header + b"\x08", b"\xff\xc1\0\x0b\x0c")
    try:
        outcome = str(samples_of(data).shape)
    except fl.DataError as error:
        outcome = str(error)
    assert outcome == "(1, 16, 16)" or "12-bit JPEG, which the system's libtiff does not" in outcome
