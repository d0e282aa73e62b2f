"""Tiles that are not powers of two, against the peers and against the same kernel with padded tiles."""

from collections.abc import Callable
from functools import partial

import triton

import workloads
from workloads import BENCH, Workload, kernel

EXTENTS = BENCH / "extents.tile"


def matmul(rows: int, columns: int) -> Workload:
    work = workloads.matmul(6144, 6144, 4096)
    work.kernel, work.constants = kernel("matmul", EXTENTS), {"TM": rows, "TN": columns}
    return work


def attention(dim: int, causal: bool = False) -> Workload:
    work = workloads.attention(causal, d=dim)
    padded = triton.next_power_of_2(dim)
    work.peers["padded"] = partial(work.ours, D=padded, DV=padded)
    if dim % 16:
        work.peers["exact"] = partial(work.ours, D=dim, DV=dim)
    return work


def softmax(columns: int, rows: int) -> Workload:
    work = workloads.rows("softmax", EXTENTS, columns)
    work.constants = {"R": rows}
    work.peers["padded"] = partial(work.ours, N=triton.next_power_of_2(columns))
    return work


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "extents_matmul_128x192": partial(matmul, 128, 192),
    "extents_matmul_192x128": partial(matmul, 192, 128),
    **{f"extents_attention_{dim}": partial(attention, dim) for dim in (72, 80, 96, 192)},
    "extents_attention_96_causal": partial(attention, 96, True),
    "extents_softmax_5120": partial(softmax, 5120, 1),
    "extents_softmax_1025": partial(softmax, 1025, 1),
    "extents_softmax_4x1025": partial(softmax, 1025, 4),
}
