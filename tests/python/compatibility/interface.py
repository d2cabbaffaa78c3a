"""Describes the Python interface and the command, so that a release can be compared with today."""

import builtins
import functools
import importlib
import inspect
import json
import re
import subprocess
import sys
from inspect import Parameter

import feedline as fl
from support.paths import SAMPLES

MODULES = "feedline", "feedline.ray"
PROTOCOL_METHODS = {"__len__", "__iter__", "__getitem__", "__enter__", "__exit__"}


def describe_parameters(function):
    """Writes each parameter as Python does, as in ["self", "*steps", "into=None"].

    A "/" follows positional-only parameters, and a "*" precedes keyword-only parameters.
    """
    words = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is Parameter.KEYWORD_ONLY and not any(w[0] == "*" for w in words):
            words.append("*")
        if parameter.kind is Parameter.POSITIONAL_ONLY and words:
            words.remove("/")
        words.append(str(parameter.replace(annotation=Parameter.empty)))
        if parameter.kind is Parameter.POSITIONAL_ONLY:
            words.append("/")
    return words


def _split_parameters(words):
    """Returns the parameters that can be given by position, and those that can be named."""
    first_star = next((i for i, word in enumerate(words) if word[0] == "*"), len(words))
    first_named = words.index("/") + 1 if "/" in words else 0
    positional = [word for word in words[:first_star] if word != "/"]
    return positional, [word for word in words[first_named:] if word[0] != "*"]


def accepts_the_same_calls(old, new):
    """True if each call that suits the old parameters means the same with the new parameters."""

    def matches(old_word, new_word):
        return old_word in (new_word, new_word.partition("=")[0])  # A default may be added.

    old_positional, old_named = _split_parameters(old)
    new_positional, new_named = _split_parameters(new)
    variadic = {word for word in old if word.strip("*") and word[0] == "*"}
    takes_more_positions = any(word[1] != "*" for word in variadic)
    return (
        len(new_positional) >= len(old_positional)
        and not (takes_more_positions and len(new_positional) > len(old_positional))
        and all(map(matches, old_positional, new_positional))
        and all(any(matches(word, other) for other in new_named) for word in old_named)
        and variadic <= set(new)
        and all("=" in word or word in old for word in new_positional + new_named)
    )


def _is_ours(kind):
    return kind.__module__.startswith("feedline")


def _describe_class(name, kind, public_names):
    """Other libraries' members are left out, since they depend on the installed version."""
    bases = [base.__name__ for base in kind.__mro__[1:-1] if base.__name__ in public_names]
    described = {name: {"bases": bases}}
    for owner in filter(_is_ours, reversed(kind.__mro__)):
        for member in vars(owner):
            if member in {"__init__", "__new__", *PROTOCOL_METHODS} or member[0] != "_":
                value = getattr(kind, member)
                is_method = inspect.isfunction(value) or inspect.ismethod(value)
                entry = {"parameters": describe_parameters(value)} if is_method else {}
                described[f"{name}.{member}"] = entry
    return described


def describe_module(module_name):
    """Maps each public name and member to its bases, its parameters or its value."""
    module = importlib.import_module(module_name)
    described = {}
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isclass(value):
            described |= _describe_class(
                name, value, {*module.__all__, *fl.__all__, *vars(builtins)}
            )
        elif inspect.isfunction(value):
            described[name] = {"parameters": describe_parameters(value)}
        else:
            described[name] = {"value": repr(value)} if isinstance(value, tuple) else {}
    return described


def _still_holds(old, new):
    return (
        set(old.get("bases", ())) <= set(new.get("bases", ()))
        and old.get("value") == new.get("value")
        and ("parameters" in old) == ("parameters" in new)
        and accepts_the_same_calls(old.get("parameters", []), new.get("parameters", []))
    )


def broken_names(then, now):
    """Compares two results of `describe_module`."""
    return [name for name in then if name not in now or not _still_holds(then[name], now[name])]


@functools.cache  # Releases mostly ask for the same commands.
def run_command(*words):
    command = [sys.executable, "-m", "feedline", *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, f"feedline {words}: {result.stderr}"
    return result.stdout


def flags_of(command):
    return sorted(set(re.findall(r"(?<!\S)--?[a-z][a-z-]*", run_command(command, "--help"))))


FLAG_VALUES = {
    "--batch-size": 2,
    "--column": "image",
    "--count": 2,
    "--decimal": ".",
    "--delimiter": ",",
    "--encoding": "utf-8",
    "--format": "images",
    "--header": "yes",
    "--key": "rows",
    "--output": "long.png",
    "--seconds": 0.01,
    "--seed": 1,
    "--size": 16,
    "--skip-rows": 0,
    "--threads": 1,
    "--transform": "eval",
    "--unused": 1,
    "-o": "short.png",
}
# These flags delete files or do not suit a folder of images, so they are only sought in the help.
UNTRIED_FLAGS = {
    "--clear",
    "--annotations",
    "--dtype",
    "--eos",
    "--keypoints",
    "--length",
    "--overlap",
}


def _key_paths(document, prefix=""):
    for key, value in document.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from _key_paths(value, f"{prefix}{key}.")


def json_keys_of(command, flags):
    """Runs a command with all these flags, and returns the keys of the JSON that it prints.

    The command may write files into the current folder.
    """
    words = [word for flag in flags if flag in FLAG_VALUES for word in (flag, FLAG_VALUES[flag])]
    assert set(flags) - set(FLAG_VALUES) - UNTRIED_FLAGS == {"--json", "--help", "-h"}
    return sorted(
        _key_paths(json.loads(run_command(command, SAMPLES / "images", "--json", *words)))
    )


def describe_commands():
    names = re.findall(r"^  ([a-z]+) ", run_command("--help"), re.MULTILINE)
    flags = {name: flags_of(name) for name in names}
    return {name: {"flags": flags[name], "keys": json_keys_of(name, flags[name])} for name in names}
