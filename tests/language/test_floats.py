"""Float operators, rounding modes and conversions, at run time and in the constant folder."""

import itertools
import operator
import re
from fractions import Fraction

import numpy as np
import pytest

from harness import decode, encode

INF, NAN = np.inf, np.nan
FLOATS = [np.float16, np.float32, np.float64]
MODES = ["RN", "RZ", "RM", "RP"]


@pytest.fixture(autouse=True)
def _quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", FLOATS)
def test_operators_at_the_edges(check, dtype):
    edges = [0.0, -0.0, 3.0, -5.0, 0.1, float(np.finfo(dtype).max), -INF, NAN]
    x, y = np.array(list(itertools.product(edges, repeat=2)), dtype).T.copy()
    both_zero = (x == 0) & (y == 0)
    cases = {"x + y": x + y, "x - y": x - y, "x * y": x * y, "x / y": x / y, "x // y": x // y, "x % y": x % y}
    cases |= {"x < y": x < y, "x <= y": x <= y, "x > y": x > y, "x >= y": x >= y, "x == y": x == y, "x != y": x != y}
    cases |= {"-x": -x, "abs(x)": abs(x), "x + 0.0": x + dtype(0), "x * 0": x * dtype(0), "x - x": x - x}
    cases |= {"floor(x)": np.floor(x), "ceil(-x)": np.ceil(-x), "isnan(x)": np.isnan(x), "astype(x, bool)": x != 0}
    for text, f in {
        "minimum(x, y)": np.fmin,
        "max(x, y)": np.fmax,
        "minimum(x, y, propagate_nan=True)": np.minimum,
        "maximum(x, y, propagate_nan=True)": np.maximum,
    }.items():
        cases[f"where((x == 0) & (y == 0), 1, {text})"] = np.where(both_zero, dtype(1), f(x, y))
    check(cases, x=x, y=y, folded=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_floor_division_goes_with_the_remainder(check, rng, dtype):
    """Dividends near a multiple of the divisor, with quotients of every size."""
    limits, count = np.finfo(dtype), 4096
    y = (rng.standard_normal(count) * 2.0 ** rng.integers(limits.minexp - 5, 4, count)).astype(dtype)
    multiples = np.rint(rng.standard_normal(count) * 2.0 ** rng.integers(0, limits.nmant + 8, count))
    x = (y * (multiples + rng.choice([0, 0, 0.3], count))).astype(dtype)
    check({"x // y": x // y, "divmod(x, y)[0]": x // y, "divmod(x, y)[1]": x % y}, x=x, y=y)
    x, y = np.array([[1, 2, 7, -3], [0.1, 0.2, 2, INF]], dtype)
    check({"x // y": x // y, "x // 0.1": x // dtype(0.1), "(x * y) // y": (x * y) // y}, x=x, y=y, folded=True)


@pytest.mark.parametrize("constant", [1e5, -70000, 1e-6, 3e-9, 1e300, 2**200])
def test_float16_with_a_constant_outside_its_range(check, constant):
    x = np.float16([0.001, 0, -3, 60000, INF, 6e-8, -0.25, 1])
    wide = x.astype(np.float32 if constant < 1e38 else np.float64)
    operators = ["x * C", "C * x", "x / C", "C / x", "x + C", "C - x", "x // C", "x % C", "C % x"]
    cases = {text: np.float16(eval(text, {"x": wide, "C": float(constant)})) for text in operators}
    for text in ["x < C", "x <= C", "x > C", "x >= C", "x == C", "x != C", "C < x", "C <= x"]:
        cases[text] = eval(text, {"x": np.float64(x), "C": float(constant)})
    check(cases, top=f"C = {constant}", x=x, folded=True)


def test_constants_outside_the_range_of_other_floats_and_in_functions(check):
    x, h = np.float32([2.0**-100, 0, 2.0**100, INF]), np.float16([0.5, 0, -0.25, 2])
    wide = np.float64(x)
    check(
        {
            "x * 1e50": np.float32(wide * 1e50),
            "x / 1e-50": np.float32(wide / 1e-50),
            "float32(bfloat16(x) * 2.0**-200)": np.float32(wide * 2.0**-200),
            "x > 1e300": wide > 1e300,
            "x >= 1e-50": wide >= 1e-50,
            "float8_e4m3fn(h * 1000) < 1000": np.full(4, True),
            "float8_e4m3fn(h * 1000) == inf": np.full(4, False),
            "h * 0.1": h * np.float16(0.1),
            "1e5 ** h": np.float16(1e5 ** np.float64(h)),
            "atan2(h * 60000, 1e5)": np.float16(np.arctan2(np.float64(h * np.float16(60000)), 1e5)),
            "math.fma(h, 1e5, -4e4)": np.float16(np.float64(h) * 1e5 - 4e4),
            "mul(h, 1e5, rounding_mode=RoundingMode.RZ)": np.float16([49984, 0, -24992, 65504]),
            "(complex(h) * 1e5j).imag": np.float16(np.float64(h) * 1e5),
        },
        x=x,
        h=h,
    )


def test_bfloat16_rounds_at_each_step(check, rng):
    def narrow(values):
        return decode(encode(values, "bfloat16")).astype(np.float32)

    x, y = narrow(rng.standard_normal((2, 16)) * 100)
    cases = {"a + b": x + y, "a * b": x * y, "a / b": x / y, "a + b - a": narrow(x + y) - x, "a % b": x % y}
    cases = {
        f"float32((lambda a, b: {text})(bfloat16(x), bfloat16(y)))": narrow(exact) for text, exact in cases.items()
    }
    check(cases, x=x, y=y, folded=True)


def rounded(exact, dtype, mode):
    """A Fraction, rounded by comparing it with the floats on either side."""
    guess = dtype(float(exact))
    around = [np.nextafter(guess, dtype(-INF)), guess, np.nextafter(guess, dtype(INF))]
    below = max(value for value in around if Fraction(float(value)) <= exact)
    above = min(value for value in around if Fraction(float(value)) >= exact)
    return {"RN": guess, "RM": below, "RP": above, "RZ": below if exact > 0 else above}[mode]


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_modes(check, rng, dtype):
    x, y = (rng.standard_normal((2, 16)) * [[30], [1]]).astype(dtype)
    pairs = [(Fraction(a), Fraction(b)) for a, b in zip(x.tolist(), y.tolist(), strict=True)]
    cases = {}
    for name, mode in itertools.product(["add", "sub", "mul", "truediv"], MODES):
        exact = itertools.starmap(getattr(operator, name), pairs)
        cases[f"{name}(x, y, rounding_mode=RoundingMode.{mode})"] = [rounded(value, dtype, mode) for value in exact]
    check(cases, x=x, y=y, folded=True)


NEAREST = "rounding_mode=RoundingMode.RN"


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_step_with_a_rounding_mode_is_not_fused(check, rng, dtype):
    """Fused, each would give what the rounding takes from the product. A free product of the same operands is near."""
    x, y = (1 + rng.random((2, 16))).astype(dtype)
    steps = [f"add(mul(x, y, {NEAREST}), -p, {NEAREST})", f"mul(x, y, {NEAREST}) - p", f"sub(p, x * y, {NEAREST})"]
    steps += [f"mul(complex(x, x), y, {NEAREST}).imag - p", f"sum(cat((x[None], p[None]), 0) * signs, 0, {NEAREST})"]
    if dtype == np.float32:
        steps.append(f"sub(mul(x, y, {NEAREST}, flush_to_zero=True), p, {NEAREST}, flush_to_zero=True)")
    cases = {"x * y": x * y} | dict.fromkeys(steps, np.zeros(16, dtype))
    check(cases, x=x, y=y, p=x * y, signs=np.stack([y, -np.ones_like(y)]))


@pytest.mark.devices("emu", "cuda")
@pytest.mark.parametrize("dtype", [*FLOATS, "bfloat16"])
def test_the_assembler_may_not_fuse_such_a_step(device, dtype):
    flush = f", flush_to_zero={dtype == np.float32}"
    steps = f"add(mul(add(mul(t, t, {NEAREST}), t, {NEAREST}), t, {NEAREST}{flush}), t, {NEAREST}{flush})"
    kernel = device.load(f"kernel k(x):\n    t = load(x, 0, 512)\n    store(x, 0, {steps})").k
    ptx = kernel.emit("ptx", encode(np.ones(512), dtype) if dtype == "bfloat16" else np.ones(512, dtype))
    assert not re.search(r"(add|mul)(\.ftz)?\.b?f\d", ptx)
    assert dtype == "bfloat16" or "fma" not in ptx  # sm_80 has no other arithmetic on bfloat16


def test_rounding_modes_of_roots_casts_and_sums(check, rng):
    x = rng.standard_normal(16)
    y = abs(x).astype(np.float32)
    cases = {}
    for mode in MODES:
        option = f"rounding_mode=RoundingMode.{mode}"
        cases[f"sqrt(y, {option})"] = [rounded(Fraction(root), np.float32, mode) for root in np.sqrt(np.float64(y))]
        cases[f"astype(x, float32, {option})"] = [rounded(Fraction(value), np.float32, mode) for value in x]
        cases[f"y.astype(float16, {option})"] = [rounded(Fraction(value), np.float16, mode) for value in y.tolist()]
    check(cases, x=x, y=y, folded=True)

    pair, above_one = np.float32([1, 2**-30]), np.nextafter(np.float32(1), np.float32(2))
    check(
        {
            "sum(pair, rounding_mode=RoundingMode.RP)": above_one,
            "sum(-pair, rounding_mode=RoundingMode.RZ)": np.float32(-1),
            "cumsum(pair, rounding_mode=RoundingMode.RP)": np.float32([1, above_one]),
            "prod(close, rounding_mode=RoundingMode.RP)": np.float32(1 + 3 * 2**-23),
            "cumprod(close, rounding_mode=RoundingMode.RM)": np.float32([above_one, 1 + 2 * 2**-23]),
        },
        pair=pair,
        close=np.float32([above_one, above_one]),
    )


def test_ties_away(check):
    x = np.float32([1 + 2**-11, -1 - 2**-11, 1 + 2**-12, 2049])
    away = np.float32([1 + 2**-10, -1 - 2**-10, 1, 2050])
    names = ("float16", "tfloat32")
    check({f"float32(astype(x, {name}, rounding_mode=RoundingMode.RA))": away for name in names}, x=x, folded=True)


def test_flush_to_zero(check):
    tiny = float(np.finfo(np.float32).tiny)
    x = np.float32([tiny / 2, -tiny / 2, tiny, 4])
    flushed = np.float32([0.0, -0.0, tiny, 4])
    check(
        {
            "x * 2": x * 2,
            "add(x, x, flush_to_zero=True)": flushed * 2,
            "sub(x, -x, flush_to_zero=True)": flushed * 2,
            "mul(x, 1.0, flush_to_zero=True)": flushed,
            "mul(x, 0.5, flush_to_zero=True)": np.float32([0.0, -0.0, 0, 2]),
            "truediv(x, 0.25, flush_to_zero=True)": flushed * 4,
            "sqrt(x, flush_to_zero=True)": np.sqrt(flushed),
            "maximum(x, -1.0, flush_to_zero=True)": flushed,
            "minimum(x, 9.0, flush_to_zero=True)": flushed,
            "rsqrt(x, flush_to_zero=True) > 1e30": np.array([True, False, False, False]),
            "exp2(x - 129, flush_to_zero=True) > 0": np.array([False, False, False, True]),
        },
        x=x,
        folded=True,
    )
    zero = np.float32(0)
    check({f"{name}(x, flush_to_zero=True)": zero for name in ("sum", "ct.max", "ct.min")}, x=x[[0, 0]])
    untouched = ["cumsum(x, flush_to_zero=True)[0]", "cumprod(x, reverse=True, flush_to_zero=True)[1]"]
    untouched += [f"{name}(x[:1], flush_to_zero=True)" for name in ("sum", "prod", "ct.max", "ct.min")]
    check(dict.fromkeys(untouched, zero), x=x[[0, 0]])
    large_first = np.float32([2.0**100, tiny / 2])
    check({"prod(x, flush_to_zero=True)": zero, "cumprod(x, flush_to_zero=True)[1]": zero}, x=large_first)


def test_approximations_stay_close(check):
    x = np.linspace(0.25, 4, 16, dtype=np.float32)
    cases = {}
    for mode in ("FULL", "APPROX"):
        cases[f"truediv(3.0, x, rounding_mode=RoundingMode.{mode})"] = np.float32(3) / x
        cases[f"exp(x, rounding_mode=RoundingMode.{mode})"] = np.exp(x)
        cases[f"abs(tanh(x, rounding_mode=RoundingMode.{mode}) - t) < 1e-3"] = np.full(16, True)
    cases["sqrt(x, rounding_mode=RoundingMode.APPROX)"] = np.sqrt(x)
    check(cases, x=x, t=np.tanh(x), ulps=10)


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_to_integers_saturate(check, dtype):
    x = [0.9, -0.9, 2.5, -2.5, 127.9, 128, -129, 256, 40000, -40000, 2.0**31, 2.0**63, 2.0**64, INF, -INF, NAN]
    x = np.array(x, dtype)
    cases = {}
    for name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"):
        limits = np.iinfo(name)
        clamped = [0 if np.isnan(value) else int(min(max(value, limits.min), limits.max)) for value in x.tolist()]
        cases[f"x.astype({name})"] = np.array(clamped, name)
    check(cases, x=x, folded=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64])
def test_integers_extend_truncate_and_round(check, dtype):
    x = np.int64([0, -1, 200, 256, 2049, 2051, 2**24 + 1, -(2**62) - 2**38 - 1]).astype(dtype)
    targets = ["bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64"]
    check({f"astype(x, {name})": x.astype(name) for name in targets}, x=x, folded=True)


def test_narrowing_rounds_once(check):
    nudge = 2.0**-40
    x = np.array(
        [1 + 2**-11, 1 + 2**-11 + nudge, 1 + 3 * 2**-11, 1 + 2**-8 + nudge, 1.0625 + nudge, 65520, 2**-25, -1e-9]
    )
    check(
        {
            "x.astype(float16)": x.astype(np.float16),
            "x.astype(bfloat16).astype(float64)": decode(encode(x, "bfloat16")),
            "x.astype(float8_e4m3fn).astype(float32)": np.float32([1, 1, 1, 1, 1.125, 448, 0, -0.0]),
            "float32(tfloat32(minimum(float32(x), 2)))": np.float32(
                [1, 1, 1 + 2**-9, 1 + 2**-8, 1.0625, 2, 2**-25, np.ldexp(np.float16(np.ldexp(-1e-9, 30)).item(), -30)]
            ),
        },
        x=x,
        folded=True,
    )


def fp8_values(exponent_bits):
    code, fraction_bits = np.arange(256), 7 - exponent_bits
    exponent, fraction = (code & 127) >> fraction_bits, code % 2**fraction_bits / 2**fraction_bits
    values = (fraction + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) + 1 - 2 ** (exponent_bits - 1))
    if exponent_bits == 4:
        values[code & 127 == 127] = NAN
    else:
        values[exponent == 31] = np.where(fraction[exponent == 31] == 0, INF, NAN)
    return np.where(code >= 128, -values, values)


@pytest.mark.parametrize(
    ("name", "exponent_bits", "largest", "infinity"), [("float8_e4m3fn", 4, 448, 448), ("float8_e5m2", 5, 57344, INF)]
)
def test_fp8(check, name, exponent_bits, largest, infinity):
    values = fp8_values(exponent_bits)
    low = np.minimum(np.arange(128), np.flatnonzero(values == largest)[0] - 1)
    middle = ((values[low] + values[low + 1]) / 2).astype(np.float32)
    check(
        {
            f"bitcast(codes, {name}).astype(float32)": np.float32(values),
            f"bitcast(codes, {name}).astype(float16)": np.float16(values),
            f"bitcast(middle.astype({name}), uint8)": np.uint8(low + low % 2),
            f"bitcast(above.astype({name}), uint8)": np.uint8(low + 1),
            f"bitcast((-below).astype({name}), uint8)": np.uint8(low + 128),
            f"special.astype({name}).astype(float32)": np.float32([largest, -largest, -infinity, NAN]),
        },
        codes=np.arange(256, dtype=np.uint8),
        middle=middle,
        above=np.nextafter(middle, np.float32(INF)),
        below=np.nextafter(middle, np.float32(0)),
        special=np.float32([1e30, -largest * 1.2, -INF, NAN]),
    )
