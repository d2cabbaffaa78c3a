"""Runs every scenario on two ranks. Each rank saves what it saw, for test_two_ranks.py to judge."""

import gc
import os
import pickle
import sys
import warnings
from pathlib import Path

import accelerate
import numpy as np
import pyarrow as pa
import torch
import transformers

import feedline as fl
import feedline.torch
from feedline.huggingface import Trainer, TrainerMixin, prepare
from support.launching import free_port
from trainer.tasks import Images, Recorder, Text, arguments, trained

images, text, root = Images(sys.argv[1]), Text(), Path(sys.argv[2])
SAVING = {"gradient_accumulation_steps": 2, "save_strategy": "steps", "save_steps": 1}


def interrupt(task, name, steps, **changes):
    """Trains, and then resumes after each of these numbers of steps."""
    whole = trained(task, root / name, **SAVING, **changes)
    runs = {0: whole}
    for step in steps:
        checkpoint = root / name / f"checkpoint-{step}"
        runs[step] = trained(
            task, root / "scrap", checkpoint, gradient_accumulation_steps=2, **changes
        )
    return {step: (run.steps, run.weights()) for step, run in runs.items()}


def train_images():
    return interrupt(images, "images", [1, 3, 5])


def train_text():
    return interrupt(text, "text", [2, 6], per_device_train_batch_size=1)


def train_without_a_row():
    def run(keywords, **changes):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", fl.FeedlineWarning)
            steps = trained(images, root, None, keywords, num_train_epochs=1, **changes).steps
        return steps, [str(each.message) for each in caught if each.category is fl.FeedlineWarning]

    five, single = {"train_dataset": images.test(5)}, {"per_device_train_batch_size": 1}
    return {
        "batches of one": run(five, **single),
        "pad_last": run(five | {"loader_options": {"pad_last": True}}),
        "drop_last": run(five, dataloader_drop_last=True, **single),
    }


def resume_from_one_rank():
    if not hasattr(transformers.Trainer, "_init_training_state"):
        return None
    run = trained(
        images, root / "scrap", root / "alone/checkpoint-3", gradient_accumulation_steps=2
    )
    return run.steps, run.state.global_step, run.state.max_steps


def evaluate_images():
    def count(given):
        return {"rows": given.label_ids.tolist(), "losses": len(given.losses)}

    sets = {"all": images.test(), "five": images.test(5), "one": images.test(1)}
    args = arguments(root, include_for_metrics=["loss"])
    trainer = Trainer(images.model(), args, eval_dataset=sets, compute_metrics=count)
    return trainer.evaluate(), {name: trainer.predict(rows) for name, rows in sets.items()}


def predict_out_of_order():
    rows, results = images.test(), {}
    buckets = {"bucket_by": "third"}
    sources = {
        "lanes": (fl.read_parquet(root / "rows.parquet"), {}),
        "buckets": (rows.with_column("third", np.arange(21) % 3), buckets),
        "mix": (fl.mix([rows.limit(8), rows.take(np.arange(8, 21))], [1, 1], stop="repeat"), {}),
    }
    for name, (dataset, options) in sources.items():
        trainer = Trainer(images.model(), arguments(root), loader_options=options)
        trainer.compute_metrics = lambda given: {"rows": given.label_ids.tolist()}
        results[name] = dataset.column("label").tolist(), trainer.predict(dataset)
    return results


def evaluate_text():
    def loss(dataset, batch_size, **keywords):
        args = arguments(root, per_device_eval_batch_size=batch_size)
        return Recorder(text, args, **keywords).evaluate(dataset)["eval_loss"]

    collate = {"input_ids": fl.Padded(mask="attention_mask"), "labels": fl.Padded(-100)}
    buckets = {"collate": collate, "bucket_by": "input_ids", "max_size": 14}
    return {
        "packs of 1": loss(text.train(), 1),
        "packs of 4": loss(text.train(), 4),
        "unjoined": loss(text.train(), 4, loader_options={"collate_fn": None}),
        "buckets": loss(text.unpacked(), 8, loader_options=buckets),
    }


def generate():
    class Generator(TrainerMixin, transformers.Seq2SeqTrainer):
        pass

    torch.manual_seed(0)
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=96, decoder_start_token_id=0, **sizes)
    model = transformers.T5ForConditionalGeneration(config)
    kind = transformers.Seq2SeqTrainingArguments
    args = arguments(root, kind, predict_with_generate=True, max_steps=1)
    collate = {"input_ids": fl.Padded(mask="attention_mask"), "labels": fl.Padded(-100)}
    rows = text.unpacked().limit(11)
    trainer = Generator(model, args, train_dataset=rows, loader_options={"collate": collate})
    trainer.train()
    return trainer.predict(rows)


def gather_for_metrics():
    accelerator, results = accelerate.Accelerator(cpu=True), {}
    rows = fl.from_arrow(pa.table({"row": range(21), "name": list(map(str, range(21)))}))
    options = {
        "uneven": (rows, {}),
        "padded": (rows, {"pad_last": True, "collate_fn": dict}),
        "one row": (rows.limit(1), {"pad_last": True}),
        "unsharded": (rows, {"shard": False}),
        "split by hand": (rows.take(np.arange(accelerator.process_index, 20, 2)), {"shard": False}),
    }
    for name, (dataset, chosen) in options.items():
        numbers, names, losses = [], [], 0
        for batch in prepare(accelerator, fl.Loader(dataset, 4, **chosen)):
            numbers += accelerator.gather_for_metrics({"row": batch["row"]})["row"].tolist()
            names += accelerator.gather_for_metrics(batch["name"])
            losses += len(accelerator.gather_for_metrics(torch.tensor(1.0).repeat(4)))
        results[name] = numbers, names, losses
    plain = accelerator.prepare(torch.utils.data.DataLoader(range(21), 4))
    drop_in = prepare(accelerator, feedline.torch.DataLoader(range(21), 4))
    for name, loader in {"torch": plain, "drop-in": drop_in}.items():
        results[name] = torch.cat(list(map(accelerator.gather_for_metrics, loader))).tolist()
    return results


def accumulate():
    def run(load=None):
        accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=4)
        model = images.model()
        model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), 0.01))
        loader = prepare(accelerator, fl.Loader(images.train(), 2, shuffle=True, to="torch"))
        if load:
            accelerator.load_state(load)
        syncs = []
        for epoch in range(2):
            for batch in loader:
                with accelerator.accumulate(model):
                    accelerator.backward(model(batch["image"], labels=batch["label"].long()).loss)
                    optimizer.step()
                    optimizer.zero_grad()
                syncs.append(accelerator.sync_gradients)
                if not load and (epoch, len(syncs)) == (0, 4):
                    accelerator.save_state(root / "state")
                    accelerator.wait_for_everyone()
        return syncs, torch.cat([each.detach().flatten() for each in model.parameters()])

    return run(), run(root / "state")


SCENARIOS = (
    *(train_images, train_text, train_without_a_row, resume_from_one_rank),
    *(evaluate_images, predict_out_of_order, evaluate_text, generate),
    *(gather_for_metrics, accumulate),
)


def run_rank(rank, port):
    ranks = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
    settings = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "OMP_NUM_THREADS": 1}
    os.environ.update({name: str(value) for name, value in (ranks | settings).items()})
    torch.set_num_threads(1)
    seen = {scenario.__name__: scenario() for scenario in SCENARIOS}
    (root / f"{rank}.pickle").write_bytes(pickle.dumps(seen))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


# On several CPU ranks, older Trainers load the optimizer to "cpu:0", which torch does not know.
torch.serialization.register_package(
    0, lambda storage: None, lambda storage, place: storage if place == "cpu:0" else None
)
gc.freeze()  # Each training run collects garbage, which is slow beside the frameworks' objects.
# The ranks are forked, because importing the frameworks takes longer than the scenarios do.
torch.multiprocessing.start_processes(run_rank, [free_port()], nprocs=2, start_method="fork")
