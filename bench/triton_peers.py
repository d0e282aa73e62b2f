"""The Triton kernels that tilec is measured against, and the search for their best configuration."""

from collections.abc import Callable, Sequence

import triton
import triton.language as tl


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    j = tl.arange(0, B)
    at = tl.program_id(0) * n + j
    v = tl.load(x + at, j < n, -float("inf")).to(tl.float32)
    e = tl.exp(v - tl.max(v))
    tl.store(out + at, e / tl.sum(e), j < n)


@triton.jit
def rms_norm(x: tl.tensor, w: tl.tensor, out: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    j = tl.arange(0, B)
    at = tl.program_id(0) * n + j
    v = tl.load(x + at, j < n, 0).to(tl.float32)
    tl.store(out + at, v * tl.rsqrt(tl.sum(v * v) / n + 1e-6) * tl.load(w + j, j < n), j < n)


@triton.jit
def layer_norm(x: tl.tensor, w: tl.tensor, b: tl.tensor, out: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    j = tl.arange(0, B)
    at = tl.program_id(0) * n + j
    v = tl.load(x + at, j < n, 0).to(tl.float32)
    centred = tl.where(j < n, v - tl.sum(v) / n, 0)
    scale = tl.rsqrt(tl.sum(centred * centred) / n + 1e-5)
    tl.store(out + at, centred * scale * tl.load(w + j, j < n) + tl.load(b + j, j < n), j < n)


@triton.jit
def transpose(x: tl.tensor, out: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    i = tl.program_id(0) * B + tl.arange(0, B)[:, None]
    j = tl.program_id(1) * B + tl.arange(0, B)[None, :]
    inside = (i < n) & (j < n)
    tl.store(out + j * n + i, tl.load(x + i * n + j, inside), inside)


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    n: tl.tensor,
    SMS: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    rows, cols = tl.cdiv(n, BM), tl.cdiv(n, BN)
    for t in tl.range(tl.program_id(0), rows * cols, SMS, flatten=True):
        first = t // (8 * cols) * 8
        height = min(rows - first, 8)
        i, j = (first + t % height) * BM, t % (8 * cols) // height * BN
        acc = tl.zeros((BM, BN), tl.float32)
        for k in range(tl.cdiv(n, BK)):
            acc = tl.dot(a.load([i, k * BK]), b.load([k * BK, j]), acc)
        c.store([i, j], acc.to(tl.bfloat16))


@triton.jit
def attend(
    state: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    base: tl.tensor,
    rows: tl.tensor,
    lo: tl.tensor,
    hi: tl.tensor,
    scale: tl.tensor,
    BN: tl.constexpr,
    MASK: tl.constexpr,
) -> tl.tensor:
    acc, total, top = state
    for j in range(lo, hi, BN):
        s = tl.dot(q, k.load([base + j, 0]).T)
        if MASK:
            s = tl.where(rows[:, None] >= j + tl.arange(0, BN)[None, :], s, -1e30)
        new_top = tl.maximum(top, tl.max(s, 1) * scale)
        p = tl.exp2(s * scale - new_top[:, None])
        shrink = tl.exp2(top - new_top)
        total = total * shrink + tl.sum(p, 1)
        acc = tl.dot(p.to(tl.bfloat16), v.load([base + j, 0]), acc * shrink[:, None])
        top = new_top
    return acc, total, top


@triton.jit
def attention(
    qd: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    S: tl.tensor,
    scale: tl.tensor,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    CAUSAL: tl.constexpr,
) -> None:
    m, base = tl.program_id(0) * BM, tl.program_id(1) * S
    q, rows = qd.load([base + m, 0]), m + tl.arange(0, BM)
    state = tl.zeros((BM, D), tl.float32), tl.zeros((BM,), tl.float32), tl.full((BM,), -float("inf"), tl.float32)
    state = attend(state, q, k, v, base, rows, 0, m if CAUSAL else S, scale, BN, False)
    if CAUSAL:
        state = attend(state, q, k, v, base, rows, m, m + BM, scale, BN, True)
    out.store([base + m, 0], (state[0] / state[1][:, None]).to(tl.bfloat16))


def fastest(launch: Callable[..., object], configs: Sequence[tuple[int, ...]]) -> Callable[[], object]:
    """`launch` with the best of `configs`."""

    def cost(config: tuple[int, ...]) -> float:
        try:
            return float(triton.testing.do_bench(lambda: launch(*config), warmup=2, rep=8, return_mode="median"))
        except triton.OutOfResources:
            return float("inf")

    best = min(configs, key=cost)
    return lambda: launch(*best)
