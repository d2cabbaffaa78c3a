"""TensorFlow, alone and on several workers, and JAX."""

import ast
import importlib.util
import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl
from support.launching import free_port, run
from support.paths import CHECKOUT, JOBS

needs_tensorflow = pytest.mark.skipif(
    not importlib.util.find_spec("tf_keras"), reason="TensorFlow is not installed"
)


@needs_tensorflow
def test_tensorflow_in_one_process():
    assert "passed" in run("-m", "pytest", "-q", JOBS / "tensorflow_checks.py")


@needs_tensorflow
def test_workers_under_a_strategy_share_each_epoch(tmp_path):
    rows = 125
    (tmp_path / "rows.csv").write_text("x,y\n" + "".join(f"{n},0.5\n" for n in range(rows)))
    run(JOBS / "tensorflow_worker.py", tmp_path, free_port(), free_port())
    workers = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)]
    # Each has 7 batches. Keras has TensorFlow split each in two.
    assert [(len(worker["fit"]), len(worker["custom"])) for worker in workers] == [(28, 7)] * 2
    passes = [("fit", slice(14)), ("fit", slice(14, 28)), ("custom", slice(7))]
    orders = [[n for w in workers for step in w[kind][part] for n in step] for kind, part in passes]
    assert all(sorted(order) == list(range(rows)) for order in orders)
    assert orders[2] == orders[0] != orders[1]


def metrics_in(output):
    return ast.literal_eval(next(line for line in output.splitlines() if line.startswith("{'")))


@needs_tensorflow
def test_the_keras_examples_learn(tmp_path):
    examples, table = CHECKOUT / "examples", tmp_path / "biopsies.csv"
    subprocess.run([sys.executable, examples / "biopsies.py", table, "--rows=50000"], check=True)
    assert metrics_in(run(examples / "train_keras.py", table))["accuracy"] > 0.93
    on_ray = metrics_in(run(examples / "train_keras_ray.py", table, "--output", tmp_path))
    assert (on_ray["accuracy"] > 0.93, on_ray["steps"]) == (True, 3 * 40)


def test_jax_gets_the_batchs_own_memory(folder, monkeypatch):
    jax = pytest.importorskip("jax")
    put, addresses = jax.device_put, []
    monkeypatch.setattr(
        jax, "device_put", lambda x, **how: addresses.append(x.ctypes.data) or put(x, **how)
    )
    images = fl.read_images(folder).transform(
        "image", fl.RandomResizedCrop(31), fl.Cast("bfloat16")
    )
    kept = list(fl.Loader(images, 7, to="jax"))
    for batch, expected in zip(kept, fl.Loader(images, 7), strict=True):
        assert isinstance(batch["image"], jax.Array)
        assert batch["image"].unsafe_buffer_pointer() in addresses
        assert np.asarray(batch["image"]).tobytes() == expected["image"].tobytes()
        assert (batch["label"].tolist(), batch["path"]) == (
            expected["label"].tolist(),
            expected["path"],
        )


@pytest.mark.parametrize("value", [2**40, 1e300])
def test_jax_does_not_narrow_in_silence(value):
    jax = pytest.importorskip("jax")
    loader = fl.Loader(fl.from_arrow(pa.table({"n": [1, value]})), 2, to="jax")
    with pytest.raises(ValueError, match=r'column "n".* cannot hold .*jax_enable_x64'):
        list(loader)
    with jax.enable_x64(True):
        assert next(iter(loader))["n"].tolist() == [1, value]
