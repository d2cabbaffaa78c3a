"""Judges what job.py saw on two ranks. They are launched once, for all of these tests."""

import os
import pickle
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from support import launching
from trainer.tasks import Images, Text, follows_new_sizes, joined, trained

ROWS = list(range(21))


def write_parquet(path, dataset):
    pixels = pa.FixedShapeTensorArray.from_numpy_ndarray(dataset.column("image"))
    table = pa.table({"pixel_values": pixels, "label": dataset.column("label")})
    pq.write_table(table, path, row_group_size=3)


@pytest.fixture(scope="module")
def job(folder, tmp_path_factory):
    root, images = tmp_path_factory.mktemp("job"), Images(folder)
    tests = Path(__file__).parent
    paths = os.pathsep.join([str(tests.parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    with mock.patch.dict(os.environ, FEEDLINE_CACHE_DIR=str(root / "cache"), PYTHONPATH=paths):
        write_parquet(root / "rows.parquet", images.test())
        with mock.patch.dict(os.environ):
            alone = trained(
                images, root / "alone", save_strategy="steps", save_steps=3, max_steps=3
            )
        launching.run(tests / "job.py", folder, root)
    ranks = [pickle.loads((root / f"{rank}.pickle").read_bytes()) for rank in range(2)]
    seen = {name: [rank[name] for rank in ranks] for name in ranks[0]}
    return SimpleNamespace(root=root, images=images, alone=alone.steps, **seen)


@pytest.mark.parametrize(("name", "rows", "steps"), [("images", 21, 3), ("text", 37, 6)])
def test_each_epoch_has_every_row_once_in_a_new_order(job, name, rows, steps):
    first, second = (runs[0][0] for runs in getattr(job, f"train_{name}"))
    assert len(first) == len(second) == 2 * steps
    epochs = joined(first[:steps], second[:steps]), joined(first[steps:], second[steps:])
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(rows))
    assert epochs[0] != epochs[1]


@pytest.mark.parametrize("name", ["images", "text"])
def test_a_resumed_run_reaches_the_same_weights(job, name):
    for runs in getattr(job, f"train_{name}"):
        whole_steps, whole_weights = runs[0]
        for step, (steps, weights) in runs.items():
            assert steps == whole_steps[step:]
            assert torch.equal(weights, whole_weights)


@pytest.mark.parametrize("name", ["batches of one", "pad_last"])
def test_a_rank_without_a_row_repeats_one_and_says_so(job, name):
    (first, (message,)), (second, _) = (runs[name] for runs in job.train_without_a_row)
    rows = joined(first, second)
    assert (len(rows), set(rows)) == (6, set(range(5)))
    assert "rows for 1 of the 2 ranks" in message
    assert "set dataloader_drop_last=True" in message
    (first, messages), (second, _) = (runs["drop_last"] for runs in job.train_without_a_row)
    assert len(joined(first, second)) == len(set(joined(first, second))) == 4
    assert not messages


@follows_new_sizes
def test_two_ranks_go_on_from_one(job):
    (first, step, last_step), (second, *_) = job.resume_from_one_rank
    # 15 rows are left, which is four batches of the six in an epoch.
    assert sorted(joined(job.alone, first[:2], second[:2])) == ROWS
    assert sorted(joined(first[2:], second[2:])) == ROWS
    assert step == last_step == 3 + 2 + 3


@follows_new_sizes
@pytest.mark.parametrize("step", [1, 3])
def test_one_rank_goes_on_from_two(job, step, tmp_path):
    before = joined(*(runs[0][0][:step] for runs in job.train_images))
    checkpoint = job.root / f"images/checkpoint-{step}"
    rows = before + joined(trained(job.images, tmp_path, checkpoint).steps)
    assert sorted(rows[:21]) == sorted(rows[21:]) == ROWS


@pytest.mark.parametrize(("name", "rows"), [("all", 21), ("five", 5), ("one", 1)])
def test_evaluation_counts_each_row_once(job, name, rows):
    logits, loss = job.images.reference(job.images.test(rows))
    for metrics, predicted in job.evaluate_images:
        assert metrics[f"eval_{name}_rows"] == list(range(rows))
        assert metrics[f"eval_{name}_losses"] == rows
        assert metrics[f"eval_{name}_loss"] == pytest.approx(loss, 1e-5)
        np.testing.assert_allclose(predicted[name].predictions, logits, atol=1e-4)


@pytest.mark.parametrize("name", ["lanes", "buckets", "mix"])
def test_predictions_are_in_the_datasets_order(job, name):
    logits, _ = job.images.reference(job.images.test())
    for results in job.predict_out_of_order:
        rows, predicted = results[name]
        assert predicted.label_ids.tolist() == predicted.metrics["test_rows"] == rows
        np.testing.assert_allclose(predicted.predictions, logits[rows], atol=1e-4)


@pytest.mark.parametrize("name", ["packs of 1", "packs of 4", "unjoined", "buckets"])
def test_the_loss_of_text_is_the_mean_over_its_tokens(job, name):
    text = Text()
    expected = text.reference_loss()
    if name == "buckets" and not text.trainer_shifts_labels():
        expected *= 1 - len(text.documents) / sum(map(len, text.documents))
    assert [losses[name] for losses in job.evaluate_text] == pytest.approx([expected] * 2, 1e-5)


def test_the_mixin_works_on_seq2seq_trainer(job):
    for predicted in job.generate:
        assert len(predicted.predictions) == 11
        for labels, document in zip(predicted.label_ids, Text().documents[:11], strict=True):
            assert labels[: len(document)].tolist() == document


def test_gather_for_metrics_counts_each_row_once(job):
    for results in job.gather_for_metrics:
        for name, rows in {"uneven": 21, "padded": 21, "one row": 1, "unsharded": 21}.items():
            assert results[name] == (ROWS[:rows], list(map(str, ROWS[:rows])), rows)
        numbers, names, losses = results["split by hand"]
        assert sorted(numbers) == sorted(map(int, names)) == ROWS[:20]
        assert losses == 20
        assert results["torch"] == results["drop-in"] == ROWS


def test_accumulation_steps_at_each_epochs_end_and_resumes(job):
    for (syncs, weights), (resumed_syncs, resumed_weights) in job.accumulate:
        assert syncs == [False, False, False, True, False, True] * 2
        assert resumed_syncs == syncs[4:]
        assert torch.equal(resumed_weights, weights)
