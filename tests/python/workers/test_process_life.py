"""How worker processes start, die and end."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
import time

import numpy as np
import psutil
import pytest

import feedline as fl
from support.waiting import wait_until
from workers.support import is_running

NUMBERS = fl.from_arrays({"n": np.arange(64)})
WHO = NUMBERS.map(lambda row: {"worker": os.getpid(), "server": os.getppid()})


@pytest.mark.parametrize("victim", ["worker", "server"])
def test_no_row_is_lost_when_processes_are_killed(victim):
    rows, killed = [], set()
    for step, batch in enumerate(fl.Loader(WHO, 4, workers=2, prefetch=2)):
        rows += batch["n"].tolist()
        if step % 6 == 0:
            killed.add(int(batch[victim][0]))
            os.kill(batch[victim][0], signal.SIGKILL)
            wait_until(lambda: not any(map(is_running, killed)))
    assert rows == list(range(64))
    assert len(killed) == 3


def test_a_row_is_made_again_if_its_worker_dies_once(tmp_path):
    def once(row):
        if row["n"] == 21 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return {"twice": 2 * row["n"]}

    batches = list(fl.Loader(NUMBERS.map(once), 16, workers=1))
    assert np.concatenate([batch["twice"] for batch in batches]).tolist() == list(range(0, 128, 2))
    assert (tmp_path / "died").exists()


def test_a_row_that_kills_workers_is_a_bad_row():
    def deadly(row):
        if row["n"] == 21:
            os.kill(os.getpid(), signal.SIGKILL)
        if row["n"] == 22:
            os._exit(3)
        return {"twice": 2 * row["n"]}

    dataset = NUMBERS.map(deadly)
    with pytest.raises(fl.FeedlineError, match=r"row 21: map\(deadly\).* by signal 9") as caught:
        list(fl.Loader(dataset, 16, workers=2))
    assert caught.value.row == 21

    loader = fl.Loader(dataset, 16, workers=2, on_error="replace", max_errors=2)
    with pytest.warns(fl.FeedlineWarning, match="row 21"):
        batches = list(loader)
    assert all((batch["twice"] == 2 * batch["n"]).all() for batch in batches)
    assert np.flatnonzero(~np.concatenate([b["valid"] for b in batches])).tolist() == [21, 22]
    assert "exit status 3" in loader.stats().as_dict()["bad_rows"][1]["error"]


def test_a_row_that_kills_the_fork_server_too_is_a_bad_row():
    trainer = os.getpid()

    def deadly(row):
        if row["n"] == 21 and os.getpid() != trainer:
            os.killpg(os.getppid(), signal.SIGKILL)
        return row

    with pytest.raises(fl.FeedlineError, match=r"row 21: .* ended 3 worker processes"):
        list(fl.Loader(NUMBERS.map(deadly), 64, workers=1))


def test_workers_that_cannot_start_are_an_error():
    class Fatal:
        def __call__(self, row):
            return row

        def __reduce__(self):
            return os._exit, (7,)

    dataset = NUMBERS.map(Fatal())
    with pytest.raises(fl.FeedlineError, match=r"as soon as they start, with exit status 7"):
        list(fl.Loader(dataset, 8, workers=1, on_error="replace"))
    assert len(list(fl.Loader(dataset, 8, workers=0))) == 8


@pytest.mark.parametrize("closes", [True, False])
def test_workers_end_with_their_loader_even_in_the_middle_of_a_call(closes, tmp_path):
    def stuck(row):
        if row["n"] == 9:
            (tmp_path / "stuck").touch()
            time.sleep(999)
        return row

    descriptors = psutil.Process().num_fds()
    loader = fl.Loader(WHO.map(stuck), 8, workers=1, prefetch=1)
    batches = iter(loader)
    batch = next(batches)
    wait_until((tmp_path / "stuck").exists)
    if closes:
        loader.close()
        wait_until(lambda: psutil.Process().num_fds() <= descriptors)
    assert is_running(int(batch["worker"][0])) != closes
    del loader, batches
    gc.collect()
    assert not psutil.pid_exists(int(batch["worker"][0]))
    assert not psutil.pid_exists(int(batch["server"][0]))
    wait_until(lambda: psutil.Process().num_fds() <= descriptors)


@pytest.mark.filterwarnings("ignore:os.fork")
def test_a_forked_child_has_workers_of_its_own():
    loader = fl.Loader(WHO, 32, workers=1)
    ours = {int(batch["worker"][0]) for batch in loader}
    if (child := os.fork()) == 0:
        try:
            theirs = {int(batch["worker"][0]) for batch in loader}
            loader.close()
            os._exit(bool(ours & theirs))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert {int(batch["worker"][0]) for batch in loader} == ours


def start(script):
    return subprocess.Popen(
        [sys.executable, "-u", "-c", textwrap.dedent(script)],
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def test_nothing_outlives_a_trainer_that_is_killed():
    script = """
        import os, subprocess, time
        import feedline as fl

        def stuck(row):
            if os.getpid() != trainer and row["n"] == 1:
                print(os.getpid(), os.getppid(), subprocess.Popen(["sleep", "999"]).pid)
                time.sleep(999)
            return row

        trainer = os.getpid()
        rows = fl.from_sequence([{"n": 0}, {"n": 1}]).map(stuck)
        batches = iter(fl.Loader(rows, 1, workers=1, prefetch=1))
        next(batches)
        if os.fork() == 0:  # It holds the trainer's sockets open.
            time.sleep(999)
        print("forked")
        time.sleep(999)
    """
    with start(script) as trainer:
        try:
            processes, _ = sorted(trainer.stdout.readline() for _ in range(2))
            trainer.kill()
            for process in processes.split():
                wait_until(lambda process=process: not is_running(int(process)))
        finally:
            os.killpg(trainer.pid, signal.SIGKILL)


def test_a_script_needs_no_guard_and_its_workers_survive_ctrl_c(ctrl_c):
    script = """
        import dataclasses, os, signal, time
        from PIL import ImageFile
        import feedline as fl

        print("the script runs")
        ImageFile.LOAD_TRUNCATED_IMAGES = True

        @dataclasses.dataclass
        class Target:
            n: int
            is_lenient: bool

        def label(row):
            target = Target(int(row["n"]), ImageFile.LOAD_TRUNCATED_IMAGES)
            return {"target": target, "by": os.getpid()}

        loader = fl.Loader(fl.from_sequence([{"n": 5}]).map(label), 1, workers=1)
        (before,) = loader
        try:
            os.killpg(0, signal.SIGINT)
            time.sleep(60)
        except KeyboardInterrupt:
            list(loader)
            (after,) = loader
        is_same_worker = after["by"][0] == before["by"][0] != os.getpid()
        print(after["target"] == [Target(5, True)], is_same_worker)
    """
    with start(script) as trainer:
        assert trainer.stdout.read() == "the script runs\nTrue True\n"
    assert trainer.returncode == 0


def test_a_spawned_trainers_workers_have_its_classes_arguments_and_modules(tmp_path):
    """torch.multiprocessing.spawn starts ranks in this way, and torch.hub loads modules so."""
    (tmp_path / "hub").mkdir()
    (tmp_path / "hub/options.py").write_text("import sys\nSIZE = int(sys.argv[1])")
    script = """
        import dataclasses, multiprocessing, sys
        import feedline as fl

        sys.path.append(sys.path[0] + "/hub")
        import options
        sys.path.pop()

        @dataclasses.dataclass
        class Target:
            size: int

        def label(row):
            return {"target": Target(options.SIZE)}

        def train():
            (batch,) = fl.Loader(fl.from_sequence([{"n": 5}]).map(label), 1, workers=1)
            print(batch["target"] == [Target(7)])

        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=train).start()
    """
    (tmp_path / "train.py").write_text(textwrap.dedent(script))
    assert subprocess.check_output([sys.executable, tmp_path / "train.py", "7"]) == b"True\n"


def test_a_worker_gets_the_classes_of_values_that_its_function_never_names():
    script = """
        import dataclasses, threading
        import feedline as fl

        @dataclasses.dataclass
        class Common:
            n: int

        class Rare(Common):
            pass

        class Unrelated:
            lock = threading.Lock()

        values = [Rare(n) if n == 13 else Common(n) for n in range(40)]
        rows = fl.from_arrays({"n": range(40)}).with_column("value", values)
        (batch,) = fl.Loader(rows.map(lambda row: {"m": row["value"].n}), 40, workers=1)
        print(batch["m"].tolist() == list(range(40)), batch["value"] == values)
        print(len(rows.filter(lambda row: row["value"].n < 20, workers=1)))
    """
    with start(script) as trainer:
        assert trainer.stdout.read() == "True True\n20\n"
