"""A kernel with its arguments: how to run it, on a device or in NumPy, and how to save it for tilerun."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from harness import TileError, decode, encode
from harness.floats import FORMATS
from harness.kernels import Device
from random_kernels.reference import Memory, Shape, evaluate
from random_kernels.tiles import Tile, is_float

ALIGNMENT = 256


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


@dataclass(frozen=True)
class Case:
    seed: int
    lines: tuple[Line, ...]
    all_arrays: tuple[Array, ...]
    all_scalars: dict[str, int]
    grid: Shape
    hints: str = ""
    constant_scalars: bool = False

    @property
    def body(self) -> str:
        return "".join("    " * (1 + line.depth) + line.text + "\n" for line in self.lines)

    @property
    def arrays(self) -> list[Array]:
        names = set(re.findall(r"\w+", self.body))
        names |= {array.base for array in self.all_arrays if array.name in names}
        return [array for array in self.all_arrays if array.name in names]

    @property
    def scalars(self) -> dict[str, int]:
        names = set(re.findall(r"\w+", self.body))
        return {name: value for name, value in self.all_scalars.items() if name in names}

    def source(self) -> str:
        annotation = "Constant[int]" if self.constant_scalars else "int"
        parameters = [array.name for array in self.arrays] + [f"{name}: {annotation}" for name in self.scalars]
        hints = f"@hints({self.hints})\n" if self.hints else ""
        return f"{hints}kernel random({', '.join(parameters)}):\n{self.body}"

    def allocate(self, encoded: bool) -> tuple[dict[str, NDArray[Any]], dict[str, NDArray[Any]]]:
        """The buffers, and the arguments that view them."""
        buffers: dict[str, NDArray[Any]] = {}
        views: dict[str, NDArray[Any]] = {}
        for array in self.arrays:
            if not array.base:
                values = array.contents(self.seed)
                buffers[array.name] = array.place(encode(values, array.dtype) if encoded else values)
            views[array.name] = array.viewing(views[array.base] if array.base else buffers[array.name])
        return buffers, views

    def expected(self) -> tuple[dict[str, NDArray[Any]], dict[str, NDArray[Any]]]:
        buffers, views = self.allocate(encoded=False)
        arguments: dict[str, Any] = {array.name: Memory(views[array.name], array.dtype) for array in self.arrays}
        evaluate(self.body, arguments | {name: Tile(value, "int32") for name, value in self.scalars.items()}, self.grid)
        return buffers, views

    def failure(self, device: Device) -> str | None:
        """What goes wrong on `device`. Buffers are compared whole, so a write between a view's elements shows."""
        expected, _ = self.expected()
        buffers, views = self.allocate(encoded=True)
        try:
            device.load(self.source())["random"](*views.values(), *self.scalars.values(), grid=self.grid)
        except (TileError, pytest.fail.Exception) as error:
            return f"error: {error}"
        finally:
            device.free_modules()
        for name, wanted in expected.items():
            actual = decode(buffers[name]) if wanted.dtype.kind == "f" else buffers[name]
            if len(wrong := np.argwhere(actual != wanted)):
                at = tuple(map(int, wrong[0]))
                return f"wrong result\n{len(wrong)} in the buffer of {name}; at {at}, {actual[at]} for {wanted[at]}"
        return None

    def save(self, folder: Path) -> str:
        """Writes a language test and its data, and returns the test's text."""
        folder.mkdir(parents=True, exist_ok=True)
        buffers, before = self.allocate(encoded=False)
        _, after = self.expected()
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
        (folder / "random.tile").write_text(text + self.source())
        return text + self.source()
