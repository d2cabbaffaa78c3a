"""`feedline cache`, and the eviction of old indexes."""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import feedline as fl
from support.pictures import picture
from support.shards import write_shard

DAY = 24 * 60 * 60


def run(*words, status=0):
    command = [sys.executable, "-m", "feedline", "cache", *words]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result.stdout or result.stderr


def listed(*words):
    entries = json.loads(run("--json", *words))["entries"]
    return {(entry["kind"], entry["dataset"], entry["key"]): entry["bytes"] for entry in entries}


def use(root):
    """Gives a dataset of each kind something in the cache folder, and returns what that is."""
    if not root.exists():
        (root / "photos").mkdir(parents=True)
        picture(300, 200).save(root / "photos/a.jpg", quality=95)
        write_shard(root / "0.tar", [("0.txt", b"text")])
    photos = fl.read_images(root / "photos")
    list(fl.Loader(photos.transform("image", fl.RandomResizedCrop(8)), 1))
    photos.materialize(key="raw")
    fl.read_tar(root / "0.tar")
    return {
        ("JPEG indexes", str(root / "photos"), None),
        ("rows", str(root / "photos"), "raw"),
        ("indexes", str(root), None),
    }


def age(cache, days):
    then = time.time() - days * DAY
    for path in cache.rglob("*"):
        os.utime(path, (then, then))


def files_in(cache):
    return [path for path in cache.rglob("*") if path.is_file()]


def test_everything_is_listed_by_dataset_and_size(tmp_path, cache):
    assert run() == f"Nothing found in {cache}\n"
    expected = use(tmp_path / "a") | {("rows", None, "\\x1b[2J")}
    fl.from_arrays({"n": np.zeros((3, 1 << 20), np.uint8)}).materialize(key="\x1b[2J")
    sizes = listed()
    assert set(sizes) == expected
    assert sum(sizes.values()) == sum(file.stat().st_size for file in files_in(cache))
    _, largest, second, *_ = run().splitlines()
    assert largest.split() == ["3.0", "MiB", time.strftime("%F"), "rows", "-,", "key", "\\x1b[2J"]
    assert second.endswith(f"{tmp_path}/a/photos, key raw")


def test_the_large_values_of_a_flat_map_count(cache):
    inputs = fl.from_arrays({"n": np.arange(3)})
    inputs.flat_map(lambda row: [{"chunk": np.zeros(1 << 20, np.uint8)}], key="chunks")
    (size,) = listed("--clear").values()
    assert size > 3 << 20
    assert not list(cache.glob("rows/*"))


def test_clearing_deletes_what_is_chosen_and_nothing_of_the_users(tmp_path, cache):
    first, second, third = (use(tmp_path / name) for name in ("a", "ab", "c"))
    own = [cache / name for name in ("notes", "rows/a.csv", "indexes/ab/cafe", "jpeg/1.values")]
    md5 = "ab" * 16
    own += [cache / name for name in (f"rows/{md5}.csv", f"rows/{md5}/a", f"indexes/ab/{md5}.jpg")]
    for file in own:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    assert set(listed(tmp_path / "a", "--clear")) == first
    age(cache, 3)
    use(tmp_path / "c")
    assert set(listed("--unused", "2", "--clear")) == second
    assert len(listed("--key", "raw", "--clear")) == 1
    assert set(listed()) == {entry for entry in third if entry[0] != "rows"}
    assert "deleted from" in run("--clear")
    assert sorted(files_in(cache)) == sorted(own)


def test_indexes_that_nothing_has_used_for_a_month_are_evicted(tmp_path, cache):
    unused, used = use(tmp_path / "a"), use(tmp_path / "b")
    age(cache, 29)
    later = use(tmp_path / "c")
    assert set(listed()) == unused | used | later
    age(cache, 31)
    use(tmp_path / "b")
    shutil.rmtree(tmp_path / "c")
    later = use(tmp_path / "c")
    assert set(listed()) == {entry for entry in unused if entry[0] == "rows"} | used | later


@pytest.mark.parametrize("words", [("--format", "csv"), ("--unused", "soon")])
def test_wrong_options_are_refused(words):
    assert words[0] in run(*words, status=2)
