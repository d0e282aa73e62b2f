"""Atomics: what they return and leave, and that blocks can synchronize through them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import decode, encode

OPERATIONS = {
    "xchg": lambda old, update: update,
    "add": np.add,
    "min": np.fmin,
    "max": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64])
def test_each_operation(check, dtype):
    is_float = np.dtype(dtype).kind == "f"
    names = list(OPERATIONS)[: 4 if is_float else None]
    start = np.array([12, -5, np.nan if is_float else 0, 6, 9, 1]).astype(dtype)
    update = np.array([10, -3, 7, np.nan if is_float else -2, 8, 8, 8, 8]).astype(dtype)
    a, raw = np.tile(start, (len(names), 1)), np.tile(start, (len(names), 1))
    old = np.concatenate([start[:4], np.zeros(4, dtype)])
    cases = {}
    for row, name in enumerate(names):
        cases[f"atomic_{name}(a, ({row}, where(i == 7, -1, i)), update, mask=(i < 4) | (i > 5))"] = old
        cases[f"raw.get_raw_memory().atomic_{name}_offset({row * 6} + i, update, mask=i < 4)"] = old
    check(cases, setup="i = arange(8, dtype=int32)", arrays={"a": a, "raw": raw}, update=update)
    expected = [np.concatenate([OPERATIONS[name](start[:4], update[:4]), start[4:]]) for name in names]
    assert_array_equal(a, expected)
    assert_array_equal(raw, expected)


@pytest.mark.parametrize("dtype", [np.int32, np.uint64, np.float32, np.float64])
def test_compare_and_swap(check, dtype):
    a, raw = np.array([1, 2, 3], dtype), np.array([1, 2, 3, 4], dtype)
    check(
        {
            "atomic_cas(a, i, expected, 50, mask=i != 2)": np.array([1, 2, 30, 40], dtype),
            "raw.get_raw_memory().atomic_cas_offset(i, 2, expected)": np.array([1, 2, 3, 4], dtype),
        },
        setup="i = arange(4, dtype=int32)",
        arrays={"a": a, "raw": raw},
        expected=np.array([1, 20, 30, 40], dtype),
    )
    assert (a.tolist(), raw.tolist()) == ([50, 2, 3], [1, 20, 3, 4])


def test_whole_tiles(run):
    names = ["add", "min", "max", "and", "or", "xor"]
    a = np.full((6, 3), 6, np.int32)
    lines = [f"view.atomic_store_{name}(({row}, 0), update)" for row, name in enumerate(names)]
    run("\n".join(["view = a.tiled_view((1, 4))", "update = astile(((3, 12, -1, 9),), dtype=int32)", *lines]), a=a)
    assert_array_equal(a, [OPERATIONS[name](6, np.int32([3, 12, -1])) for name in names])


def test_contention(run):
    tickets, count, product = np.zeros(5 * 64, np.int32), np.zeros(2, np.int32), np.ones(3, np.uint32)
    halves, brains, extremes = np.zeros(3, np.float16), encode(np.zeros(3), "bfloat16"), np.zeros(2, np.float32)
    body = """
        i = arange(64, dtype=int32)
        drawn = atomic_add(count, i * 0, 1, memory_order=MemoryOrder.RELAXED, memory_scope=MemoryScope.SYS)
        store(tickets, bid(0), drawn)
        atomic_add(count, 1, 1, check_bounds=False)
        atomic_add(halves, i % 4, 1)
        atomic_add(brains, i % 4, 1.0)
        atomic_min(extremes, i * 0, float32(i - 60 * bid(0)))
        atomic_max(extremes, i * 0 + 1, float32(i - 60 * bid(0)))
        atomic_update(product, i % 4, lambda old: old * 3)
    """
    run(body, grid=5, tickets=tickets, count=count, halves=halves, brains=brains, extremes=extremes, product=product)
    assert sorted(tickets) == list(range(320))
    assert (count.tolist(), extremes.tolist()) == ([320, 5], [-240, 63])
    assert halves.tolist() == decode(brains).tolist() == [80] * 3
    assert product.tolist() == [pow(3, 80, 2**32)] * 3


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_extremes_of_narrow_floats(device, dtype):
    kernel = device.load("""
kernel k(x, low, high):
    t, slots = load(x, bid(0), 8), arange(8, dtype=int32) % 4
    atomic_min(low, slots, t)
    atomic_max(high, slots, t)
""").k
    x = np.random.default_rng(0).integers(-99, 99, 32).astype(np.float64)
    x[::5] = np.nan
    low, high = encode(np.full(3, np.nan), dtype), encode(np.zeros(3), dtype)
    kernel(encode(x, dtype), low, high, grid=4)
    columns = x.reshape(8, 4)[:, :3]
    np.testing.assert_array_equal(decode(low), np.nanmin(columns, 0))
    np.testing.assert_array_equal(decode(high), np.maximum(np.nanmax(columns, 0), 0))


def test_update_returns_the_old_value(check):
    a = np.float32([1, np.nan, 3])
    check({"atomic_update(a, arange(4, dtype=int32), lambda x: x * 2)": np.float32([1, np.nan, 3, 0])}, arrays={"a": a})
    assert_array_equal(a, [2, np.nan, 6])


def test_spin_lock(run):
    lock, totals = np.zeros(1, np.int32), np.zeros((32, 32), np.int32)
    body = """
        while atomic_cas(lock, 0, 0, 1, memory_order=MemoryOrder.ACQUIRE, memory_scope=MemoryScope.DEVICE) != 0:
            pass
        store(totals, (0, 0), load(totals, (0, 0), (32, 32), order="F") + bid(0))
        atomic_xchg(lock, 0, 0, memory_order=MemoryOrder.RELEASE)
    """
    run(body, grid=24, lock=lock, totals=totals)
    assert (totals == sum(range(24))).all()


def test_release_and_acquire_pass_a_tile_along(run):
    """Blocks take turns in the order of their tickets, so none waits for one that has yet to start."""
    state, data = np.zeros(2, np.int32), np.zeros(256, np.int32)
    body = """
        grid_dependency_control_wait()
        turn = atomic_add(state, 0, 1)
        while load(state, 1, (), memory_order=MemoryOrder.ACQUIRE, memory_scope=MemoryScope.DEVICE) != turn:
            pass
        seen = load(data, 0, 256, memory_order=MemoryOrder.RELAXED, memory_scope=MemoryScope.BLOCK)
        store(data, 0, seen * 2 + turn)
        store(state, 1, turn + 1, memory_order=MemoryOrder.RELEASE, memory_scope=MemoryScope.DEVICE)
        grid_dependency_control_launch_dependents()
    """
    run(body, grid=6, state=state, data=data)
    assert (data == sum(turn * 2 ** (5 - turn) for turn in range(6))).all()


def test_a_loop_that_reloads_what_an_atomic_changed(run):
    a = np.ones(128, np.int32)
    run("for _ in range(n):\n    atomic_add(a, 127 - arange(128, dtype=int32), load(a, 0, 128))", a=a, n=6)
    assert (a == 64).all()
