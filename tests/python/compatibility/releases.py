"""Where the records of each release are kept. See store.py for how they are written."""

import json

import pytest

from support.paths import STORED

RELEASES = sorted(path.name for path in STORED.iterdir())

for_each_release = pytest.mark.parametrize("release", RELEASES)


def load_record(release, name):
    return json.loads((STORED / release / name).read_text())
