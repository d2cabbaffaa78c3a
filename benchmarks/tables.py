"""A CSV file from the disk to shuffled batches and to a Keras model, beside its peers."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet

from common.harness import BENCHMARKS, Case, Samples, interleave

ROWS = 4_900_000
HELD_TO = 512_000_000


def job(name: str, table: Path, launcher: tuple[str, ...] = ()) -> Case:
    return Case("tabular.table_jobs", name, table, headline="seconds", launcher=launcher)


def show(cases: dict[str, Case], repeats: int) -> None:
    for name, samples in interleave(cases, repeats).items():
        reports = cases[name].reports
        details = {
            key: Samples([report[key] for report in reports]).median
            for key in reports[0]
            if key not in ("seconds", "digest")
        }
        described = ", ".join(f"{key} {value:.4g}" for key, value in details.items())
        print(f"{name}: {samples.describe(2)} s; {described}", flush=True)


def compare_loading(table: Path, repeats: int, with_ray: bool) -> None:
    in_parquet = table.with_suffix(".parquet")
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(table), in_parquet)
    cases = {name: job(name, table) for name in ("feedline", "polars", "pandas", "pandas-pyarrow")}
    cases["feedline, in 512 MB"] = job("feedline", table, ("prlimit", f"--data={HELD_TO}"))
    cases["feedline, second run"] = job("feedline-again", table)
    cases["feedline, Parquet"] = job("feedline", in_parquet)
    show(cases | ({"ray": job("ray", table)} if with_ray else {}), repeats)
    digests = {
        report["digest"]
        for name in ("feedline", "feedline, in 512 MB")
        for report in cases[name].reports
    }
    print(f"The batches are {'identical' if len(digests) == 1 else 'DIFFERENT'} in 512 MB")


def main() -> None:
    parts = ["loading", "ray", "keras"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rows", type=int, default=ROWS)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(TF_CPP_MIN_LOG_LEVEL="2")
        table = Path(scratch, "biopsies.csv")
        maker = BENCHMARKS.parent / "examples/biopsies.py"
        subprocess.run([sys.executable, maker, table, f"--rows={given.rows}"], check=True)
        print(f"{given.rows} rows, {table.stat().st_size / 1e6:.0f} MB")
        if "loading" in given.only:
            compare_loading(table, given.repeats, "ray" in given.only)
        if "keras" in given.only:
            show(
                {name: job(name, table) for name in ("keras-feedline", "keras-pandas")},
                given.repeats,
            )


if __name__ == "__main__":
    main()
