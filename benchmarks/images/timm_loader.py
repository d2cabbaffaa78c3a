"""timm's own loader, with the DeiT recipe, on a local folder."""

from collections.abc import Iterator
from typing import Any

from images import recipes
from images.loaders import Batch, Feed, Job, spread


class Timm(Feed):
    """timm's default: workers make uint8 batches and mix them, and a prefetcher normalises them."""

    uses_prefetcher = True

    def __init__(self, job: Job) -> None:
        import torch
        from timm import data

        super().__init__(job)
        dataset = data.ImageDataset(job.path)
        samples = dataset.reader.samples
        dataset.reader.samples = [samples[row] for row in spread(len(samples), job.rows)]
        mixes = job.recipe == "deit_mixup"
        collates = mixes and self.uses_prefetcher
        self._mix = data.Mixup(**recipes.DEIT_MIXUP) if mixes and not collates else None
        self._loader = data.create_loader(
            dataset,
            recipes.SIZE,
            job.batch_size,
            is_training=job.shuffles,
            auto_augment=recipes.DEIT_POLICY,
            interpolation="bicubic",
            re_prob=recipes.DEIT_ERASING,
            re_mode="pixel",
            collate_fn=data.FastCollateMixup(**recipes.DEIT_MIXUP) if collates else None,
            num_workers=job.workers,
            distributed=job.ranks > 1,
            pin_memory=job.pin_memory,
            device=torch.device(job.device),
            use_prefetcher=self.uses_prefetcher,
            use_multi_epochs_loader=True,  # Its workers do not pause between epochs.
        )

    def epoch(self, number: int, done: int = 0, state: Any = None) -> Iterator[Batch]:
        for batch in self._loader:
            images, labels = self._mix(*batch) if self._mix else batch
            yield [images], labels


class TimmWithoutPrefetcher(Timm):
    """As in DeiT's own script: workers normalise and erase, and the training loop mixes."""

    uses_prefetcher = False
