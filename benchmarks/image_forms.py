"""Feedline beside other loaders, on the same photographs saved as JPEG, PNG and WebP.

Each peer's number of workers is tuned once, on the first form. A trial on each form then picks the
fastest peer other than the DataLoader with Pillow. Those two peers and Feedline take turns.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from common.harness import Process, Samples, interleave, is_installed
from image_folder import CPUS, Bench, Peer, list_peers
from images.image_data import write_copies, write_saved_as

WARM = "Feedline"
COLD = "Feedline, first epoch"
TRIAL_SECONDS = 1.5
COLD_ROWS_FACTOR = 3
"""The first epoch's folder has this many times as many rows, so that it lasts a measurement."""


@dataclass(frozen=True)
class Form:
    title: str
    write: Callable[[Path, Path, int], None]
    unread_by: tuple[str, ...] = ()
    """Peers that cannot read it. TurboLoader serves zeros for anything but a JPEG."""


FORMS = {
    "jpeg": Form("Baseline JPEG", write_copies),
    "progressive": Form(
        "Progressive JPEG", partial(write_saved_as, suffix=".jpg", quality="keep", progressive=True)
    ),
    "png": Form("PNG", partial(write_saved_as, suffix=".png"), ("turboloader",)),
    "webp": Form(
        "Lossy WebP", partial(write_saved_as, suffix=".webp", quality=90), ("turboloader",)
    ),
}


class Comparison:
    """Measures one form after another. It remembers each peer's best number of workers."""

    def __init__(self, given: argparse.Namespace) -> None:
        self._given = given
        self._workers: dict[Peer, int] = {}
        wanted = [peer for peer in list_peers(given.dali_python) if peer.loader in given.peers]
        self._peers = [peer for peer in wanted if is_installed(peer.python, peer.package)]
        self.missing = [peer.title for peer in wanted if peer not in self._peers]

    def _write(self, form: Form, scratch: Path, rows: int) -> Bench:
        bench = Bench(scratch, self._given.seconds, self._given.batch_size)
        form.write(self._given.data, bench.folder, rows)
        os.sync()
        return bench

    def _choose_peers(self, form: Form, scratch: Path) -> list[Peer]:
        """The DataLoader with Pillow, and the fastest of the other peers."""
        trial = Bench(scratch, min(TRIAL_SECONDS, self._given.seconds), self._given.batch_size)
        pillow, rates = [], {}
        for peer in (peer for peer in self._peers if peer.loader not in form.unread_by):
            if peer not in self._workers:
                self._workers[peer] = self._given.workers or trial.best_workers(peer)
            if peer.loader == "torch":
                pillow.append(peer)
            else:
                rates[peer] = trial.peer_rate(peer, self._workers[peer])
                print(f"{form.title}, trial of {peer.title}: {rates[peer]:.0f}", file=sys.stderr)
        return pillow + sorted(rates, key=rates.__getitem__)[-1:]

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
        for peer in self._choose_peers(form, scratch):
            cases[peer.title] = partial(bench.peer_rate, peer, self._workers[peer])
        return interleave(cases, self._given.repeats)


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
