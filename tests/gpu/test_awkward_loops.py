"""MMA loops whose other statements get in the way of staging and scheduling. Every sum is exact."""

import numpy as np
import pytest

KERNEL = """
def rows(b, j):
    return load(b, (j, 0), (64, 64))

def row(s, j):
    return load(s, (j, 0), (1, 64))

kernel k(a, b, s, out, n: int):
    acc = zero = zeros((128, 64), float32)
    q = r = load(a, (0, 0), (128, 64))
    for j in range(n):
{step}
    store(out, (0, 0), acc)
"""

STEPS = {
    "a small load decides a branch before the next is issued": """
u, v = row(s, j), row(s, j + 1)
wanted = sum(v) > 0
acc = acc + u * row(s, j + 2)
if wanted:
    acc = mma(q, rows(b, j), acc)
""",
    "one branch gives the right operand and the next left one": """
p = mma(r, rows(b, j), zero)
x, y = q, rows(b, j)
if j % 2 == 0:
    x, y = load(a, (0, j), (128, 64)), y + y
acc = mma(q, y, acc + abs(p))
q = x
""",
    "a side load is left early": """
u = row(s, j)
if j == 1:
    continue
acc = mma(load(a, (0, j), (128, 64)), rows(b, j), acc)
if sum(u) + 20 * j > 50:
    break
acc = acc + load(s, (0, 0), (128, 64))
""",
    "an inner loop has columns to prefetch and an MMA to delay": """
bias = row(s, j)
for i in range(2 - j):
    p = mma(q, rows(b, i), zero) + load(s, (0, i), (128, 1)) + bias
    acc = acc + mma(minimum(abs(p), 3.0).astype(float16), rows(b, i + j), zero)
""",
}


def indented(step):
    return "\n".join(" " * 8 + line for line in step.strip().splitlines())


def on_numpy(step, a, b, s, n):
    def load(x, index, shape):
        return x[tuple(slice(i * size, (i + 1) * size) for i, size in zip(index, shape, strict=True))].astype(float)

    zero, q = np.zeros((128, 64)), load(a, (0, 0), (128, 64))
    names = {"a": a, "b": b, "s": s, "n": n, "acc": zero, "zero": zero, "q": q, "r": q, "load": load}
    names |= {"sum": np.sum, "minimum": np.minimum, "float16": float, "mma": lambda x, y, acc: x @ y + acc}
    names |= {"rows": lambda x, j: load(x, (j, 0), (64, 64)), "row": lambda x, j: load(x, (j, 0), (1, 64))}
    exec("for j in range(n):\n" + indented(step), names)
    return names["acc"]


@pytest.mark.parametrize("hints", [{}, {"num_warps": 4, "num_stages": 1}], ids=str)
@pytest.mark.parametrize("name", STEPS)
def test_loop(device, name, hints):
    random = np.random.default_rng(0)
    a, b = (random.integers(-2, 3, shape).astype(np.float16) for shape in ((128, 320), (320, 64)))
    s = random.integers(-2, 3, (128, 64)).astype(np.float32)
    kernel = device.load(KERNEL.format(step=indented(STEPS[name]))).k
    for n in (0, 5):
        out = np.full((128, 64), np.nan, np.float32)
        kernel(a, b, s, out, n, grid=1, **hints)
        np.testing.assert_array_equal(out, on_numpy(STEPS[name], a, b, s, n))
