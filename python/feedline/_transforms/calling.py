"""Calls the transforms that have to run in Python, and puts their results in columns."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._errors import DataError
from feedline._functions import Call, Callback
from feedline._transforms import forms, wrappers
from feedline._transforms.forms import Container, Form

_MOST_VIEWS = 64


class Input(NamedTuple):
    """A column, and how its rows become what the first transform takes.

    For "pillow" its rows are shaped (H, W, C), which Pillow copies fastest.
    """

    column: str
    container: Container

    def read(self, call: Call) -> Any:
        return call.inputs(forms.wrap_pixels)[self.column]

    def wrap(self, pixels: Any) -> Any:
        if pixels is None:
            raise DataError("the image is missing")
        if self.container == "pillow":
            return forms.to_pillow(pixels)
        return forms.to_python(self.container, pixels)


def spread(name: str, result: Any) -> dict[str, Any]:
    """Gives each item of a list, a tuple or a dict of views a column, called NAME.KEY."""
    if not isinstance(result, list | tuple | dict) or not 0 < len(result) <= _MOST_VIEWS:
        return {name: result}
    items = result.items() if isinstance(result, dict) else enumerate(result)
    parts = [part for key, item in items for part in spread(f"{name}.{key}", item).items()]
    has_images = any(hasattr(value, "shape") or hasattr(value, "getbands") for _, value in parts)
    return dict(parts) if has_images else {name: result}


def _shape_of(value: Any) -> tuple[int, ...]:
    if hasattr(value, "getbands"):
        return len(value.getbands()), value.height, value.width
    return tuple(getattr(value, "shape", ()))


def _describe(value: Any) -> str:
    if hasattr(value, "getbands"):
        return f"a Pillow image of mode {value.mode}"
    details = f" of {value.dtype} shaped {_shape_of(value)}" if hasattr(value, "dtype") else ""
    return f"a {type(value).__name__}{details}"


class _Caller(Callback):
    def __init__(self, transforms: Sequence[Any], source: Input, target: str) -> None:
        super().__init__()
        self.name = f"transform({', '.join(map(wrappers.name_of, transforms))})"
        self.transforms, self.source, self.target = list(transforms), source, target

    @property
    def subject(self) -> Any:
        return self.transforms

    def apply(self, call: Call, pixels: Any) -> dict[str, Any]:
        value = self.source.wrap(pixels)
        call.in_user_code = True
        for transform in self.transforms:
            value = transform(value)
        call.in_user_code = False
        return spread(self.target, value)

    def rows_of(self, call: Call) -> Iterator[Any]:
        column = self.source.read(call)
        for index, key in enumerate(call.keys):
            call.begin(index, key)
            yield column[index]


class Survey(_Caller):
    """Tries the transforms on sample rows, to see what they return."""

    def __init__(self, transforms: Sequence[Any], source: Input, target: str, varies: bool) -> None:
        """`varies` says whether the rows of the source may differ in size."""
        super().__init__(transforms, source, target)
        self._tries_other_size = varies
        self.description = ""  # Says what one of the results was.
        self._forms: set[Form | None] = set()
        self._shapes: dict[str, set[tuple[int, ...]]] = {}

    def run(self, call: Call) -> None:
        for pixels in self.rows_of(call):
            if self._tries_other_size and pixels is not None:
                self._try_other_size(call, pixels)
            results = self.apply(call, pixels)
            self.description = _describe(results.get(self.target))
            self._forms.add(forms.form_of(results.get(self.target)))
            for name, value in results.items():
                self._shapes.setdefault(name, set()).add(_shape_of(value))
            self.put_row(call, {self.target: 0})

    def _try_other_size(self, call: Call, pixels: Any) -> None:
        """The samples may have one size although other rows do not, so this tries a wider image."""
        self._tries_other_size = False
        across = 1 if self.source.container == "pillow" else -1
        columns = np.arange(pixels.shape[across] * 3 // 2 + 1) % pixels.shape[across]
        wider = pixels[:, columns] if across == 1 else pixels[..., columns]
        try:
            results = self.apply(call, wider)
        except Exception:  # The transforms insist on a size.
            call.in_user_code = False
            return
        self._shapes = {name: {_shape_of(value)} for name, value in results.items()}

    @property
    def form(self) -> Form | None:
        """The form of every result, if there is one that steps can take."""
        form = next(iter(self._forms)) if len(self._forms) == 1 else None
        return form if form and form.dtype in forms.HIGHEST_VALUES else None

    @property
    def columns(self) -> list[str]:
        return list(self._shapes)

    @property
    def uneven(self) -> list[str]:
        return [name for name, shapes in self._shapes.items() if len(shapes) > 1]


class PythonTransforms(_Caller):
    """Applies the transforms to each row, and checks that the result is like the survey's."""

    def __init__(self, survey: Survey) -> None:
        super().__init__(survey.transforms, survey.source, survey.target)
        self._form, self._usual = survey.form, survey.description
        self.fixed_shapes: dict[str, tuple[int | None, ...]] = {}

    def _check(self, name: str, value: Any, form: Form | None) -> None:
        """Refuses a result unlike the first rows' results, for which later steps were chosen."""
        if self._form and form != self._form:
            raise DataError(
                f"it gave {_describe(value)}, but the first rows gave {self._usual}; make it give "
                "every row the same type"
            )
        shape = _shape_of(value)
        if shape and shape != self.fixed_shapes.get(name, shape):
            raise DataError(
                f"it gave a result shaped {shape}, but the first rows were all "
                f"{self.fixed_shapes[name]}; put a crop or a Resize to one size after it"
            )

    def run(self, call: Call) -> None:
        for pixels in self.rows_of(call):
            results = self.apply(call, pixels)
            for name, value in results.items():
                form = forms.form_of(value)
                self._check(name, value, form)
                if form and form.container == "pillow":
                    self.note_images(name, value)
                    results[name] = forms.from_pillow(value)
            self.put_row(call, results)
