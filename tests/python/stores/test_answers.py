"""Only the whole object is a row's value, however the server answers."""

import gzip
import random
import zlib

import pyarrow as pa
import pytest

import feedline as fl
from stores.sites import BODY, Site, download

TEXT = bytes(random.Random(0).choices(b"ab", k=300_000))


def with_arrow(codec):
    return lambda data: pa.Codec(codec, compression_level=1).compress(data, asbytes=True)


def in_two_members(data):
    return gzip.compress(data[:9], 1) + gzip.compress(data[9:], 1)


CODINGS = [
    ("gzip", lambda data: gzip.compress(data, 1)),
    ("X-GZIP", in_two_members),
    ("deflate", lambda data: zlib.compress(data, 1)),
    ("deflate", lambda data: zlib.compress(data, 1, wbits=-15)),
    ("br", with_arrow("brotli")),
    ("zstd", with_arrow("zstd")),
    ("zstd, gzip", lambda data: gzip.compress(with_arrow("zstd")(data), 1)),
]


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        yield site


def value_of(site, *answer):
    site.behave = lambda request: request.answer(*answer)
    return download(site.url, storage=fl.Storage(retries=0))


def value_of_raw(site, message):
    def behave(request):
        request.wfile.write(message)
        request.close_connection = True

    site.behave = behave
    return download(site.url, storage=fl.Storage(retries=0))


@pytest.mark.parametrize(("coding", "encode"), CODINGS)
def test_content_encoding_is_undone_unless_it_is_cut_short(site, coding, encode, monkeypatch):
    headers = {"Content-Encoding": coding}
    for data in (b"", BODY, TEXT):
        encoded = encode(data)
        assert value_of(site, 200, encoded, headers) == data
        for damaged in (encoded[:-1], encoded[: len(encoded) // 3], encoded + b"more"):
            with pytest.raises(fl.DataError, match="damaged or cut short"):
                value_of(site, 200, damaged, headers)
    monkeypatch.setenv("FEEDLINE_MAX_UNSIZED_DOWNLOAD_BYTES", str(len(TEXT) - 1))
    with pytest.raises(fl.DataError, match=r"decoded size.*FEEDLINE_MAX_UNSIZED_DOWNLOAD_BYTES"):
        value_of(site, 200, encoded, headers)
    monkeypatch.setenv("FEEDLINE_MAX_UNSIZED_DOWNLOAD_BYTES", str(len(TEXT)))
    assert value_of(site, 200, encoded, headers) == TEXT


def test_an_unknown_coding_is_refused_but_a_mislabelled_file_is_not(site):
    with pytest.raises(fl.DataError, match='"compress", cannot be decoded'):
        value_of(site, 200, BODY, {"Content-Encoding": "compress"})
    for label in ("identity", "UTF-8", "aws-chunked", ""):
        assert value_of(site, 200, BODY, {"Content-Encoding": label}) == BODY


@pytest.mark.parametrize("status", [201, 202, 204, 205, 300, 302, 304, 416])
def test_a_status_that_brings_no_file_is_bad_data(site, status):
    with pytest.raises(fl.DataError, match=f"answered {status}"):
        value_of(site, status, b"" if status in (204, 205, 304) else b"<html>wait</html>")
    if status < 300:
        with pytest.raises(fl.DataError, match=f"answered {status}"):
            fl.read_csv(f"{site.url}/a.csv")


@pytest.mark.parametrize("status", [200, 206])
def test_a_part_is_refused_unless_it_is_everything(site, status):
    for part in ("0-9/20", "10-19/20", "0-9/*"):
        with pytest.raises(fl.DataError, match="only a part"):
            value_of(site, status, BODY[:10], {"Content-Range": f"bytes {part}"})
    assert value_of(site, status, BODY[:10], {"Content-Range": "bytes 0-9/10"}) == BODY[:10]


@pytest.mark.parametrize(
    "message",
    [
        b"",
        b"HTTP/1.1 200 OK\r\nServer: x\r\n",
        b"HTTP/1.1 103 Early Hints\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nshort\r\n",
    ],
)
def test_an_answer_that_breaks_off_is_no_value(site, message):
    with pytest.raises(fl.StorageError):
        value_of_raw(site, message)


@pytest.mark.parametrize(
    "message",
    [
        b"HTTP/1.0 200 OK\n\nwhole",
        b"HTTP/1.1 203 Cached\r\nContent-Length: 5\r\n\r\nwhole",
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\n\r\nwhole",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nwhole\r\n0\r\nX: y\r\n\r\n",
    ],
)
def test_unusual_but_whole_answers_are_values(site, message):
    assert value_of_raw(site, message) == b"whole"


def test_an_endless_error_page_is_not_waited_for(site):
    def behave(request):
        request.wfile.write(b"HTTP/1.1 404 Not Found\r\n\r\n")
        while True:
            request.wfile.write(TEXT)

    site.behave = behave
    with pytest.raises(FileNotFoundError):
        download(site.url)


def test_white_space_around_a_link_is_ignored(site):
    site.behave = lambda request: request.answer(200, request.path.encode())
    assert download(f" \t{site.url}/a?b=1 \r\n") == b"/a?b=1"


def test_redirects_are_followed_as_a_browser_would(site):
    moves = {"/a/b": "../c d/é?x=1", "/c%20d/%C3%A9?x=1": f"//{site.url[7:]}/e", "/loop": "/loop"}
    moves["/file"] = "file:///dev/null"

    def behave(request):
        if request.path in moves:
            location = moves[request.path].encode().decode("latin-1")
            return request.answer(302, b"moved", {"Location": location, "Content-Encoding": "br"})
        return request.answer(200, request.path.encode())

    site.behave = behave
    assert download(f"{site.url}/a/b") == b"/e"
    with pytest.raises(fl.DataError, match="more than 10 redirects"):
        download(f"{site.url}/loop")
    with pytest.raises(fl.DataError, match=r"redirect.*not http"):
        download(f"{site.url}/file")
