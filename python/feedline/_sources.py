"""The functions that make datasets from files and from data in memory."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal

import numpy as np

from feedline import _arguments, _borrowed, _native
from feedline._arguments import Size
from feedline._dataset import Dataset, add_callback
from feedline._errors import ArgumentError, ArgumentTypeError
from feedline._executors import threads
from feedline._functions import SequenceReader
from feedline._monitor import Monitor
from feedline._storage import Storage, filesystems_of, handle_of

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]
"""A file, a folder, a pattern or a URL, or a list of them."""

_CLIPS = {name: name for name in ("random", "center", "all")}


def _encode_paths(paths: Paths) -> tuple[bytes, ...]:
    return tuple(map(os.fsencode, [paths] if isinstance(paths, str | bytes | PathLike) else paths))


def _read(format: str, paths: Paths, storage: Storage | None, /, **arguments: object) -> Dataset:
    """Opens a source of any format. The class in C checks the arguments' values.

    Pass names through `_names`, and other strings through `_text`. None asks for the default.
    """
    plain = {name: _for_json(value) for name, value in arguments.items()}
    # A name that is not UTF-8 goes back to its original bytes, which fl_read accepts.
    encoded = _arguments.encode(json.dumps(plain, ensure_ascii=False))
    with Monitor(stacklevel=4) as monitor:
        handle = _native.read(format, _encode_paths(paths), encoded, handle_of(storage), monitor)
    return Dataset._wrap(handle, dict(filesystems_of(storage)))


def _for_json(value: object) -> object:
    """Deals with the numbers that the engine's JSON parser would refuse."""
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise OverflowError("int too big to convert")
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _names(values: Iterable[str] | None) -> list[str] | None:
    """Checks a list of names. A single string counts as a list of one."""
    if values is None:
        return None
    names = _arguments.names(values)
    if any(b"\0" in name for name in names):
        raise ValueError("embedded null byte")
    return [name.decode("utf-8", "surrogateescape") for name in names]


def _text(argument: str, value: object) -> str | None:
    """Checks a string that must be valid Unicode, unlike a name."""
    if not isinstance(value, str | None):
        raise TypeError(f"{argument} must be str or None, not {type(value).__name__}")
    if value is not None and b"\0" in value.encode():
        raise ValueError("embedded null character")
    return value


def _classes(classes: Sequence[str] | None) -> list[str] | None:
    if isinstance(classes, Mapping | set | frozenset):
        raise ArgumentTypeError("classes must be a list of names, in the order of their labels")
    return _names(classes)


def _dtypes(dtypes: Mapping[str, Any] | None) -> dict[str, str]:
    if not isinstance(dtypes, Mapping | None):
        raise ArgumentTypeError('dtypes must be a dict, such as {"zip": "text"}')
    types = {name: "text" if kind is str else kind for name, kind in (dtypes or {}).items()}
    typed_columns = _names(types) or []
    type_names = _names(map(_arguments.dtype_name, types.values())) or []
    return dict(zip(typed_columns, type_names, strict=True))


def read_images(
    paths: Paths,
    *,
    classes: Sequence[str] | None = None,
    metadata: str | PathLike[str] | None = None,
    storage: Storage | None = None,
) -> Dataset:
    """Reads images from folders, files and glob patterns, with ImageFolder's classes and order.

    The columns are `image` (encoded bytes), `label` (int64; absent in a flat folder) and `path`.
    Pass `classes=train.classes` for a validation set.

    Args:
        paths: A folder, a file or a glob pattern, or a list of them. They may be remote, as s3://
            paths are.
        classes: The classes' names, in the order of their labels. By default they are the names of
            the class folders, sorted.
        metadata: A CSV, JSON Lines or Parquet file with a column `file_name`, as Hugging Face's
            image folders have. The dataset gets its rows, in its order, and its other columns. A
            relative path is tried in the images' folder first.
        storage: How to reach remote paths.
    """
    table = None if metadata is None else os.fsdecode(metadata)
    return _read("images", paths, storage, classes=_classes(classes), metadata=table)


def read_files(
    paths: Paths, *, classes: Sequence[str] | None = None, storage: Storage | None = None
) -> Dataset:
    """Reads files of any kind, which are listed and labelled as `read_images` lists images.

    The columns are `bytes`, `label` (int64; absent in a flat folder) and `path`. A file is read
    only if something needs its `bytes`. The arguments are as in `read_images`.
    """
    return _read("files", paths, storage, classes=_classes(classes))


def read_coco(
    images: str | PathLike[str],
    annotations: str | PathLike[str],
    *,
    keypoints: bool = False,
    masks: bool = False,
    crowds: bool = False,
    exif: bool | None = None,
    storage: Storage | None = None,
) -> Dataset:
    """Reads the images that a COCO JSON file lists, with their objects, in the file's order.

    The columns are `image` (encoded bytes), `image_id`, `path`, `boxes` (N, 4; float32) and
    `labels` (N,; int64). A box is x1, y1, x2 and y2, in pixels of the upright image. A label is a
    category's id, and indexes `dataset.classes`. An image without objects is kept.

    Args:
        images: The folder that the file's `file_name`s are relative to.
        annotations: The JSON file, such as instances_train2017.json.
        keypoints: Adds `keypoints` (N, K, 3; float32), with x, y and visibility.
        masks: Adds `masks` (N, H, W; uint8), which are 1 inside each object.
        crowds: Keeps the objects that stand for crowds, and adds `iscrowd` (N,; int64).
        exif: True if the annotations were drawn on images that their EXIF orientation had turned
            upright, and False if they refer to the pixels as stored. By default the width and
            height in the file decide for each image. Where those fit both ways, it is True.
        storage: How to reach remote paths.
    """
    return _read(
        "coco",
        images,
        storage,
        annotations=os.fsdecode(annotations),
        keypoints=bool(keypoints),
        masks=bool(masks),
        crowds=bool(crowds),
        exif=bool(exif) if isinstance(exif, np.bool_) else exif,
    )


def read_yolo(
    images: Paths,
    *,
    annotations: str | PathLike[str] | None = None,
    classes: Sequence[str] | Mapping[int, str] | None = None,
    keypoints: int | Sequence[int] | None = None,
    masks: bool = False,
    storage: Storage | None = None,
) -> Dataset:
    """Reads images with their YOLO label files, as Ultralytics lays them out.

    The columns are `image` (encoded bytes), `path`, `boxes` (float32; x1, y1, x2 and y2 in pixels
    of the upright image) and `labels` (int64). An image whose label file is missing or empty has no
    objects. A polygon gives its bounding box.

    Args:
        images: Folders, files, glob patterns, or text files that list images, such as train.txt.
        annotations: The folder of the label files. By default, the last folder called `images` in
            an image's path is replaced with `labels`.
        classes: The classes' names, as `names` in data.yaml has them. By default they are read from
            classes.txt, if there is one.
        keypoints: The number of keypoints in each object, or `kpt_shape` from data.yaml. It adds
            the column `keypoints` (float32; objects, keypoints, 3).
        masks: Adds the column `masks` (uint8; objects, height, width), drawn from the polygons.
        storage: How to reach remote paths.
    """
    if isinstance(classes, str | PathLike):
        raise ArgumentTypeError(
            "classes must be a list of names; for a file with a name on each line, pass "
            "Path(file).read_text().splitlines()"
        )
    if isinstance(classes, Mapping):
        if set(classes) != set(range(len(classes))):
            raise ArgumentError("the keys of classes must be the labels 0, 1, 2 and so on")
        classes = [classes[label] for label in range(len(classes))]
    return _read(
        "yolo",
        images,
        storage,
        annotations=None if annotations is None else os.fsdecode(annotations),
        classes=_classes(classes),
        keypoints=None if keypoints is False else keypoints,
        masks=masks,
    )


def read_videos(
    paths: Paths,
    *,
    frames: int,
    frame_step: int = 1,
    fps: float | None = None,
    clips: Literal["random", "center", "all"] = "random",
    classes: Sequence[str] | None = None,
    storage: Storage | None = None,
) -> Dataset:
    """Reads clips from videos, which are listed and labelled as `read_images` lists images.

    The columns are `video` (uint8; frames, 3, height, width), `label`, `path` and `start`, the
    number of the clip's first frame. A video that is too short has its last frame repeated.

    Args:
        paths, classes, storage: As in `read_images`.
        frames: The number of frames in a clip.
        frame_step: The distance between a clip's frames. With `fps`, it counts the sampled frames.
        fps: Samples the video at this rate, taking the frame that is displayed at each time.
        clips: "random" takes one clip from anywhere in each video, and "center" takes one from the
            middle. "all" cuts each video into consecutive clips, with a row for each.
    """
    if fps is not None and not _arguments.real("fps", fps) > 0:  # the engine takes 0 for None
        raise ArgumentError(f"fps must be over 0, not {fps}")
    return _read(
        "videos",
        paths,
        storage,
        frames=_arguments.whole("frames", frames),
        frame_step=_arguments.whole("frame_step", frame_step),
        fps=None if fps is None else float(fps),
        clips=_arguments.choice("clips", clips, _CLIPS),
        classes=_classes(classes),
    )


def read_parquet(
    paths: Paths, *, columns: Sequence[str] | None = None, storage: Storage | None = None
) -> Dataset:
    """Reads Parquet files, folders of them and glob patterns.

    A struct's fields are named like `image.bytes`, and folders such as `year=2024` become columns.

    Args:
        paths: A file, a folder or a glob pattern, or a list of them, local or remote.
        columns: The columns to read. By default they are those of the first file.
        storage: How to reach remote paths.
    """
    return _read("parquet", paths, storage, columns=_names(columns))


def read_csv(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    names: Sequence[str] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    null_values: Sequence[str] | None = None,
    dtypes: Mapping[str, Any] | None = None,
    quoting: bool = True,
    escape: str | None = None,
    memory: Size | None = None,
    storage: Storage | None = None,
) -> Dataset:
    """Reads delimited text, plain or compressed with gzip or zstd.

    The files are parsed in full during this call. An option that is None is guessed from each file,
    and `feedline inspect` shows the guesses.

    Args:
        paths: A file, a folder or a glob pattern, or a list of them, local or remote.
        columns: The columns to read. By default all are read.
        names: Names for the files' columns. They replace the header's names, if there is a header.
        header: Whether the first row has the columns' names.
        delimiter: The character between fields.
        decimal: The decimal mark, which is "." or ",".
        encoding: The files' text encoding, by any name that iconv knows.
        skip_rows: The number of lines above the header.
        null_values: The spellings of a missing value. They replace the usual spellings.
        dtypes: The types of some columns. Each is a numeric dtype, "text", "date" or "timestamp".
        quoting: False makes quotes ordinary characters.
        escape: The character that comes before a quote inside a quoted field. It is either another
            quote, or a backslash as Spark writes.
        memory: The most memory for the parsed rows. Rows beyond it go to the cache folder.
        storage: How to reach remote paths.
    """
    if not isinstance(header, bool | np.bool_ | None):
        raise ArgumentTypeError("header must be True, False or None; see skip_rows and names")
    if not isinstance(quoting, bool | np.bool_):
        raise ArgumentTypeError("quoting must be True or False, not one of csv's constants")
    _arguments.in_order("names", names)
    return _read(
        "csv",
        paths,
        storage,
        columns=_names(columns),
        names=_names(names),
        null_values=_names(null_values),
        dtypes=_dtypes(dtypes),
        skip_rows=_arguments.count("skip_rows", skip_rows),
        memory=_arguments.size("memory", memory),
        header=None if header is None else bool(header),
        quoting=bool(quoting),
        delimiter=_text("delimiter", delimiter),
        decimal=_text("decimal", decimal),
        encoding=_text("encoding", encoding),
        escape=_text("escape", escape),
    )


def read_json(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    dtypes: Mapping[str, Any] | None = None,
    storage: Storage | None = None,
) -> Dataset:
    """Reads JSON Lines (plain, gzip or zstd), or files that each hold one array of objects.

    Nested fields are named as Parquet's are, like `meta.source`. The first call scans the files,
    and keeps what it finds in the cache folder. A line that is not a JSON object is a bad row.

    Args:
        paths: A file, a folder or a glob pattern, or a list of them, local or remote.
        columns: The fields to read. By default all are read.
        dtypes: The types of some columns, or of the items of their lists. Each is a numeric dtype,
            "text", "date" or "timestamp". As text, a value that is not a string gives its JSON.
        storage: How to reach remote paths.
    """
    return _read("json", paths, storage, columns=_names(columns), dtypes=_dtypes(dtypes))


def read_text(paths: Paths, *, storage: Storage | None = None) -> Dataset:
    """Reads UTF-8 text (plain, gzip or zstd) into the column `text`, with a row for each line.

    A row does not include its LF or CRLF. An empty line is an empty row.

    Args:
        paths: A file, a folder or a glob pattern, or a list of them, local or remote.
        storage: How to reach remote paths.
    """
    return _read("text", paths, storage)


def from_arrays(columns: Mapping[str, Any]) -> Dataset:
    """Reads NumPy arrays, memory maps and CPU tensors without copying them.

    The first axis of each array counts the rows. Do not change the arrays while a loader runs.
    Lists, and arrays of text, are copied.

    Args:
        columns: Maps each column's name to its array or list. All must have the same number of
            rows.
    """
    if not hasattr(columns, "keys"):
        raise ArgumentTypeError(
            'from_arrays needs a dict, such as {"image": images, "label": labels}'
        )
    values = {name: columns[name] for name in columns.keys()}  # noqa: SIM118
    found = {name: _borrowed.as_numbers(name, column) for name, column in values.items()}
    arrays = _borrowed.BorrowedArrays({name: one for name, one in found.items() if one})
    token = threads.new_token()
    if values and not any(found.values()):
        # No column is numeric, so a stand-in array gives the dataset its number of rows.
        rows = np.broadcast_to(0, len(next(iter(values.values()))))
        arrays = _borrowed.BorrowedArrays({next(iter(values)): ("int64", rows)})
    dataset = Dataset._wrap(_native.from_arrays(token, arrays.for_engine()), {token: arrays})
    if copied := {name: column for name, column in values.items() if not found[name]}:
        dataset = dataset._with_columns(copied)
    return dataset.select(*values)


def from_arrow(table: Any) -> Dataset:
    """Reads a `table` of pandas, Polars, pyarrow or DuckDB, or anything with `__arrow_c_stream__`.

    The table's memory is not copied, so do not change the table afterwards. Pickling the dataset
    stores the values.
    """
    if not hasattr(table, "__arrow_c_stream__"):
        raise ArgumentTypeError(
            f"a {type(table).__name__} has no __arrow_c_stream__; from_arrow needs a table of "
            "pandas 2.2 or later, Polars, pyarrow or DuckDB, and from_huggingface takes a "
            "Hugging Face dataset"
        )
    with Monitor() as monitor:
        return Dataset._wrap(_native.from_arrow(table.__arrow_c_stream__(), monitor), {})


def read_tar(paths: Paths, *, storage: Storage | None = None) -> Dataset:
    """Reads WebDataset shards, which may be named like "train-{0000..1023}.tar".

    The columns are `key`, and one for each extension: `cls` as int64, `txt` as text and the rest as
    bytes.

    Args:
        paths: A shard, a folder or a pattern, or a list of them, local or remote.
        storage: How to reach remote paths.
    """
    return _read("tar", paths, storage)


def read_tokens(
    paths: Paths,
    *,
    length: int | None = None,
    overlap: int = 0,
    dtype: Any = None,
    eos: int | None = None,
    storage: Storage | None = None,
) -> Dataset:
    """Reads tokens from Megatron's .bin with .idx, .npy files, llm.c's shards or bare .bin files.

    The one column is `input_ids`, as int64. With `length`, each whole window of each file is a row.
    Without it, each document is a row: those of the .idx, or else those that end in `eos`.

    Args:
        paths: A file, a folder or a glob pattern, or a list of them, local or remote.
        length: The number of tokens in a window.
        overlap: How many tokens a window shares with the next. For 1,024 inputs and their
            next-token targets, pass `length=1025, overlap=1`.
        dtype: How the tokens are stored, in files that have neither a header nor an .idx.
        eos: The token that ends each document. It stays in the row.
        storage: How to reach remote paths.
    """
    return _read(
        "tokens",
        paths,
        storage,
        length=None if length is None else _arguments.whole("length", length),
        overlap=_arguments.whole("overlap", overlap),
        dtype=None if dtype is None else _arguments.dtype_name(dtype),
        eos=None if eos is None else _arguments.whole("eos", eos),
    )


def from_sequence(
    rows: Any,
    *,
    columns: Sequence[str] | None = None,
    concurrency: int = 1,
    uneven: Sequence[str] = (),
) -> Dataset:
    """Reads anything with `len` and indexing, such as a list or a map-style torch Dataset.

    For a Hugging Face dataset, `from_huggingface` is faster.

    Args:
        rows: The sequence. Each of its rows is a dict or a tuple.
        columns: Names for a tuple's items, or the keys to take from a dict.
        concurrency, uneven: As in `Dataset.map`.
    """
    if not (hasattr(rows, "__len__") and hasattr(rows, "__getitem__")):
        raise ArgumentTypeError(f"a {type(rows).__name__} has no len() or cannot be indexed")
    reader = SequenceReader(rows, columns)
    return add_callback(len(rows), reader, None, concurrency, uneven)
