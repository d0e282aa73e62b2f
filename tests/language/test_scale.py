"""Long chains are not nesting, and what passes a limit is refused in words."""

import numpy as np
import pytest

from harness import TileError

pytestmark = pytest.mark.devices("cpu")

LINKS = range(1, 300)
# What comes before the kernel, an expression of n, and its value when n is 3.
LONG = {
    "sum": ("", " + ".join(["n"] * 5000), 15000),
    "signs": ("", "-" * 5001 + "n", -3),
    "or": ("", " or ".join(f"n == {-i}" for i in LINKS), 0),
    "comparisons": ("", " <= ".join(["n"] * 1000), 1),
    "conditionals": ("", "".join(f"{-i} if n == {i} else " for i in LINKS) + "0", -3),
    "elif": (
        "def f(n):\n if n == 0: x = 0\n"
        + "".join(f" elif n == {i}: x = {-i}\n" for i in LINKS)
        + " else: x = 0\n return x",
        "f(n)",
        -3,
    ),
    "returns": ("def f(n):\n" + "".join(f" if n == {i}: return {-i}\n" for i in LINKS) + " return 0", "f(n)", -3),
    "constants": ("C0 = 0\n" + "".join(f"C{i + 1} = C{i} + 1\n" for i in range(3000)), "C3000", 3000),
    "methods": ("", "n" + ".astype(int32)" * 900, 3),
    "brackets in calls": (f"def f(i): return 0 if i == 0 else {'(1 + ' * 100}f(i - 1){')' * 100}", "f(190)", 19000),
}


@pytest.mark.parametrize("name", LONG)
def test_long_programs(run, name):
    top, expression, value = LONG[name]
    out = np.full((), 99, np.int32)
    run(f"store(out, (), {expression})", top=top, out=out, n=3)
    assert out == value


@pytest.mark.parametrize(
    ("top", "message"),
    [("X = Y\nY = X", "depends on itself"), ("def f():\n while True: pass\nX = f()", "budget of 10000000 steps")],
    ids=["cycle", "endless"],
)
def test_constants_that_never_finish(run, top, message):
    with pytest.raises(TileError, match=message):
        run("print(X)", top=top)
