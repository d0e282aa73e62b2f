"""Math functions against float64 or long double: ordinary arguments, and C99's special values."""

import math

import numpy as np
import pytest
from scipy import special

ARGUMENTS = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 0.5, -0.5, 2.5, -3.5, 1e-4, 0.3, 7.7, -9.25, 1000]

IN_CORE = {
    "exp": np.exp,
    "exp2": np.exp2,
    "log": np.log,
    "log2": np.log2,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
}
IN_MATH = {name: f for name, f in IN_CORE.items() if name != "rsqrt"} | {
    "fabs": np.fabs,
    "cbrt": np.cbrt,
    "expm1": np.expm1,
    "log10": np.log10,
    "log1p": np.log1p,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": np.rint,
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "sigmoid": special.expit,
}


def reference(f, *arguments):
    with np.errstate(all="ignore"):
        return f(*map(np.longdouble, arguments)).astype(arguments[0].dtype)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_one_argument(check, dtype):
    x = np.array(ARGUMENTS, dtype)
    cases = {f"math.{name}(x)": reference(f, x) for name, f in IN_MATH.items()}
    cases |= {f"{name}(x)": reference(f, x) for name, f in IN_CORE.items()}
    cases |= {f"math.{f.__name__}(x)": f(x) for f in (np.isnan, np.isinf, np.isfinite)}
    check(cases, x=x, ulps=1 if dtype == np.float16 else 4, folded=dtype == np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_several_arguments(check, dtype):
    x, y = np.array(np.meshgrid(ARGUMENTS, ARGUMENTS), dtype).reshape(2, -1)
    cases = {
        "x ** y": np.power,
        "atan2(x, y)": np.arctan2,
        "math.atan2(x, y)": np.arctan2,
        "math.hypot(x, y)": np.hypot,
        "math.copysign(x, where(isnan(y), 1, y))": lambda x, y: np.copysign(x, np.where(np.isnan(y), 1, y)),
        "math.fmin(x, y + 0.125)": lambda x, y: np.fmin(x, y + 0.125),
        "math.fmax(x, y + 0.125)": lambda x, y: np.fmax(x, y + 0.125),
        "x ** 2": lambda x, y: x**2,
        "x ** int32(-3)": lambda x, y: x**-3,
        "x ** 0.5": lambda x, y: np.power(x, np.full_like(x, 0.5)),
    }
    check({text: reference(f, x, y) for text, f in cases.items()}, x=x, y=y, ulps=4)


def test_types_of_results(check):
    n, near_one = np.int32([1, 4, 9, 16]), np.float32([1 + 2**-12] * 4)
    check(
        {
            "sqrt(n)": np.float32([1, 2, 3, 4]),
            "math.sqrt(n.astype(int64))": np.float32([1, 2, 3, 4]),
            "sqrt(n > 1)": np.float32([0, 1, 1, 1]),
            "math.fmax(n, float16(5))": np.float16([5, 5, 9, 16]),
            "math.copysign(float16(2), -near_one)": np.float32([-2] * 4),
            "float16(n) * math.sqrt(4)": np.float16(n * 2),
            "math.fma(near_one, near_one, -1)": np.float32([2**-11 + 2**-24] * 4),
        },
        n=n,
        near_one=near_one,
    )


def test_limits_and_constants(check):
    cases = {f"float64(math.{name})": np.float64(getattr(np, name)) for name in ("pi", "e", "inf", "nan")}
    cases["float64(math.tau)"] = np.float64(2 * np.pi)
    for name in ("float16", "float32", "float64"):
        for field in ("eps", "tiny", "max", "min"):
            cases[f"float64(math.finfo({name}).{field})"] = np.float64(getattr(np.finfo(name), field))
    for name in ("int8", "uint16", "int64", "uint64"):
        for field in ("min", "max"):
            cases[f"{name}(math.iinfo({name}).{field})"] = np.array(getattr(np.iinfo(name), field), name)
    cases["float64(math.finfo(bfloat16).eps)"] = np.float64(2**-7)
    cases["float64(math.finfo(float8_e4m3fn).max)"] = np.float64(448)
    check(cases)
