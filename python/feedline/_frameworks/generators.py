"""The global random generators, from which users' transforms and collators draw."""

import contextlib
import random
import sys
from collections.abc import Iterator

import numpy as np


@contextlib.contextmanager
def seeded(python_seed: int, numpy_seed: int, torch_seed: int) -> Iterator[None]:
    """Seeds the generators for a block, and then restores them. It does not import torch."""
    with contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state(legacy=False))
        random.seed(python_seed)
        np.random.seed(numpy_seed)
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(torch_seed)
        yield
