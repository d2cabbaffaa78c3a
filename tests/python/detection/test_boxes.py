"""Boxes, keypoints and labels, against torchvision."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import torchvision.transforms.v2 as reference
from PIL import Image
from scipy import stats
from torchvision import tv_tensors

import feedline as fl
from support.image_files import encoded
from support.paths import SAMPLES
from support.pictures import picture

HEIGHT, WIDTH = 45, 61
IMAGE = np.zeros((3, HEIGHT, WIDTH), np.uint8)
RANDOM = np.random.default_rng(0)
CORNERS = RANDOM.uniform(-5, (WIDTH - 5, HEIGHT - 5), (30, 2))
BOXES = np.hstack([CORNERS, CORNERS + RANDOM.uniform(0.2, 20, (30, 2))]).astype(np.float32)
KEYPOINTS = RANDOM.uniform(0, (WIDTH, HEIGHT), (30, 4, 2)).astype(np.float32)
ALL = {"boxes": "boxes", "labels": "labels", "keypoints": "keypoints"}
FLIP = fl.RandomHorizontalFlip(1)


def scenes(rows=1, **changes):
    row = {"image": IMAGE, "boxes": BOXES, "labels": np.arange(30), "keypoints": KEYPOINTS}
    return fl.from_sequence([row | changes] * rows)


def rows_of(dataset):
    [batch] = fl.Loader(dataset, len(dataset))
    columns = zip(*batch.values(), strict=True)
    return [dict(zip(batch, values, strict=True)) for values in columns]


def target(boxes=BOXES, box_format="XYXY"):
    size = {"canvas_size": (HEIGHT, WIDTH)}
    return {
        "image": tv_tensors.Image(IMAGE),
        "boxes": tv_tensors.BoundingBoxes(boxes.copy(), format=box_format, **size),
        "labels": torch.arange(len(boxes)),
        "keypoints": tv_tensors.KeyPoints(KEYPOINTS.copy(), **size),
    }


def assert_alike(ours, theirs, tolerance=0.0):
    assert ours["image"].shape == theirs["image"].shape
    np.testing.assert_array_equal(ours["labels"], theirs["labels"])
    np.testing.assert_allclose(ours["boxes"], theirs["boxes"], rtol=0, atol=tolerance)
    kept = theirs["keypoints"].numpy()[ours["labels"]]
    np.testing.assert_allclose(ours["keypoints"], kept, rtol=0, atol=tolerance)


AXIS_STEPS = [
    ("RandomHorizontalFlip", {"p": 1}),
    ("RandomVerticalFlip", {"p": 1}),
    ("Resize", {"size": (37, 83)}),
    ("Resize", {"size": 50, "max_size": 60}),
    ("Pad", {"padding": (1, 2, 3, 4)}),
    ("CenterCrop", {"size": (30, 33)}),
    ("SanitizeBoundingBoxes", {"min_size": 2, "min_area": 30}),
    ("ClampBoundingBoxes", {}),
    ("ColorJitter", {"brightness": 0.5}),
]
AFFINE = {"degrees": (20, 20), "scale": (1.2, 1.2), "shear": (10, 10, -5, -5)}
WARPS = [
    ("RandomRotation", {"degrees": (33, 33)}),
    ("RandomRotation", {"degrees": (-70, -70), "center": (10, 20)}),
    ("RandomRotation", {"degrees": (33, 33), "expand": True}),
    ("RandomAffine", AFFINE),
    ("RandomAffine", AFFINE | {"center": (40, 5)}),
]


def apply_reference(step, given):
    """torchvision's resize may round an edge out of the image. Feedline's keeps it inside."""
    was_inside = given["boxes"][:, 2:] <= torch.tensor(given["image"].shape[:0:-1])
    result = step(given)
    if isinstance(step, reference.Resize):
        edges, size = result["boxes"][:, 2:], torch.tensor(result["image"].shape[:0:-1])
        result["boxes"][:, 2:] = edges.minimum(size).where(was_inside, edges)
    return result


def both(recipe, **options):
    steps = [getattr(fl, name)(**arguments) for name, arguments in recipe]
    theirs = target()
    for name, arguments in recipe:
        theirs = apply_reference(getattr(reference, name)(**arguments), theirs)
    return scenes().transform("image", *steps, **ALL, **options)[0], theirs


@pytest.mark.parametrize("seed", range(25))
def test_crops_flips_resizes_and_pads_give_torchvisions_bits(seed):
    chosen = np.random.default_rng(seed).integers(len(AXIS_STEPS), size=5)
    assert_alike(*both([AXIS_STEPS[index] for index in chosen]))


def test_boxes_on_the_edge_are_resized_with_torchvisions_bits_but_stay_inside():
    for size in range(30, 60):
        assert_alike(*both([("ClampBoundingBoxes", {}), ("Resize", {"size": (size, size)})]))


@pytest.mark.parametrize("warp", WARPS)
def test_warps_at_fixed_parameters(warp):
    assert_alike(*both([AXIS_STEPS[0], warp, AXIS_STEPS[4]]), tolerance=1e-4)


def test_boxes_stay_on_the_pixels_that_a_centre_crop_pads():
    """torchvision pads these pixels by 1, and moves the box by 2."""
    steps = fl.CenterCrop((HEIGHT + 3, WIDTH + 3)), fl.ChannelsLast()
    whole = scenes(image=IMAGE + 1, boxes=np.float32([[0, 0, WIDTH, HEIGHT]]))
    row = whole.transform("image", *steps, boxes="boxes")[0]
    ys, xs, _ = np.nonzero(row["image"])
    assert row["boxes"].tolist() == [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]


def test_random_crops_are_replayed_with_the_images_own_numbers():
    ramp = np.stack(np.mgrid[:HEIGHT, :WIDTH].astype(np.uint8))[[0, 1, 1]]
    crop = fl.RandomApply([fl.RandomCrop(20)], p=1)
    dataset = scenes(20, image=ramp).transform("image", fl.RandomVerticalFlip(0))
    dataset = dataset.transform("image", fl.RandomSolarize(0, p=0), crop, **ALL, offset="offset")
    corners = set()
    for row in rows_of(dataset):
        top, left = map(int, row["image"][:2, 0, 0])
        corners.add((top, left))
        theirs = {
            name: value if name == "labels" else reference.functional.crop(value, top, left, 20, 20)
            for name, value in target().items()
        }
        assert_alike(row, theirs)
        assert row["offset"].tolist() == [-left, -top]
    assert len(corners) > 15


@pytest.mark.parametrize("given", ["XYXY", "XYWH", "CXCYWH"])
@pytest.mark.parametrize("wanted", ["XYXY", "XYWH", "CXCYWH"])
def test_formats(given, wanted):
    boxes = reference.ConvertBoundingBoxFormat(given)(target())["boxes"].numpy()
    recipe = [reference.CenterCrop(40), reference.ConvertBoundingBoxFormat(wanted)]
    theirs = reference.Compose(recipe)(target(boxes, given))["boxes"].numpy()
    for normalize, unit in (False, 1), (True, 40):
        convert = fl.ConvertBoundingBoxFormat(
            tv_tensors.BoundingBoxFormat[wanted], normalize=normalize
        )
        steps = fl.CenterCrop(40), fl.Normalize([0], [1]), convert
        ours = scenes(boxes=boxes).transform("image", *steps, **ALL, box_format=given.lower())
        np.testing.assert_allclose(ours[0]["boxes"] * unit, theirs, atol=1e-4)


def test_a_later_transform_knows_the_format_or_asks_for_it():
    convert = fl.ConvertBoundingBoxFormat("CXCYWH", normalize=True)
    expected = scenes().transform("image", fl.Pad(3), FLIP, convert, **ALL)[0]["boxes"]
    first = scenes().transform("image", fl.Pad(3), convert, **ALL)
    kept = fl.concat([first, first]).cache().rename({"boxes": "b"}).take([1])
    np.testing.assert_allclose(
        kept.transform("image", FLIP, boxes="b")[0]["b"], expected, atol=1e-6
    )
    rewritten = first.map(lambda row: {"boxes": row["boxes"] + 0})
    copied = first.map(lambda row: {"b": row["boxes"]}).drop("boxes").rename({"b": "boxes"})
    joined = fl.concat([first, scenes().transform("image", fl.Pad(3), **ALL)])
    for unknown in rewritten, copied, first.flat_map(lambda row: [row]), joined:
        with pytest.raises(ValueError, match="say which format they now have, with box_format="):
            unknown.transform("image", FLIP, **ALL)
    named = rewritten.transform("image", FLIP, **ALL, box_format="cxcywh_normalized")
    np.testing.assert_allclose(named[0]["boxes"], expected, atol=1e-6)


def test_two_transforms_with_a_function_between_them_are_as_one():
    first = fl.RandomResizedCrop(40), fl.SanitizeBoundingBoxes()
    second = FLIP, fl.CenterCrop(20), fl.SanitizeBoundingBoxes()
    whole = scenes(8).transform("image", *first, *second, **ALL)
    parts = scenes(8).transform("image", *first, **ALL)
    uneven = ["boxes", "labels", "keypoints"]
    parts = parts.map(lambda row: row | {"boxes": row["boxes"].tolist()}, uneven=uneven)
    for one, two in zip(
        rows_of(whole), rows_of(parts.transform("image", *second, **ALL)), strict=True
    ):
        for name in one:
            np.testing.assert_array_equal(one[name], two[name])


def test_iou_crops_have_torchvisions_distribution():
    boxes = np.float32([[5, 5, 30, 35], [35, 10, 58, 40], [20, 30, 28, 44]])
    dataset = scenes(1500, boxes=boxes).transform(
        "image", fl.RandomIoUCrop(), fl.SanitizeBoundingBoxes(), boxes="boxes"
    )
    ours = rows_of(dataset.select("image", "boxes"))
    torch.manual_seed(0)
    recipe = reference.Compose([reference.RandomIoUCrop(), reference.SanitizeBoundingBoxes()])
    given = target(boxes)
    del given["keypoints"]
    theirs = [recipe(given) for _ in range(200)]

    def measures(rows):
        return np.array(
            [
                (*row["image"].shape[1:], len(row["boxes"]), *row["boxes"][0].tolist())
                for row in rows
            ]
        ).T

    for mine, expected in zip(measures(ours), measures(theirs), strict=True):
        assert stats.ks_2samp(mine, expected).pvalue > 1e-3


def test_an_iou_crop_sees_the_boxes_as_earlier_steps_left_them():
    boxes = np.float32([[5, 5, 30, 35], [35, 10, 58, 40], [31, 1, 34, 4]])
    image = IMAGE.copy()
    for label, (left, top, right, bottom) in enumerate(boxes.astype(int)):
        image[:, top:bottom, left:right] = label + 1
    clip = np.stack([image, image])
    steps = [
        fl.Pad((30, 0, 0, 9)),
        fl.RandomHorizontalFlip(),
        fl.SanitizeBoundingBoxes(4),
        fl.RandomChoice([fl.RandomIoUCrop(sampler_options=[0.3]), []], p=[9, 1]),
        fl.RandomApply([fl.SanitizeBoundingBoxes()], p=1),
    ]
    dataset = scenes(60, image=clip, boxes=boxes, labels=[1, 2, 3])
    dataset = dataset.transform("image", *steps, boxes="boxes", labels="labels")
    rows = rows_of(pickle.loads(pickle.dumps(dataset)))
    for row in rows:
        assert row["labels"].tolist() in ([1], [2], [1, 2])
        for label, box in zip(row["labels"], row["boxes"], strict=True):
            for frame in row["image"]:
                ys, xs = np.nonzero(frame[0] == label)
                assert box.tolist() == [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
    assert len({row["image"].shape for row in rows}) > 30


def test_an_iou_crop_that_cannot_be_met_leaves_the_image_whole():
    crop = fl.RandomIoUCrop(sampler_options=[0.9])
    for boxes in np.float32([[1, 1, 2, 2]]), np.zeros((0, 4)):
        row = scenes(boxes=boxes).transform("image", crop, boxes="boxes")[0]
        assert row["image"].shape == IMAGE.shape
        np.testing.assert_array_equal(row["boxes"], boxes)


def test_keypoints_swap_in_a_flip_and_are_hidden_by_a_crop():
    points = [[[10, 20, 2], [50, 20, 1], [0, 0, 0], [30, 44, 2]]]
    dataset = scenes(keypoints=points)

    def moved(*steps):
        options = {"keypoints": "keypoints", "flip_pairs": [(0, 1)]}
        return dataset.transform("image", *steps, **options)[0]["keypoints"][0].tolist()

    assert moved(FLIP) == [[10, 20, 1], [50, 20, 2], [0, 0, 0], [30, 44, 2]]
    assert moved(FLIP, FLIP) == points[0]
    assert moved(fl.RandomVerticalFlip(1)) == [[50, 24, 1], [10, 24, 2], [0, 0, 0], [30, 0, 2]]
    cropped = moved(fl.CenterCrop((41, WIDTH)), fl.Pad((0, 2)))
    assert cropped == [[10, 20, 2], [50, 20, 1], [0, 0, 0], [30, 44, 0]]


def test_keypoints_of_the_whole_image_are_never_dropped():
    dataset = scenes(keypoints=KEYPOINTS[:, 0]).transform(
        "image", fl.SanitizeBoundingBoxes(9), **ALL
    )
    assert len(dataset[0]["boxes"]) < 30
    np.testing.assert_array_equal(dataset[0]["keypoints"], KEYPOINTS[:, 0])


LISTS = [[[0, 0, 0, 5], [1, 2, 11, 12]], [], [[3, 4, 9, 9]]]
FLIPPED = [[[50, 2, 60, 12]], [], [[52, 4, 58, 9]]]


@pytest.mark.parametrize("form", [list, np.int32, np.float64, np.float16, "empty (0, 4)"])
def test_boxes_come_in_any_form(form):
    convert = form if callable(form) else lambda boxes: np.reshape(boxes, (-1, 4))
    rows = [{"image": IMAGE, "boxes": convert(b), "labels": list(range(len(b)))} for b in LISTS]
    steps = FLIP, fl.SanitizeBoundingBoxes()
    dataset = fl.from_sequence(rows).transform("image", *steps, boxes="boxes", labels="labels")
    assert dataset.schema["boxes"] == fl.Field("float32", (None, 4))
    [batch] = fl.Loader(dataset, 3)
    assert [boxes.tolist() for boxes in batch["boxes"]] == FLIPPED
    assert batch["boxes"][1].shape == (0, 4)
    assert [labels.tolist() for labels in batch["labels"]] == [[1], [], [0]]


def test_parquets_lists_structs_and_nulls(tmp_path):
    image = {"bytes": encoded(picture(WIDTH, HEIGHT), "PNG"), "path": "a.png"}
    table = {
        "image": [image] * 4,
        "objects": [{"bbox": boxes, "id": list(range(len(boxes)))} for boxes in LISTS] + [None],
        "names": [[None, "cat"], [], ["dog"], None],
        "extras": [[{"a": 1}, {"a": 2}], [], [{"a": 3}], None],
        "outlines": [[[1.0], [2.0, 3.0]], [], [[4.0]], None],
    }
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    labels = ["objects.id", "names", "extras", "outlines"]
    dataset = fl.read_parquet(tmp_path).transform(
        "image", FLIP, fl.SanitizeBoundingBoxes(), boxes="objects.bbox", labels=labels
    )
    assert [boxes.tolist() for boxes in dataset.column("objects.bbox")] == [*FLIPPED, []]
    assert [ids.tolist() for ids in dataset.column("objects.id")] == [[1], [], [0], []]
    assert [list(names) for names in dataset.column("names")] == [["cat"], [], ["dog"], []]
    assert list(dataset.column("extras"))[:3] == [[{"a": 2}], [], [{"a": 3}]]
    assert [each.tolist() for each in dataset.column("outlines")] == [[[2, 3]], [], [[4]], []]


def test_one_box_for_each_row_and_boxes_for_each_frame():
    single = fl.from_arrays({"image": IMAGE[None], "box": np.int64([[1, 2, 11, 12]])})
    assert single.transform("image", FLIP, boxes="box")[0]["box"].tolist() == [50, 2, 60, 12]
    clips = fl.read_videos(SAMPLES / "clip.mp4", frames=2, clips="center")
    width = clips[0]["video"].shape[-1]
    clips = clips.with_column("tubes", np.float32([[[[1, 2, 3, 4]], [[2, 2, 4, 4]]]]))
    tubes = clips.transform("video", FLIP, boxes="tubes")[0]["tubes"]
    assert tubes.tolist() == [[[width - 3, 2, width - 1, 4]], [[width - 4, 2, width - 2, 4]]]
    with pytest.raises(ValueError, match="given for each frame cannot be dropped"):
        clips.transform("video", fl.SanitizeBoundingBoxes(), boxes="tubes")


def test_a_clips_objects_come_before_its_frames():
    points, masks = RANDOM.uniform(0, 9, (3, 2, 4, 2)), RANDOM.random((3, 2, HEIGHT, WIDTH)) < 0.5
    boxes = np.float32([[1, 1, 9, 9], [0, 0, 0, 0], [2, 2, 8, 8]])

    def sanitized(value, keyword):
        clip = {"clip": np.stack([IMAGE] * 2), "boxes": boxes, "value": value}
        dataset = fl.from_arrays({name: array[None] for name, array in clip.items()})
        names = {"boxes": "boxes", keyword: "value"}
        return dataset.transform("clip", fl.SanitizeBoundingBoxes(), **names)[0]["value"]

    for value, keyword in (points.astype(np.float32), "keypoints"), (masks, "mask"):
        np.testing.assert_array_equal(sanitized(value, keyword), value[[0, 2]])
        np.testing.assert_array_equal(sanitized(value[:, 0], keyword), value[[0, 2], 0])
        np.testing.assert_array_equal(sanitized(value[0], keyword), value[0])
        with pytest.raises(ValueError, match="put the objects before the frames"):
            sanitized(value.swapaxes(0, 1), keyword)


@pytest.mark.parametrize("box_format", ["XYXY", "XYWH", "CXCYWH_NORMALIZED"])
def test_rounding_loses_no_box_that_touches_the_edge(box_format):
    """torchvision would lose some of these."""
    corners = np.hstack([CORNERS.clip(0, 40), np.tile([WIDTH, HEIGHT], (30, 1))])
    corners[::2, :2] = 0
    sides = corners[:, 2:] - corners[:, :2]
    boxes = {
        "XYXY": corners,
        "XYWH": np.hstack([corners[:, :2], sides]),
        "CXCYWH_NORMALIZED": np.hstack([corners[:, :2] + sides / 2, sides]) / ([WIDTH, HEIGHT] * 2),
    }[box_format]
    dataset = scenes(boxes=np.float32(boxes))
    for size in range(30, 130):
        steps = fl.Resize((size, size)), fl.SanitizeBoundingBoxes()
        resized = dataset.transform("image", *steps, **ALL, box_format=box_format)
        assert len(resized.select("labels")[0]["labels"]) == 30


def test_a_flip_can_take_a_keypoint_out_of_the_image():
    points = np.float32([[WIDTH - 0.5, 3, 2], [WIDTH - 1, 3, 2]])
    row = scenes(keypoints=points).transform("image", FLIP, keypoints="keypoints")[0]
    assert row["keypoints"].tolist() == [[-0.5, 3, 0], [0, 3, 2]]


def test_predictions_map_back():
    inside = np.float32([[20, 15, 30, 25]])
    names = {name: name for name in ("boxes", "original_size", "scale", "offset", "matrix")}
    steps = fl.RandomHorizontalFlip(), fl.Resize((90, 61)), fl.Pad(3), fl.RandomCrop((80, 60))
    for row in rows_of(scenes(10, boxes=inside).transform("image", *steps, **names)):
        assert row["original_size"].tolist() == [HEIGHT, WIDTH]
        corners = (row["boxes"].reshape(2, 2) - row["offset"]) / row["scale"]
        np.testing.assert_allclose(np.sort(corners, axis=0).reshape(1, 4), inside, atol=1e-4)
        np.testing.assert_array_equal(row["matrix"], np.c_[np.diag(row["scale"]), row["offset"]])
    turn = fl.Resize(30), fl.RandomRotation((30, 60), expand=True), fl.Pad(2)
    with pytest.raises(ValueError, match="pass matrix= in their place"):
        scenes().transform("image", *turn, scale="scale")[0]
    row = scenes().transform("image", *turn, keypoints="keypoints", matrix="m")[0]
    moved = KEYPOINTS @ row["m"][:, :2].T + row["m"][:, 2]
    np.testing.assert_allclose(row["keypoints"], moved, atol=1e-4)


def test_coordinates_are_those_of_the_image_as_it_is_decoded():
    exif = Image.Exif()
    exif[0x112] = 6
    dataset = scenes(image=encoded(picture(40, 20), "JPEG", exif=exif), boxes=[[0, 0, 0.5, 0.25]])
    options = {"boxes": "boxes", "box_format": "xyxy_normalized", "original_size": "size"}
    for turns, size, box in (True, [40, 20], [0, 0, 10, 10]), (False, [20, 40], [0, 0, 20, 5]):
        steps = fl.DecodeImage(exif=turns), fl.ConvertBoundingBoxFormat("XYXY")
        row = dataset.transform("image", *steps, **options)[0]
        assert (row["size"].tolist(), row["boxes"].tolist()) == (size, [box])
        assert list(row["image"].shape[1:]) == size


def test_annotations_change_no_pixel_and_need_none():
    files = scenes(6, image=encoded(picture(WIDTH, HEIGHT), "JPEG"))
    steps = fl.RandomResizedCrop(24), fl.RandAugment(), fl.SanitizeBoundingBoxes()
    annotated = files.transform("image", *steps, **ALL).transform("image", fl.RandomCrop(20))
    plain = files.transform("image", *steps[:2], fl.RandomCrop(20))
    alone = fl.Loader(annotated, 6, columns=["boxes"], seed=3)
    together = fl.Loader(annotated, 6, seed=3)
    unannotated = fl.Loader(plain, 6, seed=3)
    epochs = []
    for _ in range(2):
        [batch], [boxes], [images] = together, alone, unannotated
        np.testing.assert_array_equal(batch["image"], images["image"])
        epochs.append(np.concatenate(batch["boxes"]))
        np.testing.assert_array_equal(epochs[-1], np.concatenate(boxes[0]))
    assert not np.array_equal(*epochs)


def test_views_have_annotations_of_their_own_and_a_cache_freezes_all_alike():
    image = IMAGE.copy()
    image[:, 20:24, 28:33] = 9
    dataset = scenes(8, image=image, boxes=[[28, 20, 33, 24]], labels=[7])
    for view in "a", "b":
        dataset = dataset.transform(
            "image",
            fl.RandomCrop(40),
            fl.RandomHorizontalFlip(),
            into=view,
            boxes="boxes",
            labels="labels",
        )
    with pytest.warns(fl.FeedlineWarning, match="freezes RandomHorizontalFlip"):
        cached = dataset.cache()
    list(fl.Loader(cached, 8, columns=["a.boxes"], seed=5))
    for rows in rows_of(dataset), rows_of(cached):
        assert any(row["a.boxes"].tolist() != row["b.boxes"].tolist() for row in rows)
        for row in rows:
            assert (row["boxes"].tolist(), row["b.labels"].tolist()) == ([[28, 20, 33, 24]], [7])
            for view in "a", "b":
                left, top, right, bottom = row[f"{view}.boxes"][0].astype(int)
                assert row[view][0, top:bottom, left:right].sum() == 9 * 20


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"labels": np.arange(29)}, 'column "labels": it has 29 entries, but the row has 30 boxes'),
        ({"keypoints": KEYPOINTS[:2]}, 'column "keypoints": it has 2 entries'),
        (
            {"boxes": np.where(BOXES[4, 1] == BOXES, np.nan, BOXES)},
            "box 4 has a number that is not",
        ),
        (
            {"boxes": np.ones((30, 5), np.float32)},
            r"shaped \(N, 4\), but these are float32 \(30, 5\)",
        ),
    ],
)
def test_annotations_that_do_not_fit_are_bad_rows(changes, words):
    good = {"image": IMAGE, "boxes": BOXES, "labels": np.arange(30), "keypoints": KEYPOINTS}
    dataset = fl.from_sequence([good, good | changes]).transform("image", FLIP, **ALL)
    assert len(dataset[0]["boxes"]) == 30
    with pytest.raises(fl.DataError, match=f"row 1.*{words}"):
        dataset[1]


@pytest.mark.parametrize(
    ("steps", "options", "words"),
    [
        ([fl.RandomIoUCrop()], {}, "RandomIoUCrop needs boxes"),
        ([fl.RandomApply([fl.SanitizeBoundingBoxes()])], {"scale": "s"}, "RandomApply needs boxes"),
        ([fl.RandomApply([fl.ConvertBoundingBoxFormat("XYWH")])], ALL, "put it outside"),
        ([FLIP], {"labels": "labels"}, "labels need boxes"),
        ([FLIP], {"boxes": "labels"}, r'column "labels" is int64 \(30'),
        ([FLIP], {"keypoints": "boxes"}, "keypoints must be numbers shaped"),
        ([FLIP], {"boxes": "boxes", "labels": "boxes"}, "named twice"),
        ([FLIP], {"boxes": "boxes", "labels": "kind"}, "leave it out of labels="),
        ([FLIP], ALL | {"box_format": "yolo"}, "box_format must be one of"),
        ([FLIP], ALL | {"flip_pairs": [(0, 4)]}, "index 4, but there are 4 keypoints"),
        ([FLIP], ALL | {"flip_pairs": [(0, 1), (1, 2)]}, "index 1 twice"),
        ([FLIP], ALL | {"flip_pairs": [1, 0]}, "must be pairs of indexes"),
        ([FLIP], {"flip_pairs": [(0, 1)]}, "flip_pairs needs keypoints"),
        ([FLIP, fl.TimmMixup()], ALL, "cannot follow TimmMixup"),
        ([FLIP, fl.Download()], ALL, "put Download before the image steps"),
        ([fl.SanitizeBoundingBoxes()], ALL | {"into": "a"}, "into needs a step that changes"),
        ([fl.SanitizeBoundingBoxes()], ALL | {"labels": ["labels", "names"]}, "numbers with map"),
    ],
)
def test_mistakes_are_refused_when_the_pipeline_is_built(steps, options, words):
    with pytest.raises(ValueError, match=words):
        scenes(kind=3, names=["cat"] * 30).transform("image", *steps, **options)


@pytest.mark.filterwarnings("ignore:.*it has 3 entries:feedline.FeedlineWarning")
def test_bad_rows_padding_and_resuming_keep_annotations_with_their_images():
    def scene(number):
        image = IMAGE.copy()
        image[:, 20:24, 25 : 26 + number] = 1
        boxes = [[25, 20, 26 + number, 24], [0, 0, 0, 0]]
        return {"image": image, "boxes": boxes, "labels": [number] * (3 if number == 4 else 2)}

    steps = fl.RandomCrop(40), fl.RandomHorizontalFlip(), fl.SanitizeBoundingBoxes()
    dataset = fl.from_sequence([scene(number) for number in range(11)])
    dataset = dataset.transform("image", *steps, boxes="boxes", labels="labels")
    options = {"shuffle": True, "on_error": "replace", "max_errors": 1.0, "pad_last": True}
    options["collate"] = {"boxes": fl.Padded(), "labels": fl.Padded(-1)}
    first, resumed = (fl.Loader(dataset, 3, **options) for _ in range(2))
    batches = [next(iter(first))]
    resumed.load_state_dict(first.state_dict())
    batches += resumed
    seen = []
    for batch in batches:
        seen += batch["labels"][batch["valid"], 0].tolist()
        for image, [box], [label] in zip(
            batch["image"], batch["boxes"], batch["labels"], strict=True
        ):
            left, top, right, bottom = box.astype(int)
            assert image[0, top:bottom, left:right].sum() == image[0].sum() == 4 * (label + 1)
    assert sorted(seen) == [0, 1, 2, 3, 5, 6, 7, 8, 9, 10]
