"""Rules for the transforms that change an image's class, dtype or range.

Most of these make no step. They only note in the form what `forms.apply_scaling` has to do.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from feedline import _arguments
from feedline._steps import CenterCrop
from feedline._transforms.forms import HIGHEST_VALUES, PILLOW_MODES, Form, Scaling, Translation
from feedline._transforms.rules import entry_for, require, resizing, rule

_FLOATS = "float32", "float16", "bfloat16"


def _as_tensor(form: Form) -> Form:
    return form if form.is_tensor else replace(form, container="tensor")


def _convert(form: Form, dtype: Any, scales: bool) -> Form:
    """`scales` says whether the range of whole numbers corresponds to floats from 0 to 1."""
    wanted, pending = _arguments.dtype_name(dtype), form.pending
    held = pending.dtype if pending else form.dtype
    if wanted == held:
        return form
    if scales and wanted == form.dtype == "uint8" and pending == Scaling("float32", 255):
        return replace(form, pending=None)
    require(wanted in _FLOATS and held in HIGHEST_VALUES, f"it converts {held} to {wanted}")
    scaling = pending or Scaling(wanted, HIGHEST_VALUES[held] if scales else 1)
    return replace(form, pending=replace(scaling, dtype=wanted))


def _per_channel(values: Any) -> tuple[float, ...]:
    array = np.asarray(values.tolist() if hasattr(values, "tolist") else values, float)
    is_plain = array.ndim <= 1 or array.shape[1:] == (1, 1)
    require(is_plain and array.size, "its mean or std is not a number for each channel")
    return tuple(array.ravel().tolist())


@rule("torch.Identity", "v2.Identity")
def _identity(transform: Any, form: Form) -> Translation:
    return [], form


@rule("v2.PILToTensor", "timm.MaybePILToTensor")
def _maybe_pil_to_tensor(transform: Any, form: Form) -> Translation:
    return [], _as_tensor(form)


@rule("v1.PILToTensor")
def _pil_to_tensor(transform: Any, form: Form) -> Translation:
    require(not form.is_tensor, "it is given a tensor")
    return [], _as_tensor(form)


@rule("v2.ToTensor", "timm.MaybeToTensor")
def _maybe_to_tensor(transform: Any, form: Form) -> Translation:
    if form.is_tensor:
        return [], form
    return [], _convert(_as_tensor(form), sys.modules["torch"].get_default_dtype(), scales=True)


@rule("v1.ToTensor")
def _to_tensor(transform: Any, form: Form) -> Translation:
    require(not form.is_tensor, "it is given a tensor")
    return _maybe_to_tensor(transform, form)


@rule("timm.ToTensor")
def _to_unscaled_tensor(transform: Any, form: Form, *, dtype: Any) -> Translation:
    require(not form.is_tensor, "it is given a tensor")
    return [], _convert(_as_tensor(form), dtype, scales=False)


@rule("timm.ToNumpy")
def _to_numpy(transform: Any, form: Form) -> Translation:
    require(not form.is_tensor, "it is given a tensor")
    return [], replace(form, container="array")


@rule("v2.ToImage")
def _to_image(transform: Any, form: Form) -> Translation:
    return [], replace(form, container="image")


@rule("v2.ToPureTensor")
def _to_pure_tensor(transform: Any, form: Form) -> Translation:
    return [], replace(form, container="tensor") if form.is_tensor else form


@rule("ToPILImage")
def _to_pillow(transform: Any, form: Form, *, mode: Any) -> Translation:
    own_mode = PILLOW_MODES.get(form.channels or 0)
    require(own_mode and not form.is_clip, "it is not given one image")
    require(mode in (None, own_mode), f"its mode is {mode}")
    return [], replace(_convert(form, "uint8", scales=True), container="pillow")


@rule("v1.ConvertImageDtype")
def _convert_dtype(transform: Any, form: Form, *, dtype: Any) -> Translation:
    require(form.is_tensor, "it is given a Pillow image")
    return [], _convert(form, dtype, scales=True)


@rule("v2.ToDtype")
def _to_dtype(transform: Any, form: Form, *, dtype: Any, scale: Any) -> Translation:
    wanted = entry_for(form, dtype) if form.is_tensor else None
    return [], form if wanted is None else _convert(form, wanted, scale)


@rule("v2.ConvertImageDtype")
def _maybe_convert_dtype(transform: Any, form: Form, *, dtype: Any) -> Translation:
    return _to_dtype(transform, form, dtype=dtype, scale=True)


@rule("Normalize")
def normalize(transform: Any, form: Form, *, mean: Any, std: Any, inplace: Any) -> Translation:
    require(form.pending or form.dtype == "float32", "it is not given float32")
    scaling = form.pending or Scaling("float32")
    require(not scaling.mean, "it comes after Normalize")
    scaling = replace(scaling, mean=_per_channel(mean), std=_per_channel(std))
    return [], replace(form, pending=scaling)


@rule("v1.ObjectDetection")
def _detection_preset(transform: Any, form: Form) -> Translation:
    return [], _convert(_as_tensor(form), "float32", scales=True)


@rule("v1.ImageClassification", "v1.SemanticSegmentation")
def _weights_preset(
    transform: Any,
    form: Form,
    *,
    resize_size: Any,
    mean: Any,
    std: Any,
    interpolation: Any,
    antialias: Any,
    crop_size: Any = None,
) -> Translation:
    """Translates the presets that `weights.transforms()` returns."""
    steps: list[Any] = []
    if resize_size is not None:
        # The preset for segmentation resizes only if the size is a list.
        require(crop_size or isinstance(resize_size, list), "its resize_size is not a list")
        steps, form = resizing(form, "Resize", interpolation, antialias, size=resize_size)
    if crop_size is not None:
        steps.append(CenterCrop(crop_size))
    form = _convert(_as_tensor(form), "float32", scales=True)
    return steps, normalize(transform, form, mean=mean, std=std, inplace=False)[1]
