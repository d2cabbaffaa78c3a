"""Makes a batch from samples, wherever torch would make it: in a worker, or in the trainer."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import default_collate

from feedline import _arrays
from feedline._loader import Loader
from feedline._transforms.forms import wrap_pixels
from feedline.torch._feeder import Feeder
from feedline.torch._order import Task, mix_seed
from feedline.torch._outline import Outline, Place
from feedline.torch._parts import Images
from feedline.torch._plan import Mode, Plan, plan_samples

# The engine works on the next few images while Python finishes these.
_ROWS_IN_CHUNK = 16


def fetch_as_torch(dataset: Any, keys: Any, *, is_batched: bool) -> Any:
    """Gives what torch would pass to the collate_fn."""
    if not is_batched:
        return dataset[keys]
    if getattr(dataset, "__getitems__", None):
        return dataset.__getitems__(keys)
    return [dataset[key] for key in keys]


def read_unaided(dataset: Any, key: Any, plan: Plan, place: Place) -> Any:
    """Gives one sample from the dataset's own code, whose errors often leave the file unnamed."""
    try:
        return dataset[key]
    except Exception as error:
        if isinstance(part := plan.outline.parts[place[0]], Images):
            error.add_note(f"Raised for row {place[1]} of {part.name}, {part.files[place[1]]}")
        raise


def _image_of(sample: Any) -> Any:
    """Returns the first of a pair, if it is a tensor that can simply be copied."""
    if type(sample) is not tuple or len(sample) != 2 or type(sample[0]) is not torch.Tensor:
        return None
    image = sample[0]
    return image if image.layout == torch.strided and not image.requires_grad else None


def _collate_as_they_come(samples: Iterator[Any], count: int) -> Any:
    """Does what default_collate does, but frees each image before the next one is made.

    Holding them all would take as much new memory again as the batch, and its page faults cost
    more than decoding does.
    """
    first = next(samples)
    if _image_of(first) is None:
        return default_collate([first, *samples])
    images = default_collate([first[0]] * count)  # In a worker, this is in shared memory.
    targets, kind = [first[1]], (first[0].shape, first[0].dtype, first[0].device)
    for sample in samples:
        image = _image_of(sample)
        if image is None or (image.shape, image.dtype, image.device) != kind:
            return default_collate([*zip(images, targets, strict=False), sample, *samples])
        images[len(targets)] = image
        targets.append(sample[1])
    return [images, default_collate(tuple(targets))]


class Fetcher:
    """A dataset whose keys are tasks, and whose items are numbered batches."""

    def __init__(self, loader: Any, plan: Plan) -> None:
        self.dataset, self.worker_init_fn = loader.dataset, loader.worker_init_fn
        self._collate_fn, self._is_batched = loader.collate_fn, loader.batch_sampler is not None
        self._plan = plan
        self._feeder: Feeder | None = None
        can_gather = self._is_batched and self._collate_fn is default_collate
        # In a worker, default_collate writes straight into shared memory.
        self._tensors = (
            plan.outline.lone_tensors() if can_gather and not loader.num_workers else None
        )

    def _gather(self, keys: Any) -> list[Any] | None:
        assert self._tensors is not None
        places = self._plan.outline.locate(keys)
        return self._tensors.gather([row for _, row in places]) if places else None

    def follow_changes(self) -> None:
        """Makes the plan again, because a worker_init_fn may have changed the dataset."""
        if self._plan.mode is Mode.SAMPLES:
            self._plan = plan_samples(Outline(self.dataset), self._plan.obstacle, self._plan)

    def __getitem__(self, task: Task) -> tuple[int, Any]:
        if self._tensors is not None and (batch := self._gather(task.keys)):
            return task.number, batch
        keys = task.keys if self._is_batched else [task.keys]
        places = self._plan.outline.locate(keys) if self._plan.mode is Mode.SAMPLES else None
        if places is None:
            samples = fetch_as_torch(self.dataset, task.keys, is_batched=self._is_batched)
            return task.number, self._collate_fn(samples)
        try:
            return task.number, self._collate(self._read(keys, places, task.seed), len(places))
        except BaseException:
            self._feeder = None  # The feeder may hold images that the next batch must not get.
            raise

    def _collate(self, samples: Iterator[Any], count: int) -> Any:
        if not self._is_batched:
            return self._collate_fn(next(samples))
        if self._collate_fn is default_collate:
            return _collate_as_they_come(samples, count)
        return self._collate_fn(list(samples))

    def _open_images(self, places: list[Place], seed: int) -> Iterator[Any]:
        """Yields the engine's row for each place, as a dict, or None for a failure."""
        assert self._plan.rows
        numbers = self._plan.rows.numbers(places)
        if self._feeder is None:
            rows = self._plan.rows.dataset
            self._feeder = Feeder(Loader(rows, _ROWS_IN_CHUNK, shard=False, on_error="replace"))
        chunks = [numbers[n : n + _ROWS_IN_CHUNK] for n in range(0, len(numbers), _ROWS_IN_CHUNK)]
        for position, chunk in enumerate(chunks):
            self._feeder.add(chunk, mix_seed(seed, position))
        for chunk in chunks:
            columns = self._feeder.wait([])
            if isinstance(columns, str):
                yield from [None] * len(chunk)
                continue
            made = _arrays.wrap_columns(columns, wrap_pixels)
            for slot, is_valid in enumerate(made.pop("valid")):
                yield {name: made[name][slot] for name in made} if is_valid else None

    def _is_in_engine(self, place: Place) -> bool:
        part = self._plan.outline.parts[place[0]]
        return isinstance(part, Images) and part.is_in_engine(place[1])

    def _read(self, keys: Any, places: list[Place], seed: int) -> Iterator[Any]:
        in_engine = [*map(self._is_in_engine, places)]
        opened = self._open_images([*itertools.compress(places, in_engine)], seed)
        for slot, (key, place) in enumerate(zip(keys, places, strict=True)):
            part, row = self._plan.outline.parts[place[0]], place[1]
            sample, row_seed = None, mix_seed(seed, slot, row)
            if isinstance(part, Images) and not in_engine[slot]:
                sample = part.load(row, row_seed)
            elif isinstance(part, Images) and (made := next(opened)):
                sample = part.finish(row, made, row_seed)
            yield read_unaided(self.dataset, key, self._plan, place) if sample is None else sample
