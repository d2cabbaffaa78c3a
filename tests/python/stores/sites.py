"""Web servers on loopback for the tests of links, headers and TLS."""

import contextlib
import socket
import threading
from http.server import ThreadingHTTPServer

import feedline as fl
from support.servers import Handler

BODY = b"the whole of a small file"


def serve_body(request):
    request.answer(200, BODY)


class Site(ThreadingHTTPServer):
    """`behave` is given each request's Handler. `closing` is set when the test is over."""

    request_queue_size = 512

    def __init__(self, behave=serve_body, address=("127.0.0.1", 0), tls=None):
        super().__init__(address, Handler)
        self.behave, self.tls = behave, tls
        self.requests, self.closing = [], threading.Event()
        self.url = f"{'https' if tls else 'http'}://{address[0]}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_bind(self):
        """HTTPServer's own would look up the address's name."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def finish_request(self, request, address):
        with contextlib.suppress(OSError, ValueError):
            stream = self.tls.wrap_socket(request, server_side=True) if self.tls else request
            with stream:
                super().finish_request(stream, address)

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


@contextlib.contextmanager
def closed_port():
    """Yields a URL at which connections are refused."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{port.getsockname()[1]}"


def downloads(urls, **options):
    rows = fl.from_sequence(list(urls), columns=["url"])
    return rows.transform("url", fl.Download(**options), into="body")


def download(url, **options):
    return downloads([url], **options)[0]["body"]
