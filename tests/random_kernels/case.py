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
from random_kernels.tiles import Tile, is_float

ALIGNMENT = 256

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

    def contents(self, seed: int) -> NDArray[Any]:
        """Floats are small whole numbers, and half of the integer arrays use their whole range."""
        random = np.random.default_rng([seed, *self.name.encode()])
        wide = not is_float(self.dtype) and self.dtype != "bool" and random.integers(2)
        low, high = (-(2**63), 2**63 - 1) if wide else (-3, 4)
        values = random.integers(low, high, self.buffer_shape)
        return values > 0 if self.dtype == "bool" else values.astype(float if is_float(self.dtype) else self.dtype)

    def place(self, values: NDArray[Any]) -> NDArray[Any]:
        """A copy in this buffer's order, so aligned that a seed always compiles to the same code."""
        memory = np.zeros(values.size + ALIGNMENT, values.dtype)
        skip = -memory.ctypes.data % ALIGNMENT // values.itemsize
        buffer = memory[skip : skip + values.size].reshape(values.shape, order="F" if self.fortran else "C")
        buffer[...] = values
        return buffer

    def viewing(self, buffer: NDArray[Any]) -> NDArray[Any]:
        view = buffer[self.view]
        return np.broadcast_to(view, (self.repeats, *view.shape)) if self.repeats else view

    def spelling(self) -> str:
        parts = [":".join("" if at is None else str(at) for at in (s.start, s.stop, s.step)) for s in self.view]
        conversion = f":{self.dtype}" if self.dtype in FORMATS else ""
        source = self.base or f"{self.name}.npy{conversion}"
        return f"{self.name}={source}[{','.join([f'*{self.repeats}'] * bool(self.repeats) + parts)}]"


def allocate(arrays: Sequence[Array], contents: Buffers) -> tuple[Buffers, Buffers]:
    """New buffers, and the arguments that view them."""
    buffers = {array.name: array.place(contents[array.name]) for array in arrays if not array.base}
    views: Buffers = {}
    for array in arrays:
        views[array.name] = array.viewing(views[array.base] if array.base else buffers[array.name])
    return buffers, views


@dataclass(frozen=True)
class Launch:
    """All that a device is told."""

    source: str
    arrays: Sequence[Array]
    contents: Buffers
    scalars: Sequence[int]
    grid: Shape

    def arguments(self) -> tuple[Buffers, list[Any]]:
        buffers, views = allocate(self.arrays, self.contents)
        return buffers, [*views.values(), *self.scalars]


Run = Callable[[Launch], Buffers | str]  # gives the buffers afterwards, or what went wrong


def difference(name: str, actual: NDArray[Any], wanted: NDArray[Any]) -> str | None:
    """By value: the signs of zeros and the payloads of NaNs may differ."""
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
    all_scalars: dict[str, int]
    grid: Shape
    hints: str = ""

    @cached_property
    def body(self) -> str:
        return "".join("    " * (1 + line.depth) + line.text + "\n" for line in self.lines)

    @cached_property
    def arrays(self) -> list[Array]:
        names = set(re.findall(r"\w+", self.body))
        names |= {array.base for array in self.all_arrays if array.name in names}
        return [array for array in self.all_arrays if array.name in names]

    @cached_property
    def scalars(self) -> dict[str, int]:
        names = set(re.findall(r"\w+", self.body))
        return {name: value for name, value in self.all_scalars.items() if name in names}

    def source(self, constant_scalars: bool) -> str:
        annotation = "Constant[int]" if constant_scalars else "int"
        parameters = [array.name for array in self.arrays] + [f"{name}: {annotation}" for name in self.scalars]
        hints = f"@hints({self.hints})\n" if self.hints else ""
        return f"{hints}kernel random({', '.join(parameters)}):\n{self.body}"

    @cached_property
    def before(self) -> Buffers:
        return {array.name: array.contents(self.seed) for array in self.arrays if not array.base}

    @cached_property
    def after(self) -> Buffers:
        """According to NumPy. Raises Unspecified if the language allows more than one result."""
        buffers, views = allocate(self.arrays, self.before)
        arguments: dict[str, Any] = {array.name: Memory(views[array.name], array.dtype) for array in self.arrays}
        evaluate(self.body, arguments | {name: Tile(value, "int32") for name, value in self.scalars.items()}, self.grid)
        return buffers

    @cached_property
    def encoded(self) -> tuple[Buffers, Buffers]:
        """`before` and `after`, as a device holds them."""
        before: Buffers = {}
        after: Buffers = {}
        for array in self.arrays:
            if not array.base:
                old, new = self.before[array.name], self.after[array.name]
                before[array.name] = array.place(encode(old, array.dtype))
                after[array.name] = before[array.name] if np.array_equal(old, new) else encode(new, array.dtype)
        return before, after

    def failure(self, run: Run, constant_scalars: bool = False) -> str | None:
        """What goes wrong. Buffers are compared whole, so a write between a view's elements shows."""
        before, after = self.encoded
        actual = run(Launch(self.source(constant_scalars), self.arrays, before, [*self.scalars.values()], self.grid))
        if isinstance(actual, str):
            return actual
        return next(filter(None, (difference(name, actual[name], after[name]) for name in after)), None)

    def save(self, folder: Path, constant_scalars: bool = False) -> str:
        """Writes a language test and its data, and returns the test's text."""
        folder.mkdir(parents=True, exist_ok=True)
        (buffers, before), (_, after) = allocate(self.arrays, self.before), allocate(self.arrays, self.after)
        arguments = [array.spelling() for array in self.arrays] + [f"{n}={value}" for n, value in self.scalars.items()]
        text = f"# run: {shlex.join(arguments)} --grid {','.join(map(str, self.grid))}\n"
        for array in self.arrays:
            if not array.base:
                np.save(
                    folder / array.name, buffers[array.name].astype("f4" if array.dtype in FORMATS else array.dtype)
                )
            if not np.array_equal(before[array.name], after[array.name]):
                np.save(folder / f"{array.name}_expected", after[array.name])
                text += f"# expect: {array.name} = {array.name}_expected.npy\n"
        text += self.source(constant_scalars)
        (folder / "random.tile").write_text(text)
        return text
