"""Arrays that belong to a block."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import TileError


@pytest.mark.parametrize(
    ("shape", "dtype"), [((), "int64"), ((5,), "bool"), ((3, 7), "int16"), ((2, 3, 5), "complex64"), ((9001,), "uint8")]
)
def test_each_call_in_each_block_starts_with_zeros(run, shape, dtype):
    tile = tuple(1 << (extent - 1).bit_length() for extent in shape)
    seen, kept = np.ones((6, 2, *shape), dtype), np.zeros((6, *shape), dtype)
    body = f"""
        at = {(0,) * len(shape)}
        for i in range(2):
            s = scratch({shape}, {dtype})
            store(seen[bid(0), i, ...], at, load(s, at, {tile}))
            store(s, at, full({tile}, bid(0) + 1, {dtype}))
            store(kept[bid(0), ...], at, load(s, at, {tile}))
    """
    run(body, seen=seen, kept=kept, grid=6)
    assert not seen.any()
    assert_array_equal(kept.T, np.broadcast_to(np.arange(1, 7).astype(dtype), kept.T.shape))


def test_accesses_take_effect_in_order(check, rng):
    x, order = rng.integers(-99, 99, (32, 32), dtype=np.int32), rng.permutation(32).astype(np.int32)
    setup = """
        s, t = scratch((32, 33), int32), scratch(40, int32)
        store(s, (0, 0), x)
        turned = load(s.T, (0, 0), (32, 32))
        store_at(s, (0, 1), turned)
        scatter(t[::-1], order, load(s[:, 3], 0, 32))
        for i in range(1, 8):
            store(t, i, t[i - 1] + i)
    """
    s = np.hstack([x[:, :1], x.T])
    t = np.zeros(40, np.int32)
    t[::-1][order] = s[:, 3]
    t[:8] = np.cumsum(range(8))
    cases = {
        "turned": x.T,
        "load_at(s, (30, 30), (4, 4), padding_value=-1)": np.pad(s[30:, 30:], ((0, 2), (0, 1)), constant_values=-1),
        "gather(s, (order, order))": s[order, order],
        "load(t, 0, 64)": np.pad(t, (0, 24)),
        "load(s[32], 0, 2)": np.int32([0, 0]),
        "s.get_raw_memory().load_offset(order + 33)": s[1, order],
        "zeros(t.shape[0] // 5, int32) + s.strides[0]": np.full(8, 33, np.int32),
    }
    check(cases, setup=setup, x=x, order=order)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "float16", "float32", "float64"])
def test_atomics(check, rng, dtype):
    at, x = rng.integers(-1, 8, 256, dtype=np.int32), rng.integers(1, 30, 256).astype(dtype)
    functions = {"add": np.add, "max": np.maximum, "min": np.minimum}
    if "int" in dtype:
        functions |= {"or": np.bitwise_or, "xor": np.bitwise_xor, "and": np.bitwise_and}
    top = f"""
        def updated(atomic, at, x):
            s = scratch(7, {dtype})
            store(s, 0, full(8, 13, {dtype}))
            atomic(s, at, x)
            return load(s, 0, 8)

        def swapped(x):
            s, i = scratch(256, {dtype}), arange(256)
            first = atomic_xchg(s, 255 - i, x)
            atomic_cas(s, i, 7, 100)
            atomic_update(s, i // 2, lambda old: old + 1)
            return first + load(s, 0, 256)
    """
    cases, inside = {}, (at >= 0) & (at < 7)
    for name, function in functions.items():
        cases[f"updated(atomic_{name}, at, x)"] = expected = np.array([13] * 7 + [0], dtype)
        function.at(expected, at[inside], x[inside])
    if dtype != "float16":
        cases["swapped(x)"] = (np.where(x == 7, 100, x)[::-1] + 2 * (np.arange(256) < 128)).astype(dtype)
    check(cases, top=top, at=at, x=x)


def test_tickets_are_all_different(check):
    setup = "s = scratch((), int32)\ntickets = atomic_add(s[None], zeros(512, int32), 1)"
    check(
        {"sorting.sort(tickets)": np.arange(512, dtype=np.int32), "s[()]": np.int32(512)},
        top="import sorting",
        setup=setup,
    )


def test_a_stack(check):
    """Counts the nodes of a tree, with scalars that steer a loop."""
    setup = """
        stack, size, nodes = scratch(9, int32), scratch(1, int32), 0
        store(stack, atomic_add(size, 0, 1), n)
        while size[0] > 0:
            depth = stack[atomic_add(size, 0, -1) - 1]
            if depth > 0:
                store_at(stack, atomic_add(size, 0, 2), full(2, depth - 1, int32))
            nodes += 1
    """
    check({"nodes + sum(zeros(1024, int32) + stack[8])": np.int32(31)}, setup=setup, arrays={"n": 4})


@pytest.mark.parametrize("n", [0, 1, 4])
def test_arrays_pass_through_branches_loops_and_calls(check, n):
    x = np.arange(256, dtype=np.int32) ** 2
    top = """
        def holding(x):
            s = scratch(256, int32)
            store(s, 0, x)
            return s

        def found(x, n):
            while True:
                s = holding(x + n)
                if n % 3 == 0:
                    return s
                n += 1
    """
    setup = """
        old, new = holding(x), scratch(256, int32)
        for _ in range(n):
            store(new, 0, load_at(old, -1, 256) + load_at(old, 1, 256))
            old, new = new, old
            holding(-x)
        either = holding(x + 1) if n else holding(x + 2)
        late, new = found(x, n), holding(-x)
        for i in range(n):
            new = holding(x + i)
    """
    smoothed = x
    for _ in range(n):
        smoothed = np.pad(smoothed, (1, 0))[:-1] + np.pad(smoothed, (0, 1))[1:]
    cases = {
        "load(old, 0, 256)": smoothed,
        "load(either, 0, 256)": x + (1 if n else 2),
        "load(late, 0, 256)": x + -(-n // 3) * 3,
    }
    check(cases, top=top, setup=setup, x=x, arrays={"n": n})


def test_arrays_that_are_done_with_give_up_their_bytes(check):
    top = """
        def reverse(x):
            s = scratch(20000, int32)
            store(s[::-1], 0, x)
            return load_at(s, 20000 - 256, 256) + s[0] + 1
    """
    x = np.arange(256, dtype=np.int32)
    check({"reverse(reverse(reverse(reverse(reverse(x)))))": x[::-1] + 5}, top=top, x=x)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("s = scratch((1024, 1024), float32) # here", "takes 4194304 bytes, but a block has"),
        ("s = scratch((2**31 - 1,) * 8, int64) # here", "use a smaller shape"),
        (
            "s = tuple(scratch(90000, int8) for _ in (1, 2, 3)) # here\nstore(a, 0, s[0][0] + s[1][0] + s[2][0])",
            "in use here",
        ),
        ("s = scratch(a.shape[0], int32) # here", "'shape' must be constant"),
        ("s = scratch(-1, int32) # here", "extents from 0"),
        ("s = scratch(4, int32) if n else a # here", "scratch array"),
        (
            "s = scratch(4, int32)\nfor i in range(n):\n t = scratch(4, int32)\n store(t, 0, s[0]) # here\n s = t",
            "before the loop",
        ),
    ],
)
def test_misuse(run, body, words):
    line = 5 + body[: body.index("# here")].count("\n")
    with pytest.raises(TileError, match=f":{line}:.*{re.escape(words)}"):
        run(body, a=np.zeros(4, np.int32), n=1)


@pytest.mark.devices("emu", "cuda")
def test_scratch_that_leaves_no_room_is_blamed(device):
    size = (227 if device.target == "sm_90a" else 163) * 1024
    module = device.load(f"kernel k(a):\n    s = scratch({size}, int8)\n    store(a, 0, sum(load(s, 0, 8192)))")
    with pytest.raises(TileError, match=r":2:.*scratch arrays take"):
        module.k(np.zeros(1, np.int32), grid=1)


BESIDE_MMAS = """
    @grid(cdiv(a.shape[0], 128), cdiv(b.shape[1], 64))
    kernel k(a, b, c, signs):
        order, parts, counts = scratch(4, int32), scratch((128, 64), float16), scratch(3, int32)
        scatter(order, 3 - arange(4), arange(4))
        acc = zeros((128, 64), float32)
        for step in range(4):
            k = {step}
            acc = mma(load(a, (bid(0), k), (128, 64)), load(b, (k, bid(1)), (64, 64)), acc)
            atomic_add(counts, 1, 1)
        store(parts[::-1], (0, 0), acc.astype(float16))
        atomic_add(counts, where(acc < 0, 0, 2), 1)
        store(c, (bid(0), bid(1)), mma(load(parts, (0, 0), (128, 64)), load(b, (0, 0), (64, 64))))
        store(signs[bid(0), bid(1)], 0, load(counts, 0, 4))
"""


@pytest.mark.parametrize("step", ["step", "order[step]"])
def test_beside_a_pipeline(device, rng, step):
    a, b = (rng.integers(-1, 2, shape).astype(np.float16) for shape in ((512, 256), (256, 128)))
    c, signs = np.zeros((512, 128), np.float32), np.zeros((4, 2, 3), np.int32)
    kernel = device.load(BESIDE_MMAS.format(step=step)).k
    kernel(a, b, c, signs)
    tiles = (a.astype(np.float32) @ b).reshape(4, 128, 2, 64)
    assert_array_equal(c, (tiles[:, ::-1] @ b[:64, :64]).reshape(c.shape))
    negative = (tiles < 0).sum((1, 3))
    assert_array_equal(signs, np.stack([negative, np.full((4, 2), 4), 128 * 64 - negative], -1))
    if device.kind != "cpu":
        explained = kernel.emit("explain", a, b, c, signs)
        assert len(re.findall("from [ab]: .* by the producer", explained)) == 3
        assert step != "step" or "persistent" in explained
