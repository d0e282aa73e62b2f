"""The row operations of the module ops, where a test needs the caller's own memory or the count of compiles."""

import numpy as np
import pytest


def everything(ops, x):
    labels, w = np.arange(len(x)), np.ones(x.shape[1], x.dtype)
    losses, kept = ops.cross_entropy.forward(x, labels)
    dx = ops.cross_entropy.backward(grad=np.ones_like(losses), **kept)[0]
    rows = [ops.softmax(x), losses, dx, *ops.rms_norm_backward(x, w, x)]
    return [*rows, ops.sum(x, 0), ops.cumsum(x), ops.argsort(x), *ops.top_k(x, x.shape[1] // 1000)]


@pytest.fixture(scope="module")
def ops(package):
    return package.load("ops", device="cpu")


def test_offsets_past_2_31_elements(ops):
    far = np.zeros((3, 2**30 + 64), np.float16)[:, :9600]  # its other pages are never touched
    far[:] = np.random.default_rng(0).standard_normal(far.shape)
    for got, want in zip(everything(ops, far), everything(ops, far.copy()), strict=True):
        np.testing.assert_array_equal(got, want)


def test_new_sizes_compile_nothing(package, ops):
    """The first few meet each alignment of what is launched."""
    for columns in range(9600, 16000, 640):
        everything(ops, np.zeros((3, columns), np.float16))
    before = package.stats()
    for columns in range(9600, 16000, 64):
        everything(ops, np.zeros((3, columns), np.float16))
    after = package.stats()
    assert (after.compiled, after.disk_hits) == (before.compiled, before.disk_hits)
