"""Objects whose pickles every later release must load. They name no path and no test's function."""

import copy
import operator

import numpy as np
import pyarrow as pa

import feedline as fl
import feedline.ray
from compatibility import pipelines
from compatibility.pipelines import (
    BOX_STEPS,
    COLLATORS,
    MIXUPS,
    STEPS,
    Pipeline,
    augmented,
    detected,
    documents,
    masked,
    pixels,
    table,
    with_masks,
    with_objects,
)
from support.paths import SAMPLES


def _numbers():
    return fl.from_arrow(pa.table({"id": range(12), "x": [n / 4 for n in range(12)]}))


def _composition():
    first, second = _numbers().split(0.5, seed=1)
    scaled = fl.MinMaxScaler(["x"]).fit(first).transform(second)
    parts = [fl.concat([scaled, scaled.take([2, 0])]), scaled.resample(np.arange(6), rows=9)]
    return fl.mix(parts, [1, 2], stop="repeat").rename({"x": "y"}).limit(14)


def _through_every_step():
    """A dataset saves its steps in another form than a step's own pickle has."""
    dataset = pixels(1)
    for name, step in STEPS.items():
        dataset = dataset.transform("image", step, into=name)
    return dataset


def _data_error():
    try:
        fl.from_arrays({"image": [b"not an image"]}).transform("image", fl.Resize(4))[0]
    except fl.DataError as error:
        return error
    raise AssertionError("the row was decoded")


def make_objects():
    fitted = fl.SimpleImputer(["x"]), fl.StandardScaler(["x"]), fl.OneHotEncoder()
    return {
        **STEPS,
        **BOX_STEPS,
        **MIXUPS,
        **COLLATORS,
        "Chain": fl.Chain(*fitted).fit(table()),
        "LabelEncoder": fl.LabelEncoder("kind").fit(table()),
        "Storage": fl.Storage(region="eu-west-1", anonymous=True, retries=3, disk_cache="1MB"),
        "Download": fl.Download(storage=fl.Storage(retries=2)),
        "Field": fl.Field("uint8", (3, None, 4)),
        "DataError": _data_error(),
        "cached images": augmented(pixels(2).transform("image", fl.Resize(9)).cache()),
        "masked images": masked(with_masks(1)),
        "composition": _composition(),
        "callbacks": fl.from_sequence(range(9), columns=["id"]).map(dict).map_batches(dict),
        "AsImage": fl.AsImage("HWC"),
        "DecodeNpy": fl.DecodeNpy(dtype="float32"),
        "DecodeImage": fl.DecodeImage("raw", dtype="uint16"),
        "HashEncoder": fl.HashEncoder(97, columns=["id", "kind"]),
        "Storage with headers": fl.Storage(
            headers={"X-Team": "vision"}, addressing="path", requester_pays=True
        ),
        "Download that skips": fl.Download(unreachable="bad_row"),
        "Workers": feedline.ray.Workers(3, num_cpus=2, memory=2**30),
        "every image step": _through_every_step(),
        "objects": detected(with_objects(1), fl.RandomHorizontalFlip(), *BOX_STEPS.values()),
        "mixed-up images": pipelines.mixed_up(MIXUPS["TimmMixup by elem"], rows=2),
        "wide pixels": augmented(pipelines.wide_pixels("uint16", rows=1)),
        "best-fit packs": documents().pack("input_ids", 6, pad=77),
        "concatenated packs": documents().pack("input_ids", 6, strategy="concat", eos=99),
        "phases": pipelines.in_phases(),
        "filtered": _numbers().filter(operator.itemgetter("id")),
        "flat map": _numbers().flat_map(pipelines.twice),
        "kept rows": _numbers().map(dict).materialize(key="stored"),
        "Arrow batches": _numbers().map_batches(copy.copy, batch_format="pyarrow"),
        "nested": fl.from_arrow(pa.table({"rings": [[[1, 2], [3]], [], [[4]]]})),
    }


def _apply(step):
    """Returns a dataset in which the step is given the kind of column that it takes."""
    if type(step).__name__ in BOX_STEPS:
        return detected(with_objects(), step)
    if isinstance(step, fl.TimmMixup):
        return pipelines.mixed_up(step)
    if isinstance(step, fl.DecodeNpy):
        return pipelines.copies("depths.npy").transform("image", step)
    if isinstance(step, fl.DecodeImage):
        return pipelines.copies("rasters/c.pgm").transform("image", step)
    return pixels().transform("image", step)


def behaviour(thing):
    """Returns what a user sees of the object, in a form that JSON can hold."""
    if isinstance(thing, fl.Dataset):
        return Pipeline(lambda: thing).digests()
    if isinstance(thing, fl.Preprocessor):
        return behaviour(thing.transform(table()))
    if isinstance(thing, fl.Storage):
        return behaviour(fl.Download(storage=thing))
    if isinstance(thing, fl.Download):
        paths = fl.from_arrays({"file": [str(SAMPLES / "table.csv")]})
        return behaviour(paths.transform("file", thing))
    if isinstance(thing, fl.Step):
        return behaviour(_apply(thing))
    if isinstance(thing, fl.Padded | fl.Jagged):
        return Pipeline(documents, {"collate": {"input_ids": thing}}).digests()
    if isinstance(thing, fl.DataError):
        return [str(thing), thing.row]
    return repr(thing)
