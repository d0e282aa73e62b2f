"""Operands that are gathered, misaligned, packed or very large: each is right, and takes its fast path."""

import re

import numpy as np
import pytest

from harness import decode, encode
from harness.soak import soak

pytestmark = pytest.mark.devices("emu", "cuda")


def integers(seed, *shape):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float16)


EDGES = """
@hints(num_stages=2)  # so that TMA takes over a stage that threads have filled
@grid(out.shape[0] // 64)
kernel k(x, y, out, count, shift):
    acc, j = zeros((64, 64), float32), arange(64)
    for step in range(3):
        r = step * 64 + arange(64) + shift
        acc = mma(load(x, (bid(0), step), (64, 64)), ({gather}){work}, acc)
    store(out, (bid(0), 0), acc)
"""
# Each with the row that it reads, where -1 gives zeros.
GATHERS = {
    "where": ("gather(y, (where(r < count, r, 5)[:, None], j))", lambda r, n: np.where(r < n, r, 5)),
    "mirrored": ("gather(y, (where(r >= count, 0, r)[:, None], j))", lambda r, n: np.where(r < n, r, 0)),
    "clamp": ("gather(y, (minimum(maximum(r, 0), count - 1)[:, None], j))", lambda r, n: r.clip(0, n - 1)),
    "wrap": ("gather(y, ((r % count)[:, None], j))", lambda r, n: r % n),
    "mask": ("gather(y, (r[:, None], j), mask=(2 * r < 2 * count)[:, None])", lambda r, n: np.where(r < n, r, -1)),
}


@pytest.mark.parametrize("work", ["", " * 2"], ids=["direct", "through registers"])
@pytest.mark.parametrize("kind", GATHERS)
def test_a_gather_goes_by_tma_where_it_is_a_whole_tile(device, kind, work):
    gather, rows_of = GATHERS[kind]
    x, y, out = integers(0, 128, 192), integers(1, 170, 64), np.zeros((128, 64), np.float32)
    kernel = device.load(EDGES.format(gather=gather, work=work)).k
    for count, shift in [(150, 0), (128, 0), (127, 0), (999, -3), (1, 0), (192, 1)]:
        rows = rows_of(np.arange(192) + shift, count)
        picked = np.where(((rows >= 0) & (rows < 170))[:, None], y[rows.clip(0, 169)], 0)
        kernel(x, y, out, count, shift)
        np.testing.assert_array_equal(out, x.astype("f8") @ picked * (2 if work else 1), f"{count} {shift}")
    explanation = kernel.emit("explain", x, y, out, 150, 0)
    assert ("from y: TMA where a run-time test" in explanation) == (device.target != "sm_80"), explanation


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("work", ["", " * 2"], ids=["direct", "through registers"])
def test_a_ring_that_tma_and_threads_fill_in_turn_has_no_race(device, work):
    x, y, out = integers(0, 1 << 18, 192), integers(1, 170, 64), np.zeros((1 << 18, 64), np.float32)
    soak(device.load(EDGES.format(gather=GATHERS["wrap"][0], work=work)).k, x, y, out, 100, 0)


def test_misaligned_operands_are_realigned(device):
    a, b, c = integers(0, 131, 199), integers(1, 199, 259), np.zeros((131, 259), np.float16)
    kernel, tiles = device.load("kernels.matmul").matmul, {"TM": 128, "TN": 128, "TK": 64}
    kernel(a, b, c, **tiles)
    np.testing.assert_array_equal(c, a.astype("f8") @ b)
    assert "ld.global.nc.v2.b32" in kernel.emit("ptx", a, b, c, **tiles)


NIBBLES = """
kernel k(a, packed, out):
    acc = zeros((16, 64), float32)
    for i in range(2):
        pairs = load(packed, (i, 0), (32, 64))[:, None, :]
        weights = cat((pairs & 15, pairs >> 4), 1).reshape((64, 64)).astype(a.dtype) - 8
        acc = mma(load(a, (0, i), (16, 64)), weights, acc)
    store(out, (0, 0), acc)
"""


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_pair_of_nibbles_is_unpacked_at_once(device, dtype):
    a, out = encode(integers(0, 16, 128), dtype), np.zeros((16, 64), np.float32)
    packed = np.random.default_rng(1).integers(0, 256, (64, 64), np.uint8)
    kernel = device.load(NIBBLES).k
    kernel(a, packed, out, grid=1)
    np.testing.assert_array_equal(out, decode(a) @ (np.stack((packed & 15, packed >> 4), 1).reshape(128, 64) - 8.0))
    if device.target == "sm_90a":
        ptx = kernel.emit("ptx", a, packed, out)
        assert ptx.count("lop3") == ptx.count("ld.shared.u8") == 16 and ".minnctapersm 4" in ptx


WIDE = """
@grid(q.shape[0])
kernel k(q, k, v, out):
    mine, acc = load(q[bid(0)], (0, 0), (16, 512)).T, zeros((512, 16), float32)
    for j in range(cdiv(k.shape[0], 128)):
        p = mma(load(k, (j, 0), (128, 512)), mine) % 4
        acc = mma(load(v, (j, 0), (128, 512)).T, p.astype(q.dtype), acc)
    store(out[bid(0)], (0, 0), acc.T)
"""


def test_a_step_too_large_to_pipeline_is_cut_along_its_depth(device):
    q, k, v = integers(0, 1, 16, 504), integers(1, 200, 504), integers(2, 200, 504)
    kernel, out = device.load(WIDE).k, np.zeros((1, 16, 504), np.float32)
    kernel(q, k, v, out)
    np.testing.assert_array_equal(out, q.astype("f8") @ k.T % 4 @ v)
    explanation = kernel.emit("explain", q, k, v, out)
    stages = [int(count) for count in re.findall(r"from [kv]: .* (\d+) stages", explanation)]
    assert len(stages) >= 2 and (min(stages) >= 2 or device.target != "sm_90a"), explanation


@pytest.mark.devices("cuda")
def test_a_step_that_is_cut_has_no_race(device):
    q, k = integers(0, 1056, 16, 512), integers(1, 512, 512)
    soak(device.load(WIDE).k, q, k, k.copy(), np.zeros(q.shape, np.float32))
