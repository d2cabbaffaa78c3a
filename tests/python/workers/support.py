"""Compares batches bit for bit, watches processes, and stands in for Ray."""

import pickle
import threading

import numpy as np
import psutil

from feedline._executors import actors
from feedline._executors.workers import RemoteWorkers


class ActorHere(RemoteWorkers):
    """One actor that lives in this process, and so starts at once."""

    def _create(self, dataset):
        return actors.create(1, _DirectTransport(actors.Parcel.of(dataset)))


class _DirectTransport(actors.Transport):
    def __init__(self, parcel):
        self._server, self._lock = actors.BatchServer(), threading.Lock()
        self._server.open(pickle.loads(pickle.dumps(parcel)), 2)

    def exchange(self, number, request, is_wanted):
        with self._lock:
            return self._server.answer(request)

    def stop(self):
        pass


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
