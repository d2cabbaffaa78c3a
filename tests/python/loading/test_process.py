"""The loader as a guest in someone's process: threads, signals, fork and exit."""

import os
import signal
import subprocess
import sys
import threading

import pytest

import feedline as fl
from support.pictures import training
from support.waiting import loader_threads, wait_until, wait_until_asleep

PREAMBLE = """
import os, sys, threading
import feedline as fl
images = fl.read_images(sys.argv[1]).transform("image", fl.RandomResizedCrop(64))
at_work = threading.Event()
def is_in_loader():
    # This is false while map() tries a function on the first rows.
    if threading.current_thread() is threading.main_thread():
        return False
    at_work.set()
    return True
def slow(row):
    if is_in_loader():
        print("stuck", flush=True)
        threading.Event().wait()
    return {"x": 0}
def in_background(function, argument):
    threading.excepthook = lambda _: None  # the loader is closed under it
    threading.Thread(target=function, args=[argument], daemon=True).start()
    at_work.wait()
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
        "in_background(images.take([0] * 99999).map(lambda _: {'x': is_in_loader()}).column, 'x')",
    ],
)
def test_exit_with_work_in_flight(folder, script):
    for _ in range(2):
        assert finish(start(script, folder)) == (0, "")


def test_exit_while_a_function_is_inside_torch(folder):
    script = """
import torch
def multiply(batch):
    while is_in_loader():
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
    before = set(loader_threads())

    def new_threads():
        return sorted(set(loader_threads()) - before)

    loader = fl.Loader(training(folder), 4)
    assert not new_threads()
    list(loader)
    assert new_threads()
    wait_until_asleep(new_threads, seconds=0.3)  # A thread that spins or polls never passes.
    del loader
    wait_until(lambda: not new_threads())


def test_an_idle_loader_keeps_two_threads_and_goes_on_afterwards(folder):
    before = set(loader_threads())
    dataset = training(folder).take(list(range(30)) * 20)
    loader = fl.Loader(dataset, 50, threads=8)
    batches = iter(loader)
    images = [next(batches)["image"]]
    wait_until(lambda: len(set(loader_threads()) - before) <= 2)
    images += [batch["image"] for batch in batches]
    expected = [batch["image"] for batch in fl.Loader(dataset, 50, threads=1)]
    assert [image.tobytes() for image in images] == [image.tobytes() for image in expected]


def test_breaking_out_of_a_loop_frees_the_memory(folder):
    loader = fl.Loader(training(folder, 224), 4)
    for _ in loader:
        assert loader.stats().as_dict()["memory_bytes"] > 100_000
        break
    wait_until(lambda: loader.stats().as_dict()["memory_bytes"] < 100_000)  # the JPEGs' index stays


def test_a_slow_batch_warns_once_and_leaves_the_gil_free(folder):
    def outlast_the_warning(batch):
        if threading.current_thread() is not threading.main_thread():
            wait_until(lambda: len(seen) > 0)
            # This thread could not watch the trainer sleep if the trainer's wait held the GIL.
            wait_until_asleep(lambda: [threading.main_thread().native_id], seconds=0.005)
        return {"x": batch["label"]}

    dataset = training(folder).map_batches(outlast_the_warning)
    with pytest.warns(fl.FeedlineWarning, match="over 10 s: it is waiting for map_batches") as seen:
        list(fl.Loader(dataset, 10))
    assert len(seen) == 1
