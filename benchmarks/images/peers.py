"""Loaders that are measured only alone, on a local folder, with the plain recipe and no model."""

import itertools
import math
import random
import tarfile
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from images import loaders, timm_loader
from images.loaders import Batch, Feed, Job
from images.recipes import MEAN, SIZE, STD


def list_files(job: Job) -> list[str]:
    files = sorted(map(str, Path(job.path).glob("*/*")))
    return [files[row] for row in loaders.spread(len(files), job.rows)]


class Endless(Feed):
    """Its epochs are cut from one stream, so that it never stops at a boundary."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        files = list_files(job)
        self._steps = max(len(files) // job.batch_size, 1)
        self._images = self.stream(files)

    def stream(self, files: list[str]) -> Iterator[Any]:
        raise NotImplementedError

    def epoch(self, number: int, done: int = 0, state: Any = None) -> Iterator[Batch]:
        return (([next(self._images)], None) for _ in range(self._steps))


class TfData(Endless):
    def stream(self, files: list[str]) -> Iterator[Any]:
        import tensorflow as tf

        def draw_crop(shape: Any) -> Any:
            return tf.image.sample_distorted_bounding_box(
                shape,
                tf.zeros([1, 0, 4]),
                min_object_covered=0,
                aspect_ratio_range=(3 / 4, 4 / 3),
                area_range=(0.08, 1.0),
                max_attempts=10,
                use_image_if_no_bounding_boxes=True,
            )[:2]

        def decode_crop(encoded: Any) -> Any:
            """Only a JPEG can be cropped while it is decoded."""
            if files[0].endswith(".png"):
                whole = tf.io.decode_png(encoded, channels=3)
            elif files[0].endswith(".webp"):
                whole = tf.raw_ops.DecodeWebP(contents=encoded, channels=3)[0]
            else:
                start, size = draw_crop(tf.image.extract_jpeg_shape(encoded))
                window = tf.concat([start[:2], size[:2]], 0)
                return tf.io.decode_and_crop_jpeg(encoded, window, channels=3)
            crop = tf.slice(whole, *draw_crop(tf.shape(whole)))
            return tf.ensure_shape(crop, (None, None, 3))

        def load(path: Any, label: Any) -> Any:
            image = decode_crop(tf.io.read_file(path))
            # Without antialiasing, which is TensorFlow's default and the faster of the two.
            image = tf.image.random_flip_left_right(tf.image.resize(image, (SIZE, SIZE)))
            return (image - tf.constant(MEAN) * 255) * (1 / (tf.constant(STD) * 255)), label

        rows = tf.data.Dataset.from_tensor_slices((files, list(range(len(files)))))
        rows = rows.shuffle(len(files)).repeat().map(load, self.job.workers, deterministic=False)
        for images, _ in rows.batch(self.job.batch_size).prefetch(tf.data.AUTOTUNE):
            yield images


class Dali(Endless):
    def stream(self, files: list[str]) -> Iterator[Any]:
        from nvidia.dali import Pipeline, fn, types

        job = self.job
        pipeline = Pipeline(batch_size=job.batch_size, num_threads=job.workers, device_id=None)
        with pipeline:
            encoded, labels = fn.readers.file(files=files, random_shuffle=True)
            images = fn.decoders.image_random_crop(encoded, device="cpu", output_type=types.RGB)
            images = fn.crop_mirror_normalize(
                fn.resize(images, size=(SIZE, SIZE)),
                mirror=fn.random.coin_flip(),
                mean=[255 * value for value in MEAN],
                std=[255 * value for value in STD],
                dtype=types.FLOAT,
            )
            pipeline.set_outputs(images, labels)
        while True:
            yield pipeline.run()[0]


def _draw_crop(width: int, height: int) -> str:
    """RandomResizedCrop's, as an FFmpeg filter."""
    for _ in range(10):
        area, shape = width * height * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        across, down = round(math.sqrt(area * shape)), round(math.sqrt(area / shape))
        if 1 < across <= width and 1 < down <= height:
            x, y = random.randint(0, width - across), random.randint(0, height - down)
            return f"crop={across}:{down}:{x}:{y}"
    return f"crop={min(width, height)}:{min(width, height)}"


class Spdl(Endless):
    """Its own threads decode, crop and scale with FFmpeg, and a batch is normalised at once."""

    def stream(self, files: list[str]) -> Iterator[Any]:
        import spdl.io
        import torch
        from spdl.pipeline import PipelineBuilder

        torch.set_num_threads(1)
        mean, deviation = (255 * torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))

        def decode(path: str) -> Any:
            packets = spdl.io.demux_image(path)
            crop, flip = _draw_crop(packets.width, packets.height), "hflip," * random.getrandbits(1)
            steps = f"{crop},scale={SIZE}:{SIZE}:flags=bilinear,{flip}format=rgb24"
            return spdl.io.decode_packets(packets, filter_desc=steps)

        def collate(frames: list[Any]) -> Any:
            images = spdl.io.to_torch(spdl.io.convert_frames(frames)).permute(0, 3, 1, 2)
            return images.contiguous().float().sub_(mean).div_(deviation)

        paths = (path for _ in itertools.count() for path in random.sample(files, len(files)))
        builder = PipelineBuilder().add_source(paths).pipe(decode, concurrency=self.job.workers)
        builder = builder.aggregate(self.job.batch_size).pipe(collate).add_sink(3)
        pipeline = builder.build(num_threads=self.job.workers + 1)
        with pipeline.auto_stop():
            yield from pipeline


class TurboLoader(Endless):
    """It reads only tar files, so it is given one. It sizes its own pool of threads."""

    def stream(self, files: list[str]) -> Iterator[Any]:
        import turboloader

        with tempfile.NamedTemporaryFile(suffix=".tar") as shard:
            with tarfile.open(shard.name, "w", dereference=True) as archive:
                for row, file in enumerate(files):
                    archive.add(file, f"{row}{Path(file).suffix}")
            loader = turboloader.DataLoader(
                shard.name,
                batch_size=self.job.batch_size,
                image_size=SIZE,
                output_format="pytorch",
                transform=turboloader.ImageNetNormalize(),
                shuffle=True,
                train_aug=True,
            )
            for epoch in itertools.count():
                loader.set_epoch(epoch)
                yield from (images for images, _ in loader)

    def close(self) -> None:
        """TurboLoader waits only briefly for its daemon thread. If that thread is still decoding
        when the interpreter exits, the process aborts."""
        self._images = iter(())  # Dropping the stream tells the thread to stop.
        for thread in threading.enumerate():
            if thread.daemon:
                thread.join(timeout=60)


@dataclass(frozen=True)
class Contender:
    title: str
    feed: Callable[[Job], Feed]
    package: str
    """That it is missing without."""
    feeds_a_model: bool = True


CONTENDERS = {
    "feedline": Contender("Feedline", loaders.Feedline, "feedline"),
    "torch": Contender("torch DataLoader, Pillow", loaders.TorchPillow, "torchvision"),
    "torch_tensors": Contender("torch DataLoader, tensors", loaders.TorchTensors, "torchvision"),
    "timm": Contender("timm", timm_loader.Timm, "timm"),
    "timm_no_prefetcher": Contender(
        "timm, no prefetcher", timm_loader.TimmWithoutPrefetcher, "timm"
    ),
    "ray_data": Contender("Ray Data", loaders.RayData, "ray.data"),
    "mock": Contender("A constant batch", loaders.Mock, "torch"),
    "tf_data": Contender("tf.data", TfData, "tensorflow", feeds_a_model=False),
    "dali": Contender("DALI on the CPU", Dali, "nvidia.dali", feeds_a_model=False),
    "spdl": Contender("SPDL", Spdl, "spdl.io", feeds_a_model=False),
    "turboloader": Contender("TurboLoader", TurboLoader, "turboloader", feeds_a_model=False),
}
