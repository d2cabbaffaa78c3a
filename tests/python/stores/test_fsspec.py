"""Reading through fsspec gives what the same files give on disk."""

import pickle
import shutil
import sys
import tarfile
import zipfile

import fsspec
import pyarrow.fs
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.dirfs import DirFileSystem

import feedline as fl
from stores.filesystems import Shelf, serve_folder
from stores.readers import READERS, pixels
from stores.sites import download, downloads
from support import videos
from support.tables import rows_of


def zip_folder(root, archive):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as out:
        for file in filter(lambda file: file.is_file(), root.rglob("*")):
            out.write(file, file.relative_to(root))
    return archive


@pytest.fixture(scope="module")
def archive(local, tmp_path_factory):
    return zip_folder(local, tmp_path_factory.mktemp("zip") / "all.zip")


@pytest.fixture
def memory():
    fs = fsspec.filesystem("memory")
    yield fs
    fs.store.clear()


def copy_to_memory(root, memory):
    files = filter(lambda file: file.is_file(), root.rglob("*"))
    for file in files:
        memory.pipe_file(f"data/{file.relative_to(root)}", file.read_bytes())


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_every_way_of_reading_gives_the_local_batches(local, archive, memory, read):
    expected = pixels(read(local))
    copy_to_memory(local, memory)
    assert pixels(read("memory://data")) == expected
    shelf = fl.Storage(filesystem=Shelf(local.parent))
    assert pixels(read(local.name, storage=shelf)) == expected
    assert pixels(read(f"shelf://{local.name}", storage=shelf)) == expected
    zipped = fl.Storage(filesystem=fsspec.filesystem("zip", fo=str(archive)))
    assert pixels(read("zip://", storage=zipped)) == expected


def test_tables_and_videos(tmp_path, memory):
    (tmp_path / "a.csv").write_text("n,word\n1,one\n2,two\n")
    videos.encode(tmp_path / "a.mp4", frames=6)
    copy_to_memory(tmp_path, memory)
    assert rows_of(fl.Loader(fl.read_csv("memory://data/*.csv"), 2), "n", "word") == [
        (1, "one"),
        (2, "two"),
    ]
    ours, theirs = (
        fl.read_videos(f"{root}/a.mp4", frames=3) for root in ("memory://data", tmp_path)
    )
    assert (ours[0]["video"] == theirs[0]["video"]).all()


def test_a_file_at_the_root(folder, memory):
    image = fl.read_images(folder)[0]["image"]
    memory.pipe_file("a.jpg", image)
    storage = fl.Storage(filesystem=memory)
    for path, given in [("memory://a.jpg", None), ("a.jpg", storage), ("/a.jpg", storage)]:
        assert fl.read_images(path, storage=given)[0]["image"] == image
        assert download(path, storage=given) == image
    assert fl.read_images("memory://*.jpg")[0]["path"] == "memory://a.jpg"


@pytest.mark.parametrize(
    ("read", "member"),
    [
        (fl.read_images, "images"),
        (fl.read_images, "images/**/*.jpg"),
        (fl.read_parquet, "parquet"),
        (fl.read_tar, "tar/{0..2}.tar"),
    ],
)
def test_chained_urls(local, archive, monkeypatch, read, member):
    expected = pixels(read(f"{local}/{member}"))
    monkeypatch.chdir(archive.parent)
    relative = read(f"zip://{member}::{archive.name}")
    monkeypatch.chdir(local)
    assert pixels(pickle.loads(pickle.dumps(relative))) == expected
    with serve_folder(archive.parent) as site:
        assert pixels(read(f"zip://{member}::{site.url}/all.zip?sig=x")) == expected


def test_members_of_an_archive_can_be_downloaded(local, archive):
    listed = fl.read_images(f"zip://images::{archive}")
    assert listed.classes == fl.read_images(local / "images").classes
    assert listed[0]["path"].startswith(f"zip://::{archive}!/images/class 0+/")
    assert list(downloads(listed.column("path")).column("body")) == list(listed.column("image"))
    shard = (local / "tar/0.tar").read_bytes()
    assert download(f"zip://tar/0.tar::{archive}") == shard
    assert download("0.tar", root=f"zip://tar::file://{archive}") == shard
    with pytest.raises(FileNotFoundError, match=r"all.zip!/gone"):
        download(f"zip://gone::{archive}")


def test_many_threads_do_not_mix_up_the_members_of_a_tar_file(tmp_path):
    bodies = [bytes([n]) * 50_000 for n in range(200)]
    with tarfile.open(tmp_path / "all.tar", "w") as out:
        for n, body in enumerate(bodies):
            (tmp_path / "member").write_bytes(body)
            out.add(tmp_path / "member", f"inside/{n}")
    tar = fsspec.filesystem("tar", fo=f"{tmp_path}/all.tar")
    storage = fl.Storage(filesystem=DirFileSystem("inside", tar))
    assert list(downloads(map(str, range(200)), storage=storage).column("body")) == bodies


def test_the_http_filesystem(folder, local):
    storage = fl.Storage(filesystem=fsspec.filesystem("http"))
    expected = pixels(fl.read_images(folder))
    with serve_folder(folder) as site:
        assert pixels(fl.read_images(f"{site.url}/", storage=storage)) == expected
        assert pixels(fl.read_images(f"{site.url}/*/*.jpg", storage=storage)) == expected
        assert pixels(fl.read_images(f"simplecache::{site.url}/*/*.jpg")) == expected
        assert all("aiohttp" in request.headers["User-Agent"] for request in site.requests)
    with serve_folder(local) as site:
        shards = fl.read_tar(f"{site.url}/tar", storage=storage)
        assert pixels(shards) == pixels(fl.read_tar(local / "tar"))


def test_an_object_that_has_changed_is_a_bad_row(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "images")
    first, second, third = sorted(root.glob("*/*"))[:3]
    with serve_folder(root) as site:
        ways = {
            "images": Shelf(tmp_path),
            "": DirFileSystem("images", Shelf(tmp_path)),
            f"{site.url}/": fsspec.filesystem("http"),
        }
        datasets = [
            fl.read_images(path or ".", storage=fl.Storage(filesystem=fs))
            for path, fs in ways.items()
        ]
        first.write_bytes(first.read_bytes()[::-1])
        second.write_bytes(second.read_bytes() + b"more")
        third.unlink()
        for dataset in datasets:
            for row in (0, 1):
                with pytest.raises(fl.DataError, match=rf"\(row {row}\).*replaced since it was"):
                    dataset[row]
            with pytest.raises(FileNotFoundError, match=rf"{third.name} \(row 2\)"):
                dataset[2]
            with pytest.warns(fl.FeedlineWarning):
                (batch,) = fl.Loader(dataset, 30, on_error="replace", max_errors=9)
            assert batch["valid"].tolist() == [False] * 3 + [True] * 27


def test_an_archive_that_has_changed_is_opened_again(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "images")
    url = f"zip://::{zip_folder(root, tmp_path / 'a.zip')}"
    before = fl.read_images(url)
    first, second = sorted(root.glob("*/*"))[:2]
    first.write_bytes(first.read_bytes()[::-1])
    zip_folder(root, tmp_path / "a.zip")
    with pytest.raises(fl.DataError, match="replaced since it was listed"):
        before[0]
    assert before[1]["image"] == second.read_bytes()
    assert fl.read_images(url)[0]["image"] == first.read_bytes()


def test_a_listing_that_has_other_versions_than_info_is_no_change(folder):
    class Inconsistent(Shelf):
        def describe(self, file, quotes=""):
            return super().describe(file, quotes and "W/")

    storage = fl.Storage(filesystem=Inconsistent(folder))
    assert pixels(fl.read_images(".", storage=storage)) == pixels(fl.read_images(folder))


def test_caches_keep_filesystems_apart(tmp_path):
    class Unversioned(Shelf):
        def describe(self, file, quotes=""):
            return super().describe(file) | {"etag": None}

    for word in ("one", "two"):
        (tmp_path / word).mkdir()
        (tmp_path / word / "a.csv").write_text(f"word,n\n{word},1\n")
        for is_cached in (False, True):
            fs = Unversioned(tmp_path / word)
            storage = fl.Storage(filesystem=fs, disk_cache="1MB")
            assert fl.read_csv("a.csv", storage=storage)[0]["word"] == word
            assert word.encode() in download("a.csv", storage=storage)
            assert (fs.calls["cat_file"] == 0) == is_cached


def test_missing_packages_are_named(monkeypatch):
    with pytest.raises(ValueError, match="nonesuch:// paths cannot be read"):
        fl.read_parquet("nonesuch://a/b")
    monkeypatch.setitem(sys.modules, "adlfs", None)
    with pytest.raises(ImportError, match=r"abfs:// paths need .*Install adlfs") as caught:
        fl.read_parquet("abfs://container/table")
    assert not hasattr(caught.value, "__notes__")
    with pytest.raises(ImportError, match="Install adlfs"):
        download("zip://a.jpg::abfs://container/all.zip")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(ImportError, match=r"hdfs:// paths .* pip install fsspec"):
        fl.read_images("hdfs:///images")


def test_only_a_filesystem_is_taken_for_one():
    with pytest.raises(TypeError, match="must be an fsspec filesystem, not a str"):
        fl.Storage(filesystem="memory")


@pytest.mark.parametrize("kind", READERS)
def test_a_filesystem_of_pyarrow_works_once_it_is_wrapped(kind, local):
    """fsspec reads HDFS through the same wrapper."""
    theirs = pyarrow.fs.LocalFileSystem()
    with pytest.raises(TypeError, match=r"pyarrow's; wrap it in .*ArrowFSWrapper"):
        fl.Storage(filesystem=theirs)
    storage = fl.Storage(filesystem=ArrowFSWrapper(theirs))
    assert pixels(READERS[kind](local, storage=storage)) == pixels(READERS[kind](local))
