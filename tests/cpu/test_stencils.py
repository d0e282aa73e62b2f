"""Stores of shifted tiles, whose loops stay on the arrays and mask their edges."""

import ctypes
import mmap
from types import SimpleNamespace

import numpy as np
import pytest

from harness.arguments import Arguments

pytestmark = pytest.mark.devices("cpu")

STENCIL = """
def moved(shift, TILE):
    return tuple(bid(axis) * TILE[axis] + shift[axis] for axis in static_iter(range(len(TILE))))

kernel k(x, y, out, a, b, c, wanted: bool, TILE: Constant):
    first = load_at(x, moved(a, TILE), TILE, padding_value=7)
    second = load_at(x, moved(b, TILE), TILE, mask=wanted)
    other = load_at(y, moved(a, TILE), TILE).astype(x.dtype)
    store_at(out, moved(c, TILE), (2 * first - second * other + bid(0)).astype(out.dtype))
"""


def shifted(x, shift, shape, padding=0):
    at = np.indices(shape) + np.reshape(shift, (-1,) + (1,) * len(shape))
    inside = np.all([(i >= 0) & (i < extent) for i, extent in zip(at, x.shape, strict=True)], axis=0)
    return np.where(inside, x[tuple(i * inside for i in at)], padding)


@pytest.mark.parametrize(
    ("tile", "dtypes"),
    [((64,), "fff"), ((4, 32), "fid"), ((3, 21), "iqf"), ((8, 2), "ddd"), ((2, 4, 16), "qfi"), ((2, 1, 40), "fff")],
)
def test_every_edge(device, tile, dtypes):
    rng, kernel = np.random.default_rng(0), device.load(STENCIL).k
    for trial in range(40):
        x, y, out = (rng.integers(-9, 9, rng.integers(2, 3 * np.array(tile) + 1)).astype(dtype) for dtype in dtypes)
        a, b, c = (tuple(rng.integers(-reach, reach + 1, len(tile)).tolist()) for reach in (1, 1 + trial // 4, 2))
        grid, wanted = tuple(rng.integers(2, 4, len(tile)).tolist()), trial % 5 > 0
        shape = np.multiply(grid, tile)
        values = 2 * shifted(x, a, shape, 7) - wanted * shifted(x, b, shape) * shifted(y, a, shape)
        values = shifted(values + np.indices(shape)[0] // tile[0], np.negative(c), out.shape, np.nan)
        expected = np.where(np.isnan(values), out, values)
        kernel(x, y, out, a, b, c, wanted, tile, grid=grid)
        np.testing.assert_array_equal(out, expected)
    assert kernel.emit("explain", x, y, out, a, b, c, True, tile).count("part of a stencil") == 4


DIFFERENCE = """
kernel k(x, out, start: int64):
    store(out, 0, load_at(x, start + 1, 64) - load_at(x, start - 1, 64))
"""


@pytest.mark.parametrize("length", [3, 13, 64])
@pytest.mark.parametrize("at_end", [False, True])
def test_nothing_beside_an_array_is_touched(device, monkeypatch, length, at_end):
    pages = np.frombuffer(mmap.mmap(-1, 5 * mmap.PAGESIZE), np.int32).reshape(5, -1)
    for guard in pages[::2]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), mmap.PAGESIZE, 0) == 0
    monkeypatch.setattr(Arguments, "mirror", lambda *_: SimpleNamespace(translate=int))
    x, out = (page[-length:] if at_end else page[:length] for page in pages[1::2])
    x[:] = np.arange(length) ** 2 + 1
    kernel = device.load(DIFFERENCE).k
    kernel(x, out, 0, grid=1)
    np.testing.assert_array_equal(out, np.pad(x, 1)[2:] - np.pad(x, 1)[:-2])
    for far in 2**63 - 2, 1 - 2**63:
        kernel(x, out, far, grid=1)
        assert not out.any()


def test_in_place_the_tiles_are_read_first(device):
    x = np.arange(50, dtype=np.float32) ** 2
    expected = np.pad(x, 1)[2:] - np.pad(x, 1)[:-2]
    device.load(DIFFERENCE).k(x, x, 0, grid=1)
    np.testing.assert_array_equal(x, expected)


def test_a_tile_that_is_also_summed(device):
    x, out = np.arange(50, dtype=np.float32), np.zeros(50, np.float32)
    device.load("""
        kernel k(x, out):
            here = load(x, 0, 64)
            store(out, 0, here + load_at(x, 1, 64) + sum(here))
    """).k(x, out, grid=1)
    np.testing.assert_array_equal(out, x + np.append(x[1:], 0) + x.sum())


def test_a_row_that_every_row_reads(device):
    x, out = np.arange(90, dtype=np.float32).reshape(3, 30), np.zeros((5, 30), np.float32)
    device.load("""
        kernel k(x, out, row):
            columns = arange(32)[None, :] + zeros((8, 1), int32)
            store(out, (0, 0), gather(x, (row, columns)) + load(x, (0, 0), (8, 32)))
    """).k(x, out, 2, grid=1)
    np.testing.assert_array_equal(out, np.pad(x, ((0, 2), (0, 0))) + x[2])
