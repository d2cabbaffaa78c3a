"""Advice on reading delimited text."""

import bz2
import gzip
import lzma
import zipfile
from functools import partial

import pytest

import feedline as fl
from advice.following import Case, saved
from support.paths import SAMPLES

PLAIN = b"a,b\n1,2\n3,4\n"
RUSSIAN = "n,город\n1,Пермь\n"


def csv(contents):
    """Gives a function that reads this file with any options."""
    return lambda **options: fl.read_csv(saved("a.csv", contents), **options)


def column(*cells):
    return csv("n;x\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)))


def zipped():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.csv", PLAIN)
    return fl.read_csv("a.zip")


def two_files(**options):
    return fl.read_csv([saved("a.csv", "a\n1\n"), saved("b.csv", "a,b\n2,3\n")], **options)


FORMATS = [
    Case("save or unpack it as CSV", zipped, csv(PLAIN)),
    Case("a workbook; save it as CSV", csv(b"\xd0\xcf\x11\xe0" + bytes(99)), csv(PLAIN)),
    Case(
        "use read_parquet",
        partial(fl.read_csv, SAMPLES / "table.parquet"),
        partial(fl.read_parquet, SAMPLES / "table.parquet"),
    ),
    Case("xz; unpack it", csv(lzma.compress(PLAIN)), csv(PLAIN), csv(gzip.compress(PLAIN))),
    Case("bzip2; unpack it", csv(bz2.compress(PLAIN, 1)), csv(gzip.compress(PLAIN))),
    Case(
        "Western text; pass its encoding=",
        csv(RUSSIAN.encode("cp1251")),
        {"encoding": "cp1251"},
        gives={"город": ["Пермь"]},
    ),
    Case(
        "pass the file's encoding=",
        partial(csv(RUSSIAN.encode("cp1251")), encoding="utf-8"),
        {"encoding": "cp1251"},
    ),
    Case(
        "here; pass the file's encoding=",
        partial(csv(RUSSIAN.encode("cp1251")), encoding="ascii"),
        {"encoding": "cp1251"},
    ),
    Case("iconv -l lists them", partial(csv(PLAIN), encoding="western"), {"encoding": "LATIN1"}),
    Case(
        "if it is, pass its encoding=",
        csv("a,b\n1,2\n".encode("utf-32-le")),
        {"encoding": "UTF-32LE"},
        gives={"b": [2]},
    ),
]

LAYOUTS = [
    Case("pass delimiter=", csv("a;b|c\n1;2|3\n"), {"delimiter": ";"}, {"delimiter": "|"}),
    Case('pass delimiter=" ", or', csv("1 2\n3 4\n5 6\n"), {"delimiter": " "}),
    Case('delimiter="," to keep them', csv("x\n1 2\n3 4\n5 6\n"), {"delimiter": ","}),
    Case(
        "pass header=True or",
        partial(csv("a,b\nc,d\n"), names=["x", "y"]),
        {"header": True},
        {"header": False},
    ),
    Case("pass header=False or", csv("x,2020\ny,1\n"), {"header": True}, {"header": False}),
    Case("pass skip_rows= or delimiter=", csv("Sales\n1,2,3\n4,5,6\n"), {"skip_rows": 1}),
    Case("pass skip_rows= to say", csv("Sales\na,b,c\nd,e,f\ng,h,i\n"), {"skip_rows": 1}),
    Case("all blank; pass skip_rows=", csv(b"\n" * 10**6 + PLAIN), {"skip_rows": 10**6}),
    Case(
        "guessed wrongly, pass delimiter=",
        partial(csv("a,b;c\n1;2\n"), delimiter=",", skip_rows=0),
        {"delimiter": ";"},
    ),
    Case("needs quotes", csv(PLAIN + b"5,a,b\n"), csv(PLAIN + b'5,"a,b"\n'), leaves="read as text"),
    Case(
        "needs a name in names=",
        csv("a,b\n" + "1,2,\n" * 300 + "3,4,5,6\n"),
        partial(csv("a,b\n" + "1,2,\n" * 300 + "3,4,0.5\n"), names=["a", "b", "c"], header=True),
    ),
    Case("name those to read in columns=", two_files, {"columns": ["a"]}, gives={"a": [1, 2]}),
    Case(
        "see skip_rows and names",
        partial(csv(b"title\n" + PLAIN), header=1),
        {"header": True, "skip_rows": 1, "names": ["x", "y"]},
        gives={"x": [1, 3]},
    ),
]

QUOTES = [
    Case("never closed...quoting=False", column("a", '"b', "c"), {"quoting": False}),
    Case("after its closing quote...quoting=False", column('"a"b', "c"), {"quoting": False}),
    Case(
        'pass escape="\\\\"',
        partial(column(r'"a\"b"'), escape='"'),
        {"escape": "\\"},
        gives={"x": ['a"b']},
    ),
    Case(
        "look like rows...quoting=False",
        column('"a', "b", "c", 'd"', "e"),
        {"quoting": False},
        gives={"n": [0, 1, 2, 3, 4]},
    ),
]

AS_TEXT, AS_FLOAT = {"dtypes": {"x": "text"}}, {"dtypes": {"x": "float32"}}
VALUES = [
    Case(
        "change dtypes=, or...null_values=",
        partial(column(1, "oops"), **AS_FLOAT),
        AS_TEXT,
        {"null_values": ["oops"]},
    ),
    Case("take the units out", column("$1", "$2", "$3"), AS_TEXT, column(1, 2, 3)),
    Case("add it to null_values=", column(0.5, 2, 3, "oops"), {"null_values": ["oops"]}, AS_TEXT),
    Case(
        "say what means missing with null_values=",
        column("DE", "NA", "FR"),
        {"null_values": []},
        gives={"x": ["DE", "NA", "FR"]},
    ),
    Case("the point in...pass decimal=", column("1.234", "2.500"), {"decimal": "."}),
    Case(
        "whose mark could be",
        column("1,234", "2,500"),
        {"decimal": ","},
        {"decimal": "."},
        leaves="thousands parted",
    ),
    Case(
        "not that of the rest; pass decimal=",
        partial(csv("n,x\n" + "0,7\n" * 3000 + '0,"2,5"\n'), **AS_FLOAT),
        {"decimal": ","},
    ),
    Case(
        'mend the value or make the column "text"',
        partial(column(*[7] * 3000, "1.5", "2,5"), **AS_FLOAT),
        AS_TEXT,
        partial(column(7, "1.5", "2.5"), **AS_FLOAT),
    ),
    Case(
        'if they do, pass decimal=","',
        partial(column(7, "1.234.567"), dtypes={"x": "float64"}),
        {"decimal": ","},
        gives={"x": [7, 1234567]},
    ),
    Case("taken for decimal marks", csv('n,x\n0,"1,5"\n1,"2,25"\n'), {"decimal": ","}),
    Case('"float64" or "text"', column(0.5, 2**53 + 1), {"dtypes": {"x": "float64"}}, AS_TEXT),
    Case("thousands parted", column("1,234,567", 8), {"dtypes": {"x": "int64"}}, AS_TEXT),
    Case("dtypes must be a dict", partial(column(1), dtypes=["text"]), AS_TEXT),
]


@pytest.mark.parametrize("case", FORMATS + LAYOUTS + QUOTES + VALUES, ids=str)
def test_csv(case):
    case.follow()
