"""An image is turned exactly when Pillow's exif_transpose turns it."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from support.image_files import dataset_of, encoded, jpeg_segment, png_chunk, png_text
from support.pictures import chw, picture, pillow

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")

PICTURE = picture(12, 7)
JPEG, PNG = encoded(PICTURE, "JPEG"), encoded(PICTURE, "PNG")
RAW_PROFILE, XMP = b"Raw profile type exif", b"XML:com.adobe.xmp"
TEXT_CHUNKS = ["tEXt", "zTXt", "iTXt", "iTXt+"]
# TIFF's types, with the struct format of one value.
TYPES = dict(
    enumerate(
        [
            "B",
            "c",
            "H",
            "I",
            "II",
            "b",
            "B",
            "h",
            "i",
            "ii",
            "f",
            "d",
            "I",
            "H",
            "H",
            "Q",
            "q",
            "Q",
        ],
        1,
    )
)


def tiff(*entries, order="<"):
    """Each entry is a tag, a type and a list of values."""
    directory, outside = b"", b""
    for tag, kind, values in entries:
        form = TYPES[kind]
        count = len(values) // len(form)
        data = struct.pack(order + form * count, *values)
        if len(data) > 4:
            offset = struct.pack(order + "I", 14 + 12 * len(entries) + len(outside))
            data, outside = offset, outside + data
        directory += struct.pack(order + "HHI4s", tag, kind, count, data)
    start = struct.pack(order + "2sHIH", b"II" if order == "<" else b"MM", 42, 8, len(entries))
    return start + directory + bytes(4) + outside


def exif(orientation):
    return tiff((274, 3, [orientation]))


def xmp(orientation):
    return b'<rdf:Description tiff:Orientation="%d"/>' % orientation


def raw_profile(data):
    return b"\nexif\n%8d\n%s\n" % (len(data), data.hex("\n", -18).encode())


def jpeg_with(*blocks):
    """A block that begins with "<" is XMP, and any other is EXIF."""
    names = {True: b"http://ns.adobe.com/xap/1.0/\0", False: b"Exif\0\0"}
    segments = [jpeg_segment(0xE1, names[block[:1] == b"<"] + block) for block in blocks]
    return JPEG[:2] + b"".join(segments) + JPEG[2:]


def png_with(before=b"", after=b"", png=PNG):
    return png[:33] + before + png[33:-12] + after + png[-12:]


def count_turned(files):
    """Checks each file against Pillow, and returns how many of them Pillow turned."""
    ours = dataset_of(*files).transform("image", fl.DecodeImage()).column("image")
    turned = 0
    for number, file in enumerate(files):
        theirs = chw(pillow(io.BytesIO(file)))
        np.testing.assert_array_equal(ours[number], theirs, err_msg=f"file {number}")
        turned += not np.array_equal(theirs, chw(Image.open(io.BytesIO(file)).convert("RGB")))
    return turned


@pytest.mark.parametrize("order", "<>")
def test_tags_of_any_type_and_count(order):
    values = {2: [b"6"], 5: [12, 2], 10: [-12, -2]}
    tags = [(274, kind, values.get(kind, [6]) * n) for kind in TYPES for n in (0, 1, 2, 5)]
    tags += [(274, 5, [6, 0]), (274, 5, [0, 0]), (274, 5, [13, 2]), (274, 11, [6.5])]
    tags += [(274, 8, [-6]), (274, 4, [65536 + 6]), (274, 12, [float("nan")])]
    assert count_turned([jpeg_with(tiff(tag, order=order)) for tag in tags]) == 11 * 3
    assert count_turned([jpeg_with(tiff(tag, order=order), xmp(3)) for tag in tags]) > 11 * 3


def test_damaged_exif():
    whole = tiff((271, 2, [b"m"] * 9), (274, 3, [6]), (305, 2, [b"s"] * 70))
    blocks = [whole[:size] for size in range(8, len(whole))]
    blocks += [whole[:14] + struct.pack("<I", count) + whole[18:] for count in (100, 2**32 - 1)]
    blocks += [start + whole[4:] for start in (b"II\0*", b"II**")]
    assert 0 < count_turned([jpeg_with(block) for block in blocks]) < len(blocks)


def test_jpeg_segments():
    no_tag, split = tiff((296, 3, [2])), exif(6)
    turned = [
        jpeg_with(xmp(6)),
        jpeg_with(b"<a><tiff:Orientation>8</tiff:Orientation></a>"),
        jpeg_with(b'<tiff:Orientation/><a tiff:Orientation="x" tiff:Orientation="5"/>'),
        jpeg_with(no_tag, xmp(6)),
        jpeg_with(b"", xmp(6)),
        jpeg_with(xmp(3), exif(6)),
        jpeg_with(xmp(3), xmp(6)),
        jpeg_with(exif(6), exif(3)),
        jpeg_with(split[:9], split[9:12], split[12:]),
        jpeg_with(b"Exif\0\0" + exif(6)),
        encoded(PICTURE, "MPO", save_all=True, append_images=[PICTURE], exif=b"Exif\0\0" + exif(6)),
    ]
    upright = [
        *[jpeg_with(exif(value), xmp(6)) for value in (0, 1, 9)],
        *[jpeg_with(xmp(value) + xmp(6)) for value in (0, 1, 9)],
        jpeg_with(b"<a tiff:Orientation='6' exif:Orientation=\"6\"/>"),
        jpeg_with(b"<a tiff:Orientation="),
        jpeg_with(no_tag, exif(6)),
        JPEG[:2] + jpeg_segment(0xFE, xmp(6)) + JPEG[2:],
        JPEG[:2] + jpeg_segment(0xE2, b"Exif\0\0" + exif(6)) + JPEG[2:],
        JPEG[:-2] + jpeg_segment(0xE1, b"Exif\0\0" + exif(6)) + JPEG[-2:],
        JPEG + jpeg_with(exif(6)),
    ]
    assert (count_turned(turned), count_turned(upright)) == (len(turned), 0)


def test_png_chunks_before_and_after_the_pixels():
    profile = png_text("zTXt", RAW_PROFILE, raw_profile(exif(6)))
    no_tag = png_chunk(b"eXIf", tiff((296, 3, [2])))
    turning = [
        *[png_text(kind, XMP, xmp(6)) for kind in TEXT_CHUNKS],
        *[png_text(kind, RAW_PROFILE, raw_profile(b"Exif\0\0" + exif(7))) for kind in TEXT_CHUNKS],
        png_text("tEXt", RAW_PROFILE, raw_profile(exif(8)).upper()),
        png_text("tEXt", b"exif", exif(6)),
        png_text("zTXt", XMP, b" " * 500_000 + xmp(6)),
        png_chunk(b"eXIf", exif(3)) + png_chunk(b"eXIf", exif(6)),
        png_chunk(b"eXIf", exif(3)) + profile,
        png_text("iTXt", XMP, xmp(3)) + profile,
        no_tag + png_text("iTXt", XMP, xmp(6)),
    ]
    idle = [
        no_tag + profile,
        png_chunk(b"eXIf", b"") + profile,
        png_chunk(b"eXIf", exif(6)) + no_tag,
        png_chunk(b"zTXt", XMP + b"\0\0not deflate"),
        png_chunk(b"iTXt", XMP),
        png_text("tEXt", b"Comment", xmp(6)),
        png_text("zTXt", b"Raw profile type APP1", raw_profile(exif(6))),
        png_text("tEXt", b"exif:Orientation", b"6"),
    ]
    for place in "before", "after":
        assert count_turned([png_with(**{place: chunks}) for chunks in turning]) == len(turning)
        assert count_turned([png_with(**{place: chunks}) for chunks in idle]) == 0
    assert count_turned([png_with(after=profile)[:-12]]) == 1
    animation = encoded(PICTURE, "PNG", save_all=True, append_images=[picture(12, 7, 1)])
    assert count_turned([png_with(before=profile, png=animation)]) == 1
    assert count_turned([png_with(after=profile, png=animation), PNG + profile]) == 0


def test_webp_chunks():
    options = [{"xmp": xmp(6)}, {"xmp": xmp(6), "exif": exif(3)}, {"xmp": xmp(6), "exif": exif(1)}]
    assert count_turned([encoded(PICTURE, "WEBP", **each) for each in options]) == 2


def test_a_mask_is_measured_against_the_turned_image_and_is_turned_too():
    labels = picture(12, 7, mode="L")
    mask = png_with(after=png_text("iTXt", XMP, xmp(6)), png=encoded(labels, "PNG"))
    pairs = dataset_of(*[jpeg_with(xmp(6))] * 2).with_column("mask", [mask, encoded(labels, "PNG")])
    flipped = pairs.transform("image", fl.RandomHorizontalFlip(0), mask="mask")
    np.testing.assert_array_equal(flipped[0]["mask"], chw(pillow(io.BytesIO(mask), "L")))
    with pytest.raises(fl.DataError, match="the mask is 12x7, but the image is 7x12"):
        flipped[1]
