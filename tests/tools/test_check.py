"""tilec --check."""

import random
import re
from pathlib import Path

import pytest

from harness.tools import run_tool
from harness.tree import SOURCE

# Each line that should be reported says how.
CASES = {
    "statements": """\
kernel k(x, out):
    a = load(x, 0, 4) +  # error: expected an expression
    b = (a, 2  # error: never closed
    c = foo(a,  # error: unknown name 'foo'
            b)
    d = load(x,
             0 4,  # error: expected ',' or ')'
             1)
    e = "open  # error: string
    store(out, 0, a + b + c + d + e + f)  # error: unknown name 'f'
""",
    "headings": """\
kernel first(x y):  # error: expected ',' or ')'
    if x  # error: expected ':'
        t = 1 1  # error: expected the end of the line
    elif y:
        lod(x)  # warning: did you mean 'load'
    else  # error: expected ':'
        pass
    for i range(3):  # error: expected 'in'
        continue
kernal second(z):  # error: not a keyword
    return z +  # error: expected an expression
host def third(w:  # error: never closed
    first(w, nothing)  # error: unknown name 'nothing'
struct Pair  # error: expected ':'
    a: int32
    b: = 2  # error: expected an expression
    def total(self:
        return self.a  # error: expected an expression
def fourth():
    return third, Pair, second
""",
    "blocks": """\
def empty():
def next_one(x):  # error: expected an indented block
    a = 1
        b = 2  # error: unexpected indentation
        c = 3
    if a:
        d = 4
      e = 5  # error: matches no enclosing block
    return a + b + c + d + e + empty() + g  # error: unknown name 'g'
@grid(1)
N = 3  # error: expected 'kernel' or 'def'
if N:  # error: top level
    M = 1
def last():
    return N + M
""",
    "imports": """\
import math
import nowhere  # error: cannot find module 'nowhere'
from sorting import srot  # error: did you mean 'sort'
from core import lod  # error: has no 'lod'
from broken import thing  # elsewhere
enum Mode:
    FAST
def f():
    return nowhere.x, srot, thing, math.erf, math.erff, Mode.FAST  # error: the module 'math' has no 'erff'
def g():
    return Mode.FATS  # error: the enum 'Mode' has no 'FATS'
def g():  # error: already defined
    pass
def h():
    return random.bits  # error: add 'import random'
""",
    "scopes": """\
@grid(cdiv(x.shape[0], M))  # error: unknown name 'M'
@gird(1)  # error: unknown name 'gird'
kernel k(x, s: x.dtype, N: Constant[int] = x.shape[0], t: flaot32 = 1):  # error: did you mean 'float32'
    def inner(v: Anything):
        return v + later
    later = tuple(i * j for i in range(2) for j in range(i))
    print(f"{later} {i}")  # error: unknown name 'i'
    f = lambda q: q + N
    q += 1  # error: unknown name 'q'
    _widen(x)  # error: unknown name '_widen'
    raise static_exception(ValueError("no"))
host def h(a):
    return empty_like(a[0].T), multiprocessors(), inner  # error: unknown name 'inner'
""",
    "conditions": """\
kernel k(x, n, flag, N: Constant[int]):
    t = load(x, 0, 4)
    if bid(0) == 0:
        one  # error: unknown name
    elif sum(t) > 0 and n > 1:
        two  # error: unknown name
    elif N > 1:
        three  # warning: unknown name
    else:
        four  # warning: unknown name
    if flag is None or t.shape[0] > 2:
        if bid(0):
            five  # warning: unknown name
    for i in range(N):
        six  # error: unknown name
    u = seven if N else t  # warning: unknown name
""",
}


@pytest.fixture
def check(tmp_path):
    def check(source, *options):
        Path("a.tile").write_bytes(source if isinstance(source, bytes) else source.encode())
        return run_tool(tmp_path, "tilec", "--check", "a.tile", *options)

    return check


@pytest.mark.parametrize("name", CASES)
def test_every_fault_is_reported_once_and_nothing_else(check, name):
    Path("broken.tile").write_text("thing = (\n")
    lines = CASES[name].splitlines()
    mark = re.compile(r"# (error|warning): (.*)")
    marks = [(at, *m.groups()) for at, line in enumerate(lines, 1) if (m := mark.search(line))]
    result = check("".join(line.split("  #")[0] + "\n" for line in lines))
    found = re.findall(r"^a\.tile:(\d+):\d+: (error|warning): (.*)", result.err, re.MULTILINE)
    assert [(int(at), severity) for at, severity, _ in found] == [mark[:2] for mark in marks], result.err
    assert all(mark[2] in text for mark, (*_, text) in zip(marks, found, strict=True)), result.err
    assert result.status == 1 and ("broken.tile:1:9: error" in result.err) == (name == "imports")


def test_warnings_alone_succeed_and_include_folders_count(check):
    Path("lib").mkdir()
    Path("lib/far.tile").write_text("ON = False\n")
    result = check("import far\nkernel k():\n    if far.ON:\n        missing()\n", "-I", "lib")
    assert result.status == 0 and result.err.startswith("a.tile:4:9: warning: unknown name 'missing'")


def test_the_library_and_the_examples_are_clean(tmp_path):
    files = [*(SOURCE / "examples").rglob("*.tile"), "ops", "math", "core", "kernels.attention", "_ops.attention"]
    assert len(files) > 20
    for file in files:
        result = run_tool(tmp_path, "tilec", "--check", str(file))
        assert (result.status, result.err) == (0, "")


def test_any_damage_is_found_as_the_parser_finds_it(check, tmp_path):
    text = (SOURCE / "stdlib/masked.tile").read_bytes()[:2500]
    rng = random.Random(0)
    for _ in range(80):
        damaged = text
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(damaged))
            piece = rng.choice([b"", b"(", b")", b":", b"\n", b"  ", b'"', b'"""', b"\\", b"\xff", b"\0", b"\t", b"@"])
            damaged = damaged[:at] + piece + damaged[at + rng.choice([0, 1, 9]) :]
        result, first = check(damaged), run_tool(tmp_path, "tilec", "--syntax-only", "a.tile")
        assert first.err in result.err and result.status in {first.status, 1} and "too many" not in result.err, damaged


def test_endless_errors_are_cut_short(check):
    result = check("x = = 1\n" * 100_000)
    assert result.status == 1 and "too many errors" in result.err


def test_it_takes_no_arguments(check):
    assert "did you mean --checked" in check("", "x=1").err
