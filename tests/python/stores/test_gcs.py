"""gs:// paths, against the emulator."""

import os
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest

import feedline as fl
from stores.readers import READERS, pixels
from support.waiting import wait_until

ROOT = "gs://data"


def download(*urls, storage=None):
    links = fl.from_arrays({"url": np.array(urls)})
    return [row["url"] for row in links.transform("url", fl.Download(storage=storage))]


def tokens_sent(gcs):
    return [r.headers["Authorization"] for r in gcs.requests if r.route != "/token"]


@pytest.fixture(scope="module")
def private_key():
    pytest.importorskip("google.auth")
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()
    ).decode()


@pytest.fixture
def key_file(gcs, private_key, tmp_path):
    (tmp_path / "key.json").write_text(gcs.service_account(private_key))
    return tmp_path / "key.json"


@pytest.fixture
def private(gcs, monkeypatch):
    """The bucket is private, and is not known to be an emulator, so tokens are looked for."""
    monkeypatch.setenv("API_ENDPOINT_OVERRIDE", gcs.url)
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    gcs.is_public = False
    gcs.put("file", b"contents")


@pytest.fixture
def signed_in(private, key_file, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key_file))


@pytest.mark.parametrize("kind", READERS)
def test_every_source_gives_the_batches_of_the_local_files(gcs, local, kind):
    gcs.page_size = 4
    remote = pickle.loads(pickle.dumps(READERS[kind](ROOT)))
    assert pixels(remote) == pixels(READERS[kind](local))


def test_odd_names_are_listed_and_read(gcs):
    names = ["a//b.csv", "a/../b.csv", "./b.csv", "%2F.csv", "<&>\x01.csv", " +?#.csv"]
    for number, name in enumerate(names):
        gcs.put(f"odd/{name}", b"n\n%d\n" % number)
        assert fl.read_csv(f"GCS://data/odd/{name}")[0]["n"] == number
    gcs.put("odd/", b"")
    # A walk passes over folders whose names begin with a dot, on any store.
    assert sorted(fl.read_csv(f"{ROOT}/odd").column("n")) == [0, 3, 4, 5]


def test_missing_and_replaced_objects_are_named(gcs):
    with pytest.raises(FileNotFoundError, match=r"gs://other/x: .*NoSuchBucket"):
        fl.read_parquet("gs://other/x")
    with pytest.raises(FileNotFoundError, match=r"gs://data/x: there is no such object"):
        fl.read_parquet(f"{ROOT}/x")
    with pytest.raises(fl.DataError, match="it is a bucket"):
        download(ROOT)
    with pytest.raises(ValueError, match="cannot be part of a gs:// path") as caught:
        fl.read_parquet("gs://key:secret@data/x")
    assert "secret" not in str(caught.value)
    images = fl.read_images(f"{ROOT}/images")
    first = images[0]
    gcs.put(first["path"].removeprefix(f"{ROOT}/"), first["image"][::-1])
    with pytest.raises(fl.DataError, match="replaced since it was listed"):
        images[0]


def test_objects_that_are_stored_compressed(gcs, local):
    for name, blob in list(gcs.blobs.items()):
        gcs.put(name, blob.stored, "gzip")
    gcs.put("table/a.csv", b"n\n1\n2\n", "gzip")
    for path in f"{ROOT}/table", f"{ROOT}/table/a.csv":
        assert list(pickle.loads(pickle.dumps(fl.read_csv(path))).column("n")) == [1, 2]
    assert pixels(pickle.loads(pickle.dumps(READERS["tar"](ROOT)))) == pixels(READERS["tar"](local))
    for kind in "parquet", "folder":
        with pytest.raises(fl.DataError, match=r"gs://data/.*Content-Encoding: gzip.*Download"):
            READERS[kind](ROOT)[0]
    assert pixels(READERS["urls"](ROOT)) == pixels(READERS["urls"](local))


def test_no_token_goes_to_an_emulator_or_is_sent_anonymously(gcs, signed_in, monkeypatch):
    gcs.is_public = True
    assert download(f"{ROOT}/file", storage=fl.Storage(anonymous=True)) == [b"contents"]
    assert download("gs://anonymous@data/file") == [b"contents"]
    monkeypatch.setenv("API_ENDPOINT_OVERRIDE", f"{gcs.url}/wrong")
    for host in f"{gcs.url}/", gcs.url.removeprefix("http://"):
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", host)
        assert download(f"{ROOT}/file") == [b"contents"]
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"{gcs.url}/wrong")
    assert download(f"{ROOT}/file", storage=fl.Storage(endpoint=gcs.url)) == [b"contents"]
    assert set(tokens_sent(gcs)) == {None}
    assert gcs.issued == 0


def test_one_token_serves_all_storages_until_it_is_revoked(gcs, local, signed_in):
    datasets = [READERS[kind](ROOT) for kind in ("folder", "parquet")]
    assert gcs.issued == 1
    assert b"ya29" not in pickle.dumps(datasets)
    gcs.tokens.clear()
    assert pixels(datasets[0]) == pixels(READERS["folder"](local))
    assert gcs.issued == 2
    # A token that is refused again at once is not replaced for each request.
    gcs.tokens.clear()
    with pytest.raises(PermissionError, match="401 AuthenticationRequired") as caught:
        download(f"{ROOT}/file")
    assert "ya29" not in str(caught.value)
    assert gcs.issued == 2


@pytest.fixture
def helper(private, tmp_path):
    """A file whose text is what the token helper prints. Each run of the helper empties it."""
    file = tmp_path / "answer"
    fl._native.set_google_token_helper(f"cat '{file}'; : >'{file}'".encode())
    yield file
    fl._native.set_google_token_helper(os.fsencode(fl._storage.google_token_helper()))


def test_a_token_is_renewed_early_and_outlives_a_failed_renewal(gcs, helper):
    gcs.is_public, gcs.tokens = True, {"Bearer first", "Bearer second"}
    helper.write_text('{"access_token": "first", "expires_in": 0}')
    download(f"{ROOT}/file")
    helper.write_text('{"access_token": "second", "expires_in": 1}')
    expires_no_sooner = time.monotonic() + 1
    download(f"{ROOT}/file")
    assert tokens_sent(gcs) == ["Bearer first", "Bearer second"]
    helper.write_text('{"error": "it is down"}')
    with pytest.raises(fl.StorageError, match="google-auth gave no token"):
        wait_until(lambda: not download(f"{ROOT}/file", storage=fl.Storage(retries=0)))
    assert time.monotonic() >= expires_no_sooner
    assert not helper.read_text()
    assert set(tokens_sent(gcs)[1:]) == {"Bearer second"}


def test_an_anonymous_refusal_says_how_to_sign_in(gcs, private, key_file, monkeypatch):
    with pytest.raises(PermissionError, match=r"anonymous.*GOOGLE_APPLICATION_CREDENTIALS"):
        download(f"{ROOT}/file")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key_file))
    assert download(f"{ROOT}/file") == [b"contents"]


def test_credentials_that_were_missing_at_first_are_found_after_a_refusal(gcs, private, key_file):
    gcs.is_public = True
    assert download(f"{ROOT}/file") == [b"contents"]
    key_file.rename(key_file.with_name("application_default_credentials.json"))
    gcs.is_public = False
    assert download(f"{ROOT}/file") == [b"contents"]


def test_a_damaged_key_file_is_named_but_not_quoted(gcs, signed_in, key_file):
    key_file.write_bytes(key_file.read_bytes() + b"\xff")
    with pytest.raises(fl.StorageError, match=r"google-auth gave no token.*key\.json") as caught:
        fl.read_parquet(f"{ROOT}/parquet")
    assert "PRIVATE" not in str(caught.value)
    assert not gcs.requests


def test_a_missing_google_auth_is_named_only_if_credentials_are(gcs):
    program = os.path.join(os.path.dirname(fl.__file__), "_google_token.py")
    without_packages = [sys.executable, "-I", "-S", program]
    assert subprocess.check_output(without_packages) == b"{}\n"
    named = os.environ | {"GOOGLE_APPLICATION_CREDENTIALS": "key.json"}
    assert b"pip install 'google-auth" in subprocess.check_output(without_packages, env=named)


def test_requester_pays(gcs, signed_in):
    gcs.requester_pays = True
    with pytest.raises(PermissionError, match=r"Storage\(requester_pays=True\)"):
        fl.read_parquet(f"{ROOT}/parquet")
    gcs.requests.clear()
    paying = fl.read_parquet(f"{ROOT}/parquet", storage=fl.Storage(requester_pays=True))
    assert len(list(pickle.loads(pickle.dumps(paying)))) == 30
    assert {request.headers["x-goog-user-project"] for request in gcs.requests} == {"our-project"}


def test_a_key_without_a_project_is_told_to_name_one(gcs, signed_in, key_file, monkeypatch):
    key_file.write_text(key_file.read_text().replace('"project_id"', '"comment"'))
    gcs.requester_pays, paying = True, fl.Storage(requester_pays=True)
    with pytest.raises(PermissionError, match="name the project to bill in GOOGLE_CLOUD_PROJECT"):
        download(f"{ROOT}/file", storage=paying)
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "billed")
    assert download(f"{ROOT}/file", storage=paying) == [b"contents"]
    assert gcs.requests[-1].headers["x-goog-user-project"] == "billed"


def test_an_emulator_that_refuses_gets_a_token_from_a_named_file(gcs, key_file, monkeypatch):
    gcs.is_public = False
    gcs.put("file", b"contents")
    with pytest.raises(PermissionError, match="set GOOGLE_APPLICATION_CREDENTIALS"):
        download(f"{ROOT}/file")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key_file))
    gcs.requests.clear()
    assert download(f"{ROOT}/file", f"{ROOT}/file") == [b"contents"] * 2
    assert tokens_sent(gcs)[:1] == [None]
    assert set(tokens_sent(gcs)[-1:]) == gcs.tokens


def test_the_command_signs_in(gcs, signed_in):
    gcs.put("a.csv", b"secret_column\n1\n")
    command = [sys.executable, "-m", "feedline", "inspect", f"{ROOT}/a.csv"]
    assert b"secret_column" in subprocess.check_output(command)
