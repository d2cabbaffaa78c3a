"""Feedline datasets under Ray Train, for training loops that were written for Ray Data.

Give a trainer `datasets={"train": dataset}` and `dataset_config=feedline.ray.DataConfig()`.
`Workers` moves a loader's work to Ray actors, with or without Ray Train.
"""

from feedline._arrays import require as _require

_require("ray", "feedline.ray")

from feedline.ray._config import DataConfig  # noqa: E402
from feedline.ray._shard import Shard  # noqa: E402
from feedline.ray._workers import Workers  # noqa: E402

__all__ = ["DataConfig", "Shard", "Workers"]
