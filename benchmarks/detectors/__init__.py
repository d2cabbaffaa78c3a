"""The loaders that detection.py compares."""
