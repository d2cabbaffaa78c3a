"""Each training recipe, as Feedline's steps and as torchvision's. Both have the same names.

The DeiT recipes are timm's instead, and their peer is in timm_loader.py.
"""

from collections.abc import Callable
from typing import Any

SIZE = 224
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
VIEWS = {"plain": 1, "reference": 1, "simclr": 2, "validation": 1, "deit": 1, "deit_mixup": 1}

DEIT_POLICY = "rand-m9-mstd0.5-inc1"
DEIT_ERASING = 0.25
DEIT_MIXUP: dict[str, Any] = {"mixup_alpha": 0.8, "cutmix_alpha": 1.0}


def _on_levels(recipe: str, steps: Any, bilinear: Any) -> list[Any]:
    if recipe == "validation":
        return [steps.Resize(256), steps.CenterCrop(SIZE)]
    crop = [steps.RandomResizedCrop(SIZE), steps.RandomHorizontalFlip()]
    if recipe == "reference":
        return [*crop, steps.TrivialAugmentWide(interpolation=bilinear)]
    if recipe == "simclr":
        jitter = steps.RandomApply([steps.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8)
        blur = steps.RandomApply([steps.GaussianBlur(23)], p=0.5)
        return [*crop, jitter, steps.RandomGrayscale(0.2), blur]
    return crop


def _on_floats(recipe: str, steps: Any) -> list[Any]:
    return [steps.RandomErasing(0.1, inplace=True)] if recipe == "reference" else []


def _deit(recipe: str, fl: Any) -> list[Any]:
    fill = [round(255 * mean) for mean in MEAN]
    return [
        fl.RandomResizedCrop(SIZE, interpolation="bicubic"),
        fl.RandomHorizontalFlip(),
        fl.TimmAugment(DEIT_POLICY, interpolation="bicubic", fill=fill),
        *[fl.TimmMixup(**DEIT_MIXUP)] * (recipe == "deit_mixup"),
        fl.Normalize(MEAN, STD),
        fl.RandomErasing(DEIT_ERASING, (0.02, 1 / 3), (0.3, 1 / 0.3), value="random"),
    ]


def with_feedline(recipe: str, dataset: Any) -> Any:
    """The views are the columns view0, view1 and so on."""
    import feedline as fl

    if recipe.startswith("deit"):
        return dataset.transform("image", *_deit(recipe, fl), into="view0")
    steps = *_on_levels(recipe, fl, "bilinear"), fl.Normalize(MEAN, STD), *_on_floats(recipe, fl)
    for view in range(VIEWS[recipe]):
        dataset = dataset.transform("image", *steps, into=f"view{view}")
    return dataset


def with_torchvision(recipe: str, *, pillow: bool) -> Callable[[bytes], list[Any]]:
    """From a file's bytes to its views, through Pillow's images or through uint8 tensors."""
    import io

    import torch
    from PIL import Image
    from torchvision.io import ImageReadMode, decode_image
    from torchvision.transforms import InterpolationMode, v2

    # Normalize is ten times slower on the decoder's layout.
    to_tensor = [v2.PILToTensor()] * pillow + [torch.Tensor.contiguous]
    steps = v2.Compose(
        [
            *_on_levels(recipe, v2, InterpolationMode.BILINEAR),
            *to_tensor,
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(MEAN, STD, inplace=True),
            *_on_floats(recipe, v2),
        ]
    )

    def views(data: bytes) -> list[Any]:
        if pillow:
            image = Image.open(io.BytesIO(data)).convert("RGB")
        else:
            encoded = torch.frombuffer(bytearray(data), dtype=torch.uint8)
            image = decode_image(encoded, ImageReadMode.RGB)
        return [steps(image) for _ in range(VIEWS[recipe])]

    return views
