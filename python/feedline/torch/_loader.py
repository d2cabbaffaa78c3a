"""The DataLoader. It has no constructor of its own, so its arguments are always torch's."""

import sys
import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Generic, TypeVar

import torch

from feedline._errors import FeedlineWarning
from feedline._loader import Stats
from feedline.torch._passes import SampledPasses, StreamedPasses

_Sample_co = TypeVar("_Sample_co", covariant=True)


class DataLoader(torch.utils.data.DataLoader[_Sample_co], Generic[_Sample_co]):  # type: ignore[misc]
    """torch's DataLoader, with the same arguments and batches, but faster on datasets it knows.

    `ImageFolder`, `CocoDetection` and `TensorDataset`, with their transforms and inside any
    `Subset` or `ConcatDataset`, are read in C. Your own code runs where torch would run it.
    `explain()` says which is which.
    """

    @cached_property
    def _passes(self) -> SampledPasses | StreamedPasses:
        streams = torch.utils.data.IterableDataset, torch.utils.data.MapDataPipe
        return StreamedPasses() if isinstance(self.dataset, streams) else SampledPasses()

    def _iterate_as_torch(self) -> Iterator[Any]:
        batches: Iterator[Any] = super().__iter__()
        return batches

    def __iter__(self) -> Any:
        return self._passes.begin(self)

    def state_dict(self) -> dict[str, Any]:
        """The position after the latest pass's batches so far: a few kilobytes, and JSON-able."""
        return self._passes.save(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from there, without loading the rows that came before."""
        self._passes.load(self, state)

    def stats(self) -> Stats:
        """How long the trainer has waited and, if the engine makes whole batches, why."""
        return self._passes.stats()

    def explain(self) -> str:
        """Says what runs in C, what does not, and why. It reads no row."""
        return self._passes.explain(self)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """accelerate reads this just before it replaces the loader with one of torch's own."""
        if sys._getframe(1).f_globals.get("__name__") == "accelerate.accelerator":
            warnings.warn(
                "accelerate replaces this DataLoader with torch's own, which is slower; call "
                "feedline.huggingface.prepare(accelerator, loader) instead",
                FeedlineWarning,
                stacklevel=2,
            )
        return False
