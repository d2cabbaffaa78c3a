"""Videos that were remuxed or cut by stream copy give exactly ffmpeg's frames.

A case encodes a kind of GOP into a source file, and copies a part of it into another container. The
suite tries a seeded sample of the cases. FEEDLINE_TEST_ALL_VIDEOS makes it try them all.
"""

import functools
import itertools
import os
import random
import subprocess

import pytest

import feedline as fl
from support.videos import clips_of, difference, encode, ffmpeg, probe, reference

H264 = "-c:v libx264 -preset veryfast -g 12 -sc_threshold 0 -x264-params b-adapt=0"
HEVC = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:keyint=12:scenecut=0"
MPEG2 = "-c:v mpeg2video -q:v 3 -g 12 -sc_threshold 1000000000"
# The encoder's options, and the frame rate.
GOPS = {
    "h264 closed": (H264, "25"),
    "h264 open": (f"{H264}:open-gop=1", "25"),
    "h264 open flat": (f"{H264}:open-gop=1:bframes=2:b-pyramid=none", "24000/1001"),
    "h264 open and closed": (f"{H264}:open-gop=1 -force_key_frames 1.1 -forced-idr 1", "25"),
    "hevc closed": (f"{HEVC}:open-gop=0", "25"),
    "hevc open": (HEVC, "25"),
    "hevc open layered": (f"{HEVC}:bframes=7:temporal-layers=1:rc-lookahead=9", "24000/1001"),
    "hevc decodable leading": (f"{HEVC}:open-gop=0:min-keyint=12:radl=2", "25"),
    "mpeg2 closed": (f"{MPEG2} -bf 2 -flags +cgop", "25"),
    "mpeg2 open": (f"{MPEG2} -bf 2", "25"),
    "mpeg2 open interlaced": (f"{MPEG2} -bf 3 -flags +ildct+ilme", "30000/1001"),
}
RAW = {"h264": "h264", "hevc": "hevc", "mpeg2": "m2v"}
# The options for writing the source, and for reading it. A program stream stores at most one PTS
# in each of its packets, so that some frames have none.
SOURCES = {
    "mp4": ("", ""),
    "mkv": ("", ""),
    "ts": ("", ""),
    "mpg": ("-packetsize 512", ""),
    "vob": ("", "-fflags +genpts"),
    "avi": ("", "-fflags +genpts"),
    "raw": ("", ""),
}
CONTAINERS = {
    **dict.fromkeys(["mp4", "mov", "mkv", "ts", "avi", "flv", "mpg", "nut", "raw"], ""),
    "fragmented.mp4": "-movflags frag_keyframe+empty_moov",
}
# The options before and after the input.
CUTS = {
    "whole": ("", ""),
    "between keys": ("-ss 0.7", ""),
    "in the output": ("", "-ss 0.3"),
    "at a key": ("-ss 0.48", ""),
    "at a leading frame": ("-ss 0.92", ""),
    "at both ends": ("-ss 0.55", "-t 0.42"),
    "from zero": ("-ss 1.05", "-avoid_negative_ts make_zero"),
}
CUTS_OF_EVERY_SOURCE = list(CUTS)[:3]


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    """Makes a case's file. Raises CalledProcessError if ffmpeg cannot."""
    folder = tmp_path_factory.mktemp("copies")

    def path_of(gop, *words):
        return folder / ".".join([gop, *words]).replace(".raw", f".{RAW[gop.split()[0]]}")

    @functools.cache
    def encoded(gop, source):
        options, rate = GOPS[gop]
        options = f"-pix_fmt yuv420p {options} {SOURCES[source][0]}"
        return encode(path_of(gop, source), options, frames=44, rate=rate)

    def make(gop, source, cut, container):
        before, after = CUTS[cut]
        before, after = f"{SOURCES[source][1]} {before}", f"{after} {CONTAINERS[container]}"
        if container in ("avi", "mpg") and not gop.startswith("mpeg2"):
            after += f" -bsf:v {gop.split()[0]}_mp4toannexb"
        path = path_of(gop, source, cut, container)
        ffmpeg(
            *before.split(), "-i", encoded(gop, source), "-c", "copy", *after.split(), "-y", path
        )
        return path

    return make


def check(path, expected):
    for frames, shuffle in (1, False), (1, True), (5, True):
        rows, _ = clips_of(fl.read_videos([path], frames=frames, clips="all"), shuffle=shuffle)
        starts = range(0, len(expected) - frames + 1, frames)
        if starts:
            assert sorted(start for start, _ in rows) == list(starts), path.name
            for start, clip in rows:
                assert difference(clip, expected[start:][:frames]).max() <= 1, (path.name, start)


def is_in_matrix(codec, source, cut, container):
    if container == "flv" and codec != "h264":
        return False
    # ffmpeg marks every HEVC frame in AVI as a key frame, so a cut would begin inside a GOP. Such
    # cuts have a test of their own.
    if (codec, source) == ("hevc", "avi"):
        return cut == "whole"
    return source == "mp4" or cut in CUTS_OF_EVERY_SOURCE


def readable_copies(copy, gop):
    """Yields paths with their frames. Leaves out what ffmpeg cannot write, or cannot read back."""
    cases = list(itertools.product(SOURCES, CUTS, CONTAINERS))
    random.Random(gop).shuffle(cases)
    for source, cut, container in cases:
        if not is_in_matrix(gop.split()[0], source, cut, container):
            continue
        try:
            path = copy(gop, source, cut, container)
            expected = reference.__wrapped__(path)
        except subprocess.CalledProcessError:
            continue
        if len(expected):
            yield path, expected


@pytest.mark.parametrize("gop", GOPS)
def test_copies_have_ffmpegs_frames(gop, copy):
    wanted = None if os.environ.get("FEEDLINE_TEST_ALL_VIDEOS") else 1
    failures, count = [], 0
    for path, expected in itertools.islice(readable_copies(copy, gop), wanted):
        count += 1
        try:
            check(path, expected)
        except (AssertionError, fl.FeedlineError) as error:
            failures.append(str(error)[:200])
    assert not failures, "\n".join(failures)
    assert count >= (wanted or 100)


HARD_CASES = {
    "leading frames without PTS": ("h264 open", "mp4", "between keys", "mkv"),
    "lost leading frames in a raw stream": ("mpeg2 open", "mp4", "between keys", "raw"),
    "leading frames that can be decoded": ("hevc decodable leading", "mp4", "between keys", "ts"),
    "every PTS is the DTS": ("hevc open", "raw", "whole", "mp4"),
    "every PTS is the next DTS": ("h264 open", "avi", "in the output", "mp4"),
    "some PTS are the DTS": ("h264 open flat", "mpg", "whole", "mp4"),
}


@pytest.mark.parametrize("name", HARD_CASES)
def test_timestamps_that_mislead(name, copy):
    path = copy(*HARD_CASES[name])
    check(path, reference(path))


@pytest.mark.parametrize("cut", ["between keys", "in the output"])
def test_a_cut_inside_a_gop_gives_only_frames_of_the_source(cut, copy):
    """ffmpeg may also write garbled frames whose reference frames are missing."""
    path = copy("hevc open", "avi", cut, "ts")
    source = {frame.tobytes() for frame in reference(copy("hevc open", "mp4", "whole", "mp4"))}
    frames = reference(path)
    check(path, frames[[frame.tobytes() in source for frame in frames]])


def frames_decoded_for(path, frame):
    return clips_of(fl.read_videos([path], frames=1, clips="all").take([frame]))[1]


def test_a_cut_at_an_open_gop_is_still_read_from_a_key(copy):
    assert frames_decoded_for(copy("h264 open", "mp4", "between keys", "mkv"), 24) == 1


def test_equal_times_in_the_right_order_are_still_read_from_a_key(copy, tmp_path):
    path, source = tmp_path / "a.mkv", copy("h264 closed", "mp4", "whole", "mkv")
    ffmpeg("-i", source, "-c", "copy", "-bsf:v", r"setts=pts=PTS-40*eq(PTS\,480)", path)
    times = [packet["pts"] for packet in probe(path, "packet=pts")]
    assert len(set(times)) == len(times) - 1
    check(path, reference(path))
    assert frames_decoded_for(path, 36) == 1
