"""Values that compilers get wrong on one path only: folded, narrow, NaN, rounded twice, or in a large tile."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import decode, encode

FOLDED = [
    ("a % b", "float32", -5.0, 3.0, 1.0),
    ("a % b", "float32", 5.0, -3.0, -1.0),
    ("a // b", "int32", -7, 2, -4),
    ("cdiv(a, b)", "int32", -36, 5, -7),
    ("cdiv(a, b)", "int32", 2**31 - 1, 2, 2**30),
    ("int32(a) << b", "int32", 1, 31, -(2**31)),
    ("uint8(a) << b >> b", "uint8", 48, 4, 0),
    ("(int8(a) + b) // 2", "int8", 100, 100, -28),
    ("int32(uint16(a) * b > 60000)", "uint16", 300, 300, 0),
    ("float16(a) + b - a", "float16", 2048.0, 1.0, 0.0),
    ("float32(float32(a).astype(float8_e4m3fn)) + b", "float32", 1.0625001, 0.0, 1.125),
]


@pytest.mark.parametrize(("text", "dtype", "a", "b", "result"), FOLDED)
def test_literal_constant_scalar_and_loaded_agree(write, run, text, dtype, a, b, result):
    write(f"""
        def f(a, b):
            return {text}
        kernel k(out, x, a: {dtype}, b: {dtype}, A: Constant, B: Constant, D: Constant = f(A, B)):
            tiles = tuple(broadcast_to(load(x, i, 1), (256,)) + 0 * arange(256, dtype={dtype}) for i in (0, 1))
            results = f({a}, {b}), f(A, B), D, f({dtype}(A), {dtype}(B)), f(a, b), f(a, B), f(*tiles)[200]
            for i, result in enumerate(results):
                store(out, i, full((), result, float64))
    """)
    run(f"out=float64[7]:99 x={dtype}[2]:{a},{b} a={a} b={b} A={a} B={b} --expect out=float64[7]:{result}")


def test_no_run_time_value_is_special(write, run):
    write("""
        kernel k(out, x, n):
            sizes = n, x.shape[0], x.strides[0], num_blocks(0), num_tiles(x, 0, (1,))
            for i, size in enumerate(sizes):
                store(out, i, size.astype(float32) / 2 + size.dtype.bitwidth + len(size.shape))
    """)
    run("out=float32[5] x=int32[42] n=42 --expect out=[53,53,32.5,32.5,53]")
    for n in (1, 0, 16):
        assert "compiled=0" in run(f"out=float32[5] x=int32[42] n={n} --expect out[0]={32 + n / 2} --stats").err
    run("out=float32[5] x=int32[1] n=1 --expect out=float32[5]:32.5")


@pytest.mark.parametrize(("dtype", "length"), [("float32", 2), ("float16", 64), ("bfloat16", 1024), ("float64", 65536)])
def test_argmax_agrees_with_max_wherever_the_nan_lies(device, dtype, length):
    places = sorted({0, 1, 31 % length, 32 % length, length // 2, length - 1})[:: 1 if length < 2048 else 3]
    rows = []
    for nan, other in itertools.permutations(places, 2):
        for filling, value in [(0, np.inf), (np.nan, -np.inf), (np.nan, np.nan)]:
            rows.append(np.full(length, filling, float))
            rows[-1][[nan, other]] = np.nan, value
    x = np.array(rows)
    best, at = np.zeros((len(x), 4)), np.zeros((len(x), 4), np.int32)
    device.load("""
kernel k(x, best, at, N: Constant[int]):
    t = load(x, (bid(0), 0), (1, N))
    for i, (value, position) in enumerate(((max, argmax), (min, argmin))):
        for j in (0, 1):
            store(best, (bid(0), 2 * i + j), value(t, axis=1, propagate_nan=j == 1).item())
            store(at, (bid(0), 2 * i + j), position(t, axis=1, propagate_nan=j == 1).item())
""").k(encode(x, dtype), best, at, length, grid=len(x))
    expected = np.stack([f.reduce(x, 1) for f in (np.fmax, np.maximum, np.fmin, np.minimum)], 1)
    assert_array_equal(best, expected)
    x, expected = x[:, None], expected[..., None]
    assert_array_equal(at, ((x == expected) | (np.isnan(x) & np.isnan(expected))).argmax(2))


@pytest.mark.parametrize("shape", [(2, 128, 4), (128, 2, 8), (2, 32768)])
def test_scans_of_strings_of_digits(device, shape):
    """Appending is associative, and shows any two operands that changed places."""
    x = np.random.default_rng(0).integers(0, 2**32, shape, np.uint32)
    kernel = device.load("""
def append(a, a_scale, b, b_scale):
    return a * b_scale + b, a_scale * b_scale
kernel k(x, out, shape: Constant, axis: Constant, reverse: Constant):
    origin = (0,) * len(shape)
    digits = load(x, origin, shape), full(shape, 31, uint32)
    store(out, origin, scan(digits, axis, append, (0, 1), reverse=reverse)[0])
""").k
    for axis, reverse in itertools.product(range(len(shape)), [False, True]):
        out, expected = np.zeros_like(x), x.copy()
        lines = np.moveaxis(expected, axis, 0)[:: -1 if reverse else 1]
        for at in range(1, len(lines)):
            lines[at] += lines[at - 1] * np.uint32(31)
        kernel(x, out, shape, axis, reverse)
        assert_array_equal(out, expected, f"axis {axis}, reverse {reverse}")


@pytest.mark.parametrize("target", ["float8_e4m3fn", "float8_e5m2", "bfloat16", "float16"])
def test_every_tie_is_rounded_once(device, target):
    """From float64 and float32, just either side of the middle of each two neighbours; and every narrow float."""
    size = encode(0, target).itemsize
    with np.errstate(all="ignore"):
        values = decode(np.arange(256**size // 2, dtype=f"u{size}").view(encode(0, target).dtype))
        values = values[np.isfinite(values)]
        middles = (values[:-1] + values[1:]) / 2
        sources = [encode(0, name) for name in ("float16", "bfloat16") if name != target]
        sources = [np.arange(2**16, dtype="u2").view(zero.dtype) for zero in sources]
        for middle in (middles, middles.astype(np.float32)):
            sources += [np.concatenate([np.nextafter(middle, -middle), -middle, np.nextafter(middle, 2 * middle)])]
        kernel = device.load("kernel k(x, y):\n    store(y, bid(0), load(x, bid(0), 4096).astype(y.dtype))").k
        for x in sources:
            y = encode(np.zeros(len(x)), target)
            kernel(x, y, grid=-(-len(x) // 4096))
            assert_array_equal(decode(y), decode(encode(decode(x), target)), str(x.dtype))


def test_wide_integers_are_rounded_once(device):
    x, y = np.int64([2**60 + 2**52 + 1, 2**60 + 2**52, 2**60 + 2**36 + 1, -(2**30 + 2**22 + 1)]), np.zeros((2, 4))
    device.load("""
kernel k(x, y):
    for i, dtype in enumerate((bfloat16, float32)):
        store(y, (i, 0), load(x, 0, 4).astype(dtype).astype(float64)[None])
""").k(x, y)
    assert y[0].tolist() == [2**60 + 2**53, 2**60, 2**60, -(2**30 + 2**23)]
    assert y[1].tolist() == [2**60 + 2**52, 2**60 + 2**52, 2**60 + 2**37, -(2**30 + 2**22)]
