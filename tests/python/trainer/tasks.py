"""Tiny models and datasets, in which every row can be recognised."""

import inspect

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers

import feedline as fl
from feedline._frameworks import versions
from feedline.huggingface import Trainer

SPREAD = 0.5  # With initial weights as large as this, the rows' losses differ widely.
FIRST_WORD = 64  # Each document begins with its number, and no other token is below this.

follows_new_sizes = pytest.mark.skipif(
    versions.installed("transformers") < (5, 3), reason="this needs transformers 5.3"
)


class Images:
    """Each image's label is its number."""

    def __init__(self, folder):
        self._files = fl.read_images(folder).with_column("label", np.arange(30, dtype=np.int32))

    def train(self):
        steps = fl.RandomResizedCrop(8), fl.Normalize([0.5] * 3, [0.25] * 3)
        return self._files.limit(21).transform("image", *steps)

    def test(self, rows=21):
        steps = fl.Resize((8, 8)), fl.Normalize([0.5] * 3, [0.25] * 3)
        return self._files.limit(rows).transform("image", *steps)

    def model(self, drop_path_rate=0.3):
        torch.manual_seed(0)
        sizes = {"num_stages": 1, "hidden_sizes": [8], "depths": [2], "num_labels": 30}
        scales = {"initializer_range": SPREAD, "layer_scale_init_value": 1.0}
        config = transformers.ConvNextConfig(drop_path_rate=drop_path_rate, **sizes, **scales)
        return transformers.ConvNextForImageClassification(config)

    def rows_in(self, inputs):
        return inputs["labels"].tolist()

    def reference(self, dataset):
        """The logits and the mean loss of a new model, with all the rows in one batch."""
        pixels, labels = (torch.tensor(dataset.column(name)) for name in ("image", "label"))
        with torch.no_grad():
            logits = self.model().eval()(pixels).logits
        return logits.numpy(), torch.nn.functional.cross_entropy(logits, labels.long()).item()


class Text:
    def __init__(self, documents=37):
        rng = np.random.default_rng(0)
        self.documents = [
            [number, *rng.integers(FIRST_WORD, 96, rng.integers(2, 14)).tolist()]
            for number in range(documents)
        ]

    def unpacked(self):
        return fl.from_arrow(pa.table({"input_ids": self.documents, "labels": self.documents}))

    def train(self):
        return self.unpacked().drop("labels").pack("input_ids", 16)

    def model(self):
        torch.manual_seed(0)
        sizes = {"vocab_size": 96, "hidden_size": 8, "intermediate_size": 8}
        sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2}
        config = transformers.LlamaConfig(attention_dropout=0.2, initializer_range=SPREAD, **sizes)
        return transformers.LlamaForCausalLM(config)

    def rows_in(self, inputs):
        tokens = inputs["input_ids"].flatten()
        return tokens[tokens < FIRST_WORD].tolist() if len(tokens) > 1 else []

    def trainer_shifts_labels(self):
        """Older Trainers count each row's first label, which a causal model never predicts."""
        return "_loss_shifts_labels" in inspect.getsource(transformers.Trainer.__init__)

    def reference_loss(self):
        """The mean over all tokens, from a new model that sees one document at a time."""
        model, total = self.model().eval(), 0
        for tokens in map(torch.tensor, self.documents):
            with torch.no_grad():
                logits = model(tokens[None]).logits[0]
            total += torch.nn.functional.cross_entropy(logits[:-1], tokens[1:], reduction="sum")
        return total.item() / sum(len(tokens) - 1 for tokens in self.documents)


def arguments(folder, kind=transformers.TrainingArguments, **changes):
    settings = {
        "per_device_train_batch_size": 2,
        "per_device_eval_batch_size": 4,
        "num_train_epochs": 2,
        "learning_rate": 0.01,
        "save_strategy": "no",
        "logging_strategy": "no",
        "report_to": [],
        "disable_tqdm": True,
        "use_cpu": not torch.cuda.is_available(),
        "dataloader_pin_memory": torch.cuda.is_available(),
        "ddp_find_unused_parameters": False,
    }
    return kind(str(folder), **settings | changes)


class Recorder(Trainer):
    """A user's subclass, which notes the rows of each optimizer step."""

    def __init__(self, task, args, **keywords):
        self.task, self.steps, self.batches = task, [], []
        keywords.setdefault("train_dataset", task.train())
        super().__init__(keywords.pop("model", None) or task.model(), args, **keywords)

    def training_step(self, model, inputs, *others):
        self.batches.append(self.task.rows_in(inputs))
        loss = super().training_step(model, inputs, *others)
        if self.accelerator.sync_gradients:
            self.steps.append([row for batch in self.batches for row in batch])
            self.batches = []
        return loss

    def weights(self):
        return torch.cat([each.detach().cpu().flatten() for each in self.model.parameters()])


def trained(task, folder, resume=None, keywords=(), **changes):
    trainer = Recorder(task, arguments(folder, **changes), **dict(keywords))
    trainer.train(resume and str(resume))
    return trainer


def joined(*lists):
    """The items of some lists of lists."""
    return [item for outer in lists for inner in outer for item in inner]
