"""hf:// paths, against the emulator."""

import gzip
import json
import os
import pickle
import signal
import threading
import time

import numpy as np
import pytest

import feedline as fl
from stores.readers import READERS, pixels
from support.emulators.hub import TOKEN, Hub
from support.emulators.server import files_in

ROOT = "hf://datasets/team/data"


def download(*urls, storage=None):
    links = fl.from_arrays({"url": np.array(urls)})
    return [row["url"] for row in links.transform("url", fl.Download(storage=storage))]


def numbers(path, **options):
    return list(fl.read_csv(path, **options).column("n"))


def tokens_sent(server):
    return {request.headers["Authorization"] for request in server.requests}


def resolves_of_files(hub):
    files = hub.commits[hub.refs["main"]]
    return {count for name, count in hub.resolves().items() if name in files}


@pytest.mark.parametrize("kind", READERS)
def test_every_source_gives_the_local_batches_and_resolves_each_file_once(hub, local, kind):
    hub.page_size = 2
    dataset = READERS[kind](ROOT)
    assert pixels(dataset) == pixels(dataset) == pixels(READERS[kind](local))
    assert resolves_of_files(hub) == {1}
    assert sum("/revision/" in request.route for request in hub.requests) == 1


@pytest.mark.parametrize(
    ("typed", "ref"),
    [
        ("@main", "main"),
        ("@v1.0", "v1.0"),
        ("@work%2Fnew", "work/new"),
        ("@refs/pr/12", "refs/pr/12"),
        ("@refs/convert/parquet", "refs/convert/parquet"),
        ("@refs%2Fconvert%2Fparquet", "refs/convert/parquet"),
        ("@~parquet", "refs/convert/parquet"),
    ],
)
def test_revisions(hub, typed, ref):
    hub.commit({"a@b/c d.csv": b"n\n1\n"})
    commit = hub.commit({"a@b/c d.csv": b"n\n2\n"}, ref)
    for rest in "", "/", "/a@b", "/a@b/", "/a@b/c d.csv", "/*/*.csv", "/**/c*.csv":
        assert numbers(f"{ROOT}{typed}{rest}") == [2]
    assert download(f"{ROOT}{typed}/a@b/c d.csv") == [b"n\n2\n"]
    assert numbers(f"{ROOT}@{commit}/a@b") == [2]


@pytest.mark.parametrize("kind", ["parquet", "folder", "pattern", "tar"])
def test_a_dataset_and_its_pickle_keep_their_commit_and_states_outlive_it(hub, local, kind):
    storage = fl.Storage()
    dataset = READERS[kind](ROOT, storage=storage)
    loader = fl.Loader(dataset.select("image"), 7, shuffle="global")
    next(iter(loader))
    state = json.loads(json.dumps(loader.state_dict()))
    rest = [list(batch["image"]) for batch in fl.Loader(dataset, 7, shuffle="global")][1:]

    hub.commit({"README.md": b"The data is the same."})
    resumed = fl.Loader(READERS[kind](ROOT).select("image"), 7, shuffle="global")
    resumed.load_state_dict(state)
    assert [list(batch["image"]) for batch in resumed] == rest

    hub.commit(dict.fromkeys(files_in(local)))
    assert pixels(pickle.loads(pickle.dumps(dataset))) == pixels(READERS[kind](local))
    with pytest.raises(FileNotFoundError):
        READERS[kind](ROOT, storage=storage)


def test_all_paths_of_a_dataset_get_one_commit(hub):
    hub.commit({"0.csv": b"n\n0\n", "1.csv": b"n\n0\n"})

    def commit_after_each_request(request):
        hub.serve(request)
        with hub.lock:
            hub.commit(dict.fromkeys(["0.csv", "1.csv"], b"n\n%d\n" % len(hub.commits)))

    hub.behave = commit_after_each_request
    assert numbers([f"{ROOT}/0.csv", f"{ROOT}@main/1.csv"]) == [0, 0]


def test_an_expired_address_is_resolved_once_more(hub, local):
    dataset = READERS["parquet"](ROOT)
    hub.content.era += 1
    assert pixels(dataset) == pixels(READERS["parquet"](local))
    assert resolves_of_files(hub) == {2}
    hub.content.behave = lambda request: request.refuse(403, "AccessDenied")
    with pytest.raises(PermissionError, match=r"a\.parquet.*403") as caught:
        dataset[0]
    assert "secret" not in str(caught.value)


def test_threads_that_want_one_file_share_a_resolve_and_a_failed_one_is_retried(hub):
    hub.commit({"a.jpg": b"contents"})
    failures = [503]

    def fail_at_first(request):
        time.sleep(0.05)  # This makes it likely that the others ask meanwhile.
        return request.answer(failures.pop()) if failures else hub.serve(request)

    hub.behave = fail_at_first
    links = fl.from_arrays({"url": np.array([f"{ROOT}/a.jpg"] * 32)})
    (batch,) = fl.Loader(links.transform("url", fl.Download()), 32)
    assert list(batch["url"]) == [b"contents"] * 32
    assert resolves_of_files(hub) == {2}


def test_threads_that_wait_for_a_resolve_share_its_failure(hub):
    def stall(request):
        request.rfile.read()

    hub.behave = stall
    links = fl.from_arrays({"url": np.array([f"{ROOT}/a.jpg"] * 32)})
    impatient = fl.Download(storage=fl.Storage(retries=0, timeout=0.3))
    with pytest.raises(fl.StorageError, match="nothing arrived"):
        list(fl.Loader(links.transform("url", impatient), 32))
    assert len(hub.requests) < 8


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_keeps_addresses_and_does_not_wait_for_its_parents_resolve(hub):
    hub.commit({"a.jpg": b"a", "b.jpg": b"b"})
    storage, arrived, released = fl.Storage(), threading.Event(), threading.Event()
    assert download(f"{ROOT}/a.jpg", storage=storage) == [b"a"]

    def hold_the_first(request):
        if not arrived.is_set():
            arrived.set()
            released.wait()
        hub.serve(request)

    hub.behave = hold_the_first
    waiting = threading.Thread(target=lambda: download(f"{ROOT}/b.jpg", storage=storage))
    waiting.start()
    arrived.wait()
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        try:
            os._exit(download(f"{ROOT}/a.jpg", f"{ROOT}/b.jpg", storage=storage) != [b"a", b"b"])
        finally:
            os._exit(2)
    status = os.waitpid(child, 0)[1]
    released.set()
    waiting.join()
    assert status == 0
    assert hub.resolves() == {"a.jpg": 1, "b.jpg": 2}


def test_the_last_request_that_the_limit_allows_makes_the_next_wait(hub):
    hub.commit({"a.jpg": b"a", "b.jpg": b"b"})
    hub.quotas["resolvers"], hub.window = 1, 0.9
    storage = fl.Storage(retries=0)
    assert [download(f"{ROOT}/{n}.jpg", storage=storage) for n in "ab"] == [[b"a"], [b"b"]]
    assert hub.limited == 0


def test_a_limit_that_other_ranks_have_used_up_is_waited_for(hub, local):
    dataset = READERS["folder"](ROOT, storage=fl.Storage(retries=1))
    hub.used["resolvers"] = 3000
    with pytest.raises(fl.StorageError, match=r"429.*rate limit.*HF_TOKEN"):
        download(f"{ROOT}/tar/0.tar", storage=fl.Storage(retries=0))

    def end_the_window_soon(request):
        # Ordinary pauses between retries are far shorter than this.
        hub.windows["resolvers"], hub.behave = time.monotonic() + 0.9, hub.serve
        hub.serve(request)

    hub.behave = end_the_window_soon
    assert pixels(dataset) == pixels(READERS["folder"](local))
    assert hub.limited > 1


def test_a_lost_window_costs_no_retry_while_other_requests_get_through(hub):
    hub.commit({"a.jpg": b"a", "b.jpg": b"b"})
    storage = fl.Storage(retries=0)
    assert download(f"{ROOT}/a.jpg", storage=storage) == [b"a"]
    arrivals = []

    def refuse(request):
        arrivals.append(time.monotonic())
        request.answer(429, b"", {"RateLimit": '"resolvers";r=3;t=0'})

    hub.behave = refuse
    with pytest.raises(fl.StorageError, match="rate limit"):
        download(f"{ROOT}/b.jpg", storage=storage)
    first, second = arrivals
    assert second - first >= 1


def test_a_wait_for_the_limit_can_be_interrupted(hub, ctrl_c):
    def refuse_and_interrupt(request):
        hub.serve(request)
        os.kill(os.getpid(), signal.SIGINT)

    hub.quotas["api"], hub.behave = 0, refuse_and_interrupt
    with pytest.raises(KeyboardInterrupt):
        fl.read_parquet(f"{ROOT}/parquet")
    assert len(hub.requests) == 1


@pytest.mark.parametrize(
    ("variable", "value", "file"),
    [
        ("HF_TOKEN", f"{TOKEN}\n", None),
        ("HUGGING_FACE_HUB_TOKEN", TOKEN, None),
        ("HF_TOKEN_PATH", "~/mine", "mine"),
        ("HF_HOME", "$HOME/hf", "hf/token"),
        ("XDG_CACHE_HOME", "~/caches", "caches/huggingface/token"),
        ("HF_TOKEN", "", ".cache/huggingface/token"),
    ],
)
def test_the_token_is_found_and_stays_at_the_hub(hub, tmp_path, monkeypatch, variable, value, file):
    hub.commit({"small.csv": b"n\n1\n"})
    hub.is_private = True
    monkeypatch.delenv("HF_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(PermissionError, match=r"it is private.*anonymous.*HF_TOKEN"):
        READERS["parquet"](ROOT)
    monkeypatch.setenv(variable, value)
    if file:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(f"{TOKEN}\r\n")
    dataset = READERS["parquet"](ROOT)
    assert len(list(dataset)) == 30
    assert numbers(f"{ROOT}/small.csv") == [1]
    assert tokens_sent(hub.content) == {None}
    assert b"secret" not in pickle.dumps(dataset)


def test_a_wrong_token_is_pointed_to(hub, monkeypatch):
    hub.is_private = True
    monkeypatch.setenv("HF_TOKEN", "hf_revoked")
    with pytest.raises(PermissionError, match="check the token in HF_TOKEN"):
        READERS["tar"](ROOT)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert len(READERS["tar"](ROOT)) > 0


def test_a_token_can_be_withheld_and_a_bad_one_is_not_quoted(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", f"{TOKEN}\r\nX-Other: 1")
    with pytest.raises(PermissionError, match="more than a token") as caught:
        READERS["tar"](ROOT)
    assert "secret" not in str(caught.value)
    READERS["tar"](ROOT, storage=fl.Storage(anonymous=True))
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "True")
    READERS["tar"](ROOT)
    assert tokens_sent(hub) == {None}


def test_a_mirror_that_redirects_and_links_elsewhere_keeps_the_token(hub, local, monkeypatch):
    with Hub(files_in(local)) as mirror:

        def redirect_resolves(request):
            if "/resolve/" not in request.route:
                return mirror.serve(request)
            return request.answer(308, b"", {"Location": hub.url + request.path})

        mirror.behave, mirror.link_url, mirror.page_size = redirect_resolves, hub.url, 1
        monkeypatch.setenv("HF_ENDPOINT", f"{mirror.url}/")
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        assert pixels(READERS["parquet"](ROOT)) == pixels(READERS["parquet"](local))
    assert tokens_sent(mirror) == {f"Bearer {TOKEN}"}
    assert tokens_sent(hub) == tokens_sent(hub.content) == {None}
    assert resolves_of_files(hub) == {1}


def test_a_mirror_that_serves_files_itself(hub, local):
    def serve_files(request):
        name = request.route.split("/", 6)[-1]
        is_file = "/resolve/" in request.route and (local / name).is_file()
        return request.answer_range((local / name).read_bytes()) if is_file else hub.serve(request)

    hub.behave = serve_files
    assert pixels(READERS["tar"](ROOT)) == pixels(READERS["tar"](local))
    of_files = [request for request in hub.requests if "/resolve/" in request.route]
    assert all(request.command == "HEAD" or request.headers["Range"] for request in of_files)


def test_a_renamed_dataset_is_followed(hub, local, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.is_private, hub.old_names = True, {"old/name"}
    assert pixels(READERS["parquet"]("hf://datasets/old/name")) == pixels(READERS["parquet"](local))
    assert resolves_of_files(hub) == {2}


def test_an_empty_file_and_the_disk_cache(hub):
    hub.commit({"empty.jpg": b"", "a.csv": b"n\n1\n"})
    assert download(f"{ROOT}/empty.jpg") == [b""]
    storage = fl.Storage(disk_cache="1MB")
    assert numbers(f"{ROOT}/a.csv", storage=storage) == [1]
    hub.commit({"a.csv": b"n\n2\n"})
    assert numbers(f"{ROOT}/a.csv", storage=storage) == [2]


@pytest.mark.parametrize(
    ("path", "kind", "words"),
    [
        ("hf://team/model/a.parquet", ValueError, "must begin hf://datasets/OWNER/NAME"),
        ("hf://datasets/squad", ValueError, "must begin hf://datasets/OWNER/NAME"),
        ("hf://datasets/team/data?x=1", ValueError, "must begin hf://datasets/OWNER/NAME"),
        (f"{ROOT}@/parquet", ValueError, "must be followed by a branch"),
        (f"{ROOT}/../other/a.parquet", ValueError, "as a segment"),
        ("hf://datasets/team/other", PermissionError, "no such dataset"),
        (f"{ROOT}@old/parquet", FileNotFoundError, "no such branch"),
        (f"{ROOT}/missing", FileNotFoundError, "no such file or folder"),
    ],
)
def test_bad_paths_are_named(hub, path, kind, words):
    with pytest.raises(kind, match=f"hf://.*: .*{words}"):
        fl.read_parquet(path)


def test_a_gated_dataset_says_so(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.is_gated = True
    with pytest.raises(PermissionError, match=r"gated, so ask for access on its page$"):
        READERS["parquet"](ROOT)
    hub.is_gated = False
    assert len(READERS["parquet"](ROOT)) == 30


@pytest.mark.parametrize(
    ("page", "link", "words"),
    [
        ({"error": "none"}, None, "not a listing"),
        ([{"type": "file", "path": "other/a.parquet", "size": 1}], None, "elsewhere"),
        ([{"type": "file", "path": "parquet/a.parquet"}], None, "without its size"),
        ([], '</next?cursor=1>; rel="next"', "no way on"),
        ([], '</last?cursor=9>; rel="last", </next>; rel=next', "no way on"),
    ],
)
def test_a_listing_that_may_be_incomplete_is_refused(hub, page, link, words):
    def misbehave(request):
        if "/tree/" not in request.route:
            return hub.serve(request)
        return request.answer_json(page, {"Link": link} if link else {})

    hub.behave = misbehave
    with pytest.raises(fl.StorageError, match=words):
        READERS["parquet"](ROOT)


def test_a_delta_log_is_looked_for_only_within_the_repository(hub):
    hub.commit({"_delta_log/_last_checkpoint": b"{}"})
    with pytest.warns(fl.FeedlineWarning, match="is a Delta table"):
        READERS["parquet"](ROOT)
    assert all("/datasets/team/data/" in request.route for request in hub.requests)
    assert hub.resolves()["parquet"] == 1


def test_a_download_that_a_proxy_has_compressed_is_decoded(hub):
    hub.commit({"a.jpg": b"contents"})
    packed = gzip.compress(b"contents")
    hub.content.behave = lambda request: request.answer(200, packed, {"Content-Encoding": "gzip"})
    assert download(f"{ROOT}/a.jpg") == [b"contents"]


def test_a_revision_is_not_hidden_as_if_it_were_a_password():
    assert f"{ROOT}@v1/images" in repr(fl.Download(root=f"{ROOT}@v1/images"))
