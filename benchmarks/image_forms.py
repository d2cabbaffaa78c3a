"""Feedline beside other loaders, on the same photographs saved as JPEG, PNG and WebP.

Each peer's number of workers is tuned once, on the first form. A trial on each form then picks the
fastest peer other than the DataLoader with Pillow. Those two peers and Feedline take turns. A peer
that crashes on a form, or serves wrong pixels, is reported as unable to read that form.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from common.harness import Process, Samples, interleave, is_installed, run_together
from image_folder import CPUS, Bench, Peer, list_peers
from images.image_data import write_copies, write_saved_as

WARM = "Feedline"
COLD = "Feedline, first epoch"
TRIAL_SECONDS = 1.5
COLD_ROWS_FACTOR = 3
"""The first epoch's folder has this many times as many rows, so that it lasts a measurement."""
TOLERANCES = {"blank share": 0.05, "mean": 0.35, "deviation": 0.25}
"""How far a peer's normalised pixels may be from Feedline's. Chance alone gives far less."""


@dataclass(frozen=True)
class Form:
    title: str
    write: Callable[[Path, Path, int], None]


FORMS = {
    "jpeg": Form("Baseline JPEG", write_copies),
    "progressive": Form(
        "Progressive JPEG", partial(write_saved_as, suffix=".jpg", quality="keep", progressive=True)
    ),
    "png": Form("PNG", partial(write_saved_as, suffix=".png")),
    "webp": Form("Lossy WebP", partial(write_saved_as, suffix=".webp", quality=90)),
}


class UnableError(Exception):
    """A peer cannot read a form. The message names the peer and the reason."""


@contextmanager
def blaming(peer: Peer) -> Iterator[None]:
    """Turns the failure of the peer's process into an UnableError."""
    try:
        yield
    except RuntimeError as error:
        print(error, file=sys.stderr)
        raise UnableError(f"{peer.title} crashed: {str(error).splitlines()[-1]}") from error


def run_trial(trial: Bench, loader: str, workers: int, python: str) -> dict[str, float]:
    """The loader's rate, and the statistics of its pixels."""
    process = Process([*trial.arguments(loader, workers), "--describe-pixels"], python)
    return dict(run_together([process])[0])


def check_pixels(peer: Peer, theirs: dict[str, float], ours: dict[str, float]) -> None:
    for name, tolerance in TOLERANCES.items():
        if not abs(theirs[name] - ours[name]) <= tolerance:  # NaN fails too.
            figures = f"their {name} is {theirs[name]:.2f}, not {ours[name]:.2f}"
            raise UnableError(f"{peer.title} served wrong pixels: {figures}")


class Comparison:
    """Measures one form after another. It remembers each peer's best number of workers."""

    def __init__(self, given: argparse.Namespace) -> None:
        self._given = given
        self._workers: dict[Peer, int] = {}
        wanted = [peer for peer in list_peers(given.dali_python) if peer.loader in given.peers]
        self._peers = [peer for peer in wanted if is_installed(peer.python, peer.package)]
        self.missing = [peer.title for peer in wanted if peer not in self._peers]
        self.unable: list[str] = []

    def _write(self, form: Form, scratch: Path, rows: int) -> Bench:
        bench = Bench(scratch, self._given.seconds, self._given.batch_size)
        form.write(self._given.data, bench.folder, rows)
        os.sync()
        return bench

    def _try_peers(self, form: Form, scratch: Path) -> list[Peer]:
        """The peers that can read the form, fastest first."""
        trial = Bench(scratch, min(TRIAL_SECONDS, self._given.seconds), self._given.batch_size)
        ours, rates = run_trial(trial, "feedline", CPUS, sys.executable), {}
        for peer in self._peers:
            try:
                with blaming(peer):
                    workers = self._workers.get(peer) or self._given.workers
                    workers = workers or trial.best_workers(peer)
                    theirs = run_trial(trial, peer.loader, workers, peer.python)
                check_pixels(peer, theirs, ours)
            except UnableError as error:
                self.unable.append(f"{form.title}: {error}")
                continue
            self._workers[peer], rates[peer] = workers, theirs["rows_per_second"]
            print(f"{form.title}, trial of {peer.title}: {rates[peer]:.0f}", file=sys.stderr)
        return sorted(rates, key=rates.__getitem__, reverse=True)

    def take_turns(
        self, form: Form, bench: Bench, ours: dict[str, Callable[[], float]]
    ) -> dict[str, Samples]:
        """If a peer crashes after its trial, the turns begin again with the next fastest."""
        able = self._try_peers(form, bench.scratch)

        def peer_rate(peer: Peer) -> float:
            try:
                with blaming(peer):
                    return bench.peer_rate(peer, self._workers[peer])
            except UnableError:
                able.remove(peer)
                raise

        while True:
            chosen = [peer for peer in able if peer.loader == "torch"]
            chosen += [peer for peer in able if peer.loader != "torch"][:1]
            theirs = {peer.title: partial(peer_rate, peer) for peer in chosen}
            try:
                return interleave(ours | theirs, self._given.repeats)
            except UnableError as error:
                self.unable.append(f"{form.title}: {error}")

    def measure(self, name: str, scratch: Path) -> dict[str, Samples]:
        form, rows = FORMS[name], self._given.rows
        os.environ["FEEDLINE_CACHE_DIR"] = str(scratch / "cache")
        bench = self._write(form, scratch, rows)
        bench.build_indexes()
        cases: dict[str, Callable[[], float]] = {WARM: bench.warm}
        if name == "jpeg":
            longer = self._write(form, scratch / "cold", COLD_ROWS_FACTOR * rows)
            cases[COLD] = partial(longer.cold, COLD_ROWS_FACTOR * rows)
        if name == "webp":  # Its copies are alike, so only turning the index off keeps it cold.
            unindexed = Process(
                bench.arguments("feedline", CPUS), environment={"FEEDLINE_JPEG_INDEX": "off"}
            )
            cases[COLD] = partial(bench.rate, unindexed)
        return self.take_turns(form, bench, cases)


def report(results: dict[str, dict[str, Samples]]) -> None:
    print(f"\n{CPUS} CPUs; images/s as median (range)\n")
    print("| Files | Feedline | Peer | The peer's images/s | Feedline is |\n|---|---|---|---|---|")
    for name, samples in results.items():
        for ours in (case for case in samples if case in (WARM, COLD)):
            files = FORMS[name].title + ours.removeprefix(WARM)
            for peer in (case for case in samples if case not in (WARM, COLD)):
                ratio = samples[ours].median / samples[peer].median
                rates = samples[ours].describe(0), samples[peer].describe(0)
                print(f"| {files} | {rates[0]} | {peer} | {rates[1]} | {ratio:.2f}x |")


def main() -> None:
    peers = [peer.loader for peer in list_peers(sys.executable)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders of JPEGs")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--workers", type=int, help="for every peer, in place of tuning")
    parser.add_argument("--rows", type=int, default=4096, help="in an epoch")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of each measurement")
    parser.add_argument("--dali-python", default=sys.executable, help="a Python that has DALI")
    parser.add_argument("--json", type=Path, help="also write every sample to this file")
    given = parser.parse_args()
    comparison, results = Comparison(given), {}
    for name in given.forms:
        with tempfile.TemporaryDirectory() as scratch:
            results[name] = comparison.measure(name, Path(scratch))
    report(results)
    if comparison.unable:
        print("\nUnable:", *comparison.unable, sep="\n- ")
    if comparison.missing:
        print(f"\nNot installed: {'; '.join(comparison.missing)}")
    if given.json:
        values = {
            name: {case: samples.values for case, samples in cases.items()}
            for name, cases in results.items()
        }
        given.json.write_text(json.dumps(values, indent=1))


if __name__ == "__main__":
    main()
