"""Rows that are not aligned to 16 bytes move as aligned vectors, and no byte around them changes."""

import re

import numpy as np
import pytest

pytestmark = pytest.mark.devices("emu", "cuda")

MOVE = """
kernel move(x, out, source: int32, target: int32, R: Constant[int], N: Constant[int]):
    store_at(out, (bid(0) * R, target), load_at(x, (bid(0) * R, source), (R, N), padding_mode=PaddingMode.ZERO))
"""


def rows_within(memory, offset, rows, length, gap):
    return memory[offset:][: rows * (length + gap)].reshape(rows, length + gap)[:, :length]


def noise(dtype, size):
    return np.random.default_rng(size).integers(1, 100, size).astype(dtype)


def moved(x, out, source, target, width):
    for column in range(max(-target, 0), min(width, out.shape[1] - target)):
        out[:, target + column] = x[:, source + column] if 0 <= source + column < x.shape[1] else 0


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
@pytest.mark.parametrize("rows, width", [(8, 256), (1, 2048), (4, 1024)])
def test_any_window_of_any_rows(device, dtype, rows, width):
    kernel = device.load(MOVE).move
    random = np.random.default_rng(width)
    for length in (1, 3, 17, width // 2 + 1, width - 3, width, width + 16, width + 21):
        for gap, source, target in ((0, 0, 0), (0, 1, -1), (3, -5, 2), (0, -width - 1, -19), (1, 16, 32)):
            size = 9 * (length + gap) + 48
            x = rows_within(noise(dtype, size), gap and random.integers(16), 9, length, gap)
            memory, offset = np.full(size, 111, dtype), 16 + (gap and random.integers(16))
            expected = memory.copy()
            moved(x, rows_within(expected, offset, 9, length, gap), source, target, width)
            kernel(x, rows_within(memory, offset, 9, length, gap), source, target, rows, width, grid=-(-9 // rows))
            np.testing.assert_array_equal(memory, expected, str((length, gap, source, target)))


@pytest.mark.parametrize("seed", range(12))
def test_gathered_masked_reversed_and_transposed_rows(device, seed):
    random = np.random.default_rng(seed)
    dtype, warps = (np.int8, np.int16)[seed % 2], 1 << random.integers(4)
    rows, width = 1 << random.integers(4), 256 << random.integers(3)
    is_transposed = seed % 3 == 0
    places = "(columns, {})" if is_transposed else "({}, columns)"
    source = f"""
        kernel k(x, picks, out, start: int32):
            own = bid(0) * {rows} + arange({rows}, dtype=int32)[:, None]
            columns = int64(start) + arange({width}, dtype=int64)[None, :]
            picked = gather(picks, own)
            row = gather(x, {places.format("picked")}, mask=picked != 3, padding_value=own.astype(x.dtype))
            scatter(out, {places.format("own")}, row, mask=own != 5)
    """
    kernel = device.load(source).k
    for length, start in ((width + 31, 7), (width - 5, 0), (width + 1, -3)):
        x = rows_within(noise(dtype, 8 * length + 9), 1, 8, length, 1)[::-1]
        picks, out = random.integers(-1, 9, 8).astype(np.int32), np.full((8, length), 111, dtype)
        expected, window = out.copy(), slice(max(start, 0), start + width)
        for own in {*range(8)} - {5}:
            expected[own, window] = own if picks[own] in (-1, 3, 8) else x[picks[own], window]
        arrays = (x.T, picks, out.T) if is_transposed else (x, picks, out)
        kernel(*arrays, start, grid=8 // int(rows), num_warps=int(warps))
        np.testing.assert_array_equal(out, expected)


def accesses(ptx, kind):
    return set(re.findall(rf"{kind}\.global(?:\.nc)?\.(\S+)", ptx))


@pytest.mark.parametrize("checked", [True, False])
@pytest.mark.parametrize("length", [4097, 7001])
def test_odd_rows_of_halves_move_as_vectors(device, length, checked):
    source = f"""
        kernel k(x, w, out, R: Constant[int], N: Constant[int]):
            at = (bid(0) * R + arange(R, dtype=int32)[:, None], arange(N, dtype=int32)[None, :])
            row = gather(x, at, padding_value=-7, check_bounds={checked})
            scatter(out, at, row + min(row, axis=1, keepdims=True) * load(w, 0, N), check_bounds={checked})
    """
    width = 1 << (length - 1).bit_length() - (not checked)
    tile = (1, width)
    x, w = noise(np.float16, 8 * length).reshape(8, length), noise(np.float16, length) % 3
    out = np.zeros_like(x)
    kernel = device.load(source).k
    kernel(x, w, out, *tile, grid=8)
    least = -7 if checked else x[:, :width].min(1, keepdims=True)
    np.testing.assert_array_equal(out[:, :width], (x + least * w)[:, :width])
    assert not out[:, width:].any()
    ptx = kernel.emit("ptx", x, w, out, *tile)
    assert any(form.startswith("v") for form in accesses(ptx, "ld")) and "v4.b32" in accesses(ptx, "st")


def test_a_stencil_needs_no_test_of_its_alignment(device):
    source = """
        kernel k(x, out):
            i = bid(0) * 2048
            store(out, bid(0), load_at(x, i - 1, 2048) + load_at(x, i + 3, 2048))
    """
    x, out = noise(np.float16, 5000), np.zeros(5000, np.float16)
    kernel = device.load(source).k
    kernel(x, out, grid=3)
    np.testing.assert_array_equal(out, np.pad(x, (1, 0))[:-1] + np.pad(x, (0, 3))[3:])
    assert kernel.emit("passes", x, out).split("# after ")[-1].count("misaligned") == 2


def test_a_load_waits_for_the_lane_that_stored_its_element(device):
    source = """
        kernel k(x, out):
            store(x, (bid(0), 0), load(out, (bid(0), 0), (1, 4096)))
            store(out, (bid(0), 0), load(x, (bid(0), 0), (1, 4096)) + 1)
    """
    x, out = np.zeros((3, 4001), np.float16), noise(np.float16, 12003).reshape(3, 4001)
    expected = out + 1
    device.load(source).k(x, out, grid=3)
    np.testing.assert_array_equal(out, expected)
