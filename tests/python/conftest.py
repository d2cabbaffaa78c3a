import gc
import os
import signal
from pathlib import Path

import pytest

from support.pictures import make_folder

# By default torch's threads spin while they wait, on the cores that the other tests need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_collection_finish():
    """Keeps the garbage collector from walking over the imported frameworks again and again."""
    gc.freeze()


def pytest_make_parametrize_id(val, argname):
    """Parallel runs need the same test names in each process, but gzip's bytes hold the time."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Each test has a cache folder of its own, and none finds the user's AWS settings."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(folder))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return folder


@pytest.fixture
def ctrl_c():
    """A shell starts its background jobs with SIGINT ignored, and their children inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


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


@pytest.fixture
def one_torch_thread():
    """On small tensors and a busy machine, torch's threads spend their time waiting for others."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
