"""Serves photographs over HTTP and HTTPS, beside ten hosts that are dead in various ways."""

import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

CONNECTIONS = 512


class Server(ThreadingTCPServer):
    """/N.jpg is a photograph, /drip/… never ends, and /together/… waits for all connections."""

    daemon_threads = True
    request_queue_size = 2 * CONNECTIONS

    def __init__(self, photographs: Sequence[bytes], tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.photographs, self.tls = photographs, tls
        self.together = threading.Barrier(CONNECTIONS)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request: socket.socket, address: object) -> None:  # type: ignore[override]
        with suppress(OSError):
            stream = self.tls.wrap_socket(request, server_side=True) if self.tls else request
            with stream:
                Handler(stream, address, self)

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class Handler(StreamRequestHandler):
    server: Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        while line := self.rfile.readline():
            headers = b"".join(iter(lambda: self.rfile.readline().strip(), b""))
            self.answer(line.split()[1].decode(), wants_first_byte=b"bytes=0-0" in headers)

    def answer(self, path: str, wants_first_byte: bool) -> None:
        photographs = self.server.photographs
        body = photographs[int(Path(path).stem) % len(photographs)]
        head = "200 OK"
        if path.startswith("/together/"):
            self.server.together.wait()
            body = b"x"
        elif wants_first_byte:
            head, body = f"206 Partial Content\r\nContent-Range: bytes 0-0/{len(body)}", body[:1]
        message = f"HTTP/1.1 {head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
        while path.startswith("/drip/"):
            self.wfile.write(message[:100])
            message = message[100:]
            time.sleep(0.3)
        self.wfile.write(message)


def make_certificates(folder: Path) -> tuple[ssl.SSLContext, Path]:
    """The server's context, and a bundle of the system's authorities and the server's."""
    new = "openssl req -x509 -newkey rsa:2048 -nodes"
    for command in (
        f"{new} -subj /CN=authority -keyout authority.key -out authority.pem",
        f"{new} -subj /CN=server -keyout server.key -out server.pem -CA authority.pem"
        " -CAkey authority.key -addext subjectAltName=IP:127.0.0.1"
        " -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    system = Path("/etc/ssl/certs/ca-certificates.crt").read_text()
    (folder / "bundle.pem").write_text(system + (folder / "authority.pem").read_text())
    return context, folder / "bundle.pem"


@dataclass(frozen=True)
class Sites:
    plain: str
    secure: str
    bundle: Path
    dead: list[str]


@contextmanager
def serve(photographs: Sequence[bytes], folder: Path) -> Iterator[Sites]:
    """Of the dead hosts, three refuse connections, five never answer, and two send a slow drip."""
    context, bundle = make_certificates(folder)
    with ExitStack() as stack:
        dead = [f"{stack.enter_context(Server(photographs)).url}/drip" for _ in range(2)]
        for listens in [False] * 3 + [True] * 5:
            port = stack.enter_context(socket.socket())
            port.bind(("127.0.0.1", 0))
            if listens:
                port.listen()
            dead.append(f"http://127.0.0.1:{port.getsockname()[1]}")
        plain = stack.enter_context(Server(photographs))
        secure = stack.enter_context(Server(photographs, context))
        yield Sites(plain.url, secure.url, bundle, dead)
