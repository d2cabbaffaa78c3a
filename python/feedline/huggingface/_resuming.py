"""Keeps the training loader's position in a Trainer's checkpoints, and goes back to it.

A Trainer works out its place in the data from the number of steps that it has taken. That is wrong
once the world size, the batch size or the accumulation has changed. The loader's state is always
right, so here the Trainer's counts are fitted to the state.
"""

import math
import os
import warnings
from typing import Any, NamedTuple

import transformers
from transformers.trainer_utils import get_last_checkpoint

from feedline._errors import ArgumentError, FeedlineWarning
from feedline.huggingface._prepared import PreparedLoader

_STATE_FILE = "trainer_state.json"


class FeedlinePosition(transformers.TrainerCallback):  # type: ignore[misc]
    """Notes the loader's state in the TrainerState, which every checkpoint holds.

    The note has the form of a stateful callback's. The callback itself holds nothing, so the
    Trainer may build it again from the note. Checkpoints store this class's name, so it must stay.
    """

    def on_optimizer_step(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        """This comes before any callback can save a checkpoint of the new step."""
        loader = others["train_dataloader"]
        if isinstance(loader, PreparedLoader):
            position = {"step": state.global_step + 1, "loader": loader.state_dict()}
            state.stateful_callbacks[type(self).__name__] = {"args": {}, "attributes": position}


class Checkpoint(NamedTuple):
    folder: str
    step: int
    loader_state: dict[str, Any] | None


def read_checkpoint(requested: Any, output_dir: str) -> Checkpoint | None:
    """`requested` is the argument `resume_from_checkpoint`. The base class reports a bad one."""
    folder = requested
    if requested is True:
        folder = get_last_checkpoint(output_dir) if os.path.isdir(output_dir) else None
    if not folder or not os.path.isfile(path := os.path.join(folder, _STATE_FILE)):
        return None
    state = transformers.TrainerState.load_from_json(path)
    position = state.stateful_callbacks.get(FeedlinePosition.__name__, {}).get("attributes", {})
    # An older note is left over if the latest steps were taken with another kind of dataset.
    is_current = position.get("step") == state.global_step
    return Checkpoint(str(folder), state.global_step, position["loader"] if is_current else None)


class Place(NamedTuple):
    """Where training goes on, counted in the batches that the run has from now on."""

    epoch: int
    batch: int


class Schedule(NamedTuple):
    """How a run's batches make up its optimizer steps."""

    batches_in_epoch: int
    accumulation: int

    @property
    def steps_in_epoch(self) -> int:
        return math.ceil(self.batches_in_epoch / self.accumulation)

    def place_after(self, steps: int) -> Place:
        epoch, step = divmod(steps, self.steps_in_epoch)
        return Place(epoch, step * self.accumulation)

    def steps_before(self, place: Place) -> int:
        return place.epoch * self.steps_in_epoch + place.batch // self.accumulation


def _warn(message: str) -> None:
    warnings.warn(message, FeedlineWarning, stacklevel=2)


def seek(loader: PreparedLoader, checkpoint: Checkpoint, schedule: Schedule) -> Place:
    """Moves the loader to the checkpoint's position."""
    if checkpoint.loader_state is None:
        place = schedule.place_after(checkpoint.step)
        if place.batch > 0:
            _warn(
                f"{checkpoint.folder} was saved without Feedline, whose order is different, so "
                f"the rest of epoch {place.epoch} will repeat some rows and miss others"
            )
        loader.set_epoch(place.epoch)
        return place
    try:
        loader.load_state_dict(checkpoint.loader_state)
    except ArgumentError as error:
        raise ArgumentError(
            f"cannot resume from {checkpoint.folder}: {error}. To go on with this data from the "
            "start of an epoch, set ignore_data_skip=True"
        ) from None
    if loader._batches_left() == 0:  # With drop_last, the rows that are left may fill no batch.
        loader.set_epoch(loader.loader.epoch + 1)
    surplus = loader._batches_left() - schedule.batches_in_epoch
    if surplus > 0:
        _warn(f"the resumed epoch is longer than a whole one, and loses its last {surplus} batches")
    return Place(loader.loader.epoch, max(-surplus, 0))
