"""The verbs, and the parts of verbs, that do not stand in the class Dataset."""
