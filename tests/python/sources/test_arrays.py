import gc
import mmap
import pickle
import weakref

import numpy as np
import pyarrow as pa
import pytest
import torch
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import feedline as fl


def epoch(dataset, batch_size=7, **options):
    batches = list(fl.Loader(dataset, batch_size, **options))
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def assert_shuffles(dataset, expected):
    rows = epoch(dataset.with_column("row", np.arange(len(expected))), shuffle=True)
    assert sorted(rows["row"]) == list(range(len(expected)))
    np.testing.assert_array_equal(rows["x"], expected[rows["row"]], strict=True)


@pytest.mark.parametrize("seed", range(40))
def test_any_view_gives_numpys_values(seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["bool", "uint8", "int16", "float16", "float32", "int64", "float64"])
    whole = rng.integers(0, 100, rng.integers(2, 12, rng.integers(1, 5))).astype(dtype)
    steps = tuple(slice(None, None, rng.choice([1, 1, 2, -1, -3])) for _ in whole.shape)
    view = whole[steps].transpose(rng.permutation(whole.ndim))
    assert_shuffles(fl.from_arrays({"x": view}), view)


def test_broadcast_and_unaligned_arrays():
    repeated = np.broadcast_to(np.arange(5.0), (9, 5))
    assert_shuffles(fl.from_arrays({"x": repeated}), repeated)
    records = np.zeros(9, [("flag", "u1"), ("x", "f4", (40_000,))])
    records["x"] = np.random.default_rng(0).random((9, 40_000))
    doubles = fl.from_arrays({"x": records["x"]}).transform("x", fl.Cast("float64"))
    assert_shuffles(doubles, records["x"].astype("float64"))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "float16", "float64"])
def test_large_rows_are_cast_and_the_array_is_left_alone(dtype):
    clips = np.random.default_rng(0).integers(0, 128, (10, 5, 3, 61, 67)).astype(dtype)
    before = clips.copy()
    floats = fl.from_arrays({"x": clips}).transform("x", fl.Cast("float32"))
    assert_shuffles(floats, before.astype("float32"))
    for batch in fl.Loader(fl.from_arrays({"x": clips}), 1):
        batch["x"][:] = 0
    np.testing.assert_array_equal(clips, before)


def test_a_map_may_change_a_large_row():
    rows = np.ones((4, 100_000), "float32")

    def double(row):
        row["x"] *= 2
        return row

    assert (epoch(fl.from_arrays({"x": rows}).map(double))["x"] == 2).all()
    assert (rows == 1).all()


def test_tensors_text_and_lists():
    weights = torch.arange(12.0).reshape(4, 3).requires_grad_()
    columns = {"name": np.array(list("abcd")), "w": weights, "half": weights.bfloat16()}
    dataset = fl.from_arrays(columns | {"n": [4, 3, 2, 1]})
    (batch,) = fl.Loader(dataset, 4, to="torch")
    assert list(batch) == ["name", "w", "half", "n"]
    assert batch["name"] == list("abcd")
    assert batch["n"].tolist() == [4, 3, 2, 1]
    assert torch.equal(batch["w"], weights)
    assert torch.equal(batch["half"], weights.bfloat16())


def test_a_memory_map_is_pickled_by_name_and_other_arrays_by_value(tmp_path):
    values = np.random.default_rng(0).random((200, 500))
    np.save(tmp_path / "values.npy", values)
    mapped = np.load(tmp_path / "values.npy", mmap_mode="r")
    for view in (np.s_[:], np.s_[150:20:-3, 7:]):
        pickled = pickle.dumps(fl.from_arrays({"x": mapped[view]}))
        assert len(pickled) < 2000
        assert_shuffles(pickle.loads(pickled), values[view])
    private = np.load(tmp_path / "values.npy", mmap_mode="c")
    private[3] = values[3] = 9
    assert_shuffles(pickle.loads(pickle.dumps(fl.from_arrays({"x": private}))), values)


def map_with_module(path, access=mmap.ACCESS_READ):
    with open(path, "r+b") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, offset=4096, access=access), "int32")


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize(
    "view",
    [
        lambda path, mapped: sliding_window_view(mapped, 513)[::512],
        lambda path, mapped: as_strided(mapped[50:], (40, 300), (1000, 8))[::-1],
        lambda path, mapped: np.broadcast_to(np.asarray(mapped), (3, len(mapped))),
        lambda path, mapped: np.frombuffer(memoryview(mapped), "int16", offset=6),
        lambda path, mapped: torch.from_numpy(mapped).unfold(0, 100, 50),
        lambda path, mapped: torch.from_file(str(path), True, 20_000, dtype=torch.int32)[7:],
        lambda path, mapped: map_with_module(path)[5:],
        lambda path, mapped: np.frombuffer(pa.memory_map(str(path)).read_buffer(), "int32"),
    ],
)
def test_any_view_of_a_mapped_file_is_pickled_by_name(tmp_path, view):
    path = tmp_path / "some tokens.bin"
    np.arange(20_000, dtype="int32").tofile(path)
    array = view(path, np.memmap(path, "int32", "r", offset=4100))
    pickled = pickle.dumps(fl.from_arrays({"x": array}))
    assert len(pickled) < 2000
    np.testing.assert_array_equal(pickle.loads(pickled).column("x"), np.asarray(array), strict=True)


def test_memory_that_no_file_will_show_is_pickled_by_value(tmp_path):
    path, values = tmp_path / "tokens.bin", np.arange(3000, dtype="int32")
    values.tofile(path)
    private = map_with_module(path, mmap.ACCESS_COPY)
    private[:] = 7
    shared = torch.arange(3000).share_memory_()
    pickles = [pickle.dumps(fl.from_arrays({"x": array})) for array in (private, shared)]
    deleted = sliding_window_view(np.memmap(path, "int32", "r"), 1)[:, 0]
    path.unlink()
    pickles.append(pickle.dumps(fl.from_arrays({"x": deleted})))
    for pickled, expected in zip(pickles, [private, values, values], strict=True):
        np.testing.assert_array_equal(pickle.loads(pickled).column("x"), expected)


def test_arrays_live_as_long_as_their_loader_and_no_longer():
    values = np.arange(100)
    alive = weakref.ref(values)
    loader = fl.Loader(fl.from_arrays({"x": values}), 100)
    del values
    assert next(iter(loader))["x"].tolist() == list(range(100))
    del loader
    gc.collect()
    assert alive() is None


def test_a_state_from_other_arrays_is_refused():
    state = fl.Loader(fl.from_arrays({"x": np.arange(100)}), 10).state_dict()
    fl.Loader(fl.from_arrays({"x": np.arange(100)}), 10).load_state_dict(state)
    with pytest.raises(fl.FeedlineError, match="data"):
        fl.Loader(fl.from_arrays({"x": np.arange(1, 101)}), 10).load_state_dict(state)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (np.zeros(3), "needs a dict"),
        ({}, "at least one array"),
        ({"a": np.zeros(3), "b": np.zeros(4)}, '"b" has 4 rows, but "a" has 3'),
        ({"a": np.float32(3)}, '"a" must be an array'),
        ({"a": np.zeros(3, complex)}, "not complex128"),
        ({"a": np.zeros(3, ">f4")}, "byte order"),
        ({"a": np.ma.masked_all(3)}, "masked"),
    ],
)
def test_what_cannot_be_read_is_refused(columns, message):
    with pytest.raises(fl.FeedlineError, match=message):
        fl.from_arrays(columns)


def test_text_alone_makes_a_dataset():
    assert list(fl.from_arrays({"x": np.array([b"a", b"bc"])}).column("x")) == [b"a", b"bc"]
