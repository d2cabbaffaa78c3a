"""Notices a torch DataLoader that reads a dataset one row at a time.

A DataLoader calls `__getitems__` only on the outermost dataset, and only if it makes batches.
Otherwise it reaches `dataset[row]`, whose random steps would be the same in every epoch. torch
marks such a call in no way, so the call stack has to tell.
"""

import sys
from types import FrameType
from typing import Literal

_DATALOADERS = "torch.utils.data", "feedline.torch"
_FETCHER = "torch.utils.data._utils.fetch"


def find_reader(caller: FrameType | None) -> Literal["torch", "wrapper"] | None:
    """Says through whose code a DataLoader has reached `caller`, or None if no DataLoader has."""
    if _FETCHER not in sys.modules:
        return None
    is_wrapped = False
    while caller is not None:
        module = str(caller.f_globals.get("__name__"))
        if module == _FETCHER:
            return "wrapper" if is_wrapped else "torch"
        is_wrapped |= not module.startswith(_DATALOADERS)
        caller = caller.f_back
    return None
