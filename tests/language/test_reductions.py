"""Reductions and scans, built in and custom, along each axis."""

import itertools

import numpy as np
import pytest

from harness import TileError, encode

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1,), np.int32), ((2048,), np.float32), ((4, 2), np.uint8), ((64, 128), np.int32), ((8, 2, 32), np.float64)],
)
def test_along_each_axis(check, rng, shape, dtype):
    x = rng.integers(1, 60, shape).astype(dtype)
    signs = np.where(x % 2 == 0, 1, -1).astype(dtype)
    cases, total = {}, np.uint32 if dtype == np.uint8 else dtype
    for axis in [None, *range(-1, len(shape) - 1)]:
        cases |= {
            f"sum(x, {axis})": x.sum(axis, total),
            f"prod(signs, axis={axis})": signs.prod(axis, total),
            f"ct.max(x, {axis}, keepdims=True)": x.max(axis, keepdims=True),
            f"min(x, axis={axis})": x.min(axis),
            f"argmax(x, {axis})": np.int32(x.argmax(axis)),
            f"argmin(x, axis={axis}, keepdims=True)": np.int32(x.argmin(axis, keepdims=True)),
            f"any(x > 58, axis={axis})": (x > 58).any(axis),
            f"all(x > 1, axis={axis}, keepdims=True)": (x > 1).all(axis, keepdims=True),
        }
        if axis is not None:
            cases[f"cumsum(x, {axis})"] = x.cumsum(axis, total)
            cases[f"cumprod(signs, axis={axis}, reverse=True)"] = np.flip(
                np.flip(signs, axis).cumprod(axis, total), axis
            )
    check(cases, x=x, signs=signs)


def test_axes_and_dtypes(check, rng):
    x = rng.integers(-99, 99, (4, 8, 16)).astype(np.int8)
    halves = np.float16([2048] + [1] * 63)
    check(
        {
            "sum(x, (0, 2))": x.sum((0, 2), np.int32),
            "ct.min(x, axis=(-1, 1), keepdims=True)": x.min((2, 1), keepdims=True),
            "max(x)": x.max(),
            "sum(x, ())": np.int32(x),
            "sum(x > 0, 1)": (x > 0).sum(1, np.int32),
            "cumsum(x)": x.cumsum(0, np.int32),
            "x - max(x, axis=1, keepdims=True)": x - x.max(1, keepdims=True),
            "sum(x.permute((2, 0, 1)), 1)": x.sum(0, np.int32).T,
            "sum(broadcast_to(x[:1], (4, 8, 16)), 0)": np.int32(x[0]) * 4,
            "sum(halves)": np.float16(2111),
            "cumsum(halves)": np.float16(np.float32(halves).cumsum()),
            "prod(large)": np.float16(1),
            "float32(sum(brain))": np.float32(320),
        },
        x=x,
        halves=halves,
        large=np.float16([4096, 4096, 2**-12, 2**-12]),
        brain=encode([258] + [1] * 63, "bfloat16"),
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_narrow_integers_total_in_32_bits(check, dtype):
    x, wide = np.iinfo(dtype).max - np.arange(4, dtype=dtype), np.uint32 if np.iinfo(dtype).min == 0 else np.int32
    cases = {"sum(x)": x.sum(dtype=wide), "cumsum(x)": x.cumsum(dtype=wide), "prod(x[:2])": x[:2].prod(dtype=wide)}
    cases |= {"cumprod(x[2:])": x[2:].cumprod(dtype=wide), "sum(x) // 4": wide(x.sum() // 4), "max(x)": x.max()}
    check(cases | {"sum(x) > x[0]": True, "sum(x) & x": wide(x.sum() & x)}, x=x)


@pytest.mark.parametrize("narrow, signed", [(np.uint8, np.int32), (np.uint16, np.int64)])
def test_a_widened_unsigned_total_can_be_stored_as_signed(run, narrow, signed):
    x, out = np.iinfo(narrow).max - np.arange(4, dtype=narrow), np.zeros(6, signed)
    body = """
        t = load(x, 0, 4)
        store(out, 0, cumsum(t))
        store(out, 4, sum(t) // 2)
        atomic_add(out, 5, sum(t))
    """
    run(body, x=x, out=out)
    assert out.tolist() == [*x.cumsum(), x.sum() // 2, x.sum()]


def test_a_widened_total_casts_back_in_a_store_or_a_carried_name(run):
    x, narrow, middle = np.int8([100, 90, 80, 70]), np.zeros((5, 4), np.int8), np.zeros(2, np.int16)
    body = """
        t = load(x, 0, 4)
        store(narrow, (0, 0), cumsum(t)[None])
        store(narrow, (1, 0), (cumsum(t) - t + 1).reshape((1, 4)))
        store(narrow, (2, 0), where(t > 80, sum(t) // 4, t)[None])
        total, pair, wide = zeros((), int8), (t, 0), 0
        for i in range(n):
            total += sum(t)
            pair = cumsum(pair[0]), i
            wide += sum(t)
        static_assert(total.dtype == pair[0].dtype == int8)
        store(narrow, (3, 0), pair[0][None])
        store(narrow, (4, 0), total)
        store(narrow, (4, 1), sum(t) if n < 0 else t[1])
        store(middle, 0, sum(t) if n > 0 else t[1])
        store(middle, 1, int16(wide))
    """
    run(body, x=x, narrow=narrow, middle=middle, n=2)
    expected = [x.cumsum(), x.cumsum() - x + 1, [85, 85, 80, 70], x.cumsum().cumsum(), [680, 90, 0, 0]]
    np.testing.assert_array_equal(narrow, np.array(expected).astype(np.int8))
    assert middle.tolist() == [340, 680]
    with pytest.raises(TileError, match="int32 scalar, which does not cast implicitly to int8"):
        run("store(x, 0, sum(load(x, 0, 4)) + n)", x=x, n=2)


def test_nan(check):
    x = np.float32([[INF, NAN], [NAN, INF], [NAN, NAN], [NAN, -INF], [-INF, NAN], [2, 2], [3, 1], [-INF, -INF]])
    check(
        {
            "max(x, axis=1)": np.fmax(*x.T),
            "min(x, axis=1)": np.fmin(*x.T),
            "ct.max(x, 1, propagate_nan=True)": x.max(1),
            "ct.min(x, 1, propagate_nan=True)": x.min(1),
            "argmax(x, 1)": np.int32([0, 1, 0, 1, 0, 0, 0, 0]),
            "argmin(x, 1)": np.int32([0, 1, 0, 1, 0, 0, 1, 0]),
            "argmax(x, 1, propagate_nan=True)": np.int32([1, 0, 0, 0, 1, 0, 0, 0]),
            "argmin(x, 1, propagate_nan=True)": np.int32([1, 0, 0, 0, 1, 0, 1, 0]),
            "argmin(x)": np.int32(7),
        },
        x=x,
    )


def compose(first, then):
    """Of the maps x -> a * x + b. It is associative, and does not commute."""
    return first[0] * then[0], first[1] * then[0] + then[1]


@pytest.mark.parametrize("shape", [(512,), (128, 4), (8, 256)])
def test_scans_keep_their_operands_in_order(check, rng, shape):
    a, b = rng.integers(0, 2**31, (2, *shape), np.uint32) * np.uint32(2) + np.uint32(1)
    cases = {}
    for axis, reverse in itertools.product(range(len(shape)), [False, True]):
        order = slice(None, None, -1 if reverse else 1)
        steps = zip(*(np.moveaxis(v, axis, 0)[order, ..., None] for v in (a, b)), strict=True)
        running = np.array([offset for _, offset in itertools.accumulate(steps, compose)])
        cases[f"scan((a, b), {axis}, compose, (1, 0), reverse={reverse})[1]"] = np.moveaxis(
            running[order, ..., 0], 0, axis
        )
    check(cases, top="def compose(a, b, c, d): return a * c, b * c + d", a=a, b=b)


def test_custom_combiners(check, rng):
    x = rng.integers(0, 1000, (16, 64), np.int32)
    check(
        {
            "reduce(x, 1, lambda a, b: a ^ b, 0)": np.bitwise_xor.reduce(x, 1),
            "reduce(x, axis=0, func=maximum, identity=-1, keepdims=True)": x.max(0, keepdims=True),
            "reduce(x, -1, lambda a, b: (a + b) % modulus, 0)": np.int32(x.sum(1) % 1009),
            "reduce((x, float32(x)), 0, least_and_total, (1000, 0.0))[0]": x.min(0),
            "reduce((x, float32(x)), 0, least_and_total, (1000, 0.0))[1]": np.float32(x.sum(0)),
            "scan(x, axis=1, func=lambda a, b: max(a, b), identity=0)": np.maximum.accumulate(x, 1),
        },
        top="def least_and_total(a, s, b, t): return min(a, b), s + t",
        x=x,
        modulus=np.array(1009, np.int32),
    )
