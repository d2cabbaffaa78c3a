"""The same job through each loader: shuffled batches of 224x224 float32 training crops, for ever.

Each imports its own packages, because a peer may live in another Python environment.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SIZE = 224
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Job:
    folder: str
    batch_size: int
    workers: int


def feedline_loader(job: Job) -> Any:
    import feedline as fl

    train = fl.read_images(job.folder).transform(
        "image", fl.RandomResizedCrop(SIZE), fl.RandomHorizontalFlip(), fl.Normalize(MEAN, STD)
    )
    return fl.Loader(train, job.batch_size, shuffle=True, threads=job.workers, to="torch")


def feedline(job: Job) -> Iterator[Any]:
    loader = feedline_loader(job)
    while True:
        for batch in loader:
            yield batch["image"]


def _data_loader(job: Job, dataset: Any) -> Iterator[Any]:
    import torch

    torch.set_num_threads(1)
    # One endless epoch, so that the workers never stop at a boundary.
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=10**9)
    loader = torch.utils.data.DataLoader(
        dataset, job.batch_size, sampler=sampler, num_workers=job.workers
    )
    for images, _ in loader:
        yield images


def torch_pillow(job: Job) -> Iterator[Any]:
    from torchvision import datasets, transforms

    steps = [
        transforms.RandomResizedCrop(SIZE),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD, inplace=True),
    ]
    return _data_loader(job, datasets.ImageFolder(job.folder, transforms.Compose(steps)))


def torchvision_v2(job: Job) -> Iterator[Any]:
    import torch
    from torchvision import datasets, io
    from torchvision.transforms import v2

    def decode(path: str) -> Any:
        return io.decode_image(io.read_file(path), io.ImageReadMode.RGB)

    steps = [
        v2.RandomResizedCrop(SIZE, antialias=True),
        v2.RandomHorizontalFlip(),
        torch.Tensor.contiguous,  # Normalize is ten times slower on the decoder's layout
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD, inplace=True),
    ]
    return _data_loader(job, datasets.ImageFolder(job.folder, v2.Compose(steps), loader=decode))


def tf_data(job: Job) -> Iterator[Any]:
    import tensorflow as tf

    def load(path: Any, label: Any) -> Any:
        encoded = tf.io.read_file(path)
        start, size, _ = tf.image.sample_distorted_bounding_box(
            tf.image.extract_jpeg_shape(encoded),
            tf.zeros([1, 0, 4]),
            min_object_covered=0,
            aspect_ratio_range=(3 / 4, 4 / 3),
            area_range=(0.08, 1.0),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        image = tf.io.decode_and_crop_jpeg(encoded, tf.concat([start[:2], size[:2]], 0), channels=3)
        # Without antialiasing, which is TensorFlow's default and the faster of the two.
        image = tf.image.random_flip_left_right(tf.image.resize(image, (SIZE, SIZE)))
        return (image - tf.constant(MEAN) * 255) * (1 / (tf.constant(STD) * 255)), label

    paths = [str(path) for path in sorted(Path(job.folder).glob("*/*"))]
    rows = tf.data.Dataset.from_tensor_slices((paths, list(range(len(paths)))))
    rows = rows.shuffle(len(paths)).repeat().map(load, job.workers, deterministic=False)
    for images, _ in rows.batch(job.batch_size).prefetch(tf.data.AUTOTUNE):
        yield images


def dali(job: Job) -> Iterator[Any]:
    from nvidia.dali import Pipeline, fn, types

    pipeline = Pipeline(batch_size=job.batch_size, num_threads=job.workers, device_id=None)
    with pipeline:
        encoded, labels = fn.readers.file(file_root=job.folder, random_shuffle=True)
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


LOADERS: dict[str, Callable[[Job], Iterator[Any]]] = {
    "feedline": feedline,
    "torch_pillow": torch_pillow,
    "torchvision_v2": torchvision_v2,
    "tf_data": tf_data,
    "dali": dali,
}
