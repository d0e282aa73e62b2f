"""Runs the functions on a device, and compares them with their references."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from accuracy.functions import Array, Bessel, Function, signs
from harness.kernels import Device

TILE = 128
BESSEL_KERNEL = f"""
import special

@grid(cdiv(x.shape[0], {TILE}))
kernel apply(orders, x, out):
    for row, n in enumerate((0, 1, load(orders, (2, bid(0)), (1, {TILE})))):
        store(out, (row, bid(0)), special.NAME(n, load(x, bid(0), {TILE})[None, :]).astype(out.dtype))
"""


def evaluate(device: Device, functions: Sequence[Function], arguments: Array) -> Array:
    """`arguments` has the axes (function, x y z, sample)."""
    source = f"import math\n@grid(cdiv(out.shape[1], {TILE}))\nkernel apply(arguments, out):\n"
    for row, function in enumerate(functions):
        source += f"    x, y, z = (load(arguments, ({row}, i, bid(0)), (1, 1, {TILE}))[0] for i in (0, 1, 2))\n"
        source += f"    store(out, ({row}, bid(0)), {function.expression})\n"
    out = np.zeros_like(arguments[:, 0])
    device.load(source).apply(arguments, out)
    return out


def exact_values(function: Function, arguments: Array) -> Array:
    wide = arguments.astype(np.clongdouble if arguments.dtype.kind == "c" else np.longdouble)
    with np.errstate(all="ignore"):
        return function.reference(*wide[: len(function.samplers)])


def ulps(got: Array, exact: Array) -> Array:
    """The error in units of the last place of abs(exact). Past the largest float, only the rounded value is right."""
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        unit = np.ldexp(np.longdouble(info.eps), np.frexp(np.maximum(np.abs(exact), info.tiny))[1] - 1)
        parts = [
            np.where(
                np.isfinite(near), have - want, np.where((have == near) | np.isnan(have) & np.isnan(near), 0, np.inf)
            )
            for have, want, near in ((got.real, exact.real, rounded.real), (got.imag, exact.imag, rounded.imag))
        ]
        errors: Array = (np.hypot(*parts) / unit).astype(float)
    return np.where(np.isnan(errors), np.inf, errors)


def worst_errors(device: Device, functions: Sequence[Function], dtype: Any, count: int) -> list[tuple[float, Array]]:
    """Each function's largest error in ulp, and the arguments that gave it."""
    rng, arguments = np.random.default_rng(0), np.zeros((len(functions), 3, count), dtype)
    with np.errstate(over="ignore"):
        for function, rows in zip(functions, arguments, strict=True):
            for sampler, row in zip(function.samplers, rows, strict=False):
                row[:] = sampler(rng, count, np.finfo(dtype))
    worst = []
    for function, rows, got in zip(functions, arguments, evaluate(device, functions, arguments), strict=True):
        errors = ulps(got, exact_values(function, rows))
        worst.append((float(errors.max()), rows[: len(function.samplers), errors.argmax()]))
    return worst


def evaluate_bessel(device: Device, name: str, orders: Array, x: Array) -> tuple[Array, Array]:
    """Rows of orders, and their results: the constant orders 0 and 1, then `orders`."""
    rows = np.stack([0 * orders, 0 * orders + 1, orders]).astype(np.int32)
    out = np.zeros(rows.shape, np.result_type(x, np.complex64) if name == "hankel1" else x.dtype)
    device.load(BESSEL_KERNEL.replace("NAME", name)).apply(rows, x, out)
    return rows, out


def bessel_errors(function: Bessel, orders: Array, x: Array, got: Array) -> Array:
    """Relative to the value, or where that oscillates, to its amplitude. Values near the ends of the range give 0."""
    x, info = x.astype(np.result_type(x, float)), np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        exact = function.reference(orders, x)
        amplitude = np.where(np.abs(x) > np.abs(orders) + 0.5, np.abs(function.reference(np.abs(orders) + 1, x)), 0)
        scale = np.maximum(np.abs(exact), amplitude)
        errors = np.nan_to_num(np.abs(got - exact) / scale, nan=np.inf, posinf=np.inf)
    return np.where((scale > max(float(info.tiny), 1e-280)) & (scale < min(float(info.max) / 2, 1e280)), errors, 0)


def worst_bessel_errors(device: Device, function: Bessel, part: Any, count: int) -> list[tuple[float, int, complex]]:
    """The largest error, with its order and argument, for the constant orders 0 and 1, then orders up to 200."""
    rng = np.random.default_rng(0)
    orders = (signs(rng, count) * 201 ** rng.random(count)).astype(int) - 1
    sizes = [10 ** rng.uniform(-6, 5, count), rng.uniform(0, 40, count), np.abs(orders) * rng.uniform(0.5, 3, count)]
    x = np.choose(rng.integers(0, 3, count), sizes) + 1e-9
    if function.is_complex:
        x = x * np.exp(1j * np.pi * signs(rng, count) * rng.random(count) ** rng.choice([1, 8], count))
    x = (x if function.name == "bessel_y" else x * signs(rng, count)).astype(
        np.result_type(part, np.complex64) if function.is_complex else part
    )
    rows, got = evaluate_bessel(device, function.name, orders, x)
    errors = bessel_errors(function, rows, x, got)
    return [(float(errors[row, i]), int(rows[row, i]), x[i]) for row, i in enumerate(errors.argmax(1))]
