"""Makes a Trainer's loaders, from its TrainingArguments and its data collator."""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import transformers

from feedline._collation.collators import Jagged
from feedline._dataset import Batch, Dataset
from feedline._errors import ArgumentError, ColumnError, FeedlineWarning
from feedline._frameworks import loader_options, versions
from feedline._loader import Loader
from feedline.huggingface import _inputs
from feedline.huggingface._flatten import flatten
from feedline.huggingface._prepared import PreparedLoader, processes_in_replica

Options = dict[str, Any]

PURPOSE = "feedline.huggingface.Trainer"

# The mixin overrides or calls these methods. If a release of transformers dropped
# set_initial_training_values, a resumed run would repeat rows in silence.
_BASE_METHODS = "set_initial_training_values", "get_batch_samples", "get_tp_size"

_SET_ELSEWHERE = {
    "batch_size": "set per_device_train_batch_size and per_device_eval_batch_size",
    "columns": "use the dataset's select()",
    **dict.fromkeys(["to", "device", "rank", "world_size", "shard"], "the Trainer sets it"),
    "pin_memory": "set dataloader_pin_memory",
}

# Evaluation has every row once, in order, whatever the options say.
_FOR_EVALUATION = {"shuffle": False, "drop_last": False}


def check_options(argument: str, options: Mapping[str, Any]) -> Options:
    loader_options.check(argument, options, _SET_ELSEWHERE)
    return dict(options)


def _check_trainer(trainer: Any) -> None:
    for name in _BASE_METHODS:
        versions.internal("transformers", PURPOSE, transformers.Trainer, name)
    if processes_in_replica(trainer.accelerator) > 1 or trainer.get_tp_size() > 1:
        raise ArgumentError(
            "a Trainer cannot read Feedline datasets under tensor, context or sequence "
            "parallelism; write the loop with feedline.huggingface.prepare"
        )


def _common_options(trainer: Any, batch_size: int) -> Options:
    args, accelerator = trainer.args, trainer.accelerator
    ranks = accelerator.num_processes
    if accelerator.split_batches and batch_size % ranks != 0:
        raise ArgumentError(f"split_batches cannot divide {batch_size} rows among {ranks} ranks")
    return {
        "batch_size": batch_size // ranks if accelerator.split_batches else batch_size,
        "seed": args.seed if args.data_seed is None else args.data_seed,
        "workers": args.dataloader_num_workers,
        "rank": accelerator.process_index,
        "world_size": ranks,
        "to": "torch",
    }


def _order_options(trainer: Any) -> Options:
    """transformers 4 has `group_by_length` where later releases have a strategy."""
    args = trainer.args
    older = "group_by_length" if getattr(args, "group_by_length", False) else "random"
    strategy = getattr(args, "train_sampling_strategy", older)
    options = {"shuffle": strategy != "sequential", "drop_last": args.dataloader_drop_last}
    if strategy in ("group_by_length", "batch_rebalance"):
        options["bucket_by"] = getattr(
            trainer.processing_class, "model_input_names", ["input_ids"]
        )[0]
    return options


def _pad_if_short(options: Options, rows: int) -> Options:
    """Turns padding on if smaller last batches could not give every rank a row."""
    ranks = options["world_size"]
    is_short = rows < ranks or (options["batch_size"] == 1 and rows % ranks != 0)
    if is_short and not options["drop_last"]:
        return options | {"batch_size": 1, "pad_last": True}
    return options


def _warn_of_repeats(loader: Loader) -> None:
    """A rank without a row in the last step still takes that step, with a row of padding."""
    rows, ranks = len(loader.dataset), loader.world_size
    last_rows = rows % (ranks * loader.batch_size)
    if 0 < last_rows < ranks:
        warnings.warn(
            f"the last step of each epoch has rows for {last_rows} of the {ranks} ranks, so the "
            "other ranks train on a repeated row; to leave that step out, set "
            "dataloader_drop_last=True, and not pad_last",
            FeedlineWarning,
            stacklevel=2,
        )


def _model_arguments(trainer: Any) -> list[str]:
    """Subclasses, such as TRL's, override the private method to name the columns they need."""
    versions.internal("transformers", PURPOSE, trainer, "_set_signature_columns_if_needed")()
    return list(versions.internal("transformers", PURPOSE, trainer, "_signature_columns"))


def _used_columns(trainer: Any, dataset: Dataset) -> list[str]:
    if not trainer.args.remove_unused_columns:
        return list(dataset.schema)
    arguments = _model_arguments(trainer)
    used = [name for name in dataset.schema if name in arguments]
    if not used:
        raise ColumnError(
            f"the model takes none of the columns {list(dataset.schema)}; rename them to its "
            f"arguments, which are {arguments}, or set remove_unused_columns=False"
        )
    return used


def _is_numeric(dataset: Dataset, column: str) -> bool:
    return dataset.schema[column].dtype not in ("text", "bytes")


def _check_tokenised(trainer: Any, dataset: Dataset) -> None:
    """Refuses text if the model takes tokens, and would get nothing but labels."""
    arguments = _model_arguments(trainer)
    texts = [name for name, field in dataset.schema.items() if field.dtype == "text"]
    has_inputs = any(
        name in arguments or not trainer.args.remove_unused_columns
        for name in dataset.schema
        if _is_numeric(dataset, name) and name not in _inputs.LABEL_NAMES
    )
    if texts and "input_ids" in arguments and not has_inputs:
        raise ColumnError(
            f"the model takes tokens in a column input_ids, and the dataset has only "
            f"{list(dataset.schema)}; tokenise the text first, as in dataset.map_batches(lambda "
            f'batch: {{"input_ids": tokenizer(batch["{texts[0]}"])["input_ids"]}}, '
            'uneven=["input_ids"]), or rename the column that has the tokens'
        )


def _check_decoded(dataset: Dataset) -> None:
    if "pixel_values" in dataset.schema and not _is_numeric(dataset, "pixel_values"):
        raise ColumnError(
            "the model takes pixels, but the images have not been decoded; give the dataset a "
            'transform, such as dataset.transform("image", feedline.Resize((224, 224)), '
            "feedline.Normalize(feedline.IMAGENET_MEAN, feedline.IMAGENET_STD))"
        )


def _choose_columns(
    dataset: Dataset, used: list[str], options: Options, *, is_training: bool
) -> tuple[Dataset, _inputs.Columns]:
    """Leaves out the unused columns, so that they are never read."""
    named = {options.get("bucket_by"), *(options.get("collate") or ())}
    for_loader = [name for name in dataset.schema if name in named and name not in used]
    unwanted = for_loader if "valid" in used else [*for_loader, "valid"]
    # The rows of a jagged column cannot be picked by number.
    is_jagged = any(isinstance(each, Jagged) for each in (options.get("collate") or {}).values())
    # Training keeps a bad row's replacement, but padding must never count in a loss.
    drops_repeats = (options.get("pad_last") or not is_training) and not is_jagged
    columns = _inputs.Columns(unwanted, drops_repeats=drops_repeats)
    return dataset.select(*used, *for_loader), columns


def _name_pixels(trainer: Any, dataset: Dataset, options: Options) -> tuple[Dataset, Options]:
    """Feedline's sources call the column `image`, and transformers' models `pixel_values`."""
    arguments = _model_arguments(trainer)
    is_wanted = "pixel_values" in arguments and "image" not in arguments
    if not is_wanted or "image" not in dataset.schema or "pixel_values" in dataset.schema:
        return dataset, options
    names, options = {"image": "pixel_values"}, dict(options)
    if column := options.get("bucket_by"):
        options["bucket_by"] = names.get(column, column)
    if collate := options.get("collate"):
        options["collate"] = {names.get(column, column): collate[column] for column in collate}
    return dataset.rename(names), options


def _is_packed(dataset: Dataset) -> bool:
    return {"position_ids", "segment_ids"} <= dataset.schema.keys()


def _needs_rows(collator: Any, dataset: Dataset, options: Options) -> bool:
    """False for the collators that a Trainer chooses by itself, if the loader does their work."""
    if type(collator) is transformers.DataCollatorWithPadding:
        return not (_is_packed(dataset) or options.get("collate"))
    return collator not in (transformers.default_data_collator, flatten) and (
        collator != transformers.DefaultDataCollator()
    )


def _check_packs_collator(collator: Any) -> None:
    """Warns of transformers' collators, which treat a row as one document. A user's may not."""
    if type(collator).__module__.startswith("transformers."):
        warnings.warn(
            f"{type(collator).__name__} treats a packed row as one document, so the documents in "
            "a row may attend to each other; give the Trainer no data_collator",
            FeedlineWarning,
            stacklevel=2,
        )


def _open(trainer: Any, dataset: Dataset, options: Options) -> Loader:
    """Makes a loader whose batches are ready for the model, and so can be uploaded ahead."""
    device = trainer.accelerator.device
    uploads = device.type == "cuda" and trainer.args.dataloader_pin_memory
    return Loader(dataset, device=device if uploads else None, **options)


def _open_for_collator(
    trainer: Any, dataset: Dataset, options: Options, *, is_training: bool
) -> tuple[Loader, Callable[[Any], Any]]:
    """Without workers the collator runs in the trainer's thread, as it does in a DataLoader."""
    if _is_packed(dataset):
        _check_packs_collator(trainer.data_collator)
    if type(trainer.data_collator) is transformers.DataCollatorWithPadding:
        _check_tokenised(trainer, dataset)
    used = _used_columns(trainer, dataset)
    dataset, columns = _choose_columns(dataset, used, options, is_training=is_training)
    collate = _inputs.RowCollator(trainer.data_collator, columns)
    if options["workers"]:
        return _open(trainer, dataset, options | {"collate_fn": collate}), lambda inputs: inputs
    loader = Loader(dataset, **options)

    def finish(batch: Batch) -> Any:
        with _inputs.seeded_for_batch(loader):
            return collate(batch)

    return loader, finish


def _open_for_model(
    trainer: Any, dataset: Dataset, options: Options, *, is_training: bool
) -> tuple[Loader, Callable[[Any], Any]]:
    """Makes a loader whose columns are the model's arguments, with no collator in between."""
    # A model that has a cache does not keep a pack's documents apart.
    constants = {"use_cache": False} if _is_packed(dataset) else {}
    dataset, options = _name_pixels(trainer, dataset, options)
    _check_decoded(dataset)
    _check_tokenised(trainer, dataset)
    used = [name for name in _used_columns(trainer, dataset) if _is_numeric(dataset, name)]
    dataset, columns = _choose_columns(dataset, used, options, is_training=is_training)
    loader = _open(trainer, dataset, options)
    return loader, lambda batch: _inputs.as_inputs(columns(batch)) | constants


def _prepare(
    trainer: Any, dataset: Dataset, options: Options, batch_size: int, *, is_training: bool
) -> PreparedLoader:
    _check_trainer(trainer)
    options = _pad_if_short(options, len(dataset))
    needs_rows = _needs_rows(trainer.data_collator, dataset, options)
    if trainer.data_collator is flatten or (_is_packed(dataset) and not needs_rows):
        options = {"collate_fn": flatten} | options
    finish: Callable[[Any], Any]
    if options.get("collate_fn"):
        loader, finish = _open(trainer, dataset, options), _inputs.without_valid
    else:
        open_loader = _open_for_collator if needs_rows else _open_for_model
        loader, finish = open_loader(trainer, dataset, options, is_training=is_training)
    if is_training and options.get("pad_last") and options.get("collate_fn") is not flatten:
        _warn_of_repeats(loader)
    return PreparedLoader(trainer.accelerator, loader, finish, batch_size)


def for_training(trainer: Any, dataset: Dataset, given: Options) -> PreparedLoader:
    # Unlike the one in the arguments, this batch size follows auto_find_batch_size.
    batch_size = versions.internal("transformers", PURPOSE, trainer, "_train_batch_size")
    options = _common_options(trainer, batch_size) | _order_options(trainer) | given
    return _prepare(trainer, dataset, options, batch_size, is_training=True)


def for_evaluation(trainer: Any, dataset: Dataset, given: Options) -> PreparedLoader:
    batch_size = trainer.args.eval_batch_size
    options = _common_options(trainer, batch_size) | given | _FOR_EVALUATION
    # With max_size, rows that are batches by themselves may leave a rank without one.
    options["pad_last"] = options.get("max_size") is not None and options["world_size"] > 1
    # Choosing every row makes a row's id its number, even in a mix.
    rows = dataset.take(np.arange(len(dataset)))
    prepared = _prepare(trainer, rows, options, batch_size, is_training=False)
    # The Trainer holds accelerate's own method, which PreparedLoader has just replaced.
    trainer.gather_function = functools.partial(
        trainer.accelerator.gather_for_metrics,
        use_gather_object=trainer.args.eval_use_gather_object,
    )
    return prepared
