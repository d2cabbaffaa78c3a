"""Under Lightning, which makes DataLoaders anew and saves their states."""

import json

import pytest
import torch
from torch.utils import data

from dropin.comparing import IGNORES_WORKER_COUNT, assert_same, is_all_in_c, numbered, on_both
from feedline.torch import DataLoader

lightning = pytest.importorskip("lightning")

pytestmark = [
    IGNORES_WORKER_COUNT,
    pytest.mark.filterwarnings("ignore::UserWarning", "error::feedline.FeedlineWarning"),
]


class Recorder(lightning.LightningModule):
    def __init__(self, make_loader):
        super().__init__()
        self.layer, self.seen, self._make_loader = torch.nn.Linear(1, 1), [], make_loader

    def train_dataloader(self):
        return self._make_loader()

    def training_step(self, batch):
        self.seen.append((self.current_epoch, *batch))
        return self.layer(batch[1].float()[:, None]).mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-6)


def fit(model, *, callbacks=(), checkpoint=None, **options):
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=2,
        callbacks=list(callbacks),
        enable_checkpointing=any(hasattr(each, "dirpath") for each in callbacks),
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )
    trainer.fit(model, ckpt_path=checkpoint)
    return model.seen


def test_a_fit_sees_torchs_batches(pictures, monkeypatch):
    monkeypatch.setenv("PL_SEED_WORKERS", "1")  # Lightning then adds a worker_init_fn.
    dataset = numbered(pictures)
    on_both(lambda kind: fit(Recorder(lambda: kind(dataset, 8, shuffle=True, num_workers=1))))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_checkpoint_resumes_in_the_middle_or_at_the_end_of_an_epoch(workers, pictures, tmp_path):
    def make():
        options = {"generator": torch.Generator().manual_seed(0), "num_workers": workers}
        return DataLoader(numbered(pictures), 8, shuffle=True, **options)

    saver = lightning.pytorch.callbacks.ModelCheckpoint
    each_step = saver(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1)
    whole = fit(Recorder(make), callbacks=[each_step, saver(tmp_path, "{epoch}", save_top_k=-1)])
    assert len(whole) == 6
    for name, done in ("step=2", 2), ("step=4", 4):
        assert_same(fit(Recorder(make), checkpoint=tmp_path / f"{name}.ckpt"), whole[done:])
    # Between two epochs Lightning restores no loader's state, so only the rows are the same.
    second = fit(Recorder(make), checkpoint=tmp_path / "epoch=0.ckpt")
    assert sorted(row for _, _, labels in second for row in labels.tolist()) == [*range(22)]


class Reporter(lightning.Callback):
    def __init__(self, folder):
        self._folder = folder

    def on_train_end(self, trainer, model):
        rows = [labels.tolist() for _, _, labels in model.seen]
        report = rows, trainer.train_dataloader.explain()
        (self._folder / f"{trainer.global_rank}.json").write_text(json.dumps(report))


@pytest.mark.skipif(torch.cuda.is_available(), reason="a process that uses CUDA cannot fork ranks")
def test_the_speed_survives_on_two_ranks(pictures, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    dataset = numbered(pictures)
    model = Recorder(lambda: DataLoader(dataset, 4, shuffle=True))
    fit(model, callbacks=[Reporter(tmp_path)], devices=2, strategy="ddp_fork")
    for rank in range(2):
        rows, explanation = json.loads((tmp_path / f"{rank}.json").read_text())
        sampler, expected = data.DistributedSampler(dataset, 2, rank), []
        for epoch in range(2):
            sampler.set_epoch(epoch)
            expected += data.BatchSampler(sampler, 4, drop_last=False)
        assert rows == expected
        assert is_all_in_c(explanation)
