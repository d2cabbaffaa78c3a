"""Decoding and augmenting images, against Pillow and torchvision."""
