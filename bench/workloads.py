"""What tilec is measured on, each with the peers that a user would pick instead."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import triton
from torch.nn.attention import SDPBackend, sdpa_kernel
from triton.tools.tensor_descriptor import TensorDescriptor

import tilec
import triton_peers

BENCH = Path(__file__).parent
EXAMPLES = BENCH.parent / "examples"
BF16 = torch.bfloat16
Run = Callable[[], torch.Tensor]


@dataclass
class Workload:
    kernel: Any
    inputs: tuple[torch.Tensor, ...]
    out: torch.Tensor
    work: float  # bytes moved or floating-point operations
    unit: str
    reference: Run
    peers: dict[str, Run]
    constants: dict[str, object] = field(default_factory=dict)
    # Built only when it is wanted, since its search takes seconds.
    triton: Callable[[], Callable[[], object]] | None = None
    compared: Callable[[torch.Tensor], torch.Tensor] = torch.Tensor.float  # what is checked of a result

    def ours(self, **overrides: object) -> torch.Tensor:
        self.kernel(*self.inputs, self.out, **self.constants, **overrides)
        return self.out


def randn(*shape: int, dtype: torch.dtype = BF16) -> torch.Tensor:
    return torch.randn(*shape, device="cuda").to(dtype)


def kernel(name: str, source: Path | None = None, target: str | None = None) -> Any:
    return getattr(tilec.load(source or f"kernels.{name}", target=target), name)


def add(source: Path | None = None, n: int = 1 << 26) -> Workload:
    x, y, out = (randn(n, dtype=torch.float32) for _ in range(3))

    def launch(block: int, warps: int) -> None:
        triton_peers.add[(triton.cdiv(n, block),)](x, y, out, n, block, num_warps=warps)

    search = partial(triton_peers.fastest, launch, [(1024, 4), (2048, 8), (4096, 8)])
    return Workload(
        kernel("add", source), (x, y), out, 12 * n, "TB/s", lambda: x + y, {"torch": lambda: x + y}, {}, search
    )


def rows(name: str, source: Path | None = None, n: int = 4096) -> Workload:
    m = (1 << 26) // n
    vectors = {"softmax": 0, "rms_norm": 1, "layer_norm": 2}[name]
    inputs, out = (randn(m, n), *(randn(n) for _ in range(vectors))), randn(m, n)

    def in_torch(x: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
        if name == "softmax":
            return x.softmax(1)
        return F.rms_norm(x, (n,), weights[0], 1e-6) if name == "rms_norm" else F.layer_norm(x, (n,), *weights)

    def launch(warps: int) -> None:
        getattr(triton_peers, name)[(m,)](*inputs, out, n, triton.next_power_of_2(n), num_warps=warps)

    warps = [(1,), (2,), (4,)] if n <= 1024 else [(4,), (8,), (16,)] if n <= 16384 else [(16,), (32,)]
    return Workload(
        kernel(name, source),
        inputs,
        out,
        4 * m * n,
        "TB/s",
        lambda: in_torch(*(t.float() for t in inputs)),
        {"torch": lambda: in_torch(*inputs)},
        triton=partial(triton_peers.fastest, launch, warps),
    )


def narrow_transpose(m: int = 1 << 24, n: int = 3) -> Workload:
    x, out = randn(m, n), randn(n, m)
    peers = {"torch": lambda: x.T.contiguous()}
    return Workload(kernel("transpose"), (x,), out, 4 * m * n, "TB/s", lambda: x.T, peers)


def transpose(source: Path | None = None, n: int = 8192) -> Workload:
    x, out = randn(n, n), randn(n, n)

    def launch(block: int, warps: int) -> None:
        triton_peers.transpose[(n // block, n // block)](x, out, n, block, num_warps=warps)

    search = partial(triton_peers.fastest, launch, [(64, 4), (64, 8), (128, 8)])
    peers = {"torch": lambda: x.T.contiguous()}
    return Workload(kernel("transpose", source), (x,), out, 4 * n * n, "TB/s", lambda: x.T, peers, {}, search)


def matmul(
    m: int,
    n: int,
    k: int,
    dtype: torch.dtype = BF16,
    transposed: bool = False,
    batch: tuple[int, ...] = (),
    target: str | None = None,
    tf32: bool = False,
) -> Workload:
    """With `transposed`, B is stored as (N, K), which cuBLAS requires for 8-bit operands."""
    scale = 32 if dtype == torch.int8 else 1
    a = (randn(*batch, m, k) * scale).to(dtype)
    b = (randn(*batch, n, k) * scale).to(dtype).mT if transposed else randn(*batch, k, n, dtype=dtype)
    one = torch.ones((), device="cuda")

    def cublas() -> torch.Tensor:
        if dtype == torch.float8_e4m3fn:
            return torch._scaled_mm(a, b, one, one, out_dtype=BF16)
        torch.backends.cuda.matmul.allow_tf32 = tf32
        return torch._int_mm(a, b) if dtype == torch.int8 else a @ b

    return Workload(
        kernel("matmul", target=target),
        (a, b),
        torch.empty_like(cublas()),
        2 * a.numel() * n,
        "TFLOP/s",
        lambda: a.double() @ b.double(),
        {"cublas": cublas},
        {"tf32": True} if tf32 else {},
    )


def triton_matmul(
    a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, bm: int, bn: int, warps: int, stages: int
) -> None:
    n, sms = len(a), torch.cuda.get_device_properties(0).multi_processor_count
    views = (TensorDescriptor.from_tensor(t, box) for t, box in ((a, [bm, 64]), (b, [64, bn]), (out, [bm, bn])))
    triton_peers.matmul[(min(sms, n // bm * (n // bn)),)](
        *views, n, sms, bm, bn, 64, num_warps=warps, num_stages=stages
    )


def square_matmul(n: int) -> Workload:
    work = matmul(n, n, n)
    configs = [(128, 256, 8, 3), (128, 256, 8, 4), (128, 128, 4, 4), (128, 128, 8, 5)]
    work.triton = partial(
        triton_peers.fastest, partial(triton_matmul, work.inputs[0], work.inputs[1], work.out), configs
    )
    return work


def linear(form: str, n: int = 4096) -> Workload:
    x, w, bias = randn(n, n), randn(n, n) / n**0.5, randn(n)

    def in_torch(*inputs: torch.Tensor) -> torch.Tensor:
        return F.gelu(F.linear(*inputs), approximate="none" if form == "erf" else "tanh")

    return Workload(
        kernel("linear", BENCH / "linear.tile"),
        (x, w, bias),
        randn(n, n),
        2 * n**3,
        "TFLOP/s",
        lambda: in_torch(x.double(), w.double(), bias.double()),
        {"torch": lambda: in_torch(x, w, bias)},
        {"form": form},
    )


def triton_attention(
    tensors: tuple[torch.Tensor, ...], causal: bool, bm: int, bn: int, warps: int, stages: int
) -> None:
    b, h, s, d = tensors[0].shape
    views = (
        TensorDescriptor.from_tensor(t.view(-1, d), [n, d]) for t, n in zip(tensors, (bm, bn, bn, bm), strict=True)
    )
    triton_peers.attention[(s // bm, b * h)](
        *views, s, 1.4426950409 / d**0.5, d, bm, bn, causal, num_warps=warps, num_stages=stages
    )


def attention(
    causal: bool = False, b: int = 4, s: int = 4096, d: int = 128, key_heads: int = 32, queries: int | None = None
) -> Workload:
    h, n = 32, queries or s
    q, k, v, out = randn(b, h, n, d), randn(b, key_heads, s, d), randn(b, key_heads, s, d), randn(b, h, n, d)

    def cudnn() -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=key_heads != h)

    def reference() -> torch.Tensor:
        keys, values = (t.float().repeat_interleave(h // key_heads, 1) for t in (k, v))
        with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
            return F.scaled_dot_product_attention(q.float(), keys, values, is_causal=causal)

    flops = 4 * b * h * n * s * d / (2 if causal else 1)
    return Workload(
        kernel("attention"), (q, k, v), out, flops, "TFLOP/s", reference, {"cudnn": cudnn}, {"causal": causal}
    )


def standard_attention(causal: bool) -> Workload:
    work = attention(causal)
    configs = [(128, 128, 8, 2), (128, 128, 8, 3), (128, 64, 8, 3), (64, 64, 4, 3)]
    work.triton = partial(triton_peers.fastest, partial(triton_attention, (*work.inputs, work.out), causal), configs)
    return work


def uniform(n: int = 1 << 26) -> Workload:
    """The generators' streams differ, so it is their quantiles that are checked."""
    out = randn(n, dtype=torch.float32)
    return Workload(
        kernel("uniform", BENCH / "science.tile"),
        (),
        out,
        4 * n,
        "TB/s",
        lambda: torch.arange(n, device="cuda") / n,
        {"torch": lambda: torch.rand(n, out=out)},
        {"seed": 2024},
        compared=lambda values: values.sort().values,
    )


def complex_multiply(n: int = 1 << 25) -> Workload:
    x, y, out = (torch.randn(n, dtype=torch.complex64, device="cuda") for _ in range(3))
    ours, peers = kernel("multiply", BENCH / "science.tile"), {"torch": lambda: torch.mul(x, y, out=out)}
    return Workload(ours, (x, y), out, 24 * n, "TB/s", lambda: x * y, peers, compared=torch.view_as_real)


def example(name: str, build: Callable[[], Workload]) -> Workload:
    """The cuTile-style kernel in examples/, against the standard library's."""
    standard = build()
    return Workload(
        kernel(name, EXAMPLES / f"{name}.tile"),
        standard.inputs,
        standard.out,
        standard.work,
        standard.unit,
        standard.reference,
        {"stdlib": standard.ours},
        standard.constants,
    )


ROW_KERNELS = ("softmax", "rms_norm", "layer_norm")
GATHERS = BENCH / "gathers.tile"
WORKLOADS: dict[str, Callable[[], Workload]] = {
    "add": add,
    **{name: partial(rows, name) for name in ROW_KERNELS},
    "transpose": transpose,
    "transpose_narrow": narrow_transpose,
    "add_gather": partial(add, GATHERS),
    **{f"{name}_gather": partial(rows, name, GATHERS) for name in ROW_KERNELS},
    "transpose_gather": partial(transpose, GATHERS),
    **{f"{name}_{n}": partial(rows, name, n=n) for name in ROW_KERNELS for n in (1000, 5120, 65536)},
    **{f"{name}_{n}": partial(rows, name, n=n) for name in ROW_KERNELS for n in (1025, 50257)},
    **{f"softmax_gather_{n}": partial(rows, "softmax", GATHERS, n) for n in (1000, 5120, 65536)},
    **{f"matmul_{n}": partial(square_matmul, n) for n in (2048, 4096, 8192)},
    **{f"matmul_{n}": partial(matmul, n, n, n) for n in (768, 1024, 1536, 4095)},
    "matmul_16x8192x8192": partial(matmul, 16, 8192, 8192),
    "matmul_4096x1x4096": partial(matmul, 4096, 1, 4096),
    "matmul_256x256x16384": partial(matmul, 256, 256, 16384),
    "matmul_4096x14336x4096": partial(matmul, 4096, 14336, 4096),
    "matmul_5000x3000x4104": partial(matmul, 5000, 3000, 4104),
    "matmul_transposed": partial(matmul, 4096, 4096, 4096, transposed=True),
    "matmul_batched": partial(matmul, 1024, 1024, 1024, batch=(32,)),
    "matmul_float16": partial(matmul, 4096, 4096, 4096, torch.float16),
    "matmul_tf32": partial(matmul, 4096, 4096, 4096, torch.float32, tf32=True),
    "matmul_tf32_transposed": partial(matmul, 4096, 4096, 4096, torch.float32, transposed=True, tf32=True),
    "matmul_float32": partial(matmul, 4096, 4096, 4096, torch.float32),
    "matmul_float64": partial(matmul, 4096, 4096, 4096, torch.float64),
    "matmul_fp8": partial(matmul, 4096, 4096, 4096, torch.float8_e4m3fn, transposed=True),
    "matmul_int8": partial(matmul, 4096, 4096, 4096, torch.int8, transposed=True),
    "matmul_sm_80": partial(matmul, 4096, 4096, 4096, target="sm_80"),
    **{f"linear_gelu_{form}": partial(linear, form) for form in ("erf", "tanh", "fast_tanh")},
    "attention": partial(standard_attention, False),
    "attention_causal": partial(standard_attention, True),
    "attention_dim_64": partial(attention, d=64),
    "attention_1024": partial(attention, b=16, s=1024),
    "attention_16384": partial(attention, b=1, s=16384),
    "attention_grouped": partial(attention, key_heads=8),
    "attention_decode_16": partial(attention, b=16, key_heads=8, queries=1),
    "attention_decode_1": partial(attention, b=1, key_heads=8, queries=1),
    "uniform": uniform,
    "complex_multiply": complex_multiply,
    "example_matmul": partial(example, "matmul", partial(matmul, 4096, 4096, 4096)),
    "example_attention": partial(example, "attention", attention),
    "example_attention_causal": partial(example, "attention", partial(attention, True)),
}
