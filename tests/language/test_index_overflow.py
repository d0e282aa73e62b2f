"""An index whose arithmetic wraps is refused or reported, never lost."""

import textwrap

import numpy as np
import pytest

from harness import TileError

LONG = np.broadcast_to(np.int8(1), (2**31 + 2**21,))
HEAD = "def total(t):\n    return sum(t.astype(int32))\nkernel k(x{}, out, n):\n"


def load(device, body, annotation="", **options):
    return device.load(HEAD.format(annotation) + textwrap.indent(body, "    "), **options).k


@pytest.mark.parametrize(
    "access",
    [
        "load_at(x, bid(0) * n, 4)",
        "load(x, bid(0) * n, ())",
        "load(x.slice(0, bid(0) * n, int64(2**40)), 0, 4)",
        "x.tiled_view(4, traversal_steps=1).load(bid(0) * n)",
    ],
)
def test_a_computed_32_bit_start_on_a_long_axis_is_refused(device, access):
    with pytest.raises(TileError, match="too large on axis 0.*use int64 indices.*IndexedWithInt64"):
        load(device, f"store(out, 0, total({access}))")(LONG, np.zeros(1, np.int32), 2**20)


@pytest.mark.parametrize(
    ("annotation", "access"),
    [
        (": IndexedWithInt64", "load_at(x, n * 2048, 4)"),
        (": IndexedWithInt64", "gather(x, n * 2048 + arange(4, dtype=int32))"),
        ("", "load_at(x, int64(n * 2048), 4)"),
        ("", "gather(x, n * 2048 + arange(4, dtype=int64))"),
        ("", "x.get_raw_memory().load_offset(full(4, n * 2048 - 2147481600, int32))"),
    ],
)
def test_where_that_is_not_refused_it_is_checked(device, annotation, access):
    kernel, out = load(device, f"store(out, 0, total({access}))", annotation), np.zeros(1, np.int32)
    kernel(LONG, out, 2**20 - 1)
    assert out[0] == 4
    with pytest.raises(TileError, match="the arithmetic of an index into 'x' wrapped"):
        kernel(LONG, out, 2**20)


def test_indices_that_reach_a_long_axis(device):
    parts = ["load_at(x, int64(n) * 2048, 4)", "load(x, n * 512, 4)", "load(x, bid(0), ())", "load_at(x, n, 4)"]
    out = np.zeros(1, np.int32)
    load(device, "store(out, 0, " + " + ".join(f"total({part})" for part in parts) + ")")(LONG, out, 2**20)
    assert out[0] == 13


@pytest.mark.parametrize(
    "body",
    [
        "store_at(x, n * n, ones(4, int32))",
        "store(x, (n << 16) // 4, 1)",
        "store(x, int64(n) ** 4, 1)",
        "store(x, int32(int64(n) * n), 1)",
        "store(x, int16(n // 4) + int16(n // 4), 1)",
        "store(x, uint32(2) - uint32(n), 1)",
        "store(x, -(n * -32768), 1)",
        "store(x, min(n * n, 3) % 3, 1)",
        "store(x, n * n & -4, 1)",
        "store(x, n * n if n > 0 else 0, 1)",
        "gather(x, arange(4, dtype=int32, start=n * n)[:, None])",
        "scatter(x, where(arange(4, dtype=int32) > 2, n * n, 0), 1)",
        "atomic_add(x, cumsum(full(4, n * 16384, int32)), 1)",
        "x.slice(0, n * n, 4)",
        "load(x, 0, 4)[n * n]",
        "at = 0\nfor _ in range(4):\n    at += n * 16384\nstore(x, at, 1)",
        "for i in range(n * n, n * n + 1):\n    store(x, i, 1)",
    ],
)
def test_checked_reports_it(device, body):
    kernel, x = load(device, body, checked=True), np.zeros(8, np.int32)
    kernel(x, x, 2)
    with pytest.raises(TileError, match=r"<string>:\d+:\d+: error: the arithmetic of .* wrapped"):
        kernel(x, x, 2**16)


def test_checked_allows_what_does_not_depend_on_the_lost_bits(device):
    body = """\
i = arange(4, dtype=int32)
store(out, 0, n * n + 5)
store(out, 1, load(x, (n * n + 3) & 7, ()))
store(out, 2, load(x, (n * n + 4) % 8, ()))
store(out, 3, load(x, (uint32(n) * uint32(n) + 12) % 7, ()))
store(out, 4, total(gather(x, i * n * n + 1, mask=i == 0)))
store(out, 5, total(gather(x, where(i == 0, i * n * n + 2, 0))))
"""
    out = np.zeros(6, np.int32)
    load(device, body, checked=True)(np.arange(8, dtype=np.int32), out, 2**16)
    assert out.tolist() == [5, 3, 4, 5, 1, 2]
