"""The process from which workers are forked. include/feedline_front.h has its protocol.

It is a fresh interpreter, so it has neither the trainer's memory nor its CUDA context, and it never
runs the user's script. It imports and unpickles once, and the workers share the result.
"""

import contextlib
import gc
import os
import select
import signal
import socket
import struct
import traceback
from typing import NoReturn

from feedline import _native
from feedline._executors.worker import Worker

_SOCKET, _FILE, _WORKER_DESCRIPTORS = 3, 4, 3

# When cores are short, the trainer's thread must come first, because it feeds the accelerator.
_NICENESS = 5


class _Server:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._requests = socket.socket(fileno=_SOCKET)
        self._sockets: dict[int, socket.socket] = {}  # By process id.
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def _become_worker(self, descriptors: list[int], server: int) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for other in self._requests, self._woken, self._waker, *self._sockets.values():
                other.close()
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            os.nice(_NICENESS)
            gc.enable()
            _native.serve_calls(tuple(descriptors), server, self._worker.dispatch)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _fork(self, descriptors: list[int]) -> None:
        server = os.getpid()
        if (process := os.fork()) == 0:
            self._become_worker(descriptors, server)
        self._sockets[process] = socket.socket(fileno=descriptors[0])
        for mailbox in descriptors[1:]:
            os.close(mailbox)

    def _report_deaths(self) -> None:
        self._woken.recv(4096)
        for process in list(self._sockets):
            ended, status = os.waitpid(process, os.WNOHANG)
            if ended:
                with self._sockets.pop(process) as loader, contextlib.suppress(ConnectionError):
                    loader.send(struct.pack("i", status))

    def run(self) -> None:
        """Returns, with no worker left, when the loader has closed its socket."""
        events = select.poll()
        events.register(self._requests, select.POLLIN)
        events.register(self._woken, select.POLLIN)
        while True:
            if self._woken.fileno() in dict(events.poll()):
                self._report_deaths()
                continue
            message, descriptors, _, _ = socket.recv_fds(self._requests, 1, _WORKER_DESCRIPTORS)
            if not message:
                break
            self._fork(descriptors)
        for process in self._sockets:
            os.kill(process, signal.SIGKILL)
        for process in self._sockets:
            os.waitpid(process, 0)


def main() -> NoReturn:
    _native.follow_loader()
    # A library in the trainer may have left its sockets open to children.
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if int(name) > _FILE and os.get_inheritable(int(name)):
                os.close(int(name))
    # A collection writes to every object, and so would unshare the workers' memory.
    gc.disable()
    worker = Worker(_FILE)
    gc.freeze()
    _Server(worker).run()
    os._exit(0)
