"""The builtins, in NumPy. A kernel's body is valid Python, so Python itself runs it, one block after another."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from random_kernels.tiles import Tile, Unspecified, is_float, operator, require_exact

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
PRODUCT_ONLY = ["tfloat32", "float8_e4m3fn", "float8_e5m2"]

Shape = tuple[int, ...]


class DType(str):
    def __call__(self, value: Any) -> Tile:
        return Tile(plain(value), self)


@dataclass
class Memory:
    """An array argument."""

    data: NDArray[Any]
    dtype: str

    @property
    def shape(self) -> tuple[Tile, ...]:
        return tuple(Tile(extent, "int32") for extent in self.data.shape)

    def slice(self, axis: int, start: Any, stop: Any) -> "Memory":
        part = slice(max(int(start), 0), max(int(stop), 0))
        return Memory(self.data[(slice(None),) * axis + (part,)], self.dtype)

    def locate(self, indices: Sequence[Any], mask: Tile | None) -> tuple[NDArray[Any], tuple[NDArray[Any], ...]]:
        """Which positions are active, and their coordinates."""
        coordinates = np.broadcast_arrays(*(plain(index).astype(np.int64) for index in indices))
        active = np.broadcast_to(True if mask is None else mask.data, coordinates[0].shape)
        for coordinate, extent in zip(coordinates, self.data.shape, strict=True):
            active = active & (coordinate >= 0) & (coordinate < extent)
        return active, tuple(coordinate[active] for coordinate in coordinates)


def plain(value: Any) -> NDArray[Any]:
    return value.data if isinstance(value, Tile) else np.asarray(value)


def gather(array: Memory, indices: Sequence[Any], mask: Tile | None = None, padding_value: Any = 0) -> Tile:
    active, places = array.locate(indices, mask)
    result = np.array(np.broadcast_to(plain(padding_value), active.shape), array.data.dtype)
    result[active] = array.data[places]
    return Tile(result, array.dtype)


def scatter(array: Memory, indices: Sequence[Any], value: Tile, mask: Tile | None = None) -> None:
    active, places = array.locate(indices, mask)
    array.data[places] = values = np.broadcast_to(value.data, active.shape)[active]
    if not np.array_equal(array.data[places], values):
        raise Unspecified


def atomic(function: np.ufunc, array: Memory, indices: Sequence[Any], value: Tile, mask: Tile | None = None) -> Tile:
    """The old values are right only if no place comes twice."""
    old = gather(array, indices, mask)
    active, places = array.locate(indices, mask)
    function.at(array.data, places, np.broadcast_to(value.data, active.shape)[active])
    return old


def tile_coordinates(start: Sequence[Any], shape: Shape, order: Shape | None) -> list[Any]:
    coordinates = [int(first) + at for first, at in zip(start, np.indices(shape or (1,) * len(start)), strict=True)]
    return [coordinates[axis].reshape(shape) for axis in (np.argsort(order) if order else range(len(start)))]


def tile_start(index: Sequence[Any], shape: Shape) -> list[int]:
    return [int(at) * size for at, size in zip(index, shape or (1,) * len(index), strict=True)]


def load_at(array: Memory, start: Shape, shape: Shape, order: Shape | None = None, padding_mode: float = 0) -> Tile:
    return gather(array, tile_coordinates(start, shape, order), padding_value=padding_mode)


def load(array: Memory, index: Shape, shape: Shape, check_bounds: bool = True, **options: Any) -> Tile:
    return load_at(array, tuple(tile_start(index, shape)), shape, **options)


def store_at(array: Memory, start: Sequence[Any], tile: Tile, order: Shape | None = None) -> None:
    scatter(array, tile_coordinates(start, tile.shape, order), tile)


def store(array: Memory, index: Shape, tile: Tile, order: Shape | None = None) -> None:
    store_at(array, tile_start(index, tile.shape), tile, order)


def sub_tile(index: Shape, shape: Shape) -> tuple[slice, ...]:
    return tuple(slice(first, first + size) for first, size in zip(tile_start(index, shape), shape, strict=True))


def insert(x: Tile, index: Shape, value: Tile) -> Tile:
    data = x.data.copy()
    data[sub_tile(index, value.shape)] = value.data
    return Tile(data, x.dtype)


def rearranging(function: Callable[..., Any]) -> Callable[..., Tile]:
    return lambda x, *arguments, **options: Tile(function(x.data, *arguments, **options), x.dtype)


def summable(x: Tile, axis: int) -> NDArray[Any]:
    if is_float(x.dtype):
        require_exact(np.abs(x.data).sum(axis), "float64" if x.dtype == "float64" else "float32")
    return x.data


def total(x: Tile, axis: int, keepdims: bool = False) -> Tile:
    return Tile(summable(x, axis).sum(axis, x.data.dtype, keepdims=keepdims), x.dtype)


def cumsum(x: Tile, axis: int, reverse: bool = False) -> Tile:
    flipped = (axis,) if reverse else ()
    return Tile(np.flip(np.flip(summable(x, axis), flipped).cumsum(axis, x.data.dtype), flipped), x.dtype)


def scan(x: Tile, axis: int, func: Callable[[Tile, Tile], Tile], identity: int, reverse: bool = False) -> Tile:
    lines = np.moveaxis(x.data.copy(), axis, 0)
    running = x.like(identity)
    for at in range(len(lines))[:: -1 if reverse else 1]:
        running = func(running, Tile(lines[at], x.dtype))
        lines[at] = running.data
    return Tile(np.moveaxis(lines, 0, axis), x.dtype)


def mma(x: Tile, y: Tile, acc: Tile) -> Tile:
    left, right = x.data.astype(np.float64), y.data.astype(np.float64)
    require_exact(np.abs(left) @ np.abs(right) + np.abs(acc.data), acc.dtype)
    return Tile(acc.data + (left @ right).astype(np.int64), acc.dtype)


def where(condition: Tile, x: Tile, y: Any) -> Tile:
    return Tile(np.where(condition.data, x.data, x.like(y).data), x.dtype)


def counted(*bounds: Any) -> Iterator[Tile]:
    return (Tile(value, "int32") for value in range(*bounds))


BUILTINS: dict[str, Any] = {
    **{name: DType(name) for name in ["bool", *INTEGERS, *FLOATS, *PRODUCT_ONLY]},
    **{function.__name__: function for function in (gather, scatter, load, load_at, store, store_at, insert)},
    **{function.__name__: function for function in (cumsum, scan, mma, where)},
    **{function.__name__: rearranging(function) for function in (np.reshape, np.broadcast_to)},
    "PaddingMode": SimpleNamespace(NEG_INF=-math.inf),
    "arange": lambda size, dtype: Tile(np.arange(size), dtype),
    "argmax": lambda x, axis, keepdims=False: Tile(x.data.argmax(axis, keepdims=keepdims), "int32"),
    "atomic_add": functools.partial(atomic, np.add),
    "atomic_max": functools.partial(atomic, np.maximum),
    "atomic_xor": functools.partial(atomic, np.bitwise_xor),
    "cat": lambda tiles, axis: Tile(np.concatenate([tile.data for tile in tiles], axis), tiles[0].dtype),
    "extract": lambda x, index, shape: x[sub_tile(index, shape)],
    "full": lambda shape, value, dtype: Tile(np.full(shape, plain(value)), dtype),
    "max": rearranging(np.max),
    "maximum": operator(np.maximum),
    "min": rearranging(np.min),
    "minimum": operator(np.minimum),
    "permute": rearranging(np.transpose),
    "range": counted,
    "sum": total,
}


def by_axis(values: Shape) -> Callable[[int], Tile]:
    return lambda axis: Tile(values[axis], "int32")


def evaluate(body: str, arguments: Mapping[str, Any], grid: Shape) -> None:
    """Updates the arrays. `body` is indented."""
    code = compile(f"def kernel({', '.join(arguments)}):\n{body}", "<kernel>", "exec")
    for block in np.ndindex(grid):
        scope: dict[str, Any] = BUILTINS | {"bid": by_axis(block), "num_blocks": by_axis(grid)}
        exec(code, scope)
        with np.errstate(all="ignore"):
            scope["kernel"](**arguments)
