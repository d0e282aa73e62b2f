"""Each stated limit, from both sides, in a process that has little time and memory."""

import resource
import subprocess
from pathlib import Path

import pytest

from harness.sanitizers import runtimes

MIB = 1 << 20


def kernel(*lines, top=""):
    return top + "\nkernel k(x):\n" + "".join(f" {line}\n" for line in lines)


def padded(size):
    text = kernel("pass")
    return text + "#" * (size - len(text))


def imports(depth):
    for i in range(1, depth + 1):
        Path(f"m{i}.tile").write_text(f"import m{i + 1}\n" if i < depth else "")
    return kernel("pass", top="import m1")


# A source for each size, the largest size that is allowed, and what is said of larger ones.
LIMITS = {
    "bytes": (padded, 16 * MIB, "the limit is 16 MiB"),
    "brackets": (lambda n: kernel(f"y = {'(' * n}1{')' * n}"), 200, "the limit on nesting is 200"),
    "blocks": (
        lambda n: kernel(*(f"{' ' * i}if bid(0) > {i}:" for i in range(n - 1)), f"{' ' * n}print(1)"),
        200,
        "the limit on nesting is 200",
    ),
    "imports": (imports, 200, "the limit on nesting is 200"),
    "calls": (lambda n: kernel(f"f({n})", top="def f(n): return n == 1 or f(n - 1)"), 200, "more than 200 deep"),
    "rank": (lambda n: kernel(f"zeros((1,) * {n}, int8)"), 8, "8"),
    "elements": (lambda n: kernel(f"store(x, 0, zeros(2**{n}, int8))"), 20, "the limit is 2^20"),
    "digits": (lambda n: kernel(f"y = {'9' * n}"), 4300, "the limit is 4300 digits"),
}

# No size of these is allowed, and each would take for ever, or all memory or stack.
BOUNDLESS = {
    "brackets": ("X = " + "(" * MIB, "the limit on nesting is 200"),
    "lambdas": ("X = " + "lambda: " * MIB + "1", "nested too deeply"),
    "attributes": ("X = a" + ".b" * MIB, "nested too deeply"),
    "signed powers": ("X = 2" + "**-2" * MIB, "nested too deeply"),
    "recursion": (kernel("f()", top="def f(): return f()"), "more than 200 deep"),
    "evaluation": (kernel("static_eval(f())", top="def f():\n while True: pass"), "budget"),
    "calls": (kernel("f(99)", top="def f(n): return n and f(n - 1) + f(n - 1)"), "budget"),
    "unrolling": (kernel("y = bid(0)", *(f"{' ' * i}for _ in (0,) * 999:" for i in range(4)), "    y *= y"), "budget"),
    "tuples": (kernel("t = (1,)", "for _ in (0,) * 99: t += t"), "budget"),
    "strings": (kernel("t = 'a'", "for _ in (0,) * 99: t += t"), "budget"),
    "repetition": (kernel("(0,) * 2**60"), "budget"),
    "integers": (kernel("9**9**9"), "the limit is 16384 bits"),
}


@pytest.fixture
def capped(tree):
    """The caps are loose, and count processor time, so that a busy machine passes."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        resource.setrlimit(resource.RLIMIT_AS, (2048 * MIB, 2048 * MIB))

    def capped(source, path="k.tile"):
        Path("k.tile").write_text(source)
        command = [tree.bin / "tilec", path, "x=int8[:]", "--target=cpu", "--emit=ir"]
        return subprocess.run(command, preexec_fn=None if sanitized else cap, capture_output=True, text=True)

    sanitized = runtimes()  # which reserve terabytes
    return capped


def assert_refused(done, message):
    assert done.returncode == 1 and message in done.stderr.partition(": error: ")[2].splitlines()[0], done.stderr


@pytest.mark.parametrize("name", LIMITS)
def test_the_limit_is_exact(capped, name):
    source, limit, message = LIMITS[name]
    done = capped(source(limit))
    assert done.returncode == 0, done.stderr
    assert_refused(capped(source(limit + 1)), message)


@pytest.mark.parametrize("name", BOUNDLESS)
def test_what_has_no_end_is_refused(capped, name):
    source, message = BOUNDLESS[name]
    assert_refused(capped(source), message)


def test_a_stream_that_has_no_end_is_refused(capped):
    assert_refused(capped("", "/dev/zero"), "the limit is 16 MiB")
