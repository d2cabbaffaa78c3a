"""An image dataset's transforms, and which of them run in C.

The *opening* is the transforms that the engine applies as it decodes a file. The user's own
transforms are called here, one image at a time and in their order, as the dataset would call them.
Between them, each passage of known transforms is applied in C, on the same thread.
"""

from typing import Any, Self

import numpy as np
import torch

from feedline import _native
from feedline._errors import FeedlineError
from feedline._steps import AsImage, ChannelsLast, Step
from feedline._transforms import forms, translation, wrappers
from feedline._transforms.forms import Form
from feedline._transforms.translation import Prefix
from feedline.torch._order import mix_seed

LOADED = Form("pillow", "uint8", 3)
"""The form in which torchvision's datasets load every image."""

# Copying an image to C and back costs about as much as one transform.
_SHORTEST_PASSAGE = 2


def _ending(form: Form) -> list[Step]:
    """Returns the steps that lay pixels out as the form's container takes them."""
    return [ChannelsLast()] if form.container == "pillow" else []


def _to_python(form: Form, pixels: Any) -> Any:
    """Wraps the result of steps that end with `_ending(form)` in the form's container."""
    if form.container == "pillow":
        return forms.to_pillow(np.asarray(pixels))
    return forms.to_python(form.container, pixels)


class _Passage:
    """Known transforms that follow one of the user's own."""

    def __init__(self, form: Form, prefix: Prefix) -> None:
        self.count, self._result = prefix.count, prefix.form
        steps = [AsImage("CHW"), *prefix.steps, *_ending(prefix.form)]
        self._runner = _native.create_step_runner(*(step._handle for step in steps))
        self._dtype = form.dtype

    def apply(self, image: Any, seed: int) -> Any:
        is_tensor = isinstance(image, torch.Tensor)
        pixels = image.numpy() if is_tensor else forms.from_pillow(image)
        dtype, result = _native.run_steps(self._runner, self._dtype, pixels, seed)
        return _to_python(self._result, forms.wrap_pixels(dtype, *result))


def _can_go_to_c(form: Form, image: Any) -> bool:
    if form.is_clip or form.dtype not in forms.HIGHEST_VALUES:
        return False
    return not form.is_tensor or (
        image.is_cpu and image.layout == torch.strided and not image.requires_grad
    )


class Chain:
    """The transforms that one dataset applies to each image, in order."""

    def __init__(self, transforms: list[Any], prefix: Prefix, loader_obstacle: str | None) -> None:
        """`prefix` translates the first of the transforms.

        `loader_obstacle` says why the engine cannot load the files, if it cannot.
        """
        self._transforms = transforms
        self._passages: dict[tuple[int, Form], _Passage | None] = {}
        # A transform of the user's own must get Pillow's image, which has the file's metadata.
        self.opening = prefix if prefix.count > 0 and not loader_obstacle else None
        self._why_not_loaded = loader_obstacle or (
            "the first transform needs Pillow's own image"
            if self._transforms
            else "without a transform, the samples are Pillow's own images"
        )
        self.obstacle: str | None = None  # Why the opening alone does not give finished tensors.
        if not self.opening:
            self.obstacle = self._why_not_loaded
        elif prefix.reason:
            self.obstacle = f"{wrappers.name_of(self._transforms[prefix.count])} runs in Python"
        elif not prefix.form.is_tensor:
            self.obstacle = "its samples are not tensors"

    @classmethod
    def of(cls, transform: Any, loader_obstacle: str | None) -> Self:
        transforms = [] if transform is None else wrappers.flatten(transform)
        return cls(transforms, translation.translate_prefix(transforms, LOADED), loader_obstacle)

    def opening_steps(self) -> list[Step]:
        return self.opening.steps + _ending(self.opening.form) if self.opening else []

    def signature(self) -> list[Any]:
        """Two chains have equal signatures if their openings have the same steps."""
        return [step.__getstate__() for step in self.opening_steps()]

    def _find_passage(self, position: int, form: Form) -> _Passage | None:
        if (position, form) not in self._passages:
            prefix = translation.translate_prefix(self._transforms[position:], form)
            is_worth_it = prefix.count >= _SHORTEST_PASSAGE
            self._passages[position, form] = _Passage(form, prefix) if is_worth_it else None
        return self._passages[position, form]

    def _finish(self, image: Any, position: int, seed: int) -> Any:
        """Applies the transforms from `position` on."""
        while position < len(self._transforms):
            form = forms.form_of(image)
            passage = None
            if form and _can_go_to_c(form, image):
                passage = self._find_passage(position, form)
            try:
                if passage:
                    image = passage.apply(image, mix_seed(seed, position))
                    position += passage.count
                    continue
            except FeedlineError:
                pass  # The transform itself will either cope with this image or raise its error.
            image = self._transforms[position](image)
            position += 1
        return image

    def wrap_opened(self, pixels: Any) -> Any:
        """Turns the result of `opening_steps` into what the opening's transforms would give."""
        assert self.opening
        return _to_python(self.opening.form, pixels)

    def finish_opened(self, pixels: Any, seed: int) -> Any:
        """Applies the rest of the transforms to pixels that have had `opening_steps`."""
        assert self.opening
        return self._finish(self.wrap_opened(pixels), self.opening.count, seed)

    def finish_loaded(self, image: Any, seed: int) -> Any:
        """Applies all the transforms to an image that the dataset has loaded itself."""
        return self._finish(image, 0, seed)

    def _likely_places(self) -> list[str]:
        """Says where each transform runs, if those in Python return the type that they get."""
        places = ["C"] * self.opening.count if self.opening else []
        form = self.opening.form if self.opening else LOADED
        while len(places) < len(self._transforms):
            prefix = translation.translate_prefix(self._transforms[len(places) :], form)
            if prefix.count >= _SHORTEST_PASSAGE:
                places += ["C"] * prefix.count
            elif prefix.count > 0:
                places += ["Python: alone, it would be no faster in C"] * prefix.count
            else:
                places.append(f"Python: {prefix.reason}")
            form = prefix.form
        return places

    def runs_in_c(self) -> bool:
        """Returns true if any of the work is likely to run in C."""
        return self.opening is not None or "C" in self._likely_places()

    def explain(self, *, uses_engine: bool) -> list[tuple[str, str]]:
        names = ["Reading and decoding", *map(wrappers.name_of, self._transforms)]
        places = ["C" if self.opening else f"Python: {self._why_not_loaded}"]
        places += self._likely_places()
        return [
            (name, place if uses_engine or place != "C" else "Python")
            for name, place in zip(names, places, strict=True)
        ]
