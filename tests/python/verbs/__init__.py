"""The verbs that make one dataset from others."""
