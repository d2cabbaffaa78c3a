"""DETR's training recipe on COCO, beside a DataLoader with torchvision v2.

Both loaders give float32 images in one padded array, the pixel mask, and the boxes and labels of
the batch joined together. Instance masks come as a list with an array for each image, as DETR takes
them. The DataLoader is first tried with Pillow and with uint8 tensors, at several numbers of
workers, and the fastest of those is measured.
"""

import argparse
import itertools
import os
import statistics
from pathlib import Path

from common.harness import Case, interleave


def case(given: argparse.Namespace, loader: str, workers: int, masks: bool, seconds: float) -> Case:
    arguments = [given.images, given.annotations, "--loader", loader, "--workers", workers]
    arguments += ["--batch-size", given.batch_size, "--seconds", seconds, *["--masks"] * masks]
    return Case("detectors.measure", *arguments, headline="images_per_second")


def tune_peer(given: argparse.Namespace, masks: bool) -> tuple[str, int]:
    counts = given.workers or sorted({given.cores, given.cores * 3 // 2, given.cores * 2})
    rates = {
        (loader, workers): case(given, loader, workers, masks, given.seconds / 2)()
        for loader, workers in itertools.product(["pillow", "tensors"], counts)
    }
    for (loader, workers), rate in rates.items():
        print(f"  tried {loader} with {workers} workers: {rate:.0f} images/s")
    return max(rates, key=rates.__getitem__)


def compare(given: argparse.Namespace, masks: bool) -> None:
    print(f"DETR's recipe{' with instance masks' * masks}, in batches of {given.batch_size}")
    loader, workers = tune_peer(given, masks)
    cases = {
        "Feedline": case(given, "feedline", given.cores, masks, given.seconds),
        f"DataLoader, {loader}, {workers} workers": case(
            given, loader, workers, masks, given.seconds
        ),
    }
    results = interleave(cases, given.repeats)
    for name, rates in results.items():
        cpu = statistics.median(report["cpu_ms_per_image"] for report in cases[name].reports)
        print(f"  {name}: {rates.describe(0)} images/s, {cpu:.2f} ms of CPU for each")
    ours, theirs = results.values()
    print(f"  ratio: {ours.median / theirs.median:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="the folder that holds annotations/")
    parser.add_argument("--split", default="train2017")
    parser.add_argument("--batch-size", type=int, default=4, help="DETR was trained with 4 a GPU")
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--workers", type=int, nargs="+", help="the DataLoader's, to choose among")
    parser.add_argument("--seconds", type=float, default=5, help="of each measurement")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    given.images = given.coco / given.split
    given.annotations = given.coco / f"annotations/instances_{given.split}.json"
    for masks in False, True:
        compare(given, masks)


if __name__ == "__main__":
    main()
