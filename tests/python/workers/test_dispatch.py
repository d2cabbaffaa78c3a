"""How requests are shared among actors. A stand-in for Ray lets a test stall or end them."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest
import ray

import feedline as fl
from feedline.ray import _dispatch


class Actor:
    def __init__(self):
        self.is_stalled = False
        self.open = SimpleNamespace(remote=lambda: self._reply(None))
        self.answer = SimpleNamespace(remote=self._reply)

    def _reply(self, value):
        future = Future()
        if not self.is_stalled:
            future.set_result((self, value))
        return SimpleNamespace(future=lambda: future)


@pytest.fixture
def dispatcher(monkeypatch):
    monkeypatch.setattr(ray, "is_initialized", lambda: True)
    monkeypatch.setattr(ray, "kill", lambda actor: None)
    dispatcher = _dispatch.Dispatcher(2, SimpleNamespace(remote=Actor), ())
    yield dispatcher
    dispatcher.stop()


def ask(dispatcher):
    """Gives the actor that answered, or None after several seconds."""
    checks = iter(range(25))
    reply = dispatcher.exchange(0, b"request", lambda: next(checks, None) is not None)
    return reply and reply[0]


def test_an_actor_that_has_had_no_request_takes_over_from_a_stalled_one(dispatcher):
    first = ask(dispatcher)
    first.is_stalled = True
    assert ask(dispatcher) not in (None, first)


def test_a_loader_fails_after_ray_is_shut_down_and_does_not_start_it_again(dispatcher, monkeypatch):
    assert ask(dispatcher)
    for is_running in False, True:  # A new cluster has none of its actors.
        monkeypatch.setattr(ray, "is_initialized", lambda is_running=is_running: is_running)
        with pytest.raises(fl.FeedlineError, match="Ray was shut down"):
            ask(dispatcher)
