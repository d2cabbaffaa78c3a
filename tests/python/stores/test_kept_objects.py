"""What rows that are kept under a key notice when remote files change."""

import warnings

import pyarrow as pa
import pytest

import feedline as fl
from stores.sites import Site
from support.videos import encode


def test_a_changed_video_gets_new_rows(s3, proxy, tmp_path, cache):
    def first_frames():
        clips = fl.read_videos("s3://changing", frames=1, clips="all")
        return clips.select("video").materialize(key="v1")[0]["video"], clips[0]["video"]

    s3.create_bucket(Bucket="changing")
    encode(tmp_path / "a.mp4", frames=2)
    video = (tmp_path / "a.mp4").read_bytes()
    # Two videos that differ only in their padding have one size, so the ETag must tell them apart.
    for count, filler in enumerate([b"a", b"b", b"b"], 1):
        s3.put_object(Bucket="changing", Key="a.mp4", Body=video + b"\0\0\0\x09free" + filler)
        kept, fresh = first_frames()
        assert (kept == fresh).all()
        assert len(list(cache.glob("rows/*"))) == min(count, 2)


@pytest.mark.parametrize("verb", ["cache", "materialize"])
def test_changed_downloads_warn_until_the_key_changes(verb):
    def bodies(key):
        return set(getattr(rows, verb)(key=key).column("body").tolist())

    body = b"old"
    with Site(lambda request: request.answer(200, body)) as site, warnings.catch_warnings():
        warnings.simplefilter("error", fl.FeedlineWarning)
        urls = fl.from_arrow(pa.table({"url": [f"{site.url}/{n}" for n in range(10)]}))
        rows = urls.transform("url", fl.Download(), into="body")
        assert bodies("v1") == bodies("v1") == {b"old"}
        assert len(site.requests) == 10 + 2
        body = b"new"
        with pytest.warns(fl.FeedlineWarning, match="until you give a new key"):
            assert bodies("v1") == {b"old"}
        assert bodies("v2") == {b"new"}
