"""Loops that are empty, run downwards or end at the edge of their dtype, and the tiles that loops carry."""

import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

TOP, BOTTOM = 2**31 - 1, -(2**31)
RANGES = [(5, 3, 1), (88, -1, -8), (3, 5, -1), (0, 0, 1), (0, 9, 0), (-3, -30, -7), (TOP - 5, TOP, 4), (0, 1, TOP)]
RANGES += [(BOTTOM + 5, BOTTOM, -4), (BOTTOM, TOP, 2**30), (TOP, BOTTOM, BOTTOM)]


@pytest.mark.parametrize("work", ["seen + 1", "mma(load(x, (0, i & 1), (64, 16)), load(x, (0, 0), (16, 64)), seen)"])
def test_ranges(device, work):
    module = device.load(f"""
def count(x, out, start, stop, step):
    seen, last = zeros((64, 64), float32), -1
    for i in range(start, stop, step):
        seen, last = {work}, i
    store(out, 0, int32(min(seen)))
    store(out, 1, last)
kernel given(x, out, start, stop, step):
    count(x, out, start, stop, step)
kernel known_step(x, out, start, stop, step: Constant):
    count(x, out, start, stop, step)
kernel known(x, out, start: Constant, stop: Constant, step: Constant):
    count(x, out, start, stop, step)
""")
    x, out = np.full((64, 64), 0.25, np.float16), np.zeros(2, np.int32)
    for at, bounds in enumerate(RANGES):
        steps = range(*bounds) if bounds[2] else []
        for kernel in [module.given, *[module.known_step if at % 2 else module.known] * bool(bounds[2])]:
            kernel(x, out, *bounds)
            assert out.tolist() == [len(steps), steps[-1] if steps else -1], bounds


CARRYING = {
    "swap": """
        for _ in range(n):
            a, b = b.T, a
    """,
    "two names": """
        b = a
        for _ in range(n):
            c = b
            a = a + 1
            b = b + c.T
    """,
    "nested whiles": """
        i = 0
        while i < n:
            j = i
            while j < n:
                a, b, c = b, c, a + j
                j += 2
            i += 1
            c = a
    """,
    "the sum before": """
        for _ in range(n):
            c = a
            a = mma(x, y, a)
            b = b + c
    """,
    "two sums that swap": """
        for _ in range(n):
            a, b = b, mma(x, y, a)
    """,
    "one sum used twice": """
        for i in range(n):
            a, b = mma(x, y, a), mma(y, x, a)
            if i == 2:
                break
            c = b
    """,
}


@pytest.mark.parametrize("name", CARRYING)
def test_carried_tiles(device, name):
    loop = textwrap.dedent(CARRYING[name])
    kernel = device.load(f"""
kernel k(state, factors, n):
    a, b, c = tuple(load(state, (i, 0), (64, 64)) for i in (0, 1, 2))
    x, y = tuple(load(factors, (i, 0), (64, 64)) for i in (0, 1))
{textwrap.indent(loop, "    ")}
    for i, tile in enumerate((a, b, c)):
        store(state, (i, 0), tile)
""").k
    start = np.random.default_rng(0).integers(-3, 4, (5, 64, 64)).astype(np.float32)
    for n in (0, 1, 2, 5):
        python = {**dict(zip("abcxy", start, strict=True)), "n": n, "mma": lambda x, y, acc: x @ y + acc}
        exec(loop, python)
        state = np.vstack(start[:3])
        kernel(state, np.vstack(start[3:]).astype(np.float16), n)
        assert_array_equal(state, np.vstack([python[name] for name in "abc"]), f"n = {n}")
