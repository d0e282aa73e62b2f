"""What the GPU's memory model asks of generated code. The emulator reports an order that is missing."""

import re
import sys

import numpy as np
import pytest

from harness import Expr, encode
from harness.devices import Place
from harness.kernels import open_device
from harness.sanitizers import preloaded
from harness.tools import run_program
from random_kernels.mutants import PROTECTIONS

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


ORDERS = """
def spin(flag):
    while atomic_add(flag, 0, 0, memory_order=MemoryOrder.RELAXED) == 0:
        pass

def product(a, b):
    return mma(load(a, (0, 0), (64, 64)), load(b, (0, 0), (64, 64)), zeros((64, 64), float32))

def by_atomic(flag):
    atomic_add(flag, 0, 0, memory_order=MemoryOrder.ACQUIRE)

def by_load(flag):
    load(flag, 0, (), memory_order=MemoryOrder.ACQUIRE, memory_scope=MemoryScope.DEVICE)

def by_default(flag):
    atomic_add(flag, 0, 0)

def by_tile(flag):
    atomic_add(flag, arange(4, dtype=int32), 0)

kernel acquire_then_multiply(flag, a, b, c, acquire: Constant):
    spin(flag)
    acquire(flag)
    store(c, (0, 0), product(a, b))

kernel acquire_then_copy(flag, a, b, c, acquire: Constant):
    spin(flag)
    acquire(flag)
    store(c, (0, 0), load(a, (0, 0), (64, 64)).astype(float32))

def release(flag):
    atomic_xchg(flag, 0, 1, memory_order=MemoryOrder.RELEASE, memory_scope=MemoryScope.SYS)

kernel copy_then_release(flag, a, b, c, place):
    t = load(a, (0, 0), (64, 64))
    release(flag)
    store(c, (0, 0), t.astype(float32))

kernel multiply_then_release(flag, a, b, c, place):
    left, right = load(a, (0, 0), (64, 64)), load(b, (0, 0), (64, 64))
    release(flag)
    store(c, (0, 0), mma(left, right, zeros((64, 64), float32)))

kernel index_then_release(flag, a, b, c, place):
    i = load(place, 0, ())
    release(flag)
    store(c, (0, 0), mma(load(a, (i, 0), (64, 64)), load(b, (0, 0), (64, 64)), zeros((64, 64), float32)))
"""


def operands():
    a, b = (integers(seed, 64, 64).astype(np.float16) for seed in range(2))
    return a, b, np.zeros((64, 64), np.float32)


@pytest.mark.parametrize("acquire", ["by_atomic", "by_load", "by_default", "by_tile"])
@pytest.mark.parametrize("work", ["multiply", "copy"])
def test_an_acquire_whose_result_is_unused_orders_what_follows(device, work, acquire):
    a, b, c = operands()
    device.load(ORDERS)[f"acquire_then_{work}"](np.ones(4, np.int32), a, b, c, Expr(acquire))
    np.testing.assert_array_equal(c, a @ b if work == "multiply" else a)


@pytest.mark.parametrize("work", ["copy", "multiply", "index"])
def test_a_release_orders_earlier_loads(device, work):
    a, b, c = operands()
    device.load(ORDERS)[f"{work}_then_release"](np.zeros(1, np.int32), a, b, c, np.zeros(1, np.int32))
    np.testing.assert_array_equal(c, a if work == "copy" else a @ b)


@pytest.mark.devices("emu")
def test_the_producers_loads_are_over_before_a_release(device):
    module, arguments = device.load(ORDERS), (np.zeros(1, np.int32), *operands(), np.zeros(1, np.int32))
    assert module.index_then_release.emit("ptx", *arguments).count("ld.global") == 1
    steps = re.findall(r"_wait\.parity|atom\.|mma[._]a?sync", module.multiply_then_release.emit("ptx", *arguments))
    at = steps.index("atom.")
    assert "wait" in steps[at - 1] and "mma" in steps[at + 1]


@pytest.mark.devices("emu")
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_emulator_contracts_multiply_adds(device, dtype):
    module = device.load("""
        kernel residue(x, out):
            t = load(x, 0, 1024)
            square = load(x, 1, 1024)
            store(out, (0, 0), (t * t - square)[None])
            store(out, (1, 0), (square + -(t * t))[None])
            store(out, (2, 0), (square - t * t)[None])
    """)
    step = 2.0 ** -(np.finfo(dtype).nmant // 2 + 2)  # its square is lost beside 1
    x, out = np.repeat(np.array([1 + step, 1 + 2 * step], dtype), 1024), np.zeros((3, 1024), dtype)
    module.residue(x, out)
    np.testing.assert_array_equal(out, np.outer([1, -1, -1], np.full(1024, step**2)))


CHAIN = """
@grid(x.shape[0])
kernel chain(x, out, done, N: Constant[int]):
    row = cumsum(load(x, (bid(0), 0), (1, N)), axis=1)
    while atomic_add(done, 0, 0) < bid(0):
        pass
    store(out, (bid(0), 0), row - max(row))
    atomic_add(done, 0, 1)

@grid(x.shape[0])
kernel pairs(x, out, done, N: Constant[int]):
    row = cumsum(load(x, (bid(0), 0), (1, N)), axis=1)
    atomic_add(done, 0, 1)
    while atomic_add(done, 0, 0) < min(bid(0) + 2, num_blocks(0)):
        pass
    store(out, (bid(0), 0), row - max(row))
"""


@pytest.mark.devices("emu", "cuda")
@pytest.mark.parametrize("name", ["chain", "pairs"])
def test_blocks_with_a_workspace_wait_for_each_other_on_part_of_a_card(device, name):
    x = np.random.default_rng(0).integers(-2, 3, (300 if device.kind == "cuda" else 8, 65536), np.int32)
    out, kernel = np.zeros_like(x), device.load(CHAIN)[name]
    assert "global memory for each block" in kernel.emit("explain", x, out, np.zeros(1, np.int32), 65536)
    kernel(x, out, np.zeros(1, np.int32), 65536)
    np.testing.assert_array_equal(out, x.cumsum(1) - x.cumsum(1).max(1, keepdims=True))


def run_on_the_emulator(case):
    """In a process of its own, since it is to use another build."""
    device = open_device(Place("emu", "sm_90a"))
    if case == "stage":
        test_threads_finish_reading_a_stage_before_it_is_filled_again(device, "bfloat16", "bfloat16", 32)
    elif case in ("copy", "multiply"):
        test_an_acquire_whose_result_is_unused_orders_what_follows(device, case, "by_atomic")
    elif case == "chain":
        test_blocks_with_a_workspace_wait_for_each_other_on_part_of_a_card(device, case)
    else:
        test_a_release_orders_earlier_loads(device, case.removeprefix("release "))


@pytest.mark.parametrize(
    ("protection", "case", "report"),
    [
        ("the fence before a stage's release", "stage", "no proxy fence since warp"),
        ("plain loads before a release", "release copy", "a release follows a read-only load"),
        ("the barrier before a release", "release copy", "a release has no barrier"),
        ("an unused acquire", "copy", "an acquire is dropped"),
        ("the producer's wait for an acquire", "multiply", "an acquire is dropped"),
        ("the producer's fence after an acquire", "multiply", "a TMA load follows it with no proxy fence"),
        ("the queue of blocks", "chain", "deadlock"),
    ],
)
def test_the_emulator_catches_the_lack_of(protection, case, report, tree, tmp_path):
    PROTECTIONS[protection].source()  # an outdated mutant fails even where it cannot be built
    if not tree.build:
        pytest.skip("a mutant is linked from the objects of a build folder")
    PROTECTIONS[protection].build(tree.build, tmp_path)
    env = {"TILE_TEST_BUILD": str(tmp_path), "TILE_TEST_NO_PTXAS": "1", "TILE_CACHE_DIR": "off", **preloaded()}
    assert report in run_program(sys.executable, __file__, case, env=env).err


if __name__ == "__main__":
    run_on_the_emulator(sys.argv[1])
