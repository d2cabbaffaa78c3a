"""What TLS connections cost, and what dead hosts cost a list of URLs, on loopback."""

import argparse
import os
import resource
import tempfile
from pathlib import Path

from common.harness import Case, Samples, interleave
from sites.measure import ROWS
from sites.servers import CONNECTIONS, Sites, serve


def case(*arguments: object, headline: str) -> Case:
    return Case("sites.measure", *arguments, headline=headline)


def measure_connections(sites: Sites, repeats: int) -> None:
    opening = case("connections", sites.secure, headline="seconds")
    seconds = interleave({"connections": opening}, repeats)["connections"]
    memory = Samples([report["mib"] for report in opening.reports])
    authorities = sites.bundle.read_text().count("BEGIN CERTIFICATE")
    print(f"{CONNECTIONS} TLS connections, trusting {authorities} authorities")
    print(f"  {seconds.describe(2)} s of CPU time, {memory.describe(0)} MiB")


def measure_photographs(sites: Sites, folder: Path, repeats: int) -> None:
    places = {"local folder": folder, "HTTP": sites.plain, "HTTPS": sites.secure}
    cases = {name: case("photographs", at, headline="microseconds") for name, at in places.items()}
    results = interleave(cases, repeats)
    print("CPU time for each photograph")
    for name, samples in results.items():
        ratio = samples.median / results["local folder"].median
        print(f"  {name}: {samples.describe(0)} µs, {ratio:.2f} times the folder's")


def measure_links(sites: Sites, repeats: int) -> None:
    cases = {
        "clean": case("links", sites.plain, headline="rate"),
        "20% dead": case("links", sites.plain, *sites.dead, headline="rate"),
    }
    results = interleave(cases, repeats)
    print("A list of URLs on two ranks, after its first 10 s")
    for name, samples in results.items():
        valid = Samples([100 * report["valid"] for report in cases[name].reports])
        share = samples.median / results["clean"].median
        print(f"  {name}: {samples.describe(0)} images/s, {share:.0%}; {valid.describe(1)}% valid")


def main() -> None:
    parts = ["connections", "photographs", "links"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder with JPEGs somewhere under it")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    files = sorted(f for f in options.images.rglob("*") if f.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        parser.error(f"there are no JPEGs under {options.images}")
    photographs = [file.read_bytes() for file in files[:ROWS]]
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with tempfile.TemporaryDirectory() as scratch, serve(photographs, Path(scratch)) as sites:
        os.environ["CURL_CA_BUNDLE"] = str(sites.bundle)
        os.environ["FEEDLINE_CACHE_DIR"] = f"{scratch}/cache"
        if "connections" in options.only:
            measure_connections(sites, options.repeats)
        if "photographs" in options.only:
            folder = Path(scratch, "images")
            folder.mkdir()
            for n in range(ROWS):
                (folder / f"{n}.jpg").write_bytes(photographs[n % len(photographs)])
            measure_photographs(sites, folder, options.repeats)
        if "links" in options.only:
            measure_links(sites, options.repeats)


if __name__ == "__main__":
    main()
