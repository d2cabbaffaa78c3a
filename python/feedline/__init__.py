"""Feedline turns the files you have into training batches, faster than the trainer can take them.

A `Dataset` describes rows, steps say what happens to a column, and a `Loader` makes batches.
"""

from feedline._arguments import Size
from feedline._augmentations import (
    ColorJitter,
    GaussianBlur,
    Pad,
    RandAugment,
    RandomAffine,
    RandomApply,
    RandomErasing,
    RandomGrayscale,
    RandomRotation,
    RandomSolarize,
    TrivialAugmentWide,
)
from feedline._collation.collators import Jagged, Padded
from feedline._dataset import Batch, Dataset, Field
from feedline._errors import DataError, FeedlineError, FeedlineWarning, StorageError
from feedline._frameworks.huggingface_datasets import from_huggingface
from feedline._loader import Loader, Stats
from feedline._native import VERSION as __version__  # noqa: N811
from feedline._preprocessors import (
    Chain,
    Concatenator,
    HashEncoder,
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
    Paths,
    concat,
    from_arrays,
    from_arrow,
    from_sequence,
    mix,
    read_csv,
    read_files,
    read_images,
    read_json,
    read_parquet,
    read_tar,
    read_text,
    read_tokens,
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
    "Batch",
    "Cast",
    "CenterCrop",
    "Chain",
    "ChannelsLast",
    "ColorJitter",
    "Concatenator",
    "DataError",
    "Dataset",
    "DecodeImage",
    "DecodeVideo",
    "Download",
    "FeedlineError",
    "FeedlineWarning",
    "Field",
    "GaussianBlur",
    "HashEncoder",
    "Jagged",
    "LabelEncoder",
    "Loader",
    "Log1p",
    "MinMaxScaler",
    "Normalize",
    "OneHotEncoder",
    "OrdinalEncoder",
    "Pad",
    "Padded",
    "Paths",
    "Preprocessor",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "SimpleImputer",
    "Size",
    "StandardScaler",
    "Stats",
    "Step",
    "Storage",
    "StorageError",
    "TrivialAugmentWide",
    "__version__",
    "concat",
    "from_arrays",
    "from_arrow",
    "from_huggingface",
    "from_sequence",
    "load_preprocessor",
    "mix",
    "read_csv",
    "read_files",
    "read_images",
    "read_json",
    "read_parquet",
    "read_tar",
    "read_text",
    "read_tokens",
    "read_videos",
]

# Pickles and tracebacks then name these as users do, and not by files that may be renamed.
for _public in map(globals().get, __all__):
    if isinstance(_public, type):
        _public.__module__ = __name__
