"""Tokens packed for each second of CPU, the padding that is left, and the packs that recur.

Each measurement is a process of its own, and counts the CPU time of all its threads. Feedline's
time includes planning the packs, reading the tokens from a warm page cache in a shuffled order, and
writing four int64 columns. The peers are handed int32 arrays in memory that are already cut to fit
a row. They pack a tenth of the documents, since their speed does not depend on the corpus's size.
"""

import argparse
import importlib.util
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from common.harness import Case, interleave
from language.corpus import MEAN_LENGTH, PACK_LENGTH, draw_lengths, write_idx

BATCH_SIZE = 16
PEERS_SHARE = 0.1

# ---- One measurement. Each function prepares the documents, and returns the work to be timed. The
# work gives arrays of packs, in which 0 is padding.

Work = Callable[[], Iterable[Any]]


def pack_with_feedline(documents: fl.Dataset) -> Iterable[Any]:
    packed = documents.pack("input_ids", PACK_LENGTH)
    return (batch["input_ids"] for batch in fl.Loader(packed, BATCH_SIZE, shuffle=True))


def from_shards(folder: Path) -> Work:
    return lambda: pack_with_feedline(fl.read_tokens(folder))


def from_materialized_rows(folder: Path) -> Work:
    """The rows stand for those of a tokeniser."""
    made = fl.read_tokens(folder).map_batches(lambda batch: batch, uneven=["input_ids"])
    return partial(pack_with_feedline, made.materialize(key="tokens"))


def load_pieces(folder: Path) -> list[dict[str, Any]]:
    documents = fl.read_tokens(folder)
    return [
        {"input_ids": tokens[start : start + PACK_LENGTH].astype(np.int32)}
        for tokens in documents.limit(int(PEERS_SHARE * len(documents))).column("input_ids")
        for start in range(0, len(tokens), PACK_LENGTH)
    ]


def with_grain(folder: Path, packer: str, bins: int) -> Work:
    import grain

    pieces = grain.MapDataset.source(load_pieces(folder))
    # Threads only slow the reading of a list down.
    in_turn = pieces.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    packed = getattr(grain.experimental, f"{packer}PackIterDataset")(
        in_turn, length_struct={"input_ids": PACK_LENGTH}, num_packing_bins=bins
    )
    return lambda: (row["input_ids"] for row in packed)


def with_zephon(folder: Path, **options: Any) -> Work:
    import zephon

    pieces = zephon.Dataset.from_dict("all", {0: zephon.InMemoryShard(load_pieces(folder))})
    source = zephon.StaticMixtureWorkSource([pieces], {"all": 1}, chunk_size=1024)
    packed = (
        zephon.Pipeline(source)
        .pack_flat(PACK_LENGTH, tokens_field="input_ids", pad_token_id=0, **options)
        .options(runner="inline", auto_validation="off")
    )
    return lambda: (row.payload["input_ids"] for row in packed)


# A job's name begins with its package. Each peer has its fastest setting and a tighter one.
JOBS: dict[str, Callable[[Path], Work]] = {
    "feedline, from shards": from_shards,
    "feedline, from materialised rows": from_materialized_rows,
    "grain, first fit in 16 bins": partial(with_grain, packer="FirstFit", bins=16),
    "grain, best fit in 1,024 bins": partial(with_grain, packer="BestFit", bins=1024),
    "zephon, first fit in 32 bins": partial(with_zephon, algorithm="first_fit", num_bins=32),
    "zephon, best fit in 256 bins": partial(with_zephon, algorithm="best_fit", num_bins=256),
}


def measure(job: str, folder: Path) -> dict[str, float]:
    work = JOBS[job](folder)
    tokens = room = counting = 0.0
    start = time.process_time()
    for packs in work():
        before = time.thread_time()
        tokens, room = tokens + np.count_nonzero(packs), room + packs.size
        counting += time.thread_time() - before
    seconds = time.process_time() - start - counting
    return {"speed": tokens / seconds / 1e6, "padding": 1 - tokens / room}


# ---- The comparison


def write_corpus(folder: Path, documents: int) -> None:
    lengths = draw_lengths(documents)
    write_idx(folder / "corpus.idx", lengths)
    tokens = np.random.default_rng(1).integers(1, 50_000, lengths.sum(), np.uint16)
    tokens.tofile(folder / "corpus.bin")


def compare_speeds(folder: Path, repeats: int) -> None:
    cases = {}
    for job in JOBS:
        if importlib.util.find_spec(job.split(",")[0]):
            cases[job] = Case("language.packing", job, folder, headline="speed")
        else:
            print(f"{job}: not installed")
    for name, samples in interleave(cases, repeats).items():
        padding = cases[name].reports[0]["padding"]
        print(f"{name}: {samples.describe(1)} million tokens a CPU-second, {padding:.3%} padding")


def show_recurring(folder: Path) -> None:
    """A pack with a single piece, such as part of a long document, is the same in every epoch."""
    packed = fl.read_tokens(folder).pack("input_ids", PACK_LENGTH)
    loader = fl.Loader(packed, BATCH_SIZE, columns=["input_ids", "segment_ids"], shuffle=True)

    def count_pieces() -> dict[int, int]:
        """Knows each pack by a sum that does not depend on the order of its pieces."""
        return {
            name: pieces
            for tokens, segments in loader
            for name, pieces in zip((tokens**3).sum(1), segments.max(1), strict=True)
        }

    first, second = count_pieces(), count_pieces()
    recurring = [first[name] for name in first.keys() & second.keys()]
    print(
        f"{len(recurring) / len(packed):.1%} of {len(packed)} packs recur in the next epoch, and "
        f"{recurring.count(1) / len(packed):.1%} recur because they are a single piece"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tokens", type=float, default=3e8, help="how many to pack")


def run(given: argparse.Namespace, scratch: Path) -> None:
    folder, documents = scratch / "tokens", int(given.tokens / MEAN_LENGTH)
    folder.mkdir()
    write_corpus(folder, documents)
    print(f"Packs of {PACK_LENGTH}, from {documents} documents of {MEAN_LENGTH} tokens on average")
    compare_speeds(folder, given.repeats)
    show_recurring(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=Path(sys.argv[2]).parent) as cache:
        os.environ["FEEDLINE_CACHE_DIR"] = cache
        print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]))))
