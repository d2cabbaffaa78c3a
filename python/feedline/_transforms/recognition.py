"""Decides whether an object is exactly one of a library's transforms, and reads its arguments.

Classes are known by name, so no library is ever imported here.
"""

import inspect
import math
import sys
from functools import partial
from typing import Any

from feedline._transforms.forms import UntranslatableError

_PREFIXES = {
    "torchvision.transforms.v2.": "v2",
    "torchvision.transforms.": "v1",
    "timm.data.": "timm",
    "torch.nn.modules.": "torch",
}
_PACKAGES = "torch", "torchvision", "timm"
_HOOKS = "_forward_hooks", "_forward_pre_hooks"


def is_library_code(member: Any) -> bool:
    """Returns false for a function or a callable object that the libraries have not defined.

    This goes by a function's globals, since a wrapper can copy its name and its module.
    """
    if isinstance(member, partial):
        return is_library_code(member.func)
    if not inspect.isfunction(member):
        return isinstance(member, type) or not callable(member)
    return str(member.__globals__.get("__name__")).partition(".")[0] in _PACKAGES


def _methods_of(kind: type) -> list[Any]:
    bases = [base for base in kind.__mro__ if base is not object]
    return [
        getattr(member, "__func__", member)
        for base in bases
        for name, member in vars(base).items()
        # Libraries such as Lightning patch other methods of torch's Module, which no call reaches.
        if not base.__module__.startswith("torch.") or name in ("__call__", "forward")
        if name not in ("__init__", "__repr__", "__annotate__", "__annotate_func__")
    ]


def has_changed_call(transform: Any) -> bool:
    """Returns true if the object has hooks, or has replaced one of its class's attributes."""
    own = getattr(transform, "__dict__", {})
    modules = sys.modules.get("torch.nn.modules.module")
    if modules and isinstance(transform, modules.Module):
        if any(own.get(hooks) or getattr(modules, f"_global{hooks}", None) for hooks in _HOOKS):
            return True
        own = own.keys() - vars(modules.Module)
    return any(hasattr(type(transform), name) for name in own)


def library_name(kind: type) -> str | None:
    """Returns a name such as "v2.Resize" for a library's own class, but not for a subclass."""
    module = str(kind.__module__)
    library = next((name for prefix, name in _PREFIXES.items() if module.startswith(prefix)), None)
    return library and f"{library}.{kind.__qualname__}"


def is_patched(transform: Any) -> bool:
    """Returns true if an instance of a library's class has hooks or methods from elsewhere."""
    methods = _methods_of(type(transform))
    return has_changed_call(transform) or not all(map(is_library_code, methods))


def exact_name(transform: Any) -> str | None:
    """Returns the `library_name` of an object that does just what its library wrote."""
    name = library_name(type(transform))
    return None if name is None or is_patched(transform) else name


def arguments_of(transform: Any) -> dict[str, Any]:
    """Returns the public attributes, in which transforms keep their arguments."""
    own = vars(transform)
    arguments = {name: value for name, value in own.items() if not name.startswith("_")}
    arguments.pop("training", None)
    arguments |= own.get("_modules", {})
    # v2 goes by private copies of some arguments, which do not follow a later assignment.
    if "_fill" in own:
        arguments["fill"] = own["_fill"]
    if "_policies" in own:
        arguments["policies"] = own["_policies"]
    if "_log_ratio" in own:
        used = zip(own["_log_ratio"].exp().tolist(), own["ratio"], strict=False)
        if not all(math.isclose(*pair, rel_tol=1e-5) for pair in used):
            raise UntranslatableError("its ratio was changed after it was made")
    return arguments
