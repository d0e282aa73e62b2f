"""The dtypes that NumPy lacks, as arrays of bits whose NumPy dtype remembers their name."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# name: the unsigned type that holds it, exponent bits, fraction bits, unused low bits
FORMATS = {
    "bfloat16": ("u2", 8, 7, 0),
    "tfloat32": ("u4", 8, 10, 13),
    "float8_e4m3fn": ("u1", 4, 3, 0),
    "float8_e5m2": ("u1", 5, 2, 0),
}
COMPLEX_PARTS = {"complex32": "float16", "bcomplex32": "bfloat16"}


def tile_name(dtype: np.dtype[Any]) -> str:
    return str(dtype.metadata["tile"]) if dtype.metadata else dtype.name


def tag(bits: NDArray[Any], name: str) -> NDArray[Any]:
    return bits.view(np.dtype(bits.dtype.str, metadata={"tile": name}))


def numpy_dtype(name: str) -> np.dtype[Any]:
    """That of the arrays which stand for a dtype. The scales and fp4 are only their codes."""
    is_code = name in ("float8_e8m0fnu", "float8_e5m3fnu", "float4_e2m1fn")
    return (tag(np.zeros(0, np.uint8), name) if is_code else encode([], name)).dtype


def encode(values: ArrayLike, name: str) -> NDArray[Any]:
    """Rounds once, to nearest even, as the language defines. Any dtype's name will do."""
    if name in COMPLEX_PARTS:
        numbers = np.asarray(values, np.complex128)
        parts = encode(np.stack([numbers.real, numbers.imag], -1), COMPLEX_PARTS[name])
        return tag(np.ascontiguousarray(parts).view("u4")[..., 0], name)
    if name not in FORMATS:
        return np.asarray(values).astype(name)
    holder, exponent_bits, fraction_bits, unused = FORMATS[name]
    reals = np.asarray(values, np.float64)
    finite = np.where(np.isfinite(reals), np.abs(reals), 0)
    least = 2 - 2 ** (exponent_bits - 1)
    exponent = np.where(finite > 0, np.maximum(np.frexp(finite)[1] - 1, least), least)
    codes = ((exponent - least) << fraction_bits) + np.rint(np.ldexp(finite, fraction_bits - exponent)).astype(int)

    sign = 1 << (exponent_bits + fraction_bits)
    infinity = sign - 2 if name == "float8_e4m3fn" else sign - (1 << fraction_bits)
    codes = np.minimum(codes, infinity - (name == "float8_e5m2"))
    codes = np.where(np.isnan(reals), sign - 1, np.where(np.isinf(reals), infinity, codes))
    return tag(np.asarray((codes + sign * np.signbit(reals)) << unused).astype(holder), name)


def decode(array: NDArray[Any]) -> NDArray[Any]:
    """The values, as float64 or complex128."""
    name = tile_name(array.dtype)
    if name in COMPLEX_PARTS:
        halves = np.ascontiguousarray(array[..., None]).view("u2")
        parts = decode(halves.view("f2") if name == "complex32" else tag(halves, "bfloat16"))
        return parts.view(np.complex128)[..., 0]
    if name not in FORMATS:
        return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
    _, exponent_bits, fraction_bits, unused = FORMATS[name]
    sign, codes = np.divmod(array.astype(np.int64) >> unused, 1 << (exponent_bits + fraction_bits))
    exponent, fraction = np.divmod(codes, 1 << fraction_bits)
    significand = fraction + ((exponent > 0) << fraction_bits)
    values = np.ldexp(significand.astype(float), np.maximum(exponent, 1) + 1 - 2 ** (exponent_bits - 1) - fraction_bits)
    if name == "float8_e4m3fn":
        values = np.where(codes == 127, np.nan, values)
    else:
        values = np.where(exponent == 2**exponent_bits - 1, np.where(fraction, np.nan, np.inf), values)
    return np.where(sign, -values, values)
