"""Subscripts, transposes and permutations of arrays, against NumPy's."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import TileError


def numbered(*shape, dtype=np.int32):
    return np.arange(1, np.prod(shape, dtype=int) + 1).astype(dtype).reshape(shape)


WHOLE = """
def whole(v):
    return load(v, (0,) * v.ndim, (8,) * v.ndim)

def form(v):
    return astile(v.shape + v.strides + (0,) * (8 - 2 * v.ndim), dtype=int32)
"""


def padded(view):
    return np.pad(view, [(0, 8 - extent) for extent in view.shape]) if view.ndim else view


def test_views_are_numpys(check):
    a, names = numbered(3, 5, 6), {"one": 1, "two": 2}
    views = [
        "a[one]",
        "a[-1]",
        "a[:, two]",
        "a[..., one]",
        "a[one, ..., -2]",
        "a[one][two]",
        "a[:, :, one][two]",
        "a[one, two, one, ...]",
        "a[one:]",
        "a[:two, one:4, -4:-1]",
        "a[two, :one + two]",
        "a[one, 4:two]",
        "a[:, one, -100:100]",
        "a[::2, one]",
        "a[one, ::-1, one::3]",
        "a[one, 4:one:-2, :two:-1]",
        "a[two, -2::-3, 100:-100:-4]",
        "a[one, 1:3:-1]",
        "a[one, ::7]",
        "a[None, one, two]",
        "a[one, :, None, two]",
        "a[None][0, one]",
        "a[one, None][one - 1]",
        "a[one, two, one, None]",
        "a.T[one]",
        "a[one].T",
        "a.T[one:, two].T[::-1]",
        "a[...]",
        "a[()]",
        "a[one, None, two].T",
    ]
    cases = {f"whole({text})": padded(eval(text, {"a": a, **names})) for text in views}
    cases["whole(a.permute((1, -1, 0))[two])"] = padded(a.transpose(1, 2, 0)[2])
    for text in "a[one]", "a[:, one:4:2].T", "a[::-1, two]":
        view = eval(text, {"a": a, **names})
        cases[f"form({text})"] = np.int32([*view.shape, *np.array(view.strides) // 4, *[0] * (8 - 2 * view.ndim)])
        cases[f"{text}.size"] = np.int64(view.size)
    cases |= {"a[one, two, -1]": a[1, 2, -1], "a[two][int64(4), uint8(one)]": a[2, 4, 1], "point[()]": np.int32(1)}
    check(cases, top=WHOLE, arrays={"a": a, "point": numbered(), **names})


def test_an_index_outside_its_axis_gives_padding(check):
    outside = ["a[3]", "a[-4]", "a[-one]", "a[int64(one) << 32]", "a[uint64(one) << 63]", "a[None, 0][one]", "a[:2][2]"]
    cases = {f"whole({text})": np.zeros((8, 8), np.float32) for text in outside}
    cases |= {
        "load(a[3].T[1:], (0, 0), (2, 2), padding_mode=PaddingMode.NAN)": np.full((2, 2), np.nan, np.float32),
        "load(a[one, 5, 0, ...], (), (), padding_mode=PaddingMode.POS_INF)": np.float32(np.inf),
        "gather(a[0, 5], arange(2, dtype=int32), padding_value=7)": np.float32([7, 7]),
        "load(a[0, 0, None], (one, 0), (1, 2))": np.float32([[0, 0]]),
        "load(a[0, 0, None], (0, 0), (2, 2))": np.float32([[1, 2], [0, 0]]),
        "a[one, -one, 0]": np.float32(0),
        "a[3].shape[1]": np.int32(6),
        "a[-one:].shape[0]": np.int32(3),
    }
    check(cases, top=WHOLE, arrays={"a": numbered(3, 5, 6, dtype=np.float32), "one": 1})


def test_writes_through_views(run):
    a = np.zeros((4, 6), np.int32)
    expected = a.copy()
    body = """
        i = arange(8, dtype=int32)
        store(a[one], 0, i + 1)
        store(a[::-1, -1][:2], 0, i + 20)
        scatter(a.T[0], i * 2, 30)
        atomic_add(a[one, 1::2], i, 100)
        store(a[3, one, ...], (), 40)
        for outside in (a[4], a[-one], a[:, 6], a[0, None][one], a[:one][one]):
            store(outside, 0, i - 9)
            store(outside[0, ...], (), -9)
            store(outside[0, None], 0, i - 9)
            atomic_add(outside, i, 5)
    """
    run(body, a=a, one=1)
    expected[1] = np.arange(1, 7)
    expected[::-1, -1][:2] = 20, 21
    expected[::2, 0] = 30
    expected[1, 1::2] += 100
    expected[3, 1] = 40
    assert_array_equal(a, expected)


@pytest.mark.parametrize("n", range(4))
def test_views_through_calls_branches_and_loops(check, n):
    a, b = numbered(4, 3, 5), -numbered(6, 2)
    setup = """
        mixed = b
        if n == 1:
            mixed = a[n + 1]
        elif n == 2:
            mixed = a[:, :, n].T
        turned, shifted, row = b, a[0], b[0]
        for i in range(n):
            turned, shifted, row = turned.T, shifted[1:][0][None], a[i, 1]
    """
    top = WHOLE + "\ndef pick(x, i):\n    if i > 1:\n        return x[i]\n    return x[i, ::-1]\n"
    cases = {
        "whole(mixed)": padded({1: a[2], 2: a[:, :, 2].T}.get(n, b)),
        "whole(turned)": padded(b.T if n % 2 else b),
        "whole(shifted)": padded([a[0], a[0, 1:2]][n] if n < 2 else a[0, :0]),
        "whole(row)": padded(a[n - 1, 1] if n else b[0]),
        "whole(pick(a, n))": padded(a[n] if n > 1 else a[n, ::-1]),
    }
    check(cases, top=top, setup=setup, arrays={"a": a, "b": b, "n": n})


def test_views_of_items_and_of_structs(check):
    items = [numbered(2, 3), -numbered(4, 5)]
    records = np.zeros((2, 3), [("T", np.int32), ("size", np.int16), ("x", np.int16)])
    records["T"], records["size"] = numbered(2, 3), -numbered(2, 3)
    waves = (numbered(3, 4) * (1 + 2j)).astype(np.complex64)
    cases = {
        "whole(items[one][-1])": padded(items[1][-1]),
        "whole(items[one].T[one:, ::2])": padded(items[1].T[1:, ::2]),
        "items[one + 1][0, 0]": np.int32(0),
        "whole(points[one][None])": np.int32([0] * 8),
        "whole(points[0][None])": np.int32([1] + [0] * 7),
        "whole(records.T[one])": padded(records["T"][1]),
        "whole(records[:, one].size)": padded(records["size"][:, 1]),
        "records[one, 2].size": records["size"][1, 2],
        "whole(waves[one]).imag": padded(waves[1].imag),
        "whole(waves.T[one, ::-1]).real": padded(waves.T[1, ::-1].real),
        "items[one][one].get_raw_memory().load_offset(2)": items[1][1, 2],
        "items[one][:, 2].tiled_view(2).load(1)": items[1][2:, 2],
    }
    check(
        cases, top=WHOLE, arrays={"items": items, "points": [numbered()], "records": records, "waves": waves, "one": 1}
    )


def test_the_host_takes_views(device):
    module = device.load("""
        @check(assert_disjoint(x[i], x[j, ::-1]), assert_disjoint(x[:, ::2], x[:, 1::2]))
        @grid(x[1:].shape[0], x.T[::2].shape[0])
        kernel k(x, i, j, N: Constant[int] = x[0].size):
            store(x[i], bid(1), N * 100 + num_blocks(0) * 10 + num_blocks(1))
    """)
    x = np.zeros((3, 5), np.int32)
    module.k(x, 0, 1)
    module.k(x, 7, 7)
    assert_array_equal(x, [[523, 523, 523, 0, 0], [0] * 5, [0] * 5])
    with pytest.raises(TileError, match="overlaps"):
        module.k(x, 2, 2)


def test_checked_names_the_whole_array(device):
    source = "kernel k(a, i):\n    store(a[i], 0, load(a.T[0], 0, 2, check_bounds=False), check_bounds=False)"
    a = numbered(3, 2)
    device.load(source, checked=True).k(a, 2, grid=1)
    assert_array_equal(a[2], [1, 3])
    with pytest.raises(TileError, match=re.escape("'a' at (3, 0), where its shape is (3, 2)")):
        device.load(source, checked=True).k(a, 3, grid=1)
    with pytest.raises(TileError, match="an index into 'a' wrapped"):
        device.load("kernel k(a, i):\n    store(a[i * 4], 0, 1)", checked=True).k(a, 2**30, grid=1)


SCORES = """
    @grid(cdiv(q.shape[2], 128), q.shape[1], q.shape[0])
    kernel scores(q, k, lengths, out):
        b, h = bid(2), bid(1)
        acc = zeros((128, 128), float32)
        for j in range(num_tiles(q, 3, (1, 1, 1, 64))):
            acc = mma({}, {}, acc)
        {}
"""
WHOLE_FORMS = (
    "load(q, (b, h, bid(0), j), (1, 1, 128, 64)).reshape((128, 64))",
    "load({}, (b, h, j, 0), (1, 1, 64, 128), order=(0, 1, 3, 2)).reshape((64, 128))",
    "store(out, (b, h, bid(0), 0), acc.astype(float16)[None, None])",
)
VIEW_FORMS = (
    "load(q[b, h], (bid(0), j), (128, 64))",
    "load({}.T, (j, 0), (64, 128))",
    "store(out[b][h], (bid(0), 0), acc.astype(float16))",
)


@pytest.mark.parametrize(
    ("whole", "view"), [("k", "k[b, h]"), ("k.slice(2, 0, load(lengths, b, ()))", "k[b, h, :lengths[b]]")]
)
def test_views_keep_the_fast_paths(device, whole, view):
    rng = np.random.default_rng(0)
    q, k = (rng.integers(-2, 3, (2, 2, 128, 128)).astype(np.float16) for _ in range(2))
    lengths, out = np.int32([128, 77]), np.zeros_like(q)
    kernels = [
        device.load(SCORES.format(*forms).format(keys)).scores
        for forms, keys in ((WHOLE_FORMS, whole), (VIEW_FORMS, view))
    ]
    kernels[1](q, k, lengths, out)
    if "lengths" in view:
        k[1, :, 77:] = 0
    assert_array_equal(out, q.astype(np.float32) @ k.swapaxes(2, 3))
    codes = [kernel.emit("ptx", q, k, lengths, out) for kernel in kernels]
    if device.kind != "cpu":
        opcodes = [sorted(re.findall(r"^\s*(?:@\S+ )?([a-z][\w.:]+)\s", code, re.M)) for code in codes]
        assert opcodes[0] == opcodes[1]
        assert ("cp.async.bulk.tensor" if device.target == "sm_90a" else "cp.async.cg") in codes[1]


@pytest.mark.devices("emu:sm_90a", "cuda:sm_90a")
@pytest.mark.parametrize(
    "view", ["a[2][None][i - 1]", "a.T[:, :, i].T", "items[i][i]", "items[i][:, i].T[:48].T", "a[i][8:]", "a[i - 2]"]
)
def test_views_that_tma_takes(device, view):
    a, b = numbered(3, 72, 80, dtype=np.float16) % 5, numbered(64, 64, dtype=np.float16) % 3
    names, c = {"a": a, "items": [a[:, :8] + 1, a[:2, :40] + 2], "i": 1}, np.zeros((64, 64), np.float32)
    kernel = device.load(f"""
        kernel k(a, items, i, b, c):
            store(c, (0, 0), mma(load({view}, (0, 0), (64, 64)), load(b[None], (i - 1, 0, 0), (1, 64, 64))[0]))
    """).k
    kernel(*names.values(), b, c, grid=1)
    x = eval(view, names.copy())[:64, :64] * ("i - 2" not in view)
    assert_array_equal(c, np.pad(x, [(0, 64 - extent) for extent in x.shape]).astype(np.float32) @ b)
    assert kernel.emit("explain", *names.values(), b, c).count("TMA, by the producer") == 2
    assert not re.search(r"int64 = load .* granule=", kernel.emit("passes", *names.values(), b, c))


@pytest.mark.devices("cpu")
def test_views_of_a_long_axis(device):
    a, out = np.broadcast_to(np.int8([[1], [2], [3]]), (3, 2**32)), np.zeros(3, np.int64)
    source = """
        kernel k(a{}, out):
            store(out, 0, astile((a.T[-1].shape[0] + a[-1, -1], a[1:].size, {}.shape[0]), dtype=int64))
    """
    for annotation, view, extent in ("", "a[0, :7]", 7), (": IndexedWithInt64", "a[0, 5:]", 2**32 - 5):
        device.load(source.format(annotation, view)).k(a, out, grid=1)
        assert_array_equal(out, [6, 2**33, extent])
    with pytest.raises(TileError, match=r"too large on axis 1: .* IndexedWithInt64"):
        device.load(source.format("", "a[0]")).k(a, out, grid=1)
