"""Tiles that are not powers of two keep the fast code, and their padding takes no work or room."""

import re

import numpy as np
import pytest

pytestmark = pytest.mark.devices("emu", "cuda")

SOURCE = """
@hints(num_ctas=CLUSTER)
@grid(cdiv(c.shape[0], TM), cdiv(c.shape[1], TN))
kernel product(a, b, c, TM: Constant[int], TN: Constant[int], TK: Constant[int], CLUSTER: Constant[int] = 1):
    acc = zeros((TM, TN), float32)
    for k in range(cdiv(a.shape[1], TK)):
        acc = mma(load(a, (bid(0), k), (TM, TK)), load(b, (k, bid(1)), (TK, TN)), acc)
    store(c, (bid(0), bid(1)), acc.astype(c.dtype))

@grid(cdiv(x.shape[0], R))
kernel softmax(x, out, R: Constant[int], N: Constant[int] = x.shape[1]):
    row = load(x, (bid(0), 0), (R, N)).astype(float32)
    powers = exp(row - max(row, axis=1, keepdims=True))
    store(out, (bid(0), 0), (powers / sum(powers, axis=1, keepdims=True)).astype(out.dtype))
"""


def integers(seed, *shape):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float16)


def wgmmas(ptx):
    return re.findall(r"wgmma\.mma_async\S*\.(m64n\d+)k", ptx)


def stage_bytes(ptx):
    return {int(count) for count in re.findall(r"expect_tx\S* .*, (\d+);", ptx)}


@pytest.mark.parametrize(
    ("rows", "columns", "depth", "width", "cluster", "transposed"),
    [
        (128, 192, 64, 192, 1, False),
        (128, 192, 64, 192, 2, False),
        (192, 128, 64, 192, 1, False),
        (128, 80, 96, 80, 2, True),
        (64, 160, 64, 160, 1, True),
    ],
)
def test_products(device, rows, columns, depth, width, cluster, transposed):
    a, b, c = integers(0, 400, 264), integers(1, 264, 392), np.full((400, 392), np.nan, np.float16)
    b = np.asfortranarray(b) if transposed else b
    kernel, tiles = device.load(SOURCE).product, {"TM": rows, "TN": columns, "TK": depth, "CLUSTER": cluster}
    kernel(a, b, c, **tiles)
    np.testing.assert_array_equal(c, a.astype(np.float64) @ b)
    ptx = kernel.emit("ptx", a, b, c, **tiles)
    if device.target == "sm_80":
        warps = 8 if rows > 64 else 4
        assert ptx.count("mma.sync") * warps * 16 * 8 * 16 <= rows * -(-columns // 32) * 32 * depth
        return
    assert wgmmas(ptx) == [f"m64n{width}"] * (depth // 16)
    assert stage_bytes(ptx) == {2 * (rows + columns) * depth}
    assert "st.global" not in ptx
    assert "wgmma.wait_group.sync.aligned 1" in ptx
    assert ("multicast" in ptx) == (cluster > 1)


@pytest.mark.parametrize("dim", [72, 80, 96, 192])
def test_attention(device, dim):
    q, k, v = (integers(seed, 1, 1, 260, dim) / 2 for seed in range(3))
    kernel, out = device.load("kernels.attention").attention, np.zeros_like(q)
    tiles = {"TM": 128, "TN": 96 if device.target == "sm_90a" else 32, "D": dim, "DV": dim}
    kernel(q, k, v, out, **tiles)
    weights = np.exp(q.astype(float) @ k.astype(float).swapaxes(2, 3) / dim**0.5)
    np.testing.assert_allclose(out, weights @ v / weights.sum(3, keepdims=True), atol=2e-3)
    if device.target == "sm_90a":
        ptx = kernel.emit("ptx", q, k, v, out, **tiles)
        assert sorted(wgmmas(ptx)) == sorted(2 * (["m64n96"] * -(-dim // 16) + [f"m64n{dim}"] * 6))
        assert ("st.global" in ptx) == (dim % 16 != 0)
        assert "ldmatrix" not in ptx
        assert ptx.count("ex2.approx") <= 2 * (48 + 4)


@pytest.mark.parametrize(
    ("rows", "columns", "per_thread"), [(1, 5120, 24), (1, 1025, 33), (4, 1025, 33), (1, 4097, 33), (1, 6001, 48)]
)
def test_softmax(device, rows, columns, per_thread):
    x = integers(0, 9, columns)
    kernel, out = device.load(SOURCE).softmax, np.zeros_like(x)
    kernel(x, out, R=rows)
    powers = np.exp(x.astype(float))
    np.testing.assert_allclose(out, powers / powers.sum(1, keepdims=True), rtol=4e-3)
    ptx = kernel.emit("ptx", x, out, R=rows)
    assert ptx.count("ex2.approx") == per_thread
    assert "st.global.v4" in ptx
    assert "div.rn" not in ptx
