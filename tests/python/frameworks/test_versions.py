import re
import sys
from types import ModuleType

import pytest
from packaging.requirements import Requirement

import feedline as fl
from feedline._frameworks import versions
from support.paths import CHECKOUT


class Sampler:
    _hidden = None


def test_an_internal_that_is_there_is_returned_from_any_release(monkeypatch):
    monkeypatch.setattr(versions.metadata, "version", lambda package: "99.0.dev1")
    assert versions.installed("torch") == (99, 0)
    assert versions.internal("torch", "a test", Sampler(), "_hidden") is None
    assert versions.internal("torch", "a test", "re", "_compile") is re._compile


@pytest.mark.parametrize(
    ("owner", "named"),
    [(Sampler(), "Sampler"), (Sampler, "Sampler"), ("empty", "empty"), ("empty.no", "empty.no")],
)
def test_a_missing_internal_is_named_with_the_releases_to_install(owner, named, monkeypatch):
    monkeypatch.setitem(sys.modules, "empty", ModuleType("empty"))
    monkeypatch.setitem(versions.TESTED, "torch", ((2, 9), (2, 16)))
    monkeypatch.setattr(versions.metadata, "version", lambda package: "3.1.0+cpu")
    with pytest.raises(fl.FeedlineError) as raised:
        versions.internal("torch", "a test", owner, "_gone")
    facts, advice = str(raised.value).split(": pip install ")
    assert facts == (
        f"a test needs {named}._gone, which torch 3.1 does not have. "
        "Feedline is tested with torch 2.9 to 2.16"
    )
    allowed = Requirement(advice.strip('"')).specifier.filter(["2.8.1", "2.9.0", "2.16.3", "2.17"])
    assert list(allowed) == ["2.9.0", "2.16.3"]


def test_the_manual_has_the_tested_ranges():
    section = (CHECKOUT / "docs/frameworks.md").read_text().partition("## Tested versions")[2]
    table = dict(re.findall(r"^\| (\w+) \| (\d.*?) \|", section, re.MULTILINE))
    assert table == {package: versions.tested_range(package) for package in versions.TESTED}
