"""Builds the dataset for one call of `transform` that has more than Feedline's own steps.

The transforms are taken in turn. Each run of those that can be translated becomes steps, and each
run of the others becomes one callback, which is tried on sample rows to learn what it returns.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._augmentations import Pad
from feedline._dataset import Dataset, Field, add_callback
from feedline._errors import ArgumentError, ArgumentTypeError
from feedline._executors import trials
from feedline._frameworks import generators
from feedline._functions import Callback
from feedline._steps import AsImage, Cast, ChannelsLast, DecodeImage, Step, check_step
from feedline._transforms import calling, recognition, translation, wrappers
from feedline._transforms.following import Annotations
from feedline._transforms.forms import PILLOW_MODES, Container, Form

_WANT_PILLOW = "ToTensor", "PILToTensor", "ToImage", "MaybeToTensor", "MaybePILToTensor", "Lambda"
_WANT_TENSORS = (
    *("ConvertImageDtype", "ToDtype", "Normalize", "ToPILImage"),
    *("RandomErasing", "GaussianNoise", "LinearTransformation"),
)
_PILLOW_CHANNELS = [(channels,) for channels in PILLOW_MODES]


def _wants_tensor(transforms: Sequence[Any]) -> bool:
    """Returns true if the transforms need a tensor before any of them could have made one."""
    for transform in transforms:
        if isinstance(transform, Step):
            continue
        full_name = recognition.library_name(type(transform))
        name = wrappers.name_of(transform)
        if name in _WANT_PILLOW or full_name is None:
            return False
        if name in _WANT_TENSORS and full_name != "v2.RandomErasing":
            return True
    return False


def _gives_one_size(transform: Any) -> bool:
    name = wrappers.name_of(transform)
    if not isinstance(transform, Step) and not translation.is_known(transform):
        return False
    arguments = transform.__getstate__()[1] if isinstance(transform, Step) else vars(transform)
    size = arguments.get("size")
    return size is not None and (name != "Resize" or np.size(size) == 2)


def _type_after(dataset: Dataset, column: str, step: Step) -> Field | None:
    """Returns None if the column cannot take the step."""
    try:
        return dataset.transform(column, step).schema[column]
    except ArgumentError:
        return None


class _Chain:
    """A dataset to which the transforms are being added, from the first to the last."""

    def __init__(
        self, dataset: Dataset, column: str, target: str, annotations: Annotations
    ) -> None:
        self._dataset, self._column, self._target = dataset, column, target
        self._annotations = annotations
        self._container: Container | None = None  # It is None until a transform has decided it.
        # These have yet to be applied, because annotations need a whole run of steps in one call.
        self._steps: list[Step] = []
        self._is_untouched = True  # True until a step or a callback has written to the target.

    # ---- Steps

    @property
    def _into(self) -> str | None:
        return None if self._target == self._column else self._target

    def _so_far(self) -> tuple[Dataset, str]:
        """Returns the dataset with the steps applied, and the column that has the image."""
        if not self._steps:
            return self._dataset, self._column
        keywords = self._annotations.keywords
        dataset = self._dataset.transform(self._column, *self._steps, into=self._into, **keywords)
        return dataset, self._target

    def _apply_steps(self) -> None:
        if self._steps:
            later = self._annotations.after(self._into)
            self._dataset, self._column = self._so_far()
            self._annotations, self._steps, self._is_untouched = later, [], False

    def _add_copy_if_untouched(self) -> None:
        """Makes sure that the columns `into` and its annotations come to exist."""
        if self._is_untouched and not self._steps:
            self._steps.append(Cast(self._dataset.schema[self._column].dtype))

    def _open(self, transforms: Sequence[Any]) -> Form:
        """Makes the column pixels that are shaped (C, H, W), and returns their form."""
        dataset, column = self._so_far()
        if _type_after(dataset, column, DecodeImage()):
            self._steps.append(DecodeImage())
            dataset, column = self._so_far()
        dtype, shape = dataset.select(column).schema[column]
        if len(shape) < 2:
            raise ArgumentTypeError(
                f'transforms need images, but column "{column}" is {dtype}; if those are paths or '
                "URLs, put Download() first, and for any other function, use map()"
            )
        if len(shape) in (3, 4) and not _type_after(dataset, column, ChannelsLast()):
            raise ArgumentError(
                "transforms need the channels first, and the same number in every row; put "
                "ChannelsLast after them, or convert images of mixed modes to one first"
            )
        as_image = _type_after(dataset, column, Pad(0))
        if as_image and as_image.shape != shape:
            self._steps.append(Pad(0))
            shape = as_image.shape
        container = self._container or ("tensor" if _wants_tensor(transforms) else "pillow")
        if container == "pillow" and (dtype != "uint8" or shape[:-2] not in _PILLOW_CHANNELS):
            container = "tensor"
        channels = shape[-3] if len(shape) in (3, 4) else None
        return Form(container, dtype, channels, len(shape) == 4, is_normalised=as_image is None)

    def _translate(self, transforms: Sequence[Any], form: Form) -> translation.Prefix:
        return translation.translate_prefix(transforms, form, has_boxes=self._annotations.has_boxes)

    # ---- Transforms that run in Python

    def _survey(self, transforms: Sequence[Any], container: Container) -> calling.Survey:
        varies = None in self._dataset.select(self._column).schema[self._column].shape
        source = calling.Input(self._column, container)
        survey = calling.Survey(transforms, source, self._target, varies)
        add_callback(self._dataset, survey, [self._column], 1, ())
        return survey

    def _survey_run(self, transforms: Sequence[Any], container: Container) -> calling.Survey:
        """Surveys the first transform, together with those after it that steps cannot take over."""
        count = 1
        while count < len(transforms) and not isinstance(transforms[count], Step):
            rest, reason = transforms[count:], translation.describe_unknown(transforms[count])
            if translation.is_known(rest[0]):
                survey = self._survey(transforms[:count], container)
                reason = "it is not given an image"
                if survey.form:
                    prefix = self._translate(rest, survey.form)
                    if prefix.count > 0:
                        return survey
                    reason = str(prefix.reason)
            self._annotations.check_python(rest[0], reason)
            count += 1
        return self._survey(transforms[:count], container)

    def _add_callback(self, survey: calling.Survey, later: Sequence[Any]) -> Callback:
        """Adds the surveyed transforms, whose results may vary in size if a resize follows."""
        is_resized_later = survey.form and any(map(_gives_one_size, later))
        uneven = [self._target] if is_resized_later else survey.uneven
        callback = calling.PythonTransforms(survey)
        self._dataset = add_callback(self._dataset, callback, [self._column], 1, uneven)
        self._column, self._is_untouched = self._target, False
        shapes = {name: self._dataset.schema[name].shape for name in survey.columns}
        callback.fixed_shapes = {
            name: shape for name, shape in shapes.items() if shape and None not in shape
        }
        return callback

    def _add_python(self, transforms: Sequence[Any], container: Container) -> int:
        """Adds one callback for some of the first transforms, and returns how many."""
        if container == "pillow":
            self._steps.append(ChannelsLast())
        if self._annotations:
            self._add_copy_if_untouched()
        self._apply_steps()
        # The seeds are fixed, because every rank must learn the same from its trials.
        with generators.seeded(0, 0, 0), trials.watch(transforms) as changes:
            survey = self._survey_run(transforms, container)
            later = transforms[len(survey.transforms) :]
            callback = self._add_callback(survey, later)
        callback.trial_changes = [*changes, *callback.trial_changes]
        if self._target not in survey.columns:
            self._end_with_views(later)
        self._container = survey.form.container if survey.form else None
        if later and survey.form and survey.form.is_tensor:
            self._steps.append(AsImage("CHW", channels=survey.form.channels))
        return len(survey.transforms)

    def _end_with_views(self, later: Sequence[Any]) -> None:
        if later:
            raise ArgumentError(
                f"{later[0]!r} cannot follow a transform that gives several views; call transform "
                f'again for each of their columns, such as "{self._target}.0"'
            )
        if self._target in self._dataset.schema:
            self._dataset = self._dataset.drop(self._target)

    # ---- The whole chain

    def _add_some(self, transforms: Sequence[Any]) -> int:
        """Adds some of the first transforms, and returns how many."""
        if isinstance(transforms[0], Step):
            self._steps.append(transforms[0])
            return 1
        form = self._open(transforms)
        prefix = self._translate(transforms, form)
        if prefix.count == 0:
            self._annotations.check_python(transforms[0], str(prefix.reason))
            return self._add_python(transforms, form.container)
        self._steps += prefix.steps
        self._container = prefix.form.container
        return prefix.count

    def build(self, transforms: Sequence[Any]) -> Dataset:
        if not transforms:
            self._open(transforms)
        while transforms:
            transforms = transforms[self._add_some(transforms) :]
        self._add_copy_if_untouched()
        return self._so_far()[0]


def apply(
    dataset: Dataset, column: str, given: Sequence[Any], into: str | None, keywords: dict[str, Any]
) -> Dataset:
    """`keywords` are the arguments of `transform` that are about annotations."""
    with_target = bool(Annotations(keywords))
    transforms = [one for each in given for one in wrappers.flatten(each, with_target=with_target)]
    for transform in transforms:
        if isinstance(transform, type) or not callable(transform):
            check_step(transform)
    target = column if into is None else into
    return _Chain(dataset, column, target, Annotations(keywords, transforms)).build(transforms)
