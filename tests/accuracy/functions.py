"""Each function, the arguments that it is measured on, and its reference."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.special
from numpy.typing import NDArray

Array = NDArray[Any]
Sampler = Callable[[np.random.Generator, int, Any], Array]  # generator, count, finfo


@dataclass(frozen=True)
class Function:
    name: str
    expression: str  # of x, y and z
    reference: Callable[..., Array]
    samplers: tuple[Sampler, ...]
    limit: float = 4  # in ulp


class LongDouble(ctypes.c_longdouble):
    """ctypes does not round a subclass to a Python float."""


def libm(name: str) -> Callable[..., Array]:
    function = ctypes.CDLL("libm.so.6")[name + "l"]
    function.restype = LongDouble

    def apply(*columns: Array) -> Array:
        results = (bytes(function(*(LongDouble(float(x)) for x in row))) for row in zip(*columns, strict=True))
        return np.frombuffer(b"".join(results), np.longdouble)

    return apply


def between(low: float, high: float) -> Sampler:
    return lambda rng, count, _: rng.uniform(low, high, count)


def signs(rng: np.random.Generator, count: int) -> Array:
    return rng.choice([-1.0, 1.0], count)


def anywhere(rng: np.random.Generator, count: int, info: Any) -> Array:
    """Half from every binade, subnormal ones too, and half from those around 1."""
    exponents = np.where(
        rng.random(count) < 0.5,
        rng.uniform(info.minexp - info.nmant, info.maxexp - 1e-3, count),
        rng.normal(0, 3, count),
    )
    return np.asarray(signs(rng, count) * np.exp2(exponents))


def positive(rng: np.random.Generator, count: int, info: Any) -> Array:
    return np.abs(anywhere(rng, count, info))


def exponent(rng: np.random.Generator, count: int, info: Any) -> Array:
    """Up to a little past where exp2 overflows, with small values too."""
    shrinking = np.where(rng.random(count) < 0.5, 1, rng.random(count) ** 12)
    return np.asarray(rng.uniform(-1.2, 1.2, count) * info.maxexp * shrinking)


def in_plane(real: Sampler, imag: Sampler) -> Sampler:
    return lambda rng, count, info: real(rng, count, info) + 1j * imag(rng, count, info)


def real(name: str, reference: Callable[..., Array], *samplers: Sampler, limit: float = 4) -> Function:
    samplers = samplers or (anywhere,)
    return Function(name, f"math.{name}({', '.join('xyz'[: len(samplers)])})", reference, samplers, limit)


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


REAL = [
    real("sqrt", np.sqrt, positive, limit=0.501),
    Function("rsqrt", "rsqrt(x)", lambda x: 1 / np.sqrt(x), (positive,)),
    real("cbrt", np.cbrt),
    real("exp", np.exp, exponent),
    real("exp2", np.exp2, exponent),
    real("expm1", np.expm1, exponent),
    real("log", np.log, positive),
    real("log2", np.log2, positive),
    real("log10", np.log10, positive),
    real("log1p", np.log1p),
    real("sin", np.sin),
    real("cos", np.cos),
    real("tan", np.tan),
    real("asin", np.arcsin, between(-1, 1)),
    real("acos", np.arccos, between(-1, 1)),
    real("atan", np.arctan),
    real("atan2", np.arctan2, anywhere, anywhere),
    real("sinh", np.sinh, exponent),
    real("cosh", np.cosh, exponent),
    real("tanh", np.tanh, exponent),
    real("hypot", np.hypot, anywhere, anywhere),
    real("erf", libm("erf"), exponent),
    real("erfc", libm("erfc"), between(-4, 28), limit=5),
    real("sigmoid", sigmoid, exponent, limit=5),
    Function("**", "x ** y", np.power, (positive, between(-20, 20))),
]

EXACT = [
    real("fabs", np.fabs, limit=0),
    real("floor", np.floor, limit=0),
    real("ceil", np.ceil, limit=0),
    real("trunc", np.trunc, limit=0),
    real("round", np.rint, limit=0),
    real("fmin", np.fmin, anywhere, anywhere, limit=0),
    real("fmax", np.fmax, anywhere, anywhere, limit=0),
    real("copysign", np.copysign, anywhere, anywhere, limit=0),
    real("fma", libm("fma"), anywhere, anywhere, anywhere, limit=0.501),
]

PLANE, TALL, WIDE = in_plane(anywhere, anywhere), in_plane(exponent, anywhere), in_plane(anywhere, exponent)
SQUARE = in_plane(between(-2, 2), between(-2, 2))
COMPLEX = [
    Function("*", "x * y", np.multiply, (SQUARE, SQUARE)),
    Function("/", "x / y", np.divide, (PLANE, PLANE)),
    Function("**", "x ** y", np.power, (SQUARE, SQUARE), 8),
    Function("abs", "abs(x)", np.abs, (PLANE,)),
    real("sqrt", np.sqrt, PLANE),
    real("exp", np.exp, TALL, limit=8),
    real("log", np.log, PLANE),
    real("sin", np.sin, WIDE, limit=8),
    real("cos", np.cos, WIDE, limit=8),
    real("tan", np.tan, WIDE, limit=10),
    real("sinh", np.sinh, TALL, limit=8),
    real("cosh", np.cosh, TALL, limit=8),
    real("tanh", np.tanh, TALL, limit=10),
]


@dataclass(frozen=True)
class Bessel:
    name: str
    reference: Callable[..., Array]
    is_complex: bool


BESSEL = [
    Bessel("bessel_j", scipy.special.jv, False),
    Bessel("bessel_y", scipy.special.yv, False),
    Bessel("hankel1", scipy.special.hankel1, False),
    Bessel("bessel_j", scipy.special.jv, True),
    Bessel("hankel1", scipy.special.hankel1, True),
]
