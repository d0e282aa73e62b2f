"""Loads, stores, gathers, scatters and views, inside arrays and past their edges."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal


def numbered(*shape, dtype=np.int32):
    return np.arange(1, np.prod(shape, dtype=int) + 1).astype(dtype).reshape(shape)


def window(array, start, shape, padding=0):
    """What a load gives, element by element."""
    tile = np.full(shape, padding, array.dtype)
    for position in np.ndindex(*shape):
        at = tuple(s + p for s, p in zip(start, position, strict=True))
        if all(0 <= i < extent for i, extent in zip(at, array.shape, strict=True)):
            tile[position] = array[at]
    return tile


def test_loads(check):
    a, cube = numbered(5, 7, dtype=np.float32), numbered(3, 5, 6)
    cases = {
        f"load(a, ({i} * one, {j}), (4, 4))": window(a, (4 * i, 4 * j), (4, 4))
        for i, j in [(0, 0), (1, 1), (2, 0), (-1, 0), (0, -1), (2**30, 0)]
    }
    paddings = {"UNDETERMINED": 0, "ZERO": 0, "NEG_ZERO": -0.0, "NAN": np.nan, "POS_INF": np.inf, "NEG_INF": -np.inf}
    for mode, padding in paddings.items():
        cases[f"load(a, (0, one), (8, 4), padding_mode=PaddingMode.{mode})"] = window(a, (0, 4), (8, 4), padding)
    for order in itertools.permutations(range(3)):
        cases[f"load(cube, (1, 0, 1), (2, 4, 2), order={order})"] = window(cube.transpose(order), (2, 0, 2), (2, 4, 2))
    cases |= {
        'load(a, index=(1, 0), shape=(4, 2), order="F")': window(a.T, (4, 0), (4, 2)),
        'load(a, (0, 0), (2, 2), order="C", check_bounds=False, latency=10, allow_tma=False)': a[:2, :2],
        "load(a, (0, 0), (2, 4), order=(-1, -2))": a.T[:2, :4],
        "load(a, (4, int64(6)), ())": a[4, 6],
        "load(a, (5, 0), ())": np.float32(0),
        "load(a, (int64(one) << 32, 0), (1, 1))": np.float32([[0]]),
        "load(line, 1, 4)": np.int32([5, 6, 0, 0]),
        "load(point, (), ())": np.int32(1),
        "load(empty, (0, 0), (2, 2))": np.zeros((2, 2), np.int32),
        "load_at(a, (-one, 5), (4, 4))": window(a, (-1, 5), (4, 4)),
        'load_at(a, start=(3, one), shape=(2, 8), order="F", padding_mode=PaddingMode.NAN)': window(
            a.T, (3, 1), (2, 8), np.nan
        ),
    }
    check(
        cases,
        arrays={"a": a, "cube": cube, "line": numbered(6), "point": numbered(), "empty": numbered(0, 3), "one": 1},
    )


def test_properties_of_arrays_and_grids(check, run):
    check(
        {
            "astile(a.shape + a.strides, dtype=int32)": np.int32([5, 4, 7, -2]),
            "a.shape[0]": np.int32(5),
            "int32(a.ndim + len(a.shape) + (a.dtype == int16))": np.int32(5),
            "num_tiles(a, 0, (2, 4))": np.int32(3),
            'num_tiles(a, axis=1, shape=(2, 4), order="F")': np.int32(2),
        },
        arrays={"a": numbered(5, 7, dtype=np.int16)[:, ::-2]},
    )
    out = np.zeros((2, 3, 4), np.int32)
    run(
        "store(out, (bid(0), bid(1), bid(axis=2)), num_blocks(0) * 100 + num_blocks(1) * 10 + num_blocks(2))",
        out=out,
        grid=(2, 3, 4),
    )
    assert (out == 234).all()


@pytest.mark.parametrize("grid", [(1, 65538, 1), (1, 1, 65538), (0, 1, 1), (5, 0, 5)])
def test_tall_and_empty_grids(run, grid):
    out = np.zeros(65538, np.int32)
    run("store(out, bid(1) + bid(2), num_blocks(1) * num_blocks(2))", out=out, grid=grid)
    assert (out == np.prod(grid)).all()


def test_stores(run):
    a, b, c, point = np.zeros((5, 7), np.int64), np.zeros((5, 7), np.int32), np.zeros(6, np.float32), numbered()
    body = """
        t = arange(16, dtype=int32, start=1).reshape((4, 4))
        for i in range(-2, 4):
            store(a, (i, 1), t)
        store(a, index=(0, 0), tile=t[:2], order="F", check_bounds=False, latency=1, allow_tma=False)
        store(a, (4, 0), 2**40)
        store(a, (0, 7), 9)
        store_at(b, (-1, 5), t)
        store_at(b, start=(1, 3), tile=t, order=(1, 0))
        store(c, 1, float16(t[0]))
        store(point, (), 42)
        store(empty, (0, 0), t)
    """
    run(body, a=a, b=b, c=c, point=point, empty=numbered(4, 0))
    t, want_a, want_b = numbered(4, 4), np.zeros_like(a), np.zeros_like(b)
    want_a[:, 4:], want_a[:4, :2], want_a[4, 0] = np.tile(t, (2, 1))[:5, :3], t[:2].T, 2**40
    want_b[:3, 5:], want_b[3:, 1:5] = t[1:, :2], t.T[:2]
    assert_array_equal(a, want_a)
    assert_array_equal(b, want_b)
    assert_array_equal(c, [0, 0, 0, 0, 1, 2])
    assert point == 42


VIEWS = {
    "aligned": lambda a: a[:, :48],
    "misaligned": lambda a: a[:, 1:49],
    "ragged": lambda a: a[:, :46],
    "reversed": lambda a: a[::-1, ::-1],
    "stepped": lambda a: a[::3, 1::3],
    "transposed": lambda a: a.T,
}


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_any_strides(device, dtype):
    module = device.load("kernel copy(x, y): store(y, (bid(0), bid(1)), load(x, (bid(0), bid(1)), (32, 32)))")
    for name, view in VIEWS.items():
        x, y, expected = numbered(50, 64, dtype=dtype), np.zeros((50, 64), dtype), np.zeros((50, 64), dtype)
        view(expected)[...] = view(x)
        module.copy(view(x), view(y), grid=(2, 2))
        assert_array_equal(y, expected, err_msg=name)
    repeated = np.broadcast_to(x[0], y.shape)
    module.copy(repeated, y, grid=(2, 2))
    assert_array_equal(y, repeated)


def test_program_order(run):
    x, y, out = numbered(64, 64), np.zeros((64, 64), np.int32), np.zeros((3, 64, 64), np.int32)
    start = x.copy()
    body = """
        before = load(x, (0, 0), (64, 64), order="F")
        store(alias, (0, 0), -before)
        store(out, (0, 0, 0), before[None])
        store(out, (1, 0, 0), load(x, (0, 0), (64, 64))[None])
        store(y, (0, 0), before)
        i = arange(64, dtype=int32)
        scatter(y, (i, 63 - i), 0)
        store(out, (2, 0, 0), load(y, (0, 0), (64, 64), order="F")[None])
        for row in range(1, 64):
            store(y, (row, 0), gather(y, (row - 1, (i + 1) % 64))[None])
    """
    run(body, x=x, alias=x, y=y, out=out)
    crossed = start.T * (1 - np.eye(64, dtype=np.int32)[::-1])
    assert_array_equal(out, [start.T, -start.T, crossed.T])
    assert_array_equal(y, [np.roll(crossed[0], -row) for row in range(64)])


def test_gathers(check):
    a, line, i = numbered(5, 7), numbered(300), np.arange(256)
    rows, columns = np.int32([[0], [4], [5], [-1]]), np.int32([6, 7, 0, -1])
    inside = (rows >= 0) & (rows < 5) & (columns >= 0) & (columns < 7)
    picked = a[rows % 5, columns % 7]
    cases = {
        "gather(a, (rows, columns))": picked * inside,
        "gather(a, (int8(rows), uint64(columns)), padding_value=-1, latency=3)": np.where(inside, picked, np.int32(-1)),
        "gather(a, (rows, columns), mask=columns > 0, padding_value=rows)": np.where(
            inside & (columns > 0), picked, rows
        ),
        "gather(a, (1, columns), mask=(columns >= 0) & (columns < 7), check_bounds=False)": np.int32([14, 0, 8, 0]),
        "gather(a, (2, 3))": a[2, 3],
        "gather(a, (rows, 0), mask=False, padding_value=9)": np.full((4, 1), 9, np.int32),
        "gather(line, uint8(200) + uint8(i))": line[(200 + i) % 256],
        "gather(line, int64(i) + 2**32)": np.zeros(256, np.int32),
    }
    for text in (
        "i - 3",
        "i + 101",
        "(i + 2) % 6",
        "(i - 9) // 4",
        "290 - i",
        "i * 2",
        "i // 4 * 4 + 1",
        "i ^ 1",
        "-i % 8",
    ):
        at = eval(text, {"i": i})
        cases[f"gather(line, {text})"] = line[at % 300] * ((at >= 0) & (at < 300))
    check(cases, setup="i = arange(256, dtype=int32)", arrays={"a": a, "line": line}, rows=rows, columns=columns)


def test_scatters(run):
    a, line = np.zeros((3, 4), np.float32), np.zeros(8, np.int32)
    body = """
        i = arange(4, dtype=int32)
        scatter(a, (i[:, None] - 1, i[None, :] * 2), i + 1)
        scatter(a, (i, 1), 0.5, mask=i == 2, check_bounds=False, latency=2)
        scatter(a, (0, 3), float16(7))
        scatter(line, 7 - i, i)
        scatter(line, i * 0, i + 10)
    """
    run(body, a=a, line=line)
    assert_array_equal(a, [[1, 0, 2, 7], [1, 0, 2, 0], [1, 0.5, 2, 0]])
    assert_array_equal(line[1:], [0, 0, 0, 3, 2, 1, 0])
    assert line[0] in (10, 11, 12, 13)


def test_advanced_indexing(check):
    a, out, rows = numbered(5, 7, dtype=np.float32), np.zeros((5, 7), np.float32), np.int32([4, 9, 0, -1])
    expected = np.zeros_like(out)
    expected[[4, 0], 5:] = [[1, 2], [9, 10]]
    check(
        {
            "load_advanced_indexing(a, (rows, Slice(n, 4)), padding_mode=PaddingMode.NAN)": np.concatenate(
                [window(a, (row, 5), (1, 4), np.nan) for row in rows]
            ),
            "load_advanced_indexing(a, (Slice(1, 2), rows), latency=1, allow_tma=False)": np.concatenate(
                [window(a, (1, row), (2, 1)) for row in rows], axis=1
            ),
        },
        setup="store_advanced_indexing(out, (rows, Slice(n, 4)), arange(16, dtype=float32, start=1).reshape((4, 4)))",
        arrays={"a": a, "out": out, "n": 5},
        rows=rows,
    )
    assert_array_equal(out, expected)


def test_slices_clamp(check):
    a, out = numbered(5, 7), np.zeros(8, np.int32)
    check(
        {
            "load(a.slice(1, n, 6), (0, 0), (2, 8))": window(a[:, 2:6], (0, 0), (2, 8)),
            "load(a.slice(axis=0, start=n, stop=99).slice(-1, 1, 3), (1, 0), (2, 4))": window(
                a[2:, 1:3], (2, 0), (2, 4)
            ),
            "load(a.slice(0, n, 4), (-1, 0), (2, 2))": np.zeros((2, 2), np.int32),
            "gather(a.slice(0, -n, 3), (0, 0))": a[0, 0],
            "a.slice(0, -n, 99).shape[0]": np.int32(5),
            "a.slice(1, 5, n).shape[1]": np.int32(0),
            "a.slice(1, 9, 12).shape[1]": np.int32(0),
            "num_tiles(a.slice(1, n, 7), 1, (1, 2))": np.int32(3),
        },
        setup="store(out.slice(0, n, 5), 0, ones(8, int32))",
        arrays={"a": a, "out": out, "n": 2},
    )
    assert_array_equal(out, [0, 0, 1, 1, 1, 0, 0, 0])


def test_tiled_views(check):
    a, out = numbered(5, 7, dtype=np.float32), np.zeros((3, 8), np.int32)
    setup = """
        plain = a.tiled_view((2, 4), padding_mode=PaddingMode.POS_INF)
        stepped = a.tiled_view(tile_shape=(2, 4), traversal_steps=(3, 1))
        gapped = out.tiled_view((2, 2), traversal_steps=(2, 3))
        for j in range(gapped.num_tiles(1)):
            gapped.store((1, j), j + 1)
        gapped.store(index=(0, 1), tile=arange(2, dtype=int32, start=8), latency=1)
    """
    check(
        {
            "plain.load((2, 1))": window(a, (4, 4), (2, 4), np.inf),
            "stepped.load(index=(1, 2), check_bounds=False)": a[3:5, 2:6],
            "astile(stepped.tile_shape + stepped.traversal_steps, dtype=int32)": np.int32([2, 4, 3, 1]),
            "zeros(plain.traversal_steps, plain.dtype)": np.zeros((2, 4), np.float32),
            "plain.num_tiles(0)": np.int32(3),
        },
        setup=setup,
        arrays={"a": a, "out": out},
    )
    assert_array_equal(out, [[0, 0, 0, 8, 9, 0, 0, 0]] * 2 + [[1, 1, 0, 2, 2, 0, 3, 3]])


def test_raw_memory(check):
    whole = numbered(4, 8)
    setup = """
        raw = a.get_raw_memory()
        i = arange(4, dtype=int32)
        raw.store_offset(i * a.strides[0], -i, mask=i > 1, latency=1)
    """
    check(
        {
            "raw.load_offset(i * 8)": np.int32([1, 9, -2, -3]),
            "raw.load_offset(i * 1000 + 1, mask=i == 0, padding_value=7)": np.int32([2, 7, 7, 7]),
            "raw.load_offset(int64(2)).astype(raw.dtype)": np.int32(3),
        },
        setup=setup,
        arrays={"a": whole[:, ::2]},
    )
    assert_array_equal(whole[:, 0], [1, 9, -2, -3])


def test_lists_and_tuples_of_arrays(run):
    sources, targets = [numbered(3), numbered(9)[::-2], numbered(0)], [np.zeros(n, np.int32) for n in (4, 6, 2)]
    last = np.zeros(2, np.int32)
    body = """
        scale, (last, shift) = nest
        for i in range(len(sources)):
            store(targets[i], 0, load(sources[i], 0, 8) * scale + sources[i].shape[0])
        store(last, 0, load(targets[1], 0, 2) + shift)
    """
    run(body, sources=sources, targets=targets, nest=(10, (last, 1)))
    assert [target.tolist() for target in targets] == [[13, 23, 33, 3], [95, 75, 55, 35, 15, 5], [0, 0]]
    assert_array_equal(last, [96, 76])


def test_arrays_chosen_at_run_time(run):
    x, y = np.zeros(4, np.int32), np.zeros(6, np.int32)[::2]
    body = """
        for i in range(n):
            store(x, 0, load(y, 0, 4) + 1)
            x, y = y, x
        store(x if n > 9 else y, 0, -1)
    """
    run(body, x=x, y=y, n=3)
    assert (x.tolist(), y.tolist()) == ([-1, 3, 3, 1], [2, 2, 2])


@pytest.mark.parametrize("n", [-(2**31), 0, 3, 6, 2**31 - 1])
def test_masks_and_padding_values_of_tiles(check, run, n):
    a, i, j = numbered(5, 7), np.arange(4)[:, None], np.arange(8)
    masks = {
        "arange(8) < n": j < n,
        "arange(4)[:, None] <= n": i <= n,
        "(n > arange(8)) & (4 * one + arange(4) < n)[:, None]": (j < n) & (4 + i < n),
        "int64(one) + arange(8) < int64(n) << 31": 1 + j < n << 31,
        "n + arange(8) < 5": (n + j).astype(np.int32) < 5,
        "arange(8) < arange(4)[:, None]": j < i,
        "n > 0": n > 0,
    }
    cases = {
        "load(a, (1, 0), (4, 8), padding_value=arange(8))": np.where((i < 1) & (j < 7), window(a, (4, 0), (4, 8)), j)
    }
    for text, mask in masks.items():
        cases[f"load(a, (0, 0), (4, 8), mask={text})"] = np.where(mask, window(a, (0, 0), (4, 8)), 0)
        cases[f"load_at(a.T, (-one, 2), (4, 8), mask={text}, padding_value=n)"] = np.where(
            mask, window(a.T, (-1, 2), (4, 8), n), n
        )
    check({text: tile.astype(np.int32) for text, tile in cases.items()}, arrays={"a": a, "n": n, "one": 1})
    out = np.zeros((len(masks), 5, 7), np.int32)
    run(
        "\n".join(f"store_at(out[{k}], (one, 0), ones((4, 8), int32), mask={text})" for k, text in enumerate(masks)),
        out=out,
        n=n,
        one=1,
    )
    assert_array_equal(out, [np.pad(np.broadcast_to(mask, (4, 8))[:, :7], ((1, 0), (0, 0))) for mask in masks.values()])


@pytest.mark.devices("emu:sm_90a", "cuda:sm_90a")
def test_a_mask_that_is_a_bound_keeps_tma(device):
    kernel = device.load("""
        kernel k(a, b, c, n):
            x = load(a, (bid(0), 0), (64, 64), mask=(bid(0) * 64 + arange(64) < n)[:, None])
            store(c, (bid(0), 0), mma(x, load(b, (0, 0), (64, 64))), mask=arange(64)[:, None] < n - 64 * bid(0) + 1)
    """).k
    a, b = (numbered(rows, 64, dtype=np.float16) % 3 for rows in (128, 64))
    c = np.full((128, 64), -1, np.float32)
    kernel(a, b, c, 70, grid=2)
    assert_array_equal(c, np.vstack([a[:70].astype(np.float32) @ b, np.zeros((1, 64)), np.full((57, 64), -1)]))
    assert kernel.emit("explain", a, b, c, 70).count(": TMA") == 3
