"""Datasets that release 0.1.0 pickled name these classes by this module."""

from feedline._functions import Map, SequenceReader

__all__ = ["Map", "SequenceReader"]
