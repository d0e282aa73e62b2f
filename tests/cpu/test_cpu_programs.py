"""Random programs, run on the CPU and by NumPy. They exercise fusion, buffer reuse and work on arrays in place."""

import math
import os
import random

import numpy as np
import pytest

pytestmark = pytest.mark.devices("cpu")
SEEDS = int(os.environ.get("PROGRAM_SEEDS", "16"))
EXTENTS = [1, 2, 4, 8, 16, 32, 64]
ARRAYS = ["a", "b", "c"]


def window(array, start, shape):
    """Where a tile and an array meet, as slices of each."""
    low = [min(max(s, 0), e) for s, e in zip(start, array.shape, strict=True)]
    high = [max(min(s + n, e), lo) for s, n, e, lo in zip(start, shape, array.shape, low, strict=True)]
    return tuple(map(slice, low, high)), tuple(
        slice(lo - s, hi - s) for lo, hi, s in zip(low, high, start, strict=True)
    )


def load_at(array, start, shape):
    tile = np.zeros(shape, np.int32)
    inside, part = window(array, start, shape)
    if array[inside].size:
        tile[part] = array[inside]
    return tile


def store_at(array, start, tile):
    inside, part = window(array, start, tile.shape)
    if array[inside].size:
        array[inside] = tile[part]


def cumsum(x, axis, reverse):
    flip = (lambda t: np.flip(t, axis)) if reverse else (lambda t: t)
    return flip(np.cumsum(flip(x), axis, dtype=np.int32))


def gather(array, indices):
    rows, columns = indices
    valid = (rows >= 0) & (rows < array.shape[0]) & (columns >= 0) & (columns < array.shape[1])
    return np.where(valid, array[rows * valid, columns * valid], np.int32(0))


NUMPY = {
    "load_at": load_at,
    "store_at": store_at,
    "cumsum": cumsum,
    "gather": gather,
    "where": np.where,
    "maximum": np.maximum,
    "broadcast_to": np.broadcast_to,
    "int8": np.int8,
    "int32": np.int32,
    "arange": np.arange,
    "permute": np.transpose,
    "sum": lambda x, axis, keepdims: x.sum(axis, np.int32, keepdims=keepdims),
    "min": lambda x, axis, keepdims: x.min(axis, keepdims=keepdims),
    "argmax": lambda x, axis, keepdims: np.expand_dims(x.argmax(axis), axis).astype(np.int32),
    "extract": lambda x, index, shape: x[tuple(slice(i * n, i * n + n) for i, n in zip(index, shape, strict=True))],
    "mma": lambda x, y, acc: x.astype(np.int32) @ y.astype(np.int32) + acc,
    "cat": np.concatenate,
}


class Program:
    """Text that is both a kernel's body and Python. Every tile is int32 of rank 2."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.depth, self.names = [], 1, 0
        self.shapes = {}
        self.palette = self.random.choices(EXTENTS, k=2) + [self.random.choice([8, 16, 32])]

    def emit(self, line):
        self.lines.append("    " * self.depth + line)

    def any_shape(self):
        return self.random.choice(self.palette), self.random.choice(self.palette)

    def start(self):
        return f"({self.random.randint(-3, 24)} + n, {self.random.randint(-3, 24)})"

    def leaf(self, shape):
        known = [name for name, own in self.shapes.items() if own == shape]
        if known and self.random.random() < 0.8:
            return self.random.choice(known[-4:])
        if self.random.random() < 0.2:
            return f"arange({math.prod(shape)}, dtype=int32).reshape({shape})"
        return f"load_at({self.random.choice(ARRAYS)}, {self.start()}, {shape})"

    def tile(self, shape, depth):
        if depth == 0:
            return self.leaf(shape)
        rows, columns = shape
        pick, axis, extent = self.random.choice, self.random.randrange(2), self.random.choice(self.palette)

        def of(shape=shape):
            return self.tile(shape, self.random.randrange(depth))

        def along(length):
            return (rows, length) if axis else (length, columns)

        def reduced():
            return f"{pick(['sum', 'min', 'argmax'])}({of(along(extent))}, axis={axis}, keepdims=True)"

        def regrouped():
            if rows < 4:
                return f"{of((columns, rows))}.reshape({shape})"
            axes = pick([(1, 0, 2), (2, 1, 0), (0, 2, 1), (1, 2, 0)])
            return f"permute({of()}.reshape((2, {rows // 2}, {columns})), {axes}).reshape({shape})"

        def extracted():
            whole = max(extent, shape[axis])
            index = f"n % {whole // shape[axis]}"
            return f"extract({of(along(whole))}, {f'(0, {index})' if axis else f'({index}, 0)'}, {shape})"

        def joined():
            half = along(shape[axis] // 2)
            return f"cat(({of(half)}, {of(half)}), {axis})" if shape[axis] > 1 else of()

        return pick(
            [
                lambda: f"({of()} {pick('+-*^')} {of()})",
                lambda: f"({of()} {pick('+-*^')} {of()})",
                lambda: f"({of()} * 3 + n)",
                lambda: f"where({of()} < {of()}, {of()}, {of()})",
                lambda: f"maximum({of()}, {of(along(1))})",
                lambda: f"{of((columns, rows))}.T",
                lambda: f"({of()} - {reduced()})",
                lambda: f"cumsum({of()}, {axis}, reverse={pick([False, True])})",
                lambda: f"gather({pick(ARRAYS)}, ({of()} % 64 - 2, {of()} & 63))",
                lambda: f"mma({of((rows, extent))}.astype(int8), {of((extent, columns))}.astype(int8), {of()})",
                regrouped,
                extracted,
                joined,
            ]
        )()

    def region(self, header):
        self.emit(header)
        self.depth += 1
        outer = dict(self.shapes)
        self.statements(self.random.randint(1, 3))
        self.reassign(list(outer))
        self.shapes = outer
        self.depth -= 1

    def reassign(self, names):
        chosen = self.random.sample(names, min(len(names), self.random.randint(1, 3)))
        values = [self.tile(self.shapes[name], self.random.randrange(3)) for name in chosen]
        self.emit(f"{', '.join(chosen)} = {', '.join(values)}")

    def statements(self, count):
        for _ in range(count):
            self.names += 1
            name, kind = f"v{self.names}", self.random.random()
            if kind < 0.55 or len(self.shapes) < 2 or (kind >= 0.75 and self.depth > 2):
                shape = self.any_shape()
                self.emit(f"{name} = {self.tile(shape, self.random.randrange(4))}")
                self.shapes[name] = shape
            elif kind < 0.75:
                self.emit(
                    f"store_at({self.random.choice(ARRAYS[1:])}, {self.start()}, {self.tile(self.any_shape(), 2)})"
                )
            elif kind < 0.85:
                self.region(f"for {name} in range(n - {self.random.choice([0, 0, 1, 3])}):")
            elif kind < 0.9:
                self.emit(f"{name} = 0")
                self.region(f"while {name} < n:")
                self.emit(f"    {name} += 1")
            else:
                self.region(f"if n > {self.random.choice([2, 4])}:")
                self.region("else:")

    def text(self):
        self.statements(10)
        for row, name in enumerate(self.shapes):
            self.emit(f"store_at(out, ({row}, 0), {name}.reshape((1, -1)))")
        return "run(a, b, c, out, n):\n" + "\n".join(self.lines) + "\n"


def arrays(seed):
    rng = np.random.default_rng(seed)
    a, b, c = (rng.integers(-100, 100, (2 * 61, 2 * 61), dtype=np.int32) for _ in range(3))
    a = [a[:61, :70], a.T, a[::-1, ::2]][seed % 3]
    return a, b[:70, :45], [c[:40, :61].T, b[5:, 3:]][seed % 2], np.zeros((10, 64 * 64), np.int32)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_program(device, seed):
    text = Program(seed).text()
    got, wanted, scope = arrays(seed), arrays(seed), dict(NUMPY)
    exec("def " + text, scope)
    scope["run"](*wanted, 3)
    device.load("kernel " + text).run(*got, 3)
    for ours, theirs in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(ours, theirs, err_msg=text)
