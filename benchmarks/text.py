"""Text for language models, beside its peers."""

import argparse
import os
import tempfile
from pathlib import Path

from language import json_lines, packing, planning

PARTS = {"json": json_lines, "packing": packing, "planning": planning}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--repeats", type=int, default=3)
    for part in PARTS.values():
        part.add_arguments(parser)
    given = parser.parse_args()
    for name in given.only:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["FEEDLINE_CACHE_DIR"] = str(Path(scratch, "cache"))
            PARTS[name].run(given, Path(scratch))


if __name__ == "__main__":
    main()
