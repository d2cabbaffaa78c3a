"""Fits with a loader that is built before Lightning starts its processes, and notes each batch."""

import json
import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import feedline as fl

ROWS, BATCH_SIZE, EPOCHS = 50, 5, 3


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), []

    def training_step(self, batch):
        self.seen.append([self.current_epoch, batch["n"].tolist()])
        return self.layer(batch["n"].float()[:, None]).mean()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-6)


def numbers():
    return fl.from_sequence([{"n": n} for n in range(ROWS)])


def fit(output, name, callbacks=(), checkpoint=None):
    loader = fl.Loader(numbers(), BATCH_SIZE, shuffle=True, to="torch")
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=EPOCHS,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    if trainer.local_rank == 0:
        next(iter(loader))  # as people do, to see the shapes
    model = Recorder()
    validation = fl.Loader(numbers(), 10, to="torch") if "validated" in name else None
    trainer.fit(model, loader, validation, ckpt_path=checkpoint)
    (output / f"{name}.{trainer.global_rank}.json").write_text(json.dumps(model.seen))


def main(output):
    for kind in ("plain", "validated"):
        folder = output / kind
        each_step = ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=1)
        each_epoch = ModelCheckpoint(folder, "{epoch}", save_top_k=-1)
        fit(output, kind, [each_step, each_epoch])
        for name in ("step=2", "step=5", "step=6", "step=9", "step=10", "epoch=0", "epoch=1"):
            fit(output, f"{kind}-{name}", checkpoint=folder / f"{name}.ckpt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
