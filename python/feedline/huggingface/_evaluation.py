"""What a Trainer's evaluation loop needs in order to count each row once, in the dataset's order.

The base class's loop still runs. Its gathers leave out repeated rows (see `_gathering`), but two
things remain. The rows arrive step by step and rank by rank, which is not the dataset's order if
the loader has buckets or lanes. And the loop's mean of the batches' losses would depend on how the
rows were divided among the batches.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate.utils import gather_object

from feedline._collation.results import map_leaves


class _Batch(NamedTuple):
    ids: list[int]  # The ids of the rows that count.
    loss: float | None
    weight: float  # The number of labels, or else of rows, over which the loss is a mean.


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Sets an instance's attribute for the length of the block. It may hide a method."""
    before = {name: vars(owner)[name]} if name in vars(owner) else {}
    setattr(owner, name, value)
    try:
        yield
    finally:
        del vars(owner)[name]
        vars(owner).update(before)


def _split(results: Any) -> list[Any]:
    """Cuts the gathered results of one step into those of batches of one row."""
    if isinstance(results, list):
        return [[row] for row in results]
    arrays: list[Any] = []
    map_leaves(arrays.append, results)
    return [
        map_leaves(lambda array, row=row: array[row : row + 1], results)  # type: ignore[misc]
        for row in range(len(arrays[0]))
    ]


class Evaluation:
    """Watches one run of a Trainer's `evaluation_loop`.

    `get_batch_samples` is the base class's method, which counts a batch's labels as its loss does.
    """

    def __init__(self, trainer: Any, get_batch_samples: Callable[..., Any]) -> None:
        self._trainer, self._get_batch_samples = trainer, get_batch_samples
        self._own_batches: list[_Batch] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """The hooks are set on the trainer itself, so that they enclose any subclass's methods."""
        trainer = self._trainer
        with contextlib.ExitStack() as stack:
            step = functools.partial(self._take_step, trainer.prediction_step)
            stack.enter_context(_replaced(trainer, "prediction_step", step))
            # Each loss is then the mean over its own rank's batch, whatever the model.
            stack.enter_context(_replaced(trainer.args, "average_tokens_across_devices", False))
            if trainer.compute_metrics is not None and not trainer.args.batch_eval_metrics:
                measure = functools.partial(self._compute_metrics, trainer.compute_metrics)
                stack.enter_context(_replaced(trainer, "compute_metrics", measure))
            yield

    def _take_step(
        self, step: Callable[..., Any], model: Any, inputs: Any, *arguments: Any, **keywords: Any
    ) -> Any:
        trainer = self._trainer
        ids = trainer.accelerator.gradient_state.active_dataloader.ids()
        ids = ids[ids >= 0].tolist()
        _, labels = self._get_batch_samples(iter([inputs]), 1, trainer.args.device)
        weight = len(ids) if labels is None or not ids else torch.as_tensor(labels).sum().item()
        results = step(model, inputs, *arguments, **keywords)
        loss = None if results[0] is None else results[0].mean().item()
        self._own_batches.append(_Batch(ids, loss, weight))
        return results

    @functools.cached_property
    def _batches(self) -> list[_Batch]:
        """The batches of all ranks, apart from empty ones, in the order of their gathering."""
        steps = zip(*gather_object([self._own_batches]), strict=True)
        return [batch for step in steps for batch in step if batch.ids]

    def loss(self) -> float | None:
        """The mean over all the labels or rows, or None if the model gave no loss."""
        losses = [(each.loss, each.weight) for each in self._batches if each.loss is not None]
        finite = [(loss, weight) for loss, weight in losses if math.isfinite(loss)]
        if finite and self._trainer.args.logging_nan_inf_filter:
            losses = finite
        total = sum(weight for _, weight in losses)
        return sum(loss * weight for loss, weight in losses if weight) / total if total else None

    def in_order(self, results: Any) -> Any:
        """Sorts results that have an entry for each row or, as after `flatten`, for each batch."""
        by_row = np.argsort([row for batch in self._batches for row in batch.ids])
        by_batch = np.argsort([batch.ids[0] for batch in self._batches])
        if results is None or (by_row == np.arange(len(by_row))).all():
            return results
        orders = {len(by_batch): by_batch, len(by_row): by_row}
        if self._trainer.args.eval_do_concat_batches:
            return map_leaves(lambda array: array[orders.get(len(array), ...)], results)
        entries = [entry for step in results for entry in _split(step)]
        return [entries[index] for index in orders.get(len(entries), range(len(entries)))]

    def _compute_metrics(self, compute: Callable[[Any], Any], given: Any) -> Any:
        parts = {name: getattr(given, name) for name in ("predictions", "label_ids", "inputs")}
        parts["losses"] = given.losses
        return compute(type(given)(**{name: self.in_order(part) for name, part in parts.items()}))
