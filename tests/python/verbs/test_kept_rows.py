"""cache(key=) and materialize(), within one process. test_shared_rows.py has several."""

import gc
import os
import pickle
import re
import resource
import shutil
import threading
import warnings
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import feedline as fl
from support.pictures import make_folder
from support.shards import write_shard
from workers.support import exact

ROWS = 200
NUMBERS = fl.from_arrays({"n": np.arange(ROWS)})
CALLS = Counter()
either_verb = pytest.mark.parametrize("verb", ["cache", "materialize"])
freezes = pytest.mark.filterwarnings("ignore:.*freezes")


def counted(row):
    CALLS[int(row["n"])] += 1
    large = np.full(20_000 if row["n"] % 10 == 0 else 3, row["n"], np.uint8)
    return {"text": f"row {row['n']}", "large": large}


def counting(rows=NUMBERS):
    dataset = rows.map(counted, uneven=["large"])
    CALLS.clear()
    return dataset


def epoch(dataset, **options):
    return exact(list(fl.Loader(dataset, 32, **options)))


def keep(dataset, verb, key="v1"):
    """Returns the dataset with every row kept."""
    kept = getattr(dataset, verb)(key=key)
    list(fl.Loader(kept, 32))
    return kept


def logs(cache):
    return sorted(cache.glob("rows/*"))


@either_verb
def test_a_later_run_makes_only_a_row_or_two(verb):
    expected = epoch(counting(), shuffle=True)
    keep(counting(), verb)
    assert dict.fromkeys(range(ROWS), 1) == CALLS
    for later in "cache", "materialize":
        assert epoch(getattr(counting(), later)(key="v1"), shuffle=True) == expected
        assert CALLS.total() == 2


@either_verb
def test_every_kind_of_value_comes_back(verb):
    random = np.random.default_rng(0)
    table = pa.table(
        {
            "number": pa.array([None if n % 5 == 0 else n for n in range(50)], pa.int16()),
            "when": pa.array(range(50), pa.timestamp("ms")),
            "text": [None if n % 7 == 0 else "é" * n for n in range(50)],
            "bytes": [random.bytes(n * 1000) for n in range(50)],
            "list": [[None if n % 3 == 0 else n] * (n % 4 * 2000) for n in range(50)],
            "words": [None if n % 6 == 0 else ["a", None, "bc"][: n % 4] for n in range(50)],
        }
    )
    dataset = fl.from_arrow(table).map(
        lambda row: {"object": {"size": len(row["bytes"])}, "fixed": np.ones((70, 70))}
    )
    getattr(dataset, verb)(key="v1").column("text")
    kept = getattr(dataset, verb)(key="v1")
    assert kept.schema == dataset.schema
    assert exact(list(kept._scan(0, 50))) == exact(list(dataset._scan(0, 50)))


@freezes
def test_random_rows_are_the_same_however_they_are_filled(folder):
    dataset = (
        fl.read_images(folder)
        .transform("image", fl.RandomResizedCrop(8))
        .map(lambda row, rng: {"drawn": rng.random()})
    )
    expected = epoch(dataset.cache())
    half = dataset.cache(key="half")
    list(fl.Loader(half, 4, shuffle=True, seed=3, rank=1, world_size=2))
    assert epoch(dataset.materialize(key="half")) == expected
    assert epoch(dataset.materialize(workers=2), seed=9) == expected


@freezes
@either_verb
def test_a_random_function_of_whole_batches_gives_the_same_rows_again(verb, cache):
    order = np.random.default_rng(0).permutation(600)
    pq.write_table(pa.table({"n": range(600)}), cache / "0.parquet", row_group_size=50)
    dataset = fl.read_parquet(cache / "0.parquet").take(order)
    dataset = dataset.map_batches(lambda batch, rng: {"drawn": rng.random(len(batch["n"]))})
    kept = getattr(dataset, verb)(key="v1")
    expected = epoch(kept, shuffle=True)
    (logs(cache)[0] / "data").write_bytes(b"")
    assert epoch(kept, shuffle=True) == expected
    assert epoch(dataset.materialize(workers=2), shuffle=True) == expected


def test_later_steps_and_a_mix_still_vary_by_epoch(tmp_path):
    pq.write_table(pa.table({"n": range(ROWS)}), tmp_path / "0.parquet", row_group_size=10)
    mixed = fl.mix([fl.read_parquet(tmp_path), NUMBERS.limit(20)], [1, 1], stop="shortest")
    kept = counting(mixed).materialize().map(lambda row, rng: {"drawn": rng.random()})
    assert CALLS.total() == ROWS + 20
    loader = fl.Loader(kept, 40, shuffle=True)
    (first,), (second,) = loader, loader
    assert set(first["n"]) != set(second["n"])
    assert not set(first["drawn"]) & set(second["drawn"])
    assert first["text"] == [f"row {n}" for n in first["n"]]
    assert CALLS.total() == ROWS + 20


def test_materialized_rows_get_a_global_shuffle(tmp_path):
    table = pa.table({"n": range(2000), "blob": [bytes(2000)] * 2000})
    options = {"row_group_size": 10, "compression": "zstd", "use_dictionary": False}
    pq.write_table(table, tmp_path / "0.parquet", **options)
    rows, plain = fl.read_parquet(tmp_path), fl.from_arrays({"n": np.arange(2000)})
    wanted = {"shuffle": True, "columns": ["n"]}
    assert epoch(rows.materialize(), **wanted) == epoch(plain, **wanted) != epoch(rows, **wanted)


# ---- Stale rows


def rewrite(file, data):
    """Keeps the file's size and its modification time, as `cp -p` and `rsync` can."""
    before = file.stat()
    file.write_bytes(data.ljust(before.st_size, b"\0"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size


def test_a_changed_image_is_never_served(tmp_path):
    files = sorted(make_folder(tmp_path, 6).glob("*/*"), key=lambda file: file.stat().st_size)

    def dataset():
        return fl.read_images(tmp_path).transform("image", fl.Resize((8, 8)))

    before = epoch(dataset().materialize(key="v1"))
    rewrite(files[-1], files[0].read_bytes())
    assert before != epoch(dataset().materialize(key="v1")) == epoch(dataset())


def test_a_changed_table_is_never_served(tmp_path):
    (file := tmp_path / "a.csv").write_text("n\n" + "1\n" * 100_000)
    assert fl.read_csv(file).materialize(key="v1")[-1]["n"] == 1
    rewrite(file, b"n\n" + b"1\n" * 99_999 + b"2\n")
    assert fl.read_csv(file).materialize(key="v1")[-1]["n"] == 2


def write_parquet(file, text):
    table = pa.table({"txt": [text]})
    pq.write_table(table, file, compression="none", write_statistics=False)


WRITERS = {
    "csv": lambda file, text: file.write_text(f"txt\n{text}\n"),
    "parquet": write_parquet,
    "tar": lambda file, text: write_shard(file, [("0.txt", text.encode())]),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_changes_after_its_dataset_is_pickled_is_never_served(kind, tmp_path, cache):
    file, read = tmp_path / f"a.{kind}", getattr(fl, f"read_{kind}")
    WRITERS[kind](file, "old")
    dataset = read(file)
    pickled = pickle.dumps(dataset)
    for same in dataset, pickle.loads(pickled):
        assert same.materialize(key="v1")[0]["txt"] == "old"
    assert len(logs(cache)) == 1
    rewrite(file, file.read_bytes().replace(b"old", b"new"))
    for changed in dataset, pickle.loads(pickled), read(file):
        assert changed.materialize(key="v1")[0]["txt"] == changed[0]["txt"]
    assert changed[0]["txt"] == "new"


def test_rows_that_were_kept_before_a_change_do_not_pass_for_new_rows(tmp_path):
    (file := tmp_path / "a.bin").write_bytes(b"old")
    first = fl.read_files(tmp_path).materialize(key="first")
    rewrite(file, b"new")
    assert first.materialize(key="second")[0]["bytes"] == b"old"
    again = fl.read_files(tmp_path).materialize(key="first")
    assert again.materialize(key="second")[0]["bytes"] == b"new"


def test_a_changed_file_that_a_column_names_is_never_served(tmp_path, cache):
    for name in "a", "b":
        (tmp_path / name).write_bytes(b"old")
    paths = fl.from_arrow(pa.table({"path": [str(tmp_path / name) for name in "a" * 3000 + "ba"]}))
    files = paths.transform("path", fl.Download(), into="bytes")
    for _ in range(2):
        assert files.materialize(key="v1")[3000]["bytes"] == b"old"
    assert len(logs(cache)) == 1
    rewrite(tmp_path / "b", b"new")
    assert files.materialize(key="v1")[3000]["bytes"] == b"new"


def test_the_name_says_which_sequence_is_repeated():
    a, b = (fl.from_sequence([{"x": 0}, {"x": x}, {"x": 0}]) for x in (1, 2))
    for parts in [a, b, a], [a, b, b]:
        assert fl.concat(parts).materialize(key="v1")[7] == parts[2][1]


class Holder(torch.utils.data.Dataset):
    """Has everything that a plain pickle would refuse, or would write differently each time."""

    def __init__(self, values):
        self.values, self.myself, self.module = values, self, np
        self.lock, self.function, self.pattern = threading.Lock(), lambda x: x, re.compile("x")
        self.generators = np.random.default_rng(), torch.Generator()

    def __len__(self):
        return len(self.values)

    def __getitem__(self, row):
        return {"x": self.values[row]}


def from_torch(values):
    tensors = torch.utils.data.TensorDataset(torch.tensor(values))
    return fl.from_sequence(torch.utils.data.Subset(tensors, range(len(values))), columns=["x"])


IN_MEMORY = {
    "torch": from_torch,
    "object": lambda values: fl.from_sequence(Holder(values)),
    "view": lambda values: fl.from_sequence(Holder(memoryview(values))),
    "tensor": lambda values: fl.from_sequence(torch.tensor(values), columns=["x"]),
    "strided": lambda values: fl.from_sequence(np.repeat(values, 2)[::2], columns=["x"]),
    "arrays": lambda values: fl.from_arrays({"x": values}),
    "arrow": lambda values: fl.from_arrow(pa.table({"x": values})),
    "column": lambda values: fl.from_arrays({"n": np.arange(len(values))}).with_column("x", values),
    "dicts": lambda values: fl.from_sequence([{"x": x, "tags": {"a", "b"}} for x in values]),
    "tensors": lambda values: fl.from_sequence(list(torch.tensor(values)), columns=["x"]),
}


@pytest.mark.parametrize("name", IN_MEMORY)
def test_every_value_in_memory_counts(name, cache):
    values = np.zeros(1000, np.int64)
    for value in 0, 1, 0:
        values[777] = value
        assert IN_MEMORY[name](values.copy()).materialize(key="v1")[777]["x"] == value
    assert len(logs(cache)) == 2


def test_a_list_that_cannot_be_hashed_is_refused():
    dataset = fl.from_sequence([{"x": 1, "lock": threading.Lock()}], columns=["x"])
    with pytest.raises(fl.FeedlineError, match=r"cannot be pickled.*leave out the key"):
        dataset.materialize(key="v1")
    assert dataset.materialize()[0]["x"] == 1


def test_steps_rows_and_keys_each_have_their_own_rows(folder, cache):
    images = fl.read_images(folder)
    small, large = (images.transform("image", fl.Resize((side, side))) for side in (4, 5))
    for dataset, key in (small, "a"), (large, "a"), (small.take([3, 1]), "a"), (small, "b"):
        assert epoch(dataset.materialize(key=key)) == epoch(dataset)
    assert len(logs(cache)) == 4


@either_verb
def test_a_changed_function_warns_until_the_key_changes(verb):
    keep(NUMBERS.map(lambda row: {"m": row["n"] + 1}), verb)
    changed = NUMBERS.map(lambda row: {"m": row["n"] + 2})
    with pytest.warns(fl.FeedlineWarning, match='differs .* key "v1".* give a new key'):
        getattr(changed, verb)(key="v1")
    assert keep(changed, verb, "v2")[0]["m"] == 2


@pytest.mark.parametrize("make", [lambda n: {"n": n}, lambda n: np.full(5000, n), str])
def test_a_change_is_noticed_in_any_kind_of_value(make):
    NUMBERS.map(lambda row: {"m": make(1)}).materialize(key="v1")
    with pytest.warns(fl.FeedlineWarning, match="differs"):
        NUMBERS.map(lambda row: {"m": make(2)}).materialize(key="v1")


def test_a_function_that_never_repeats_itself_has_not_changed():
    dataset = NUMBERS.map(lambda row: {"noise": os.urandom(8)})
    with warnings.catch_warnings(action="error"):
        assert epoch(dataset.materialize(key="v1")) == epoch(dataset.materialize(key="v1"))


def test_rows_that_can_no_longer_be_made_are_still_served():
    words = dict.fromkeys(range(ROWS), "word")
    dataset = NUMBERS.map(lambda row: {"word": words[int(row["n"])]})
    expected = epoch(dataset.materialize(key="v1"))
    words.clear()
    assert epoch(dataset.materialize(key="v1")) == expected


def test_a_dataset_without_rows_can_be_materialized():
    assert len(NUMBERS.limit(0).materialize(key="v1").column("n")) == 0


# ---- Trouble


@either_verb
@pytest.mark.parametrize("name", ["data", "index"])
def test_damaged_rows_are_made_again(verb, name, cache):
    expected, random = epoch(counting()), np.random.default_rng(0)
    keep(counting(), verb)
    file = logs(cache)[0] / name
    data = np.fromfile(file, np.uint8)
    places = np.arange(len(data))
    if name == "index":
        # An entry with the offset -1 only reserves a row, and timing decides where those lie.
        entries = data.view(np.int64).reshape(-1, 4)
        places = places.reshape(len(entries), -1)[entries[:, 1] != -1].ravel()
    data[[0, *places[random.integers(len(places) - 5, size=10)]]] ^= 1
    data[:-5].tofile(file)
    assert epoch(getattr(counting(), verb)(key="v1")) == expected
    assert 5 < CALLS.total() <= 15
    assert epoch(getattr(counting(), verb)(key="v1")) == expected
    assert CALLS.total() == 2


@either_verb
def test_the_folder_may_be_deleted_in_the_middle_of_an_epoch(verb, cache):
    expected, kept = epoch(counting()), keep(counting(), verb)
    batches = iter(fl.Loader(kept, 32, prefetch=1))
    first = next(batches)
    (cache / "rows").rename(cache / "gone")
    assert exact([first, *batches]) == epoch(kept) == expected
    CALLS.clear()
    assert epoch(kept) == expected
    assert not CALLS


@either_verb
def test_a_full_disk_costs_only_time(verb):
    expected, limits = epoch(counting()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, limits[1]))
    try:
        with pytest.warns(fl.FeedlineWarning, match="made again in every epoch"):
            batches = epoch(getattr(counting(), verb)(key="v1"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert batches == expected == epoch(counting().materialize(key="v1"))
    assert 50 < CALLS.total() < ROWS


def test_an_exception_names_the_row_and_the_next_call_goes_on():
    broken = {150}

    def fragile(row):
        if row["n"] in broken:
            raise KeyError("no such word")
        return counted(row)

    dataset = NUMBERS.map(fragile, uneven=["large"]).take(np.arange(ROWS))
    broken.add(151)
    with pytest.raises(KeyError, match="row 150"):
        dataset.materialize(key="v1")
    broken.clear()
    CALLS.clear()
    assert dataset.materialize(key="v1").column("text").tolist() == [
        f"row {n}" for n in range(ROWS)
    ]
    assert CALLS.total() < ROWS


def test_a_lost_row_that_is_now_bad_can_be_replaced(cache):
    broken = set()
    kept = NUMBERS.map(lambda row: {"m": 1 // (int(row["n"]) not in broken)}).materialize()
    loader = fl.Loader(kept, ROWS, on_error="replace", max_errors=5)
    broken.update([7, 90])
    shutil.rmtree(cache)
    with pytest.warns(fl.FeedlineWarning, match="row 7.*ZeroDivisionError"):
        (batch,) = loader
    assert np.flatnonzero(batch["n"] != np.arange(ROWS)).tolist() == [7, 90]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"key": ""}, "empty"), ({"key": 3}, "must be text"), ({"key": "a", "memory": 1}, "leave")],
)
def test_wrong_arguments_are_refused(arguments, message):
    with pytest.raises(fl.FeedlineError, match=message):
        NUMBERS.cache(**arguments)


# ---- Pickles, and rows without a key


@pytest.mark.parametrize("key", [None, "v1"])
def test_a_pickle_has_only_the_name(key, tmp_path, monkeypatch):
    kept = counting().materialize(key=key)
    expected, pickled = epoch(kept, shuffle=True), pickle.dumps(kept)
    assert len(pickled) < len(pickle.dumps(counting())) + 300
    assert epoch(pickle.loads(pickled), shuffle=True) == expected
    assert not CALLS
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path))
    elsewhere = pickle.loads(pickled)
    assert elsewhere[3]["text"] == "row 3"
    assert CALLS == {3: 1}
    assert epoch(elsewhere, shuffle=True) == expected
    assert dict.fromkeys(range(ROWS), 1) == CALLS


def test_a_table_that_arrives_unparsed_can_make_its_rows(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("n\n1\n2\n")
    pickled = pickle.dumps(fl.read_csv(tmp_path / "a.csv").materialize(key="v1"))
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "elsewhere"))
    assert pickle.loads(pickled).column("n").tolist() == [1, 2]


def test_rows_without_a_key_go_with_the_last_dataset_that_has_them(cache):
    kept = counting().materialize()
    copy = pickle.loads(pickle.dumps(kept))
    del kept
    gc.collect()
    assert len(logs(cache)) == 1
    del copy
    gc.collect()
    assert not logs(cache)
