"""Wrappers that turn the engine's memory into a framework's arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline import _arguments
from feedline._arrays import Wrapper, as_numpy, require
from feedline._errors import DataError


def torch_wrapper() -> Wrapper:
    torch = require("torch", 'to="torch"')

    def as_torch(dtype: str, memory: Any, shape: tuple[int, ...]) -> Any:
        if dtype == "bfloat16":
            return torch.from_numpy(as_numpy("int16", memory, shape)).view(torch.bfloat16)
        return torch.from_numpy(as_numpy(dtype, memory, shape))

    return as_torch


def _narrow(values: np.ndarray[Any, Any], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    with np.errstate(over="ignore"):
        narrowed = values.astype(dtype)
    changed = np.isinf(narrowed) != np.isinf(values) if dtype.kind == "f" else narrowed != values
    if changed.any():
        raise DataError(
            f"JAX would make {values.dtype} into {dtype}, which cannot hold {values[changed][0]}; "
            'set jax.config.update("jax_enable_x64", True), or leave that column out'
        )
    return narrowed


def jax_wrapper(device: Any) -> Wrapper:
    jax = require("jax", 'to="jax"')
    if isinstance(device, str):
        device = jax.local_devices(backend=device)[0]

    def as_jax(dtype: str, memory: Any, shape: tuple[int, ...]) -> Any:
        values = as_numpy(dtype, memory, shape)
        kept = jax.dtypes.canonicalize_dtype(values.dtype)
        values = values if kept == values.dtype else _narrow(values, kept)
        return jax.device_put(values, device=device, may_alias=True)

    return as_jax


def choose(to: str, device: Any) -> Wrapper:
    makers: dict[str, Callable[[], Wrapper]] = {
        "numpy": lambda: as_numpy,
        "torch": torch_wrapper,
        "jax": lambda: jax_wrapper(device),
    }
    return _arguments.choice("to", to, makers)()
