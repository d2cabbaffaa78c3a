"""What any release pickled still loads, and behaves as it did then."""

import pickle

from compatibility.pickles import behaviour
from compatibility.releases import for_each_release
from support.paths import STORED


@for_each_release
def test_old_pickles_load_and_behave_as_before(release):
    records = pickle.loads((STORED / release / "objects.pickle").read_bytes())
    assert len(records) >= 12
    for name, (pickled, expected) in records.items():
        assert behaviour(pickle.loads(pickled)) == expected, name
