"""Feedline's batches for Hugging Face's transformers."""

from feedline._arrays import require as _require

_require("torch", "feedline.huggingface")

from feedline.huggingface._flatten import flatten  # noqa: E402

__all__ = ["flatten"]
