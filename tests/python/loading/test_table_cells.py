"""Fitting and gathering straight from a CSV table's cells give the bits of the ordinary way."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from sklearn.preprocessing import StandardScaler

import feedline as fl

ROWS = 20_003
FEATURES = [f"x{n}" for n in range(11)] + ["count", "flag", "gaps", "large"]


def make_table(rows):
    chance = np.random.default_rng(0)

    def seldom(share):
        return chance.random(rows) < share

    columns = {
        f"x{n}": (chance.normal(size=rows) * 10.0 ** (n % 4)).round(n % 6) for n in range(11)
    }
    columns["x0"] = columns["x0"] + 0.5
    for name, value in {"x1": 1 / 3, "x2": -0.0, "x9": 1e20}.items():
        columns[name][seldom(0.002)] = value
    columns["x3"] = pa.array(columns["x3"], mask=seldom(0.001))
    return pa.table(
        {
            "n": range(rows),
            **columns,
            "count": np.where(seldom(0.01), 2**40 + 1, chance.integers(-99, 99, rows)),
            "flag": seldom(0.3),
            "kind": chance.choice(
                ["M", "B", "é", '"', "n°1", "other"], rows, p=[0.3, 0.3] + [0.1] * 4
            ),
            "gaps": pa.array(chance.integers(0, 300, rows), mask=seldom(0.2)),
            "large": (9e4 + chance.normal(size=rows) / 100).round(3),
        }
    )


@pytest.fixture(scope="module")
def table():
    return make_table(ROWS)


@pytest.fixture(scope="module")
def path(table, tmp_path_factory):
    file = tmp_path_factory.mktemp("cells") / "table.csv"
    pyarrow.csv.write_csv(table, file)
    return file


def scale_and_join(*steps, label="kind"):
    return fl.Chain(*steps, fl.LabelEncoder(label), fl.Concatenator(FEATURES, into="x"))


CHAINS = {
    "unchanged": scale_and_join,
    "standard": lambda: scale_and_join(fl.StandardScaler(FEATURES)),
    "means": lambda: scale_and_join(fl.SimpleImputer(FEATURES), fl.StandardScaler(FEATURES[1:])),
    "modes": lambda: scale_and_join(
        fl.SimpleImputer(FEATURES, strategy="most_frequent"),
        fl.MinMaxScaler([*FEATURES, "n"], feature_range=(-1, 3), clip=True),
    ),
}


def bits_of(dataset, epochs=3, **options):
    with fl.Loader(dataset, 700, shuffle=True, seed=3, **options) as loader:
        batches = [
            {name: array.tobytes() for name, array in batch.items()}
            for _ in range(epochs)
            for batch in loader
        ]
        return batches, loader.stats().as_dict()


def along_the_route(dataset):
    return dataset.map_batches(lambda batch: batch, columns=["n"])


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_a_fit_has_the_bits_of_a_scan(chain, table, path):
    for choose in (
        lambda rows: rows,
        lambda rows: rows.split(0.7)[0],
        lambda rows: rows.take([5, 2, 9]),
    ):
        expected = chain().fit(choose(fl.from_arrow(table))).statistics
        for memory in (None, "100KB"):
            assert chain().fit(choose(fl.read_csv(path, memory=memory))).statistics == expected


def test_a_fit_of_several_rounds_has_the_bits_of_a_scan(tmp_path, monkeypatch):
    """Each of so many ranks has one thread, whose round is half a million rows."""
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4096")
    values = np.random.default_rng(0).integers(0, 100, 600_000)
    table = pa.table({"x": values, "y": values % 7})
    pyarrow.csv.write_csv(table, tmp_path / "long.csv")
    chain = fl.Chain(fl.StandardScaler("x"), fl.OrdinalEncoder("y", min_frequency=0.145))
    expected = chain.fit(fl.from_arrow(table)).statistics
    assert chain.fit(fl.read_csv(tmp_path / "long.csv", memory="1GB")).statistics == expected


def test_a_fit_agrees_with_scikit_learn(table, path):
    values = np.column_stack([table[name].cast(pa.float64()) for name in FEATURES])
    expected = StandardScaler().fit(values)
    found = fl.StandardScaler(FEATURES).fit(fl.read_csv(path)).statistics
    np.testing.assert_allclose([found[name]["mean"] for name in FEATURES], expected.mean_, 1e-12)
    np.testing.assert_allclose([found[name]["scale"] for name in FEATURES], expected.scale_, 1e-9)


def test_an_infinity_is_named_when_fitting(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "1.5,2\n" * 20_000 + "1.5,inf\n")
    with pytest.raises(fl.DataError, match='column "y": row 20000 is infinite'):
        fl.StandardScaler().fit(fl.read_csv(tmp_path / "t.csv"))


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_gathered_cells_have_the_bits_of_the_route(chain, path, cache):
    source = fl.read_csv(path)
    dataset = chain().fit(source.limit(900)).transform(source)
    expected, _ = bits_of(along_the_route(dataset))
    materialised, stats = bits_of(dataset)
    assert materialised == expected
    assert stats["memory_bytes"] > ROWS * 76
    # The rows do not fit in this limit, and yet none spills or goes through the steps.
    gathered, stats = bits_of(dataset, memory_limit="2MB")
    assert gathered == expected
    assert stats["stage_seconds"]["transform"] == 0
    assert not (cache / "spill").exists()


def test_chosen_rows_and_ranks_gather_the_same_bits(path):
    dataset = CHAINS["standard"]().fit_transform(fl.read_csv(path)).split(0.2)[0]
    options = {"epochs": 4, "rank": 1, "world_size": 2, "pad_last": True}
    for derived in (dataset, dataset.resample("balanced", column="kind", rows=5000)):
        expected, _ = bits_of(along_the_route(derived), **options)
        assert bits_of(pickle.loads(pickle.dumps(derived)), **options)[0] == expected


@pytest.mark.parametrize("label", ["flag", "count", "large"])
def test_a_label_may_be_a_number(label, path):
    dataset = fl.LabelEncoder(label).fit_transform(fl.read_csv(path)).select("n", label)
    assert bits_of(dataset, 2)[0] == bits_of(along_the_route(dataset), 2)[0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("7,1.5,new", '"new" is not one of its classes'),
        ("7,1.5,", "the label is missing"),
        ("7,1e300,a", "float32 cannot hold"),
    ],
)
def test_a_bad_row_is_named_or_replaced(line, cause, tmp_path):
    lines = [f"{n},{n / 4},{'ab'[n % 2]}" for n in range(3000)]
    (tmp_path / "t.csv").write_text("\n".join(["n,value,kind", *lines, line]))
    source = fl.read_csv(tmp_path / "t.csv")
    chain = fl.Chain(fl.LabelEncoder("kind"), fl.Concatenator(["value"], into="x"))
    dataset = chain.fit(source.limit(3000)).transform(source)
    with pytest.raises(fl.DataError, match=f"line 3002.*{cause}"):
        bits_of(dataset)
    with pytest.warns(UserWarning, match="line 3002"):
        found, expected = (
            bits_of(way, on_error="replace")[0] for way in (dataset, along_the_route(dataset))
        )
    assert found == expected
