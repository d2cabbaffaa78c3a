"""filter, and the compact form in which it and take keep their rows."""

import os
import pickle
import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl


def numbers(count):
    return fl.from_arrays({"n": np.arange(count)})


class Below:
    """Notes the rows that it is asked about."""

    def __init__(self, limit, fails_at=None):
        self.limit, self.fails_at, self.seen = limit, fails_at, []

    def __call__(self, row):
        if row["n"] == self.fails_at:
            raise KeyError("stop here")
        self.seen.append(int(row["n"]))
        return row["n"] < self.limit


def test_each_row_is_judged_once_and_only_by_its_named_columns(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "images")
    images, seen = fl.read_images(tmp_path / "images"), []
    shutil.rmtree(tmp_path / "images")
    chosen = images.filter(lambda row: seen.append(list(row)) or row["label"], columns=["label"])
    assert seen == [["label"]] * len(images)
    assert (chosen.schema, chosen.classes) == (images.schema, images.classes)
    taken = images.take(images.column("label") != 0)
    again = pickle.loads(pickle.dumps(chosen))  # The lambda is not part of it.
    assert again.column("path").tolist() == taken.column("path").tolist()
    assert fl.Loader(again, 4).state_dict() == fl.Loader(taken, 4).state_dict()
    assert len(seen) == len(images)


@pytest.mark.filterwarnings("ignore:.*kept none of the 1 rows")
@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 513, 5000])
@pytest.mark.parametrize("key", [None, "v1"])
def test_the_choice_is_numpys(count, key):
    expected = [n for n in range(count) if n % 3 == 1]
    for batched in (False, True) * 2:
        chosen = numbers(count).filter(lambda row: row["n"] % 3 == 1, batched=batched, key=key)
        assert chosen.column("n").tolist() == expected


def test_workers_judge_the_rows():
    parent = os.getpid()
    chosen = numbers(100).filter(lambda row: os.getpid() != parent and row["n"] > 95, workers=2)
    assert chosen.column("n").tolist() == [96, 97, 98, 99]


def test_a_mix_is_filtered_as_take_would():
    mixed = fl.mix([numbers(20), numbers(5)], [2, 1], stop="repeat")
    chosen = mixed.filter(lambda row: row["source"] == 1 or row["n"] < 3)
    taken = mixed.take((mixed.column("source") == 1) | (mixed.column("n") < 3))
    assert chosen.column("n").tolist() == taken.column("n").tolist()


def test_filtered_parquet_still_shuffles_by_block(tmp_path):
    pq.write_table(pa.table({"n": range(4000)}), tmp_path / "0.parquet", row_group_size=100)
    rows = fl.read_parquet(tmp_path).filter(lambda batch: batch["n"] % 7 > 2, batched=True)
    seen = np.concatenate([batch["n"] for batch in fl.Loader(rows, 100, shuffle="window")])
    assert sorted(seen) == [n for n in range(4000) if n % 7 > 2] != seen.tolist()


def test_errors_name_the_row(folder):
    images = fl.read_images(folder)
    with pytest.raises(ZeroDivisionError) as caught:
        images.filter(lambda row: 1 / (1 - int(row["label"])), columns=["label"])
    row = images.column("label").tolist().index(1)
    assert f"{images[row]['path']} (row {row}): filter(<lambda>)" in caught.value.__notes__[0]
    with pytest.raises(TypeError, match="True or False, not dict"):
        numbers(3).filter(lambda row: row)
    with pytest.raises(TypeError, match="a boolean for each of the 3 rows, not int64"):
        numbers(3).filter(lambda batch: np.flatnonzero(batch["n"] >= 0), batched=True)
    with pytest.raises(KeyError, match="label"):
        numbers(3).filter(bool, columns=["label"])


def test_a_function_that_forgets_to_return_is_noticed():
    def forgetful(row):
        _ = row["n"] > 0

    with pytest.warns(fl.FeedlineWarning, match="kept none of the 3 rows; .* returns None"):
        assert len(numbers(3).filter(forgetful)) == 0
    assert len(numbers(3).filter(lambda row: re.search("[12]", str(row["n"])))) == 2


# ---- With a key


def test_a_later_run_judges_only_two_rows():
    first, second = Below(600), Below(600)
    assert len(numbers(1000).filter(first, key="v1")) == 600
    assert numbers(1000).filter(second, key="v1").column("n").tolist() == list(range(600))
    assert (sorted(first.seen), sorted(second.seen)) == (list(range(1000)), [599, 600])


def test_a_changed_function_is_noticed_and_a_new_key_mends_it():
    numbers(1000).filter(Below(600), key="v1")
    with pytest.warns(fl.FeedlineWarning, match='"v1".*new key'):
        assert len(numbers(1000).filter(Below(601), key="v1")) == 600
    assert len(numbers(1000).filter(Below(601), key="v2")) == 601


def test_a_random_function_gives_every_run_the_first_choice():
    random.seed(0)
    choices = [numbers(200).filter(lambda row: random.random() < 0.5, key="k") for _ in range(5)]
    assert len({tuple(choice.column("n")) for choice in choices}) == 1


def test_changed_data_is_judged_again(tmp_path):
    def chosen():
        return len(fl.read_files(tmp_path).filter(lambda row: row["bytes"] == b"y", key="v1"))

    for number in range(5):
        (tmp_path / f"{number}").write_bytes(b"y")
    assert chosen() == 5
    (tmp_path / "3").write_bytes(b"n")
    os.utime(tmp_path / "3", (1, 1))
    assert chosen() == 4
    for values in [0, 0, 0, 0], [0, 0, 0, 9]:
        for rows in fl.from_arrays({"n": np.array(values)}), fl.from_sequence(values, columns="n"):
            assert len(rows.filter(Below(5), key="v1")) == values.count(0)


def test_a_pass_that_was_stopped_goes_on():
    with pytest.raises(KeyError):
        numbers(1000).filter(Below(600, fails_at=900), key="v1")
    second = Below(600)
    assert len(numbers(1000).filter(second, key="v1")) == 600
    assert len(second.seen) < 120


def test_callers_at_once_share_the_pass():
    functions = [Below(5000) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        lengths = pool.map(lambda each: len(numbers(6000).filter(each, key="v1")), functions)
        assert list(lengths) == [5000] * 3
    assert sum(len(each.seen) for each in functions) <= 6000 + 2 * 2


def test_a_damaged_choice_is_made_again(cache):
    numbers(100_000).filter(lambda batch: batch["n"] % 3 == 0, batched=True, key="v1")
    (data,) = cache.glob("rows/*/data")
    assert data.stat().st_size < 100_000 / 7
    data.write_bytes(b"\xff" * 50 + data.read_bytes()[50:])
    chosen = numbers(100_000).filter(lambda batch: batch["n"] % 3 == 0, batched=True, key="v1")
    assert chosen.column("n").tolist() == list(range(0, 100_000, 3))


def test_a_folder_that_cannot_be_written_costs_only_time(monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", os.devnull)
    with pytest.warns(fl.FeedlineWarning, match="will run again"):
        assert len(numbers(100).filter(Below(60), key="v1")) == 60


# ---- The compact form


@pytest.mark.parametrize("seed", range(12))
def test_any_rows_can_be_taken_and_pickled(seed):
    rng = np.random.default_rng(seed)
    total = 2 ** int(rng.integers(1, 56))
    rows = rng.integers(0, total, rng.choice([1, 63, 64, 65, 1000]))
    rows = [rows, np.sort(rows), np.arange(min(total, 200))][seed % 3]
    taken = fl.from_sequence(range(total), columns="n").take(rows)
    assert pickle.loads(pickle.dumps(taken)).column("n").tolist() == rows.tolist()


def test_sorted_rows_pickle_in_about_a_bit_for_each_row_of_the_dataset():
    everything = fl.from_sequence(range(1_000_000), columns="n")
    half = everything.take(np.random.default_rng(0).random(1_000_000) < 0.5)
    assert len(pickle.dumps(half)) < 1_000_000 / 6
    assert len(pickle.dumps(everything.take(np.arange(10, 900_000)))) < 2000
