"""The same files on disk, in a bucket behind a proxy, and in the emulators of other services."""

import os

import botocore.config
import botocore.session
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from stores.readers import AWKWARD, put
from support.emulators.gcs import Gcs
from support.emulators.hub import Hub
from support.emulators.server import files_in
from support.servers import KEY, SECRET, Proxy, s3_server
from support.shards import write_shard


@pytest.fixture(scope="package")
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


@pytest.fixture(scope="package")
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


@pytest.fixture
def proxy(s3, cache, monkeypatch):
    with Proxy(s3.port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield proxy


def forget(monkeypatch, *starts):
    for name in [name for name in os.environ if name.startswith(starts)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def gcs(local, tmp_path, monkeypatch):
    """google-auth finds none of the user's credentials, and never asks a metadata server."""
    forget(monkeypatch, "GOOGLE_", "GCLOUD_", "API_ENDPOINT_OVERRIDE")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    with Gcs(files_in(local)) as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        yield server


@pytest.fixture
def hub(local, tmp_path, monkeypatch):
    forget(
        monkeypatch, "HF_TOKEN", "HF_HUB_DISABLE_IMPLICIT", "HF_OIDC", "HUGGING", "XDG_CACHE_HOME"
    )
    monkeypatch.setenv("HF_HOME", str(tmp_path / "huggingface"))
    with Hub(files_in(local)) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server
