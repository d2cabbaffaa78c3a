"""What any release pickled still loads, and behaves as it did then."""

import pickle

from compatibility.pickles import behaviour
from compatibility.releases import for_each_release_with, load_record, stored_cases


@for_each_release_with("objects.pickle")
def test_old_pickles_load_and_behave_as_before(release):
    assert len(stored_cases("objects.pickle")) >= 60
    for name, (pickled, expected) in load_record(release, "objects.pickle").items():
        assert behaviour(pickle.loads(pickled)) == expected, name
