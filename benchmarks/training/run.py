"""One run of the training benchmark. Each rank writes what it timed to the run's folder.

Usage: python -m training.run FOLDER, which holds the settings as run.json.
"""

import dataclasses
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from images import loaders, peers, recipes, timm_loader
from images.loaders import Batch, Feed, Job


@dataclasses.dataclass(frozen=True)
class Run:
    loader: str
    train: Job
    validation: Job | None
    model: str
    """A ResNet's name, the seconds of a delay, or "none"."""
    launcher: str
    epochs: int
    seconds: float
    """Epochs are added until those after the first have taken this long."""
    kill_at: int | None

    def save(self, folder: Path) -> None:
        (folder / "run.json").write_text(json.dumps(dataclasses.asdict(self)))

    @staticmethod
    def load(folder: Path) -> "Run":
        given = json.loads((folder / "run.json").read_text())
        jobs = {name: given[name] and Job(**given[name]) for name in ("train", "validation")}
        return Run(**given | jobs)


def make_step(model: str, job: Job) -> Callable[[Batch, bool], None]:
    """It is given a batch, and whether to learn from it."""
    if not model.startswith("resnet"):
        delay = 0 if model == "none" else float(model)
        return lambda batch, learns: time.sleep(delay) if delay else None
    import torch
    import torchvision

    network = plain = torchvision.models.get_model(model).to(job.device)
    if job.ranks > 1:
        network = torch.nn.parallel.DistributedDataParallel(plain)
    optimiser = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9)

    def step(batch: Batch, learns: bool) -> None:
        views, labels = batch
        views = [view.to(job.device, non_blocking=True) for view in views]
        images = views[0] if len(views) == 1 else torch.cat(views)
        labels = labels.to(job.device, non_blocking=True).repeat(len(views)) % 1000
        plain.train(learns)
        precision = torch.autocast("cuda", torch.bfloat16, enabled=job.device != "cpu")
        with torch.set_grad_enabled(learns), precision:
            loss = torch.nn.functional.cross_entropy((network if learns else plain)(images), labels)
        if learns:
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        loss.item()  # or the device's time would count as waiting for the next batch

    return step


def timed(batches: Callable[[], Iterator[Batch]], record: dict[str, Any]) -> Iterator[Batch]:
    record |= {"start": time.time(), "rows": 0, "waits": []}
    asked = time.perf_counter()
    for batch in batches():
        record["waits"].append(time.perf_counter() - asked)
        record["rows"] += len(batch[0][0])
        yield batch
        del batch
        asked = time.perf_counter()
    record["end"] = time.time()


class Rank:
    def __init__(self, run: Run, folder: Path, rank: int, device: str) -> None:
        self.run, self.folder = run, folder
        self.job = dataclasses.replace(run.train, rank=rank, device=device)
        self.step = make_step(run.model, self.job)
        self.report: dict[str, Any] = {"epochs": [], "validations": []}

    def feed(self, name: str, job: Job) -> Feed:
        job = dataclasses.replace(job, rank=self.job.rank, device=self.job.device)
        if self.run.loader == "ray_data" and self.run.launcher == "ray":
            import ray.train

            return loaders.RayData(job, ray.train.get_dataset_shard(name))
        return peers.CONTENDERS[self.run.loader].feed(job)

    def agree(self, value: Any) -> Any:
        """The first rank's, once all have come here."""
        values = [value]
        if self.job.ranks > 1:
            import torch.distributed

            torch.distributed.barrier()
            torch.distributed.broadcast_object_list(values)
        return values[0]

    def save_and_die(self, feed: Feed, epoch: int, done: int) -> None:
        position = self.agree({"epoch": epoch, "done": done, "state": feed.state()})
        if self.job.rank == self.job.ranks - 1:
            (self.folder / "killed.json").write_text(json.dumps(position | {"at": time.time()}))
            os.kill(os.getpid(), signal.SIGKILL)
        self.agree(None)  # fails, now that a rank has gone

    def wants_more(self, epoch: int) -> bool:
        later = sum(record["end"] - record["start"] for record in self.report["epochs"][1:])
        return bool(self.agree(epoch < self.run.epochs or later < self.run.seconds))

    def train(self) -> None:
        killed = self.folder / "killed.json"
        resumed = self.agree(json.loads(killed.read_text()) if killed.exists() else {})
        epoch, done, state = resumed.get("epoch", 0), resumed.get("done", 0), resumed.get("state")
        __import__(peers.CONTENDERS[self.run.loader].package)
        if self.run.loader not in ("tf_data", "dali"):
            __import__("torch")  # or that would count towards the first batch
        self.report["began"] = time.time()
        feed = self.feed("train", self.job)
        validation = self.run.validation and self.feed("validation", self.run.validation)
        steps = 0
        while self.wants_more(epoch):
            self.report["epochs"].append({})
            for batch in timed(partial(feed.epoch, epoch, done, state), self.report["epochs"][-1]):
                self.step(batch, True)
                del batch
                done, steps = done + 1, steps + 1
                if steps == self.run.kill_at and not resumed:
                    self.save_and_die(feed, epoch, done)
            if validation:
                self.report["validations"].append({})
                for batch in timed(partial(validation.epoch, 0), self.report["validations"][-1]):
                    self.step(batch, False)
            epoch, done, state = epoch + 1, 0, None
        (self.folder / f"rank{self.job.rank}.json").write_text(json.dumps(self.report))


def under_ray(run: Run, folder: Path) -> None:
    import ray
    import ray.train.torch

    def on_worker() -> None:
        rank = ray.train.get_context().get_world_rank()
        Rank(run, folder, rank, str(ray.train.torch.get_device())).train()

    for module in loaders, peers, recipes, timm_loader:  # other nodes do not have the files
        ray.cloudpickle.register_pickle_by_value(module)
    # The workers get CPUs besides the machine's, so that Ray Data has all of those.
    cpus = len(os.sched_getaffinity(0)) + run.train.ranks * (run.train.device == "cpu")
    ray.init(num_cpus=cpus, logging_level="ERROR", log_to_driver=False)
    jobs = {"train": run.train, "validation": run.validation} if run.loader == "ray_data" else {}
    needs = {"CPU": 1} if run.train.device == "cpu" else {"GPU": 1}
    ray.train.torch.TorchTrainer(
        on_worker,
        datasets={name: loaders.ray_dataset(job) for name, job in jobs.items() if job},
        scaling_config=ray.train.ScalingConfig(
            num_workers=run.train.ranks, use_gpu="GPU" in needs, resources_per_worker=needs
        ),
        run_config=ray.train.RunConfig(
            storage_path=str(folder), failure_config=ray.train.FailureConfig(max_failures=1)
        ),
    ).fit()


def main() -> None:
    folder = Path(sys.argv[1])
    run = Run.load(folder)
    if run.launcher == "ray":
        under_ray(run, folder)
        return
    rank, device = int(os.environ.get("RANK", "0")), run.train.device
    if run.launcher == "torchrun":
        import torch.distributed

        if device != "cpu":
            torch.cuda.set_device(device := f"cuda:{os.environ['LOCAL_RANK']}")
        torch.distributed.init_process_group("gloo" if device == "cpu" else "nccl")
    Rank(run, folder, rank, device).train()


if __name__ == "__main__":
    main()
