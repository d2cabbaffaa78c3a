"""Google Cloud Storage with one bucket, "data", and the OAuth server that gives out its tokens.

Feedline uses the XML API. The official client uses the JSON API, which is served here from the same
listing, with the same checks and the same code for an object's bytes.
"""

import base64
import gzip
import hashlib
import json
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote
from xml.sax.saxutils import escape

from support.emulators.server import Server


@dataclass
class Blob:
    stored: bytes
    md5: bytes
    encoding: str


class Gcs(Server):
    def __init__(self, files=()):
        super().__init__()
        self.blobs, self.page_size = {}, 1000
        self.is_public, self.requester_pays = True, False
        self.tokens, self.issued, self.token_lifetime = set(), 0, 3600
        for name, body in dict(files).items():
            self.put(name, body)

    def put(self, name, body, encoding="identity"):
        """With "gzip", this does what `gcloud storage cp --gzip-local` does."""
        stored = gzip.compress(body) if encoding == "gzip" else body
        self.blobs[name] = Blob(stored, hashlib.md5(stored).digest(), encoding)

    def serve(self, request):
        if request.route == "/token":
            return self.issue_token(request)
        if refusal := self.refusal_of(request):
            return request.refuse(*refusal)
        if request.route == "/storage/v1/b/data/o":
            return self.list_as_json(request)
        if request.route.startswith("/download/storage/v1/b/data/o/"):
            return self.send(request, request.route.split("/", 7)[7])
        bucket, _, name = request.route[1:].partition("/")
        if bucket != "data":
            return request.refuse(404, "NoSuchBucket")
        return self.send(request, name) if name else self.list_as_xml(request)

    def issue_token(self, request):
        form = dict(parse_qsl(request.read_body()))
        claims = json.loads(base64.urlsafe_b64decode(form["assertion"].split(".")[1] + "=="))
        if "devstorage" not in claims["scope"]:
            return request.answer_json({"error": "invalid_scope"}, status=400)
        self.issued += 1
        token = f"ya29.secret-{self.server_port}-{self.issued}"
        self.tokens.add(f"Bearer {token}")
        return request.answer_json({"access_token": token, "expires_in": self.token_lifetime})

    def refusal_of(self, request):
        authorization = request.headers["Authorization"]
        if authorization and authorization not in self.tokens:
            return 401, "AuthenticationRequired"
        if self.requester_pays and not (authorization and request.headers["x-goog-user-project"]):
            return 400, "UserProjectMissing"
        return None if authorization or self.is_public else (403, "AccessDenied")

    def send(self, request, name):
        if not (blob := self.blobs.get(name)):
            return request.refuse(404, "NoSuchKey")
        headers = {
            "ETag": f'"{blob.md5.hex()}"',
            "x-goog-hash": f"md5={base64.b64encode(blob.md5).decode()}",
            "x-goog-stored-content-encoding": blob.encoding,
            "x-goog-stored-content-length": len(blob.stored),
        }
        if blob.encoding == "gzip" and "gzip" not in request.headers.get("Accept-Encoding", ""):
            # This is decompressive transcoding, which ignores the range.
            return request.answer(200, gzip.decompress(blob.stored), headers)
        if blob.encoding == "gzip":
            headers["Content-Encoding"] = "gzip"
        return request.answer_range(blob.stored, headers)

    def page(self, query, token, most):
        """The page's objects and prefixes, and the next page's token or None."""
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        found = set()
        for name in [name for name in self.blobs if name.startswith(prefix)]:
            end = name.find(delimiter, len(prefix)) if delimiter else -1
            found.add((name, False) if end < 0 else (name[: end + 1], True))
        last = base64.b64decode(query.get(token, "")).decode()
        rest = sorted(item for item in found if item[0] > last)
        page = rest[: min(int(query.get(most, 1000)), self.page_size)]
        return (
            {name: self.blobs[name] for name, is_prefix in page if not is_prefix},
            [name for name, is_prefix in page if is_prefix],
            base64.b64encode(page[-1][0].encode()).decode() if page != rest else None,
        )

    def list_as_xml(self, request):
        if request.query.get("list-type") != "2":
            return request.refuse(501, "NotImplemented")
        blobs, prefixes, token = self.page(request.query, "continuation-token", "max-keys")
        is_encoded = request.query.get("encoding-type") == "url"
        spell = quote if is_encoded else escape
        parts = [
            "<?xml version='1.0' encoding='UTF-8'?>",
            "<ListBucketResult xmlns='http://doc.s3.amazonaws.com/2006-03-01'><Name>data</Name>",
            f"<Prefix>{spell(request.query.get('prefix', ''))}</Prefix>",
            f"<NextContinuationToken>{token}</NextContinuationToken>" if token else "",
            "<EncodingType>url</EncodingType>" if is_encoded else "",
            f"<IsTruncated>{'true' if token else 'false'}</IsTruncated>",
        ]
        parts += [
            f"<Contents><Key>{spell(name)}</Key><Generation>1</Generation>"
            f'<ETag>"{blob.md5.hex()}"</ETag><Size>{len(blob.stored)}</Size></Contents>'
            for name, blob in blobs.items()
        ]
        parts += [f"<CommonPrefixes><Prefix>{spell(p)}</Prefix></CommonPrefixes>" for p in prefixes]
        return request.answer(200, "".join([*parts, "</ListBucketResult>"]).encode())

    def list_as_json(self, request):
        blobs, prefixes, token = self.page(request.query, "pageToken", "maxResults")
        items = [{"name": name, "size": str(len(blob.stored))} for name, blob in blobs.items()]
        more = {"nextPageToken": token} if token else {}
        request.answer_json({"items": items, "prefixes": prefixes, **more})

    def service_account(self, private_key):
        """The text of a key file that makes google-auth ask this server, and nothing else."""
        return json.dumps(
            {
                "type": "service_account",
                "project_id": "our-project",
                "client_email": "reader@our-project.invalid",
                "private_key": private_key,
                "token_uri": f"{self.url}/token",
            }
        )
