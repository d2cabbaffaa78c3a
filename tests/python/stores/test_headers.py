"""Storage(headers=), and where its secrets must never go."""

import pickle

import pytest

import feedline as fl
from stores.sites import BODY, Site, closed_port, download, downloads

SECRET = "hunter2"


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("SITE_TOKEN", SECRET)
    with Site() as site:
        yield site


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("Bearer $SITE_TOKEN", f"Bearer {SECRET}"),
        ("${SITE_TOKEN}x$SITE_TOKEN.", f"{SECRET}x{SECRET}."),
        ("$$SITE_TOKEN $5 $ ${x %s $(id) $", "$SITE_TOKEN $5 $ ${x %s $(id) $"),
        ("$INDIRECT", "$SITE_TOKEN"),
        ("é;: a", "é;: a"),
        ("", ""),
    ],
)
def test_variables_are_filled_in_and_the_rest_is_text(site, given, sent, monkeypatch):
    monkeypatch.setenv("INDIRECT", "$SITE_TOKEN")
    download(site.url, storage=fl.Storage(headers={"X-Note": given, "User-Agent": "mine"}))
    (request,) = site.requests
    assert request.headers["X-Note"].encode("latin-1").decode() == sent
    assert request.headers.get_all("User-Agent") == ["mine"]


def test_a_pickle_holds_the_name_and_each_process_has_its_own_value(site, monkeypatch):
    site.behave = lambda request: request.answer(200, b"n\n1\n")
    storage = fl.Storage(headers={"Authorization": "Bearer $SITE_TOKEN", "X-Team": "vision"})
    things = fl.read_csv(f"{site.url}/a.csv", storage=storage), storage
    saved = pickle.dumps(things)
    assert SECRET.encode() not in saved
    monkeypatch.setenv("SITE_TOKEN", "another")
    site.requests.clear()
    table, storage = pickle.loads(saved)
    assert table.column("n").tolist() == [1]
    download(site.url, storage=storage)
    sent = {(each.headers["Authorization"], each.headers["X-Team"]) for each in site.requests}
    assert sent == {("Bearer another", "vision")}


@pytest.mark.parametrize("name", ["Authorization", "cookie", "X-Api-Key", "PRIVATE-TOKEN"])
def test_a_secret_that_is_spelt_out_works_but_is_never_pickled(site, name):
    storage = fl.Storage(headers={name: SECRET})
    step, dataset = fl.Download(storage=storage), downloads([site.url], storage=storage)
    assert dataset[0]["body"] == BODY
    assert site.requests[0].headers[name] == SECRET
    for thing in (storage, step, dataset):
        assert SECRET.encode() not in pickle.dumps(thing)
        assert SECRET not in repr(thing)
    assert SECRET not in repr(vars(storage))
    with pytest.raises(fl.StorageError, match=rf'{name} is a secret.*"\$NAME"'):
        pickle.loads(pickle.dumps(dataset))[0]
    assert len(site.requests) == 1


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Key": f"{SECRET}\r\nHost: other"},
        {"X-Key": f"{SECRET}\0"},
        {"X-Key": f"{SECRET}\ud800"},
        {f"X-Key: {SECRET}": ""},
        {"": SECRET},
        {"range": SECRET},
        {"X-Key": SECRET.encode()},
        {"X-Key": SECRET, "X-Count": 1},
        [("X-Key", SECRET)],
    ],
)
def test_a_bad_header_is_refused_without_being_shown(headers):
    with pytest.raises(fl.FeedlineError) as raised:
        fl.Storage(headers=headers)
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize("unreachable", ["raise", "bad_row"])
@pytest.mark.parametrize(("value", "cause"), [("", "not set"), (f"{SECRET}\nX: y", "line break")])
def test_a_bad_variable_is_named_and_is_no_bad_row(site, value, cause, unreachable, monkeypatch):
    monkeypatch.setenv("SITE_TOKEN", value)
    storage = fl.Storage(headers={"X-Key": "$SITE_TOKEN"})
    dataset = downloads([site.url], storage=storage, unreachable=unreachable)
    with pytest.raises(fl.StorageError, match=f"SITE_TOKEN.*{cause}") as raised:
        list(fl.Loader(dataset, 1, on_error="replace"))
    assert SECRET not in str(raised.value)
    assert raised.value.row is None
    assert not site.requests


@pytest.mark.parametrize("unreachable", ["raise", "bad_row"])
@pytest.mark.parametrize("differs", ["host", "port"])
def test_secrets_follow_a_redirect_only_within_their_server(site, differs, unreachable):
    address = ("127.0.0.2", site.server_port) if differs == "host" else ("127.0.0.1", 0)
    with Site(address=address) as other:
        moves = {"/1": "/2", "/2": f"{site.url}/3", "/3": f"{other.url}/4", "/4": f"{site.url}/5"}
        seen = {}

        def behave(request):
            seen[request.path] = request.headers["X-Key"], "Authorization" in request.headers
            if request.path in moves:
                return request.answer(307, headers={"Location": moves[request.path]})
            return request.answer(200, BODY)

        site.behave = other.behave = behave
        url = site.url.replace("//", "//user:password@") + "/1"
        storage = fl.Storage(headers={"X-Key": "$SITE_TOKEN"})
        assert download(url, storage=storage, unreachable=unreachable) == BODY
    assert list(seen.values()) == [(SECRET, True)] * 3 + [(None, False)] * 2


@pytest.mark.parametrize("unreachable", ["raise", "bad_row"])
def test_a_failure_after_a_redirect_names_the_other_server(site, unreachable):
    storage = fl.Storage(headers={"X-Key": "$SITE_TOKEN"}, retries=0)

    def failure_at(url):
        site.behave = lambda request: request.answer(302, headers={"Location": f"{url}/{SECRET}"})
        with pytest.raises(fl.FeedlineError) as raised:
            download(site.url, storage=storage, unreachable=unreachable)
        assert SECRET not in str(raised.value)
        return str(raised.value)

    with closed_port() as nowhere:
        assert f"after a redirect to {nowhere.removeprefix('http://')}" in failure_at(nowhere)
    with Site(lambda request: request.answer(401)) as other:
        assert failure_at(other.url).endswith(
            f"401, after a redirect to 127.0.0.1:{other.server_port}, "
            "which is not sent the storage's headers"
        )
    assert failure_at(site.url).endswith("more than 10 redirects")


def test_a_bucket_gets_no_headers(site):
    storage = fl.Storage(endpoint=site.url, anonymous=True, headers={"X-Key": "$SITE_TOKEN"})
    assert download("s3://bucket/a", storage=storage) == BODY
    assert "X-Key" not in site.requests[0].headers


def test_the_disk_cache_tells_headers_apart_but_not_renewed_tokens(site, monkeypatch):
    def fetch(kind):
        headers = {"Accept": kind, "Authorization": "$SITE_TOKEN"}
        return download(site.url, storage=fl.Storage(headers=headers, disk_cache="1MB"))

    site.behave = lambda request: request.answer(200, request.headers["Accept"].encode())
    assert (fetch("webp"), fetch("jpeg")) == (b"webp", b"jpeg")
    monkeypatch.setenv("SITE_TOKEN", "renewed")
    assert fetch("webp") == b"webp"
    assert len(site.requests) == 2
