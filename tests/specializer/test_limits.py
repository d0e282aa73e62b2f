"""Long programs compile, and endless ones get an error."""

import numpy as np
import pytest

LONG = 20000


def kernel(*lines, top=""):
    return top + "\nkernel k(out):\n    x = gather(out, 0)\n" + "".join(f"    {line}\n" for line in lines)


def stored(expression, top=""):
    return kernel(f"scatter(out, 0, {expression})", top=top)


LONG_PROGRAMS = {
    "sum": stored(" + ".join(["x"] * LONG)),
    "negations": stored("-" * LONG + "x"),
    "disjunction": stored(" or ".join(f"x == {i}" for i in range(LONG))),
    "comparisons": stored(" <= ".join(["x"] + [f"x + {i}" for i in range(LONG)])),
    "conditionals": stored("".join(f"{i} if x == {i} else " for i in range(LONG)) + "0"),
    "elifs": kernel("if x < 0: x = 0", *(f"elif x == {i}: scatter(out, 1, {i})" for i in range(LONG))),
    "returns": kernel(*(f"if gather(out, {i}) == 1: return" for i in range(LONG // 4)), "scatter(out, 0, 1)"),
    "constants": stored(f"C{LONG}", top="C0 = 0\n" + "".join(f"C{i + 1} = C{i} + 1\n" for i in range(LONG))),
    "recursion": stored("f(199, x)", top="def f(n, x): return x if n == 0 else f(n - 1, x * x + n)"),
}

ENDLESS_PROGRAMS = {
    "recursion": (stored("f(x)", top="def f(x): return f(x)"), "calls nest more than 200 deep"),
    "branching": (stored("f(99)", top="def f(n): return n and f(n - 1) + f(n - 1)"), "budget"),
    "loop": (stored("static_eval(f())", top="def f():\n    while True: pass"), "budget"),
    "range": (stored("len(tuple(range(10**12)))"), "budget"),
    "unrolling": (kernel(*(f"{' ' * i}for _ in (0,) * 999:" for i in range(4)), "    x = x * x + 1"), "budget"),
    "power": (stored("9**9**9"), "the limit is 16384 bits"),
    "shift": (stored("1 << 10**30"), "the limit is 16384 bits"),
    "doubling": (kernel("t = (x,)", "for _ in (0,) * 99: t += t"), "budget"),
    "shared items": (kernel("t = (x,)", "for _ in (0,) * 99: t = (t, t)", "t == t"), "budget"),
    "carried items": (kernel("t = (x,)", "for _ in (0,) * 99: t = (t, t)", "for _ in range(3): t = t[::-1]"), "budget"),
    "nesting": (kernel("t = ()", "for _ in (0,) * 999: t = (t,)"), "nest more than 200 deep"),
    "long strings": (kernel("t = 'a'", "for _ in (0,) * 22: t += t", "for _ in (0,) * 10**6: len(t)"), "budget"),
    "defaults": (f"kernel k(out, p0=0, {', '.join(f'p{i + 1}=p{i}' for i in range(LONG))}): pass", "at most 200"),
    "cycle": (stored("A", top="A = B + 1\nB = A"), "the definition of 'A' depends on itself"),
    "tile": (stored("sum(zeros((2048, 1024), int32))"), "the limit is 2^20"),
}


def specialize(tilec, tmp_path, source):
    (tmp_path / "k.tile").write_text(source)
    return tilec(tmp_path / "k.tile", "out=int32[:]", "--emit", "ir", "-o", tmp_path / "k.ir")


@pytest.mark.parametrize("name", LONG_PROGRAMS)
def test_length_costs_no_depth(tilec, tmp_path, name):
    result = specialize(tilec, tmp_path, LONG_PROGRAMS[name])
    assert result.status == 0, result.err
    lines = (tmp_path / "k.ir").read_text().splitlines()
    assert max(len(line) - len(line.lstrip()) for line in lines) < 4 * 40


@pytest.mark.parametrize("name", ENDLESS_PROGRAMS)
def test_endless_work_is_refused(tilec, tmp_path, name):
    source, message = ENDLESS_PROGRAMS[name]
    result = specialize(tilec, tmp_path, source)
    assert result.status == 1 and message in result.err, result.err


def test_long_chains_keep_their_meaning(device):
    """Past a few dozen, arms and early returns follow each other instead of nesting."""
    count = 80
    arms = "".join(f"    elif x <= {i}:\n        y = gather(t, {i})\n" for i in range(count))
    returns = "".join(f"    elif x <= {i}:\n        return gather(t, {i})\n" for i in range(count))
    guards = "".join(f"    y += gather(t, {i})\n    if x <= {i}: return y\n" for i in range(count))
    module = device.load(f"""
def assigning(x, t):
    if x < 0:
        y = 0
{arms}    else:
        y = -1
    return y

def returning(x, t):
    if x < 0:
        return 0
{returns}    else:
        return -1

def guarded(x, t):
    y = 0
{guards}    return -1

kernel k(t, out):
    for row, f in enumerate((assigning, returning, guarded)):
        scatter(out, (row, bid(0)), f(bid(0), t))
""")
    t, out = np.arange(count, dtype=np.int32) ** 2, np.zeros((3, count + 1), np.int32)
    module.k(t, out, grid=count + 1)
    assert out.tolist() == [[*t, -1], [*t, -1], [*t.cumsum(), -1]]
