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
