"""Steps of training scripts that no package has, written with torchvision v2's functions."""

import math

import torch
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional


def between(least, most):
    return int(torch.randint(least, most + 1, ()))


class CropThenPad(v2.Transform):
    """A subclass draws `crop` as (top, left, height, width), and `padding`."""

    def __init__(self, fill=0):
        super().__init__()
        self.fill = fill

    def make_params(self, values):
        return self.draw(*v2.query_size(values))

    def transform(self, value, params):
        if "crop" in params:
            value = functional.crop(value, *params["crop"])
        return functional.pad(value, params.get("padding", [0]), self.fill)


class RandomSizeCrop(CropThenPad):
    def __init__(self, min_size, max_size):
        super().__init__()
        self.least, self.most = min_size, max_size

    def draw(self, height, width):
        down, across = (between(self.least, min(side, self.most)) for side in (height, width))
        return {"crop": (between(0, height - down), between(0, width - across), down, across)}


class PadIfSmaller(CropThenPad):
    def __init__(self, size, fill=0):
        super().__init__(fill)
        self.height, self.width = (size, size) if isinstance(size, int) else size

    def draw(self, height, width):
        return {"padding": [0, 0, max(self.width - width, 0), max(self.height - height, 0)]}


class FixedSizeCrop(PadIfSmaller):
    def draw(self, height, width):
        down, across, share = min(height, self.height), min(width, self.width), torch.rand(())
        crop = int((height - down) * share), int((width - across) * share), down, across
        return super().draw(height, width) | {"crop": crop}


def letterbox(height, width, size, scaleup=True, center=True, auto=False, stride=32):
    """Ultralytics' arithmetic: the resized (height, width), and (left, top, right, bottom)."""
    scale = min(size[0] / height, size[1] / width, math.inf if scaleup else 1)
    resized = round(height * scale), round(width * scale)
    spare = [size[1] - resized[1], size[0] - resized[0]]
    spare = [(pixels % stride if auto else pixels) / (2 if center else 1) for pixels in spare]
    before = [round(pixels - 0.1) if center else 0 for pixels in spare]
    return resized, before + [round(pixels + 0.1) for pixels in spare]


def nearest_bucket(height, width, area, multiple=64, max_ratio=4):
    """Lists every bucket, as diffusion trainers do, and returns the nearest (height, width)."""
    square = math.isqrt(area) // multiple * multiple
    shapes = {(square, square)}
    for side in range(multiple, area // multiple + 1, multiple):
        other = area // side // multiple * multiple
        if max(side, other) <= max_ratio * min(side, other):
            shapes |= {(side, other), (other, side)}
    return min(shapes, key=lambda shape: abs(math.log(shape[1] / shape[0] * height / width)))
