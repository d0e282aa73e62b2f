"""The builtins, in NumPy. A kernel's body is valid Python, so Python itself runs it, one block after another."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import decode, encode
from random_kernels.tiles import Tile, Unspecified, fields_of, is_float, operator, require_exact, require_whole

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
RESTRICTED = ["tfloat32", "float8_e4m3fn", "float8_e5m2"]

ATOMICS: dict[str, np.ufunc] = {"add": np.add, "max": np.fmax, "min": np.fmin}
ATOMICS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}

Shape = tuple[int, ...]
Axes = int | Shape | None


class DType(str):
    def __call__(self, value: Any) -> Tile:
        return Tile(plain(value), self)


@dataclass
class Memory:
    """An array argument, scratch, or a view."""

    data: NDArray[Any]
    dtype: str
    origin: tuple["Memory", Callable[[NDArray[Any]], NDArray[Any]]] | None = None  # and how it views that

    def viewed(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> "Memory":
        return Memory(function(self.data), self.dtype, (self, function))

    def __getitem__(self, key: Any) -> Any:
        """Only a loose constant counts from the end. The bounds of ranges are not negative at run time."""
        items = list(key) if isinstance(key, tuple) else [key]
        if all(isinstance(item, int | Tile) for item in items) and len(items) == self.data.ndim:
            return gather(self, items)
        if any(item is ... for item in items):
            at = next(at for at, item in enumerate(items) if item is ...)
            items[at : at + 1] = [slice(None)] * (self.data.ndim + 1 - sum(item is not None for item in items))
        for item, extent in zip((item for item in items if item is not None), self.data.shape, strict=False):
            if not isinstance(item, slice) and not -extent * isinstance(item, int) <= int(item) < extent:
                rank = self.data.ndim + sum((it is None) - isinstance(it, int | Tile) for it in items)
                return Memory(np.zeros((0,) * rank, self.data.dtype), self.dtype)
        return self.viewed(lambda data: data[tuple(int(item) if isinstance(item, Tile) else item for item in items)])

    def permute(self, axes: Shape) -> "Memory":
        return self.viewed(lambda data: data.transpose(axes))

    @property
    def T(self) -> "Memory":
        return self.viewed(np.transpose)

    def __getattr__(self, field: str) -> "Memory":
        return Memory(self.data[field], fields_of(self.dtype)[field])

    @functools.cached_property
    def magnitudes(self) -> NDArray[Any]:
        """Bounds what atomic additions can reach, in any order."""
        return self.origin[1](self.origin[0].magnitudes) if self.origin else np.asarray(np.abs(self.data))

    def tiled_view(self, shape: Shape, traversal_steps: Shape) -> SimpleNamespace:
        def places(index: Shape) -> list[Any]:
            return tile_coordinates(tile_start(index, traversal_steps), shape, None)

        def updating(name: str) -> Callable[[Shape, Tile], Tile]:
            return lambda index, tile: atomic(ATOMICS[name], self, places(index), tile)

        updates = {f"atomic_store_{name}": updating(name) for name in ATOMICS}
        return SimpleNamespace(load=lambda index: gather(self, places(index)), **updates)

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


def gather(array: Memory, indices: Sequence[Any], mask: Tile | None = None, padding_value: Any = 0) -> Any:
    if fields := fields_of(array.dtype):
        return SimpleNamespace(**{name: gather(getattr(array, name), indices, mask) for name in fields})
    active, places = array.locate(indices, mask)
    result = np.array(np.broadcast_to(plain(padding_value), active.shape), array.data.dtype)
    result[active] = array.data[places]
    return Tile(result, array.dtype)


def scatter(array: Memory, indices: Sequence[Any], value: Any, mask: Tile | None = None) -> None:
    if fields := fields_of(array.dtype):
        for name in fields:
            scatter(getattr(array, name), indices, getattr(value, name), mask)
        return
    active, places = array.locate(indices, mask)
    array.data[places] = values = np.broadcast_to(value.data, active.shape)[active]
    if not np.array_equal(array.data[places], values, equal_nan=is_float(array.dtype)):
        raise Unspecified


def atomic(
    function: np.ufunc, array: Memory, indices: Sequence[Any], value: Tile, mask: Tile | None = None, **_: Any
) -> Any:
    """The old values are right only if no place comes twice."""
    old = gather(array, indices, mask)
    active, places = array.locate(indices, mask)
    values = np.broadcast_to(value.data, active.shape)[active]
    if function is np.add and is_float(array.dtype):
        require_whole(array.dtype, values)
        np.add.at(array.magnitudes, places, np.abs(values))
        require_exact(array.magnitudes, array.dtype)
    function.at(array.data, places, values)
    return old


def atomic_update(array: Memory, indices: Sequence[Any], func: Callable[[Tile], Tile], mask: Tile | None = None) -> Any:
    """No place may come twice."""
    old = gather(array, indices, mask)
    scatter(array, indices, func(old), mask)
    return old


def atomic_cas(array: Memory, indices: Sequence[Any], expected: Tile, desired: Tile, mask: Tile | None = None) -> Any:
    old = gather(array, indices, mask, expected)
    scatter(array, indices, where(old == expected, desired, old), mask)
    return old


def tile_coordinates(start: Sequence[Any], shape: Shape, order: Shape | None) -> list[Any]:
    coordinates = [int(first) + at for first, at in zip(start, np.indices(shape or (1,) * len(start)), strict=True)]
    return [coordinates[axis].reshape(shape) for axis in (np.argsort(order) if order else range(len(start)))]


def tile_start(index: Sequence[Any], shape: Shape) -> list[int]:
    return [int(at) * size for at, size in zip(index, shape or (1,) * len(index), strict=True)]


def load_at(
    array: Memory,
    start: Sequence[Any],
    shape: Shape,
    order: Shape | None = None,
    mask: Tile | None = None,
    **options: Any,
) -> Any:
    padding = options.get("padding_value", options.get("padding_mode", 0))
    return gather(array, tile_coordinates(start, shape, order), mask, padding)


def load(array: Memory, index: Shape, shape: Shape, **options: Any) -> Any:
    return load_at(array, tile_start(index, shape), shape, **options)


def load_advanced_indexing(array: Memory, indices: Sequence[Any]) -> Any:
    return gather(array, np.ix_(*map(plain, indices)))


def shape_of(value: Any) -> Shape:
    return value.shape if isinstance(value, Tile) else shape_of(value.f0)


def store_at(
    array: Memory, start: Sequence[Any], tile: Any, order: Shape | None = None, mask: Tile | None = None, **_: Any
) -> None:
    scatter(array, tile_coordinates(start, shape_of(tile), order), tile, mask)


def store(array: Memory, index: Shape, tile: Any, **options: Any) -> None:
    store_at(array, tile_start(index, shape_of(tile)), tile, **options)


def take_along_axis(x: Tile, indices: Tile, axis: int) -> Tile:
    inside = (indices.data >= 0) & (indices.data < x.shape[axis])
    taken = np.take_along_axis(x.data, np.where(inside, indices.data, 0), axis)
    return Tile(np.where(inside, taken, x.like(0).data), x.dtype)


def on_words(function: Callable[..., int]) -> Callable[..., Tile]:
    """`function` takes the dtype's width, and Python's integers."""

    def apply(x: Tile, *others: Any) -> Tile:
        width, operands = 8 * x.data.itemsize, [tile.data.astype(object) for tile in (x, *map(x.like, others))]
        return Tile(np.array(np.frompyfunc(function, 1 + len(operands), 1)(width, *operands), x.dtype), x.dtype)

    return apply


def sub_tile(index: Shape, shape: Shape) -> tuple[slice, ...]:
    return tuple(slice(first, first + size) for first, size in zip(tile_start(index, shape), shape, strict=True))


def insert(x: Tile, index: Shape, value: Tile) -> Tile:
    data = x.data.copy()
    data[sub_tile(index, value.shape)] = value.data
    return Tile(data, x.dtype)


def rearranging(function: Callable[..., Any]) -> Callable[..., Tile]:
    return lambda x, *arguments, **options: Tile(function(x.data, *arguments, **options), x.dtype)


def totalled(dtype: str) -> str:
    """The dtype of a sum or a product."""
    return "int32" if dtype in ("bool", "int8", "int16") else "uint32" if dtype in ("uint8", "uint16") else dtype


def summable(x: Tile, axis: Axes) -> Tile:
    if is_float(x.dtype):
        require_whole(x.dtype, x.data)
        require_exact(np.abs(x.data).sum(axis), "float64" if x.dtype == "float64" else "float32")
    return x.astype(totalled(x.dtype))


def multipliable(x: Tile, axis: Axes) -> Tile:
    if is_float(x.dtype) and not np.all(np.abs(x.data) == 1):
        raise Unspecified
    return x.astype(totalled(x.dtype))


def totalling(function: np.ufunc, checked: Callable[[Tile, Axes], Tile]) -> Callable[..., Tile]:
    def total(x: Tile, axis: Axes, keepdims: bool = False) -> Tile:
        x = checked(x, axis)
        return Tile(function.reduce(x.data, axis, x.data.dtype, keepdims=keepdims), x.dtype)

    return total


def accumulating(function: np.ufunc, checked: Callable[[Tile, Axes], Tile]) -> Callable[..., Tile]:
    def accumulate(x: Tile, axis: int, reverse: bool = False) -> Tile:
        x, flipped = checked(x, axis), (axis,) if reverse else ()
        return Tile(np.flip(function.accumulate(np.flip(x.data, flipped), axis, x.data.dtype), flipped), x.dtype)

    return accumulate


def extreme(skipping: np.ufunc, propagating: np.ufunc) -> Callable[..., Tile]:
    def reduce(x: Tile, axis: Axes, keepdims: bool = False, propagate_nan: bool = False) -> Tile:
        return Tile((propagating if propagate_nan else skipping).reduce(x.data, axis, keepdims=keepdims), x.dtype)

    return reduce


def position(find: Callable[..., Tile]) -> Callable[..., Tile]:
    def reduce(x: Tile, axis: int | None, keepdims: bool = False, propagate_nan: bool = False) -> Tile:
        best = find(x, axis, True, propagate_nan).data
        return Tile(((x.data == best) | (np.isnan(x.data) & np.isnan(best))).argmax(axis, keepdims=keepdims), "int32")

    return reduce


def scan(x: Any, axis: int, func: Callable[..., Any], identity: Any, reverse: bool = False) -> Any:
    """Doubles the reach at each step, which an associative `func` allows."""
    tiles = x if isinstance(x, tuple) else (x,)
    lines = [Tile(np.moveaxis(tile.data, axis, 0)[:: -1 if reverse else 1], tile.dtype) for tile in tiles]
    for reach in 2 ** np.arange((tiles[0].shape[axis] - 1).bit_length()):
        joined = func(*(line[:-reach] for line in lines), *(line[reach:] for line in lines))
        for line, new in zip(lines, joined if isinstance(x, tuple) else (joined,), strict=True):
            line.data[reach:] = new.data
    results = tuple(Tile(np.moveaxis(line.data[:: -1 if reverse else 1], 0, axis), line.dtype) for line in lines)
    return results if isinstance(x, tuple) else results[0]


def reduce(x: Any, axis: int, func: Callable[..., Any], identity: Any, keepdims: bool = False) -> Any:
    def last(tile: Tile) -> Tile:
        return Tile(tile.data.take([-1] if keepdims else -1, axis), tile.dtype)

    scanned = scan(x, axis, func, identity)
    return tuple(map(last, scanned)) if isinstance(x, tuple) else last(scanned)


def mma(x: Tile, y: Tile, acc: Tile | None = None) -> Tile:
    if acc is None:
        acc = Tile(0, "int32" if not is_float(x.dtype) else "float64" if x.dtype == "float64" else "float32")
    left, right = x.data.astype(np.float64), y.data.astype(np.float64)
    if is_float(acc.dtype):
        require_whole(acc.dtype, left, right, acc.data)
        require_exact(np.abs(left) @ np.abs(right) + np.abs(acc.data), acc.dtype)
    return Tile(acc.data + (left @ right).astype(np.int64), acc.dtype)


def matmul(x: Tile, y: Tile) -> Tile:
    return mma(x, y).astype(x.dtype)


def bitcast(x: Tile, dtype: str) -> Tile:
    bits = encode(x.data, x.dtype).view(encode(0, dtype).dtype)
    return Tile(decode(bits) if is_float(dtype) else bits, dtype)


def cdiv(x: Tile, y: Any) -> Tile:
    return Tile((x // y).data + ((x % y).data != 0), x.dtype)


def where(condition: Tile, x: Tile, y: Any) -> Tile:
    return Tile(np.where(condition.data, x.data, x.like(y).data), x.dtype)


def counted(*bounds: Any) -> Iterator[Tile]:
    return (Tile(value, "int32") for value in range(*bounds))


BUILTINS: dict[str, Any] = {
    **{name: DType(name) for name in ["bool", *INTEGERS, *FLOATS, *RESTRICTED]},
    **{function.__name__: function for function in (gather, scatter, load, load_at, store, store_at, insert)},
    **{function.__name__: function for function in (scan, reduce, mma, matmul, where, bitcast, cdiv)},
    **{function.__name__: function for function in (atomic_update, atomic_cas, load_advanced_indexing)},
    **{function.__name__: rearranging(function) for function in (np.reshape, np.broadcast_to)},
    **{function.__name__: rearranging(function) for function in (np.floor, np.ceil, np.sqrt)},
    **{f"atomic_{name}": functools.partial(atomic, function) for name, function in ATOMICS.items()},
    "MemoryOrder": SimpleNamespace(RELAXED=None),
    "PaddingMode": SimpleNamespace(NEG_INF=-math.inf, POS_INF=math.inf, NAN=math.nan),
    "Slice": lambda start, length: int(start) + np.arange(length),
    "all": lambda x, axis, keepdims: Tile(x.data.all(axis, keepdims=keepdims), "bool"),
    "any": lambda x, axis, keepdims: Tile(x.data.any(axis, keepdims=keepdims), "bool"),
    "arange": lambda size, dtype="int32": Tile(np.arange(size), dtype),
    "argmax": position(extreme(np.fmax, np.maximum)),
    "argmin": position(extreme(np.fmin, np.minimum)),
    "assume_divisible_by": lambda x, divisor: x,
    "atomic_xchg": lambda array, indices, new, mask=None: atomic_update(array, indices, lambda _: new, mask),
    "cat": lambda tiles, axis: Tile(np.concatenate([tile.data for tile in tiles], axis), tiles[0].dtype),
    "count_leading_zeros": on_words(lambda width, x: width - (x % 2**width).bit_length()),
    "cumprod": accumulating(np.multiply, multipliable),
    "cumsum": accumulating(np.add, summable),
    "extract": lambda x, index, shape: x[sub_tile(index, shape)],
    "full": lambda shape, value, dtype: Tile(np.full(shape, plain(value)), dtype),
    "isnan": lambda x: Tile(np.isnan(x.data), "bool"),
    "max": extreme(np.fmax, np.maximum),
    "maximum": operator(np.fmax),
    "min": extreme(np.fmin, np.minimum),
    "minimum": operator(np.fmin),
    "mul_high": on_words(lambda width, x, y: x * y >> width),
    "permute": rearranging(np.transpose),
    "popcount": on_words(lambda width, x: (x % 2**width).bit_count()),
    "prod": totalling(np.multiply, multipliable),
    "range": counted,
    "replace": lambda record, **changes: SimpleNamespace(**vars(record) | changes),
    "roll": lambda x, shift, axis: Tile(np.roll(x.data, int(shift), axis), x.dtype),
    "scratch": lambda shape, dtype: Memory(Tile(np.zeros(shape), dtype).data, dtype),
    "sum": totalling(np.add, summable),
    "take_along_axis": take_along_axis,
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
