"""What the host is told and asked: launch-time programs, requirements, --checked, and the form of the IR."""

import numpy as np
import pytest

from harness import Expr, TileError

LAUNCH = """
import math

def tile_for(n):
    size = 1
    while size < n:
        size *= 2
        assert size <= 64, "rows are too long"
    return size

def blocks(x, out):
    for axis in range(2):
        assert axis == 0 or x.shape[0] == out.shape[0], "x and out differ in length"
    return x.shape[0]

@grid(blocks(x, out))
kernel k(x, out, N: Constant[int] = tile_for(x.shape[1]), shape: Constant = (1, N),
         scale: Constant[float] = 1 / math.sqrt(x.shape[1]), f: Constant = lambda v: v * scale + N):
    scatter(out, bid(0), f(sum(load(x, (bid(0), 0), shape))))
"""


def test_defaults_and_grid_are_worked_out_at_launch(device):
    kernel = device.load(LAUNCH).k
    for columns, size in [(4, 4), (25, 32)]:
        out = np.zeros(3, np.float32)
        kernel(np.ones((3, columns), np.float32), out)
        np.testing.assert_allclose(out, columns**0.5 + size, rtol=1e-6)
    kernel(np.ones((3, 4), np.float32), out, f=Expr("math.sqrt"))
    assert out.tolist() == [2, 2, 2]


def test_asserts_refuse_a_launch(device):
    kernel = device.load(LAUNCH).k
    with pytest.raises(TileError, match=":8:9: error: rows are too long"):
        kernel(np.ones((3, 65), np.float32), np.zeros(3, np.float32))
    with pytest.raises(TileError, match="x and out differ in length"):
        kernel(np.ones((3, 4), np.float32), np.zeros(2, np.float32))


def test_only_extents_that_are_read_must_fit_int32(device):
    module = device.load("""
kernel rows(x, out):
    m, n = x.shape
    scatter(out, 0, m + num_tiles(x, 1, (1, 1024)) + x.slice(1, 3, 10).shape[1] + load(x, (1, 5), ()))
kernel columns(x, out):
    scatter(out, 0, x.shape[1])
kernel gathers(x, out):
    scatter(out, 0, gather(x, (0, bid(0))))
kernel wide(x: IndexedWithInt64, out):
    scatter(out, 0, x.shape[1] + gather(x, (0, x.shape[1] - 1)))
""")
    x, out = np.broadcast_to(np.int8(1), (2, 2**32)), np.zeros(1, np.int64)
    module.rows(x, out)
    assert out[0] == 2 + 2**22 + 7 + 1
    module.wide(x, out)
    assert out[0] == 2**32 + 1
    for kernel in (module.columns, module.gathers):
        with pytest.raises(TileError, match=r"argument #0 \('x'\).*axis 1.*IndexedWithInt64"):
            kernel(x, out)


def test_facts_about_arrays_are_not_constants(device):
    kernel = device.load("kernel k(x):\n    if x.strides[0] != 1:\n        misspelt()").k
    with pytest.raises(TileError, match="unknown name 'misspelt'"):
        kernel(np.zeros(64, np.float32))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("load(x, bid(0), 4, check_bounds=False)", r"'x' at 6, where its shape is \(6,\), in block \(1, 0, 0\)"),
        ("scatter(x, i - 1, 9, mask=i < 3 * bid(0), check_bounds=False)", r"'x' at -1, .* in block \(1, 0, 0\)"),
        ("x.get_raw_memory().load_offset(i * bid(0) * 2)", "'x' at 6, where the elements that it spans number 6"),
        ("(i + 40) // (i + bid(0) - 4)", r"integer division of 43 by zero, in block \(1, 0, 0\)"),
        ("assume_divisible_by(bid(0) * 10, 4)", "10 is not divisible by 4"),
    ],
)
def test_checked(device, statement, message):
    source = f"kernel k(x, done):\n    i = arange(4, dtype=int32)\n    {statement}\n    scatter(done, bid(0), True)"
    kernel, x, done = device.load(source, checked=True).k, np.zeros(6, np.int32), np.zeros(2, bool)
    with pytest.raises(TileError, match=f":3:5: error: .*{message}"):
        kernel(x, done, grid=2)
    assert done.tolist() == [True, False] and not x.any()


def test_a_failed_assert_stops_the_rest_of_its_statement(device):
    kernel = device.load("""
def positive(n):
    assert n > 0, f"got {n}"
    return n
kernel k(out):
    scatter(out, bid(0), positive(bid(0)) + 5)
""").k
    out = np.zeros(2, np.int32)
    with pytest.raises(TileError, match=r"assertion failed: got 0, in block \(0, 0, 0\)"):
        kernel(out, grid=2)
    assert out.tolist() == [0, 6]


def test_arrays_are_chosen_and_carried_at_run_time(device):
    kernel = device.load("""
kernel k(a, b, n):
    for _ in range(n):
        store(b, 0, load(a, 0, 4) + 1)
        a, b = b, a
    store(a if n > 9 else b.slice(0, 1, 3), 0, full(4, -1, int32))
""").k
    a, b = np.zeros(4, np.int32), np.zeros(8, np.int32)[::2]
    kernel(a, b, 3)
    assert (a.tolist(), b.tolist()) == ([2, -1, -1, 2], [3, 3, 3, 3])


def test_plain_control_flow_leaves_no_flags(tilec, tmp_path):
    (tmp_path / "k.tile").write_text("""
kernel k(x, n):
    if bid(0) >= n:
        return
    total = zeros(64, float32)
    for i in range(bid(0), n, num_blocks(0)):
        t = load(x, i, 64)
        total += t
    store(x, 0, total)
""")
    ir = tilec(tmp_path / "k.tile", "x=float32[:]", "n=int32", "--emit", "ir").out
    lines = [line.strip() for line in ir.splitlines()]
    assert ir.count("bool") <= 2 and sum(line.startswith("if ") for line in lines) == 1
    (loop,) = (line for line in lines if " for " in line)
    assert loop.count("int32") == 1 and loop.count("float32[64]") == 2 and "int64" not in loop


def test_a_tuple_can_be_indexed_with_int64(device):
    kernel = device.load("kernel k(x: IndexedWithInt64, out):\n    store(out, 0, x[0].shape[0] + x[1])").k
    out = np.zeros(1, np.int64)
    kernel((np.broadcast_to(np.int8(1), (2**32,)), 5), out)
    assert out[0] == 2**32 + 5
