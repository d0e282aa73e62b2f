"""A long unrolled run of steps becomes a loop, and gives the same results."""

import numpy as np
import pytest

pytestmark = pytest.mark.devices("sm_80", "sm_90a", "cuda")

SOURCE = """
kernel eliminate(a, N: Constant[int]):
    x = load(a, (0, 0), (N, N))
    for k in static_iter(range(N)):
        x = where(arange(N, dtype=int32)[:, None] > k, x - x[:, k][:, None] * x[k][None, :] / x[k, k], x)
    store(a, (0, 0), x)

kernel attend(q, k, v, out):
    queries = load(q, (0, 0), (64, 64))
    peak, total, acc = full((64, 1), -inf, float32), zeros((64, 1), float32), zeros((64, 64), float32)
    for j in static_iter(range(16)):
        s = mma(queries, load(k, (j, 0), (64, 64)).T, zeros((64, 64), float32))
        new = maximum(peak, max(s, axis=1, keepdims=True))
        p, shrink = exp(s - new), exp(peak - new)
        total = total * shrink + sum(p, axis=1, keepdims=True)
        acc, peak = mma(p.astype(float16), load(v, (j, 0), (64, 64)), acc * shrink), new
    store(out, (0, 0), acc / total)

kernel taps(x, out):
    acc = zeros(4096, float32)
    for k in static_iter(range(80)):
        acc += load_at(x, k, 4096) * (k * k % 7 + 2)
    store(out, 0, acc)

kernel pick(x, out):
    whole, acc = load(x, 0, 16384), zeros(1024, float32)
    for k in static_iter(range(128)):
        acc = 1 / (acc + extract(whole, k % 16, 1024))
    store(out, 0, acc)
"""

STEPS = """
kernel steps(a, out, n: int32):
    x, y = load(a, (0, 0), (1, 4096)), load(a, (1, 0), (1, 4096))
    for k in static_iter(range(100)):
        {}
    store(out, (0, 0), x)
    store(out, (1, 0), y)
"""
# A step, in the language and in NumPy; and whether a loop can stand for the steps.
VARIANTS = {
    "two carried": ("x, y = x * 3 + y, x ^ y", None, True),
    "a constant with no rule": ("x = x * (k * k % 11 + 2) + y ^ (k + 1)", None, True),
    "what the step before stored": (
        "store(a, (k + 1, 0), load(a, (k, 0), (1, 4096)) * 3 + x)",
        "a[k + 1] = a[k] * 3 + x",
        True,
    ),
    "a branch": ("if k < n: x = x * 3 + load(a, (k, 0), (1, 4096))", "if k < n: x = x * 3 + a[k]", True),
    "a loop": ("for j in range(n - k): x = (x * 3 + y) ^ j", None, True),
    "a loaded index": (
        "x = x * 3 + load(a, (load(a, (k, 0), ()) & 63, 0), (1, 4096))",
        "x = x * 3 + a[a[k, 0] & 63]",
        True,
    ),
    "a release": (
        "x = x * (k * k % 11 + 2) + y; store(a, (k, 0), x); atomic_add(a, (100, 0), 1)",
        "x = x * (k * k % 11 + 2) + y; a[k] = x; a[100, 0] += 1",
        True,
    ),
    "a middle step's value": ("x = (x * 3 + 1) ^ 5; y = x if k == 50 else y", None, False),
}


def run(kernel, *arguments):
    """Returns whether it has been rolled."""
    kernel(*arguments, grid=1)
    return "# after reroll runs" in kernel.emit("passes", *arguments)


@pytest.mark.devices("sm_90a", "cuda")
@pytest.mark.parametrize("variant", VARIANTS)
def test_steps(device, variant):
    step, in_numpy, is_rolled = VARIANTS[variant]
    a, out = np.random.default_rng(0).integers(0, 1000, (101, 4096), np.int32), np.zeros((2, 4096), np.int32)
    want = {"a": a.copy(), "x": a[0].copy(), "y": a[1].copy(), "n": 7}
    for k in range(100):
        exec(in_numpy or step, {"k": k}, want)
    assert run(device.load(STEPS.format(step)).steps, a, out, 7) == is_rolled
    np.testing.assert_array_equal(out, [want["x"], want["y"]])
    np.testing.assert_array_equal(a, want["a"])


def test_an_elimination(device):
    a = np.random.default_rng(0).random((64, 64), np.float32) + 64 * np.eye(64, dtype=np.float32)
    want = a.astype(np.float64)
    for k in range(64):
        want[k + 1 :] -= np.outer(want[k + 1 :, k], want[k]) / want[k, k]
    assert run(device.load(SOURCE).eliminate, a, 64)
    np.testing.assert_allclose(a, want, atol=1e-4)


def test_attention(device):
    q, k, v = (np.random.default_rng(n).normal(0, 0.5, (n, 64)).astype(np.float16) for n in (64, 1024, 1025))
    out, weights = np.zeros((64, 64), np.float32), np.exp(q.astype(np.float64) @ k.T)
    assert run(device.load(SOURCE).attend, q, k, v, out)
    np.testing.assert_allclose(out, weights @ v[:1024] / weights.sum(1, keepdims=True), atol=1e-3)


def test_a_step_is_long_enough_to_keep_its_loads_aligned(device):
    x, out = np.random.default_rng(0).integers(0, 9, 4176).astype(np.float32), np.zeros(4096, np.float32)
    taps = device.load(SOURCE).taps
    assert run(taps, x, out)
    assert (
        taps.emit("passes", x, out).split("# after reroll runs")[1].split("yield")[0].split(" for ")[1].count("load")
        == 4
    )
    np.testing.assert_array_equal(out, sum(x[k : k + 4096] * (k * k % 7 + 2) for k in range(80)))


def test_small_parts_of_a_large_tile_keep_their_constant_positions(device):
    assert "reroll" not in device.load(SOURCE).pick.emit(
        "passes", np.ones(16384, np.float32), np.ones(1024, np.float32)
    )
