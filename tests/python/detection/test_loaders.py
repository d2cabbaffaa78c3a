"""Annotations stay on their objects, however a loader is set up."""

import pickle

import pytest

import feedline as fl
from support.painted_scenes import augmented, checked, write_scenes
from workers.support import exact


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """One source has been through more random steps than the other."""
    coco, yolo = write_scenes(tmp_path_factory.mktemp("scenes"))
    decoded = coco.transform("image", fl.DecodeImage())
    return augmented(fl.mix([decoded, augmented(yolo)], [1, 2], rows=24))


def shuffled(dataset, size=4, **options):
    return fl.Loader(dataset, size, shuffle=True, **options)


def rows_of(batches):
    rows = (row for batch in batches for row in zip(*batch.values(), strict=True))
    return sorted(map(exact, rows), key=lambda row: row[0][-1])


def test_ranks_share_the_same_rows(mixed):
    parts = [checked(shuffled(mixed, 2, rank=rank, world_size=3)) for rank in range(3)]
    assert rows_of(batch for part in parts for batch in part) == rows_of(shuffled(mixed))


def test_a_pickled_copy_resumes_with_little_memory(mixed):
    loader = shuffled(mixed)
    batches = iter(loader)
    next(batches)
    resumed = shuffled(pickle.loads(pickle.dumps(mixed)), memory_limit="2MiB")
    resumed.load_state_dict(loader.state_dict())
    assert exact(checked(resumed)) == exact(list(batches))


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_workers_replace_bad_rows_as_threads_do(tmp_path):
    dataset = augmented(fl.concat(write_scenes(tmp_path, malformed=(1, 6))))
    dataset = dataset.map(lambda row: {"area": row["masks"].sum()})
    options = {"on_error": "replace", "max_errors": 20}
    with shuffled(dataset, workers=1, **options) as loader:
        assert exact(checked(loader)) == exact(list(shuffled(dataset, **options)))
        assert len(loader.stats().as_dict()["bad_rows"]) >= 4
