"""Objects whose pickles every later release must load. They name no path and no test's function."""

import numpy as np
import pyarrow as pa

import feedline as fl
from compatibility.pipelines import STEPS, Pipeline, augmented, masked, pixels, table, with_masks
from support.paths import SAMPLES


def _numbers():
    return fl.from_arrow(pa.table({"id": range(12), "x": [n / 4 for n in range(12)]}))


def _composition():
    first, second = _numbers().split(0.5, seed=1)
    scaled = fl.MinMaxScaler(["x"]).fit(first).transform(second)
    parts = [fl.concat([scaled, scaled.take([2, 0])]), scaled.resample(np.arange(6), rows=9)]
    return fl.mix(parts, [1, 2], stop="repeat").rename({"x": "y"}).limit(14)


def _data_error():
    try:
        fl.from_arrays({"image": [b"not an image"]}).transform("image", fl.Resize(4))[0]
    except fl.DataError as error:
        return error
    raise AssertionError("the row was decoded")


def make_objects():
    fitted = fl.SimpleImputer(["x"]), fl.StandardScaler(["x"]), fl.OneHotEncoder()
    return {
        "RandomAffine": STEPS["RandomAffine"],
        "RandomApply": STEPS["RandomApply"],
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
    }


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
        return behaviour(pixels().transform("image", thing))
    if isinstance(thing, fl.DataError):
        return [str(thing), thing.row]
    return repr(thing)
