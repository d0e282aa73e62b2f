"""What every kind of random statement needs: names, types, arrays, and expressions of a wanted type."""

import contextlib
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from random_kernels.case import Array, Line
from random_kernels.reference import FLOATS, INTEGERS, RESTRICTED, Shape
from random_kernels.tiles import Tile, fields_of, is_float

T = TypeVar("T")

MAX_INPUTS = 8
EDGE_SCALARS = [-(2**31), 2**31 - 1, 2**31 - 20, 2**30, -1, 0, 1, 16, 64]
EDGE_FLOATS = [0.0, -0.0, 0.1, -2.5, 1.0625001, 255.9, 65520.0, 2.0**31, -3e38, 1e-40, math.inf, math.nan]
EDGE_INT64S = [-(2**63), 2**63 - 1, 2**32, 2**31, 2**53 + 1, -(2**31) - 1, -7, 1]
PADDINGS = {"NEG_INF": "maximum", "POS_INF": "minimum", "NAN": "maximum"}  # and what makes each a small number


@dataclass(frozen=True)
class Value:
    text: str
    dtype: str
    shape: Shape
    small: bool = False  # a float that is a whole number below 10, whose sums and products are exact


def spell(items: Sequence[object]) -> str:
    return f"({', '.join(map(str, items))}{',' * (len(items) == 1)})"


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    return len(shape) <= len(target) and all(a in (1, b) for a, b in zip(shape[::-1], target[::-1], strict=False))


class Writer:
    def __init__(self, seed: str, blocks: int = 0) -> None:
        self.random = random.Random(seed)
        self.lines: list[Line] = []
        self.arrays: list[Array] = []
        self.values: list[Value] = []
        self.counters: list[str] = []
        self.depth = self.names = self.inputs = 0
        self.grid = self.pick(*[(1, 1, 1)] * 5, (2, 1, 1), (3, 1, 1), (7, 1, 1), (2, 2, 1), (3, 3, 1), (1, 2, 2))
        self.grid = (blocks, 1, 1) if blocks else self.grid
        self.blocks = math.prod(self.grid)
        wide, tall, _ = self.grid
        self.block_id = "bid(0)" if self.blocks == wide else f"((bid(2) * {tall} + bid(1)) * {wide} + bid(0))"
        self.multiplies = self.chance(0.4)  # most statements are matrix products
        self.size_bits = self.pick(*[6, 9, 9, 11, 11, 13] * 4, 16)
        self.tidy = self.chance(0.7 if self.multiplies else 0.3)  # arrays are as the fastest code wants them
        self.grain = self.pick(*[16] * 5, 8, 4, 2, 1)  # or nearly: tidy rows start at multiples of this many elements
        self.packed = self.chance(0.4)  # structs are
        self.rough = self.chance(0.5)  # floats that need not be small may be anything
        self.pads = random.Random(f"{seed} pads").random() < 0.45  # extents need not be powers of two
        integers = [self.random.randrange(7), self.random.randrange(-9, 80), self.pick(*EDGE_SCALARS)]
        self.scalars = {f"s{at}": Tile(value, "int32") for at, value in enumerate(integers)}
        self.scalars["s3"] = Tile(self.pick(*EDGE_FLOATS), "float32")
        self.scalars["s4"] = Tile(self.pick(*EDGE_INT64S), "int64")
        self.scalars["s5"] = Tile(self.chance(0.5), "bool")

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def line(self, text: str, *simpler: str) -> None:
        self.lines.append(Line(self.depth, text, simpler))

    @contextlib.contextmanager
    def block(self, header: str, instead: str = "pass", counter: str = "") -> Iterator[None]:
        self.line(header, instead)
        outer = self.values[:], self.counters[:]
        self.depth += 1
        self.counters += [counter] * bool(counter)
        yield
        self.depth -= 1
        self.values, self.counters = outer

    def define(self, text: str, dtype: str, shape: Shape, small: bool = False) -> Value:
        value = Value(self.name("v"), dtype, shape, small)
        if fields_of(dtype):  # few statements take a struct
            self.line(f"{value.text} = {text}")
            return value
        alike = [old.text for old in self.values if (old.dtype, old.shape) == (dtype, shape) and old.text in text]
        self.line(f"{value.text} = {text}", *(f"{value.text} = {x}" for x in [f"full({shape}, 1, {dtype})", *alike]))
        self.values.append(value)
        return value

    def dtype(self) -> str:
        return self.pick(*INTEGERS, *FLOATS, *["int32", "float32", "float16"] * 3, "bool", self.pick(*RESTRICTED))

    def shape(self, rank: int | None = None) -> Shape:
        dims = [1] * (self.pick(0, 1, 1, 2, 2, 2, 2, 3, 4) if rank is None else rank)
        axes = [axis for axis in range(len(dims)) if self.chance(0.85)]
        for _ in range(self.random.randint(self.size_bits // 3, self.size_bits) if axes else 0):
            dims[self.random.choice(axes)] *= 2
        return tuple(map(self.trimmed, dims))

    def trimmed(self, size: int) -> int:
        """A power of two, or an extent that is padded to it."""
        if not self.pads or size < 4 or self.chance(0.35):
            return size
        return self.pick(size * 3 // 4, -(-size * 5 // 8), size // 2 + 1, self.random.randint(size // 2 + 1, size - 1))

    def permutation(self, rank: int) -> Shape:
        return tuple(self.random.sample(range(rank), rank))

    def extent(self, length: int) -> int:
        """`length`, or somewhat less."""
        if self.tidy:
            return length - self.grain * self.random.randrange(2) if length > self.grain else length
        return 0 if self.chance(0.01) else self.pick(length, self.random.randint((length + 1) // 2, length))

    def view(self, extent: int) -> tuple[int, slice]:
        """A buffer's extent, and a slice of it that has `extent` elements."""
        if self.chance(0.9 if self.tidy else 0.5):
            return extent, slice(None)
        start, step = (self.grain, 1) if self.tidy else (self.pick(0, 1, 3, 16), self.pick(1, 1, 1, 2))
        if not self.tidy and self.chance(0.15):
            return extent, slice(None, None, -1)
        return start + extent * step + self.pick(0, 16), slice(start, start + extent * step, step)

    def array(self, dtype: str, extents: Sequence[int], read_only: bool = False, reach: float = 3) -> str:
        repeats = extents[0] if read_only and len(extents) > 1 and self.chance(0.05) else 0
        views = [self.view(extent) for extent in extents[bool(repeats) :]]
        if math.prod(size for size, _ in views) > 8 * math.prod(extents) + 4096:
            views[:-1] = [(extent, slice(None)) for extent in extents[bool(repeats) : -1]]
        sizes, slices = zip(*views, strict=True)
        fortran = self.chance(0.12)
        self.arrays.append(Array(self.name("a"), dtype, slices, sizes, fortran, "", repeats, reach, self.packed))
        return self.arrays[-1].name

    def subscript(self, extent: int) -> tuple[int, str]:
        """A longer axis, and a range of it that has `extent` elements in every block."""
        first = int(self.scalars["s0"]) * self.grain
        ranges = [(extent + self.grain, f":{extent}"), (extent + self.grain, f":-{self.grain}")]
        ranges += [(first + extent, f"int32(s0) * {self.grain}:")] * (first <= extent)
        if not self.tidy:
            ranges += [(extent, "::-1"), (2 * extent + 1, "1::2"), (3 * extent + 2, f"{3 * extent}:0:-3")]
        return self.pick(*ranges) if self.chance(0.3) else (extent, ":")

    def viewed_array(self, dtype: str, extents: Sequence[int], read_only: bool = False, reach: float = 3) -> str:
        """A new array, or a view of one that has other axes, or more. One that may lie outside it has a minus sign."""
        if self.chance(0.75) or len(extents) > 3:
            return self.array(dtype, extents, read_only, reach)
        order = self.permutation(len(extents)) if self.chance(0.3) else tuple(range(len(extents)))
        axes = [self.subscript(extents[order.index(at)]) for at in range(len(extents))]
        for _ in range(self.pick(0, 1, 1, 2) if math.prod(extents) < 2**16 else 0):
            count = self.pick(1, 2, 3)
            index = self.pick(*[self.below(count)] * 6, "-1", f"{self.scalar()} - 1")
            axes.insert(self.pick(0, 0, self.random.randint(0, len(axes) - self.tidy)), (count, index))
        unit = next((axis for axis in axes if axis == (1, ":")), None) if len(axes) > 1 and self.chance(0.7) else None
        text = self.array(dtype, [axis[0] for axis in axes if axis is not unit], read_only, reach)
        items = ["None" if axis is unit else axis[1] for axis in axes]
        if ":" not in items[0] and not unit and self.chance(0.3):
            text += f"[{items.pop(0)}]"
        text += f"[{', '.join(['...', *items[1:]] if items[0] == ':' and self.chance(0.5) else items)}]"
        return text if list(order) == sorted(order) else text + (".T" if order == (1, 0) else f".permute({order})")

    def one_of_last(self, count: int) -> str:
        """Makes a list of the latest arrays, and gives an item of it."""
        name = self.name("l")
        self.arrays[-count:] = [replace(array, member_of=name) for array in self.arrays[-count:]]
        return f"{name}[{self.pick(self.below(count), f'{self.scalar()} % len({name})')}]"

    def scalar(self) -> str:
        """A run-time int32 that is mostly small, and not negative."""
        scalars = [value.text for value in self.values if (value.dtype, value.shape) == ("int32", ())]
        axes = [axis for axis, extent in enumerate(self.grid) if extent > 1 or not axis]
        blocks = [f"bid({axis})" if self.grid[axis] <= 7 else f"(bid({axis}) % 3)" for axis in axes]
        return self.pick(*blocks, "int32(s0)", *self.counters * 3, *(f"({text} & 3)" for text in scalars[-1:]))

    def offset(self) -> str:
        step = self.pick(1, 2, 8, 16, 32)
        scaled = f"{self.scalar()} * {step}"
        if self.chance(0.05):
            return f"assume_divisible_by(int32(s1) // {step} * {step} | {scaled}, {step})"
        return self.pick(scaled, scaled, scaled, f"{scaled} - 3", "int32(s1)", "int32(s1)", "int32(s2)")

    def below(self, limit: int) -> str:
        return self.pick(str(self.random.randrange(limit)), f"{self.scalar()} % {limit}")

    def ramp(self, shape: Shape, axis: int) -> str:
        """An int32 tile that counts along one axis, and has unit extents on the others."""
        units = ", ".join(":" if at == axis else "None" for at in range(len(shape)))
        return f"arange({shape[axis]})" + (f"[{units}]" if len(shape) > 1 else "")

    def index(self, shape: Shape, axis: int | None = None) -> str:
        if not shape:
            return f"({self.offset()})"
        axis = self.random.randrange(len(shape)) if axis is None else axis
        text = f"({self.ramp(shape, axis)} + {self.pick(self.offset(), f'{self.scalar()} * {shape[axis]}', '0')})"
        twist = self.pick("* 2", "// 4", "% 16", "% 24", "^ 5", "* -1 + 31", ">> 1", "// 3")
        return f"({text} {twist})" if self.chance(0.2) else text

    def mask(self, shape: Shape) -> str:
        """A bool that broadcasts to `shape`."""
        limit = self.pick(self.index(shape), self.offset(), "int32(s1)", str(self.random.randrange(40)))
        text = f"({self.index(shape)} {self.pick('<', '<', '<=', '>=', '>', '!=')} {limit})"
        if self.chance(0.05):
            text = f"({text} ^ full((), s5, bool))"
        return f"({text} {self.pick('&', '&', '|')} {self.mask(shape)})" if self.chance(0.25) else text

    def tile_mask(self, shape: Shape) -> str:
        """Mostly one that cuts the tile short."""
        if not shape or self.chance(0.3):
            return self.mask(shape)
        axis = self.random.randrange(len(shape))
        dtype = self.pick("int32", "int32", "int64")
        start = self.pick("", "", f" + {dtype}({self.scalar()} * {shape[axis]})", f" + {dtype}({self.offset()})")
        return f"{dtype}({self.ramp(shape, axis)}){start} {self.pick('<', '<', '<=')} {dtype}({self.offset()})"

    def reach(self) -> float:
        return math.inf if self.rough and self.chance(0.7) else 3

    def step(self, counter: str) -> str:
        """The counter, or what a page table holds for it."""
        if self.chance(0.85):
            return counter
        page = self.define(f"{self.array('int32', [6])}[{counter}]", "int32", ())
        return f"{page.text} & 3"

    def load(self, dtype: str, shape: Shape, walk: tuple[int, str] | None = None, reach: float = 3) -> Value:
        """From a new array. `walk` gives an axis, and a loop counter that steps along it."""
        self.inputs += 1
        sizes = shape or (1,) * self.pick(1, 2)
        tiles = [self.pick(1, 1, 2, 3) if len(sizes) < 3 or self.chance(0.3) else 1 for _ in sizes]
        index = [self.below(count) if self.chance(0.95) else f"{self.scalar()} - 1" for count in tiles]
        if walk:
            tiles[walk[0]], index[walk[0]] = self.pick(2, 4, 7), self.step(walk[1])
        order = self.permutation(len(sizes)) if shape and self.chance(0.25) else tuple(range(len(sizes)))
        extents = [self.extent(sizes[order.index(at)] * tiles[order.index(at)]) for at in range(len(sizes))]
        items = [self.array(dtype, extents, True, reach) for _ in range(self.pick(*[0] * 30, 2, 3))]
        array = self.one_of_last(len(items)) if items else self.viewed_array(dtype, extents, True, reach)
        small = reach == 3
        if self.chance(0.07):
            array += f".slice({self.random.randrange(len(sizes))}, {self.offset()}, {self.offset()} + 40)"
        options = f", order={order}" if list(order) != sorted(order) else ""
        if not shape and self.chance(0.3):
            return self.define(f"{array}[{', '.join(index)}]", dtype, shape, small)
        if self.chance(0.08):
            options += f", mask={self.tile_mask(shape)}"
        if not fields_of(dtype) and self.chance(0.05):
            options += f", padding_value=full((), {self.scalar()} % 4, {dtype})"
        if self.chance(0.1):
            starts = [f"({at}) * {size} + {self.pick(0, 0, 1, 8, -2)}" for at, size in zip(index, sizes, strict=True)]
            return self.define(f"load_at({array}, {spell(starts)}, {shape}{options})", dtype, shape, small)
        if shape and not options and self.chance(0.06):
            steps = tuple(self.pick(size, size, size + 1, max(size // 2, 1)) for size in shape)
            view = f"{array}.tiled_view({shape}, traversal_steps={steps})"
            return self.define(f"{view}.load({spell(index)})", dtype, shape, small)
        if self.chance(0.08):
            options += self.pick(", allow_tma=False", ", latency=1", ", latency=10")
        text = f"load({array}, {spell(index)}, {shape}{options}"
        whole = math.prod(extents) == math.prod(sizes) * math.prod(tiles) and not walk
        if whole and not any(sign in text for sign in ("-", "slice")) and self.chance(0.2):
            text += ", check_bounds=False"
        if dtype in FLOATS and "padding" not in options and self.chance(0.1):
            mode, function = self.pick(*PADDINGS.items())
            text = f"{function}({text}, padding_mode=PaddingMode.{mode}), {5 if mode == 'POS_INF' else -5}"
        return self.define(text + ")", dtype, shape, small)

    def recent(self, values: Sequence[Value]) -> Value:
        return values[-1 - min(self.random.randrange(len(values)) for _ in range(2))]

    def cast(self, value: Value, dtype: str, small: bool = False) -> Value:
        """Only small integers become floats, which keeps infinities rare."""
        text, is_small = value.text, value.dtype == "bool" or (value.small and is_float(value.dtype))
        needs_range = small or not is_float(value.dtype) or dtype == "float16"
        if is_float(dtype) and needs_range and not is_small:
            clamped = value.dtype in FLOATS and self.chance(0.3)
            text = f"floor(minimum(maximum({text}, -3), 3))" if clamped else f"({text}.astype(int32) % 7 - 3)"
            return Value(f"{text}.astype({dtype})", dtype, value.shape, True)
        return value if value.dtype == dtype else Value(f"{text}.astype({dtype})", dtype, value.shape, is_small)

    def operand(self, dtype: str, shape: Shape, small: bool = False, may_broadcast: bool = False) -> Value:
        size = math.prod(shape)
        fits = [v for v in self.values if math.prod(v.shape) == size or broadcasts_to(v.shape, shape)]
        if self.inputs < MAX_INPUTS and (not fits or self.chance(0.2)):
            fits = [self.load(dtype, shape, reach=3 if small else self.reach())]
        value = self.recent(fits) if fits else Value(f"broadcast_to({self.index(shape)}, {shape})", "int32", shape)
        value = self.cast(value, dtype, small)
        if value.shape == shape or (may_broadcast and broadcasts_to(value.shape, shape)):
            return value
        function = "reshape" if math.prod(value.shape) == size else "broadcast_to"
        return Value(f"{function}({value.text}, {shape})", dtype, shape, value.small)

    def any_value(self, min_rank: int = 0, any_dtype: bool = False) -> Value:
        """One that arithmetic takes, unless any dtype will do."""
        fits = [v for v in self.values if len(v.shape) >= min_rank and (any_dtype or v.dtype in INTEGERS + FLOATS)]
        if fits and self.chance(0.9):
            return self.recent(fits)
        shape = self.shape(self.pick(1, 2, 2, 3))
        value = self.operand(self.pick("int32", "float32", "float16"), shape)
        return value if value in self.values else self.define(value.text, value.dtype, shape, value.small)
