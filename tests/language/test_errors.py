"""Each kind of mistake is refused at its own line, in words that name the cause."""

import re

import numpy as np
import pytest

from harness import TileError

pytestmark = pytest.mark.devices("cpu")

PREAMBLE = """\
import core as ct
import math
enum Mode:
    FAST
def pair(first, /, second, *, third=0):
    return first, second
kernel k(a, line, ints, n):
    t = load(a, (0, 0), (4, 8))
    i = arange(4, dtype=int32)
    f = float32(n)
"""

# A body, then what the error's first line holds. The error is on the line marked "# here", or else the last.
NAMES = [
    ("lod(a, 0, 4)", "'lod'", "did you mean 'load'"),
    ("total = 1\nstore(ints, 0, totl)", "did you mean 'total'"),
    ("ct.argmx(t)", "did you mean 'argmax'"),
    ("math.sqroot(t)", "math", "sqroot"),
    ("Mode.FSAT", "did you mean 'FAST'"),
    ("t.shap", "did you mean 'shape'"),
    ("t.sum()", "sum(x, ...)"),
    ("t.max(1)", "max(x, axis=...)"),
    ("t.float()", "astype"),
    ("a.reshape(-1)", "before the launch", "load a tile"),
    ("a.sum()", "load a tile", "sum(tile, ...)"),
    ("a.transpose(0, 1)", ".T, or .permute(axes)"),
    ("a.load((0, 0), (4, 4))", "load(x, ...)"),
    ("load(a, 0, 4)", "give 'shape' an extent for each axis"),
    ("g = (j for j in (1, 2))\nsum(g)\nsum(g)", "used already", "tuple(...)"),
    ("z = zip((1,), (2,))\ntuple(z)\nfor p in z: pass", "used already"),
    ("g = (j for j in (1, 2))\nfor _ in range(n):\n    sum(g)", "before the loop on line"),
    ("(j for j in (1, 2))[0]", "tuple(...)"),
    ("t.to(float16)", "astype"),
    ("load(a, (0, 0), (4, 4), paddingmode=PaddingMode.ZERO)", "did you mean 'padding_mode'"),
    ("gather(line, i, other=0)", "'other'", "mask, padding_value"),
    ("t.reshape(8, 4)", "'shape' is one tuple"),
    ("zeros(4, np.float32)", "import core as np"),
    ("ct.erf(t)", "math.erf"),
    ("ct.program_id(0)", "Triton"),
    ("x = constexpr", "Constant[int]"),
    ("arange(0, 8)", "a length", "start=0"),
    ("load(line, i, 4)", "gather()"),
    ("load(line, 0, 4, other=1)", "padding_value"),
    ("load(line, 0, 4, padding_value=1, padding_mode=PaddingMode.NAN)", "not both"),
    ("load(line, 0, 4, mask=i)", "'mask'", "bool"),
    ("store(line, 0, f, mask=i < 2)", "'mask'", "(4,)"),
    ("popcount(t)", "takes integers", "bitcast()"),
    ("take_along_axis(t, i, 0)", "of rank 2"),
    ("take_along_axis(t, i[None], 0)", "must broadcast"),
    ("roll(t, i, 0)", "'shift'", "a scalar"),
    ("roll(t, (1, 2, 3), (0, 1))", "one for each of the 2 axes"),
    ("math._whole", "'_whole' is private"),
    ("ct._widen(t)", "'_widen' is private"),
    ("_widen(t)", "unknown name"),
    ("a.tiled_view((4, 8))._array", "no attribute '_array'"),
    ("math.fabs(t.astype(float8_e5m2))", "'fabs' is not defined on float8_e5m2"),
    ("math.round(t.astype(tfloat32))", "'round' is not defined on tfloat32"),
    ("sum((t, t), axis=1)", "no keywords", "'axis'"),
    ("max((t, t), propagate_nan=True)", "no keywords"),
    ("range(n, None)", "'stop'", "None"),
    ("next_power_of_2(2**70 + 1)", "2**64"),
    ("y = x  # here\nx = 1", "'x'"),
]
CALLS = [
    ("pair(1)", "second"),
    ("pair(1, 2, 3)", "pair", "2", "3"),
    ("pair(first=1, second=2)", "first"),
    ("pair(1, 2, second=3)", "second"),
    ("pair(1, 2, thrid=3)", "did you mean 'third'"),
    ("pair(*n)", "int32"),
    ("zeros(4)", "dtype"),
    ("arange(0, 4)", "arange"),
    ("t(1)", "call"),
    ("k(a, line, ints, n)", "kernel"),
    ("def forever(x): return forever(x)  # here\nforever(1)", "200"),
]
CONSTANTS = [
    ("zeros(n, int32)", "constant"),
    ("for j in range(1, 3):\n    zeros(j, int32)", "constant"),
    ("zeros(a.shape, int32)", "constant"),
    ("sum(t, n)", "axis", "constant"),
    ("sum(t, keepdims=n > 0)", "keepdims", "constant"),
    ("(1, 2)[n]", "constant"),
    ("float(n)", "constant"),
    ("int(f)", "constant"),
    ("ensure_constant(n)", "constant"),
    ("static_assert(n > 0)", "constant"),
    ("static_assert(1 > 2, 'so it is said')", "so it is said"),
    ("assert 1 > 2, 'sure to fail'", "sure to fail"),
    ("1 // 0", "zero"),
    ("1.0 / 0", "zero"),
    ("1 << 10**9", "bits"),
    ("for j in static_iter(range(10**6)):  # here\n    pass", "1000"),
    ("static_eval(load(line, 0, 4))", "load", "while compiling"),
]
SHAPES = [
    ("zeros((1025, 1023), int8)", "2^20", "rounded up"),
    ("zeros((4, 0), int32)", "positive", "0"),
    ("arange(-4, dtype=int32)", "-4"),
    ("zeros((2048, 1024), int8)", "elements"),
    ("zeros((1,) * 9, int8)", "8"),
    ("t + i", "(4, 8)", "(4,)"),
    ("reshape(t, (4, 4))", "(4, 8)", "(4, 4)"),
    ("reshape(t, (-1, -1))", "-1"),
    ("broadcast_to(t, (8, 8))", "(4, 8)", "(8, 8)"),
    ("permute(t, (0, 0))", "(0, 0)"),
    ("transpose(t[None])", "axis0", "(1, 4, 8)"),
    ("t[None].T", "rank"),
    ("sum(t, 2)", "axis", "2"),
    ("sum(t, (1, -1))", "axis"),
    ("extract(t, (0, 0), (3, 8))", "(3, 8)", "divide"),
    ("reshape(t, (3, -1))", "(4, 8)", "(3, -1)"),
    ("cat((t, t.T), 0)", "(4, 8)", "(8, 4)"),
    ("cat((i, float32(i)), 0)", "int32", "float32"),
    ("extract(t, (2, 0), (2, 8))", "2"),
    ("extract(t, (0, 0), (8, 8))", "(8, 8)"),
    ("t[3:3]", "empty"),
    ("t[4]", "4"),
    ("t[0, 0, 0]", "2"),
    ("t.item()", "(4, 8)"),
    ("astile(((1, 2), (3,)), dtype=int32)", "rectangular"),
    ("full(4, i, int32)", "scalar"),
    ("(1, 2)[2]", "2"),
    ("x, y = 1, 2, 3", "2", "3"),
    ("x, y = t", "unpack"),
]
DTYPES = [
    ("i + uint32(1)", "int32", "uint32"),
    ("uint32(i) + -1", "-1", "uint32"),
    ("i & 0xFFFFFFFF", "4294967295", "int32"),
    ("f > 0 and (i > 0) + 2**64", "18446744073709551616"),
    ("i & int64(1)", "int32", "int64"),
    ("(i > 0) + (i > 1)", "bool"),
    ("t << 1", "float32"),
    ("~t", "float32"),
    ("cdiv(t, 2)", "float32"),
    ("floor(i)", "int32"),
    ("tfloat32(t) * tfloat32(t)", "tfloat32"),
    ("sum(float8_e5m2(t))", "float8_e5m2"),
    ("bitcast(t, int16)", "float32", "int16"),
    ("bitcast(int8(i), bool)", "bool"),
    ("unpack_from_bytes(i, int8)", "uint8"),
    ("t + 'text'", "str"),
    ("t + a", "array"),
    ("t.astype('float16')", "dtype"),
    ("add(float64(t), 1, flush_to_zero=True)", "float32"),
    ("add(t, t, rounding_mode=RoundingMode.APPROX)", "APPROX"),
    ("exp(float16(t), rounding_mode=RoundingMode.APPROX)", "float32"),
    ("astype(i, int8, rounding_mode=RoundingMode.RZ)", "rounding_mode"),
]
MEMORY = [
    ("a[0, 0, 0]", "3 subscripts are too many"),
    ("a[i]", "gather()"),
    ("line[i < 2]", "mask"),
    ("a[f]", "integers, slices, None and ..."),
    ("a[..., 0, ...]", "only one '...'"),
    ("a[:f]", "integer"),
    ("a[::n]", "'step' must be constant"),
    ("a[::0]", "cannot be zero"),
    ("a[(None,) * 7]", "limit of 8"),
    ("a.permute((0, 0))", "a permutation of 2 axes"),
    ("store(a[0, 0], (), 1)", "a[i, ...] is a view"),
    ("load(a[0], (0, 0), (1, 4))", "this view of 'a' has rank 1"),
    ("for row in a: pass", "range(a.shape[0])"),
    ("arange(4, step=0.5)", "'step'", "another 'dtype'"),
    ("arange(4, start=int64(n))", "'start'", "another 'dtype'"),
    ("a[0] + 1", "load a tile"),
    ("load(t, (0, 0), (4, 4))", "array"),
    ("load(a, 0, (4, 4))", "index", "2"),
    ("load(a, (0, 0), (4,))", "shape", "2"),
    ("load(line, 0.5, 4)", "integer"),
    ("load(line, i, 4)", "scalar"),
    ("load(a, (0, 0), (4, 4), order=(0, 2))", "2"),
    ("load(ints, 0, 4, padding_mode=PaddingMode.NAN)", "NAN", "int32"),
    ("load(line, 0, 4, padding_mode=0)", "PaddingMode"),
    ("load(line, 0, 4, latency=11)", "latency"),
    ("load(line, 0, 4, memory_order=MemoryOrder.RELEASE, memory_scope=MemoryScope.DEVICE)", "RELEASE"),
    ("load(line, 0, 4, memory_order=MemoryOrder.ACQUIRE)", "scope"),
    ("store(ints, 0, float32(i))", "float32", "int32", "astype"),
    ("store(ints, 0, 0.5)", "int32"),
    ("store(ints, 0, 2**31)", "2147483648"),
    ("store(a, (0, 0), i)", "2"),
    ("gather(a, i)", "2"),
    ("gather(line, t)", "integer"),
    ("gather(line, i, mask=t.T > 0)", "(8, 4)", "(4,)"),
    ("gather(line, i, mask=i)", "bool"),
    ("gather(ints, i, padding_value=0.5)", "int32"),
    ("scatter(line, 0, i)", "(4,)"),
    ("load_advanced_indexing(a, (i, i))", "Slice"),
    ("atomic_and(line, i, 1)", "float32"),
    ("atomic_add(ints, i, 1, memory_order=MemoryOrder.WEAK)", "WEAK"),
    ("bid(3)", "axis", "3"),
]
PRODUCTS = [
    ("mma(t, t, t)", "(4, 8)"),
    ("mma(t, t.T, t)", "(4, 4)", "(4, 8)"),
    ("mma(float16(t), t.T, zeros((4, 4), float32))", "float16", "float32"),
    ("mma(bfloat16(t), bfloat16(t.T), zeros((4, 4), bfloat16))", "bfloat16", "float32"),
    ("mma(i, i, i)", "rank"),
    ("f @ t", "rank"),
    ("mma_scaled(t, t, t, t, t)", "fp8 or fp4"),
    ("reduce(i, 0, lambda x, y: x * 0.5, 0)", "float32", "int32"),
    ("reduce(i, 0, add, n)", "identity", "constant"),
    ("scan(i, 0, lambda x, y: load(ints, x, ()), 0)", "memory"),
]
FLOW = [
    ("if t > 0:  # here\n    pass", "scalar", "(4, 8)"),
    ("if load(ints, 0, 1):  # here\n    pass", "item"),
    ("(i > 0) and (i < 3)", "scalar"),
    ("if n:\n    x = 1\nstore(ints, 0, x)", "'x'"),
    ("if n:\n    x = 0\nelse:\n    x = 0.0\nstore(line, 0, x)", "'x'", "integer 0", "float 0.0"),
    ("x = i if n else t", "(4,)", "(4, 8)"),
    ("x = float16 if n else float32", "float16"),
    ("for j in range(n):\n    x = j\nstore(ints, 0, x)", "'x'"),
    ("x = 0\nfor j in range(n):  # here\n    x = x + f", "'x'", "int32", "float32"),
    ("while n > 0:  # here\n    i = cat((i, i), 0)", "'i'", "(4,)", "(8,)"),
    ("for j in range(f):  # here\n    pass", "float32"),
    ("for j in range(0, n, 0):  # here\n    pass", "step"),
    ("for j in t:  # here\n    pass", "range"),
    ("return 1", "kernel", "return"),
    ("def either():  # here\n    if n:\n        return 1\n    return t\neither()", "return", "(4, 8)"),
]
REPORTS = [
    ("printf('%d', f)", "%d", "float32"),
    ("printf('%d %d', n)", "1"),
    ("printf('%n', n)", "%n"),
    ("print(f'{f:q}')", "q"),
    ("assert_(i)", "bool"),
]
MISTAKES = NAMES + CALLS + CONSTANTS + SHAPES + DTYPES + MEMORY + PRODUCTS + FLOW + REPORTS


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake[0])
def test_refused(device, mistake):
    body, *words = mistake
    lines = PREAMBLE.splitlines() + [f"    {line}" for line in body.splitlines()]
    number = next((n for n, line in enumerate(lines, 1) if line.endswith("# here")), len(lines))
    with pytest.raises(TileError) as caught:
        device.load("\n".join(lines)).k(np.zeros((4, 8), np.float32), np.zeros(8, np.float32), np.zeros(8, np.int32), 1)
    heading, excerpt, *_ = str(caught.value).splitlines()
    message = heading.partition(" error: ")[2]
    assert re.match(rf"[^:]*:{number}:\d+: error: ", heading), heading
    assert excerpt.endswith(lines[number - 1])
    assert all(word in message for word in words), message
    assert not re.search(r"LLVM|\bIR\b|internal", message)


@pytest.mark.parametrize(
    ("line", "message"), [("from core import stoer", "has no 'stoer'"), ("from masked import _NAType", "is private")]
)
def test_unused_imports_are_checked_in_every_file(device, tmp_path, line, message):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/inner.tile").write_text(f"\n{line}\n")
    (tmp_path / "outer.tile").write_text("import folder.inner\n_OWN = 1\n")
    (tmp_path / "k.tile").write_text("from outer import _OWN\nkernel k():\n    pass\n")
    with pytest.raises(TileError, match=rf"inner.tile:2:\d+: error: .*{message}"):
        device.load(tmp_path / "k.tile")
