"""Resized pixels are Pillow's: within 1.0 level in any photograph and 0.5 over a set."""

import functools
import os
import subprocess
import sys
import zlib

import numpy as np
import pytest
import torchvision.transforms as reference
from PIL import Image, ImageDraw

import feedline as fl
from support.pictures import crop_boxes, distance, picture, pillow, through

FILTERS = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC, "nearest": Image.NEAREST}
SETS = [
    "imagenet",
    "exif-orientation",
    "jpeg-libjxl",
    "jpeg-turbo",
    "jpegsuite",
    "pngsuite",
    "webp",
]


def readable_images(folder):
    """Those that both Feedline and Pillow take to 8 bits; test_formats accounts for the rest."""
    for path in sorted(folder.rglob("*")):
        refused = any(
            mark in str(path.relative_to(folder))
            for mark in ("x12_", "y12", "dnl", "ls/", "lossless_")
        )
        is_image = path.suffix.lower() in (".jpg", ".jpeg", ".png", ".webp")
        if is_image and not refused and Image.open(path).mode != "I;16":
            yield path, pillow(path)


@functools.cache
def training_crop(size, seed):
    """The crop depends only on the image's size, the row and the seed, so a test card shows it."""
    (box,) = crop_boxes(*size, fl.RandomResizedCrop(max(size), interpolation="nearest"), 1, seed)
    return box.tolist()


def training_distance(path, image, name, size=224):
    seed = zlib.crc32(path.name.encode())
    box = training_crop(image.size, seed)
    steps = fl.RandomResizedCrop(size, interpolation=name), fl.RandomHorizontalFlip(1)
    ours = through(path, *steps, seed=seed)
    theirs = image.crop(box).resize((size, size), FILTERS[name])
    return distance(ours, theirs.transpose(Image.FLIP_LEFT_RIGHT))


def validation_distance(path, image, name):
    ours = through(path, fl.Resize(256, name), fl.CenterCrop(224))
    return distance(
        ours,
        reference.CenterCrop(224)(reference.Resize(256, Image.Resampling[name.upper()])(image)),
    )


def assert_promise(distances, name):
    worst = max(distances, key=distances.get)
    print(f"worst {distances[worst]:.3f} in {worst}, mean {np.mean(list(distances.values())):.3f}")
    assert distances[worst] <= (0 if name == "nearest" else 1.0), worst
    assert np.mean(list(distances.values())) <= 0.5


@pytest.fixture(scope="module")
def images_of(real_data):
    return functools.cache(lambda folder: list(readable_images(real_data / folder)))


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("folder", SETS)
def test_real_images(images_of, folder, name):
    images = images_of(folder)
    for measure in (training_distance, validation_distance):
        assert_promise({path: measure(path, image, name) for path, image in images}, name)


def test_photographs_with_lanczos(images_of):
    images = images_of("imagenet")[:30]
    distances = {path: validation_distance(path, image, "lanczos") for path, image in images}
    assert_promise(distances, "lanczos")


@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [112, 56, 28])
def test_photographs_that_the_jpeg_decoder_shrinks(images_of, size, name):
    images = images_of("imagenet")
    assert_promise(
        {path: training_distance(path, image, name, size) for path, image in images}, name
    )


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """JPEGs of many sizes, in every orientation and subsampling."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("generated")
    for seed in range(24):
        path = folder / f"{seed}.jpg"
        exif = Image.Exif()
        exif[0x0112] = seed % 8 + 1
        sides = rng.integers(1, 2400 if seed % 3 == 0 else 500, 2)
        picture(*map(int, sides), seed).save(path, subsampling=seed // 8, exif=exif)
    return list(readable_images(folder))


@pytest.mark.parametrize("name", FILTERS)
def test_generated_images(generated, name):
    assert len(generated) == 24
    distances = {
        (path, measure.__name__): measure(path, image, name)
        for path, image in generated
        for measure in (training_distance, validation_distance)
    }
    assert_promise(distances, name)


@pytest.mark.parametrize("mode", ["L", "RGBA"])
def test_other_modes(tmp_path, mode):
    image = picture(200, 150, mode="RGBA")
    image.putalpha(image.getchannel("A").point(lambda level: 255 if level > 100 else 0))
    image.save(tmp_path / "image.png")
    ours = through(tmp_path / "image.png", fl.DecodeImage(mode), fl.Resize((70, 90)))
    assert distance(ours, image.convert(mode).resize((90, 70), Image.BILINEAR)) < 0.5


@pytest.mark.parametrize("size", [(1, 1), (3, 2000), (2000, 3)])
def test_a_flat_image_stays_flat_at_any_scale(tmp_path, size):
    Image.new("RGB", (5000, 7), (255, 1, 128)).save(tmp_path / "flat.png")
    pixels = through(tmp_path / "flat.png", fl.Resize(size, "bicubic"))
    assert np.array_equal(np.unique(pixels.reshape(3, -1), axis=1), [[255], [1], [128]])


def test_plain_c_gives_the_same_bits(folder):
    script = f"""
import hashlib, feedline as fl
digest = hashlib.sha256()
for dtype in ("float32", "float16", "bfloat16"):
    for last in ([], [fl.ChannelsLast()]):
        steps = [fl.RandomResizedCrop(48, interpolation="bicubic" if last else "bilinear")]
        steps += [fl.Normalize([0.4], [0.3], dtype=dtype), *last, fl.Cast("float64")]
        dataset = fl.read_images({str(folder)!r}).transform("image", *steps)
        digest.update(dataset.column("image").tobytes())
print(digest.hexdigest())
"""
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "FEEDLINE_CPU": cpu}
        )
        for cpu in ("plain", "")
    }
    assert len(digests) == 1


@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_colours_that_ring_out_of_range(tmp_path, name, subsampling):
    sign = Image.new("RGB", (500, 375), "white")
    for y in range(0, 375, 15):
        ImageDraw.Draw(sign).text((0, y), "Saturated letters " * 6, "red", font_size=14)
    red_light = Image.fromarray(np.asarray(picture(500, 375)) * np.uint8([1, 0, 0]))
    for image in sign, red_light:
        image.save(path := tmp_path / "a.jpg", subsampling=subsampling)
        assert validation_distance(path, pillow(path), name) < 0.7
