"""DecodeNpy against NumPy."""

import io
import pickle

import numpy as np
import pytest

import feedline as fl
from support.image_files import dataset_of, npy

NUMBERS = np.random.default_rng(0).integers(0, 100, 4000)


def numbers(shape, dtype="float32"):
    return NUMBERS[: int(np.prod(shape))].reshape(shape).astype(dtype)


def decoded(arrays, *steps, **options):
    return dataset_of(*map(npy, arrays)).transform("image", fl.DecodeNpy(**options), *steps)


@pytest.mark.parametrize(
    "code", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
)
def test_any_array_is_numpys(code):
    shapes = [(), (7,), (3, 5), (4, 6, 3), (2, 1, 3, 2, 2), (0, 4), (0,), (3, 0, 2)]
    for shape in shapes:
        files = [
            npy(numbers(shape, byte_order + code).copy(order), version)
            for byte_order, order in ("<C", "<F", ">C", ">F")
            for version in ((1, 0), (2, 0), (3, 0))
        ]
        (batch,) = fl.Loader(dataset_of(*files).transform("image", fl.DecodeNpy()), len(files))
        for made in batch["image"]:
            np.testing.assert_array_equal(made, numbers(shape, code), strict=True)


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "<f4", ">f4"])
@pytest.mark.parametrize("shape", [(20, 24), (20, 24, 3), (3, 20, 24), (6, 20, 24), (20, 24, 6)])
def test_image_steps_take_it_as_they_take_the_array(shape, dtype):
    steps = fl.RandomResizedCrop(9), fl.RandomHorizontalFlip(), fl.Normalize([0], [1])
    image = numbers(shape, dtype)
    arrays = fl.from_arrays({"image": np.stack([image] * 2).astype(dtype[-2:])})
    made = decoded([image, np.asfortranarray(image)], *steps).column("image")
    np.testing.assert_array_equal(made, arrays.transform("image", *steps).column("image"))


def test_steps_that_keep_the_layout():
    image = numbers((20, 24, 6), "uint16")
    np.testing.assert_array_equal(decoded([image], fl.Cast("float32"))[0]["image"], image)
    for given in image, image.transpose(2, 0, 1):
        np.testing.assert_array_equal(decoded([given], fl.ChannelsLast())[0]["image"], image)


def test_a_fourth_band_is_not_alpha():
    image = np.full((8, 8, 4), (10, 20, 30, 0), np.uint8)
    assert decoded([image], fl.Resize(3))[0]["image"][:, 1, 1].tolist() == [10, 20, 30, 0]


def test_the_type_is_learned_from_the_rows():
    assert decoded([numbers((5,))] * 3).schema["image"] == ("float32", (5,))
    uneven = [numbers((9 + row, 12, 2), "uint16") for row in range(3)]
    assert decoded(uneven).schema["image"] == ("uint16", (None, 12, 2))
    assert decoded(uneven, dtype="float32").schema["image"] == ("float32", (None, 12, 2))
    assert decoded(uneven, shape=(None, None, 2)).schema["image"] == ("uint16", (None, None, 2))


def test_a_row_of_another_size():
    arrays = [numbers((6, 6))] * 39 + [numbers((7, 6))]
    for steps in [], [fl.RandomVerticalFlip()]:
        with pytest.raises(fl.DataError, match=r"row 39.*shape with None"):
            decoded(arrays, *steps)[39]
        assert decoded(arrays, *steps, shape=(None, 6))[39]["image"].shape[-2:] == (7, 6)
    assert decoded(arrays, fl.Resize((4, 4)))[39]["image"].shape == (1, 4, 4)


def test_a_row_of_another_dtype_is_converted_only_if_it_fits():
    arrays = [numbers((6, 6), "uint16")] * 78 + [numbers((6, 6), "int64"), numbers((6, 6)) + 0.5]
    for steps in [], [fl.CenterCrop(6)]:
        np.testing.assert_array_equal(decoded(arrays, *steps)[78]["image"].squeeze(), arrays[78])
        with pytest.raises(fl.DataError, match=r"row 79.*cannot hold.*a dtype"):
            decoded(arrays, *steps)[79]
        made = decoded(arrays, *steps, dtype="float32")[79]["image"]
        np.testing.assert_array_equal(made.squeeze(), arrays[79])


def npz():
    np.savez(out := io.BytesIO(), numbers((3,)))
    return out.getvalue()


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (b"", "not an .npy file"),
        (npy(numbers((3,)))[:-1], "cut short"),
        (npy(numbers((3,))).replace(b"shape", b"shope"), "header is damaged"),
        (npy(np.array([{}])), "pickled Python objects"),
        (npy(numbers((3,), "complex64")), "not booleans, integers or floats"),
        (npy(numbers((1,) * 8)), "over 7 dimensions"),
        (npy(numbers((0, 3))).replace(b"3), }" + b" " * 12, b"9" * 13 + b"), }"), "MAX_ROW_BYTES"),
        (npz(), "numpy.save"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_a_bad_row_that_is_named(file, words, tmp_path):
    (tmp_path / "a.npy").write_bytes(file)
    with pytest.raises(fl.DataError, match=rf"a\.npy.*{words}"):
        fl.read_files(tmp_path).transform("bytes", fl.DecodeNpy())
    np.save(tmp_path / "b.npy", numbers((3,)))
    dataset = fl.read_files(tmp_path).transform("bytes", fl.DecodeNpy())
    np.testing.assert_array_equal(dataset[1]["bytes"], numbers((3,)))
    with pytest.raises(fl.DataError, match=rf"a\.npy.*{words}"):
        dataset[0]


def test_nothing_is_read_once_the_type_is_known(tmp_path):
    np.save(tmp_path / "a.npy", numbers((3,)))
    files = fl.read_files(tmp_path)
    saved = pickle.dumps(files.transform("bytes", fl.DecodeNpy()))
    (tmp_path / "a.npy").unlink()
    told = files.transform("bytes", fl.DecodeNpy(dtype=np.float32, shape=[3]))
    assert pickle.loads(saved).schema["bytes"] == told.schema["bytes"] == ("float32", (3,))


def test_the_bytes_may_come_from_a_function():
    rows = fl.from_arrays({"n": [3, 4]}).map(lambda row: {"x": npy(numbers((row["n"], 2)))})
    dataset = rows.transform("x", fl.DecodeNpy(), into="y")
    (batch,) = fl.Loader(dataset, 2, collate={"y": fl.Padded()})
    np.testing.assert_array_equal(batch["y"][1], numbers((4, 2)))


@pytest.mark.parametrize("steps", [[], [fl.RandomVerticalFlip()]])
def test_rows_are_bucketed_by_shape(steps):
    arrays = [numbers((4 + row % 2 * 20, 6), "uint16" if steps else "int64") for row in range(8)]
    loader = fl.Loader(decoded(arrays, *steps), 4, bucket_by="image", shuffle=True)
    assert sorted(sorted(batch["n"]) for batch in loader) == [[0, 2, 4, 6], [1, 3, 5, 7]]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: fl.DecodeNpy(shape=3), "shape must be"),
        (lambda: dataset_of(b"").transform("n", fl.DecodeNpy()), "bytes of .npy files"),
        (lambda: dataset_of(b"").limit(0).transform("image", fl.DecodeNpy()), "no row"),
        (lambda: decoded([numbers((3,)), numbers((3, 3))]), "pass a shape"),
        (lambda: decoded([numbers((3,))], fl.Resize(2)), "pixels shaped"),
        (lambda: decoded([numbers((3, 3), "f8")], fl.Resize(2)), "Cast"),
    ],
)
def test_mistakes_show_when_the_pipeline_is_built(make, words):
    with pytest.raises(fl.FeedlineError, match=words):
        make()


def test_a_file_that_is_not_decoded_names_the_step_that_it_needs():
    files = dataset_of(npy(np.zeros((9, 9), np.float32)))
    with pytest.raises(fl.DataError, match="which DecodeNpy reads"):
        files.transform("image", fl.CenterCrop(4))[0]
    assert files.transform("image", fl.DecodeNpy(), fl.CenterCrop(4))[0]["image"].shape == (1, 4, 4)
