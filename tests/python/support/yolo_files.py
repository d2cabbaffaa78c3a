"""Generated YOLO datasets, and a reading of them with Pillow and NumPy."""

from pathlib import Path

import numpy as np
from PIL import Image

from support.pictures import pillow


def write_yolo(root, labels, size=(40, 30), images="images", folder="labels"):
    """Writes a grey image for each name, and a label file unless its text is None."""
    for name, text in labels.items():
        image, label = root / images / f"{name}.png", root / folder / f"{name}.txt"
        image.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (90, 90, 90)).save(image)
        if text is not None:
            label.parent.mkdir(parents=True, exist_ok=True)
            label.write_bytes(text.encode() if isinstance(text, str) else text)
    return root / images


def random_labels(count, seed=0, classes=3):
    """The texts of label files with up to three boxes in each. The first file is missing."""
    rng = np.random.default_rng(seed)

    def line():
        numbers = [*rng.uniform(0.3, 0.7, 2), *rng.uniform(0.2, 0.6, 2)]
        return f"{rng.integers(classes)} " + " ".join(f"{number:.6f}" for number in numbers) + "\n"

    texts = {f"{row:03}": "".join(line() for _ in range(row % 4)) for row in range(count)}
    return texts | {"000": None}


def reference(image):
    """Returns the boxes and the labels of an image whose label file has only boxes."""
    label = Path("/labels/".join(str(image).rsplit("/images/", 1))).with_suffix(".txt")
    table = np.array(label.read_text().split() if label.exists() else [], float).reshape(-1, 5)
    centres, sides = table[:, 1:3], table[:, 3:]
    corners = np.hstack([centres - sides / 2, centres + sides / 2])
    return corners * (pillow(image).size * 2), table[:, 0]
