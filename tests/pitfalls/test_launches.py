"""Tuning, threads, drivers, and the size of the code for a large tile."""

import ctypes
import platform
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest


def test_tuning_has_the_effect_of_one_launch(write, run):
    write("""
        @tune(N=(2, 8), num_warps=(1, 4))
        @grid(cdiv(x.shape[0], N))
        kernel k(whole, x, items, count, N: Constant[int] = 4):
            t = load(x, bid(0), N)
            store(x, bid(0), t * 2 + 1)
            for i in range(len(items)):
                store(items[i], bid(0), load(items[i], bid(0), N) + 1)
            atomic_add(count, 0, sum(t))
    """)
    arguments = "whole=int32[12]:arange x=whole[::-3] items=[whole[::3],whole[1:5:3]] count=int32[1]:100"
    for option in ("--tune", ""):
        run(f"{arguments} {option} --expect whole=[1,2,5,4,5,11,7,7,17,10,10,23] --expect count=[126]")


def test_each_timed_launch_starts_from_the_given_state(write, run):
    write("""
        @tune(num_warps=(1, 4))
        kernel k(stock, turn):
            assert atomic_add(stock, bid(0), -1) > 0, "out of stock"
            while atomic_cas(turn, 0, bid(0), bid(0) + 1) != bid(0):
                pass
    """)
    result = run("stock=int32[3]:1 turn=int32[1] --grid 3 --tune --expect stock=[0,0,0] --expect turn=[3]")
    assert "failed" not in result.out + result.err


def on_a_new_thread(function):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def test_each_step_on_a_thread_that_then_ends(device):
    x = np.zeros(4, np.int32)
    kernel = on_a_new_thread(lambda: device.load("kernel k(x):\n    store(x, 0, load(x, 0, 4) + 21)").k)
    for _ in range(2):
        on_a_new_thread(lambda: kernel(x))
    on_a_new_thread(device.free_modules)
    assert x.tolist() == [42] * 4


@pytest.mark.parametrize(
    "result",
    ["t - sum(t, 1, keepdims=True)", "cumsum(t, 1)", "t * max(t, axis=0)", "t.T.reshape(t.shape)", "t[0][int32(t)]"],
)
def test_a_large_tile_is_no_more_code(device, result):
    """Compile time follows the code, so it is the code that is measured: in the assembler too."""
    source = f"kernel k(x, N: Constant):\n    t = load(x, (0, 0), (4, N))\n    store(x, (0, 0), {result})"
    kernel, x = device.load(source).k, np.zeros((4, 65536), np.float32)
    large, larger = (kernel.emit("llvm", x, n).count("\n") for n in (65536, 4 * 65536))
    assert large < 20000
    assert larger < 1.2 * large


@pytest.mark.parametrize(
    ("target", "versions"), [("sm_80", "7.0 7.5"), ("sm_86", "7.1 7.5"), ("sm_89", "7.8 7.8"), ("sm_90a", "8.0 8.0")]
)
def test_ptx_is_of_the_lowest_version(tilec, target, versions):
    """That of the target itself; but a pipeline predicates the source of a cp.async, which came with 7.5."""
    add = tilec("kernels.add", *(f"{name}=float32[:]" for name in ("x", "y", "out")), "--target", target)
    matmul = tilec("kernels.matmul", *(f"{name}=bfloat16[:,:]" for name in "abc"), "--target", target)
    assert re.findall(r"^\.version (.*)", add.out + matmul.out, re.MULTILINE) == versions.split()


@pytest.mark.devices("emu")
def test_straight_code_is_cut_up_for_the_emulator(device):
    """A packed struct moves a byte at a time. In one basic block, LLVM would take minutes over that."""
    kernel = device.load("@hints(num_warps=1)\nkernel k(x, y):\n    store(y, 0, load(x, 0, 2048))").k
    x = np.random.default_rng(0).integers(0, 256, 24 * 2032, np.uint8).view("i8,i4,i8,i4")
    y = np.zeros_like(x)
    assert max(block.count("\n") for block in kernel.emit("llvm", x, y).split("\n\n")) < 500
    kernel(x, y)
    assert x.tobytes() == y.tobytes()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets x86-64's control register")
def test_the_hosts_float_mode_does_not_reach_a_kernel(device):
    kernel = device.load("kernel k(x):\n    store(x, 0, load(x, 0, 4) / 3)").k
    x = np.array([3, 6, 0x3F800000], np.int32)
    libm, mode = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(mode)
    usual, mode[7] = mode[7], mode[7] | 0xE040  # flush subnormals on both sides, and round towards zero
    libm.fesetenv(mode)
    try:
        kernel(x.view(np.float32))
    finally:
        mode[7] = usual
        libm.fesetenv(mode)
    np.testing.assert_array_equal(x, [1, 2, 0x3EAAAAAB])
