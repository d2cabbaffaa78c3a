"""Web servers, and URLs that carry secrets."""

import functools
import http.server
import io
import os
import re
import ssl
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from stores.readers import pixels
from support.servers import Proxy
from support.tables import rows_of


def test_secrets_in_urls_reach_no_message(proxy):
    proxy.behave = lambda request: request.answer(404)
    url = proxy.url.replace("//", "//user:hunter2@") + "/a.parquet?X-Amz-Signature=hunter2"
    for call in (
        lambda: fl.read_parquet(url),
        lambda: fl.read_parquet(url.replace("user:hunter2", "user:a/b#hunter2")),
        lambda: fl.read_parquet(url.replace("user:hunter2", "hunter2")),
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
