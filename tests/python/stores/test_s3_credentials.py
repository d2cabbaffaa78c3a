"""Where the keys for S3 come from, and how they are renewed."""

import datetime
import json
import os

import pytest

import feedline as fl
from feedline import _native, _storage
from stores.readers import needs_signatures
from support.servers import KEY, SECRET, Proxy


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


@pytest.fixture
def helper(tmp_path):
    """Stands in for botocore. Each run prints the next line of this file, and removes the line."""
    answers = tmp_path / "answers"
    _native.set_credential_helper(f"head -n 1 {answers}; sed -i 1d {answers}; :".encode())
    yield answers
    _native.set_credential_helper(os.fsencode(_storage.credential_helper()))


def test_credentials_are_sought_again_when_an_anonymous_request_is_refused(
    proxy, helper, monkeypatch
):
    def serve(request):
        is_allowed = "Authorization" in request.headers or "/open/" in request.path
        return request.answer(200, b"hello") if is_allowed else request.refuse(403, "AccessDenied")

    def download(bucket):
        urls = fl.from_sequence([f"s3://{bucket}/a"] * 20, columns=["url"])
        return urls.transform("url", fl.Download()).column("url").tolist()

    proxy.behave = serve
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    helper.write_text("{}\n" * 30)
    assert download("open") == [b"hello"] * 20
    assert helper.read_text().count("{}") == 29
    with pytest.raises(PermissionError, match="anonymous"):
        download("private")
    assert 25 < helper.read_text().count("{}") < 29  # Not each of twenty refusals starts a search.
    helper.write_text(json.dumps({"AccessKeyId": KEY, "SecretAccessKey": SECRET}))
    assert download("private") == [b"hello"] * 20
