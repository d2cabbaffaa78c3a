"""Where the records of each release are kept. See store.py for how they are written."""

import json
import pickle

import pytest

from support.paths import STORED

RELEASES = sorted(path.name for path in STORED.iterdir())

for_each_release = pytest.mark.parametrize("release", RELEASES)


def load_record(release, name):
    path = STORED / release / name
    if path.suffix == ".pickle":
        return pickle.loads(path.read_bytes())
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_text().splitlines()]
    return json.loads(path.read_text())


def releases_with(name):
    """A release has no record of a feature that came after it, or to which it added no case."""
    return [release for release in RELEASES if (STORED / release / name).exists()]


def for_each_release_with(name):
    return pytest.mark.parametrize("release", releases_with(name))


def stored_cases(name):
    """Returns what all the releases have in this record. For a mapping, that is its keys."""
    return [case for release in releases_with(name) for case in load_record(release, name)]


def not_yet_stored(cases, name):
    stored = stored_cases(name)
    return {key: case for key, case in cases.items() if key not in stored}
