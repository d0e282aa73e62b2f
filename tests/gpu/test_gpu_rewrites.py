"""Loops, atomics and products that the GPU generator rearranges: each is right, and is rearranged."""

import re

import numpy as np
import pytest

from harness import decode, encode

pytestmark = pytest.mark.devices("emu", "cuda")


def integers(seed, *shape, dtype=np.float32):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


RECURRENCE = """
kernel recur(x, order, out, steps: int):
    state = zeros((1, 128), int32)
    for t in range(steps):
        row = load(order, t, (), check_bounds=False)
        state = state * 3 + load(x, (row, 0), (1, 128), check_bounds=False) // (t + 1)
        store(out, (t, 0), state)
"""


def test_grouped_iterations_keep_their_order_at_every_trip_count(device):
    kernel = device.load(RECURRENCE).recur
    x, order = integers(0, 40, 128, dtype=np.int32) * 50, np.random.default_rng(1).permutation(40).astype(np.int32)
    for steps in [-1, *range(19), 31, 32, 40]:
        out, wanted, state = np.zeros_like(x), np.zeros_like(x), 0
        kernel(x, order, out, steps)
        for t in range(steps):
            wanted[t] = state = state * 3 + x[order[t]] // (t + 1)
        np.testing.assert_array_equal(out, wanted)
    moves = re.findall(r"\b(ld|st)\.global", kernel.emit("ptx", x, order, out, 1))
    assert moves.index("st") >= 16  # eight steps' two loads


def test_a_load_stays_behind_the_store_that_it_reads(device):
    source = """
kernel add_up(x, out):
    for t in range(out.shape[0]):
        store(out, (t, 0), load(x, (t, 0), (1, 128)) + 1)
"""
    memory = np.zeros((21, 128), np.int32)
    device.load(source).add_up(memory[:-1], memory[1:])
    np.testing.assert_array_equal(memory, np.arange(21)[:, None] + np.zeros(128))


ADD_ROWS = """
kernel add_rows(x, rows, out, shift: int):
    at = (load(rows, 0, 16)[:, None], arange(128, dtype=int32)[None, :] + shift)
    atomic_add(out, at, load(x, (0, 0), (16, 128)))
"""


@pytest.mark.parametrize("shift", [0, 3, -8])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_atomic_additions_go_in_vectors(device, dtype, shift):
    x, rows, wanted = integers(0, 16, 128), np.arange(16, dtype=np.int32) % 6, np.zeros((5, 104))
    out = encode(wanted, dtype)
    arguments = (encode(x, dtype), rows, out[:, :99], shift)
    kernel = device.load(ADD_ROWS).add_rows
    kernel(*arguments, grid=2)
    for (i, j), value in np.ndenumerate(x):
        if rows[i] < 5 and 0 <= j + shift < 99:
            wanted[rows[i], j + shift] += 2 * value
    np.testing.assert_array_equal(decode(out), wanted)
    ptx = kernel.emit("ptx", *arguments)
    if device.target == "sm_90a":
        assert any(word.startswith("red.") and ".v4." in word for word in ptx.split())
    else:
        assert ("f16x2" in ptx) == (dtype == "float16")


HALVES = """
kernel update(x, cells, old):
    at = arange(256, dtype=int32)
    store(old, (bid(0), 0), {function}(cells, (at % 7 - 1) * bid(0), load(x, 0, 256), mask=at < {count})[None])
"""


@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize("function", [np.add, np.minimum, np.maximum])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_sixteen_bit_atomics_work_on_words_and_spare_their_neighbours(device, dtype, function, count):
    x, wanted = integers(0, 256) + (np.arange(256) == 0) * 5, np.ones(5)
    memory, old = encode(np.ones(7), dtype), encode(np.full((2, 256), 9), dtype)
    memory.view(np.uint16)[[0, 6]] = 0xFFA5  # a NaN that arithmetic would change
    kernel = device.load(HALVES.format(function=f"atomic_{function.__name__[:3]}", count=count)).update
    arguments = (encode(x, dtype), memory[1:6], old)
    kernel(*arguments, grid=2)
    for at in (np.zeros(count, int), np.arange(count) % 7 - 1):
        function.at(wanted, at[(at >= 0) & (at < 5)], x[:count][(at >= 0) & (at < 5)])
    np.testing.assert_array_equal(decode(memory[1:6]), wanted)
    np.testing.assert_array_equal(memory.view(np.uint16)[[0, 6]], 0xFFA5)
    np.testing.assert_array_equal(decode(old)[:, count:], 0)
    assert count > 1 or decode(old)[:, 0].tolist() == [1, 0]
    atomics = [word for word in kernel.emit("ptx", *arguments).split() if word.startswith(("atom.", "red."))]
    assert atomics and all(word.endswith(".cas.b32") for word in atomics)


COUNTS = {
    "once": ("atomic_add(counts, load(x, bid(0), 512), 2)", True),
    "looped": ("for i in range(4):\n        atomic_add(counts, load(x, 4 * bid(0) + i, 128), 2)", True),
    "branch": ("if bid(0) < 3:\n        atomic_add(counts.slice(0, 0, 9999), load(x, bid(0), 512), 2)", True),
    "read back": ("atomic_add(counts, load(x, bid(0), 512), 2)\n    store(x, 9, load(counts, 0, 512))", False),
}


@pytest.mark.parametrize("bins", [1, 300, 512, 513, 5000])
@pytest.mark.parametrize("variant", COUNTS)
def test_counts_gather_in_shared_memory(device, variant, bins):
    body, is_gathered = COUNTS[variant]
    x, memory = np.random.default_rng(0).integers(-2, bins + 2, 1536, np.int32), np.ones(2 * bins, np.int32)
    kernel = device.load(f"kernel count(x, counts):\n    {body}").count
    kernel(x, memory[::2], grid=3)
    np.testing.assert_array_equal(memory[::2], 1 + 2 * np.bincount(x[(x >= 0) & (x < bins)], minlength=bins))
    np.testing.assert_array_equal(memory[1::2], 1)
    assert ("red.shared" in kernel.emit("ptx", x, memory[::2])) == is_gathered


CROWDED = """
kernel crowded(a, counts, c, steps: int):
    kept = tuple(load(a, (i, 0), (32, 32)) for i in range(ByTarget(sm_90=108, default=76)))
    acc = zeros((32, 32), float32)
    for k in range(steps):
        for x in kept:
            acc = mma(x, ones((32, 32), float16) + load(a, (k, 0), (32, 32)), acc)
        atomic_add(counts, arange(128, dtype=int32) * k % 8, 1)
    store(c, (0, 0), acc)
"""


def test_counts_give_way_when_shared_memory_is_short(device):
    arguments = (np.ones((32, 32), np.float16), np.zeros(8, np.int32), np.zeros((32, 32), np.float32), 2)
    kernel = device.load(CROWDED).crowded
    kernel(*arguments)
    np.testing.assert_array_equal(arguments[1], [128 + 16] + [16] * 7)
    np.testing.assert_array_equal(arguments[2], 32 * 3)
    assert "red.shared" not in kernel.emit("ptx", *arguments)


LARGE_PRODUCT = """
kernel product(a, b, c):
    acc = {first}
    for k in range(cdiv(a.shape[1], 32)):
        x, y = load(a, (0, k), (256, 32)), load(b, (k, 0), (32, 256))
        {step}
    store(c, (0, 0), {result})
"""
ZEROS, ADD = "zeros((256, 256), float32)", "acc = mma(x, y, acc)"
LARGE_PRODUCTS = {
    "plain": (ZEROS, ADD, "acc", lambda ab, c: ab, False),
    "onto c": ("load(c, (0, 0), (256, 256))", ADD, "acc + 1", lambda ab, c: ab + c + 1, False),
    "scaled": (ZEROS, f"acc += mma(x, y, {ZEROS}) * 2", "acc", lambda ab, c: 2 * ab, False),
    "nested": (ZEROS, f"for _ in range(b.shape[0] - 70):\n            {ADD}", "acc", lambda ab, c: 2 * ab, False),
    "symmetric": (ZEROS, ADD, "acc + acc.T", lambda ab, c: ab + ab.T, True),
    "centred": (ZEROS, ADD, "acc - sum(acc, 0, keepdims=True)", lambda ab, c: ab - ab.sum(0), True),
}


@pytest.mark.parametrize("variant", LARGE_PRODUCTS)
def test_a_large_accumulator_is_summed_piece_by_piece(device, variant):
    first, step, result, reference, needs_workspace = LARGE_PRODUCTS[variant]
    a, b, c = integers(0, 200, 72, dtype=np.float16), integers(1, 72, 200, dtype=np.float16), integers(2, 200, 200)
    wanted = reference(a.astype(np.float64) @ b, c.copy())
    kernel = device.load(LARGE_PRODUCT.format(first=first, step=step, result=result)).product
    kernel(a, b, c)
    np.testing.assert_array_equal(c, wanted)
    explanation = kernel.emit("explain", a, b, c)
    piece = "128,128" if variant == "scaled" else "256,128"  # that one has two accumulators
    assert f"mma of float32[{piece}]" in explanation and ("workspace" in explanation) == needs_workspace


@pytest.mark.parametrize("to", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_every_byte_becomes_its_float(device, dtype, to):
    x, out = np.arange(256).astype(dtype), encode(np.full(256, np.nan), to)
    kernel = device.load("kernel widen(x, out):\n    store(out, 0, load(x, 0, 256).astype(out.dtype))").widen
    kernel(x, out)
    np.testing.assert_array_equal(decode(out), x)
    assert not np.signbit(decode(out)[0])
    assert not any(word.startswith("cvt.rn.") and word[-3] in "su" for word in kernel.emit("ptx", x, out).split())


SCALED_WEIGHTS = """
kernel product(a, w, scales, c, TM: Constant[int]):
    acc = zeros((TM, 64), float32)
    for k in range(cdiv(a.shape[1], 32)):
        weights = load(w, (k, 0), (32, 64)).astype(float16) * load(scales, (k, 0), (1, 64))
        acc = mma(load(a, (0, k), (TM, 32)), weights, acc)
    store(c, (0, 0), acc)
"""


@pytest.mark.parametrize("rows", [4, 16, 128])
def test_unpacked_weights_stay_in_registers(device, rows):
    a, w = integers(0, rows - 1, 96, dtype=np.float16), integers(1, 96, 48, dtype=np.int8)
    arguments = (a, w, integers(2, 3, 48, dtype=np.float16), np.zeros((rows - 1, 48), np.float32), rows)
    kernel = device.load(SCALED_WEIGHTS).product
    kernel(*arguments)
    np.testing.assert_array_equal(arguments[3], a.astype(np.float64) @ (w * arguments[2].repeat(32, 0)))
    explanation = kernel.emit("explain", *arguments)
    assert explanation.count("by the producer") == 3
    assert (f"[64,{rows}]: wgmma" in explanation) == (device.target == "sm_90a" and rows >= 8)


GATHERED_ROWS = """
kernel product(x, ids, w, c, TM: Constant[int], TK: Constant[int]):
    plane, row = divmod(load(ids, 0, TM)[:, None], x.shape[1])
    acc = zeros((TM, 16), float32)
    for shift in range(-1, 2):
        for k in range(cdiv(x.shape[2], TK)):
            patch = gather(x, (plane, row + shift, k * TK + arange(TK, dtype=int32)[None, :]))
            acc = mma(patch, load(w, (k, 0), (TK, 16)), acc)
    store(c, (0, 0), acc)
"""


@pytest.mark.parametrize(("rows", "depth"), [(64, 16), (64, 32), (128, 64), (64, 256), (256, 128)])
def test_rows_gathered_on_several_axes(device, rows, depth):
    x, w = integers(0, 3, 5, 144, dtype=np.float16)[..., :141], integers(1, 141, 16, dtype=np.float16)
    ids, c = np.random.default_rng(2).integers(-5, 20, rows, np.int32), np.zeros((rows, 16), np.float32)
    kernel = device.load(GATHERED_ROWS).product
    kernel(x, ids, w, c, rows, depth)
    padded = np.pad(x.astype(np.float64), ((1, 1), (1, 1), (0, 0)))
    np.testing.assert_array_equal(c, sum(padded[ids // 5 + 1, ids % 5 + shift] for shift in range(3)) @ w)
    assert "from x: cp.async, by the producer" in kernel.emit("explain", x, ids, w, c, rows, depth)


FLAT_PRODUCT = """
kernel product(a, b, c, n: int, k: int):
    i, j, depths = arange(64, dtype=int32)[:, None], arange(32, dtype=int32)[None, :], arange(64, dtype=int32)
    acc = zeros((64, 32), float32)
    for start in range(0, k, 64):
        inner = start + depths
        x = gather(a, i * k + inner[None, :], mask=inner[None, :] < k)
        acc = mma(x, gather(b, inner[:, None] * n + j, mask=(inner[:, None] < k) & (j < n)), acc)
    store(c, (0, 0), acc)
"""


@pytest.mark.parametrize(("n", "k"), [(32, 640), (24, 136), (20, 132), (31, 77)])
def test_flat_offsets_are_copied_wherever_they_turn_out_aligned(device, n, k):
    a, b = integers(0, 56, k, dtype=np.float16), integers(1, k, n, dtype=np.float16)
    arguments = (a.ravel(), b.ravel(), np.zeros((56, n), np.float32), n, k)
    kernel = device.load(FLAT_PRODUCT).product
    kernel(*arguments)
    np.testing.assert_array_equal(arguments[2], a.astype(np.float64) @ b)
    assert kernel.emit("explain", *arguments).count("cp.async where a run-time test") == 2


# With a loop for each element, and every register in use, the assembler of driver 580 lost a term of this mask.
LOWEST = """
kernel lowest(a, least, out, shift: int):
    i, j = arange(128, dtype=int32)[:, None], arange(256, dtype=int32)[None, :]
    sums = mma(load(a, (0, 0), (128, 16)), ones((16, 256), float32), ones((128, 256), float32))
    atomic_min(least, (i + bid(0) % 2 * 128, j + 2), sums, mask=j + shift < j, memory_order=MemoryOrder.RELAXED)
    store(out, (0, bid(0)), sums)
"""


def test_atomic_minima_of_a_full_register_file(device):
    a, least, out = integers(0, 128, 97), np.full((205, 256), 100, np.float32), np.zeros((73, 256), np.float32)
    device.load(LOWEST).lowest(a, least, out, -3)
    np.testing.assert_array_equal(least[:128, 2:], a[:, :16].sum(1, keepdims=True) + np.ones(254))


# The assembler pairs the comparisons, and after the atomic it would unpack the wrong halves of `kept`.
CHOSEN = """
kernel chosen(x, y, backwards, counts, out, shift: int):
    values = load(x, 0, 1024)
    whole = floor(minimum(maximum(values, -3), 3))
    store(backwards, 0, whole)
    again = load(backwards, 0, 1024)
    store(backwards, 0, (whole <= -2).astype(float16))
    kept = load_at(y, shift, 1024)
    counts.tiled_view((16, 32)).atomic_store_add((0, 0), ones((16, 32), bfloat16))
    store(out, 0, where(again.astype(bool), kept, (values.astype(int32) % 7 - 3).astype(float16)))
"""


def test_high_halves_are_taken_by_shifts(device):
    x, y = integers(0, 1024, dtype=np.float16), np.arange(2048, dtype=np.float16)
    arguments = (x, y, y[::-1], encode(np.zeros((16, 32)), "bfloat16"), np.zeros(1008, np.float16), 6)
    kernel = device.load(CHOSEN).chosen
    kernel(*arguments)
    np.testing.assert_array_equal(arguments[4], np.where(x[:1008] != 0, np.arange(6, 1014), -3))
    ptx = kernel.emit("ptx", *arguments)
    assert "shr.u32 high" in ptx and not re.search(r"mov.b32\s+\{[^,]*, %", ptx)


FIXED_LEFT = """
kernel attend(q, out, steps: int, held: Constant):
    query = maximum(load(q, (0, 0), (64, 64), padding_mode=PaddingMode.NAN), -5).astype(held)
    peak, acc, i = ones((64, 1), float32), ones((64, 64), float32), arange(64, dtype=int32)
    for step in range(1, steps):
        scores = mma(query.astype(float16), (acc.astype(int32) % 7 - 3).astype(float16), zeros((64, 64), float32))
        scores += where(i[:, None] + bid(0) * 16 >= i[None, :] + bid(0) - 3, float32(0), -99)
        peak = maximum(peak, max(scores, axis=1, keepdims=True))
        acc = mma(maximum(scores - peak + 6, -2).astype(float16), ones((64, 64), float16), acc)
    store(out, (0, 0), peak)
"""


def left_registers(ptx):
    return [re.findall(r"%r\d+", words) for words in re.findall(r"wgmma.mma_async.*\}, \{(.*)\}", ptx)]


@pytest.mark.parametrize(("held", "copied"), [(np.float32, True), (np.float16, False)])
def test_a_fixed_left_operand_lasts_through_its_loop(device, held, copied):
    q, out = integers(0, 64, 64), np.zeros((64, 1), np.float32)
    kernel = device.load(FIXED_LEFT).attend
    kernel(q, out, 4, held)
    peak, acc = np.ones((64, 1)), np.ones((64, 64))
    for _ in range(3):
        scores = q @ (acc % 7 - 3) - 99 * (np.arange(64)[:, None] < np.arange(64) - 3)
        peak = np.maximum(peak, scores.max(1, keepdims=True))
        acc = acc + np.maximum(scores - peak + 6, -2).sum(1, keepdims=True)
    np.testing.assert_array_equal(out, peak)
    if device.target == "sm_90a":
        ptx = kernel.emit("ptx", q, out, 4, held)
        assert ("activemask" in ptx) == copied
        assert copied or len(left_registers(ptx)) == 4  # those of the second product


@pytest.mark.parametrize("reused", [False, True])
def test_a_left_operand_is_copied_only_if_it_is_used_again(device, reused):
    source = """
kernel chain(a, b, out, again, reused: Constant[bool]):
    right = load(b, (0, 0), (64, 64))
    left = -(load(a, (0, 0), (64, 64)) @ right)
    store(out, (0, 0), left @ right)
    if reused:
        store(again, (0, 0), left)
"""
    a, b = integers(0, 64, 64, dtype=np.float16), np.eye(64, k=1, dtype=np.float16)
    arguments = (a, b, np.zeros_like(a), np.zeros_like(a), reused)
    kernel = device.load(source).chain
    kernel(*arguments)
    np.testing.assert_array_equal(arguments[2], -(a @ b) @ b)
    np.testing.assert_array_equal(arguments[3], -(a @ b) * reused)
    if device.target == "sm_90a":
        ptx = kernel.emit("ptx", *arguments)
        assert left_registers(ptx) and ("activemask" in ptx) == reused


def test_a_float64_product_too_large_for_the_registers_is_split(device):
    source = """
kernel update(a, b, c, out, peaks):
    product = mma(load(a, (0, 0), (128, 16)), load(b, (0, 0), (16, 256)), load(c, (0, 0), (128, 256)))
    store(peaks, (0, 0), max(product, axis=1, keepdims=True))
    store(out, (0, 0), transpose(product))
"""
    a, b, c = (integers(i, *shape, dtype=np.float64) for i, shape in enumerate([(128, 16), (16, 256), (128, 256)]))
    arguments = (a, b, c, np.zeros((256, 128)), np.zeros((128, 1)))
    kernel = device.load(source).update
    kernel(*arguments)
    np.testing.assert_array_equal(arguments[3], (a @ b + c).T)
    np.testing.assert_array_equal(arguments[4][:, 0], (a @ b + c).max(1))
    assert "float64[128,256]" not in kernel.emit("explain", *arguments)


CONTENDED = """
kernel contended(signs, counts, products, ones_out, old, shift: int):
    chosen = signs.tiled_view((8, 2), traversal_steps=(8, 1)).load((0, shift - 1))
    running = cumprod(where(chosen > 0, full((), 1, float32), -1), axis=0, reverse=True)
    before = atomic_add(counts, (bid(0), arange(8, dtype=int32) ^ 6), full((8,), 1, bfloat16))
    store(products, (bid(0), 0), running)
    store(ones_out, (bid(0), 0), full((16, 32), 1, uint16))
    store(old, (bid(0),), before)
"""


def test_lanes_that_contend_for_a_word_leave_their_loop_together(device):
    signs, first = integers(0, 8, 3), integers(1, 1, 6)
    counts, products, old = encode(first, "bfloat16"), np.zeros((8, 2), np.float32), encode(np.zeros(8), "bfloat16")
    arguments = (signs, counts, products, np.zeros((16, 31), np.uint16), old, 2)
    kernel = device.load(CONTENDED).contended
    kernel(*arguments)
    np.testing.assert_array_equal(decode(counts), first + 1)
    np.testing.assert_array_equal(decode(old)[2:], first[0, np.arange(2, 8) ^ 6])
    np.testing.assert_array_equal(products, np.where(signs[::-1, 1:] > 0, 1, -1).cumprod(0)[::-1])
    to_loop_end = kernel.emit("ptx", *arguments).rsplit(".cas.", 1)[1].split("bra")[0]
    vote = re.search(r"vote.sync.any.pred\s+(%p\d+)", to_loop_end)
    assert vote and to_loop_end.split()[-1].lstrip("@!") == vote[1]
