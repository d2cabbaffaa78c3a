"""Two workers under MultiWorkerMirroredStrategy. Each writes the rows of its steps."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

folder, ports, rank = Path(sys.argv[1]), sys.argv[2:4], len(sys.argv[4:])
second = None if rank else subprocess.Popen([sys.executable, *sys.argv, "second"])
cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
os.environ["TF_CONFIG"] = json.dumps(
    {"cluster": cluster, "task": {"type": "worker", "index": rank}}
)

import tensorflow as tf  # noqa: E402
import tf_keras  # noqa: E402

import feedline as fl  # noqa: E402

strategy = tf.distribute.MultiWorkerMirroredStrategy()
dataset = fl.Concatenator(["x"], into="x").transform(fl.read_csv(folder / "rows.csv"))
steps = []


class Recorder(tf_keras.layers.Layer):
    def call(self, rows):
        tf.numpy_function(lambda seen: steps.append(seen[:, 0].tolist()), [rows], [])
        return rows


def make_dataset():
    return fl.Loader(dataset, 10, shuffle=True).to_tf("x", "y")


with strategy.scope():
    model = tf_keras.Sequential([tf_keras.Input((1,)), Recorder(), tf_keras.layers.Dense(1)])
    model.compile("adam", "mse")
model.fit(make_dataset(), epochs=2, verbose=0)
whole = strategy.distribute_datasets_from_function(lambda _: make_dataset())
custom = [strategy.experimental_local_results(x)[0][:, 0].numpy().tolist() for x, _ in whole]
(folder / f"{rank}.draft").write_text(json.dumps({"fit": steps, "custom": custom}))
(folder / f"{rank}.draft").rename(folder / f"{rank}.json")
while second and not (folder / "1.json").exists() and second.poll() is None:
    time.sleep(0.05)
