"""The loader as a guest in someone's process: threads, signals, fork and exit."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import feedline as fl
from support.pictures import training

PREAMBLE = """
import os, sys, threading, time
import feedline as fl
images = fl.read_images(sys.argv[1]).transform("image", fl.RandomResizedCrop(64))
def slow(row):
    if threading.current_thread() is not threading.main_thread():
        print("stuck", flush=True)
        time.sleep(1000)
    return {"x": 0}
def in_background(function, argument):
    threading.excepthook = lambda _: None  # the loader is closed under it
    threading.Thread(target=function, args=[argument], daemon=True).start()
    time.sleep(0.2)
"""


def start(script, folder, **options):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PREAMBLE + script, folder]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes, **options)


def finish(process):
    try:
        _, errors = process.communicate(timeout=60)
    finally:
        process.kill()
    return process.returncode, errors


def loader_threads():
    names = []
    for task in Path("/proc/self/task").iterdir():
        try:
            names.append((task / "comm").read_text())
        except OSError:  # it has just ended
            continue
    return sum(name.startswith("feedline") for name in names)


def await_true(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    "script", ["list(fl.Loader(images.map(slow), 4))", "images.map(slow).map(lambda row: row)"]
)
def test_ctrl_c_interrupts_a_wait_that_would_never_end(folder, script, ctrl_c):
    process = start(script, folder)
    assert process.stdout.readline() == "stuck\n"
    process.send_signal(signal.SIGINT)
    code, errors = finish(process)
    assert code == -signal.SIGINT
    assert errors.endswith("KeyboardInterrupt\n")


@pytest.mark.parametrize(
    "script",
    [
        "batches = iter(fl.Loader(images, 4)); batch = next(batches)",
        "loader = fl.Loader(images.map(lambda row: {'x': sum(range(9999))}), 4); list(loader)",
        "in_background(list, fl.Loader(images.map(slow), 4))",
        "in_background(images.take([0] * 99999).map(lambda row: {'x': 0}).column, 'x')",
    ],
)
def test_exit_with_work_in_flight(folder, script):
    for _ in range(2):
        assert finish(start(script, folder)) == (0, "")


def test_exit_while_a_function_is_inside_torch(folder):
    script = """
import torch
def multiply(batch):
    while threading.current_thread() is not threading.main_thread():
        torch.ones(200, 200) @ torch.ones(200, 200)
    return {"x": batch["label"]}
in_background(list, fl.Loader(images.map_batches(multiply), 4))
"""
    for _ in range(2):
        assert finish(start(script, folder)) == (0, "")


def test_both_sides_of_a_fork_go_on(folder):
    script = """
def digest(batches):
    return [(batch["image"].sum(), list(batch["x"])) for batch in batches]
loader = fl.Loader(images.map(lambda row: {"x": row["label"]}), 4, shuffle=True)
expected = digest(loader)
for round in range(12):
    loader.set_epoch(0)
    batches = iter(loader)
    first = next(batches)
    child = os.fork()
    if child == 0 and round % 2:
        sys.exit(0)
    assert digest([first, *batches]) == expected
    if child == 0:
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""
    assert finish(start(script, folder)) == (0, "")


def test_threads_follow_affinity_and_not_omp(folder):
    script = """
cpus = os.sched_getaffinity(0)
threads = lambda: fl.Loader(images, 4).stats().as_dict()["threads"]
before = threads()
os.sched_setaffinity(0, [min(cpus)])
print(before, threads())
"""
    process = start(script, folder, env={**os.environ, "OMP_NUM_THREADS": "1"})
    here = fl.Loader(training(folder), 4).stats().as_dict()["threads"]
    assert process.communicate()[0] == f"{here} 1\n"


def test_few_open_files_are_enough(folder):
    script = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (5, 5))
assert len(list(fl.Loader(images.take([0] * 2000), 100, threads=8))) == 20
"""
    assert finish(start(script, folder)) == (0, "")


def test_idle_threads_sleep_and_a_dropped_loader_ends_them(folder):
    before = loader_threads()
    loader = fl.Loader(training(folder), 4)
    assert loader_threads() <= before
    list(loader)
    assert loader_threads() > before

    def wakeups():
        tasks = [
            task
            for task in Path("/proc/self/task").iterdir()
            if "feedline" in (task / "comm").read_text()
        ]
        return [(task / "status").read_text().split("\nvoluntary")[1] for task in tasks]

    def is_asleep():
        first = wakeups()
        time.sleep(0.3)
        return wakeups() == first

    await_true(is_asleep)
    del loader
    await_true(lambda: loader_threads() <= before)


def test_breaking_out_of_a_loop_frees_the_memory(folder):
    loader = fl.Loader(training(folder, 224), 4)
    for _ in loader:
        assert loader.stats().as_dict()["memory_bytes"] > 100_000
        break
    await_true(lambda: loader.stats().as_dict()["memory_bytes"] < 100_000)  # the JPEGs' index stays


def test_a_slow_batch_warns_once_and_leaves_the_gil_free(folder):
    ready = threading.Event()
    ready.set()
    dataset = training(folder).map_batches(lambda batch: {"x": [ready.wait()] * len(batch["path"])})
    ready.clear()
    threading.Timer(10.5, ready.set).start()  # which could not fire if the wait held the GIL
    with pytest.warns(fl.FeedlineWarning, match="over 10 s: it is waiting for map_batches") as seen:
        list(fl.Loader(dataset, 10))
    assert len(seen) == 1
