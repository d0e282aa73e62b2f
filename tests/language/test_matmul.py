"""mma and matmul. Small whole numbers make every order of addition exact."""

import numpy as np
import pytest

from harness import encode

ACCUMULATORS = [
    ("float16", "float16", np.float32),
    ("float16", "float16", np.float16),
    ("bfloat16", "bfloat16", np.float32),
    ("tfloat32", "tfloat32", np.float32),
    ("float32", "float32", np.float32),
    ("float64", "float64", np.float64),
    ("float8_e4m3fn", "float8_e4m3fn", np.float32),
    ("float8_e5m2", "float8_e5m2", np.float16),
    ("float8_e5m2", "float8_e4m3fn", np.float32),
    ("float8_e4m3fn", "float8_e5m2", np.float16),
    ("int8", "int8", np.int32),
    ("uint8", "int8", np.int32),
    ("uint8", "uint8", np.int32),
]


@pytest.mark.parametrize(("left", "right", "accumulator"), ACCUMULATORS)
def test_each_dtype_large_and_small(check, rng, left, right, accumulator):
    high = 128 if accumulator == np.int32 else 4
    x, y = (rng.integers(-high, high, (64, 64)) + (high if name == "uint8" else 0) for name in (left, right))
    acc = rng.integers(-9, 9, (64, 64)).astype(accumulator)
    cases = {
        f"mma(x[:{m}, :{k}], y[:{k}, :{n}], acc[:{m}, :{n}])": accumulator(x[:m, :k] @ y[:k, :n] + acc[:m, :n])
        for m, n, k in [(64, 64, 64), (16, 8, 32), (8, 8, 8), (1, 2, 4)]
    }
    cases["mma(x, y)"] = (x @ y).astype(np.float32 if accumulator == np.float16 else accumulator)
    check(cases, setup=f"x, y = x.astype({left}), y.astype({right})", x=np.float32(x), y=np.float32(y), acc=acc)


def test_batches_and_vectors(check, rng):
    x, y = rng.integers(-3, 4, (2, 16, 32)).astype(np.float16), rng.integers(-3, 4, (2, 32, 8)).astype(np.float16)
    acc = rng.integers(-9, 9, (2, 16, 8)).astype(np.float32)
    check(
        {
            "mma(x, y, acc)": x @ y + acc,
            "mma(x[:1], y, acc=acc)": x[:1] @ y + acc,
            "mma(x, y[1], acc)": x @ y[1] + acc,
            "matmul(x, y)": x @ y,
            "x[0] @ y[1]": x[0] @ y[1],
            "x[0, 0] @ y[0]": x[0, 0] @ y[0],
            "x @ y[0, :, 1]": x @ y[0, :, 1],
            "x[0, 0] @ x[1, 1]": x[0, 0] @ x[1, 1],
            "x[0] @ float32(y[0])": np.float32(x[0] @ y[0]),
            "int8(x[0] * 9) @ int8(y[0] * 9)": np.int8(x[0] * 9) @ np.int8(y[0] * 9),
            "mma(float8_e4m3fn(x), float8_e4m3fn(y), acc, use_fast_acc=True)": x @ y + acc,
        },
        x=x,
        y=y,
        acc=acc,
    )


def test_precision(check):
    x = np.float32(np.eye(64) * (1 + 2**-20))
    row = np.float16([[2048] + [1] * 62 + [0]])
    check(
        {
            "mma(x, ones((64, 64), float32), zeros((64, 64), float32))": np.full((64, 64), 1 + 2**-20, np.float32),
            "mma(tfloat32(x), ones((64, 64), tfloat32), zeros((64, 64), float32))": np.ones((64, 64), np.float32),
            "row @ ones((64, 1), float16)": np.float16([[2110]]),
        },
        x=x,
        row=row,
    )


@pytest.mark.parametrize(("m", "n", "k"), [(16, 104, 24), (70, 511, 130), (5, 5, 0)])
def test_odd_arrays(run, rng, m, n, k):
    a, b, c = rng.integers(-3, 4, (m, k)), rng.integers(-3, 4, (k, n)), np.ones((m, n), np.float32)
    body = """
        acc = zeros((64, 128), float32)
        for k in range(num_tiles(a, 1, (64, 32))):
            acc = mma(load(a, (bid(0), k), (64, 32)), load(b, (k, bid(1)), (32, 128)), acc)
        store(c, (bid(0), bid(1)), acc)
    """
    run(body, grid=(2, 4), a=encode(a, "bfloat16"), b=encode(b, "bfloat16"), c=c)
    np.testing.assert_array_equal(c, a @ b)


def test_padding_in_a_loop_of_products(run):
    a, b, c = np.ones((40, 128), np.float16), np.ones((128, 64), np.float16), np.zeros((64, 64), np.float32)
    body = """
        acc = zeros((64, 64), float32)
        for k in range(num_tiles(a, 1, (64, 32))):
            acc = mma(load(a, (0, k), (64, 32), padding_mode=PaddingMode.NEG_INF), load(b, (k, 0), (32, 64)), acc)
        store(c, (0, 0), acc)
    """
    run(body, a=a, b=b, c=c)
    assert (c[:40] == 128).all()
    assert (c[40:] == -np.inf).all()


def test_a_loop_that_reloads_what_it_stored(run):
    shift = np.roll(np.eye(64, dtype=np.float16), 1, axis=1)
    a = np.arange(64 * 64).reshape(64, 64).astype(np.float16)
    expected = np.roll(a, 5, axis=1)
    body = """
        for i in range(n):
            product = mma(load(a, (0, 0), (64, 64)), load(shift, (0, 0), (64, 64)), zeros((64, 64), float32))
            store(a, (0, 0), float16(product))
    """
    run(body, a=a, shift=shift, n=5)
    np.testing.assert_array_equal(a, expected)
