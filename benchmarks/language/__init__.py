"""The parts of text.py. Each has `add_arguments` and `run`."""
