"""The command, the examples, the manual's code and the training benchmark."""
