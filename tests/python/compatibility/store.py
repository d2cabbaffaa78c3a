"""Writes the records of the installed release into tests/stored/VERSION.

When making a release, run `python -m compatibility.store` in tests/python, and then
`python -m compatibility.test_stored`, which adds the states and preprocessors. A record that exists
is never written again, because later releases are tested against it.
"""

import contextlib
import json
import pickle
import tempfile

import feedline as fl
from compatibility import interface, pickles
from compatibility.pipelines import PIPELINES
from support.paths import CHECKOUT, STORED


def json_lines(entries):
    """Returns a JSON object with one line for each entry, which keeps the file short to read."""
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items()]
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def make_records():
    objects = pickles.make_objects()
    digests = {name: pipeline.digests() for name, pipeline in PIPELINES.items()}
    return {
        "digests.json": json_lines(digests),
        "commands.json": json_lines(interface.describe_commands()),
        "feedline.h": (CHECKOUT / "include/feedline.h").read_bytes(),
        "objects.pickle": pickle.dumps(
            {name: (pickle.dumps(one), pickles.behaviour(one)) for name, one in objects.items()}
        ),
    } | {f"{name}.json": json_lines(interface.describe_module(name)) for name in interface.MODULES}


if __name__ == "__main__":
    folder = STORED / fl.__version__
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, contents in make_records().items():
            if not (folder / name).exists():
                (folder / name).write_bytes(contents)
