"""A Model on PyTorch's tensors: for a GPU, and for the processes of torchrun."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.distributed as distributed
from numpy.typing import NDArray

from model import Config, Model


@contextmanager
def open_model(config: Config, weights: Callable[[int, int], Any], capacity: int, device: str) -> Iterator[Model]:
    """`weights` gives those of one rank among so many."""

    def place(array: NDArray[Any]) -> torch.Tensor:
        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).to(device)
        return torch.from_numpy(array).to(device)

    if "RANK" not in os.environ:
        yield Model(config, weights(0, 1), 1, capacity, place)
        return
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("gloo" if device == "cpu" else "nccl")
    try:
        rank, ranks = distributed.get_rank(), distributed.get_world_size()
        yield Model(config, weights(rank, ranks), 1, capacity, place, distributed.all_reduce, rank)
    finally:
        distributed.destroy_process_group()
