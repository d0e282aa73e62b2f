"""take_along_axis and roll."""

import numpy as np
import pytest


def taken(x, indices, axis):
    inside = (indices >= 0) & (indices < x.shape[axis])
    return np.where(inside, np.take_along_axis(x, np.where(inside, indices, 0).astype(int), axis), 0).astype(x.dtype)


SHAPES = [(4, 2, 32), (3, 5, 24)]


@pytest.mark.parametrize("shape", SHAPES)
def test_take_along_axis(check, rng, shape):
    x = rng.standard_normal(shape).astype(np.float32)
    i = rng.integers(-2, shape[2] + 2, shape, dtype=np.int32)
    j = rng.integers(0, shape[0] + 1, (8, 1, shape[2]), dtype=np.uint8)
    cases = {
        "take_along_axis(x, i, 2)": taken(x, i, 2),
        "take_along_axis(x, i % 3, axis=-2)": taken(x, i % 3, 1),
        "take_along_axis(x, j, 0)": taken(x, j, 0),
        "take_along_axis(x[:1], i)": taken(x[:1], i, 2),
        "take_along_axis(x > 0, i[:, :, :1])": taken(x > 0, i[:, :, :1], 2),
        "take_along_axis(x, int64(i) << 32)": taken(x, i.astype(np.int64) << 32, 2),
        "take_along_axis(x, i[0, 0] * 5, None)": taken(x.ravel(), i[0, 0] * 5, 0),
        "take_along_axis(complex(x, -x), i).imag": taken(-x, i, 2),
    }
    check(cases, x=x, i=i, j=j)


@pytest.mark.parametrize("shape", SHAPES)
def test_roll(check, rng, shape):
    x, names = rng.integers(-99, 99, shape, dtype=np.int16), {"n": -37, "big": np.int64(2**40 + 3)}
    calls = [
        "x, 1, 2",
        "x, -3, axis=0",
        "x, n, -1",
        "x, big, 2",
        "x, 5",
        "x, (1, n), (0, 2)",
        "x, 1, (1, 2)",
        "x, 0, 1",
    ]
    cases = {f"roll({text})": eval(f"np.roll({text})", {"np": np, "x": x, **names}) for text in calls}
    cases["roll(x, uint8(n), 2)"] = np.roll(x, 256 - 37, 2)
    cases["roll(x[0, 0, 0], 1)"] = x[0, 0, 0]
    check(cases, x=x, arrays=names)


def test_programs_may_have_these_names_for_their_own(check):
    top = "popcount = 3\ndef roll(x):\n    return x + 1\nstruct scratch:\n    mul_high"
    setup = "take_along_axis, count_leading_zeros = 10, 100"
    check(
        {"int32(roll(scratch(popcount).mul_high) + take_along_axis + count_leading_zeros)": np.int32(114)},
        top=top,
        setup=setup,
    )
