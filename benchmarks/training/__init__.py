"""One run of train.py, and the figures that are made from its records."""
