"""Runs jobs of several processes, on this machine's loopback alone."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile

from support.paths import CHECKOUT

SETTINGS = {
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
}
STARTUP = CHECKOUT / "tests/python/support/startup"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(workers):
    address = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    return ["-m", "torch.distributed.run", "--nproc-per-node", workers, *address]


class Job(subprocess.Popen):
    def __init__(self, *arguments):
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        # Ray joins any cluster that has left its address in this folder, such as another test's.
        # The name is short because Ray puts sockets there.
        self._ray_folder = tempfile.TemporaryDirectory(prefix="", ignore_cleanup_errors=True)
        search_path = os.pathsep.join(filter(None, [str(STARTUP), os.environ.get("PYTHONPATH")]))
        own_settings = {"RAY_TMPDIR": self._ray_folder.name, "PYTHONPATH": search_path}
        super().__init__(
            list(map(str, [CHECKOUT / "scripts/offline", sys.executable, *arguments])),
            env=os.environ | SETTINGS | own_settings,
            stdout=self.log,
            stderr=self.log,
            start_new_session=True,
        )

    def output(self):
        self.log.seek(0)
        return self.log.read()

    def __exit__(self, *exception):
        if self.poll() is None:
            self.terminate()  # so that a launcher ends its workers
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait(20)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        self.log.close()
        self._ray_folder.cleanup()


def run(*arguments):
    """Returns the output."""
    with Job(*arguments) as job:
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(240)
        assert job.returncode == 0, job.output()
        return job.output()
