"""The wheel, in clean environments with the oldest and the newest Python and FFmpeg."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from installing import CHECKOUT, assert_same_values, built, install, run, run_job

HAS_CONDA_FORGE = shutil.which("micromamba") is not None
needs_conda_forge = pytest.mark.skipif(not HAS_CONDA_FORGE, reason="micromamba is not installed")

# `make pythons` installs these. The oldest uses the system's libraries, and the newest its own.
OLDEST, NEWEST = CHECKOUT / "build/pythons/oldest", CHECKOUT / "build/pythons/newest"
LOADED_LATER = "libtiff.so", "libavif.so", "libavformat.so", "libcurl"


@pytest.fixture(scope="module")
def wheel():
    return built("*-cp311-abi3-manylinux*.whl")


@pytest.fixture(scope="module")
def oldest(wheel, tmp_path_factory):
    python = OLDEST / "bin/python" if HAS_CONDA_FORGE else sys.executable
    return install(wheel, tmp_path_factory.mktemp("oldest"), python)


def named(libraries, *starts):
    return {path for path in libraries if Path(path).name.startswith(starts)}


@needs_conda_forge
def test_the_wheel_is_portable(wheel):
    assert "-manylinux_2_28_" in wheel.name  # auditwheel refuses to write a tag that is untrue.
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall()
    modules = {path.stem for path in Path("feedline/lib").glob("libfeedline_*")}
    assert modules == {
        *(f"libfeedline_video_{release}" for release in range(5, 10)),
        *(f"libfeedline_avif_{release}" for release in range(14, 17)),
    }
    headers = run("readelf", "--dynamic", *Path().rglob("*.so*"), "feedline/bin/feedline")
    searched = ":".join(re.findall(r"Library r\w*path: \[(.*)\]", headers)).split(":")
    assert all(folder.startswith("$ORIGIN") for folder in searched)
    assert "libexpat" not in headers


def test_each_bundled_library_has_its_notice(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = " ".join(entry.filename for entry in archive.infolist() if entry.file_size > 500)
        assert "feedline/py.typed" in archive.namelist()
    bundled = set(re.findall(r"feedline\.libs/(lib[a-z]+)", files))
    noticed = set(re.findall(r"licenses/(lib[a-z]+)\d*\.txt", files)) - {"libexpat"}
    assert (
        not {"libtiff", "libjbig", "libavif", "libstdc", "libgcc"} & bundled
    )  # They bring GPL code.
    parts_of_others = {"libsharpyuv", "libbrotlicommon"}
    assert noticed <= bundled <= noticed | parts_of_others


def test_the_oldest_python_with_the_system_libraries(oldest, files, expected):
    found = run_job(oldest / "python", files)
    assert_same_values(found["values"], expected)
    bundled = named(found["at_first"], "libjpeg", "libpng", "libwebp", "libgif", "libjansson")
    assert len(bundled) >= 5
    assert all("/feedline.libs/" in path for path in bundled)
    assert not named(found["at_first"], *LOADED_LATER)
    assert all(named(found["at_last"], name) for name in LOADED_LATER)
    assert not any("/build/" in path for path in named(found["at_last"], *LOADED_LATER))
    assert "3 rows checked, 0 bad" in run(oldest / "feedline", "check", files / "images")


@needs_conda_forge
def test_the_newest_python_with_the_libraries_of_conda(wheel, files, expected, tmp_path):
    """This is also the installation that the errors about missing libraries advise."""
    programs = install(wheel, tmp_path / "environment", NEWEST / "bin/python")
    found = run_job(programs / "python", files)
    assert_same_values(found["values"], expected)
    assert named(found["at_last"], "libfeedline_video_9.so")
    assert all(path.startswith(str(NEWEST)) for path in named(found["at_last"], *LOADED_LATER))

    # The command is a program of its own, and must find conda's libraries too.
    for module in tmp_path.rglob("libfeedline_avif_1[45].so"):
        module.unlink()
    assert "checked, 0 bad" in run(programs / "feedline", "check", files / "picture.avif")


@needs_conda_forge
def test_the_errors_list_the_releases_that_would_do(oldest, files, monkeypatch, tmp_path):
    def error_of(call):
        command = oldest / "python", "-c", f"import feedline as fl; fl.{call}[0]"
        return subprocess.run(command, cwd=files, capture_output=True, text=True).stderr

    for release in range(70):  # These empty files hide the system's libraries.
        Path(f"libavformat.so.{release}").touch()
        Path(f"libavif.so.{release}").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    video = error_of("read_videos('video.mp4', frames=1)")
    assert "FFmpeg 5, 6, 7, 8 or 9, and cannot load them" in video
    assert "conda install -c conda-forge ffmpeg" in video
    image = error_of("read_images('picture.avif').transform('image', fl.Resize(9))")
    assert "libavif.so.14, 15 or 16, and cannot load it" in image
    assert "conda install -c conda-forge libavif16" in image
    assert "file too short" in video
