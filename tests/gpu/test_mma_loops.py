"""Loops of MMAs as users write them: each is right, and stays on its fast path."""

import re

import numpy as np
import pytest

from harness import decode, encode
from harness.ptxas import assemble

pytestmark = pytest.mark.devices("emu", "cuda")


def integers(seed, *shape):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float64)


def lines_about(explanation, words):
    return "\n".join(line for line in explanation.splitlines() if words in line)


GRADIENT = """
@grid(cdiv(k.shape[0], 128))
kernel gradient(q, k, shifts, scales, bias, out):
    keys, acc = load(k, (bid(0), 0), (128, 64)), zeros((128, 64), float32)
    for i in range(cdiv(q.shape[0], 64)):
        rows = load(q, (i, 0), (64, 64))
        s = (keys @ rows.T).astype(float32) + load(bias, (bid(0), i), (128, 64))
        s = (s - load(shifts, i, 64)[None, :]) * load(scales, i, 64)[None, :]
        acc += mma(s.astype(q.dtype), rows, zeros((128, 64), float32))
    store(out, (bid(0), 0), acc)
"""


@pytest.mark.parametrize("length", [8, 64, 520])
def test_biases_and_row_statistics_go_through_the_pipeline(device, length):
    q, k, bias = integers(0, length, 64), integers(1, 200, 64), integers(2, 200, length)
    shifts, scales, out = integers(3, length), integers(4, length), np.zeros((200, 64), np.float32)
    kernel = device.load(GRADIENT).gradient
    arguments = (
        *(encode(x, "float16") for x in (q, k)),
        *(x.astype("f4") for x in (shifts, scales)),
        encode(bias, "float16"),
        out,
    )
    kernel(*arguments)
    np.testing.assert_array_equal(out, (k @ q.T + bias - shifts) * scales @ q)
    explanation = kernel.emit("explain", *arguments)
    for name in ("shifts", "scales", "bias"):
        assert "stages" in lines_about(explanation, f"from {name}:"), explanation
    assert device.target != "sm_90a" or "overlapped with the next step's" in explanation


SCALED = """
@grid(cdiv(a.shape[0], 128))
kernel scaled(a, a_scale, b, b_scale, out, steps):
    acc = zeros((128, 64), float32)
    for k in range(steps):
        part = mma(load(a, (bid(0), k), (128, 128)), load(b, (0, k), (64, 128)).T, zeros((128, 64), float32))
        acc += part * (load(a_scale, (bid(0), k), (128, 1)) * load(b_scale, k, ()))
    store(out, (bid(0), 0), acc)
"""


@pytest.mark.parametrize("steps", [-1, 0, 1, 2, 5])
def test_block_scales_are_loaded_a_step_early(device, steps):
    a, b, a_scale, b_scale = integers(0, 150, 640), integers(1, 64, 640), integers(2, 150, 5), integers(3, 5)
    out, kernel = np.ones((150, 64), np.float32), device.load(SCALED).scaled
    arguments = (
        encode(a, "float8_e4m3fn"),
        a_scale.astype("f4"),
        encode(b, "float8_e4m3fn"),
        b_scale.astype("f4"),
        out,
        steps,
    )
    kernel(*arguments)
    weights = (a_scale * b_scale * (np.arange(5) < steps)).repeat(128, 1)
    np.testing.assert_array_equal(out, a * weights @ b.T)
    if device.target == "sm_90a":
        ptx = kernel.emit("ptx", *arguments)
        assert ptx.index("ld.global") < ptx.index("wgmma.mma_async") and not re.search(r"add(\.rn)?\.f32", ptx)


SOFTMAX = """
kernel softmax(x, out):
    row = load(x, (0, 0), (4, 1024))
    weights = exp(row - max(row, axis=1, keepdims=True))
    store(out, (0, 0), (weights / sum(weights, axis=1, keepdims=True)).astype(out.dtype))
"""


@pytest.mark.parametrize(("dtype", "limit"), [("bfloat16", 2**-8 * 1.01), ("float32", 2**-20)])
def test_exp_is_as_accurate_as_the_result_can_show(device, dtype, limit):
    x = np.random.default_rng(0).uniform(-80, 0, (4, 1024)).astype(np.float32)
    x[:, 0], x[0, 1], x[1, 1] = 0, -np.inf, -88  # the last gives a subnormal
    x[1, 2:] -= 20
    out, kernel = encode(np.ones(x.shape), dtype), device.load(SOFTMAX).softmax
    kernel(x, out)
    weights = np.exp(x.astype(np.float64))
    least = 2.0 ** (-134 if dtype == "bfloat16" else -147)
    np.testing.assert_allclose(decode(out), weights / weights.sum(1, keepdims=True), rtol=limit, atol=least)
    assert ("relax_math" in kernel.emit("passes", x, out)) == (dtype == "bfloat16")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("byte", [np.int8, np.uint8])
@pytest.mark.parametrize(("mask", "zero"), [(15, 8), (127, 127), (127, 0.5), (-1, 3), (-1, 200)])
def test_unpacked_bytes_lose_their_zero_point_exactly(device, dtype, byte, mask, zero):
    masked = "tile" if mask < 0 else f"(tile & {mask})"
    source = f"kernel k(x, out):\n    tile = load(x, 0, 256)\n    store(out, 0, {masked}.astype(out.dtype) - {zero})\n"
    x, out = np.arange(256).astype(byte), encode(np.zeros(256), dtype)
    device.load(source).k(x, out)
    np.testing.assert_array_equal(decode(out), decode(encode((x.astype(int) & mask) - zero, dtype)))


@pytest.mark.parametrize("elsewhere", ["x.shape[0]", "-1", "3"])
@pytest.mark.parametrize("count", [-5, 70, 300])
def test_indices_that_pass_through_where(device, elsewhere, count):
    source = f"""
kernel gram(x, out, count):
    acc, columns = zeros((64, 64), float32), arange(64, dtype=int32)[None, :]
    for step in range(3):
        rows = step * 64 + arange(64, dtype=int32)
        tile = gather(x, (where(rows < count, rows, {elsewhere})[:, None], columns))
        acc += (tile.T @ tile).astype(float32)
    store(out, (0, 0), acc)
"""
    x, out, kernel = integers(0, 100, 64), np.zeros((64, 64), np.float32), device.load(source).gram
    kernel(encode(x, "float16"), out, count)
    rows = np.where(np.arange(192) < count, np.arange(192), 3 if elsewhere == "3" else 100)
    taken = x[rows[rows < 100]]
    np.testing.assert_array_equal(out, taken.T @ taken)
    assert "stages" in kernel.emit("explain", encode(x, "float16"), out, count)


@pytest.mark.devices("sm_90a")
def test_a_lone_warpgroup_with_a_softmax_shares_its_multiprocessor(device):
    q = encode(integers(0, 1, 1, 192, 128), "bfloat16")
    explanation = device.load("kernels.attention").attention.emit("explain", q, q, q, q.copy(), TM=64, TN=128)
    assert int(re.search(r"(\d+) bytes of shared memory", explanation)[1]) <= 113 * 1024


CROWDED = {
    "rows with statistics": """
@grid(cdiv(q.shape[0], 256))
kernel k(q, keys, out, totals):
    mine, rows = load(q, (bid(0), 0), (256, 128)), bid(0) * 256 + arange(256, dtype=int32)[:, None]
    acc, total = zeros((256, 128), float32), zeros((256, 1), float32)
    for j in range(cdiv(keys.shape[0], 128)):
        tile = load(keys, (j, 0), (128, 128))
        s = mma(mine, tile.T, zeros((256, 128), float32))
        s = where(j * 128 + arange(128, dtype=int32)[None, :] <= rows, s, 0)
        if j % 2 == 0:
            total += sum(s, axis=1, keepdims=True)
        acc = mma(s.astype(q.dtype), tile, acc)
    store(out, (bid(0), 0), acc)
    scatter(totals, rows[:, 0], total[:, 0])
""",
    "two sums, by columns": """
@grid(cdiv(q.shape[0], 256))
kernel k(q, keys, out, totals):
    first = second = zeros((128, 256), float32)
    for j in range(2):
        tile = load(q, (bid(0), j), (256, 64)).T
        first = mma(load(keys, (0, j), (128, 64)), tile, first)
        second = mma(load(keys, (1, j), (128, 64)), tile, second)
    store(out, (bid(0), 0), (first * second).T)
    store(totals, bid(0), max(first, axis=0))
""",
}


@pytest.mark.parametrize("kind", CROWDED)
def test_accumulators_beyond_the_registers_are_made_in_halves(device, kind):
    q, keys = integers(0, 300, 128), integers(1, 330, 128)
    out, totals, kernel = np.ones((300, 128), np.float32), np.ones(300, np.float32), device.load(CROWDED[kind]).k
    arguments = encode(q, "float16"), encode(keys, "float16"), out, totals
    kernel(*arguments)
    s = q @ keys.T
    if kind == "rows with statistics":
        s = np.tril(s)
        wanted = s @ keys, s[:, :128].sum(1) + s[:, 256:].sum(1)
    else:
        wanted = s[:, :128] * s[:, 128:256], s[:, :128].max(1)
    np.testing.assert_array_equal(out, wanted[0])
    np.testing.assert_array_equal(totals, wanted[1])
    assert "after halve_block" in kernel.emit("passes", *arguments)
    assemble(kernel.emit("ptx", *arguments), may_spill=device.target != "sm_90a")


def test_an_occupancy_that_would_spill_is_set_aside(device):
    source = "kernel k(x):\n    t = load(x, 0, 16384)\n    store(x, 0, t / sum(t))\n"
    kernel, x = device.load(source).k, np.ones(16384, np.float32)
    assert "occupancy=6 is set aside" in kernel.emit("explain", x, num_warps=8, occupancy=6)
    assert "aside" not in kernel.emit("explain", x, num_warps=8, occupancy=2)
    assemble(kernel.emit("ptx", x, num_warps=8, occupancy=6), may_spill=False)


@pytest.mark.devices("sm_90a")
@pytest.mark.parametrize("mode", ["None", "RoundingMode.FULL"])
def test_a_rounding_mode_keeps_exp_accurate(device, mode):
    source = f"kernel k(x, y):\n    store(y, 0, exp(load(x, 0, 256), rounding_mode={mode}).astype(float16))\n"
    passes = device.load(source).k.emit("passes", np.zeros(256, np.float32), np.zeros(256, np.float16))
    assert ("after relax_math" in passes) == (mode == "None")


COUNTED = """
kernel k(a, b, c, n):
    acc = zeros((128, 128), float32)
    for i in range({trips}):
        acc = mma(load(a, (0, i), (128, 64)), load(b, (i, 0), (64, 128)), acc)
    store(c, (0, 0), acc.astype(c.dtype))
"""


@pytest.mark.parametrize("n", [0, 2])
def test_a_loop_that_may_not_run_is_not_serialized_before_a_misaligned_store(device, n):
    """The harness fails on the assembler's warning."""
    a, b, c = integers(0, 70, 128), integers(1, 128, 40), np.ones((70, 37), np.float16)
    device.load(COUNTED.format(trips="n")).k(a.astype("f2"), b.astype("f2"), c, n, grid=1)
    np.testing.assert_array_equal(c, (a[:, : 64 * n] @ b[: 64 * n])[:, :37])


@pytest.mark.devices("sm_90a")
def test_a_loop_over_the_ceiling_of_an_extent_is_known_to_run(device):
    a, b, c = integers(0, 70, 8).astype("f2"), integers(1, 8, 40).astype("f2"), np.ones((70, 40), np.float16)
    kernel = device.load(COUNTED.format(trips="cdiv(a.shape[1], 64)")).k
    kernel(a, b, c, 0, grid=1)
    np.testing.assert_array_equal(c, a @ b)
    assert "starts_sum" in kernel.emit("passes", a, b, c, 0)
