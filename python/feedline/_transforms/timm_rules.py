"""Rules for the augmentations that timm's `create_transform` uses."""

import inspect
import math
import sys
from typing import Any

from feedline._recipes.policies import TimmAugment
from feedline._steps import CenterCrop
from feedline._transforms import recognition
from feedline._transforms.colour_rules import erasing
from feedline._transforms.forms import Form, Translation, UntranslatableError
from feedline._transforms.rules import require, require_levels, resizing, rule

# timm has a second, "increasing" variant of each graded operation, but not of the steady ones.
_STEADY = (
    *("AutoContrast", "Equalize", "Invert", "Rotate", "SolarizeAdd"),
    *("ShearX", "ShearY", "TranslateXRel", "TranslateYRel"),
)
_GRADED = "Posterize", "Solarize", "Color", "Contrast", "Brightness", "Sharpness"
_INCREASING = tuple(f"{name}Increasing" for name in _GRADED)
_THREE_AUGMENT = "SolarizeIncreasing", "Desaturate", "GaussianBlur"

# timm keeps the operations and not the string that chose them. For each section of such a string,
# these are the operations, and their weights if they are drawn without replacement.
_UNIFORM_SETS = {"inc0": _STEADY + _GRADED, "inc1": _STEADY + _INCREASING, "t3a": _THREE_AUGMENT}
_WEIGHTED_SETS = {
    "t3aw": dict.fromkeys(_INCREASING + _STEADY[:3], 1)
    | dict.fromkeys(_THREE_AUGMENT, 6)
    | {"Rotate": 3, "ShearX": 2, "ShearY": 2},
    "tweights": dict.fromkeys(_STEADY + _INCREASING, 1)
    | dict.fromkeys(["ColorIncreasing", "SharpnessIncreasing", "AutoContrast"], 5)
    | {"Rotate": 60, "ShearX": 40, "ShearY": 40, "TranslateXRel": 20, "TranslateYRel": 20},
}
_SHIFT_SHARE = 0.45  # This is timm's default translate_pct, and the only one that the step has.
_UNIFORM_DEVIATION = 101  # In a string, any mstd over 100 makes the magnitude uniform.


@rule("timm.RandomResizedCropAndInterpolation")
def _resized_crop(
    transform: Any, form: Form, *, size: Any, scale: Any, ratio: Any, interpolation: Any
) -> Translation:
    sizes = {"size": size, "scale": scale, "ratio": ratio}
    # timm leaves `antialias` at torchvision's default, which was off before release 0.17.
    resized_crop = sys.modules["torchvision.transforms.functional"].resized_crop
    antialias = inspect.signature(resized_crop).parameters["antialias"].default
    return resizing(form, "RandomResizedCrop", interpolation, antialias, **sizes)


@rule("timm.CenterCropOrPad")
def _crop_or_pad(
    transform: Any, form: Form, *, size: Any, fill: Any, padding_mode: Any
) -> Translation:
    require(padding_mode == "constant" and form.unscale(fill) == 0, "its border is not black")
    return [CenterCrop(size)], form


@rule("timm.RandomErasing")
def _erase(
    transform: Any,
    form: Form,
    *,
    probability: Any,
    min_area: Any,
    max_area: Any,
    log_aspect_ratio: Any,
    min_count: Any,
    max_count: Any,
    num_splits: Any,
    mode: Any,
    rand_color: Any,
    per_pixel: Any,
    device: Any,
) -> Translation:
    require(form.is_tensor and not form.is_clip, "it is not given one image as a tensor")
    require(min_count == max_count == 1, "it erases several rectangles")
    require(not rand_color, 'its mode is "rand"')
    ratio = [math.exp(bound) for bound in log_aspect_ratio]
    value = "random" if per_pixel else 0
    return erasing(form, value, p=probability, scale=(min_area, max_area), ratio=ratio)


def _find_set(names: list[str], chances: Any) -> str:
    """Returns the section of a config string, such as "inc1", that chooses these operations."""
    if chances is None:
        for section, operations in _UNIFORM_SETS.items():
            if sorted(names) == sorted(operations):
                return section
    else:
        for section, weights in _WEIGHTED_SETS.items():
            total, given = sum(weights.values()), zip(names, chances, strict=True)
            if sorted(names) == sorted(weights) and all(
                math.isclose(chance, weights[name] / total) for name, chance in given
            ):
                return section
    raise UntranslatableError("it has a set of operations of its own")


def _settings_of(operation: Any) -> dict[str, Any]:
    """Returns all that an operation holds besides what its name stands for."""
    require(recognition.exact_name(operation) == "timm.AugmentOp", "an operation is not timm's")
    module = sys.modules[type(operation).__module__]
    settings = recognition.arguments_of(operation)
    name, functions = settings.pop("name"), (settings.pop("aug_fn"), settings.pop("level_fn"))
    is_usual = functions == (module.NAME_TO_OP[name], module.LEVEL_TO_ARG[name])
    require(is_usual and all(map(recognition.is_library_code, functions)), f"{name} was changed")
    return settings


def _describe_strength(
    *, prob: Any, magnitude: Any, magnitude_std: Any, magnitude_max: Any, hparams: Any
) -> str:
    require(hparams.get("translate_pct", _SHIFT_SHARE) == _SHIFT_SHARE, "it has a translate_pct")
    require(magnitude_std <= 100 or math.isinf(magnitude_std), "its magnitude_std is over 100")
    deviation = min(magnitude_std, _UNIFORM_DEVIATION)
    return f"m{magnitude}-mstd{deviation}-mmax{magnitude_max or 0}-p{prob}"


@rule("timm.RandAugment")
def _rand_augment(
    transform: Any, form: Form, *, ops: Any, num_layers: Any, choice_weights: Any
) -> Translation:
    require(not form.is_tensor, "it is given a tensor")
    require_levels(form)
    settings, *others = map(_settings_of, ops)
    require(all(other == settings for other in others), "its operations differ in their settings")
    section = _find_set([operation.name for operation in ops], choice_weights)
    warps = settings.pop("kwargs")
    config = f"rand-{_describe_strength(**settings)}-n{num_layers}-{section}"
    return [TimmAugment(config, interpolation=warps["resample"], fill=warps["fillcolor"])], form
