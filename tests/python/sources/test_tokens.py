"""Shards of tokens, against NumPy."""

import gc
import itertools
import os
import pickle
import re
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from support.servers import Proxy
from support.token_files import (
    MEGATRON_CODES,
    llmc_shard,
    megatron_idx,
    serve_files,
    write_megatron,
)

pytestmark = pytest.mark.filterwarnings("ignore:the shuffle window")


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lists(rows):
    return [row.tolist() for row in rows]


def rows_of(dataset):
    return lists(dataset.column("input_ids"))


def epoch_of(loader):
    return [row for batch in loader for row in lists(batch["input_ids"])]


def windows(tokens, length, overlap=0):
    return np.lib.stride_tricks.sliding_window_view(tokens, length)[:: length - overlap].tolist()


def random_sequences(seed, count, dtype="u2", longest=30):
    rng = np.random.default_rng(seed)
    highest = min(np.iinfo(dtype).max, 2**62)
    return [rng.integers(1, highest, rng.integers(longest)) for _ in range(count)]


def usage(file, field):
    return int(re.search(rf"^{field}:\s*(\d+)", Path("/proc/self", file).read_text(), re.M)[1])


def write_sparse(name, header, size):
    with open(name, "wb") as file:
        file.write(header)
        file.truncate(len(header) + size)


@pytest.mark.parametrize("layout", ["mmap", "multimodal", "lazy", "fairseq"])
@pytest.mark.parametrize("dtype", MEGATRON_CODES)
def test_megatron(layout, dtype):
    sequences = random_sequences(0, 12, dtype)
    bounds = range(13) if layout == "fairseq" else [0, 1, 4, 4, 5, 12]
    write_megatron("a", sequences, bounds, dtype, layout)
    documents = fl.read_tokens("a.bin")
    assert documents.schema == {"input_ids": ("int64", (None,))}
    assert rows_of(documents) == [
        [token for sequence in lists(sequences[start:end]) for token in sequence]
        for start, end in itertools.pairwise(bounds)
    ]
    assert rows_of(fl.read_tokens("a.bin", length=7)) == windows(np.concatenate(sequences), 7)


def test_every_way_to_name_a_pair():
    os.mkdir("corpus")
    sequences = random_sequences(1, 9)
    write_megatron("corpus/web.en_text_document", sequences[:5])
    write_megatron("corpus/wiki", sequences[5:], documents=[0])  # as if none had been ended
    write_megatron("corpus/without_text", [])
    typed = sorted(map(str, Path("corpus").iterdir()))
    prefixes = ["corpus/web.en_text_document", "corpus/wiki"]
    for paths in "corpus", "corpus/*", "corpus/*.idx", typed, prefixes:
        assert rows_of(fl.read_tokens(paths, eos=3)) == lists(sequences)
    with pytest.raises(FileNotFoundError, match=r"corpus/news: "):
        fl.read_tokens("corpus/news")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", ["u1", "i1", "<u2", ">u2", "<i2", "<u4", ">i4", "<i8", ">u8"])
def test_npy(version, dtype):
    limits = np.iinfo(dtype)
    tokens = np.random.default_rng(2).integers(limits.min, min(limits.max, 2**62), (3, 1500))
    with open("a.npy", "wb") as file:
        np.lib.format.write_array(file, tokens.astype(dtype), version)
    assert rows_of(fl.read_tokens("a.npy", length=1500)) == tokens.tolist()


def test_npy_from_other_writers():
    header = b'{"shape":(3L,1L),\n "descr": "=u2", "fortran_order" : True}'.ljust(6000) + b"\n"
    start = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header
    Path("a.npy").write_bytes(start + np.array([7, 8, 9], "u2").tobytes())
    np.array([4, 5, 6], "u2").tofile("b.npy")  # OLMo's have no header
    assert rows_of(fl.read_tokens(".", length=3, dtype=np.uint16)) == [[7, 8, 9], [4, 5, 6]]


def test_formats_and_dtypes_may_differ_between_files():
    small, large = np.arange(50, 73), np.arange(100_000, 100_031)
    Path("0.bin").write_bytes(llmc_shard(small))
    Path("1.bin").write_bytes(llmc_shard(large, 20240801, 7, "u4"))
    Path("2.bin").write_bytes(llmc_shard(large, dtype="u4"))
    np.save("3.npy", small[:4])
    write_megatron("4", [large], dtype="i4")
    with pytest.warns(fl.FeedlineWarning, match=r"1 files, such as .*3.npy, give no rows"):
        dataset = fl.read_tokens(".", length=5, overlap=1)
    assert dataset.schema == {"input_ids": ("int64", (5,))}
    assert rows_of(dataset) == windows(small, 5, 1) + 3 * windows(large, 5, 1)


@pytest.mark.parametrize("seed", range(10))
def test_random_windows_and_documents(seed):
    rng = np.random.default_rng(seed)
    dtype, length = rng.choice(list(MEGATRON_CODES)), int(rng.integers(1, 20))
    overlap, eos = int(rng.integers(length)), int(rng.integers(5))
    shards = [rng.integers(5, size=rng.integers(30, 3000)).astype(dtype) for _ in range(3)]
    for number, tokens in enumerate(shards):
        tokens.tofile(f"{number}.bin")
    by_windows = fl.read_tokens(".", length=length, overlap=overlap, dtype=np.dtype(dtype))
    assert rows_of(by_windows) == [row for s in shards for row in windows(s, length, overlap)]
    pieces = [piece for s in shards for piece in np.split(s, np.flatnonzero(s == eos) + 1)]
    expected = [piece.tolist() for piece in pieces if piece.size]
    by_documents = fl.read_tokens(".", eos=eos, dtype=np.dtype(dtype))
    assert rows_of(by_documents) == expected
    assert sorted(epoch_of(fl.Loader(by_documents, 200, shuffle=True))) == sorted(expected)


@pytest.mark.parametrize("shuffle", [False, "global", "window"])
def test_ranks_resume_from_a_pickle_on_another_machine(shuffle, cache):
    sequences = random_sequences(3, 100)
    write_megatron("a", sequences[:40])
    write_megatron("b", sequences[40:])
    dataset = fl.read_tokens(".")
    first = [fl.Loader(dataset, 5, shuffle=shuffle, rank=r, world_size=2) for r in range(2)]
    seen = [row for loader in first for row in lists(next(iter(loader))["input_ids"])]
    shutil.rmtree(cache)
    for rank in range(3):
        copy = pickle.loads(pickle.dumps(dataset))
        loader = fl.Loader(copy, 6, shuffle=shuffle, rank=rank, world_size=3)
        loader.load_state_dict(first[0].state_dict())
        seen += epoch_of(loader)
    assert sorted(seen) == sorted(lists(sequences))


def test_a_state_knows_other_tokens_of_the_same_name_and_size():
    np.save("a.npy", np.arange(100))
    state = fl.Loader(fl.read_tokens("a.npy", length=10), 2).state_dict()
    np.save("a.npy", np.arange(1, 101))
    with pytest.raises(fl.FeedlineError, match="data"):
        fl.Loader(fl.read_tokens("a.npy", length=10), 2).load_state_dict(state)


def test_verbs_and_workers():
    sequences = random_sequences(4, 40)
    write_megatron("a", sequences)
    long = fl.read_tokens("a").filter(lambda row: len(row["input_ids"]) > 9)
    backwards = long.map(lambda row: {"input_ids": row["input_ids"][::-1]}, uneven=["input_ids"])
    expected = [row[::-1] for row in lists(sequences) if len(row) > 9]
    assert epoch_of(fl.Loader(backwards, 4, workers=1)) == expected
    assert rows_of(backwards.materialize(key="backwards")) == expected


@pytest.fixture
def server():
    with Proxy() as proxy:
        proxy.behave, proxy.ranges = serve_files, set()
        yield proxy


@pytest.mark.parametrize("cut", [{}, {"eos": 0}, {"length": 30_000, "overlap": 1}])
def test_remote_rows_come_in_blocks_or_one_by_one(server, cut):
    lengths = [*np.random.default_rng(5).integers(1, 60_000, 70), 1_100_000, 0, 5]
    sequences = [np.arange(length)[::-1] * (row + 1) for row, length in enumerate(lengths)]
    write_megatron("a", sequences, dtype="i8")
    if "eos" in cut:
        os.remove("a.idx")
    local, remote = (
        fl.read_tokens(f"{at}/a.bin", dtype="int64", **cut) for at in (".", server.url)
    )
    server.ranges.clear()
    for shuffle, local_shuffle in (True, "window"), (False, False), ("global", True):
        ours = fl.Loader(pickle.loads(pickle.dumps(remote)), 8, shuffle=shuffle)
        for batch, expected in zip(ours, fl.Loader(local, 8, shuffle=local_shuffle), strict=True):
            assert all(map(np.array_equal, batch["input_ids"], expected["input_ids"]))
        assert len(server.ranges) > 70 if shuffle == "global" else len(server.ranges) < 7
        assert 0.98 < ours.stats().as_dict()["bytes_read"] / os.path.getsize("a.bin") < 1.01


def test_a_trillion_tokens_open_from_their_headers():
    lengths = np.full(500, 10**9)
    Path("a.idx").write_bytes(megatron_idx(lengths))
    write_sparse("a.bin", b"", 10**12)
    with open("b.npy", "wb") as file:
        header = {"descr": "<u2", "fortran_order": False, "shape": (5 * 10**11,)}
        np.lib.format.write_array_header_1_0(file, header)
        file.seek(10**12 - 2, os.SEEK_CUR)
        file.write(b"\7\0")
    before = usage("io", "rchar")
    dataset = fl.read_tokens(".", length=4000)
    assert usage("io", "rchar") - before < 100_000
    assert len(dataset) == 10**12 // 4000
    assert dataset[-1]["input_ids"].tolist() == [0] * 3999 + [7]
    assert next(iter(fl.Loader(dataset, 4, shuffle=True)))["input_ids"].shape == (4, 4000)


def test_the_index_of_many_documents_is_shared_and_checked(cache):
    lengths = np.random.default_rng(6).integers(1, 9000, 3_000_000)
    Path("a.idx").write_bytes(megatron_idx(lengths, np.arange(0, len(lengths) + 1, 2)))
    write_sparse("a.bin", b"", 2 * int(lengths.sum()))
    rows = [0, 2**19 - 1, 2**19, 2**20, 1_499_999]
    expected = lengths.reshape(-1, 2).sum(1)[rows].tolist()
    assert list(map(len, rows_of(fl.read_tokens("a").take(rows)))) == expected

    read, resident = usage("io", "rchar"), usage("status", "VmRSS")
    copies = [fl.read_tokens("a") for _ in range(10)]
    assert usage("io", "rchar") - read < 1_000_000
    assert 1024 * (usage("status", "VmRSS") - resident) < 10 * len(copies[0])
    assert len(pickle.dumps(copies[0])) < 20_000

    for index in cache.glob("indexes/*/*"):
        with index.open("r+b") as file:
            os.pwrite(file.fileno(), b"\xff" * 500, 0)
    assert list(map(len, rows_of(fl.read_tokens("a").take(rows)))) == expected


def test_a_long_file_is_scanned_once_and_documents_cross_its_parts():
    count, ends = 2**27 + 100, [5, 2**27 - 20, 2**27 + 30]
    write_sparse("a.bin", b"", 8 * count)
    with open("a.bin", "r+b") as file:
        for end in ends:
            os.pwrite(file.fileno(), b"\1", 8 * (end - 1))
    fl.read_tokens("a.bin", eos=1, dtype="int64")
    before = usage("io", "rchar")
    dataset = fl.read_tokens("a.bin", eos=1, dtype="int64")
    assert usage("io", "rchar") - before < 100_000
    assert rows_of(dataset.take([0, 2, 3])) == [[0] * 4 + [1], [0] * 49 + [1], [0] * 70]


def test_without_a_cache_folder(monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", os.devnull)
    np.save("a.npy", np.tile([3, 9], 20_000))
    assert rows_of(fl.read_tokens("a.npy", eos=9).take([0, -1])) == [[3, 9]] * 2


def test_more_files_than_may_be_open():
    for number in range(300):
        np.full(4, number, "u2").tofile(f"{number:03}.bin")
    gc.collect()
    limits, open_before = resource.getrlimit(resource.RLIMIT_NOFILE), len(os.listdir("/dev/fd"))
    dataset = fl.read_tokens(".", length=2, dtype="uint16")
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_before + 100, limits[1]))
    try:
        rows = epoch_of(fl.Loader(dataset, 50, shuffle=True, threads=2))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert sorted(rows) == [[number // 2] * 2 for number in range(600)]
    del dataset
    gc.collect()
    assert len(os.listdir("/dev/fd")) <= open_before


def test_tokens_that_are_not_in_memory():
    tokens = np.random.default_rng(7).integers(2**16, size=300_000, dtype="u2")
    with open("a.bin", "wb") as file:
        file.write(tokens)
        dataset = fl.read_tokens("a.bin", length=1000, dtype="uint16")
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    loader = fl.Loader(dataset, 200, shuffle=True)
    assert sorted(epoch_of(loader)) == sorted(windows(tokens, 1000))
    assert loader.stats().as_dict()["bytes_read"] == tokens.nbytes


def test_a_file_that_changes_while_it_is_open():
    np.save("a.npy", np.arange(100))
    dataset = fl.read_tokens("a.npy", length=10)
    assert dataset[3]["input_ids"][0] == 30
    np.save("a.npy", np.arange(200))
    with pytest.raises(fl.DataError, match=r"a.npy, at token 30 \(row 3\): .* has changed"):
        dataset[3]


def test_bad_rows_are_named_and_can_be_replaced(monkeypatch):
    monkeypatch.setenv("FEEDLINE_MAX_ROW_BYTES", "100")
    np.save("a.npy", np.array([1, 0, *[2] * 50, 0, 2**63, 0, 4, 0], "u8"))
    dataset = fl.read_tokens("a.npy", eos=0)
    with pytest.raises(fl.DataError, match=r"at token 2 \(row 1\): its size is over the limit"):
        dataset[1]
    with pytest.raises(fl.DataError, match=r"at token 53 \(row 2\): a token is too large"):
        dataset[2]
    with pytest.warns(fl.FeedlineWarning):
        (batch,) = fl.Loader(dataset, 4, on_error="replace", max_errors=100)
    assert batch["valid"].tolist() == [True, False, False, True]
    assert lists(batch["input_ids"])[::3] == [[1, 0], [4, 0]]


def patched(data, offset, value):
    return data[:offset] + value + data[offset + len(value) :]


IDX = megatron_idx([2, 3, 1])


@pytest.mark.parametrize(
    ("idx", "tokens", "cause"),
    [
        (IDX, 5, "the .bin was cut short"),
        (IDX, 7, "belongs to another .idx"),
        (megatron_idx([2, 3, 1], layout="lazy"), 7, "belongs to another .idx"),
        (IDX[:-1], 6, "size does not match its header"),
        (IDX[:12], 6, "size does not match its header"),
        (patched(IDX, 9, b"\2"), 6, "version 2"),
        (patched(IDX, 17, b"\7"), 6, "dtype code is 7"),
        (patched(IDX, 34, b"\1"), 6, "sequence 0 does not lie between its neighbours"),
        (megatron_idx([2, 3, 1], [0, 2]), 6, "do not cover its 3 sequences"),
        (megatron_idx([2, 3, 1], [0, 2, 1, 3]), 6, "do not cover its 3 sequences"),
        (b"some other index", 6, "not in Megatron's format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_idx(idx, tokens, cause):
    Path("a.idx").write_bytes(idx)
    np.arange(tokens, dtype="u2").tofile("a.bin")
    with pytest.raises(fl.DataError, match=f"a.idx: .*{cause}"):
        fl.read_tokens("a.bin")
    if "cover" in cause or "format" in cause:
        assert rows_of(fl.read_tokens("a.bin", length=6, dtype="uint16")) == [list(range(6))]


def test_bad_shards():
    def refused(name, cause, error=fl.DataError, **options):
        with pytest.raises(error, match=f"{name}: .*{cause}"):
            fl.read_tokens(name, **(options or {"length": 2}))

    for array, cause in [
        (np.zeros(4, "f4"), "float32, but tokens are integers"),
        (np.zeros((3, 4), int).T, "Fortran order"),
        (np.array([[1], [2, 3]], object), "pickled"),
        (np.zeros(4, "i4,i4"), "structured"),
    ]:
        np.save("a.npy", array)
        refused("a.npy", cause)
    np.save("a.npy", np.arange(4))
    refused("a.npy", "stored as int64, not uint16", ValueError, length=2, dtype="uint16")
    refused("a.npy", "no file has the 5 of one window", ValueError, length=5)
    refused("a.npy", "the token 9 is not in this file", ValueError, eos=9)
    refused("a.npy", "pass eos", ValueError, overlap=0)
    whole = Path("a.npy").read_bytes()
    for data, cause in [
        (whole[:-1], "cut short"),
        (whole + whole, "160 bytes follow its array"),
        (whole.replace(b"shape", b"shade"), "header is damaged"),
        (llmc_shard([1, 2, 3])[:-2], "describes 3 tokens of uint16"),
        (llmc_shard([1, 2], magic=20240522), "evaluation files"),
    ]:
        Path("b.bin").write_bytes(data)
        refused("b.bin", cause)
    Path("b.bin").write_bytes(bytes(6))
    refused("b.bin", "pass the dtype", ValueError)
    refused("b.bin", "not a whole number of uint32", length=1, dtype="uint32")
    np.savez("c.npz", np.arange(4))
    refused("c.npz", "unpack it", length=1, dtype="uint8")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"length": 0}, "length must be from 1"),
        ({"length": 4, "overlap": 4}, "overlap must be from 0 to 3"),
        ({"overlap": 1}, "needs a length"),
        ({"length": 4, "eos": 0}, "not both"),
        ({"eos": -1}, "eos must be"),
        ({"dtype": "float32"}, "integer type"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        fl.read_tokens("absent", **options)
