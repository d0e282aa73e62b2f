"""Structs as values and as dtypes, with the complex and masked values that are built on them."""

import numpy as np
import pytest

from harness import TileError

POINT = """
struct Point:
    x: float32
    y: float32 = 2

    def __add__(self, other): return Point(self.x + other.x, self.y + other.y)
    def __mul__(self, k): return Point(self.x * k, self.y * k)
    def __rmul__(self, k): return self * k
    def __neg__(self): return self * -1
    def norm2(self): return self.x * self.x + self["y"] * self["y"]
"""
XY = np.dtype([("x", "f4"), ("y", "f4")])


def points(count):
    array = np.zeros(count, XY)
    array["x"], array["y"] = np.arange(count), np.arange(count) % 5
    return array


def test_methods_and_operators(device):
    module = device.load(
        POINT
        + """
kernel k(a: Array[Point, 1], out, norms, n):
    p = load(a, bid(0), 16)
    total = zeros(16, Point)
    for i in range(n):
        total += 2 * p if i % 2 else -p + Point(1)
    store(out, bid(0), replace(total, y=total.y + 1))
    store(norms, bid(0), p.norm2())
"""
    )
    a, out, norms = points(21), np.zeros(21, XY), np.zeros(21, np.float32)
    module.k(a, out, norms, 3, grid=2)
    np.testing.assert_array_equal(out["x"], 2)
    np.testing.assert_array_equal(out["y"], 5)
    np.testing.assert_array_equal(norms, a["x"] ** 2 + a["y"] ** 2)


def test_tile_operations_apply_to_each_field(device):
    module = device.load(
        POINT
        + """
kernel k(a, out):
    p = load(a, 0, 8)
    grid = p.reshape((2, 4)).T
    store(out, (0, 0), grid.reshape((1, 8)))
    store(out, (1, 0), where(p.x > 3, p, Point(-1, -2))[None])
    store(out, (2, 0), cat((p[4:], p[:4]), 0)[None, :])
    store(out, (3, 0), scan(p, 0, lambda u, v: u + v, Point(0, 0))[None])
    store(out, (4, 0), broadcast_to(sum(p), (1, 8)))
    scatter(out, (5, arange(8, dtype=int32)), gather(a, 9 - arange(8, dtype=int32), padding_value=Point(7, 8)))
"""
    )
    a, out = points(8), np.zeros((6, 8), XY)
    module.k(a, out)
    for name, other, padding in [("x", -1, 7), ("y", -2, 8)]:
        f = a[name]
        rows = [f.reshape(2, 4).T.ravel(), np.where(a["x"] > 3, f, other), np.roll(f, 4), f.cumsum()]
        np.testing.assert_array_equal(out[name], [*rows, [f.sum()] * 8, [padding, padding, *f[:1:-1]]])


@pytest.mark.parametrize("align", [False, True])
def test_host_structs_need_no_declaration(device, align):
    inner = np.dtype([("flag", "?"), ("z", "c8")], align=align)
    dtype = np.dtype([("tag", "u1"), ("weight", "f8"), ("name", "S3"), ("inner", inner), ("n", "i2")], align=align)
    module = device.load("""
kernel k(a, out):
    row = load(a, 0, 8)
    store(out, 0, where(row.inner.flag, row.weight * row["n"], row.inner.z.imag + row.tag))
    store(a.n, 0, row.n + 1)

kernel name(a, out):
    store(out, 0, load(a, 0, 8).name)
""")
    a, out, i = np.zeros(7, dtype), np.zeros(7), np.arange(7)
    a["tag"], a["weight"], a["name"], a["n"] = i, i / 3, b"abc", -300 * i
    a["inner"]["flag"], a["inner"]["z"] = i % 2, 1j * i
    module.k(a, out)
    np.testing.assert_array_equal(out, np.where(i % 2, i / 3 * (-300 * i), 2 * i))
    assert a["n"].tolist() == (1 - 300 * i).tolist() and set(a["name"]) == {b"abc"}
    with pytest.raises(TileError, match="field 'name' cannot be used"):
        module.name(a, out)


@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[::-1, ::2]])
def test_complex_elements_move_together(device, view):
    module = device.load("""
kernel k(a, b, out):
    index = (bid(0), 0)
    store(out, index, load(a, index, (4, 16)) * load(b, index, (4, 16)) + 1j)
""")
    parts = np.random.default_rng(0).integers(-9, 9, (2, 2, 7, 13))
    a, b = (z[view] for z in (parts[0] + 1j * parts[1]).astype(np.complex64))
    out = np.zeros(a.shape, np.complex64)
    module.k(a, b, out, grid=2)
    np.testing.assert_array_equal(out, a * b + 1j)
    ir = module.k.emit("ir", a, b, out)
    assert (ir.count("= load"), ir.count("store ")) == (2, 1)


def test_masked_values_merge_with_plain_ones(device):
    module = device.load("""
from masked import Masked, NA

def classify(x):
    if x < 2:
        return NA
    if x < 4:
        return 7
    return x * 2 if x < 6 else Masked(x, x % 2 == 0)

kernel k(values, valid):
    i = bid(0)
    total = 0
    for j in range(i, i + 2):
        total += classify(j)
    for row, result in enumerate((classify(i), total)):
        scatter(values, (row, i), where(result is NA, -1, result.value))
        scatter(valid, (row, i), result.valid)
""")
    values, valid = np.zeros((2, 8), np.int32), np.zeros((2, 8), bool)
    module.k(values, valid, grid=8)
    assert values.tolist() == [[-1, -1, 7, 7, 8, 10, 6, -1], [-1, -1, 14, 15, 18, 16, -1, -1]]
    np.testing.assert_array_equal(valid, values >= 0)


def test_top_level_tables(device):
    module = device.load("""
def primes(count):
    found, n = (), 2
    while len(found) < count:
        if all(n % p for p in found):
            found += (n,)
        n += 1
    return found

PRIMES = astile(primes(8), dtype=int32)
ROOTS = astile((1, 1j, -1, -1j), dtype=complex64)

kernel k(indices, out, roots):
    i = load(indices, 0, 8)
    for _ in range(1):
        store(out, 0, PRIMES[i] + zeros(PRIMES[0] * 4, int32))
    store(roots, 0, ROOTS[i & 3] * PRIMES[i[1]])
""")
    indices = np.array([7, 2, -1, 8, 0, 3, 3, 100], np.int32)
    out, roots = np.zeros(8, np.int32), np.zeros(8, np.complex64)
    module.k(indices, out, roots)
    assert out.tolist() == [19, 5, 0, 0, 2, 7, 7, 0]
    np.testing.assert_array_equal(roots, 5 * np.array([1, 1j, -1, -1j])[indices & 3])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("Point(1, z=2)", "Point() has no parameter 'z'"),
        ("Point(float64(1))", "field 'x' is a float64 scalar, which does not cast implicitly to float32"),
        ("Point(1).norm", "did you mean 'norm2'?"),
        ("replace(Point(1), yy=2)", "Point has no field 'yy'"),
        ("Point(1) - Point(2)", "'-' is not defined between a Point"),
        ("store(out, 0, Point(1))", "does not cast implicitly to float32"),
        ("(1j * bid(0)).astype(float32)", "take .real, .imag or abs()"),
    ],
)
def test_errors(tilec, tmp_path, body, message):
    path = tmp_path / "k.tile"
    path.write_text(f"{POINT}\nkernel k(out):\n    {body}\n")
    result = tilec(path, "out=float32[:]", "--emit", "ir")
    assert result.status == 1 and message in result.err


def test_a_carried_tile_becomes_masked(device):
    kernel = device.load("""
from masked import Masked, NA

kernel k(x, out, n):
    t = load(x, 0, 4)
    latest, total = NA, t
    for i in range(n):
        for j in range(2):
            if j == 1:
                latest = t + i
                total += Masked(t, t != i)
    store(out, (0, 0), where(latest is NA, -1, latest.value)[None])
    store(out, (1, 0), where(total is NA, -1, total.value)[None])
""").k
    x, out = np.arange(4, dtype=np.int32), np.zeros((2, 4), np.int32)
    for n, expected in [(0, [[-1] * 4, [0, 1, 2, 3]]), (2, [[1, 2, 3, 4], [-1, -1, 6, 9]])]:
        kernel(x, out, n)
        assert out.tolist() == expected


SPECIAL = """
struct Span:
    low
    high

    def __post_init__(self): assert self.low <= self.high, "backwards"
    def __contains__(self, x): return (self.low <= x) & (x < self.high)
    def __add__(self, n): return Span(self.low + n, self.high + n)
    def __iadd__(self, n): return replace(self, high=self.high + n)
    def __divmod__(self, n): return 7, n
    def __eq__(self, other): return (self.low, self.high) == other

kernel k(out, low, more):
    span = Span(low, 4)
    span += more
    store(out, 0, astile((span.low, span.high, 3 in span, 9 not in span), dtype=int32))
    store(out, 1, astile((*divmod(span, 2), span == (1, 6), span != (1, 6)), dtype=int32))
"""


def test_special_methods_are_called(device):
    kernel, out = device.load(SPECIAL).k, np.zeros(8, np.int32)
    kernel(out, 1, 2)
    assert out.tolist() == [1, 6, 1, 1, 7, 2, 1, 0]
    for low, more in [(5, 9), (1, -9)]:
        with pytest.raises(TileError, match="backwards"):
            kernel(out, low, more)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("name", ["init", "format", "iter", "getattr", "hash", "index", "load", "ad"])
def test_a_special_method_that_nothing_calls_is_refused(device, name):
    source = f"struct S:\n    x\n    def __{name}__(self): return 1\nkernel k():\n    S(1)\n"
    with pytest.raises(TileError, match=f":3:.*nothing would call the special method '__{name}__'; "):
        device.load(source).k()


def test_the_sum_of_a_narrow_field_does_not_wrap(device):
    kernel = device.load("""
struct Vote:
    weight: int8

kernel k(votes, out):
    totals = cumsum(load(votes, 0, 4))
    store(out, 0, totals.reshape(4).weight)
    store(votes, 0, totals)
""").k
    votes, out = np.full(4, 100, np.int8).view([("weight", np.int8)]), np.zeros(4, np.int32)
    kernel(votes, out)
    assert out.tolist() == [100, 200, 300, 400]
    np.testing.assert_array_equal(votes["weight"], out.astype(np.int8))
