"""ResNet-18 under Ray Train. Stop it at any time, and start it again on any number of workers.

python examples/train_ray.py imagenet checkpoints --workers 8 --gpu
"""

import tempfile
from pathlib import Path
from typing import Any

import ray
import ray.train.torch
import resnet

import feedline.ray


def report(learner: resnet.Learner, shard: feedline.ray.Shard, metrics: dict[str, float]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = None
        if ray.train.get_context().get_world_rank() == 0:
            learner.save(Path(folder, "checkpoint.pt"), shard.state_dict())
            checkpoint = ray.train.Checkpoint.from_directory(folder)
        ray.train.report(metrics, checkpoint)


def train_on_worker(config: dict[str, Any]) -> None:
    options = config["options"]
    train, val = ray.train.get_dataset_shard("train"), ray.train.get_dataset_shard("val")
    row_log = options.output if options.log_rows else None
    learner = resnet.Learner(len(train.dataset.classes), ray.train.torch.get_device(), row_log)
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            train.load_state_dict(learner.load(Path(folder, "checkpoint.pt")))

    for _ in range(train.epoch, options.epochs):
        for batch in train.iter_torch_batches(batch_size=options.batch_size):
            learner.train(batch)
            if learner.step % options.save_every == 0:
                report(learner, train, {})
        metrics = learner.validate(val.iter_torch_batches(batch_size=options.batch_size))
        report(learner, train, metrics)


def main() -> None:
    parser = resnet.argument_parser(__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--max-failures", type=int, default=3)
    options = parser.parse_args()
    options.output = options.output.resolve()
    ray.cloudpickle.register_pickle_by_value(resnet)  # other nodes do not have the file
    ray.init()

    train, val = resnet.read_datasets(options.data, options.image_size)
    trainer = ray.train.torch.TorchTrainer(
        train_on_worker,
        train_loop_config={"options": options},
        datasets={"train": train, "val": val},
        dataset_config=feedline.ray.DataConfig(
            loader_options={"train": {"shuffle": True}, "val": {"pad_last": True}}
        ),
        scaling_config=ray.train.ScalingConfig(num_workers=options.workers, use_gpu=options.gpu),
        run_config=ray.train.RunConfig(
            name="resnet18",
            storage_path=str(options.output),
            failure_config=ray.train.FailureConfig(max_failures=options.max_failures),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=2),
        ),
    )
    print(trainer.fit().metrics)


if __name__ == "__main__":
    main()
