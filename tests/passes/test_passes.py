"""What the passes make of code as the specializer writes it."""

import numpy as np
import pytest

pytestmark = pytest.mark.devices("cpu")


def final_ir(device, source, *arguments):
    return device.load(source).k.emit("passes", *arguments).split("# after ")[-1]


def test_a_while_loop_branches_once_and_its_gather_is_a_tile_load(device):
    source = """
        kernel k(a, out, n):
            total = zeros(64, float32)
            start = 0
            while start < n:
                at = start + arange(64, dtype=int32)
                total += gather(a, at, mask=(at >= 0) & (at < a.shape[0]))
                start += 64
            store(out, 0, total)
    """
    text = final_ir(device, source, np.zeros(100, np.float32), np.zeros(64, np.float32), 100)
    assert text.count(" if ") == 1
    assert not any(word in text for word in ("select", "iota", "mask"))
