"""A seed gives the same augmented batches, bit for bit, as it did in every release."""

import pytest

import feedline as fl
from compatibility.pipelines import PIPELINES, STEPS
from compatibility.releases import load_record, releases_with

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")

DIGESTS = [
    pytest.param(name, digests, id=f"{release}: {name}")
    for release in releases_with("digests.json")
    for name, digests in load_record(release, "digests.json").items()
]


@pytest.mark.parametrize(("name", "digests"), DIGESTS)
def test_batches_keep_their_bits(name, digests):
    for threads in 1, 3:
        found = PIPELINES[name].digests(threads=threads)
        assert found == digests, f"the batches of {name!r} changed, with threads={threads}"


def test_the_digests_all_differ_and_cover_every_random_step():
    assert len({tuple(case.values[1]) for case in DIGESTS}) == len(DIGESTS) >= 120
    assert {name for name in fl.__all__ if name.startswith("Rand")} <= {*STEPS, *PIPELINES}
