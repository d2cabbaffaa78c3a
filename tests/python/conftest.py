import os
from pathlib import Path

import pytest

from pictures import make_folder


@pytest.fixture(scope="session")
def real_data():
    """Files that nobody here wrote; see docs/development.md."""
    if not os.environ.get("FEEDLINE_TEST_DATA"):
        pytest.skip("FEEDLINE_TEST_DATA is not set")
    return Path(os.environ["FEEDLINE_TEST_DATA"])


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """30 JPEGs in three classes. Tests must not change it."""
    return make_folder(tmp_path_factory.mktemp("images"), 30)
