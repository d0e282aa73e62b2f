"""A kernel with its arguments: how to run it, on a device or in NumPy, and how to save it for tilerun."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import decode, encode
from harness.floats import FORMATS, tile_name
from random_kernels.reference import Memory, Shape, evaluate
from random_kernels.tiles import Tile, convert, fields_of, is_float

ALIGNMENT = 256
SCALARS = {"int32": "int", "float32": "float", "bool": "bool", "int64": "int"}  # and what a Constant calls each
SPECIAL_FLOATS = [np.nan, np.inf, -np.inf, -0.0, 1e-40, 1e-7, 65520.0, 3e38, 2.0**31, 0.5]

Buffers = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Line:
    depth: int
    text: str
    simpler: tuple[str, ...] = ()  # what the shrinker may try in its place
    required: bool = False  # a loop would not end without it


@dataclass(frozen=True)
class Array:
    """A view of its own buffer, or of the earlier argument `base`."""

    name: str
    dtype: str
    view: tuple[slice, ...]
    buffer_shape: Shape = ()
    fortran: bool = False
    base: str = ""
    repeats: int = 0  # the extent of a first axis of stride zero
    reach: float = 3  # floats are whole numbers up to this; or if it is infinite, anything
    packed: bool = False  # of a struct
    member_of: str = ""  # the list that is passed in its place

    def contents(self, seed: int) -> NDArray[Any]:
        random = np.random.default_rng([seed, *self.name.encode()])
        if not (fields := fields_of(self.dtype)):
            return self.numbers(random, self.dtype)
        return np.rec.fromarrays([self.numbers(random, dtype) for dtype in fields.values()]).view(np.ndarray)

    def numbers(self, random: np.random.Generator, dtype: str) -> NDArray[Any]:
        """Half of the integer arrays use their whole range."""
        shape = self.buffer_shape
        if not is_float(dtype):
            wide = dtype != "bool" and random.integers(2)
            values = random.integers(-(2**63), 2**63 - 1, shape) if wide else random.integers(-3, 4, shape)
            return values > 0 if dtype == "bool" else values.astype(dtype)
        if self.reach < np.inf:
            return random.integers(-int(self.reach), int(self.reach) + 1, shape).astype(float)
        reals = np.ldexp(random.normal(size=shape), random.integers(-8, 9, shape))
        special = random.random(shape) < random.choice([0, 0.001, 0.1])
        with np.errstate(over="ignore"):
            return convert(np.where(special, random.choice(SPECIAL_FLOATS, shape), reals), dtype)

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        if fields_of(self.dtype):
            return values.astype(np.dtype(self.dtype, align=not self.packed))
        return encode(values, self.dtype)

    def place(self, values: NDArray[Any]) -> NDArray[Any]:
        """A copy in this buffer's order, so aligned that a seed always compiles to the same code."""
        memory = np.zeros(values.nbytes + ALIGNMENT, np.uint8)
        skip = -memory.ctypes.data % ALIGNMENT
        flat = memory[skip : skip + values.nbytes].view(values.dtype)
        buffer = flat.reshape(values.shape, order="F" if self.fortran else "C")
        buffer[...] = values
        return buffer

    def viewing(self, buffer: NDArray[Any]) -> NDArray[Any]:
        view = buffer[self.view]
        return np.broadcast_to(view, (self.repeats, *view.shape)) if self.repeats else view

    def spelling(self) -> str:
        parts = [":".join("" if at is None else str(at) for at in (s.start, s.stop, s.step)) for s in self.view]
        conversion = f":{self.dtype}" if self.dtype in FORMATS else ""
        source = self.base or f"{self.name}.npy{conversion}"
        return f"{source}[{','.join([f'*{self.repeats}'] * bool(self.repeats) + parts)}]"


def allocate(arrays: Sequence[Array], contents: Buffers) -> tuple[Buffers, Buffers]:
    """New buffers, and the arguments that view them."""
    buffers = {array.name: array.place(contents[array.name]) for array in arrays if not array.base}
    views: Buffers = {}
    for array in arrays:
        views[array.name] = array.viewing(views[array.base] if array.base else buffers[array.name])
    return buffers, views


def by_parameter(arrays: Sequence[Array], each: Callable[[Array], Any]) -> dict[str, Any]:
    """`each` of every array, with those of one list together."""
    parameters: dict[str, Any] = {}
    for array in arrays:
        if array.member_of:
            parameters.setdefault(array.member_of, []).append(each(array))
        else:
            parameters[array.name] = each(array)
    return parameters


@dataclass(frozen=True)
class Launch:
    """All that a device is told."""

    source: str
    arrays: Sequence[Array]
    contents: Buffers
    scalars: Sequence[float]
    grid: Shape

    def arguments(self) -> tuple[Buffers, list[Any]]:
        buffers, views = allocate(self.arrays, self.contents)
        return buffers, [*by_parameter(self.arrays, lambda array: views[array.name]).values(), *self.scalars]


Run = Callable[[Launch], Buffers | str]  # gives the buffers afterwards, or what went wrong


@np.errstate(all="ignore")
def difference(name: str, actual: NDArray[Any], wanted: NDArray[Any]) -> str | None:
    """By value: the signs of zeros and the payloads of NaNs may differ."""
    if fields := wanted.dtype.names:
        return next(filter(None, (difference(f"{name}.{at}", actual[at], wanted[at]) for at in fields)), None)
    if np.array_equal(actual.view(f"u{actual.itemsize}"), wanted.view(f"u{wanted.itemsize}")):
        return None
    if is_float(tile_name(wanted.dtype)):
        actual, wanted = decode(actual), decode(wanted)
    wrong = np.argwhere((actual != wanted) & ((actual == actual) | (wanted == wanted)))
    if not len(wrong):
        return None
    at = tuple(map(int, wrong[0]))
    return f"wrong result\n{len(wrong)} in the buffer of {name}; at {at}, {actual[at]} for {wanted[at]}"


@dataclass(frozen=True)
class Case:
    seed: int
    lines: tuple[Line, ...]
    all_arrays: tuple[Array, ...]
    all_scalars: dict[str, Tile]
    grid: Shape
    hints: str = ""

    @cached_property
    def body(self) -> str:
        return "".join("    " * (1 + line.depth) + line.text + "\n" for line in self.lines)

    @cached_property
    def arrays(self) -> list[Array]:
        names = set(re.findall(r"\w+", self.body))
        names |= {array.name for array in self.all_arrays if array.member_of in names}
        names |= {array.base for array in self.all_arrays if array.name in names}
        return [array for array in self.all_arrays if array.name in names]

    @cached_property
    def scalars(self) -> dict[str, Tile]:
        names = set(re.findall(r"\w+", self.body))
        return {name: value for name, value in self.all_scalars.items() if name in names}

    def source(self, constant_scalars: bool) -> str:
        parameters = list(by_parameter(self.arrays, str))
        for name, scalar in self.scalars.items():
            parameters += [f"{name}: " + (f"Constant[{SCALARS[scalar.dtype]}]" if constant_scalars else scalar.dtype)]
        hints = f"@hints({self.hints})\n" if self.hints else ""
        return f"{hints}kernel random({', '.join(parameters)}):\n{self.body}"

    @cached_property
    def before(self) -> Buffers:
        return {array.name: array.contents(self.seed) for array in self.arrays if not array.base}

    @cached_property
    def after(self) -> Buffers:
        """According to NumPy. Raises Unspecified if the language allows more than one result."""
        buffers, views = allocate(self.arrays, self.before)
        arguments = by_parameter(self.arrays, lambda array: Memory(views[array.name], array.dtype))
        evaluate(self.body, arguments | self.scalars, self.grid)
        return buffers

    @cached_property
    @np.errstate(all="ignore")
    def encoded(self) -> tuple[Buffers, Buffers]:
        """`before` and `after`, as a device holds them."""
        before: Buffers = {}
        after: Buffers = {}
        for array in self.arrays:
            if not array.base:
                old, new = self.before[array.name], self.after[array.name]
                before[array.name] = array.encode(old)
                after[array.name] = before[array.name] if np.array_equal(old, new) else array.encode(new)
        return before, after

    def failure(self, run: Run, constant_scalars: bool = False) -> str | None:
        """What goes wrong. Buffers are compared whole, so a write between a view's elements shows."""
        before, after = self.encoded
        scalars = [scalar.data.item() for scalar in self.scalars.values()]
        actual = run(Launch(self.source(constant_scalars), self.arrays, before, scalars, self.grid))
        if isinstance(actual, str):
            return actual
        return next(filter(None, (difference(name, actual[name], after[name]) for name in after)), None)

    def save(self, folder: Path, constant_scalars: bool = False) -> str:
        """Writes a language test and its data, and returns the test's text."""
        folder.mkdir(parents=True, exist_ok=True)
        (buffers, before), (_, after) = allocate(self.arrays, self.before), allocate(self.arrays, self.after)
        values = by_parameter(self.arrays, Array.spelling) | {n: x.data.item() for n, x in self.scalars.items()}
        arguments = [f"{name}={value}".replace("'", "") for name, value in values.items()]
        text = f"# run: {shlex.join(arguments)} --grid {','.join(map(str, self.grid))}\n"
        for array in self.arrays:
            if not array.base:
                data = buffers[array.name]
                np.save(folder / array.name, data.astype("f4") if array.dtype in FORMATS else array.encode(data))
            if not array.member_of and difference(array.name, before[array.name], after[array.name]):
                np.save(folder / f"{array.name}_expected", after[array.name])
                text += f"# expect: {array.name} = {array.name}_expected.npy\n"
        text += self.source(constant_scalars)
        (folder / "random.tile").write_text(text)
        return text
