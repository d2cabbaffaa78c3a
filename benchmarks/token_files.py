"""Shuffled tokens of a Megatron corpus for a CPU-second, beside slices of a NumPy memory map."""

import argparse
import os
import struct
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import feedline as fl
from common.harness import interleave

WINDOW, TOKENS_IN_BATCH = 4096, 2**17


def write_corpus(prefix: Path, tokens: int) -> np.ndarray:
    """Returns where the documents start and end. Their lengths are log-normal, about 400."""
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(5.5, 1, tokens // 400).astype(np.int32) + 1
    bounds = np.concatenate([[0], np.cumsum(lengths)])
    with prefix.with_suffix(".bin").open("wb") as file:
        for start in range(0, bounds[-1], 2**24):
            rng.integers(50_000, size=min(2**24, bounds[-1] - start), dtype=np.uint16).tofile(file)
    with prefix.with_suffix(".idx").open("wb") as file:
        file.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(bounds)))
        for array in lengths, 2 * bounds[:-1], np.arange(len(bounds)):
            array.tofile(file)
    return bounds


def read_with_feedline(prefix: Path, length: int | None) -> None:
    dataset = fl.read_tokens(prefix, length=length)
    collate = None if length else {"input_ids": fl.Jagged()}
    for _ in fl.Loader(dataset, TOKENS_IN_BATCH // (length or 400), shuffle=True, collate=collate):
        pass


def read_with_numpy(prefix: Path, bounds: np.ndarray) -> None:
    tokens = np.asarray(np.memmap(prefix.with_suffix(".bin"), np.uint16, "r"))
    order = np.random.default_rng(0).permutation(len(bounds) - 1)
    for rows in np.array_split(order, len(tokens) // TOKENS_IN_BATCH):
        spans = zip(bounds[rows].tolist(), bounds[rows + 1].tolist(), strict=True)
        np.concatenate([tokens[start:end] for start, end in spans], dtype=np.int64)


def millions_for_a_cpu_second(tokens: int, read: Callable[[], object]) -> float:
    start = time.process_time()
    read()
    return tokens / 1e6 / (time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=float, default=5e8)
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FEEDLINE_CACHE_DIR"] = f"{folder}/cache"
        prefix = Path(folder, "corpus")
        bounds = write_corpus(prefix, int(given.tokens))
        tokens = int(bounds[-1])
        cases = {
            "documents, feedline": partial(read_with_feedline, prefix, None),
            "documents, numpy": partial(read_with_numpy, prefix, bounds),
            "windows, feedline": partial(read_with_feedline, prefix, WINDOW),
            "windows, numpy": partial(read_with_numpy, prefix, np.arange(0, tokens, WINDOW)),
        }
        timed = {name: partial(millions_for_a_cpu_second, tokens, c) for name, c in cases.items()}
        for name, samples in interleave(timed, given.repeats).items():
            print(f"{name}: {samples.describe(0)} million tokens for a CPU-second")


if __name__ == "__main__":
    main()
