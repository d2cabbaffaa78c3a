"""Two processes build a loader, then join a job of torch's or JAX's that sets no variables."""

import json
import logging
import multiprocessing
import sys
from pathlib import Path

import feedline as fl


def work(rank, framework, address, output):
    logging.basicConfig(level=logging.INFO, filename=output / f"{rank}.log")
    module = __import__(framework)
    loader = fl.Loader(fl.from_sequence(range(20), columns=["n"]), 5, shuffle=True)
    steps_alone = len(loader)
    if framework == "torch":
        module.distributed.init_process_group("gloo", f"tcp://{address}", rank=rank, world_size=2)
    else:
        module.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
    epochs = [[n for batch in loader for n in batch["n"].tolist()] for _ in range(2)]
    (output / f"{rank}.json").write_text(json.dumps([steps_alone, len(loader), epochs]))
    if framework == "torch":
        module.distributed.barrier()
        module.distributed.destroy_process_group()


if __name__ == "__main__":
    arguments = sys.argv[1], f"127.0.0.1:{sys.argv[2]}", Path(sys.argv[3])
    spawn = multiprocessing.get_context("spawn")
    workers = [spawn.Process(target=work, args=(rank, *arguments)) for rank in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))
