"""Writes the user's functions to a file, and reads them in another process.

The file has the large arrays that the functions refer to, then a pickle of `_Contents`, and then
that pickle's offset. The reader maps the arrays, so all workers share one copy.
"""

import contextlib
import importlib
import inspect
import io
import marshal
import mmap
import pickle
import sys
from collections.abc import Iterator, Mapping
from functools import cache, partial
from types import CodeType
from typing import IO, Any, NamedTuple

import cloudpickle
import numpy as np

from feedline import _mapped
from feedline._errors import ArgumentTypeError
from feedline._executors import trials
from feedline._executors.surroundings import Surroundings
from feedline._functions import Callback

_LARGE_BUFFER = 64 * 1024
_ALIGNMENT = 64
_OFFSET_BYTES = 8
_DEEPEST_SEARCH = 8

# The second is the script's name in a process that multiprocessing has spawned.
_NAMES_OF_SCRIPT = "__main__", "__mp_main__"


class _Pickled(NamedTuple):
    stream: bytes
    buffers: list[slice]  # Where its large arrays lie in the file.
    classes: set[str]  # The names of the script's classes that it has.


class _Contents(NamedTuple):
    functions: _Pickled  # The callbacks by token.
    other_classes: dict[str, _Pickled]  # The script's classes that only a column may need.
    surroundings: Surroundings


class _MappedFile(NamedTuple):
    """It is unpickled as a memory map of the whole file."""

    path: str
    mode: str

    def __reduce__(self) -> tuple[Any, ...]:
        return np.memmap, (self.path, np.uint8, self.mode)


def _is_plain_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return (
        torch is not None
        and type(value) is torch.Tensor
        and value.is_cpu
        and value.layout == torch.strided
        and value.nbytes >= _LARGE_BUFFER
        and value.is_contiguous()
    )


def _is_from_script(kind: type) -> bool:
    return kind.__module__ in _NAMES_OF_SCRIPT and kind.__qualname__ == kind.__name__


def _global_generator(module: str) -> Any:
    if module == "torch":
        return importlib.import_module(module).default_generator
    return importlib.import_module(module).random.__self__


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a memory map by name, and a tensor without a copy."""

    def __init__(self, file: IO[bytes], buffer_callback: Any) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL, buffer_callback)
        self.script_classes: dict[str, type] = {}
        self._system_mappings = cache(_mapped.system_mappings)
        # Views of one file share a map, because each map takes a descriptor.
        self._mapped_file = cache(_MappedFile)
        modules = filter(sys.modules.get, ["random", "numpy.random", "torch"])
        self._generators = {id(_global_generator(module)): module for module in modules}

    def reducer_override(self, value: Any) -> Any:
        is_large_array = type(value) in (np.ndarray, np.memmap) and value.nbytes >= _LARGE_BUFFER
        if is_large_array and (place := _mapped.find_in_file(value, self._system_mappings)):
            path, offset = place
            file = self._mapped_file(path, "r+" if value.flags.writeable else "r")
            return np.ndarray, (value.shape, value.dtype, file, offset, value.strides)
        # After `from random import uniform`, a function holds a method of a global generator. A
        # copy of that generator would never be seeded.
        if module := self._generators.get(id(value)):
            return _global_generator, (module,)
        if isinstance(value, CodeType):  # Recent cloudpickles drop its file's name from tracebacks.
            return marshal.loads, (marshal.dumps(value),)
        if _is_plain_tensor(value):
            with contextlib.suppress(TypeError, RuntimeError):  # NumPy cannot view every tensor.
                return sys.modules["torch"].from_numpy, (value.numpy(),)
        if isinstance(value, type) and _is_from_script(value):
            self.script_classes[value.__name__] = value
        return super().reducer_override(value)


def _can_pickle(value: Any) -> bool:
    try:
        _Pickler(io.BytesIO(), lambda buffer: False).dump(value)
    except Exception:
        return False
    return True


def _parts_of(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """What a value holds, each with the name by which the user would know it."""
    if inspect.isfunction(value):
        variables = inspect.getclosurevars(value)
        yield from (dict(variables.nonlocals) | dict(variables.globals)).items()
    elif inspect.ismethod(value):
        yield type(value.__self__).__name__, value.__self__
    elif isinstance(value, partial):
        yield from [(name, value.func), (f"{name}.args", value.args), *value.keywords.items()]
    elif isinstance(value, dict):
        yield from ((f"{name}[{key!r}]", item) for key, item in value.items())
    elif isinstance(value, list | tuple):
        yield from ((f"{name}[{index}]", item) for index, item in enumerate(value))
    elif hasattr(value, "__dict__"):
        yield from ((f"{name}.{key}", item) for key, item in vars(value).items())
        yield type(value).__name__, type(value)


def _find_culprit(name: str, value: Any) -> tuple[str, Any]:
    """The innermost part of a value that cannot be pickled."""
    seen = {id(value)}
    for _ in range(_DEEPEST_SEARCH):
        parts = (part for part in _parts_of(value, name) if id(part[1]) not in seen)
        culprit = next((part for part in parts if not _can_pickle(part[1])), None)
        if culprit is None:
            break
        name, value = culprit
        seen.add(id(value))
    return name, value


def _refusal(callback: Callback, cause: Exception) -> ArgumentTypeError:
    subject = callback.subject
    name, value = _find_culprit(getattr(subject, "__name__", type(subject).__name__), subject)
    return ArgumentTypeError(
        f"{callback.name} cannot be sent to workers, because {name}, a {type(value).__name__}, "
        f"cannot be pickled ({cause}); make it when the function is first called and leave it out "
        "in __getstate__, or pass workers=0"
    )


def _dump(file: IO[bytes], value: Any) -> _Pickled:
    """Pickles the value, and then the script's classes that it refers to, by name."""
    buffers: list[slice] = []

    def place(buffer: pickle.PickleBuffer) -> bool:
        """Returns true for a buffer that stays inside the pickle."""
        with buffer.raw() as memory:
            if memory.nbytes < _LARGE_BUFFER:
                return True
            file.write(bytes(-file.tell() % _ALIGNMENT))
            buffers.append(slice(file.tell(), file.tell() + memory.nbytes))
            file.write(memory)
        return False

    stream = io.BytesIO()
    pickler = _Pickler(stream, place)
    pickler.dump(value)
    pickler.dump(dict(pickler.script_classes))
    return _Pickled(stream.getvalue(), buffers, set(pickler.script_classes))


def _load(memory: memoryview, pickled: _Pickled) -> Any:
    buffers = [memory[place] for place in pickled.buffers]
    unpickler = pickle.Unpickler(io.BytesIO(pickled.stream), buffers=buffers)
    value = unpickler.load()
    # A value in a column is pickled plainly, which looks its class up by name.
    vars(sys.modules["__main__"]).update(unpickler.load())
    return value


def _dump_other_classes(file: IO[bytes], sent: set[str]) -> dict[str, _Pickled]:
    """An object in a column may be of any of the script's classes."""
    classes = {}
    for name, value in list(vars(sys.modules["__main__"]).items()):
        is_class = isinstance(value, type) and _is_from_script(value) and value.__name__ == name
        if is_class and name not in sent and _can_pickle(value):
            classes[name] = _dump(file, value)
    return classes


def _write_contents(file: IO[bytes], callbacks: Mapping[int, Callback]) -> None:
    functions = _dump(file, dict(callbacks))
    reads_objects = any(callback.reads_objects for callback in callbacks.values())
    other_classes = _dump_other_classes(file, functions.classes) if reads_objects else {}
    contents = _Contents(functions, other_classes, Surroundings())
    start = file.tell()
    pickle.dump(contents, file, pickle.HIGHEST_PROTOCOL)
    file.write(start.to_bytes(_OFFSET_BYTES))


def write(file: IO[bytes], callbacks: Mapping[int, Callback]) -> None:
    if sys.modules["__main__"].__name__ == "__mp_main__":
        cloudpickle.register_pickle_by_value(sys.modules["__main__"])
    with contextlib.suppress(Exception):
        _write_contents(file, callbacks)
        return
    # The trial calls may have opened something that the function opens on first use.
    file.seek(0)
    file.truncate()
    with trials.undo([change for each in callbacks.values() for change in each.trial_changes]):
        try:
            _write_contents(file, callbacks)
        except Exception as error:
            for callback in callbacks.values():
                if not _can_pickle(callback):
                    raise _refusal(callback, error) from error
            raise


def read(descriptor: int) -> dict[int, Callback]:
    memory = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
    contents: _Contents = pickle.loads(memory[int.from_bytes(memory[-_OFFSET_BYTES:]) :])
    contents.surroundings.install()

    def load_class(name: str) -> Any:
        if name not in contents.other_classes:
            raise AttributeError(name)
        return _load(memory, contents.other_classes.pop(name))

    vars(sys.modules["__main__"])["__getattr__"] = load_class
    callbacks: dict[int, Callback] = _load(memory, contents.functions)
    return callbacks
