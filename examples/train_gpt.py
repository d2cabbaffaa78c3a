"""A small GPT on two corpora of JSON Lines, under torchrun. Stop it at any time, and start it again
on any number of workers.

torchrun --standalone --nproc-per-node 8 examples/train_gpt.py web maths tokenizer.json checkpoints
"""

import argparse
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed
from gpt import GPT
from tokenizers import Tokenizer

import feedline as fl


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("general", help='JSON Lines with a field "text"')
    parser.add_argument("special", help="the same; the end of the run has more of it")
    parser.add_argument("tokenizer", help="a tokenizer.json")
    parser.add_argument("output", type=Path, help="for the checkpoint, from which a run resumes")
    parser.add_argument("--eos", default="<|endoftext|>", help="the token that ends a document")
    parser.add_argument("--length", type=int, default=1024, help="tokens in a row")
    parser.add_argument("--rows", type=int, default=1_000_000, help="in the whole run")
    parser.add_argument("--change-at", type=int, default=800_000, help="the row of the new weights")
    parser.add_argument("--batch-size", type=int, default=8, help="for each worker")
    parser.add_argument("--width", type=int, default=384, help="of the model")
    parser.add_argument("--tokenizing-processes", type=int, default=4, help="for each worker")
    parser.add_argument("--save-every", type=int, default=500, help="steps")
    parser.add_argument("--log-rows", action="store_true", help="list each step's rows in output")
    return parser.parse_args()


def read_mix(options: argparse.Namespace, tokenizer: Tokenizer) -> fl.Dataset:
    def tokenize(batch: dict[str, Any]) -> dict[str, Any]:
        return {"input_ids": [text.ids for text in tokenizer.encode_batch_fast(batch["text"])]}

    eos = tokenizer.token_to_id(options.eos)
    if eos is None:
        raise SystemExit(f"the tokenizer has no token {options.eos}; name another with --eos")
    # The ranks share the tokenising. Later runs find the tokens under this key.
    key = hashlib.sha256(Path(options.tokenizer).read_bytes()).hexdigest()
    corpora = [
        fl.read_json(corpus, columns=["text"])
        .map_batches(tokenize, uneven=["input_ids"])
        .select("input_ids")
        .materialize(key=key, workers=options.tokenizing_processes)
        .pack("input_ids", options.length, eos=eos)
        for corpus in (options.general, options.special)
    ]
    return fl.mix(corpora, {0: [3, 1], options.change_at: [1, 3]}, rows=options.rows)


def train(options: argparse.Namespace, loader: fl.Loader, model: GPT, device: Any) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4)
    parts = {"model": model, "optimizer": optimizer, "data": loader}
    checkpoint, step = options.output / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu")
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        step = saved["step"]
        print(f"resuming after step {step}", flush=True)

    def save() -> None:
        """The loader's state is the same on every rank, so one rank's file serves any number."""
        if loader.rank == 0:
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save({**states, "step": step}, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)

    parallel = torch.nn.parallel.DistributedDataParallel(model)
    for batch in loader if loader.epoch == 0 else ():  # The whole run is one epoch.
        step += 1
        if options.log_rows:
            log_rows(options.output, step, batch)
        loss = parallel({name: column.to(device) for name, column in batch.items()})
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % options.save_every == 0:
            save()
            print(f"rank {loader.rank}, step {step}: loss {loss.item():.3f}", flush=True)
    save()


def log_rows(output: Path, step: int, batch: dict[str, Any]) -> None:
    with (output / f"rows-{os.getpid()}.jsonl").open("a") as log:
        print(json.dumps({"step": step, "rows": batch["input_ids"].tolist()}), file=log)


def main() -> None:
    options = parse_arguments()
    options.output.mkdir(parents=True, exist_ok=True)
    tokenizer = Tokenizer.from_file(options.tokenizer)
    # This comes first, since a process group would not wait for hours of tokenising.
    mix = read_mix(options, tokenizer)

    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    loader = fl.Loader(mix, options.batch_size, shuffle=True, to="torch")
    model = GPT(tokenizer.get_vocab_size(), options.length, options.width).to(device)
    train(options, loader, model, device)
    if loader.rank == 0:
        print(loader.stats())
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
