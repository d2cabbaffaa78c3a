"""S3, against a real server and the same files on disk."""

import gzip
import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import feedline as fl
from stores.readers import READERS, pixels, put
from support.servers import KEY, SECRET, Proxy


@pytest.mark.parametrize("shuffle", [False, "global", "window"])
@pytest.mark.parametrize("kind", READERS)
def test_a_bucket_gives_the_batches_of_a_disk(kind, shuffle, local, proxy):
    near, far = READERS[kind](local), READERS[kind]("s3://data")
    saved = pickle.dumps(far)
    assert SECRET.encode() not in saved
    assert KEY.encode() not in saved
    proxy.requests.clear()
    far = pickle.loads(saved)
    assert not proxy.requests
    assert pixels(far, shuffle) == pixels(near, shuffle)
    assert (far.schema, far.classes) == (near.schema, near.classes)
    fl.Loader(far, 1).load_state_dict(fl.Loader(near, 1).state_dict())
    default = fl.Loader(far, 1, shuffle=True).state_dict()["shuffle"]
    assert default == ("window" if kind in ("parquet", "tar") else "global")


def test_a_listing_has_pages(s3, proxy):
    names = sorted(f"{n} +é.jpg" for n in range(5))

    def one_at_a_time(request):
        if "list-type" not in request.path:
            return request.refuse(404, "NoSuchKey")
        page = int((re.findall(r"continuation-token=(\d)%2B%2F%3D&", request.path) or [0])[0])
        key = names[page].replace("+", "%2B").replace(" ", "+").replace("é", "%C3%A9")
        body = f"""<ListBucketResult><IsTruncated>{str(page < 4).lower()}</IsTruncated>
        <Contents><Key>p/{key}</Key><Size>1</Size></Contents><EncodingType>url</EncodingType>
        <NextContinuationToken>{page + 1}+/=</NextContinuationToken></ListBucketResult>"""
        return request.answer(200, body.encode())

    for n in range(1003):
        put(s3, f"many/{n}.jpg", b"x")
    assert len(set(fl.read_images("s3://data/many/").column("path"))) == 1003
    proxy.behave = one_at_a_time
    paths = fl.read_images("s3://data/p").column("path")
    assert paths.tolist() == [f"s3://data/p/{name}" for name in names]


def test_an_object_that_is_replaced_is_an_error(s3, proxy, local):
    image = next(local.glob("images/*/*")).read_bytes()
    put(s3, "changing/a.jpg", image)
    dataset = fl.read_images("s3://data/changing")
    put(s3, "changing/a.jpg", image[::-1])
    with pytest.raises(ValueError, match=r"s3://data/changing/a.jpg \(row 0\).*replaced"):
        dataset[0]


def test_missing_things_are_named(proxy):
    with pytest.raises(FileNotFoundError, match="s3://data/nothing: there is no such"):
        fl.read_images("s3://data/nothing")
    with pytest.raises(FileNotFoundError, match=r"s3://no-bucket/x: .*NoSuchBucket"):
        fl.read_parquet("s3://no-bucket/x")
    good = fl.read_images("s3://data/images")[0]["path"]
    urls = fl.from_sequence([good, "s3://data/gone.jpg", "nonesuch://a/b", good], columns=["url"])
    fetched = urls.transform("url", fl.Download())
    with pytest.raises(FileNotFoundError, match=r"row 1: downloading s3://data/gone.jpg: .*404"):
        fetched.column("url")
    with pytest.warns(fl.FeedlineWarning):
        (batch,) = fl.Loader(fetched, 4, on_error="replace", max_errors=2)
    assert batch["valid"].tolist() == [True, False, False, True]
    with pytest.raises(ValueError, match=r"put Download\(\) before it"):
        urls.transform("url", fl.Resize(8))


def test_a_bucket_in_another_region_is_followed_but_never_to_another_host(proxy):
    with Proxy() as elsewhere:

        def behave(request):
            if "/eu-west-3/s3/" in request.headers["Authorization"]:
                return request.answer(200, b"hello")
            headers = {"x-amz-bucket-region": "eu-west-3"} if "moved" in request.path else {}
            return request.refuse(307, "Redirect", headers | {"Location": elsewhere.url})

        proxy.behave = behave
        urls = fl.from_sequence(["s3://moved/a"] * 2 + ["s3://other/a"], columns=["url"])
        fetched = urls.transform("url", fl.Download())
        assert [fetched[0]["url"], fetched[1]["url"]] == [b"hello"] * 2
        assert len(proxy.requests) == 3
        with pytest.raises(ValueError, match="307"):
            fetched[2]
        assert not elsewhere.requests


@pytest.mark.parametrize("name", ["a.csv", "b.csv.gz"])
def test_csv_comes_from_a_bucket_in_pieces(name, s3, proxy):
    rows = np.random.default_rng(0).integers(10**15, size=400_000)
    text = ("n\n" + "\n".join(map(str, rows))).encode()
    s3.put_object(
        Bucket="data", Key=f"tables/{name}", Body=gzip.compress(text, 1) if "gz" in name else text
    )
    assert (fl.read_csv(f"s3://data/tables/{name}").column("n") == rows).all()
    assert len(proxy.requests) > 3


@pytest.mark.parametrize("path", ["s3://data/parquet", "s3://data/tar", "s3://data/images"])
def test_the_command_reads_any_source(path, proxy):
    def run(*words):
        command = [sys.executable, "-m", "feedline", *words, path, "--json"]
        return json.loads(subprocess.check_output(command))

    assert run("inspect")["rows"] == run("index")["rows"] == 30
    assert run("check") == {"rows": 30, "bad_rows": []}


def test_options_of_a_store_are_checked_and_survive_pickling(proxy):
    with pytest.raises(ValueError, match=r'addressing must be .*"virtual".*, not "host"'):
        fl.Storage(addressing="host")
    storage = pickle.loads(pickle.dumps(fl.Storage(requester_pays=True)))
    dataset = pickle.loads(pickle.dumps(fl.read_images("s3://data/images", storage=storage)))
    assert dataset[0]["image"]
    assert {request.headers["x-amz-request-payer"] for request in proxy.requests} == {"requester"}
