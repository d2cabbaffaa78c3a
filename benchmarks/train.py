"""Runs one training job through each loader, in fresh processes, interleaved.

python benchmarks/train.py --loaders feedline torch ray_data mock --model resnet50 --device cuda
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from common.chart import bar_chart
from common.harness import CHILD_ENVIRONMENT, Samples, interleave, is_installed
from common.usage import Usage
from images import image_data
from images.loaders import Job
from images.peers import CONTENDERS
from storage import bucket
from training import report
from training.run import Run

CPUS = len(os.sched_getaffinity(0))


def model_name(text: str) -> str:
    return text if text in ("resnet50", "resnet18", "none") else str(float(text))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--loaders", nargs="+", choices=CONTENDERS, default=["feedline", "torch", "ray_data"])
    add("--recipe", choices=["plain", "reference", "simclr", "deit", "deit_mixup"], default="plain")
    add("--model", type=model_name, default="none", help="resnet50, resnet18, none or seconds")
    add("--kind", choices=["folder", "parquet", "urls"], default="folder")
    add("--data", help="your own, local or s3://; tables need the columns image and label")
    add("--validation-data", help="of the same kind; by default the training data")
    add(
        "--copies-of",
        type=Path,
        help="JPEG class folders to make the data of; else it is generated",
    )
    add("--s3", action="store_true", help="put the data that is made in a MinIO on this machine")
    add("--train-rows", type=int, help="a limit; of data that is made, 4096 by default")
    add("--validation-rows", type=int, default=0, help="after each epoch; by default none")
    add("--launcher", choices=["alone", "torchrun", "ray"], default="alone")
    add("--ranks", type=int, default=1, help="training workers")
    add("--workers", type=int, help="loading threads or processes of each; by default its CPUs")
    add("--tune", action="store_true", help="try each peer with more workers first")
    add("--batch-size", type=int, default=256)
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--pin-memory", action="store_true")
    add("--kill-at", type=int, metavar="STEP", help="kill a worker after that step, and resume")
    add("--epochs", type=int, default=2)
    add("--seconds", type=float, default=0, help="add epochs until the later ones take this long")
    add("--repeats", type=int, default=3)
    add("--dali-python", default=sys.executable, help="a Python that has DALI")
    add("--json", type=Path, help="write every sample here")
    add("--chart", type=Path, help="write an SVG here")
    given = parser.parse_args()
    if given.launcher == "alone" and given.ranks > 1:
        parser.error("--ranks needs --launcher torchrun or ray")
    if given.recipe == "deit_mixup" and given.model.startswith("resnet"):
        parser.error("the ResNets here take hard labels; use --recipe deit")
    if given.data and (given.copies_of or given.s3):
        parser.error("--copies-of and --s3 are for data that is made, not for --data")
    return given


def make_data(given: argparse.Namespace, scratch: Path, stack: ExitStack) -> str:
    source = given.copies_of or image_data.generate(scratch / "generated")
    image_data.write_copies(source, scratch / "data/folder", given.train_rows or 4096)
    server = stack.enter_context(bucket.serve(scratch)) if given.s3 else None
    if server:
        os.environ.update(bucket.settings(f"http://127.0.0.1:{server.port}"))
    return image_data.convert(scratch / "data", given.kind, server)


def find_obstacle(name: str, given: argparse.Namespace, python: str) -> str | None:
    is_local = given.kind == "folder" and not given.s3 and "://" not in (given.data or "")
    is_plain = (given.recipe, given.model, given.launcher) == ("plain", "none", "alone")
    can_load = is_local and is_plain and not given.validation_rows and not given.kill_at
    if not CONTENDERS[name].feeds_a_model and not can_load:
        return "only for loading a local folder alone"
    is_timm, is_deit = name.startswith("timm"), given.recipe.startswith("deit")
    if is_timm and (not is_deit or not is_local or given.kill_at):
        return "only for the DeiT recipes on a local folder, without resuming"
    if is_deit and not is_timm and name not in ("feedline", "mock"):
        return "not for the DeiT recipes"
    if name == "ray_data" and given.launcher == "torchrun":
        return "not under torchrun"
    return None if is_installed(python, CONTENDERS[name].package) else "missing"


def run_once(run: Run, python: str) -> dict[str, float]:
    """With a cache folder of its own, so that the first epoch is a cold one."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        folder, usage = Path(scratch), Usage()
        run.save(folder)
        os.environ["FEEDLINE_CACHE_DIR"] = str(folder / "cache")
        torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        torchrun.append(f"--nproc-per-node={run.train.ranks}")
        command = [python, *torchrun * (run.launcher == "torchrun"), "-m", "training.run", folder]
        status = usage.run(command, log)
        if status != 0 and (folder / "killed.json").exists():  # Ray starts again by itself
            status = usage.run(command, log)
        if status != 0:
            log.seek(0)
            raise subprocess.SubprocessError(f"{run.loader} failed:\n{log.read()}")
        return report.summarise(folder, usage)


def tune(run: Run, python: str) -> Run:
    workers = run.train.workers
    trials = [
        replace(run, train=replace(run.train, workers=n))
        for n in {workers, workers + 1, 2 * workers}
    ]
    best = max(trials, key=lambda trial: run_once(trial, python)["rows_per_second"])
    print(f"{run.loader}: best with {best.train.workers} workers", file=sys.stderr)
    return best


def compare(given: argparse.Namespace, data: str) -> dict[str, report.Figures | str]:
    workers = given.workers or max(CPUS // given.ranks, 1)
    train = Job(data, given.batch_size, workers, given.kind, given.recipe, given.train_rows)
    train = replace(train, ranks=given.ranks, pin_memory=given.pin_memory, device=given.device)
    validation = replace(
        train, path=given.validation_data or data, recipe="validation", rows=given.validation_rows
    )
    rest = given.model, given.launcher, given.epochs, given.seconds, given.kill_at
    results: dict[str, report.Figures | str] = {}

    def measure(run: Run, python: str, figures: report.Figures) -> float:
        for name, value in run_once(run, python).items():
            figures.setdefault(name, Samples([])).values.append(value)
        return figures["rows_per_second"].values[-1]

    cases = {}
    for name in given.loaders:
        title, python = (
            CONTENDERS[name].title,
            given.dali_python if name == "dali" else sys.executable,
        )
        figures = results[title] = find_obstacle(name, given, python) or {}
        if isinstance(figures, str):
            continue
        run = Run(name, train, validation if given.validation_rows else None, *rest)
        if given.tune and name not in ("feedline", "ray_data", "mock", "turboloader"):
            run = tune(run, python)
        cases[title] = partial(measure, run, python, figures)
    interleave(cases, given.repeats)
    return results


def main() -> None:
    given = parse_arguments()
    os.environ.update(CHILD_ENVIRONMENT)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        results = compare(given, given.data or make_data(given, Path(scratch), stack))
    print(report.table(results))
    measured = {title: found for title, found in results.items() if not isinstance(found, str)}
    if given.json:
        samples = {
            t: {name: s.values for name, s in found.items()} for t, found in measured.items()
        }
        content = {"settings": vars(given) | {"cpus": CPUS}, "results": results | samples}
        given.json.write_text(json.dumps(content, indent=1, default=str))
    if given.chart and measured:
        rates = {title: figures["rows_per_second"] for title, figures in measured.items()}
        given.chart.write_text(bar_chart(rates, f"Images per second on {CPUS} CPU cores"))


if __name__ == "__main__":
    main()
