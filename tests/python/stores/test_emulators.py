"""The emulators are only evidence if each service's own client can read them."""

import importlib.util
import json
import os
import subprocess
import sys

import botocore.config
import botocore.session
import pytest

from support.emulators.hub import TOKEN
from support.emulators.server import files_in


def test_googles_client_reads_the_bucket(gcs, local):
    storage = pytest.importorskip("google.cloud.storage")
    exceptions = pytest.importorskip("google.api_core.exceptions")
    files = files_in(local) | {"packed.csv": b"a,b\n" * 100}
    gcs.put("packed.csv", files["packed.csv"], "gzip")
    gcs.page_size = 7
    bucket = storage.Client().bucket("data")
    assert {b.name: b.download_as_bytes(checksum="md5") for b in bucket.list_blobs()} == files
    top = bucket.list_blobs(delimiter="/")
    assert [blob.name for blob in top] == ["packed.csv"]
    assert top.prefixes == {"images/", "parquet/", "tar/"}
    assert bucket.blob("tar/0.tar").download_as_bytes(start=3, end=9) == files["tar/0.tar"][3:10]
    with pytest.raises(exceptions.NotFound):
        bucket.blob("missing").download_as_bytes()
    gcs.is_public = False
    with pytest.raises(exceptions.Forbidden):
        bucket.blob("tar/0.tar").download_as_bytes()


def test_botocore_reads_the_bucket_through_the_xml_api(gcs, local):
    """Google's client does not speak the XML API. Google documents it for S3's clients."""
    config = botocore.config.Config(signature_version=botocore.UNSIGNED, proxies={})
    client = botocore.session.Session().create_client(
        "s3", "auto", endpoint_url=gcs.url, config=config
    )
    gcs.page_size = 7
    pages = client.get_paginator("list_objects_v2").paginate(Bucket="data")
    found = {}
    for item in pages.search("Contents"):
        answer = client.get_object(Bucket="data", Key=item["Key"])
        assert (answer["ETag"], answer["ContentLength"]) == (item["ETag"], item["Size"])
        found[item["Key"]] = answer["Body"].read()
    assert found == files_in(local)


# huggingface_hub reads its settings when it is imported, so it gets a process of its own.
READ_THE_HUB = """
import json, sys
import huggingface_hub as hub
from huggingface_hub import errors

def failure(name, file, **options):
    try:
        hub.hf_hub_download(name, file, repo_type="dataset", **options)
    except errors.HfHubHTTPError as error:
        return type(error).__name__

tree = hub.list_repo_tree("team/data", repo_type="dataset", recursive=True)
files = [item for item in tree if hasattr(item, "size")]
for file in files:
    hub.hf_hub_download("team/data", file.path, repo_type="dataset", local_dir=sys.argv[1])
system = hub.HfFileSystem()
converted = "datasets/team/data@refs/convert/parquet"
answer = hub.get_session().head(hub.hf_hub_url("team/data", "tar/0.tar", repo_type="dataset"))
print(json.dumps({
    "sizes": {file.path: file.size for file in files},
    "commit": hub.dataset_info("team/data", revision="main", expand=["sha"]).sha,
    "converted": system.ls(converted + "/train", detail=False),
    "range": system.cat_file(converted + "/train/0.parquet", 2, 5).decode(),
    "failures": [
        failure("team/data", "missing"),
        failure("team/data", "notes.csv", revision="missing"),
        failure("team/data", "notes.csv", token=False),
    ],
    "quota": hub.utils.parse_ratelimit_headers(answer.headers).limit,
}))
"""


@pytest.mark.skipif(not importlib.util.find_spec("huggingface_hub"), reason="it is not installed")
def test_the_hubs_client_reads_the_dataset(hub, local, tmp_path):
    files = files_in(local) | {"notes.csv": b"a\n1\n"}
    commit = hub.commit(files)
    hub.commit({"train/0.parquet": b"0123456789"}, "refs/convert/parquet")
    hub.is_private, hub.page_size = True, 7
    # HF_ENDPOINT names the emulator, so being online reaches only that.
    settings = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "HF_TOKEN": TOKEN}
    settings |= {f"HF_HUB_DISABLE_{what}": "1" for what in ("TELEMETRY", "XET", "PROGRESS_BARS")}
    command = [sys.executable, "-c", READ_THE_HUB, tmp_path / "copy"]
    seen = json.loads(subprocess.check_output(command, env=os.environ | settings))
    copied = files_in(tmp_path / "copy")
    assert {name: copied[name] for name in copied if not name.startswith(".cache")} == files
    assert seen == {
        "sizes": {name: len(body) for name, body in files.items()},
        "commit": commit,
        "converted": ["datasets/team/data@refs/convert/parquet/train/0.parquet"],
        "range": "234",
        "failures": [
            "RemoteEntryNotFoundError",
            "RevisionNotFoundError",
            "RepositoryNotFoundError",
        ],
        "quota": 3000,
    }
