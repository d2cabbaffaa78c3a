"""The seek index of JPEGs changes only speed, and needs nothing from the user."""

import io
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline as fl
from support.pictures import picture
from support.shards import write_shard

COUNT = 24


def photograph(seed, **options):
    saved = io.BytesIO()
    options = {"quality": 92, "subsampling": seed % 3, "optimize": seed % 2} | options
    picture(300 + seed, 200, seed).save(saved, "JPEG", **options)
    return saved.getvalue()


@pytest.fixture(scope="module")
def photographs():
    return [photograph(n, restart_marker_rows=n % 4 == 3) for n in range(COUNT)]


@pytest.fixture(scope="module")
def progressive():
    return [photograph(n, restart_marker_rows=n % 4 == 3, progressive=True) for n in range(COUNT)]


each_kind = pytest.mark.parametrize("kind", ["photographs", "progressive"])


def write_folder(root, files):
    root.mkdir(exist_ok=True)
    for n, data in enumerate(files):
        (root / f"{n:02}.jpg").write_bytes(data)
    return root


@pytest.fixture
def photos(photographs, tmp_path):
    return write_folder(tmp_path / "photos", photographs)


def epoch(dataset, step=None, **options):
    """The pixels of an epoch, and how many indexes were found and built for it."""
    dataset = dataset.transform("image", step or fl.RandomResizedCrop(64))
    with fl.Loader(dataset, 4, prefetch=1, **options) as loader:
        pixels = np.concatenate([batch["image"] for batch in loader])
        counts = loader.stats().as_dict()["jpeg_indexes"]
    return pixels, (counts["found"], counts["built"])


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


@each_kind
@pytest.mark.parametrize("step", [fl.RandomResizedCrop(64), fl.RandomCrop(50)], ids=repr)
def test_cold_warm_and_off_give_the_same_pixels(kind, step, request, tmp_path, cache, monkeypatch):
    photos = write_folder(tmp_path / "photos", request.getfixturevalue(kind))
    cold, counts = epoch(fl.read_images(photos), step)
    assert counts == (0, COUNT)
    assert 0 < size_of(cache) <= (0.06 if kind == "progressive" else 0.03) * size_of(photos)
    warm, counts = epoch(fl.read_images(photos), step)
    assert counts == (COUNT, 0)
    monkeypatch.setenv("FEEDLINE_JPEG_INDEX", "off")
    off, counts = epoch(fl.read_images(photos), step)
    assert counts == (0, 0)
    assert np.array_equal(cold, warm)
    assert np.array_equal(cold, off)


def test_a_rank_gains_from_rows_that_another_saw_first(photos, cache):
    dataset = fl.read_images(photos).transform("image", fl.RandomResizedCrop(64))
    ranks = [fl.Loader(dataset, 4, shuffle=True, rank=rank, world_size=3) for rank in range(3)]
    seen = {
        (rank, path)
        for _ in range(6)
        for rank, loader in enumerate(ranks)
        for batch in loader
        for path in batch["path"]
    }
    counts = [loader.stats().as_dict()["jpeg_indexes"] for loader in ranks]
    found, built = (sum(count[name] for count in counts) for name in ("found", "built"))
    # A rank alone would build an index for each row that it has seen. Two ranks that work ahead
    # may still build the same index.
    assert COUNT <= built <= len(seen) - COUNT / 2
    assert found + built == 6 * COUNT
    assert 0 < size_of(cache) <= 0.03 * size_of(photos)


def test_a_file_that_changes_never_meets_its_old_index(photos, photographs, monkeypatch):
    epoch(fl.read_images(photos))
    size = len(photographs[5])
    write_folder(photos, [photograph(5, quality=80).ljust(size, b"\0"), *photographs[1:]])
    pixels, counts = epoch(fl.read_images(photos))
    assert counts == (COUNT - 1, 1)
    monkeypatch.setenv("FEEDLINE_JPEG_INDEX", "off")
    assert np.array_equal(pixels, epoch(fl.read_images(photos))[0])


@each_kind
@pytest.mark.parametrize("ending", ["keys", "values"])
def test_a_damaged_index_is_built_again(kind, ending, request, tmp_path, cache):
    photos = write_folder(tmp_path / "photos", request.getfixturevalue(kind))
    expected, _ = epoch(fl.read_images(photos))
    [file] = cache.glob(f"jpeg/*.{ending}")
    file.write_bytes(np.random.default_rng(0).bytes(file.stat().st_size - 3))
    for counts in (0, COUNT), (COUNT, 0):
        pixels, got = epoch(fl.read_images(photos))
        assert (got, np.array_equal(pixels, expected)) == (counts, True)


def test_without_a_cache_folder_indexes_stay_in_memory(photos, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", os.devnull)
    dataset = fl.read_images(photos).transform("image", fl.RandomResizedCrop(64))
    loader = fl.Loader(dataset, 2, prefetch=1, memory_limit="4MB")
    for _ in range(2):
        list(loader)
    assert loader.stats().as_dict()["jpeg_indexes"] == {"found": COUNT, "built": COUNT}


@pytest.mark.parametrize("setting", ["", "off"])
def test_damage_is_found_whichever_crop_is_drawn(setting, photographs, tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_JPEG_INDEX", setting)
    mended = photographs[0][:-300] + b"\xff\xd9"
    dataset = fl.read_images(write_folder(tmp_path, [mended]))
    for step in [fl.CenterCrop(1), fl.RandomResizedCrop(8, scale=(0.01, 0.01))] * 2:
        with pytest.raises(fl.FeedlineError, match="its data ends before its last pixel"):
            epoch(dataset, step)


@pytest.mark.parametrize("kind", ["folder", "parquet", "tar"])
def test_the_command_builds_them_ahead_of_time(kind, photos, photographs, tmp_path):
    path = {"folder": photos, "parquet": tmp_path / "a.parquet", "tar": tmp_path / "a.tar"}[kind]
    pq.write_table(pa.table({"image": photographs}), tmp_path / "a.parquet")
    write_shard(tmp_path / "a.tar", [(f"{n}.image", data) for n, data in enumerate(photographs)])
    subprocess.run([sys.executable, "-m", "feedline", "index", path], check=True)
    read = {"folder": fl.read_images, "parquet": fl.read_parquet, "tar": fl.read_tar}[kind]
    assert epoch(read(path), shuffle=True)[1] == (COUNT, 0)


def test_any_choice_of_files_finds_the_same_indexes(photographs, tmp_path):
    (tmp_path / "data").mkdir()
    for part in range(2):
        write_folder(tmp_path / f"data/{part}", photographs[part::2])
    epoch(fl.read_images(tmp_path / "data"))
    assert epoch(fl.read_images(sorted(tmp_path.glob("data/1/*"))))[1] == (COUNT // 2, 0)


@pytest.mark.parametrize("kind", ["folder", "pattern", "tar"])
def test_datasets_side_by_side_have_a_file_each(kind, photographs, tmp_path, cache):
    for name in "cats", "dogs":
        folder = write_folder(tmp_path / name, photographs[:4])
        write_shard(tmp_path / f"{name}-0.tar", [("0.image", photographs[0])])
        dataset = {
            "folder": fl.read_images(folder),
            "pattern": fl.read_images(f"{folder}/*.jpg"),
            "tar": fl.read_tar(tmp_path / f"{name}-0.tar"),
        }[kind]
        assert epoch(dataset)[1] == (0, len(dataset))
    assert len(list(cache.glob("jpeg/*.keys"))) == 2


def test_a_large_concat_adds_nothing_to_the_file_of_another_dataset(photographs, tmp_path):
    parts = [fl.read_images(write_folder(tmp_path / f"{n}", [photographs[n]])) for n in range(10)]
    assert [epoch(fl.concat(parts))[1] for _ in range(2)] == [(0, 10), (10, 0)]
    assert [epoch(part)[1] for part in parts[6:8]] == [(1, 0), (0, 1)]


@pytest.mark.parametrize(("is_progressive", "limit"), [(False, "3MB"), (True, "6MB")])
def test_a_large_photograph_is_walked_in_little_memory(is_progressive, limit, tmp_path):
    large = picture(400, 300).resize((4000, 3000))
    large.save(tmp_path / "a.jpg", subsampling=0, progressive=is_progressive)
    assert epoch(fl.read_images(tmp_path), memory_limit=limit)[1] == (0, 1)


def test_progressive_files_give_the_pixels_of_their_baseline_twins(
    photographs, progressive, tmp_path
):
    """Pillow saves the same coefficients either way."""
    twins = write_folder(tmp_path / "a", photographs), write_folder(tmp_path / "b", progressive)
    for step in fl.RandomResizedCrop(64), fl.Resize((8, 8)), fl.RandomCrop(50):
        assert np.array_equal(*(epoch(fl.read_images(twin), step)[0] for twin in twins))


def test_a_change_in_the_last_scan_is_not_hidden_by_the_old_index(progressive, tmp_path):
    step = fl.CenterCrop(1)
    assert epoch(fl.read_images(write_folder(tmp_path / "a", progressive[:1])), step)[1] == (0, 1)
    cut = progressive[0][:-30] + b"\xff\xd9"
    with pytest.raises(fl.FeedlineError, match=r"00\.jpg.*the JPEG is damaged: .*premature end"):
        epoch(fl.read_images(write_folder(tmp_path / "a", [cut])), step)


def test_unusual_progressions_are_left_to_libjpeg(progressive, tmp_path):
    whole = progressive[0]
    last = whole.rindex(b"\xff\xda")
    table = whole[whole.index(b"\xff\xdb") :][:69]
    files = [whole[:last] + b"\xff\xd9", whole[:last] + table + whole[last:]]
    pixels, counts = epoch(fl.read_images(write_folder(tmp_path / "a", files)), fl.DecodeImage())
    assert counts == (0, 0)
    for ours, file in zip(pixels, files, strict=True):
        theirs = np.asarray(Image.open(io.BytesIO(file))).transpose(2, 0, 1)
        # Releases of libjpeg-turbo smooth unfinished blocks in slightly different ways.
        assert np.abs(ours.astype(int) - theirs).mean() < 0.5
