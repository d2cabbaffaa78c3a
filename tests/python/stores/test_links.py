"""Lists of URLs, with their dead hosts and their relative paths."""

import collections
import pickle
import time
import urllib.parse

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from stores.sites import BODY, Site, closed_port, download, downloads, serve_body
from support.waiting import wait_until

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")

TIMEOUT = 0.3


def stall(request):
    request.server.closing.wait()


def drip(start, piece=b"x"):
    def behave(request):
        request.wfile.write(start)
        while not request.server.closing.wait(TIMEOUT / 10):
            request.wfile.write(piece)

    return behave


FAULTS = {
    "stall": (stall, "nothing arrived"),
    "drip": (drip(b"HTTP/1.1 200 OK\r\n\r\n" + bytes(100_000)), "only .* bytes arrived"),
    "drip of headers": (drip(b"HTTP/1.1 200 OK\r\nX: "), "arrived"),
    "radio": (drip(b"HTTP/1.1 200 OK\r\n\r\n", bytes(200)), "only .* bytes arrived"),
    "500": (lambda request: request.answer(500), "answered 500"),
    "429": (lambda request: request.answer(429, headers={"Retry-After": 60}), "answered 429"),
    "reset": (lambda request: request.reset(), "receiving|nothing"),
    "cut short": (lambda request: request.answer(200, BODY, sent=3), "(?i:partial)"),
    "expired": (lambda request: request.refuse(400, "ExpiredToken"), "ExpiredToken"),
}


def links(urls, timeout=TIMEOUT, retries=10):
    storage = fl.Storage(timeout=timeout, retries=retries)
    return downloads(urls, storage=storage, unreachable="bad_row")


def valid_rows(dataset, batch_size=16, **options):
    loader = fl.Loader(dataset, batch_size, on_error="replace", max_errors=1.0, **options)
    return [valid for batch in loader for valid in batch["valid"].tolist()]


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.mark.parametrize("fault", FAULTS)
def test_an_unreachable_link_is_a_bad_row_after_few_tries(fault):
    behave, cause = FAULTS[fault]
    with Site(behave) as broken:
        dataset = pickle.loads(pickle.dumps(links([f"{broken.url}/a"], timeout=TIMEOUT / 2)))
        with pytest.raises(fl.StorageError, match=f"row 0: .*/a: .*({cause})") as raised:
            dataset[0]
        assert raised.value.row == 0
        assert len(broken.requests) <= 3


def test_by_default_a_dead_host_is_no_bad_row(site):
    with closed_port() as dead:
        urls = [site.url] * 7 + [dead]
        assert valid_rows(links(urls, timeout=20, retries=0)) == [True] * 7 + [False]
        with pytest.raises(fl.StorageError, match="onnect"):
            valid_rows(downloads(urls, storage=fl.Storage(retries=0)))


def test_a_passing_fault_loses_no_row(site):
    tries = collections.Counter()

    def fail_twice(request):
        tries[request.path] += 1
        return request.answer(503) if tries[request.path] <= 2 else serve_body(request)

    site.behave = fail_twice
    assert all(valid_rows(links([f"{site.url}/{n}" for n in range(32)], timeout=20)))


def test_a_slow_but_steady_answer_is_no_drip(site):
    def behave(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 200000\r\n\r\n")
        for _ in range(20):
            request.wfile.write(bytes(10_000))
            time.sleep(TIMEOUT / 8)

    site.behave = behave
    assert links([site.url])[0]["body"] == bytes(200_000)


@pytest.mark.parametrize("fault", ["stall", "drip"])
def test_a_dead_host_is_left_alone_until_it_comes_back(site, fault):
    def is_back():
        return valid_rows(dataset.limit(4)) == [True] * 4

    with Site(FAULTS[fault][0]) as dead:
        site.behave = lambda request: (
            request.answer(302, headers={"Location": dead.url})
            if request.path == "/moved"
            else serve_body(request)
        )
        # The good server shares this process with dozens of drips, so it needs time to answer.
        urls = [site.url, site.url, dead.url, f"{site.url}/moved"] * 25
        dataset = links(urls, timeout=1, retries=0)
        assert valid_rows(dataset) == [True, True, False, False] * 25
        dead.requests.clear()
        assert valid_rows(dataset) == [True, True, False, False] * 25
        with pytest.raises(fl.StorageError, match=r"not tried.*arrived"):
            dataset[2]
        assert all("Range" in request.headers for request in dead.requests)  # only probes
        dead.behave = serve_body
        wait_until(is_back)


def test_dead_links_do_not_condemn_a_host_that_works(site):
    site.behave = lambda request: (stall if "dead" in request.path else serve_body)(request)
    dataset = links([f"{site.url}/dead"] * 8 + [site.url] * 24, retries=0)
    assert dataset[8]["body"] == BODY
    with pytest.raises(fl.StorageError, match="nothing arrived"):
        dataset.limit(8).column("body")
    assert valid_rows(dataset, 32) == [False] * 8 + [True] * 24


def test_ranks_stay_in_step_and_each_good_row_comes_once(site):
    site.behave = lambda request: request.answer(200, request.path.encode())
    with closed_port() as dead:
        dataset = links([f"{site.url if n % 5 else dead}/{n}" for n in range(100)], timeout=20)
        options = {"shuffle": True, "on_error": "replace", "max_errors": 1.0, "world_size": 2}
        ranks = [list(fl.Loader(dataset, 10, rank=rank, **options)) for rank in range(2)]
    assert [len(batches) for batches in ranks] == [5, 5]
    rows = [
        int(bytes(body)[1:])
        for batch in ranks[0] + ranks[1]
        for body, valid in zip(batch["body"], batch["valid"], strict=True)
        if valid
    ]
    assert sorted(rows) == [n for n in range(100) if n % 5]


@pytest.mark.parametrize(("good", "batch_size"), [(0, 1), (0, 64), (4, 64)])
def test_if_nearly_everything_fails_it_raises(site, good, batch_size):
    with closed_port() as dead:
        dataset = links([dead] * (100 - good) + [site.url] * good, timeout=20, retries=0)
        with pytest.raises(fl.StorageError, match=r"onnect.*nearly every link") as raised:
            valid_rows(dataset, batch_size)
    assert raised.value.row is None


def test_a_long_run_of_dead_links_is_not_everything(site, tmp_path):
    with closed_port() as dead:
        urls = [dead] * 128 + [dead, site.url, site.url] * 128
        pq.write_table(pa.table({"url": urls}), tmp_path / "a.parquet", row_group_size=128)
        step = fl.Download(storage=fl.Storage(retries=0), unreachable="bad_row")
        dataset = fl.read_parquet(tmp_path / "a.parquet").transform("url", step).limit(256)
        assert valid_rows(dataset, 64) == [url != dead for url in urls[:256]]


NAMES = ["a.jpg", "./sub/b c.jpg", "100%25 é?x=1#2.jpg", "~tilde", "a:b/c:/d"]


@pytest.mark.parametrize("name", NAMES)
def test_a_relative_path_names_the_same_file_under_any_root(site, name, tmp_path, monkeypatch):
    def behave(request):
        path = urllib.parse.unquote(urllib.parse.urlsplit(request.path).path)
        request.answer(200, (tmp_path / path.lstrip("/")).read_bytes())

    site.behave = behave
    file = tmp_path / "root" / name
    file.parent.mkdir(parents=True)
    file.write_bytes(BODY)
    storage = fl.Storage(endpoint=site.url, anonymous=True)
    for root in ("root", tmp_path / "root", "s3://root/", f"{site.url}/root?sig=1"):
        monkeypatch.chdir(tmp_path)
        saved = pickle.dumps(downloads([name, str(file)], root=root, storage=storage))
        monkeypatch.chdir("/")
        assert pickle.loads(saved).column("body").tolist() == [BODY, BODY]
    assert site.requests[-1].path.endswith("?sig=1")
    assert download(f"{site.url}/root/{urllib.parse.quote(name)}", root="/nowhere") == BODY


def test_wrong_arguments_are_refused_and_a_signed_root_is_not_shown():
    with pytest.raises(ValueError, match='"raise", "bad_row"'):
        fl.Download(unreachable="skip")
    with pytest.raises(ValueError, match="root cannot be empty"):
        fl.Download(root="")
    assert "hunter2" not in repr(fl.Download(root="https://me:hunter2@host/a?sig=hunter2"))
