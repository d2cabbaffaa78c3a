"""Waits for events, so that no test depends on how long a sleep is or how busy the machine is."""

import threading
import time
from pathlib import Path

_TASKS = Path("/proc/self/task")
_PATIENCE_SECONDS = 60


def wait_until(condition):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(0.001)


def _status(thread_id):
    """Returns the kernel's fields for one thread, or nothing if the thread has ended."""
    try:
        lines = (_TASKS / str(thread_id) / "status").read_text().splitlines()
    except OSError:
        return {}
    return dict(line.split(":\t", 1) for line in lines if ":\t" in line)


def _threads(is_wanted):
    ids = sorted(int(task.name) for task in _TASKS.iterdir())
    return [one for one in ids if (status := _status(one)) and is_wanted(status)]


def _is_loaders(status):
    return status["Name"].startswith("feedline")


def _is_asleep(status):
    return status.get("State", "").startswith("S")


def loader_threads():
    """Returns the kernel's ids of the threads of every loader in this process."""
    return _threads(_is_loaders)


def _sleep_counts(thread_ids):
    """Returns how often each thread has gone to sleep, or None if any thread is not asleep now."""
    statuses = list(map(_status, thread_ids))
    if not all(map(_is_asleep, statuses)):
        return None
    return [status["voluntary_ctxt_switches"] for status in statuses]


def wait_until_asleep(list_threads, seconds=0):
    """Returns once all the listed threads have slept through the same period of time.

    A thread that only lacks a CPU is runnable, not asleep. A thread that lacks the GIL is woken
    whenever this function reads a file, so it does not count as asleep either.
    """

    def stay_asleep():
        thread_ids = list_threads()
        before = _sleep_counts(thread_ids)
        time.sleep(seconds)
        is_unchanged = before == _sleep_counts(thread_ids) and thread_ids == list_threads()
        return before is not None and is_unchanged

    wait_until(stay_asleep)


def wait_until_idle():
    """Returns once every loader has done all that it can do until the test acts again."""
    caller = str(threading.get_native_id())

    def must_sleep(status):
        # A new thread has no name until it first runs, so any thread that is awake counts.
        return status["Pid"] != caller and (_is_loaders(status) or not _is_asleep(status))

    wait_until_asleep(lambda: _threads(must_sleep))
