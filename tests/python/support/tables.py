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
    elif not pa.types.is_nested(kind) or (
        not pa.types.is_map(kind) and not pa.types.is_nested(kind.value_type)
    ):
        yield name, plain(column.to_pylist())


def assert_same(dataset, table):
    expected = dict(leaf for name in table.column_names for leaf in leaves(name, table[name]))
    assert len(dataset) == len(table)
    for name, values in expected.items():
        assert values_of(dataset, name) == values, name
    return list(expected)


def rows_of(loader, *names):
    return [row for batch in loader for row in zip(*(plain(batch[n]) for n in names), strict=True)]
