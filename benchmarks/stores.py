"""The same Parquet from each kind of store, with a delay added to every request."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pyarrow
import pyarrow.parquet

import feedline as fl
from common.harness import BENCHMARKS, Case, interleave
from storage import bucket

DELAY_MS = 30
HUB = "hf://datasets/team/data"


def write_parquet(source: Path, folder: Path, files: int, rows: int) -> None:
    """Each copy of a photograph has its own ending, or Parquet would keep only one."""
    originals = [path.read_bytes() for path in sorted(source.glob("*/*"))[: files * rows]]
    folder.mkdir(parents=True)
    for file in range(files):
        numbers = range(file * rows, (file + 1) * rows)
        images = [originals[row % len(originals)] + b"%08d" % row for row in numbers]
        table = pyarrow.table({"image": images, "label": list(numbers)})
        pyarrow.parquet.write_table(table, folder / f"{file}.parquet")


@dataclass
class Emulators:
    commands: IO[str]
    answers: IO[str]

    def hub_counts(self) -> dict[str, int]:
        """What the Hub has counted since the last call."""
        print(file=self.commands, flush=True)
        return dict(json.loads(self.answers.readline()))


@contextmanager
def emulate(folder: Path, s3: bucket.Bucket) -> Iterator[Emulators]:
    """Serves the folder as gs://data and on the Hub, behind the same kind of proxy as S3."""
    with ExitStack() as stack:
        process = subprocess.Popen(
            [sys.executable, "-m", "support.emulators", folder],
            cwd=BENCHMARKS.parent / "tests/python",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(process)
        assert process.stdin is not None
        assert process.stdout is not None
        gcs, hub, content = (
            stack.enter_context(s3.proxy(DELAY_MS, port=int(port))).url
            for port in process.stdout.readline().split()
        )
        print(content, file=process.stdin, flush=True)
        os.environ.update(
            STORAGE_EMULATOR_HOST=gcs, HF_ENDPOINT=hub, HF_HUB_DISABLE_IMPLICIT_TOKEN="1"
        )
        yield Emulators(process.stdin, process.stdout)


def reading(root: str, *options: str, kind: str = "parquet") -> Case:
    return Case("storage.readers", "rate", kind, root, *options, headline="rows_per_second")


def compare_rates(s3_url: str, files: int, repeats: int) -> None:
    # Another store needs only a line here, whose root leads through a proxy.
    cases = {
        "S3": reading("s3://data", "--endpoint", s3_url),
        "GCS": reading("gs://data"),
        "Hub": reading(HUB),
        "fsspec": reading(f"{s3_url}/data/parquet/{{0..{files - 1}}}.parquet", kind="fsspec"),
    }
    results = interleave(cases, repeats)
    for name, samples in results.items():
        share = samples.median / results["S3"].median
        print(f"{name}: {samples.describe(0)} rows/s, {share:.0%} of S3's", flush=True)


def count_resolves(emulators: Emulators, ranks: int) -> None:
    """Each rank opens the dataset for itself, with a new cache folder, and reads one epoch."""
    warnings.filterwarnings("ignore", "the shuffle window")
    emulators.hub_counts()
    counts = []
    for rank in range(ranks):
        with tempfile.TemporaryDirectory() as cache:
            os.environ["FEEDLINE_CACHE_DIR"] = cache
            dataset = fl.read_parquet(f"{HUB}/parquet")
            with fl.Loader(dataset, 256, shuffle=True, rank=rank, world_size=ranks) as loader:
                for _ in loader:
                    pass
        counts.append(emulators.hub_counts())
    most = max(count.pop("most_resolves_of_a_file") for count in counts)
    totals = {name: sum(count[name] for count in counts) for name in counts[0]}
    print(f"Hub, {ranks} ranks: at most {most} resolves for a file and rank; in all, {totals}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders of JPEGs")
    parser.add_argument("--files", type=int, default=12)
    parser.add_argument("--rows", type=int, default=500, help="in each file")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--ranks", type=int, default=8)
    given = parser.parse_args()
    if not bucket.MINIO:
        sys.exit("MinIO is missing; `make minio` fetches it.")
    with tempfile.TemporaryDirectory() as scratch:
        root, files = Path(scratch), Path(scratch, "files")
        os.environ["FEEDLINE_CACHE_DIR"] = str(root / "cache")
        write_parquet(given.data, files / "parquet", given.files, given.rows)
        with bucket.serve(root) as s3, s3.proxy(DELAY_MS) as far, emulate(files, s3) as emulators:
            for file in files.glob("parquet/*"):
                s3.put(f"parquet/{file.name}", file)
            s3.make_public()
            compare_rates(far.url, given.files, given.repeats)
            count_resolves(emulators, given.ranks)


if __name__ == "__main__":
    main()
