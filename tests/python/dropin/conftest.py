import pytest

from dropin.comparing import write_pictures


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Tests must not change these files."""
    return write_pictures(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(autouse=True)
def _one_thread(one_torch_thread):
    pass
