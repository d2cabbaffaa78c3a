import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from torchvision import transforms

from support.pictures import distance, make_folder, pillow
from support.token_files import write_megatron

COMMAND = Path(sys.executable).parent / "feedline"


def run(*words, status=0):
    result = subprocess.run([COMMAND, *words], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result.stdout or result.stderr


def test_inspect(folder):
    assert json.loads(run("inspect", folder, "--json")) == {
        "rows": 30,
        "schema": {
            name: {"dtype": dtype, "shape": []}
            for name, dtype in (("image", "bytes"), ("label", "int64"), ("path", "text"))
        },
        "classes": ["class0", "class1", "class2"],
        "class_rows": [10, 10, 10],
    }
    assert "30 rows" in run("inspect", folder)
    assert "No classes" in run("inspect", folder / "class0")


def test_tokens(tmp_path):
    def inspect(*words):
        found = json.loads(run("inspect", "--json", *words))
        return found["rows"], found["schema"]["input_ids"]["shape"]

    write_megatron(tmp_path / "a", [[5, 0], [6, 0, 7, 0, 8]])
    for path in tmp_path, tmp_path / "a", tmp_path / "a.bin", tmp_path / "a.idx":
        assert inspect(path) == (2, [None])
    assert inspect(tmp_path, "--length=3", "--overlap=1") == (3, [3])
    bare = (tmp_path / "a.bin").rename(tmp_path / "bare")
    assert "pass the dtype" in run("inspect", bare, "--eos=0", status=2)
    assert "4 rows are indexed" in run("index", bare, "--eos=0", "--dtype=uint16")


def test_bench(folder):
    stats = json.loads(
        run("bench", folder, "--seconds=0.2", "--batch-size=8", "--threads=1", "--json")
    )
    assert stats["rows"] >= 8
    assert stats["threads"] == 1
    assert "The bottleneck is" in run("bench", folder, "--seconds=0.1", "--transform=eval")


def test_check_lists_every_bad_file(tmp_path):
    make_folder(tmp_path, 9)
    assert run("check", tmp_path) == "9 rows checked, 0 bad\n"
    cut, odd = tmp_path / "class0/001.jpg", tmp_path / "class2/\x1b[31m.jpg"
    cut.write_bytes(cut.read_bytes()[:-200] + b"\xff\xd9")  # only a whole decode is sure to see it
    odd.write_bytes(b"%PDF-1")
    found = json.loads(run("check", tmp_path, "--json", status=1))["bad_rows"]
    assert [(bad["row"], bad["path"]) for bad in found] == [(1, str(cut)), (6, str(odd))]
    text = run("check", tmp_path, status=1)
    assert "\\x1b[31m.jpg (row 6): this is a PDF" in text
    assert text.endswith("10 rows checked, 2 bad\n")


def test_check_lists_every_bad_array(tmp_path):
    paths = [tmp_path / f"{row:02}.npy" for row in range(40)]
    for row, path in enumerate(paths):
        np.save(path, np.ones((4 + row, 5), np.float32))
    assert run("check", tmp_path / "*.npy") == "40 rows checked, 0 bad\n"
    paths[0].write_bytes(paths[0].read_bytes()[:-1])
    paths[7].write_bytes(b"")
    np.save(paths[20], np.array([{}]))
    np.save(paths[39], np.ones((4, 6), np.float32))
    found = json.loads(run("check", *paths, "--json", status=1))["bad_rows"]
    assert [bad["path"] for bad in found] == [str(paths[row]) for row in (0, 7, 20, 39)]


def test_check_tells_a_sound_tiff_of_floats_from_a_damaged_one(tmp_path):
    depths = Image.fromarray(np.random.default_rng(0).random((20, 20), np.float32))
    depths.save(tmp_path / "a.tif", compression="tiff_adobe_deflate")
    sound = (tmp_path / "a.tif").read_bytes()
    (tmp_path / "b.tif").write_bytes(sound[:99] + b"damage" + sound[105:])
    result = subprocess.run([COMMAND, "check", tmp_path], capture_output=True, text=True)
    assert "a.tif (row 0): this TIFF holds float32 values" in result.stderr
    assert "b.tif (row 1): the TIFF is damaged" in result.stdout
    assert result.stdout.endswith("2 rows checked, 1 bad\n")


def test_preview_shows_what_the_model_sees(folder, tmp_path):
    options = ["--transform=eval", "--size=56", "--count=7", "--json"]
    sheet = json.loads(run("preview", folder, "-o", tmp_path / "sheet.png", *options))
    pixels = np.asarray(Image.open(tmp_path / "sheet.png")).transpose(2, 0, 1)
    assert len(sheet["images"]) == 7
    for tile, shown in enumerate(sheet["images"]):
        top, left = (4 + 60 * place for place in divmod(tile, sheet["columns"]))
        expected = transforms.CenterCrop(56)(transforms.Resize(64)(pillow(shown["path"])))
        assert distance(pixels[:, top : top + 56, left : left + 56], expected) < 1
        assert shown["class"] == Path(shown["path"]).parent.name


def test_progress_shows_only_on_a_terminal(folder):
    ours, theirs = pty.openpty()
    subprocess.run([COMMAND, "check", folder], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    assert b"Checking [" in os.read(ours, 4096)
    os.close(ours)
    assert subprocess.run([COMMAND, "check", folder], capture_output=True).stderr == b""


def test_help():
    for command in ("inspect", "bench", "check", "preview"):
        assert command in run("--help")
        assert "--json" in run(command, "--help")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Usage"),
        (["train"], 'no command "train"'),
        (["check"], "give a PATH"),
        (["check", "/no/such/folder"], "/no/such/folder"),
        (["check", ".", "--size=3"], "not an option of check"),
        (["bench", ".", "--threads=many"], "whole number"),
        (["bench", ".", "--frob"], "--frob is not an option"),
    ],
)
def test_mistakes(words, message):
    assert message in run(*words, status=2)


def test_a_preview_never_replaces_its_input(folder, tmp_path):
    image = tmp_path / "a.jpg"
    image.write_bytes(before := next(folder.glob("*/*")).read_bytes())
    command = [sys.executable, "-m", "feedline", "preview", image, "-o", image]
    assert subprocess.run(command, capture_output=True).returncode == 2
    assert image.read_bytes() == before


def test_json_and_text(tmp_path):
    lines = [json.dumps({"text": "a", "meta": {"n": n or None}}) for n in range(1200)]
    (tmp_path / "a.jsonl").write_text("\n".join(lines[1:]))
    schema = json.loads(run("inspect", tmp_path, "--json"))["schema"]
    assert {name: kind["dtype"] for name, kind in schema.items()} == {
        "text": "text",
        "meta.n": "int64",
    }
    assert run("index", tmp_path) == "1199 rows are indexed\n"
    assert json.loads(run("bench", tmp_path, "--seconds", "0.01", "--json"))["rows"] > 0
    lines[600] = lines[601] = lines[1199] = "{"
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    bad = json.loads(run("check", tmp_path / "a.jsonl", "--json", status=1))["bad_rows"]
    assert [row["row"] for row in bad] == [600, 601, 1199]
    assert "a.jsonl, at its line 601 " in bad[0]["error"]
    assert run("check", tmp_path / "a.jsonl", "--format", "text") == "1200 rows checked, 0 bad\n"
