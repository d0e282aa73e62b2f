"""The kernels of packed.tile, against the same work unpacked."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from workloads import BENCH, Workload, kernel, randn

PACKED = BENCH / "packed.tile"


def sm_count() -> int:
    return int(torch.cuda.get_device_properties().multi_processor_count)


def starts(count: int, length: int) -> torch.Tensor:
    return torch.arange(count + 1, device="cuda", dtype=torch.int32) * length


def packed_attention(batch: int = 4, length: int = 4096, heads: int = 32) -> Workload:
    q, k, v, out = (randn(batch * length, heads, 128) for _ in range(4))
    unpacked = [x.view(batch, length, heads, 128).transpose(1, 2) for x in (q, k, v)]

    def in_cudnn() -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(*unpacked, is_causal=True).transpose(1, 2).reshape(out.shape)

    ours, work = partial(kernel("packed_attention", PACKED), longest=length), 2 * batch * heads * length**2 * 128
    return Workload(ours, (q, k, v, starts(batch, length)), out, work, "TFLOP/s", in_cudnn, {"cudnn": in_cudnn})


def groups(as_lists: bool, count: int = 8, n: int = 2048) -> Workload:
    a, b, c = (randn(count * n, n) for _ in range(3))
    lists = [list(x.split(n)) for x in (a, b, c)]
    launch = partial(kernel("grouped_matmul" if as_lists else "sliced_matmul", PACKED), grid=sm_count())

    def in_cublas() -> torch.Tensor:
        return torch.bmm(a.view(count, n, n), b.view(count, n, n)).view(c.shape)

    ours = (lambda *_: launch(*lists)) if as_lists else launch
    return Workload(ours, (a, b, starts(count, n)), c, 2 * count * n**3, "TFLOP/s", in_cublas, {"cublas": in_cublas})


def paired_matmul(n: int = 4096) -> Workload:
    a, b = randn(n, n), randn(n, n)
    ours, peer = partial(kernel("paired_matmul", PACKED), grid=sm_count() // 2), partial(torch.mm, a, b)
    return Workload(ours, (a, b), peer(), 2 * n**3, "TFLOP/s", peer, {"cublas": peer})


def split_matmul(n: int = 1024, depth: int = 16384) -> Workload:
    a, b, add = randn(n, depth), randn(depth, n), kernel("split_matmul", PACKED)
    peer, c = partial(torch.mm, a, b), randn(n, n, dtype=torch.float32)
    work = 2 * n * n * depth
    return Workload(lambda a, b, c: add(a, b, c.zero_(), 4), (a, b), c, work, "TFLOP/s", peer, {"cublas": peer})


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "packed_attention": packed_attention,
    "sliced_matmul": partial(groups, False),
    "grouped_matmul": partial(groups, True),
    "paired_matmul": paired_matmul,
    "split_matmul": split_matmul,
}
