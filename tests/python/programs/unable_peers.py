"""Runs benchmarks/image_forms.py's comparison with a table of reports in place of its processes.

This is a program because the benchmarks and the tests both have a package named `images`.
"""

import json
from argparse import Namespace
from pathlib import Path

import numpy as np

import image_folder
import image_forms
from images.measure import describe_pixels


def report(rate, images):
    return describe_pixels(iter([([images], None)])) | {"rows_per_second": rate}


NOISE = np.random.default_rng(0).normal(size=(10, 3, 8, 8))
# A loader crashes once it has used up its reports.
REPORTS = {
    "feedline": [report(9, NOISE)],
    "torch": [report(1, NOISE)] * 3,
    "torch_tensors": [report(2, NOISE)] * 2,
    "tf_data": [report(3, NOISE)],
    "dali": [],
    "turboloader": [report(4, np.concatenate([NOISE[1:], np.zeros_like(NOISE[:1])]))],
}


def run_together(processes):
    if left := REPORTS[processes[0].arguments[0]]:
        return [left.pop()]
    raise RuntimeError("a measurement failed:\nAborted")


image_folder.run_together = image_forms.run_together = run_together
image_forms.is_installed = lambda *_: True
comparison = image_forms.Comparison(
    Namespace(peers=REPORTS, dali_python="", workers=2, seconds=1, batch_size=10, repeats=1)
)
results = comparison.take_turns(image_forms.FORMS["png"], image_folder.Bench(Path(), 1), {})
print(json.dumps([list(results), comparison.unable]))
