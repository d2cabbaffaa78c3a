"""Transforms that Feedline does not know exactly run in Python, at their place."""

import collections
import functools
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter, ImageOps
from torchvision import transforms as v1
from torchvision.transforms import v2

import feedline as fl
from feedline._transforms.forms import Form
from feedline._transforms.translation import translate_prefix
from policies.comparing import PHOTO
from support.pictures import picture, pillow
from transforms.comparing import assert_same, copies_of, in_python, one_batch


class Pad(v1.Pad):
    """It has its base's name and arguments."""


def subclassed(monkeypatch):
    return Pad(2)


def with_own_forward(monkeypatch):
    transform = v1.Pad(2)
    transform.forward = ImageOps.invert
    return transform


def hooked(monkeypatch):
    transform = v2.Pad(2)
    transform.register_forward_hook(lambda module, inputs, result: ImageOps.invert(result))
    return transform


def in_hooked_compose(monkeypatch):
    transform = v2.Compose([v2.Pad(2)])
    transform.register_forward_pre_hook(lambda module, inputs: ImageOps.invert(inputs[0]))
    return transform


def of_patched_class(monkeypatch):
    disguised = functools.wraps(v1.Pad.forward)(lambda self, image: ImageOps.invert(image))
    monkeypatch.setattr(v1.Pad, "forward", disguised)
    return v1.Pad(2)


def with_unknown_argument(monkeypatch):
    transform = v1.CenterCrop(9)
    transform.of_a_later_release = True
    return transform


def with_own_policies(monkeypatch):
    transform = v1.AutoAugment()
    transform.policies = [[("Invert", 1.0, None)] * 2]
    return transform


def with_own_operation(monkeypatch):
    table = v2.TrivialAugmentWide._AUGMENTATION_SPACE
    monkeypatch.setitem(table, "Rotate", (lambda bins, *_: torch.zeros(bins), True))
    return v2.TrivialAugmentWide()


def with_edited_ratio(monkeypatch):
    transform = v2.RandomResizedCrop(9)
    transform.ratio = (1, 2)
    return transform


@pytest.mark.parametrize("make", [with_own_operation, with_edited_ratio])
def test_edits_that_no_step_can_follow_run_in_python(make, monkeypatch):
    transform = make(monkeypatch)
    assert in_python(copies_of().transform("image", transform)) == [type(transform).__name__]


def test_arguments_as_release_0_15_keeps_them_are_not_misread():
    pad, to_floats = v2.Pad(2), v2.ToDtype(torch.float32)
    pad._fill = collections.defaultdict(lambda: 255)
    del to_floats.scale
    for transform in pad, to_floats:
        assert translate_prefix([transform], Form("tensor", "uint8", 3)).count == 0


@pytest.mark.parametrize(
    "make",
    [
        *(subclassed, with_own_forward, hooked, in_hooked_compose, of_patched_class),
        *(with_unknown_argument, with_own_policies),
    ],
)
def test_only_the_exact_transform_is_translated(make, monkeypatch):
    transform = make(monkeypatch)
    dataset = copies_of().transform("image", transform)
    assert in_python(dataset) == [type(transform).__name__]
    assert_same(dataset, transform(PHOTO))


def test_each_gets_the_type_that_it_would_have_got(folder):
    seen = {}

    def note(place):
        def spy(image):
            seen[place] = type(image), getattr(image, "mode", None), getattr(image, "dtype", None)
            seen[place] = tuple(None if callable(part) else part for part in seen[place])
            return image

        return spy

    chain = [v2.CenterCrop(20), v2.Grayscale(), v2.ToImage(), v2.ToDtype(torch.float32, True)]
    chain += [v2.ToPureTensor(), v2.Normalize([0.5], [0.2])]
    compose = v2.Compose([part for at, each in enumerate(chain) for part in (each, note(at))])
    expected = compose(pillow(fl.read_images(folder)[0]["path"]))
    theirs, _ = dict(seen), seen.clear()
    dataset = fl.read_images(folder).transform("image", compose)
    assert seen == theirs
    assert in_python(dataset) == ["spy"] * len(chain)
    assert_same(dataset, expected)


def test_neighbours_share_a_call_and_steps_resume_when_they_can():
    to_hsv, to_array = v1.Lambda(lambda image: image.convert("HSV")), v1.Lambda(np.array)
    compose = v1.Compose([to_hsv, v1.Pad(1), to_array, v1.ToTensor(), v1.CenterCrop(9)])
    dataset = copies_of().transform("image", compose)
    assert in_python(dataset) == ["<lambda>, Pad, array, ToTensor"]
    assert_same(dataset, compose(PHOTO))


def test_a_tensor_is_never_taken_to_have_its_channels_last():
    compose = v1.Compose([v1.ToTensor(), lambda x: x.repeat(2, 1, 1)[..., :3], v1.Pad(1)])
    assert_same(copies_of().transform("image", compose), compose(PHOTO))


def test_crops_that_are_stacked_go_on_in_c():
    stack = v1.Lambda(lambda crops: torch.stack([v1.ToTensor()(crop) for crop in crops]))
    compose = v1.Compose([v1.TenCrop(9), stack, v1.Normalize([0.5], [0.2])])
    dataset = copies_of().transform("image", compose)
    assert in_python(dataset) == ["TenCrop, <lambda>"]
    assert_same(dataset, compose(PHOTO))


def test_a_transform_may_change_its_input():
    def scribble(image):
        if isinstance(image, Image.Image):
            image.load()[0, 0] = 7
            return image
        return image.add_(1)

    grey = PHOTO.convert("L")
    compose = v1.Compose([scribble, v1.PILToTensor(), scribble])
    rows = copies_of(grey)
    assert_same(rows.transform("image", compose), compose(grey.copy()))
    assert_same(rows, grey)


# ---- Sizes and types that vary


def files_with_a_rare_size(folder):
    for row in range(40):
        picture(*((30, 20) if row == 39 else (16, 16)), row).save(folder / f"{row:02}.png")
    return fl.read_images(folder)


def test_a_size_is_not_fixed_because_the_samples_share_it(tmp_path):
    images = files_with_a_rare_size(tmp_path)
    kept = images.transform("image", ImageOps.invert, v1.ToTensor())
    assert kept[39]["image"].shape == (3, 20, 30)
    fitted = images.transform("image", lambda image: ImageOps.fit(image, (8, 9)), v1.ToTensor())
    assert fitted.schema["image"] == ("float32", (3, 9, 8))


def rows_with_a_rare_black():
    pixels = np.full((40, 3, 12, 12), 99, np.uint8)
    pixels[39] = 0
    return fl.from_arrays({"image": pixels})


def test_a_rare_size_is_named_and_the_advice_works():
    def shrink_black(image):
        return image if image.getbbox() else image.reduce(2)

    with pytest.raises(fl.DataError, match=r"row 39.*\(3, 6, 6\).*put a crop or a Resize"):
        one_batch(rows_with_a_rare_black().transform("image", shrink_black))
    for resize in v1.Resize((8, 8)), fl.CenterCrop(8):
        resized = rows_with_a_rare_black().transform("image", shrink_black, resize)
        assert one_batch(resized)["image"].shape == (40, 3, 8, 8)


def test_a_rare_type_is_a_bad_row():
    def change_black(image):
        return image if image.getbbox() else image.convert("YCbCr")

    dataset = rows_with_a_rare_black().transform("image", change_black, v1.ToTensor())
    with pytest.raises(fl.DataError, match=r"row 39.*mode YCbCr.*first rows gave.*mode RGB"):
        one_batch(dataset)
    with pytest.warns(fl.FeedlineWarning):
        assert (one_batch(dataset, on_error="replace")["image"] > 0).all()


def test_mistakes_show_when_the_pipeline_is_built(folder):
    images = fl.read_images(folder)
    with pytest.raises(TypeError, match="Tensor"):
        images.transform("image", v1.ToTensor(), v1.ToTensor())
    with pytest.raises(TypeError, match=r"put Download\(\) first"):
        images.transform("path", v1.CenterCrop(8))
    assert images.transform("path", fl.Download(), v1.CenterCrop(8))[0]["path"].shape == (3, 8, 8)
    with pytest.raises(ValueError, match="put it before Normalize or ToTensor"):
        images.transform("image", v1.ToTensor(), fl.CenterCrop(8))
    assert images.transform("image", fl.CenterCrop(8), v1.ToTensor())[0]["image"].max() <= 1
    with pytest.raises(ValueError, match="put ChannelsLast after"):
        images.transform("image", fl.ChannelsLast(), v1.CenterCrop(8))
    last = images.transform("image", v1.CenterCrop(8), ImageOps.invert, fl.ChannelsLast())
    assert last[0]["image"].shape == (8, 8, 3)
    with pytest.raises(TypeError, match="torchvision's RandomApply"):
        fl.RandomApply([ImageOps.invert])
    assert_same(
        copies_of().transform("image", v1.RandomApply([ImageOps.invert], 1)), ImageOps.invert(PHOTO)
    )


# ---- Wrappers and views


def _convert_to_rgb(image):
    """As CLIP and open_clip have it."""
    return image.convert("RGB")


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_converting_to_rgb_runs_in_c(mode):
    image = picture(30, 20, mode=mode)
    for convert in (
        _convert_to_rgb,
        v1.Lambda(lambda img: img.convert("RGB") if img.mode != "RGB" else img),
        v2.Lambda(_convert_to_rgb),
    ):
        compose = v1.Compose([v1.CenterCrop(12), convert, v1.ToTensor()])
        dataset = copies_of(image).transform("image", compose)
        assert not in_python(dataset)
        assert_same(dataset, compose(image))


def test_functions_that_resemble_that_conversion_run_in_python():
    for function in (
        lambda image: image.convert("L"),
        lambda image: image.getchannel("R"),
        lambda image: image.convert("RGB") if image.mode == "RGB" else image,
        lambda image: image.convert("RGB") if image.format != "RGB" else image,
    ):
        assert in_python(copies_of().transform("image", function)) == ["<lambda>"]


class Preset:
    def __init__(self, *transforms):
        self.transforms = v1.Compose(transforms)

    def __call__(self, image):
        return self.transforms(image)


class Counting(Preset):
    calls = 0

    def __call__(self, image):
        type(self).calls += 1
        return self.transforms(image)


class Logging(Preset):
    def __init__(self, *transforms):
        super().__init__(*transforms)
        self.log = id

    def __call__(self, image):
        self.log(image)
        return self.transforms(image)


class Choosy(Preset):
    def __call__(self, image):
        return self.transforms(image) if image.width > 9 else image


class Chancy(Preset):
    def __call__(self, image):
        return self.transforms(image) if random.random() < 2 else image


class Falling(Preset):
    def __call__(self, image):
        result = self.transforms(image)
        return image if result is None else result


class Computing(Preset):
    def __init__(self, *transforms):
        vars(self)["transforms"] = v1.ToTensor()

    @property
    def transforms(self):
        return ImageOps.invert


class Redirecting(Preset):
    def __getattribute__(self, name):
        return ImageOps.invert if name == "transforms" else super().__getattribute__(name)


class OwnLambda(v1.Lambda):
    def __init__(self, *transforms):
        super().__init__(v1.Compose(transforms))


class ModulePreset(torch.nn.Module):
    def __init__(self, *transforms):
        super().__init__()
        self.pipeline = v2.Compose(transforms)

    def forward(self, x):
        """Its names differ from the other preset's."""
        return self.pipeline(x)


OPENED = [Preset, ModulePreset]
CLOSED = [Counting, Logging, Choosy, Chancy, Falling, Computing, Redirecting, OwnLambda]


@pytest.mark.parametrize("kind", OPENED + CLOSED)
def test_a_wrapper_is_opened_only_if_it_does_nothing_else(kind):
    wrapper = kind(v1.Pad(1), v1.ToTensor())
    dataset = copies_of().transform("image", wrapper)
    assert in_python(dataset) == ([] if kind in OPENED else [kind.__name__])
    assert_same(dataset, wrapper(PHOTO))


class MultiCrop(torch.nn.Module):
    """Makes views as DINO does."""

    def __init__(self, large, small):
        super().__init__()
        self.large, self.small, self.count = large, small, 2

    def forward(self, image):
        crops = [self.large(image)]
        crops.extend([self.small(image) for _ in range(self.count)])
        return crops


def test_views_become_columns_and_draw_separately(folder):
    large = v2.Compose([v2.CenterCrop(20), ImageOps.invert, v2.ToImage()])
    dataset = fl.read_images(folder).transform("image", MultiCrop(large, v2.RandomCrop(8)))
    assert in_python(dataset) == ["MultiCrop"]
    assert list(dataset.schema) == ["label", "path", "image.0", "image.1", "image.2"]
    assert_same(dataset, large(pillow(dataset[0]["path"])), column="image.0")
    batch = one_batch(dataset)
    assert batch["image.1"].shape == batch["image.2"].shape == (30, 3, 8, 8)
    assert not np.array_equal(batch["image.1"], batch["image.2"])


def test_views_in_a_dict_are_named_after_its_keys():
    class Shared:
        def __init__(self):
            self.crop, self.invert = v1.RandomCrop(9), v1.RandomInvert(1)

        def __call__(self, image):
            crop = self.crop(image)
            return {"plain": crop, "inverted": self.invert(crop)}

    dataset = copies_of(rows=8).transform("image", Shared(), into="view")
    assert in_python(dataset) == ["Shared"]
    batch = one_batch(dataset)
    assert list(batch) == ["image", "view.plain", "view.inverted"]
    assert np.array_equal(batch["view.plain"], 255 - batch["view.inverted"])


def test_nothing_follows_several_views_in_one_call():
    with pytest.raises(ValueError, match=r'such as "image\.0"'):
        copies_of().transform("image", v1.FiveCrop(9), fl.Normalize([0], [1]))
    crops = copies_of().transform("image", v1.FiveCrop(9))
    expected = v1.ToTensor()(v1.FiveCrop(9)(PHOTO)[0])
    assert_same(crops.transform("image.0", fl.Normalize([0], [1])), expected, column="image.0")


# ---- Chance, workers and imports


def test_building_leaves_the_global_generators_as_they_were():
    def draw():
        return random.random(), np.random.random(), torch.rand(1).item()

    def draw_after(action):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        action()
        return draw()

    noisy = v1.Lambda(lambda image: draw() and image)
    assert draw_after(lambda: copies_of().transform("image", noisy)) == draw_after(int)


def test_workers_seed_each_row_and_resume(folder):
    def blur(image):
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0, 3)))

    compose = v1.Compose([v1.CenterCrop(20), blur, v1.ToTensor()])
    dataset = fl.read_images(folder).take([0] * 12).transform("image", compose).select("image")
    with fl.Loader(dataset, 4, workers=2) as loader:
        batches = iter(loader)
        first, state, second = next(batches), loader.state_dict(), next(batches)
    with fl.Loader(dataset, 4, workers=1) as loader:
        loader.load_state_dict(state)
        assert np.array_equal(next(iter(loader))["image"], second["image"])
    assert len({image.tobytes() for image in [*first["image"], *second["image"]]}) == 8


def test_datasets_pickle(folder):
    compose = v2.Compose([v2.RandomCrop(20), v2.Grayscale(), ImageOps.invert, v2.ToImage()])
    dataset = fl.read_images(folder).transform("image", compose)
    assert np.array_equal(
        pickle.loads(pickle.dumps(dataset)).column("image"), dataset.column("image")
    )


def test_a_function_of_pillow_images_needs_no_torch(folder):
    program = f"""
import sys
import feedline as fl
from PIL import ImageOps
images = fl.read_images({str(folder)!r}).transform("image", fl.CenterCrop(8), ImageOps.invert)
assert images[0]["image"].shape == (3, 8, 8)
assert not {{"torch", "torchvision", "timm"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
