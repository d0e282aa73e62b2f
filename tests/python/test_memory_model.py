"""What the GPU's memory model asks of generated code. The emulator reports an order that is missing."""

import numpy as np
import pytest

from harness import encode

STAGED = """
@grid(cdiv(c.shape[0], T))
kernel product(a, b, c, T: Constant[int]):
    acc = zeros((T, T), float32)
    for k in range(num_tiles(a, 1, (T, 64))):
        acc = mma(load(a, (bid(0), k), (T, 64)).astype(b.dtype), load(b, (k, 0), (64, T)), acc)
    store(c, (bid(0), 0), acc)
"""


def integers(seed, *shape):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float64)


@pytest.mark.parametrize(
    ("left", "right", "tile"),
    [("bfloat16", "bfloat16", 32), ("float32", "float32", 32), ("int8", "float16", 64)],
    ids=["mma.sync", "multiply-add", "decoded for wgmma"],
)
def test_threads_finish_reading_a_stage_before_it_is_filled_again(device, left, right, tile):
    a, b, c = integers(0, 2 * tile, 1280), integers(1, 1280, tile), np.zeros((2 * tile, tile), np.float32)
    device.load(STAGED).product(encode(a, left), encode(b, right), c, tile, num_stages=2)
    np.testing.assert_array_equal(c, a @ b)
