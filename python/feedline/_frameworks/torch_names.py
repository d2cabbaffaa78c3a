"""Tells programs that were written for torch's DataLoader what a Loader needs instead.

Nothing here imports torch.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec

from feedline._errors import ArgumentTypeError

P = ParamSpec("P")

# The arguments of torch's DataLoader that a Loader lacks.
_INSTEAD = {
    "num_workers": (
        "leave it out, because built-in steps use every core. For Python of your own, pass workers"
    ),
    "prefetch_factor": "leave it out, or pass prefetch, which counts the batches of all threads",
    "sampler": (
        "pass shuffle=True, or choose rows with the dataset's take or resample. Ranks are detected "
        "without a DistributedSampler"
    ),
    "batch_sampler": "to batch rows of like size, pass bucket_by",
    "generator": "pass seed",
    "worker_init_fn": "leave it out, because workers seed the global generators for each row",
    "persistent_workers": "leave it out, because workers last as long as the loader",
    "multiprocessing_context": "leave it out, because workers are never forked from the trainer",
    "pin_memory_device": "pass device",
    "timeout": "leave it out. For remote data, pass it to Storage",
    "in_order": "leave it out, because batches always come in order",
}


def explain_arguments(init: Callable[P, None]) -> Callable[P, None]:
    """Decorates the Loader's `__init__`."""

    @functools.wraps(init)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> None:
        if lines := [f"  {name}: {_INSTEAD[name]}." for name in keywords if name in _INSTEAD]:
            first = "a Loader does not take these arguments of torch's DataLoader:"
            last = "feedline.torch.DataLoader takes them all."
            raise ArgumentTypeError("\n".join([first, *lines, last]))
        init(*arguments, **keywords)

    return checked
