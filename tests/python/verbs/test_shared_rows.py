"""Several processes that keep rows in one cache folder."""

import os
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support.launching import run
from support.shards import write_shard
from support.videos import encode

# The children are forked from a script, because eight fresh interpreters take too long to start.
SCRIPT = """
import os, signal, sys, time, traceback, warnings
import numpy as np
import feedline as fl

warnings.simplefilter("error")
calls = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
ROWS, started, fatal, fatal_signal = 400, False, None, signal.SIGKILL

def work(row):
    if started:
        os.write(calls, f"{os.getpid()} {row['n']}\\n".encode())
        time.sleep(0.002)
    if row["n"] == fatal:
        os.kill(os.getpid(), fatal_signal)
    return {"square": row["n"] ** 2}

dataset = fl.from_arrays({"n": np.arange(ROWS)}).map(work)
started = True

def in_children(count, body):
    children = []
    for rank in range(count):
        if child := os.fork():
            children.append(child)
            continue
        try:
            body(rank)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]

def check(kept, **options):
    for batch in fl.Loader(kept, 10, shuffle=True, **options):
        assert (batch["square"] == batch["n"] ** 2).all()
"""


def calls_of(program, folder):
    """Returns the process and the row of each call of the function."""
    run("-c", SCRIPT + program, folder / "calls")
    return np.loadtxt(folder / "calls", np.int64).T


def test_eight_processes_share_the_filling(tmp_path):
    program = """
assert in_children(8, lambda _: check(dataset.materialize(key="v1"))) == [0] * 8
"""
    processes, rows = calls_of(program, tmp_path)
    assert set(rows) == set(range(400))
    assert len(rows) <= 400 + 8 * 2
    assert sum(count > 2 for count in Counter(processes).values()) > 2


def test_ranks_read_the_rows_that_other_ranks_have_made(tmp_path):
    program = """
kept = dataset.cache(key="v1")
for seed in 1, 2:
    assert in_children(8, lambda rank: check(kept, seed=seed, rank=rank, world_size=8)) == [0] * 8
"""
    _, rows = calls_of(program, tmp_path)
    assert set(rows) == set(range(400))
    assert len(rows) < 400 * 1.25


def test_separate_jobs_in_one_order_share_the_filling(tmp_path):
    program = """
kept = dataset.cache(key="v1")
assert in_children(4, lambda _: check(kept, threads=1, shard=False)) == [0] * 4
"""
    _, rows = calls_of(program, tmp_path)
    assert set(rows) == set(range(400))
    assert len(rows) < 400 * 1.25


def test_jobs_in_any_orders_and_batch_sizes_all_finish(tmp_path):
    program = """
def job(number):
    mapped = kept.map_batches(lambda batch: {"first": np.full(len(batch["n"]), batch["n"][0])})
    loader = fl.Loader(mapped, 3 + 20 * number, shuffle=True, seed=number // 2, threads=1)
    batches = list(loader)
    assert sorted(np.concatenate([batch["n"] for batch in batches])) == list(range(ROWS))
    for batch in batches:
        assert (batch["square"] == batch["n"] ** 2).all()
        assert (batch["first"] == batch["n"][0]).all()

kept = dataset.cache(key="v1")
assert in_children(6, job) == [0] * 6
"""
    _, rows = calls_of(program, tmp_path)
    assert len(rows) < 400 * 1.25


@pytest.mark.parametrize("trouble", ["SIGKILL", "SIGSTOP", "idle"])
def test_a_job_does_not_depend_on_another_that_has_claimed_its_rows(trouble, tmp_path):
    program = f"""
kept, trouble = dataset.cache(key="v1"), "{trouble}"
ready, says_ready = os.pipe()
if (holder := os.fork()) == 0:
    if trouble != "idle":
        fatal, fatal_signal = 15, getattr(signal, trouble)
    batches = iter(fl.Loader(kept, 10))
    next(batches)
    os.write(says_ready, b"!")
    time.sleep(200)
if trouble == "idle":
    os.read(ready, 1)
else:
    os.waitid(os.P_PID, holder, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
squares = np.concatenate([batch["square"] for batch in fl.Loader(kept, 10, prefetch=20)])
os.kill(holder, signal.SIGKILL)
assert squares.tolist() == [n * n for n in range(ROWS)]
"""
    _, rows = calls_of(program, tmp_path)
    assert len(rows) < 400 * 1.25


def test_the_others_take_over_from_a_process_that_is_killed(tmp_path):
    program = """
fatal = 300
assert in_children(1, lambda _: dataset.materialize(key="v1")) == [-signal.SIGKILL]
fatal = None
assert in_children(2, lambda _: check(dataset.materialize(key="v1"))) == [0, 0]
"""
    _, rows = calls_of(program, tmp_path)
    assert set(rows) == set(range(400))
    assert len(rows) < 400 + 150


def test_rows_without_a_key_do_not_outlive_a_killed_process_for_long(tmp_path, cache):
    calls_of("fatal = 20\nin_children(1, lambda _: dataset.materialize())", tmp_path)
    alive = fl.from_arrays({"n": np.arange(3)}).materialize()
    for about in cache.glob("rows/*/about"):
        os.utime(about, (0, 0))
    assert len(list(cache.glob("rows/*"))) == 2
    alive.materialize()
    (left,) = cache.glob("rows/*/about")
    assert (left.parent / "index").stat().st_size == 3 * 32


def test_another_interpreter_finds_the_rows_of_every_kind_of_source(folder, tmp_path, cache):
    pq.write_table(pa.table({"x": [0.5, 2.0], "t": ["a", None]}), tmp_path / "a.parquet")
    (tmp_path / "a.csv").write_text("x,t\n1.5,a\n2.5,b\n")
    write_shard(tmp_path / "a.tar", [("0.txt", b"text")])
    encode(tmp_path / "a.mp4", frames=6)
    program = f"""
import feedline as fl
table = fl.read_parquet("{tmp_path}/a.parquet")
for dataset in (
    fl.read_images("{folder}").transform("image", fl.Resize(4)).split(0.5)[0],
    fl.read_videos("{tmp_path}/a.mp4", frames=2, clips="all"),
    fl.read_tar("{tmp_path}/a.tar"),
    fl.mix([table, fl.read_csv("{tmp_path}/a.csv")], [1, 2], stop="longest"),
    table.with_column("n", [1, 2]).map(lambda row: dict(m=1)).cache().materialize(),
    fl.from_sequence([dict(tags=set("abcdef"))]),
):
    dataset.materialize(key="v1")
"""
    run("-c", program)
    exec(program, {})
    assert len(list(cache.glob("rows/[0-9a-f]*"))) == 6
