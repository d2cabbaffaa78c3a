"""WebDataset shards, against tarfile."""

import os
import pickle
import subprocess
import tarfile

import numpy as np
import pytest

import feedline as fl
from support.shards import write_shard
from support.tables import rows_of, values_of


def samples(first, count, folder="", size=3000):
    for n in range(first, first + count):
        yield f"{folder}{n:04}.jpg", np.random.default_rng(n).bytes(size + n)
        yield f"{folder}{n:04}.cls", b"%d\n" % n
        if n % 3:
            yield f"{folder}{n:04}.txt", f"légende {n}".encode()


def assert_same_as_tarfile(dataset, files):
    expected = {}
    for file in files:
        with tarfile.open(file) as archive:
            for member in archive:
                if member.isfile() or member.islnk():
                    folder, name = os.path.split(member.name.removeprefix("./"))
                    stem, extension = name.split(".", 1)
                    convert = {"cls": int, "txt": bytes.decode}.get(extension, bytes)
                    sample = expected.setdefault(os.path.join(folder, stem), {})
                    sample[extension.lower()] = convert(archive.extractfile(member).read())
    assert values_of(dataset, "key") == list(expected)
    extensions = {extension for sample in expected.values() for extension in sample}
    assert set(dataset.schema) == extensions | {"key"}
    for extension in extensions:
        assert values_of(dataset, extension) == [s.get(extension) for s in expected.values()]
    shuffled = rows_of(fl.Loader(dataset, 7, shuffle=True), "key", *extensions)
    assert sorted(shuffled) == sorted((k, *map(s.get, extensions)) for k, s in expected.items())


@pytest.mark.parametrize("name", ["compressed.tar", "mpdata.tar", "sample.tgz"])
def test_webdatasets_own_files(real_data, name):
    assert_same_as_tarfile(fl.read_tar(real_data / "tar" / name), [real_data / "tar" / name])


@pytest.mark.parametrize(
    ("kind", "folder"),
    [
        (tarfile.USTAR_FORMAT, "v1.0/" + "a" * 120 + "/"),
        (tarfile.GNU_FORMAT, "./" + "é" * 200 + "/"),
        (tarfile.PAX_FORMAT, "é " * 200 + "/"),
    ],
    ids=["ustar", "gnu", "pax"],
)
def test_long_names_and_brace_ranges(kind, folder, tmp_path):
    files = [tmp_path / f"train-{n:03}.tar" for n in range(8, 12)]
    for index, file in enumerate(files):
        write_shard(file, samples(10 * index, 10, folder), format=kind)
    dataset = pickle.loads(pickle.dumps(fl.read_tar(tmp_path / "train-{008..011}.tar")))
    assert_same_as_tarfile(dataset, files)
    assert fl.Loader(dataset, 4, shuffle=True).state_dict()["shuffle"] == "global"
    assert len(fl.read_tar(tmp_path)) == 40
    assert len(fl.read_tar(tmp_path / "train-0{08,1*}.tar")) == 30
    with pytest.raises(FileNotFoundError, match=r"train-012\.tar"):
        fl.read_tar(tmp_path / "train-{008..012}.tar")


def test_a_folder_as_gnu_tar_packs_it(tmp_path):
    (tmp_path / "in").mkdir()
    for name, contents in samples(0, 30):
        (tmp_path / "in" / name.replace("jpg", "JPG")).write_bytes(contents)
    os.link(tmp_path / "in/0003.JPG", tmp_path / "in/0003.copy.jpg")
    names = sorted(os.listdir(tmp_path / "in"), key=lambda name: name[::-1])
    subprocess.run(["tar", "cf", tmp_path / "a.tar", "-C", tmp_path / "in", *names], check=True)
    assert_same_as_tarfile(fl.read_tar(tmp_path / "a.tar"), [tmp_path / "a.tar"])


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_window_reads_each_block_once(mode, tmp_path):
    for shard in range(8):
        write_shard(
            tmp_path / f"{shard}.tar",
            samples(100 * shard, 100, size=100_000),
            mode,
            **({"compresslevel": 0} if mode != "w" else {}),
        )
    loader = fl.Loader(fl.read_tar(tmp_path), 32, shuffle="window" if mode == "w" else True)
    assert loader.state_dict()["shuffle"] == "window"
    assert sorted(rows_of(loader, "cls")) == [(n,) for n in range(800)]
    size = sum(file.stat().st_size for file in tmp_path.iterdir())
    assert 0.95 * size < loader.stats().as_dict()["bytes_read"] <= size


def test_damage_is_named(tmp_path):
    file = tmp_path / "a.tar"
    write_shard(file, samples(0, 5))
    whole = file.read_bytes()
    dataset = fl.read_tar(file)
    with tarfile.open(file) as archive:
        third = archive.getmember("0003.jpg").offset
    for contents, words in [
        (whole[: third + 900], "cut short"),
        (whole[:third], "cut short"),
        (whole[:third] + b"X" + whole[third + 1 :], f"header at byte {third} is damaged"),
        (b"PK\3\4" * 500, "not a tar archive"),
    ]:
        file.write_bytes(contents)
        with pytest.raises(ValueError, match=rf"a\.tar: .*{words}"):
            fl.read_tar(file)
    write_shard(file, [("0000.jpg", bytes(3001)), *list(samples(0, 5))[1:]])
    assert file.stat().st_size == len(whole)
    with pytest.raises(ValueError, match=r"a\.tar, at sample 0000 .*changed"):
        dataset[0]
    write_shard(file, [("a.cls", b"seven"), ("LICENSE", b"...")])
    with pytest.warns(fl.FeedlineWarning, match="without an extension"):
        dataset = fl.read_tar(file)
    with pytest.raises(ValueError, match="whole number"):
        dataset[0]
