"""Feedline turns the files you have into training batches, faster than the trainer can take them.

A `Dataset` describes rows, steps say what happens to a column, and a `Loader` makes batches.
"""

from feedline._dataset import Dataset, Field
from feedline._errors import FeedlineError, FeedlineWarning
from feedline._loader import Loader, Stats
from feedline._native import VERSION as __version__  # noqa: N811
from feedline._preprocessors import (
    Chain,
    Concatenator,
    LabelEncoder,
    Log1p,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    Preprocessor,
    SimpleImputer,
    StandardScaler,
    load_preprocessor,
)
from feedline._sources import (
    concat,
    from_arrays,
    from_arrow,
    from_sequence,
    mix,
    read_csv,
    read_images,
    read_parquet,
    read_tar,
    read_videos,
)
from feedline._steps import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Cast,
    CenterCrop,
    ChannelsLast,
    DecodeImage,
    DecodeVideo,
    Normalize,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
    Step,
)
from feedline._storage import Download, Storage

__all__ = [
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "Cast",
    "CenterCrop",
    "Chain",
    "ChannelsLast",
    "Concatenator",
    "Dataset",
    "DecodeImage",
    "DecodeVideo",
    "Download",
    "FeedlineError",
    "FeedlineWarning",
    "Field",
    "LabelEncoder",
    "Loader",
    "Log1p",
    "MinMaxScaler",
    "Normalize",
    "OneHotEncoder",
    "OrdinalEncoder",
    "Preprocessor",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "SimpleImputer",
    "StandardScaler",
    "Stats",
    "Step",
    "Storage",
    "__version__",
    "concat",
    "from_arrays",
    "from_arrow",
    "from_sequence",
    "load_preprocessor",
    "mix",
    "read_csv",
    "read_images",
    "read_parquet",
    "read_tar",
    "read_videos",
]
