"""Whatever can change a result must select other code. Each run opens its device anew, over the same disk cache."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import Expr


def test_a_scalars_type(device):
    kernel = device.load("""
kernel k(out, x, pair):
    store(out, 0, float64(x + x))
    store(out, 1, float64(pair[1] + pair[1]))
    store(out, 2, float64(x.dtype.bitwidth))
""").k
    out, same_bits = np.zeros(3), np.float32(1.5).view(np.int32)
    cases = [(1, 2, 32), (1.5, 3, 32), (same_bits, 2 * int(same_bits), 32), (np.int8(100), -56, 8)]
    cases += [(np.uint8(100), 200, 8), (np.float16(4e4), np.inf, 16), (Expr("bfloat16(32768)"), 65536, 16)]
    for x, twice, bits in [*cases, *cases]:
        kernel(out, x, (0, x))
        assert out.tolist() == [twice, twice, bits], x


@pytest.mark.parametrize(
    ("spelling", "use"), [("c={}", "c"), ("c=float16({})", "c"), ("c=(1,({},))", "c[1][0]"), ("-D C={}", "C")]
)
def test_the_sign_of_a_zero(write, run, spelling, use):
    write(f"C = 1.0\nkernel k(out, c: Constant = None):\n    store(out, 0, 1 / float32({use}))")
    for value, result in [("0.0", "inf"), ("-0.0", "-inf"), ("nan", "nan"), ("0.0", "inf")]:
        run(f"out=float32[1] {spelling.format(value)} --expect out=[{result}]")


def test_floats_that_print_alike(device):
    kernel, out = device.load("kernel k(out, c: Constant):\n    store(out, 0, c)").k, np.zeros(1)
    for c in (0.1, np.nextafter(0.1, 1), 5e-324, 1e-323):
        kernel(out, float(c))
        assert out[0] == c


FILES = {
    "k.tile": """
        import middle
        SCALE = 10
        TABLE = astile((10, 0), dtype=int32)
        enum Mode:
            ON = 10
        struct Pair:
            first
            second = 10
            def total(self):
                return self.first + self.second + 10
        @grid(10)
        kernel k(out, n = 10, f: Constant = lambda x: x + 10):
            own = SCALE + TABLE[n * 0] + Mode.ON.value + Pair(n).total() + num_blocks(0)
            store(out, 0, f(own) + middle.helper(n * 0))
    """,
    "middle.tile": "from far import OFFSET, deep\ndef helper(x, by=10):\n    return deep(x) + by + OFFSET + 10",
    "far.tile": "OFFSET = 10\ndef deep(x):\n    return x + 10",
}


def test_every_edit_that_the_kernel_can_reach(write, run):
    """Each 10 is a term of the sum, and becomes 11 in turn. No file changes its size."""
    total = 10 * sum(text.count("10") for text in FILES.values())
    for name, text in FILES.items():
        write(text, name)
    run(f"out=int32[1] --expect out=[{total}]")
    for name, text in FILES.items():
        for count in range(1, text.count("10") + 1):
            write(text.replace("10", "11", count), name)
            total += 1
            run(f"out=int32[1] --expect out=[{total}]")


def test_a_module_that_comes_to_shadow_another(write, run):
    write("from compare import clamp\nkernel k(x):\n    store(x, 0, clamp(load(x, 0, 1), 0, 5))")
    run("x=int32[1]:9 --expect x=[5]")
    write("def clamp(x, lo, hi):\n    return x + hi", "compare.tile")
    run("x=int32[1]:9 --expect x=[14]")


def test_options_that_leave_the_operations_alone(device):
    """The code differs only in an attribute of one operation."""
    x = np.float32([[1, np.nan], [2**-130, 3]])
    cases = {
        "max(t, axis=1, keepdims=True) + 0 * isnan(t)": [[1, 1], [3, 3]],
        "max(t, axis=1, keepdims=True, propagate_nan=True) + 0 * isnan(t)": [[np.nan] * 2, [3, 3]],
        "add(t, t)": x + x,
        "add(t, t, flush_to_zero=True)": [[2, np.nan], [0, 6]],
        "add(t, 2**-30)": [[1, np.nan], [2**-30, 3]],
        "add(t, 2**-30, rounding_mode=RoundingMode.RP)": np.nextafter(x + 2**-30, np.float32(9)),
        "cumsum(t, 1)": [[1, np.nan], [2**-130, 3]],
        "cumsum(t, 1, reverse=True)": [[np.nan] * 2, [3, 3]],
        'load(x, (0, 0), (2, 2), order="C")': x,
        'load(x, (0, 0), (2, 2), order="F")': x.T,
    }
    for text, expected in cases.items():
        out = np.zeros_like(x)
        device.load(f"kernel k(x, out):\n    t = load(x, (0, 0), (2, 2))\n    store(out, (0, 0), {text})").k(x, out)
        assert_array_equal(out, np.float32(expected), text)


def test_checked_code_is_not_the_unchecked(write, run):
    write("kernel k(x, n):\n    store(x, 0, 7 // n)")
    for _ in range(2):
        run("x=int32[1]:5 n=0 --expect x=[0]")
        assert "by zero" in run("x=int32[1] n=0 --checked", status=1).err
