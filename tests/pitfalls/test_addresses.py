"""Accesses whose alignment, stride, overlap or size a compiler might assume."""

import ctypes

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

from harness.arguments import Arguments
from harness.libtile import call, create, library


def aligned(shape, dtype):
    """Numbered, from an address that is a multiple of 256."""
    count, size = int(np.prod(shape)), np.dtype(dtype).itemsize
    memory = np.zeros(count + 256, dtype)
    array = memory[-memory.ctypes.data % 256 // size :][:count]
    array[:] = np.arange(count) % 101 + 1
    return array.reshape(shape)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float64])
def test_one_kernel_meets_every_alignment(device, dtype):
    kernel = device.load("kernel k(x, y):\n    store(y, (0, 0), load(x, (0, 0), (16, 256)))").k
    for start, pitch, width in [
        (0, 256, 256),
        (1, 256, 240),
        (8, 256, 240),
        (0, 257, 256),
        (0, 260, 256),
        (0, 256, 250),
    ]:
        x, y = aligned((16, pitch), dtype), aligned((16, pitch), dtype)
        y[:], expected = 0, np.zeros_like(y)
        part = np.s_[:, start : start + width]
        expected[part] = x[part]
        kernel(x[part], y[part])
        assert_array_equal(y, expected, f"{start}, {pitch}, {width}")


INDICES = ["(i + n) % 100", "(i + n) % 64", "(i - n) // 4 + 64", "(i - n) // -4 + 64", "(i - n) % 128", "255 - i + n"]
INDICES += ["(i * 4 - n) // 4 + 64", "(i + n) % -64 + 64", "abs(i - n)", "max(i - n, 0)", "(i + n) & 252", "i | n"]
INDICES += ["int8(i + n)", "uint8(i + n)", "(n - i) * -1", "where(i < n, i, i + 1)", "(i + n + 2147483520) // 8 % 200"]


@pytest.mark.parametrize("step", [1, 16])
def test_indices_that_only_look_contiguous(device, step):
    """With a step of 16, the compiler knows that `n` is a multiple of it."""
    lines = "".join(
        f"""
    store(gathered, ({row}, 0), gather(x, {text})[None])
    scatter(scattered, ({row}, {text}), ({text}).astype(float32) + 1)"""
        for row, text in enumerate(INDICES)
    )
    source = (
        f"@hints(num_warps=1)\nkernel k(x, gathered, scattered, m):\n    i, n = arange(256, dtype=int32), m * {step}"
    )
    kernel, x = device.load(source + lines).k, aligned(256, np.float32)
    for m in (0, 1, 3, -2):
        gathered, scattered = np.zeros((2, len(INDICES), 256), np.float32)
        kernel(x, gathered, scattered, m)
        for row, text in enumerate(INDICES):
            names = {"i": np.arange(256, dtype=np.int32), "n": np.int32(m * step), "max": np.maximum}
            at = eval(text, vars(np) | names).astype(int)
            assert_array_equal(gathered[row], x[at % 256] * (at == at % 256), f"{text}, m = {m}")
            assert_array_equal(scattered[row], np.arange(1, 257) * np.isin(np.arange(256), at), f"{text}, m = {m}")


ALIASES = {
    "the same": lambda a: a,
    "shifted": lambda a: as_strided(a[:, 1:], (63, 64)),
    "reversed": lambda a: a[::-1, ::-1],
    "transposed": lambda a: a.T,
    "another dtype": lambda a: a.view(np.float32),
    "one element in common": lambda a: a[-1:, -1:],
}


@pytest.mark.parametrize("passed", ["b", "[b]", "(0, b)"])
def test_a_store_through_another_name(device, passed):
    kernel = device.load(f"""
kernel k(a, other, out):
    b = other{"" if passed == "b" else "[len(other) - 1]"}
    store(out, (0, 0), load(a, (0, 0), (64, 64)))
    store(b, (0, 0), bitcast(arange(4096, dtype=int32, start=2**23).reshape((64, 64)), b.dtype))
    store(out, (1, 0), load(a, (0, 0), (64, 64)))
""").k
    out = np.zeros((128, 64), np.int32)
    for name, view in {"apart": np.copy, **ALIASES}.items():
        a, expected = aligned((64, 64), np.int32), aligned((64, 64), np.int32)
        target = view(expected).view(np.int32)
        target[...] = (np.arange(4096).reshape(64, 64) + 2**23)[: target.shape[0], : target.shape[1]]
        kernel(a, eval(passed, {"b": view(a)}), out)
        assert_array_equal(out, np.vstack([aligned((64, 64), np.int32), expected]), name)


class Vast:
    """More than 2^32 bytes on a device, of which only a few are ever touched."""

    SIZE = 2**32 + 2**23

    def __init__(self, device):
        self.device, self.start = device.handle, np.zeros(1, np.int8)
        self.memory = create("tile_alloc", self.device, self.SIZE, 1, None)

    def view(self, shape, strides, first=0):
        """An array that stands for this memory, and must never be read."""
        return as_strided(as_strided(self.start, (self.SIZE,), (1,))[first:], shape, strides)

    def translate(self, address):
        return self.memory.value + address - self.start.ctypes.data

    def write(self, at, data):
        call("tile_copy", self.device, self.memory.value + at, data.tobytes(), data.nbytes, None)

    def read(self, at, count):
        data = np.zeros(count, np.int8)
        call("tile_copy", self.device, ctypes.c_void_p(data.ctypes.data), self.memory.value + at, count, None)
        return data


@pytest.fixture
def vast(device, monkeypatch):
    vast, mirror = Vast(device), Arguments.mirror

    def stand_in(arguments, array):
        return vast if array.dtype == np.int8 and not array.flags.owndata else mirror(arguments, array)

    monkeypatch.setattr(Arguments, "mirror", stand_in)
    yield vast
    library().tile_free(vast.device, vast.memory, None)


FAR = """
kernel line(x, wide: IndexedWithInt64, first: int64):
    tile = int32(first // 64)
    store(x, tile + 1, load(x, tile, 64) + 1)
    at = first + arange(64, dtype=int64)
    scatter(x, at + 128, gather(x, at + 64) + 1)
    store_at(wide.slice(0, first, wide.shape[0]), 192, load_at(x, first + 128, 64) + 1)
    raw = x.get_raw_memory()
    raw.store_offset(at + 256, raw.load_offset(at + 192) + 1)

kernel rows(x, out):
    i = arange(64, dtype=int32)
    acc = gather(x, (i[:, None], i[None, :])).astype(int32)
    for k in range(num_tiles(x, 1, (64, 64))):
        acc = mma(load(x, (0, k), (64, 64)), load(x, (k, 0), (64, 64), order="F"), acc)
    store(out, (0, 0), acc)
    store(x, (0, 0), acc.astype(int8))
"""


@pytest.mark.parametrize("first", [2**31 - 128, 2**32 - 128, 2**32 + 64])
def test_a_line_past_32_bits(device, vast, first):
    values, x = np.arange(64, dtype=np.int8), vast.view((Vast.SIZE,), (1,))
    vast.write(first, np.concatenate([values, np.zeros(320, np.int8)]))
    device.load(FAR).line(x, x, first)
    assert_array_equal(vast.read(first, 384), np.concatenate([*(values + n for n in range(5)), 0 * values]))


@pytest.mark.parametrize("pitch", [2**26 + 2**20 + 2**16, 2**26 + 2**20 + 2**16 + 1, -(2**26 + 2**20 + 2**16)])
def test_rows_past_32_bits(device, vast, pitch):
    """Every extent and stride fits 32 bits, but the last rows' offsets do not."""
    values, out = np.random.default_rng(0).integers(-9, 9, (64, 128)), np.zeros((64, 64), np.int32)
    first = max(-63 * pitch, 0)
    for row in range(64):
        vast.write(first + row * pitch, values[row].astype(np.int8))
    device.load(FAR).rows(vast.view((64, 128), (pitch, 1), first), out)
    assert_array_equal(out, values[:, :64] + values @ values.T)
    assert_array_equal([vast.read(first + row * pitch, 64) for row in range(64)], out.astype(np.int8))
