"""Transforms of torchvision, timm and the user, as steps. Start at `chain.py`."""
