"""Datasets whose samples can be told apart, and ways to compare the two DataLoaders."""

import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import datasets, transforms

from feedline.torch import DataLoader
from support.pictures import picture

ROWS = 22
# Crops of a PNG are exactly Pillow's, so batches can be compared value for value.
EXACT = [transforms.CenterCrop(12), transforms.ToTensor(), transforms.Normalize(0.5, 0.25)]

IGNORES_WORKER_COUNT = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def write_pictures(root):
    for row in range(ROWS):
        path = root / f"class{row * 3 // ROWS}" / f"{row:02}.png"
        path.parent.mkdir(exist_ok=True)
        picture(20 + row, 40 - row, row).save(path)
    return root


def numbered(root, steps=EXACT, **options):
    """An ImageFolder whose labels are its row numbers."""
    folder = datasets.ImageFolder(root, transforms.Compose(list(steps)), **options)
    folder.samples = [(path, row) for row, (path, _) in enumerate(folder.samples)]
    return folder


def unknown(image):
    return image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)


class Opaque(data.Dataset):
    def __len__(self):
        return ROWS

    def __getitem__(self, row):
        return torch.full((2,), row / 2), row


def make_dataset(kind, root):
    """The second item of each sample is its row number."""
    return {
        "images": lambda: numbered(root),
        "unknown": lambda: numbered(root, [EXACT[0], unknown, *EXACT[1:]]),
        "tensors": lambda: data.TensorDataset(
            torch.arange(ROWS * 3.0).view(ROWS, 3), torch.arange(ROWS)
        ),
        "opaque": Opaque,
    }[kind]()


KINDS = ["images", "unknown", "tensors", "opaque"]


def assert_same(ours, theirs, tolerance=1e-6):
    assert type(ours) is type(theirs)
    if isinstance(theirs, torch.Tensor):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance)
        assert vars(ours) == vars(theirs)  # Boxes keep their format and their canvas here.
    elif isinstance(theirs, Image.Image):
        assert (ours.mode, ours.size, ours.tobytes()) == (
            theirs.mode,
            theirs.size,
            theirs.tobytes(),
        )
    elif isinstance(theirs, dict):
        assert_same(list(ours.items()), list(theirs.items()), tolerance)
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, tolerance)
    else:
        assert ours == theirs


def on_both(scenario, tolerance=1e-6):
    """Runs a function of the DataLoader's class with each of them, and compares the results."""
    results = []
    for kind in DataLoader, data.DataLoader:
        torch.manual_seed(5)
        results.append(scenario(kind))
    assert_same(*results, tolerance)
    return results[0]


def compare(dataset, *arguments, tolerance=1e-6, **options):
    """Compares one pass, and returns what our loader says of itself."""
    on_both(lambda kind: list(kind(dataset, *arguments, **options)), tolerance)
    return DataLoader(dataset, *arguments, **options).explain()


def is_all_in_c(explanation):
    return explanation.startswith("Whole batches") and "Python" not in explanation


def place_of(work, explanation):
    lines = (line.strip() for line in explanation.splitlines()[1:])
    return next(line.removeprefix(work).strip() for line in lines if line.startswith(work))


def rows_of(batches):
    return [batch[1].tolist() for batch in batches]
