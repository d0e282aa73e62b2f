"""atomic_update under contention, and tables that the top level computes."""

import zlib

import numpy as np
import pytest


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_no_atomic_update_is_lost(device, dtype):
    module = device.load("""
        kernel k(cells, olds, step):
            i = arange(32, dtype=int32)
            old = atomic_update(cells, i % 4, lambda x: where(x < 0, -x, x + step), mask=i < 30)
            store(olds, bid(0), old)
    """)
    step = np.dtype(dtype).type(2**33 if "64" in dtype else 3)
    cells, olds = np.array([0, -5, 2], dtype), np.zeros(6 * 32, dtype)
    module.k(cells, olds, step, grid=6)
    lanes = np.arange(len(olds)) % 32
    for cell, value in enumerate([0, -5, 2]):
        seen = olds[(lanes % 4 == cell) & (lanes < 30)]
        history = [value]
        for _ in seen:
            history.append(-history[-1] if history[-1] < 0 else history[-1] + step)
        assert [*sorted(seen), cells[cell]] == history
    assert not olds[(lanes % 4 == 3) | (lanes >= 30)].any()


def test_computed_tables(device):
    module = device.load("""
        import math
        from vector import vec2

        def crc_of(byte):
            for _ in range(8):
                byte = byte >> 1 ^ 0xEDB88320 * (byte & 1)
            return byte

        CRC = astile(tuple(crc_of(byte) for byte in range(256)), dtype=uint32)
        ANGLES = arange(16, dtype=float64) * (math.tau / 16)
        CIRCLE = vec2(cos(ANGLES), sin(ANGLES))

        kernel k(text, sums, points):
            crc = full(4, 0xFFFFFFFF, uint32)
            for i in range(text.shape[1]):
                crc = CRC[(crc ^ load(text, (0, i), (4, 1))[:, 0].astype(uint32)) & 0xFF] ^ crc >> 8
            store(sums, 0, ~crc)
            store(points, 0, CIRCLE[load(text, (0, 0), (4, 1))[:, 0] % 17])
    """)
    text = np.array([list(word) for word in (b"tile", b"Cube", b"warp", b"\0\xff\1\2")], np.uint8)
    sums, points = np.zeros(4, np.uint32), np.zeros(4, [("x", "f8"), ("y", "f8")])
    module.k(text, sums, points)
    assert sums.tolist() == [zlib.crc32(row.tobytes()) for row in text]
    places = text[:, 0] % 17
    np.testing.assert_allclose(points.view(complex), np.exp(2j * np.pi / 16 * places) * (places < 16), 0, 1e-15)
