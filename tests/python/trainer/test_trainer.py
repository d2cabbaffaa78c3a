"""The Trainer in one process, on a GPU if there is one."""

import json
import os

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models

import feedline as fl
from feedline.huggingface import Trainer, TrainerMixin, flatten
from trainer.tasks import Images, Recorder, Text, arguments, follows_new_sizes, joined, trained

ROWS = list(range(21))
SAVING = {"save_strategy": "steps", "save_steps": 2, "per_device_train_batch_size": 4}
# A GPU's convolutions may round to 10 bits, and add in any order.
TOLERANCE = 2e-2 if torch.cuda.is_available() else 1e-4


@pytest.fixture
def images(folder):
    return Images(folder)


@pytest.fixture
def tokenizer():
    words = ["[PAD]", "[MASK]", *map(str, range(2, 96))]
    model = models.WordLevel({word: number for number, word in enumerate(words)}, "[PAD]")
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(model), pad_token="[PAD]", mask_token="[MASK]"
    )


def assert_same_weights(first, second):
    tolerance = 1e-3 if torch.cuda.is_available() else 0
    torch.testing.assert_close(first.weights(), second.weights(), atol=tolerance, rtol=0)


def first_batch(task, folder, keywords=(), **changes):
    trainer = Recorder(task, arguments(folder, **changes), **dict(keywords))
    return next(iter(trainer.get_train_dataloader()))


# ---- Training and resuming


def test_training_matches_the_base_class_on_the_same_rows(images, tmp_path):
    rows, settings = images.test(), {"gradient_accumulation_steps": 3, "optim": "sgd"}
    model, plain = images.model(0.0), images.model(0.0)  # A DataLoader would change the dropout.
    keywords = {"model": model, "train_dataset": rows, "loader_options": {"shuffle": False}}
    ours = trained(images, tmp_path, keywords=keywords, **settings)

    class InOrder(transformers.Trainer):
        def _get_train_sampler(self, *others):
            return range(21)

    features = [{"pixel_values": rows[row]["image"], "label": row} for row in ROWS]
    InOrder(plain, arguments(tmp_path, **settings), train_dataset=features).train()
    torch.testing.assert_close(ours.model.state_dict(), plain.state_dict(), atol=1e-4, rtol=0)


def test_resuming_loads_no_earlier_row(images, tmp_path):
    forbidden = set()

    def check(row):
        assert row["label"] not in forbidden
        return {"label": row["label"]}

    keywords = {"train_dataset": images.train().map(check, columns=["label"])}
    keywords["eval_dataset"] = images.test(5)
    settings = SAVING | {"eval_strategy": "steps", "eval_steps": 3, "optim": "sgd"}
    whole = trained(images, tmp_path, None, keywords, **settings)
    forbidden.update(joined(whole.steps[6:10]))
    settings |= {"restore_callback_states_from_checkpoint": True, "eval_on_start": True}
    resumed = trained(images, tmp_path, tmp_path / "checkpoint-10", keywords, **settings)
    assert resumed.steps == whole.steps[10:]
    assert_same_weights(resumed, whole)


def test_a_checkpoint_from_an_epochs_end_begins_the_next(images, tmp_path):
    settings = {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 2}
    whole = trained(images, tmp_path / "whole", **settings)
    trained(images, tmp_path, num_train_epochs=1, save_strategy="epoch", **settings)
    resumed = Recorder(images, arguments(tmp_path, **settings))
    resumed.train(resume_from_checkpoint=True)
    assert resumed.steps == whole.steps[2:]


@follows_new_sizes
@pytest.mark.parametrize(("batch_size", "accumulation"), [(1, 3), (3, 2), (3, 3), (16, 1)])
def test_resuming_with_other_sizes_keeps_each_row_once(images, tmp_path, batch_size, accumulation):
    first = trained(images, tmp_path, max_steps=2, **SAVING)
    settings = SAVING | {"per_device_train_batch_size": batch_size, "eval_on_start": True}
    settings |= {"gradient_accumulation_steps": accumulation}
    keywords = {"eval_dataset": images.test(2)}
    resumed = trained(images, tmp_path, tmp_path / "checkpoint-2", keywords, **settings)
    rows = joined(first.steps, resumed.steps)
    assert sorted(rows[:21]) == sorted(rows[21:]) == ROWS
    assert 21 in np.cumsum([len(step) for step in first.steps + resumed.steps])
    assert resumed.state.global_step == resumed.state.max_steps == 2 + len(resumed.steps)
    again = trained(images, tmp_path, tmp_path / "checkpoint-4", keywords, **settings)
    assert again.steps == resumed.steps[2:]


@follows_new_sizes
def test_max_steps_holds_when_an_epoch_has_come_to_take_more_steps(images, tmp_path):
    trained(images, tmp_path, max_steps=6, **SAVING)
    changes = {"max_steps": 9, "per_device_train_batch_size": 2}
    resumed = trained(images, tmp_path, tmp_path / "checkpoint-6", **changes)
    assert (resumed.state.global_step, len(resumed.steps)) == (9, 3)
    assert resumed.state.epoch == pytest.approx(1 + 3 / 11)


def test_an_older_trainer_refuses_other_sizes(images, tmp_path, monkeypatch):
    trained(images, tmp_path, max_steps=2, **SAVING)
    resume = images, tmp_path, tmp_path / "checkpoint-2"
    settings = SAVING | {"gradient_accumulation_steps": 2, "max_steps": 3}
    with monkeypatch.context() as patch:
        patch.delattr(transformers.Trainer, "_init_training_state", raising=False)
        with pytest.raises(ImportError, match=r"transformers>=5\.3.*ignore_data_skip=True"):
            trained(*resume, **settings)
    assert len(trained(*resume, ignore_data_skip=True, **settings).steps) == 1


def test_a_checkpoint_of_other_data_is_refused(images, tmp_path):
    trained(images, tmp_path, max_steps=2, **SAVING)
    resume = images, tmp_path, tmp_path / "checkpoint-2", {"train_dataset": images.test(9)}
    with pytest.raises(ValueError, match=r"checkpoint-2: .*set ignore_data_skip=True"):
        trained(*resume, max_steps=5, **SAVING)
    resumed = trained(*resume, max_steps=5, ignore_data_skip=True, **SAVING)
    assert sorted(joined(resumed.steps)) == ROWS[:9]


def test_a_checkpoint_without_a_position_goes_by_its_steps(images, tmp_path):
    whole = trained(images, tmp_path, **SAVING)
    path = tmp_path / "checkpoint-8/trainer_state.json"
    state = json.loads(path.read_text())
    del state["stateful_callbacks"]["FeedlinePosition"]
    path.write_text(json.dumps(state))
    with pytest.warns(fl.FeedlineWarning, match="saved without Feedline"):
        assert trained(images, tmp_path, path.parent, **SAVING).steps == whole.steps[8:]


def test_a_finished_long_run_can_be_lengthened(images, tmp_path):
    def run(rows, resume=None):
        mix = fl.mix([images.train()], [1], rows=rows)
        return trained(
            images, tmp_path, resume, {"train_dataset": mix}, num_train_epochs=1, **SAVING
        )

    steps = run(8).steps + run(21, tmp_path / "checkpoint-2").steps
    assert sorted(joined(steps)) == ROWS


# ---- Arguments and collators


def test_the_arguments_reach_the_loader(images, tmp_path):
    def epoch(**changes):
        trainer = Recorder(images, arguments(tmp_path, **changes))
        return [images.rows_in(inputs) for inputs in trainer.get_train_dataloader()]

    def expected(**options):
        loader = fl.Loader(images.train(), **{"batch_size": 2, "shuffle": True} | options)
        return [batch["label"].tolist() for batch in loader]

    assert epoch(seed=3) == expected(seed=3)
    assert epoch(seed=3, data_seed=0, dataloader_drop_last=True) == expected(drop_last=True)
    assert epoch(seed=0, per_device_train_batch_size=5) == expected(batch_size=5)


def test_the_model_gets_only_its_arguments(images, tmp_path):
    def fail(row):
        assert not is_loading
        return {"unused": 1}

    is_loading = False
    keywords = {"train_dataset": images.train().map(fail)}
    inputs = first_batch(images, tmp_path, keywords, remove_unused_columns=False)
    assert inputs.keys() == {"pixel_values", "labels", "unused"}
    is_loading = True
    inputs = first_batch(images, tmp_path, keywords)
    assert {name: values.dtype for name, values in inputs.items()} == {
        "pixel_values": torch.float32,
        "labels": torch.int64,
    }
    assert inputs["labels"].is_cuda == torch.cuda.is_available()


def test_padding_is_not_trained_on(images, tmp_path):
    keywords = {"loader_options": {"pad_last": True}}
    run = trained(images, tmp_path, None, keywords, max_steps=3, per_device_train_batch_size=8)
    assert sorted(joined(run.steps)) == ROWS


def test_true_and_false_labels_become_classes(images, tmp_path):
    rows = images.test(2).with_column("label", np.array([True, False]))
    inputs = first_batch(images, tmp_path, {"train_dataset": rows})
    assert (
        inputs["labels"].dtype
        == transformers.default_data_collator([{"label": True}])["labels"].dtype
    )


def test_grouping_by_length_makes_buckets(tmp_path, tokenizer):
    text = Text(60)
    is_new = hasattr(transformers.TrainingArguments, "train_sampling_strategy")
    setting = (
        {"train_sampling_strategy": "group_by_length"} if is_new else {"group_by_length": True}
    )
    rows = text.unpacked().drop("labels")
    trainer = Recorder(
        text, arguments(tmp_path, **setting), train_dataset=rows, processing_class=tokenizer
    )
    masks = torch.cat(
        [batch["attention_mask"].flatten() for batch in trainer.get_train_dataloader()]
    )
    assert masks.sum() == sum(map(len, text.documents))
    assert masks.float().mean() > 0.97


@pytest.mark.parametrize(
    "collator",
    [flatten, transformers.default_data_collator, transformers.DefaultDataCollator(), None],
)
def test_packed_rows_get_no_attention_mask(tmp_path, tokenizer, collator):
    keywords = {"data_collator": collator} if collator else {"processing_class": tokenizer}
    inputs = first_batch(Text(), tmp_path, keywords)
    assert inputs.keys() == flatten(next(iter(fl.Loader(Text().train(), 1)))).keys()


def test_a_collator_that_would_mix_packed_documents_gets_a_warning(tmp_path, tokenizer):
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    with pytest.warns(fl.FeedlineWarning, match="give the Trainer no data_collator"):
        assert first_batch(Text(), tmp_path, {"data_collator": collator})["attention_mask"].all()
    assert "attention_mask" not in first_batch(Text(), tmp_path)


def test_a_data_collator_gets_the_rows_that_datasets_would_give(tmp_path):
    text, collator = Text(), transformers.DataCollatorWithFlattening()
    rows = text.unpacked().with_column("unused", np.arange(37))
    keywords = {"train_dataset": rows, "data_collator": collator}
    inputs = first_batch(text, tmp_path, keywords | {"loader_options": {"shuffle": False}})
    expected = collator([{"input_ids": row, "labels": row} for row in text.documents[:2]])
    torch.testing.assert_close(inputs, expected, check_device=False)


def test_a_random_collator_masks_the_same_tokens_after_resuming(tmp_path, tokenizer):
    text = Text(12)
    masking = transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.5)
    keywords = {"train_dataset": text.unpacked().drop("labels"), "data_collator": masking}
    text.rows_in = lambda inputs: inputs["labels"].tolist()
    whole = trained(text, tmp_path, None, keywords, **SAVING)
    assert (
        trained(text, tmp_path, tmp_path / "checkpoint-2", keywords, **SAVING).steps
        == whole.steps[2:]
    )
    assert len({tuple(np.less(step[0][:3], 0)) for step in whole.steps}) > 1


def test_a_data_collator_runs_on_the_workers(images, tmp_path):
    def collate(rows):
        return {"pixels": torch.stack([row["image"] for row in rows]), "process": os.getpid()}

    keywords = {"data_collator": collate}
    settings = {"dataloader_num_workers": 1, "remove_unused_columns": False}
    inputs = first_batch(images, tmp_path, keywords, **settings)
    assert inputs["pixels"].shape == (2, 3, 8, 8)
    assert inputs["process"] != os.getpid()


def test_other_datasets_go_to_the_base_class(images, tmp_path):
    features = [{"pixel_values": images.test()[row]["image"], "label": row} for row in range(5)]
    datasets = {"train_dataset": features, "eval_dataset": {"list": features}}
    results = []
    for kind in Trainer, transformers.Trainer:
        trainer = kind(images.model(), arguments(tmp_path, optim="sgd"), **datasets)
        results.append([trainer.train().training_loss, trainer.evaluate()["eval_list_loss"]])
        results[-1].append(list(trainer.state.stateful_callbacks))
    assert results[0][:2] == pytest.approx(results[1][:2], 1e-4)
    assert results[0][2] == results[1][2]


# ---- Evaluation


def test_evaluation_drops_no_row_and_leaves_the_trainer_as_it_was(images, tmp_path):
    args = arguments(
        tmp_path,
        dataloader_drop_last=True,
        dataloader_persistent_workers=True,
        dataloader_num_workers=1,
    )
    trainer = Trainer(images.model(), args, eval_dataset=images.train())
    trainer.compute_metrics = measure = lambda given: {"rows": given.label_ids.tolist()}
    before = args.average_tokens_across_devices
    first, loader = trainer.evaluate(), trainer.get_eval_dataloader()
    assert first["eval_rows"] == ROWS
    assert trainer.evaluate()["eval_loss"] == pytest.approx(first["eval_loss"], 1e-5)
    assert trainer.get_eval_dataloader() is loader
    assert trainer.evaluate(images.test(3))["eval_rows"] == ROWS[:3]
    assert trainer.compute_metrics is measure
    assert "prediction_step" not in vars(trainer)
    assert args.average_tokens_across_devices == before


def test_metrics_by_batch_see_the_last_batch(images, tmp_path):
    calls = []

    def measure(given, compute_result):
        calls.append((len(given.label_ids), compute_result))
        return {}

    args = arguments(tmp_path, batch_eval_metrics=True)
    Trainer(images.model(), args, compute_metrics=measure).evaluate(images.test(9))
    assert calls == [(4, False), (4, False), (1, True)]


def test_unjoined_predictions_are_in_order_too(images, tmp_path):
    rows = images.test().with_column("third", np.arange(21) % 3)
    args = arguments(tmp_path, eval_do_concat_batches=False)
    predicted = Trainer(images.model(), args, eval_loader_options={"bucket_by": "third"}).predict(
        rows
    )
    assert np.concatenate(predicted.label_ids).tolist() == ROWS
    logits = np.concatenate(predicted.predictions)
    np.testing.assert_allclose(logits, images.reference(rows)[0], atol=TOLERANCE)


def test_a_bad_row_is_left_out_of_evaluation_and_stops_predict(images, tmp_path):
    def check(row):
        if row["label"] == bad:
            raise ValueError("a bad row")
        return {"label": row["label"]}

    bad = None
    rows, bad = images.test().map(check, columns=["label"]), 6
    options = {"on_error": "replace", "max_errors": 1}
    trainer = Trainer(images.model(), arguments(tmp_path), loader_options=options)
    trainer.compute_metrics = lambda given: {"rows": given.label_ids.tolist()}
    with pytest.warns(fl.FeedlineWarning, match="another row took its place"):
        metrics = trainer.evaluate(rows)
    assert metrics["eval_rows"] == [row for row in ROWS if row != bad]
    _, loss = images.reference(images.test().take(metrics["eval_rows"]))
    assert metrics["eval_loss"] == pytest.approx(loss, TOLERANCE)
    with pytest.raises(ValueError, match="a bad row"):
        trainer.predict(rows)


# ---- Mistakes


def follow(error, start, end=None, **names):
    """Evaluates the code in an error's advice, which runs from `start` up to `end`."""
    code = str(error.value)[str(error.value).index(start) :]
    return eval(code.partition(end)[0] if end else code, {"feedline": fl, **names})


@pytest.mark.parametrize("collate", [{}, {"input_ids": fl.Padded()}])
def test_the_advised_padding_gives_the_right_loss(collate, tmp_path):
    text = Text(8)
    keywords = {"train_dataset": text.unpacked(), "loader_options": {"collate": collate}}
    with pytest.raises(ValueError, match="differ in shape") as error:
        first_batch(text, tmp_path, keywords, per_device_train_batch_size=8)
    keywords["loader_options"] = follow(error, '{"collate"', pad_token_id=0)
    inputs = first_batch(text, tmp_path, keywords, per_device_train_batch_size=8)
    assert inputs["attention_mask"].sum() == sum(map(len, text.documents))
    loss = text.model().eval()(**{name: values.cpu() for name, values in inputs.items()}).loss
    assert loss.item() == pytest.approx(text.reference_loss(), 1e-4)
    assert len(trained(text, tmp_path, None, keywords, max_steps=1).steps) == 1


@pytest.mark.parametrize("removes", [True, False])
def test_text_must_be_tokenised(removes, tmp_path, tokenizer):
    def load(rows, **keywords):
        keywords |= {"train_dataset": rows, "loader_options": {"shuffle": False}}
        return first_batch(Text(), tmp_path, keywords, remove_unused_columns=removes)

    rows = fl.from_sequence([{"text": "5", "label": 0}, {"text": "7", "label": 1}])
    for keywords in {}, {"processing_class": tokenizer}:
        with pytest.raises(ValueError, match="tokenise the text first") as error:
            load(rows, **keywords)
    rows = follow(error, "dataset.map_batches", ", or rename", dataset=rows, tokenizer=tokenizer)
    inputs = load(rows.drop("text"), processing_class=tokenizer)
    assert inputs["input_ids"].tolist() == [[5], [7]]


def test_images_must_be_decoded(images, folder, tmp_path):
    rows = fl.read_images(folder)
    with pytest.raises(ValueError, match="have not been decoded") as error:
        first_batch(images, tmp_path, {"train_dataset": rows})
    keywords = {"train_dataset": follow(error, "dataset.transform", dataset=rows)}
    assert len(trained(images, tmp_path, None, keywords, max_steps=1).steps) == 1


def test_columns_must_have_the_models_names(tmp_path):
    text = Text()
    rows = fl.from_arrays({"tokens": np.ones((4, 3), np.uint16)})
    with pytest.raises(ValueError, match=r"none of the columns \['tokens'\]; rename them"):
        first_batch(text, tmp_path, {"train_dataset": rows})
    inputs = first_batch(text, tmp_path, {"train_dataset": rows.rename({"tokens": "input_ids"})})
    assert inputs["input_ids"].dtype == torch.int64
    assert "tokens" in first_batch(
        text, tmp_path, {"train_dataset": rows}, remove_unused_columns=False
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"loader_options": {"batch_size": 4}}, "set per_device_train_batch_size"),
        ({"eval_loader_options": {"bucket": "x"}}, "cannot have 'bucket'; the options are shuffle"),
        ({"train_dataset": fl.Loader(Text().unpacked(), 2)}, "give it the dataset"),
    ],
)
def test_mistaken_arguments_are_named(keywords, message, tmp_path):
    with pytest.raises(fl.FeedlineError, match=message):
        first_batch(Text(), tmp_path, keywords)


def test_model_parallelism_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.Trainer, "get_tp_size", lambda trainer: 2)
    with pytest.raises(ValueError, match=r"write the loop with feedline\.huggingface\.prepare"):
        first_batch(Text(), tmp_path)


def test_a_transformers_that_would_not_resume_the_loader_is_refused(tmp_path, monkeypatch):
    monkeypatch.delattr(transformers.Trainer, "set_initial_training_values")
    with pytest.raises(ImportError, match=r"set_initial_training_values.*tested with transformers"):
        first_batch(Text(), tmp_path)


def test_the_mixin_must_come_first():
    with pytest.raises(TypeError, match="put TrainerMixin first among the bases of Mine"):
        type("Mine", (transformers.Seq2SeqTrainer, TrainerMixin), {})
