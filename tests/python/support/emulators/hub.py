"""The Hugging Face Hub with one dataset, "team/data", and the host of its large files."""

import hashlib
import math
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlencode

from support.emulators.server import Server

REPOSITORY = "team/data"
TOKEN = "hf_secretThatMustNotLeak"
# A repository's .gitattributes sends such files to large-file storage.
LARGE = (".parquet", ".tar", ".jpg")

API = re.compile(r"/api/datasets/([^/]+/[^/]+)/(revision|tree)/([^/]+)/?(.*)")
RESOLVER = re.compile(r"/datasets/([^/]+/[^/]+)/(resolve)/([^/]+)/(.*)")
CACHE = re.compile(r"/api/resolve-cache/datasets/([^/]+/[^/]+)/()([^/]+)/(.*)")


@dataclass
class File:
    body: bytes
    oid: str


class Content(Server):
    """Serves large files at signed addresses. Adding to `era` makes every address expire."""

    def __init__(self):
        super().__init__()
        self.files, self.era, self.public_url = {}, 0, self.url

    def sign(self, file, byte_range):
        """As on the real Hub, an address that was asked for with a range serves only that range."""
        self.files[file.oid] = file.body
        terms = {"Expires": self.era, "Range": byte_range or "", "Signature": "secret-signature"}
        return f"{self.public_url}/xet-bridge/{file.oid}?{urlencode(terms)}"

    def serve(self, request):
        terms, asked = request.query, request.headers["Range"]
        if terms["Expires"] != str(self.era) or terms.get("Range", asked) != asked:
            return request.refuse(403, "AccessDenied")
        etag = {"ETag": f'"not-the-oid-{self.era}"'}
        return request.answer_range(self.files[request.route.rpartition("/")[2]], etag)


class Hub(Server):
    """The quotas are those of an anonymous user."""

    def __init__(self, files=()):
        super().__init__()
        self.content = Content()
        self.commits, self.refs, self.page_size = {}, {}, 1000
        self.is_private = self.is_gated = False
        self.old_names, self.link_url = set(), self.url
        self.quotas, self.window = {"api": 500, "resolvers": 3000}, 300
        self.lock, self.windows, self.used, self.limited = threading.Lock(), {}, Counter(), 0
        self.commit(files)

    def __exit__(self, *exception):
        self.content.__exit__(*exception)
        super().__exit__(*exception)

    def commit(self, files, ref="main"):
        """Adds files to the branch, or removes those whose body is None. Returns the commit."""
        tree = dict(self.commits.get(self.refs.get(ref), {}))
        for name, body in dict(files).items():
            tree[name] = body is not None and File(body, hashlib.sha256(body).hexdigest())
        self.refs[ref] = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[self.refs[ref]] = {name: file for name, file in tree.items() if file}
        return self.refs[ref]

    def resolves(self):
        """How often each path has been resolved."""
        matches = (RESOLVER.fullmatch(request.route) for request in self.requests)
        return Counter(match[4] for match in matches if match)

    def count(self, service):
        """Counts a request in a fixed window. Returns whether it is allowed, and the headers."""
        with self.lock:
            now, quota = time.monotonic(), self.quotas[service]
            if now >= self.windows.get(service, 0):
                self.windows[service], self.used[service] = now + self.window, 0
            self.used[service] += 1
            left, seconds = quota - self.used[service], math.floor(self.windows[service] - now)
            self.limited += left < 0
        return left >= 0, {
            "RateLimit": f'"{service}";r={max(left, 0)};t={seconds}',
            "RateLimit-Policy": f'"fixed window";"{service}";q={quota};w={self.window}',
        }

    def refusal_of(self, request, repository, action):
        is_known = request.headers["Authorization"] == f"Bearer {TOKEN}"
        if repository != REPOSITORY or (self.is_private and not is_known):
            return 404 if is_known else 401, "RepoNotFound"
        if self.is_gated and action == "resolve":
            return 403 if is_known else 401, "GatedRepo"
        return None

    def serve(self, request):
        matches = (pattern.fullmatch(request.raw_route) for pattern in (API, RESOLVER, CACHE))
        if not (match := next(filter(None, matches), None)):
            return request.answer(404)
        repository, action, revision, path = map(unquote, match.groups())
        is_allowed, headers = True, {}
        if action:
            is_allowed, headers = self.count("resolvers" if action == "resolve" else "api")
        if not is_allowed:
            return request.answer(429, b"", headers)
        if repository in self.old_names:
            moved = request.path.replace(repository, REPOSITORY, 1)
            return request.answer(307, b"", headers | {"Location": moved})
        commit = self.refs.get(revision, revision)
        refusal = self.refusal_of(request, repository, action)
        if not refusal and commit not in self.commits:
            refusal = 404, "RevisionNotFound"
        if not refusal:
            serve = {"revision": self.describe, "tree": self.list_tree, "resolve": self.resolve}
            refusal = serve.get(action, self.send_small)(request, commit, path, headers)
        if not refusal:
            return None
        headers["X-Error-Code"] = refusal[1]
        return request.answer_json({"error": refusal[1]}, headers, status=refusal[0])

    # Each of these answers the request, or returns a refusal.

    def describe(self, request, commit, path, headers):
        request.answer_json({"id": REPOSITORY, "sha": commit}, headers)

    def list_tree(self, request, commit, path, headers):
        prefix, items = f"{path}/" if path else "", {}
        is_recursive = request.query.get("recursive", "").lower() == "true"
        for name, file in self.commits[commit].items():
            if not name.startswith(prefix):
                continue
            ends = [at for at in range(len(prefix), len(name)) if name[at] == "/"]
            for end in ends if is_recursive else ends[:1]:
                items[name[:end]] = {"type": "directory", "oid": commit, "size": 0}
            if is_recursive or not ends:
                items[name] = {"type": "file", "oid": file.oid[:40], "size": len(file.body)}
        if path and not items:
            return 404, "EntryNotFound"
        start = int(request.query.get("cursor", 0))
        if (end := start + self.page_size) < len(items):
            query = urlencode(request.query | {"cursor": end})
            headers["Link"] = f'<{self.link_url}{request.raw_route}?{query}>; rel="next"'
        page = [{"path": name, **items[name]} for name in sorted(items)[start:end]]
        return request.answer_json(page, headers)

    def resolve(self, request, commit, path, headers):
        if not (file := self.commits[commit].get(path)):
            return 404, "EntryNotFound"
        headers |= {"X-Repo-Commit": commit, "X-Linked-ETag": f'"{file.oid}"'}
        if not path.endswith(LARGE):
            cached = f"/api/resolve-cache/datasets/{REPOSITORY}/{commit}/{quote(path)}?etag=1"
            return request.answer(307, b"Moved", headers | {"Location": cached})
        address = self.content.sign(file, request.headers["Range"])
        return request.answer(
            302, b"Found", headers | {"X-Linked-Size": len(file.body), "Location": address}
        )

    def send_small(self, request, commit, path, headers):
        file = self.commits[commit][path]
        request.answer_range(file.body, {"X-Repo-Commit": commit, "ETag": f'"{file.oid[:40]}"'})
