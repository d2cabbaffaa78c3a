"""Feedline under Hugging Face's transformers and accelerate.

`Trainer` takes Feedline datasets, and `prepare` fits a loader into a loop that uses accelerate.
"""

from typing import TYPE_CHECKING, Any

from feedline._arrays import require as _require

_require("torch", "feedline.huggingface")

from feedline.huggingface._flatten import flatten  # noqa: E402
from feedline.huggingface._prepared import prepare  # noqa: E402

if TYPE_CHECKING:
    from feedline.huggingface._trainer import Trainer, TrainerMixin

__all__ = ["Trainer", "TrainerMixin", "flatten", "prepare"]


def __getattr__(name: str) -> Any:
    """transformers takes seconds to import, and only the trainers need it."""
    if name not in ("Trainer", "TrainerMixin"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    for package in "transformers", "accelerate":
        _require(package, f"{__name__}.{name}")
    from feedline.huggingface import _trainer

    return getattr(_trainer, name)
