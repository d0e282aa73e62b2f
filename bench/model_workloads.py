"""Kernels that users write for themselves, from models.tile and examples/, against PyTorch's own."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F

from workloads import BENCH, BF16, EXAMPLES, Run, Workload, kernel, matmul, randn

MODELS = BENCH / "models.tile"


def streaming(name: str, inputs: tuple[torch.Tensor, ...], peer: Run) -> Workload:
    out = torch.empty_like(peer())
    moved = sum(x.nbytes for x in (*inputs, out))
    return Workload(kernel(name, MODELS), inputs, out, moved, "TB/s", peer, {"torch": peer})


def matrix_vector() -> Workload:
    a, x = randn(16384, 4096), randn(4096)
    return streaming("matrix_vector", (a, x), lambda: a @ x)


def column_sums() -> Workload:
    x = randn(8192, 8192)
    return streaming("column_sums", (x,), lambda: x.sum(0))


def looped_layer_norm(n: int = 4096) -> Workload:
    x, w, b = randn(16384, n), randn(n), randn(n)
    return streaming("looped_layer_norm", (x, w, b), lambda: F.layer_norm(x, (n,), w, b))


def persistent_rms_norm(n: int = 4096) -> Workload:
    x, w = randn(16384, n), randn(n)
    return streaming("persistent_rms_norm", (x, w), lambda: F.rms_norm(x, (n,), w, 1e-6))


def swiglu(n: int = 11008) -> Workload:
    x = randn(4096, 2 * n)
    return streaming("swiglu", (x,), lambda: F.silu(x[:, :n]) * x[:, n:])


def index_add(dtype: torch.dtype, n: int = 2048) -> Workload:
    x, ids = randn(16384, n, dtype=dtype), torch.randint(n, (16384,), device="cuda")
    work = streaming("index_add", (x, ids), lambda: x.new_zeros(n, n).index_add_(0, ids, x))
    add = work.kernel
    work.kernel = lambda x, ids, out: add(x, ids, out.zero_())
    return work


def histogram(bins: int = 256, name: str = "histogram") -> Workload:
    x, counts = randn(1 << 24, dtype=torch.float32), torch.empty(bins, dtype=torch.int32, device="cuda")
    count, peer = kernel(name, EXAMPLES / f"{name}.tile"), partial(torch.histc, x, bins, -4, 4)
    return Workload(
        lambda x, out: count(x, out.zero_(), -4.0, 4.0), (x,), counts, x.nbytes, "TB/s", peer, {"torch": peer}
    )


def int4_matmul(m: int, n: int, rows: int, columns: int) -> Workload:
    """The peer's weights are already float16."""
    half = torch.float16
    a, scales = randn(m, n, dtype=half), randn(n // 64, n, dtype=half)
    packed = torch.randint(256, (n // 2, n), dtype=torch.uint8, device="cuda")
    weights = (torch.stack((packed & 15, packed >> 4), 1).view(n, n).half() - 8) * scales.repeat_interleave(64, 0)
    ours, peer = kernel("int4_matmul", MODELS), partial(torch.mm, a, weights)
    tiles: dict[str, object] = {"TM": rows, "TN": columns}
    return Workload(ours, (a, packed, scales), peer(), 2 * m * n * n, "TFLOP/s", peer, {"cublas": peer}, tiles)


def conv3d(n: int = 128) -> Workload:
    x, w = randn(4, 32, 32, 32, n), randn(27, n, n)
    filters = w.view(3, 3, 3, n, n).permute(4, 3, 0, 1, 2).contiguous(memory_format=torch.channels_last_3d)

    def cudnn() -> torch.Tensor:
        return F.conv3d(x.permute(0, 4, 1, 2, 3), filters, padding=1).permute(0, 2, 3, 4, 1)

    ours, flops = kernel("conv3d", EXAMPLES / "conv3d.tile"), 2 * x.numel() * 27 * n
    tiles: dict[str, object] = {"TM": 128, "TN": 128, "TK": 64}
    return Workload(ours, (x, w), torch.empty_like(x), flops, "TFLOP/s", cudnn, {"cudnn": cudnn}, tiles)


def experts(tokens: int = 16384, n: int = 4096, count: int = 8) -> Workload:
    x, weights, gates = randn(tokens, n), randn(count, n, n), torch.ones(tokens, device="cuda")
    slots, out = torch.randperm(tokens, device="cuda"), randn(tokens, n)
    owners = torch.arange(count, device="cuda").repeat_interleave(tokens // count // 128)
    routed = kernel("routed_matmul", EXAMPLES / "mixture_of_experts.tile")

    def in_torch() -> torch.Tensor:
        return torch.empty_like(out).index_copy_(0, slots, (x[slots].view(count, -1, n) @ weights.mT).view(tokens, n))

    ours, inputs = partial(routed, top_k=1, TM=128, TN=256), (x, weights, gates, slots.int(), owners.int())
    return Workload(ours, inputs, out, 2 * tokens * n * n, "TFLOP/s", in_torch, {"torch": in_torch})


def large_tiles() -> Workload:
    work = matmul(4096, 4096, 4096)
    work.kernel, work.constants = kernel("matmul", EXAMPLES / "matmul.tile"), {"tm": 256, "tn": 256}
    return work


WORKLOADS: dict[str, Callable[[], Workload]] = {
    **{f.__name__: f for f in (matrix_vector, column_sums, looped_layer_norm, persistent_rms_norm, swiglu)},
    "index_add": partial(index_add, BF16),
    "index_add_float32": partial(index_add, torch.float32),
    "histogram": histogram,
    "histogram_scratch": partial(histogram, name="block_histogram"),
    "int4_matmul_4096": partial(int4_matmul, 4096, 4096, 256, 128),
    "int4_matmul_16x8192x8192": partial(int4_matmul, 16, 8192, 16, 64),
    "conv3d": conv3d,
    "experts": experts,
    "example_matmul_256x256": large_tiles,
}
