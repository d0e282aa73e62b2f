"""The language's values, in NumPy. Floats are held as float64, rounded to their dtype after every operation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness import decode, encode

# Whole numbers up to these are exact.
EXACT_UP_TO = {"float16": 2**11, "bfloat16": 2**8, "float32": 2**24, "float64": 2**53}


class Unspecified(Exception):
    """The language allows more than one result."""


def is_float(dtype: str) -> bool:
    return "float" in dtype and "," not in dtype


def fields_of(dtype: str) -> dict[str, str]:
    """A struct's dtype is spelt as NumPy spells one: its fields' dtypes, with commas between."""
    return {f"f{at}": field for at, field in enumerate(dtype.split(","))} if "," in dtype else {}


def require_whole(dtype: str, *arrays: NDArray[Any]) -> None:
    if is_float(dtype) and not all(np.array_equal(data, np.floor(data)) for data in arrays):
        raise Unspecified


def require_exact(magnitudes: NDArray[Any], dtype: str) -> None:
    """For whole numbers. Only then can neither fusing nor reordering change a result."""
    if is_float(dtype) and not np.all(magnitudes <= EXACT_UP_TO[dtype]):
        raise Unspecified


def convert(data: NDArray[Any], dtype: str) -> NDArray[Any]:
    if is_float(dtype):
        if dtype in ("float32", "float64"):
            return data.astype(dtype).astype(float)
        return np.asarray(decode(encode(data, dtype)))
    if data.dtype.kind != "f" or dtype == "bool":
        return data.astype(dtype)
    limits = np.iinfo(dtype)
    inside = (data > limits.min) & (data < limits.max)
    whole = np.where(inside, data, 0).astype(dtype)
    whole[data >= limits.max], whole[data <= limits.min] = limits.max, limits.min
    return whole


def shift(x: NDArray[Any], count: NDArray[Any], left: bool) -> NDArray[Any]:
    inside = (count >= 0) & (count < 8 * x.itemsize)
    count = np.where(inside, count, 0).astype(x.dtype)
    emptied = np.zeros_like(x) if left else -(x < 0).astype(x.dtype)
    return np.where(inside, x << count if left else x >> count, emptied)


def operator(function: Callable[..., Any], dtype: str = "") -> Callable[["Tile", Any], "Tile"]:
    def apply(x: "Tile", y: Any) -> "Tile":
        result = function(x.data, x.like(y).data)
        if function is np.multiply:
            require_whole(x.dtype, x.data, x.like(y).data)
            require_exact(np.abs(result), x.dtype)
        return Tile(result, dtype or x.dtype)

    return apply


def quotient(x: "Tile", y: Any) -> "Tile":
    """A float64 quotient, rounded again, is the correctly rounded one of any narrower float."""
    dtype = x.dtype if is_float(x.dtype) else "float32"
    divisor = x.like(y).astype(dtype).data
    if not divisor.all():  # the sign of a zero is not always specified
        raise Unspecified
    return Tile(x.astype(dtype).data / divisor, dtype)


class Tile:
    """Operands have one dtype, or else the second is a loose constant."""

    def __init__(self, data: ArrayLike, dtype: str) -> None:
        self.dtype = dtype
        self.data = convert(np.asarray(data), dtype)
        self.shape = self.data.shape

    def like(self, other: Any) -> "Tile":
        assert not isinstance(other, Tile) or other.dtype == self.dtype
        return other if isinstance(other, Tile) else Tile(other, self.dtype)

    def astype(self, dtype: str) -> "Tile":
        return Tile(self.data, dtype)

    def __getitem__(self, key: Any) -> "Tile":
        if not isinstance(key, Tile):
            return Tile(self.data[key], self.dtype)
        inside = (key.data >= 0) & (key.data < self.data.size)
        return Tile(np.where(inside, self.data[np.where(inside, key.data, 0)], self.like(0).data), self.dtype)

    def __bool__(self) -> bool:
        return bool(self.data)

    def __index__(self) -> int:
        return int(self.data)

    def __neg__(self) -> "Tile":
        return Tile(-self.data, self.dtype)

    def __abs__(self) -> "Tile":
        return Tile(np.abs(self.data), self.dtype)

    def __invert__(self) -> "Tile":
        return Tile(~self.data, self.dtype)

    def __floordiv__(self, other: Any) -> "Tile":
        if is_float(self.dtype):
            quotient(self, other)  # which refuses a zero
            wide = "float64" if self.dtype == "float64" else "float32"
            return Tile(self.data.astype(wide) // self.like(other).data.astype(wide), self.dtype)
        return Tile(self.data // self.like(other).data, self.dtype)

    __truediv__ = quotient
    __pow__ = operator(np.power)
    __add__ = operator(np.add)
    __sub__ = operator(np.subtract)
    __mul__ = operator(np.multiply)
    __mod__ = operator(np.mod)
    __and__ = operator(np.bitwise_and)
    __or__ = operator(np.bitwise_or)
    __xor__ = operator(np.bitwise_xor)
    __lshift__ = operator(lambda x, y: shift(x, y, left=True))
    __rshift__ = operator(lambda x, y: shift(x, y, left=False))
    __lt__ = operator(np.less, "bool")
    __le__ = operator(np.less_equal, "bool")
    __gt__ = operator(np.greater, "bool")
    __ge__ = operator(np.greater_equal, "bool")
    __eq__ = operator(np.equal, "bool")  # type: ignore[assignment]
    __ne__ = operator(np.not_equal, "bool")  # type: ignore[assignment]
