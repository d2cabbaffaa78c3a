"""The model of train_keras.py on Ray Train. It uses tf_keras, as Keras 3 fits on only one worker.

python examples/train_keras_ray.py biopsies.csv --workers 4
"""

import tempfile
from typing import Any

import biopsies
import ray
import ray.train.tensorflow

import feedline.ray


def train_on_worker(config: dict[str, Any]) -> None:
    import tensorflow as tf
    import tf_keras

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        model = biopsies.build_model(tf_keras)
    # TensorFlow splits a batch over as many steps as there are workers, so this is the global size.
    train, test = (
        ray.train.get_dataset_shard(name).to_tf(
            "features", "diagnosis", batch_size=config["batch_size"]
        )
        for name in ("train", "test")
    )
    model.fit(train, epochs=config["epochs"], verbose=2)
    metrics = model.evaluate(test, return_dict=True, verbose=0)
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.keras")
        is_first = ray.train.get_context().get_world_rank() == 0
        checkpoint = ray.train.Checkpoint.from_directory(folder) if is_first else None
        ray.train.report(metrics | {"steps": int(model.optimizer.iterations.numpy())}, checkpoint)


def main() -> None:
    parser = biopsies.argument_parser(__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument(
        "--batch-size", type=int, default=biopsies.BATCH_SIZE, help="of all workers"
    )
    parser.add_argument("--output", help="for the model; by default, Ray's folder of results")
    options = parser.parse_args()
    ray.cloudpickle.register_pickle_by_value(biopsies)  # other nodes do not have the file
    ray.init()

    train, test, _ = biopsies.prepare(options.table)
    trainer = ray.train.tensorflow.TensorflowTrainer(
        train_on_worker,
        train_loop_config={"epochs": options.epochs, "batch_size": options.batch_size},
        datasets={"train": train, "test": test},
        dataset_config=feedline.ray.DataConfig(loader_options={"train": {"shuffle": True}}),
        scaling_config=ray.train.ScalingConfig(num_workers=options.workers),
        run_config=ray.train.RunConfig(storage_path=options.output),
    )
    print(trainer.fit().metrics)


if __name__ == "__main__":
    main()
