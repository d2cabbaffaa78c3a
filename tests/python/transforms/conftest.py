import pytest


@pytest.fixture(autouse=True)
def seeded_torch(one_torch_thread):
    import random

    import numpy as np
    import torch

    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
