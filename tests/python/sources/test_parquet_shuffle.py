"""Large values in large pages: the index, the cache folder, and windows of blocks."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support.tables import rows_of


def blobs(count, size=6000, seed=0):
    """Noise like a photograph's, text that compresses, repeats, and the odd null."""
    random = np.random.default_rng(seed)
    values = []
    for n in range(count):
        noise = b"a header that all share" + random.bytes(random.integers(2 * size))
        text = b" ".join(b"%d" % word for word in random.integers(30, size=size // 2))
        values.append(
            [noise, noise, text, noise + text, values[-1] if n else None, None, b""][n % 7]
        )
    return values


def write(file, values, **options):
    pq.write_table(pa.table({"blob": values, "n": range(len(values))}), file, **options)
    return fl.read_parquet(file)


def read_back(loader, count):
    values = dict(rows_of(loader, "n", "blob"))
    return [values[n] for n in range(count)]


def index_files(cache):
    return sorted(file for file in cache.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "none"},
        {"data_page_version": "2.0", "row_group_size": 400},
        {"use_dictionary": False, "column_encoding": {"blob": "DELTA_LENGTH_BYTE_ARRAY"}},
        {"use_dictionary": False, "column_encoding": {"blob": "DELTA_BYTE_ARRAY"}},
    ],
)
def test_a_global_shuffle_reads_each_value_by_itself(options, tmp_path):
    values = blobs(1500)
    loader = fl.Loader(write(tmp_path / "a.parquet", values, **options), 64, shuffle=True)
    assert loader.state_dict()["shuffle"] == "global"
    assert read_back(loader, 1500) == values
    assert [file.name for file in tmp_path.iterdir()] == ["a.parquet"]


def test_a_photograph_costs_about_its_own_bytes(tmp_path):
    values = [np.random.default_rng(n).bytes(100_000) for n in range(300)]
    loader = fl.Loader(write(tmp_path / "a.parquet", values), 10, shuffle=True)
    assert all(values[n] == blob for n, blob in rows_of([next(iter(loader))], "n", "blob"))
    assert 1 <= loader.stats().as_dict()["bytes_read"] / (10 * 100_000) < 1.02


def snappy_with_far_copies(data):
    """A valid stream that no compressor would write: every 5,000 bytes it copies its first 20."""
    size = len(data)
    stream = bytes([size & 127 | 128, size >> 7 & 127 | 128, size >> 14])
    for start in range(0, size, 5000):
        if start:
            stream += bytes([19 << 2 | 3]) + start.to_bytes(4, "little")
        rest = data[start + 20 if start else 0 : start + 5000]
        stream += bytes([61 << 2]) + (len(rest) - 1).to_bytes(2, "little") + rest
    return stream


def test_a_page_whose_copies_cross_pieces_is_slower_but_right(tmp_path):
    random = np.random.default_rng(0)
    values = [b"0123456789abcdef" + random.bytes(4980) for _ in range(150)]
    file, schema = tmp_path / "a.parquet", pa.schema([pa.field("blob", pa.binary(), False)])
    options = {"use_dictionary": False, "write_statistics": False, "data_page_version": "1.0"}
    pq.write_table(pa.table([[random.bytes(4996) for _ in values]], schema=schema), file, **options)
    # The page is rewritten in place, and what is left of the old one is padding.
    page = b"".join((4996).to_bytes(4, "little") + value for value in values)
    whole, stream = file.read_bytes(), snappy_with_far_copies(page)
    old_size = len(pa.compress(random.bytes(len(page)), "snappy", asbytes=True))
    assert pa.decompress(stream, len(page), "snappy", asbytes=True) == page
    chunk = pq.read_metadata(file).row_group(0).column(0)
    end = chunk.data_page_offset + chunk.total_compressed_size
    header = whole[4 : end - old_size]

    def thrift(number):
        return bytes((2 * number >> s) & 127 | (128 if s < 14 else 0) for s in (0, 7, 14))

    assert header.count(thrift(old_size)) == 1
    header = header.replace(thrift(old_size), thrift(len(stream)))
    file.write_bytes(b"PAR1" + header + stream.ljust(old_size, b"\0") + whole[end:])
    loader = fl.Loader(fl.read_parquet(file), 16, shuffle="global")
    assert sorted(rows_of(loader, "blob")) == sorted((value,) for value in values)


def test_indexes_are_kept_rebuilt_when_damaged_and_never_stale(cache, tmp_path):
    file, values = tmp_path / "a.parquet", blobs(300)
    fl.Loader(write(file, values), 8, shuffle="window")
    assert not index_files(cache)
    subprocess.run([sys.executable, "-m", "feedline", "index", file], check=True)
    (index,) = index_files(cache)
    whole, inode = index.read_bytes(), index.stat().st_ino
    assert len(whole) < 40 * len(values)
    assert read_back(fl.Loader(fl.read_parquet(file), 64, shuffle=True), 300) == values
    assert index.stat().st_ino == inode
    for damaged in (whole[:-9], whole[:99] + b"!" + whole[100:], b""):
        index.write_bytes(damaged)
        assert read_back(fl.Loader(fl.read_parquet(file), 64, shuffle=True), 300) == values
        assert index.read_bytes() == whole

    before = fl.Loader(fl.read_parquet(file), 64, shuffle=True)
    contents = file.read_bytes()
    at = contents.index(values[7][100:120])
    file.write_bytes(contents[:at] + b"!" + contents[at + 1 :])
    with pytest.raises(ValueError, match="changed since it was indexed"):
        list(before)
    changed = read_back(fl.Loader(fl.read_parquet(file), 64, shuffle=True), 300)
    assert changed == pq.read_table(file)["blob"].to_pylist() != values


def test_a_cache_folder_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", os.devnull)
    values = blobs(100)
    assert (
        read_back(fl.Loader(write(tmp_path / "a.parquet", values), 8, shuffle=True), 100) == values
    )


def test_processes_share_the_scan(cache, tmp_path):
    values = [np.random.default_rng(n).bytes(20_000) for n in range(4000)]
    write(tmp_path / "a.parquet", values, row_group_size=100)
    script = f"""
import re, sys, feedline as fl
dataset = fl.read_parquet({str(tmp_path)!r})
def read(): return int(re.search(r"rchar: (\\d+)", open("/proc/self/io").read())[1])
before = read()
print(flush=True), sys.stdin.read()
fl.Loader(dataset, 8, shuffle=True)
print(read() - before)"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    ranks = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(3)]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        rank.stdin.close()
    read = sum(int(rank.stdout.read()) for rank in ranks)
    assert [rank.wait() for rank in ranks] == [0] * 3
    assert 0.95 < read / (tmp_path / "a.parquet").stat().st_size < 1.05
    assert len(index_files(cache)) == 40


@pytest.mark.parametrize("shuffle", [False, True, "local"])
def test_each_rank_of_other_files_reads_its_own_blocks(shuffle, tmp_path):
    values = blobs(2600, 2000)
    dataset = write(tmp_path / "a.parquet", values, compression="zstd", row_group_size=40)
    ranks = [fl.Loader(dataset, 16, shuffle=shuffle, rank=r, world_size=8) for r in range(8)]
    assert ranks[0].state_dict()["shuffle"] == {False: "none", True: "window"}.get(shuffle, shuffle)
    assert read_back((batch for rank in ranks for batch in rank), 2600) == values
    read = sum(rank.stats().as_dict()["bytes_read"] for rank in ranks)
    assert 0.9 < read / (tmp_path / "a.parquet").stat().st_size < 1.15


@pytest.mark.parametrize("options", [{}, {"compression": "zstd", "data_page_version": "2.0"}])
def test_one_huge_row_group_streams_in_little_memory(options, tmp_path):
    values = [np.random.default_rng(n).bytes(8000) for n in range(24_000)]
    dataset = write(tmp_path / "a.parquet", values, **options)
    loader = fl.Loader(dataset, 64, memory_limit="100MB")
    assert read_back(loader, len(values)) == values
    assert 0.95 < loader.stats().as_dict()["bytes_read"] / (8000 * len(values)) < 1.05
    with pytest.raises(ValueError, match="with a block of the data"):
        fl.Loader(dataset, 64, memory_limit="10MB")


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_window_that_fits_is_read_once_and_one_that_does_not_warns(version, tmp_path):
    """Version 2 leaves the pages that would not shrink uncompressed."""
    values = [np.random.default_rng(n).bytes(20_000) for n in range(5000)]
    dataset = write(tmp_path / "a.parquet", values, row_group_size=40, data_page_version=version)
    loader = fl.Loader(dataset, 16, shuffle="window", memory_limit="140MB", threads=2)
    assert read_back(loader, len(values)) == values
    assert 0.95 < loader.stats().as_dict()["bytes_read"] / (20_000 * len(values)) < 1.1
    with pytest.warns(fl.FeedlineWarning, match="window takes .* raise memory_limit") as caught:
        loader = fl.Loader(dataset, 16, shuffle="window", memory_limit="60MB")
    assert len(list(itertools.islice(loader, 5))) == 5
    assert "raise memory_limit" in loader.stats().as_dict()["advice"]
    advised = str(caught[0].message).split('"')[1]
    loader = fl.Loader(dataset, 16, shuffle="window", memory_limit=advised)
    assert read_back(loader, len(values)) == values
    assert loader.stats().as_dict()["bytes_read"] / (20_000 * len(values)) < 1.1


def test_a_huge_column_of_lists_is_cut_between_rows(tmp_path):
    lengths = np.random.default_rng(0).integers(3000, size=24_000)
    ends = np.concatenate([[0], lengths.cumsum()])
    lists = pa.LargeListArray.from_arrays(ends, np.arange(ends[-1], dtype=np.int64))
    pq.write_table(pa.table({"ids": lists}), tmp_path / "a.parquet", compression="zstd")
    at = 0
    for batch in fl.Loader(fl.read_parquet(tmp_path), 100, memory_limit="150MB"):
        joined = np.concatenate(batch["ids"])
        assert list(map(len, batch["ids"])) == lengths[at : at + 100].tolist()
        assert (joined == np.arange(ends[at], ends[at + 100])).all()
        at += 100
    assert at == len(lengths)


def test_indexing_keeps_to_the_memory_limit(tmp_path):
    dataset = write(
        tmp_path / "a.parquet", [np.random.default_rng(n).bytes(20_000) for n in range(500)]
    )
    with pytest.raises(ValueError, match=r"indexing it takes .*feedline index"):
        fl.Loader(dataset, 8, shuffle=True, memory_limit="10MB")
    subprocess.run([sys.executable, "-m", "feedline", "index", tmp_path], check=True)
    assert len(read_back(fl.Loader(dataset, 8, shuffle=True, memory_limit="10MB"), 500)) == 500
