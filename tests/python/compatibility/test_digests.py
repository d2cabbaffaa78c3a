"""A seed gives the same augmented batches, bit for bit, as it did in every release.

To store the digests of the installed release, run `python -m compatibility.test_digests` in
tests/python.
"""

import json
from pathlib import Path

import pytest

import feedline as fl
from compatibility.pipelines import PIPELINES, STEPS

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")

STORED = Path(__file__).parents[2] / "stored"
DIGESTS = [
    pytest.param(name, digests, id=f"{path.parent.name}: {name}")
    for path in sorted(STORED.glob("*/digests.json"))
    for name, digests in json.loads(path.read_text()).items()
]


@pytest.mark.parametrize(("name", "digests"), DIGESTS)
def test_batches_keep_their_bits(name, digests):
    for threads in 1, 3:
        found = PIPELINES[name].digests(threads=threads)
        assert found == digests, f"the batches of {name!r} changed, with threads={threads}"


def test_the_digests_cover_the_random_steps_and_all_differ():
    names, digests = zip(*(case.values for case in DIGESTS if "0.1.0" in case.id), strict=True)
    assert len(names) >= 60
    assert len({tuple(epochs) for epochs in digests}) == len(names)
    assert {name for name in fl.__all__ if name.startswith("Rand")} <= set(STEPS)


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(one.digests())}" for name, one in PIPELINES.items()]
    (STORED / fl.__version__ / "digests.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
