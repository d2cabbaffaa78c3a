"""Large files of lines: pieces, blocks, each rank's share, and the cache folder."""

import json
import os
import pickle
import shutil
from itertools import islice

import pytest

import feedline as fl
from support.corpora import COMPRESSIONS, as_lines, documents, fast_gzip, zstd
from support.tables import rows_of, values_of

pytestmark = pytest.mark.filterwarnings("ignore:the shuffle window")

MIB = 2**20
ALL_COMPRESSIONS = pytest.mark.parametrize("compression", COMPRESSIONS)


@pytest.fixture(scope="module")
def rows():
    """These are longer than the most of a zstd frame that is read in place."""
    return documents(21 * MIB)


@pytest.fixture(scope="module")
def files(rows, tmp_path_factory):
    folder, text = tmp_path_factory.mktemp("corpus"), as_lines(rows)
    for name, compress in COMPRESSIONS.items():
        (folder / name).write_bytes(compress(text))
    return folder


def pairs(rows):
    return [(row["id"], row["text"]) for row in rows]


def epoch(dataset, **options):
    return rows_of(fl.Loader(dataset, 256, **options), "id", "text")


def cached_files(cache):
    return {path: path.stat().st_ino for path in cache.glob("indexes/*/*")}


@ALL_COMPRESSIONS
def test_ranks_get_each_row_once_and_read_their_shares(compression, rows, files, cache):
    path = files / compression
    assert epoch(fl.read_json(path)) == pairs(rows)
    scanned = cached_files(cache)
    found, bytes_read = [], 0
    for rank in range(2):
        loader = fl.Loader(fl.read_json(path), 32, shuffle=True, rank=rank, world_size=2)
        found += rows_of(loader, "id", "text")
        bytes_read += loader.stats().as_dict()["bytes_read"]
    assert sorted(found) == pairs(rows)
    assert cached_files(cache) == scanned
    # The ranks share one block, which in a long zstd frame may be the large first one.
    most = {"plain": 1, "zstd": 1.6}.get(compression, 1.25)
    assert 0.7 < bytes_read / path.stat().st_size <= most


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_unshuffled_ranks_read_their_shares(compression, rows, files):
    path, found, bytes_read = files / compression, [], 0
    for rank in range(2):
        loader = fl.Loader(fl.read_json(path), 32, rank=rank, world_size=2)
        found += rows_of(loader, "id", "text")
        bytes_read += loader.stats().as_dict()["bytes_read"]
    assert found == pairs(rows)
    assert bytes_read / path.stat().st_size <= 1.25


@pytest.mark.parametrize("compression", ["plain", "gzip", "zstd"])
def test_what_the_cache_folder_loses_is_made_again(compression, rows, files, cache):
    dataset = fl.read_json(files / compression)
    expected = epoch(dataset, shuffle=True)
    saved = pickle.dumps(dataset)
    assert len(saved) < 2000
    for path in cached_files(cache):
        path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert epoch(pickle.loads(saved), shuffle=True) == expected
    shutil.rmtree(cache / "indexes")
    assert epoch(dataset, shuffle=True) == expected


def test_only_long_zstd_frames_need_a_cache_folder(rows, files, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", os.devnull)
    with pytest.raises(OSError, match=r"set FEEDLINE_CACHE_DIR.*pzstd or gzip"):
        fl.read_json(files / "zstd")
    for name in "plain", "gzip", "zstd frames":
        assert sorted(epoch(fl.read_json(files / name), shuffle=True)) == pairs(rows)


@pytest.mark.parametrize("shift", [-2, -1, 0, 1])
def test_a_line_at_the_edge_of_a_piece_is_read_once(shift, tmp_path):
    lines = ["a" * (4 * MIB - 2 + shift), "", "b", "c"]
    (tmp_path / "edge.txt").write_bytes("\r\n".join(lines).encode() + b"\n\xff")
    dataset = fl.read_text(tmp_path / "edge.txt")
    assert values_of(dataset.limit(4), "text") == lines
    with pytest.raises(fl.DataError, match=r"line 5 \(row 4\)"):
        dataset[4]


@ALL_COMPRESSIONS
def test_a_row_may_span_pieces_and_restarts(compression, rows, tmp_path):
    long = "".join(row["text"] for row in rows[:1800])
    expected = [rows[0], {"id": 1, "text": long}, *rows[2:900], {"id": 0.5, "text": ""}]
    (tmp_path / "long.jsonl").write_bytes(COMPRESSIONS[compression](as_lines(expected)))
    assert epoch(fl.read_json(tmp_path / "long.jsonl")) == pairs(expected)


@pytest.mark.parametrize("compress", [bytes, fast_gzip, zstd])
def test_a_long_array_is_read_in_blocks(compress, rows, tmp_path):
    escaped = [
        row | {"text": row["text"].replace("a", '\\"]')}
        for row in rows[: 6000 if compress is zstd else 1500]
    ]
    (tmp_path / "array.json").write_bytes(compress(json.dumps(escaped).encode()))
    assert sorted(epoch(fl.read_json(tmp_path / "array.json"), shuffle=True)) == pairs(escaped)


def test_a_state_fits_a_copy_of_the_data_and_nothing_else(rows, tmp_path):
    for folder, text in ("a", "same"), ("copy", "same"), ("other", "diff"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "0.jsonl").write_bytes(
            as_lines([*rows[:50], {"id": 50, "text": text}])
        )
    first, copy, other = (
        fl.Loader(fl.read_json(tmp_path / folder), 4, shuffle=True)
        for folder in ("a", "copy", "other")
    )
    begun = rows_of(islice(first, 3), "id")
    copy.load_state_dict(first.state_dict())
    assert sorted(begun + rows_of(copy, "id")) == [(n,) for n in range(51)]
    with pytest.raises(fl.FeedlineError, match="data"):
        other.load_state_dict(first.state_dict())


@pytest.mark.parametrize("shuffle", [False, "global"])
def test_a_file_that_changes_is_noticed(shuffle, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_bytes(as_lines({"id": n, "text": "old"} for n in range(10)))
    dataset = fl.read_json(path)
    path.write_bytes(as_lines({"id": n, "text": "new"} for n in range(10)))
    with pytest.raises(fl.DataError, match="has changed since it was indexed"):
        epoch(dataset, shuffle=shuffle)
    assert fl.read_json(path)[0]["text"] == "new"


def test_a_small_memory_limit_holds(rows, files):
    loader = fl.Loader(fl.read_json(files / "plain"), 64, shuffle=True, memory_limit="4MB")
    assert sorted(rows_of(loader, "id", "text")) == pairs(rows)
    assert loader.stats().as_dict()["peak_memory_bytes"] <= 4e6


def test_large_rows_are_shuffled_with_verbs_and_workers(tmp_path):
    texts = [chr(65 + n % 26) * 20_000 * (n % 4) for n in range(30)]
    (tmp_path / "long.txt").write_text("\n".join(texts) + "\n")
    dataset = fl.read_text(tmp_path).filter(lambda row: row["text"] != "")
    sizes = dataset.map(lambda row: {"size": len(row["text"])})
    found = rows_of(fl.Loader(sizes, 4, shuffle=True, workers=1), "text", "size")
    assert sorted(found) == sorted((text, len(text)) for text in texts if text)
