"""Times in different units, across shards and in concat and mix, against pyarrow's casts."""

import datetime
import itertools
import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support.tables import plain, rows_of, values_of

UNITS = ["s", "ms", "us", "ns"]
COUNTS = [5, None, 0, 86_399]
KINDS = {
    "timestamp": [pa.timestamp(unit, "UTC") for unit in UNITS],
    "duration": [pa.duration(unit) for unit in UNITS],
    "time": [pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")],
}


def counts_of(array):
    return array.cast(pa.int64() if array.type.bit_width == 64 else pa.int32()).to_pylist()


def write(folder, *arrays, **options):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{index}.parquet" for index in range(len(arrays))]
    for array, path in zip(arrays, paths, strict=True):
        pq.write_table(pa.table({"t": array}), path, **options)
    return paths


def in_memory(array):
    return fl.from_arrow(pa.table({"t": array}))


def joined_in_every_way(folder, *arrays):
    paths = write(folder, *arrays)
    for dataset in (
        fl.read_parquet(paths),
        fl.concat([fl.read_parquet(path) for path in paths]),
        fl.concat([in_memory(array) for array in arrays]),
    ):
        yield dataset
        yield pickle.loads(pickle.dumps(dataset))


@pytest.mark.parametrize("kind", KINDS)
def test_any_two_units_become_the_finer(kind, tmp_path):
    for types in itertools.permutations(KINDS[kind], 2):
        finer = max(types, key=KINDS[kind].index)
        arrays = [pa.array(COUNTS, one) for one in types]
        expected = [count for array in arrays for count in counts_of(array.cast(finer))]
        for dataset in joined_in_every_way(tmp_path, *arrays):
            assert values_of(dataset, "t") == expected, types


def test_dates_join_timestamps(tmp_path):
    days = [datetime.date(1969, 12, 30), None, datetime.date(2024, 2, 29)]
    arrays = pa.array(days), pa.array([7], pa.timestamp("us")), pa.array(days, pa.date64())
    expected = [count for array in arrays for count in counts_of(array.cast(pa.timestamp("us")))]
    for dataset in joined_in_every_way(tmp_path, *arrays):
        assert values_of(dataset, "t") == expected


@pytest.mark.parametrize(
    ("wrap", "rows", "name"),
    [
        (pa.list_, [[1, None], None, [], [-2]], "t"),
        (pa.large_list, [[1, 2, 3]], "t"),
        (lambda item: pa.list_(item, 2), [[1, 2], [3, 4]], "t"),
        (lambda item: pa.list_(item, 40), [list(range(40))], "t"),
        (lambda item: pa.struct({"wait": item}), [{"wait": 3}, None], "t.wait"),
    ],
)
def test_times_inside_lists_and_structs(wrap, rows, name, tmp_path):
    arrays = [pa.array(rows, wrap(pa.duration(unit))) for unit in ("ms", "us", "s")]
    finest = pa.chunked_array([array.cast(wrap(pa.duration("us"))) for array in arrays])
    expected = pa.table({"t": finest.cast(wrap(pa.int64()))}).flatten()[name].to_pylist()
    for dataset in joined_in_every_way(tmp_path, *arrays):
        assert values_of(dataset, name) == expected


def test_durations_in_a_list_of_structs(tmp_path):
    kinds = [pa.list_(pa.struct({"wait": pa.duration(unit)})) for unit in ("s", "ms")]
    paths = write(tmp_path, *(pa.array([[{"wait": 2}]], kind) for kind in kinds))
    assert values_of(fl.read_parquet(paths), "t.wait") == [[2000], [2]]


def test_each_library_writes_its_own_unit(tmp_path):
    moment = datetime.datetime(2024, 5, 6, 7, 8, 9, 123000)
    pd.DataFrame({"t": [moment]}).astype("datetime64[ns]").to_parquet(tmp_path / "pandas.parquet")
    pl.DataFrame({"t": [moment]}).write_parquet(tmp_path / "polars.parquet")
    pq.write_table(pa.table({"t": [moment]}), tmp_path / "spark.parquet", flavor="spark")
    duckdb.sql(f"copy (select '{moment}'::timestamp_ms t) to '{tmp_path}/duckdb.parquet'")
    for shuffle in (False, "global", "window"):
        loader = fl.Loader(fl.read_parquet(tmp_path), 4, shuffle=shuffle)
        assert rows_of(loader, "t") == [(pd.Timestamp(moment).value,)] * 4


def test_csv_numpy_and_arrow_meet_in_a_mix(tmp_path):
    (tmp_path / "a.csv").write_text("t\n2024-02-29\n")
    day = np.array(["2024-02-29"], "datetime64[D]")
    parts = [
        *(fl.read_csv(tmp_path / "a.csv", dtypes={"t": kind}) for kind in ("date", "timestamp")),
        *(fl.from_arrays({"t": day.astype(f"M8[{unit}]")}) for unit in ["D", "h", "m", *UNITS]),
        in_memory(pa.array(day)),
    ]
    mixed = fl.mix([fl.concat(parts[:2]), *parts[2:]], [1] * 9, stop="longest")
    for dataset in (mixed, pickle.loads(pickle.dumps(mixed))):
        found = rows_of(fl.Loader(dataset, 4, shuffle=True), "t")
        assert found == [(pd.Timestamp("2024-02-29").value,)] * len(parts)


def test_numpys_times_are_counts_and_nat_is_null():
    waits = np.array([5, "NaT", -7], "timedelta64[s]")
    parts = [waits[::-1], waits.astype("timedelta64[ms]")]
    joined = fl.concat([fl.from_arrays({"t": part}) for part in parts])
    assert values_of(joined, "t") == counts_of(pa.array(np.concatenate(parts), from_pandas=True))
    with pytest.raises(ValueError, match="has a null"):
        list(fl.Loader(joined, 6))
    months = np.array(["2024-02"], "datetime64[M]")
    with pytest.raises(ValueError, match=r'"t" is datetime64\[M\].*astype'):
        fl.from_arrays({"t": months})
    assert fl.from_arrays({"t": months.astype("datetime64[D]")})[0]["t"] == 19754


def test_the_unit_follows_the_values_through_steps():
    coarse, fine = (in_memory(pa.array([5, None], pa.duration(unit))) for unit in ("s", "ms"))

    def joined(change):
        return plain(list(fl.concat([change(coarse), change(fine)]).column("t")))

    assert joined(lambda one: one.transform("t", fl.Cast("float64"))) == [5000, None, 5, None]
    assert joined(lambda one: one.limit(1).cache()) == [5000, 5]
    assert joined(fl.SimpleImputer(strategy="most_frequent").fit_transform) == [5000, 5000, 5, 5]
    assert joined(fl.Log1p(["t"]).fit_transform)[::2] == pytest.approx([np.log(6)] * 2)


def test_an_overflow_is_a_bad_row(tmp_path):
    late = pa.array([datetime.datetime(2000, 1, 1), datetime.datetime(9999, 1, 1)])
    fine = pa.array([1], pa.timestamp("ns"))
    for dataset in joined_in_every_way(tmp_path, late, fine):
        assert dataset[0]["t"] == pd.Timestamp("2000-01-01").value
        with pytest.raises(
            fl.DataError, match=r"row 1.* overflows int64 in nano.* in microseconds"
        ):
            dataset[1]
    coarser = fine.cast(late.type, safe=False)
    assert fl.read_parquet(write(tmp_path, late, coarser))[1]["t"] == counts_of(late)[1]


def test_what_has_no_common_unit_is_refused(tmp_path):
    moment, plain_numbers = pa.array([5], pa.timestamp("ms")), pa.array([5])
    seconds, milliseconds = (pa.array([5], pa.duration(unit)) for unit in ("s", "ms"))
    for arrays, words in [
        ((moment, milliseconds), "a duration in milliseconds .* but milliseconds since 1970"),
        ((seconds, plain_numbers, milliseconds), "but a duration in seconds and plain numbers"),
        ((seconds, milliseconds, plain_numbers), "plain numbers .* and in other units"),
    ]:
        with pytest.raises(ValueError, match=words):
            fl.concat([in_memory(array) for array in arrays])
        with pytest.raises(ValueError, match=words):
            fl.read_parquet(write(tmp_path, *arrays))
    with pytest.raises(ValueError, match="plain numbers here but milliseconds since 1970"):
        fl.read_parquet(write(tmp_path, moment, plain_numbers))
    with pytest.warns(fl.FeedlineWarning, match='1.parquet: column "t" has no unit'):
        assert values_of(fl.read_parquet(write(tmp_path, seconds, plain_numbers)), "t") == [5, 5]
    assert values_of(fl.concat([in_memory(plain_numbers), in_memory(moment)]), "t") == [5, 5]


def five_seconds(unit):
    return fl.from_arrays({"wait": np.array([0, 5], "m8[s]").astype(f"m8[{unit}]")})


@pytest.mark.parametrize("verb", ["map", "map_batches"])
def test_a_function_that_returns_its_whole_row_keeps_the_unit(verb):
    parts = [getattr(five_seconds(unit), verb)(dict) for unit in ("s", "ms")]
    for joined in fl.concat(parts), fl.concat(pickle.loads(pickle.dumps(parts))):
        assert joined.column("wait").tolist() == [0, 5000] * 2


@pytest.mark.parametrize("verb", ["map", "map_batches"])
def test_times_that_a_function_has_converted_are_not_converted_again(verb):
    def to_milliseconds(row):
        row["wait"] *= 1000
        return row

    converted = getattr(five_seconds("s"), verb)(to_milliseconds)
    assert fl.concat([converted, five_seconds("ms")]).column("wait").tolist() == [0, 5000] * 2
