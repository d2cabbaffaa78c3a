"""Installs Feedline into a new environment, and runs job.py there."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]


def run(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def built(pattern):
    (file,) = CHECKOUT.glob(f"dist/{pattern}")
    return file


def install(requirement, folder, python=sys.executable):
    """Returns the new environment's folder of programs."""
    run(python, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--no-compile", "--only-binary=numpy", requirement)
    return folder / "bin"


def run_job(python, files):
    """Returns what the job read, and the libraries that it had loaded at each stage."""
    serving = CHECKOUT / "scripts/offline", sys.executable, HERE / "with_s3.py", files
    run(*serving, python, HERE / "job.py", files, "results.pickle")
    return pickle.loads(Path("results.pickle").read_bytes())


def assert_same_values(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        if name == "picture.avif":  # Releases of libavif round differently.
            assert np.abs(np.subtract(actual[name], expected[name])).mean() < 0.5
        else:
            assert actual[name] == expected[name], name
