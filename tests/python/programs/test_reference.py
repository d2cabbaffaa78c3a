"""The reference for the Python API, which scripts/write-reference generates."""

import inspect
import re
import shutil
import subprocess
import sys

import pytest

import feedline as fl
from support.paths import CHECKOUT

REFERENCE = CHECKOUT / "docs/reference"


def write_reference(checkout, folder):
    command = [sys.executable, checkout / "scripts/write-reference", folder]
    return subprocess.run(command, capture_output=True, text=True)


def pages_in(folder):
    return {page.name: page.read_text() for page in folder.iterdir()}


def test_the_reference_is_up_to_date(tmp_path):
    done = write_reference(CHECKOUT, tmp_path)
    assert done.returncode == 0, done.stderr
    assert pages_in(tmp_path) == pages_in(REFERENCE), "run `make reference`"


def test_it_has_every_name_that_python_finds():
    """The script only parses the source, so this compares it with the imported package."""
    names = {name for name in fl.__all__ if not name.startswith("_")}
    for kind in filter(inspect.isclass, [getattr(fl, name) for name in names]):
        members = inspect.getmembers(kind, lambda x: inspect.isfunction(x) or type(x) is property)
        own = (name for name, _ in members if name in vars(kind) and not name.startswith("_"))
        names |= {f"{kind.__name__}.{name}" for name in own}
    headings = re.findall(r"^#+ `(.*)`$", "".join(pages_in(REFERENCE).values()), re.MULTILINE)
    assert names - set(headings) == set()


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("def spell(word: str) -> None: ...", "spell needs a docstring"),
        ('def spell() -> None:\n """Spells.\n\n Args:\n     word: Gone.\n """', "argument word"),
    ],
)
def test_a_missing_or_stale_docstring_is_refused(code, complaint, tmp_path):
    for folder in "python/feedline", "scripts":
        shutil.copytree(CHECKOUT / folder, tmp_path / folder)
    (tmp_path / "python/feedline/ray/__init__.py").write_text(f'__all__ = ["spell"]\n{code}')
    done = write_reference(tmp_path, tmp_path / "pages")
    assert done.returncode != 0
    assert complaint in done.stderr
