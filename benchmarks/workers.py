"""The user's own Python in worker processes, and whole pipelines on Ray actors."""

import argparse
import statistics
import tempfile
from pathlib import Path

from common.harness import Case, interleave
from images.image_data import write_copies

PARTS = ["imagenet", "small", "step", "actors", "blocks", "chunks"]


def cases_of(part: str, folder: str, given: argparse.Namespace) -> dict[str, Case]:
    """The first case is the one that the others are compared with."""
    seconds = given.seconds
    if part == "chunks":
        headline = "second run, wait (% of the epoch)"
        return {"ranks": Case("functions.chunks", given.videos, given.chunks, headline=headline)}
    if part == "step":
        return {"step": Case("functions.step", headline="alone (ms)")}
    if part == "actors":
        return {
            name: Case("functions.actors", name, folder, seconds, headline="rows/s")
            for name in ("local", "actors", "ray_data")
        }
    if part == "blocks":
        return {"actors": Case("functions.blocks", headline="reads")}
    source = folder if part == "imagenet" else ""
    return {
        name: Case("functions.pillow", name, source, seconds, headline="rows/s")
        for name in ("torch", "feedline")
    }


def report(part: str, cases: dict[str, Case]) -> None:
    for figure in next(iter(cases.values())).reports[0]:
        medians = [statistics.median(r[figure] for r in case.reports) for case in cases.values()]
        for name, median in zip(cases, medians, strict=True):
            ratio = f" ({median / medians[0]:.2f}x)" if len(cases) > 1 else ""
            print(f"{part}, {figure}, {name}: {median:.4g}{ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="class folders of JPEGs")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--videos", type=int, default=8, help="for the part chunks")
    parser.add_argument("--chunks", type=int, default=20, help="in each of those videos")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_copies(given.source, Path(folder), 4096)
        for part in given.parts:
            cases = cases_of(part, folder, given)
            interleave(cases, 1 if part in ("blocks", "chunks") else given.repeats)
            report(part, cases)


if __name__ == "__main__":
    main()
