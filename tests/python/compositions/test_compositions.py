"""Each seed builds a random pipeline, and checks two epochs of it against the model.

FEEDLINE_COMPOSITION_SEEDS chooses other seeds: one, as in "17", or a range, as in "1000:3000".
"""

import os
import random
import re

import pytest

import feedline as fl
from compositions.epochs import EpochCheck
from compositions.model import Row
from compositions.verbs import Composer

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")

# A loader rightly refuses an epoch too short for its ranks, and a batch too large for its memory.
FAIR_REFUSAL = re.compile("pad_last|drop_last|but a batch of")


def chosen_seeds():
    first, _, end = (os.environ.get("FEEDLINE_COMPOSITION_SEEDS") or "0:30").partition(":")
    return range(int(first), int(end or int(first) + 1))


def compose(rng, folder, scale):
    """Returns a model with few enough bad rows that a loader can always replace them."""
    composer = Composer(rng, folder, scale)
    while True:
        model = composer.compose(depth=rng.randint(1, 5))
        if sum(times for row, times in model.most.items() if row.is_bad) <= 0.3 * model.length:
            return model


@pytest.mark.parametrize("seed", chosen_seeds())
def test_a_random_pipeline_gives_the_rows_of_its_model(seed, tmp_path):
    rng = random.Random(seed)
    # Every tenth seed has enough rows to fill the engine's runs and a shuffle's window.
    model = compose(rng, tmp_path, scale=25 if seed % 10 == 9 else 1)
    print(model.recipe)
    columns = list(Row._fields)
    if rng.random() < 0.35:  # A loader can keep a table in memory only if it holds numbers alone.
        columns.remove("text")
        model = model.changed(model.dataset, "drop()", lambda row: row._replace(text=""))
    checked = 0
    for _ in range(20):
        try:
            EpochCheck(rng, model, columns).check()
        except fl.FeedlineError as error:
            if not FAIR_REFUSAL.search(str(error)):
                raise
        else:
            checked += 1
        if checked == 2:
            break
    assert checked == 2, "the loader refused nearly every choice of options"
