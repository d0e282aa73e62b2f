"""Trains a small GPT on the bytes of a text, with `ops`, and prints the loss of each step.

python3 train.py                                     # on this file, and on a GPU if there is one
python3 train.py --torch                             # the same with PyTorch's own operators
torchrun --standalone --nproc-per-node 2 train.py    # with DistributedDataParallel
"""

import argparse
import gc
import os
from pathlib import Path

import torch
from gpt import GPT, Size, TorchOps
from torch import distributed

import tilec

SIZE = Size(layers=2, width=64, heads=2, length=32, vocabulary=256)
BATCH = 8


def train(options: argparse.Namespace, rank: int, ranks: int) -> None:
    torch.manual_seed(0)
    model = GPT(TorchOps() if options.torch else tilec.load("ops"), SIZE).to(options.device)
    if ranks > 1:
        model = torch.nn.parallel.DistributedDataParallel(model)
    if options.compile:
        model = torch.compile(model, backend=options.compile)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    windows = torch.tensor(list(options.text.read_bytes())).unfold(0, SIZE.length + 1, 1)
    for step in range(options.steps):
        batch = windows[torch.randint(len(windows), (BATCH,))][rank::ranks].to(options.device)
        with torch.autocast(batch.device.type, torch.bfloat16, enabled=options.autocast):
            loss = model(batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        mean = loss.detach() / ranks
        if ranks > 1:
            distributed.all_reduce(mean)
        if rank == 0:
            print(f"step {step}: loss {mean.item():.5f}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", type=Path, nargs="?", default=Path(__file__))
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--torch", action="store_true", help="use PyTorch's operators")
    parser.add_argument("--autocast", action="store_true", help="to bfloat16")
    parser.add_argument("--compile", nargs="?", const="inductor", metavar="BACKEND", help="use torch.compile")
    parser.add_argument("--store", default="env://", help="where the processes meet, such as file:///tmp/meet")
    options = parser.parse_args(arguments)
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if ranks > 1:
        distributed.init_process_group("gloo", options.store, rank=rank, world_size=ranks)
    train(options, rank, ranks)
    if ranks > 1:
        # A thread of gloo that still holds a tensor when Python exits aborts the process.
        distributed.barrier()
        gc.collect()
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
