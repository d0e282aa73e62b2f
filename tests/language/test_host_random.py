"""Random host functions, against Python running the same text on NumPy's arrays."""

import random

import numpy as np
import pytest

KERNELS = """
kernel mix(x, y, out, k):
    store(out, 0, load(x, 0, 16) * 3 + load(y, 0, 16) + k)

kernel bump(x, k):
    store(x, 0, load(x, 0, 16) * 5 + k)
"""


def mix(x, y, out, k):
    x, y = (np.pad(one, (0, 16))[: len(out)] for one in (x, y))
    out[:] = x * 3 + y + np.int32(k)


def bump(x, k):
    x[:] = x * 5 + np.int32(k)


class Writer:
    """Its functions have the numbers a, b and c, and the arrays p, q and r, of at most 8 elements."""

    def __init__(self, seed):
        self.pick = random.Random(seed).choice
        self.earlier = []

    def number(self, depth=1):
        leaf = self.pick([*"aabbcc037", "p.size", "q.shape[0]", "r.size"])
        if not depth:
            return leaf
        other = self.number(depth - 1)
        return self.pick([leaf, f"({leaf} {self.pick('+-*^')} {other})", f"({other} // -4)", f"min({leaf}, {other})"])

    def condition(self):
        plain = f"{self.number()} {self.pick(['<', '==', '>=', '!='])} {self.number(0)}"
        return self.pick([plain, plain, f"{plain} {self.pick(['and', 'or'])} {self.number(0)} % 2 == 0"])

    def array(self):
        x, y, n = self.pick("pqr"), self.pick("pqr"), self.number()
        views = [x, f"{x}[{n} % 4:]", f"{x}[::-1]", f"{x}[::2]", f"({x} if {self.condition()} else {y})"]
        copy = f"{x}[:{x}.size // 2 * 2].reshape((2, {x}.size // 2)).T.reshape(-1)"
        calls = [f"{name}({x}, {y}, {n} % 50)" for name in self.earlier]
        return self.pick([*views, copy, f"zeros(({n} % 9,), int32)", f"zeros_like({x})", *calls])

    def statement(self, depth, in_loop):
        x, y, z, n = self.pick("pqr"), self.pick("pqr"), self.pick("pqr"), self.number()
        if not depth or self.pick([True, True, False]):
            leave = self.pick(["break", "continue"]) if in_loop else f"return {self.array()}"
            return self.pick(
                [
                    [f"{self.pick('abc')} = {self.number(2)} % 100"],
                    [f"{x} = {self.array()}"],
                    [f"{x}, {y} = {y}, {x}"],
                    [f"t = empty(({self.number()} % 8 + 1,), int32)", f"mix({x}, {y}, t, {n})", f"{z} = t"],
                    [f"bump({x}, {n})"],
                    [f"if {self.condition()}:", f" {leave}"],
                ]
            )
        if self.pick([True, False]):
            return [
                f"if {self.condition()}:",
                *self.block(depth - 1, in_loop),
                "else:",
                *self.block(depth - 1, in_loop),
            ]
        i = f"i{depth}"
        heads = [
            [f"for {i} in range({n} % 4):"],
            [f"for {i} in (1, 2):"],
            [f"{i} = 0", f"while {i} < b % 4:", f" {i} += 1"],
        ]
        return [*self.pick(heads), f" a = (a + {i}) % 100", *self.block(depth - 1, True)]

    def block(self, depth, in_loop):
        return [f" {line}" for _ in range(self.pick([2, 3, 4])) for line in self.statement(depth, in_loop)]

    def function(self, name):
        lines = [f"host def {name}(p, q, a):", " b, c, r = a + 1, p.size, zeros((3,), int32)"]
        lines += self.pick([[], [" if a % 8 > 5:", f"  r = {name}(q, r, a % 8 - 1)"]]) + self.block(2, False)
        lines += [" t = empty((8,), int32)", " mix(p, q, t, a)", " mix(r, zeros_like(r), t[4:], b)"]
        self.earlier.append(name)
        return "\n".join([*lines, f" return {self.pick('ttpr')}", ""])


@pytest.mark.parametrize("seed", range(4))
def test_random_functions_do_what_python_does(device, seed):
    writer, source, names = Writer(seed), "", [f"f{i}" for i in range(20)]
    for name in names:
        source += writer.function(name)
        writer.earlier = writer.earlier[:-1] if len(writer.earlier) > 2 else writer.earlier
    python = {
        "mix": mix,
        "bump": bump,
        "empty": np.zeros,
        "zeros": np.zeros,
        "zeros_like": np.zeros_like,
        "int32": np.int32,
    }
    exec(source.replace("host def", "def"), python)
    module = device.load(KERNELS + source)
    for name in names:
        for a in (0, 3, 7):
            ours, theirs = ([np.arange(a, dtype=np.int32), np.arange(9, 16, dtype=np.int32)] for _ in range(2))
            ours.append(getattr(module, name)(*ours, a))
            theirs.append(python[name](*theirs, a))
            assert [x.tolist() for x in ours] == [x.tolist() for x in theirs], f"{name} with a={a}, in:\n{source}"
