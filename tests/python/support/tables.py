"""Datasets and pyarrow's tables in one plain form, so that they can be compared."""

import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def plain(value):
    """A null float is NaN in Feedline, so both become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, Decimal):
        return float(value)
    return None if isinstance(value, float) and math.isnan(value) else value


def values_of(dataset, name):
    return [None if value is np.ma.masked else plain(value) for value in dataset.column(name)]


def leaves(name, column):
    """The values of each column that Feedline should make of one of pyarrow's."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        yield from leaves(name, column.cast(kind.storage_type))
    elif pa.types.is_struct(kind):
        for index, field in enumerate(kind):
            yield from leaves(f"{name}.{field.name}", pc.struct_field(column, index))
    elif pa.types.is_temporal(kind):
        yield name, column.cast(pa.int64() if kind.bit_width == 64 else pa.int32()).to_pylist()
    else:
        rows = plain(column.to_pylist())
        yield name, rows
        yield from fields_in_lists(name, kind, rows)


def pick(value, field):
    """One field of every struct inside some lists."""
    return (
        [pick(item, field) for item in value] if isinstance(value, list) else value and value[field]
    )


def innermost(kind):
    while hasattr(kind, "value_field"):
        if pa.types.is_map(kind):
            break
        kind = kind.value_type
    return kind


def fields_in_lists(name, kind, rows):
    for field in innermost(kind) if pa.types.is_struct(innermost(kind)) else ():
        own = f"{name}.{field.name}", field.type, pick(rows, field.name)
        yield from (
            fields_in_lists(*own) if pa.types.is_struct(innermost(field.type)) else [own[::2]]
        )


def assert_same(dataset, table):
    expected = dict(leaf for name in table.column_names for leaf in leaves(name, table[name]))
    assert len(dataset) == len(table)
    for name, values in expected.items():
        assert values_of(dataset, name) == values, name
    return list(expected)


def rows_of(loader, *names):
    return [row for batch in loader for row in zip(*(plain(batch[n]) for n in names), strict=True)]
