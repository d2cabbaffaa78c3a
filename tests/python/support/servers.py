"""An S3 server on loopback, and a proxy in front of it that counts, delays and misbehaves."""

import contextlib
import http.client
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.launching import free_port
from support.paths import CHECKOUT

KEY, SECRET = "test-access-key", "a/secret+that:must=not+leak"
MINIO = shutil.which("minio", path=f"{CHECKOUT}/build/minio/bin:{os.environ['PATH']}")


@contextlib.contextmanager
def s3_server(folder):
    """Yields its port. MinIO checks signatures; moto, which stands in for it, does not."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    if MINIO:
        command = [MINIO, "server", "--quiet", "--address", f"127.0.0.1:{port}", str(folder)]
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, env=os.environ | settings | {"HOME": str(folder)}, **quiet
    ) as server:
        try:
            for _ in range(600):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield port
        finally:
            server.kill()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *details):
        pass

    def answer(self, status, body=b"", headers=(), sent=None):
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:sent])
        self.close_connection |= sent is not None

    def refuse(self, status, code, headers=()):
        self.answer(status, f"<Error><Code>{code}</Code></Error>".encode(), headers)

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True

    def forward(self, share=None):
        """With `share`, only that much of the body gets through."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.port)) as up:
            up.request("GET", self.path, headers=dict(self.headers))
            response = up.getresponse()
            body = response.read()
        headers = [item for item in response.getheaders() if item[0].lower() in PASSED_ON]
        self.server.bytes_sent += len(body)
        self.answer(
            response.status, body, headers, None if share is None else int(share * len(body))
        )

    def do_GET(self):
        self.server.requests.append(self)
        self.server.behave(self)


PASSED_ON = {"content-range", "etag", "last-modified"}


class Proxy(ThreadingHTTPServer):
    """`behave` is given each request's Handler."""

    request_queue_size = 512

    def __init__(self, port=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.port, self.behave = port, Handler.forward
        self.requests, self.bytes_sent = [], 0
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, address):
        of_closing = OSError | ValueError | threading.BrokenBarrierError
        if not isinstance(sys.exception(), of_closing):
            super().handle_error(request, address)

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
