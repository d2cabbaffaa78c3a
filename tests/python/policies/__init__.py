"""Augmentation policies, filters and Mixup, against timm, torchvision and Pillow."""
