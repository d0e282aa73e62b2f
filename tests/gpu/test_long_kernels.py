"""Long kernels give LLVM and the assembler work in proportion to their length."""

import re
from collections import Counter

import numpy as np
import pytest

from harness.ptxas import assemble

SOURCE = """
import sorting

kernel order(a):
    store(a, 0, sorting.argsort(load(a, 0, 2048)))

kernel sums(a, b, c, COUNT: Constant[int], FIXED: Constant[bool] = False):
    first = 0 if FIXED else bid(0)  # stores at fixed places go to TMA
    for i in static_iter(range(COUNT)):
        acc = zeros((128, 128), float32)
        for k in range(num_tiles(a, 1, (128, 64))):
            acc = mma(load(a, (first + i, k), (128, 64)), load(b, (k, 0), (64, 128)), acc)
        store(c, (first + i, 0), acc)

kernel normalized(a, b, c):
    acc = zeros((128, 256), float32)
    for k in range(num_tiles(a, 1, (128, 64))):
        acc = mma(load(a, (bid(0), k), (128, 64)), load(b, (k, 0), (64, 256)), acc)
    weights = exp2(acc - max(acc, axis=1, keepdims=True))
    store(c, (bid(0), 0), weights * (1 / sum(weights, axis=1, keepdims=True)))

kernel eliminate(a, N: Constant[int]):
    x, pivots = load(a, (0, 0), (N, N)), ()
    for k in static_iter(range(N)):
        pivots += (x[k, k],)  # needed later, so that the steps stay unrolled
        x = where(arange(N, dtype=int32)[:, None] > k, x - x[:, k][:, None] * x[k][None, :] / x[k, k], x)
    store(a, (0, 0), x)
    for k, pivot in enumerate(pivots):
        store(a, (k, k), pivot)
"""


def integers(seed, *shape):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float16)


@pytest.mark.devices("sm_80", "sm_90a", "cuda")
@pytest.mark.parametrize(("count", "fixed"), [(4, False), (4, True), (40, False)])
def test_sums_in_a_row_share_their_registers(device, count, fixed):
    sums = device.load(SOURCE).sums
    a, b, c = integers(0, 128 * count, 128), integers(1, 128, 128), np.zeros((128 * count, 128), np.float32)
    ptx = sums.emit("ptx", a, b, c, count, fixed)
    assemble(ptx, may_spill=False)
    assert ptx.count("\n") < 900 * count + 1000
    if count < 8 or device.kind == "cuda":
        sums(a, b, c, count, fixed, grid=1)
        np.testing.assert_array_equal(c, a.astype(np.float32) @ b)


@pytest.mark.devices("sm_90a")
def test_an_epilogue_has_the_registers_of_the_sum(device):
    arguments = integers(0, 128, 128), integers(1, 128, 256), np.zeros((128, 256), np.float32)
    assemble(device.load(SOURCE).normalized.emit("ptx", *arguments), may_spill=False)


def llvm_of(tilec, folder, *arguments, target="sm_90a"):
    (folder / "long.tile").write_text(SOURCE)
    result = tilec(folder / "long.tile", *arguments, f"--target={target}", "--emit=llvm")
    assert result.status == 0, result.err
    return result.out


def test_the_wgmmas_of_an_mma_are_one_statement(tilec, tmp_path):
    llvm = llvm_of(tilec, tmp_path, "sums", "a=float16[:,:]", "b=float16[:,:]", "c=float32[:,:]", "COUNT=1")
    assert [line.count("wgmma.mma_async") for line in llvm.splitlines() if "wgmma.mma_async" in line] == [4]


def test_strength_reduction_gets_few_sums_to_compare(tilec, tmp_path):
    llvm = llvm_of(tilec, tmp_path, "eliminate", "a=float32[:,:]", "N=64")
    assert max(Counter(re.findall(r"= add .*, (-?\d+)$", llvm, re.MULTILINE)).values()) <= 100


def test_an_older_gpus_assembler_gets_no_long_block(tilec, tmp_path):
    pieces = llvm_of(tilec, tmp_path, "order", "a=int32[:]", target="sm_80").split("trap;")
    assert len(pieces) > 2 and max(piece.count("\n") for piece in pieces) < 3000


@pytest.mark.devices("sm_90a", "cuda")
def test_an_unrolled_elimination(device):
    a = np.random.default_rng(0).random((32, 32), np.float32) + 32 * np.eye(32, dtype=np.float32)
    want = a.astype(np.float64)
    for k in range(32):
        want[k + 1 :] -= np.outer(want[k + 1 :, k], want[k]) / want[k, k]
    device.load(SOURCE).eliminate(a, 32, grid=1)
    np.testing.assert_allclose(a, want, atol=1e-4)


CHAIN = """
kernel chain(a, b, c, at: int32):
    acc = ones((64, 64), float32)
    for k in static_iter(range(18)):
        {before}
        acc = mma({left}, load(b, (k, 0), (32, 64)), acc)
    store(c, (0, 0), acc)
"""
CHAINS = {  # each step's left operand, where it starts, and whether the steps are alike
    "plain": ("load(a, (0, k), (64, 32))", lambda k: (0, 32 * k), True),
    "backwards": ("load(a, (at, 17 - k), (64, 32))", lambda k: (64, 32 * (17 - k)), True),
    "offset": ("load(a, (0, at + k - 1), (64, 32))", lambda k: (0, 32 * k), True),
    "taps": ("load_at(a, (at + k // 3 - 1, k % 3 * 8), (64, 32))", lambda k: (k // 3, k % 3 * 8), True),
    "past the end": ("load_at(a, (0, 40 * k), (64, 32))", lambda k: (0, 40 * k), True),
    "computed": ("-load(a, (0, k), (64, 32)) * -1", lambda k: (0, 32 * k), True),
    "squares": ("load_at(a, (0, k * k), (64, 32))", lambda k: (0, k * k), True),
    "one odd step": ("load(a, (int(k == 16), k), (64, 32))", lambda k: (64 * (k == 16), 32 * k), True),
    "two odd steps": ("load(a, (int(k in (3, 16)), k), (64, 32))", lambda k: (64 * (k in (3, 16)), 32 * k), True),
    "unlike": (
        "load(a, (0, k), (64, 32)) if k != 9 else -(0 - load(a, (0, k), (64, 32)))",
        lambda k: (0, 32 * k),
        False,
    ),
}


@pytest.mark.parametrize("variant", CHAINS)
def test_a_chain_of_mmas_whose_steps_are_alike_becomes_a_loop(device, variant):
    left, start, is_rolled = CHAINS[variant]
    a, b, c = integers(0, 128, 576), integers(1, 576, 64), np.zeros((64, 64), np.float32)
    chain = device.load(CHAIN.format(before="pass", left=left)).chain
    assert ("# after reroll\n" in chain.emit("passes", a, b, c, 1)) == is_rolled
    chain(a, b, c, 1, grid=1)
    padded = np.pad(a.astype(np.float32), ((0, 0), (0, 200)))
    lefts = [padded[row : row + 64, column : column + 32] for row, column in map(start, range(18))]
    np.testing.assert_array_equal(c, 1 + np.hstack(lefts) @ b)


def test_a_chain_keeps_its_order_with_stores(device):
    a, b, c = integers(0, 64, 576), integers(1, 576, 64), np.zeros((64, 64), np.float32)
    want = 1 + a.astype(np.float32) @ b
    before = "x = load(a, (0, k), (64, 32)); store(a, (0, k), zeros((64, 32), float16))"
    device.load(CHAIN.format(before=before, left="x")).chain(a, b, c, 0, grid=1)
    np.testing.assert_array_equal(c, want)
