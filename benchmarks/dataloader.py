"""feedline.torch.DataLoader beside torch's: an unchanged script's rate, and a model's accuracy."""

import argparse
import os
import tempfile
from pathlib import Path

from dropin import accuracy, rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    for module in rates, accuracy:
        part = parts.add_parser(module.__name__.split(".")[-1], description=module.__doc__)
        part.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
        module.add_arguments(part)
        part.set_defaults(measure=module.measure)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEEDLINE_CACHE_DIR"] = f"{scratch}/cache"
        arguments.measure(arguments, Path(scratch))


if __name__ == "__main__":
    main()
