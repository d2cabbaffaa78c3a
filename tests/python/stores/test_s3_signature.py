"""Our signature against botocore's and MinIO's, through old and new versions of libcurl."""

import json
import random
import ssl
import subprocess
import sys
import urllib.parse

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import pytest

import feedline as fl
from stores.readers import needs_signatures, put
from support.paths import CHECKOUT
from support.servers import KEY, SECRET, Proxy

ODD_KEYS = ["a b+c", "100%25 %2F=é", "&?#;:@,$", "[x]{y}~'(z)*!", '日本語/^`|"<>', "a../b./c"]
# MinIO refuses to store these, and libcurl would tidy them if it were allowed to.
UNTIDY_KEYS = ["a/../b", "./a/.", "/a//b/", ".."]


def signed_as_botocore_would(request, key, secret, token, region):
    """Has botocore sign what was received, at the time and with the headers that Feedline chose."""
    received = request.headers
    headers = {name: value for name, value in received.items() if name.startswith("x-amz-")}
    same = botocore.awsrequest.AWSRequest(
        "GET", f"http://{received['Host']}{request.path}", headers
    )
    signer = botocore.auth.S3SigV4Auth(
        botocore.credentials.Credentials(key, secret, token), "s3", region
    )
    same.context["timestamp"] = received["x-amz-date"]
    signer._modify_request_before_signing(same)
    to_sign = signer.string_to_sign(same, signer.canonical_request(same))
    signer._inject_signature_to_request(same, signer.signature(to_sign, same))
    return received["Authorization"] == same.headers["Authorization"]


def test_random_requests_are_signed_as_botocore_signs_them(monkeypatch):
    dice = random.Random(1)
    plain, odd = "abcXYZ019+/=", [*map(chr, range(1, 128)), *"éü日本😀", "/", "../", "./"]

    def text(letters, longest):
        return "".join(dice.choices(letters, k=dice.randint(1, longest)))

    def serve(request):
        query = urllib.parse.parse_qs(urllib.parse.urlsplit(request.path).query)
        goes_on = str("continuation-token" not in query).lower()
        page = f"""<ListBucketResult><IsTruncated>{goes_on}</IsTruncated>
            <NextContinuationToken>1/+= é</NextContinuationToken></ListBucketResult>"""
        request.answer(200, page.encode())

    with Proxy() as server:
        server.behave = serve
        for length in range(40, 100):  # A secret of over 60 bytes is hashed before it is used.
            key, secret = text("ABC123", 30), "".join(dice.choices(plain, k=length))
            token, region = dice.choice([None, text(plain, 2000)]), text("abc-1", 31)
            monkeypatch.setenv("AWS_ACCESS_KEY_ID", key)
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
            monkeypatch.setenv("AWS_SESSION_TOKEN", token or "")
            base, pays = dice.choice(["", "/base"]), dice.random() < 0.5
            storage = fl.Storage(endpoint=server.url + base, region=region, requester_pays=pays)
            name = text(odd, 80)
            server.requests.clear()
            urls = fl.from_sequence([f"s3://data/{name}"], columns=["url"])
            urls.transform("url", fl.Download(storage=storage))[0]
            assert [request.path for request in server.requests] == [
                f"{base}/data/{urllib.parse.quote(name)}"
            ]
            with pytest.raises(fl.FeedlineError):  # The folder is empty.
                fl.read_images(f"s3://data/{text('a é+&=%~', 9)}/", storage=storage)
            assert any("continuation-token" in request.path for request in server.requests)
            for request in server.requests:
                assert signed_as_botocore_would(request, key, secret, token, region)
                assert request.headers["x-amz-security-token"] == token
                assert request.headers["x-amz-request-payer"] == ("requester" if pays else None)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A file with a key and a certificate for 127.0.0.1, which no authority has signed."""
    file = tmp_path_factory.mktemp("tls") / "both.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout - -out -"
    file.write_bytes(subprocess.check_output(command.split(), stderr=subprocess.DEVNULL))
    return file


READ_ODD_KEYS = """
import ctypes, json, sys
library, urls = sys.argv[1], sys.argv[2:]
curl = ctypes.CDLL(library)  # Feedline then finds this copy, because it is already loaded.
curl.curl_version.restype = ctypes.c_char_p
import feedline as fl
listed = fl.read_images("s3://data/odd +&=é/")
fetched = fl.from_sequence(urls, columns=["url"]).transform("url", fl.Download())
print(json.dumps({
    "listed": {row["path"]: row["image"].decode() for row in listed},
    "fetched": [value.decode() for value in fetched.column("url")],
    "version": curl.curl_version().decode().split()[0],
    "copies": len({line.split()[-1] for line in open("/proc/self/maps") if "/libcurl." in line}),
}))
"""


@needs_signatures
@pytest.mark.parametrize("version", ["7.81", "system", "newest"])
def test_odd_keys_are_read_through_any_libcurl(version, s3, proxy, certificate, monkeypatch):
    """The server is reached over HTTPS, and trusted because of the profile's ca_bundle."""
    library = CHECKOUT / f"build/libcurl/{version}/lib/libcurl.so.4"
    if version != "system" and not library.exists():
        pytest.skip("`make libcurls` installs other versions of libcurl")
    objects = {f"odd +&=é/class/{key}.jpg": key for key in ODD_KEYS}
    for key, value in objects.items():
        put(s3, key, value.encode())

    def serve(request):
        if not request.path.startswith("/untidy/"):
            return request.forward()
        assert signed_as_botocore_would(request, KEY, SECRET, None, "us-east-1")
        return request.answer(200, request.path.removeprefix("/untidy/").encode())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    plain_handler, proxy.behave = proxy.RequestHandlerClass, serve
    proxy.RequestHandlerClass = lambda plain, *rest: plain_handler(
        context.wrap_socket(plain, server_side=True), *rest
    )
    config = certificate.with_name("config")
    config.write_text(f"[default]\nca_bundle = {certificate}\n")
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url.replace("http", "https"))
    with pytest.raises(OSError, match=r"certificate.*AWS_CA_BUNDLE"):
        fl.read_images("s3://data/images")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))

    urls = [f"s3://data/{key}" for key in objects] + [f"s3://untidy/{key}" for key in UNTIDY_KEYS]
    command = [sys.executable, "-c", READ_ODD_KEYS]
    command += [library.name if version == "system" else library, *urls]
    found = json.loads(subprocess.check_output(command))
    assert found["listed"] == {f"s3://data/{key}": value for key, value in objects.items()}
    assert found["fetched"] == ODD_KEYS + UNTIDY_KEYS
    assert found["copies"] == 1
    number = tuple(map(int, found["version"].removeprefix("libcurl/").split(".")[:2]))
    assert {"7.81": number == (7, 81), "system": True, "newest": number >= (8, 14)}[version]
