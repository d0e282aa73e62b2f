"""Races show only on a full card, and only now and then. So each kernel with pipelined loads runs a hundred times."""

import functools
import itertools
import math
import re
from pathlib import Path

import numpy as np
import pytest

from harness import encode
from harness.soak import soak
from random_kernels.case import Launch
from random_kernels.statements import generate_pipelined

pytestmark = [pytest.mark.devices("cuda"), pytest.mark.timeout(600)]

EXAMPLES = Path(__file__).parents[2] / "examples"
BLOCKS = 1056  # an H100 holds at most 264 of these kernels' blocks


@functools.cache
def pool(dtype):
    return encode(np.random.default_rng(0).standard_normal(300_007) * (30 if "int" in dtype else 1), dtype)


def normal(*shape, dtype="float16"):
    return np.resize(pool(dtype), shape).view(pool(dtype).dtype)


def out(*shape, dtype="float16"):
    return np.zeros(shape, pool(dtype).dtype)


OPERANDS = {
    "float16": ("float16", "float16", {}),
    "bfloat16": ("bfloat16", "bfloat16", {}),
    "float32": ("float32", "float32", {}),
    "tfloat32": ("float32", "float32", {"tf32": True}),
    "float64": ("float64", "float64", {}),
    "int8": ("int8", "int32", {}),
    "float8_e4m3fn": ("float8_e4m3fn", "float16", {}),
    "float8_e5m2": ("float8_e5m2", "float16", {}),
}


@pytest.mark.parametrize("transposed", [False, True], ids=["b", "b.T"])
@pytest.mark.parametrize("kind", OPERANDS)
def test_matmul_at_its_defaults(device, kind, transposed):
    dtype, result, options = OPERANDS[kind]
    m, n, k = (2048, 2048, 2048) if result in ("float32", "float64") else (4096, 4096, 1024)
    b = normal(n, k, dtype=dtype).T if transposed else normal(k, n, dtype=dtype)
    soak(device.load("kernels.matmul").matmul, normal(m, k, dtype=dtype), b, out(m, n, dtype=result), **options)


@pytest.mark.parametrize(
    ("shape", "tiles"),
    [
        ((2048, 2048, 2048), {"TM": 16, "TN": 32, "TK": 128}),
        ((2048, 2048, 2048), {"TM": 32, "TN": 32, "TK": 32}),
        ((2048, 2048, 2048), {"TM": 64, "TN": 64, "TK": 64}),
        ((4096, 4096, 1024), {"TM": 256, "TN": 128, "TK": 64, "num_ctas": 2}),
        ((3001, 3003, 1001), {}),
        ((3000, 3004, 1004), {}),
        ((1, 65536, 512), {}),
    ],
    ids=str,
)
def test_matmul_with_other_tiles_and_shapes(device, shape, tiles):
    m, n, k = shape
    soak(device.load("kernels.matmul").matmul, normal(m, k), normal(k, n), out(m, n), **tiles)


@pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])
@pytest.mark.parametrize(
    ("dtype", "queries", "dim", "tiles"),
    [
        ("float16", 1024, 64, {}),
        ("bfloat16", 1024, 128, {}),
        ("float32", 512, 64, {}),
        ("float64", 256, 32, {}),
        ("bfloat16", 1, 128, {}),
        ("float16", 512, 128, {"TM": 32, "TN": 32}),
    ],
    ids=str,
)
def test_attention(device, dtype, queries, dim, tiles, causal):
    batch, keys = (4, queries) if queries > 1 else (64, 256)
    q, k = normal(batch, 32, queries, dim, dtype=dtype), normal(batch, 8, keys, dim, dtype=dtype)
    soak(device.load("kernels.attention").attention, q, k, k.copy(), out(*q.shape, dtype=dtype), causal, **tiles)


CHAINED = """
@grid(a.shape[0] // TM)
kernel chained(a, b, c, TM: Constant[int], TN: Constant[int]):
    mine, acc = load(a, (bid(0), 0), (TM, 128)), zeros((TM, 128), float32)
    for j in range(b.shape[0] // TN):
        t = load(b, (j, 0), (TN, 128)).astype(a.dtype)
        acc = mma(mma(mine, t.T, zeros((TM, TN), float32)).astype(a.dtype), t, acc)
    store(c, (bid(0), 0), acc)
"""


@pytest.mark.parametrize("stored", ["bfloat16", "int8"])
@pytest.mark.parametrize("tile", [(16, 32), (32, 32), (32, 64), (64, 64), (128, 128)], ids=str)
def test_a_stage_that_two_products_read(device, tile, stored):
    a, b = normal(65536, 128, dtype="bfloat16"), normal(2048, 128, dtype=stored)
    soak(device.load(CHAINED).chained, a, b, out(65536, 128, dtype="float32"), *tile)


def test_a_bundle_from_before_the_fence(device):
    kernel = device.load(Path(__file__).parents[1] / "runtime/version1_race.tileb").product
    soak(kernel, normal(2048, 4096), normal(4096, 2048), out(2048, 2048, dtype="float32"))


def singles(*shape):
    return normal(*shape, dtype="float32")


def counting(*shape):
    return np.random.default_rng(0).permutation(math.prod(shape)).astype(np.int32).reshape(shape)


def quantized(dtype):
    return normal(4096, 1024, dtype=dtype), normal(4096, 1024, dtype=dtype)


# split_k_matmul adds floats atomically, in any order.
EXAMPLE_ARGUMENTS = {
    "attention.attention": lambda: [normal(4, 32, 1024, 64) for _ in range(3)] + [out(4, 32, 1024, 64), True],
    "conv3d.conv3d": lambda: [normal(2, 32, 32, 32, 32), normal(27, 32, 64), out(2, 32, 32, 32, 64)],
    "gated_projection.gated_projection": lambda: [
        *(normal(8192, 16, 64), normal(16, 128, 64), normal(16, 1, 64), out(8192, 16, 64))
    ],
    "matmul.matmul": lambda: [normal(4096, 1024), normal(1024, 4096), out(4096, 4096)],
    "mixture_of_experts.routed_matmul": lambda: [
        *(normal(8192, 512), normal(4, 1024, 512), singles(16384), counting(16384), counting(256) % 4),
        *(out(16384, 1024), 2),
    ],
    "paged_attention.paged_attention": lambda: [
        *(normal(128, 8, 4, 64), normal(1024, 8, 16, 64), normal(1024, 8, 16, 64), counting(128, 8)),
        *(counting(128) + 1, out(128, 8, 4, 64)),
    ],
    "persistent_matmul.persistent_matmul": lambda: [normal(4096, 1024), normal(1024, 4096), out(4096, 4096)],
    "quantized_matmul.int8_matmul": lambda: [*quantized("int8"), singles(4096), singles(4096), out(4096, 4096)],
    "quantized_matmul.fp8_matmul": lambda: [
        *quantized("float8_e4m3fn"),
        singles(4096, 8),
        singles(32, 8),
        out(4096, 4096),
    ],
    "ragged_matmul.ragged_matmul": lambda: [
        *(normal(8000, 256), [normal(256, 1024) for _ in range(64)], counting(64, 8, 16) % 3),
        *(np.arange(65, dtype=np.int32) * 125, out(8000, 1024)),
    ],
    "split_kv_decode.decode": lambda: [
        *(normal(32, 8, 4, 64), normal(32, 1024, 8, 64), normal(32, 1024, 8, 64)),
        *(out(32, 8, 4, 4, 64, dtype="float32"), out(32, 8, 4, 4, dtype="float32")),
    ],
}


@pytest.mark.parametrize("name", EXAMPLE_ARGUMENTS)
def test_example(device, name):
    file, kernel = name.split(".")
    grid = {"grid": (132, 1, 1)} if file == "persistent_matmul" else {}
    soak(device.load(EXAMPLES / f"{file}.tile")[kernel], *EXAMPLE_ARGUMENTS[name](), **grid)


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", metafunc.config.getoption("seeds"))


def suits_a_soak(case):
    has_producer = not re.search(r"num_warps=[12]\b", case.hints)
    return has_producer and "atomic" not in case.body and sum(math.prod(a.buffer_shape) for a in case.arrays) < 2**23


def test_random_kernel(device, seed):
    cases = (generate_pipelined(f"{seed}.{attempt}", BLOCKS) for attempt in itertools.count())
    case = next(filter(suits_a_soak, cases))
    contents = {array.name: array.encode(case.before[array.name]) for array in case.arrays if not array.base}
    scalars = [scalar.data.item() for scalar in case.scalars.values()]
    _, arguments = Launch("", case.arrays, contents, scalars, case.grid).arguments()
    soak(device.load(case.source(constant_scalars=False))["random"], *arguments, grid=case.grid)
