"""A C program that was written for any release still compiles, and its binary still runs."""

import ctypes
import re
import subprocess
from pathlib import Path

import feedline as fl
from compatibility.releases import for_each_release
from support.paths import CHECKOUT, SAMPLES, STORED

LIBRARY = Path(fl.__file__).parent / "lib" / "libfeedline.so"
INCLUDE = CHECKOUT / "include"


def run(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def header_without_comments(folder):
    return re.sub(r"/\*.*?\*/", "", (folder / "feedline.h").read_text(), flags=re.DOTALL)


def prototypes(release):
    found = re.findall(r"^FL_API [^;]*;", header_without_comments(STORED / release), re.MULTILINE)
    assert len(found) >= 70
    return found


def members_of_types(folder):
    """Maps each struct and enum to the list of its members, without white space."""
    pattern = r"typedef (struct|enum) (\w+) \{(.*?)\}"
    types = re.findall(pattern, header_without_comments(folder), re.DOTALL)
    return {
        name: "".join(body.split()).rstrip(";,").split(";" if kind == "struct" else ",")
        for kind, name, body in types
    }


@for_each_release
def test_every_symbol_is_still_exported(release):
    library = ctypes.CDLL(str(LIBRARY))
    names = [re.search(r"(fl_\w+)\(", prototype)[1] for prototype in prototypes(release)]
    assert [name for name in names if not hasattr(library, name)] == []


@for_each_release
def test_every_function_keeps_its_type(release):
    """A compiler refuses a second declaration that differs from the first."""
    source = "\n".join(["#include <feedline.h>", *prototypes(release)])
    run("cc", "-fsyntax-only", "-Werror", f"-I{INCLUDE}", "-xc", "-", input=source)


@for_each_release
def test_only_enums_and_option_structs_grow_and_only_at_their_ends(release):
    then, now = members_of_types(STORED / release), members_of_types(INCLUDE)
    assert len(then) >= 20
    for name, members in then.items():
        # The library allocates an fl_call, so a caller never depends on its size.
        may_grow = members[0] == "size_tstruct_size" or "=" in members[0] or name == "fl_call"
        assert members == (now[name][: len(members)] if may_grow else now[name]), name


@for_each_release
def test_a_program_built_against_the_old_header_runs(release, tmp_path):
    source, program = Path(__file__).with_name("old_program.c"), tmp_path / "old_program"
    linking = LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"
    run("cc", "-Wall", "-Werror", f"-I{STORED / release}", source, *linking, "-o", program)
    run("cc", "-Wall", "-Werror", f"-I{INCLUDE}", "-fsyntax-only", source)
    assert run(program, cwd=SAMPLES) == "every check passed\n"
