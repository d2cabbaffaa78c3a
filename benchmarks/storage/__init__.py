"""Slow and remote storage, and the measurement of reading a format from it."""
