"""Loops of MMAs as users write them, from mma_loops.tile and training.tile, and attention at other shapes."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from workloads import BENCH, Workload, attention, kernel, randn

LOOPS, TRAINING = BENCH / "mma_loops.tile", BENCH / "training.tile"


def attention_with(backend: SDPBackend, *arrays: torch.Tensor, causal: bool = False) -> torch.Tensor:
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(*arrays, is_causal=causal)


def backward(causal: bool, one_pass: bool, b: int = 4, h: int = 32, s: int = 4096, d: int = 128) -> Workload:
    q, k, v, do, o = (randn(b, h, s, d) for _ in range(5))
    lse, delta = (randn(b, h, s, dtype=torch.float32) for _ in range(2))
    grads, sums = randn(3, b, h, s, d), randn(b, h, s, d, dtype=torch.float32) if one_pass else None
    forward, prepare, dkdv, dq, finish = (
        kernel(f"fa_{name}", TRAINING) for name in ("fwd", "delta", "dkdv", "dq", "finish")
    )
    forward(q, k, v, o, lse, None, s, causal)
    leaves = [x.clone().requires_grad_() for x in (q, k, v)]
    peer_out = attention_with(SDPBackend.CUDNN_ATTENTION, *leaves, causal=causal)

    def ours(out: torch.Tensor) -> None:
        prepare(o, do, delta, sums)
        dkdv(q, k, v, do, lse, delta, out[1], out[2], sums, None, s, causal)
        if one_pass:
            finish(sums, out[0])
        else:
            dq(q, k, v, do, lse, delta, out[0], None, s, causal)

    def cudnn() -> tuple[torch.Tensor, ...]:
        return tuple(torch.autograd.grad(peer_out, leaves, do, retain_graph=True))

    flops = 10 * b * h * s * s * d / (2 if causal else 1)
    return Workload(
        ours, (), grads, flops, "TFLOP/s", cudnn, {"cudnn": cudnn}, compared=lambda parts: torch.stack([*parts]).float()
    )


def packed_backward(b: int = 4, h: int = 32, s: int = 4096, d: int = 128) -> Workload:
    """Causal, against the same kernels on the same sequences as a batch."""
    forward, prepare, dkdv, dq = (kernel(f"fa_{name}", TRAINING) for name in ("fwd", "delta", "dkdv", "dq"))
    q, k, v, do, o = (randn(1, h, b * s, d) for _ in range(5))
    lse, delta = (randn(1, h, b * s, dtype=torch.float32) for _ in range(2))
    starts, grads, wanted = torch.arange(b + 1, device="cuda").int() * s, randn(3, *q.shape), randn(3, *q.shape)
    forward(q, k, v, o, lse, starts, s, True)
    prepare(o, do, delta)
    packed = [q, k, v, do, lse, delta]
    batched = [x[0].unflatten(1, (b, s)).transpose(0, 1) for x in (*packed, *wanted)]

    def run(arrays: list[torch.Tensor], cu: torch.Tensor | None) -> torch.Tensor:
        dkdv(*arrays[:6], *arrays[7:], None, cu, s, True)
        dq(*arrays[:7], cu, s, True)
        return wanted

    peer, flops = partial(run, batched, None), 5 * b * h * s * s * d
    return Workload(lambda out: run([*packed, *out], starts), (), grads, flops, "TFLOP/s", peer, {"unpacked": peer})


def textbook(with_bias: bool) -> Workload:
    work, ours = attention(), kernel("textbook_attention", LOOPS)
    bias = [randn(4096, 4096)] if with_bias else []
    cudnn = partial(attention_with, SDPBackend.CUDNN_ATTENTION, *work.inputs, *bias)
    return Workload(
        lambda *arrays: ours(*arrays, *bias), work.inputs, work.out, work.work, work.unit, cudnn, {"cudnn": cudnn}
    )


def attend(**constants: object) -> Workload:
    q, k, v = (randn(32, 4096, 128) for _ in range(3))
    cudnn = partial(attention_with, SDPBackend.CUDNN_ATTENTION, q[None], k[None], v[None])
    ours = partial(kernel("attend", LOOPS), grid=(4096 // int(str(constants["TM"])), 32), TN=128)
    return Workload(
        ours, (q, k, v), torch.empty_like(q), 4 * q.numel() * 4096, "TFLOP/s", cudnn, {"cudnn": cudnn}, constants
    )


def shaped_attention(b: int, h: int, s: int, d: int, keys: int | None = None, heads_inside: bool = False) -> Workload:
    lengths = (s, keys or s, keys or s, s)
    q, k, v, out = (randn(b, n, h, d).transpose(1, 2) if heads_inside else randn(b, h, n, d) for n in lengths)
    backends = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}
    peers: dict[str, Callable[[], torch.Tensor]] = {
        name: partial(attention_with, backend, q, k, v) for name, backend in backends.items()
    }
    return Workload(kernel("attention"), (q, k, v), out, 4 * q.numel() * k.shape[2], "TFLOP/s", peers["flash"], peers)


def wide_cache(b: int = 132, s: int = 4096) -> Workload:
    """Decoding with a cache that is both the keys and the values. The peer loads it once, and ours twice."""
    q, k = randn(b, 16, 512), randn(b, s, 512)
    out, other = (randn(b, 16, 512, dtype=torch.float32) for _ in range(2))
    ours = partial(kernel("wide_cache", LOOPS), grid=b, TN=128)

    def once() -> torch.Tensor:
        ours(q, k, k, other, TWICE=0)
        return other

    def reference() -> torch.Tensor:
        return torch.exp2(q.float() @ k.float().mT * 0.05) @ k.float()

    return Workload(ours, (q, k, k), out, k.nbytes, "TB/s", reference, {"once": once}, {"TWICE": 1})


def gram(rows: int = 8192, n: int = 2048) -> Workload:
    x, y = randn(rows, n), randn(rows, n)
    peer, ours = (
        partial(torch.mm, x.T, y),
        partial(kernel("gram", LOOPS), count=rows, WHERE=1, grid=(n // 128, n // 128)),
    )
    return Workload(ours, (x, y), peer(), 2 * rows * n * n, "TFLOP/s", peer, {"cublas": peer})


def block_scaled(n: int = 4096, k: int = 7168) -> Workload:
    """The peer has no scales, so ours are ones."""
    a, b = (randn(n, k, dtype=torch.float8_e4m3fn) for _ in range(2))
    a_scale, b_scale, one = (torch.ones(shape, device="cuda") for shape in ((n, k // 128), (n // 128, k // 128), ()))
    peer = partial(torch._scaled_mm, a, b.T, one, one, out_dtype=torch.bfloat16)
    ours = kernel("block_scaled", LOOPS)
    return Workload(ours, (a, a_scale, b, b_scale), peer(), 2 * n * n * k, "TFLOP/s", peer, {"cublas": peer})


def int4_linear(m: int = 16, n: int = 28672, k: int = 4096) -> Workload:
    """The peer is our own kernel on the same weights, kept in eight bits."""
    x, packed = randn(m, k), torch.randint(256, (n, k // 2), dtype=torch.uint8, device="cuda")
    weights = torch.stack((packed & 15, packed >> 4), 2).view(n, k).to(torch.int8) - 8
    scales, out, other, wide = randn(n), randn(m, n), randn(m, n), kernel("w8_linear", LOOPS)

    def int8() -> torch.Tensor:
        wide(x, weights, scales, other)
        return other

    inputs = (x, packed, scales[:, None].repeat(1, k // 128))
    return Workload(
        kernel("w4_linear", LOOPS),
        inputs,
        out,
        2 * m * n * k,
        "TFLOP/s",
        lambda: x.float() @ (weights * scales[:, None].float()).T,
        {"int8": int8},
    )


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "backward": partial(backward, False, False),
    "backward_causal": partial(backward, True, False),
    "backward_one_pass": partial(backward, False, True),
    "backward_one_pass_causal": partial(backward, True, True),
    "backward_packed": packed_backward,
    "textbook_attention": partial(textbook, False),
    "textbook_attention_bias": partial(textbook, True),
    "attend_occupancy_2": partial(attend, TM=64, occupancy=2),
    "attend_256_rows": partial(attend, TM=256),
    **{f"attention_dim_{d}": partial(shaped_attention, 4, 16, 4096, d) for d in (72, 80, 96, 256)},
    "attention_197": partial(shaped_attention, 128, 12, 197, 64),
    "attention_77_keys": partial(shaped_attention, 16, 16, 4096, 64, 77),
    "attention_heads_inside": partial(shaped_attention, 8, 32, 2048, 128, heads_inside=True),
    "wide_cache": wide_cache,
    "gram_gathered": gram,
    "matmul_fp8_block_scaled": block_scaled,
    "int4_linear_16": int4_linear,
}
