"""A function on the loader's threads is reported if it holds the GIL, and only then."""

import hashlib
import time

import numpy as np
import pytest

import feedline as fl

ROWS = fl.from_arrays({"n": np.arange(200)})


def spin(row):
    end = time.thread_time() + 0.004
    while time.thread_time() < end:
        pass
    return row


def test_a_function_that_holds_the_gil_is_reported_and_workers_mend_that():
    loader = fl.Loader(ROWS.map(spin), 20)
    with pytest.warns(fl.FeedlineWarning, match=r"map\(spin\) .* GIL .*workers="):
        list(loader)
    assert "workers=" in loader.stats().as_dict()["advice"]
    assert loader.stats().as_dict()["gil_share"] > 0.5

    loader = fl.Loader(ROWS.map(spin), 20, workers=2)
    list(loader)
    assert loader.stats().as_dict()["gil_share"] == 0
    assert "GIL" not in str(loader.stats())


def test_the_trainer_is_not_blamed_for_a_step_that_the_function_slows():
    loader = fl.Loader(ROWS.map(spin), 20)
    with pytest.warns(fl.FeedlineWarning, match="GIL"):  # noqa: PT031
        for _ in loader:
            for _ in range(20):
                time.sleep(0.001)  # Each of these gives the GIL up, as a call to torch does.
    assert loader.stats().as_dict()["bottleneck"] == "python"
    assert "GIL" in str(loader.stats())


def test_a_function_is_reported_even_if_the_trainer_never_waits_for_it():
    loader = fl.Loader(ROWS.map(spin), 1)
    with pytest.warns(fl.FeedlineWarning, match="GIL"):  # noqa: PT031
        for _ in loader:
            for _ in range(4):
                time.sleep(0.001)
    assert loader.stats().as_dict()["bottleneck"] == "python"


def test_a_function_that_releases_the_gil_is_left_alone():
    def digest(row):
        return {"digest": hashlib.pbkdf2_hmac("sha256", b"word", b"salt", 10_000)}

    loader = fl.Loader(ROWS.map(digest), 20)
    list(loader)
    assert loader.stats().as_dict()["gil_share"] < 0.25
