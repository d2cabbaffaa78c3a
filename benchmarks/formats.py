"""The same photographs as a folder, as Parquet, as tar shards and as URLs, on disk and in S3."""

import argparse
import io
import os
import tarfile
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet

import feedline as fl
from common.harness import Case, Samples, interleave
from storage import bucket
from storage.readers import BATCH_SIZE

FILES, ROWS_IN_FILE, CLASSES = 12, 1000, 1000
REMOTE_KINDS = ("folder", "parquet", "urls")
DELAY_MS = 30


def write_forms(source: Path, root: Path) -> None:
    """Sorted by class. Each copy of a photograph has its own ending, or Parquet would keep one."""
    originals = [path.read_bytes() for path in sorted(source.glob("*/*"))[: FILES * ROWS_IN_FILE]]
    urls, labels = [], np.arange(FILES * ROWS_IN_FILE) * CLASSES // (FILES * ROWS_IN_FILE)
    for name in ("parquet", "tar", "urls"):
        (root / name).mkdir()
    for file in range(FILES):
        rows = range(file * ROWS_IN_FILE, (file + 1) * ROWS_IN_FILE)
        images = [originals[row % len(originals)] + b"%08d" % row for row in rows]
        table = pyarrow.table({"image": images, "label": labels[rows]})
        pyarrow.parquet.write_table(table, root / f"parquet/{file}.parquet")
        with tarfile.open(root / f"tar/{file}.tar", "w") as shard:
            for row, image in zip(rows, images, strict=True):
                urls.append(f"folder/{labels[row]:04}/{row}.jpg")
                (root / urls[-1]).parent.mkdir(parents=True, exist_ok=True)
                (root / urls[-1]).write_bytes(image)
                for extension, data in (("jpg", image), ("cls", b"%d" % labels[row])):
                    member = tarfile.TarInfo(f"{row}.{extension}")
                    member.size = len(data)
                    shard.addfile(member, io.BytesIO(data))
    table = pyarrow.table({"image": [f"s3://data/{url}" for url in urls], "label": labels})
    pyarrow.parquet.write_table(table, root / "urls/0.parquet")


def reading(*arguments: object) -> Case:
    return Case("storage.readers", *arguments, headline="rows_per_second")


def describe_cpu(case: Case) -> str:
    if "own_cpu_ms" not in case.reports[0]:
        return ""
    own, other = (
        Samples([report[key] for report in case.reports]).median
        for key in ("own_cpu_ms", "other_cpu_ms")
    )
    return f"; CPU for a row: {own:.2f} ms in the process, {other:.2f} ms outside it"


def compare(cases: dict[str, Case], repeats: int, *pairs: tuple[str, str]) -> None:
    results = interleave(cases, repeats)
    for name, samples in results.items():
        print(f"{name}: {samples.describe(0)} rows/s{describe_cpu(cases[name])}")
    for name, other in pairs:
        print(f"{name} / {other}: {results[name].median / results[other].median:.2f}", flush=True)


def compare_local(root: Path, repeats: int) -> None:
    cases = {kind: reading("rate", kind, root) for kind in ("folder", "parquet", "tar", "mix")}
    cases |= {f"Ray Data, {kind}": reading("ray", kind, root) for kind in ("parquet", "mix")}
    pairs = [("parquet", "folder"), ("tar", "folder")]
    pairs += [(kind, f"Ray Data, {kind}") for kind in ("parquet", "mix")]
    compare(cases, repeats, *pairs)


def count_classes(root: Path) -> None:
    dataset = fl.read_parquet(root / "parquet").select("label")
    random = np.random.default_rng(0)
    orders: dict[str, Any] = {"a uniform draw": random.permutation(dataset.column("label"))}
    shuffle: Any
    for shuffle in (False, "global", "window", "local"):
        for ranks in (1, 4):
            loader = fl.Loader(dataset, BATCH_SIZE, shuffle=shuffle, rank=0, world_size=ranks)
            orders[f"shuffle={shuffle}, {ranks} ranks"] = np.concatenate(
                [b["label"] for b in loader]
            )
    for name, labels in orders.items():
        batches = labels[: len(labels) // BATCH_SIZE * BATCH_SIZE].reshape(-1, BATCH_SIZE)
        print(f"Classes in a batch, {name}: {np.mean([len(set(b)) for b in batches]):.0f}")


def compare_remote(root: Path, s3: bucket.Bucket, repeats: int) -> None:
    with s3.proxy(0) as near, s3.proxy(DELAY_MS) as far, s3.proxy(0, 5) as failing:
        cases = {"local": reading("rate", "folder", root)}
        for kind in REMOTE_KINDS:
            cases[f"S3 {kind}"] = reading("rate", kind, "s3://data", "--endpoint", near.url)
            cases[f"S3 {kind}, delayed"] = reading("rate", kind, "s3://data", "--endpoint", far.url)
        pairs = [
            (f"S3 {k}, delayed", other) for k in REMOTE_KINDS for other in (f"S3 {k}", "local")
        ]
        compare(cases, repeats, *pairs)
        for kind in REMOTE_KINDS:
            clean, faulty = (
                reading("digest", kind, "s3://data", "--endpoint", proxy.url).run()
                for proxy in (near, failing)
            )
            verdict = "identical" if clean == faulty else "DIFFERENT"
            print(f"S3 {kind}, 5% of requests failing: {verdict}", flush=True)


def count_bytes(root: Path, s3: bucket.Bucket) -> None:
    """What passes the proxy from the middle of one epoch to that of the next. Files are blocks."""
    files = [f"s3://data/parquet/{file % FILES}.parquet" for file in range(67)]
    size = sum((root / file.removeprefix("s3://data/")).stat().st_size for file in files)
    os.environ.update(AWS_ACCESS_KEY_ID=bucket.KEY, AWS_SECRET_ACCESS_KEY=bucket.SECRET)
    with s3.proxy(0) as proxy:
        dataset = fl.read_parquet(files, storage=fl.Storage(endpoint=proxy.url))
        fetched = 0
        for rank in range(8):
            with fl.Loader(dataset, BATCH_SIZE, shuffle=True, rank=rank, world_size=8) as loader:
                marks = []
                for _ in range(2):
                    for step, _ in enumerate(loader):
                        if step == len(loader) // 2:
                            marks.append(proxy.bytes_passed())
                fetched += marks[1] - marks[0]
    print(
        f"Bytes fetched in an epoch by 8 ranks, over the data's: {fetched / size:.3f}", flush=True
    )


def stream(root: Path, s3: bucket.Bucket, gigabytes: float) -> None:
    for file in range(round(gigabytes * 1e9 / (root / "parquet/0.parquet").stat().st_size)):
        source = f"data/parquet/{file % FILES}.parquet"
        s3.client.copy_object(Bucket="data", Key=f"large/{file}.parquet", CopySource=source)
    with s3.proxy(DELAY_MS) as proxy:
        result = reading("stream", "large", "s3://data", "--endpoint", proxy.url).run()
        print(
            f"Streamed {proxy.bytes_passed() / 1e9:.1f} GB for {gigabytes} GB: {result}", flush=True
        )


def main() -> None:
    parts = ["local", "classes", "remote", "bytes", "stream"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders of JPEGs")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--gigabytes", type=float, default=8, help="to stream; needs that disk")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        os.environ["FEEDLINE_CACHE_DIR"] = str(root / "cache")
        write_forms(given.data, root)
        if "local" in given.only:
            compare_local(root, given.repeats)
        if "classes" in given.only:
            count_classes(root)
        if not bucket.MINIO:
            print("MinIO is missing, so nothing is read from S3.")
        if not bucket.MINIO or set(given.only).isdisjoint(parts[2:]):
            return
        with bucket.serve(root) as s3:
            files = [*root.glob("parquet/*"), *root.glob("urls/*")]
            files += root.glob("folder/*/*") if "remote" in given.only else []
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda file: s3.put(str(file.relative_to(root)), file), files))
            runs: dict[str, Callable[[], None]] = {
                "remote": partial(compare_remote, root, s3, given.repeats),
                "bytes": partial(count_bytes, root, s3),
                "stream": partial(stream, root, s3, given.gigabytes),
            }
            for name in (name for name in runs if name in given.only):
                runs[name]()


if __name__ == "__main__":
    main()
