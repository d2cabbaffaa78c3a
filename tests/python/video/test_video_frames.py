"""Which frames a clip has, and their colours, against ffmpeg."""

import json

import numpy as np
import pytest

import feedline as fl
from support.videos import X264, clips_of, difference, encode, ffmpeg, probe, reference

X265 = "-c:v libx265 -preset ultrafast -g 25 -x265-params log-level=none"
UNEVEN = "-vf settb=1/1000,setpts=N*20+floor(N/7)*133 -fps_mode passthrough -enc_time_base 1/1000"


def remux(name, options=X264, before="", after="", source="source.mp4"):
    def make(folder):
        original = encode(folder / source, options)
        ffmpeg(*before.split(), "-i", original, "-c", "copy", *after.split(), folder / name)
        return folder / name

    return make


def saved(name, options=X264):
    return lambda folder: encode(folder / name, options)


def joined(folder):
    parts = [encode(folder / f"{n}.ts", frames=n).read_bytes() for n in (60, 40)]
    (folder / "joined.ts").write_bytes(b"".join(parts))
    return folder / "joined.ts"


def cut_transport_stream(folder):
    packets = encode(folder / "whole.ts").read_bytes()
    (folder / "cut.ts").write_bytes(packets[len(packets) // 188 // 3 * 188 :])
    return folder / "cut.ts"


def with_hidden_frames(folder):
    options = f"-c:v libvpx -auto-alt-ref 1 -lag-in-frames 16 -g 40 -passlogfile {folder}/log -pass"
    encode(folder / "first.webm", f"{options} 1")
    return encode(folder / "a.webm", f"{options} 2")


def piped(folder):
    """Its header cannot state its length."""
    written = ffmpeg(
        "-i", encode(folder / "a.mp4"), "-c:v", "mpeg4", "-flags", "+bitexact", "-f", "avi", "-"
    )
    (folder / "a.avi").write_bytes(written)
    return folder / "a.avi"


XVID = "-c:v libxvid -bf 2 -g 20 -q:v 3"
KINDS = {
    "AVI from a pipe": piped,
    "baseline H.264 in AVI": saved("a.avi", f"{X264} -profile:v baseline"),
    "packed B-frames": saved("a.avi", XVID),
    "packed B-frames in MP4": remux("a.mp4", XVID, source="source.avi"),
    "packed B-frames in Matroska": remux("a.mkv", XVID, "-fflags +genpts", source="source.avi"),
    "B-frames": saved("a.mp4"),
    "no B-frames": saved("a.mp4", f"{X264} -bf 0"),
    "open groups": saved("a.mp4", f"{X264} -x264-params open-gop=1:b-adapt=0:keyint=22"),
    "gradual refresh": saved("a.mp4", f"{X264} -intra-refresh 1"),
    "interlaced": saved("a.mp4", f"{X264} -flags +ildct+ilme"),
    "variable rate": saved("a.mp4", f"{X264} {UNEVEN}"),
    "variable rate in Matroska": saved("a.mkv", f"{X264} {UNEVEN}"),
    "edit list": remux("a.mp4", before="-ss 1.1"),
    "late start": remux("a.mp4", after="-output_ts_offset 7.3"),
    "fragments": saved("a.mp4", f"{X264} -movflags frag_keyframe+empty_moov"),
    "false times": remux("a.mp4", source="source.h264"),
    "streamed Matroska": saved("a.mkv", f"{X264} -live 1"),
    "transport stream": saved("a.ts"),
    "cut transport stream": cut_transport_stream,
    "joined transport streams": joined,
    "FLV": saved("a.flv"),
    "raw H.264": saved("a.h264"),
    "H.264 in AVI": saved("a.avi"),
    "MPEG-4 in AVI": saved("a.avi", "-c:v mpeg4 -bf 2 -g 20 -q:v 3 -flags +bitexact"),
    "MPEG-2": saved("a.mpg", "-c:v mpeg2video -bf 2 -q:v 3"),
    "MPEG-2 in MP4": saved("a.mp4", "-c:v mpeg2video -bf 2 -q:v 3"),
    "HEVC": saved("a.mp4", X265),
    "HEVC in layers": saved("a.mp4", f"{X265}:temporal-layers=1"),
    "VP8 with hidden frames": with_hidden_frames,
    "VP9": saved("a.webm", "-c:v libvpx-vp9 -deadline realtime -g 25"),
    "Motion JPEG": saved("a.avi", "-c:v mjpeg -q:v 3"),
    "WMV": saved("a.wmv", "-c:v wmv2 -q:v 3"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_clip_has_exactly_ffmpegs_frames(kind, tmp_path):
    path = KINDS[kind](tmp_path)
    expected = reference(path)
    assert difference(expected[1:], expected[:-1]).max(axis=(1, 2, 3)).min() > 20
    for frames, step, shuffle in (1, 1, True), (1, 1, False), (4, 3, True), (5, 2, False):
        dataset = fl.read_videos(path, frames=frames, frame_step=step, clips="all")
        rows, _ = clips_of(dataset, shuffle=shuffle)
        starts = range(0, len(expected) - (frames - 1) * step, frames * step)
        assert sorted(start for start, _ in rows) == list(starts)
        for start, clip in rows:
            assert difference(clip, expected[start::step][:frames]).max() <= 1, start
    sparse = fl.read_videos(path, frames=2, frame_step=37).take([0] * 20)
    for start, clip in clips_of(sparse)[0]:
        assert difference(clip, expected[[start, start + 37]]).max() <= 1, start


@pytest.mark.parametrize("kind", ["variable rate", "variable rate in Matroska", "late start"])
@pytest.mark.parametrize("fps", [4, 30, 70])
def test_fps_takes_the_frame_that_is_on_show(kind, fps, tmp_path):
    path = KINDS[kind](tmp_path)
    times = np.sort([float(packet["pts_time"]) for packet in probe(path, "packet=pts_time")])

    def shown(origin, samples):
        moments = times[origin] + samples / fps
        rounding = 0.99e-3 if path.suffix == ".mkv" else 1e-5
        return np.searchsorted(times, moments + rounding, side="right") - 1

    rows, _ = clips_of(fl.read_videos(path, frames=3, frame_step=2, fps=fps, clips="all"))
    assert abs(len(rows) - np.ptp(times) * fps / 6) <= 1
    for n, (start, clip) in enumerate(rows):
        numbers = shown(0, 6 * n + np.array([0, 2, 4]))
        assert start == numbers[0]
        assert difference(clip, reference(path)[numbers]).max() <= 1
    for start, clip in clips_of(fl.read_videos(path, frames=5, fps=fps).take([0] * 20))[0]:
        assert difference(clip, reference(path)[shown(start, np.arange(5))]).max() <= 1


def test_a_videos_own_rate_takes_each_frame_though_its_times_are_rounded(tmp_path):
    path = encode(tmp_path / "a.mkv")
    rows, _ = clips_of(fl.read_videos(path, frames=30, fps=30, clips="all"))
    assert difference(np.concatenate([clip for _, clip in rows]), reference(path)).max() <= 1


def test_random_clips_start_anywhere_and_center_ones_in_the_middle(tmp_path):
    path = encode(tmp_path / "a.mp4", frames=20)
    dataset = fl.read_videos(path, frames=4, frame_step=3).take([0] * 600).select("start")
    loader = fl.Loader(dataset, 600)
    first, second = (batch["start"] for _ in range(2) for batch in loader)
    assert np.bincount(first).tolist() == pytest.approx([600 / 11] * 11, rel=0.45)
    assert np.mean(first == second) < 0.2
    assert loader.stats().as_dict()["frames_decoded"] == 0
    assert fl.read_videos(path, frames=4, frame_step=3, clips="center")[0]["start"] == 5


@pytest.mark.parametrize("clips", ["random", "center", "all"])
def test_a_short_video_has_its_last_frame_repeated(clips, tmp_path):
    path = encode(tmp_path / "a.mp4", frames=6)
    [(start, clip)], _ = clips_of(fl.read_videos(path, frames=5, frame_step=2, clips=clips))
    assert start == 0
    assert difference(clip, reference(path)[[0, 2, 4, 5, 5]]).max() <= 1


@pytest.mark.parametrize("kind", ["B-frames", "open groups", "no B-frames", "MPEG-4 in AVI"])
@pytest.mark.parametrize(("frames", "threads"), [(1, 4), (5, 4), (9, 1)])
def test_consecutive_clips_decode_no_frame_twice(kind, frames, threads, tmp_path):
    path = KINDS[kind](tmp_path)
    dataset = fl.read_videos([path] * 3, frames=frames, clips="all")
    assert clips_of(dataset, batch_size=4, threads=threads)[1] == 3 * 90


def test_a_decoder_waits_for_a_batch_that_begins_late(tmp_path):
    dataset = fl.read_videos([encode(tmp_path / "a.mp4")] * 3, frames=1, clips="all")
    assert {clips_of(dataset, batch_size=4, threads=4)[1] for _ in range(30)} == {3 * 90}


def test_a_clip_starts_at_its_key_and_skips_what_nothing_depends_on(tmp_path):
    path = encode(tmp_path / "a.mp4", f"{X264} -bf 3 -x264-params b-adapt=0:b-pyramid=none")
    [(start, _)], decoded = clips_of(fl.read_videos(path, frames=1, clips="all").take([70]))
    assert (start, decoded) == (70, 6)  # the key at 50, and every fourth frame from there


@pytest.mark.parametrize("options", ["-c:v libxvid -g 25", f"{X264} -profile:v baseline"])
def test_avi_without_b_frames_is_read_from_a_key(options, tmp_path):
    dataset = fl.read_videos(encode(tmp_path / "a.avi", options), frames=1, clips="all")
    assert clips_of(dataset.take([77]))[1] == 3


COLOURS = {
    "BT.709": "-pix_fmt yuv420p -colorspace bt709",
    "BT.709, full range": "-pix_fmt yuv420p -colorspace bt709 -color_range pc",
    "BT.2020, 10 bits": "-pix_fmt yuv420p10le -colorspace bt2020nc",
    "10 bits, full range": "-pix_fmt yuv444p10le -color_range pc",
    "4:2:2": "-pix_fmt yuv422p",
    "4:1:1": "-c:v ffv1 -pix_fmt yuv411p",
    "16 bits": "-c:v ffv1 -pix_fmt yuv444p16le",
    "alpha": "-c:v ffv1 -pix_fmt yuva420p",
    "grey": "-c:v ffv1 -pix_fmt gray",
    "planar RGB": "-c:v libx264rgb",
    "packed RGB": "-c:v png",
    "palette": "-c:v png -pix_fmt pal8",
    "packed YUV": "-c:v rawvideo -pix_fmt yuyv422",
}


@pytest.mark.parametrize("kind", COLOURS)
def test_colours_are_ffmpegs(kind, tmp_path):
    path = encode(tmp_path / "a.mkv", COLOURS[kind], frames=3)
    errors = difference(fl.read_videos(path, frames=3)[0]["video"], reference(path))
    assert errors.max() <= (2 if "bits" in kind else 1)
    assert errors.mean() < 0.5


def test_an_odd_size_keeps_its_chroma_in_place(real_data):
    """swscale stretches such chroma a little, so the reference is the standard's formula."""
    path = real_data / "video/testsrc2_odd_height_and_width_vp9.mp4"
    raw = np.frombuffer(ffmpeg("-i", path, "-frames:v", 1, "-f", "rawvideo", "-"), np.uint8)
    y = (raw[: 241 * 321].reshape(241, 321) - 16.0) * 255 / 219
    chroma = (raw[241 * 321 :].reshape(2, 121, 161) - 128.0) * 255 / 224
    cb, cr = chroma.repeat(2, 1).repeat(2, 2)[:, :241, :321]
    rgb = np.stack([y + 1.402 * cr, y - 0.344136 * cb - 0.714136 * cr, y + 1.772 * cb])
    ours = fl.read_videos(path, frames=1, clips="all")[0]["video"][0]
    assert np.abs(ours - rgb.clip(0, 255)).max() < 0.55


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, -1), (-1, 0, 0, 1)])
def test_a_video_is_turned_upright(matrix, tmp_path):
    def display(a, b, c, d):
        return (np.array([a, b, 0, c, d, 0, 0, 0, 1 << 14]) << 16).astype(">i4").tobytes()

    path = encode(tmp_path / "a.mp4", frames=3)
    before, _, after = path.read_bytes().rpartition(display(1, 0, 0, 1))
    path.write_bytes(before + display(*matrix) + after)
    expected = reference(path, *((64, 96) if matrix[1] else (96, 64)))
    assert difference(fl.read_videos(path, frames=3)[0]["video"], expected).max() <= 1


def test_the_published_reference_frames(real_data):
    files = sorted((real_data / "video").glob("*.rgb24"))
    files.remove(real_data / "video/nasa_13013.mp4.stream0.frame000000.rgb24")  # its lesser stream
    assert len(files) == 5
    for file in files:
        video = file.with_name(file.name.split(".stream")[0])
        [frame] = fl.read_videos(video, frames=1, clips="all")[int(file.stem[-6:])]["video"]
        expected = np.fromfile(file, np.uint8).reshape(*frame.shape[1:], 3).transpose(2, 0, 1)
        assert difference(frame, expected).max() <= 3


@pytest.mark.parametrize(
    ("name", "stream"),
    [("nasa_13013.mp4", 3), ("nasa_13013_rotated.mp4", 0), ("test_non_zero_start.mp4", 0)],
)
def test_the_published_frame_counts(name, stream, real_data):
    listed = (real_data / f"video/{name}.stream{stream}.all_frames_info.json").read_text()
    dataset = fl.read_videos(real_data / "video" / name, frames=1, clips="all")
    assert len(dataset) == len(json.loads(listed))


def test_real_files_give_ffmpegs_frames(real_data):
    paths = fl.read_videos(real_data / "video", frames=1).column("path")
    assert len(paths) == 18
    for path in paths:
        dataset = fl.read_videos(path, frames=1, frame_step=7, clips="all")
        rows, _ = clips_of(dataset, shuffle=True)
        expected = reference.__wrapped__(path, *rows[0][1].shape[:1:-1])
        assert len(rows) == len(expected[::7]), path
        for start, [frame] in rows:
            errors = difference(frame, expected[start])
            assert np.median(errors) <= 1 if "odd" in path else errors.max() <= 2, path
