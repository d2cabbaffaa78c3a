"""Work grows no faster than the number of columns.

A search through all the columns for each of them shows as comparisons of names, so these tests
count those and need no clock.
"""

import ctypes
import multiprocessing
import os
import subprocess
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

import feedline as fl
from wide.jobs import JOBS, Table

NARROW, WIDE = 100, 600


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    """Another process, with comparisons.c in place of the C library's functions."""
    source = Path(__file__).with_name("comparisons.c")
    library = tmp_path_factory.mktemp("libraries") / "comparisons.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LD_PRELOAD", str(library), prepend=os.pathsep)
            process.submit(int).result()
        yield process


def search_for_each(table):
    return lambda: [table.names.index(name[:1] + name[1:]) for name in table.names]


def growth_of(job, folder):
    """How many times more comparisons a column costs in the wide table than in the narrow one."""
    warnings.simplefilter("ignore", fl.FeedlineWarning)
    count = ctypes.CDLL(None).count_comparisons
    count.restype = ctypes.c_long
    costs = []
    # The first run imports modules, which compares many strings.
    for width in 2, NARROW, WIDE:
        os.environ["FEEDLINE_CACHE_DIR"] = str(folder / f"cache-{width}")
        work = job(Table(folder, width))
        reports = folder / f"comparisons-{width}"
        reports.touch()
        before = count()
        with mock.patch.dict(os.environ, COMPARISONS_FILE=str(reports)):
            work()
        costs.append(count() - before + sum(map(int, reports.read_text().split())))
    return (costs[2] / WIDE) / (costs[1] / NARROW)


def test_a_search_for_each_column_would_be_noticed(process, tmp_path):
    assert process.submit(growth_of, search_for_each, tmp_path).result() > 5


@pytest.mark.parametrize("name", JOBS)
def test_a_column_costs_no_more_in_a_wider_table(name, process, tmp_path):
    assert process.submit(growth_of, JOBS[name], tmp_path).result() < 1.5


@pytest.mark.parametrize("name", ["arrays", "joins_of_times"])
def test_no_column_needs_a_verb_of_its_own(name, tmp_path):
    """A pipeline may be only 2,000 verbs deep."""
    JOBS[name](Table(tmp_path, 2100))()
