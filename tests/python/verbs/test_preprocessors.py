"""The fitted steps against scikit-learn's."""

import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import impute, preprocessing

import feedline as fl
from support.tables import values_of

ROWS = 9001
NUMBERS = ["normal", "offset", "constant", "holes", "count", "single"]


@pytest.fixture(scope="module")
def frame():
    chance = np.random.default_rng(0)
    holes = np.where(chance.random(ROWS) < 0.2, np.nan, chance.integers(50, size=ROWS) / 4)
    towns = np.array([f"{'éZa'[n % 3]}{n}" for n in range(200)], object)
    return pd.DataFrame(
        {
            "normal": chance.normal(3, 2, ROWS),
            "offset": 1e7 + chance.normal(0, 0.5, ROWS),
            "constant": np.full(ROWS, 0.1),
            "holes": holes,
            "count": chance.integers(0, 30, ROWS),
            "single": chance.random(ROWS, np.float32),
            "town": towns[chance.zipf(1.5, ROWS) % 200],
            "label": chance.choice(["M", "B", "b"], ROWS),
        }
    )


@pytest.fixture(scope="module")
def dataset(frame):
    return fl.from_arrow(frame)


def matrix(dataset, names):
    return np.column_stack([dataset.column(name) for name in names])


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("StandardScaler", {}),
        ("StandardScaler", {"with_mean": False}),
        ("StandardScaler", {"with_std": False}),
        ("MinMaxScaler", {}),
        ("MinMaxScaler", {"feature_range": (-1, 3), "clip": True}),
        ("SimpleImputer", {}),
        ("SimpleImputer", {"strategy": "median"}),
        ("SimpleImputer", {"strategy": "most_frequent"}),
        ("SimpleImputer", {"strategy": "constant", "fill_value": -1.5}),
    ],
)
def test_steps_on_numbers_equal_scikit_learns(name, options, frame, dataset):
    theirs = getattr(impute if name == "SimpleImputer" else preprocessing, name)(**options)
    values = frame[NUMBERS].to_numpy(np.float64)
    for rows in (5000, 7):
        ours = getattr(fl, name)(exclude=["town", "label"], **options).fit(dataset.limit(rows))
        assert list(ours.statistics) == NUMBERS
        expected = theirs.fit(values[:rows]).transform(values)
        assert_close(matrix(ours.transform(dataset), NUMBERS), expected)


def test_log1p(frame, dataset):
    assert_close(fl.Log1p(["holes"]).transform(dataset).column("holes"), np.log1p(frame["holes"]))
    row = np.flatnonzero(frame["normal"] <= -1)[0]
    with pytest.raises(ValueError, match=f'row {row}: Log1p on column "normal": .* not above -1'):
        fl.Log1p().transform(dataset).column("normal")


def test_scalers_take_rows_of_several_numbers(frame, dataset):
    names = ["normal", "holes"] * 20
    wide = fl.from_arrow(pa.table({f"c{n}": frame[name] for n, name in enumerate(names)}))
    chain = fl.Chain(fl.Concatenator(into="x", dtype="float64"), fl.StandardScaler())
    expected = preprocessing.StandardScaler().fit_transform(frame[names].to_numpy())
    assert_close(chain.fit_transform(wide).column("x"), expected)


@pytest.mark.parametrize("least", [None, 10, 0.01])
def test_encoders_equal_scikit_learns(least, frame, dataset):
    names, rows = ["town", "count"], 600
    options = {"handle_unknown": "use_encoded_value", "unknown_value": -1, "min_frequency": least}
    expected = (
        preprocessing.OrdinalEncoder(**options).fit(frame[names][:rows]).transform(frame[names])
    )
    ours = fl.OrdinalEncoder(names, **options).fit(dataset.limit(rows))
    assert (expected == -1).any()
    np.testing.assert_array_equal(matrix(ours.transform(dataset), names), expected)
    for way in ("ignore", "infrequent_if_exist"):
        options = {"handle_unknown": way, "min_frequency": least}
        theirs = preprocessing.OneHotEncoder(sparse_output=False, **options).fit(
            frame[names][:rows]
        )
        ours = fl.OneHotEncoder(names, **options).fit(dataset.limit(rows))
        np.testing.assert_array_equal(
            matrix(ours.transform(dataset), names), theirs.transform(frame[names])
        )


def test_labels_go_there_and_back(frame, dataset):
    ours, theirs = fl.LabelEncoder("label"), preprocessing.LabelEncoder()
    encoded = ours.fit_transform(dataset)
    np.testing.assert_array_equal(encoded.column("label"), theirs.fit_transform(frame["label"]))
    assert encoded.classes == ours.classes == list(theirs.classes_)
    assert list(ours.inverse_transform(encoded.column("label"))) == list(frame["label"])
    assert ours.inverse_transform(1) == "M"
    with pytest.raises(ValueError, match="-1 is not the id"):
        ours.inverse_transform([0, -1])


@pytest.mark.parametrize("kind", [fl.OrdinalEncoder, fl.OneHotEncoder])
def test_an_unseen_category_is_named(kind):
    fitted = kind().fit(fl.from_arrow(pa.table({"town": ["a", None, "b"]})))
    other = fitted.transform(fl.from_arrow(pa.table({"town": ["b", "Ur", "a"]})))
    with pytest.raises(ValueError, match=r'row 1: .* column "town": "Ur" is not one'):
        list(fl.Loader(other, 3, shuffle=True))
    with pytest.warns(fl.FeedlineWarning):
        (batch,) = fl.Loader(other, 3, on_error="replace", max_errors=1)
    assert list(batch["valid"]) == [True, False, True]


def test_nulls():
    table = {"n": [1, None, 4, 4], "town": ["b", None, "a", "b"], "none": pa.nulls(4)}
    dataset = fl.from_arrow(pa.table(table))
    filled = fl.SimpleImputer(exclude=["none"], strategy="most_frequent").fit_transform(dataset)
    assert (filled[1]["n"].dtype, filled[1]["n"], filled[1]["town"]) == (np.int64, 4, "b")
    assert fl.SimpleImputer(["n"]).fit_transform(dataset)[1]["n"] == 3
    assert values_of(fl.OrdinalEncoder(encoded_missing_value=9).fit_transform(dataset), "town") == [
        1,
        9,
        0,
        1,
    ]
    assert values_of(fl.OneHotEncoder().fit_transform(dataset), "town")[1] == [0, 0]
    assert values_of(fl.Concatenator(["n"], into="x").transform(dataset), "x")[1] == [None]
    for step, name in (
        (fl.OrdinalEncoder(), "town"),
        (fl.Concatenator(["n"], into="n", dtype=int), "n"),
    ):
        with pytest.raises(ValueError, match=f'row 1: .*"{name}".*SimpleImputer'):
            list(fl.Loader(step.fit_transform(dataset).select(name), 4))
    with pytest.raises(ValueError, match='"none": it has nothing but nulls'):
        fl.SimpleImputer().fit(dataset)
    with pytest.raises(ValueError, match='"x": row 1 is infinite'):
        fl.StandardScaler().fit(fl.from_arrow(pa.table({"x": [1, np.inf]})))


def test_a_million_categories(tmp_path):
    ids = np.random.default_rng(0).integers(2**64, size=1_000_000, dtype=np.uint64)
    dataset = fl.from_arrow(pa.table({"ad": ids}))
    fl.OrdinalEncoder(["ad"]).fit(dataset).save(tmp_path / "ads.json")
    encoded = fl.load_preprocessor(tmp_path / "ads.json").transform(dataset)
    np.testing.assert_array_equal(encoded.column("ad"), np.unique(ids, return_inverse=True)[1])


def make_chain():
    return fl.Chain(
        fl.LabelEncoder("label"),
        fl.Log1p(["count"]),
        fl.SimpleImputer(exclude=["label"], strategy="median"),
        fl.StandardScaler(exclude=["label"]),
        fl.OneHotEncoder(["town"], min_frequency=100),
        fl.Concatenator(into="x", exclude=["label"]),
    )


def test_a_chain_equals_its_steps_one_by_one_in_fewer_passes(frame, dataset):
    seen = []
    counted = dataset.map_batches(
        lambda batch: seen.append(len(batch["holes"])) or {"holes": batch["holes"]},
        columns=["holes"],
    )

    def passes(chain):
        seen.clear()
        chain.fit(counted)
        return sum(seen) / ROWS

    chain = make_chain()
    assert passes(chain) == 1
    assert passes(fl.Chain(fl.StandardScaler(), fl.MinMaxScaler(), fl.LabelEncoder("label"))) == 2
    expected = dataset
    for step in make_chain().steps:
        expected = step.fit_transform(expected)
    assert list(chain.transform(dataset).schema) == ["label", "x"]
    assert_close(chain.transform(dataset).column("x"), expected.column("x"))
    assert chain.steps[0].classes == ["B", "M", "b"]
    assert list(chain.transform(dataset.drop("label")).schema) == ["x"]


def test_a_label_among_the_features_is_warned_of(dataset):
    with pytest.warns(fl.FeedlineWarning, match='Concatenator .* the label "label"'):
        fl.Chain(fl.LabelEncoder("label"), fl.Concatenator(into="x")).fit(dataset)
    with pytest.warns(fl.FeedlineWarning, match='StandardScaler .* the label "count"'):
        fl.Chain(fl.StandardScaler(), fl.LabelEncoder("count")).fit(dataset)


def test_categories_are_known_in_other_types_or_refused():
    singles = pa.array([0.1, 0.1, 0.2, None], pa.float32())
    table = pa.table({"x": singles, "flag": [True, False] * 2, "code": ["1.50", "a"] * 2})
    chain = fl.Chain(
        fl.SimpleImputer(["x"]), fl.OrdinalEncoder(table.column_names, unknown_value=-1)
    )
    assert values_of(chain.fit_transform(fl.from_arrow(table)), "x") == [0, 0, 2, 1]
    assert list(chain.transform_batch(table)["x"]) == [0, 0, 2, 1]
    served = chain.transform_batch({"x": [0.2, 0.3], "flag": ["True", "false"]})
    assert (list(served["x"]), list(served["flag"])) == ([2, -1], [1, 0])
    with pytest.raises(ValueError, match=r'"code": it was fitted on text.*dtypes='):
        chain.transform_batch({"code": [1.5]})


def test_requests_get_what_training_got(frame, dataset):
    chain = make_chain().fit(dataset)
    expected = chain.transform(dataset).column("x")
    lists = frame.drop(columns="label").replace({np.nan: None}).to_dict("list")
    for row in range(40):
        request = {name: values[row : row + 1] for name, values in lists.items()}
        served = chain.transform_batch(request | {"trace": "abc"})
        assert (list(served), served["trace"]) == (["trace", "x"], "abc")
        assert_close(served["x"], expected[row : row + 1])
    arrays = {name: frame[name].to_numpy() for name in frame}
    for batch in (lists, arrays, frame, next(iter(fl.Loader(dataset, ROWS)))):
        assert_close(chain.transform_batch(batch)["x"], expected)
    assert list(chain.transform_batch(frame)["label"]) == list(
        chain.transform(dataset).column("label")
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"normal": None}, 'no column "normal"'),
        ({"normal": [1.0, 2.0]}, "2 values for 1 rows"),
        ({"normal": 1.0}, "a list or an array"),
        ({"normal": ["high"]}, '"normal": it needs one number'),
        ({"town": ["Ur"]}, 'row 0: .*"Ur"'),
    ],
)
def test_a_bad_request_is_named(change, message, frame, dataset):
    request = frame[:1].to_dict("list") | change
    with pytest.raises(fl.FeedlineError, match=message):
        make_chain().fit(dataset).transform_batch(
            {k: v for k, v in request.items() if v is not None}
        )


def test_saving_and_pickling_keep_every_bit(dataset, tmp_path):
    chain = make_chain().fit(dataset)
    chain.save(tmp_path / "chain.json")
    assert json.loads((tmp_path / "chain.json").read_text())["version"] == 1
    transformed = chain.transform(dataset)
    copies = [fl.load_preprocessor(tmp_path / "chain.json"), pickle.loads(pickle.dumps(chain))]
    for other in [
        *(copy.transform(dataset) for copy in copies),
        pickle.loads(pickle.dumps(transformed)),
    ]:
        assert other.column("x").tobytes() == transformed.column("x").tobytes()
        assert fl.Loader(other, 8).fingerprint == fl.Loader(transformed, 8).fingerprint
    assert repr(copies[0]) == repr(chain)
    assert copies[0].statistics == chain.statistics


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ('"version": 1', '"version": 2', "upgrade Feedline"),
        ("feedline pre", "other pre", "not a saved preprocessor"),
        ("\n]}", "", "not JSON"),
        ('"scale"', '"other"', '"scale" is missing or damaged'),
        ("StandardScaler", "os.system", "no preprocessor"),
    ],
)
def test_a_damaged_file_is_refused(before, after, message, dataset, tmp_path):
    file = tmp_path / "scaler.json"
    fl.StandardScaler().fit(dataset).save(file)
    file.write_text(file.read_text().replace(before, after))
    with pytest.raises(ValueError, match=rf"scaler\.json: .*{message}"):
        fl.load_preprocessor(file)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda d: fl.StandardScaler().transform(d), "has not been fitted"),
        (lambda d: fl.StandardScaler(["town"]).fit(d), '"town": it needs numbers'),
        (lambda d: fl.StandardScaler(exclude=["lable"]).fit(d), 'no column "lable"'),
        (lambda d: fl.StandardScaler().fit(d.limit(0)), "no rows"),
        (lambda d: fl.OneHotEncoder().fit(d.select("count")), "no column to work on"),
        (lambda d: fl.Concatenator(["count"], into="town").transform(d), '"town" already'),
        (lambda d: fl.Concatenator(["count", "count"], into="x"), "named twice"),
        (lambda d: fl.SimpleImputer(strategy="mode"), "strategy must be one of"),
        (lambda d: fl.OrdinalEncoder(handle_unknown="use_encoded_value"), "unknown_value"),
    ],
)
def test_mistakes_show_when_the_pipeline_is_built(mistake, message, dataset):
    with pytest.raises(ValueError, match=message):
        mistake(dataset)


def test_whole_numbers_beyond_int64_are_categories_like_any_other():
    large = [2**63 + 1, 2**64 - 1, 2**63 + 1, 2**63, 3]
    dataset = fl.from_arrow(pa.table({"n": pa.array([*large, None], pa.uint64())}))
    chain = fl.Chain(fl.SimpleImputer(strategy="most_frequent")).fit(dataset)
    filled = pickle.loads(pickle.dumps(chain)).transform(dataset)
    assert values_of(filled, "n") == [*large, 2**63 + 1]
    encoder = fl.OrdinalEncoder(["n"]).fit(filled)
    assert values_of(encoder.transform(filled), "n") == [2, 3, 2, 1, 0, 2]
    assert encoder.transform_batch({"n": np.array([2.0**63, 3.0])})["n"].tolist() == [1, 0]
    reals = [-(2.0**63), 2.0**63, 1e19, 2.0**64]
    encoder = fl.LabelEncoder("n").fit(fl.from_arrays({"n": np.array(reals)}))
    assert encoder.classes == reals
    assert encoder.transform_batch({"n": np.array([10**19], "uint64")})["n"].tolist() == [2]
    assert encoder.transform_batch({"n": np.array([-(2**63)])})["n"].tolist() == [0]
