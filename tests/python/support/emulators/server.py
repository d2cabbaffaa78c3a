"""What the emulators share: a server that logs its requests, and ranges of a body."""

import json
import re
from urllib.parse import parse_qsl, unquote

from support.servers import Handler, Proxy


class Request(Handler):
    """A connection has one handler for all its requests, so the log holds copies."""

    def do_GET(self):  # noqa: N802
        self.raw_route, _, query = self.path.partition("?")
        self.route, self.query = unquote(self.raw_route), dict(parse_qsl(query))
        self.server.requests.append(Logged(self))
        self.server.behave(self)

    do_HEAD = do_POST = do_GET  # noqa: N815

    def answer(self, status, body=b"", headers=()):
        headers = {"Content-Length": len(body), **dict(headers)}
        super().answer(status, b"" if self.command == "HEAD" else body, headers)

    def answer_json(self, value, headers=(), status=200):
        headers = {"Content-Type": "application/json", **dict(headers)}
        self.answer(status, json.dumps(value).encode(), headers)

    def answer_range(self, body, headers=()):
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not asked:
            return self.answer(200, body, headers)
        start = int(asked[1])
        if start >= len(body):
            return self.refuse(416, "InvalidRange")
        part = memoryview(body)[start : int(asked[2] or len(body)) + 1]
        span = f"bytes {start}-{start + len(part) - 1}/{len(body)}"
        return self.answer(206, part, {"Content-Range": span, **dict(headers)})

    def read_body(self):
        return self.rfile.read(int(self.headers["Content-Length"])).decode()


class Logged:
    def __init__(self, request):
        self.command, self.route, self.headers = request.command, request.route, request.headers


class Server(Proxy):
    """A test may replace `behave`, and call `serve` for the requests that it leaves alone."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass, self.behave = Request, self.serve

    def serve(self, request):
        raise NotImplementedError


def files_in(folder):
    """The contents of each file under the folder, by its relative path."""
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}
