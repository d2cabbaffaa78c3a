"""Transforms of torchvision, timm and the user in `transform`."""
