"""Runs two examples on one cluster, whose second node is the only one that may decode."""

import os
import runpy
import sys
from pathlib import Path

import ray
from ray.cluster_utils import Cluster

EXAMPLES, VIDEOS, IMAGES = map(Path, sys.argv[1:])
NODE = {"num_cpus": 3, "object_store_memory": 100 << 20}


def run_example(name, *arguments):
    sys.argv = [name, *map(str, arguments), "--epochs", "1"]
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")


os.environ["HOME"] = str(VIDEOS.parent)  # Ray Train writes its results there.
cluster = Cluster(initialize_head=True, head_node_args=NODE | {"include_dashboard": False})
try:
    cluster.add_node(**NODE, resources={"decoding": 1})
    ray.init(address=cluster.address)
    run_example("video_chunks.py", VIDEOS, "--size", 16, "--batch-size", 1)
    small = "--model", "squeezenet1_1", "--image-size", 32, "--batch-size", 10
    run_example("train_cpu_nodes.py", IMAGES, "--workers", 1, "--decoders", 1, *small)
finally:
    ray.shutdown()
    cluster.shutdown()
