"""Augmentation policies: torchvision's AutoAugment, and the steps of timm's recipes."""

from collections.abc import Sequence
from typing import Any, Literal

from feedline._augmentations import Numbers
from feedline._steps import Step, filter_name


class AutoAugment(Step):
    """Applies one of a learnt policy's 25 pairs of operations.

    `policy` is "imagenet", "cifar10" or "svhn", or torchvision's AutoAugmentPolicy.
    """

    def __init__(
        self, policy: Any = "imagenet", interpolation: Any = "nearest", fill: Numbers | None = None
    ) -> None:
        super().__init__(
            "AutoAugment",
            policy=getattr(policy, "value", policy),
            interpolation=filter_name(interpolation),
            fill=fill,
        )


class TimmAugment(Step):
    """timm's RandAugment, from a `config` such as "rand-m9-mstd0.5-inc1".

    `interpolation` and `fill` serve the operations that shear, shift and rotate.
    """

    def __init__(
        self, config: str, *, interpolation: Any = "bilinear", fill: Numbers = 128
    ) -> None:
        super().__init__(
            "TimmAugment", config=config, interpolation=filter_name(interpolation), fill=fill
        )


class TimmMixup(Step):
    """Mixup and CutMix, with the arguments of timm's Mixup.

    Each image of a batch is mixed with another. The labels become float32, with a probability for
    each class. The step is fastest before `Normalize`.

    Args:
        mixup_alpha, cutmix_alpha: The parameter of the beta distribution from which each method
            draws the images' shares. 0 turns the method off.
        cutmix_minmax: Turns CutMix on, with the least and the most for its rectangle's sides, as
            shares of the image's.
        prob: The probability of mixing at all.
        switch_prob: The probability of CutMix, if both methods are on.
        mode: Whether those choices are drawn once for the batch, for each pair or for each image.
        correct_lam: Corrects the labels' shares where the image's edge cuts the rectangle.
        label_smoothing: The share of the probability that is spread evenly over the classes.
        num_classes: The number of classes.
        multi_label: True if a label has a number for each class, and not one class's number.
        label: The column of labels.
    """

    def __init__(
        self,
        mixup_alpha: float = 1.0,
        cutmix_alpha: float = 0.0,
        cutmix_minmax: Sequence[float] | None = None,
        prob: float = 1.0,
        switch_prob: float = 0.5,
        mode: Literal["batch", "pair", "elem"] = "batch",
        correct_lam: bool = True,
        label_smoothing: float = 0.1,
        num_classes: int = 1000,
        multi_label: bool = False,
        *,
        label: str = "label",
    ) -> None:
        super().__init__(
            "TimmMixup",
            mixup_alpha=mixup_alpha,
            cutmix_alpha=cutmix_alpha,
            cutmix_minmax=cutmix_minmax,
            prob=prob,
            switch_prob=switch_prob,
            mode=mode,
            correct_lam=correct_lam,
            label_smoothing=label_smoothing,
            num_classes=num_classes,
            multi_label=multi_label,
            label=label,
        )
