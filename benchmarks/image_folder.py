"""Feedline beside other loaders on a folder of JPEGs; and its scaling, start-up and memory."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from common.chart import bar_chart
from common.harness import BENCHMARKS, Process, Samples, interleave, is_installed, run_together
from images import image_data
from images.peers import CONTENDERS

BATCH_SIZE = 256
DISTINCT_ROWS = 16384
READ_DELAY_MS = 5
CPUS = len(os.sched_getaffinity(0))

FEEDLINE = "Feedline, later epochs"
COLD = "Feedline, first epoch"
LIBJPEG = "libjpeg-turbo's cropped decode alone"
TWO_THREADS = "Feedline, two threads"
TWO_PROCESSES = "Feedline, two one-thread processes"
DELAYED = f"Feedline, {READ_DELAY_MS} ms added to each read"
FIRST_BATCH = "First batch"
FIRST_BATCH_RECYCLED = "First batch, in recycled memory"


@dataclass(frozen=True)
class Peer:
    title: str
    loader: str
    package: str
    python: str = sys.executable


def list_peers(dali_python: str) -> list[Peer]:
    """The DataLoader with Pillow comes first."""
    pythons = {"dali": dali_python}
    return [
        Peer(
            CONTENDERS[name].title,
            name,
            CONTENDERS[name].package,
            pythons.get(name, sys.executable),
        )
        for name in ("torch", "torch_tensors", "tf_data", "dali", "turboloader")
    ]


def build_delay(folder: Path) -> dict[str, str]:
    library = folder / "slow_reads.so"
    compile_line = ["cc", "-O2", "-shared", "-fPIC", f"-DDELAY_MS={READ_DELAY_MS}", "-o", library]
    subprocess.run(
        [*map(str, compile_line), BENCHMARKS / "storage/slow_reads.c", "-ldl"], check=True
    )
    return {"LD_PRELOAD": str(library)}


class Bench:
    def __init__(self, scratch: Path, seconds: float, batch_size: int = BATCH_SIZE) -> None:
        self.scratch, self.folder = scratch, scratch / "images"
        self.seconds, self.batch_size = seconds, batch_size

    def arguments(self, what: str, workers: int) -> list[object]:
        options = ["--batch-size", self.batch_size, "--workers", workers]
        return [what, self.folder, *options, "--seconds", self.seconds]

    def rate(self, *processes: Process) -> float:
        return float(sum(result["rows_per_second"] for result in run_together(processes)))

    def peer_rate(self, peer: Peer, workers: int) -> float:
        return self.rate(Process(self.arguments(peer.loader, workers), peer.python))

    def best_workers(self, peer: Peer) -> int:
        """The number of workers that does best in a trial."""
        best = max(sorted({CPUS, CPUS + 1, 2 * CPUS}), key=partial(self.peer_rate, peer))
        print(f"{peer.title}: best with {best} workers", file=sys.stderr)
        return best

    def build_indexes(self) -> None:
        command = [sys.executable, "-m", "feedline", "index", str(self.folder)]
        subprocess.run(command, check=True, stdout=sys.stderr)

    def warm(self) -> float:
        return self.rate(Process(self.arguments("feedline", CPUS)))

    def cold(self, rows: int = DISTINCT_ROWS) -> float:
        """Within the first epoch, with a cache folder of its own."""
        most = rows - (CPUS + 6) * self.batch_size
        with tempfile.TemporaryDirectory() as cache:
            arguments = [*self.arguments("feedline", CPUS), "--most-rows", most]
            return self.rate(Process(arguments, environment={"FEEDLINE_CACHE_DIR": cache}))

    def libjpeg(self) -> Callable[[], float]:
        """A process on each core, with its files in memory."""
        program = self.scratch / "bare_libjpeg"
        subprocess.run(
            ["cc", "-O2", BENCHMARKS / "images/bare_libjpeg.c", "-o", program, "-ljpeg", "-lm"],
            check=True,
        )
        files = sorted(self.folder.glob("*/*"), key=lambda file: int(file.stem))[:1000]
        command = [str(part) for part in (program, self.seconds, *files)]

        def rate() -> float:
            running = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(CPUS)]
            return sum(float(process.communicate()[0]) for process in running)

        return rate

    def feedline_cases(self) -> dict[str, Callable[[], float]]:
        def feedline(threads: int) -> Process:
            return Process(self.arguments("feedline", threads))

        delayed = Process(self.arguments("feedline", CPUS), environment=build_delay(self.scratch))

        def first_batch(*flags: str) -> float:
            process = Process([*self.arguments("first_batch", CPUS), *flags])
            return float(run_together([process])[0]["seconds"])

        return {
            FIRST_BATCH: first_batch,
            FIRST_BATCH_RECYCLED: partial(first_batch, "--recycled"),
            TWO_PROCESSES: partial(self.rate, feedline(1), feedline(1)),
            TWO_THREADS: partial(self.rate, feedline(2)),
            DELAYED: partial(self.rate, delayed),
            FEEDLINE: self.warm,
            COLD: self.cold,
            LIBJPEG: self.libjpeg(),
        }

    def memory(self) -> list[float]:
        return list(
            run_together([Process([*self.arguments("memory", CPUS), "--epochs", 6])])[0]["mib"]
        )


def report(results: dict[str, Samples], peers: list[Peer], memory: list[float]) -> None:
    print(f"\n{CPUS} CPUs; images/s as median (range)\n")
    print("| Loader | images/s | Cold is | Warm is |\n|---|---|---|---|")
    for title in (FEEDLINE, COLD, LIBJPEG, *(peer.title for peer in peers)):
        if theirs := results.get(title):
            cold, warm = (results[ours].median / theirs.median for ours in (COLD, FEEDLINE))
            print(f"| {title} | {theirs.describe(0)} | {cold:.2f}x | {warm:.2f}x |")
        else:
            print(f"| {title} | missing | | |")
    print()
    for case, baseline in ((TWO_THREADS, TWO_PROCESSES), (DELAYED, FEEDLINE)):
        share = results[case].median / results[baseline].median
        print(f"{case}: {results[case].describe(0)}, {share:.0%} of")
        print(f"    {baseline}: {results[baseline].describe(0)}")
    for case in (FIRST_BATCH, FIRST_BATCH_RECYCLED):
        print(f"{case}: {results[case].describe(3)} s")
    print(f"Resident MiB in each epoch: {' '.join(f'{mib:.0f}' for mib in memory)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders of JPEGs")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=5, help="of each measurement")
    parser.add_argument("--dali-python", default=sys.executable, help="a Python that has DALI")
    parser.add_argument("--json", type=Path, help="also write every sample to this file")
    parser.add_argument("--chart", type=Path, help="also draw the loaders' rates in this SVG file")
    arguments = parser.parse_args()
    peers = list_peers(arguments.dali_python)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), arguments.seconds)
        image_data.write_copies(arguments.data, bench.folder, DISTINCT_ROWS)
        os.sync()
        os.environ["FEEDLINE_CACHE_DIR"] = f"{scratch}/cache"
        bench.build_indexes()
        sizes = [
            sum(f.stat().st_size for f in Path(scratch, part).glob("*/*"))
            for part in ("cache", "images")
        ]
        print(f"The indexes take {sizes[0] / sizes[1]:.2%} of the files' size")
        cases = bench.feedline_cases()
        for peer in peers:
            if is_installed(peer.python, peer.package):
                cases[peer.title] = partial(bench.peer_rate, peer, bench.best_workers(peer))
        results = interleave(cases, arguments.repeats)
        memory = bench.memory()
    report(results, peers, memory)
    if arguments.json:
        samples = {name: result.values for name, result in results.items()}
        arguments.json.write_text(json.dumps({**samples, "resident MiB": memory}, indent=1))
    if arguments.chart:
        titles = FEEDLINE, COLD, *(peer.title for peer in peers)
        rates = {title: results[title] for title in titles if title in results}
        caption = f"Images per second on {CPUS} CPU cores (median and range)"
        arguments.chart.write_text(bar_chart(rates, caption))


if __name__ == "__main__":
    main()
