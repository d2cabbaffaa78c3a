import pickle

import feedline as fl


def test_any_files_are_listed_and_labelled_as_images_are(folder):
    files, images = fl.read_files(folder), fl.read_images(folder)
    assert files.classes == images.classes
    assert list(files.schema) == ["bytes", "label", "path"]
    for ours, theirs in ("bytes", "image"), ("label", "label"), ("path", "path"):
        assert files.column(ours).tolist() == images.column(theirs).tolist()


def test_every_kind_of_file_is_a_row(tmp_path):
    contents = {".hidden": b"h", "README": b"read me", "a.wav": b"RIFF\0", "empty.txt": b""}
    for name, data in (contents | {".DS_Store": b"left by macOS"}).items():
        (tmp_path / name).write_bytes(data)
    files = pickle.loads(pickle.dumps(fl.read_files(tmp_path)))
    (batch,) = fl.Loader(files, 8)
    assert batch == {
        "bytes": list(contents.values()),
        "path": [str(tmp_path / name) for name in contents],
    }
    assert fl.read_files(tmp_path / "*.wav").column("bytes").tolist() == [b"RIFF\0"]


def test_a_file_is_read_only_for_its_bytes(tmp_path):
    (tmp_path / "gone.mp4").write_bytes(b"a long video")
    files = fl.read_files(tmp_path)
    (tmp_path / "gone.mp4").unlink()
    assert files.column("path").tolist() == [str(tmp_path / "gone.mp4")]
