"""A DataLoader that takes the place of torch's: `from feedline.torch import DataLoader`."""

from feedline.torch._loader import DataLoader

__all__ = ["DataLoader"]
