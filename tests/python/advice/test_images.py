"""Advice on decoding and transforming images, arrays and clips."""

import io
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
import tifffile
from PIL import Image

import feedline as fl
from advice.following import PIXELS, PNG, Case, rows, saved, table
from support.image_files import encoded, npy
from support.paths import SAMPLES
from support.shards import write_shard

CHW = PIXELS.transpose(2, 0, 1)
DEPTHS = np.arange(48, dtype=np.uint16).reshape(8, 6) * 20
RESIZE, NORMALIZE = fl.Resize((4, 4)), fl.Normalize([0.5] * 3, [0.5] * 3)
CLIP = SAMPLES / "clip.mp4"
VIDEO = fl.DecodeVideo(frames=2)


def steps(value, *given, **options):
    """Gives a function that transforms a column with this one value."""
    return lambda: rows(image=[value]).transform("image", *given, **options)


def decoding(contents, **options):
    def attempt(**options):
        return rows(image=contents).transform("image", fl.DecodeImage(**options))

    contents = contents if isinstance(contents, list) else [contents]
    return partial(attempt, **options)


def arrays(*values):
    return lambda **options: rows(x=list(map(npy, values))).transform("x", fl.DecodeNpy(**options))


def by_path(contents, step, *, downloads=False):
    dataset = rows(image=[saved("file", contents)])
    return dataset.transform("image", *[fl.Download()] * downloads, step)


def tiff(array, **options):
    tifffile.imwrite(out := io.BytesIO(), array, **options)
    return out.getvalue()


def with_paths(name, step, *, bytes_type, downloads=False):
    """A column as Hugging Face stores it, whose one row has a path and no bytes."""
    kind = pa.struct([("bytes", pa.type_for_alias(bytes_type)), ("path", pa.string())])
    path = str(CLIP) if name == "video" else saved("a.png", PNG)
    dataset = table(**{name: pa.array([{"path": path}], kind)})
    if downloads:
        dataset = dataset.transform(f"{name}.path", fl.Download(), into=f"{name}.bytes")
    return dataset.transform(name, step)


def mixed_shard(column="png"):
    write_shard("a.tar", [("0.png", PNG), ("1.jpg", encoded(Image.fromarray(PIXELS), "JPEG"))])
    return fl.read_tar("a.tar").transform(column, RESIZE, into="image").select("image")


def narrow_images(*given):
    images = [np.zeros((13, 20, width), np.uint8) for width in (30, 5)]
    return rows(image=images).transform("image", *given)


def low_images(*given):
    images = [np.ones((height, 8, 6), np.uint8) for height in (3, 20)]
    return rows(image=images).transform("image", *given)


def mixup(*given, images=(PNG, PNG), labels=(0, 1)):
    return lambda: rows(image=list(images), label=list(labels)).transform("image", *given)


PAGES = encoded(
    Image.fromarray(PIXELS), "TIFF", save_all=True, append_images=[Image.fromarray(PIXELS)]
)
PPM = encoded(Image.fromarray(PIXELS), "PPM")
BANDS = np.arange(5 * 8 * 6, dtype=np.uint8).reshape(5, 8, 6)
FIVE = tiff(BANDS, photometric="minisblack", planarconfig="separate")
STACK = tiff(BANDS.transpose(1, 2, 0), photometric="minisblack", metadata={"axes": "YXC"})
BARE_STACK = tiff(np.zeros((5, 16, 16), np.uint8), imagej=True, truncate=True)
RAW = {"mode": "raw", "dtype": "uint8"}
DECODING = [
    Case(
        'keep its values with DecodeImage(dtype="uint16")',
        decoding(encoded(Image.fromarray(DEPTHS), "PNG")),
        {"dtype": "uint16"},
        decoding(encoded(Image.fromarray(DEPTHS * 69), "PNG")),
    ),
    Case(
        'DecodeImage(mode="raw", dtype="float32")',
        decoding(tiff(np.float32(DEPTHS))),
        {"mode": "raw", "dtype": "float32"},
        gives={"image": [[DEPTHS.tolist()]]},
    ),
    Case(
        'palette...mode="raw", dtype="uint8"',
        decoding(FIVE),
        RAW,
        gives={"image": [BANDS.tolist()]},
    ),
    Case('not colours...mode="raw", dtype="float32"', decoding(STACK), RAW | {"dtype": "float32"}),
    Case('as channels with DecodeImage(mode="raw")', decoding(PAGES), {"mode": "raw"}),
    Case("save each page in a file of its own", decoding(PAGES), decoding([tiff(PIXELS)] * 2)),
    Case(
        "tifffile.imwrite(path, tifffile.imread(path))",
        decoding(BARE_STACK, mode="raw"),
        lambda: decoding(tiff(tifffile.imread(io.BytesIO(BARE_STACK))), mode="raw")(),
    ),
    Case("save each in a file of its own", decoding(PPM * 2), decoding([PPM, PPM])),
    Case(
        'pass dtype="uint16" to DecodeImage',
        decoding(tiff(DEPTHS), mode="raw"),
        {"dtype": "uint16"},
    ),
    Case(
        'pass mode="raw" to DecodeImage',
        decoding(
            tiff(np.float32(BANDS), photometric="minisblack", planarconfig="separate"),
            dtype="float32",
        ),
        {"mode": "raw"},
    ),
    Case('channels needs mode="raw"', decoding(PNG, channels=3), {"mode": "raw"}),
    Case('pass channels="any"', decoding([PNG, FIVE], mode="raw", channels=3), {"channels": "any"}),
    Case("which DecodeNpy reads", decoding(npy(CHW)), arrays(CHW)),
    Case("which DecodeVideo reads", decoding(CLIP.read_bytes()), steps(CLIP.read_bytes(), VIDEO)),
    Case(
        "put it before the other image steps",
        steps(PNG, RESIZE, fl.DecodeImage("L")),
        steps(PNG, fl.DecodeImage("L"), RESIZE),
    ),
    Case('as in "jpg;jpeg;png"', mixed_shard, {"column": "jpg;jpeg;png"}),
]

DOWNLOAD = "put Download() before it"
PATHS = [
    *(
        Case(DOWNLOAD, partial(by_path, contents, step), {"downloads": True})
        for contents, step in [
            (PNG, RESIZE),
            (npy(CHW), fl.DecodeNpy()),
            (CLIP.read_bytes(), VIDEO),
        ]
    ),
    *(
        Case(
            f'transform("{name}.path", Download(), into="{name}.bytes")',
            partial(with_paths, name, step, bytes_type=bytes_type),
            {"downloads": True},
        )
        for name, step in [("image", RESIZE), ("video", VIDEO)]
        for bytes_type in ("binary", "null")
    ),
]

RECORDS = np.zeros(2, [("a", "f4"), ("b", "i4")])
ARRAYS = [
    Case(
        "save each field as an array", arrays(RECORDS), arrays(RECORDS["a"]), arrays(RECORDS["b"])
    ),
    Case("one array of plain numbers", arrays(np.array([1, 2], object)), arrays(np.array([1, 2]))),
    Case(
        "save each array with numpy.save", steps(b"PK\3\4" + bytes(99), fl.DecodeNpy()), arrays(CHW)
    ),
    Case(
        "a dtype that holds them all",
        partial(arrays(CHW, np.float32(CHW) / 2), dtype="uint8"),
        {"dtype": "float32"},
    ),
    Case(
        "pass a shape to say which rows are right",
        arrays(CHW, CHW[0]),
        lambda: arrays(CHW, CHW[0])(shape=CHW.shape).take([0]),
    ),
    Case(
        "put it before the image steps",
        steps(PIXELS, RESIZE, fl.AsImage("HWC")),
        steps(PIXELS, fl.AsImage("HWC"), RESIZE),
    ),
]

FLOATS, ERASE = np.float32(CHW), fl.RandomErasing(1, value="random")
STEPS = [
    Case("write feedline.Resize(...)", steps(PNG, fl.Resize), steps(PNG, fl.Resize(4))),
    Case(
        "one by one, as in *steps", steps(PNG, [RESIZE, NORMALIZE]), steps(PNG, RESIZE, NORMALIZE)
    ),
    Case(
        'transform("image", Resize(256))',
        lambda: rows(image=[PNG]).transform(RESIZE),
        steps(PNG, fl.Resize(256)),
    ),
    Case(
        "resize it first or pass pad_if_needed=True",
        steps(PNG, fl.RandomCrop(9)),
        steps(PNG, fl.Resize(9), fl.RandomCrop(9)),
        steps(PNG, fl.RandomCrop(9, pad_if_needed=True)),
    ),
    Case("put it after Normalize", steps(PNG, ERASE), steps(PNG, NORMALIZE, ERASE)),
    Case("put it before Normalize", steps(PNG, NORMALIZE, RESIZE), steps(PNG, RESIZE, NORMALIZE)),
    Case(
        "put it before Normalize or Cast",
        steps(PNG, fl.DecodeImage(), fl.Cast("float16"), RESIZE),
        steps(PNG, RESIZE, fl.Cast("float16")),
    ),
    Case(
        'put Cast("float32") before it',
        steps(np.int16(CHW), RESIZE),
        steps(np.int16(CHW), fl.Cast("float32"), RESIZE),
    ),
    Case(
        "put DecodeImage() before it",
        steps(PNG, fl.Cast("float32")),
        steps(PNG, fl.DecodeImage(), fl.Cast("float32")),
    ),
    Case(
        "leave it out or, if a Cast has widened them, put it before that",
        steps(CHW, fl.Cast("float32"), fl.RandAugment()),
        steps(CHW, fl.RandAugment(), fl.Cast("float32")),
    ),
    Case(
        "put it outside",
        steps(PNG, fl.RandomApply([RESIZE, NORMALIZE])),
        steps(PNG, fl.RandomApply([RESIZE]), NORMALIZE),
    ),
    Case(
        'put AsImage("CHW") first if it is the width',
        partial(narrow_images, RESIZE),
        partial(narrow_images, fl.AsImage("CHW"), RESIZE),
    ),
    Case(
        'put AsImage("HWC") first if that axis is the height',
        partial(low_images, RESIZE),
        partial(low_images, fl.AsImage("HWC"), RESIZE),
        gives={"image": np.ones((2, 6, 4, 4)).tolist()},
    ),
    Case(
        "fill must be a number, or a finite number for each channel, not",
        lambda fill=(0, np.nan, 0): steps(FLOATS, fl.Pad(1, fill))(),
        {"fill": np.nan},
        {"fill": (0, 1, 0)},
    ),
    Case("area is width times height", partial(fl.ResizeToBucket, area=512), {"area": 1024 * 1024}),
    Case("use AutoAugment()", partial(fl.TimmAugment, "original"), steps(PNG, fl.AutoAugment())),
]

MIXUP = fl.TimmMixup(num_classes=2)
UNLIKE = PNG, encoded(Image.new("RGB", (5, 5)), "PNG")
MIXING = [
    Case(
        "pass prob=0",
        lambda: fl.TimmMixup(0),
        mixup(RESIZE, fl.TimmMixup(prob=0, num_classes=2, label_smoothing=0.5)),
        gives={"label": [[0.75, 0.25], [0.25, 0.75]]},
    ),
    Case("after the step that crops or resizes", mixup(MIXUP, RESIZE), mixup(RESIZE, MIXUP)),
    Case(
        "crop or resize them to one size first",
        mixup(fl.DecodeImage(), MIXUP, images=UNLIKE),
        mixup(RESIZE, MIXUP, images=UNLIKE),
    ),
    Case(
        "set num_classes",
        mixup(RESIZE, MIXUP, labels=(0, 2)),
        mixup(RESIZE, fl.TimmMixup(num_classes=3), labels=(0, 2)),
    ),
    Case(
        "with multi_label=True",
        mixup(RESIZE, MIXUP, labels=np.eye(2)),
        mixup(RESIZE, fl.TimmMixup(num_classes=2, multi_label=True), labels=np.eye(2)),
    ),
]


@pytest.mark.parametrize("case", DECODING + PATHS + ARRAYS + STEPS + MIXING, ids=str)
def test_images(case):
    case.follow()


@pytest.mark.parametrize(
    "sizes", [[(6, 8)] * 2, [(160, 224)] * 2, [(32, 32)] * 2, [(9, 5), (9, 7)]]
)
@pytest.mark.parametrize("uneven", [[], ["image"]])
@pytest.mark.parametrize("mode", ["L", "LA", "RGBA"])
def test_the_width_of_images_of_mixed_modes_is_not_taken_for_channels(sizes, uneven, mode):
    images = Image.new("RGB", sizes[0], "white"), Image.new(mode, sizes[1], "white")

    def resized(convert=lambda image: image):
        items = [{"image": convert(image)} for image in images]
        return fl.from_sequence(items, uneven=uneven).transform("image", RESIZE)

    Case(
        "convert images of mixed modes to one first",
        resized,
        {"convert": lambda image: image.convert("RGB")},
        gives={"image": np.full((2, 3, 4, 4), 255).tolist()},
    ).follow()


PILLOW_SOURCES = {
    "from_sequence": lambda images: fl.from_sequence([{"image": image} for image in images]),
    "from_arrays": lambda images: rows(image=images),
    "map_batches": lambda images: rows(n=[0, 1]).map_batches(
        lambda batch: {"image": [images[n] for n in batch["n"]]}
    ),
    "transform": lambda images: rows(image=np.arange(2, dtype=np.uint8).reshape(2, 1, 1)).transform(
        "image", lambda dot: images[dot.getpixel((0, 0))]
    ),
}


@pytest.mark.parametrize("width", [1, 3, 4])
@pytest.mark.parametrize("source", PILLOW_SOURCES)
def test_thin_images_of_mixed_modes_keep_their_channels(source, width):
    pixels = PIXELS[:, :width]
    dataset = PILLOW_SOURCES[source]([Image.fromarray(pixels), Image.fromarray(pixels[..., 0])])
    upside_down = pixels[::-1].transpose(2, 0, 1)
    for flip in fl.RandomVerticalFlip(1), lambda image: image.flip(1):
        flipped = [row["image"].tolist() for row in dataset.transform("image", flip)]
        assert flipped == [upside_down.tolist(), upside_down[:1].tolist()]
