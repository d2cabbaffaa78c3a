"""The same job through each loader that can feed a model.

Each imports its own packages, because a peer may live in another Python environment.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from images import recipes

EXTENSIONS = ("jpg", "jpeg", "png", "webp")

Batch = tuple[list[Any], Any]
"""The views, and the labels."""


@dataclass(frozen=True)
class Job:
    path: str
    batch_size: int
    workers: int
    """Threads or processes, for each rank."""
    kind: str = "folder"
    """Or "parquet" or "urls", with the columns `image` and `label`."""
    recipe: str = "plain"
    rows: int | None = None
    rank: int = 0
    ranks: int = 1
    pin_memory: bool = False
    device: str = "cpu"

    @property
    def shuffles(self) -> bool:
        return self.recipe != "validation"


class Feed:
    """A loader. `state` is what it needs to resume, besides the epoch and the batches done."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def epoch(self, number: int, done: int = 0, state: Any = None) -> Iterator[Batch]:
        raise NotImplementedError

    def state(self) -> Any:
        return None

    def endless(self) -> Iterator[Batch]:
        return itertools.chain.from_iterable(map(self.epoch, itertools.count()))

    def close(self) -> None:
        """Ends whatever must not be running when the interpreter exits."""


class Feedline(Feed):
    def __init__(self, job: Job) -> None:
        import feedline as fl

        super().__init__(job)
        dataset = fl.read_images(job.path) if job.kind == "folder" else fl.read_parquet(job.path)
        if job.rows:
            dataset = dataset.take(spread(len(dataset), job.rows))
        if job.kind == "urls":
            dataset = dataset.transform("image", fl.Download())
        self.loader = fl.Loader(
            recipes.with_feedline(job.recipe, dataset),
            job.batch_size,
            columns=[*(f"view{view}" for view in range(recipes.VIEWS[job.recipe])), "label"],
            shuffle=job.shuffles,
            threads=job.workers,
            rank=job.rank,
            world_size=job.ranks,
            to="torch",
            device=None if job.device == "cpu" else job.device,
            pin_memory=job.pin_memory or None,
        )

    def epoch(self, number: int, done: int = 0, state: Any = None) -> Iterator[Batch]:
        if state:
            self.loader.load_state_dict(state)
        return ((views, labels) for *views, labels in self.loader)

    def state(self) -> Any:
        return self.loader.state_dict()


def spread(count: int, wanted: int | None) -> list[int]:
    """So that a limit keeps some of every class."""
    kept = min(wanted or count, count)
    return [row * count // kept for row in range(kept)]


def _file_system(path: str) -> tuple[Any, str]:
    from pyarrow import fs

    return fs.FileSystem.from_uri(path) if "://" in path else (fs.LocalFileSystem(), path)


def list_rows(job: Job) -> list[tuple[Any, int]]:
    """Each row's label, with its bytes or with where they are."""
    import pyarrow.parquet as pq
    from pyarrow import fs

    system, root = _file_system(job.path)
    if job.kind == "folder":
        found = system.get_file_info(fs.FileSelector(root, recursive=True))
        files = sorted(file.path for file in found if file.extension.lower() in EXTENSIONS)
        classes = {name: n for n, name in enumerate(sorted({f.split("/")[-2] for f in files}))}
        scheme = "s3://" if job.path.startswith("s3://") else ""
        rows = [(scheme + file, classes[file.split("/")[-2]]) for file in files]
    else:
        table = pq.read_table(root, columns=["image", "label"], filesystem=system)
        rows = list(zip(table["image"].to_pylist(), table["label"].to_pylist(), strict=True))
    return [rows[row] for row in spread(len(rows), job.rows)]


class Reader:
    """Turns a row's `image` into its views. Each process connects for itself."""

    def __init__(self, recipe: str, *, pillow: bool) -> None:
        self._recipe, self._pillow = recipe, pillow
        self._buckets: dict[str, Any] = {}
        self._make_views: Callable[[bytes], list[Any]] | None = None

    def _views(self, data: bytes) -> list[Any]:
        if self._make_views is None:
            import torch

            torch.set_num_threads(1)
            self._make_views = recipes.with_torchvision(self._recipe, pillow=self._pillow)
        return self._make_views(data)

    def _fetch(self, place: str) -> Any:
        if place.startswith("s3://"):
            bucket = place.split("/")[2]
            if bucket not in self._buckets:
                self._buckets[bucket] = _file_system(f"s3://{bucket}")[0]
            return self._buckets[bucket].open_input_stream(place.removeprefix("s3://"))
        if "://" in place:
            from urllib.request import urlopen

            return urlopen(place)
        return open(place, "rb")

    def __call__(self, image: Any) -> list[Any]:
        if not isinstance(image, str):
            return self._views(image)
        with self._fetch(image) as file:
            return self._views(file.read())


class TorchPillow(Feed):
    """A DataLoader with workers that last. It holds a Parquet file's images in memory."""

    pillow = True

    def __init__(self, job: Job) -> None:
        from torch.utils import data

        super().__init__(job)
        self._rows, self._reader = list_rows(job), Reader(job.recipe, pillow=self.pillow)
        self._sampler = data.DistributedSampler(self._rows, job.ranks, job.rank, job.shuffles)
        self._order: list[int] = []
        self._loader = data.DataLoader(
            self,
            job.batch_size,
            sampler=self._order,
            num_workers=job.workers,
            persistent_workers=True,
            pin_memory=job.pin_memory,
        )

    def __getitem__(self, row: int) -> Batch:
        image, label = self._rows[row]
        return self._reader(image), label

    def epoch(self, number: int, done: int = 0, state: Any = None) -> Iterator[Batch]:
        self._sampler.set_epoch(number)
        self._order[:] = list(self._sampler)[done * self.job.batch_size :]
        yield from self._loader


class TorchTensors(TorchPillow):
    pillow = False


def ray_dataset(job: Job) -> Any:
    """Rows are shuffled before they are decoded, which is cheapest: by path, or within a block."""
    import numpy as np
    import ray.data

    ray.data.DataContext.get_current().enable_progress_bars = False
    reader, shuffles = Reader(job.recipe, pillow=False), job.shuffles

    def decode(batch: dict[str, Any]) -> dict[str, Any]:
        order = np.random.permutation(len(batch["label"])) if shuffles else slice(None)
        views = zip(*map(reader, batch["image"][order]), strict=True)
        named = {f"view{n}": np.stack(view) for n, view in enumerate(views)}
        return named | {"label": batch["label"][order]}

    if job.kind == "parquet":
        order = "files" if shuffles else None
        dataset = ray.data.read_parquet(job.path, columns=["image", "label"], shuffle=order)
        dataset = dataset.limit(job.rows) if job.rows else dataset
    else:
        rows = [{"image": image, "label": label} for image, label in list_rows(job)]
        rows = [rows[n] for n in np.random.permutation(len(rows))] if shuffles else rows
        blocks = max(len(rows) // job.batch_size, 1)
        dataset = ray.data.from_items(rows, override_num_blocks=blocks)
        dataset = dataset.randomize_block_order() if shuffles else dataset
    return dataset.map_batches(decode, batch_size=job.batch_size)


class RayData(Feed):
    """Under Ray Train it reads the worker's shard. It resumes by reading the epoch again."""

    def __init__(self, job: Job, shard: Any = None) -> None:
        import ray

        super().__init__(job)
        if not shard and not ray.is_initialized():
            ray.init(logging_level="ERROR", log_to_driver=False)
        self._rows = shard or ray_dataset(job)

    def epoch(self, number: int, done: int = 0, state: Any = None) -> Iterator[Batch]:
        job = self.job
        batches = self._rows.iter_torch_batches(
            batch_size=job.batch_size, device=job.device, pin_memory=job.pin_memory
        )
        for batch in itertools.islice(batches, done, None):
            yield [batch[f"view{n}"] for n in range(recipes.VIEWS[job.recipe])], batch["label"]


class Mock(Feed):
    """One constant batch, on the device already: the ceiling."""

    def __init__(self, job: Job) -> None:
        import torch

        super().__init__(job)
        images = torch.randn(job.batch_size, 3, recipes.SIZE, recipes.SIZE, device=job.device)
        labels = torch.zeros(job.batch_size, dtype=torch.int64, device=job.device)
        self._batch = [images] * recipes.VIEWS[job.recipe], labels
        self._steps = -(-(job.rows or len(list_rows(job))) // (job.batch_size * job.ranks))

    def epoch(self, number: int, done: int = 0, state: Any = None) -> Iterator[Batch]:
        return itertools.repeat(self._batch, self._steps - done)
