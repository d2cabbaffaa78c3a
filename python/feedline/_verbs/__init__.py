"""The parts of a dataset's verbs that are too long to stand in the class."""
