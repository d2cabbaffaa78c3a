import pytest

from dropin.comparing import write_pictures


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Tests must not change these files."""
    return write_pictures(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(autouse=True)
def _small_work(one_torch_thread, monkeypatch):
    """The engine takes small batches of tensors too, so that the tests can use few rows."""
    monkeypatch.setattr("feedline.torch._plan._FEWEST_TENSOR_ROWS", 4)
    monkeypatch.setattr("feedline.torch._plan._FEWEST_TENSOR_BYTES", 0)
