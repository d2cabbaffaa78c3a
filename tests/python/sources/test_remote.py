"""S3 and HTTP, against a real server and the same files on disk."""

import datetime
import functools
import gzip
import http.server
import io
import itertools
import json
import os
import pickle
import random
import re
import signal
import ssl
import subprocess
import sys
import threading
import time

import botocore.config
import botocore.session
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support.launching import free_port
from support.servers import KEY, MINIO, SECRET, Proxy, s3_server
from support.shards import write_shard
from support.tables import rows_of

needs_signatures = pytest.mark.skipif(not MINIO, reason="only MinIO checks signatures")
AWKWARD = ["a b+c.jpg", "100%25 =é&?#.jpg", "[x]{y}~'(z)*.jpg", "日本語.jpg"]


@pytest.fixture(scope="module")
def local(folder, tmp_path_factory):
    """The images as a folder with awkward names, as Parquet and as tar shards."""
    root = tmp_path_factory.mktemp("local")
    rows = list(fl.read_images(folder))
    for n, row in enumerate(rows):
        file = root / f"images/class {row['label']}+" / f"{n} {AWKWARD[n % 4]}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(row["image"])
    rows = list(fl.read_images(root / "images"))
    (root / "tar").mkdir()
    for part in range(3):
        some = rows[10 * part : 10 * part + 10]
        (root / f"parquet/part={part}").mkdir(parents=True)
        table = pa.table({name: [row[name] for row in some] for name in ("image", "label")})
        pq.write_table(table, root / f"parquet/part={part}/a.parquet", row_group_size=4)
        members = [(f"{part}-{n}.image", row["image"]) for n, row in enumerate(some)]
        write_shard(root / f"tar/{part}.tar", members)
    return root


@pytest.fixture(scope="module")
def s3(local, tmp_path_factory):
    """A client of a server whose bucket "data" is a copy of `local`."""
    with s3_server(tmp_path_factory.mktemp("s3")) as port:
        client = botocore.session.Session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=f"http://127.0.0.1:{port}",
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=botocore.config.Config(proxies={}, retries={"max_attempts": 10}),
        )
        client.port = port
        client.create_bucket(Bucket="data")
        for file in filter(os.path.isfile, local.rglob("*")):
            put(client, str(file.relative_to(local)), file.read_bytes())
        put(client, "images/", b"")
        yield client


def put(client, key, body):
    client.put_object(Bucket="data", Key=key, Body=body)


@pytest.fixture
def proxy(s3, cache, monkeypatch):
    with Proxy(s3.port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield proxy


def from_urls(root, storage=None):
    paths = fl.read_images(f"{root}/images", storage=storage).select("path")
    return paths.transform("path", fl.Download(storage=storage), into="image")


READERS = {
    "folder": lambda root, **options: fl.read_images(f"{root}/images", **options),
    "pattern": lambda root, **options: fl.read_images(f"{root}/images/*/*.jpg", **options),
    "parquet": lambda root, **options: fl.read_parquet(f"{root}/parquet", **options),
    "tar": lambda root, **options: fl.read_tar(f"{root}/tar/{{0..2}}.tar", **options),
    "urls": from_urls,
}


def pixels(dataset, shuffle="global"):
    cropped = dataset.transform("image", fl.RandomResizedCrop(8))
    return [batch["image"].tobytes() for batch in fl.Loader(cropped, 7, shuffle=shuffle)]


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


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.filterwarnings("ignore:a batch has taken over")
def test_faults_change_no_batch(kind, local, proxy):
    faults = itertools.cycle(
        [
            lambda request: request.refuse(503, "SlowDown"),
            lambda request: request.reset(),
            lambda request: request.forward(share=0.5),
            lambda request: time.sleep(0.8),
            lambda request: request.refuse(500, "InternalError"),
        ]
    )
    dice, done = random.Random(1), []

    def behave(request):
        if dice.random() < 0.3:
            done.append(next(faults)(request))
            request.close_connection = True
        else:
            request.forward()

    proxy.behave = behave
    storage = fl.Storage(timeout=0.4)
    assert pixels(READERS[kind]("s3://data", storage=storage)) == pixels(READERS[kind](local))
    assert len(done) > 3


def test_many_requests_are_in_flight_on_kept_connections(proxy):
    loader = fl.Loader(fl.read_images("s3://data/images"), 30, prefetch=1)
    together = threading.Barrier(30, timeout=20)
    proxy.behave = lambda request: (together.wait(), request.forward())
    proxy.requests.clear()
    for _ in range(3):
        assert len(next(iter(loader))["image"]) == 30
    assert len(proxy.requests) >= 90
    assert len({request.client_address for request in proxy.requests}) < 40
    together.abort()


def test_a_long_range_comes_in_parts(s3, proxy, tmp_path):
    values = [np.random.default_rng(n).bytes(100_000) for n in range(200)]
    pq.write_table(pa.table({"blob": values}), tmp_path / "long.parquet")
    put(s3, "long.parquet", (tmp_path / "long.parquet").read_bytes())
    dataset = fl.read_parquet("s3://data/long.parquet")
    proxy.requests.clear()
    assert dataset.column("blob").tolist() == values
    assert len(proxy.requests) == 3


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


def test_storage_that_stays_away_raises_even_when_rows_are_replaced(proxy):
    dataset = fl.read_images("s3://data/images", storage=fl.Storage(retries=2)).limit(1)
    proxy.behave = lambda request: request.refuse(503, "SlowDown")
    proxy.requests.clear()
    with pytest.raises(OSError, match="503 SlowDown, at try 3 of 3"):
        dataset[0]
    assert len(proxy.requests) == 3
    with pytest.raises(OSError, match="SlowDown"):
        list(fl.Loader(dataset, 1, on_error="replace"))
    nowhere = fl.Storage(endpoint=f"http://127.0.0.1:{free_port()}", retries=1)
    with pytest.raises(OSError, match=r"s3://data/x: .*onnect"):
        fl.read_tar("s3://data/x", storage=nowhere)


def test_a_silent_server_holds_up_neither_closing_nor_ctrl_c(proxy, ctrl_c):
    loader = fl.Loader(fl.read_images("s3://data/images"), 8)
    released, interrupt_at = threading.Event(), {}

    def stay_silent(request):
        """The first request of each call brings one Ctrl-C."""
        if interrupt_at.pop("parquet" if "parquet" in request.path else "images", False):
            signal.raise_signal(signal.SIGINT)
        released.wait(30)
        answered.append(request)

    proxy.behave, answered = stay_silent, []
    for name, call in {
        "parquet": lambda: fl.read_parquet("s3://data/parquet"),
        "images": lambda: next(iter(loader)),
    }.items():
        interrupt_at[name] = True
        with pytest.raises(KeyboardInterrupt):
            call()
    loader.close()
    assert answered == []
    released.set()


def test_missing_things_are_named(proxy):
    with pytest.raises(FileNotFoundError, match="s3://data/nothing: there is no such"):
        fl.read_images("s3://data/nothing")
    with pytest.raises(FileNotFoundError, match=r"s3://no-bucket/x: .*NoSuchBucket"):
        fl.read_parquet("s3://no-bucket/x")
    good = fl.read_images("s3://data/images")[0]["path"]
    urls = fl.from_sequence([good, "s3://data/gone.jpg", "ftp://a/b", good], columns=["url"])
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


@needs_signatures
def test_credentials_come_from_profiles_and_wrong_ones_are_not_shown(proxy, tmp_path, monkeypatch):
    printed = json.dumps({"Version": 1, "AccessKeyId": KEY, "SecretAccessKey": SECRET})
    (tmp_path / "config").write_text(
        f"[profile program]\ncredential_process = echo '{printed}'\nendpoint_url = {proxy.url}/\n"
    )
    (tmp_path / "credentials").write_text(
        f"[default]\r\naws_access_key_id={KEY}\r\naws_secret_access_key=wrong{SECRET}\r\n"
        f"# a comment\n[work]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(PermissionError, match="SignatureDoesNotMatch") as raised:
        fl.read_images("s3://data/images")
    assert KEY not in str(raised.value)
    assert len(fl.read_images("s3://data/images", storage=fl.Storage(profile="work"))) == 30
    with pytest.raises(ValueError, match='no AWS profile "wrok"'):
        fl.read_images("s3://data/images", storage=fl.Storage(profile="wrok"))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_PROFILE", "program")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", proxy.url)
    assert len(fl.read_images("s3://data/images")) == 30


@needs_signatures
def test_anonymous_access(s3, proxy):
    s3.create_bucket(Bucket="open")
    s3.put_object(Bucket="open", Key="a.jpg", Body=b"x")
    everyone = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    everyone["Resource"] = ["arn:aws:s3:::open", "arn:aws:s3:::open/*"]
    policy = {"Version": "2012-10-17", "Statement": [everyone]}
    s3.put_bucket_policy(Bucket="open", Policy=json.dumps(policy))
    assert fl.read_images("s3://anonymous@open")[0]["image"] == b"x"
    with pytest.raises(PermissionError, match="anonymous"):
        fl.read_images("s3://data/images", storage=fl.Storage(anonymous=True))
    assert not any("Authorization" in request.headers for request in proxy.requests)


def test_botocore_finds_a_roles_credentials_and_they_are_renewed(proxy, monkeypatch):
    issued = []

    def issue(request):
        issued.append(f"token-{len(issued)}")
        expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)
        keys = {"AccessKeyId": KEY, "SecretAccessKey": SECRET, "Token": issued[-1]}
        request.answer(200, json.dumps(keys | {"Expiration": expiry.isoformat()}).encode())

    def check(request):
        if request.headers["x-amz-security-token"] not in issued[expired:]:
            return request.refuse(400, "ExpiredToken")
        assert "x-amz-security-token" in request.headers["Authorization"]
        return request.answer(200, b"hello")

    with Proxy() as agent:
        agent.behave, proxy.behave, expired = issue, check, 0
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.url)
        fetched = fl.from_sequence(["s3://data/a"] * 20, columns=["url"]).transform(
            "url", fl.Download()
        )
        assert fetched.column("url").tolist() == [b"hello"] * 20
        expired = len(issued)
        assert fetched.column("url").tolist() == [b"hello"] * 20
        assert len(issued) == 2 * expired


def test_secrets_in_urls_reach_no_message(proxy):
    proxy.behave = lambda request: request.answer(404)
    url = proxy.url.replace("//", "//user:hunter2@") + "/a.parquet?X-Amz-Signature=hunter2"
    for call in (
        lambda: fl.read_parquet(url),
        lambda: fl.read_parquet(url.replace("user:hunter2", "user:a/b#hunter2")),
        lambda: fl.read_parquet(url.replace("?", "?name=a b&")),
        lambda: fl.read_parquet("s3://key:hunter2@data/a"),
        lambda: fl.from_sequence([url], columns=["url"]).transform("url", fl.Download())[0],
        lambda: fl.Storage(endpoint=url),
    ):
        with pytest.raises(fl.FeedlineError) as raised:
            call()
        assert "hunter2" not in str(raised.value)
    assert not any("AWS" in request.headers["Authorization"] for request in proxy.requests)


def test_urls_that_differ_only_in_their_query_are_other_files(proxy):
    def behave(request):
        file = io.BytesIO()
        pq.write_table(pa.table({"n": [int(re.search(r"id=(\d)", request.path)[1])]}), file)
        request.answer(200, file.getvalue(), {"ETag": '"alike"'})

    proxy.behave = behave
    for signature in "ab":
        proxy.requests.clear()
        urls = f"{proxy.url}/get?id={{1..2}}&X-Amz-Signature={signature}"
        dataset = fl.read_parquet(urls, storage=fl.Storage(disk_cache="1MB"))
        assert list(dataset.column("n")) == [1, 2]
    assert len(proxy.requests) == 2  # each is looked at, and read from the cache


def test_https_needs_a_trusted_certificate(local, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=local)
    for name in ("SSL_CERT_FILE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with Proxy() as server:
        server.RequestHandlerClass = lambda plain, *rest: handler(
            context.wrap_socket(plain, server_side=True), *rest
        )
        url = server.url.replace("http", "https") + "/tar/1.tar"
        with pytest.raises(OSError, match=r"certificate.*SSL_CERT_FILE"):
            fl.read_tar(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        monkeypatch.setenv("AWS_CA_BUNDLE", os.devnull)
        assert pixels(fl.read_tar(url)) == pixels(fl.read_tar(local / "tar/1.tar"))


@pytest.mark.parametrize("name", ["a.csv", "b.csv.gz"])
def test_csv_comes_from_a_bucket_in_pieces(name, s3, proxy):
    rows = np.random.default_rng(0).integers(10**15, size=400_000)
    text = ("n\n" + "\n".join(map(str, rows))).encode()
    s3.put_object(
        Bucket="data", Key=f"tables/{name}", Body=gzip.compress(text, 1) if "gz" in name else text
    )
    assert (fl.read_csv(f"s3://data/tables/{name}").column("n") == rows).all()
    assert len(proxy.requests) > 3


def test_web_servers(s3, proxy, local):
    near = fl.read_tar(local / "tar/1.tar")
    signed = s3.generate_presigned_url("get_object", {"Bucket": "data", "Key": "tar/1.tar"})
    assert pixels(fl.read_tar(signed)) == pixels(near)
    proxy.behave = lambda request: request.answer(302, headers={"Location": signed})
    assert pixels(fl.read_tar(f"{proxy.url}/1.tar")) == pixels(near)

    knows_no_ranges = functools.partial(http.server.SimpleHTTPRequestHandler, directory=local)
    with Proxy() as server:
        server.RequestHandlerClass = knows_no_ranges
        far = fl.read_parquet(server.url + "/parquet/part={0..2}/a.parquet")
        assert pixels(far) == pixels(fl.read_parquet(local / "parquet"))
        assert rows_of(fl.Loader(far, 30), "part")[-1] == (2,)


@pytest.mark.parametrize("kind", ["folder", "parquet", "urls"])
def test_the_disk_cache_keeps_what_fits(kind, proxy, cache):
    def fetched(cap):
        dataset = READERS[kind]("s3://data", storage=fl.Storage(disk_cache=cap))
        proxy.bytes_sent = 0
        assert dataset.column("image").tolist() == images
        return proxy.bytes_sent

    def kept():
        return list(cache.glob("fetched/*/*"))

    images = READERS[kind]("s3://data").column("image").tolist()
    everything = fetched(0)
    assert not kept()
    fetched(everything // 2)
    assert 0 < sum(file.stat().st_size for file in kept()) <= everything // 2
    assert fetched("1GB") > 0
    assert fetched("1GB") == 0
    for file in kept():
        file.write_bytes(file.read_bytes()[::-1])
    assert fetched("1GB") == everything


def test_a_forked_child_has_connections_of_its_own(proxy, local):
    script = """
import os, feedline as fl
dataset = fl.read_images("s3://data/images")
expected = dataset.column("image").tolist()
child = os.fork()
assert dataset.column("image").tolist() == expected
os._exit(0) if child == 0 else exit(os.waitpid(child, 0)[1])"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("path", ["s3://data/parquet", "s3://data/tar", "s3://data/images"])
def test_the_command_reads_any_source(path, proxy):
    def run(*words):
        command = [sys.executable, "-m", "feedline", *words, path, "--json"]
        return json.loads(subprocess.check_output(command))

    assert run("inspect")["rows"] == run("index")["rows"] == 30
    assert run("check") == {"rows": 30, "bad_rows": []}
