import gc
import os
import pickle
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import feedline as fl
from support.waiting import wait_until

NUMBERS = fl.from_arrays({"n": np.arange(12)})
PAIRS = [(n, i) for n in range(12) for i in range(n % 4)]
calls = []


@pytest.fixture(autouse=True)
def _forget_calls():
    calls.clear()


def large(n, i):
    return np.arange(3 * 80 * 80, dtype=np.int32).reshape(80, 80, 3).transpose(2, 0, 1) * n + i


def repeat(row):
    calls.append(int(row["n"]))
    for i in range(row["n"] % 4):
        yield {"of": row["n"], "i": i, "large": large(int(row["n"]), i)}


def pairs_in(dataset, **options):
    pairs = []
    for batch in fl.Loader(dataset, 5, **options):
        for n, i, array in zip(
            batch["of"].tolist(), batch["i"].tolist(), batch["large"], strict=True
        ):
            assert np.array_equal(array, large(n, i))
            pairs.append((n, i))
    return pairs


@pytest.mark.parametrize("workers", [0, 2])
def test_the_rows_are_made_once_and_shuffle_globally(workers):
    rows = NUMBERS.flat_map(repeat, workers=workers)
    assert len(rows) == len(PAIRS)
    assert dict(rows.schema) == {
        "of": ("int64", ()),
        "i": ("int64", ()),
        "large": ("int32", (3, 80, 80)),
    }
    assert pairs_in(rows) == PAIRS
    order = fl.Loader(fl.from_arrays({"row": np.arange(len(PAIRS))}), 100, shuffle="global")
    assert pairs_in(rows, shuffle=True) == [PAIRS[row] for row in next(iter(order))["row"]]
    assert sorted(calls) == ([] if workers else list(range(12)))


def test_every_row_has_a_say_in_the_types():
    def make(row):
        last = row["n"] == 11
        values = {
            "number": 0.5 if last else 1,
            "count": None if last else 3,
            "tokens": [] if row["n"] == 0 else [7] * (1 + last),
            "wide": np.ones(10_000, np.float32 if last else np.uint8),
            "words": [] if row["n"] == 0 else ["a", "b"],
            "text": None if row["n"] == 0 else "é" * 10_000,
        }
        return [dict(reversed(values.items())) if last else values]

    rows = NUMBERS.flat_map(make)
    assert rows.column("number").tolist() == [1] * 11 + [0.5]
    assert rows.column("count").tolist() == [3] * 11 + [None]
    assert [row.tolist() for row in rows.column("tokens")] == [[]] + [[7]] * 10 + [[7, 7]]
    assert np.array_equal(rows.column("wide"), np.ones((12, 10_000)))
    assert rows.column("words").tolist() == [[]] + [["a", "b"]] * 11
    assert rows.column("text").tolist() == [None] + ["é" * 10_000] * 11


def test_there_may_be_no_rows_at_all():
    assert len(NUMBERS.flat_map(lambda row: [])) == 0
    assert len(NUMBERS.limit(0).flat_map(repeat, key="v1")) == 0


def test_the_result_takes_every_verb():
    chosen = NUMBERS.take([7, 3, 3]).map_batches(lambda batch: {"n": batch["n"] + 2})
    twice = chosen.flat_map(repeat).flat_map(lambda row: [row, row])
    assert pairs_in(twice.filter(lambda row: row["of"] == 9, columns=["of"])) == [(9, 0)] * 2
    both = fl.concat([NUMBERS, NUMBERS.flat_map(twice_over)])
    assert len(pickle.loads(pickle.dumps(both)).column("n")) == 36
    mixed = fl.mix([NUMBERS, NUMBERS.limit(3)], [1, 1], stop="shortest")
    assert mixed.flat_map(lambda row: [row]).column("n").tolist() == mixed.column("n").tolist()


def twice_over(row):
    return [row, row]


def test_a_keyed_cache_after_it_is_named_by_its_input():
    for first in 0, 100, 0:
        rows = fl.from_arrays({"n": np.arange(first, first + 3)}).flat_map(twice_over, key="v1")
        assert rows.materialize(key="v1").column("n")[0] == first


def test_a_state_from_other_rows_is_refused():
    state = fl.Loader(NUMBERS.flat_map(lambda row: [row] * int(row["n"] % 2)), 2).state_dict()
    other = fl.Loader(NUMBERS.flat_map(lambda row: [row] * int(1 - row["n"] % 2)), 2)
    with pytest.raises(ValueError, match="data"):
        other.load_state_dict(state)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lambda: {"x": 1}, "list of dicts or yield dicts, not return dict"),
        (lambda: None, "not return NoneType"),
        (lambda: [3], "must be a dict, not int"),
        (lambda: [{}], "no columns"),
        (lambda: [{"x": 1}, {}], 'lacks a column.*"x"'),
        (lambda: [{"x": 1, "y": 2}], 'column "y": it is new'),
        (lambda: [{"x": "text"}], 'column "x": one row is int64 and another is text'),
        (lambda: ({"x": 1 // n} for n in (1, 0)), "ZeroDivisionError"),
    ],
)
def test_errors_name_the_inputs_file_and_row(bad, message, tmp_path):
    for name in "abc":
        (tmp_path / name).write_text(name)
    with pytest.raises(Exception, match=rf"{tmp_path}/b \(row 1\): flat_map.*{message}"):
        fl.read_files(tmp_path).flat_map(lambda row: bad() if row["bytes"] == b"b" else [{"x": 1}])


def test_a_later_error_names_the_input_too(folder):
    files = fl.read_files(folder)
    rows = files.flat_map(lambda row: [{"image": row["bytes"]}, {"image": b"?"}], columns=["bytes"])
    assert rows.classes == files.classes
    with pytest.raises(fl.DataError, match=rf"{files[1]['path']} \(row 1\), result 1 of flat_map"):
        rows.transform("image", fl.Resize(8))[3]


# ---- The cache folder


def test_without_a_key_the_rows_last_as_long_as_the_dataset(cache):
    rows = NUMBERS.flat_map(repeat)
    assert len(list(cache.glob("rows/*"))) == 1
    del rows
    gc.collect()
    assert list(cache.glob("rows/*")) == []


def test_a_later_run_reuses_the_rows_and_notices_a_changed_function():
    NUMBERS.flat_map(repeat, key="v1")
    calls.clear()
    assert pairs_in(NUMBERS.flat_map(repeat, key="v1")) == PAIRS
    assert len(calls) == 2

    def changed(row):
        return [*repeat(row)] * 2

    changed.__name__ = "repeat"
    with pytest.warns(fl.FeedlineWarning, match='"v1".*new key'):
        assert pairs_in(NUMBERS.flat_map(changed, key="v1")) == PAIRS
    assert len(NUMBERS.flat_map(changed, key="v2")) == 2 * len(PAIRS)


def test_a_set_in_another_order_is_no_change(recwarn):
    for members in (0, 8), (8, 0):
        row = {"tags": set(members), "large": np.zeros(20_000)}
        assert NUMBERS.flat_map(lambda _, row=row: [row], key="v1")[0]["tags"] == {0, 8}
    assert pickle.dumps({0, 8}) != pickle.dumps(set(members))
    assert not recwarn


def test_a_pickle_has_the_name_and_makes_the_rows_where_they_are_absent(tmp_path, monkeypatch):
    rows = NUMBERS.flat_map(repeat, key="v1")
    pickled = pickle.dumps(rows)
    assert len(pickled) < 3000
    calls.clear()
    assert (pairs_in(pickle.loads(pickled)), calls) == (PAIRS, [])
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path))
    assert sorted(pairs_in(pickle.loads(pickled), shuffle=True)) == PAIRS
    assert sorted(calls) == list(range(12))


@pytest.mark.parametrize("name", ["loose", "data", "index", ""])
def test_damaged_rows_are_made_again(name, cache):
    rows = NUMBERS.flat_map(repeat, key="v1")
    (file,) = cache.glob(f"rows/*/{name}")
    if name:
        data = bytearray(file.read_bytes())
        data[len(data) // 2 : len(data) // 2 + 8] = b"damaged!"
        file.write_bytes(data)
    else:
        shutil.rmtree(file)
    assert pairs_in(rows) == pairs_in(NUMBERS.flat_map(repeat, key="v1")) == PAIRS


def test_rows_that_cannot_be_made_again_are_an_error(cache):
    counts = iter([2] * 12 + [3] * 100)
    rows = NUMBERS.flat_map(lambda row: [row] * next(counts))
    shutil.rmtree(cache / "rows")
    with pytest.raises(fl.DataError, match="another number of rows than before"):
        rows.column("n")


@pytest.mark.parametrize("function", [repeat, twice_over])
def test_a_folder_that_cannot_be_written_is_an_error(function, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", os.devnull)
    with pytest.raises(fl.StorageError, match="cache folder"):
        NUMBERS.flat_map(function)


# ---- Other processes

CUTTING = """
import os, pathlib, sys, time
import numpy as np, feedline as fl
folder, ranks, dies_at = pathlib.Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])

def cut(row):
    with (folder / f"{os.getpid()}.log").open("a") as log:
        print(row["n"], file=log)
    while len(list(folder.glob("*.log"))) < ranks:  # Every process must have claimed an input.
        time.sleep(0.001)
    for i in range(3):
        yield {"id": row["n"] * 3 + i, "large": np.full(20_000, row["n"] * 3 + i)}
        if row["n"] == dies_at:
            (folder / "dying").touch()
            time.sleep(600)  # The test kills it.

rows = fl.from_arrays({"n": np.arange(9)}).flat_map(cut, key="v1")
assert rows.column("id").tolist() == rows.column("large")[:, -1].tolist() == list(range(27))
"""


def start_cutting(folder, ranks=1, dies_at=-1):
    return subprocess.Popen([sys.executable, "-c", CUTTING, folder, str(ranks), str(dies_at)])


def inputs_of(folder, process="*"):
    return [int(n) for log in folder.glob(f"{process}.log") for n in log.read_text().split()]


def test_processes_at_once_share_the_inputs(tmp_path):
    processes = [start_cutting(tmp_path, ranks=3) for _ in range(3)]
    assert [process.wait(60) for process in processes] == [0, 0, 0]
    assert Counter(inputs_of(tmp_path)) == dict.fromkeys(range(9), 1)


def test_a_run_that_was_killed_in_the_middle_of_an_input_goes_on(tmp_path):
    with start_cutting(tmp_path, dies_at=6) as first:
        wait_until((tmp_path / "dying").exists)
        first.kill()
    second = start_cutting(tmp_path)
    assert second.wait(60) == 0
    # The first input had a claim of its own, so it was kept, and only checks the function.
    made = inputs_of(tmp_path, second.pid)
    assert (made.count(0), made.count(6)) == (1, 1)
    assert made.index(0) < 2


LARGE_ROWS = """
import numpy as np, feedline as fl

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10

def cut(row):
    chunk = np.zeros((240, 3, 128, 128), np.uint8)
    for i in range(24):
        chunk[-1] = i
        yield {"chunk": chunk}

before = peak()
rows = fl.from_arrays({"n": np.arange(1)}).flat_map(cut)
assert peak() - before < 60 << 20, peak() - before
assert [rows[i]["chunk"].max() for i in (0, 23)] == [0, 23]
"""


def test_an_input_may_give_more_than_is_ever_in_memory():
    subprocess.run([sys.executable, "-c", LARGE_ROWS], check=True)
