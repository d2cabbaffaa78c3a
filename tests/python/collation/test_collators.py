"""Padded and Jagged, against NumPy's own padding and joining."""

import pickle
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from workers.support import ActorHere, exact

TOKENS = fl.from_arrow(pa.table({"x": [[5, 6, 7], None, [8], [], [9, 4]], "n": range(5)}))


def dataset_of(rows):
    return fl.from_sequence([{"x": row, "n": n} for n, row in enumerate(rows)], uneven=["x"])


def pad_with_numpy(rows, value, multiple, side, axes):
    shape = np.max([row.shape for row in rows], axis=0)
    shape[axes] = -(-shape[axes] // multiple) * multiple

    def pad(array, shape, value):
        room = [(0, n) if side == "right" else (n, 0) for n in shape - array.shape]
        return np.pad(array, room, constant_values=value)

    ones = [np.full(np.array(row.shape)[axes], row.size > 0) for row in rows]
    masks = [pad(mask, shape[axes], False) for mask in ones]
    return np.stack([pad(row, shape, value) for row in rows]), np.stack(masks)


def assert_identical(ours, expected):
    np.testing.assert_array_equal(ours, expected, strict=True)


@pytest.mark.parametrize("seed", range(40))
def test_padding_is_numpys_at_any_rank(seed):
    rng = np.random.default_rng(seed)
    ndim = rng.integers(1, 5)
    axes = sorted(rng.choice(ndim, rng.integers(1, ndim + 1), replace=False).tolist())
    dtype = rng.choice(["bool", "int8", "uint16", "int32", "int64", "float16", "float64"])
    shapes = np.tile(rng.integers(1, 4, ndim), (11, 1))
    shapes[:, axes] = rng.integers(0, 6, (11, len(axes)))
    rows = [rng.integers(0, 100, shape).astype(dtype) for shape in shapes]
    value = rng.choice([0, 1] if dtype == "bool" else [0, 1, 101])
    multiple, side = rng.choice([1, 1, 2, 3]), rng.choice(["left", "right"])
    padded = fl.Padded(value, multiple=multiple, side=side, mask="real", axes=axes)
    for batch in fl.Loader(dataset_of(rows), 4, shuffle=True, collate={"x": padded}):
        assert list(batch) == ["x", "real", "n"]
        values, mask = pad_with_numpy([rows[n] for n in batch["n"]], value, multiple, side, axes)
        assert_identical(batch["x"], values)
        assert_identical(batch["real"], mask)


@pytest.mark.parametrize("inner", [(), (4,), (2, 3)])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_joining_is_numpys(inner, dtype):
    rng = np.random.default_rng(0)
    rows = [rng.integers(0, 100, (n, *inner)).astype(dtype) for n in [3, 0, 1, 0, 0, 0, 7, 1]]
    for batch in fl.Loader(dataset_of(rows), 3, collate={"x": fl.Jagged()}):
        own = [rows[n] for n in batch["n"]]
        assert_identical(batch["x"], np.concatenate(own))
        assert_identical(batch["x.offsets"], np.cumsum([0, *map(len, own)]))
        assert batch["x"].flags.writeable


@pytest.mark.parametrize("last", [False, True])
def test_an_images_mask_has_its_height_and_width(folder, last):
    steps = [fl.Resize(24), fl.Normalize([0.5] * 3, [0.2] * 3), *[fl.ChannelsLast()] * last]
    images = fl.read_images(folder).transform("image", *steps)
    collate = {"image": fl.Padded(-9, multiple=16, mask="real")}
    for ours, plain in zip(
        fl.Loader(images, 8, collate=collate), fl.Loader(images, 8), strict=True
    ):
        values, mask = pad_with_numpy(plain["image"], -9, 16, "right", [0, 1] if last else [1, 2])
        assert_identical(ours["image"], values)
        assert_identical(ours["real"], mask)


@pytest.mark.parametrize(
    ("shapes", "padded", "mask"),
    [
        ([(3, 4), (5, 4)], (2, 8, 4), (2, 8)),
        ([(5, 3), (5, 9)], (2, 5, 16), (2, 16)),
        ([(5, 3), (5, 3)], (2, 8, 3), (2, 8)),
        ([(3, 5, 6), (3, 5, 9)], (2, 3, 8, 16), (2, 8, 16)),
        ([(2, 3, 5, 6), (7, 3, 5, 6)], (2, 8, 3, 5, 6), (2, 8)),
        ([(2, 3, 5, 6), (2, 3, 9, 6)], (2, 2, 3, 16, 8), (2, 16, 8)),
    ],
)
def test_the_axes_follow_the_schema(shapes, padded, mask):
    dataset = fl.from_sequence([{"x": np.ones(shape, np.uint8)} for shape in shapes])
    (batch,) = fl.Loader(dataset, 2, collate={"x": fl.Padded(multiple=8, mask="m")})
    assert (batch["x"].shape, batch["m"].shape) == (padded, mask)
    assert batch["x"].sum() == sum(map(np.prod, shapes))


def test_null_lists_are_empty_and_repeats_are_marked():
    options = {"pad_last": True, "columns": ["valid", "x.offsets", "x"]}
    batches = fl.Loader(TOKENS, 4, collate={"x": fl.Jagged()}, **options)
    _, offsets, values = next(iter(batches))
    assert (offsets.tolist(), values.tolist()) == ([0, 3, 3, 4, 4], [5, 6, 7, 8])
    assert [valid.sum() for valid, *_ in batches] == [4, 1]
    masks = fl.Loader(TOKENS, 1, collate={"x": fl.Padded(mask="m")}, columns=["m"])
    assert [mask.shape for (mask,) in masks] == [(1, 3), (1, 0), (1, 1), (1, 0), (1, 2)]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("int64", 2**63 - 1), ("int64", -100.0), ("float32", -np.inf), ("float16", np.nan)],
)
def test_the_value_is_exact(dtype, value):
    rows = [np.ones(n, dtype) for n in (0, 37)]
    (batch,) = fl.Loader(dataset_of(rows), 2, collate={"x": fl.Padded(value)})
    assert_identical(batch["x"][0], np.full(37, value, dtype))


@pytest.mark.parametrize("shuffle", [False, "window", "global"])
def test_parquet_lists_are_pyarrows(tmp_path, shuffle):
    rng = np.random.default_rng(0)
    lists = [None if n == 7 else rng.integers(0, 99, n).tolist() for n in rng.integers(0, 9, 1500)]
    holes = [row and [None if item < 9 else item for item in row] for row in lists]
    columns = {"ids": pa.array(lists, pa.list_(pa.int32())), "n": range(len(lists))}
    table = pa.table(columns | {"reals": pa.array(holes, pa.list_(pa.float32()))})
    pq.write_table(table, tmp_path / "0.parquet", row_group_size=600)
    dataset, collate = fl.read_parquet(tmp_path), {"ids": fl.Jagged(), "reals": fl.Jagged()}
    for batch in fl.Loader(dataset, 700, shuffle=shuffle, collate=collate):
        for name in collate:
            expected = table[name].take(batch["n"]).combine_chunks()
            assert_identical(batch[name], expected.flatten().to_numpy(zero_copy_only=False))
            assert batch[f"{name}.offsets"].tolist() == expected.offsets.to_pylist()
    for batch in fl.Loader(dataset, 700, shuffle=shuffle):
        rows = [row if row is None else row.tolist() for row in batch["ids"]]
        assert rows == [lists[n] for n in batch["n"]]


def test_a_null_item_is_a_bad_row_that_can_be_replaced():
    dataset = fl.from_arrow(pa.table({"x": [[1, 2], [3, None], [1, 2], [1, 2]]}))
    with pytest.raises(fl.DataError, match=r"row 1: .*has a null"):
        list(fl.Loader(dataset, 4, collate={"x": fl.Jagged()}))
    options = {"collate": {"x": fl.Jagged()}, "on_error": "replace", "max_errors": 1}
    with pytest.warns(fl.FeedlineWarning, match="another row took its place"):
        (batch,) = fl.Loader(dataset, 4, **options)
    assert (batch["x"].tolist(), batch["valid"].sum()) == ([1, 2] * 4, 3)


@pytest.mark.parametrize("collator", [fl.Jagged(), fl.Padded(axes=0)])
def test_rows_that_disagree_are_named(collator):
    dataset = dataset_of([np.ones(shape) for shape in [(0, 0), (2, 4), (3, 4), (1, 5)]])
    loader = iter(fl.Loader(dataset, 3, collate={"x": collator}))
    assert next(loader)["x"].shape[-1] == 4
    message = r'on column "x": row 1 and row 3: they are float64 \(2, 4\) and float64 \(1, 5\)'
    with pytest.raises(fl.DataError, match=message):
        list(fl.Loader(dataset, 4, collate={"x": collator}))
    (batch,) = fl.Loader(dataset, 4, collate={"x": fl.Padded(axes=(0, -1))})
    assert batch["x"].shape == (4, 3, 5)


@pytest.mark.parametrize("workers", [1, ActorHere()], ids=["processes", "actors"])
def test_workers_give_the_same_batches(workers):
    dataset = TOKENS.map(lambda row: {"y": np.ones((row["n"], 2))})
    collate = {"x": fl.Jagged(), "y": fl.Padded(7, mask="m")}
    options = {"collate": collate, "shuffle": True, "columns": ["m", "x", "y", "x.offsets"]}
    with fl.Loader(dataset, 2, workers=workers, **options) as there:
        assert exact(list(there)) == exact(list(fl.Loader(dataset, 2, **options)))


def test_pickles_states_and_fingerprints():
    choices = [None, {"x": fl.Jagged()}, {"x": fl.Padded()}, {"x": fl.Padded(1)}]
    loaders = [fl.Loader(TOKENS, 2, shuffle=True, collate=collate) for collate in choices]
    assert len({loader.fingerprint for loader in loaders}) == len(loaders)
    next(iter(loaders[0]))
    rest = list(loaders[3])[1:]
    loaders[3].load_state_dict(loaders[0].state_dict())
    assert exact(list(pickle.loads(pickle.dumps(loaders[3])))) == exact(rest)


def test_padding_counts_against_the_memory_limit():
    loader = fl.Loader(TOKENS, 5, collate={"x": fl.Padded(multiple=10**6)}, memory_limit="8MB")
    with pytest.raises(fl.FeedlineError, match=r'Padded on column "x": .*raise memory_limit'):
        list(loader)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"collate": {"y": fl.Jagged()}}, 'no column "y"'),
        ({"collate": {"n": fl.Padded()}}, "already one array"),
        ({"collate": {"words": fl.Jagged()}}, "turn it into numbers"),
        ({"collate": {"x": fl.Padded(0.5)}}, "int64, which cannot hold 0.5"),
        ({"collate": {"x": fl.Padded(axes=1)}}, "has no axis 1"),
        ({"collate": {"x": fl.Padded(mask="n")}}, 'adds a column "n"'),
        ({"collate": {"x": fl.Padded(mask="valid")}, "pad_last": True}, 'adds a column "valid"'),
        ({"collate": {"x": fl.Jagged()}, "columns": ["x.offsets"] * 2}, "twice"),
        ({"collate": {"x": fl.Jagged}}, "needs Padded() or Jagged()"),
        ({"collate": len}, "pass a function as collate_fn"),
    ],
)
def test_mistakes_are_refused_with_the_loader(options, message):
    dataset = fl.from_arrow(pa.table({"x": [[1]], "n": [0], "words": [["a"]]}))
    with pytest.raises(fl.FeedlineError, match=re.escape(message)):
        fl.Loader(dataset, 1, **options)


@pytest.mark.parametrize(
    "arguments", [{"value": "0"}, {"multiple": 0}, {"side": "up"}, {"mask": True}, {"axes": ()}]
)
def test_wrong_arguments_are_refused_at_once(arguments):
    with pytest.raises(fl.FeedlineError, match=next(iter(arguments))):
        fl.Padded(**arguments)


@pytest.mark.parametrize("side", ["right", "left"])
def test_inner_lists_of_different_lengths_are_padded_too(side):
    rows = [[[1, 2, 3], [4]], [[5, 6]], [[], None, [7]], None]
    dataset = fl.from_arrow(pa.table({"x": rows}))
    (batch,) = fl.Loader(dataset, 4, collate={"x": fl.Padded(side=side, mask="m")})

    def pad(items, filler):
        room = [filler] * (3 - len(items))
        return items + room if side == "right" else room + items

    expected = [pad([pad(inner or [], 0) for inner in row or []], [0] * 3) for row in rows]
    assert batch["x"].tolist() == expected
    assert_identical(batch["m"], batch["x"] != 0)
    for collator, advice in (fl.Jagged(), "use Padded"), (fl.Padded(axes=0), "add that axis"):
        with pytest.raises(fl.DataError, match=f'on column "x": row 0: .*{advice}'):
            list(fl.Loader(dataset, 4, collate={"x": collator}))
