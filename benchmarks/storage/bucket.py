"""MinIO on loopback, and proxies in front of it."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import botocore.config
import botocore.session

from common.harness import BENCHMARKS

KEY, SECRET = "benchmark", "benchmark-secret"
MINIO = shutil.which("minio", path=f"{BENCHMARKS.parent}/build/minio/bin:{os.environ['PATH']}")


def settings(endpoint: str) -> dict[str, str]:
    """For the environment of a client."""
    return {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_ENDPOINT_URL": endpoint}


@dataclass
class Proxy:
    url: str
    process: "subprocess.Popen[str]"

    def bytes_passed(self) -> int:
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        print(file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())


@dataclass
class Bucket:
    """It is called "data"."""

    port: int
    client: Any
    proxy_program: Path

    def put(self, key: str, file: Path) -> None:
        with file.open("rb") as body:
            self.client.put_object(Bucket="data", Key=key, Body=body)

    def make_public(self) -> None:
        """Lets a plain HTTP client read the objects."""
        rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
        policy = {
            "Version": "2012-10-17",
            "Statement": [rule | {"Resource": "arn:aws:s3:::data/*"}],
        }
        self.client.put_bucket_policy(Bucket="data", Policy=json.dumps(policy))

    @contextmanager
    def proxy(self, delay_ms: int, failing_percent: int = 0, port: int = 0) -> Iterator[Proxy]:
        """A proxy in front of this bucket, or of the server at `port`."""
        command = map(str, [self.proxy_program, port or self.port, delay_ms, failing_percent])
        pipe = subprocess.PIPE
        with subprocess.Popen(list(command), stdin=pipe, stdout=pipe, text=True) as process:
            assert process.stdout is not None
            yield Proxy(f"http://127.0.0.1:{int(process.stdout.readline())}", process)


@contextmanager
def serve(folder: Path) -> Iterator[Bucket]:
    program = folder / "slow_proxy"
    source = BENCHMARKS / "storage/slow_proxy.c"
    subprocess.run(["cc", "-O2", "-D_GNU_SOURCE", "-pthread", "-o", program, source], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(folder)}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_API_ODIRECT": "off"}
    command = [
        str(MINIO),
        "server",
        "--quiet",
        "--address",
        f"127.0.0.1:{port}",
        str(folder / "s3"),
    ]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=os.environ | settings, stdout=quiet, stderr=quiet) as server:
        try:
            for _ in range(600):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            client = botocore.session.Session().create_client(
                "s3",
                "us-east-1",
                endpoint_url=f"http://127.0.0.1:{port}",
                aws_access_key_id=KEY,
                aws_secret_access_key=SECRET,
                config=botocore.config.Config(
                    proxies={}, retries={"max_attempts": 10}, s3={"payload_signing_enabled": False}
                ),
            )
            client.create_bucket(Bucket="data")
            yield Bucket(port, client, program)
        finally:
            server.kill()
