"""A dataset and its verbs."""

import random
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from feedline import _arguments, _keeping, _native, _values
from feedline._arguments import Size
from feedline._arrays import NOT_NUMBERS, numpy_dtype, value_at, wrap_columns
from feedline._borrowed import Borrowed
from feedline._errors import ArgumentError, ArgumentTypeError, DataError, FeedlineWarning
from feedline._executors import threads, trials
from feedline._frameworks import dataloader
from feedline._frameworks.ray_names import describe_missing_attribute
from feedline._fsspec.calls import Filesystem
from feedline._functions import Callback, Map
from feedline._monitor import Monitor
from feedline._steps import Step
from feedline._storage import Download
from feedline._verbs import annotations, batch_formats, nested, passes, pillow_layout

if TYPE_CHECKING:
    from feedline._executors.workers import RemoteWorkers
    from feedline._native import Columns, DatasetHandle, IteratorHandle

Batch = dict[str, Any]
"""The values of a batch, or of one row, by their columns' names."""

Links = dict[int, Callback | Borrowed | Filesystem]
"""What the engine knows only by a token, and so is pickled beside its serial form."""

_ROWS_IN_SCAN = 256


class Field(NamedTuple):
    """The type of one row of a column."""

    dtype: str
    """NumPy's name for it; or "bfloat16", "text", "bytes", "nested" or "object"."""
    shape: tuple[int | None, ...]
    """The lengths of the row's axes. A length is None if it differs between rows."""


def _draw_seed() -> int:
    """Draws from torch's generator, which a DataLoader seeds differently in each of its workers."""
    torch = sys.modules.get("torch")
    if torch is None:
        return random.getrandbits(63)
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())


class Dataset:
    """An immutable, picklable description of rows with named columns.

    Make one with a `read_` or `from_` function. Each verb returns a new one.
    """

    _handle: "DatasetHandle"
    _links: Links
    _has_warned = False
    """True once reading by index has warned about a row. Other such rows then go unreported."""

    def __init__(self) -> None:
        raise ArgumentTypeError("make a Dataset with a function such as read_images")

    @staticmethod
    def _wrap(handle: "DatasetHandle", links: Links) -> "Dataset":
        dataset = Dataset.__new__(Dataset)
        dataset._handle, dataset._links = handle, links
        return dataset

    def _derive(self, handle: "DatasetHandle") -> "Dataset":
        return Dataset._wrap(handle, self._links)

    def _callbacks(self) -> dict[int, Callback]:
        return {token: link for token, link in self._links.items() if isinstance(link, Callback)}

    def __getstate__(self) -> tuple[bytes, Links]:
        return _native.save(self._handle), self._links

    def __setstate__(self, state: tuple[bytes, Links]) -> None:
        saved, old_links = state
        self._links = {}
        for_engine: dict[int, Any] = {}
        for old, link in old_links.items():
            if isinstance(link, Callback):
                token = for_engine[old] = threads.register(link)
            elif isinstance(link, Filesystem):
                token, for_engine[old] = link.token, link.for_engine()
            else:
                token = threads.new_token()
                for_engine[old] = token, link.for_engine()
            self._links[token] = link
        self._handle = _native.load(saved, for_engine)

    @property
    def schema(self) -> Mapping[str, Field]:
        """The type of each column, by the column's name."""
        fields = _native.fields(self._handle)
        return MappingProxyType({name: Field(dtype, shape) for name, dtype, shape in fields})

    @property
    def classes(self) -> list[str] | None:
        """The names of the classes, in the order of their labels, or None if there are none."""
        return _native.classes(self._handle) or None

    def __len__(self) -> int:
        """The exact number of rows."""
        return _native.rows(self._handle)

    def __repr__(self) -> str:
        columns = ", ".join(
            f"{name}: {field.dtype}{list(field.shape) or ''}" for name, field in self.schema.items()
        )
        return f"<Dataset of {len(self)} rows; {columns}>"

    def _batches_of(self, iterator: "IteratorHandle") -> Iterator[Batch]:
        taken: list[Columns] = []
        while True:
            try:
                _native.poll(iterator, taken)
            except StopIteration:
                return
            if not self._has_warned and (message := _native.next_row_warning(iterator)):
                self._has_warned = True
                warnings.warn(message, FeedlineWarning, stacklevel=3)
            if taken:
                yield wrap_columns(taken.pop())

    def __call__(self) -> "Dataset":
        """Ray Train V1 takes only Ray's own datasets, and functions that return a dataset."""
        return self

    if not TYPE_CHECKING:  # A type checker would otherwise accept any attribute.

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(describe_missing_attribute(name), name=name, obj=self)

    def _scan(self, first: int, count: int) -> Iterator[Batch]:
        with Monitor(stacklevel=4) as monitor:
            iterator = _native.scan(self._handle, first, count, _ROWS_IN_SCAN, monitor)
        return self._batches_of(iterator)

    def __getitem__(self, row: int) -> dict[str, Any]:
        """The row with this number, as a dict. Random steps act as for seed 0 in epoch 0."""
        if not hasattr(row, "__index__"):
            raise ArgumentTypeError(f"{row!r} is not a row's number; see take() and column()")
        row = _arguments.whole("row", row)
        reader = dataloader.find_reader(sys._getframe(1))
        if reader == "torch":
            return self.__getitems__([row])[0]
        # A wrapper may read one row twice, for an image and its mask, and rely on equal crops.
        if reader == "wrapper" and (step := _native.random_step(self._handle)):
            warnings.warn(
                f"dataset[row] repeats the same {step} in every epoch of this DataLoader; in the "
                "wrapper, read dataset.__getitems__([row])[0] instead",
                FeedlineWarning,
                stacklevel=2,
            )
        (batch,) = self._scan(row + len(self) if -len(self) <= row < 0 else row, 1)
        return {name: values[0] for name, values in batch.items()}

    def __getitems__(self, rows: Iterable[int]) -> list[dict[str, Any]]:
        """The rows with these numbers, with fresh random steps. A torch DataLoader calls this."""
        numbers = np.array([_arguments.whole("row", row) for row in rows], np.int64)
        with Monitor() as monitor:
            iterator = _native.scan_rows(self._handle, numbers, _draw_seed(), monitor)
        return [
            {name: value_at(values, slot) for name, values in batch.items()}
            for batch in self._batches_of(iterator)
            for slot in range(len(numbers))
        ]

    def column(self, name: str) -> np.ndarray[Any, Any]:
        """Reads the column `name`, and nothing else, into one array.

        Text, bytes and uneven rows come as objects. Numbers with nulls come as a masked array.
        """
        selected = self.select(name)
        parts = [batch[name] for batch in selected._scan(0, len(self))]
        dtype, shape = selected.schema[name]
        if dtype in NOT_NUMBERS or None in shape:
            return np.fromiter((value for part in parts for value in part), object, len(self))
        empty = np.empty((0, *(length or 0 for length in shape)), numpy_dtype(dtype))
        if not any(isinstance(part, list) for part in parts):
            return np.concatenate([empty, *parts])
        zeros = np.zeros((len(self), *empty.shape[1:]), empty.dtype)
        column: np.ndarray[Any, Any] = zeros.view(np.ma.MaskedArray)
        column[:] = np.ma.masked
        for row, value in enumerate(value for part in parts for value in part):
            if value is not None:
                column[row] = value
        return column

    def with_column(self, name: str, values: Any) -> "Dataset":
        """Adds or replaces the column `name`. `values`, an array or a list, is copied.

        It must have a value for each row.
        """
        _arguments.name(name)
        return self._with_columns({name: values})

    def _with_columns(self, columns: Mapping[str, Any]) -> "Dataset":
        batch = _values.make_batch(columns, len(self))
        images = [name for name, values in columns.items() if pillow_layout.holds_images(values)]
        dataset = self._derive(_native.with_columns(self._handle, batch))
        return pillow_layout.declare(dataset, images)

    def transform(
        self,
        column: str,
        *steps: Step | Callable[..., Any],
        into: str | None = None,
        mask: str | Sequence[str] | None = None,
        mask_fill: float | Sequence[float] = 0,
        mask_dtype: Any = None,
        boxes: str | None = None,
        box_format: Any = None,
        labels: str | Sequence[str] = (),
        keypoints: str | None = None,
        flip_pairs: Sequence[Sequence[int]] | None = None,
        original_size: str | None = None,
        scale: str | None = None,
        offset: str | None = None,
        matrix: str | None = None,
    ) -> "Dataset":
        """Applies steps to a column. The result replaces it, or becomes the column `into`.

        The columns `mask`, `boxes` and `keypoints` follow the image: they are cropped, flipped,
        resized, padded and warped as it is. A step that drops a box also drops its entry in
        `labels`, its keypoints and its instance mask.

        Args:
            column: The column that the steps work on.
            steps: Feedline's steps, transforms of torchvision or timm, a Compose of those, or any
                functions of an image. What Feedline knows exactly runs in C, the rest in Python.
            into: A new column for the result. Each column that follows the image then gets a new
                column too, named INTO.NAME.
            mask: One or more columns of masks or depth maps. They use nearest sampling.
            mask_fill: What a mask gets where the image gets a border. A list has a value for each
                mask.
            mask_dtype: The masks' resulting dtype. By default arrays keep theirs, and files give
                uint8.
            boxes: A column of boxes, shaped (N, 4), in pixels of the upright image.
            box_format: "XYXY", "XYWH" or "CXCYWH", with "_NORMALIZED" added for shares of the
                image's size. By default it is what an earlier transform gave the column, or else
                "XYXY".
            labels: One or more columns with an entry for each box.
            keypoints: A column of keypoints, shaped (N, K, 2), or (N, K, 3) with a visibility.
            flip_pairs: The pairs of keypoints that change places in a flip, such as [(1, 2), (3,
                4)].
            original_size: Names a new column with the image's (height, width) before the steps.
            scale, offset: Name new columns with which to map predictions back. A point (x, y) of
                the original lies at `(x, y) * scale + offset`.
            matrix: Names a new column that also serves for rotations and shears. The point lies at
                `matrix @ (x, y, 1)`.
        """
        if not steps or isinstance(column, Step):
            raise ArgumentError(
                'transform needs a column and steps: transform("image", Resize(256))'
            )
        if isinstance(column, list | tuple):
            raise ArgumentTypeError(
                "transform takes one column; to crop and flip another just as the image is, write "
                'transform("image", *steps, mask="depth"). Otherwise call it once for each column'
            )
        keywords = {
            "mask": mask,
            "mask_fill": mask_fill,
            "mask_dtype": mask_dtype,
            "boxes": boxes,
            "box_format": box_format,
            "labels": labels,
            "keypoints": keypoints,
            "flip_pairs": flip_pairs,
            "original_size": original_size,
            "scale": scale,
            "offset": offset,
            "matrix": matrix,
        }
        own = [step for step in steps if isinstance(step, Step)]
        if len(own) == len(steps):
            return self._add_steps(column, own, into, annotations.describe(into, **keywords))
        from feedline._transforms import chain  # That module imports this one.

        return chain.apply(self, column, steps, into, keywords)

    def _add_steps(
        self, column: str, steps: Sequence[Step], into: str | None, followers: bytes | None
    ) -> "Dataset":
        handles = tuple(step._handle for step in steps)
        source = _arguments.name(column)
        if followers is not None:
            with Monitor() as monitor:
                first = _native.settle_step(handles[0], self._handle, source, monitor)
            handles = first, *handles[1:]
            handle = _native.transform_annotated(self._handle, source, handles, followers)
        else:
            target = source if into is None else _arguments.name(into)
            handle = self._handle
            with Monitor() as monitor:
                for step_handle in handles:
                    settled = _native.settle_step(step_handle, handle, source, monitor)
                    handle, source = _native.transform(handle, source, settled, target), target
        links = dict(self._links)
        for step in steps:
            links |= step._filesystems() if isinstance(step, Download) else {}
        return Dataset._wrap(handle, links)

    def select(self, *columns: str) -> "Dataset":
        """Keeps only these `columns`, in this order."""
        return self._derive(_native.select(self._handle, _arguments.names(columns)))

    def drop(self, *columns: str) -> "Dataset":
        """Leaves these `columns` out."""
        return self._derive(_native.drop(self._handle, _arguments.names(columns)))

    def rename(self, names: Mapping[str, str]) -> "Dataset":
        """Renames columns. `names` maps each old name to its new name."""
        old, new = _arguments.names(names.keys()), _arguments.names(names.values())
        return self._derive(_native.rename(self._handle, old, new))

    def take(self, indices_or_mask: Any) -> "Dataset":
        """Keeps some of the rows.

        Args:
            indices_or_mask: The rows' numbers, in the order that they should have. Or a boolean for
                each row, which is true for those to keep. A masked boolean counts as false.
        """
        if isinstance(indices_or_mask, np.ma.MaskedArray) and indices_or_mask.dtype == bool:
            indices_or_mask = np.ma.filled(indices_or_mask, False)
        chosen = _arguments.without_nulls("take", indices_or_mask)
        if chosen.ndim != 1 or (chosen.size > 0 and chosen.dtype.kind not in "biu"):
            raise ArgumentTypeError(
                "take needs row numbers or a boolean mask; for the first rows, use limit()"
            )
        if chosen.dtype.kind == "b":
            if len(chosen) != len(self):
                raise ArgumentError(f"the mask has {len(chosen)} values for {len(self)} rows")
            chosen = np.flatnonzero(chosen)
        if chosen.dtype == np.uint64:  # A huge number must not wrap round and count from the end.
            chosen = np.minimum(chosen, np.iinfo(np.int64).max)
        return self._derive(_native.take(self._handle, np.ascontiguousarray(chosen, np.int64)))

    def limit(self, rows: int) -> "Dataset":
        """Keeps the first `rows` rows."""
        return self._derive(_native.limit(self._handle, _arguments.whole("rows", rows)))

    def split(self, fraction: float, *, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """Returns a random `fraction` of the rows, and the rest. Each keeps the dataset's order.

        The same `seed` always gives the same split.
        """
        fraction = _arguments.real("fraction", fraction)
        first, rest = _native.split(self._handle, fraction, _arguments.whole("seed", seed))
        return self._derive(first), self._derive(rest)

    def resample(
        self, weights: Any | Literal["balanced"], *, rows: int | None = None, column: str = "label"
    ) -> "Dataset":
        """Draws rows by weight, anew and shuffled in each epoch. A row may come several times.

        Args:
            weights: A number for each row, in proportion to how often it should come. Or
                "balanced", which makes all values of `column` equally frequent.
            rows: How many rows an epoch has. By default it has as many as the dataset.
            column: The column that "balanced" goes by.
        """
        rows = _arguments.count("rows", rows)
        if isinstance(weights, str):
            _arguments.choice("weights, unless numbers,", weights, {"balanced": None})
            with Monitor() as monitor:
                handle = _native.balance(self._handle, _arguments.name(column), rows, monitor)
            return self._derive(handle)
        weights = _arguments.reals("weights", weights)
        return self._derive(_native.resample(self._handle, weights, rows))

    def cache(self, *, memory: Size | None = None, key: str | None = None) -> "Dataset":
        """Keeps each row as it is at this point, once a loader has made it.

        Later steps still vary by epoch, and the order still shuffles. With several ranks and no
        key, use `shuffle="local"`.

        Args:
            memory: Bytes, or a size such as "20GB", beyond which rows go to the cache folder.
            key: Keeps the rows in the cache folder, for every process and every later run. It
                stands for your functions, so change it whenever they change.
        """
        if key is not None and memory is not None:
            raise ArgumentError("rows with a key are all kept on disk, so leave out memory")
        with Monitor() as monitor:
            _keeping.warn_of_freezing(self, "cache()", monitor)
            if key is not None:
                return _keeping.cache(self, key, monitor)
            size = _arguments.size("memory", memory)
            return self._derive(_native.cache(self._handle, size, monitor))

    def materialize(
        self, *, key: str | None = None, workers: "int | RemoteWorkers" = 0
    ) -> "Dataset":
        """Makes every row now, and keeps it in the cache folder. Any order is then cheap to read.

        Args:
            key: As in `cache`. A call that was stopped then goes on from where it was, and
                processes that call at once share the work. Without a key, the rows last as long
                as the dataset.
            workers: As in a `Loader`.
        """
        with Monitor() as monitor:
            _keeping.warn_of_freezing(self, "materialize()", monitor)
            return _keeping.materialize(self, key, workers, monitor)

    def pack(
        self,
        column: str,
        length: int,
        *,
        strategy: Literal["best_fit", "concat"] = "best_fit",
        eos: int | None = None,
        pad: int = 0,
        labels_from: str | None = None,
    ) -> "Dataset":
        """Packs the documents in a column of tokens into rows of exactly `length` tokens.

        The result has four int64 columns: `column`; `position_ids`, which restart in each document;
        `segment_ids`, which count from 1 and are 0 in padding; and `labels`, which are -100 at each
        document's first token and in padding. A document that is longer than a row is cut into
        pieces. A shuffle makes new packs in each epoch.

        Args:
            column: The column that has each document's tokens.
            length: The number of tokens in a packed row.
            strategy: "best_fit" cuts no document that fits in a row. "concat" wastes no room.
            eos: A token to append to each document.
            pad: The token that fills the room that documents leave.
            labels_from: A column with a label for each token. By default the labels are the tokens.
        """
        with Monitor() as monitor:
            packed = _native.pack(
                self._handle,
                _arguments.name(column),
                _arguments.whole("length", length),
                _arguments.encode(str(strategy)),
                _arguments.count("eos", eos),
                _arguments.whole("pad", pad),
                None if labels_from is None else _arguments.name(labels_from),
                monitor,
            )
        return self._derive(packed)

    def map(
        self,
        fn: Callable[..., Batch],
        *,
        columns: Sequence[str] | None = None,
        concurrency: int = 1,
        uneven: Sequence[str] = (),
    ) -> "Dataset":
        """Calls a Python function on each row, and merges the columns that it returns into the row.

        The function runs ahead of the trainer, on threads or in the loader's `workers`. It is also
        tried on a few rows now, to learn its columns.

        Args:
            fn: Takes a row as a dict, and returns a dict. If it has a parameter `rng`, that gets a
                NumPy Generator that is seeded for the row and the epoch.
            columns: The columns that `fn` gets. By default it gets them all.
            concurrency: How many threads may call `fn` at once.
            uneven: The resulting columns whose shape varies, in case the rows that are tried agree.
        """
        callback = Map(fn, per_batch=False)
        return add_callback(self, callback, columns, concurrency, uneven)

    def map_batches(
        self,
        fn: Callable[..., Any],
        *,
        columns: Sequence[str] | None = None,
        concurrency: int = 1,
        uneven: Sequence[str] = (),
        batch_format: Literal["numpy", "pandas", "pyarrow"] = "numpy",
    ) -> "Dataset":
        """Like `map`, but the function takes and returns the whole columns of a loader's batch.

        Args:
            fn: Returns a dict of arrays, a DataFrame or a pyarrow Table, with the same rows in the
                same order.
            columns, concurrency, uneven: As in `map`.
            batch_format: Whether `fn` gets a dict of NumPy arrays, a pandas DataFrame or a pyarrow
                Table.
        """
        callback = batch_formats.MapBatches(fn, batch_format, self.schema)
        return add_callback(self, callback, columns, concurrency, uneven)

    def filter(
        self,
        fn: Callable[..., Any],
        *,
        columns: Sequence[str] | None = None,
        batched: bool = False,
        key: str | None = None,
        workers: "int | RemoteWorkers" = 0,
    ) -> "Dataset":
        """The rows for which `fn` is true. It runs now, once, so the length stays exact.

        Args:
            fn: Takes a row as a dict, and returns whether to keep it.
            columns: What `fn` needs. No other column is read.
            batched: Gives `fn` a dict of whole columns, for which it returns a boolean array.
            key: Keeps the choice in the cache folder, for other ranks and later runs. It stands for
                your functions, so change it whenever they change.
            workers: As in a `Loader`.
        """
        return passes.filter_rows(self, passes.Filter(fn, bool(batched)), columns, key, workers)

    def flat_map(
        self,
        fn: Callable[..., Iterable[Batch]],
        *,
        columns: Sequence[str] | None = None,
        key: str | None = None,
        workers: "int | RemoteWorkers" = 0,
    ) -> "Dataset":
        """Replaces each row with the dicts that `fn` returns or yields for it, which may be none.

        The new rows have only their own columns. `fn` runs now, once, and the rows are kept in the
        cache folder. `columns` is as in `map`, and `key` and `workers` are as in `materialize`.
        """
        return passes.flat_map(self, passes.FlatMap(fn), columns, key, workers)


def add_callback(
    base: Dataset | int,
    callback: Callback,
    columns: Sequence[str] | None,
    concurrency: int,
    uneven: Sequence[str],
) -> Dataset:
    """`base` is a dataset, or the number of rows of a new one."""
    token = threads.register(callback)
    if not isinstance(base, int):
        callback.nested_inputs = nested.find_columns(base)

    def learn_columns() -> "DatasetHandle":
        return _native.add_callback(
            base if isinstance(base, int) else base._handle,
            token,
            _arguments.name(callback.name),
            _arguments.optional_names(columns),
            _arguments.names(uneven),
            _arguments.whole("concurrency", concurrency),
            callback.per_batch,
        )

    earlier = () if isinstance(base, int) else base._callbacks().values()
    with trials.watch(each.subject for each in (callback, *earlier)) as callback.trial_changes:
        try:
            handle = learn_columns()
        except DataError:
            if not callback.object_columns:
                raise
            # A column turned out to hold objects, after its earlier rows had passed for arrays.
            handle = learn_columns()
    callback.learning = False
    if not isinstance(base, int):
        callback.note_inputs(base.schema, columns)
    inherited = {} if isinstance(base, int) else base._links
    dataset = Dataset._wrap(handle, {**inherited, token: callback})
    callback.object_columns = {n for n, field in dataset.schema.items() if field.dtype == "object"}
    return pillow_layout.declare(dataset, callback.image_columns)
