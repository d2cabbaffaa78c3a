"""The parts of the trainer's interpreter that a worker needs, since it does not run the script."""

import contextlib
import importlib
import importlib.util
import inspect
import os
import sys
from importlib.machinery import ModuleSpec
from typing import Any

# Scripts set these at their top.
_SETTINGS = [("PIL.ImageFile", "LOAD_TRUNCATED_IMAGES"), ("PIL.Image", "MAX_IMAGE_PIXELS")]


def _files_of_modules() -> dict[str, str]:
    files = {}
    for name, module in list(sys.modules.items()):
        # A plain getattr would make a lazy module load.
        spec = inspect.getattr_static(module, "__spec__", None)
        if isinstance(spec, ModuleSpec) and spec.name == name and spec.has_location:
            files[name] = str(spec.origin)
    return files


class Surroundings:
    """It is made in the trainer, and pickled for the fork server."""

    def __init__(self) -> None:
        self._arguments = list(sys.argv)
        self._files = _files_of_modules()
        self._settings = [
            (module, name, getattr(sys.modules[module], name))
            for module, name in _SETTINGS
            if module in sys.modules
        ]

    def install(self) -> None:
        """Call this before the user's modules are imported, because some parse `sys.argv` then."""
        sys.argv[:] = self._arguments
        sys.meta_path.append(self)
        # This is the script's name in a trainer that multiprocessing has spawned.
        sys.modules["__mp_main__"] = sys.modules["__main__"]
        for module, name, value in self._settings:
            with contextlib.suppress(ImportError):  # Another node may lack what it never uses.
                setattr(importlib.import_module(module), name, value)

    def find_spec(self, name: str, *details: Any) -> ModuleSpec | None:
        """As the last import hook, finds a module that the trainer loaded from outside its path."""
        file = self._files.get(name, "")
        return importlib.util.spec_from_file_location(name, file) if os.path.isfile(file) else None
