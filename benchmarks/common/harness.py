"""Runs measurements in fresh processes, interleaved, and keeps their medians."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BENCHMARKS = Path(__file__).parents[1]
OFFLINE = BENCHMARKS.parent / "scripts/offline"

# Measurements run as modules, with `python -m`, so their processes must find this folder.
CHILD_ENVIRONMENT = {
    "PYTHONPATH": os.pathsep.join(filter(None, [str(BENCHMARKS), os.environ.get("PYTHONPATH")])),
    "TF_CPP_MIN_LOG_LEVEL": "2",
}


@dataclass(frozen=True)
class Process:
    """One run of images/measure.py."""

    arguments: Sequence[object]
    python: str = sys.executable
    environment: Mapping[str, str] = field(default_factory=dict)


def run_together(processes: Sequence[Process]) -> list[Any]:
    """Each one's result. Those that wait to be told start at the same moment."""
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("w+"))
        running = [
            stack.enter_context(
                subprocess.Popen(
                    [OFFLINE, process.python, "-m", "images.measure", *map(str, process.arguments)],
                    env={**os.environ, **CHILD_ENVIRONMENT, **process.environment},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                )
            )
            for process in processes
        ]
        lines = [child.stdout.readline() for child in running if child.stdout]
        for child in running:
            if child.stdin:
                child.stdin.close()
        rests = [child.stdout.read() for child in running if child.stdout]
        if any(child.wait() != 0 for child in running):
            log.seek(0)
            raise RuntimeError(f"a measurement failed:\n{log.read()}")
    return [json.loads(rest or line) for line, rest in zip(lines, rests, strict=True)]


class Case:
    """A module that prints a line of JSON. Calling it runs that once, and keeps the report."""

    def __init__(
        self, module: str, *arguments: object, headline: str, launcher: Sequence[str] = ()
    ) -> None:
        self._command = [*launcher, sys.executable, "-m", module, *map(str, arguments)]
        self._headline = headline
        self.reports: list[dict[str, Any]] = []

    def run(self) -> dict[str, Any]:
        environment = os.environ | CHILD_ENVIRONMENT
        done = subprocess.run(self._command, env=environment, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"a measurement failed:\n{done.stderr}")
        self.reports.append(json.loads(done.stdout.splitlines()[-1]))
        return self.reports[-1]

    def __call__(self) -> float:
        return float(self.run()[self._headline])


def resident_memory() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def peak_memory() -> int:
    """This process's, resident."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def is_installed(python: str, package: str) -> bool:
    if not Path(python).exists():
        return False
    check = [str(OFFLINE), python, "-c", f"import {package}"]
    return subprocess.run(check, capture_output=True).returncode == 0


@dataclass(frozen=True)
class Samples:
    values: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def describe(self, digits: int) -> str:
        low, high = min(self.values), max(self.values)
        return f"{self.median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def interleave(cases: Mapping[str, Callable[[], float]], repeats: int) -> dict[str, Samples]:
    """A machine's speed drifts, so every case takes a turn before any takes another."""
    results = {name: Samples([]) for name in cases}
    for repeat in range(repeats):
        for name, case in cases.items():
            results[name].values.append(case())
            print(
                f"[{repeat + 1}/{repeats}] {name}: {results[name].values[-1]:.4g}", file=sys.stderr
            )
    return results
