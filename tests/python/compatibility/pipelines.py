"""Pipelines whose batches every release must reproduce bit for bit.

They read only tests/samples and generated arrays. Stored digests name them, so never change one;
add another instead.
"""

import functools
import hashlib
import itertools
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

import feedline as fl
from support.paths import SAMPLES

EPOCHS = 2


def noise(name, *shape, levels=256):
    """Bytes that depend only on the name, since NumPy's generators may change between versions."""
    data = hashlib.shake_128(name.encode()).digest(int(np.prod(shape)))
    return (np.frombuffer(data, np.uint8).astype(int) % levels).astype(np.uint8).reshape(shape)


def files():
    """Each of two JPEGs, a PNG, a WebP and a BMP, four times."""
    return fl.read_images(SAMPLES / "images").drop("path").take([0, 1, 2, 3, 4] * 4)


def large_jpeg():
    """The one sample that is large enough for a JPEG index."""
    return fl.read_images(SAMPLES / "images").drop("path").take([0] * 12)


def pixels(rows=20):
    return fl.from_arrays({"image": noise("pixels", rows, 3, 37, 45)})


def with_masks(rows=20):
    return pixels(rows).with_column("mask", noise("masks", rows, 1, 37, 45, levels=21))


def files_with_masks():
    images = files().transform("image", fl.DecodeImage())
    shapes = [images[row]["image"].shape[1:] for row in range(len(images))]
    masks = [noise(f"mask {row}", 1, *shape, levels=21) for row, shape in enumerate(shapes)]
    return files().with_column("mask", masks)


def with_bad_rows():
    images = list(files().column("image"))
    images[3], images[10] = b"not an image", images[10][:100]
    return fl.from_arrays({"image": images, "id": np.arange(len(images))})


def clips(**options):
    return fl.read_videos(SAMPLES / "clip.mp4", **options).drop("path")


def table():
    return fl.read_parquet(SAMPLES / "table.parquet", columns=["id", "x", "kind"])


def numbers(count, start=0):
    return fl.from_arrays({"id": np.arange(start, start + count)})


def in_phases():
    return fl.mix([numbers(7), numbers(9, 100)], {0: [3, 1], 5: [1, 1], 16: [0, 1]}, rows=24)


twice = functools.partial(itertools.repeat, times=2)  # Its pickle names no function of the tests.


def documents():
    """24 rows of one to seven tokens, each of which is the row's number."""
    return fl.from_arrow(pa.table({"input_ids": [[n] * (1 + n * 5 % 7) for n in range(24)]}))


def copies(name):
    return fl.from_arrays({"image": [(SAMPLES / name).read_bytes()] * 8})


def wide_pixels(dtype, rows=8):
    values = noise("wide pixels", rows, 2, 13, 15).astype(dtype) * 200
    return fl.from_arrays({"image": values})


def with_objects(rows=8):
    boxes = np.float32([[[5, 5, 30, 30], [25, 2, 44, 20], [-2, 0, 3, 2]]] * rows)
    keypoints = np.float32([[[[6, 7, 2], [28, 9, 1]], [[30, 4, 2], [0, 0, 0]], [[1, 1, 2]] * 2]])
    objects = {"boxes": boxes, "labels": [[4, 5, 6]] * rows, "points": keypoints.repeat(rows, 0)}
    images = noise("objects", rows, 3, 37, 45)
    return fl.from_arrays({"image": images} | {name: np.array(v) for name, v in objects.items()})


def detected(dataset, *steps):
    annotations = {"boxes": "boxes", "labels": "labels", "keypoints": "points"}
    return dataset.transform("image", *steps, **annotations, flip_pairs=[(0, 1)])


def instances(dataset):
    steps = fl.RandomHorizontalFlip(), fl.ScaleJitter((30, 30)), fl.FixedSizeCrop((24, 24))
    return dataset.drop("path").transform("image", *steps, boxes="boxes", mask="masks")


def mixed_up(step, rows=14):
    return pixels(rows).with_column("label", np.arange(rows) % 5).transform("image", step)


def preprocessed(dataset):
    steps = (
        fl.StandardScaler(["x"]),
        fl.OneHotEncoder(),
        fl.Concatenator(into="all", exclude=["id"]),
    )
    return fl.Chain(*steps).fit(dataset).transform(dataset)


def normalize(dtype="float32"):
    return fl.Normalize(fl.IMAGENET_MEAN, fl.IMAGENET_STD, dtype=dtype)


def augmented(dataset, *last_steps):
    steps = fl.RandomResizedCrop(24), fl.RandomHorizontalFlip(), *last_steps
    return dataset.transform("image", *steps)


def views(dataset):
    for name, size in ("first", 24), ("second", 24), ("small", 10):
        jitter = fl.RandomApply([fl.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8)
        steps = fl.RandomResizedCrop(size), jitter, fl.GaussianBlur(3), normalize()
        dataset = dataset.transform("image", *steps, into=name)
    return dataset.drop("image")


def masked(dataset):
    steps = (
        fl.RandomResizedCrop(30, scale=(0.4, 1)),
        fl.RandomHorizontalFlip(),
        fl.ColorJitter(0.3),
        fl.RandomRotation(25, "bilinear"),
        fl.RandomCrop(28, padding=3),
        normalize(),
    )
    return dataset.transform("image", *steps, mask="mask", mask_fill=255)


def brighten(row, rng):
    # The raw stream of a bit generator is the part of NumPy's randomness that never changes.
    return {"image": row["image"] | np.uint8(rng.bit_generator.random_raw() % 64)}


def blend_with_neighbour(batch, rng):
    draw = rng.bit_generator.random_raw() % 1000
    blended = batch["image"] // 2 + np.roll(batch["image"], 1, axis=0) // 2
    return {"image": blended, "draw": np.full(len(blended), draw)}


@dataclass
class Pipeline:
    make_dataset: object
    loader_options: dict = field(default_factory=dict)

    def digests(self, **speed_options):
        """Returns a digest of the batches of each epoch."""
        options = {"shuffle": True, "seed": 11} | self.loader_options | speed_options
        with fl.Loader(self.make_dataset(), 6, **options) as loader:
            return [digest(loader) for _ in range(EPOCHS)]


def _bytes_of(value):
    if isinstance(value, dict):
        return b"{%b}" % _bytes_of([list(item) for item in value.items()])
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        return b"[%b]" % b",".join(map(_bytes_of, value))
    if isinstance(value, np.ndarray | np.number):
        return f"{value.dtype}{value.shape}".encode() + value.tobytes()
    return repr(value).encode()


def digest(batches):
    hasher = hashlib.sha256()
    for batch in batches:
        for name, column in batch.items():
            hasher.update(name.encode())
            for value in column if isinstance(column, list) else [column]:
                hasher.update(_bytes_of(value))
    return hasher.hexdigest()[:16]


STEPS = {
    "Resize": fl.Resize(17, "bicubic"),
    "CenterCrop": fl.CenterCrop(22),
    "Pad": fl.Pad((1, 2, 3, 4), padding_mode="reflect"),
    "RandomCrop": fl.RandomCrop(24, padding=4, pad_if_needed=True, fill=7),
    "RandomResizedCrop": fl.RandomResizedCrop(24),
    "RandomHorizontalFlip": fl.RandomHorizontalFlip(),
    "RandomVerticalFlip": fl.RandomVerticalFlip(),
    "ColorJitter": fl.ColorJitter(0.4, 0.4, 0.4, 0.1),
    "RandomGrayscale": fl.RandomGrayscale(0.5),
    "GaussianBlur": fl.GaussianBlur(5),
    "RandomSolarize": fl.RandomSolarize(128),
    "RandomRotation": fl.RandomRotation(40, expand=True),
    "RandomAffine": fl.RandomAffine(20, (0.1, 0.2), (0.8, 1.2), 10, "bilinear", fill=9),
    "RandomErasing": fl.RandomErasing(0.8, value=(1, 2, 3)),
    "RandAugment": fl.RandAugment(),
    "TrivialAugmentWide": fl.TrivialAugmentWide(interpolation="bilinear"),
    "RandomApply": fl.RandomApply([fl.RandomVerticalFlip(), fl.GaussianBlur(3)]),
    "RandomChoice": fl.RandomChoice([fl.Pad(1), [fl.Resize(9), fl.Pad(2)], []], [3, 2, 1]),
    "RandomResize": fl.RandomResize(10, 50),
    "RandomShortestSize": fl.RandomShortestSize([10, 20, 30], 33),
    "RandomSizeCrop": fl.RandomSizeCrop(10, 40),
    "RandomZoomOut": fl.RandomZoomOut((1, 2, 3), (1, 2)),
    "RandomPhotometricDistort": fl.RandomPhotometricDistort(),
    "ScaleJitter": fl.ScaleJitter((30, 20)),
    "FixedSizeCrop": fl.FixedSizeCrop((40, 30), fill=9),
    "PadIfSmaller": fl.PadIfSmaller(41),
    "Letterbox": fl.Letterbox(32),
    "ResizeToBucket": fl.ResizeToBucket(24 * 24, multiple=4, crop="random"),
    "AutoAugment": fl.AutoAugment(),
    "AutoAugment for CIFAR": fl.AutoAugment("cifar10", "bilinear", fill=9),
    "AutoAugment for SVHN": fl.AutoAugment("svhn"),
    "TimmAugment": fl.TimmAugment("rand-m9-mstd0.5-inc1", interpolation="bicubic"),
    "TimmAugment of three": fl.TimmAugment("rand-m7-n3"),
}
BOX_STEPS = {
    "RandomIoUCrop": fl.RandomIoUCrop(0.4, trials=20),
    "SanitizeBoundingBoxes": fl.SanitizeBoundingBoxes(4),
    "ClampBoundingBoxes": fl.ClampBoundingBoxes(),
    "ConvertBoundingBoxFormat": fl.ConvertBoundingBoxFormat("CXCYWH", normalize=True),
}
MIXUPS = {
    f"TimmMixup by {mode}": fl.TimmMixup(0.8, 1.0, mode=mode, num_classes=5)
    for mode in ("batch", "pair", "elem")
}
COLLATORS = {
    "Padded": fl.Padded(-1, multiple=4, side="left", mask="mask"),
    "Jagged": fl.Jagged(),
}

PIPELINES = {
    f"{name} of {source.__name__}": Pipeline(
        lambda source=source, step=step: source().transform("image", step)
    )
    for name, step in STEPS.items()
    for source in (files, pixels)
} | {
    "training recipe": Pipeline(
        lambda: augmented(
            files(), fl.TrivialAugmentWide(), normalize(), fl.RandomErasing(value="random")
        )
    ),
    "half floats, channels last": Pipeline(
        lambda: augmented(files(), normalize("float16"), fl.ChannelsLast())
    ),
    "indexed JPEG": Pipeline(lambda: augmented(large_jpeg())),
    "second of three ranks": Pipeline(lambda: augmented(files()), {"rank": 1, "world_size": 3}),
    "images in Parquet": Pipeline(lambda: augmented(fl.read_parquet(SAMPLES / "images.parquet"))),
    "images in tar": Pipeline(
        lambda: augmented(
            fl.read_tar([SAMPLES / "shard.tar", SAMPLES / "shard.tgz"]).rename({"jpg": "image"})
        )
    ),
    "RandomIoUCrop": Pipeline(
        lambda: (
            pixels()
            .with_column("boxes", np.float32([[[5, 5, 30, 30], [25, 2, 44, 20]]] * 20))
            .transform("image", fl.RandomIoUCrop(), fl.SanitizeBoundingBoxes(), boxes="boxes")
        )
    ),
    "masks of pixels": Pipeline(lambda: masked(with_masks())),
    "masks of files": Pipeline(lambda: masked(files_with_masks())),
    "views of files": Pipeline(lambda: views(files())),
    "views of pixels": Pipeline(lambda: views(pixels())),
    "cache": Pipeline(lambda: augmented(files().transform("image", fl.Resize(32)).cache())),
    "cache on disk": Pipeline(
        lambda: augmented(files().transform("image", fl.Resize(30)).cache(memory=1))
    ),
    "views of a cache": Pipeline(lambda: views(files().transform("image", fl.Resize(32)).cache())),
    "random clips": Pipeline(
        lambda: (
            clips(frames=3, frame_step=2)
            .take([0] * 8)
            .transform("video", fl.RandomResizedCrop(16), fl.ColorJitter(0.4), normalize())
        )
    ),
    "clips of bytes": Pipeline(
        lambda: fl.from_arrays({"video": [(SAMPLES / "clip.mp4").read_bytes()] * 8}).transform(
            "video", fl.DecodeVideo(frames=2), fl.RandomCrop(20), fl.RandomHorizontalFlip()
        )
    ),
    "consecutive clips": Pipeline(
        lambda: clips(frames=1, clips="all").transform("video", fl.RandomCrop(20)),
        {"shuffle": False},
    ),
    "shuffled consecutive clips": Pipeline(lambda: clips(frames=2, clips="all")),
    "callback": Pipeline(
        lambda: augmented(augmented(files()).map(brighten, concurrency=3), normalize())
    ),
    "callback for each batch": Pipeline(
        lambda: augmented(augmented(files()).map_batches(blend_with_neighbour), normalize())
    ),
    "replaced rows": Pipeline(
        lambda: augmented(with_bad_rows()), {"on_error": "replace", "max_errors": 10}
    ),
    "padded last batch": Pipeline(lambda: augmented(files()), {"pad_last": True}),
    "replaced rows and a padded last batch": Pipeline(
        lambda: augmented(with_bad_rows()),
        {"on_error": "replace", "max_errors": 10, "pad_last": True},
    ),
    "preprocessed Parquet": Pipeline(lambda: preprocessed(table())),
    "preprocessed CSV, padded": Pipeline(
        lambda: preprocessed(fl.read_csv(SAMPLES / "table.csv")), {"pad_last": True}
    ),
    "text and lists": Pipeline(lambda: fl.read_parquet(SAMPLES / "table.parquet")),
    "mix": Pipeline(
        lambda: fl.mix(
            [augmented(files()), augmented(pixels(), fl.RandomSolarize(99))], [2, 1], stop="repeat"
        )
    ),
    "resampled": Pipeline(lambda: augmented(files().resample("balanced", rows=30))),
}

PIPELINES |= {
    f"{name} of objects": Pipeline(lambda step=step: detected(with_objects(), step))
    for name, step in BOX_STEPS.items()
}
PIPELINES |= {name: Pipeline(functools.partial(mixed_up, step)) for name, step in MIXUPS.items()}
PIPELINES |= {
    f"{name} documents": Pipeline(documents, {"collate": {"input_ids": collator}})
    for name, collator in COLLATORS.items()
}
PIPELINES |= {
    "progressive JPEG": Pipeline(lambda: augmented(copies("progressive.jpg"))),
    "progressive JPEG, much smaller": Pipeline(
        lambda: copies("progressive.jpg").transform("image", fl.RandomResize(6, 14))
    ),
    "TIFF and GIF": Pipeline(
        lambda: augmented(fl.read_images(SAMPLES / "rasters/*if").drop("path"))
    ),
    "raw 16-bit file": Pipeline(
        lambda: copies("rasters/c.pgm").transform(
            "image", fl.DecodeImage("raw", dtype="uint16"), fl.RandomResizedCrop(7)
        )
    ),
    "npy file": Pipeline(lambda: copies("depths.npy").transform("image", fl.DecodeNpy())),
    "uint16 pixels": Pipeline(
        lambda: augmented(wide_pixels("uint16").transform("image", fl.AsImage("CHW")))
    ),
    "float pixels": Pipeline(
        lambda: augmented(wide_pixels("float32"), fl.Pad(2, fill=7), fl.RandomErasing())
    ),
    "moved objects": Pipeline(
        lambda: detected(
            with_objects(),
            fl.RandomZoomOut(side_range=(1, 2)),
            fl.RandomHorizontalFlip(),
            fl.RandomAffine(20),
            fl.Letterbox(32),
        )
    ),
    "COCO": Pipeline(
        lambda: instances(fl.read_coco(SAMPLES / "images", SAMPLES / "coco.json", masks=True)),
        {"collate": {"boxes": fl.Padded(mask="real"), "masks": fl.Jagged()}},
    ),
    "YOLO": Pipeline(
        lambda: instances(
            fl.read_yolo(SAMPLES / "images/b", annotations=SAMPLES / "yolo", masks=True)
        )
    ),
    "padded images": Pipeline(
        lambda: files().transform("image", fl.RandomResize(10, 20)),
        {"collate": {"image": fl.Padded(multiple=8, mask="mask")}},
    ),
    "buckets of images": Pipeline(
        lambda: files().transform("image", fl.ResizeToBucket(400, multiple=2)),
        {"bucket_by": "image"},
    ),
    "best-fit packs": Pipeline(lambda: documents().pack("input_ids", 6, pad=77)),
    "concatenated packs": Pipeline(
        lambda: documents().pack("input_ids", 6, strategy="concat", eos=99)
    ),
    "phases": Pipeline(in_phases),
    "JSON": Pipeline(lambda: fl.read_json(SAMPLES / "rows.jsonl").drop("chat.score")),
    "hashed lists": Pipeline(
        lambda: fl.HashEncoder(2**53, columns=["text", "ids", "chat.role"]).transform(
            fl.read_json(SAMPLES / "rows.jsonl", columns=["text", "ids", "chat.role"])
        )
    ),
}
