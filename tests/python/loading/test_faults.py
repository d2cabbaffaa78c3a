"""What happens to a run when the machine or the files under it change."""

import errno
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support.paths import SAMPLES
from support.waiting import wait_until, wait_until_asleep, wait_until_idle

JOB = """
import hashlib, resource, signal, sys, feedline as fl
def digest(root):
    crop = fl.RandomResizedCrop(16)
    datasets = [
        fl.read_images(f"{root}/images").take([0, 1, 2, 3, 4] * 20).transform("image", crop),
        fl.read_parquet(f"{root}/images.parquet").cache(memory=0),
        fl.read_tar([f"{root}/shard.tar", f"{root}/shard.tgz"] * 20),
        fl.read_csv([f"{root}/table.csv"] * 40),
        fl.read_videos(f"{root}/clip.mp4", frames=2, clips="all"),
    ]
    total = hashlib.sha256()
    for dataset in datasets:
        loader = fl.Loader(dataset, 4, shuffle=True, threads=8)
        for batch in [*loader, *loader]:
            for values in batch.values():
                total.update(repr(values).encode() if isinstance(values, list) else values.data)
    return total.hexdigest()
"""


def run_job(before="", **settings):
    script = f"{JOB}\n{before}\nprint(digest(sys.argv[1]))"
    command = [sys.executable, "-c", script, SAMPLES]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    done = run_job(FEEDLINE_CACHE_DIR=str(tmp_path_factory.mktemp("cache")))
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("room", [0, 100])
def test_a_full_disk_changes_no_batch(room, expected):
    done = run_job(f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))")
    assert done.stdout == expected, done.stderr
    assert "cache() cannot write to the disk" in done.stderr
    assert run_job().stdout == expected


def test_a_read_only_cache_folder_changes_no_batch(expected):
    """Not even root can write there."""
    assert run_job(FEEDLINE_CACHE_DIR="/proc/self", TMPDIR="/proc/self").stdout == expected


def test_few_open_files_are_enough(expected):
    done = run_job("import numpy.ma; resource.setrlimit(resource.RLIMIT_NOFILE, (12, 12))")
    assert done.stdout == expected, done.stderr


def test_no_open_files_is_a_clear_error():
    done = run_job("import traceback; resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))")
    assert f"{SAMPLES}/images" in done.stderr
    assert os.strerror(errno.EMFILE) in done.stderr


@pytest.mark.parametrize("room", [0, 40, 150, 260])
def test_dying_in_the_middle_of_an_index_spoils_nothing(room, expected, cache):
    """The system kills the process, with no chance to tidy up, as a file reaches that size."""
    done = run_job(
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    )
    assert done.returncode == -signal.SIGXFSZ
    assert list(cache.rglob("*.draft")) + list(cache.rglob("*.values"))
    assert run_job().stdout == expected
    assert not list(cache.rglob("*.draft")) + list(cache.rglob("*.lock"))


def test_damaged_indexes_are_made_again(expected, cache):
    run_job()
    for file in filter(Path.is_file, cache.rglob("*")):
        file.write_bytes(bytes(byte ^ (n % 7 == 3) for n, byte in enumerate(file.read_bytes())))
    assert run_job().stdout == expected


def other_parquet(path):
    """Of the same size."""
    data = path.read_bytes()
    path.write_bytes(data.replace(b"parquet-cpp", b"parquet-xyz"))


def other_shard(path):
    path.write_bytes(path.read_bytes().replace(b"0.jpg", b"9.jpg"))


SOURCES = {
    "images/a/0.jpg": lambda paths: fl.read_images(paths).transform("image", fl.Resize((4, 4))),
    "images.parquet": fl.read_parquet,
    "shard.tar": fl.read_tar,
    "shard.tgz": fl.read_tar,
    "clip.mp4": lambda paths: fl.read_videos(paths, frames=2),
}
CHANGES = {
    "deleted": Path.unlink,
    "cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "longer": lambda path: path.write_bytes(path.read_bytes() * 2),
}


@pytest.mark.parametrize(
    ("sample", "change"),
    [(sample, change) for sample in SOURCES for change in CHANGES.values()]
    + [("images.parquet", other_parquet), ("shard.tar", other_shard)],
)
def test_a_file_that_changes_mid_epoch_is_named(sample, change, tmp_path):
    paths = [tmp_path / f"{number:02}-{Path(sample).name}" for number in range(12)]
    for path in paths:
        shutil.copy(SAMPLES / sample, path)
    dataset = SOURCES[sample](paths)
    batches = iter(fl.Loader(dataset, 1, prefetch=1))
    rows = [next(batches)]
    change(paths[-1])
    with pytest.raises(fl.FeedlineError, match=paths[-1].name):
        rows.extend(batches)
    shutil.copy(SAMPLES / sample, paths[-1])
    rows.extend(batches)
    assert repr(rows) == repr(list(fl.Loader(dataset, 1)))


def test_a_csv_that_changes_before_another_process_reads_it_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n2\n")
    saved = pickle.dumps(fl.read_csv(tmp_path / "a.csv"))
    (tmp_path / "a.csv").write_text("x\n1\n2\n3\n")
    with pytest.raises(fl.DataError, match=r"a\.csv"):
        pickle.loads(saved)[0]


def test_a_touched_parquet_file_is_the_same_file(tmp_path):
    pq.write_table(pa.table({"x": [1, 2]}), tmp_path / "a.parquet")
    dataset = fl.read_parquet(tmp_path)
    os.utime(tmp_path / "a.parquet", (1, 1))
    assert dataset.column("x").tolist() == [1, 2]


@pytest.mark.filterwarnings("ignore:.*another row took its place")
def test_a_step_that_raises_keeps_no_rows_alive():
    seen = []

    def fail_at_times(row):
        seen.append(weakref.ref(row["x"].base))
        return {"y": 1 // int(row["x"][0] % 5)}

    dataset = fl.from_arrays({"x": np.arange(1, 201).repeat(9).reshape(200, 9)}).map(fail_at_times)
    with fl.Loader(dataset, 10, on_error="replace", max_errors=0.5) as loader:
        assert sum(int(batch["valid"].sum()) for batch in loader) == 160
    wait_until(lambda: all(alive() is None for alive in seen))


def test_a_function_is_entered_once_at_a_time_over_all_loaders():
    arrived, entered, may_return = [], [], threading.Event()

    def note_arrival(row):
        arrived.append(row["x"])
        return row

    def hold(row):
        entered.append(row["x"])
        may_return.wait()
        return {"y": row["x"]}

    may_return.set()  # map() tries the function on a few rows.
    dataset = fl.from_arrays({"x": np.arange(200)}).map(note_arrival).map(hold)
    loaders = [fl.Loader(dataset.take(range(start, start + 100)), 5) for start in (0, 100)]
    wait_until_idle()
    for record in arrived, entered, may_return:
        record.clear()
    with ThreadPoolExecutor(2) as trainers:
        try:
            epochs = trainers.map(list, loaders)
            wait_until(lambda: {0, 100} <= set(arrived))
            wait_until_idle()
            assert len(entered) == 1
        finally:
            may_return.set()
        assert [y for epoch in epochs for batch in epoch for y in batch["y"]] == [*range(200)]


def test_a_signals_handler_saves_the_batches_that_were_received():
    """The signal comes while the trainer waits, just before the batch."""

    def signal_first(batch):
        if batch["x"][0] == 6 and threading.current_thread() is not threading.main_thread():
            wait_until(lambda: len(received) >= 3)
            wait_until_asleep(lambda: [threading.main_thread().native_id])
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        return batch

    received, states = [], []
    loader = fl.Loader(fl.from_arrays({"x": np.arange(8)}).map_batches(signal_first), 2, prefetch=1)
    before = signal.signal(signal.SIGUSR1, lambda *_: states.append(loader.state_dict()))
    try:
        received.extend(loader)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert (states[0]["epoch"], states[0]["position"]) == (0, 6)


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_paths_and_labels_stay_text(tmp_path):
    name = os.fsdecode(b"a\x1b[31m\xff\n\xc2\x9b")
    (tmp_path / name).mkdir()
    (tmp_path / name / f"{name}.jpg").write_text("no image")
    (tmp_path / "b").mkdir()
    shutil.copy(SAMPLES / "images/a/0.jpg", tmp_path / "b")
    dataset = fl.read_images(tmp_path).transform("image", fl.Resize((4, 4)))
    with pytest.raises(fl.DataError) as raised:
        dataset[0]
    loader = fl.Loader(dataset, 2, on_error="replace", max_errors=1)
    list(loader)
    shown = [str(raised.value), str(loader.stats()), json.dumps(loader.stats().as_dict())]
    for words in ["inspect"], ["check"], ["bench"], ["inspect", "--json"], ["check", "--json"]:
        command = [sys.executable, "-m", "feedline", *words, tmp_path]
        done = subprocess.run(command, capture_output=True, encoding="utf-8")
        shown.append(done.stdout + done.stderr)
        assert "--json" not in words or json.loads(done.stdout)
    for text in shown:
        assert "[31m" in text
        assert text.replace("\n", "").isprintable(), text
