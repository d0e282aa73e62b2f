"""Making tiles and rearranging them."""

import numpy as np
import pytest


def test_making_tiles(check):
    check(
        {
            "full((2, 4), n, float16)": np.full((2, 4), 3, np.float16),
            "full(4, fill_value=2.9, dtype=int8)": np.int8([2, 2, 2, 2]),
            "full((), n, int64)": np.int64(3),
            "zeros((1, 2), dtype=bool_)": np.zeros((1, 2), bool),
            "ones(shape=(2, 1, 2), dtype=uint64)": np.ones((2, 1, 2), np.uint64),
            "ones((2,) * 8, int8)": np.ones((2,) * 8, np.int8),
            "arange(512, dtype=int32)": np.arange(512, dtype=np.int32),
            "arange(4, dtype=float32, start=1, step=0.5)": np.float32([1, 1.5, 2, 2.5]),
            "arange(4, dtype=int64, start=n, step=-n)": np.int64([3, 0, -3, -6]),
            "arange(1, dtype=uint8, start=9)": np.uint8([9]),
            "astile(((1, n), (-n, 4)), dtype=int16)": np.int16([[1, 3], [-3, 4]]),
            "astile(2.5, dtype=float64)": np.float64(2.5),
            "TABLE * n": np.int32([6, 9, 15, 21]),
            "assume_divisible_by(n * 4, 4)": np.int32(12),
        },
        top="TABLE = astile((2, 3, 5, 7), dtype=int32)",
        n=np.array(3, np.int32),
    )


@pytest.mark.parametrize(("shape", "dtype"), [((2, 4, 8), np.int32), ((8, 16, 64), np.int16)])
def test_rearranging(check, shape, dtype):
    a, b, c = shape
    x = np.arange(a * b * c, dtype=dtype).reshape(shape)
    flat = x.reshape(-1, c)
    check(
        {
            f"reshape(x, ({c}, -1))": x.reshape(c, -1),
            "x.reshape(-1)": x.reshape(-1),
            "permute(x, (2, 0, 1))": x.transpose(2, 0, 1),
            "x.permute(axes=(1, -1, 0)).reshape((4, -1))": x.transpose(1, 2, 0).reshape(4, -1),
            "transpose(x, 0, -1)": x.swapaxes(0, 2),
            "x.transpose(axis0=1, axis1=0) + 1": x.swapaxes(0, 1) + dtype(1),
            "transpose(flat)": flat.T,
            f"flat.T + flat.reshape(({c}, -1))": flat.T + flat.reshape(c, -1),
            "expand_dims(x, 1)": x[:, None],
            "expand_dims(x, axis=-1)": x[..., None],
            "x[None, ..., None, :]": x[None, ..., None, :],
            f"broadcast_to(x[:, :1], (2, {a}, {b}, {c}))": np.broadcast_to(x[:, :1], (2, *shape)),
            "x[:, :1, :1] + x[0]": x[:, :1, :1] + x[0],
            "cat((x, -x), 0)": np.concatenate((x, -x), 0),
            "cat((x, -x), axis=-1)": np.concatenate((x, -x), -1),
            "cat((x[:, :1], x[:, 2:4], -x[:, 1:2]), 1)": np.concatenate((x[:, :1], x[:, 2:4], -x[:, 1:2]), 1),
            "cat((x,), 1)": x,
        },
        setup=f"flat = x.reshape((-1, {c}))",
        x=x,
    )


@pytest.mark.parametrize("shape", [(8, 8), (64, 128)])
def test_parts(check, shape):
    x = np.arange(shape[0] * shape[1], dtype=np.float32).reshape(shape)
    inserted, one = x.copy(), x.copy()
    inserted[6:8, 4:8] = -x[:2, :4]
    one[3, 5] = -1
    picks = np.int32([[7, 0], [-1, shape[1]]])
    check(
        {
            "extract(x, (1, 0), (4, 2))": x[4:8, :2],
            "x.extract(index=(n, 1), shape=(2, 4))": x[6:8, 4:8],
            "extract(x, (n, 5), ())": x[3, 5],
            "extract(x, (n, n), (1, 1)).item()": x[3, 3],
            "insert(x, (n, 1), -x[:2, :4])": inserted,
            "x.insert((3, 1), -x[:2, :4])": inserted,
            "insert(x, (n, 5), float32(-1))": one,
            "x[1]": x[1],
            "x[-1]": x[-1],
            "x[n]": x[3],
            "x[:, n]": x[:, 3],
            "x[n, n + 1]": x[3, 4],
            "x[n * 100]": np.zeros_like(x[0]),
            "x[-n]": np.zeros_like(x[0]),
            "x[2:6, :]": x[2:6],
            "x[-2:, 3:7]": x[-2:, 3:7],
            "x[1][picks]": np.float32([[x[1, 7], x[1, 0]], [0, 0]]),
        },
        x=x,
        n=np.array(3, np.int32),
        picks=picks,
    )


def test_bits(check, rng):
    x = rng.standard_normal((4, 8)).astype(np.float32)
    raw = x.view(np.uint8).ravel()
    check(
        {
            "bitcast(x, int32)": x.view(np.int32),
            "bitcast(bitcast(x, uint32) ^ 0x80000000, dtype=float32)": -x,
            "bitcast(float16(x), int16)": np.float16(x).view(np.int16),
            "bitcast(float64(1), uint64)": np.uint64(0x3FF << 52),
            "pack_to_bytes(x)": raw,
            "pack_to_bytes(x.T.astype(int8))": x.T.astype(np.int8).ravel().view(np.uint8),
            "unpack_from_bytes(raw, float32)": x.ravel(),
            "unpack_from_bytes(raw, dtype=int16)": raw.view(np.int16),
            "unpack_from_bytes(raw, uint64)": raw.view(np.uint64),
        },
        x=x,
        raw=raw,
    )


def test_a_tile_too_large_for_registers(run, rng):
    x = rng.integers(-9, 9, (4, 65000)).astype(np.float32)
    expected = x - x.sum(axis=1, keepdims=True)
    run("t = load(x, (0, 0), (4, 65536))\nstore(x, (0, 0), t - sum(t, 1, keepdims=True))", x=x)
    np.testing.assert_array_equal(x, expected)
