"""A loop as it would be written for Ray Data, over a Feedline dataset and one of Ray's own."""

import json
import sys
from pathlib import Path

import ray
import ray.train
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

import feedline as fl
import feedline.ray

OUTPUT = Path(sys.argv[1])
ROWS = fl.from_sequence(range(41), columns=["id"])


def ids(shard, **options):
    return [
        n for batch in shard.iter_batches(batch_size=4, **options) for n in batch["id"].tolist()
    ]


def is_refused(state):
    try:
        ids(ray.train.get_dataset_shard("disputed", state_dict=state))
    except fl.FeedlineError:
        return True
    return False


def loop(config):
    rank = ray.train.get_context().get_world_rank()
    shuffled = {"local_shuffle_buffer_size": 8, "local_shuffle_seed": 100 + rank}
    own = fl.Loader(ROWS, 4)
    seen = {
        "epochs": [ids(ray.train.get_dataset_shard("train"), **shuffled) for _ in range(2)],
        "whole": ids(ray.train.get_dataset_shard("whole")),
        "rays": ids(ray.train.get_dataset_shard("rays")),
        "resumed": ids(ray.train.get_dataset_shard("resumed", state_dict=config["state"])),
        "disputed": is_refused(config["state"] if rank == 0 else None),
        "own": [own.rank, own.world_size, own.stats().as_dict()["memory_limit_bytes"]],
    }
    (OUTPUT / f"{rank}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    ray.init(num_cpus=4)
    started = fl.Loader(ROWS, 30)
    next(iter(started))
    DataParallelTrainer(
        loop,
        train_loop_config={"state": started.state_dict()},
        datasets=dict.fromkeys(["train", "whole", "resumed", "disputed"], ROWS)
        | {"rays": ray.data.range(10)},
        dataset_config=feedline.ray.DataConfig(datasets_to_split=["train", "resumed", "rays"]),
        scaling_config=ray.train.ScalingConfig(num_workers=2),
        run_config=ray.train.RunConfig(storage_path=str(OUTPUT)),
    ).fit()
