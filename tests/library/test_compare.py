"""The module compare, against NumPy."""

import itertools

import numpy as np
import pytest

from harness import Expr

SOURCE = """
from compare import all_close, clamp, is_close

kernel check(a, b, lo, hi, clamped, close, rows_close, N: Constant[int] = 16):
    x, y = load(a, (bid(0), 0), (1, N)), load(b, (bid(0), 0), (1, N))
    store(clamped, (bid(0), 0), clamp(x, lo, hi))
    store(close, (bid(0), 0), is_close(x, y))
    store(rows_close, bid(0), all_close(clamp(x, lo, hi), clamp(y, lo, hi), rtol=0.125, atol=0.5))

kernel apply(function: Constant, a, b, c, out):
    store(out, 0, function(load(a, 0, 1024), load(b, 0, 1024), load(c, 0, 1024)))

kernel fold():
    static_assert(clamp(7, 0, 5) == 5 and clamp(-1.5, 0, None) == 0 and clamp(2**70, None, None) == 2**70)
    static_assert(is_close(1, 1 + 1e-6) and not is_close(1, 1.001) and is_close(1j, 1e-9 + 1j) and all_close(inf, inf))
    static_assert(not all_close(nan, nan) and all_close(nan, nan, equal_nan=True))
    static_assert(clamp(int8(9), 0, 5).dtype == int8 and clamp(int8(9), 0, 5.5).dtype == float32)
"""
VALUES = [0, 1e-9, 1, 1 + 2**-20, 1.001, -3, 1000, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
def test_one_kernel_uses_all_three(device, dtype):
    rng = np.random.default_rng(0)
    a = rng.normal(0, 20, (12, 16)).astype(dtype)
    b = (a * (1 + rng.choice([0, 2e-6, 1e-2], a.shape)) + (rng.random(a.shape) < 0.05) * 9).astype(dtype)
    if dtype != "int32":
        a[0, :3], b[0, :3] = [np.nan, np.inf, np.inf], [np.nan, np.inf, -np.inf]
    clamped, close, rows_close = np.zeros_like(a), np.zeros(a.shape, bool), np.zeros(len(a), bool)
    lo, hi = np.array([-25, 30], dtype)
    device.load(SOURCE).check(a, b, lo, hi, clamped, close, rows_close, grid=len(a))
    np.testing.assert_array_equal(clamped, np.clip(a, lo, hi))
    np.testing.assert_array_equal(close, np.isclose(a, b))
    want = [np.allclose(x, y, 0.125, 0.5) for x, y in zip(np.clip(a, lo, hi), np.clip(b, lo, hi), strict=True)]
    assert rows_close.tolist() == want and any(want) and not all(want)


def test_special_values(device):
    module = device.load(SOURCE)
    a, b, c = np.array(list(itertools.product(VALUES, repeat=3)), np.float32).T.copy()
    out, close = np.zeros_like(a), np.zeros(len(a), bool)
    module.apply(Expr("clamp"), a, b, c, out)
    np.testing.assert_array_equal(out, np.clip(a, b, c))
    module.apply(Expr("lambda a, b, c: is_close(a, b, equal_nan=True)"), a, b, c, close)
    np.testing.assert_array_equal(close, np.isclose(a, b, equal_nan=True))
    a, b, c = np.nan_to_num([a, b, c], posinf=5, neginf=-5)
    module.apply(Expr("lambda a, b, c: is_close(complex(a, 1), complex(b, c))"), a, b, c, close)
    np.testing.assert_array_equal(close, np.isclose(a + 1j, b + 1j * c))
    module.fold()


def test_integers_neither_wrap_nor_round(device):
    a, b = np.array([[2**24 + 1, 0, 2**32 - 1, 3], [2**24, 2**32 - 1, 2**32 - 1, 4]], np.uint32)
    close = np.zeros(4, bool)
    device.load(SOURCE).apply(Expr("lambda a, b, c: is_close(a, b, 0, c)"), a, b, np.float32([0.5, 1, 0, 1]), close)
    assert close.tolist() == [False, False, True, True]


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_a_constant_beyond_the_dtype_is_no_infinity(device, dtype):
    a = np.array([0, 1, -6e4, 65504, np.inf, -np.inf, np.nan], dtype)
    for constant in [1e300, -1e300, 65520.0, 10**40, np.inf]:
        close = np.ones((2, len(a)), bool)
        device.load(f"""
from compare import is_close
kernel k(a, out):
    x = load(a, 0, 8)[None]
    store(out, (0, 0), cat((is_close(x, {constant}, rtol=1e-3), is_close({constant}, x, rtol=1e-3)), 0))
""").k(a, close)
        wide, exact = a.real.astype(np.float64), float(constant)
        np.testing.assert_array_equal(close, [np.isclose(wide, exact, 1e-3), np.isclose(exact, wide, 1e-3)])


def test_a_function_is_never_named_by_a_private_alias(device):
    """The module compare holds isfinite as _isfinite, and is searched first."""
    out = np.zeros(2, bool)
    device.load("""
import compare, math
kernel k(out, f: Constant = math.isfinite):
    store(out, 0, f(astile((1, inf), dtype=float32)))
""").k(out)
    assert out.tolist() == [True, False]
