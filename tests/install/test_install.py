"""Each way of installing Feedline runs the main job from outside the checkout.

Run these with `make test-install`, which builds the wheel first.
"""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

CHECKOUT = Path(__file__).parents[2]

MAIN_JOB = """
import feedline as fl
steps = fl.RandomResizedCrop(224), fl.RandomHorizontalFlip(), fl.Normalize([0.5], [0.25])
(batch,) = fl.Loader(fl.read_images("images").transform("image", *steps), 8, shuffle=True)
assert batch["image"].shape == (3, 3, 224, 224) and abs(batch["image"] - 2).max() < 0.1
print(open("/proc/self/maps").read())
assert fl.read_images("white.tif").transform("image", fl.DecodeImage())[0]["image"].min() == 255
print("A TIFF is read", open("/proc/self/maps").read())
assert fl.read_videos("a.mp4", frames=2)[0]["video"].shape == (2, 3, 240, 320)
"""


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    for kind in ("jpg", "png", "webp"):
        Path("images", kind).mkdir(parents=True)
        Image.new("RGB", (300, 200), "white").save(f"images/{kind}/white.{kind}")
    Image.new("RGB", (300, 200), "white").save("white.tif")


def run(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install_and_run(requirement):
    """Returns the files that the job had loaded."""
    run(sys.executable, "-m", "venv", "environment")
    run("environment/bin/pip", "install", requirement)
    run("ffmpeg", "-nostdin", "-f", "lavfi", "-i", "testsrc2=d=0.2", "a.mp4")
    assert "3 rows checked, 0 bad" in run("environment/bin/feedline", "check", "images")
    return run("environment/bin/python", "-c", MAIN_JOB)


def test_the_wheel_is_self_contained():
    (wheel,) = CHECKOUT.glob("dist/*-cp311-abi3-manylinux*.whl")
    before_tiff, _, after_tiff = install_and_run(wheel).partition("A TIFF is read")
    loaded = re.findall(r"\S*/lib(?:jpeg|png|webp|gif|jansson|xxhash)\S*", before_tiff)
    assert loaded
    assert all("/feedline.libs/" in path for path in loaded)
    assert "/libtiff.so" not in before_tiff
    assert "/libtiff.so" in after_tiff
    files = zipfile.ZipFile(wheel).namelist()
    assert "feedline/py.typed" in files
    bundled = re.findall(r"feedline\.libs/(lib[a-z]+)", " ".join(files))
    noticed = re.findall(r"licenses/(lib[a-z]+)\d*\.txt", " ".join(files))
    assert not {"libtiff", "libjbig", "libavif"} & set(bundled)  # libjbig is under the GPL.
    parts_of_others = {"libsharpyuv", "libbrotlicommon"}
    assert set(noticed) <= set(bundled) <= {*noticed, *parts_of_others}


def test_pip_installs_from_git(monkeypatch):
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "None")  # Optimising takes most of the time.
    assert "libfeedline" in install_and_run(f"git+file://{CHECKOUT}")


def test_missing_libraries_are_named_in_one_line():
    nowhere = ["-DCMAKE_FIND_ROOT_PATH=/nowhere", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    result = subprocess.run(["cmake", "-S", CHECKOUT, *nowhere], capture_output=True, text=True)
    assert result.returncode != 0
    line = "sudo apt-get install libjpeg-dev libpng-dev libwebp-dev libjansson-dev libxxhash-dev"
    assert line in result.stderr


def test_c_programs_find_the_library(tmp_path):
    prefix, example = tmp_path / "prefix", CHECKOUT / "examples/train.c"
    run("make", "-C", CHECKOUT, "install", f"PREFIX={prefix}")
    assert "3 rows" in run(prefix / "bin/feedline", "inspect", "images")

    (library,) = prefix.glob("**/libfeedline.so")
    exported = re.findall(r" [A-Z] (\w+)", run("nm", "-D", "--defined-only", library))
    header = (prefix / "include/feedline.h").read_text()
    assert set(exported) == set(re.findall(r"\nFL_API [^;(]*?(fl_\w+)\(", header))

    search = {**os.environ, "PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "feedline", env=search).split()
    run("cc", example, *flags, f"-Wl,-rpath,{library.parent}", "-o", "train")
    assert "epoch 1: 3 images" in run("./train", "images")

    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(user C)\nfind_package(feedline REQUIRED)\n"
        f"add_executable(train {example})\ntarget_link_libraries(train feedline::feedline)\n"
    )
    run("cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    assert "epoch 1: 3 images" in run("build/train", "images")
