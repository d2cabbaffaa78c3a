"""Runs a command, and follows the CPU time and the memory of all the processes under it."""

import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

import numpy as np
import psutil


class Usage:
    def __init__(self) -> None:
        self.peak_bytes = 0
        self._seconds: dict[int, float] = {}  # of each process, gone or not
        self._times: list[float] = []
        self._totals: list[float] = []

    def _sample(self, family: set[psutil.Process]) -> None:
        # Proportional sizes count shared pages once, but take a while to find.
        takes_memory, memory = len(self._times) % 4 == 0, 0
        for process in family:
            with suppress(psutil.Error):
                self._seconds[process.pid] = sum(process.cpu_times()[:2])
                memory += process.memory_full_info().pss if takes_memory else 0
        self.peak_bytes = max(self.peak_bytes, memory)
        self._times.append(time.time())
        self._totals.append(sum(self._seconds.values()))

    def run(self, command: Sequence[object], log: IO[str]) -> int:
        """What it leaves behind, as a killed trainer does its workers, is ended too."""
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT)
        family = {psutil.Process(process.pid)}
        try:
            while process.poll() is None:
                with suppress(psutil.Error):
                    family.update(process.children(recursive=True))
                self._sample(family)
                time.sleep(0.25)
        finally:
            for member in family:
                with suppress(psutil.Error):
                    member.kill()
        return int(process.returncode)

    def cpu_seconds(self, start: float, end: float) -> float:
        before, after = np.interp([start, end], self._times, self._totals)
        return float(after - before)
