"""Random compositions of sources and verbs, checked against a model in plain Python.

`model` says which rows a dataset may give. `sources` and `verbs` build a dataset and its model side
by side. `epochs` runs loaders over the dataset and compares their batches with the model.
"""

import pytest

pytest.register_assert_rewrite("compositions.epochs", "compositions.model", "compositions.verbs")
