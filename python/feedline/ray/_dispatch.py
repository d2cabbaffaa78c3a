"""Shares a loader's requests among its Ray actors, and replaces the actors that are lost.

Every actor gives the same reply to a request, so a request that is late or lost is simply sent to
another. One thread owns all the state here, and other threads post it events.
"""

import atexit
import contextlib
import queue
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from feedline._errors import CallbackError
from feedline._executors.actors import Transport

_REQUESTS_FOR_ACTOR = 2  # The second request waits, so that the actor is never idle.
_MOST_COPIES = 3  # No more actors than this work on one request.
_FAILED_STARTS_TO_GIVE_UP = 3
# A request fails after this many losses plus one for each actor, since a lost node takes many.
_LOSSES_TO_GIVE_UP = 4
_SECONDS_BETWEEN_CHECKS = 0.05

# An actor is slow if it takes this many times as long as a quick one, and a little more.
_SLOW_FACTOR, _SLOW_MARGIN = 2.5, 0.02
_SECONDS_FOR_FIRST_REPLY = 4  # A quick actor is assumed to take this, until one has replied.


class _Request:
    def __init__(self, number: int, message: bytes) -> None:
        self.number, self.message = number, message
        self.losses = 0
        self.is_over = threading.Event()
        self.reply: Any = None
        self.failure: Exception | None = None

    def end(self, reply: Any = None, failure: Exception | None = None) -> None:
        if not self.is_over.is_set():
            self.reply, self.failure, self.message = reply, failure, b""
            self.is_over.set()


class _Actor:
    def __init__(self, handle: Any, failed_starts: int) -> None:
        self.handle = handle
        self.failed_starts = failed_starts  # How many earlier actors failed to start in its place.
        self.is_up = False
        self.requests: list[_Request] = []
        self.busy_since = 0.0
        self.usual_seconds: float | None = None  # How long its recent requests have taken.

    def seconds(self, now: float) -> float:
        """How long a request takes here, going by the past and by the request in hand."""
        return max(self.usual_seconds or 0, now - self.busy_since if self.requests else 0)

    def count_reply(self, request: _Request) -> None:
        now = time.monotonic()
        seconds, self.busy_since = now - self.busy_since, now
        # A quick reply is believed at once, because an actor's first replies include its start.
        self.usual_seconds = min(seconds, (seconds + (self.usual_seconds or seconds)) / 2)
        self.requests.remove(request)


_dispatchers: "weakref.WeakSet[Dispatcher]" = weakref.WeakSet()


def _stop_all() -> None:
    for dispatcher in list(_dispatchers):
        dispatcher.stop()


class Dispatcher(Transport):
    def __init__(self, count: int, actor_class: Any, opening: tuple[Any, ...]) -> None:
        """`opening` holds the arguments for each actor's `open`."""
        self._count, self._actor_class, self._opening = count, actor_class, opening
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="feedline-ray", daemon=True)
        self._starting = threading.Lock()
        self._is_stopped = False
        self._actors: list[_Actor] = []
        self._requests: list[_Request] = []
        self._has_lost_ray = False
        _dispatchers.add(self)
        # The latest handler runs first at exit, and this must run before those that end Ray.
        atexit.unregister(_stop_all)
        atexit.register(_stop_all)

    # ---- For other threads

    def exchange(self, number: int, request: bytes, is_wanted: Callable[[], bool]) -> Any:
        with self._starting:
            if self._thread.ident is None and not self._is_stopped:
                self._thread.start()
        pending = _Request(number, request)
        self._events.put(partial(self._accept, pending))
        while not pending.is_over.wait(4 * _SECONDS_BETWEEN_CHECKS):
            if self._is_stopped or not is_wanted():
                pending.end()
        is_wanted()  # This also tells the statistics how many actors are up.
        reply, pending.reply = pending.reply, None
        if pending.failure:
            raise pending.failure
        return reply

    def stop(self) -> None:
        self._is_stopped = True
        self._events.put(lambda: None)
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(timeout=1)

    # ---- Actors

    def _check_ray(self) -> None:
        """After `ray.shutdown()`, a call to Ray would start a new cluster."""
        self._has_lost_ray |= not ray.is_initialized()
        if self._has_lost_ray:
            self._actors = []
            raise CallbackError("Ray was shut down, and this loader's actors with it")

    def _when_done(self, result: Any, handle: Callable[["Future[Any]"], None]) -> None:
        result.future().add_done_callback(lambda done: self._events.put(partial(handle, done)))

    def _add_actor(self, failed_starts: int = 0) -> None:
        self._check_ray()
        actor = _Actor(self._actor_class.remote(), failed_starts)
        self._actors.append(actor)
        self._when_done(actor.handle.open.remote(*self._opening), partial(self._opened, actor))

    def _remove(self, actor: _Actor) -> None:
        self._check_ray()
        self._actors.remove(actor)
        ray.kill(actor.handle)

    def _opened(self, actor: _Actor, done: "Future[Any]") -> None:
        if actor not in self._actors:
            return
        error = done.exception()
        if error is None:
            actor.is_up = True
            return
        self._remove(actor)
        if isinstance(error, RayTaskError) or actor.failed_starts + 1 >= _FAILED_STARTS_TO_GIVE_UP:
            raise CallbackError(f"Ray cannot start an actor for this loader: {error}") from error
        self._add_actor(actor.failed_starts + 1)

    def _lose(self, actor: _Actor, cause: RayError) -> None:
        self._remove(actor)
        self._add_actor()
        request = actor.requests[0]
        request.losses += 1
        if request.losses >= self._count + _LOSSES_TO_GIVE_UP:
            message = f"{request.losses} actors were lost while they made one batch: {cause}"
            request.end(failure=CallbackError(message))

    # ---- Requests

    def _accept(self, request: _Request) -> None:
        self._requests = sorted([*self._requests, request], key=lambda each: each.number)
        while len(self._actors) < self._count:
            self._add_actor()

    def _send(self, request: _Request, actor: _Actor) -> None:
        if not actor.requests:
            actor.busy_since = time.monotonic()
        actor.requests.append(request)
        result = actor.handle.answer.remote(request.message)
        self._when_done(result, partial(self._answered, actor, request))

    def _answered(self, actor: _Actor, request: _Request, done: "Future[Any]") -> None:
        error = done.exception()
        if error is None:
            request.end(done.result())
        if actor not in self._actors:
            return
        if isinstance(error, RayError) and not isinstance(error, RayTaskError):
            self._lose(actor, error)
            return
        actor.count_reply(request)
        if error:
            raise error

    def _slow_actors(self) -> set[_Actor]:
        now = time.monotonic()
        tried = [actor for actor in self._actors if actor.usual_seconds]
        times = [actor.seconds(now) for actor in tried]
        # An actor that has had no request may be the only one that works, so it counts as quick.
        best = min((actor.usual_seconds or 0 for actor in tried), default=_SECONDS_FOR_FIRST_REPLY)
        idle = (actor for actor in self._actors if actor.is_up and not actor.requests)
        times = sorted([*times, *(best for actor in idle if not actor.usual_seconds)])
        if not times:
            return set()
        limit = _SLOW_FACTOR * times[(len(times) - 1) // 4] + _SLOW_MARGIN
        return {actor for actor in self._actors if actor.seconds(now) > limit}

    def _share_out(self) -> None:
        """Each request, oldest first, goes to a quick actor, even if a slow one has it already.

        A slow actor that is idle gets the request that can wait longest.
        """
        self._check_ray()
        self._requests = [request for request in self._requests if not request.is_over.is_set()]
        up, slow = [actor for actor in self._actors if actor.is_up], self._slow_actors()
        self.up = len(up)
        holders: dict[_Request, list[_Actor]] = {request: [] for request in self._requests}
        for actor in up:
            for request in actor.requests:
                holders.get(request, []).append(actor)
        quick = [actor for actor in up if actor not in slow]
        unplaced = []
        for request, has_it in holders.items():
            if len(has_it) >= _MOST_COPIES or not slow.issuperset(has_it):
                continue
            freest = min(quick, key=lambda each: len(each.requests), default=None)
            if freest and len(freest.requests) < _REQUESTS_FOR_ACTOR:
                self._send(request, freest)
            elif not has_it:
                unplaced.append(request)
        idle = (actor for actor in slow if not actor.requests)
        for actor, request in zip(idle, reversed(unplaced), strict=False):
            self._send(request, actor)

    def _run(self) -> None:
        while not self._is_stopped:
            try:
                with contextlib.suppress(queue.Empty):
                    self._events.get(timeout=_SECONDS_BETWEEN_CHECKS if self._requests else None)()
                if self._events.empty():
                    self._share_out()
            except Exception as error:
                for request in self._requests:
                    request.end(failure=error)
                self._requests = []
        for request in self._requests:
            request.end()
        with contextlib.suppress(Exception):  # If Ray has ended, so have the actors.
            while self._actors:
                self._remove(self._actors[0])
        self._actors, self._requests, self._opening = [], [], ()
