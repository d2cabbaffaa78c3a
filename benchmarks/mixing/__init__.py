"""The measurements of mix.py."""
