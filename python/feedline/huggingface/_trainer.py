"""transformers' Trainer, for Feedline datasets."""

# The mixin uses the attributes and methods of a base class that mypy does not see.
# mypy: disable-error-code="attr-defined, misc"

import math
from collections.abc import Iterator, Mapping
from typing import Any

import transformers

from feedline._dataset import Dataset
from feedline._errors import ArgumentTypeError, MissingPackageError
from feedline._loader import Loader
from feedline.huggingface import _loading, _resuming
from feedline.huggingface._evaluation import Evaluation
from feedline.huggingface._prepared import PreparedLoader


def _is_ours(dataset: Any) -> bool:
    if isinstance(dataset, Loader):
        raise ArgumentTypeError(
            "a Trainer makes its own loaders; give it the dataset, and pass the Loader's options "
            "as loader_options"
        )
    return isinstance(dataset, Dataset)


class TrainerMixin:
    """Makes a subclass of transformers' Trainer take Feedline datasets.

    Put it first among the bases: `class MyTrainer(TrainerMixin, Seq2SeqTrainer)`. Any other kind of
    dataset is left to the base class.

    Args:
        loader_options: Arguments for `feedline.Loader`, such as `collate` or `bucket_by`. They take
            precedence over the TrainingArguments.
        eval_loader_options: The same for `evaluate` and `predict`. By default they are
            `loader_options`.
    """

    def __init__(
        self,
        *arguments: Any,
        loader_options: Mapping[str, Any] | None = None,
        eval_loader_options: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        self._train_options = _loading.check_options("loader_options", loader_options or {})
        self._eval_options = self._train_options
        if eval_loader_options is not None:
            self._eval_options = _loading.check_options("eval_loader_options", eval_loader_options)
        self._kept_eval_loaders: dict[str | None, tuple[Dataset, PreparedLoader]] = {}
        self._resume_from: Any = None
        # This is set if the checkpoint's number of steps does not lead to the loader's position.
        # The first step clears it.
        self._resumed_place: _resuming.Place | None = None
        super().__init__(*arguments, **keywords)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if transformers.Trainer in cls.__mro__[: cls.__mro__.index(TrainerMixin)]:
            raise ArgumentTypeError(f"put TrainerMixin first among the bases of {cls.__name__}")

    def get_train_dataloader(self) -> Any:
        """The loader for `train_dataset`."""
        if not _is_ours(self.train_dataset):
            return super().get_train_dataloader()
        return _loading.for_training(self, self.train_dataset, self._train_options)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """The loader for a dataset, for the one with this name, or else for `eval_dataset`."""
        name = eval_dataset if isinstance(eval_dataset, str) else None
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if name is not None and self.eval_dataset is not None:
            dataset = self.eval_dataset[name]
        if not _is_ours(dataset):
            return super().get_eval_dataloader(eval_dataset)
        kept_dataset, loader = self._kept_eval_loaders.get(name, (None, None))
        if loader is None or kept_dataset is not dataset:
            loader = _loading.for_evaluation(self, dataset, self._eval_options)
        if self.args.dataloader_persistent_workers:
            self._kept_eval_loaders[name] = dataset, loader
        loader.set_epoch(0)
        return loader

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        """The loader for `predict`. Each row needs its prediction, so a bad row is an error."""
        if not _is_ours(test_dataset):
            return super().get_test_dataloader(test_dataset)
        options = self._eval_options | {"on_error": "raise"}
        return _loading.for_evaluation(self, test_dataset, options)

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        """Counts each row once, and gives the predictions in the dataset's order."""
        arguments = dataloader, description, prediction_loss_only, ignore_keys, metric_key_prefix
        if not isinstance(dataloader, PreparedLoader):
            return super().evaluation_loop(*arguments)
        evaluation = Evaluation(self, super().get_batch_samples)
        with evaluation.watching():
            output = super().evaluation_loop(*arguments)
        if (loss := evaluation.loss()) is not None:
            output.metrics[f"{metric_key_prefix}_loss"] = loss
        return output._replace(
            predictions=evaluation.in_order(output.predictions),
            label_ids=evaluation.in_order(output.label_ids),
        )

    def train(self, resume_from_checkpoint: Any = None, *arguments: Any, **keywords: Any) -> Any:
        """Trains. A resumed run goes on from the checkpoint's row, on any number of ranks."""
        self._resume_from = resume_from_checkpoint
        return super().train(resume_from_checkpoint, *arguments, **keywords)

    def set_initial_training_values(
        self, args: Any, dataloader: Any, *arguments: Any, **keywords: Any
    ) -> tuple[Any, ...]:
        """Counts the run's epochs and steps, and moves the loader to where the run resumes."""
        counts: tuple[Any, ...] = super().set_initial_training_values(
            args, dataloader, *arguments, **keywords
        )
        self._resumed_place = None
        if not isinstance(dataloader, PreparedLoader):
            return counts
        self.remove_callback(_resuming.FeedlinePosition)
        self.add_callback(_resuming.FeedlinePosition)
        checkpoint = _resuming.read_checkpoint(self._resume_from, args.output_dir)
        if checkpoint is None or args.ignore_data_skip:
            return counts
        schedule = _resuming.Schedule(len(dataloader), args.gradient_accumulation_steps)
        place = _resuming.seek(dataloader, checkpoint, schedule)
        if place == schedule.place_after(checkpoint.step):
            return counts
        self._go_on_from(place, checkpoint)
        # The old sizes took this many more steps to reach the place than the new sizes would.
        extra_steps = checkpoint.step - schedule.steps_before(place)
        epochs, *others, steps = counts
        if args.max_steps > 0:
            return math.ceil((steps - extra_steps) / schedule.steps_in_epoch), *others, steps
        return epochs, *others, steps + extra_steps

    def _go_on_from(self, place: _resuming.Place, checkpoint: _resuming.Checkpoint) -> None:
        if not hasattr(super(), "_init_training_state"):
            raise MissingPackageError(
                f"{checkpoint.folder} was saved with another world size, batch size or gradient "
                f"accumulation, which transformers {transformers.__version__} cannot follow; "
                'pip install "transformers>=5.3", or set ignore_data_skip=True to go on from the '
                "start of an epoch"
            )
        self._resumed_place = place

    def _init_training_state(self, *arguments: Any, **keywords: Any) -> Any:
        """The base class returns the epoch and the batch at which its loop will begin."""
        place = super()._init_training_state(*arguments, **keywords)
        return self._resumed_place or place

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: Any
    ) -> Any:
        """Takes the batches of one optimizer step."""
        # The loop steps at multiples of the accumulation, and a resumed place may lie between two.
        if self._resumed_place:
            accumulation = self.args.gradient_accumulation_steps
            before_step = accumulation - self._resumed_place.batch % accumulation
            num_batches, self._resumed_place = min(num_batches, before_step), None
        return super().get_batch_samples(epoch_iterator, num_batches, device)


class Trainer(TrainerMixin, transformers.Trainer):
    """transformers' Trainer, which also takes Feedline datasets.

    It shuffles anew in each epoch, resumes from a checkpoint's row without loading the earlier
    ones, and counts each evaluation row once on any number of ranks.

    Args:
        loader_options: Arguments for `feedline.Loader`, such as `collate` or `bucket_by`.
        eval_loader_options: The same for `evaluate` and `predict`, if they need other options.
    """
