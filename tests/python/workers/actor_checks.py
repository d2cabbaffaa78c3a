"""Checks that need a Ray cluster. test_actors.py runs them in a process of their own."""

import multiprocessing
import os
import signal
import time
import traceback

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
from ray.cluster_utils import Cluster

import feedline as fl
from feedline.ray import Workers
from support.painted_scenes import augmented, checked, write_scenes
from support.pictures import picture
from support.waiting import wait_until
from workers.support import exact, is_running

NUMBERS = fl.from_arrays({"n": np.arange(96)})
NODE = {"num_cpus": 2, "object_store_memory": 100 << 20}


@pytest.fixture(scope="module", autouse=True)
def cluster():
    """The head has no CPUs, as if the trainer had them all."""
    head = NODE | {"num_cpus": 0, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    cluster.add_node(**NODE)
    ray.init(address=cluster.address, log_to_driver=False)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


def test_batches_and_states_are_those_of_a_local_loader(folder, tmp_path):
    files = [file.read_bytes() for file in sorted(folder.glob("*/*"))] * 3
    files[5] = files[40] = b"not an image"
    words = [None if n % 7 == 0 else ["w"] * (n % 3) for n in range(len(files))]
    table = pa.table({"image": files, "label": range(len(files)), "words": words})
    pq.write_table(table, tmp_path / "0.parquet", row_group_size=3, compression="zstd")
    photos = fl.read_images(folder).drop("path")
    steps = fl.RandomResizedCrop(16), fl.ColorJitter(0.4), fl.Normalize([0.4] * 3, [0.2] * 3)
    blocks = fl.read_parquet(tmp_path / "0.parquet")
    dataset = (
        fl.mix([blocks.drop("words"), photos], [2, 1], stop="longest")
        .transform("image", *steps, into="view")
        .transform("image", fl.Resize(9), into="uneven")
        .map_batches(lambda b: {"wide": np.ones((len(b["label"]), 1 + b["label"].max()))})
    )
    options = {"shuffle": "window", "on_error": "replace", "max_errors": 9, "pad_last": True}
    options |= {"rank": 1, "world_size": 2}
    here = fl.Loader(dataset, 8, **options)
    with fl.Loader(dataset, 8, workers=Workers(2), **options) as there:
        with pytest.warns(fl.FeedlineWarning, match="another row took its place"):
            assert exact([*there, *there, *there]) == exact([*here, *here, *here])
        assert there.state_dict() == here.state_dict()
        ours, theirs = here.stats().as_dict(), there.stats().as_dict()
        assert theirs["bad_rows"] == ours["bad_rows"]
        assert theirs["stage_seconds"]["python"] > 0

    with fl.Loader(blocks, 8, shuffle="window", workers=Workers(2)) as there:
        before = fl.Loader(blocks, 5, shuffle="window", rank=0, world_size=3)
        next(iter(before))
        here = fl.Loader(blocks, 8, shuffle="window")
        for loader in here, there:
            loader.load_state_dict(before.state_dict())
        assert exact(list(there)) == exact(list(here))
        assert (
            there.stats().as_dict()["bytes_read"] <= 1.2 * (tmp_path / "0.parquet").stat().st_size
        )


def test_images_are_put_in_the_buckets_of_a_local_loader(folder):
    files = fl.read_images(folder)
    for images in files, files.map(lambda row: {"image": bytes(row["image"])}):
        dataset = images.transform("image", fl.ResizeToBucket(256, multiple=4, crop="random"))
        options = {"bucket_by": "image", "shuffle": True}
        with fl.Loader(dataset, 4, workers=Workers(1), **options) as there:
            assert exact(list(there)) == exact(list(fl.Loader(dataset, 4, **options)))


def do_without_actors(inherited):
    for make in lambda: inherited, lambda: fl.Loader(NUMBERS, 8, workers=Workers(1)):
        with pytest.raises(ValueError, match="parent process, or make a loader without actors"):
            list(make())
    assert len(list(fl.Loader(NUMBERS, 8))) == 12


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_annotations_are_those_of_a_local_loader_and_a_fork_gets_no_actors(tmp_path):
    dataset = augmented(fl.concat(write_scenes(tmp_path)))
    with fl.Loader(dataset, 4, shuffle=True, workers=Workers(1)) as there:
        child = multiprocessing.get_context("fork").Process(target=do_without_actors, args=[there])
        child.start()
        child.join()
        assert child.exitcode == 0
        assert exact(checked(there)) == exact(list(fl.Loader(dataset, 4, shuffle=True)))


def test_errors_keep_their_types(tmp_path):
    def deep_inside(row):
        return {"x": 1 // (int(row["n"]) - 50)}

    with (
        fl.Loader(NUMBERS.map(deep_inside), 8, workers=Workers(1)) as loader,
        pytest.raises(ZeroDivisionError) as caught,
    ):
        list(loader)
    assert "in deep_inside" in "".join(traceback.format_exception(caught.value))

    picture(20, 20).save(tmp_path / "a.png")
    photos = fl.read_images(tmp_path).transform("image", fl.Resize(8))
    (tmp_path / "a.png").unlink()
    with (
        fl.Loader(photos, 1, workers=Workers(1)) as loader,
        pytest.raises(FileNotFoundError, match=r"a\.png") as caught,
    ):
        list(loader)
    assert caught.value.row == 0


def test_work_starts_with_one_actor_and_outlasts_a_stalled_actor_and_a_lost_node(cluster):
    def who(row):
        import psutil

        return {"actor": psutil.Process(os.getppid()).ppid(), "draw": np.random.rand()}

    dataset = NUMBERS.map(who)
    local = fl.Loader(dataset, 4, columns=["n", "draw"], workers=1)
    options = {"resources": {"decoder": 1}}
    doomed = cluster.add_node(**NODE, resources={"decoder": 1})
    loader = fl.Loader(dataset, 4, workers=Workers(2, **options))

    def run_epoch(disturb=lambda batch: None):
        batches = []
        for batch in loader:
            batches.append(batch)
            if len(batches) == 2:
                disturb(batch)
        assert exact([(batch["n"], batch["draw"]) for batch in batches]) == exact(list(local))
        return {int(batch["actor"][0]) for batch in batches}

    (first,) = run_epoch()
    assert loader.stats().as_dict()["workers"]["up"] == 1
    assert "1 of the 2 actors" in str(loader.stats())

    cluster.add_node(**NODE, resources={"decoder": 2})
    wait_until(lambda: len(run_epoch()) == 2)
    try:
        run_epoch(lambda batch: os.kill(first, signal.SIGSTOP))
    finally:
        os.kill(first, signal.SIGCONT)

    run_epoch(lambda batch: cluster.remove_node(doomed, allow_graceful=False))
    wait_until(lambda: len(run_epoch() - {first}) == 2)
    survivors = run_epoch() - {first}
    loader.close()
    wait_until(lambda: not any(map(is_running, survivors)))


def test_stats_say_how_many_actors_are_needed():
    slow = NUMBERS.map(lambda row: time.sleep(0.01) or row)
    with fl.Loader(slow, 8, workers=Workers(1)) as loader:
        for _ in loader:
            time.sleep(0.02)
        stats = loader.stats().as_dict()
    assert stats["bottleneck"] == "workers"
    assert stats["workers"]["needed"] >= 2
    assert f"{stats['workers']['needed'] - 1} more" in stats["advice"]
    assert "raise their count" in stats["advice"]


def test_rows_that_actors_make_are_kept_in_the_callers_folder(tmp_path):
    pq.write_table(pa.table({"n": range(96)}), tmp_path / "0.parquet", row_group_size=8)
    rows = fl.read_parquet(tmp_path).take(np.random.default_rng(0).permutation(96))
    dataset = rows.map(lambda row, rng: {"drawn": rng.random(), "by": os.getpid()})
    with pytest.warns(fl.FeedlineWarning, match="freezes"):
        first, kept, local = (
            dataset.cache(key="v1")[5],
            dataset.materialize(key="v1", workers=Workers(2)),
            dataset.cache(),
        )
    assert first["by"] == os.getpid()
    assert np.flatnonzero(kept.column("by") == os.getpid()).tolist() == [5]
    assert exact(kept.column("drawn")) == exact(local.column("drawn"))


def test_actors_filter_and_flat_map():
    parent = os.getpid()

    def cut(row):
        return [{"large": np.full(5000, row["n"]), "here": os.getpid() == parent}] * 2

    chosen = NUMBERS.filter(lambda row: os.getpid() != parent and row["n"] > 92, workers=Workers(1))
    rows = chosen.flat_map(cut, workers=Workers(1))
    assert rows.column("large")[:, -1].tolist() == [93, 93, 94, 94, 95, 95]
    assert not rows.column("here").any()
