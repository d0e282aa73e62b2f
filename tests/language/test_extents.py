"""Extents that are not powers of two: nothing shows the padding."""

import numpy as np
import pytest

from harness import TileError


def whole_numbers(rng, shape, dtype):
    return rng.integers(-9, 10, shape).astype(dtype)


def test_making_and_rearranging(check):
    x = np.arange(3 * 5 * 12, dtype=np.int32).reshape(3, 5, 12)
    inserted = x.copy()
    inserted[1:2, :, 6:9] = -x[:1, :, :3]
    check(
        {
            "arange(12, dtype=int32).reshape((4, 3))": np.arange(12, dtype=np.int32).reshape(4, 3),
            "astile(((1, 2, 3), (4, n, 6), (7, 8, 9)), dtype=int8)": np.int8([[1, 2, 3], [4, 2, 6], [7, 8, 9]]),
            "TABLE[2] + TABLE[arange(5, dtype=int32) - 1]": np.int32([5, 7, 8, 10, 5]),
            "TABLE[n + 1]": np.int32(0),
            "x.reshape((9, -1))": x.reshape(9, -1),
            "x.reshape((3, 5, 3, 4))": x.reshape(3, 5, 3, 4),
            "permute(x, (2, 0, 1)).reshape(-1)": x.transpose(2, 0, 1).reshape(-1),
            "broadcast_to(x[:, :1, :1], (3, 2, 3)).reshape((2, 9))": np.repeat(x[:, 0, 0], 6).reshape(2, 9),
            "cat((x, x[..., :4], -x[..., :7]), 2)": np.concatenate((x, x[..., :4], -x[..., :7]), 2),
            "cat((x[:2], x[2:]), 0)": x,
            "extract(x, (n, 0, n), (1, 5, 3))": x[2:, :, 6:9],
            "extract(x, (0, 0, n), (3, 5, 4))": x[..., 8:],
            "extract(x, (0, 0, n + 1), (3, 5, 4))": np.zeros((3, 5, 4), np.int32),
            "insert(x, (1, 0, n), -x[:1, :, :3])": inserted,
            "pack_to_bytes(x[0, :3, :3])": x[0, :3, :3].copy().view(np.uint8).reshape(-1),
            "unpack_from_bytes(pack_to_bytes(x[1]), int16)": x[1].view(np.int16).reshape(-1),
        },
        top="TABLE = astile((2, 3, 5), dtype=int32)",
        x=x,
        n=np.array(2, np.int32),
    )


def test_slices(check):
    x = np.arange(7 * 40, dtype=np.float32).reshape(7, 40)
    subscripts = [":5", "1:", ":, 2:5", "::2", "1::2, 3::4", "::-1", ":, 32:", "-3:, -1:5:-3", "4:7, 8:11", "6, ::3"]
    check({f"x[{text}]": eval(f"x[{text}]", {"x": x}) for text in subscripts}, x=x)


@pytest.mark.parametrize(("shape", "dtype"), [((3, 5), np.int8), ((6, 80), np.float32), ((33, 1025), np.float32)])
def test_reductions_and_scans(check, rng, shape, dtype):
    x = whole_numbers(rng, shape, dtype)
    total = np.int32 if dtype == np.int8 else dtype
    cases = {"argmin(x + 10)": np.int32(x.argmin()), "all(x + 10)": np.True_, "any(x - x)": np.False_}
    for axis in (0, 1):
        cases |= {
            f"sum(x + 1, {axis})": (x + 1).sum(axis, total),
            f"max(x - 10, axis={axis})": (x - 10).max(axis),
            f"min(x + 10, axis={axis})": (x + 10).min(axis),
            f"argmax(x - 10, {axis})": x.argmax(axis).astype(np.int32),
            f"cumsum(x + 10, {axis})": (x + 10).cumsum(axis, total),
            f"cumsum(x + 10, {axis}, reverse=True)": np.flip(np.flip(x + 10, axis).cumsum(axis, total), axis),
            f"reduce(x - 10, {axis}, lambda p, q: where(p > q, p, q), 0)": (x - 10).max(axis),
        }
    cases["scan(x, 1, lambda p, q: p, 0, reverse=True)"] = np.broadcast_to(x[:, -1:], shape)
    check(cases, x=x)


def test_special_values_in_reductions(check):
    check(
        {
            "max(x * nan)": np.float32(np.nan),
            "max(x - inf, propagate_nan=True)": np.float32(-np.inf),
            "sum(x * -0.0)": np.float32(-0.0),
            "sum(x * 0.0, rounding_mode=RoundingMode.RM)": np.float32(0.0),
            "sum(x + 1, flush_to_zero=True)": np.float32(10),
            "sum(1 / x)": np.float32(1.75),
            "prod(x)": np.float32(8),
            "min(x.astype(uint64))": np.uint64(1),
        },
        x=np.float32([1, 2, 4]),
    )


@pytest.mark.parametrize(
    ("m", "n", "k", "dtype"),
    [(3, 3, 3, np.float32), (5, 1, 100, np.float64), (80, 24, 72, np.float16), (192, 96, 40, np.float16)],
)
def test_products_ignore_infinite_padding(check, rng, m, n, k, dtype):
    x, y = (rng.choice([-2, -1, 1, 2], shape).astype(dtype) for shape in ((m, k), (k, n)))
    wide = np.float64 if dtype == np.float64 else np.float32
    zeros = f"zeros(({m}, {n}), {wide.__name__})"
    around = np.full((m + 64, k + 64), np.nan, dtype)
    around[:m, :k] = x
    check(
        {
            f"mma(2 / x, 2 / y, {zeros}) + 0.5": (2 / x).astype(wide) @ (2 / y).astype(wide) + 0.5,
            f"mma(load(around, (0, 0), ({m}, {k})), y, {zeros}) + 0.5": x.astype(wide) @ y.astype(wide) + 0.5,
        },
        arrays={"around": around},
        x=x,
        y=y,
    )


@pytest.mark.parametrize(("rows", "columns"), [(3, 3), (5, 48), (1, 1025), (3, 20000)])
def test_accesses_touch_only_their_own_elements(run, rows, columns):
    x = np.arange(2 * rows * 3 * columns, dtype=np.int32).reshape(2 * rows, -1)
    outs = {name: np.zeros_like(x) for name in ("stored", "unchecked", "scattered", "added", "raw")}
    run(
        f"""
        t = load(x, (1, 1), ({rows}, {columns}))
        at = (arange({rows}, dtype=int32)[:, None] + {rows}, arange({columns}, dtype=int32) + {columns})
        store(stored, (1, 1), t)
        store(unchecked, (1, 1), load(x, (1, 1), t.shape, check_bounds=False), check_bounds=False)
        scatter(scattered, at, t)
        atomic_add(added, at, t)
        raw.get_raw_memory().store_offset(at[0] * x.shape[1] + at[1], t)
        """,
        x=x,
        **outs,
    )
    expected = np.zeros_like(x)
    expected[rows:, columns : 2 * columns] = x[rows:, columns : 2 * columns]
    for name, out in outs.items():
        np.testing.assert_array_equal(out, expected, err_msg=name)


def test_counts_and_carried_values(run):
    bins, out = np.zeros(4, np.int32), np.zeros((3, 6), np.complex64)
    z = (np.arange(18) * (1 + 1j)).astype(np.complex64).reshape(3, 6)
    run(
        """
        atomic_add(bins, arange(300, dtype=int32) % 3, 1, memory_order=MemoryOrder.RELAXED)
        t = load(z, (0, 0), (3, 6))
        while any(t.real < 3):
            t = t + 1
        store(out, (0, 0), t)
        """,
        bins=bins,
        z=z,
        out=out,
    )
    assert bins.tolist() == [100, 100, 100, 0]
    np.testing.assert_array_equal(out, z + 3)


def test_reports(device):
    source = """
kernel k(x, n):
    t = load(x, (0, 0), (2, 3), check_bounds=False)
    assert all(t > 0)
    print(t, gather(x, (1, arange(3, dtype=int32) * n), check_bounds=False))
"""
    module, x = device.load(source, checked=True), np.int32([[1, 2, 3], [4, 5, 6]])
    module.k(x, 1, grid=1)
    assert device.printed() == "[[1, 2, 3], [4, 5, 6]] [4, 5, 6]\n"
    with pytest.raises(TileError, match=r"'x' at \(1, 4\)"):
        module.k(x, 2, grid=1)


@pytest.mark.parametrize(("shape", "axis", "k"), [((5,), 0, 3), ((3, 37), 1, 37), ((12, 3), 0, 5), ((4500,), 0, 6)])
def test_sorting(check, rng, shape, axis, k):
    x = whole_numbers(rng, shape, np.int16)
    x.flat[1::4] = rng.choice([-(2**15), 2**15 - 1], x.flat[1::4].shape)
    order = np.argsort(-x.astype(int), axis, kind="stable").astype(np.int32)
    cases = {f"sorting.top_k(x, {k}, {axis})[1]": order.take(range(k), axis)}
    if x.size < 1000:
        cases[f"sorting.sort(x, {axis})"] = np.sort(x, axis)
        cases[f"sorting.argsort(x, {axis}, descending=True)"] = order
    check(cases, top="import sorting", x=x)
