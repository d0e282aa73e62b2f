"""The module math, real and complex, against wider NumPy and the C library."""

import itertools
import math

import numpy as np
import pytest

from accuracy.functions import COMPLEX, EXACT, PLANE, REAL, SQUARE, Function, between, in_plane
from accuracy.measure import evaluate, exact_values, ulps, worst_errors
from harness import Expr, TileError, decode, encode

SAMPLES = 1024


def functions_of(dtype):
    return COMPLEX if np.dtype(dtype).kind == "c" else REAL + EXACT


def pairs(x, y):
    numbers = np.empty(np.broadcast(x, y).shape, np.complex128)
    numbers.real, numbers.imag = x, y
    return numbers


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 1.5, 2, 2.5, 3, 100, info.max, np.inf]
    return np.array([np.nan, *sizes, *np.negative(sizes)], info.dtype)


def misses(function, arguments, got, signs_matter):
    exact = exact_values(function, arguments)
    wrong = ulps(got, exact) > function.limit
    for have, want in ((got.real, exact.real), (got.imag, exact.imag)):
        wrong |= signs_matter & (want == 0) & (np.signbit(have) != np.signbit(want))
    count = len(function.samplers)
    return [f"{function.name}{arguments[:count, i]} is {got[i]}, not {exact[i]}" for i in np.flatnonzero(wrong)]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64", "complex128"])
def test_errors_are_within_the_limits(device, dtype):
    functions = functions_of(dtype)
    worst = zip(functions, worst_errors(device, functions, dtype, SAMPLES), strict=True)
    assert [(function.name, error, at) for function, (error, at) in worst if error > function.limit] == []


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_real_special_values(device, dtype):
    values, functions = special_values(dtype), functions_of(dtype)
    x, y = np.array(list(itertools.product(values, values))).T
    arguments = np.stack([[x, y, np.resize(values[::3], len(x))]] * len(functions))
    wrong = []
    for function, got in zip(functions, evaluate(device, functions, arguments), strict=True):
        # C leaves the order of the two zeros open.
        wrong += misses(function, arguments[0], got, function.name not in ("fmin", "fmax"))
    assert sorted(set(wrong)) == []


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_special_values(device, dtype):
    values = special_values(dtype)
    z = pairs(values[:, None], values).ravel().astype(dtype)
    arguments = np.stack([[z, z, z]] * len(COMPLEX))
    wrong = []
    for function, got in zip(COMPLEX, evaluate(device, COMPLEX, arguments), strict=True):
        if len(function.samplers) > 1:
            continue
        # With a NaN or an infinity, C leaves many signs open.
        is_open = ~np.isfinite(z)
        exact = exact_values(function, arguments[0])
        is_open &= np.isnan(z) | np.isnan(exact) | (exact == 0) | (np.abs(exact) == 1)
        real, imag = (np.where(is_open, np.copysign(part(got), part(exact)), part(got)) for part in (np.real, np.imag))
        got = np.where(np.isinf(got) | (got.real == 0) | (got.imag == 0), pairs(real, imag), got).astype(dtype)
        wrong += misses(function, arguments[0], got, True)
    assert wrong == []


def test_complex_division_and_powers_at_the_edges(device):
    huge, tiny = np.finfo(np.float32).max, 1e-42
    cases = [
        (complex(huge, huge), complex(huge, huge), 1),
        (complex(tiny, tiny), complex(tiny, -tiny), 1j),
        (1 + 2j, complex(np.inf, 1), 0),
        (1 - 2j, 0, complex(np.inf, -np.inf)),
        (0, 0, complex(np.nan, np.nan)),
    ]
    x, y, quotients = np.array(cases, np.complex64).T.copy()
    out, powers = np.zeros(5, np.complex64), np.zeros((6, 4), np.complex64)
    bases = np.array([0, 1j, -2, 1 + 1j], np.complex64)
    device.load("""
        kernel edges(x, y, out, bases, powers):
            store(out, 0, load(x, 0, 8) / load(y, 0, 8))
            z = load(bases, 0, 4)[None, :]
            for row, power in enumerate((z**0, z**5, z ** (0 * z), z**0.5, (z + 1) ** -3, 2**z)):
                store(powers, (row, 0), power)
    """).edges(x, y, out, bases, powers)
    np.testing.assert_array_equal(out.view(np.float32), quotients.view(np.float32))
    z = bases.astype(complex)
    np.testing.assert_allclose(powers, [z**0, z**5, z**0, z**0.5, (z + 1) ** -3, 2**z], 1e-6, 1e-7)


def test_complex_powers_of_any_base_and_large_exponents(device):
    wide = in_plane(between(-50, 50), between(-50, 50))
    powers = [Function("**", "x ** y", np.power, samplers) for samplers in ((PLANE, SQUARE), (SQUARE, wide))]
    for error, arguments in worst_errors(device, powers, np.complex128, SAMPLES):
        assert error <= 8, arguments


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("arguments", [(0.75, -2.5, 3.0), (3, 2, 1), (0.75 - 1.5j, 2 + 0.5j, 0)])
def test_constants_fold(device, arguments):
    functions = functions_of(type(arguments[0]))
    source = f"import math\nkernel fold(out):\n    x, y, z = {arguments}\n"
    for row, function in enumerate(functions):
        # Only a loose value keeps all its digits, and yet takes the dtype of what it meets.
        source += f"    value = ensure_constant({function.expression})\n    store(out, {row}, value)\n"
        source += "    static_assert((value * float16(1)).real.dtype == float16)\n"
    out = np.zeros(len(functions), np.result_type(float, type(arguments[0])))
    device.load(source).fold(out)
    exact = [exact_values(function, np.array(arguments, out.dtype)[:, None])[0] for function in functions]
    np.testing.assert_allclose(out, np.array(exact, out.dtype), 2e-15)


def test_types_and_predicates(device):
    x = np.array([0, -1.5, np.inf, -np.inf, np.nan, 1e-45, 3e38, 1], np.float32)
    z = pairs(x[:, None], x).astype(np.complex64)
    flags, complex_flags, conjugates = np.zeros((3, 8), bool), np.zeros((3, 8, 8), bool), np.zeros_like(z)
    device.load("""
        import math
        kernel classify(x, z, flags, complex_flags, conjugates):
            whole = arange(4, dtype=int64)
            static_assert(math.sqrt(whole).dtype == math.floor(whole).dtype == math.fabs(whole).dtype == float32)
            static_assert(math.hypot(whole, float16(1)).dtype == math.sigmoid(float16(1)).dtype == float16)
            static_assert(math.atan2(float32(1), float64(1)).dtype == math.fmax(whole, float64(1)).dtype == float64)
            static_assert(math.erf(bfloat16(1)).dtype == bfloat16 and math.exp(complex32(1)).dtype == complex32)
            static_assert(math.isfinite(5) and math.isnan(math.nan) and math.isinf(-math.inf) and math.conj(2) == 2)
            for row, test in enumerate((math.isnan, math.isinf, math.isfinite)):
                store(flags, (row, 0), test(load(x, 0, 8))[None])
                store(complex_flags, (row, 0, 0), test(load(z, (0, 0), (8, 8)))[None])
            store(conjugates, (0, 0), math.conj(load(z, (0, 0), (8, 8))))
    """).classify(x, z, flags, complex_flags, conjugates)
    np.testing.assert_array_equal(flags, [np.isnan(x), np.isinf(x), np.isfinite(x)])
    np.testing.assert_array_equal(complex_flags, [np.isnan(z), np.isinf(z), np.isfinite(z)])
    np.testing.assert_array_equal(conjugates.view(np.float32), z.conj().view(np.float32))


@pytest.mark.devices("cpu")
def test_constants_and_limits(device):
    module = device.load("""
        import math
        kernel put(out, values: Constant):
            for i, value in enumerate(values):
                store(out, i, value)
        def limits(dtype):
            info = math.finfo(dtype)
            return info.eps, info.tiny, info.max, info.min
    """)
    out = np.zeros(4)
    module.put(out, Expr("(math.pi, math.e, math.tau, math.inf)"))
    assert out.tolist() == [math.pi, math.e, math.tau, math.inf]
    for name in ("float16", "float32", "float64", "complex64", "complex128"):
        module.put(out, Expr(f"limits({name})"))
        assert out.tolist() == [getattr(np.finfo(name), field) for field in ("eps", "tiny", "max", "min")]
    for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2"):
        module.put(out, Expr(f"limits({name})"))
        one = encode([1], name)
        values = decode(np.arange(256**one.itemsize).astype(one.dtype))
        largest, eps = values[np.isfinite(values)].max(), values[one[0] + 1] - 1
        assert out.tolist() == [eps, values[1] / eps, largest, -largest]
    for name in ("int8", "uint16", "int32", "int64", "uint64"):
        bounds = np.zeros(2, name)
        module.put(bounds, Expr(f"(math.iinfo({name}).min, math.iinfo({name}).max)"))
        assert bounds.tolist() == [np.iinfo(name).min, np.iinfo(name).max]
    for wrong in ("finfo(int32)", "iinfo(float32)"):
        with pytest.raises(TileError, match=f"{wrong[:5]} takes a"):
            module.put(out, Expr(f"(math.{wrong}.max,)"))
