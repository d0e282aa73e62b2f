"""The products of ops on arrays that span more than 2^31 elements, of which few are touched."""

import numpy as np
import pytest

FAR = 2**31 + 4096
pytestmark = pytest.mark.devices("cpu", "cuda")


@pytest.fixture
def spread(device):
    """Puts float16 values on the device, with FAR elements from the first index on axis 0 to the last."""
    torch = pytest.importorskip("torch") if device.kind == "cuda" else None
    memory = torch.empty(FAR + 2**20, dtype=torch.half, device="cuda") if torch else np.empty(FAR + 2**20, np.float16)
    used = 0

    def placed(values):
        nonlocal used
        strides = (FAR // (len(values) - 1) // 64 * 64, *(stride // 2 for stride in values.strides[1:]))
        if torch:
            view = memory.as_strided(values.shape, strides, used).copy_(torch.from_numpy(values))
        else:
            view = np.ndarray(values.shape, np.float16, memory, 2 * used, [2 * stride for stride in strides])
            view[...] = values
        used += values[0].size
        return view

    return placed


def randn(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float16)


def test_products(package, spread):
    ops, x, w, batch = package.load("ops"), randn(0, 3, 64), randn(1, 17, 64), randn(2, 2, 64, 64)
    np.testing.assert_allclose(ops.linear(spread(x), spread(w)).tolist(), np.float64(x) @ w.T, atol=0.02)
    far = spread(batch)
    np.testing.assert_allclose(ops.matmul(far, far).tolist(), np.float64(batch) @ batch, atol=0.05)


@pytest.mark.parametrize("page", [16, 128])
def test_attention(package, spread, page):
    ops, q, k, v = package.load("ops"), randn(0, 2, 1, 1, 64), randn(1, 2, 1, page, 64), randn(2, 2, 1, page, 64)
    weights = np.exp(np.float64(q) @ k.swapaxes(2, 3) / 8)
    want, arrays = weights / weights.sum(3, keepdims=True) @ v, [spread(x) for x in (q, k, v)]
    pages = np.int32([[0], [1]]) if isinstance(arrays[0], np.ndarray) else arrays[0].new_tensor([[0], [1]]).int()
    for options in ({}, {"pages": pages}):
        np.testing.assert_allclose(ops.attention(*arrays, **options).tolist(), want, atol=3e-3)
