import copy
import pickle

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl
from support.pictures import make_folder, training


def numbers(start, stop):
    return fl.from_sequence([{"n": n} for n in range(start, stop)])


def double(row):
    return {"twice": 2 * row["n"]}


def test_any_chain_of_row_verbs_matches_numpy():
    rng = np.random.default_rng(0)
    for _ in range(40):
        dataset, expected = numbers(0, 20), np.arange(20)
        for verb in rng.integers(0, 5, 6):
            if verb == 0:
                rows = rng.integers(-len(expected), len(expected), 15)
                dataset, expected = dataset.take(rows), expected[rows]
            elif verb == 1:
                mask = np.append(rng.random(len(expected) - 1) < 0.7, True)
                dataset, expected = dataset.take(mask), expected[mask]
            elif verb == 2:
                dataset, expected = dataset.limit(12), expected[:12]
            elif verb == 3:
                dataset = fl.concat([numbers(50, 53), dataset.limit(0), dataset])
                expected = np.append([50, 51, 52], expected)
            else:
                expected = rng.integers(0, 1000, len(expected))
                dataset = dataset.with_column("n", expected)
        np.testing.assert_array_equal(dataset.column("n"), expected)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(dataset)).column("n"), expected)


def test_split_is_a_seeded_partition():
    first, rest = (list(part.column("n")) for part in numbers(0, 100).split(0.29, seed=1))
    assert len(first) == 29
    assert sorted(first + rest) == list(range(100))
    assert first == sorted(first) != list(range(29))
    assert first == list(numbers(0, 100).split(0.29, seed=1)[0].column("n"))
    assert first != list(numbers(0, 100).split(0.29, seed=2)[0].column("n"))


def test_column_verbs_keep_the_classes(folder):
    images = fl.read_images(folder)
    dataset = (
        images.rename({"label": "path", "path": "label"}).drop("image").select("label", "path")
    )
    assert dataset.schema == {"label": ("text", ()), "path": ("int64", ())}
    assert dataset[-1] == {"label": images[29]["path"], "path": 2}
    assert dataset.limit(1).with_column("x", [0]).classes == ["class0", "class1", "class2"]
    cats = images.take(images.column("label") == 1)
    assert [row["label"] for row in cats] == [1] * 10


@pytest.mark.parametrize(
    ("values", "field"),
    [
        (np.arange(6, dtype=">f4").reshape(2, 3).T, ("float32", (2,))),
        ([1, 2.5, 3], ("float64", ())),
        ([True, False, True], ("bool", ())),
        (np.array(["a", "", "é"]), ("text", ())),
        ([b"\0", None, b""], ("bytes", ())),
        ([[1, 2], [], [3]], ("int64", (None,))),
        ([{"a": 1}, {}, {"b": [2]}], ("object", ())),
    ],
)
def test_with_column_holds_any_values(values, field):
    dataset = pickle.loads(pickle.dumps(numbers(0, 3).with_column("x", values)))
    assert dataset.schema["x"] == field
    for got, expected in zip(dataset.column("x"), values, strict=True):
        np.testing.assert_array_equal(got, expected)


def test_a_dataset_does_not_change_with_its_inputs_or_batches():
    values = np.arange(3)
    dataset = numbers(0, 3).with_column("x", values)
    values[:] = 9
    next(iter(fl.Loader(dataset, 3)))["x"][:] = 8
    assert list(dataset.column("x")) == [0, 1, 2]


def test_a_pickle_gives_the_same_batches_without_listing_again(tmp_path):
    dataset = training(make_folder(tmp_path, 9)).with_column("n", range(9)).map(double)
    expected = fl.Loader(dataset, 9, shuffle=True)
    saved = pickle.dumps(dataset)
    (tmp_path / "class0" / "new.jpg").touch()
    (batch,) = expected
    for restored in (pickle.loads(saved), copy.deepcopy(dataset)):
        loader = fl.Loader(restored, 9, shuffle=True)
        assert loader.fingerprint == expected.fingerprint
        np.testing.assert_equal(list(loader), [batch])


def test_steps_fold_across_a_concat(folder):
    images = fl.read_images(folder)
    parts = [images.transform("image", step) for step in (fl.Resize((8, 8)), fl.CenterCrop(8))]
    normalize = fl.Normalize([0.5], [0.5])
    np.testing.assert_array_equal(
        fl.concat(parts).transform("image", normalize).column("image"),
        np.concatenate([part.transform("image", normalize).column("image") for part in parts]),
    )


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda d: d.select("lable"), KeyError, 'no column "lable"; the columns are "image"'),
        (lambda d: d.rename({"image": "path"}), ValueError, 'two columns would be called "path"'),
        (lambda d: d[30], IndexError, "no row 30"),
        (lambda d: d[-31], IndexError, "no row -31"),
        (lambda d: d[:3], TypeError, "take"),
        (lambda d: d.take(3), TypeError, "limit"),
        (lambda d: d.take([True]), ValueError, "1 values for 30 rows"),
        (lambda d: d.split(1.5), ValueError, "from 0 to 1"),
        (lambda d: d.with_column("x", [1, 2]), ValueError, "2 values for 30 rows"),
        (lambda d: d.with_column("x", ["a"]), ValueError, "1 values for 30 rows"),
        (lambda d: d.with_column("x", [1, "a"] * 15), ValueError, "int64 and another is text"),
        (lambda d: d.with_column("x", [1, None] * 15), ValueError, "missing"),
        (lambda d: fl.concat([d, d.transform("image", fl.Resize(4))]), ValueError, '"image" is'),
        (lambda d: fl.concat([d, numbers(0, 1)]), ValueError, "no column in common"),
        (lambda d: fl.concat([]), ValueError, "at least one"),
    ],
)
def test_mistakes_are_named(folder, mistake, kind, words):
    with pytest.raises(kind, match=words) as caught:
        mistake(fl.read_images(folder))
    assert isinstance(caught.value, fl.FeedlineError)


def test_concat_refuses_classes_that_disagree(folder):
    backwards = fl.read_images(folder, classes=["class2", "class1", "class0"])
    with pytest.raises(ValueError, match='label 0 is "class2" in dataset 1'):
        fl.concat([fl.read_images(folder), backwards])


def test_nulls_are_not_taken_for_zeros():
    dataset = fl.from_arrow(pa.table({"id": range(3), "x": [7, None, 3]}))
    column = dataset.column("x")
    assert dataset.take(column < 5).column("id").tolist() == [2]
    with pytest.raises(ValueError, match="missing"):
        dataset.with_column("y", column)
    for use in dataset.take, dataset.resample:
        with pytest.raises(ValueError, match="masked"):
            use(column)


def test_sets_are_refused_where_order_matters():
    with pytest.raises(TypeError, match="cannot be a set"):
        fl.Loader(fl.from_arrays({"a": [1], "b": [2]}), 1, columns={"a", "b"})
    with pytest.raises(TypeError, match="cannot be a set"):
        fl.from_sequence([(1, 2)], columns={"a", "b"})
