"""The arguments with which `transform` takes annotations along with an image."""

from typing import Any

from feedline import _arguments


def box_format_name(value: Any) -> Any:
    """From a name in either case, or torchvision's BoundingBoxFormat."""
    name = getattr(value, "name", value)
    return name.upper() if isinstance(name, str) else name


def describe(into: str | None, **arguments: Any) -> bytes | None:
    """Returns the JSON that the engine reads, or None if the arguments are all the defaults."""
    given = {name: value for name, value in arguments.items() if value is not None}
    for name in ("mask", "labels"):
        if name in given and not _arguments.names(given[name]):
            del given[name]
    if isinstance(given["mask_fill"], int) and given["mask_fill"] == 0:
        del given["mask_fill"]
    if not given:
        return None
    if "box_format" in given:
        given["box_format"] = box_format_name(given["box_format"])
    if "mask_dtype" in given:
        given["mask_dtype"] = _arguments.dtype_name(given["mask_dtype"])
    return _arguments.to_raw_json(given | {"into": into})
