"""Clips in pipelines: steps, sources, large files and broken ones."""

import os
import pickle
import random
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import feedline as fl
from support.servers import Proxy
from support.videos import X264, difference, encode, ffmpeg, reference

NOISE = "-vf hue=s=0.5,noise=c0s=60:c0f=t -c:v libx264 -preset ultrafast -bf 2 -qp 2 -g 10"


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    root = tmp_path_factory.mktemp("videos")
    for n, name in enumerate(["run/a.mp4", "run/b.MKV", "walk/c.mov", "walk/deep/d.avi"]):
        encode(root / name, frames=30 + 10 * n)
    (root / "run/notes.txt").write_text("not a video")
    return root


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Too large to be read whole."""
    path = encode(tmp_path_factory.mktemp("large") / "a.mp4", NOISE, frames=150, size="320x240")
    assert path.stat().st_size > 10e6
    return path


def batches(dataset, batch_size=3, **options):
    with fl.Loader(dataset, batch_size, **options) as loader:
        return np.concatenate([batch["video"] for batch in loader])


def test_columns_and_classes(videos):
    dataset = fl.read_videos(videos, frames=16)
    assert list(dataset.schema) == ["video", "label", "path", "start"]
    assert (dataset.classes, dataset.column("label").tolist()) == (["run", "walk"], [0, 0, 1, 1])
    assert (dataset[0]["video"].shape, dataset[0]["video"].dtype) == ((16, 3, 64, 96), np.uint8)
    every = fl.read_videos(videos, frames=16, clips="all", classes=["walk", "run"])
    assert list(every.schema) == list(dataset.schema)
    assert every.column("start").tolist() == [0, 0, 16, 0, 16, 32, 0, 16, 32]
    assert every.column("label").tolist() == [1] * 3 + [0] * 6


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"frames": 0}, "frames must be from 1"),
        ({"frames": 2, "frame_step": -1}, "frame_step must be from 1"),
        ({"frames": 2, "fps": 0}, "fps must be"),
        ({"frames": 2, "fps": 1e9}, "fps must be"),
        ({"frames": 2, "clips": "first"}, "clips must be one of"),
    ],
)
def test_mistakes_are_refused(options, words, videos):
    with pytest.raises(ValueError, match=words):
        fl.read_videos(videos, **options)
    with pytest.raises(ValueError, match=words):
        fl.DecodeVideo(**options)


def test_numbers_that_json_cannot_hold_are_refused(videos):
    with pytest.raises(ValueError, match="fps must be over 0 and at most 100000, not inf"):
        fl.read_videos(videos, frames=2, fps=float("inf"))
    with pytest.raises(OverflowError):
        fl.read_videos(videos, frames=2**63)


@pytest.mark.parametrize("name", ["nasa_13013.mp4", "nasa_13013_rotated.mp4", "nasa_13013_hdr.mp4"])
@pytest.mark.parametrize("size", [(128, 128), (300, 333)])
def test_resized_planes_are_close_to_pillow_on_whole_frames(name, size, real_data):
    dataset = fl.read_videos(real_data / "video" / name, frames=4, frame_step=4, clips="center")
    ours = dataset.transform("video", fl.Resize(size))[0]["video"]
    frames = [Image.fromarray(frame.transpose(1, 2, 0)) for frame in dataset[0]["video"]]
    theirs = np.stack([frame.resize(size[::-1], Image.BILINEAR) for frame in frames])
    assert difference(ours, theirs.transpose(0, 3, 1, 2)).mean() < 0.5


@pytest.mark.parametrize(
    "steps",
    [
        [fl.RandomCrop((33, 41)), fl.RandomHorizontalFlip(), fl.RandomVerticalFlip()],
        [fl.RandomCrop(70, padding=9, padding_mode="reflect"), fl.ChannelsLast()],
        [fl.RandomResizedCrop(40, interpolation="nearest"), fl.Normalize([0.4], [0.2])],
        [fl.CenterCrop(30), fl.Cast("float64"), fl.ChannelsLast()],
    ],
)
def test_one_draw_serves_all_frames_as_it_would_each(steps, videos):
    clips = fl.read_videos(videos / "run/a.mp4", frames=3, clips="center").take([0] * 8)
    ours = batches(clips.transform("video", *steps))
    assert len({clip.tobytes() for clip in ours}) > 1 or isinstance(steps[0], fl.CenterCrop)
    plain = np.stack([clips[0]["video"]] * 8)
    for stored in plain, np.ascontiguousarray(plain.transpose(0, 1, 3, 4, 2)):
        assert np.array_equal(
            ours, batches(fl.from_arrays({"video": stored}).transform("video", *steps))
        )
    for frame in range(3):
        images = fl.from_arrays({"video": plain[:, frame]}).transform("video", *steps)
        assert np.array_equal(ours[:, frame], batches(images))


def test_threads_memory_and_pickling_change_nothing(videos):
    for clips, shuffle in ("random", True), ("all", False), ("all", True):
        dataset = fl.read_videos(videos, frames=6, frame_step=2, clips=clips)
        dataset = dataset.transform("video", fl.RandomResizedCrop(32), fl.RandomHorizontalFlip())
        expected = batches(dataset, shuffle=shuffle, threads=1)
        assert np.array_equal(expected, batches(dataset, shuffle=shuffle, memory_limit="1.5MB"))
        copy = pickle.loads(pickle.dumps(dataset))
        assert np.array_equal(expected, batches(copy, shuffle=shuffle, threads=7))


def test_ranks_mixes_and_callbacks_get_the_right_clips(videos):
    every = fl.read_videos(videos, frames=4, clips="all")
    tangled = every.take([3, 2, 2, 9, 4, 0, 30, 1]).map(lambda row: {"video": row["video"]})
    for dataset in fl.mix([every, every], [2, 1], stop="longest"), tangled:
        for rank in range(2):
            for batch in fl.Loader(dataset, 3, rank=rank, world_size=2):
                for path, start, clip in zip(
                    batch["path"], batch["start"], batch["video"], strict=True
                ):
                    assert difference(clip, reference(path)[start : start + 4]).max() <= 1


def test_a_state_is_refused_by_other_clips(videos):
    state = fl.Loader(fl.read_videos(videos, frames=16, clips="all"), 2).state_dict()
    other = fl.Loader(fl.read_videos(videos, frames=8, clips="all").limit(9), 2)
    with pytest.raises(fl.FeedlineError, match="other data"):
        other.load_state_dict(state)


def test_decode_video_reads_bytes_and_downloads(videos):
    files = fl.read_videos(videos, frames=5, frame_step=2)
    paths = list(files.column("path"))
    step = fl.DecodeVideo(frames=5, frame_step=2)
    table = fl.from_arrow(pa.table({"video": [open(path, "rb").read() for path in paths]}))  # noqa: SIM115
    named = fl.from_arrow(pa.table({"video": paths})).transform("video", fl.Download())
    for dataset in table, named:
        assert np.array_equal(batches(dataset.transform("video", step)), batches(files))


def test_a_cache_warns_of_a_random_clip_and_later_steps_still_vary(videos):
    with pytest.warns(fl.FeedlineWarning, match="freezes the random clip"):
        fl.read_videos(videos, frames=2).cache()
    cached = fl.read_videos(videos, frames=2, clips="all").cache()
    loader = fl.Loader(cached.transform("video", fl.RandomCrop(20)), 100)
    first, second = (batch["video"] for _ in range(2) for batch in loader)
    assert not np.array_equal(first, second)
    assert loader.stats().as_dict()["frames_decoded"] == 180


def test_frames_that_change_size_need_a_resize(tmp_path):
    sizes = "96x64", "64x48"
    parts = [encode(tmp_path / f"{size}.h264", frames=5, size=size).read_bytes() for size in sizes]
    (tmp_path / "both.h264").write_bytes(b"".join(parts))
    dataset = fl.read_videos(tmp_path / "both.h264", frames=10)
    assert dataset.transform("video", fl.Resize((8, 8)))[0]["video"].shape == (10, 3, 8, 8)
    with pytest.raises(fl.FeedlineError, match="change size within the clip, from 96x64 to 64x48"):
        dataset[0]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_only_the_needed_part_of_a_large_file_is_read(suffix, large, tmp_path):
    path = tmp_path / f"copy{suffix}"
    ffmpeg("-i", large, "-c", "copy", path)
    loader = fl.Loader(fl.read_videos(path, frames=4, clips="all").take([25]), 1)
    [[clip]] = (batch["video"] for batch in loader)
    assert difference(clip, reference(large, 320, 240)[100:104]).max() <= 1
    assert 0 < loader.stats().as_dict()["bytes_read"] < path.stat().st_size / 2


def test_remote_videos_are_probed_once_and_from_their_headers(large, videos):
    files = {"/large.mp4": large.read_bytes(), "/small.mp4": (videos / "run/a.mp4").read_bytes()}

    def serve(request):
        data = files[request.path]
        first, last = (int(end) for end in request.headers["Range"].split("=")[1].split("-"))
        part = data[first : last + 1]
        request.server.bytes_sent += len(part)
        span = f"bytes {first}-{first + len(part) - 1}/{len(data)}"
        request.answer(206, part, {"Content-Range": span, "ETag": '"1"'})

    with Proxy() as server:
        server.behave = serve
        urls = [server.url + name for name in files]
        assert len(fl.read_videos(urls, frames=10, clips="all")) == 18
        assert 0 < server.bytes_sent < 2.5e6
        server.bytes_sent = 0
        dataset = fl.read_videos(urls, frames=15, clips="all")
        assert server.bytes_sent < 100
        assert difference(dataset[6]["video"], reference(large, 320, 240)[90:105]).max() <= 1
        assert difference(dataset[11]["video"], reference(videos / "run/a.mp4")[15:]).max() <= 1
        server.behave = lambda request: request.refuse(503, "SlowDown")
        lost = fl.Storage(retries=0)
        with pytest.raises(OSError, match="503"):
            fl.read_videos(urls, frames=15, storage=lost)[0]


def test_a_replaced_file_is_probed_again(tmp_path):
    path = encode(tmp_path / "a.mp4", frames=10)
    assert len(fl.read_videos(path, frames=1, clips="all")) == 10
    size = path.stat().st_size
    encode(path, f"-y {X264}", frames=4)
    os.truncate(path, size)
    assert len(fl.read_videos(path, frames=1, clips="all")) == 4


def cut(options):
    def make(path):
        data = encode(path, f"{X264} {options}").read_bytes()
        path.write_bytes(data[: len(data) * 9 // 10])

    return make


BROKEN = {
    "empty.mp4": (lambda path: path.touch(), "the file is empty"),
    "page.mp4": (lambda path: path.write_text("<html>Not found</html>" * 9), "not a video"),
    "sound.mp4": (lambda path: ffmpeg("-f", "lavfi", "-i", "sine=d=1", path), "no video stream"),
    "headless.mp4": (cut(""), "damaged or cut short|no frames"),
    "cut.mp4": (cut("-movflags faststart"), "truncated"),
    "cut.mkv": (cut(""), "truncated"),
    "cut.avi": (cut(""), "truncated"),
}


@pytest.mark.parametrize("name", BROKEN)
@pytest.mark.parametrize("clips", ["center", "all"])
def test_a_broken_video_is_a_bad_row(name, clips, videos, tmp_path):
    make, words = BROKEN[name]
    make(tmp_path / name)
    dataset = fl.read_videos([tmp_path / name, videos / "run/a.mp4"], frames=20, clips=clips)
    with pytest.raises(fl.FeedlineError, match=rf"{name} \(row 0\): .*({words})"):
        dataset[0]
    with pytest.warns(fl.FeedlineWarning, match=name):
        [batch] = fl.Loader(dataset, 2, on_error="replace", max_errors=1)
    assert batch["valid"].tolist() == [False, True]


def test_a_playlist_opens_nothing(videos, tmp_path):
    good = encode(tmp_path / "good.ts")
    with Proxy() as server:
        server.behave = lambda request: request.answer(200, good.read_bytes())
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n".format
        for text in hls(good), hls(f"{server.url}/a.ts"), "ffconcat version 1.0\nfile good.ts\n":
            (tmp_path / "list.mp4").write_text(text)
            with pytest.raises(fl.FeedlineError, match=r"not one that holds a video|not a video"):
                fl.read_videos(tmp_path / "list.mp4", frames=1)[0]
        assert server.requests == []


def verdicts(dataset, **options):
    """A digest of each row by its start, or None where it is bad."""
    found = dict.fromkeys(dataset.column("start"))
    with suppress(fl.FeedlineError):  # when no row is good
        for batch in fl.Loader(dataset, 4, on_error="replace", max_errors=1.0, **options):
            for start, clip, valid in zip(
                batch["start"], batch["video"], batch["valid"], strict=True
            ):
                if valid:
                    found[start] = hash(clip.tobytes())
    return found


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_damage_spoils_only_its_clips_however_they_are_reached(name, tmp_path, capfd):
    sound = encode(tmp_path / name).read_bytes()
    rng, spoilt = random.Random(0), 0
    for attempt in range(12):
        data, at = bytearray(sound), rng.randrange(len(sound) // 10, len(sound) // 2)
        data[at : at + 60] = rng.randbytes(60)
        (path := tmp_path / f"{attempt}{name}").write_bytes(data)
        dataset = fl.read_videos(path, frames=4, clips="all")
        in_order = verdicts(dataset)
        assert in_order == verdicts(dataset, shuffle=True)
        spoilt += None in in_order.values() and in_order[max(in_order)] is not None
    assert spoilt >= 2
    assert capfd.readouterr().err == ""


def test_without_ffmpeg_the_rest_works_and_the_error_says_what_to_install(folder, videos, tmp_path):
    for release in range(59, 70):
        (tmp_path / f"libavformat.so.{release}").touch()
    script = f"""import feedline as fl
assert len(fl.read_images({str(folder)!r})) == 30
fl.read_videos({str(videos)!r}, frames=1)"""
    settings = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True)
    assert b"reads video with the libraries of FFmpeg" in done.stderr
    assert b"apt-get install ffmpeg" in done.stderr
