"""CSV files as people save them, against Python's csv module and float()."""

import csv
import gzip
import io
import json
import locale
import pickle
import random
import re
import subprocess
import sys
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import feedline as fl
from support.tables import rows_of, values_of

CLEAN = {
    "id": [101, 102, 103, 104],
    "kind": ["M", "B", "é", "M"],
    "radius": [17.5, 9.25, None, 20.125],
    "area": [1001.25, 274.5, 566.0, -1326.0],
}
LINES = ["id,kind,radius,area", "101,M,17.5,1001.25", "102,B,9.25,274.5", "103,é,,566"]
LINES += ["104,M,20.125,-1326"]
TEXT = "\n".join(LINES) + "\n"


def table_of(dataset):
    return {name: values_of(dataset, name) for name in dataset.schema}


@pytest.fixture
def read(tmp_path):
    def read(contents, **options):
        file = tmp_path / "data.csv"
        file.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return fl.read_csv(file, **options)

    return read


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


SHAPES = {
    "clean": TEXT,
    "no last line break": TEXT[:-1],
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "doubled CR": TEXT.replace("\n", "\r\r\n"),
    "tabs": TEXT.replace(",", "\t"),
    "pipes": TEXT.replace(",", "|"),
    "semicolons": TEXT.replace(",", ";"),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "Excel's hint": "sep=;\n" + TEXT.replace(",", ";"),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "UTF-16 without a mark": TEXT.encode("utf-16-be"),
    "UTF-32": TEXT.encode("utf-32"),
    "Windows-1252": TEXT.encode("cp1252"),
    "blank lines": "\n \n" + TEXT.replace("\n", "\n\n") + ",,,\n",
    "a title": "Biopsies, 2024\n\n" + TEXT,
    "a padded title": "Biopsies,,,\n,,,\n" + TEXT,
    "comments": "# made by hand, twice, or more, perhaps\n# in mm\n" + TEXT,
    "NumPy's header": "# " + TEXT,
    "spaces": TEXT.replace(",", ", "),
    "spaces and quotes": TEXT.replace(",", ", ").replace("M", '"M"'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in LINES),
    "a trailing comma in the header": TEXT.replace("area", "area,"),
    "trailing commas": TEXT.replace("\n", ",\n"),
    "trailing commas in the rows": TEXT.replace("\n", ",\n").replace("area,", "area"),
    "exponents and signs": TEXT.replace("17.5", "+1.75E1").replace("-", "\N{MINUS SIGN}"),
    "gzip": gzip.compress(TEXT[:30].encode()) + gzip.compress(TEXT[30:].encode()),
    "zstd": zstd(TEXT[:30].encode()) + zstd(TEXT[30:].encode()),
    "gzipped UTF-16": gzip.compress(TEXT.encode("utf-16")),
}
SHAPES |= {
    f"missing as {word}": TEXT.replace(",,", f",{word},")
    for word in ["NA", "N/A", "nan", "NULL", "None", "?", "-", "#N/A", "\\N", '""', " "]
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_clean_result(shape, read):
    dataset = read(SHAPES[shape])
    assert table_of(dataset) == CLEAN
    assert [field.dtype for field in dataset.schema.values()] == ["int64", "text", *["float64"] * 2]


def test_the_real_shapes(real_data):
    folder = real_data / "csv-shapes"
    clean = table_of(fl.read_csv(folder / "clean.csv"))
    assert clean["radius"] == CLEAN["radius"]
    for file in set(folder.iterdir()) - {folder / "SOURCE.txt", folder / "refuse-extra-field.csv"}:
        assert table_of(fl.read_csv(file)) == clean, file
    with pytest.raises(ValueError, match=r"refuse-extra-field\.csv: line 3: .*5 fields against 4"):
        fl.read_csv(folder / "refuse-extra-field.csv")


def test_csv_spectrum(real_data):
    files = list(real_data.glob("csv-spectrum/csvs/*.csv"))
    assert len(files) > 10
    for file in files:
        expected = json.loads((file.parents[1] / f"json/{file.stem}.json").read_text())
        dataset = fl.read_csv(file, dtypes=dict.fromkeys(expected[0], "text"))
        assert [dataset[row] for row in range(len(dataset))] == expected, file


def random_number(chance):
    digits = "".join(chance.choices("0123456789", k=chance.randint(1, chance.choice([4, 9, 25]))))
    point = chance.randint(0, len(digits))
    text = f"{chance.choice(['', '-'])}{int(digits[:point] or 0)}.{digits[point:] or 0}"
    return text + (f"e{chance.randint(-330, 280)}" if chance.random() < 0.1 else "")


@pytest.mark.parametrize("decimal", ".,")
def test_floats_are_correctly_rounded(decimal, read):
    chance = random.Random(0)
    texts = [random_number(chance) for _ in range(100_000)]
    texts += ["-0", "-0.0", "9007199254740993.0", "4.9e-324", "1.7976931348623157e308", "-inf"]
    dataset = read("x;y\n" + "".join(f"{text.replace('.', decimal)};1\n" for text in texts))
    assert dataset.column("x").tobytes() == np.array(list(map(float, texts))).tobytes()


def test_float32_is_rounded_once(read):
    just_over_halfway = "1.00000005960464477539062500000000001"
    assert np.float32(float(just_over_halfway)) == 1
    assert read(f"x\n{just_over_halfway}\n", dtypes={"x": np.float32})[0]["x"] > 1


def test_the_locale_does_not_matter(read, tmp_path, monkeypatch):
    made = subprocess.run(
        f"localedef -i de_DE -f UTF-8 {tmp_path}/de", shell=True, capture_output=True
    )
    if made.returncode != 0:
        pytest.skip("there is no German locale to be had")
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "de")
    try:
        dataset = read("x,y\n1.2345678901234567,1\n3.2345678901234567,2\n")
        assert dataset[0]["x"] == 1.2345678901234567
        assert fl.StandardScaler().fit(dataset).statistics["y"] == {"mean": 1.5, "scale": 0.5}
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)


@pytest.mark.parametrize("seed", range(6))
def test_any_text_survives_quoting_across_pieces(seed, read):
    chance = random.Random(seed)
    parts = ['"', ",", "\n", "\r\n", "\r", " ", "é", "語", "word", ";", "\t", "12", "x" * 90]
    texts = ["a" + "".join(chance.choices(parts, k=chance.randint(0, 12))) for _ in range(3000)]
    rows = [[n, chance.choice(texts), chance.random(), chance.choice(texts)] for n in range(20_000)]
    rows[777][1] = 'long, "and"\n' * 200_000
    out = io.StringIO()
    writer = csv.writer(out, quoting=[csv.QUOTE_MINIMAL, csv.QUOTE_ALL][seed % 2])
    writer.writerows([["n", "a", "x", "b"], *rows])
    data = out.getvalue().encode("utf-16" if seed == 3 else "utf-8")
    data = {4: lambda data: gzip.compress(data, 1), 5: zstd}.get(seed, bytes)(data)
    dataset = read(data, memory=[None, 0, "2MB"][seed % 3])
    assert rows_of(fl.Loader(dataset, 1000), *"naxb") == list(map(tuple, rows))
    assert sorted(rows_of(fl.Loader(dataset, 1000, shuffle=True), *"naxb")) == list(
        map(tuple, rows)
    )


def test_a_quote_inside_a_field_is_a_character(read):
    assert values_of(read('n,size\n1,3.5" disk\n2,"a ""b"""\n'), "size") == ['3.5" disk', 'a "b"']
    loose = 'n\ttext\n1\t"Well, he said\n2\t"no" twice\n'
    with pytest.raises(ValueError, match=r"line 2: .*quoting=False"):
        read(loose)
    assert values_of(read(loose, quoting=False), "text") == ['"Well, he said', '"no" twice']


LATE = 1_000_000


@pytest.fixture(scope="module")
def million():
    return "n;x\n" + "".join(f"{n};{n % 977}\n" for n in range(LATE))


@pytest.mark.parametrize(
    ("last", "dtype", "values"),
    [
        ("2.5", "float64", [976.0, 2.5]),
        ("2,5", "float64", [976.0, 2.5]),
        ("", "int64", [976, None]),
        ("007", "text", ["976", "007"]),
        ("99999999999999999999", "text", ["976", "99999999999999999999"]),
        ("9007199254740993", "int64", [976, 9007199254740993]),
    ],
)
def test_a_column_can_change_a_million_rows_in(last, dtype, values, million, read):
    dataset = read(f"{million}{LATE};{last}\n")
    assert dataset.schema["x"].dtype == dtype
    assert [dataset[976]["x"], dataset[LATE]["x"]] == values


def test_a_late_word_makes_text_and_is_named(million, read):
    with pytest.warns(fl.FeedlineWarning, match=f'line {LATE + 2}: column "x" has "café".*text'):
        dataset = read(f"{million}{LATE};café\n".encode("cp1252"))
    assert [dataset[976]["x"], dataset[LATE]["x"]] == ["976", "café"]


def test_a_late_fault_names_its_line(million, read):
    quoted = million.replace("n;x", 'n;"x\ny"')
    with pytest.raises(ValueError, match=f"line {LATE + 3}: it has 1 field against 2"):
        read(f"{quoted}5\n6;7;8\n")
    with pytest.raises(ValueError, match="cut short"):
        read(gzip.compress(million.encode(), 1)[:-100])


def test_types(read):
    dataset = read(
        "zip,big,phone,flag,day,at,none,note\n"
        '08123,18446744073709551615,+4412345678,true,2024-02-29,2024-02-29T01:02:03.5+01:00,,""\n'
        '10001,1,+4412345679,FALSE,1969-12-31,1969-12-31 23:59,,"NA"\n'
    )
    assert [field.dtype for field in dataset.schema.values()] == [
        *["text", "text", "text", "bool", "text", "text", "float64", "text"]
    ]
    assert values_of(dataset, "note") == ["", "NA"]
    assert values_of(dataset, "flag") == [True, False]


def test_given_types(read):
    text = "zip,big,day,at\n08123,18446744073709551615,2024-02-29,2024-02-29T01:02:03.5+01:00\n"
    text += "5.0,1,1969-12-31,1969-12-31 23:59\n"
    types = {"zip": "int16", "big": "uint64", "day": "date", "at": "timestamp"}
    times = [datetime(2024, 2, 29, 0, 2, 3, 500000, UTC), datetime(1969, 12, 31, 23, 59, 0, 0, UTC)]
    assert table_of(read(text, dtypes=types)) == {
        "zip": [8123, 5],
        "big": [2**64 - 1, 1],
        "day": [(date(2024, 2, 29) - date(1970, 1, 1)).days, -1],
        "at": [round(time.timestamp() * 1e6) for time in times],
    }


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        ("a,b\n1,2\n3\n", {}, "line 3: it has 1 field against 2"),
        ("a,b,c\n1,x,2\n3,y,z,\n4,x,5\n", {}, "line 3: it has 4 fields against 3"),
        ('a,b\n1,2\n3,"open\n4,5\n', {}, "line 3: a quote .* never closed"),
        ('a,b\n1,"1,234"\n2,"5,678"\n', {}, 'line 2: column "b" has "1,234".* pass decimal='),
        ("a;b\n1;1.234\n2;5.678\n", {}, "line 2: the point in 1.234 .* pass decimal="),
        ("a,b\n1,0.5\n2,9007199254740993\n", {}, "line 3: .* float64 would change"),
        ("land,2019,2020\nx,1,2\n", {}, "line 1: .* header=True"),
        ("cat,small\ndog,big\ncat,big\n", {}, "line 1: .* header=True"),
        ("good,pos\nbad,neg\n", {"names": ["a", "b"]}, "line 1: .* header=True"),
        ("cat.jpg,cat\ndog.jpg,dog\n", {}, "line 1: .* header=True"),
        ("Ann,male,A5\nBo,male,177\n", {}, "line 1: .* header=True"),
        ("?,a\n1,b\n", {}, "line 1: .* header=True"),
        ("0\n1.5\n2.5\n", {}, "line 1: .* header=True"),
        ("sample,400,410\ns1,0.1,0.2\n", {}, "line 1: .* header=True"),
        ("GDP,,\nland,2019,2020\nn,2.5,3.5\n", {}, "line 2: .* header=True"),
        ("1.5 2.5\n3.5 4.5\n", {}, 'delimiter=" "'),
        pytest.param(
            "a;b\n" + "1;2\n" * 999 + "1.234;2\n", {}, "line 1001: .* decimal=", id="late"
        ),
        ("a;b\n1e-05;1,234\n2;2,500\n", {}, "line 2: .* decimal="),
        ('a,b\n1,"say \\"hi\\" ok"\n', {"escape": '"'}, "line 2: .* escape="),
        ("a;b,c\nd;e,f\n", {}, "pass delimiter="),
        ("x\n17,5\n9,25\n", {}, "line 2: it has 2 fields against 1"),
        ("a\n1\n300\n", {"dtypes": {"a": "uint8"}}, 'line 3: column "a" has "300".* not uint8'),
        ("a\n1.5\n", {"dtypes": {"a": int}}, 'line 2: column "a" has "1.5".* not int64'),
        ("a\n2023-02-29\n", {"dtypes": {"a": "date"}}, "line 2: .* not a date"),
        ("a\n01/02/2024\n", {"dtypes": {"a": "date"}}, "line 2: .* not a date"),
        ("a,b\n1,é\n".encode() + b"2,\xe9\n", {}, "line 3: .* not UTF-8"),
        (b"a,b\n1,x\n2,\x81\n", {}, "line 3: the byte 0x81"),
        (b"PK\x03\x04", {}, "zip archive"),
        (b"", {}, "it is empty"),
        (TEXT, {"columns": ["mass"]}, 'no column "mass"'),
        (TEXT, {"dtypes": {"mass": "text"}}, 'no column "mass"'),
    ],
)
def test_what_is_unclear_or_wrong_is_refused_by_line(contents, options, message, read):
    with pytest.raises(ValueError, match=rf"data\.csv: .*{message}"):
        read(contents, **options)


@pytest.mark.parametrize(
    ("contents", "message", "values"),
    [
        ('a,b\n1,"1,234.5"\n2,7\n', "line 2: .* thousands", [1234.5, 7]),
        ("a;b\n1;1.234,5\n2;7\n", "line 2: .* thousands", [1234.5, 7]),
        ('a,b\n1,"2,5"\n2,7\n', "taken for decimal marks", [2.5, 7]),
        ("a,b\n1,NA\n2,SE\n", 'line 2: .*"NA".* null_values', [None, "SE"]),
        ("a,b\n1,2\n,\n3,4\n", "line 3: it has no values", [2, 4]),
        ('a\tb\n1\t"Al\n2\t12"\n3\tz\n', "line 2: .* quoting=False", ["Al\n2\t12", "z"]),
        ("a,b\n1,$5\n2,$7.50\n", "line 2: .* units", ["$5", "$7.50"]),
        ("a,b\n1,2\n2,3\n3,4kg\n", 'line 4: .*"4kg"', ["2", "3", "4kg"]),
        ("a,b\n1,привет\n".encode("cp1251"), "encoding=", ["ïðèâåò"]),
    ],
)
def test_what_could_surprise_gives_a_warning(contents, message, values, read):
    with pytest.warns(fl.FeedlineWarning, match=message):
        assert values_of(read(contents), "b") == values


@pytest.mark.filterwarnings("ignore:.*with its thousands parted")
@pytest.mark.parametrize("gap", [0, 30_000])
@pytest.mark.parametrize(("delimiter", "mark"), [(",", ","), ("\t", ","), (";", ","), (";", ".")])
def test_a_repeated_mark_settles_the_thousands(delimiter, mark, gap, read):
    settling, doubtful = (f'"{number:,}"'.replace(",", mark) for number in (-3_456_789, 654_321))
    for first, last in [
        ((1, settling), (2, doubtful)),
        ((1, doubtful), (2, settling)),
        ((doubtful, 1), (2, settling)),
    ]:
        rows = [("a", "b"), first, *[(7, 8)] * gap, last]
        text = "".join(f"{a}{delimiter}{b}\n" for a, b in rows)
        marks = {"thousands": mark, "decimal": ".,"[mark == "."]}
        expected = pd.read_csv(io.StringIO(text), sep=delimiter, **marks).to_dict("list")
        for options in ({}, {"dtypes": {"a": "int32", "b": "int64"}}):
            dataset = read(text, **options)
            for one in (dataset, pickle.loads(pickle.dumps(dataset))):
                assert {name: one.column(name).tolist() for name in "ab"} == expected


def test_codes_and_other_files_do_not_settle_the_thousands(read, tmp_path):
    for codes in (["192.168.100.200", "10.100.100.100"], ["1.234.567", "beta"]):
        with pytest.raises(ValueError, match=r"line 2: the point in 1.250 could be"):
            read("code;price\n" + "".join(f"{code};1.250\n" for code in codes))
    assert values_of(read("n;code\n1;1.234.567\n"), "code") == ["1.234.567"]
    with pytest.raises(ValueError, match=r'line 2: column "b" has "1.234.567".* decimal=","'):
        read("a;b\n1;1.234.567\n", dtypes={"b": int})
    assert read("a;b\n1;1.234.567\n", dtypes={"b": int}, decimal=",")[0]["b"] == 1_234_567
    with pytest.raises(ValueError, match=r'line 2: column "b" has "1.234", which is not int64'):
        read("a;b\n1;1.234\n" + "1;2\n" * 30_000 + "2.5;2\n", dtypes={"b": int})
    (tmp_path / "data.csv").write_text("a;b\n1;1.234\n2;1.234.567\n")
    (tmp_path / "more.csv").write_text("a;b\n1;5.678\n")
    with pytest.raises(ValueError, match=r"more\.csv: line 2: the point in 5.678"):
        fl.read_csv(tmp_path)


def test_each_guess_can_be_overridden(read):
    body = TEXT.split("\n", 1)[1]
    assert list(table_of(read(body)).values()) == list(CLEAN.values())
    assert list(read(body).schema) == [f"column_{n}" for n in (1, 2, 3, 4)]
    assert table_of(read(body, names=list(CLEAN))) == CLEAN
    assert table_of(read(TEXT.upper(), names=list(CLEAN)))["area"] == CLEAN["area"]
    assert table_of(read("land,2019,2020\nx,1,2\n", header=True))["2020"] == [2]
    assert len(read("a,b\nc,d\n", header=False)) == 2
    assert table_of(read("1,2,3,4\n5\n" + TEXT, skip_rows=2)) == CLEAN
    assert table_of(read(TEXT.replace(",", " "), delimiter=" ")) == CLEAN
    assert table_of(read("x\n17,5\n", delimiter=";")) == {"x": [17.5]}
    assert table_of(read("a;b\n1;1,234\n", decimal=","))["b"] == [1.234]
    assert table_of(read("a,b\n1,привет\n".encode("cp1251"), encoding="cp1251"))["b"] == ["привет"]
    assert table_of(read(TEXT.encode("latin-1"), encoding="latin-1")) == CLEAN
    nulls = read("a,b\n-999,NA\n2,\n", null_values=["-999"])
    assert table_of(nulls) == {"a": [None, 2], "b": ["NA", ""]}
    assert list(table_of(read(TEXT, columns=["area", "id"])).items()) == [
        (name, CLEAN[name]) for name in ("area", "id")
    ]


@pytest.mark.parametrize(
    ("contents", "options", "expected"),
    [
        (",0\n0,1.5\n1,2.5\n", {}, [[0, 1], [1.5, 2.5]]),
        ("true,pred\ncat,dog\n", {}, [["cat"], ["dog"]]),
        ("# made up\n5,2\n3,4\n", {}, [[5, 3], [2, 4]]),
        ("ann,,\nbob,x,y\n", {"header": False}, [["ann", "bob"], [None, "x"], [None, "y"]]),
        ("a,b\n\nann,x\nbob,y\n", {}, [["ann", "bob"], ["x", "y"]]),
        ("n\tbox\n" + "7\t1,20,30,40\n" * 50, {}, [[7] * 50, ["1,20,30,40"] * 50]),
        ("x\t1,20,30\n" * 50, {"header": False}, [["x"] * 50, ["1,20,30"] * 50]),
        ("n,seen\n" + "7,5|5|5|5\n" * 50, {}, [[7] * 50, ["5|5|5|5"] * 50]),
        ("5,,\n" * 300 + "5,6,7\n", {}, [[5] * 301, [None] * 300 + [6], [None] * 300 + [7]]),
        ('a,b\n1,"say \\"hi\\", \\\\"\n', {}, [[1], ['say "hi", \\']]),
        ('a,b\n1,"C:\\"\n2,"\\""x"\n', {}, [[1, 2], ["C:\\", '\\"x']]),
        ("a\n-999.0\n2.5\n", {"null_values": ["-999"]}, [[None, 2.5]]),
        ("a,b\r\n1,2\r\n\x1a", {}, [[1], [2]]),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_files_that_could_mislead(contents, options, expected, read):
    assert list(table_of(read(contents, **options)).values()) == expected


def test_a_first_row_with_a_lone_zero_is_warned_of(read):
    with pytest.warns(fl.FeedlineWarning, match="line 1 was taken for a row"):
        assert len(read("city,0\nRome,5\n")) == 2
    assert len(read("city,0\nRome,5\n", names=["a", "b"])) == 2


def test_names_that_are_missing_or_repeat(read):
    assert list(read(",x,x\n0,1.5,2\n1,3,4\n").schema) == ["column_1", "x", "x_2"]
    assert list(read("0,1,2\n0.5,1.5,2\n").schema) == ["0", "1", "2"]
    assert (len(read("a,b\n")), list(read("a,b\n").schema)) == (0, ["a", "b"])


def test_many_files_are_matched_by_name(tmp_path):
    (tmp_path / "0.csv").write_text("a,b\n1,x\n")
    (tmp_path / "1.csv").write_text("")
    (tmp_path / "2.tsv.gz").write_bytes(gzip.compress(b"b\ta\ny\t2.5\n"))
    (tmp_path / "_SUCCESS").write_text("")
    assert table_of(fl.read_csv(tmp_path)) == {"a": [1.0, 2.5], "b": ["x", "y"]}
    (tmp_path / "3.csv").write_text("a,b,c\n3,z,0\n")
    with pytest.raises(ValueError, match=r'3\.csv: it has a column "c"'):
        fl.read_csv(tmp_path)
    assert len(fl.read_csv(tmp_path, columns=["a"])) == 3


def test_a_null_among_integers_names_the_line_the_column_and_the_cure(read):
    dataset = read("a,b\n1,5\n2,\n")
    for shuffle in (False, True):
        with pytest.raises(ValueError, match=r'data\.csv, at its line 3.*"b".*SimpleImputer'):
            list(fl.Loader(dataset, 2, shuffle=shuffle))


def test_a_pickle_parses_again_and_notices_a_change(read, tmp_path):
    dataset = read(SHAPES["decimal commas"].encode("utf-16"), null_values=[""])
    saved = pickle.dumps(dataset)
    assert table_of(pickle.loads(saved)) == CLEAN
    assert fl.Loader(pickle.loads(saved), 2).fingerprint == fl.Loader(dataset, 2).fingerprint
    (tmp_path / "data.csv").write_bytes(
        SHAPES["decimal commas"].replace("104", "1,4").encode("utf-16")
    )
    with pytest.raises(OSError, match="has changed"):
        fl.Loader(pickle.loads(saved), 2)


def test_a_file_is_parsed_once(read, tmp_path):
    dataset = read(TEXT)
    (tmp_path / "data.csv").unlink()
    assert table_of(dataset) == CLEAN


def test_inspect_shows_the_guesses(tmp_path):
    (tmp_path / "a.csv").write_bytes(("Title\n" + SHAPES["decimal commas"]).encode("cp1252"))
    command = [sys.executable, "-m", "feedline", "inspect", tmp_path]
    shown = subprocess.check_output(command, text=True)
    assert 'encoding="WINDOWS-1252", delimiter=";", decimal=",", header=True, skip_rows=1' in shown
    assert re.search(r"radius +float64", shown)
    told = json.loads(subprocess.check_output([*command, "--json", "--skip-rows=2", "--header=no"]))
    assert (told["rows"], told["files"][0]["header"]) == (4, False)


@pytest.mark.parametrize("name", ["caf\udce9", '\x01ff"\\u0001', "\u2028😀"])
def test_names_reach_the_engine_unchanged(read, name):
    dataset = read("a,b\n1,2\n", names=[name, "b"], columns=[name], dtypes={name: "text"})
    assert table_of(dataset) == {name: ["1"]}


@pytest.mark.parametrize("field", ["007.123456789", "-00.1234567891", "1.5e999", "1.23456789.5"])
@pytest.mark.filterwarnings("ignore:.*so it is read as text")
def test_a_code_that_resembles_a_long_float_stays_text(field, tmp_path):
    (tmp_path / "t.csv").write_text(f"code,x\n{field},-0.12345678912345678\n{field},1.5e-07\n")
    dataset = fl.read_csv(tmp_path / "t.csv")
    assert list(dataset.column("code")) == [field, field]
    assert list(dataset.column("x")) == [-0.12345678912345678, 1.5e-07]
