"""Reads a dataset of Hugging Face's `datasets` library, from version 2 on.

Such a dataset is a whole Arrow table, an optional list of row numbers, and features that say what
the columns mean. The table is mapped from its files, and pickles as their names.
"""

import sys
from typing import Any

import numpy as np

from feedline import _arguments, _native
from feedline._borrowed import BorrowedTable
from feedline._dataset import Dataset
from feedline._errors import ArgumentError, ArgumentTypeError
from feedline._executors import threads
from feedline._frameworks import versions
from feedline._monitor import Monitor
from feedline._storage import Download
from feedline._verbs.joining import concat


def _check(dataset: Any) -> None:
    datasets = sys.modules.get("datasets")
    if datasets and isinstance(dataset, datasets.DatasetDict):
        example = "train" if "train" in dataset else next(iter(dataset), "train")
        raise ArgumentTypeError(
            f"a DatasetDict has the splits {list(dataset)}; pass one, as in "
            f"from_huggingface(dataset[{str(example)!r}])"
        )
    if datasets and isinstance(dataset, datasets.IterableDataset | datasets.IterableDatasetDict):
        raise ArgumentTypeError(
            "a streaming dataset has no length and cannot be read at random; load it without "
            'streaming=True, or read its files in place, as in read_parquet("hf://datasets/...")'
        )
    if not (datasets and isinstance(dataset, datasets.Dataset)):
        raise ArgumentTypeError(
            f"from_huggingface needs a datasets.Dataset, not a {type(dataset).__name__}"
        )
    if dataset.format["type"] == "custom":
        raise ArgumentError(
            "the dataset has a function from set_transform or with_transform, which would not be "
            "called; pass dataset.with_format(None) and use map() or transform() instead, or keep "
            "the function with from_sequence(dataset)"
        )


def _shown_table(dataset: Any) -> Any:
    """The table, without any columns that `set_format` has hidden."""
    shown = dataset.format["columns"]
    if shown is None or dataset.format["output_all_columns"]:
        return dataset.data
    hidden = [name for name in dataset.column_names if name not in shown]
    return dataset.data.drop(hidden) if hidden else dataset.data


def _class_names(features: dict[str, Any]) -> list[str]:
    """Returns the classes of `label`, or else of the first column of labels or of their lists."""
    columns = [features.get("label"), *features.values()]
    lists = [getattr(feature, "feature", None) for feature in columns]
    names = (getattr(feature, "names", None) for feature in columns + lists)
    return list(map(str, next(filter(None, names), [])))


def _holds_files(storage_type: Any) -> bool:
    """Image, Audio, Video and Pdf all store a file as its bytes, its path or both."""
    import pyarrow as pa

    return pa.types.is_struct(storage_type) and {f.name for f in storage_type} == {"bytes", "path"}


def _with_contents(rows: Dataset, name: str, files: Any, chosen: Any) -> Dataset:
    """Gives the column `name` each file's bytes. Those that the table lacks come from the path."""
    rows = rows.rename({f"{name}.bytes": name})
    fields = dict(zip((field.name for field in files.type), files.flatten(), strict=True))
    if fields["bytes"].null_count == 0:
        return rows
    is_outside = np.asarray(fields["bytes"].is_null()) & np.asarray(fields["path"].is_valid())
    is_outside = is_outside if chosen is None else is_outside[chosen]
    if not is_outside.any():
        return rows
    downloaded = rows.transform(f"{name}.path", Download(), into=name)
    if is_outside.all():
        return downloaded
    joined = concat([rows.take(~is_outside), downloaded.take(is_outside)])
    return joined.take(np.argsort(np.argsort(is_outside, kind="stable")))


def from_huggingface(dataset: Any) -> Dataset:
    """Reads a `datasets.Dataset` from its Arrow files, where they lie.

    The rows are those that the dataset shows, after any `select`, `shuffle`, `filter` or split, and
    `classes` has its class names. An image or audio column holds encoded bytes, ready for a step
    such as `DecodeImage`. Pickling stores the files' names, and not their rows.

    Args:
        dataset: One split, such as `load_dataset(name, split="train")`. It must not be streaming.
    """
    _check(dataset)
    table = _shown_table(dataset)
    link, token = BorrowedTable(table), threads.new_token()
    export = link.for_engine()
    classes = _class_names({name: dataset.features[name] for name in table.column_names})
    with Monitor() as monitor:
        handle = _native.from_linked_arrow(export(), token, monitor, _arguments.names(classes))
    rows = Dataset._wrap(handle, {token: link})
    # The library has no public way to get these numbers, and without them every split would have
    # the whole table's rows.
    indices = versions.internal("datasets", "from_huggingface", dataset, "_indices")
    chosen = None if indices is None else np.asarray(indices.column(0), np.int64)
    rows = rows if chosen is None else rows.take(chosen)
    for field in table.schema:
        if _holds_files(field.type):
            rows = _with_contents(rows, field.name, table.column(field.name), chosen)
    return rows
