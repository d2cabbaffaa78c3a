"""Sees through objects that only pass an image on to other transforms.

Besides Compose, scripts have classes of their own: presets that call `self.transforms(image)`, and
makers of several views. Such a function is called once on stand-ins, which record its calls. That
is sound only because its bytecode has been checked to use nothing but its arguments, so it has no
effects and takes the same path every time.
"""

import contextlib
import dis
import inspect
import sys
from collections.abc import Iterable
from types import CodeType, FunctionType
from typing import Any

from feedline._transforms import recognition

_SEQUENCES = "v1.Compose", "v2.Compose", "torch.Sequential"
_CHOOSERS = tuple(
    f"{version}.Random{kind}" for version in ("v1", "v2") for kind in ("Apply", "Choice", "Order")
)
_HARMLESS_BUILTINS = {"range", "len", "list", "tuple", "zip", "enumerate"}
_EFFECTS = "STORE_ATTR", "STORE_GLOBAL", "DELETE_", "IMPORT_", "PUSH_EXC_INFO", "LOAD_BUILD_CLASS"


def convert_to_rgb(image: Any) -> Any:
    return image.convert("RGB")


class Path:
    """Stands in for an image, and knows the transforms that it has been through."""

    __slots__ = ("_is_used", "_made", "_transforms", "mode")

    def __init__(self, transforms: list[Any], made: list["Path"]) -> None:
        self._transforms, self._made = transforms, made
        self._is_used = False
        made.append(self)

    def __bool__(self) -> bool:
        raise TypeError("the result would depend on the image")

    def _follow(self, transform: Any) -> "Path":
        if self._is_used and self._transforms:
            raise TypeError("two results would share one random draw")
        self._is_used = True
        return Path([*self._transforms, transform], self._made)

    def convert(self, mode: str) -> "Path":
        if mode != "RGB":
            raise TypeError("that conversion is not known")
        return self._follow(convert_to_rgb)


def transforms_on(path: Path) -> list[Any]:
    return [single for transform in path._transforms for single in flatten(transform)]


def _stand_in(value: Any, inputs: int) -> Any:
    """Returns what a traced method gets in place of an attribute. It cannot be changed."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (list, tuple) or recognition.exact_name(value) == "torch.ModuleList":
        return tuple(_stand_in(item, inputs) for item in value)
    if not callable(value):
        raise TypeError("the attribute may hold state")

    def record(*paths: Path) -> Any:
        if len(paths) != inputs:
            raise TypeError("the call is not that of a transform")
        results = tuple(path._follow(value) for path in paths)
        return results if inputs > 1 else results[0]

    return record


def _stand_in_for_self(owner: Any, inputs: int) -> Any:
    attributes = vars(owner) | vars(owner).get("_modules", {})

    class Self:
        def __getattribute__(self, name: str) -> Any:
            return _stand_in(attributes[name], inputs)

    return Self()


def _is_self_contained(code: CodeType, names: dict[str, Any]) -> bool:
    for instruction in dis.get_instructions(code):
        if instruction.opname.startswith(_EFFECTS):
            return False
        name = instruction.argval
        if instruction.opname == "LOAD_GLOBAL" and (
            name not in _HARMLESS_BUILTINS or name in names
        ):
            return False
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return all(_is_self_contained(each, names) for each in inner)


def _traceable(transform: Any) -> Any:
    """Returns the function that calling the object comes to, with a stand-in for `self`.

    Returns None if that function might have effects, or depend on more than its arguments.
    """
    function = transform
    if not inspect.isfunction(transform):
        if recognition.library_name(type(transform)) or recognition.has_changed_call(transform):
            return None
        function = inspect.getattr_static(type(transform), "__call__", None)
        modules = sys.modules.get("torch.nn.modules.module")
        if modules and function is modules.Module.__call__:
            function = inspect.getattr_static(type(transform), "forward")
    if not isinstance(function, FunctionType) or function.__closure__:
        return None
    if function.__defaults__ or function.__kwdefaults__:
        return None
    if not _is_self_contained(function.__code__, function.__globals__):
        return None
    if function is transform:
        return function
    return lambda *paths: function(_stand_in_for_self(transform, len(paths)), *paths)


def _paths_in(result: Any) -> list[Any]:
    if type(result) not in (list, tuple, dict):
        return [result]
    parts = result.values() if isinstance(result, dict) else result
    return [path for part in parts for path in _paths_in(part)]


def _trace(transform: Any, inputs: int = 1, mode: str | None = None) -> Any:
    """Returns a Path, or lists, tuples and dicts of them, or None if the call does more."""
    function = _traceable(transform)
    made: list[Path] = []
    given = [Path([], made) for _ in range(inputs)]
    if mode:
        given[0].mode = mode  # type: ignore[attr-defined]
    with contextlib.suppress(Exception):  # The stand-ins refuse whatever they cannot record.
        result = function(*given) if function else None
        paths = _paths_in(result)
        for path in paths:
            path._follow(None)._is_used = True
        # A call whose result was thrown away must have been made for its effects.
        if paths and all(path._is_used for path in made):
            return result
    return None


def converts_to_rgb(transform: Any) -> bool:
    """Returns true for `image.convert("RGB")`, whether or not it first looks at the mode."""
    for mode in "L", "RGBA", "RGB":
        calls = getattr(_trace(transform, mode=mode), "_transforms", None)
        if calls != [convert_to_rgb] and (mode, calls) != ("RGB", []):
            return False
    return True


def find_views(transform: Any) -> Any:
    """Returns a Path for each view, arranged as the transform arranges its results; or None."""
    result = _trace(transform)
    return None if isinstance(result, Path) else result


def parts_of(transform: Any) -> list[Any] | None:
    """Returns the transforms inside one of the libraries' own containers."""
    name = recognition.exact_name(transform)
    if name == "torch.Sequential":
        return list(transform)
    return list(transform.transforms) if name in _SEQUENCES + _CHOOSERS else None


def _open(transform: Any, with_target: bool) -> Iterable[Any] | None:
    name = recognition.exact_name(transform)
    if name in _SEQUENCES:
        return parts_of(transform)
    if name == "v1.Lambda":
        return [transform.lambd]
    # v2's Lambda calls its function on each of several views, so it is opened only for a function
    # that does nothing but convert to RGB, if even that.
    if name == "v2.Lambda" and transform.types == (object,):
        parts = flatten(transform.lambd)
        return parts if all(map(converts_to_rgb, parts)) else None
    if converts_to_rgb(transform):
        return None
    if isinstance(path := _trace(transform), Path):
        return path._transforms
    pair = _trace(transform, inputs=2) if with_target else None
    if type(pair) is tuple and [type(each) for each in pair] == [Path, Path]:
        return pair[0]._transforms if pair[0]._transforms == pair[1]._transforms else None
    return None


def flatten(transform: Any, *, with_target: bool = False) -> list[Any]:
    """Returns the single transforms that this one applies in turn.

    With `with_target`, it may also be a preset that takes and returns an image and its target.
    """
    parts = _open(transform, with_target)
    if parts is None:
        return [transform]
    return [single for part in parts for single in flatten(part, with_target=with_target)]


def name_of(transform: Any) -> str:
    is_function = inspect.isroutine(transform)
    return str(transform.__name__) if is_function else type(transform).__name__
