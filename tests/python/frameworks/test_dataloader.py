"""Feedline's datasets and loaders inside torch's DataLoader."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset

import feedline as fl
from feedline import _ranks
from support.pictures import training

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


class Batches(IterableDataset):
    """Each worker iterates the loader, which it makes first if it is given a function."""

    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return iter(self.loader() if callable(self.loader) else self.loader)


def rows_through_workers(loader, **options):
    batches = DataLoader(Batches(loader), batch_size=None, num_workers=2, **options)
    return [n for batch in batches for n in batch["n"].tolist()]


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]
)
def test_random_steps_are_fresh_and_follow_torchs_seed(folder, options):
    same_photo = Subset(training(folder), [0] * 8)

    def crops(seed):
        torch.manual_seed(seed)
        loader = DataLoader(same_photo, 2, **options)
        return [x.numpy().tobytes() for _ in range(2) for batch in loader for x in batch["image"]]

    first = crops(0)
    assert len(set(first + crops(1))) == 32
    assert crops(0) == first


@pytest.mark.parametrize("batch_size", [None, 2])
def test_random_steps_are_fresh_where_torch_reads_single_rows(folder, batch_size):
    same_photo = training(folder).take([0, 0])
    loader = DataLoader(ConcatDataset([same_photo, same_photo]), batch_size)
    crops = [batch["image"].numpy().tobytes() for _ in range(2) for batch in loader]
    assert len(set(crops)) == len(crops)


class Wrapper:
    def __init__(self, read):
        self.read = read

    def __len__(self):
        return 1

    def __getitem__(self, row):
        return self.read(row)["image"].tobytes()


def test_a_wrapper_that_would_repeat_its_crops_is_told_what_to_call(folder):
    def distinct(read):
        return len({image for _ in range(3) for (image,) in DataLoader(Wrapper(read))})

    photos = training(folder)
    with pytest.warns(fl.FeedlineWarning, match=r"the same Random.*__getitems__\(\[row\]\)\[0\]"):
        assert distinct(photos.__getitem__) == 1
    assert distinct(lambda row: photos.__getitems__([row])[0]) == 3
    centres = fl.read_images(folder).transform("image", fl.CenterCrop(8))
    assert distinct(centres.__getitem__) == 1


def test_ranks_with_equal_seeds_draw_different_numbers():
    rows = fl.from_arrays({"n": np.arange(4)}).map(lambda row, rng: {"drawn": rng.random()})
    before, drawn = rows[1], set()
    for share in [0, 1], [2, 3]:
        torch.manual_seed(0)
        drawn |= {row["drawn"] for row in rows.__getitems__(share)}
    assert len(drawn) == 4
    assert rows[1] == before


def test_rows_are_those_that_indexing_gives():
    table = pa.table({"n": [1, None, 3], "text": ["a", None, "c"], "list": [[1], [], [2, 3]]})
    rows = fl.from_arrow(table)
    for dataset in rows, fl.mix([rows, rows.take([2, 0])], [1, 1], stop="longest"):
        numbers = [2, -1, np.int32(0), torch.tensor(1), True]
        assert repr(dataset.__getitems__(numbers)) == repr([dataset[n] for n in numbers])
    assert rows.__getitems__([]) == []
    with pytest.raises(IndexError, match="no row 3 in a dataset of 3"):
        rows.__getitems__([0, 3])


def test_a_bad_row_keeps_its_number(folder):
    files = [*fl.read_images(folder).limit(5).column("image"), b"no image"]
    dataset = fl.from_arrays({"image": files}).transform("image", fl.CenterCrop(4))
    with pytest.raises(fl.DataError, match="row 5") as raised:
        dataset.__getitems__([1, 5])
    assert raised.value.row == 5


@pytest.mark.parametrize("made_in_worker", [False, True])
def test_workers_share_their_ranks_rows(monkeypatch, made_in_worker):
    def make():
        return fl.Loader(fl.from_arrays({"n": np.arange(50)}), 4, shuffle=True)

    def read():
        return rows_through_workers(make if made_in_worker else make())

    assert sorted(read()) == list(range(50))
    monkeypatch.setenv("WORLD_SIZE", "2")
    shares = []
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        shares += read()
    assert sorted(shares) == list(range(50))


def test_persistent_workers_go_on_to_the_next_epoch():
    loader = fl.Loader(fl.from_arrays({"n": np.arange(50)}), 4, shuffle=True)
    batches = DataLoader(Batches(loader), None, num_workers=2, persistent_workers=True)
    first, second = (torch.cat([batch["n"] for batch in batches]).tolist() for _ in range(2))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(50))


@pytest.mark.parametrize("options", [{"shard": False}, {"rank": 0, "world_size": 1}])
def test_a_loader_that_is_told_its_rows_keeps_them(options):
    loader = fl.Loader(fl.from_arrays({"n": np.arange(10)}), 4, **options)
    assert sorted(rows_through_workers(loader)) == sorted([*range(10)] * 2)


def test_a_spawned_worker_knows_its_parents_rank(monkeypatch):
    rows = fl.from_arrays({"n": np.arange(12)})
    monkeypatch.setattr(_ranks, "_ask_torch", lambda: _ranks.Ranks(1, 2, 1, "torch.distributed"))
    spawned = DataLoader(
        Batches(fl.Loader(rows, 3)), None, num_workers=1, multiprocessing_context="spawn"
    )
    assert [batch["n"].tolist() for batch in spawned] == [[3, 4, 5], [9, 10, 11]]
