import gc
import os
from unittest import mock

import pytest
from accelerate.state import AcceleratorState, GradientState


@pytest.fixture(autouse=True, scope="package")
def _quick_collections():
    """Each training run collects garbage, which is slow beside the frameworks' objects."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def _fresh_accelerate(one_torch_thread):
    """accelerate keeps its settings in global objects, and a Trainer sets variables for it."""
    with mock.patch.dict(os.environ):
        yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
