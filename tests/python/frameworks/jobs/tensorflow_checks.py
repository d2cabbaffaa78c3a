"""to_tf in one process, which pytest runs apart: TensorFlow and torch do not share one well."""

import keras
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import feedline as fl

ROWS = 1003


@pytest.fixture(scope="module")
def dataset():
    n = np.arange(ROWS)
    return fl.from_arrow(pa.table({"n": n, "x": (n / 4).astype("float32"), "word": n.astype(str)}))


def rows_in(batches):
    return [np.asarray(batch).tolist() for batch in batches]


def epochs_of(dataset, count, **options):
    loader = fl.Loader(dataset, 10, shuffle=True, **options)
    return [rows_in(batch["n"] for batch in loader) for _ in range(count)]


def test_bucketed_batches_of_many_sizes_come_in_order():
    rows = fl.from_arrays({"n": np.arange(200), "x": [np.ones(1 + n % 40) for n in range(200)]})
    options = {"bucket_by": "x", "max_size": 90, "drop_last": True}
    made = fl.Loader(rows, 10, shuffle=True, **options).to_tf("n")
    assert [rows_in(made), rows_in(made)] == epochs_of(rows, 2, **options)


def test_specs_length_and_options(dataset):
    made = fl.Loader(dataset, 10, to="numpy", pad_last=True).to_tf(
        ["x", "word"], "n", weight="valid"
    )
    features = {"x": tf.TensorSpec([10], tf.float32), "word": tf.TensorSpec([10], tf.string)}
    assert made.element_spec == (features, tf.TensorSpec([10], tf.int64), features["x"])
    assert len(made) == len(made.prefetch(1)) == 101
    policy = made.options().experimental_distribute.auto_shard_policy
    assert policy == tf.data.experimental.AutoShardPolicy.OFF
    features, label, weight = list(made.as_numpy_iterator())[-1]
    assert (features["word"][2], label[2], weight.sum()) == (b"1002", 1002, 3)
    with pytest.raises(KeyError, match='no column "x"'):
        fl.Loader(dataset, 10, columns=["n"]).to_tf("x")


@pytest.mark.parametrize("options", [{}, {"rank": 3, "world_size": 4}, {"drop_last": True}])
def test_each_pass_is_the_next_epoch_whatever_is_peeked_at(options, dataset):
    made = fl.Loader(dataset, 10, shuffle=True, **options).to_tf("n")
    for expected in epochs_of(dataset, 2, **options):
        assert rows_in(made.take(3)) == expected[:3]
        assert (rows_in(made), len(made)) == (expected, len(expected))


def test_passes_that_never_finish_are_warned_of(dataset):
    made = fl.Loader(dataset, 10, shuffle=True).to_tf("n")
    with pytest.warns(fl.FeedlineWarning, match="set_epoch"):
        assert len({str(rows_in(made.take(3))) for _ in range(5)}) == 1


def test_iterators_that_overlap_each_see_the_epoch(dataset):
    made = fl.Loader(dataset, 10, shuffle=True).to_tf("n")
    first, second = epochs_of(dataset, 2)
    ghost, real = iter(made), iter(made)
    seen = rows_in(next(iterator) for _ in range(20) for iterator in (real, ghost))
    assert seen[::2] == seen[1::2] == first[:20]
    assert rows_in(made.take(1)) == first[:1]
    assert rows_in(real) == first[20:]
    assert rows_in(made) == second


@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize("skipped", [0, 90])
def test_one_fit_takes_every_epoch(skipped, dataset):
    seen = []

    class Recorder(keras.Model):
        def call(self, rows):
            return rows

        def train_step(self, rows):
            tf.numpy_function(lambda rows: seen.append(rows.tolist()), [rows], [])
            return {}

    before, loader = (fl.Loader(dataset, 10, shuffle=True) for _ in range(2))
    list(zip(range(skipped), before, strict=False))
    loader.load_state_dict(before.state_dict())
    model = Recorder()
    model.compile(jit_compile=False)
    model.fit(loader.to_tf("n"), epochs=3, shuffle=False, verbose=0)
    assert seen == [batch for epoch in epochs_of(dataset, 3) for batch in epoch][skipped:]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_images(dtype, folder):
    steps = fl.RandomResizedCrop(31), fl.Normalize([0.5] * 3, [0.2] * 3, dtype=dtype)
    images = fl.read_images(folder).transform("image", *steps, fl.ChannelsLast())
    made = fl.Loader(images, 7, shuffle=True).to_tf("image", "label")
    assert made.element_spec[0] == tf.TensorSpec([None, 31, 31, 3], dtype)
    for (image, label), batch in zip(made, fl.Loader(images, 7, shuffle=True), strict=True):
        assert image.numpy().tobytes() == batch["image"].tobytes()
        assert label.numpy().tolist() == batch["label"].tolist()


def test_padded_and_jagged_columns():
    lists = [[n] * (n % 5) for n in range(40)]
    dataset = fl.from_arrow(pa.table({"a": lists, "b": lists}))
    collate = {"a": fl.Padded(mask="m"), "b": fl.Jagged()}
    loader = fl.Loader(dataset, 3, drop_last=True, collate=collate)
    joined = loader.to_tf(["b", "b.offsets"])
    assert joined.element_spec["b"] == tf.TensorSpec([None], tf.int64)
    ragged = joined.map(lambda b: tf.RaggedTensor.from_row_splits(b["b"], b["b.offsets"]))
    assert [row for batch in ragged for row in batch.to_list()] == lists[:39]
    padded = loader.to_tf("a", "m")
    assert padded.element_spec[1] == tf.TensorSpec([3, None], tf.bool)
    masked = [tf.ragged.boolean_mask(*batch).to_list() for batch in padded]
    assert [row for batch in masked for row in batch] == lists[:39]


def test_a_bad_row_stops_the_epoch():
    holes = fl.from_arrow(pa.table({"n": [1, 2, None]}))
    with pytest.raises(tf.errors.OpError, match=r"row 2: .*SimpleImputer"):
        list(fl.Loader(holes, 1).to_tf("n"))


def test_the_advice_on_uneven_rows_can_be_followed():
    rows = fl.from_arrays({"x": [np.ones(1), np.ones(2)]})
    with pytest.raises(tf.errors.OpError, match="pass collate to the loader"):
        list(fl.Loader(rows, 2).to_tf("x"))
    with pytest.raises(fl.FeedlineError, match="use collate"):
        fl.Loader(rows, 2, collate_fn=dict).to_tf("x")
    (batch,) = fl.Loader(rows, 2, collate={"x": fl.Padded()}).to_tf("x")
    assert batch.numpy().tolist() == [[1, 0], [1, 1]]


def test_a_weight_is_given_a_label():
    loader = fl.Loader(fl.from_arrays({"x": [1], "y": [2], "w": [3]}), 1)
    with pytest.raises(fl.FeedlineError, match="a weight needs a label"):
        loader.to_tf("x", weight="w")
    assert [part.numpy().item() for part in next(iter(loader.to_tf("x", "y", weight="w")))] == [
        1,
        2,
        3,
    ]
