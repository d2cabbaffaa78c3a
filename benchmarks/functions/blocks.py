"""The bytes that an epoch of zstd Parquet reads on Ray actors, as the kernel counts them."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import ray

import feedline as fl
import feedline.ray

ROWS, ROW_BYTES, ACTORS, EPOCHS = 32_768, 16_384, 4, 4


def write_data(path: Path) -> None:
    rng = np.random.default_rng(0)
    blobs = [rng.integers(16, size=ROW_BYTES, dtype="uint8").tobytes() for _ in range(ROWS)]
    pq.write_table(pa.table({"blob": blobs}), path, row_group_size=256, compression="zstd")


def bytes_read(task: Path) -> int:
    return int((task / "io").read_text().split()[1])


def bytes_read_by(processes: list[psutil.Process]) -> int:
    """Returns the reads of Feedline's own threads.

    Idle reader threads end, and their reads then count only in the total of their process. So this
    takes that total, less the reads of the other threads.
    """
    total = 0
    for process in processes:
        with suppress(OSError):
            folder = Path(f"/proc/{process.pid}")
            threads = folder.glob("task/*")
            others = [t for t in threads if not (t / "comm").read_text().startswith("feedline")]
            total += bytes_read(folder) - sum(map(bytes_read, others))
    return total


def main() -> None:
    ray.init("local", num_cpus=ACTORS, include_dashboard=False, log_to_driver=False)
    with tempfile.TemporaryDirectory() as folder:
        write_data(path := Path(folder, "blobs.parquet"))
        sizes = fl.read_parquet(path).map(lambda row: {"size": len(row["blob"])})
        workers = feedline.ray.Workers(ACTORS)
        loader = fl.Loader(sizes, 256, columns=["size"], shuffle="window", workers=workers)
        trainer, totals = psutil.Process(), []
        for _ in range(1 + EPOCHS):
            assert sum(int(batch.sum()) for (batch,) in loader) == ROWS * ROW_BYTES
            totals.append(
                [bytes_read_by([trainer]), bytes_read_by(trainer.children(recursive=True))]
            )
        # The loader reads ahead, so only the time between the ends of two epochs is a whole epoch.
        here, there = np.subtract(totals[-1], totals[0]) / EPOCHS / path.stat().st_size
        print(json.dumps({"reads": here + there, "reads by actors": there}))


if __name__ == "__main__":
    main()
