"""Preprocessors whose saved files every later release must load, by the names of those files."""

import numpy as np

import feedline as fl

CHAINS = {
    "preprocessor0.json": (
        fl.SimpleImputer(),
        fl.StandardScaler(),
        fl.OneHotEncoder(),
        fl.Concatenator(into="all"),
    ),
    "preprocessor1.json": (
        fl.SimpleImputer(strategy="median"),
        fl.MinMaxScaler(clip=True),
        fl.OrdinalEncoder(),
    ),
    "preprocessor2.json": (
        fl.SimpleImputer(["x"], strategy="constant"),
        fl.Log1p(["x"]),
        fl.LabelEncoder("kind"),
    ),
    # So many buckets keep nearly all of the hash's bits.
    "preprocessor3.json": (fl.SimpleImputer(["x"]), fl.HashEncoder(2**53, columns=["id", "kind"])),
    "preprocessor4.json": (fl.HashEncoder(1000, exclude=["id"]), fl.SimpleImputer(["x"])),
}


def transformed(preprocessor):
    request = {"id": np.array([3, 50]), "x": np.array([np.nan, 2.5]), "kind": ["r", "p"]}
    result = preprocessor.transform_batch(request)
    return {name: [str(values.dtype), values.tolist()] for name, values in result.items()}
