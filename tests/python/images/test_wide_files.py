"""DecodeImage with a dtype, and with the mode "raw"."""

import io
import pickle

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import feedline as fl
from support.image_files import dataset_of, encoded, npy, png16
from support.pictures import chw, picture

NOISE = np.random.default_rng(0).integers(0, 65536, (24, 32, 13), np.uint16)


def tiff(samples, photometric="minisblack", **options):
    tifffile.imwrite(out := io.BytesIO(), samples, photometric=photometric, **options)
    return out.getvalue()


def bands(samples):
    return tiff(samples, planarconfig="contig")


def decoded(file, *steps, **options):
    return dataset_of(file).transform("image", fl.DecodeImage(**options), *steps)[0]["image"]


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_each_mode_keeps_the_values_of_a_16_bit_png(channels, dtype):
    stored = NOISE[..., :channels]
    colours = stored[..., :3] if channels > 2 else stored[..., [0, 0, 0]]
    alpha = stored[..., -1] if channels % 2 == 0 else np.full((24, 32), 65535)
    luma = (colours @ np.array([19595, 38470, 7471]) + 32768) >> 16
    modes = {"raw": stored, "RGB": colours, "RGBA": np.dstack([colours, alpha]), "L": luma}
    for mode, expected in modes.items():
        made = decoded(png16(stored), mode=mode, dtype=dtype)
        np.testing.assert_array_equal(made, chw(expected).astype(dtype), strict=True)


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize(("kind", "stored"), [("PNG", "P"), ("PNG", "LA"), ("JPEG", "RGB")])
def test_an_8_bit_file_keeps_its_levels(kind, stored, mode):
    file = encoded(picture(30, 20, mode=stored), kind)
    expected = chw(Image.open(io.BytesIO(file)).convert(mode)).astype("float32")
    np.testing.assert_array_equal(decoded(file, mode=mode, dtype="float32"), expected, strict=True)


@pytest.mark.parametrize("stored", ["L", "LA", "P", "RGB", "RGBA"])
def test_raw_is_what_numpy_gets_from_pillow(stored):
    image = picture(30, 20, mode=stored)
    np.testing.assert_array_equal(
        decoded(encoded(image, "PNG"), mode="raw"), chw(image), strict=True
    )


@pytest.mark.parametrize("stored", ["uint8", "uint16", "int16", "int32", "float32", "float64"])
def test_a_tiff_of_many_bands_goes_through_the_steps_as_its_array_does(stored):
    scene = NOISE.astype(stored)
    steps = fl.RandomResizedCrop(10), fl.RandomHorizontalFlip(), fl.Normalize(np.arange(13), [2])
    arrays = fl.from_arrays({"image": scene[None].astype("float32")})
    np.testing.assert_array_equal(
        decoded(bands(scene), *steps, mode="raw", dtype="float32"),
        arrays.transform("image", *steps)[0]["image"],
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_wide_images_are_turned_upright(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encoded(Image.fromarray(NOISE[..., 0]), "PNG", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    np.testing.assert_array_equal(decoded(file, mode="L", dtype="uint16"), chw(upright))
    made = decoded(file, fl.Resize((9, 14)), fl.ChannelsLast(), dtype="uint16")
    expected = np.dstack([upright.resize((14, 9), Image.BILINEAR)] * 3)
    np.testing.assert_allclose(made.astype(int), expected, atol=1)


@pytest.mark.parametrize(
    ("file", "options", "words", "advised"),
    [
        (png16(NOISE[..., :1]), {"mode": "raw"}, "uint8 cannot hold", {"dtype": "uint16"}),
        (tiff(NOISE[..., 0] / 7), {"dtype": "uint16"}, "cannot hold", {"dtype": "float32"}),
        (tiff(NOISE[..., 0].view("int16")), {"dtype": "uint16"}, "hold -", {"dtype": "float32"}),
        (bands(NOISE), {"dtype": "uint16"}, "13 channels", {"mode": "raw"}),
        (
            bands(NOISE),
            {"mode": "raw", "dtype": "uint16", "channels": 3},
            "13 channels",
            {"channels": "any"},
        ),
    ],
    ids=["too large", "fractions", "negative", "many bands", "other channels"],
)
def test_nothing_is_clipped_or_dropped_in_silence(file, options, words, advised):
    ((name, value),) = advised.items()
    with pytest.raises(fl.DataError, match=f'row 0.*{words}.*{name}="{value}"'):
        decoded(file, **options)
    assert decoded(file, **options | advised).shape[1:] == (24, 32)


def test_raw_images_learn_their_channels_and_make_batches(tmp_path):
    for row in range(6):
        (tmp_path / f"{row}.tif").write_bytes(bands(NOISE[row:]) if row else b"II*\0 damaged")
    steps = fl.DecodeImage("raw", dtype="uint16"), fl.CenterCrop(8)
    dataset = pickle.loads(pickle.dumps(fl.read_images(tmp_path).transform("image", *steps)))
    assert dataset.schema["image"] == ("uint16", (13, 8, 8))
    (batch,) = fl.Loader(dataset.take([2, 4]), 2)
    np.testing.assert_array_equal(batch["image"][1], chw(NOISE[10:18, 12:20]))
    with pytest.raises(fl.DataError, match=r"0\.tif"):
        fl.read_images(tmp_path).limit(1).transform("image", *steps)


def test_raw_images_may_differ_in_their_channels():
    files = dataset_of(png16(NOISE[..., :1]), png16(NOISE[..., :3]))
    dataset = files.transform("image", fl.DecodeImage("raw", dtype="uint16"), fl.Resize((4, 5)))
    assert [row["image"].shape for row in dataset] == [(1, 4, 5), (3, 4, 5)]
    with pytest.raises(ValueError, match="the number of channels varies"):
        dataset.transform("image", fl.Normalize([0, 0, 0], [1]))


def test_views_of_one_file_are_as_if_made_alone():
    dataset = dataset_of(png16(NOISE[..., :3]))
    for name, dtype in ("a", "uint16"), ("b", "float32"):
        steps = fl.DecodeImage(dtype=dtype), fl.RandomResizedCrop(7)
        dataset = dataset.transform("image", *steps, into=name)
    for name in "ab":
        np.testing.assert_array_equal(dataset[0][name], dataset.select(name)[0][name])


@pytest.mark.parametrize("is_npy", [False, True])
def test_a_mask_follows_wide_pixels_into_a_padded_batch(is_npy):
    scenes = [NOISE[:20], NOISE[:, :25]]
    dataset = dataset_of(*map(npy if is_npy else bands, scenes))
    dataset = dataset.with_column("mask", [scene[..., 7] for scene in scenes])
    decode = fl.DecodeNpy() if is_npy else fl.DecodeImage("raw", dtype="uint16")
    steps = fl.RandomHorizontalFlip(1), fl.Resize(30, "nearest"), fl.Pad(2), fl.Cast("float32")
    dataset = dataset.transform("image", decode, *steps, mask="mask")
    (batch,) = fl.Loader(dataset, 2, collate={"image": fl.Padded(), "mask": fl.Padded()})
    assert batch["image"].shape == (2, 13, 34, 52)
    np.testing.assert_array_equal(batch["image"][:, 7], batch["mask"].squeeze())


def test_many_8_bit_bands_are_normalised_in_a_padded_batch():
    scenes = NOISE.astype("uint8")
    steps = fl.DecodeImage("raw"), fl.Normalize(np.arange(13), [2])
    dataset = dataset_of(bands(scenes), bands(scenes[:9])).transform("image", *steps)
    (batch,) = fl.Loader(dataset, 2, collate={"image": fl.Padded()})
    np.testing.assert_allclose(
        batch["image"][0], chw((scenes / 255 - np.arange(13)) / 2), atol=1e-6
    )


def test_the_limit_on_pixels_counts_the_dtype(monkeypatch):
    monkeypatch.setenv("FEEDLINE_MAX_PIXELS", "1000")
    file = png16(NOISE[..., :1])
    assert decoded(file, mode="L", dtype="float32").shape == (1, 24, 32)
    with pytest.raises(fl.DataError, match="3 float32 counts as 3"):
        decoded(file, fl.CenterCrop(2), dtype="float32")
