"""Work that moves elements between threads, from each kind of layout. Small integers keep every result exact."""

import numpy as np
import pytest

SOURCE = """
def source(x, shape, origin):
    if origin == "product":
        ones = (arange(shape[1], dtype=int32)[:, None] == arange(shape[1], dtype=int32)[None, :]).astype(float16)
        return mma(load(x, (0, 0), shape).astype(float16), ones, zeros(shape, float32)).astype(x.dtype)
    return load(x, (0, 0), shape)

kernel folds(x, rows, columns, down, back, shape: Constant, origin: Constant[str]):
    t = source(x, shape, origin)
    store(rows, (0, 0), t - max(t, axis=1, keepdims=True))
    store(columns, 0, sum(t, axis=0))
    store(down, (0, 0), cumsum(t, 0))
    store(back, (0, 0), cumsum(t, 1, reverse=True))

kernel moves(x, turned, halves, picked, at, shape: Constant, origin: Constant[str]):
    t = source(x, shape, origin)
    m, n = shape
    store(turned, (0, 0), t.T)
    left, right = extract(t, (0, 0), (m, n // 2)), extract(t, (0, at), (m, n // 2))
    store(halves, (0, 0), cat((right, left), 1))
    store(picked, 0, t.reshape(m * n)[arange(n, dtype=int32) * 3 % (m * n)] + t[at])
"""

CASES = [
    ("float32", (2, 4), "load", "C"),
    ("int8", (32, 64), "load", "F"),
    ("float16", (4, 2048), "load", "C"),
    ("int64", (256, 8), "load", "C"),
    ("float32", (128, 64), "product", "C"),
    ("int16", (16, 32), "product", "F"),
]


def operands(dtype, shape, order):
    return np.random.default_rng(0).integers(-2, 3, shape).astype(dtype, order=order)


@pytest.mark.parametrize(("dtype", "shape", "origin", "order"), CASES)
def test_reductions_and_scans(device, dtype, shape, origin, order):
    x = operands(dtype, shape, order)
    rows, down, back, columns = *(np.full(shape, 99, dtype) for _ in range(3)), np.full(shape[1], 99, dtype)
    device.load(SOURCE).folds(x, rows, columns, down, back, shape, origin)
    np.testing.assert_array_equal(rows, x - x.max(1, keepdims=True))
    np.testing.assert_array_equal(columns, x.sum(0))
    np.testing.assert_array_equal(down, x.cumsum(0))
    np.testing.assert_array_equal(back, x[:, ::-1].cumsum(1)[:, ::-1])


def test_scan_of_a_few_columns_of_wide_elements(device):
    x = operands("int64", (256, 8), "C")
    out = np.zeros_like(x)
    device.load("kernel down(x, out): store(out, (0, 0), cumsum(load(x, (0, 0), (256, 8)), 0))").down(x, out)
    np.testing.assert_array_equal(out, x.cumsum(0))


@pytest.mark.parametrize(("dtype", "shape", "origin", "order"), CASES)
def test_transposes_and_picks(device, dtype, shape, origin, order):
    x = operands(dtype, shape, order)
    turned, halves, picked = np.full(shape[::-1], 99, dtype), np.full(shape, 99, dtype), np.full(shape[1], 99, dtype)
    device.load(SOURCE).moves(x, turned, halves, picked, 1, shape, origin)
    np.testing.assert_array_equal(turned, x.T)
    np.testing.assert_array_equal(halves, np.roll(x, shape[1] // 2, 1))
    np.testing.assert_array_equal(picked, x.ravel()[np.arange(shape[1]) * 3 % x.size] + x[1])


def test_rows_over_one_divisor_are_rounded_correctly(device):
    rng = np.random.default_rng(0)
    x = np.ldexp(rng.uniform(-2, 2, (256, 1024)), rng.integers(-70, 70, (256, 1024))).astype(np.float32)
    d = np.ldexp(rng.uniform(-2, 2, 256), rng.integers(-45, 45, 256)).astype(np.float32)
    special = np.array(
        [0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-38, 3e38, np.nextafter(np.float32(2), 0)], np.float32
    )
    d[: len(special)], x[:, 0], x[:, 1], x[:64, 500 : 500 + len(special)] = special, 0, -0.0, special
    out = np.zeros_like(x)
    source = """
kernel divide(x, d, out):
    store(out, (bid(0), 0), load(x, (bid(0), 0), (1, 1024)) / load(d, bid(0), ()))
"""
    device.load(source).divide(x, d, out, grid=256)
    with np.errstate(all="ignore"):
        want = x / d[:, None]
    np.testing.assert_array_equal(out, want)
    np.testing.assert_array_equal(np.signbit(out)[want == 0], np.signbit(want)[want == 0])
