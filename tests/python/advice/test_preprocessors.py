"""Advice on fitting and applying preprocessors."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl
from advice.following import Case, rows, saved, table

NUMBERS, TOWNS = table(x=[1.0, 3.0]), table(town=["Ur", "Uruk"])
NULLS = table(x=[1, None, 3])
TAGS = [["a", "b"], ["b"]]


def fitting(kind, dataset, *arguments, applied_to=None):
    """Gives a function that makes a preprocessor with any options, fits it and applies it."""

    def attempt(**options):
        return kind(*arguments, **options).fit(dataset).transform(applied_to or dataset)

    return attempt


def after(first, attempt, dataset):
    return lambda: attempt.fit_transform(first.fit_transform(dataset))


def postcodes(**options):
    encoder = fl.OrdinalEncoder().fit(table(code=["1.50", "A7"]))
    return encoder.transform(fl.read_csv(saved("a.csv", "code\n1.50\n"), **options))


def scaled():
    return fl.StandardScaler().fit(NUMBERS)


def of_nulls(name):
    return NULLS.take(~np.ma.getmaskarray(NULLS.column(name)))


INFINITE = table(x=[1, np.inf, 3])
JOIN, LABEL = fl.Concatenator(into="all", dtype="int64"), fl.LabelEncoder("x")
IMPUTE = fl.SimpleImputer(strategy="most_frequent")
FITTING = [
    Case(
        "call fit or fit_transform",
        lambda: fl.StandardScaler().transform(NUMBERS),
        lambda: fl.StandardScaler().fit(NUMBERS).transform(NUMBERS),
        lambda: fl.StandardScaler().fit_transform(NUMBERS),
        gives={"x": [-1, 1]},
    ),
    Case(
        "call fit or fit_transform",
        lambda: fl.LabelEncoder("town").inverse_transform([1]),
        lambda: {"town": fl.LabelEncoder("town").fit(TOWNS).inverse_transform([1])},
        gives={"town": ["Uruk"]},
    ),
    Case(
        "see from_arrow, or for one batch, transform_batch",
        lambda: scaled().transform(pa.table({"x": [3.0]})),
        lambda: scaled().transform(fl.from_arrow(pa.table({"x": [3.0]}))),
        lambda: scaled().transform_batch({"x": [3.0]}),
        gives={"x": [1]},
    ),
    Case(
        "a list or an array with a value for each row",
        lambda: scaled().transform_batch({"x": 3.0}),
        lambda: scaled().transform_batch({"x": [3.0]}),
    ),
    Case(
        "Chain(SimpleImputer(), Log1p())",
        lambda: fl.Chain([fl.SimpleImputer(), fl.Log1p()]),
        lambda: fl.Chain(fl.SimpleImputer(), fl.Log1p()).fit_transform(NULLS),
    ),
    Case(
        'pass exclude=["label"]',
        lambda **options: fl.Chain(
            fl.LabelEncoder("label"), fl.StandardScaler(**options)
        ).fit_transform(table(x=[1, 3], label=["a", "b"])),
        {"exclude": ["label"]},
        gives={"label": [0, 1]},
    ),
    Case("name some in columns=", fitting(fl.OrdinalEncoder, NUMBERS), {"columns": ["x"]}),
    Case(
        "leave it out with take",
        fitting(fl.StandardScaler, INFINITE),
        fitting(fl.StandardScaler, INFINITE.take(np.isfinite(INFINITE.column("x")))),
    ),
    Case(
        'drop it, or use strategy="constant"',
        fitting(fl.SimpleImputer, table(x=[np.nan], y=[1.0])),
        {"strategy": "constant", "fill_value": 0},
        fitting(fl.SimpleImputer, table(x=[np.nan], y=[1.0]).drop("x")),
    ),
    Case(
        'goes with strategy="constant"',
        partial(fitting(fl.SimpleImputer, NULLS), fill_value=7),
        {"strategy": "constant"},
        gives={"x": [1, 7, 3]},
    ),
]

NULL_VALUES = [
    Case(
        "SimpleImputer, Cast it to a float...take",
        lambda: NULLS,
        lambda: IMPUTE.fit_transform(NULLS),
        lambda: NULLS.transform("x", fl.Cast("float32")),
        partial(of_nulls, "x"),
    ),
    Case("put SimpleImputer first", lambda: JOIN.fit_transform(NULLS), after(IMPUTE, JOIN, NULLS)),
    Case(
        "with take, or put SimpleImputer first",
        lambda: LABEL.fit_transform(NULLS),
        lambda: LABEL.fit_transform(of_nulls("x")),
        after(IMPUTE, LABEL, NULLS),
    ),
    Case(
        "encoded_missing_value=",
        fitting(fl.OrdinalEncoder, table(tags=[["a", None]]), ["tags"]),
        {"encoded_missing_value": -1},
        gives={"tags": [[0, -1]]},
    ),
]

NEW_TOWN = table(town=["Kish"])
ENCODING = [
    Case(
        'pass handle_unknown="ignore"',
        fitting(fl.OneHotEncoder, TOWNS, applied_to=NEW_TOWN),
        {"handle_unknown": "ignore"},
        gives={"town": [[0, 0]]},
    ),
    Case(
        "an id with unknown_value=",
        fitting(fl.OrdinalEncoder, TOWNS, applied_to=NEW_TOWN),
        {"unknown_value": -1},
        gives={"town": [-1]},
    ),
    Case(
        "read it as text, with dtypes=",
        postcodes,
        {"dtypes": {"code": "text"}},
        gives={"code": [0]},
    ),
    Case(
        "pass them through from_arrow",
        fitting(fl.OrdinalEncoder, rows(tags=TAGS), ["tags"]),
        fitting(fl.OrdinalEncoder, table(tags=TAGS), ["tags"]),
        gives={"tags": [[0, 1], [1]]},
    ),
    Case(
        "store the column as integers or as text",
        partial(fitting(fl.HashEncoder, table(x=[2.0**60]), 9), columns=["x"]),
        partial(fitting(fl.HashEncoder, table(x=[2**60]), 9), columns=["x"]),
        fitting(fl.HashEncoder, table(x=[str(2**60)]), 9),
    ),
]


@pytest.mark.parametrize("case", FITTING + NULL_VALUES + ENCODING, ids=str)
def test_preprocessors(case):
    case.follow()
