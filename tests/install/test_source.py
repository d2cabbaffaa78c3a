"""Building from source, with the system's compiler and libraries."""

import os
import re
import subprocess
import tarfile
from pathlib import Path

from installing import CHECKOUT, assert_same_values, built, install, run, run_job


def test_the_sdist_has_only_what_building_needs():
    with tarfile.open(built("*.tar.gz")) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    needed = "CMakeLists.txt README.md pyproject.toml cli cmake include python src"
    assert names == {"PKG-INFO", *run("git", "-C", CHECKOUT, "ls-files", *needed.split()).split()}


def test_pip_builds_the_sdist(files, expected, monkeypatch, tmp_path):
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "None")  # Optimising takes most of the time.
    programs = install(built("*.tar.gz"), tmp_path / "environment")
    assert_same_values(run_job(programs / "python", files)["values"], expected)
    assert "3 rows checked, 0 bad" in run(programs / "feedline", "check", files / "images")


def test_missing_libraries_are_named_in_one_line():
    nowhere = ["-DCMAKE_FIND_ROOT_PATH=/nowhere", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    result = subprocess.run(["cmake", "-S", CHECKOUT, *nowhere], capture_output=True, text=True)
    assert result.returncode != 0
    line = "sudo apt-get install libjpeg-dev libpng-dev libwebp-dev libjansson-dev libxxhash-dev"
    assert line in result.stderr


def test_c_programs_find_the_library(files, tmp_path):
    Path("images").symlink_to(files / "images")
    prefix, example = tmp_path / "prefix", CHECKOUT / "examples/train.c"
    run("make", "-C", CHECKOUT, "install", f"PREFIX={prefix}")
    assert "3 rows" in run(prefix / "bin/feedline", "inspect", "images")
    assert "checked, 0 bad" in run(prefix / "bin/feedline", "check", files / "picture.avif")

    (library,) = prefix.glob("**/libfeedline.so")
    assert "soname: [libfeedline.so.0]" in run("readelf", "-d", library)
    exported = re.findall(r" [A-Z] (\w+)", run("nm", "-D", "--defined-only", library))
    header = (prefix / "include/feedline.h").read_text()
    assert set(exported) == set(re.findall(r"\nFL_API [^;(]*?(fl_\w+)\(", header))

    search = {**os.environ, "PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "feedline", env=search).split()
    run("cc", example, *flags, f"-Wl,-rpath,{library.parent}", "-o", "train")
    assert "epoch 1: 3 images" in run("./train", "images")

    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(user C)\n"
        "find_package(feedline 0.1 REQUIRED)\n"  # What was written for any release still builds.
        f"add_executable(train {example})\ntarget_link_libraries(train feedline::feedline)\n"
    )
    run("cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    assert "epoch 1: 3 images" in run("build/train", "images")
