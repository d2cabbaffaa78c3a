"""A large CSV file is parsed once into the cache folder, and other processes map the result."""

import fcntl
import gzip
import json
import os
import pickle
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
import warnings
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from stores.filesystems import Shelf
from stores.sites import Site

MIB = 2**20
ROWS = 17_000
FILLER = "-" * 1000


def text_of(last="7"):
    """Returns just over 16 MiB. `last` is the final value of the column `x`."""
    lines = [f"{n},{n % 10},w{n}{FILLER}\n" for n in range(ROWS - 1)]
    return "".join(["n,x,word\n", *lines, f"{ROWS - 1},{last},w{ROWS - 1}{FILLER}\n"]).encode()


TEXT = text_of()


@pytest.fixture
def path(tmp_path):
    (tmp_path / "t.csv").write_bytes(TEXT)
    return tmp_path / "t.csv"


def assert_right(dataset, last=7):
    seen = []
    for batch in fl.Loader(dataset, 1000, shuffle=True, on_error="replace"):
        numbers = batch["n"].tolist()
        assert batch["x"].tolist() == [last if n == ROWS - 1 else n % 10 for n in numbers]
        assert list(batch["word"]) == [f"w{n}{FILLER}" for n in numbers]
        seen += numbers
    assert sorted(seen) == list(range(ROWS))


def with_parsing(work):
    """Returns the work's result, and whether it read as much as a parse does."""

    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    before = bytes_read()
    result = work()
    return result, bytes_read() - before > 8 * MIB


def tables_in(cache):
    return [file for file in cache.glob("tables/*") if file.stat().st_size > MIB]


def mapped_bytes(cache):
    lines = Path("/proc/self/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if str(cache) in line]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def overwrite(file, offset, data):
    file.chmod(0o600)
    with file.open("r+b") as stream:
        stream.seek(offset, os.SEEK_SET if offset >= 0 else os.SEEK_END)
        stream.write(data)


def test_a_second_run_and_a_pickle_map_the_first_parse(path, cache):
    first, has_parsed = with_parsing(lambda: fl.read_csv(path))
    assert has_parsed
    second, has_parsed = with_parsing(lambda: fl.read_csv(path))
    assert not has_parsed
    assert pickle.dumps(second) == pickle.dumps(first)
    loaded = pickle.loads(pickle.dumps(first))
    assert not with_parsing(lambda: loaded[0])[1]
    (table,) = tables_in(cache)
    assert mapped_bytes(cache) > 2.9 * table.stat().st_size
    for dataset in (first, second, loaded):
        assert_right(dataset)


def test_pickles_on_another_machine_share_one_parse(path, cache):
    saved = pickle.dumps(fl.read_csv(path))
    shutil.rmtree(cache)
    first, second = pickle.loads(saved), pickle.loads(saved)
    assert with_parsing(lambda: first[0])[1]
    assert not with_parsing(lambda: second[0])[1]
    assert_right(second)


def test_small_files_are_not_kept(path, cache):
    path.write_bytes(TEXT[: TEXT.index(b"\n", 15 * MIB)])
    fl.read_csv(path)
    assert not list(cache.iterdir())


def test_a_compressed_file_counts_for_more_than_its_size(tmp_path, cache):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(TEXT[: TEXT.index(b"\n", 5 * MIB)], 0))
    fl.read_csv(tmp_path / "t.csv.gz")
    assert tables_in(cache)


def test_late_corrections_warnings_and_lines_are_those_of_a_private_parse(path, cache, monkeypatch):
    lines = [f"{n};{n};2024-01-02;;{FILLER}\n" for n in range(ROWS)]
    ending = ";;;;\n12kg;1,5;2024-01-03;3;café\n"
    path.write_bytes("".join(["a;b;day;rare;word\n", *lines, ending]).encode("cp1252"))

    def fail_at_the_end(row):
        if row["a"] == "12kg":
            raise ValueError("too heavy")
        return row

    def observe():
        with warnings.catch_warnings(record=True, action="always") as caught:
            dataset = fl.read_csv(path, dtypes={"day": "date"})
        with pytest.raises(Exception, match="too heavy") as failure:
            dataset.map(fail_at_the_end)[ROWS]
        bad_row = [str(failure.value), *getattr(failure.value, "__notes__", [])]
        assert str(path) in "".join(bad_row)
        loaded = pickle.loads(pickle.dumps(dataset))
        row, has_parsed = with_parsing(lambda: loaded[ROWS])
        assert has_parsed == (not tables_in(cache))
        assert (row["b"], row["word"]) == (1.5, "café")
        return [str(one.message) for one in caught], bad_row, pickle.dumps(dataset), repr(row)

    with monkeypatch.context() as patch:
        patch.setenv("FEEDLINE_CACHE_DIR", os.devnull)
        expected = observe()
    assert len(expected[0]) == 2
    assert observe() == expected
    assert with_parsing(observe) == (expected, False)


def test_a_bad_file_fails_every_time_and_leaves_nothing(path, cache):
    path.write_bytes(TEXT + b"1,2\n")
    for _ in range(2):
        with pytest.raises(fl.DataError, match=f"line {ROWS + 2}"):
            fl.read_csv(path)
    assert not list(cache.glob("tables/*"))


# ---- Stale parses


def test_a_file_rewritten_with_its_size_and_time_is_parsed_again(path, cache):
    saved, before = pickle.dumps(fl.read_csv(path)), path.stat()
    path.write_bytes(text_of(last="8"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_right(pickle.loads(saved), last=8)
    assert_right(fl.read_csv(path), last=8)
    assert len(tables_in(cache)) == 1


def test_other_arguments_get_another_parse(path):
    assert fl.read_csv(path)[7]["x"] == 7
    assert fl.read_csv(path, dtypes={"x": "text"})[7]["x"] == "7"
    assert fl.read_csv(path, null_values=["7"]).column("x")[7] is np.ma.masked
    assert fl.read_csv(path, columns=["x", "n"])[17] == {"x": 7, "n": 17}
    assert fl.read_csv(path, dtypes={"n": "int16"}).column("n").dtype == np.int16
    with pytest.raises(fl.DataError, match="128"):
        fl.read_csv(path, dtypes={"n": "int8"})


class TableSite(Site):
    """Serves `text` in ranges. What lies past the first 8 MiB waits until `gate` is set."""

    def __init__(self):
        self.text, self.etag, self.bytes_sent = TEXT, '"1"', 0
        self.gate, self.is_holding = threading.Event(), threading.Event()
        super().__init__(self.serve)

    def serve(self, request):
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        if first > 8 * MIB:
            self.is_holding.set()
            self.gate.wait()
        body = self.text[first : last + 1]
        self.bytes_sent += len(body)
        headers = {"Content-Range": f"bytes {first}-{first + len(body) - 1}/{len(self.text)}"}
        request.answer(206, body, headers | ({"ETag": self.etag} if self.etag else {}))

    def __exit__(self, *exception):
        self.gate.set()
        super().__exit__(*exception)


def test_a_remote_file_is_kept_under_its_etag(cache):
    with TableSite() as site:
        site.gate.set()
        url = f"{site.url}/t.csv"
        fl.read_csv(url)
        assert fl.read_csv(url)[ROWS - 1]["x"] == 7
        assert site.bytes_sent < 1.5 * len(TEXT)
        for site.etag, last in [('"2"', 8), (None, 9), (None, 1)]:
            site.text = text_of(last)
            assert fl.read_csv(url)[ROWS - 1]["x"] == last


def test_a_filesystem_without_versions_is_not_trusted(path, cache):
    class Unversioned(Shelf):
        def describe(self, file, quotes=""):
            return {"name": file.name, "type": "file", "size": file.stat().st_size}

    storage = fl.Storage(filesystem=Unversioned(path.parent))
    assert len(fl.read_csv("shelf://t.csv", storage=storage)) == ROWS
    assert not tables_in(cache)


# ---- Damage


@pytest.mark.parametrize("memory", [None, 0])
@pytest.mark.parametrize("damage", ["empty", "halved", "seal", "notes", "rows"])
def test_a_damaged_file_is_parsed_again(path, cache, damage, memory):
    fl.read_csv(path)
    (table,) = tables_in(cache)
    if damage in ("empty", "halved"):
        table.chmod(0o600)
        os.truncate(table, 0 if damage == "empty" else table.stat().st_size // 2)
    else:
        overwrite(table, {"seal": -24, "notes": -100, "rows": 5 * MIB}[damage], b"\xfe" * 8)
    assert_right(fl.read_csv(path, memory=memory))
    fl.read_csv(path)
    assert not with_parsing(lambda: assert_right(fl.read_csv(path)))[1]


def test_a_damaged_verdict_is_reached_again(path, cache):
    fl.read_csv(path)
    (verdict,) = set(cache.glob("tables/*")) - set(tables_in(cache))
    overwrite(verdict, -30, b"\x07")
    assert_right(fl.read_csv(path))


def test_a_reader_leaves_a_file_before_anything_can_change_it(path, cache):
    dataset = fl.read_csv(path)
    (table,) = tables_in(cache)
    table.chmod(0o600)
    with pytest.raises(BlockingIOError):
        os.open(table, os.O_WRONLY | os.O_TRUNC | os.O_NONBLOCK)
    assert with_parsing(lambda: assert_right(dataset))[1]
    assert not with_parsing(lambda: assert_right(dataset))[1]


def test_damage_is_not_repaired_from_a_file_that_has_changed(path, cache):
    fl.read_csv(path)
    overwrite(tables_in(cache)[0], 5 * MIB, b"\xfe")
    dataset = fl.read_csv(path)
    path.write_bytes(text_of(last="8"))
    with pytest.raises(fl.StorageError, match=r"damaged.*t\.csv has changed.*read it again"):
        assert_right(dataset)
    assert_right(fl.read_csv(path), last=8)


# ---- The folder


@pytest.mark.parametrize("folder", [os.devnull, "/proc/self"])
def test_without_a_folder_the_rows_stay_in_memory(path, monkeypatch, folder):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", folder)
    assert_right(fl.read_csv(path))


def test_a_disk_that_fills_during_the_parse_is_left_empty(path, cache):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8 * MIB, limits[1]))
    try:
        dataset = fl.read_csv(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not tables_in(cache)
    assert mapped_bytes(cache) == 0
    assert_right(dataset)


@pytest.mark.parametrize("memory", [0, 5 * MIB])
def test_memory_limits_what_is_mapped(path, cache, memory):
    for _ in range(2):
        dataset = fl.read_csv(path, memory=memory)
        assert mapped_bytes(cache) == memory
        assert_right(dataset)
        del dataset


def test_the_command_lists_and_clears_a_table_that_is_in_use(path, cache):
    dataset = fl.read_csv(path)
    size = sum(file.stat().st_size for file in cache.glob("tables/*"))
    command = [sys.executable, "-m", "feedline", "cache", "--json", "--clear", path]
    (entry,) = json.loads(subprocess.check_output(command))["entries"]
    assert (entry["kind"], entry["dataset"], entry["bytes"]) == ("parsed CSV", str(path), size)
    assert not list(cache.glob("tables/*"))
    path.unlink()
    assert_right(dataset)


def test_the_longest_unused_tables_make_room_unless_they_are_in_use(path, cache):
    in_use = fl.read_csv(path)
    (held,) = tables_in(cache)
    disk = shutil.disk_usage(cache)
    older, newer, stale = (cache / "tables" / (digit * 48) for digit in "abc")
    sizes_and_days = {older: (disk.free // 5, 2), newer: (2 * MIB, 1), stale: (2 * MIB, 31)}
    for file, (size, days) in sizes_and_days.items():
        file.touch()
        os.truncate(file, size)  # A sparse file takes no space.
        os.utime(file, (time.time() - days * 86400,) * 2)
    os.utime(held, (time.time() - 3 * 86400,) * 2)
    fl.read_csv(path, dtypes={"x": "text"})
    assert [file.exists() for file in (held, older, newer, stale)] == [True, False, True, False]
    assert_right(in_use)


def test_a_table_in_use_is_still_found_after_a_shelf_has_overflowed(path, cache):
    in_use = fl.read_csv(path)
    with (cache / "tables" / ("a" * 48)).open("wb") as huge:
        huge.truncate(shutil.disk_usage(cache).free // 5)
        fcntl.flock(huge, fcntl.LOCK_SH)
        fl.read_csv(path, dtypes={"x": "text"})
    assert not with_parsing(lambda: fl.read_csv(path))[1]
    assert len(in_use) == ROWS


# ---- Several processes at once

RANK = """
import signal, sys
import feedline as fl
from feedline import _monitor

signal.signal(signal.SIGINT, signal.default_int_handler)
_monitor._QUIET_SECONDS = _monitor._SECONDS_BETWEEN_LOG_LINES = 0
print(fl.read_csv(sys.argv[1]).column("n").sum())
"""


@pytest.fixture
def ranks():
    """Yields a site, a process that is parsing its file, and two that are waiting for that one."""
    with TableSite() as site, ExitStack() as stack:

        def start():
            command = [sys.executable, "-c", RANK, f"{site.url}/t.csv"]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            rank = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            stack.callback(rank.kill)
            return rank

        parser = start()
        assert site.is_holding.wait(60)
        waiting = [start(), start()]
        for rank in waiting:
            assert any("in another process" in line and "of 17" in line for line in rank.stderr)
        yield site, parser, waiting


def assert_succeed(ranks):
    for rank in ranks:
        assert rank.communicate()[0] == f"{sum(range(ROWS))}\n"


def test_ranks_wait_for_one_parse_and_ctrl_c_ends_the_wait(ranks):
    site, parser, (interrupted, patient) = ranks
    interrupted.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in interrupted.communicate()[1]
    site.gate.set()
    assert_succeed([parser, patient])
    assert site.bytes_sent < 1.5 * len(TEXT)


def test_another_rank_takes_over_from_one_that_is_killed(ranks, cache):
    site, parser, waiting = ranks
    parser.kill()
    parser.wait()
    site.gate.set()
    assert_succeed(waiting)
    assert site.bytes_sent < 2.5 * len(TEXT)
    assert len(list(cache.glob("tables/*"))) == 2
