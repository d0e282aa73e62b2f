"""Kernels on the CPU call back into the host."""

import ctypes as c

import numpy as np
import pytest

from harness import TileError
from harness.libtile import call

SOURCE = """
extern def scale(x: float32, by: int) -> float64
extern def negate(a: Array[int16, 2], skip: Array | None = None)

kernel tiles(x, out):
    store(out, (0, 0), scale(load(x, 0, 4), arange(2, dtype=int32)[:, None] + 2))

kernel arrays(a, out):
    store(a, (0, 0), 5)
    negate(a.slice(0, 0, 2))
    store(out, 0, load(a, (0, 0), ()))

kernel views(a):
    own = scratch((2, 2), int16)
    store(own, (0, 0), load(a[0], (0, 0), (2, 2)))
    store(scratch(4, int16), 0, 7)
    for view in (own[:, 1:], a[1].T[1:], a[2]):
        negate(view)
    store(a[0], (0, 0), load(own, (0, 0), (2, 2)))

kernel wrong(a):
    negate(a)
"""


class ArrayArg(c.Structure):
    _fields_ = (
        ("kind", c.c_uint32),
        ("flags", c.c_uint32),
        ("name", c.c_char_p),
        ("dtype", c.c_size_t),
        ("rank", c.c_int64),
        ("data", c.POINTER(c.c_int16)),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
    )


@c.CFUNCTYPE(c.c_double, c.c_float, c.c_int32)
def scale(x, by):
    return x * by


@c.CFUNCTYPE(None, c.POINTER(ArrayArg), c.c_void_p)
def negate(pointer, skip):
    array = pointer.contents
    for index in np.ndindex(*array.shape[: array.rank]) if skip is None else ():
        array.data[int(np.dot(index, array.strides[: array.rank]))] *= -1


@pytest.mark.devices("cpu")
def test_scalars_and_whole_arrays(device):
    module = device.load(SOURCE)
    x, out = np.arange(4, dtype=np.float32), np.zeros((2, 4))
    with pytest.raises(TileError, match="'scale' is not bound"):
        module.tiles(x, out)
    call("tile_module_bind", module.handle, b"scale", scale)
    call("tile_module_bind", module.handle, b"negate", negate)
    module.tiles(x, out)
    np.testing.assert_array_equal(out, [2 * x, 3 * x])

    a, seen = np.arange(12, dtype=np.int16).reshape(3, 4), np.zeros(1, np.int16)
    module.arrays(a[:, ::2], seen)
    assert a.tolist() == [[-5, 1, -2, 3], [-4, 5, -6, 7], [8, 9, 10, 11]] and seen[0] == -5
    cube = np.arange(8, dtype=np.int16).reshape(2, 2, 2)
    module.views(cube)
    assert cube.tolist() == [[[0, -1], [2, -3]], [[4, -5], [6, -7]]]
    with pytest.raises(TileError, match=r"'a' must be Array\[int16, 2\], got a float32 array of rank 1"):
        module.wrong(x)


@pytest.mark.devices("emu", "cuda")
def test_a_gpu_cannot_call_the_host(device):
    with pytest.raises(TileError, match="only kernels on the CPU device"):
        device.load(SOURCE).tiles(np.zeros(4, np.float32), np.zeros((2, 4)))
