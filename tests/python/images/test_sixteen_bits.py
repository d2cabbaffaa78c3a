"""A 16-bit PNG keeps its high bytes, and warns if that leaves little of it."""

import io

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from support.image_files import dataset_of, png16

NOISE = np.random.default_rng(0).integers(0, 65536, (24, 32, 4))
GREY = NOISE[..., :1]
OPAQUE = np.full_like(GREY, 65535)

LOST = {
    "under 256": GREY >> 8,
    "constant under 256": GREY * 0 + 200,
    "12 bits": GREY >> 4,
    "12-bit colour": NOISE[..., :3] >> 4,
    "12 bits with alpha": np.dstack([GREY >> 4, NOISE[..., 3]]),
    "12-bit opaque colour": np.dstack([NOISE[..., :3] >> 4, OPAQUE]),
    "a narrow band": 29000 + (GREY >> 6),
    "depths with holes": np.where(GREY % 50 == 0, 65535, GREY >> 3),
    "labels with a void": np.array([0, 1, 65535])[GREY % 3],
}
KEPT = {
    "the whole range": NOISE,
    "tiny": NOISE[:4, :4, :3],
    "black": GREY * 0,
    "constant": GREY * 0 + 40000,
    "a drawing": np.array([0, 1000, 40001])[GREY % 3],
    "dark 8 bits, scaled": (GREY >> 12) * 257,
    "dark only at the top": np.vstack([GREY >> 8, GREY]),
}


def assert_gives_high_bytes(samples):
    steps = fl.DecodeImage(), fl.ChannelsLast()
    pixels = dataset_of(png16(samples)).transform("image", *steps)[0]["image"]
    colours = samples[..., :3] if samples.shape[2] > 2 else samples[..., [0, 0, 0]]
    np.testing.assert_array_equal(pixels, colours >> 8)


@pytest.mark.parametrize("kind", LOST)
def test_an_image_that_loses_its_content_warns(kind):
    with pytest.warns(fl.FeedlineWarning, match="row 0: this 16-bit image"):
        assert_gives_high_bytes(LOST[kind])


@pytest.mark.parametrize("kind", KEPT)
def test_any_other_is_read_in_silence(kind):
    assert_gives_high_bytes(KEPT[kind])


@pytest.fixture
def paths(tmp_path):
    """Files 3 to 7 have 12 bits."""
    for number in range(8):
        (tmp_path / f"{number}.png").write_bytes(png16(GREY >> 4 if number >= 3 else GREY))
    return sorted(map(str, tmp_path.glob("*.png")))


def read_all(dataset, way):
    if way == "index":
        return [dataset[row] for row in range(8)]
    if way == "items":
        return dataset.__getitems__(range(4)) + dataset.__getitems__(range(4, 8))
    if way == "column":
        return dataset.column("image")
    loader = fl.Loader(dataset, 8, threads=4)
    epochs = [batch["image"] for _ in range(2) for batch in loader]
    return epochs[-1]


@pytest.mark.parametrize("way", ["loader", "views", "download", "index", "items", "column"])
def test_the_warning_comes_once_and_names_the_first_file(paths, way):
    files = fl.read_images(paths)
    if way == "download":
        files = files.with_column("image", paths).transform("image", fl.Download())
    if way == "views":
        files = files.transform("image", fl.RandomCrop(4), into="view")
    crops = files.transform("image", fl.RandomCrop(2), fl.ColorJitter(0.1))
    with pytest.warns(fl.FeedlineWarning, match=r"3\.png.*16-bit") as caught:
        rows = read_all(crops, way)
    assert (len(caught), len(rows)) == (1, 8)


def test_the_advice_works():
    depths = LOST["12 bits"]
    exact = dataset_of(png16(depths)).map(
        lambda row: {"image": np.asarray(Image.open(io.BytesIO(row["image"])))}
    )
    np.testing.assert_array_equal(exact[0]["image"], depths[..., 0])
    assert_gives_high_bytes(depths * 65535 // 4095)
