"""Runs a command while a server on loopback has a copy of a folder as s3://data.

Usage: with_s3.py FOLDER COMMAND...
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import botocore.config
import botocore.session

sys.path.append(str(Path(__file__).parents[1] / "python"))
from support.servers import KEY, SECRET, s3_server

folder, command = Path(sys.argv[1]), sys.argv[2:]
with tempfile.TemporaryDirectory() as storage, s3_server(storage) as port:
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
    os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"] = KEY, SECRET
    patient = botocore.config.Config(retries={"max_attempts": 10})
    client = botocore.session.Session().create_client("s3", config=patient)
    client.create_bucket(Bucket="data")
    for file in filter(Path.is_file, folder.rglob("*")):
        client.put_object(Bucket="data", Key=str(file.relative_to(folder)), Body=file.read_bytes())
    sys.exit(subprocess.run(command).returncode)
