"""The parts of uneven.py."""
