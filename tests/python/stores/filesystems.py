"""A filesystem of our own, and a web server with folders, for the tests of fsspec."""

import hashlib
import os
import threading
from collections import Counter
from pathlib import Path
from urllib.parse import quote, unquote

import fsspec

from stores.sites import Site


class Shelf(fsspec.AbstractFileSystem):
    """The files under `root`. Like an object store's, its ETags are quoted only by `info`, and it
    answers `info` from a cached listing. `before` is given each call's method and path."""

    protocol = "shelf"
    cachable = False

    def __init__(self, root, token=None):
        super().__init__()
        self.root, self.process = Path(root), os.getpid()
        self.before, self.calls = lambda method, path: None, Counter()

    def _begin(self, method, path):
        assert os.getpid() == self.process, "a forked child shares its parent's connection"
        self.calls[method] += 1
        self.before(method, path)
        return self.root / self._strip_protocol(path)

    def describe(self, file, quotes=""):
        name = str(file.relative_to(self.root))
        if file.is_dir():
            return {"name": name, "type": "directory", "size": None}
        data = file.read_bytes()
        etag = quotes + hashlib.md5(data).hexdigest() + quotes
        return {"name": name, "type": "file", "size": len(data), "etag": etag}

    def ls(self, path, detail=True):
        files = self._begin("ls", path).iterdir()
        infos = self.dircache[path] = [self.describe(file) for file in files]
        return infos

    def info(self, path):
        file = self._begin("info", path)
        cached = [
            info for info in self.dircache.get(self._parent(path), ()) if info["name"] == path
        ]
        return cached[0] if cached else self.describe(file, '"')

    def invalidate_cache(self, path=None):
        self.dircache.pop(path, None)

    def cat_file(self, path, start=None, end=None):
        return self._begin("cat_file", path).read_bytes()[start:end]


class Jam:
    """A `before` that blocks one method until the `with` ends."""

    def __init__(self, method):
        self.method, self.reached, self.cleared = method, threading.Event(), threading.Event()

    def __call__(self, method, path):
        if method == self.method:
            self.reached.set()
            self.cleared.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.cleared.set()


def serve_folder(root):
    """Serves ranges of the files under `root`, and an index page for each folder."""

    def behave(request):
        file = root / unquote(request.path.partition("?")[0]).lstrip("/")
        if not file.exists():
            return request.answer(404)
        if file.is_dir() and not request.path.endswith("/"):
            return request.answer(301, headers={"Location": request.path + "/"})
        if file.is_dir():
            names = [quote(child.name) + "/" * child.is_dir() for child in file.iterdir()]
            page = "".join(f'<a href="{name}">x</a>' for name in ["?C=N;O=D", "../", "/", *names])
            return request.answer(200, page.encode(), {"Content-Type": "text/html"})
        data = file.read_bytes()
        headers = {"ETag": f'"{hashlib.md5(data).hexdigest()}"', "Content-Type": "image/jpeg"}
        if "Range" not in request.headers:
            return request.answer(200, data, headers)
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        headers["Content-Range"] = f"bytes {first}-{min(last, len(data) - 1)}/{len(data)}"
        return request.answer(206, data[first : last + 1], headers)

    return Site(behave)
