"""Filesystems that fail or hang, and datasets that take a filesystem to another process."""

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
import weakref

import fsspec
import pytest

import feedline as fl
from feedline._executors import actors, workers
from stores.filesystems import Jam, Shelf, serve_folder
from stores.readers import from_urls, pixels
from stores.sites import Site, closed_port, download, downloads
from support.waiting import loader_threads, wait_until

SECRET = "a-secret-that-must-not-leak"


class SdkError(Exception):
    """Like the exceptions of a cloud's SDK, this is no OSError."""

    def __init__(self, status_code=None):
        super().__init__(f"the request with {SECRET} failed")
        self.status_code = status_code


def images_on(fs, **options):
    return fl.read_images(".", storage=fl.Storage(filesystem=fs, **options))


def fail_with(error):
    def before(method, path):
        raise error

    return before


@pytest.mark.parametrize(
    ("error", "kind", "tries"),
    [
        (FileNotFoundError("gone"), FileNotFoundError, 1),
        (SdkError(404), FileNotFoundError, 1),
        (PermissionError(SECRET), PermissionError, 1),
        (SdkError(403), PermissionError, 1),
        (TypeError("a bug"), RuntimeError, 1),
        (ConnectionResetError(), fl.StorageError, 3),
        (TimeoutError(), fl.StorageError, 3),
        (SdkError(503), fl.StorageError, 3),
        (SdkError(), fl.StorageError, 3),
    ],
)
def test_exceptions_are_bad_rows_or_are_retried(folder, error, kind, tries):
    fs = Shelf(folder, token=SECRET)
    storage = fl.Storage(filesystem=fs, retries=2)
    dataset = fl.read_images(".", storage=storage)
    fs.before = fail_with(error)
    with pytest.raises(kind, match=rf"fs://class0/.*\(row 0\).*{type(error).__name__}") as caught:
        dataset[0]
    assert fs.calls["cat_file"] == tries
    assert (caught.value.row is None) == (kind is fl.StorageError)
    shown = [
        dataset,
        storage,
        fl.Download(storage=storage),
        *traceback.format_exception(caught.value),
    ]
    assert SECRET not in repr(shown)


def test_passing_failures_and_short_reads_change_no_batch(folder):
    seen = set()

    def is_first(*call):
        return call not in seen and not seen.add(call)

    class Flaky(Shelf):
        def _begin(self, method, path):
            if is_first(method, path):
                raise ConnectionResetError
            return super()._begin(method, path)

        def cat_file(self, path, start=None, end=None):
            data = super().cat_file(path, start, end)
            return data[:-1] if is_first("short", path) else data

    assert pixels(images_on(Flaky(folder))) == pixels(fl.read_images(folder))


def test_a_failed_connection_is_not_taken_for_a_missing_file():
    """HTTPFileSystem.info raises FileNotFoundError for all of these."""
    storage = fl.Storage(filesystem=fsspec.filesystem("http"), retries=1)
    with closed_port() as url, pytest.raises(fl.StorageError, match="at try 2 of 2"):
        fl.read_tar(f"{url}/a.tar", storage=storage)
    for status, kind in {
        403: PermissionError,
        404: FileNotFoundError,
        503: fl.StorageError,
    }.items():
        site = Site(lambda request, status=status: request.answer(status))
        with site, pytest.raises(kind, match=str(status)) as caught:
            fl.read_tar(f"{site.url}/a.tar?sig={SECRET}", storage=storage)
        assert SECRET not in str(caught.value)


def test_a_dead_link_is_a_bad_row_only_on_request():
    with closed_port() as url:
        link = url.replace("http://", f"ftp://user:{SECRET}@") + "/a.jpg"
        with pytest.raises(fl.StorageError, match="ConnectionRefusedError") as caught:
            download(link, storage=fl.Storage(retries=1))
        assert caught.value.row is None
        assert SECRET not in str(caught.value)
        with pytest.raises(fl.StorageError, match="at try 3 of 3") as caught:
            downloads([link], unreachable="bad_row")[0]
        assert caught.value.row == 0


def test_a_server_that_ignores_ranges_is_refused(local):
    shard = (local / "tar/0.tar").read_bytes()
    storage = fl.Storage(filesystem=fsspec.filesystem("http"))
    site = Site(lambda request: request.answer(200, shard))
    with site, pytest.raises(fl.StorageError, match=f"gave {len(shard)} bytes for a range of"):
        pixels(fl.read_tar(f"{site.url}/0.tar", storage=storage))


@pytest.mark.parametrize("method", ["info", "ls", "cat_file"])
def test_ctrl_c_ends_the_wait_for_a_stuck_call(folder, ctrl_c, method):
    fs = Shelf(folder)
    with Jam(method) as fs.before:
        interrupter = threading.Thread(
            target=lambda: fs.before.reached.wait() and os.kill(os.getpid(), signal.SIGINT)
        )
        interrupter.start()
        with pytest.raises(KeyboardInterrupt):
            images_on(fs)[0]
        interrupter.join()


def test_close_does_not_wait_for_a_stuck_read_and_nothing_is_left(folder):
    gc.collect()
    threads_before = set(loader_threads())
    fs = Shelf(folder)
    dataset = images_on(fs)
    with Jam("cat_file") as jam:
        fs.before = jam
        loader = fl.Loader(dataset, 4)
        batches = iter(loader)
        waiter = threading.Thread(target=pytest.raises, args=[fl.FeedlineError, next, batches])
        waiter.start()
        jam.reached.wait()
        loader.close()
        waiter.join()
    assert pixels(dataset) == pixels(fl.read_images(folder))
    remains = weakref.ref(fs)
    del fs, dataset, loader, batches
    wait_until(lambda: gc.collect() >= 0 and remains() is None)
    wait_until(lambda: set(loader_threads()) <= threads_before)


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_has_connections_of_its_own(folder, tmp_path):
    with serve_folder(folder) as site:
        http = fl.Storage(filesystem=fsspec.filesystem("http"))
        datasets = [
            images_on(Shelf(folder)),
            fl.read_images(f"{site.url}/", storage=http),
            fl.read_images(f"simplecache::{site.url}/"),
        ]
        expected = [pixels(dataset) for dataset in datasets]

        def compare():
            assert [pixels(dataset) for dataset in datasets] == expected

        child = multiprocessing.get_context("fork").Process(target=compare)
        child.start()
        compare()
        child.join()
        assert child.exitcode == 0


class NearbyActor(workers.RemoteWorkers, actors.Transport):
    """Gets its dataset as a Ray actor does, but stays in this process."""

    up = 1

    def _create(self, dataset):
        self.server, self.lock = actors.BatchServer(), threading.Lock()
        self.server.open(pickle.loads(pickle.dumps(actors.Parcel.of(dataset))), 1)
        gc.collect()
        return actors.create(1, self)

    def exchange(self, number, request, is_wanted):
        with self.lock:
            return self.server.answer(request)

    def stop(self):
        del self.server


def test_an_actor_reads_through_a_copy_of_the_filesystem(local):
    fs = Shelf(local.parent)
    dataset = from_urls(local.name, fl.Storage(filesystem=fs)).select("image")
    with fl.Loader(dataset, 30, workers=NearbyActor()) as loader:
        (batch,) = loader
    assert list(batch["image"]) == list(fl.read_images(local / "images").column("image"))
    assert fs.calls["cat_file"] == 0


IN_ANOTHER_PROCESS = """
import pickle, sys, threading
import feedline as fl
from stores.filesystems import Jam, Shelf
from stores.readers import pixels

dataset, expected, root = pickle.load(sys.stdin.buffer)
assert pixels(pickle.loads(pickle.dumps(dataset))) == expected

fs = Shelf(root)
loader = fl.Loader(fl.read_images("images", storage=fl.Storage(filesystem=fs)), 4)
fs.before = Jam("cat_file")
threading.Thread(target=list, args=[loader], daemon=True).start()
fs.before.reached.wait()
sys.exit(7)
"""


def test_a_pickle_opens_in_another_process_which_exits_during_a_stuck_read(local):
    storage = fl.Storage(filesystem=Shelf(local.parent))
    again = pickle.loads(pickle.dumps(fl.Storage(filesystem=Shelf(local))))
    parts = [from_urls(local.name, storage), fl.read_tar("tar", storage=again)]
    parts.append(downloads([f"tar://0-0.image::{local}/tar/0.tar"]).rename({"body": "image"}))
    dataset = fl.concat([part.select("image") for part in parts])
    del storage, again, parts
    gc.collect()
    child = subprocess.run(
        [sys.executable, "-c", IN_ANOTHER_PROCESS],
        input=pickle.dumps((dataset, pixels(dataset), local)),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        timeout=60,
    )
    assert child.returncode == 7, child.stderr.decode()
