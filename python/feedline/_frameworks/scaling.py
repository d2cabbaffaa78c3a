"""Finishes uint8 pixels on a GPU. The table is the engine's, so the values are the CPU's."""

import math
from typing import Any, NamedTuple

_LEVELS = 256
# torch looks values up only by int32 or int64 indices, which would take four times the memory of
# the pixels. So a batch is finished in slices, each of which reuses the indices' memory.
_MOST_SLICES = 8
_LEAST_SLICE_PIXELS = 1 << 18


class Scaling(NamedTuple):
    table: tuple[Any, tuple[int, ...]]  # Its memory, and its shape: (channels, levels).
    dtype: str
    run: int  # How many consecutive values belong to one channel.

    @classmethod
    def of(cls, row_shape: Any, axis: int, dtype: str, table: Any) -> "Scaling":
        channels = table[1][0]
        return cls(table, dtype, math.prod(row_shape[axis + 1 :]) if channels > 1 else 1)


def look_up(torch: Any, pixels: Any, table: Any, run: int) -> Any:
    """Returns each pixel's value in a flat `table`, which has 256 values for each channel."""
    device, channels = pixels.device, table.numel() // _LEVELS
    result = torch.empty(pixels.shape, dtype=table.dtype, device=device)
    if pixels.numel() == 0:
        return result
    starts = torch.arange(0, table.numel(), _LEVELS, dtype=torch.int32, device=device).view(-1, 1)
    groups = pixels.view(-1, channels, run)
    slices = min(_MOST_SLICES, math.ceil(pixels.numel() / _LEAST_SLICE_PIXELS))
    for levels, values in zip(
        groups.chunk(slices), result.view(groups.shape).chunk(slices), strict=True
    ):
        torch.index_select(table, 0, (levels + starts).view(-1), out=values.view(-1))
    return result
