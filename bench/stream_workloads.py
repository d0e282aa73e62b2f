"""Kernels that memory should bound, from streams.tile and on rows of odd lengths, against PyTorch's own."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F

from workloads import BENCH, ROW_KERNELS, Run, Workload, kernel, randn, rows

STREAMS = BENCH / "streams.tile"


def streaming(name: str, inputs: tuple[torch.Tensor, ...], peer: Run) -> Workload:
    out = torch.empty_like(peer())
    moved = sum(x.nbytes for x in (*inputs, out))
    return Workload(kernel(name, STREAMS), inputs, out, moved, "TB/s", peer, {"torch": peer})


def gelu() -> Workload:
    x = randn(1 << 26)
    return streaming("gelu", (x,), lambda: F.gelu(x))


def stencil() -> Workload:
    x = randn(1 << 26)
    weights = x.new_tensor([[[0.25, 0.5, 0.25]]])
    return streaming("stencil", (x,), lambda: F.conv1d(x[None, None], weights, padding=1)[0, 0])


def running_sums() -> Workload:
    x = randn(16384, 4096, dtype=torch.float32)
    return streaming("running_sums", (x,), lambda: x.cumsum(1))


def column_scan() -> Workload:
    x = randn(1024, 65536)
    return streaming("column_scan", (x,), lambda: x.cumsum(0, dtype=torch.float32).to(x.dtype))


def guarded_rows(n: int = 4096) -> Workload:
    x, y = randn(16384, n), randn(16384, n)
    return streaming("guarded_rows", (x, y), lambda: y - x * (x * y).mean(1, keepdim=True))


def column_total() -> Workload:
    both = randn(2, 64, 4096, dtype=torch.float32)
    return streaming("column_total", tuple(both), lambda: both.sum(1))


def substitute() -> Workload:
    x, one = randn(2048, 64, 128) / 32, torch.eye(64, device="cuda")

    def in_torch() -> torch.Tensor:
        lower = one - (x @ x.mT).float().tril(-1)
        inverse: torch.Tensor = torch.linalg.solve_triangular(lower, one, upper=False)
        return (inverse - one).contiguous()

    return streaming("substitute", (x,), in_torch)


def locked_add(slots: int = 64, n: int = 4096) -> Workload:
    x, locks = randn(8192, n), torch.zeros(slots, dtype=torch.int32, device="cuda")
    work = streaming("locked_add", (x, locks), lambda: x.view(-1, slots, n).sum(0, dtype=torch.float32))
    add = work.kernel
    work.kernel = lambda x, locks, out: add(x, locks, out.zero_())
    return work


WORKLOADS: dict[str, Callable[[], Workload]] = {
    **{f.__name__: f for f in (gelu, stencil, running_sums, column_scan)},
    **{f.__name__: f for f in (guarded_rows, column_total, substitute, locked_add)},
    **{f"{name}_{n}": partial(rows, name, n=n) for name in ROW_KERNELS for n in (197, 4097, 32001)},
}
