"""ResNet-18 under torchrun. Stop it at any time, and start it again on any number of workers.

torchrun --standalone --nproc-per-node 8 examples/train_torchrun.py imagenet checkpoints
"""

import os

import torch
import torch.distributed
from resnet import Learner, argument_parser, read_datasets

import feedline as fl


def main() -> None:
    options = argument_parser(__doc__).parse_args()
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")

    train, val = read_datasets(options.data, options.image_size)
    train_loader = fl.Loader(train, options.batch_size, shuffle=True, to="torch")
    val_loader = fl.Loader(val, options.batch_size, pad_last=True, to="torch")
    is_first = train_loader.rank == 0

    options.output.mkdir(parents=True, exist_ok=True)
    checkpoint = options.output / "checkpoint.pt"
    row_log = options.output if options.log_rows else None
    learner = Learner(len(train.classes or ()), device, row_log)
    if checkpoint.exists():
        train_loader.load_state_dict(learner.load(checkpoint))

    for epoch in range(train_loader.epoch, options.epochs):
        for batch in train_loader:
            learner.train(batch)
            if is_first and learner.step % options.save_every == 0:
                learner.save(checkpoint, train_loader.state_dict())
        metrics = learner.validate(val_loader)
        if is_first:
            learner.save(checkpoint, train_loader.state_dict())
            print(f"epoch {epoch}: {metrics}\n{train_loader.stats()}", flush=True)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
