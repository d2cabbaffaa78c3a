"""Rows of uneven size: collation, buckets, and tables for recommenders.

A part is a module of uneven_rows/ with a function `main(folder, scale, repeats)`, which writes its
data to the empty folder, measures, and prints its figures.
"""

import argparse
import importlib
import tempfile
from pathlib import Path

PARTS = [
    "buckets",
    "clicks",
    "hashing",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--scale", type=float, default=1, help="of the size of the data")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    for name in given.parts:
        with tempfile.TemporaryDirectory() as folder:
            part = importlib.import_module(f"uneven_rows.{name}")
            part.main(Path(folder), given.scale, given.repeats)


if __name__ == "__main__":
    main()
