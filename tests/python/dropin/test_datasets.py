"""Which datasets are recognised, and that recognising one changes none of its samples."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from torch.utils import data
from torchvision import datasets, transforms
from torchvision.transforms import v2

from dropin.comparing import (
    EXACT,
    IGNORES_WORKER_COUNT,
    ROWS,
    Opaque,
    compare,
    is_all_in_c,
    numbered,
    on_both,
    place_of,
    unknown,
)
from feedline.torch import DataLoader
from support.pictures import picture

pytestmark = IGNORES_WORKER_COUNT

CROP = EXACT[0]


def as_list(samples):
    return samples


@pytest.mark.parametrize(
    "steps",
    [
        [CROP, transforms.ToTensor()],
        [CROP, transforms.PILToTensor()],
        [CROP, transforms.Grayscale(), transforms.ToTensor()],
        [v2.ToImage(), v2.CenterCrop(12), v2.ToDtype(torch.float32, scale=True)],
        [v2.CenterCrop(12), v2.ToImage(), v2.ToDtype(torch.float32)],
    ],
)
def test_known_transforms_give_torchs_dtypes_and_ranges(steps, pictures):
    assert is_all_in_c(compare(numbered(pictures, steps), 8))
    compare(numbered(pictures, steps), 8, collate_fn=as_list)


def test_photographs_are_within_a_level_of_torchvisions(folder):
    steps = [transforms.Resize(40), transforms.CenterCrop(32), transforms.ToTensor()]
    dataset = datasets.ImageFolder(folder, transforms.Compose(steps))
    ours, theirs = (next(iter(kind(dataset, 30))) for kind in (DataLoader, data.DataLoader))
    assert torch.equal(ours[1], theirs[1])
    assert (ours[0] - theirs[0]).abs().mean((1, 2, 3)).max() < 1 / 255


@pytest.mark.parametrize(
    "steps",
    [
        [unknown, *EXACT],
        [CROP, unknown, unknown, *EXACT],
        [*EXACT, torch.neg],
        [CROP, transforms.ToTensor(), torch.neg, transforms.CenterCrop(5), EXACT[2]],
        [CROP, transforms.PILToTensor(), torch.Tensor.double, transforms.CenterCrop(5), EXACT[2]],
        [CROP, lambda image: image.convert("L"), *EXACT],
        [CROP, lambda image: image.convert("F"), *EXACT],
        [CROP, np.array, *EXACT[1:]],
        [*EXACT, lambda image: {"views": (image, image.flip(1)), "name": "a"}],
        [transforms.RandomHorizontalFlip(1), unknown, *EXACT],
        [CROP],
        [],
    ],
)
def test_any_transform_gets_and_gives_what_it_would_in_torch(steps, pictures):
    assert not is_all_in_c(compare(numbered(pictures, steps), 18, collate_fn=as_list))


def test_default_collation_of_samples_that_differ(pictures):
    def change_later(change):
        steps = [*EXACT, lambda image: change(image) if image.mean() > -0.1 else image]
        dataset = numbered(pictures, steps, target_transform=lambda n: {"n": n, "name": str(n)})
        assert len({bool(image.mean() > -0.1) for image, _ in numbered(pictures)}) == 2
        return dataset

    compare(change_later(torch.Tensor.double), ROWS)
    compare(change_later(torch.neg), ROWS, num_workers=1)
    compare(numbered(pictures, target_transform=str), 8)
    with pytest.raises(RuntimeError, match="stack expects each tensor to be equal size"):
        list(DataLoader(change_later(torch.flatten), ROWS))


def test_explain_says_where_each_transform_runs_and_why(pictures):
    explanation = DataLoader(numbered(pictures, [CROP, unknown, *EXACT[1:]]), 8).explain()
    assert explanation.splitlines() == [
        "Samples are made in this process, with help from C: in ImageFolder, unknown runs in "
        "Python.",
        "ImageFolder",
        "  Reading and decoding  C",
        "  CenterCrop            C",
        "  unknown               Python: Feedline has no step for it",
        "  ToTensor              C",
        "  Normalize             C",
    ]


def test_the_transforms_around_an_unknown_one_are_not_called(pictures, monkeypatch):
    batches = iter(DataLoader(numbered(pictures, [CROP, unknown, *EXACT[1:]]), ROWS))
    for name in "center_crop", "to_tensor", "normalize":
        monkeypatch.delattr(transforms.functional, name)
    monkeypatch.delattr(Image, "open")
    assert next(batches)[0].shape == (ROWS, 3, 12, 12)


def test_a_custom_loader_and_a_target_transform(pictures):
    def load(path):
        return ImageOps.invert(datasets.folder.pil_loader(path))

    explanation = compare(numbered(pictures, loader=load), 8)
    assert "a loader of its own" in place_of("Reading and decoding", explanation)
    one_hot = numbered(pictures, target_transform=lambda label: torch.eye(ROWS)[label])
    assert place_of("Reading and decoding", compare(one_hot, 8, num_workers=1)) == "C"


@pytest.mark.parametrize(
    ("label", "is_native"),
    [(np.int64, True), (lambda n: n / 3, True), (str, False), (bool, False), (np.int16, False)],
)
def test_edited_samples(label, is_native, pictures, monkeypatch):
    monkeypatch.chdir(pictures)
    dataset = numbered(".")
    dataset.samples = [[Path(path), label(row)] for path, row in dataset.samples[::-2]]
    assert is_all_in_c(compare(dataset, 4)) == is_native


def test_a_path_means_what_it_does_to_open(pictures, tmp_path, monkeypatch):
    """Each of these paths would lead to the decoy if it were tidied up, or if "~" were expanded."""
    real = next(pictures.glob("*/*"))
    (tmp_path / "link").symlink_to(real.parent)
    (tmp_path / "~").symlink_to(real.parent)
    (tmp_path / real.parent.name).mkdir()
    for decoy in tmp_path / real.parent.name / real.name, tmp_path / real.name:
        picture(30, 30, 99).save(decoy)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    dataset, around = numbered(pictures), f"link/../{real.parent.name}/{real.name}"
    dataset.samples = [(around, 0), (f"{tmp_path}/{around}", 1), (f"~/{real.name}", 2)]
    assert is_all_in_c(compare(dataset, 3))


def test_subclasses_are_recognised_only_if_they_read_alike(pictures, monkeypatch):
    class TwoClasses(datasets.ImageFolder):
        def find_classes(self, directory):
            return ["class2", "class0"], {"class2": 0, "class0": 1}

    class WithIndex(datasets.ImageFolder):
        def __getitem__(self, row):
            return *super().__getitem__(row), row

    class Shorter(datasets.ImageFolder):
        def __len__(self):
            return 3

    class Computed(datasets.ImageFolder):
        transform = property(lambda self: transforms.Compose(EXACT), lambda self, value: None)

    class Reversed(data.ConcatDataset):
        def __getitem__(self, row):
            return super().__getitem__(-1 - row)

    steps = transforms.Compose(EXACT)
    assert is_all_in_c(compare(TwoClasses(pictures, steps), 8))
    assert "a __getitem__ of its own" in compare(WithIndex(pictures, steps), 8)
    assert "a __len__ of its own" in compare(Shorter(pictures, steps), 8)
    assert "not a plain attribute" in compare(Computed(pictures), 8)
    assert "a __getitem__ of its own" in compare(Reversed([numbered(pictures)]), 8)
    monkeypatch.setattr(datasets.DatasetFolder, "__getitem__", lambda self, row: -row)
    assert "a __getitem__ of its own" in compare(numbered(pictures), 8)


def test_subsets_and_concats_at_any_depth(pictures):
    plain, flipped = numbered(pictures), numbered(pictures, [v2.RandomVerticalFlip(1), *EXACT])
    first, second = data.random_split(plain, [15, 7], torch.Generator().manual_seed(0))
    chosen = data.Subset(flipped, torch.tensor([5, -1, 5, 0]))
    joined = data.ConcatDataset([first, data.Subset(plain, []), chosen + second])
    assert is_all_in_c(compare(data.Subset(joined, range(25, 0, -2)), 4, shuffle=True))

    partly = joined + numbered(pictures, [*EXACT, torch.neg]) + Opaque()
    explanation = compare(partly, 20, shuffle=True, collate_fn=as_list)
    assert place_of("Reading and decoding", explanation) == "C"
    assert "does not know" in place_of("__getitem__", explanation)
    bytes_too = plain + numbered(pictures, [CROP, transforms.PILToTensor()])
    assert "different types" in compare(bytes_too, 11)


def test_tensors_of_every_kind():
    base = torch.arange(60).view(10, 2, 3)
    dtypes = torch.bool, torch.uint8, torch.int32, torch.bfloat16, torch.float16, torch.float64
    views = base.transpose(1, 2), base[:, 0, 1], base[:1].expand(10, 2, 3), base.log()
    plain = data.TensorDataset(*(base.to(dtype) for dtype in dtypes), *views)
    assert is_all_in_c(compare(plain + plain, 8, shuffle=True))
    assert is_all_in_c(compare(data.TensorDataset(base), 8))
    for odd in base.cfloat(), base.float().requires_grad_(), base.view(10, *[1] * 9, 6):
        assert not is_all_in_c(compare(data.TensorDataset(base, odd), 8))
    compare(data.TensorDataset(base[:, :0]), 8)
    assert "no faster" in compare(plain + plain, 2)


def test_small_batches_of_tensors_are_gathered_at_once(monkeypatch):
    monkeypatch.setattr("feedline.torch._plan._FEWEST_TENSOR_BYTES", 1000)
    base = torch.arange(60).view(10, 2, 3)
    columns = base.bool(), base.bfloat16(), base.transpose(1, 2), base[:, 0, 1]
    dataset = data.Subset(data.TensorDataset(*columns), [7, -1, 7, *range(10)])
    assert "no faster" in compare(dataset, 8, shuffle=True)
    assert is_all_in_c(compare(dataset, 14))
    compare(data.TensorDataset(base.to(torch.uint16), base[:, 0, 0].to(torch.uint32)), 2)
    batches = iter(DataLoader(dataset, 8))
    monkeypatch.delattr(data.TensorDataset, "__getitem__")
    assert len(list(batches)) == 2


def test_images_of_uneven_sizes_raise_torchs_error(pictures):
    dataset = numbered(pictures, [transforms.ToTensor()])
    compare(dataset, 1)
    compare(dataset, batch_sampler=[[3, 3]])
    with pytest.raises(RuntimeError, match="stack expects each tensor to be equal size"):
        list(DataLoader(dataset, 2))


def test_every_format_and_mode_is_read_as_pillow_reads_it(tmp_path):
    (tmp_path / "a").mkdir()
    turned = Image.Exif()
    turned[0x0112] = 6
    for suffix in "jpg", "png", "webp", "tiff":
        picture(24, 16).save(tmp_path / f"a/turned.{suffix}", exif=turned)
    for name in "L.jpg", "CMYK.jpg", "P.png", "RGBA.png", "LA.png", "1.png", "RGB.bmp", "RGB.ppm":
        picture(24, 16, mode=name.split(".")[0]).save(tmp_path / "a" / name)
    picture(24, 16).save(tmp_path / os.fsdecode(b"a/not utf-8 \xff [*].png"))
    dataset = datasets.ImageFolder(tmp_path, transforms.Compose(EXACT))
    assert is_all_in_c(compare(dataset, 5))
    loader = DataLoader(dataset, 5)
    assert len(list(loader)) == 3
    assert loader.stats().as_dict()["rows_replaced"] == 0

    upright = transforms.Compose([ImageOps.exif_transpose, *EXACT])
    compare(datasets.ImageFolder(tmp_path, upright), 5)
    picture(24, 16, mode="L").convert("I;16").save(tmp_path / "a/sixteen bits.png")
    compare(datasets.ImageFolder(tmp_path, transforms.Compose(EXACT)), 5)


@pytest.mark.parametrize("steps", [EXACT, [CROP, unknown, *EXACT]], ids=["C", "mixed"])
def test_pillow_has_the_last_word_on_a_file(steps, pictures, tmp_path, monkeypatch):
    dataset = numbered(shutil.copytree(pictures, tmp_path / "copy"), steps)
    rare, cut, wrong, lost = (Path(dataset.samples[row][0]) for row in (1, 9, 17, 21))
    picture(30, 30).save(rare, "PCX")
    picture(200, 200).save(cut, "JPEG")
    cut.write_bytes(cut.read_bytes()[:3000])
    wrong.write_text("not an image")
    lost.unlink()
    batches = iter(DataLoader(dataset, batch_sampler=[[8, 9], [17], [20, 21]]))
    for error, path in (OSError, cut), (UnidentifiedImageError, wrong), (FileNotFoundError, lost):
        with pytest.raises(error) as raised:
            next(batches)
        assert str(path) in raised.value.__notes__[0]
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    compare(data.Subset(dataset, range(16)), 8)


def test_workers_take_over_if_the_engine_can_read_too_few_files(tmp_path):
    (tmp_path / "a").mkdir()
    for row in range(30):
        picture(16, 16, row).save(tmp_path / f"a/{row}.png", "PCX")
    loaders = []

    def train(kind):
        loaders.append(kind(numbered(tmp_path), 4, shuffle=True, num_workers=1))
        return [*loaders[-1], *loaders[-1]]

    on_both(train)
    assert "cannot read many of the rows" in loaders[0].explain()
