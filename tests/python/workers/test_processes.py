"""What functions give and raise when they run in worker processes."""

import os
import pickle
import random
import threading
import traceback
from functools import partial

import numpy as np
import psutil
import pyarrow as pa
import pytest

import feedline as fl
from workers.support import exact

NUMBERS = fl.from_arrays({"n": np.arange(40)})


def test_every_kind_of_value_is_as_it_is_on_threads(folder):
    table = pa.table(
        {
            "n": range(30),
            "maybe": [None if n % 4 == 0 else n for n in range(30)],
            "words": [None if n == 3 else ["é" * n, None] for n in range(30)],
            "holes": [[n, None] * (n % 3) for n in range(30)],
        }
    )

    def per_row(row, rng):
        n = int(row["n"])
        return {
            "seen": {name: repr(value) for name, value in row.items()},
            "noise": rng.random((4, 6), "float32").T,
            "uneven": np.arange(n % 5),
            "text": None if n == 7 else "row \udcff" * n,
            "blob": bytes(n * 9000),
        }

    def per_batch(batch, rng):
        width = 1 + int(batch["n"].max())
        return {
            "padded": rng.integers(9, size=(len(batch["n"]), width)),
            "all": [batch] * len(batch["n"]),
        }

    rows = fl.from_arrow(table).map(per_row).map_batches(per_batch, columns=["n"])
    photos = fl.read_images(folder).transform("image", fl.RandomCrop(24))
    photos = photos.map(lambda row: {"image": row["image"][::-1]}).transform("image", fl.Resize(9))
    for dataset in (
        rows.drop("maybe", "holes"),
        fl.mix([photos, photos.limit(9)], [1, 1], stop="longest"),
    ):
        here, there = (fl.Loader(dataset, 7, shuffle=True, workers=count) for count in (0, 3))
        for _ in range(2):
            assert exact(list(there)) == exact(list(here))


def test_functions_run_in_that_many_other_processes(tmp_path):
    trainer = os.getpid()

    def meet(row):
        if os.getpid() != trainer:
            (tmp_path / str(os.getpid())).touch()
            while len(os.listdir(tmp_path)) < 3:
                os.sched_yield()
        return {"process": os.getpid()}

    with fl.Loader(NUMBERS.map(meet), 4, workers=3) as loader:
        processes = {int(process) for batch in loader for process in batch["process"]}
        assert loader.stats().as_dict()["workers"]["count"] == 3
    assert len(processes - {trainer}) == len(processes) == 3


def test_global_generators_give_the_same_bits_with_any_workers_and_after_a_resume():
    class Draws:
        def __len__(self):
            return 24

        def __getitem__(self, row):
            import torch

            return row, [random.random(), np.random.randn(), np.random.rand(), float(torch.rand(1))]

    dataset = fl.from_sequence(Draws(), columns=["row", "draws"])

    def draws(batches):
        return {
            int(n): tuple(x) for b in batches for n, x in zip(b["row"], b["draws"], strict=True)
        }

    one = fl.Loader(dataset, 4, shuffle=True, workers=1)
    first, second = draws(one), draws(one)
    assert (
        len({x for epoch in (first, second) for row in epoch.values() for x in row}) == 2 * 24 * 4
    )
    assert not any(np.isclose(row[2], row[3]) for row in first.values())

    many = fl.Loader(dataset, 3, shuffle=True, workers=2)
    many.load_state_dict(one.state_dict(consumed=2))
    rest = draws(many)
    assert len(rest) == 16
    assert rest.items() <= second.items()


def test_a_function_imported_from_random_draws_from_the_seeded_generator():
    uniform, fraction, normal = random.uniform, random.random, np.random.normal
    by_name = NUMBERS.map(lambda row: {"x": [uniform(0, 1), fraction(), normal()]})
    by_module = NUMBERS.map(
        lambda row: {"x": [random.uniform(0, 1), random.random(), np.random.normal()]}
    )
    first, second = (exact(list(fl.Loader(rows, 8, workers=1))) for rows in (by_name, by_module))
    assert first == second


def test_texts_hash_alike_in_every_loaders_workers(monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    dataset = NUMBERS.map(lambda row: {"bucket": hash(f"word {row['n']}")})
    first, second = (list(fl.Loader(dataset, 40, workers=1)) for _ in range(2))
    assert exact(first) == exact(second)


@pytest.mark.parametrize("workers", [0, 1])
def test_an_exception_keeps_its_type_when_thousands_of_rows_fail(workers):
    broken = []
    dataset = NUMBERS.map(lambda row: {"x": {}[int(row["n"])] if broken else 0})
    broken.append(True)
    # A hundred other rows are tried in the place of each.
    loader = fl.Loader(dataset, 22, workers=workers, on_error="replace", prefetch=1)
    with pytest.raises(KeyError) as caught:
        list(loader)
    assert caught.value.args == (0,)


def test_an_exception_keeps_its_type_and_its_traceback():
    class PickyError(LookupError):
        def __init__(self, row, reason):
            super().__init__(f"{row} is {reason}")
            self.row_number, self.lock = row, threading.Lock() if row == 12 else None

    def deep_inside(row):
        raise PickyError(int(row["n"]), "odd")

    for bad in 11, 12:
        dataset = NUMBERS.map(lambda row, bad=bad: deep_inside(row) if row["n"] == bad else row)
        with pytest.raises(PickyError, match=f"^{bad} is odd") as caught:
            list(fl.Loader(dataset, 8, workers=1))
        shown = "".join(traceback.format_exception(caught.value))
        assert 'in deep_inside\n    raise PickyError(int(row["n"]), "odd")' in shown
        assert f"row {bad}" in shown
        assert bad == 12 or caught.value.row_number == 11


def test_bad_rows_are_those_that_threads_find():
    def fussy(row):
        if row["n"] == 13:
            raise StopIteration
        return {"x": np.zeros(3 if row["n"] == 17 else 2)} if row["n"] != 22 else {}

    options = {"on_error": "replace", "max_errors": 9}
    here, there = (fl.Loader(NUMBERS.map(fussy), 16, workers=n, **options) for n in (0, 2))
    with pytest.warns(fl.FeedlineWarning, match="row 13"):
        assert exact(list(there)) == exact(list(here))
    bad_rows = there.stats().as_dict()["bad_rows"]
    assert [bad["row"] for bad in bad_rows] == [13, 17, 22]
    assert bad_rows == here.stats().as_dict()["bad_rows"]


def test_a_failed_connection_is_not_a_bad_row():
    def fetch(row):
        if row["n"] == 13:
            raise ConnectionResetError("gone")
        return row

    with pytest.raises(ConnectionResetError, match="gone"):
        list(fl.Loader(NUMBERS.map(fetch), 8, workers=1, on_error="replace"))


def test_what_cannot_be_pickled_is_refused_by_name():
    class Shelf:
        def __init__(self):
            self.handles = {"index": threading.Lock()}

        def __len__(self):
            return 4

        def __getitem__(self, row):
            self.handles = self.handles or {"index": threading.Lock()}
            return {"n": row}

    guard = threading.Lock()

    def guarded(row):
        with guard:
            return row

    for dataset, names in [
        (fl.from_sequence(Shelf()), r"from_sequence\(Shelf\).* Shelf.handles\['index'\], a lock"),
        (NUMBERS.map(lambda row: row).map(guarded), r"map\(guarded\).* guard, a lock"),
        (NUMBERS.map(partial(lambda row, held: row, held=guard)), " held, a lock"),
    ]:
        with pytest.raises(TypeError, match=names):
            fl.Loader(dataset, 2, workers=1)

    Shelf.__getstate__ = lambda self: {"handles": None}  # as the message advises
    (batch,) = fl.Loader(fl.from_sequence(Shelf()), 4, workers=1)
    assert batch["n"].tolist() == [0, 1, 2, 3]


def test_a_dataset_that_opens_its_files_on_first_use_needs_no_change():
    class Shelf:
        def __init__(self):
            self.first, self.others, self.base = None, {}, 0

        def __len__(self):
            return 4

        def __getitem__(self, row):
            if self.first is None:
                self.first = threading.Lock()
            if not hasattr(self, "second"):
                self.second = threading.Lock()
            with self.first, self.second, self.others.setdefault(row, threading.Lock()):
                return {"n": self.base + row}

    class Wrapper:
        def __init__(self, shelves):
            self.shelves = shelves

        def __len__(self):
            return 4

        def __getitem__(self, row):
            return self.shelves[0][row]

    shelf = Shelf()
    dataset = fl.from_sequence(Wrapper([shelf]))
    shelf.base, before = 10, dict(vars(shelf), base=10)
    (batch,) = fl.Loader(dataset, 4, workers=1)
    assert batch["n"].tolist() == [10, 11, 12, 13]
    assert vars(shelf) == before
    assert len(shelf.others) == 4


@pytest.mark.parametrize(
    ("verb", "result"), [("filter", True), ("flat_map", [{"m": 1}])], ids=["filter", "flat_map"]
)
def test_the_check_of_a_key_leaves_nothing_open_for_workers(verb, result):
    class Opener:
        handle = None

        def __call__(self, row):
            self.handle = self.handle or threading.Lock()
            return result

    for _ in range(2):
        function = Opener()
        assert len(getattr(NUMBERS, verb)(function, key="v1", workers=1)) == 40
    assert function.handle
    later = getattr(NUMBERS, verb)(Opener(), key="v1").map(lambda row: {"k": 2})
    assert len(list(fl.Loader(later, 40, workers=1))) == 1


def test_what_cannot_be_unpickled_says_why():
    class Homesick:
        def __call__(self, row):
            return row

        def __reduce__(self):
            return int, ("home",)

    with pytest.raises(ValueError, match="'home'") as caught:
        list(fl.Loader(NUMBERS.map(Homesick()), 8, workers=1, on_error="replace"))
    assert "map(Homesick): a worker cannot unpickle" in caught.value.__notes__[0]


def test_large_arrays_are_shared_and_memory_maps_go_by_name(tmp_path):
    np.save(tmp_path / "mapped.npy", np.zeros(1 << 16))
    mapped, held = np.load(tmp_path / "mapped.npy", mmap_mode="r+"), np.arange(1 << 16)

    def look(row):
        with open("/proc/self/maps") as maps:
            spans = [line.split()[0].split("-") for line in maps if "memfd:feedline" in line]
        is_shared = any(int(low, 16) <= held.ctypes.data < int(high, 16) for low, high in spans)
        return {"mapped": mapped[3], "held": held[row["n"]], "is_shared": is_shared}

    loader = fl.Loader(NUMBERS.map(look), 40, workers=1)
    mapped[3] = 7
    (batch,) = loader
    assert set(batch["mapped"]) == {7}
    assert batch["held"].tolist() == list(range(40))
    assert batch["is_shared"].all()


def test_many_views_of_a_memory_map_take_one_descriptor(tmp_path):
    np.save(tmp_path / "clips.npy", np.arange(100, dtype="uint8").repeat(1 << 16).reshape(100, -1))
    clips = list(np.load(tmp_path / "clips.npy", mmap_mode="r"))
    dataset = NUMBERS.map(lambda row: {"last": clips[row["n"]][-1], "by": os.getpid()})
    with fl.Loader(dataset, 40, workers=1) as loader:
        (batch,) = loader
        assert batch["last"].tolist() == list(range(40))
        assert psutil.Process(int(batch["by"][0])).num_fds() < 50


def test_the_time_in_python_leaves_out_the_start_of_the_workers():
    loader = fl.Loader(NUMBERS.map(dict), 40, workers=1)
    list(loader)
    stats = loader.stats().as_dict()
    assert 0 < stats["stage_seconds"]["python"] < stats["first_batch_seconds"] / 2


def test_a_pickled_loader_keeps_its_workers():
    loader = pickle.loads(pickle.dumps(fl.Loader(NUMBERS.map(dict), 40, workers=2)))
    assert exact(list(loader)) == exact([{"n": np.arange(40)}])
    assert loader.stats().as_dict()["workers"]["count"] == 2


@pytest.mark.parametrize("workers", [-1, 5000, 1.5, "2", None])
def test_odd_numbers_of_workers_are_refused(workers):
    with pytest.raises(fl.FeedlineError, match="workers"):
        fl.Loader(NUMBERS.map(dict), 4, workers=workers)
