"""Writes the records of the installed release into tests/stored/VERSION.

When making a release, run `python -m compatibility.store` in tests/python. The interfaces are
recorded whole. Of the other cases, a release stores only those that no earlier release has.
"""

import contextlib
import json
import os
import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import feedline as fl
from compatibility import frameworks, interface, pickles, preprocessors, states
from compatibility.pipelines import PIPELINES, table
from compatibility.releases import not_yet_stored, stored_cases
from support.paths import CHECKOUT, STORED


def json_lines(entries):
    """Returns a JSON object with one line for each entry, which keeps the file short to read."""
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items()]
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def interface_records():
    yield "feedline.h", (CHECKOUT / "include/feedline.h").read_bytes()
    yield "commands.json", json_lines(interface.describe_commands())
    for module in *interface.MODULES, *frameworks.MODULES:
        yield f"{module}.json", json_lines(interface.describe_module(module))


def record_of_new_cases(record, cases, describe, encode=json_lines):
    """`describe` gives what is stored for a case, from its name and its value."""
    if new := not_yet_stored(cases, record):
        yield record, encode({name: describe(name, case) for name, case in new.items()})


def state_records():
    if cases := list(states.make_cases(stored_cases("loaders.jsonl"))):
        yield "loaders.jsonl", "".join(f"{json.dumps(case)}\n" for case in cases).encode()
    yield from record_of_new_cases(
        "dataloaders.json",
        frameworks.DATALOADER_ARGUMENTS,
        lambda name, _: frameworks.dataloader_state(name),
    )
    yield from record_of_new_cases(
        "checkpoints.json",
        frameworks.TRAINER_RUNS,
        lambda name, _: frameworks.trainer_checkpoint(name, folder=name),
    )


def preprocessor_records():
    results = {}
    for name, steps in not_yet_stored(preprocessors.CHAINS, "transformed.json").items():
        chain = fl.Chain(*steps).fit(table())
        chain.save(name)
        results[name] = preprocessors.transformed(chain)
        yield name, Path(name).read_bytes()
    if results:
        yield "transformed.json", json_lines(results)


def make_records():
    """Yields the name and the contents of each file. It writes into the current folder."""
    yield from interface_records()
    yield from state_records()
    yield from preprocessor_records()
    yield from record_of_new_cases("digests.json", PIPELINES, lambda _, one: one.digests())
    yield from record_of_new_cases(
        "objects.pickle",
        pickles.make_objects(),
        lambda _, one: (pickle.dumps(one), pickles.behaviour(one)),
        pickle.dumps,
    )


if __name__ == "__main__":
    folder = STORED / fl.__version__
    if folder.exists():
        sys.exit(f"{folder} exists; delete it first, but only if that version was never released")
    warnings.filterwarnings("ignore", "the shuffle window")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["FEEDLINE_CACHE_DIR"] = scratch
        records = dict(make_records())
    folder.mkdir()
    for name, contents in records.items():
        (folder / name).write_bytes(contents)
