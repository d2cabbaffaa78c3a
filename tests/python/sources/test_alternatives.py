"""A name such as "jpg;png" stands for the first of those members that a row has."""

import io
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import feedline as fl
from support.image_files import encoded
from support.pictures import chw, picture
from support.shards import write_shard
from support.tables import rows_of, values_of

FORMATS = {"jpg": "JPEG", "png": "PNG", "webp": "WEBP"}
SAMPLES = [
    {
        **{kind: encoded(picture(12, 12, n), FORMATS[kind]) for kind in kinds},
        ("seg.png", "mask.png")[n % 2]: encoded(picture(12, 12, n, "L"), "PNG"),
        ("txt", "caption")[n % 2]: b"text %d" % n,
        "cls": b"%d" % (n % 2),
    }
    for n, kinds in enumerate([["jpg"], ["png"], ["png", "jpg"], ["webp", "png"], ["webp"]])
]
ANY = "jpg;jpeg;png;webp"


def expected(name):
    return [next((row[key] for key in name.split(";") if key in row), None) for row in SAMPLES]


def pixels(name):
    return [chw(Image.open(io.BytesIO(file))) for file in expected(name)]


@pytest.fixture
def rows(tmp_path):
    members = [(f"{n}.{key}", data) for n, row in enumerate(SAMPLES) for key, data in row.items()]
    write_shard(tmp_path / "a.tar", members)
    return fl.read_tar(tmp_path / "a.tar")


@pytest.mark.parametrize("name", [ANY, "png;jpg", "jpeg;jpg", "png;;png;", "txt;caption"])
def test_wherever_a_column_is_named(rows, name):
    wanted = expected(name)
    assert values_of(rows, name) == wanted
    assert values_of(rows.select("key", name), name) == wanted
    assert values_of(pickle.loads(pickle.dumps(rows.rename({name: "x"}))), "x") == wanted
    shuffled = rows_of(fl.Loader(rows, 2, shuffle=True, columns=["key", name]), 0, 1)
    assert [value for _, value in sorted(shuffled)] == wanted
    sizes = rows.map(lambda row: {"size": len(row[name] or b"")}, columns=[name])
    assert values_of(sizes, "size") == [len(value or b"") for value in wanted]
    assert list(sizes.schema) == [*rows.schema, "size"]
    assert set(rows.drop(name).schema) == set(rows.schema) - set(name.split(";"))


def test_transforms(rows):
    beside = rows.transform(ANY, fl.DecodeImage(), fl.CenterCrop(12), into="image")
    assert list(beside.schema) == [*rows.schema, "image"]
    np.testing.assert_array_equal(beside.column("image"), pixels(ANY))
    in_place = rows.transform(ANY, fl.CenterCrop(12), mask="seg.png;mask.png")
    assert set(in_place.schema) == {"key", "cls", "txt", "caption", ANY, "seg.png;mask.png"}
    for name in ANY, "seg.png;mask.png":
        np.testing.assert_array_equal(in_place.column(name), pixels(name))


def test_renaming_keeps_a_member_that_is_named_too(rows):
    renamed = rows.rename({"jpg;png": "image", "png": "drawing"})
    assert "jpg" not in renamed.schema
    assert values_of(renamed, "drawing") == expected("png")


def test_labels(rows):
    assert rows.column("class;cls").tolist() == [0, 1, 0, 1, 0]
    assert len(rows.resample("balanced", column="class;cls")) == len(rows)
    scaler = fl.StandardScaler(["class;cls"]).fit(rows)
    np.testing.assert_allclose(scaler.transform(rows).column("class;cls").mean(), 0, atol=1e-6)


def test_a_row_with_none_of_the_members_is_named(rows):
    with pytest.raises(fl.DataError, match=r"at sample 4 \(row 4\): the image is missing"):
        rows.transform("jpg;png", fl.CenterCrop(4))[4]


def test_a_row_with_another_extension_suggests_alternatives(rows):
    with pytest.raises(fl.DataError, match=r'\(row 1\): the image is missing.*"jpg;jpeg;png"'):
        rows.transform("jpg", fl.CenterCrop(4))[1]
    image = rows.transform("jpg;jpeg;png", fl.DecodeImage())[1]["jpg;jpeg;png"]
    np.testing.assert_array_equal(image, chw(Image.open(io.BytesIO(SAMPLES[1]["png"]))))


def test_the_command_finds_the_image_in_every_row(rows, tmp_path):
    check = [sys.executable, "-m", "feedline", "check", tmp_path / "a.tar"]
    assert subprocess.run(check, check=False).returncode == 0
    assert subprocess.run([*check, "--column", "jpg;png"], check=False).returncode == 1


def test_mistakes(rows):
    with pytest.raises(fl.FeedlineError, match='there is no column "gif;tif"'):
        rows.select("gif;tif")
    with pytest.raises(fl.FeedlineError, match='"cls" is int64, but "txt" is text'):
        rows.select("cls;txt")
    waits = fl.from_arrow(
        pa.table({unit: pa.array([1], pa.duration(unit)) for unit in ("s", "ms")})
    )
    with pytest.raises(fl.FeedlineError, match='"s" is a duration in seconds'):
        waits.select("s;ms")


def test_a_column_with_the_whole_name_comes_first():
    table = fl.from_arrays({"a": np.zeros(2), "a;b": np.ones(2)})
    assert table.column("a;b").tolist() == [1, 1]
