"""Compares batches bit for bit, and watches processes."""

import numpy as np
import psutil


def exact(value):
    """A form of a batch, or of a part of one, in which == compares types and bits too."""
    if isinstance(value, dict):
        return [(name, exact(column)) for name, column in value.items()]
    if isinstance(value, list | tuple):
        return [exact(item) for item in value]
    if isinstance(value, np.ma.MaskedArray):
        return value.dtype, value.tolist()
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return value


def is_running(process_id):
    try:
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
