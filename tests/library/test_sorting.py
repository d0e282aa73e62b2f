"""The module sorting, against NumPy."""

import numpy as np
import pytest

from harness import Expr, TileError, decode, encode

SOURCE = """
from sorting import argsort, sort, top_k

kernel order(x, ordered, positions, SHAPE: Constant, axis: Constant, descending):
    origin = (0,) * len(SHAPE)
    store(ordered, origin, sort(load(x, origin, SHAPE), axis, descending))
    store(positions, origin, argsort(load(x, origin, SHAPE), axis, descending))

kernel best(x, values, positions, SHAPE: Constant, k: Constant, axis: Constant = -1):
    largest, places = top_k(load(x, (0, 0), SHAPE), k, axis)
    store(values, (0, 0), largest)
    store(positions, (0, 0), places)

TABLE = sort(astile((3, -1, 4, 1), dtype=int32))

kernel fold(out):
    static_assert(sort(2.5) == 2.5 and argsort(7) == 0 and top_k(7, 1) == (7, 0) and sort(float32(2)) == 2)
    store(out, 0, TABLE)

kernel apply(function: Constant, x):
    function(load(x, 0, 8))
"""


def sample(shape, dtype):
    """With many ties, and the dtype's extremes."""
    rng = np.random.default_rng(0)
    if "float" in dtype:
        pool = encode([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 0.0, -0.0, *rng.normal(0, 50, 24)], dtype)
    elif dtype == "bool":
        pool = np.array([False, True])
    else:
        info = np.iinfo(dtype)
        pool = np.array([info.min, info.max, 0, 1, *rng.integers(info.min, info.max, 24, dtype).tolist()], dtype)
    return pool[rng.integers(0, len(pool), shape)]


def stable_order(x, axis, descending):
    ranks = np.unique(decode(x) if x.dtype.metadata else x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


@pytest.mark.parametrize(
    ("dtype", "shape", "axis"),
    [
        ("float32", (512,), -1),
        ("float32", (16, 8), 0),
        ("float64", (2, 16, 4), 1),
        ("float16", (8, 32), -1),
        ("bfloat16", (32,), 0),
        ("float8_e4m3fn", (16,), 0),
        ("int8", (64,), 0),
        ("int64", (32,), 0),
        ("uint32", (64, 2), 1),
        ("bool", (8,), 0),
        ("int32", (4, 1), 1),
    ],
    ids=str,
)
def test_sort_and_argsort(device, dtype, shape, axis):
    module, x = device.load(SOURCE), sample(shape, dtype)
    for descending in (False, True):
        ordered, positions = np.zeros_like(x), np.zeros(shape, np.int32)
        module.order(x, ordered, positions, shape, axis, descending)
        want = stable_order(x, axis, descending)
        np.testing.assert_array_equal(positions, want)
        np.testing.assert_array_equal(decode(ordered), decode(np.take_along_axis(x, want, axis)))
        assert np.signbit(decode(ordered)[decode(ordered) == 0]).sum() == np.signbit(decode(x)[decode(x) == 0]).sum()


@pytest.mark.parametrize(
    ("shape", "dtype", "k", "axis"),
    [
        ((4, 64), "float32", 32, -1),
        ((4, 64), "int32", 1, 1),
        ((4, 64), "float32", 2, 0),
        ((2, 4096), "float32", 16, -1),  # from here on, in chunks
        ((2048, 4), "uint8", 512, 0),
        ((1, 8192), "float64", 1, 1),
    ],
)
def test_top_k(device, shape, dtype, k, axis):
    x = sample(shape, dtype)
    want = np.take(stable_order(x, axis, True), range(k), axis)
    values, positions = np.zeros(want.shape, dtype), np.zeros(want.shape, np.int32)
    device.load(SOURCE).best(x, values, positions, x.shape, k, axis)
    np.testing.assert_array_equal(positions, want)
    picked = np.take_along_axis(x, want, axis)
    np.testing.assert_array_equal(values, picked)
    np.testing.assert_array_equal(np.signbit(values[values == 0]), np.signbit(picked[picked == 0]))


@pytest.mark.devices("cpu")
def test_constants_fold_and_bad_arguments_are_named(device):
    module, out = device.load(SOURCE), np.zeros(4, np.int32)
    module.fold(out)
    assert out.tolist() == [-1, 1, 3, 4]
    for call, message in [
        ("top_k(x, 0)", "'k' must be a constant from 1"),
        ("top_k(x, 16)", "from 1 to 8"),
        ("sort(x, 1)", "'axis' must be from -1 to 0"),
        ("argsort(x * 1j)", "cannot sort"),
    ]:
        with pytest.raises(TileError, match=message):
            module.apply(Expr(f"lambda x: {call}"), out)


@pytest.mark.devices("cpu", "sm_90a")
def test_a_tile_far_larger_than_the_registers(device):
    x = np.random.default_rng(0).integers(-999, 999, (1, 131072), np.int32)
    values, positions = np.zeros((1, 64), np.int32), np.zeros((1, 64), np.int32)
    device.load(SOURCE).best(x, values, positions, x.shape, 64)
    np.testing.assert_array_equal(positions, np.argsort(-x, kind="stable")[:, :64])
    np.testing.assert_array_equal(values, -np.sort(-x)[:, :64])
    if device.kind != "cpu":
        assert len(device.load(SOURCE).best.emit("ptx", x, values, positions, x.shape, 64)) < 500_000


@pytest.mark.devices("cpu", "sm_90a")
def test_a_sort_too_large_to_unroll(device):
    x = np.random.default_rng(0).integers(-999, 999, 32768, np.int32)
    ordered, positions = np.zeros_like(x), np.zeros_like(x)
    device.load(SOURCE).order(x, ordered, positions, x.shape, 0, False)
    np.testing.assert_array_equal(positions, np.argsort(x, kind="stable"))
    np.testing.assert_array_equal(ordered, np.sort(x))
