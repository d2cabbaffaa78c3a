"""Generated documents for the parts that pack, as Megatron's .bin and .idx."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

PACK_LENGTH = 4096
MEAN_LENGTH = 825  # of draw_lengths


def draw_lengths(count: int, seed: int = 0) -> Any:
    """They are log-normal, as those of web pages are. The median is 500 tokens."""
    return np.random.default_rng(seed).lognormal(np.log(500), 1, count).astype("<i4") + 1


def write_idx(path: Path, lengths: Any) -> None:
    """Describes a .bin of uint16 tokens."""
    version, uint16, count = 1, 8, len(lengths)
    with path.open("wb") as idx:
        idx.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", version, uint16, count, count + 1))
        idx.write(lengths)
        idx.write(2 * (np.cumsum(lengths, dtype="<i8") - lengths))
        idx.write(np.arange(count + 1, dtype="<i8").data)
