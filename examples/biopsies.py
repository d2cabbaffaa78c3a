"""What the Keras examples share: the preparation, the model, and a table to try them on.

The table has an id, a diagnosis (M or B) and 30 measurements, like the Wisconsin biopsies.
To make one up: python examples/biopsies.py biopsies.csv --rows 100000
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl

FEATURES, BATCH_SIZE = 30, 1000


def make_preprocessor() -> fl.Preprocessor:
    return fl.Chain(
        fl.StandardScaler(),
        fl.LabelEncoder("diagnosis"),
        fl.Concatenator(into="features", exclude=["diagnosis"]),
    )


def prepare(path: Path) -> tuple[fl.Dataset, fl.Dataset, fl.Preprocessor]:
    """The training set, the test set, and the preprocessor to serve the model with."""
    train, test = fl.read_csv(path).drop("id").split(0.8)
    preprocessor = make_preprocessor().fit(train)
    return preprocessor.transform(train), preprocessor.transform(test), preprocessor


def build_model(keras: Any) -> Any:
    """`keras` is the module of Keras 3, or tf_keras."""
    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(width, activation="relu") for width in (64, 32)]
    output = keras.layers.Dense(1, activation="sigmoid")
    model = keras.Sequential([keras.Input((FEATURES,)), *hidden, output])
    model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
    return model


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("table", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    return parser


def make_up_table(path: Path, rows: int) -> None:
    """Writes rows of about 245 bytes. No model can tell the diagnosis in more than 95% of them."""
    import pyarrow.csv

    random = np.random.default_rng(0)
    sizes = 10.0 ** np.resize([1, 1, 2, 3, -1, -1, -1, -2, -1, -2], FEATURES)
    with path.open("wb") as file:
        file.write(
            ",".join(["id", "diagnosis", *(f"x{n}" for n in range(FEATURES))]).encode() + b"\n"
        )
        for first in range(0, rows, 100_000):
            count = min(rows - first, 100_000)
            malignant = random.random(count) < 0.37
            columns = {
                "id": 8_000_000 + first + np.arange(count),
                "y": np.where(malignant, "M", "B"),
            }
            for n, size in enumerate(sizes):
                values = size * np.exp(0.3 * random.normal(0.58 * malignant))
                columns[f"x{n}"] = values.round(5 - int(np.log10(size)) - (n % 2 or size > 1))
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            pyarrow.csv.write_csv(pyarrow.table(columns), file, options)


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("table", type=Path)
    arguments.add_argument("--rows", type=int, default=100_000)
    given = arguments.parse_args()
    make_up_table(given.table, given.rows)
