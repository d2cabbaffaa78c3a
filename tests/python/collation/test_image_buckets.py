"""`bucket_by` on images, whose shapes come from their headers."""

import io
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline as fl
from support.image_files import encoded, jpeg_segment, png_chunk
from support.pictures import pillow
from support.reference_steps import nearest_bucket
from support.servers import Proxy
from support.shards import write_shard

AREA, MULTIPLE = 32 * 32, 4
BUCKET = fl.ResizeToBucket(AREA, multiple=MULTIPLE, crop="random")
STEPS = BUCKET, fl.RandomHorizontalFlip(), fl.ColorJitter(0.1), fl.Normalize([0.5], [0.5])


def sideways():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


def noise(width, height, seed=0):
    rng = np.random.default_rng(seed)
    return Image.fromarray(rng.integers(256, size=(height, width, 3), dtype=np.uint8))


def with_late_orientation(image):
    """Returns a JPEG and a PNG whose orientation lies beyond their first 32 kB."""
    jpeg, png = encoded(image, "JPEG", exif=sideways()), encoded(image, "PNG")
    yield jpeg[:2] + jpeg_segment(0xFE, b"\xff\xd9" * 30_000) + jpeg[2:]
    yield png[:-12] + png_chunk(b"eXIf", sideways().tobytes()[6:]) + png[-12:]


@pytest.fixture(scope="module")
def files():
    sizes = np.random.default_rng(0).integers(20, 70, (12, 2)).tolist()
    small = [
        encoded(noise(*size), ("JPEG", "PNG", "WEBP")[n % 3], exif=sideways() if n % 2 else b"")
        for n, size in enumerate(sizes)
    ]
    large = [
        encoded(noise(300, 170), "JPEG", quality=98, progressive=is_progressive, exif=sideways())
        for is_progressive in (False, True)
    ]
    return [*small, *large, *with_late_orientation(noise(200, 90))]


def in_folder(files, root):
    for n, file in enumerate(files):
        (root / f"{n:02}.jpg").write_bytes(file)
    return fl.read_images(root)


def in_tar(files, root, name="0.tar", mode="w"):
    write_shard(root / name, [(f"{n}.jpg", file) for n, file in enumerate(files)], mode)
    return fl.read_tar(root / name).rename({"jpg": "image"})


def in_compressed_tar(files, root):
    return in_tar(files, root, "0.tar.gz", "w:gz")


def in_parquet(files, root):
    pq.write_table(pa.table({"image": files}), root / "0.parquet")
    return fl.read_parquet(root / "0.parquet")


def behind_links(files, root):
    return in_folder(files, root).transform("path", fl.Download(), into="image")


def in_pieces(files, root):
    """Several routes, with their rows out of order."""
    both = [in_folder(files[8:], root).select("image"), in_tar(files[:8], root).select("image")]
    later = len(files) - 8
    return fl.concat(both).take([*range(later, later + 8), *range(later)])


def from_function(files, root):
    return in_folder(files, root).map(lambda row: {"image": bytes(row["image"])})


SOURCES = [in_folder, in_tar, in_compressed_tar, in_parquet, behind_links, in_pieces, from_function]
pytestmark = pytest.mark.filterwarnings("ignore:bucket_by takes each batch's rows")


def numbered(dataset, steps=STEPS):
    return dataset.with_column("n", np.arange(len(dataset))).transform("image", *steps)


def loader_of(dataset, **options):
    options = {"columns": ["image", "n"], "bucket_by": "image", "shuffle": True} | options
    return fl.Loader(dataset, 64, **options)


def buckets_in(batches):
    """Maps each batch's (height, width) to its rows."""
    found = [(images.shape[2:], sorted(numbers.tolist())) for images, numbers in batches]
    assert len(dict(found)) == len(found)
    return dict(found)


def expected_buckets(files):
    buckets = {}
    for n, file in enumerate(files):
        size = pillow(io.BytesIO(file)).size[::-1]
        buckets.setdefault(nearest_bucket(*size, AREA, MULTIPLE), []).append(n)
    return buckets


@pytest.mark.parametrize("source", SOURCES)
def test_each_batch_is_one_bucket_of_upright_images(source, files, tmp_path):
    assert buckets_in(loader_of(numbered(source(files, tmp_path)))) == expected_buckets(files)


def test_buckets_are_not_mixed_even_if_each_has_one_image():
    images = fl.from_arrays({"image": [np.ones((1, 20, side), np.uint8) for side in (9, 20, 45)]})
    images = images.with_column("n", np.arange(3))
    resized = images.transform("image", BUCKET, into="view").drop("image").rename({"view": "image"})
    centred = images.transform("image", fl.ResizeToBucket(AREA, multiple=MULTIPLE))
    for loader in (
        loader_of(resized),
        loader_of(resized, collate={"image": fl.Padded(mask="real")}),
        loader_of(fl.concat([centred.take([0]), centred.take([1, 2]).materialize()])),
        loader_of(centred.cache()),
    ):
        assert buckets_in(loader) == {(44, 20): [0], (32, 32): [1], (20, 44): [2]}
    # The images that the buckets were made from are not in buckets themselves.
    [(mixed, _)] = loader_of(images.transform("image", BUCKET, into="view"))
    assert sorted(image.shape[2] for image in mixed) == [9, 20, 45]


def test_buckets_are_the_same_with_workers_or_little_memory(files, tmp_path):
    expected, dataset = expected_buckets(files), numbered(in_folder(files, tmp_path))
    assert (
        buckets_in(loader_of(pickle.loads(pickle.dumps(dataset)), memory_limit="4MB")) == expected
    )
    assert buckets_in(loader_of(numbered(from_function(files, tmp_path)), workers=1)) == expected


def test_ranks_resume_with_another_world_size(files, tmp_path):
    dataset = numbered(in_folder(files, tmp_path).take([*range(len(files))] * 3))
    options = {"columns": ["image", "n"], "bucket_by": "image", "shuffle": True}
    before = [fl.Loader(dataset, 2, rank=rank, world_size=2, **options) for rank in range(2)]
    iterators = [iter(loader) for loader in before]
    batches = [next(iterator) for iterator in iterators for _ in range(3)]
    after = fl.Loader(dataset, 4, **options)
    after.load_state_dict(before[0].state_dict())
    batches += after
    assert sorted(n for _, numbers in batches for n in numbers) == list(range(len(dataset)))
    assert all(isinstance(images, np.ndarray) for images, _ in batches)


def test_the_orientation_and_the_layout_are_those_of_the_steps(files, tmp_path):
    steps = fl.DecodeImage("L", exif=False), BUCKET, fl.ChannelsLast()
    loader = loader_of(numbered(in_folder(files, tmp_path), steps), max_size=2 * AREA)
    for images, numbers in loader:
        sizes = [Image.open(io.BytesIO(files[n])).size[::-1] for n in numbers]
        assert {(*nearest_bucket(*size, AREA, MULTIPLE), 1) for size in sizes} == {images.shape[1:]}
        assert images.size <= 2 * AREA


@pytest.mark.parametrize("source", SOURCES)
def test_no_pixels_are_decoded_to_find_the_shapes(source, files, tmp_path):
    png = encoded(noise(40, 30), "PNG")
    spoilt = png[:60] + bytes(len(png) - 90) + png[-30:]
    loader = loader_of(numbered(source([*files[:9], spoilt], tmp_path)))
    with pytest.raises(fl.DataError, match="PNG is damaged"):
        list(loader)


@pytest.mark.parametrize("source", [in_folder, in_tar, in_parquet])
def test_a_bad_header_is_named_or_replaced(source, files, tmp_path):
    files = [b"no image", *files[1:9], files[-2][:40_000]]
    centred = [fl.ResizeToBucket(AREA, multiple=MULTIPLE)]
    dataset = numbered(source(files, tmp_path), centred)
    with pytest.raises(fl.DataError, match=rf"{tmp_path}.*\(row 0\).*unknown format") as caught:
        loader_of(dataset)
    assert caught.value.row == 0
    with pytest.raises(fl.DataError, match="JPEG is truncated"):
        loader_of(dataset.take([9]))
    with pytest.raises(fl.DataError):
        loader_of(dataset.take([0, 9]), on_error="replace")
    with pytest.warns(fl.FeedlineWarning, match="another row took its place"):
        batches = list(loader_of(dataset, on_error="replace", max_errors=2))
    numbers = np.concatenate([numbers for _, numbers in batches])
    assert (len(numbers), set(numbers)) == (10, set(range(1, 9)))
    assert all(isinstance(images, np.ndarray) for images, _ in batches)


def test_a_sample_without_an_image_is_a_bad_row(files, tmp_path):
    write_shard(tmp_path / "0.tar", [("a.jpg", files[0]), ("b.txt", b"text")])
    dataset = fl.read_tar(tmp_path / "0.tar").transform("jpg", fl.Resize(8))
    with pytest.raises(fl.DataError, match=r"at sample b \(row 1\): the image is missing"):
        fl.Loader(dataset, 2, columns=["jpg"], bucket_by="jpg")


def test_a_random_size_is_refused(files, tmp_path):
    with pytest.raises(fl.FeedlineError, match="depends on a random step"):
        loader_of(numbered(in_folder(files, tmp_path), [fl.RandomResize(10, 40)]))


def serve(contents):
    def behave(handler):
        body = contents[handler.path]
        first, last = map(int, handler.headers["Range"].removeprefix("bytes=").split("-"))
        part = body[first : last + 1]
        handler.server.bytes_sent += len(part)
        place = f"bytes {first}-{first + len(part) - 1}/{len(body)}"
        handler.answer(206, part, {"Content-Range": place, "ETag": '"1"'})

    return behave


@pytest.mark.parametrize("is_tar", [False, True])
def test_only_the_start_of_a_remote_jpeg_is_read_and_only_once(is_tar):
    files = [encoded(noise(500, side), "JPEG", quality=98) for side in (300, 400, 700)]
    contents = {f"/{n}.jpg": file for n, file in enumerate(files)}
    shard = io.BytesIO()
    write_shard(None, [(name[1:], file) for name, file in contents.items()], fileobj=shard)
    with Proxy() as server:
        server.behave = serve(contents | {"/0.tar": shard.getvalue()})
        if is_tar:
            images = fl.read_tar(f"{server.url}/0.tar").rename({"jpg": "image"})
        else:
            images = fl.read_images([server.url + name for name in contents])
        dataset = numbered(images, [fl.ResizeToBucket(AREA, multiple=MULTIPLE)])
        for most_bytes in len(files) * 32 * 1024, 0:
            server.bytes_sent = 0
            loader = loader_of(dataset)
            assert server.bytes_sent == most_bytes < len(shard.getvalue()) / 5
        assert buckets_in(loader) == expected_buckets(files)
