"""Faults that pass, and faults that last."""

import itertools
import random
import signal
import threading
import time

import pytest

import feedline as fl
from stores.readers import READERS, pixels
from support.launching import free_port


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.filterwarnings("ignore:a batch has taken over")
def test_faults_change_no_batch(kind, local, proxy):
    faults = itertools.cycle(
        [
            lambda request: request.refuse(503, "SlowDown"),
            lambda request: request.reset(),
            lambda request: request.forward(share=0.5),
            lambda request: time.sleep(0.8),
            lambda request: request.refuse(500, "InternalError"),
        ]
    )
    dice, done = random.Random(1), []

    def behave(request):
        if dice.random() < 0.3:
            done.append(next(faults)(request))
            request.close_connection = True
        else:
            request.forward()

    proxy.behave = behave
    storage = fl.Storage(timeout=0.4)
    assert pixels(READERS[kind]("s3://data", storage=storage)) == pixels(READERS[kind](local))
    assert len(done) > 3


@pytest.mark.parametrize(
    "refusal", [(499, "ClientDisconnected"), (503, "", {"Retry-After": 60})], ids=["499", "503"]
)
def test_what_minio_answers_as_it_stops_is_soon_retried(refusal, local, proxy):
    dataset = fl.read_images("s3://data/images")

    def refuse_once(request):
        proxy.behave = type(request).forward
        request.refuse(*refusal)

    proxy.behave = refuse_once
    proxy.requests.clear()
    began_at = time.monotonic()
    assert dataset[0]["image"] == fl.read_images(f"{local}/images")[0]["image"]
    assert len(proxy.requests) == 2
    assert time.monotonic() - began_at < 30


def test_storage_that_stays_away_raises_even_when_rows_are_replaced(proxy):
    dataset = fl.read_images("s3://data/images", storage=fl.Storage(retries=2)).limit(1)
    proxy.behave = lambda request: request.refuse(503, "SlowDown")
    proxy.requests.clear()
    with pytest.raises(OSError, match="503 SlowDown, at try 3 of 3"):
        dataset[0]
    assert len(proxy.requests) == 3
    with pytest.raises(OSError, match="SlowDown"):
        list(fl.Loader(dataset, 1, on_error="replace"))
    nowhere = fl.Storage(endpoint=f"http://127.0.0.1:{free_port()}", retries=1)
    with pytest.raises(OSError, match=r"s3://data/x: .*onnect"):
        fl.read_tar("s3://data/x", storage=nowhere)


def test_a_silent_server_holds_up_neither_closing_nor_ctrl_c(proxy, ctrl_c):
    loader = fl.Loader(fl.read_images("s3://data/images"), 8)
    released, interrupt_at = threading.Event(), {}

    def stay_silent(request):
        """The first request of each call brings one Ctrl-C."""
        if interrupt_at.pop("parquet" if "parquet" in request.path else "images", False):
            signal.raise_signal(signal.SIGINT)
        released.wait(30)
        answered.append(request)

    proxy.behave, answered = stay_silent, []
    for name, call in {
        "parquet": lambda: fl.read_parquet("s3://data/parquet"),
        "images": lambda: next(iter(loader)),
    }.items():
        interrupt_at[name] = True
        with pytest.raises(KeyboardInterrupt):
            call()
    loader.close()
    assert answered == []
    released.set()


def misbehave(proxy, times, fault):
    """The next `times` requests meet the fault, and later ones are served."""
    proxy.requests.clear()
    proxy.behave = lambda request: (
        fault(request) if len(proxy.requests) <= times else request.forward()
    )


def deny(request):
    request.refuse(403, "AccessDenied")


@pytest.mark.parametrize("kind", ["folder", "parquet", "urls"])
def test_a_passing_403_is_retried_and_a_lasting_one_is_not_for_long(kind, local, proxy):
    dataset = READERS[kind]("s3://data", storage=fl.Storage(retries=2)).select("image")
    misbehave(proxy, 2, deny)
    assert dataset[0]["image"] == READERS[kind](local)[0]["image"]
    misbehave(proxy, 1000, deny)
    with pytest.raises(PermissionError, match="403 AccessDenied, at try 3 of 3"):
        dataset[29]


def test_a_403_is_not_taken_for_an_outage(proxy):
    urls = fl.from_sequence([fl.read_images("s3://data/images")[0]["path"]], columns=["url"])
    fetched = urls.transform("url", fl.Download())
    misbehave(proxy, 1, deny)
    with pytest.raises(PermissionError):  # The bucket has never served this step.
        fetched[0]
    assert fetched[0]["url"]
    misbehave(proxy, 1000, deny)
    with pytest.raises(PermissionError, match="at try 5 of 5"):
        fetched[0]


def test_a_listing_that_is_cut_short_is_asked_for_again(proxy):
    whole = (
        "<?xml version='1.0'?><ListBucketResult><Contents><Key>p/a.jpg</Key></Contents>"
        "<Contents><Key>p/é.jpg</Key></Contents></ListBucketResult>"
    ).encode()

    def paths(*bodies):
        """Each listing is answered with `bodies` in turn."""
        answers = itertools.cycle(bodies)
        proxy.behave = lambda request: request.answer(200, next(answers))
        return fl.read_images("s3://data/p/", storage=fl.Storage(retries=1)).column("path").tolist()

    for end in 0, 9, 30, whole.index(b"</Contents>") + 11, whole.index(b"\xa9"), len(whole) - 1:
        assert paths(whole[:end], whole) == ["s3://data/p/a.jpg", "s3://data/p/é.jpg"]
    with pytest.raises(fl.StorageError, match="listing was cut short, at try 2 of 2"):
        paths(whole[:-1])
    with pytest.raises(fl.StorageError, match=r"not a listing of a bucket$"):
        paths(b"<html><p>Welcome")
