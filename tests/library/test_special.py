"""The module special, against SciPy."""

import numpy as np
import pytest
import scipy.special

from accuracy.functions import BESSEL
from accuracy.measure import bessel_errors, evaluate_bessel, worst_bessel_errors
from harness import TileError

# The two GPU targets get the same code here, which is slow to assemble.
pytestmark = pytest.mark.devices("cpu", "emu:sm_80", "cuda:sm_80")
INF, NAN = np.inf, np.nan
each_function = pytest.mark.parametrize("function", BESSEL, ids=lambda f: f.name + "_complex" * f.is_complex)


@each_function
@pytest.mark.parametrize(("part", "limit"), [("float32", 1e-5), ("float64", 1e-9)])
def test_errors_are_within_the_limits(device, function, part, limit):
    samples = 128 if device.kind == "emu" else 2048
    assert [case for case in worst_bessel_errors(device, function, part, samples) if case[0] > limit] == []


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_real_special_values(device, dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    x = np.tile(np.array([0, tiny, INF, -INF, NAN, -1], dtype), 2)
    orders = np.repeat([400, -401], 6)
    j, y, h = (evaluate_bessel(device, name, orders, x)[1] for name in ("bessel_j", "bessel_y", "hankel1"))
    at_minus_one = scipy.special.jv([0, 1], -1)
    want = [[1, 1, 0, 0, NAN, at_minus_one[0]], [0, 0, 0, 0, NAN, at_minus_one[1]], [0, 0, 0, 0, NAN, 0]]
    np.testing.assert_allclose(j, np.tile(want, 2), 1e-6, tiny)
    y0 = 2 / np.pi * (np.log(float(tiny)) - np.log(2) + np.euler_gamma)
    np.testing.assert_allclose(y[0, :6], [-INF, y0, 0, NAN, NAN, NAN], 1e-6)
    np.testing.assert_array_equal(y[1, :6], [-INF, -INF, 0, NAN, NAN, NAN])
    np.testing.assert_array_equal(y[2], [-INF, -INF, 0, NAN, NAN, NAN, INF, INF, 0, NAN, NAN, NAN])
    np.testing.assert_allclose(h.real[:, :3], j[:, :3], 1e-6, tiny)
    np.testing.assert_allclose(h.imag[:, :3], y[:, :3], 1e-6)
    assert np.isnan(h[:, 4].real).all() and np.isnan(h[:, 4].imag).all()


@pytest.mark.parametrize("function", [f for f in BESSEL if f.is_complex], ids=lambda f: f.name)
def test_complex_axes_and_extremes(device, function):
    sizes = np.array([1e-200, 1e-20, 0.5, 4, 8, 31.9, 32.1, 300, 600, 1e7])
    cases = [(n, size * turn) for n in (2, -37) for size in sizes for turn in (1, 1j, -1 + 0j, -1j)]
    cases += [(1500, 1000j), (1500, 300 + 900j), (2000, 1990 + 1j), (3, 2.404825557695773), (0, 0), (0, NAN), (5, NAN)]
    orders, z = np.array([n for n, _ in cases]), np.array([z for _, z in cases], complex) + 0
    rows, got = evaluate_bessel(device, function.name, orders, z)
    assert bessel_errors(function, rows, z, got).max() < 1e-9
    assert np.isnan(got[:, -2:]).all()
    np.testing.assert_array_equal(got[:2, -3].real, [1, 0])


@pytest.mark.devices("cpu")
def test_constants_scalars_and_other_dtypes(device):
    module = device.load("""
        from special import bessel_j, bessel_y, hankel1
        FOLDED = bessel_j(0, 1), bessel_j(-7, 2.5), bessel_y(3, 20.0), hankel1(2, -3)
        COMPLEX = bessel_j(4, 2 + 1j), hankel1(1, -3j), hankel1(0, complex(-2.0, -0.0))
        kernel forms(out, table, n, x):
            static_assert((FOLDED[0] * float16(1)).dtype == float16 and bessel_y(0, 0) == -inf)
            static_assert(bessel_j(0, float16(x)).dtype == float16 and hankel1(n, 2.0).dtype == complex64)
            for i, value in enumerate((*FOLDED, *COMPLEX, bessel_j(n, x), bessel_y(-2, x), bessel_j(1, n))):
                store(out, i, value)
            store(table, (0, 0), bessel_j(arange(4, dtype=uint8)[:, None], arange(8, dtype=float32)))
        kernel misuse(out, n: Constant, x: Constant):
            store(out, 0, bessel_y(n, x))
    """)
    out, table = np.zeros(10, complex), np.zeros((4, 8), np.float32)
    module.forms(out, table, 5, 1.5)
    j, y, h = scipy.special.jv, scipy.special.yv, scipy.special.hankel1
    folded = [j(0, 1), j(-7, 2.5), y(3, 20), h(2, -3), j(4, 2 + 1j), h(1, -3j), h(0, -2 - 1e-20j)]
    np.testing.assert_allclose(out[:7], folded, 1e-11)
    np.testing.assert_allclose(out[7:], [j(5, 1.5), y(-2, 1.5), j(1, 5)], 1e-5)
    np.testing.assert_allclose(table, j(np.arange(4)[:, None], np.arange(8)), 1e-6)
    with pytest.raises(TileError, match="the order 'n' must be an integer"):
        module.misuse(out, 0.5, 1.0)
    with pytest.raises(TileError, match="bessel_y takes a real 'x'"):
        module.misuse(out, 0, 1j)
