"""Random functions with every kind of branch, loop and exit, against Python running the same text."""

import random

import numpy as np
import pytest

from harness import TileError

NAMES = "abc"
FUNCTIONS = 3
SEEDS = 4
KERNEL = """
kernel run(inputs, out):
    a, b = gather(inputs, (bid(0), 0)), gather(inputs, (bid(0), 1))
    scatter(out, (bid(0), 0), f0(a, b))
    scatter(out, (bid(0), 1), f1(a, b))
    scatter(out, (bid(0), 2), f2(b, a))
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.asserts = seed % 2
        self.loops = 0
        self.function = 0

    def term(self):
        return self.random.choice([*NAMES, *NAMES, str(self.random.randrange(9))])

    def condition(self):
        x, y, z, k = self.term(), self.term(), self.term(), self.random.randrange(2, 5)
        forms = [f"{x} < {y}", f"({x} + {y}) % {k} == 0", f"{x} < {y} <= {z}", f"{x} % {k} and {y} > {z}"]
        return self.random.choice([*forms, f"{x} % {k} == 1 or not {y} % 3"])

    def expression(self):
        x, y, z = self.term(), self.term(), self.term()
        forms = [x, f"({x} * 3 + {y} + 1) % 23", f"({x} - {y}) % 19", f"{x} if {self.condition()} else {y}"]
        if self.function and self.random.random() < 0.15:
            return f"(f{self.random.randrange(self.function)}({x}, {y}) + {z}) % 29"
        return self.random.choice(forms)

    def loop(self, depth):
        self.loops += 1
        i, x, y = f"i{self.loops}", self.term(), self.term()
        heading = self.random.choice(
            [
                [f"for {i} in range({x} % 5):"],
                [f"for {i} in range({x} % 7, {y} % 5, {self.term()} % 2 * 3 - 2):"],
                [f"for {i} in ({x}, 2, {y}):"],
                [f"{i} = 0", f"while {i} < {x} % 4:", f"    {i} += 1"],
                [f"{i} = 0", "while True:", f"    {i} += 1", f"    if {i} > 3: break"],
            ]
        )
        return [*heading, f"    c = (c + {i}) % 31", *self.block(depth - 1, True)]

    def statement(self, depth, in_loop):
        choice = self.random.random()
        if depth and choice < 0.2:
            return self.loop(depth)
        if depth and choice < 0.5:
            lines = []
            for word in ["if", *["elif"] * self.random.randrange(2)]:
                lines += [f"{word} {self.condition()}:", *self.block(depth - 1, in_loop, may_leave=True)]
            return lines + ["else:", *self.block(depth - 1, in_loop, may_leave=True)] * self.random.randrange(2)
        if self.asserts and choice > 0.96:
            return [f"assert (n + a + b + c) % 11 != {self.random.randrange(11)}, 'stop'"]
        return [f"{self.random.choice(NAMES)} = {self.expression()}"]

    def block(self, depth, in_loop, may_leave=False):
        lines = [line for _ in range(self.random.randrange(1, 4)) for line in self.statement(depth, in_loop)]
        if may_leave and self.random.random() < 0.5:
            lines.append(self.random.choice([f"return {self.expression()}", *["break", "continue"] * in_loop]))
        return ["    " + line for line in lines]

    def source(self):
        lines = []
        for number in range(FUNCTIONS):
            self.function = number
            lines += [
                f"def f{number}(a, b):",
                "    c, n = 1, a + b + ZERO()",
                *self.block(3, False),
                *self.block(2, False),
            ]
            lines.append("    return a + 37 * b + 1369 * c")
        return "\n".join(lines)


def python_results(source, inputs):
    """What each block stores before an assert stops it, and how many blocks that happens to."""
    scope = {"ZERO": lambda: 0}
    exec(source, scope)
    results, failures = np.full((len(inputs), FUNCTIONS), -1, np.int32), 0
    for row, (a, b) in zip(results, inputs.tolist(), strict=True):
        try:
            for number, arguments in enumerate([(a, b), (a, b), (b, a)]):
                row[number] = scope[f"f{number}"](*arguments)
        except AssertionError:
            failures += 1
    return results, failures


@pytest.mark.parametrize("seed", range(SEEDS))
def test_matches_python(device, seed):
    source = Writer(seed).source()
    inputs = np.random.default_rng(seed).integers(0, 23, (24, 2), np.int32)
    expected, failures = python_results(source, inputs)
    out = np.full_like(expected, -1)
    kernel = device.load(source + "\ndef ZERO(): return bid(1)\n" + KERNEL).run
    if failures:
        with pytest.raises(TileError, match=f"stop.*{f'and in {failures - 1} more' if failures > 1 else ''}"):
            kernel(inputs, out, grid=len(inputs))
    else:
        kernel(inputs, out, grid=len(inputs))
    np.testing.assert_array_equal(out, expected, source)
