"""Harmless changes to a kernel keep its fast code, and give the right result."""

import re

import numpy as np
import pytest

pytestmark = pytest.mark.devices("emu", "cuda")

PRODUCT = """
@grid(cdiv(c.shape[0], 128), cdiv(c.shape[1], 128))
kernel product(a, b, bias, c):
    m, n = bid(0), bid(1)
    rows, columns = m * 128 + arange(128, dtype=int32)[:, None], n * 128 + arange(128, dtype=int32)[None, :]
    acc = zeros((128, 128), float32)
    for k in range(cdiv(a.shape[-1], 64)):
        depths = k * 64 + arange(64, dtype=int32)
        {step}
    store(c, (m, n), ({result}).astype(c.dtype))
"""
LEFT, RIGHT = "load(a, (m, k), (128, 64))", "load(b, (k, n), (64, 128))"
STEP = f"acc = mma({LEFT}, {RIGHT}, acc)"
PRODUCTS = {
    "plain": (STEP, "acc", lambda c, bias: c),
    "reordered": (f"y = {RIGHT}; x = {LEFT}; acc = mma(x, y, acc)", "acc", lambda c, bias: c),
    "bias": (STEP, "acc + load(bias, n, 128)", lambda c, bias: c + bias),
    "scale": (STEP, "acc * 0.5", lambda c, bias: c / 2),
    "mask": (STEP, "where(rows >= columns, acc, 0)", lambda c, bias: np.tril(c)),
    "cast": (f"acc = mma({LEFT}.astype(float16), {RIGHT}.astype(a.dtype), acc)", "acc", lambda c, bias: c),
    "order": (f"acc = mma({LEFT}, load(b, (n, k), (128, 64), order='F').T, acc)", "acc", lambda c, bias: c),
    "unit axes": (
        f"acc = mma(load(a, (0, m, 0, k), (1, 128, 1, 64)).reshape((128, 64)), {RIGHT}, acc)",
        "acc",
        lambda c, bias: c,
    ),
    "gather": (
        "acc = mma(gather(a, (rows, depths[None, :])), gather(b, (depths[:, None], columns)), acc)",
        "acc",
        lambda c, bias: c,
    ),
}


def integers(seed, *shape):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float16)


@pytest.mark.parametrize("variant", PRODUCTS)
def test_products_stay_pipelined(device, variant):
    step, result, reference = PRODUCTS[variant]
    a, b, bias, c = (
        integers(0, 200, 136),
        integers(1, 136, 136),
        integers(2, 136),
        np.full((200, 136), np.nan, np.float16),
    )
    arguments = (a.reshape(1, 200, 1, 136) if variant == "unit axes" else a, b, bias, c)
    kernel = device.load(PRODUCT.format(step=step, result=result)).product
    kernel(*arguments)
    np.testing.assert_array_equal(c, reference(a.astype(np.float64) @ b, bias))
    ptx = kernel.emit("ptx", *arguments)
    if device.target == "sm_80":
        assert "mma.sync" in ptx and "ldmatrix" in ptx and "cp.async.cg" in ptx
    else:
        assert ptx.count("wgmma.mma_async") == 4 and "wgmma.wait_group.sync.aligned 1" in ptx
        assert "cp.async.bulk.tensor" in ptx and "stmatrix" in ptx
        assert "cp.async.cg" not in ptx and "ld.shared" not in ptx and "st.global" not in ptx


ATTENTION = """
@grid(cdiv(q.shape[0], 128))
kernel attend(q, k, v, bias, out):
    rows = bid(0) * 128 + arange(128, dtype=int32)[:, None]
    queries = load(q, (bid(0), 0), (128, 64))
    peak, total, acc = full((128, 1), -1e30, float32), zeros((128, 1), float32), zeros((128, 64), float32)
    for j in range(k.shape[0] // 64):
        {early}
        columns = j * 64 + arange(64, dtype=int32)[None, :]
        s = mma(queries, load(k, (j, 0), (64, 64)).T, zeros((128, 64), float32))
        s = {scores}
        new_peak = maximum(peak, max(s, axis=1, keepdims=True))
        acc *= exp(peak - new_peak)
        p = exp(s - new_peak)
        total = total * exp(peak - new_peak) + sum(p, axis=1, keepdims=True)
        {late}
        acc, peak = mma(p.astype(float16), values, acc), new_peak
    store(out, (bid(0), 0), (acc / total).astype(float16))
"""
VALUES = "values = load(v, (j, 0), (64, 64))"
DISTANCE = np.arange(200)[:, None] - np.arange(256)
ATTENTIONS = {
    "plain": ("s", "pass", VALUES, lambda s, bias: s),
    "early values": ("s", VALUES, "pass", lambda s, bias: s),
    "scale": ("s * 0.125", "pass", VALUES, lambda s, bias: s / 8),
    "bias": ("s + load(bias, j, 64)", "pass", VALUES, lambda s, bias: s + bias),
    "window": (
        "where((rows >= columns) & (rows - columns < 150), s, -inf)",
        "pass",
        VALUES,
        lambda s, bias: np.where((DISTANCE >= 0) & (DISTANCE < 150), s, -np.inf),
    ),
}


@pytest.mark.devices("sm_90a")
@pytest.mark.parametrize("variant", ATTENTIONS)
def test_chained_products_stay_overlapped(device, variant):
    scores, early, late, reference = ATTENTIONS[variant]
    q, k, v, bias = integers(0, 200, 64), integers(1, 256, 64), integers(2, 256, 64), integers(3, 256)
    out = np.full((200, 64), np.nan, np.float16)
    kernel = device.load(ATTENTION.format(scores=scores, early=early, late=late)).attend
    kernel(q, k, v, bias, out)
    s = reference(q.astype(np.float64) @ k.T, bias)
    weights = np.exp(s - s.max(1, keepdims=True))
    np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True) @ v, atol=4e-3)
    ptx = kernel.emit("ptx", q, k, v, bias, out)
    assert "wgmma.wait_group.sync.aligned 1" in ptx and "bar.arrive" in ptx
    assert "ld.shared" not in ptx and "st.shared" not in ptx


COPIES = {
    "tile": "store(out, (bid(0), 0), load(x, (bid(0), 0), (1, 1024)))",
    "gather": "scatter(out, (bid(0), j), gather(x, (bid(0), j)))",
    "masked": "scatter(out, (bid(0), j), gather(x, (bid(0), j), mask=j < x.shape[1]), mask=j < out.shape[1])",
    "slices": "store(out.slice(0, bid(0), bid(0) + 1), (0, 0), load(x.slice(0, bid(0), 3), (0, 0), (1, 1024)))",
}


@pytest.mark.parametrize("variant", COPIES)
def test_copies_stay_vectorized(device, variant):
    x, out = integers(0, 3, 1000), np.full((3, 1000), np.nan, np.float16)
    kernel = device.load(f"kernel copy(x, out):\n    j = arange(1024, dtype=int32)\n    {COPIES[variant]}").copy
    kernel(x, out, grid=3)
    np.testing.assert_array_equal(out, x)
    accesses = [word for word in kernel.emit("ptx", x, out).split() if ".global" in word]
    assert len(accesses) == 2 and all(".v4." in access for access in accesses)


def test_a_misaligned_store_keeps_its_lanes_side_by_side(device):
    x, w, out = integers(0, 3, 1025), integers(1, 1025), np.full((3, 1025), np.nan, np.float16)
    source = "kernel scale(x, w, out):\n    store(out, (bid(0), 0), load(w, 0, 2048) * load(x, (bid(0), 0), (1, 2048)))"
    kernel = device.load(source).scale
    kernel(x, w, out, grid=3)
    np.testing.assert_array_equal(out, x * w)
    ptx = kernel.emit("ptx", x, w, out)
    offsets = [int(offset or 0) for offset in re.findall(r"st\.global\S*\s+\[%rd\d+(?:\+(\d+))?\]", ptx)]
    assert len(offsets) > 1 and np.diff(sorted(offsets)).min() >= 32 * out.itemsize
    assert ".shared" not in ptx


GROUPED = """
kernel grouped(lefts, rights, outs):
    for g in range(len(outs)):
        acc = zeros((64, 64), float32)
        for k in range(num_tiles(lefts[g], 1, (64, 32))):
            acc = mma(load(lefts[g], (0, k), (64, 32)), load(rights[g], (k, 0), (32, 64)), acc)
        store(outs[g], (0, 0), acc.astype(float16))
"""


@pytest.mark.parametrize("chained", [False, True])
def test_lists_are_pipelined_unless_their_items_overlap(device, chained):
    memory = integers(0, 3, 3, 40, 40) // 2
    lefts, rights, outs = (list(memory[::-1, i]) for i in range(3))
    if chained:
        lefts[2] = outs[1]
    kernel = device.load(GROUPED).grouped
    kernel(lefts, rights, outs)
    for left, right, out in zip(lefts, rights, outs, strict=True):
        np.testing.assert_array_equal(out, left.astype(np.float64) @ right)
    assert kernel.emit("explain", lefts, rights, outs).count("by the producer") == 2 - chained


LATENT = """
kernel latent(q, kv, out):
    queries, acc = load(q, (0, 0), (64, 512)), zeros((64, 512), float32)
    for j in range(num_tiles(kv, 0, (64, 512))):
        keys = load(kv, (j, 0), (64, 512))
        acc = mma(clip(mma(queries, keys.T, zeros((64, 64), float32))), keys, acc)
    store(out, (0, 0), acc.astype(float16))

def clip(s):
    return min(max(s, -1), 1).astype(float16)
"""


@pytest.mark.devices("sm_90a")
def test_a_tile_that_feeds_two_products_is_loaded_once(device):
    q, kv, out = integers(0, 40, 512), integers(1, 136, 512), np.zeros((40, 512), np.float16)
    kernel = device.load(LATENT).latent
    kernel(q, kv, out)
    np.testing.assert_array_equal(out, np.clip(q.astype(np.float64) @ kv.T, -1, 1) @ kv)
    loads = [line for line in kernel.emit("explain", q, kv, out).splitlines() if "from kv" in line]
    assert len(loads) == 1 and "by the producer" in loads[0]


def test_the_longest_rows_may_use_every_register(device):
    x = integers(0, 8)
    kernel = device.load("kernel center(x):\n    t = load(x, 0, 32768)\n    store(x, 0, t - max(t))").center
    assert ".minnctapersm 1" in kernel.emit("ptx", x)
