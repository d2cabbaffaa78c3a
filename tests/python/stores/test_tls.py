"""Certificates and addresses, with old and new libcurls, and with OpenSSL and GnuTLS."""

import contextlib
import multiprocessing
import os
import platform
import ssl
import subprocess
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import feedline as fl
from stores.sites import BODY, Site, downloads, serve_body
from support.paths import CHECKOUT

LIBCURLS = {
    "default": None,
    "gnutls": Path(f"/usr/lib/{platform.machine()}-linux-gnu/libcurl-gnutls.so.4"),
    **{name: CHECKOUT / f"build/libcurl/{name}/lib/libcurl.so.4" for name in ("7.81", "newest")},
}
NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """NAME.pem and NAME.key, for two authorities and for what the first has signed."""
    folder = tmp_path_factory.mktemp("keys")

    def run(command):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)

    def make(name, issuer=None, host=None):
        command = f"req -x509 {NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.pem"
        command += f" -CA {issuer}.pem -CAkey {issuer}.key" if issuer else ""
        run(command + (f" -addext subjectAltName={host}" if host else ""))

    make("authority")
    make("stranger")
    make("intermediate", "authority")
    make("good", "authority", "IP:127.0.0.1")
    make("indirect", "intermediate", "IP:127.0.0.1")
    make("misnamed", "authority", "IP:127.0.0.9")
    make("selfsigned", None, "IP:127.0.0.1")
    host = "-addext subjectAltName=IP:127.0.0.1"
    run(f"req {NEW_KEY} -subj /CN=old -keyout expired.key -out old {host}")
    signing = "-CA authority.pem -CAkey authority.key -copy_extensions copy"
    run(f"x509 -req -in old {signing} -days -1 -out expired.pem")
    return folder


@pytest.fixture(scope="module", params=LIBCURLS)
def process(request, tmp_path_factory):
    """Another process, with that build of libcurl and with resolver.c in place of DNS."""
    folder = tmp_path_factory.mktemp("libraries")
    if library := LIBCURLS[request.param]:
        if not library.exists():
            pytest.skip(f"there is no {library}")
        (folder / "libcurl.so.4").symlink_to(library)
    source, resolver = Path(__file__).with_name("resolver.c"), folder / "resolver.so"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", resolver], check=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        with pytest.MonkeyPatch.context() as patch:
            if library:
                # The system's folder must not come first, since it may hold another libpython.
                first = library.parent if library.name == "libcurl.so.4" else folder
                patch.setenv("LD_LIBRARY_PATH", str(first), prepend=os.pathsep)
            patch.setenv("LD_PRELOAD", str(resolver), prepend=os.pathsep)
            patch.setenv("no_proxy", "*")
            process.submit(int).result()
        yield process


def fetch(steps, unreachable="raise"):
    """For each file of certificates and list of URLs, their bodies or the error's row and text.

    One storage serves all the steps, so that connections stay open between them.
    """
    storage, results = fl.Storage(retries=0), []
    for certificates, urls in steps:
        os.environ["CURL_CA_BUNDLE"] = str(certificates)
        try:
            dataset = downloads(urls, storage=storage, unreachable=unreachable)
            results.append(dataset.column("body").tolist())
        except fl.StorageError as error:
            results.append(f"row={error.row}: {error}")
    return results


def secure_site(keys, name, behave=serve_body):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys / f"{name}.pem", keys / f"{name}.key")
    return Site(behave, tls=context)


def all_at_once(count):
    together = threading.Barrier(count, timeout=20)
    return lambda request: (together.wait(), serve_body(request))


@pytest.mark.parametrize("name", ["misnamed", "selfsigned", "expired", "indirect"])
def test_a_bad_certificate_gets_no_request(process, keys, name):
    with secure_site(keys, name) as site:
        steps = [(keys / "authority.pem", [site.url])] * 2
        for unreachable, row in {"raise": None, "bad_row": 0}.items():
            for result in process.submit(fetch, steps, unreachable).result():
                assert result.startswith(f"row={row}:")
                assert "certificate is not trusted" in result
        assert not site.requests


@pytest.mark.parametrize(
    ("name", "trusted"),
    [("good", "authority"), ("selfsigned", "selfsigned"), ("indirect", "intermediate")],
)
def test_a_connection_serves_only_those_who_trust_it(process, keys, name, trusted):
    files = [f"{trusted}.pem", "stranger.pem", "missing.pem", "good.key", f"{trusted}.pem"]
    with secure_site(keys, name) as site:
        steps = [(keys / file, [site.url]) for file in files]
        first, stranger, *unreadable, last = process.submit(fetch, steps, "bad_row").result()
        assert first == last == [BODY]
        assert "not trusted" in stranger
        for result in unreadable:
            assert result.startswith("row=None:")
            assert "cannot be read" in result
        assert len({request.client_address for request in site.requests}) == 1


def test_the_certificates_are_parsed_once_until_their_file_changes(process, keys, tmp_path):
    def fetch_afresh():
        with secure_site(keys, "good", all_at_once(8)) as site:
            return process.submit(fetch, [(bundle, [site.url] * 8)]).result()[0]

    bundle = tmp_path / "bundle.pem"
    bundle.write_bytes((keys / "authority.pem").read_bytes())
    assert fetch_afresh() == [BODY] * 8
    before = bundle.stat()
    bundle.write_bytes(bytes(before.st_size))
    os.utime(bundle, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert fetch_afresh() == [BODY] * 8
    bundle.write_bytes((keys / "stranger.pem").read_bytes() + b"\n" * 9)
    assert "not trusted" in fetch_afresh()


def test_connections_are_spread_over_the_addresses_that_work(process):
    """Nothing listens at the fourth address. The chance of a false alarm is 1 in 10^8."""
    behave, port, sites = all_at_once(48), 0, []
    with contextlib.ExitStack() as stack:
        for last in (2, 3, 4):
            sites.append(stack.enter_context(Site(behave, (f"127.0.0.{last}", port))))
            port = sites[0].server_port
        steps = [("", [f"http://spread.test:{port}/"] * 48)]
        assert process.submit(fetch, steps).result() == [[BODY] * 48]
    assert all(site.requests for site in sites)
