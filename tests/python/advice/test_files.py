"""Advice on finding files, and on reading Parquet, JSON, text, tar shards and tokens."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline as fl
from advice.following import PIXELS, PNG, Case, advised, read, saved
from support.corpora import as_lines, zstd
from support.image_files import encoded, npy
from support.shards import write_shard
from support.token_files import llmc_shard, megatron_idx

GIF = encoded(Image.fromarray(PIXELS), "GIF")
HEIC = b"\0\0\0\x18ftypheic" + bytes(16)
LINES = as_lines([{"n": 1}, {"n": 2}])
TOKENS = np.array([5, 0, 6, 7, 0, 8], np.uint16)


def reading(reader, files, paths=None):
    """Gives a function that writes the files, and reads them with any options."""

    def attempt(paths=paths, **options):
        names = [saved(name, contents) for name, contents in files.items()]
        return reader(paths or names, **options)

    return attempt


def images(files, paths="set"):
    def reader(*paths, **options):
        return fl.read_images(*paths, **options).transform("image", fl.DecodeImage())

    return reading(reader, files, paths)


def described(name, contents):
    files = {"set/a.png": PNG, "set/b.png": PNG, name: contents}
    return partial(images(files), metadata=name)


def as_parquet(columns):
    table = pa.Table.from_pandas(columns) if hasattr(columns, "index") else pa.table(columns)
    pq.write_table(table, out := io.BytesIO())
    return out.getvalue()


def parquet(*tables):
    return reading(fl.read_parquet, {f"{n}.parquet": as_parquet(t) for n, t in enumerate(tables)})


def json_file(contents):
    return reading(fl.read_json, {"a.jsonl": contents})


def text_file(contents):
    return reading(fl.read_text, {"a.txt": contents})


def converted(command, contents):
    done = subprocess.run(command, shell=True, input=contents, capture_output=True, check=True)
    return text_file(done.stdout)()


def tokens(files, paths=None, **options):
    return partial(reading(fl.read_tokens, files, paths), **options)


def shard(compress):
    write_shard("plain.tar", [("0.txt", b"a")])
    return fl.read_tar(saved("a.tar", compress(Path("plain.tar").read_bytes())))


def linked_shard(flags="-cf"):
    Path("1.txt").unlink(missing_ok=True)
    Path("1.txt").symlink_to(saved("0.txt", "a"))
    subprocess.run(["tar", flags, "a.tar", "0.txt", "1.txt"], check=True)
    return fl.read_tar("a.tar")


COUNTRIES = "file_name,country\na.png,DE\nb.png,NA\n"
SIBLINGS = {"set/cat/images/a.png": PNG, "set/dog/images/a.png": PNG}
FOLDERS = [
    Case("such as...a.gif with a pattern", images({"set/a.gif": GIF}), {"paths": "set/*.gif"}),
    Case(
        "name them with a pattern",
        images({"set/cat/a.png": PNG, "set/dog/a.png": PNG, "set/dog/b.gif": GIF}),
        {"paths": "set/*/*"},
        {"paths": ["set/*/*.png", "set/*/*.gif"]},
        gives={"label": [0, 1, 1]},
    ),
    Case(
        "cannot be decoded...convert them",
        images({"set/a.png": PNG, "set/b.heic": HEIC}),
        images({"converted/a.png": PNG, "converted/b.png": PNG}, "converted"),
    ),
    Case(
        "can be decoded; convert files such as",
        images({"set/a.heic": HEIC}),
        images({"converted/a.png": PNG}, "converted"),
    ),
    Case(
        "read it separately",
        images({"set/cat/a.png": PNG, "flat/a.png": PNG}, ["set", "flat"]),
        {"paths": "set"},
        {"paths": "flat"},
    ),
    Case(
        "name the folder that holds those",
        images(SIBLINGS, "set/*/images/*.png"),
        {"paths": "set"},
        gives={"label": [0, 1]},
    ),
    Case(
        "pass classes= to leave them out",
        images({"set/cat/notes.txt": b"", "set/dog/a.png": PNG}),
        {"classes": ["dog"]},
        gives={"label": [0]},
    ),
    Case(
        "a pattern takes files of any name",
        reading(fl.read_json, {"set/a.jsonl": LINES, "set/b.part": LINES}, "set"),
        {"paths": "set/*"},
        gives={"n": [1, 2, 1, 2]},
    ),
    Case(
        "restore it, or remove the row",
        described("m.csv", "file_name\na.png\nb.png\nc.png\n"),
        described("m.csv", "file_name\na.png\nb.png\n"),
    ),
    Case(
        "null_values=...pass a Parquet copy",
        described("m.csv", COUNTRIES),
        described("m.parquet", as_parquet(pd.read_csv(io.StringIO(COUNTRIES), na_filter=False))),
        gives={"country": ["DE", "NA"]},
    ),
    Case(
        "pass decimal=...pass a Parquet copy",
        described("m.csv", "file_name;x\na.png;1.234\nb.png;5.678\n"),
        described("m.parquet", as_parquet({"file_name": ["a.png", "b.png"], "x": [1234, 5678]})),
    ),
]

COUNTED = pd.DataFrame({"n": [1, 2, 3]}, pd.RangeIndex(3, name="id"))
PICKED = COUNTED.iloc[[2, 0, 1]]
RESET = parquet(PICKED.reset_index(), COUNTED.reset_index())
ODD = {"n": [1], "x": [[[1]]]}, {"n": [2], "x": [1]}
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
PARQUET = [
    Case("run git lfs pull", reading(fl.read_parquet, {"0.parquet": LFS_POINTER}), RESET),
    Case("call reset_index() before writing the files", parquet(PICKED, COUNTED), RESET),
    Case(
        "call reset_index() before writing the file", parquet(PICKED.reset_index(), COUNTED), RESET
    ),
    Case("leave it out of columns=", partial(parquet(*ODD), columns=["x"]), {"columns": ["n"]}),
    Case("name the others in columns=", parquet(*ODD), {"columns": ["n"]}),
    Case(
        "name those to read in columns=",
        parquet({"n": [1]}, {"n": [2], "x": [0.5]}),
        {"columns": ["n", "x"]},
        gives={"x": [None, 0.5]},
        leaves="null in its rows",
    ),
    Case(
        "name the columns to read in columns=",
        parquet({"n": [1], "x": [0.5]}, {"n": [2]}),
        {"columns": ["n", "x"]},
        gives={"x": [0.5, None]},
        leaves="null in its rows",
    ),
]

WIDE_TEXT, OLD_LINES, LATIN = "a\né\n".encode("utf-16"), b"a\rb\r", "a\né\n".encode("latin-1")
TEXT = [
    Case(
        "iconv -f UTF-16 -t UTF-8",
        text_file(WIDE_TEXT),
        partial(converted, "iconv -f UTF-16 -t UTF-8", WIDE_TEXT),
        gives={"text": ["a", "é"]},
    ),
    Case(
        "iconv -f LATIN1 -t UTF-8",
        text_file(LATIN),
        partial(converted, "iconv -f LATIN1 -t UTF-8", LATIN),
        gives={"text": ["a", "é"]},
    ),
    Case(
        r"tr '\r' '\n'",
        text_file(OLD_LINES),
        partial(converted, r"tr '\r' '\n'", OLD_LINES),
        gives={"text": ["a", "b"]},
    ),
    Case("xz; unpack it", text_file(lzma.compress(LINES)), text_file(gzip.compress(LINES))),
    Case("bzip2; unpack it", json_file(bz2.compress(LINES)), json_file(LINES)),
    Case(
        "one array of objects, or an object on each line",
        json_file('[{"n": 1}]\n[{"n": 2}]'),
        json_file('[{"n": 1}, {"n": 2}]'),
        json_file(LINES),
    ),
    Case(
        "give its type in dtypes=",
        json_file(as_lines([{"n": 1}, {"n": "two"}])),
        {"dtypes": {"n": "text"}},
        gives={"n": ["1", "two"]},
    ),
    Case(
        'make it "text" in dtypes=',
        json_file(as_lines([{"n": 0.5}, {"n": 2**53 + 1}])),
        {"dtypes": {"n": "text"}},
        gives={"n": ["0.5", str(2**53 + 1)]},
    ),
    Case("must be plain or gzipped", partial(shard, zstd), partial(shard, gzip.compress)),
    Case(
        "xz; unpack it, or compress it with gzip",
        partial(shard, lzma.compress),
        lambda: shard(bytes),
    ),
    Case("tar -h", linked_shard, {"flags": "-chf"}, gives={"txt": ["a", "a"]}),
]

BARE, NPY = {"a.bin": TOKENS.tobytes()}, {"a.npy": npy(TOKENS)}
TRANSPOSED = TOKENS.reshape(3, 2).T
EVALUATION = {"s/a.bin": llmc_shard(TOKENS), "s/eval.bin": llmc_shard(TOKENS, magic=20240522)}
OLD_FAIRSEQ = megatron_idx([6], [], layout="lazy")[:-8]
TOKEN_FILES = [
    Case("pass eos...or pass length", tokens(NPY), {"eos": 0}, {"length": 3}),
    Case("pass the dtype of its tokens", tokens(BARE, length=3), {"dtype": "uint16"}),
    Case("leave out dtype", tokens(NPY, length=3, dtype="int32"), {"dtype": None}),
    Case("check eos and dtype", tokens(BARE, dtype="int32", eos=0), {"dtype": "uint16"}),
    Case("it needs a length", tokens(NPY, overlap=1), {"length": 3}),
    Case(
        "but not both; pack()",
        tokens(NPY, length=4, eos=0),
        lambda: tokens(NPY, eos=0)().pack("input_ids", 4),
    ),
    Case(
        "unpack it, or save its array",
        tokens({"a.bin.gz": gzip.compress(TOKENS)}, dtype="uint16", length=3),
        tokens(BARE, dtype="uint16", length=3),
        tokens(NPY, length=3),
    ),
    Case(
        "save np.ascontiguousarray(array)",
        tokens({"a.npy": npy(TRANSPOSED)}, length=3),
        tokens({"b.npy": npy(np.ascontiguousarray(TRANSPOSED))}, length=3),
        gives={"input_ids": TRANSPOSED.tolist()},
    ),
    Case(
        "each array in a file of its own",
        tokens({"a.npy": npy(TOKENS) * 2}, length=3),
        tokens(NPY | {"b.npy": npy(TOKENS)}, length=3),
    ),
    Case("a pattern that leaves it out", tokens(EVALUATION, "s", length=3), {"paths": "s/a*"}),
    Case(
        "pass dtype to read the .bin",
        tokens(BARE | {"a.idx": b"another kind of index"}, "a.bin", length=3),
        {"dtype": "uint16"},
    ),
    Case(
        "pass length to read the tokens in windows",
        tokens(BARE | {"a.idx": megatron_idx([2, 3, 1], [0, 2])}, "a.bin"),
        {"length": 3},
    ),
    Case(
        "write it again with --dataset-impl mmap",
        tokens(BARE | {"a.idx": OLD_FAIRSEQ}, "a.bin"),
        tokens(BARE | {"a.idx": megatron_idx([6], layout="fairseq")}, "a.bin"),
        gives={"input_ids": [TOKENS.tolist()]},
    ),
]


@pytest.mark.parametrize("case", FOLDERS + PARQUET + TEXT + TOKEN_FILES, ids=str)
def test_files(case):
    case.follow()


def test_a_summary_of_parquet_files_names_the_files_to_read():
    table, footers = pa.table({"n": [1, 2]}), []
    pq.write_to_dataset(table, "set", metadata_collector=footers)
    pq.write_metadata(table.schema, "set/_metadata", footers)
    with advised("it only describes other files; read those"):
        fl.read_parquet("set/_metadata")
    assert fl.read_parquet("set").column("n").tolist() == [1, 2]


def test_a_file_of_too_many_tokens_is_split_or_read_in_windows():
    os.truncate(saved("huge.bin", TOKENS.tobytes()), 2 * 2**40)  # A sparse file takes no room.
    huge = partial(fl.read_tokens, "huge.bin", dtype="uint16")
    with advised("split it, or pass length to read windows"):
        huge(eos=0)
    assert huge(length=6)[0]["input_ids"].tolist() == TOKENS.tolist()
    os.truncate("huge.bin", TOKENS.nbytes)
    assert huge(eos=0)[0]["input_ids"].tolist() == [5, 0]


def test_a_delta_table_is_read_as_a_table_or_from_a_plain_copy():
    saved("delta/_delta_log/00000000000000000000.json", "{}")
    table = pq.read_table(saved("delta/a.parquet", as_parquet({"n": [1]})))
    Case(
        "use from_arrow or write plain Parquet files to another folder",
        partial(fl.read_parquet, "delta"),
        partial(fl.from_arrow, table),
        reading(fl.read_parquet, {"plain/a.parquet": as_parquet({"n": [1]})}, "plain"),
        gives={"n": [1]},
    ).follow()


def coco_of(count):
    entries = [{"id": n, "file_name": "a.png", "width": 6, "height": 8} for n in range(count)]
    saved("set/a.png", PNG)
    return json.dumps({"images": entries, "annotations": [], "categories": []}).ljust(400)


@pytest.mark.parametrize(
    ("name", "contents", "reader"),
    [
        ("a.csv", lambda count: "n\n" + "\n".join(["1" * (8 // count - 1)] * count), fl.read_csv),
        ("a.json", coco_of, partial(fl.read_coco, "set")),
    ],
)
def test_a_file_that_has_changed_is_read_again(name, contents, reader):
    """The file keeps its size, and has four rows in place of one."""
    pickled = pickle.dumps(reader(saved(name, contents(1))))
    saved(name, contents(4))
    with advised("has changed since the dataset was made; read it again"):
        read(pickle.loads(pickled))
    assert len(list(reader(name))) == 4


def test_tokens_that_have_changed_are_read_again(monkeypatch, tmp_path):
    """Only the middle of the file changes, and the pickle goes to a machine without its index."""

    def documents(contents):
        os.utime(saved("a.bin", contents.center(2**17, b"a") + b"\0"), (1, 1))
        return fl.read_tokens("a.bin", dtype="uint8", eos=0)

    pickled = pickle.dumps(documents(b"a"))
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "elsewhere"))
    again = documents(b"\0")
    with advised("has changed since the dataset was made; read it again"):
        read(pickle.loads(pickled))
    assert len(list(again)) == 2


def test_a_dataset_from_another_version_is_built_again():
    make = json_file(LINES)
    pickled = pickle.dumps(make()).replace(b"feedline dataset\0\1", b"feedline dataset\0\2")
    Case(
        "another version of Feedline; build it again", partial(pickle.loads, pickled), make
    ).follow()


def test_a_damaged_index_of_annotations_is_rebuilt_without_any_advice(cache):
    os.utime(saved("a.json", coco_of(4).ljust(2**20)), (1, 1))
    expected = fl.read_coco("set", "a.json").column("image_id").tolist()
    (index,) = (file for file in cache.rglob("*") if file.is_file())
    sound = index.read_bytes()
    index.write_bytes(b"\xff" * 64 + sound[64:])
    assert fl.read_coco("set", "a.json").column("image_id").tolist() == expected
    assert index.read_bytes() == sound
